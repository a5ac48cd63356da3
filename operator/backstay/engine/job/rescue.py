"""A Job's rescue: a second Job, whose output stands for that of the first."""

from backstay.api import kinds, names
from backstay.api.resources.job import FINAL_JOB_PHASES, JobPhase, Wait
from backstay.api.resources.status import Reason
from backstay.engine import new_objects
from backstay.engine.job import groups
from backstay.engine.job.decision import Decision, key_of
from backstay.engine.task import inheritance


def follow(decision: Decision, wait: Wait) -> None:
    status = decision.status
    error = (status.errors or [])[-1]
    if wait.name is None and decision.task.rescue:
        _create_rescue(decision, wait, error.message)
        return
    rescue = decision.facts.lookup(kinds.JOB, wait.name or "")
    outcome = rescue.get("status", {}) if rescue else {}
    if rescue and outcome.get("phase") not in FINAL_JOB_PHASES:
        return
    groups.owe_undo(decision, outcome.get("undoable", []))
    if outcome.get("phase") == JobPhase.COMPLETED:
        status.output = outcome.get("output")
        decision.finish(JobPhase.COMPLETED, Reason.RESCUED, f"it was rescued after: {error.message}")
    else:
        # The step's undo also answers for what its rescue may have done.
        status.ran = status.ran or outcome.get("ran")
        status.may_have_effects = status.may_have_effects or outcome.get("uncertain")
        also = f"; its rescue is {outcome['phase']}: {outcome.get('message', '')}" if outcome else ""
        decision.finish(JobPhase.DISCARDED, error.reason, error.message + also)


def _create_rescue(decision: Decision, wait: Wait, error: str) -> None:
    status, meta, rescue, data = decision.status, decision.job.metadata, decision.task.rescue, decision.data()
    assert rescue is not None
    name = names.derive(f"{meta.name[:40]}-rescue", meta.uid, "rescue", status.replays)
    own = {**inheritance.literal_args(decision.task), **data["args"]}
    forward = {"args": own, "output": None, "error": error, "key": key_of(decision.job)}
    args = {**own, **inheritance.literal_args(rescue), **(data.get("rescueArgs") or {})}
    link = groups.link_below(decision, "rescue", secret=decision.hides_errors)
    link.key, link.output_owner = f"{forward['key']}-rescue", decision.output_owner
    link.anchor = decision.link.anchor or decision.job.as_owner()
    link.keep_failed, link.defaults = decision.link.keep_failed, decision.link.defaults
    worker = rescue.worker or new_objects.worker_name(decision.job.spec, meta)
    spec, data = new_objects.copied(rescue), {"args": args, "forward": forward}
    decision.before.append(
        new_objects.spawn("Job", name, meta, spec, link, data, owner=decision.job.as_owner(), worker=worker)
    )
    wait.name = status.rescue = name
