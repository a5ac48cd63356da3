"""What a Job or Workflow is doing, as the CLI, the dashboard and tests see it.

Outputs and args here are in the exact form of `api.values`: bytes are `{"$bytes": BASE64}`.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field, fields, is_dataclass
from datetime import datetime, timedelta
from functools import cache
from typing import Any

from pydantic.alias_generators import to_camel

from backstay.api.base import Model, Object, format_time
from backstay.api.resources.job import Failure
from backstay.api.resources.status import DeadSpan
from backstay.api.stored import values
from backstay.api.stored.fields import FINAL_PHASES

SECRET = "<secret>"
"""Stands for a value that is stored as a Secret. A report never reads one."""

FINAL_STEP_PHASES = FINAL_PHASES | {"Skipped"}
_OPAQUE = frozenset({"output", "result", "args", "item"})


class View:
    __slots__ = ()

    def dump(self) -> Object:
        """Every field, in camelCase, ready for `values.dumps`."""
        return {
            key: getattr(self, name) if name in _OPAQUE else _plain(getattr(self, name))
            for name, key in _keys(type(self))  # type: ignore[arg-type]
        }


@cache
def _keys(view: Any) -> list[tuple[str, str]]:
    return [(each.name, to_camel(each.name)) for each in fields(view)] if is_dataclass(view) else []


def _plain(value: object) -> object:
    if isinstance(value, View | Model):
        return value.dump()
    if isinstance(value, datetime):
        return format_time(value)
    if isinstance(value, dict):
        return {key: _plain(each) for key, each in value.items()}
    return [_plain(each) for each in value] if isinstance(value, list) else value


def time_alive(start: datetime, end: datetime, dead_spans: Iterable[DeadSpan]) -> timedelta:
    """From start to end, less the time that was spent waiting for a retry by hand."""
    overlaps = (min(end, span.until) - max(start, span.since) for span in dead_spans)
    return end - start - sum((max(each, timedelta()) for each in overlaps), timedelta())


@dataclass(frozen=True, slots=True)
class TrailLevel(View):
    """One level of a nested run."""

    title: str
    kind: str
    name: str


@dataclass(frozen=True, slots=True)
class Items(View):
    """The progress of a fan-out."""

    total: int = 0
    succeeded: int = 0
    failed: int = 0
    started_at: datetime | None = None
    secret: bool = False
    """Whether its items' results are stored as Secrets."""
    skipped: int = 0
    """Items whose `when` was false."""
    cancelled: int = 0
    """Entries of a JobBatch that were cancelled, or deleted before they ended."""

    @property
    def done(self) -> int:
        return self.succeeded + self.failed + self.skipped + self.cancelled


@dataclass(frozen=True, slots=True)
class Item(View):
    """How one item of a fan-out ended. All but `index` and `output` describe a failure."""

    index: int
    output: Any = None
    failed: bool = False
    item: Any = None
    attempts: int = 0
    reason: str | None = None
    message: str | None = None
    traceback: str | None = None
    """For a command, the last lines of its log. Only the first 50 failed items have this and `log`."""
    log: str | None = None
    """The end of what it printed. In a batch, that can begin with lines of the items before it."""


