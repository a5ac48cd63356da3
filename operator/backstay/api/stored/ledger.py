"""The ledger, a run's durable record of its steps, and the pages that hold a fan-out's results."""

from bisect import bisect_left
from collections.abc import Sequence
from itertools import filterfalse
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from backstay.api import limits, names
from backstay.api.base import Model, Object, Time
from backstay.api.stored import values

Outcome = Literal["Completed", "Discarded", "Cancelled", "Skipped"]


class StepResult(Model):
    """How a step, or its undo, ended."""

    phase: Outcome
    attempts: int = 0
    reason: str | None = None
    message: str | None = None
    exit_code: int | None = None
    output: str | None = None
    started_at: Time | None = None
    finished_at: Time | None = None
    ran: bool = False
    may_have_effects: bool = Field(default=False, alias="uncertain")
    tolerated: bool = False
    """It failed, and `allowFailure` let the run go on."""
    cache_entry: str | None = None
    """The id of the entry in the step cache that its undo drops."""
    undoable: list[str] | None = None


class ItemCounts(Model):
    """The progress of a fan-out, or of its undo."""

    total: int = 0
    succeeded: int = 0
    failed: int = 0
    skipped: int = 0
    """How many of `succeeded` did not run, because their `when` was false."""
    pages: int = 0
    secret: bool = False
    undoable: bool = False
    """An item has children or a sub-flow with something to undo."""
    started_at: Time | None = None


class StepRecord(Model):
    """What the ledger keeps of one step. While the step runs, its Job has the current state."""

    epoch: int = 0
    """The number of the last retry that gave it a new idempotency key. Part of its Job's name."""
    round: int = 0
    """The last retry that reran it or its undo. A Job with a lower `round` is out of date."""
    result: StepResult | None = None
    redo: bool = False
    """`result` is a failure that is being retried. The undo needs it if the retry is cut short."""
    answer: str | None = None
    """The text of a request to complete or fail the step that came before its Job existed."""
    undo: StepResult | None = None
    items: ItemCounts | None = None
    undo_items: ItemCounts | None = None


class Cause(Model):
    """The first thing that went wrong."""

    reason: str
    message: str
    step: str | None = None


class Ledger(Model):
    version: Literal[1] = 1
    stage: Literal["Forward", "Undo", "Finally", "Done"] = "Forward"
    halt: Literal["Drain", "Stop"] | None = None
    """Set once the run must be undone. Drain lets running attempts finish, and Stop ends them."""
    cause: Cause | None = None
    outcome: str | None = None
    """The phase that the run will end in, once the forward stage and the undo are over."""
    result: str | None = None
    finally_done: bool = False
    round: int = 0
    steps: dict[str, StepRecord] = Field(default_factory=dict)
    images: dict[str, list[str | None]] = Field(default_factory=dict)
    """Written by 0.1.0: the images that a retry took up, for each step, its undo and its rescue."""
    source: str | None = None
    """The stored SpecSnapshot that stands for the anchor's, once a retry has taken up new settings."""


class Call(Model):
    """The step that called a sub-flow, and the artifacts that it passes in."""

    run: str
    """The UID of that step's Workflow."""
    step: str
    artifacts: Object
    computed: Object
    """The values of its expressions, in the shape of `artifacts`."""


class SpecSnapshot(Model):
    """What a run started with, kept in its anchor: its spec, and the specs of what that names."""

    version: Literal[1, 2] = 1
    """2 only if a step has computed settings. In version 1, a `${...}` in `env` or `image` is text."""
    spec: Object
    workers: dict[str, Object] = Field(default_factory=dict)
    templates: dict[str, Object] = Field(default_factory=dict)
    written: str | None = None
    """Written by 0.1.0, and not used."""
    detached: dict[str, Object] = Field(default_factory=dict)
    """For a group of children: the specs of the fire-and-forget ones, by step."""
    call: Call | None = Field(None, exclude_if=lambda call: call is None)
    """For a sub-flow that is given artifacts."""


