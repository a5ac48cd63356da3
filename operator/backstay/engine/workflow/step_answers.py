"""Answers that are put to a run for one of its steps: before its Job exists, after it ended, or by hand."""

from datetime import datetime

from backstay.api import limits
from backstay.api.base import Object
from backstay.api.problems import suggest
from backstay.api.resources.request import Refusal, Request
from backstay.api.resources.status import Reason
from backstay.api.stored import values
from backstay.api.stored.fields import is_final
from backstay.api.stored.ledger import Cause, StepResult
from backstay.engine import answers
from backstay.engine.requests import Declined, given_output
from backstay.engine.workflow import run_requests
from backstay.engine.workflow.plan import Node
from backstay.engine.workflow.progress import RunProgress


def addressee(run: RunProgress, request: Request) -> Node:
    """The step that the request names; by default the first that failed in a Held run, or whose undo did."""
    failed = run_requests.failed_undos(run) if request.undo else run.failed() if run.held else []
    if (name := request.step or next(iter(failed), None)) is None:
        raise Declined("no undo has failed" if request.undo else "it is not Held: name a step")
    if name not in run.plan.nodes:
        raise Declined(f"it has no step {name!r}{suggest(name, run.plan.nodes)}")
    return run.plan.nodes[name]


def stands_in(run: RunProgress, node: Node, request: Request) -> bool:
    """Whether the request says that a person has done the work of a failed step in a Held run."""
    by_a_person = request.action == "complete" and not (request.undo or request.external_only)
    return by_a_person and run.held and node.name in run.failed()


def complete_by_hand(run: RunProgress, name: str, output: str | None, now: datetime) -> None:
    ledger, record = run.ledger, run.step(name)
    record.result = _by_hand(record.result, now).model_copy(update={"output": output})
    ledger.cause = None
    for other in run.failed()[:1]:
        ledger.cause = Cause(reason=Reason.STEP_FAILED, message=f"{other} failed", step=other)
    run.reload()


def _by_hand(before: StepResult | None, now: datetime) -> StepResult:
    """It keeps the times of its attempts, since the wait for a person is not time that it took."""
    update = {"phase": "Completed", "reason": None, "message": "completed by hand", "ran": True}
    before = before or StepResult(phase="Completed")
    return before.model_copy(update={**update, "finished_at": before.finished_at or now})


def keep(run: RunProgress, node: Node, request: Request, job: Object | None, run_name: str) -> None:
    """Keep an answer in the ledger for a step that has yet to start, where its Job will find it."""
    record, status = run.step(node.name), (job or {}).get("status", {})
    if not node.step.external:
        others = f", and the failed steps are: {', '.join(run.failed()[:10])}" if run.held else ""
        raise Declined(f"the step {node.name} is not waiting: it is not external{others}")
    if record.result and not record.redo:
        raise answers.refusal_after(request.action, record.result.dump())
    if node.step.for_each:
        raise Declined(f"the step {node.name} has a Job for each item: answer one of those")
    if job and not is_final(job):
        raise Declined(f"the step has started: ask its Job, {job['metadata']['name']}", Refusal.ASK_THE_JOB)
    earlier = values.loads(record.answer)["action"] if record.answer else "verdict" in status and "complete"
    if earlier or run.ledger.stage == "Done" or not (_runs_regardless(run, node) or _goes_forward(run)):
        raise answers.refusal(request.action, earlier or None, "the run has stopped")
    if values.is_secret(given_output(request, run_name, secret=node.secret)) and not node.secret:
        raise Declined(
            f"outputFrom names a Secret, and the output of {node.name} is not one: set its output.store"
        )
    if node.step.answer and request.action == "complete":
        if request.output_from:
            raise Declined(
                f"a large or Secret answer is checked by its step: answer once {node.name} has started"
            )
        output = answers.checked(node.step.answer, values.dumps(request.output), secret=False)
        request = request.model_copy(update={"output": values.loads(output)})
    kept = sum(len(each.answer or "") for each in run.ledger.steps.values())
    if kept + len(text := request.text()) > limits.EARLY_ANSWERS:
        raise Declined(
            f"a run keeps {limits.EARLY_ANSWERS} bytes of early answers: answer once the step has started"
        )
    record.answer = text


def _runs_regardless(run: RunProgress, node: Node) -> bool:
    step = node.follows
    return node.is_finally or bool(step and not run.undoing and (step in run.active or run.ended(step)))


def _goes_forward(run: RunProgress) -> bool:
    return run.ledger.stage == "Forward" and not run.halted


def answer_undo(run: RunProgress, node: Node, request: Request, stuck: list[str], now: datetime) -> None:
    """A person has done the work of an undo that failed, so the undos that it blocked go on.

    `stuck` has the Workflows under the step in which an undo has failed.
    """
    record = run.step(node.name)
    if record.undo is None and run.undoing and node.name in run.active:
        raise Declined(f"the undo of {node.name} is under way: ask its Job", Refusal.ASK_THE_JOB)
    if record.undo is None:
        raise Declined(f"the undo of {node.name} has not started")
    if record.undo.phase == "Completed" or request.action == "fail" or request.external_only:
        raise answers.refusal_after(request.action, record.undo.dump())
    if stuck:
        raise Declined(
            f"an undo failed under {node.name}, in the Workflow {stuck[0]}: complete that step's undo"
        )
    if run.ledger.stage == "Finally":
        raise Declined("its finally steps are running: try again once it has finished")
    record.undo = _by_hand(record.undo, now)
    if run.ledger.stage == "Done":
        run_requests.reopen(run, "Undo")
    run.reload()
