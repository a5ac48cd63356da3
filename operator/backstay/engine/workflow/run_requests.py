"""What a request does to a run's ledger: retry the run, or undo one that has finished."""

from typing import Literal

from backstay.api.resources.status import Reason
from backstay.api.resources.workflow import WorkflowPhase
from backstay.api.stored.ledger import Cause, StepRecord
from backstay.engine.requests import Declined
from backstay.engine.workflow import saga
from backstay.engine.workflow.progress import RunProgress


def check_retry(run: RunProgress, *, nested: bool) -> None:
    ledger = run.ledger
    # The caller of a nested run that completed has already gone on with its result.
    has_items = not nested and _completed_with_failed_items(run)
    has_failed = ledger.stage == "Done" and ledger.outcome != WorkflowPhase.COMPLETED
    if not (has_items or has_failed or run.awaits_person):
        state = ledger.outcome if ledger.stage == "Done" else "still going"
        raise Declined(
            f"it is {state}: only a run that is Held, did not complete or has items to rerun is retried"
        )
    if ledger.outcome != WorkflowPhase.COMPENSATION_FAILED and (daemons := _removed_daemons(run)):
        afresh = _to_run_afresh(run)
        if owed := [name for name in saga.left_undone(run.plan, ledger) if name in afresh]:
            raise Declined(
                f"the server of {daemons[0]} is gone, so {owed[0]} would run again and has not been undone: "
                "undo the run, and then retry it"
            )


def retry(run: RunProgress) -> None:
    ledger = run.ledger
    if ledger.outcome == WorkflowPhase.COMPENSATION_FAILED:
        reopen(run, "Undo")
        for name in failed_undos(run):
            ledger.steps[name].undo, ledger.steps[name].round = None, ledger.round
    else:
        _go_forward_again(run)
    run.reload()


def _go_forward_again(run: RunProgress) -> None:
    """Rerun what failed under the same keys; and under new keys, what was undone and its dependants.

    A step that runs again has its hooks run again, under new keys.
    """
    ledger = run.ledger
    failed, afresh = {*run.failed(), *_completed_with_failed_items(run)}, _to_run_afresh(run)
    reopen(run, "Forward")
    ledger.halt = ledger.cause = None
    for name in run.plan.edges(is_finally=False):
        record = ledger.steps.get(name)
        if name in afresh:
            ledger.steps[name] = StepRecord(epoch=ledger.round, round=ledger.round)
        elif record and name in failed:
            record.redo, record.round = True, ledger.round
    for name, node in run.plan.nodes.items():
        if name in afresh or name in failed:
            for hook in node.written.hooks:
                before = ledger.steps.get(hook)
                ledger.steps[hook] = record = StepRecord(epoch=ledger.round, round=ledger.round)
                # The sub-flow and the children of its last run are still owed their undo.
                if before and saga.owes_undo(run.plan.nodes[hook], before):
                    record.result, record.redo = before.result, True


def _to_run_afresh(run: RunProgress) -> set[str]:
    """What was undone or has lost its server, and all that depends on that."""
    afresh, records = {*_removed_daemons(run)}, run.ledger.steps
    for name, deps in run.plan.edges(is_finally=False).items():
        if (name in records and records[name].undo) or afresh.intersection(deps):
            afresh.add(name)
    return afresh


def _removed_daemons(run: RunProgress) -> list[str]:
    """The steps whose servers went when the run ended, with all that other steps had put in them."""
    nodes = run.plan.nodes.values() if run.ledger.stage == "Done" else ()
    results = {node.name: run.ended(node.name) for node in nodes if node.step.daemon and not node.is_finally}
    return [name for name, result in results.items() if result and result.phase == "Completed"]


def _completed_with_failed_items(run: RunProgress) -> list[str]:
    """The fan-outs of a Completed run whose failed items `maxFailures` or `allowFailure` let pass."""
    if (run.ledger.stage, run.ledger.outcome) != ("Done", WorkflowPhase.COMPLETED):
        return []
    found, records = list[str](), run.ledger.steps
    for name, node in run.plan.nodes.items():
        record = records.get(name)
        if node.is_finally or not (record and record.items and record.result):
            continue
        # Results are kept by index, so the list of items must come out the same as before.
        templates = [node.templates[key] for key in ("items", "range", "when") if key in node.templates]
        sources = [source for template in templates for source in template.outputs if source in records]
        may_differ = any(source in found or records[source].round > record.round for source in sources)
        if record.result.reason == Reason.ITEMS_FAILED and not may_differ:
            found.append(name)
    return found


def failed_undos(run: RunProgress) -> list[str]:
    return [name for name, each in run.ledger.steps.items() if each.undo and each.undo.phase != "Completed"]


def reopen(run: RunProgress, stage: Literal["Forward", "Undo"]) -> None:
    """Begin a new round in that stage. The `finally` steps will run again, under new keys."""
    ledger = run.ledger
    ledger.round += 1
    ledger.stage, ledger.outcome, ledger.finally_done = stage, None, False
    for name in run.plan.edges(is_finally=True):
        ledger.steps[name] = StepRecord(epoch=ledger.round, round=ledger.round)


def undo(run: RunProgress) -> None:
    """A person asks for the undo of a run that finished without one."""
    ledger = run.ledger
    if ledger.stage != "Done":
        raise Declined("it has not finished: cancel it, which undoes it too")
    if any(record.undo for record in ledger.steps.values()):
        cure = ": retry it to go on with the undo" if failed_undos(run) else ""
        raise Declined(f"it is already {ledger.outcome}{cure}")
    if not saga.left_undone(run.plan, ledger):
        raise Declined("there is nothing to undo: no step that ran has compensate")
    reopen(run, "Forward")
    ledger.result = None
    run.halt("Stop", Cause(reason=Reason.CANCELLED, message="it was undone on request"))
    run.reload()


def undo_for_caller(run: RunProgress) -> None:
    """The step that made this run is being undone. `finally` steps that have run do not run again."""
    ledger = run.ledger
    if ledger.stage in ("Finally", "Done") and not any(record.undo for record in ledger.steps.values()):
        ledger.stage, ledger.outcome = "Forward", None
    run.halt("Stop", Cause(reason=Reason.CANCELLED, message="its caller is being undone"))
    run.reload()
