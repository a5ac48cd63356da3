"""What a handler is given."""

from __future__ import annotations

import marshal
import math
from collections.abc import Iterator, Mapping
from datetime import datetime, timedelta
from functools import cached_property
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, Protocol, TypeVar

from backstay_worker import wire
from backstay_worker.children import Children
from backstay_worker.handlers import Handler
from backstay_worker.outcomes import shorten

if TYPE_CHECKING:
    from pathlib import Path

    import typing_extensions

    from backstay_worker.typed_values import Record

    Args = typing_extensions.TypeVar("Args", default=dict[str, Any])
else:
    Args = TypeVar("Args")


class Services(Protocol):
    """What an attempt may ask of the engine while it runs."""

    def output(self, step: str, /) -> Any:
        """The decoded output of an ancestor. Raises KeyError for any other name."""

    def count(self, labels: dict[str, str], completed: int, /) -> int:
        """How many unfinished Jobs of the namespace have these labels. See `wire.CountRequest`."""

    def progress(self, progress: wire.Progress, /) -> None:
        """Note how far the attempt is. It is called often, so it must not block."""


class Forward(NamedTuple):
    """The step that is being undone or rescued. `output` is None unless it reported success."""

    args: dict[str, Any]
    output: Any
    error: Any
    key: str


class Context:
    """What the items of one assignment share. It returns copies, so that no item can affect another."""

    def __init__(self, assignment: wire.Assignment, services: Services) -> None:
        self.assignment, self.input = assignment, assignment["input"]
        self.services = services
        self._outputs = dict(self.input.get("outputs") or {})
        self.deps = list(assignment.get("deps") or self._outputs)

    def output(self, step: str) -> Any:
        if step not in self._outputs:
            self._outputs[step] = self.services.output(step)
        return copy(self._outputs[step])


class Outputs(Mapping[str, Any]):
    """Iterates the direct deps, and looks up any ancestor. An output is fetched when first asked for."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._values: dict[str, Any] = {}

    def __getitem__(self, step: str) -> Any:
        if step not in self._values:
            self._values[step] = self._context.output(step)
        return self._values[step]

    def __contains__(self, step: object) -> bool:
        return step in self._context.deps or (isinstance(step, str) and super().__contains__(step))

    def __iter__(self) -> Iterator[str]:
        return iter(self._context.deps)

    def __len__(self) -> int:
        return len(self._context.deps)

    def __repr__(self) -> str:
        return f"<outputs of {self._context.deps}>"


class Job(Generic[Args]):
    """One attempt of a Job, or of one item of a fan-out."""

    args: Args
    """A dict; or an `Order`, in a handler whose parameter is annotated `Job[Order]`."""
    key: str
    """The same for every attempt: use it as an idempotency key."""
    attempt: int
    """Counts from 1."""

    _children: Children | None = None
    _name: str | None = None
    _entries_completed = 0

    def __init__(
        self, context: Context, args: Args, key: str, attempt: int, forward: wire.Forward | None
    ) -> None:
        self._context = context
        self._forward = forward
        self.args = args
        self.key = key
        self.attempt = attempt

    @property
    def name(self) -> str:
        return self._name or self._context.input["name"]

    @property
    def namespace(self) -> str:
        return self._context.input["namespace"]

    @property
    def workflow(self) -> str | None:
        """The name of the Workflow that this Job belongs to, if any."""
        return self._context.input.get("workflow")

    @property
    def traceparent(self) -> str | None:
        """The W3C trace context of the run, if it has one."""
        return self._context.input.get("traceparent")

    @property
    def scheduled_at(self) -> datetime | None:
        """The tick, in UTC, if a Schedule made this Job or its run."""
        tick = self._context.input.get("scheduledAt")
        return datetime.fromisoformat(tick.replace("Z", "+00:00")) if tick else None

    @cached_property
    def outputs(self) -> Mapping[str, Any]:
        """The outputs of the direct deps. Any other ancestor can be looked up by name too."""
        return Outputs(self._context)

    @cached_property
    def forward(self) -> Forward | None:
        """None outside an undo or a rescue."""
        if self._forward is None:
            return None
        given = copy(self._forward)
        return Forward(given.get("args") or {}, given.get("output"), given.get("error"), given.get("key", ""))

    @cached_property
    def artifacts(self) -> Path:
        """The folder that holds what the task gets, and where it writes what it puts."""
        raise RuntimeError("this task has no artifacts: declare them, as in artifacts: {put: [NAME]}")

    @property
    def children(self) -> list[wire.Child]:
        """What has been registered so far."""
        return self._children.registered if self._children else []

    def register(
        self,
        handler: str | Handler | None,
        args: Mapping[str, Any] | Record | None = None,
        mode: wire.Mode = "blocking",
        at: datetime | timedelta | float | str | None = None,
        **task: Any,
    ) -> None:
        """Add a child, which exists only if this attempt completes. `task` is task fields, in snake_case."""
        if self._children is None:
            self._children = Children()
        self._children.add(handler, args, mode, at, task)

    def enqueue(
        self,
        handler: str | Handler | None,
        args: Mapping[str, Any] | Record | None = None,
        at: datetime | timedelta | float | str | None = None,
        **task: Any,
    ) -> None:
        """Register a child that is a Job of its own: nothing waits for it, and it is never undone."""
        self.register(handler, args, "fire_and_forget", at, **task)

    def count(self, labels: Mapping[str, str]) -> int:
        """How many unfinished Jobs of the namespace have these labels."""
        if not isinstance(labels, Mapping) or not all(
            isinstance(x, str) for x in (*labels, *labels.values())
        ):
            raise TypeError('labels must be a dict of strings, such as {"backfill": "reviews"}')
        return self._context.services.count(dict(labels), self._entries_completed)

    def progress(self, done: float, total: float | None = None, message: str | None = None) -> None:
        """Say how far this attempt is. Call it as often as you like: the latest is shown within seconds."""
        self._context.services.progress(
            {
                "done": _amount(done, "done"),
                "total": None if total is None else _amount(total, "total"),
                "message": None if message is None else shorten(str(message), wire.MAX_PROGRESS_MESSAGE),
            }
        )

    def __repr__(self) -> str:
        return f"<Job {self.namespace}/{self.name} attempt {self.attempt}>"


def _amount(value: float, name: str) -> float:
    if not hasattr(value, "__float__"):
        raise TypeError(f"{name} must be a number, not {type(value).__name__}")
    if not 0 <= (amount := float(value)) < math.inf:
        raise ValueError(f"{name} must be a finite number, 0 or more, and is {value}")
    return amount


def copy(value: Any) -> Any:
    """A deep copy of a decoded value, many times faster than `copy.deepcopy`."""
    return marshal.loads(marshal.dumps(value))
