"""A Workflow as a whole: whether it may start, when it must stop, and what its status says."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime

from backstay.api import names
from backstay.api.base import Metadata, Object, Owner, format_duration, format_time
from backstay.api.problems import some
from backstay.api.resources.link import Link
from backstay.api.resources.status import Reason, WaitsOn, waits_on
from backstay.api.resources.workflow import WorkflowPhase, WorkflowStatus
from backstay.api.stored import values
from backstay.api.stored.ledger import Cause
from backstay.engine.actions import Directive
from backstay.engine.job import key_gates
from backstay.engine.scheduling.serial_keys import key_digest
from backstay.engine.scheduling.unique_keys import UniqueKeys
from backstay.engine.workflow import saga, step_args
from backstay.engine.workflow.plan import Plan
from backstay.engine.workflow.progress import RunProgress, passes

_WORK_FIELDS = ("workers", "onStart", "finally", "result", "accumulate", "serialKey", "targets")
_NAMED = 3
_TELLING = (WaitsOn.POD, WaitsOn.CLUSTER)


@dataclass(frozen=True, slots=True)
class WorkflowHeader:
    """The parts of a Workflow that still count once it has started. Its graph is not parsed again."""

    metadata: Metadata
    status: WorkflowStatus
    link: Link | None
    cancel: bool
    suspend: bool

    @property
    def owner(self) -> Owner:
        return Owner(
            api_version=names.API_VERSION, kind="Workflow", name=self.metadata.name, uid=self.metadata.uid
        )

    @property
    def root(self) -> str:
        """The name of the outermost run."""
        return (self.link and self.link.workflow) or self.metadata.name

    @property
    def secret(self) -> bool:
        return bool(self.link and self.link.secret)

    def scope(self, plan: Plan) -> Object:
        """What expressions see before any step has run."""
        tick, created = self.metadata.annotations.get(names.SCHEDULED_AT), self.metadata.creation_timestamp
        about = {"name": self.root, "phase": "Running", "message": "", "failedStep": None}
        times = {"scheduledAt": tick, "createdAt": format_time(created) if created else None}
        return {"args": plan.args, "workflow": about | times}


def accept(
    head: WorkflowHeader,
    status: WorkflowStatus,
    plan: Plan,
    keys: UniqueKeys,
    arrival: int,
    created: datetime,
) -> None:
    """Give a new run its place in line and its deadline, or mark it a duplicate.

    Raises Invalid, ArgsError.
    """
    spec, serial = plan.spec, serial_key(head, plan)
    key_gates.refuse_held_key(serial or "", head.link.held_keys if head.link else None)
    status.ttl, status.failed_ttl = spec.ttl, spec.failed_ttl
    status.deadline_at = created + spec.deadline if spec.deadline else None
    if spec.unique and not head.link:
        identity = _key(head, plan, "unique", "unique.key") if spec.unique.key else _work(plan)
        status.unique_key = names.digest("Workflow", identity, length=32)
        status.unique_until = created + spec.unique.period if spec.unique.period else None
        status.unique_replaces, status.arrival = spec.unique.replace or None, arrival
        if original := keys.original(head.metadata, status, created):
            status.duplicate_of, status.unique_key, status.unique_until = original, None, None
    status.arrival, status.serial_key, status.serial_limit = arrival, serial, spec.serial_limit


def serial_key(head: WorkflowHeader, plan: Plan) -> str | None:
    """Its digest. Raises ArgsError."""
    return key_digest(_key(head, plan, "key", "serialKey")) if plan.spec.serial_key else None


def _key(head: WorkflowHeader, plan: Plan, name: str, field: str) -> str:
    return step_args.as_key(
        step_args.render(plan.templates[name], head.scope(plan), field, secret=head.secret)
    )


def _work(plan: Plan) -> str:
    """The default unique key: the graph, the args, and all else in the spec that decides what it does."""
    spec = plan.source.spec
    others = {name: spec[name] for name in _WORK_FIELDS if name in spec}
    graph = spec.get("template") or spec.get("steps")
    return values.canonical([graph, plan.args, *([others] if others else ())])


def stop_cause(
    head: WorkflowHeader, directive: Directive, deadline: datetime | None, now: datetime
) -> tuple[Directive, Cause] | None:
    """Why the run must stop, and how hard."""
    if head.metadata.deletion_timestamp:
        return Directive.STOP, Cause(reason=Reason.CANCELLED, message="it was deleted")
    if head.cancel:
        return Directive.STOP, Cause(reason=Reason.CANCELLED, message="it was cancelled")
    if deadline and deadline <= now:
        return Directive.STOP, Cause(reason=Reason.DEADLINE_EXCEEDED, message="it ran past its deadline")
    if directive >= Directive.DRAIN:
        return directive, Cause(reason=Reason.CANCELLED, message="its caller stopped")
    return None


def with_context(cause: Cause, run: RunProgress, jobs: Mapping[str, Object]) -> Cause:
    """A missed deadline says what the run was waiting for."""
    if cause.reason != Reason.DEADLINE_EXCEEDED or not run.plan.spec.deadline:
        return cause
    doing = activity(run, jobs)[1]
    message = f"{cause.message} of {format_duration(run.plan.spec.deadline)}" + (
        f"; {doing}" if doing else ""
    )
    return Cause(reason=cause.reason, message=message)


def activity(run: RunProgress, jobs: Mapping[str, Object]) -> tuple[str | None, str]:
    """The reason of an active step that best explains the run's wait, and what the run is doing."""
    states = [(name, jobs[name].get("status", {}) if name in jobs else {}) for name in run.active]
    told = [(name, state) for name, state in states if state.get("reason")]
    telling = next((each for each in told if waits_on(each[1]["reason"]) in _TELLING), None)
    if telling or (told and len(told) == len(states)):
        name, state = telling or told[0]
        return state["reason"], f"{'undoing ' if run.undoing else ''}{name}: {state.get('message', '')}"
    gated = [name for name, state in told if state["reason"] == Reason.AWAITING_EXTERNAL]
    going = [name for name in run.active if name not in gated[:_NAMED]]
    doing = f"{'undoing' if run.undoing else 'running'} {some(going)}" if going else ""
    return None, doing + (f"; awaiting an answer from outside for {some(gated)}" if gated else "")


