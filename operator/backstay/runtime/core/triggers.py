"""Wakes the Jobs and Workflows that a change to another object concerns."""

from backstay.api import kinds, names
from backstay.api.base import Metadata, Object
from backstay.api.resources.job import JobStatus
from backstay.api.resources.status import Reason
from backstay.api.resources.workflow import WorkflowStatus
from backstay.api.stored.fields import is_final, parent_of, uid_of
from backstay.api.stored.journal import is_journalled
from backstay.runtime.core.context import Context


def _is_news_to_parent(old: Object | None, new: Object | None) -> bool:
    """A run asks for a pass itself when it has a step's progress to report."""
    if new is None or is_final(new) or (old and is_final(old)):
        return True
    if new["kind"] == kinds.JOB.name:
        return bool(new["spec"].get("link", {}).get("parent", {}).get("kind") != kinds.WORKFLOW.name)
    if old is None:
        # A new member comes only from its parent's own pass, where a create can land at any time.
        return "status" in new or not is_journalled(uid_of(new))
    return _dealings_with_caller(old) != _dealings_with_caller(new)


def _dealings_with_caller(workflow: Object) -> tuple[object, ...]:
    """All that a Job reads of an unfinished Workflow: whose it is, its request, and the receipt."""
    request = workflow["metadata"].get("annotations", {}).get(names.REQUEST)
    return parent_of(workflow), request, workflow.get("status", {}).get("request")


class Triggers:
    def __init__(self, context: Context) -> None:
        self._context = context
        context.cache.listen(kinds.RUNS, self._family_changed)
        context.cache.listen(kinds.RUNS, self._keys_changed)
        context.cache.listen(kinds.JOB, self._deps_changed)
        context.cache.listen((kinds.WORKER, kinds.TEMPLATE), self._definitions_changed)

    def _family_changed(self, old: Object | None, new: Object | None) -> None:
        if not _is_news_to_parent(old, new):
            return
        body = new or old or {}
        self._context.wake(parent_of(body))
        # An undo waits for Workflows that are not its own children. If another receipt replaces its own, it
        # asks again, or it would not hear of their end.
        if body["kind"] == kinds.WORKFLOW.name and parent_of(body):
            for each in filter(None, (old, new)):
                self._context.wake(each.get("status", {}).get("request", {}).get("id", "").partition("/")[0])
        if new is None or (old and is_final(old) != is_final(new)):
            for child in self._context.cache.children(uid_of(body)):
                self._context.wake_child(child)

    def _keys_changed(self, old: Object | None, new: Object | None) -> None:
        if new is None:
            # A Job's key is kept until its attempt has stopped.
            if old and old["kind"] == kinds.WORKFLOW.name:
                self._context.release_keys(uid_of(old))
            return
        status = new.get("status", {})
        if "serialKey" in status or "uniqueKey" in status:
            model = JobStatus if new["kind"] == kinds.JOB.name else WorkflowStatus
            metadata, parsed = Metadata.model_validate(new["metadata"]), model.model_validate(status)
            self._context.serial_keys.restore(metadata, parsed)
            self._context.unique_keys.restore(metadata, parsed, status.get("phase"))
        elif is_final(new):
            self._context.release_keys(uid_of(new))

    def _deps_changed(self, old: Object | None, new: Object | None) -> None:
        if old and new and not (is_final(old) or is_final(new)):
            return
        body, dependants = new or old or {}, self._context.dependants
        original = body.get("status", {}).get("duplicateOf")
        successor = original and self._context.cache.get(kinds.JOB, body["metadata"]["namespace"], original)
        if new and successor and not is_final(successor):
            return  # Its dependants go on waiting, now for that Job.
        for dependant in dependants.through_duplicates(body):
            self._context.wake(uid_of(dependant))

    def _definitions_changed(self, old: Object | None, new: Object | None) -> None:
        meta = (new or old or {})["metadata"]
        if old and new and old.get("spec") == new.get("spec"):
            return
        for job in self._context.cache.named(kinds.JOB, meta["namespace"]).values():
            named = (job["spec"].get("worker"), job["spec"].get("rescue", {}).get("worker"))
            if meta["name"] in named and not is_final(job):
                self._context.wake(uid_of(job))
        for workflow in self._context.cache.named(kinds.WORKFLOW, meta["namespace"]).values():
            reason = workflow.get("status", {}).get("reason", Reason.WORKER_MISSING)
            if reason == Reason.WORKER_MISSING and not is_final(workflow):
                self._context.wake(uid_of(workflow))
