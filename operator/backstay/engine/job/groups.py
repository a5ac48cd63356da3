"""A Job's group: the Workflow that runs its waited-for children or its sub-flow."""

from backstay.api import kinds, limits, names
from backstay.api.base import Object, format_duration
from backstay.api.problems import invalid
from backstay.api.resources.job import JobPhase, Wait
from backstay.api.resources.link import Link, Role
from backstay.api.resources.request import Request
from backstay.api.resources.status import Reason
from backstay.api.resources.workflow import FINAL_WORKFLOW_PHASES, WorkflowPhase, WorkflowSpec
from backstay.api.stored import bucket_keys, values
from backstay.api.stored.fields import parent_of
from backstay.api.stored.ledger import Call
from backstay.engine import new_objects
from backstay.engine.actions import Ask, Directive
from backstay.engine.job import after_attempt
from backstay.engine.job.decision import Decision, key_of
from backstay.engine.task import inheritance
from backstay.engine.task.definitions import gather

_MOST_UNDOABLE = 100


def create_children(decision: Decision, stored: str) -> None:
    """Create what the last attempt registered, now that its success is stored."""
    status, meta = decision.status, decision.job.metadata
    registered = values.loads(decision.facts.read(stored))
    for number, child in enumerate(registered["detached"]):
        # Release 0.1.0 named it otherwise, and may have created it just before the upgrade.
        spawn = new_objects.detached(meta, child, meta.uid, status.launches, number)
        if not decision.facts.lookup(kinds.JOB, spawn.body["metadata"]["name"]):
            spawn = new_objects.detached(meta, child, *_identity(decision), number)
        decision.before.append(new_objects.chain(meta, spawn, child["chain"]) if "chain" in child else spawn)
    if registered["source"] and (decision.link.batched or not resume_group(decision)):
        _create_group(decision, "children", {}, registered["source"])
    status.children = None


def _identity(decision: Decision) -> tuple[object, ...]:
    """What the names of a Job's children and sub-flow are derived from.

    That is its idempotency key, so a program that a retry runs again finds the ones that it made before,
    even from a new Job. Batches share a key, and each attempt at one has other items.
    """
    if decision.link.batched:
        return decision.job.metadata.uid, decision.status.launches
    return (key_of(decision.job),)


def _group_name(decision: Decision) -> str:
    role = "subflow" if decision.link.template else "children"
    link, status, meta = decision.link, decision.status, decision.job.metadata
    # Release 0.1.0 named it so, and may have created it just before the upgrade.
    earlier = names.derive(f"{meta.name[:40]}-{role}", meta.uid, role, status.launches, status.attempts)
    if decision.facts.lookup(kinds.WORKFLOW, earlier):
        return earlier
    # The Job of a rescue, or of an item, has a new name in each retry.
    stem = link.key if link.key and link.parent else meta.name
    return names.derive(f"{stem[:40]}-{role}", *_identity(decision), role)


def resume_group(decision: Decision) -> bool:
    """Wait for the Workflow that was made under this key before a retry, if there is one.

    It is asked to retry, so only what failed in it runs again.
    """
    status = decision.status
    name = status.group or _group_name(decision)
    group = decision.facts.lookup(kinds.WORKFLOW, name)
    # This Job made the Workflow in a pass whose status was not stored, so there is nothing to resume.
    if group is None or (not status.group and parent_of(group) == decision.job.metadata.uid):
        return False
    status.group = name
    status.awaiting = Wait(on="Children", since=decision.facts.now, name=name, request=request_id(decision))
    decision.await_group()
    return True


def request_id(decision: Decision) -> str:
    """The id of this Job's requests to Workflows. The runtime reads from it which Job asked."""
    return f"{decision.job.metadata.uid}/{decision.status.replays or 0}"


def call_subflow(decision: Decision) -> None:
    """Record the call as an attempt. The next pass creates the Workflow, once that is stored."""
    status, now = decision.status, decision.facts.now
    if decision.link.depth >= limits.DEPTH:
        message = f"sub-flows nest more than {limits.DEPTH} deep: end the recursion sooner"
        raise invalid(("workflow",), message)
    status.attempts += 1
    status.ran = status.returned = True
    status.started_at = status.started_at or now
    status.awaiting = Wait(on="Children", since=now)
    decision.rest(JobPhase.AWAITING, Reason.AWAITING_CHILDREN, f"it calls {decision.link.template}")


def _create_subflow(decision: Decision, template: str) -> None:
    task = decision.task
    args = values.pack(values.dumps(decision.data()["args"]))
    inherited = inheritance.fields(task, ("queue", "priority"))
    spec = WorkflowSpec(template=template, args_json=args, deadline=task.timeout, **inherited)
    source, link = gather(spec, decision.facts.definitions), decision.link
    if task.artifacts and link.parent and link.step:
        computed = decision.data().get("artifacts", {})
        source.call = Call(
            run=link.parent.uid, step=link.step, artifacts=task.artifacts.dump(), computed=computed
        )
    _create_group(decision, "subflow", {"template": template}, source.model_dump())


