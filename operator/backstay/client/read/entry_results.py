"""What a JobBatch's reports say of the entries that have ended in it."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from typing import TYPE_CHECKING, Any

from backstay.api.base import Object, format_time
from backstay.api.stored import entries, values
from backstay.api.stored.entries import Part, State
from backstay.api.stored.ledger import BatchReport, Handover
from backstay.client.errors import Deleted
from backstay.concurrency import gather_some
from backstay.engine.job import attempt_result
from backstay.outputs.value_store import ValueLost
from backstay.ports import Refused

if TYPE_CHECKING:
    from backstay.client.namespace import Namespace


@dataclass(frozen=True, slots=True)
class Results:
    """Of one attempt, by position."""

    outputs: dict[int, Any]
    others: dict[int, Handover]
    """How each entry ended that did not simply complete."""


async def read(objects: Namespace, part: Part) -> Results:
    """Raises Deleted."""
    try:
        return _results(await objects.value_store.read(objects.namespace, part.report))
    except ValueLost as error:
        raise Deleted(f"the outputs of a JobBatch are gone: {error}") from None


def _results(text: str) -> Results:
    report = BatchReport.model_validate(values.loads(text))
    outputs = dict(zip(report.indexes, report.outputs, strict=True))
    for position in report.faults:
        del outputs[position]
    return Results(outputs, {at: fault.handover for at, fault in report.faults.items() if fault.handover})


async def last_attempts(objects: Namespace, batch: Object, only: int | None = None) -> dict[int, Handover]:
    """By position, those of its dead entries. One is left out if its report is gone or may not be read."""
    ledger, found = entries.ledger_of(batch), dict[int, Handover]()
    parts = ledger.parts if only is None else ledger.parts_of(only)
    wanted = [part for part in parts if State.DISCARDED in ledger.states[part.first : part.last + 1]]
    for each in await gather_some(partial(_others, objects, batch["metadata"]["namespace"]), wanted):
        found |= each
    dead = ledger.positions(State.DISCARDED) if only is None else [only]
    return {at: found[at] for at in dead if at in found and ledger.states[at] == State.DISCARDED}


async def _others(objects: Namespace, namespace: str, part: Part) -> dict[int, Handover]:
    try:
        return _results(await objects.value_store.read(namespace, part.report)).others
    except (ValueLost, Refused):
        return {}


def dead_status(part: Part, last: Handover | None) -> Object:
    """As the Job that the entry could become would have it."""
    status = {"phase": "Discarded", "attempts": 1, "pod": part.pod, "startedAt": part.started_at}
    if last is None:
        return status | {
            "finishedAt": part.finished_at,
            "message": f"its error in {part.report} cannot be read",
        }
    ended_at = datetime.fromtimestamp(last.at, UTC)
    error = attempt_result.from_handover(last).failure(1, ended_at, last.pod).dump()
    ending = {key: error[key] for key in ("reason", "message")}
    return status | {**ending, "pod": last.pod, "finishedAt": format_time(ended_at), "errors": [error]}
