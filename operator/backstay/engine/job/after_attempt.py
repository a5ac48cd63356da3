"""What the end of an attempt means for its Job."""

from dataclasses import replace
from datetime import timedelta

from backstay.api import expressions, limits
from backstay.api.problems import Invalid
from backstay.api.resources.job import JobPhase, Wait
from backstay.api.resources.status import Reason
from backstay.api.stored import values
from backstay.engine.actions import Directive
from backstay.engine.fanout import automatic_batch, batch_job
from backstay.engine.job import children, out_of_memory
from backstay.engine.job.attempt_result import AttemptResult
from backstay.engine.job.decision import Decision
from backstay.engine.task.retry import Policy

_INLINE_CHILDREN = 8 * limits.KIB
_DEFAULT_SNOOZE = timedelta(seconds=30)


def conclude(decision: Decision, ending: AttemptResult) -> None:
    """Record how the attempt ended, and free its slot."""
    status = decision.status
    if status.attempt:
        ending = out_of_memory.judge(decision, status.attempt, ending)
    succeeded = ending.kind in ("complete", "batch")
    if succeeded:
        ending = _commit(decision, ending)
    if status.children and ending.kind in ("cancel", "retry"):
        # A batch was stopped part of the way. It must not end before its finished items have their children.
        reason = "" if ending.kind == "cancel" else ending.reason
        ending = replace(ending, kind="snooze", reason=reason, after=timedelta())
    ending = ending.without_text() if decision.hides_errors else ending
    status.attempt = None
    status.ran = status.ran or ending.ran or succeeded or None
    if ending.ran and not ending.certain and ending.kind != "batch":
        status.may_have_effects = True
    if not ending.ran and ending.kind == "cancel":
        status.attempts -= 1
    if ending.kind in ("complete", "batch"):
        status.returned = True
        if ending.message:
            _remember(decision, ending)
        reason = Reason.ITEMS_FAILED if ending.message else Reason.AWAITING_CHILDREN
        decision.rest(JobPhase.AWAITING, reason, ending.message)
    elif status.verdict and (status.ran or ending.kind in ("retry", "discard")):
        # An answer from outside stands, however the attempt ended.
        if ending.kind not in ("cancel", "snooze"):
            _remember(decision, ending)
        status.returned = True
        decision.rest(JobPhase.AWAITING, Reason.AWAITING_EXTERNAL)
    elif ending.kind == "cancel":
        decision.finish(JobPhase.CANCELLED, ending.reason, ending.message)
    elif ending.kind == "snooze":
        _snooze(decision, ending)
    elif ending.kind == "interrupted":
        _interrupted(decision, ending)
    else:
        _retry(decision, ending)


def fail(decision: Decision, ending: AttemptResult, *, rescue: bool = True) -> None:
    """There will be no more attempts. The rescue runs, if there is one and the run goes on."""
    _remember(decision, ending)
    if verdict := decision.status.verdict:
        # Its undo must know of the answer that was accepted.
        decision.status.output = verdict.output or decision.status.output
    if rescue and decision.task.rescue and decision.directive < Directive.DRAIN:
        decision.status.awaiting = Wait(on="Rescue", since=decision.facts.now)
        decision.rest(JobPhase.AWAITING, Reason.RESCUING, ending.message)
    else:
        decision.finish(JobPhase.DISCARDED, ending.reason, ending.message)


def discard(decision: Decision, reason: Reason, message: str, *, rescue: bool = True) -> None:
    """As `fail`, for a cause other than an attempt."""
    fail(decision, AttemptResult("discard", reason, message), rescue=rescue)


def _commit(decision: Decision, ending: AttemptResult) -> AttemptResult:
    """Store the output and the children together, or neither."""
    status, report = decision.status, ending.report or decision.facts.report
    try:
        hands_on = report is not None and automatic_batch.is_result(report)
        registered = report and not hands_on and report.get("children")
        family = values.dumps(children.build(decision, registered)) if registered else None
        if ending.kind == "batch" and report:
            ending = batch_job.absorb(decision, report)
        else:
            status.output = decision.save_output(ending.output, status.launches)
            if report and decision.link.automatic and not registered:
                status.timing = automatic_batch.timing(report, 1)
    except Invalid as error:
        return AttemptResult("discard", Reason.INVALID, error.one_line, quoted=True)
    except ValueError as error:
        return AttemptResult("discard", Reason.BAD_OUTPUT, str(error))
    if family and (decision.hides_errors or len(family) > _INLINE_CHILDREN):
        status.children = decision.save("children", family, status.launches, secret=decision.hides_errors)
    elif family:
        status.children = values.pack(family)
    return ending


def _snooze(decision: Decision, ending: AttemptResult) -> None:
    status = decision.status
    status.attempts -= 1
    status.due_at = decision.facts.now + (_DEFAULT_SNOOZE if ending.after is None else ending.after)
    if ending.reason in ("", Reason.SNOOZED):
        decision.rest(JobPhase.SCHEDULED, Reason.SNOOZED, ending.message)
    else:
        _remember(decision, ending)
        decision.rest(JobPhase.RETRYABLE, ending.reason, ending.message)


def _interrupted(decision: Decision, ending: AttemptResult) -> None:
    status, policy = decision.status, Policy(decision.task)
    # A runner that was draining handed the attempt straight back.
    handed_back = not ending.ran and decision.facts.report is not None
    count = (status.interruptions or 0) + (not handed_back)
    status.interruptions = count or None
    if count > policy.max_interruptions:
        message = f"{ending.message}; it was interrupted {count} times: raise retry.maxInterruptions"
        fail(decision, replace(ending, message=message))
        return
    if not handed_back:
        _remember(decision, ending)
        status.due_at = decision.facts.now + (policy.backoff(count - 1, "") if count > 1 else timedelta())
    status.attempts -= 1
    decision.rest(JobPhase.RETRYABLE, ending.reason, ending.message)


def _retry(decision: Decision, ending: AttemptResult) -> None:
    status, policy = decision.status, Policy(decision.task)
    if ending.kind == "discard" or status.attempts >= (status.max_attempts or policy.max_attempts):
        fail(decision, ending)
        return
    if objection := _objection_to_retry(decision, ending):
        fail(decision, replace(ending, message=f"{ending.message}; {objection}"))
        return
    _remember(decision, ending)
    failures = status.attempts - (status.attempts_before or 0)
    wait = policy.backoff(failures, decision.job.metadata.uid) if ending.after is None else ending.after
    status.due_at = decision.facts.now + wait
    decision.rest(JobPhase.RETRYABLE, ending.reason, ending.message)


def _objection_to_retry(decision: Decision, ending: AttemptResult) -> str | None:
    """A condition that fails allows no retry, since it may be there to keep work from being repeated."""
    retry, status, now = decision.task.retry, decision.status, decision.facts.now
    if not (retry and retry.when):
        return None
    failure = {
        "reason": ending.reason or Reason.ERROR,
        "message": ending.message,
        "exitCode": ending.exit_code,
        "attempt": status.attempts,
        "seconds": int((now - (status.attempted_at or now)).total_seconds()),
    }
    try:
        holds = expressions.judge(retry.when, {"failure": failure, "args": decision.data().get("args", {})})
    except expressions.ExpressionError as error:
        return "retry.when failed" + ("" if decision.hides_errors else f": {error}")
    return None if holds else "retry.when is false"


def _remember(decision: Decision, ending: AttemptResult) -> None:
    status = decision.status
    failure = ending.failure(status.attempts, decision.facts.now, status.pod)
    status.errors = [*(status.errors or ()), failure][-limits.ERRORS :]
