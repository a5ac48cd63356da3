"""Which Jobs and Workflows are kept in the journal, and not made as API objects. It is decided at birth."""

from backstay.api import kinds
from backstay.api.base import Object
from backstay.api.resources.workflow import WorkflowPhase, WorkflowStatus
from backstay.api.stored import entries, values
from backstay.api.stored.fields import uid_of
from backstay.api.stored.journal import is_journalled
from backstay.engine.actions import Spawn
from backstay.engine.batch import chains
from backstay.engine.task import inheritance
from backstay.engine.task.definitions import needs_people
from backstay.engine.workflow.plan import Plan
from backstay.engine.workflow.run_status import WorkflowHeader
from backstay.engine.workflow.step_jobs import has_task

LARGEST_INLINE = 4096
"""The most characters of an output or a result that a journalled object's status holds."""
_INLINE_IN_LEDGER, _SMALLEST_INLINE = 256 * 1024, 64


def suits_run(head: WorkflowHeader, plan: Plan) -> bool:
    """Whether a real Workflow has any use for the journal."""
    if head.secret or plan.spec.step_jobs or (head.link and head.link.step_jobs):
        return False
    tasks = (task for node in plan.nodes.values() for task in (node.step, node.undo) if task)
    return bool(plan.subflows) or any(map(inheritance.is_pooled, tasks))


def suits(spawn: Spawn, parent: Object | None) -> bool:
    if spawn.secret or parent is None:
        return False
    if not (is_journalled(uid_of(parent)) or parent.get("status", {}).get("journalled")):
        return False
    if spawn.body["kind"] == kinds.WORKFLOW.name:
        return not needs_people(values.loads(spawn.data))
    spec = spawn.body["spec"]
    if spec.get("external") or _stores_secret(spec) or _stores_secret(spec.get("rescue", {})):
        return False
    is_pooled = ("pool" in spec and "handler" in spec) or entries.is_carrier(spawn.body)
    return is_pooled or "template" in spec["link"] or not has_task(spawn.body)


def can_be_early(before: WorkflowStatus, after: WorkflowStatus) -> bool:
    """Whether a real Workflow's next status may be in the journal alone, until its next report of progress.

    Not one that a person waits for, that claims a key, or that replaces a ledger which readers still need.
    """
    is_under_way = (
        after.phase in (WorkflowPhase.RUNNING, WorkflowPhase.COMPENSATING) and not before.finished_at
    )
    is_inline = not any(values.is_reference(each.ledger or "") for each in (before, after))
    is_private = after.request == before.request and not (after.serial_key or after.unique_key)
    return bool(after.journalled) and is_under_way and is_inline and is_private


def can_batch_be_early(batch: Object, after: entries.EntryLedger) -> bool:
    """The same for a JobBatch: only from one link of a chain to the next.

    So the API server's status names a carrier, and a lost journal cannot pass for work that has not begun.
    """
    ends = (each.states[-1:] for each in (entries.ledger_of(batch), after))
    return chains.is_journalled(batch) and all(end == entries.State.CARRIED for end in ends)


def inline_limit(steps: int) -> int:
    """The most characters of a step's output that the ledger of a run with that many steps holds."""
    return max(_SMALLEST_INLINE, min(LARGEST_INLINE, _INLINE_IN_LEDGER // steps))


def _stores_secret(spec: Object) -> bool:
    return bool(spec.get("output", {}).get("store") == "Secret")
