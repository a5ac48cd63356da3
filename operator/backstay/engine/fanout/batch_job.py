"""A Job that carries several items. Each has its own attempts and backoff.

An attempt stores the items that it finished once, in a `BatchReport` that names the one before it. The
items that wait for another attempt are in a report of their own, which the next attempt replaces.
"""

from bisect import bisect_right
from datetime import UTC, datetime, timedelta

from backstay.api import limits
from backstay.api.base import Object
from backstay.api.resources.status import Reason
from backstay.api.stored import values
from backstay.api.stored.ledger import BatchReport, ItemFailure
from backstay.engine.batch import chains
from backstay.engine.fanout import automatic_batch
from backstay.engine.job import attempt_result
from backstay.engine.job.attempt_result import AttemptResult
from backstay.engine.job.decision import Decision
from backstay.engine.task import inheritance
from backstay.engine.task.retry import Policy
from backstay_worker import wire


def read_report(text: str) -> BatchReport | None:
    body = values.loads(text)
    return BatchReport.model_validate(body) if body else None


class Backlog:
    """The unfinished items of a Job, in the order in which they run: untried ones, then retries by time."""

    def __init__(self, batch: Object, last: BatchReport | None, last_item: int | None = None) -> None:
        self.batch, self.last = batch, last
        self.retries = last.pending() if last else {}
        indexes: list[int] = batch["indexes"]
        self.tried = 0 if last is None else len(indexes) if last.tried is None else last.tried
        unbindable = batch.get("unbindable") or {}
        self.kept = len(indexes) if last_item is None else bisect_right(indexes, last_item)
        """How many of its items it has not given back."""
        self.positions = list(range(self.tried, self.kept))
        if unbindable:
            self.positions = [at for at in self.positions if str(indexes[at]) not in unbindable]
        if self.retries:
            again = [at for at, index in enumerate(indexes) if index in self.retries]
            self.positions += sorted(again, key=lambda at: self.retries[indexes[at]].due)

    @classmethod
    def of(cls, decision: Decision) -> "Backlog":
        status = decision.status
        return cls(
            decision.data()["batch"], read_report(decision.facts.read(status.output)), status.last_item
        )

    def due_count(self, now: datetime) -> int:
        """How many items an attempt that starts now could run."""
        timestamp = now.timestamp()
        return max(len(self.positions) - sum(each.due > timestamp for each in self.retries.values()), 1)

    def carry(self, decision: Decision, count: int) -> None:
        """Record that the attempt which has just been admitted runs that many items."""
        status, indexes = decision.status, self.batch["indexes"]
        # An attempt that 0.1.0 began was given every item.
        before = status.last_item_given if status.attempt_items or status.launches == 1 else indexes[-1]
        status.attempt_items = count
        status.last_item_given = max(before or 0, indexes[max(self.positions[:count])])

    def assignment(self, count: int | None) -> Object:
        """The `wire.Batch` of an attempt that runs that many items."""
        positions = self.positions[:count]
        part = {
            key: self.batch.get(key) and [self.batch[key][at] for at in positions]
            for key in ("indexes", "items", "args", "forwards")
        }
        faults = map(self.retries.get, part["indexes"] or ())
        attempts = [fault.attempts + 1 if fault else 1 for fault in faults] if self.retries else None
        batch = {**part, "attempts": attempts, "result_limit": limits.BATCH_RESULTS}
        return batch | automatic_batch.limits_of(self.batch)


def absorb(decision: Decision, report: wire.Result) -> AttemptResult:
    """Store the items' results, and return the Job's own result. Raises ValueError for a garbled report."""
    backlog, policy = Backlog.of(decision), Policy(decision.task)
    status, indexes = decision.status, backlog.batch["indexes"]
    # An interim result has stored the first `settled` positions, and they have left the backlog.
    settled = (status.attempt and status.attempt.settled) or 0
    positions = backlog.positions[: status.attempt_items and status.attempt_items - settled]
    outputs, reached = values.loads(report.get("output", "[]")), report.get("reached", 0) - settled
    begun = reached + bool(report.get("running"))
    if not isinstance(outputs, list) or not 0 <= reached <= len(outputs) - settled or begun > len(positions):
        raise ValueError("the runner's report does not match its batch")
    outputs = outputs[settled:]
    failures = {failure["position"] - settled: failure for failure in report.get("failures", ())}
    if inheritance.store(decision.task) == "None":
        outputs = [None] * reached
    finished = dict(zip((indexes[at] for at in positions[:reached]), outputs, strict=False))
    failed, endings = {}, []
    retries = {index: fault for index, fault in backlog.retries.items() if index not in finished}
    for position in sorted(failures.keys() & range(reached)):
        index = indexes[positions[position]]
        fault = backlog.retries.get(index) or ItemFailure()
        endings.append(_record_failure(decision, policy, fault, failures[position]))
        log = None if decision.hides_errors else report.get("item_logs", {}).get(str(position + settled))
        log = values.clip(log, wire.MAX_LOG, keep_end=True) if log else None
        if handed_on := automatic_batch.hand_on_failure(decision, report, failures[position], fault):
            finished[index], failed[index] = None, handed_on
            if log and handed_on.handover:
                handed_on.handover.result["log"] = log
        elif fault.state == "Failed":
            finished[index], failed[index], fault.log = None, fault, log
        else:
            retries[index] = fault
            del finished[index]
    children = report.get("children", []) if reached and automatic_batch.is_result(report) else []
    if not (next_args := chains.next_args(backlog.batch, children)) and children:
        index = indexes[positions[reached - 1]]
        failed[index] = automatic_batch.hand_on_parent(decision, report, finished[index])
        finished[index] = None
    if decision.link.automatic and begun:
        given_back = indexes[max(backlog.tried, max(positions[:begun]) + 1) :]
        automatic_batch.wind_up(decision, report, indexes[-1 - len(given_back)])
    if backlog.last is None:
        for index, message in (backlog.batch.get("unbindable") or {}).items():
            if status.last_item is None or int(index) < status.last_item:
                finished[int(index)] = None
                failed[int(index)] = ItemFailure(state="Failed", reason=Reason.INVALID, message=message)
    tried = max(backlog.tried, max(positions[:reached], default=-1) + 1)
    if report.get("running") and not finished:
        return AttemptResult("batch")
    stored = _store(
        decision, backlog.last, finished, failed, retries, tried, next_args, interim="running" in report
    )
    left = Backlog(backlog.batch, stored, status.last_item)
    return _job_result(decision, left, stored.failed_so_far(), endings)


