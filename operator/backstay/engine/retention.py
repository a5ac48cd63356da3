"""When a finished Job or Workflow may be deleted. What is part of a run goes with that run, never before."""

from collections.abc import Callable
from contextlib import suppress
from datetime import datetime

from backstay.api import kinds, names
from backstay.api.base import Object, parse_duration
from backstay.api.stored import entries
from backstay.api.stored.entries import State
from backstay.api.stored.fields import is_final, label, moment, parent_of, uid_of

_NEED_A_PERSON = ("Discarded", "Failed", "CompensationFailed")
_GITOPS_MARKS = {
    "argocd.argoproj.io/tracking-id",
    "argocd.argoproj.io/instance",
    "kustomize.toolkit.fluxcd.io/name",
    "helm.toolkit.fluxcd.io/name",
}
_HOOK_MARKS = {"argocd.argoproj.io/hook", "helm.sh/hook"}


def finished_at(body: Object) -> datetime | None:
    return moment(body.get("status", {}).get("finishedAt"))


def needs_a_person(body: Object) -> bool:
    """Its work was neither done, nor undone, nor called off. A JobBatch does while it holds dead entries."""
    if body.get("kind") == kinds.JOB_BATCH.name:
        return is_final(body) and entries.ledger_of(body).count(State.DISCARDED + State.LEAVING) > 0
    return body.get("status", {}).get("phase") in _NEED_A_PERSON


def is_failed_undo(body: Object) -> bool:
    return bool(body.get("status", {}).get("phase") == "CompensationFailed")


def has_failed_undo(body: Object, children: Callable[[str], list[Object]]) -> bool:
    """Whether a Workflow below it is CompensationFailed, as when the children of a cancelled Job are."""
    return any(is_failed_undo(child) or has_failed_undo(child, children) for child in children(uid_of(body)))


def expiry(body: Object, *, failed: bool = False) -> datetime | None:
    """When its `ttl` has passed, and its unique period too. What failed goes by its `failedTtl`."""
    field = "failedTtl" if failed or needs_a_person(body) else "ttl"
    finished, ttl = finished_at(body), body["spec"].get(field) or body.get("status", {}).get(field)
    if finished and ttl and not parent_of(body) and not is_tracked_by_gitops(body):
        with suppress(ValueError):
            return max(finished + parse_duration(ttl), needed_until(body) or finished)
    return None


def is_tracked_by_gitops(body: Object) -> bool:
    """Argo CD or Flux would recreate it once it was deleted, and so run it again, unless it is a hook."""
    marks = {*body["metadata"].get("labels", ()), *body["metadata"].get("annotations", ())}
    return bool(marks & _GITOPS_MARKS) and not marks & _HOOK_MARKS


def is_prunable(body: Object) -> bool:
    """Whether age and count apply. What a user applied stays, and so does what needs a person."""
    offered = label(body, names.PRUNE) == "true" and not parent_of(body)
    return offered and bool(finished_at(body)) and not needs_a_person(body) and not expiry(body)


def is_success(body: Object) -> bool:
    """These are counted apart, so that a flood of them does not push out the few that were stopped."""
    status = body.get("status", {})
    return status.get("phase") == "Completed" or "duplicateOf" in status


def weight(body: Object) -> int:
    """What it counts for among those that a namespace keeps."""
    if body["kind"] != kinds.JOB_BATCH.name:
        return 1
    return entries.ledger_of(body).count(State.COMPLETED + State.JOB_COMPLETED + State.CANCELLED)


def has_output_of(creator: Object, job: Object) -> bool:
    """Whether the Job completed as an entry of that JobBatch, and so stays as long as its other outputs.

    A `ttl` on the Job alone is what its author asked for.
    """
    is_entry = creator["kind"] == kinds.JOB_BATCH.name and is_success(job)
    return is_entry and ("ttl" in creator["spec"] or not expiry(job))


def needed_until(body: Object) -> datetime | None:
    return moment(body.get("status", {}).get("uniqueUntil"))
