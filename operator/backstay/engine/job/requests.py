"""Carries out the requests that are put to a Job: retry, complete and fail."""

from contextlib import suppress

from backstay.api import kinds
from backstay.api.problems import parse
from backstay.api.resources.job import FINAL_JOB_PHASES, JobPhase, Verdict
from backstay.api.resources.request import Request
from backstay.api.resources.status import Reason
from backstay.api.stored import values
from backstay.engine import answers
from backstay.engine.job import after_attempt, gates, groups, reminders
from backstay.engine.job.decision import Decision
from backstay.engine.requests import Declined, answer, given_output, pending
from backstay.engine.task import inheritance

_FAILED = (JobPhase.DISCARDED, JobPhase.CANCELLED)


class _NotYet(Exception):
    """A `fail` request stays unanswered until the Job's attempt and its reminder have ended."""


def serve(decision: Decision) -> None:
    _take_early_answer(decision)
    if request := pending(decision.job.metadata, decision.status.request):
        with suppress(_NotYet):
            decision.status.request = answer(request, lambda request: _carry_out(decision, request))


def _take_early_answer(decision: Decision) -> None:
    status, kept = decision.status, decision.facts.early_answer
    if kept is None or status.verdict or status.phase in FINAL_JOB_PHASES:
        return
    request = parse(Request, values.loads(kept))
    if request.action == "complete":
        # A copy, since a value that was stored before the run started would not outlast the run's deletion.
        status.verdict = Verdict(output=_saved(decision, request, _output_of(decision, request)))
    elif not status.attempt and reminders.have_stopped(decision):
        _reject(decision, request)


def _output_of(decision: Decision, request: Request) -> str:
    return decision.facts.read(request.output_from) if request.output_from else values.dumps(request.output)


def _saved(decision: Decision, request: Request, text: str) -> str | None:
    if values.is_secret(request.output_from):
        return decision.save("output", text, request.id, secret=True)
    return decision.save_output(text, request.id)


def _carry_out(decision: Decision, request: Request) -> None:
    if request.action in ("trigger", "cancel"):
        raise Declined(f"the request {request.action} is for a Schedule: a Job is cancelled with spec.cancel")
    if request.action == "retry":
        _replay(decision, request)
        return
    if request.action == "undo":
        raise Declined("only a Workflow can be undone")
    _check_answer(decision, request)
    status = decision.status
    if request.action == "complete":
        secret = inheritance.store(decision.task) == "Secret"
        stored = given_output(request, decision.job.metadata.name, secret=secret)
        if declared := decision.task.answer:
            text = answers.checked(declared, _output_of(decision, request), secret=values.is_secret(stored))
            stored = _saved(decision, request, text)
        status.verdict = Verdict(output=stored or _saved(decision, request, values.dumps(request.output)))
    elif status.children or (status.awaiting and status.awaiting.on != "External"):
        raise Declined("its children are still running: cancel it instead")
    elif status.attempt or not reminders.have_stopped(decision):
        raise _NotYet
    else:
        _reject(decision, request)


def _check_answer(decision: Decision, request: Request) -> None:
    status, wait = decision.status, decision.status.awaiting
    if decision.link.role == "undo" and not request.undo:
        message = f"the step {decision.link.step} is being undone; an answer for its undo must set undo"
        raise answers.refusal(request.action, None, message)
    if request.undo and decision.link.role != "undo":
        raise Declined("it is not an undo")
    if not decision.task.external:
        raise Declined("it is not waiting for anything from outside: only a task with external: true does")
    if status.phase in FINAL_JOB_PHASES or status.verdict:
        raise answers.refusal_after(request.action, status.dump())
    if wait and (wait.stop or wait.on == "Rescue"):
        raise answers.refusal(request.action, None, "it has failed or timed out")


def _reject(decision: Decision, request: Request) -> None:
    message = request.message or "it was failed from outside"
    after_attempt.discard(decision, Reason.REJECTED, message, rescue=False)


def _replay(decision: Decision, request: Request) -> None:
    status, facts = decision.status, decision.facts
    if decision.link.parent and request.round is None:
        raise Declined(
            f"it is part of the {decision.link.parent.kind} {decision.link.parent.name}: retry that"
        )
    status.round = request.round
    if status.replayed_at and not status.replays and status.phase not in _FAILED:
        return  # The replay of its dep has revived it already.
    if status.phase not in _FAILED or status.duplicate_of:
        raise Declined(
            f"it is {'a duplicate' if status.duplicate_of else status.phase}: only a failed Job is retried"
        )
    if decision.task.cancel:
        raise Declined("spec.cancel is set: remove it first")
    status.replays, status.replayed_at = (status.replays or 0) + 1, facts.now
    status.attempts_before = status.attempts
    status.max_attempts = status.attempts + (request.attempts or 1)
    status.revive(facts.now)
    status.interruptions = None
    if status.arrival is not None:
        # A Job with `unique.replace` keeps its arrival, or its old args would replace a later call's.
        if not status.unique_replaces:
            status.arrival = facts.arrival
        status.due_at = max(facts.now, gates.earliest_start(decision) or facts.now)
    decision.rest(JobPhase.SCHEDULED)
    if not facts.lookup(kinds.WORKFLOW, status.group or ""):
        status.group = None
    if (status.returned or decision.link.batched) and status.group and not status.group_done:
        # Its own program is done. Only what failed in its children or its sub-flow runs again.
        groups.resume_group(decision)
    else:
        status.returned = status.group_done = status.output = None