def _create_group(decision: Decision, role: Role, spec: Object, source: Object) -> None:
    status, meta = decision.status, decision.job.metadata
    name = _group_name(decision)
    link = link_below(
        decision, role, secret=decision.hides_errors if role == "children" else decision.link.secret
    )
    link.key = key_of(decision.job)
    owner = decision.link.anchor or decision.job.as_owner()
    worker = new_objects.worker_name(decision.job.spec, meta)
    decision.before.append(
        new_objects.spawn("Workflow", name, meta, spec, link, source, owner=owner, worker=worker)
    )
    status.group, status.group_done = name, None
    status.awaiting = Wait(on="Children", since=decision.facts.now, name=name)
    decision.await_group()
    # The end of a new Workflow wakes this Job. One from an earlier pass may have ended already.
    decision.only_waits = not (decision.task.await_timeout or decision.facts.lookup(kinds.WORKFLOW, name))


def link_below(decision: Decision, role: Role, *, secret: bool | None) -> Link:
    link, own_key = decision.link, decision.status.serial_key
    nested_in = link.nested_in
    if link.step and link.role in ("step", "undo", "finally"):
        nested_in = bucket_keys.place(nested_in, link.step, undo=link.role == "undo", item=link.batch)
    return Link(
        role=role,
        parent=decision.job.as_owner(),
        workflow=link.workflow,
        step=link.step,
        secret=secret or None,
        step_jobs=link.step_jobs,
        workspace=link.workspace,
        nested_in=nested_in,
        depth=link.depth + (role != "rescue"),
        held_keys=[*(link.held_keys or ()), *([own_key] if own_key else ())] or None,
    )


def has_answered(decision: Decision, workflow: Object, request: Request, spec: Object | None = None) -> bool:
    """Send the request unless the Workflow has it, and say whether its status has the receipt."""
    if workflow.get("status", {}).get("request", {}).get("id") == request.id:
        return True
    if workflow["metadata"].get("annotations", {}).get(names.REQUEST) != request.text():
        decision.before.append(Ask(kinds.WORKFLOW, workflow["metadata"]["name"], request, spec))
    return False


def follow(decision: Decision, wait: Wait) -> None:
    status = decision.status
    if wait.name is None and decision.link.template:
        if not resume_group(decision):
            _create_subflow(decision, decision.link.template)
        return
    group, refusal = decision.facts.lookup(kinds.WORKFLOW, wait.name or ""), ""
    if group and not wait.request and parent_of(group) != decision.job.metadata.uid:
        wait.request = request_id(decision)  # An earlier Job made this Workflow: adopt it.
        return
    if group and wait.request:
        request = Request(id=wait.request, action="retry", round=status.replays or 0)
        adoption = {"cancel": None, "link": {"parent": decision.job.as_owner().dump()}}
        if not has_answered(decision, group, request, adoption):
            return
        wait.request, receipt = None, group["status"]["request"]
        refusal = "" if receipt["accepted"] else f"it cannot be retried: {receipt.get('message', '')}; "
    outcome = group.get("status", {}) if group else {"phase": "deleted", "message": "it was deleted"}
    if group and outcome.get("phase") not in FINAL_WORKFLOW_PHASES:
        return
    status.awaiting = None
    stuck = outcome["phase"] == WorkflowPhase.COMPENSATION_FAILED
    # A Workflow that undid itself because it was deleted will be gone when its caller is undone.
    is_going = group and "deletionTimestamp" in group["metadata"]
    if is_going and outcome["phase"] == WorkflowPhase.COMPENSATED:
        status.undoable = [name for name in status.undoable or () if name != wait.name] or None
    elif outcome.get("undoable"):
        owe_undo(decision, [wait.name or ""])
    if outcome["phase"] == WorkflowPhase.COMPLETED:
        if decision.link.template:
            status.output = decision.save_output(
                decision.facts.read(outcome.get("result")), "result", status.replays
            )
        status.group_done = True
    elif wait.stop:
        time_out(decision)
    elif decision.directive >= Directive.DRAIN and outcome.get("reason") == Reason.CANCELLED:
        decision.cancel(f"; an undo failed in {wait.name}: {outcome.get('message', '')}" if stuck else "")
    else:
        what = f"the sub-flow {decision.link.template}" if decision.link.template else "its children"
        ended, cause = f"{what} ended {outcome['phase']}: ", outcome.get("message", "")
        # In a recursion each level would repeat these words, until the cause was cut off.
        message = ended + refusal + (cause.split(ended, 1)[-1] if decision.link.template else cause)
        # If a rescue completed the step, nobody would see that an undo in this Workflow has failed.
        after_attempt.discard(decision, Reason.CHILD_FAILED, message, rescue=not stuck)


def owe_undo(decision: Decision, workflows: list[str]) -> None:
    owed = dict.fromkeys([*(decision.status.undoable or ()), *workflows])
    decision.status.undoable = list(owed)[-_MOST_UNDOABLE:] or None


def time_out(decision: Decision) -> None:
    assert decision.task.await_timeout
    decision.status.awaiting = None
    message = f"it was Awaiting past its awaitTimeout of {format_duration(decision.task.await_timeout)}"
    after_attempt.discard(decision, Reason.AWAIT_TIMEOUT, message)