class Handover(Model):
    """An item's first attempt, which a batch ran. A Job of the item's own goes on from it."""

    result: Object
    """A `wire.Result`, less its id."""
    at: float
    """When it ended, in seconds since the epoch."""
    pod: str | None = None
    is_last: bool = Field(False, exclude_if=lambda is_last: not is_last)
    """It has put the entry in the dead set, whatever the task's settings have become since."""

    def printed(self) -> str:
        """The end of its log, with its traceback. Empty if it printed nothing."""
        log: str = self.result.get("log", "")
        return log and log + values.clip(self.result.get("detail") or "", limits.DETAIL, keep_end=True)


class ItemFailure(Model):
    """An item that has not succeeded."""

    state: Literal["Pending", "Failed", "HandedOn"] = "Pending"
    handover: Handover | None = None
    attempts: int = 0
    reason: str | None = None
    message: str | None = None
    ran: bool = False
    may_have_effects: bool = Field(default=False, alias="uncertain")
    item: Any = None
    traceback: str | None = None
    log: str | None = None
    """For an item of a batch: the end of what had been printed when it failed."""
    due: float = 0
    """While it waits for a retry: when that may start, in seconds since the epoch."""


class BatchResult(Model):
    """A chunk: results of items of one batch, by ascending index. Those not in `faults` succeeded."""

    batch: int = 0
    round: int = 0
    indexes: list[int]
    outputs: list[Any]
    faults: dict[Annotated[int, BeforeValidator(int)], ItemFailure] = Field(default_factory=dict)
    items: list[Any] | None = None
    """The items themselves, kept where an undo will need them."""
    cached: bool = False
    """Its one item's output came from the step cache, so there is nothing to undo."""
    cache_entry: str | None = None
    """The id of its one item's entry in the step cache, which the undo drops."""
    rescued: bool = False
    """Its one item has artifacts and was rescued, so only those that the rescue put count."""
    undoable: list[str] | None = None
    skipped: bool = False
    """None of these items ran, because their `when` was false."""

    def text(self) -> str:
        return values.dumps(self.model_dump(exclude_defaults=True))

    def only(self, indexes: list[int]) -> "BatchResult":
        """The results of these of its items, which must ascend."""
        start = bisect_left(self.indexes, indexes[0])
        positions: Sequence[int] = range(start, start + len(indexes))
        if self.indexes[positions[-1]] != indexes[-1]:
            positions = [bisect_left(self.indexes, index) for index in indexes]
        return BatchResult.model_construct(
            batch=self.batch,
            round=self.round,
            indexes=indexes,
            outputs=list(map(self.outputs.__getitem__, positions)),
            faults={index: self.faults[index] for index in self.faults.keys() & indexes},
            items=self.items and list(map(self.items.__getitem__, positions)),
            undoable=self.undoable,
            cached=self.cached,
            rescued=self.rescued,
            cache_entry=self.cache_entry,
            skipped=self.skipped,
        )


class BatchReport(BatchResult):
    """What a batch's Job stores after an attempt. Its `status.output` names the last of a chain.

    Only in the last report do the `Pending` items count. One that 0.1.0 wrote lists every item.
    """

    earlier: str | None = None
    """The report before this one."""
    failed_earlier: int = 0
    """How many items have failed in the reports before this one."""
    tried: int | None = None
    """How many of the Job's items, from its first, have had an attempt."""
    next_args: str | None = None
    """In a chain: the args with which its one entry enqueued the next, as JSON text."""

    def pending(self) -> dict[int, ItemFailure]:
        return {index: fault for index, fault in self.faults.items() if fault.state == "Pending"}

    def finished(self) -> list[int]:
        return list(filterfalse(self.pending().__contains__, self.indexes))

    def failed_so_far(self) -> int:
        return self.failed_earlier + sum(fault.state == "Failed" for fault in self.faults.values())


class Page(Model):
    """Chunks in the order they finished. The last chunk that lists an item has its result."""

    version: Literal[1, 2] = 1
    """In version 1, each chunk lists all the items that its batch has."""
    chunks: list[BatchResult]


def page_name(workflow: str, uid: str, step: str, epoch: int, undo: bool, number: int) -> str:
    kind = "undone" if undo else "results"
    return names.derive(f"{workflow}-{step}-{kind}-{number}", uid, step, epoch, kind, number)
