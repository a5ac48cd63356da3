"""Why a Job may not start yet. The first gate that is shut gives the reason in its status."""

from datetime import datetime

from backstay.api import names
from backstay.api.base import format_time
from backstay.api.resources.job import Attempt, JobPhase
from backstay.api.resources.queue import DEFAULT_QUEUE
from backstay.api.resources.status import Reason, WaitsOn, waits_on
from backstay.engine.actions import Directive
from backstay.engine.fanout.batch_job import Backlog
from backstay.engine.job import after_attempt, deps, key_gates, out_of_memory, supervise, tenants
from backstay.engine.job.decision import Decision
from backstay.engine.scheduling import pool_size
from backstay.engine.scheduling.lanes import Ticket
from backstay.engine.scheduling.limits import limit_names
from backstay.engine.scheduling.slots import Grant
from backstay.engine.scheduling.unique_keys import mark_replaced, waiting_for
from backstay.engine.task import inheritance


def accept(decision: Decision) -> None:
    """Give a new Job its place in the order of arrival, or drop it as a duplicate. Raises Invalid."""
    decision.status.arrival = decision.facts.arrival
    decision.status.due_at = earliest_start(decision)
    key_gates.drop_if_duplicate(decision)


def earliest_start(decision: Decision) -> datetime | None:
    task = decision.task
    return task.run_at or (decision.facts.created + task.delay if task.delay else None)


def pass_all(decision: Decision) -> bool:
    """Whether the Job may ask its queue for a slot. If not, its status says why."""
    gates = (deps.are_done, _is_newest_call, key_gates.join_line, _due, _not_suspended, key_gates.take_turn)
    return all(gate(decision) for gate in gates)


def may_undo_children(decision: Decision) -> bool:
    """A step's serial key covers the undo of its children too, and is stored as held before that begins."""
    status = decision.status
    if status.holds_key or not decision.task.serial_key:
        return True
    if decision.directive >= Directive.DRAIN:
        decision.cancel()
        return False
    if status.arrival is None:
        accept(decision)
    if key_gates.join_line(decision) and key_gates.take_turn(decision) and status.holds_key:
        decision.rest(JobPhase.SCHEDULED)
    return status.serial_key is None


def _is_newest_call(decision: Decision) -> bool:
    """For `unique.replace`: give way to a later call, and wait until an earlier one has ended."""
    status, keys, uid = decision.status, decision.facts.unique_keys, decision.job.metadata.uid
    if successor := keys.replacement(uid):
        decision.finish(JobPhase.CANCELLED, Reason.DUPLICATE, mark_replaced(status, successor))
        return False
    if not (status.launches or status.serial_key) and (earlier := keys.predecessor(uid)):
        if _due(decision):
            decision.rest(JobPhase.SCHEDULED, Reason.UNIQUE_KEY_HELD, waiting_for(earlier))
        return False
    return True


def _due(decision: Decision) -> bool:
    status = decision.status
    if decision.task.run_at and not (status.launches or status.attempts or status.replays):
        status.due_at = decision.task.run_at
    if status.due_at is None or decision.wake_at(status.due_at):
        return True
    if status.phase != JobPhase.RETRYABLE and status.reason != Reason.SNOOZED:
        decision.rest(JobPhase.SCHEDULED, Reason.NOT_DUE, f"it is due at {format_time(status.due_at)}")
    return False


def _not_suspended(decision: Decision) -> bool:
    if decision.directive == Directive.PAUSE:
        decision.rest(JobPhase.SCHEDULED, Reason.SUSPENDED, "its Workflow is suspended")
    return decision.directive == Directive.GO


def admit(decision: Decision) -> None:
    """Record an attempt if there is a slot for one, and otherwise wait for it."""
    decision.task = out_of_memory.placed(decision.task, decision.status)
    task, status, facts, meta = decision.task, decision.status, decision.facts, decision.job.metadata
    queue = task.queue or DEFAULT_QUEUE
    pool = pool_size.identity(task) if inheritance.is_pooled(task) else None
    created = meta.creation_timestamp or facts.now
    due = status.due_at or created
    order = (task.priority or 0, due, status.arrival or 0)
    backlog = Backlog.of(decision) if decision.link.batched else None
    if backlog and backlog.last and not backlog.positions:
        # The last leader's report took the name of this one's, and it has every item's result.
        status.ran = status.returned = True
        decision.finish(JobPhase.COMPLETED)
        return
    weight = min(backlog.due_count(facts.now), out_of_memory.item_limit(status)) if backlog else 1
    status.tenant = tenants.tenant_in(decision, queue)
    ticket = Ticket(meta.uid, limit_names(queue, status.tenant), pool, order, weight)
    answer = facts.admission.want(ticket, facts.now)
    decision.pool = pool
    if isinstance(answer, Grant):
        decision.only_waits = pool is not None
        _begin(decision, answer, pool)
        if backlog:
            backlog.carry(decision, min(answer.weight, weight))
    elif answer == Reason.WAITING_FOR_POOL and (problem := facts.admission.pod_problems.get(pool or "")):
        decision.rest(JobPhase.AVAILABLE, problem.reason, problem.message)
        if ending := supervise.refused(decision, problem, max(problem.since, due, facts.created)):
            status.attempts += 1
            after_attempt.conclude(decision, ending)
    elif answer == Reason.QUEUE_SUSPENDED:
        decision.rest(JobPhase.AVAILABLE, answer, f"the queue {queue} is suspended")
    # To save a write, the status keeps its first reason for lacking a slot when the reason changes.
    elif not (status.phase == JobPhase.AVAILABLE and waits_on(status.reason) == WaitsOn.SLOT):
        what = "its pool" if answer == Reason.WAITING_FOR_POOL else f"the queue {queue}"
        whose = f", for the tenant {status.tenant}" if status.tenant else ""
        decision.rest(JobPhase.AVAILABLE, answer, f"it waits for a slot in {what}{whose}")
        decision.only_waits = True


def _begin(decision: Decision, grant: Grant, pool: str | None) -> None:
    status, meta, now = decision.status, decision.job.metadata, decision.facts.now
    status.launches += 1
    status.attempts += 1
    status.pod = grant.runner or names.attempt_pod(meta.name, meta.uid, status.launches)
    status.attempt = Attempt(pod=status.pod, pool=pool, queue=grant.queue, handler=decision.task.handler)
    status.attempted_at, status.started_at = now, status.started_at or now
    decision.rest(JobPhase.EXECUTING)
    if pool is None:
        decision.order = "Launch"
    elif decision.task.timeout:
        decision.wake_at(now + decision.task.timeout + supervise.RUNNER_SLACK)
