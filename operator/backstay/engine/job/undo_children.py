"""An undo's first part: it has the sub-flow and the children under its step undone."""

from backstay.api import kinds
from backstay.api.base import Object
from backstay.api.resources.job import JobPhase, Wait
from backstay.api.resources.request import Request
from backstay.api.resources.status import Reason
from backstay.api.resources.workflow import FINAL_WORKFLOW_PHASES, WorkflowPhase
from backstay.api.stored.fields import is_final
from backstay.engine.actions import Directive
from backstay.engine.job import after_attempt, groups
from backstay.engine.job.decision import Decision
from backstay.engine.requests import pending_in


def follow(decision: Decision, wait: Wait) -> None:
    """Undo the Workflows under a step, the latest first."""
    status = decision.status
    decision.rest(
        JobPhase.AWAITING, Reason.AWAITING_CHILDREN, "it waits for the step's children to be undone"
    )
    asked = groups.request_id(decision)
    below = {name: decision.facts.lookup(kinds.WORKFLOW, name) for name in decision.link.undo or ()}
    if decision.directive == Directive.STOP:
        # An undo that has begun runs to its end, and `finally` must not overtake it.
        if not any(_is_at_work(workflow, asked) for workflow in below.values() if workflow):
            decision.cancel()
        return
    for name, workflow in reversed(below.items()):
        outcome = workflow.get("status", {}) if workflow else {}
        if outcome.get("phase") == WorkflowPhase.COMPENSATED or (workflow is None and status.replays):
            continue
        if workflow is None:
            message = f"the Workflow {name} was deleted, so it cannot be undone: a retry goes on without it"
            after_attempt.discard(decision, Reason.STATE_LOST, message)
            return
        resume = status.replays and outcome.get("phase") == WorkflowPhase.COMPENSATION_FAILED
        request = Request(id=asked, action="retry" if resume else "undo", round=status.replays or 0)
        if (
            not groups.has_answered(decision, workflow, request)
            or outcome.get("phase") not in FINAL_WORKFLOW_PHASES
        ):
            return
        if not (receipt := outcome["request"])["accepted"]:
            message = f"the Workflow {name} cannot be undone: {receipt.get('message', '')}"
        elif outcome["phase"] == WorkflowPhase.COMPENSATION_FAILED:
            message = f"the undo of the Workflow {name} failed: {outcome.get('message', '')}"
        else:
            continue
        after_attempt.discard(decision, Reason.CHILD_FAILED, message)
        return
    status.awaiting, status.undone = None, True


def _is_at_work(workflow: Object, request_id: str) -> bool:
    """Whether the Workflow has been sent that request, and has yet to carry it out."""
    if workflow.get("status", {}).get("request", {}).get("id") == request_id:
        return not is_final(workflow)
    sent = pending_in(workflow)
    return sent is not None and sent.id == request_id
