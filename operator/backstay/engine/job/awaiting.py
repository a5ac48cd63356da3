"""An Awaiting Job: its `awaitTimeout`, an answer from outside, and who follows its other waits."""

from backstay.api.resources.job import JobPhase, Wait
from backstay.api.resources.status import Reason
from backstay.engine import answers
from backstay.engine.actions import Directive
from backstay.engine.job import groups, key_gates, reminders, rescue, undo_children
from backstay.engine.job.decision import Decision


def follow(decision: Decision, wait: Wait) -> None:
    """Move the wait on. `status.awaiting` stays set until it is over."""
    if wait.request and decision.status.serial_key and not decision.status.holds_key:
        _regain_key(decision, wait)
        return
    timeout = decision.task.await_timeout
    if (
        timeout
        and wait.on in ("Children", "External")
        and not wait.stop
        and decision.wake_at(wait.since + timeout)
    ):
        wait.stop = Reason.AWAIT_TIMEOUT
    followers = {
        "Children": groups.follow,
        "External": _external,
        "Rescue": rescue.follow,
        "Undo": undo_children.follow,
    }
    followers[wait.on](decision, wait)


def _regain_key(decision: Decision, wait: Wait) -> None:
    """A replayed Job takes its serial key again, and stores that, before its children are retried."""
    if decision.directive >= Directive.DRAIN:
        decision.cancel()
    elif key_gates.take_turn(decision):
        wait.since = decision.facts.now
        decision.await_group()


def _external(decision: Decision, wait: Wait) -> None:
    status, stopped = decision.status, decision.directive >= Directive.DRAIN
    is_over = status.verdict or stopped or wait.stop
    if is_over and not reminders.have_stopped(decision):
        decision.rest(JobPhase.AWAITING, Reason.STOPPING, "it waits for its reminder to stop")
    elif status.verdict:
        status.output = status.verdict.output or status.output
        decision.finish(JobPhase.COMPLETED)
    elif stopped:
        decision.cancel()
    elif wait.stop:
        groups.time_out(decision)
    else:
        reminders.start(decision, wait)
        shape = f"; {answers.wanted(decision.task.answer)}" if decision.task.answer else ""
        message = "it waits to be completed or failed from outside" + shape + reminders.last_failure(decision)
        decision.rest(JobPhase.AWAITING, Reason.AWAITING_EXTERNAL, message)
