"""How an automatic batch differs from one of a chosen size: it is brief, and runs only first attempts.

It gives back to its fan-out the items that it did not reach. An item that needs more than a result, because
it will be tried again or has children, is handed on to a Job of its own (`engine/job/handover.py`).
"""

from collections.abc import Mapping
from typing import Any

from backstay.api import limits
from backstay.api.base import Object
from backstay.api.resources.job import Timing
from backstay.api.resources.status import Reason
from backstay.api.stored import values
from backstay.api.stored.ledger import Handover, ItemFailure
from backstay.engine.job.decision import Decision
from backstay_worker import wire

FAILURE_LIMIT = "failure_limit"
"""The key that marks the `batch` in a Job's data as automatic."""


def limits_of(batch: Object) -> Object:
    """What an automatic batch adds to its `wire.Batch`."""
    if FAILURE_LIMIT not in batch:
        return {}
    return {"seconds": limits.BATCH_SECONDS_AT_MOST, "failure_limit": batch[FAILURE_LIMIT]}


def is_result(report: wire.Result) -> bool:
    """Whether its runner ran it as an automatic batch. A runner of 0.1.0 runs it as any other."""
    return report["outcome"] == "batch" and "seconds" in report


def timing(report: wire.Result, items: int) -> Timing | None:
    if "seconds" not in report:
        return None
    return Timing(items=items, seconds=round(report["seconds"], 6), bytes=len(report.get("output") or ""))


def hand_on_failure(
    decision: Decision, report: wire.Result, failure: wire.Failure, fault: ItemFailure
) -> ItemFailure | None:
    """The record of an item that goes on in its own Job. `fault` has this failure noted on it."""
    attempt = decision.status.attempt
    if attempt and attempt.stop == Reason.CANCELLED and fault.ran and _stopped_by_its_job_batch(decision):
        # Only a Job can show that the entry had begun when it was cancelled.
        return _handed_on(decision, {"outcome": "cancel", "started": True, "message": attempt.stop_message})
    if not decision.link.automatic or (attempt and attempt.stop):
        return None
    if not is_result(report) and failure.get("reason") == wire.INVALID:
        # A runner of 0.1.0 refuses children that are waited for, unless the item runs alone.
        return _handed_on(decision, {"outcome": "snooze", "started": True, "after": 0})
    # A carrier allows one attempt, so its JobBatch decides whether that was the entry's last.
    return (
        None if fault.state == "Failed" and decision.link.role != "entries" else _handed_on(decision, failure)
    )


def _stopped_by_its_job_batch(decision: Decision) -> bool:
    """A carrier that is itself cancelled or deleted gives its entries back, to be run again."""
    job = decision.job
    return decision.link.role == "entries" and not (job.spec.cancel or job.metadata.deletion_timestamp)


def hand_on_parent(decision: Decision, report: wire.Result, output: Any) -> ItemFailure:
    """The record of the batch's last item, which registered the report's children."""
    result = {"outcome": "complete", "started": True, "output": values.dumps(output)}
    return _handed_on(decision, {**result, "children": report["children"]})


def _handed_on(decision: Decision, result: Mapping[str, Any]) -> ItemFailure:
    handover = Handover(result=dict(result), at=decision.facts.now.timestamp(), pod=decision.status.pod)
    return ItemFailure(state="HandedOn", handover=handover, ran=result["started"])


def wind_up(decision: Decision, report: wire.Result, last_begun: int) -> None:
    """Note what the attempt took, and give back the items after the last that it began."""
    status = decision.status
    attempt, reached = status.attempt, report.get("reached", 0)
    if attempt is None or attempt.settled is None:
        status.timing = timing(report, reached)
        # A rate limit is charged only for these.
        status.attempt_items = reached + bool(report.get("running"))
    # The items that may have killed a pod stay until the one at fault is found.
    if not ((attempt and attempt.stop) or (status.isolation and status.isolation.suspects)):
        status.last_item = last_begun
