"""Reads fields of a stored object without parsing it, so that an invalid spec does not hide them."""

from datetime import datetime

from backstay.api import kinds, names
from backstay.api.base import Object, Owner
from backstay.api.resources.job import FINAL_JOB_PHASES, JobPhase
from backstay.api.resources.workflow import FINAL_WORKFLOW_PHASES
from backstay.api.stored import values

FINAL_PHASES = frozenset(map(str, FINAL_JOB_PHASES | FINAL_WORKFLOW_PHASES))


def uid_of(body: Object) -> str:
    uid: str = body["metadata"]["uid"]
    return uid


def version_of(body: Object) -> int:
    return int(body["metadata"]["resourceVersion"])


def address_of(body: Object) -> tuple[kinds.Kind, str, str]:
    """Its kind, namespace and name, as a Store takes them."""
    return kinds.BY_NAME[body["kind"]], body["metadata"]["namespace"], body["metadata"]["name"]


def label(body: Object, key: str) -> str | None:
    value: str | None = body["metadata"].get("labels", {}).get(key)
    return value


def owner_of(body: Object) -> Owner:
    """An owner reference that points to this object."""
    return Owner(
        api_version=body["apiVersion"], kind=body["kind"], name=body["metadata"]["name"], uid=uid_of(body)
    )


def parent_of(body: Object) -> str | None:
    """The UID of the Workflow or Job that waits for this one."""
    try:
        uid: str = body["spec"]["link"]["parent"]["uid"]
    except KeyError:
        return None
    return uid


def anchor_of(workflow: Object) -> str | None:
    """The stored value that a run started from, once it has started."""
    anchor = workflow.get("status", {}).get("anchor")
    if anchor and anchor["kind"] == kinds.WORKFLOW.name:
        return str(workflow["spec"]["link"]["data"])  # A journalled Workflow is its own anchor.
    return values.reference(anchor["name"], secret=anchor["kind"] == kinds.SECRET.name) if anchor else None


def anchor_or_self(root: Object) -> Owner:
    """What owns the things that are made for an outermost run or Job."""
    anchor = root.get("status", {}).get("anchor")
    return Owner.model_validate(anchor) if anchor else owner_of(root)


def args_of(spec: Object) -> Object:
    """`args` laid over `argsJson`."""
    return {**values.loads(values.unpack(spec.get("argsJson", "{}"))), **(spec.get("args") or {})}


def task_of(body: Object) -> Object:
    """What says how its work runs: its spec, or the task of a JobBatch."""
    spec: Object = body.get("spec", {})
    return spec.get("task", {}) if body["kind"] == kinds.JOB_BATCH.name else spec


def round_of(job: Object) -> int:
    """How often the Job's run had been retried when the Job was made or last replayed."""
    return int(job.get("status", {}).get("round") or job["spec"].get("link", {}).get("round") or 0)


def attempt_in(job: Object, pod: str) -> int:
    """The number of the Job's attempt that failed in that pod, or else of its last."""
    failed_there = (each["attempt"] for each in job["status"].get("errors", ()) if each.get("pod") == pod)
    return int(next(failed_there, job["status"].get("attempts", 0)))


def moment(text: str | None) -> datetime | None:
    """A stored time that may be absent."""
    return datetime.fromisoformat(text) if text else None


def is_final(body: Object) -> bool:
    return "status" in body and body["status"].get("phase") in FINAL_PHASES


def is_idle_reminder(job: Object) -> bool:
    """Whether it is the reminder of an external task, and waits for its next time."""
    return label(job, names.ROLE) == "remind" and job.get("status", {}).get("reason") == "NotDue"


def is_dead(job: Object) -> bool:
    """Whether the Job is in the dead set."""
    return job.get("status", {}).get("phase") == JobPhase.DISCARDED and not parent_of(job)