def _store(
    decision: Decision,
    last: BatchReport | None,
    finished: dict[int, object],
    failed: dict[int, ItemFailure],
    retries: dict[int, ItemFailure],
    tried: int,
    next_args: str | None,
    *,
    interim: bool,
) -> BatchReport:
    """Save the attempt's reports, and return the last, which `status.output` now names."""
    status, secret = decision.status, inheritance.store(decision.task) == "Secret"
    # What is handed on holds an item's error and children as they came.
    secret |= bool(decision.link.automatic) and decision.hides_errors
    follows_interim = status.attempt is not None and status.attempt.settled is not None
    # An earlier leader may have saved another ending of this attempt, such as the report of a runner that has
    # since been killed. The first value under a name stands, so the name depends on how the items ended.
    endings = [(index, each.state, each.reason, each.attempts) for index, each in (failed | retries).items()]
    identity = (status.launches, interim, follows_interim, len(finished), tried, values.dumps(endings))
    failed_before = last.failed_so_far() if last else 0
    if last and not last.finished():
        decision.obsolete, status.output = status.output, last.earlier

    def save(
        name: str, outputs: dict[int, object], faults: dict[int, ItemFailure], failures: int
    ) -> BatchReport:
        indexes = sorted(outputs)
        report = BatchReport.model_construct(
            indexes=indexes,
            outputs=[outputs[index] for index in indexes],
            faults=faults,
            earlier=status.output,
            failed_earlier=failures,
            tried=tried,
            next_args=next_args,
        )
        text = report.text()
        is_inline = next_args and len(text) <= decision.facts.inline_limit
        status.output = text if is_inline else decision.save(name, text, *identity, secret=secret)
        return report

    if not retries:
        return save("items", finished, failed, failed_before)
    if finished:
        save("results", finished, failed, failed_before)
    for fault in list(retries.values())[limits.RETRY_MESSAGES :]:
        fault.message = None
    failed_now = sum(fault.state == "Failed" for fault in failed.values())
    return save("items", dict.fromkeys(retries), retries, failed_before + failed_now)


def _record_failure(
    decision: Decision, policy: Policy, fault: ItemFailure, failure: wire.Failure
) -> AttemptResult:
    """Note the failure on the item: either it is now Failed, or it has a time for its next attempt."""
    ending = attempt_result.from_report(failure, decision.status.attempt)
    ending = ending.without_text() if decision.hides_errors else ending
    fault.ran |= ending.ran
    fault.may_have_effects |= ending.ran and not ending.certain
    fault.reason, fault.message = ending.reason, values.clip(ending.message, limits.ITEM_MESSAGE)
    wait = ending.after
    if ending.kind not in ("snooze", "interrupted") and failure["outcome"] not in ("stopped", "interrupted"):
        fault.attempts += 1
        if ending.kind != "retry" or fault.attempts >= policy.max_attempts:
            fault.state, fault.due = "Failed", 0
            fault.traceback = ending.detail and values.clip(ending.detail, limits.DETAIL, keep_end=True)
            return ending
        wait = policy.backoff(fault.attempts, decision.job.metadata.uid) if wait is None else wait
    fault.due = (decision.facts.now + (wait or timedelta())).timestamp()
    return ending


def _job_result(
    decision: Decision, left: Backlog, failed: int, endings: list[AttemptResult]
) -> AttemptResult:
    """The items count their own attempts, so the Job snoozes until the first of them is due."""
    total, first = left.kept, endings[0] if endings else AttemptResult("complete")
    if not left.positions:
        message = f"{failed} of {total} items failed" if failed else ""
        # The Job's log is kept only if its attempt has an error.
        if decision.link.automatic and (error := next((e for e in endings if e.kind != "snooze"), None)):
            first, message = error, error.message
        return AttemptResult("batch", first.reason, message, detail=first.detail)
    attempt = decision.status.attempt
    if attempt and attempt.stop:
        return attempt_result.stopped(attempt, ran=False)
    soonest = left.retries.get(left.batch["indexes"][left.positions[0]])
    wait = datetime.fromtimestamp(soonest.due if soonest else 0, UTC) - decision.facts.now
    message = f"{len(left.positions)} of {total} items are left" + (f": {first.message}" if endings else "")
    return AttemptResult(
        "snooze", first.reason, message, ran=False, detail=first.detail, after=max(wait, timedelta())
    )
