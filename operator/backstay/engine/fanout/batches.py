"""Turns a fan-out's finished Jobs into the chunks of results that its pages hold."""

from collections.abc import Iterator
from typing import Any

from backstay.api import limits
from backstay.api.base import Object
from backstay.api.resources.status import Reason
from backstay.api.stored import values
from backstay.api.stored.ledger import BatchResult, ItemFailure, StepResult
from backstay.engine.workflow import saga
from backstay.engine.workflow.plan import Node
from backstay_worker import codec


def is_resumable(job: Object) -> bool:
    """Whether a Job is kept once its result is in a page, so that a retry resumes the Workflow under it."""
    status = job.get("status", {})
    return status.get("phase") != "Completed" and ("group" in status or "undo" in job["spec"]["link"])


def to_undo(node: Node, chunk: BatchResult) -> list[int]:
    """The items of the chunk that have something to undo."""
    if chunk.skipped or (chunk.cached and not chunk.undoable):
        return []
    return [
        index
        for index in chunk.indexes
        if chunk.undoable or saga.runs_own_undo(node, chunk.faults.get(index))
    ]


def of_one_item(
    ended: StepResult, index: int, output: Any, traceback: str | None, *, halted: bool
) -> BatchResult:
    """The result of a Job that carried one item."""
    chunk = BatchResult(indexes=[index], outputs=[output], undoable=ended.undoable)
    chunk.cached, chunk.cache_entry = ended.reason == Reason.CACHED, ended.cache_entry
    if ended.phase != "Completed":
        fault = ItemFailure(
            attempts=ended.attempts,
            ran=ended.ran or ended.may_have_effects,
            may_have_effects=ended.may_have_effects,
        )
        fault.traceback = traceback if ended.phase == "Discarded" else None
        chunk.faults[index] = _ended_with_job(fault, ended, failed=_fails_its_items(ended, halted))
    return chunk


def of_leftovers(
    ended: StepResult, indexes: list[int], retries: dict[int, ItemFailure], *, halted: bool
) -> BatchResult:
    """The result of the items that a batch's Job had not finished when it ended."""
    faults = {index: retries.get(index) or ItemFailure() for index in indexes}
    for fault in faults.values():
        fault.due = 0
        if _fails_its_items(ended, halted):
            _ended_with_job(fault, ended, failed=True)
    return BatchResult(indexes=indexes, outputs=[None] * len(indexes), faults=faults)


def _fails_its_items(ended: StepResult, halted: bool) -> bool:
    """Items that were only stopped because their run was stopped have not failed."""
    return ended.phase == "Discarded" or not halted


def _ended_with_job(fault: ItemFailure, ended: StepResult, *, failed: bool) -> ItemFailure:
    fault.reason, fault.message = ended.reason, values.clip(ended.message or "", limits.ITEM_MESSAGE)
    fault.state = "Failed" if failed else "Pending"
    return fault


def mark_possible_effects(chunk: BatchResult, last_given: int | None) -> None:
    """Mark the items that a lost attempt was given, since it may have run any of them."""
    for index, fault in chunk.faults.items():
        if last_given is None or index <= last_given:
            fault.ran = fault.may_have_effects = True


def keep_items(chunk: BatchResult, items: dict[int, Any], *, all_of_them: bool) -> None:
    """Store the input of each failed item in the chunk, and with `all_of_them` that of every item."""
    for index, fault in chunk.faults.items():
        fault.item = items[index]
    chunk.items = [items[index] for index in chunk.indexes] if all_of_them else None


def carry_over(earlier: BatchResult, chunk: BatchResult) -> None:
    """Copy into `chunk` what its items did before a retry of the run, since that must still be undone."""
    for index in earlier.faults.keys() & chunk.faults.keys():
        before, fault = earlier.faults[index], chunk.faults[index]
        fault.ran |= before.ran
        fault.may_have_effects |= before.may_have_effects
    chunk.undoable = list(dict.fromkeys([*(earlier.undoable or ()), *(chunk.undoable or ())])) or None


def split(chunk: BatchResult) -> Iterator[tuple[BatchResult, str]]:
    """Halve the chunk until each part fits in two pages or has one item. Yields each part with its text."""
    text, middle = chunk.text(), len(chunk.indexes) // 2
    if not middle or codec.size(text) <= 2 * limits.PAGE:
        yield chunk, text
        return
    del text
    yield from split(chunk.only(chunk.indexes[:middle]))
    yield from split(chunk.only(chunk.indexes[middle:]))


def gathered(chunk: BatchResult) -> list[Any]:
    """The chunk's part of the step's output: null for an item that did not succeed."""
    if not chunk.faults:
        return chunk.outputs
    return [
        None if index in chunk.faults else output
        for index, output in zip(chunk.indexes, chunk.outputs, strict=True)
    ]