def describe(
    status: WorkflowStatus, run: RunProgress, jobs: Mapping[str, Object], *, paused: bool, now: datetime
) -> None:
    """Fill in what the status says of a run that has started."""
    plan, ledger, cause = run.plan, run.ledger, run.ledger.cause
    records = ledger.steps
    ended = sum(record.result is not None and not record.redo for record in records.values())
    tallies = [record.items for record in records.values() if record.items]
    status.progress = f"{ended}/{len(plan.nodes)}"
    status.items = (
        f"{sum(t.succeeded + t.failed for t in tallies)}/{sum(t.total for t in tallies)}" if tallies else None
    )
    status.failed_items = sum(t.failed for t in tallies) or None
    status.failed_step, status.result = cause.step if cause else None, ledger.result
    status.undoable = (
        any(saga.owes_undo(plan.nodes[name], record) for name, record in records.items()) or None
    )
    if ledger.stage == "Done":
        status.finished_at = now
        status.phase, status.holds_key = WorkflowPhase(ledger.outcome or ""), None
        status.reason = cause.reason if cause else None
        status.message = _final_message(run, cause) if cause else None
        return
    status.revive(now)
    reason, doing = activity(run, jobs)
    if paused and ledger.stage == "Forward" and not cause:
        reason, doing = Reason.SUSPENDED, "it is suspended"
    undoing = run.undoing or (run.halted and status.undoable)
    going = WorkflowPhase.COMPENSATING if undoing else WorkflowPhase.RUNNING
    status.phase = WorkflowPhase.HELD if run.awaits_person else going
    status.reason = cause.reason if cause else reason
    status.message = "; ".join(filter(None, (values.clip(cause.message, 600) if cause else "", doing)))


def _final_message(run: RunProgress, cause: Cause) -> str:
    records, parts = run.ledger.steps, [values.clip(cause.message, 500)]
    if run.ledger.outcome == WorkflowPhase.COMPENSATION_FAILED:
        name, undo = next(
            (name, each.undo)
            for name, each in records.items()
            if each.undo and each.undo.phase != "Completed"
        )
        parts.append(f"not undone: {some(saga.left_undone(run.plan, run.ledger), 10)}")
        parts.append(f"the undo of {name} failed: {undo.message or undo.reason}")
    last = [
        name
        for name, record in records.items()
        if (run.plan.nodes[name].is_finally or run.plan.nodes[name].follows)
        and name != cause.step
        and record.result
        and not passes(record.result)
    ]
    return "; ".join([*parts, *([f"finally steps failed too: {some(last)}"] if last else ())])