@dataclass(slots=True, kw_only=True)
class StepReport(View):
    """A step, its undo, or a Job."""

    name: str
    phase: str = "Pending"
    """A Job's phase; Skipped; or Pending, before it has a Job."""
    reason: str | None = None
    message: str = ""
    attempts: int = 0
    started_at: datetime | None = None
    finished_at: datetime | None = None
    dead_spans: list[DeadSpan] = field(default_factory=list)
    """The times between its ends and its retries."""
    due_at: datetime | None = None
    deadline_at: datetime | None = None
    """When a run's `deadline` or a wait's `awaitTimeout` passes, while it is unfinished."""
    output: Any = None
    """Only if outputs were asked for. SECRET for a Secret; None for a fan-out too large to gather."""
    has_output: bool = False
    args: Any = None
    """Resolved args, if they were asked for. SECRET where they may come from a Secret."""
    deps: list[str] = field(default_factory=list)
    is_finally: bool = False
    program: str = ""
    """The handler, template, request or object; else the command's first word or the image."""
    worker: str | None = None
    queue: str | None = None
    priority: int | None = None
    tenant: str | None = None
    """The value of its queue's partition label."""
    settings: dict[str, str] = field(default_factory=dict)
    """Its computed settings by field, such as `env.REGION`: the value, or with no Job the expression."""
    job: str | None = None
    """The name of its Job, while that exists."""
    pod: str | None = None
    errors: list[Failure] = field(default_factory=list)
    external: bool = False
    """Whether it is completed from outside. It is waiting for that when its reason is AwaitingExternal."""
    wanted_answer: str = ""
    """While it waits: the keys that its `answer` declares, in words."""
    calls_subflow: bool = False
    undoable: bool = False
    """Whether it declares an undo."""
    compensation: StepReport | None = None
    """Its undo, if one has run or is running."""
    progress: str = ""
    """Such as `3/10`: a Workflow's finished steps, or what an executing attempt has reported."""
    progress_message: str = ""
    items: Items | None = None
    awaiting_items: list[StepReport] = field(default_factory=list)
    """The first of a fan-out's items that wait at a gate, or for children or a sub-flow."""
    group: str | None = None
    """The Workflow that runs its children or its sub-flow."""
    children: Report | None = None
    """That Workflow, or the one that an undo waits for, if nested runs were asked for."""
    rescue: Report | None = None
    """The Job that rescues it, if nested runs were asked for."""

    @property
    def final(self) -> bool:
        return self.phase in FINAL_STEP_PHASES

    def summary(self) -> Object:
        """The stable fields that `-o json` prints."""
        summary = self._summary()
        summary["compensation"] = self.compensation and self.compensation._summary()
        return summary

    def _summary(self) -> Object:
        summary = {
            "phase": self.phase,
            "attempts": self.attempts,
            "output": self.output,
            "message": self.message,
            "startedAt": _plain(self.started_at),
            "finishedAt": _plain(self.finished_at),
        }
        if self.progress:
            summary |= {"progress": self.progress, "progressMessage": self.progress_message}
        if items := self.items:
            summary["items"] = {"total": items.total, "succeeded": items.succeeded, "failed": items.failed}
            summary["items"] |= {"skipped": items.skipped} if items.skipped else {}
        return summary


@dataclass(slots=True, kw_only=True)
class Report(StepReport):
    """A Job, or a Workflow and its steps. A Workflow's `items` sums its fan-outs."""

    kind: str
    namespace: str = ""
    uid: str = ""
    labels: dict[str, str] = field(default_factory=dict)
    title: str = ""
    description: str = ""
    """These two are its annotations `backstay.dev/title` and `backstay.dev/description`, in Markdown."""
    created_at: datetime | None = None
    deleting: bool = False
    archived: bool = False
    """It has been deleted, and this was read from the history."""
    suspended: bool = False
    cancel_asked: bool = False
    duplicate_of: str | None = None
    workflow: str | None = None
    """The outermost run that it belongs to."""
    trail: list[TrailLevel] = field(default_factory=list)
    """From the outermost run down to this one, if nested runs were asked for."""
    failed_step: str | None = None
    steps: dict[str, StepReport] = field(default_factory=dict)
    """In graph order, with the `finally` steps last."""

    @property
    def result(self) -> Any:
        """A Workflow's name for `output`."""
        return self.output

    @property
    def completed(self) -> bool:
        return self.phase == "Completed"

    def summary(self) -> Object:
        head = {"kind": self.kind, "name": self.name, "phase": self.phase, "reason": self.reason or ""}
        if self.kind == "Job":
            return head | StepReport.summary(self)
        steps = {name: step.summary() for name, step in self.steps.items()}
        return head | {"message": self.message, "result": self.result, "steps": steps}

    def json(self) -> str:
        """The line that `-o json` prints."""
        return values.dumps(self.summary())


@dataclass(frozen=True, slots=True)
class LogLine(View):
    job: str
    step: str | None
    """The step's name; None for a Job that stands alone."""
    role: str | None
    """Such as `step` or `undo`: see `api.link.Role`."""
    attempt: int
    text: str
    path: str = ""
    """The steps from the run that was asked for down to the Job, such as `deploy/build`."""
    item: int | None = None
    """Its item's index, if the Job carries one item of a fan-out."""
