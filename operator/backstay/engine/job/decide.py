"""A Job's life, in order: the undo of what is under its step, gates, attempts, children, an answer."""

from backstay.api.problems import Invalid
from backstay.api.resources.job import FINAL_JOB_PHASES, Job, JobPhase, JobStatus, Wait
from backstay.api.resources.queue import DEFAULT_QUEUE
from backstay.api.resources.status import Reason
from backstay.engine import conditions
from backstay.engine.actions import Directive
from backstay.engine.job import (
    after_attempt,
    awaiting,
    deps,
    gates,
    groups,
    handover,
    reminders,
    requests,
    step_cache,
    supervise,
)
from backstay.engine.job.decision import Decision, Facts
from backstay.engine.task import artifact_rules, inheritance
from backstay.engine.task.definitions import Missing
from backstay.engine.task.resolve import resolve


def decide(job: Job, facts: Facts) -> Decision:
    """What to do about the Job now. Raises ValueNeeded, CacheLookup. `job` is not changed."""
    status = job.status.model_copy() if job.status else JobStatus()
    status.attempt = status.attempt and status.attempt.model_copy()
    status.awaiting = status.awaiting and status.awaiting.model_copy()
    decision = Decision(job, facts, job.spec, status)
    status.reads_secret = status.reads_secret or deps.have_secret_output(decision) or None
    if status.holds_key and not facts.serial_keys.is_holder(job.metadata.uid):
        status.holds_key = None
    unusable = None
    try:
        decision.task = resolve(
            job.spec, facts.definitions, images=facts.images, reads_secret=bool(status.reads_secret)
        )
    except Invalid as error:
        unusable = error
    was_final = status.phase in FINAL_JOB_PHASES
    if not facts.fault or facts.fault[0] == Reason.INVALID:
        requests.serve(decision)
        deps.revive(decision)
    # A replay only stores its status in this pass. A child of a Job that is stored as final is stopped.
    if not was_final and status.phase not in FINAL_JOB_PHASES:
        status.queue = decision.task.queue or DEFAULT_QUEUE
        status.priority = decision.task.priority or 0
        try:
            _advance(decision, unusable)
        except Invalid as error:
            decision.finish(JobPhase.DISCARDED, Reason.INVALID, error.one_line)
        decision.to_cache = step_cache.new_entry(decision)
        reminders.repeat(decision)
    if not (job.status and job.status.phase):
        decision.to_uncache = decision.link.cache_entry
    conditions.stamp(decision.status, job.metadata, facts.now)
    return decision


def _advance(decision: Decision, unusable: Invalid | None) -> None:
    status = decision.status
    if fault := decision.facts.fault:
        _give_up(decision, *fault)
    elif status.attempt:
        if ending := supervise.follow(decision, status.attempt):
            after_attempt.conclude(decision, ending)
            # Children are created in a later pass, once the end of their attempt is stored.
            if status.returned and not status.children and status.phase not in FINAL_JOB_PHASES:
                _wrap_up(decision)
        else:
            handover.settle(decision, status.attempt)
    elif status.children:
        groups.create_children(decision, status.children)
        if status.returned and not status.awaiting:
            _wrap_up(decision)
    else:
        if decision.link.undo and not (status.undone or status.awaiting):
            if not gates.may_undo_children(decision):
                return
            status.awaiting = Wait(on="Undo", since=decision.facts.now)
            status.started_at = status.started_at or decision.facts.now
        if status.awaiting:
            awaiting.follow(decision, status.awaiting)
        if not status.awaiting and status.phase not in FINAL_JOB_PHASES:
            # Once an answer has come, a program that has been tried is not tried again.
            if status.verdict and (status.ran or status.attempts) and not decision.link.template:
                status.returned = True
            _wrap_up(decision) if status.returned else _start(decision, unusable)


def _start(decision: Decision, unusable: Invalid | None) -> None:
    status = decision.status
    if decision.directive >= Directive.DRAIN:
        last = f"; it had failed with: {status.errors[-1].message}" if status.errors else ""
        waited = (
            f" before its pod could start: {status.message}" if status.reason in supervise.TROUBLES else ""
        )
        decision.cancel(waited or last)
        return
    if unusable:
        _wait_for_worker(decision, unusable)
        return
    if not decision.facts.bucket_folder:
        artifact_rules.require_none([decision.task, decision.task.rescue], ("spec",))
    if status.arrival is None:
        gates.accept(decision)
    if status.phase in FINAL_JOB_PHASES or not gates.pass_all(decision) or step_cache.use(decision):
        return
    if handover.is_due(decision):
        handover.take_over(decision)
    elif decision.link.template:
        groups.call_subflow(decision)
    elif inheritance.has_program(decision.task):
        gates.admit(decision)
    else:
        status.ran = status.returned = True
        is_pause = status.due_at is not None and not decision.task.external
        status.started_at = status.started_at or (decision.facts.created if is_pause else decision.facts.now)
        _wrap_up(decision)


def _wait_for_worker(decision: Decision, error: Invalid) -> None:
    """A new Job waits briefly for a missing Worker. An accepted one waits until the Worker is back.

    An entry's Job counts as accepted, and needs no Worker to record an attempt that ended it.
    """
    if handover.is_due(decision) and decision.status.arrival is None:
        gates.accept(decision)
        if handover.ends_the_job(decision):
            handover.take_over(decision)
            return
    facts, is_new = decision.facts, decision.status.arrival is None
    if not isinstance(error, Missing):
        raise error
    if is_new and decision.wake_at(facts.created + facts.grace):
        raise error
    decision.rest(JobPhase.SCHEDULED, Reason.WORKER_MISSING, str(error.problems[0]))


def _wrap_up(decision: Decision) -> None:
    """The program has returned, and whatever it registered has completed."""
    status = decision.status
    # Children from before a retry are waited for, even if the program registered none this time.
    if not status.group_done and groups.resume_group(decision):
        return
    if decision.task.external:
        status.awaiting = Wait(on="External", since=decision.facts.now)
        awaiting.follow(decision, status.awaiting)
    elif status.reason == Reason.ITEMS_FAILED:
        decision.finish(JobPhase.COMPLETED, status.reason, status.message)
    else:
        decision.finish(JobPhase.COMPLETED)


def _give_up(decision: Decision, reason: Reason, message: str) -> None:
    """Something that the Job needs is gone for good. An attempt that still runs is stopped first."""
    status, facts = decision.status, decision.facts
    if (running := status.attempt) and not facts.report and facts.process and facts.process.alive:
        running.stop, running.stop_message = reason, message
        decision.order = "Stop"
        return
    if running and not facts.report and supervise.awaits_late_pod(decision, running):
        return
    if running and not facts.unlaunched:
        status.ran = status.may_have_effects = True
    status.attempt = status.children = None
    after_attempt.discard(decision, reason, message, rescue=False)
