"""A run's anchor: the ConfigMap or Secret that holds its starting spec, and owns all that the run makes.

The Workflow owns its anchor only once it is final, since a deletion in the foreground would take what the
undo needs. Until then nothing owns the anchor, and the Workflow's finalizer keeps it from being left behind.
A journalled Workflow cannot be deleted from outside, and so is its own anchor. While it is unfinished, the
real Workflow of its family keeps its finalizer, even if that has finished.
"""

from contextlib import suppress
from datetime import datetime

from backstay.api import kinds, names
from backstay.api.base import Object, Owner
from backstay.api.stored import values
from backstay.api.stored.fields import is_final, moment, owner_of, uid_of
from backstay.api.stored.journal import family_of, is_journalled
from backstay.engine.requests import is_quiet
from backstay.ports import LONGEST_REQUEST, NotFound, TurnedAway, Unavailable
from backstay.runtime.core.context import Context
from backstay.runtime.core.workqueue import Urgency, continue_in


def _name(workflow: Object) -> str:
    return names.derive(f"{workflow['metadata']['name'][:44]}-run", uid_of(workflow), "anchor")


def _is_secret(workflow: Object) -> bool:
    return bool(workflow["spec"].get("link", {}).get("secret"))


def _place(workflow: Object) -> tuple[kinds.Kind, str, str]:
    kind = kinds.SECRET if _is_secret(workflow) else kinds.CONFIG_MAP
    return kind, workflow["metadata"]["namespace"], _name(workflow)


def _is_held(workflow: Object) -> bool:
    return names.UNDO_FINALIZER in workflow["metadata"].get("finalizers", ())


def anchor_reference(workflow: Object) -> str:
    """Where its anchor is, or will be."""
    return values.reference(_name(workflow), secret=_is_secret(workflow))


class Anchors:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._unanswered: dict[str, datetime] = {}
        context.cache.listen(kinds.WORKFLOW, self._changed)

    def forget(self, uid: str) -> None:
        self._unanswered.pop(uid, None)

    async def find(self, workflow: Object) -> Object | None:
        """The anchor that an earlier try at starting the run made, if it did."""
        return await self._context.store.get(*_place(workflow)) if _is_held(workflow) else None

    async def create(self, workflow: Object, text: str, labels: dict[str, str]) -> tuple[Object, Owner]:
        """Returns the Workflow with its finalizer, and its anchor, which may be from an earlier try."""
        context, namespace = self._context, workflow["metadata"]["namespace"]
        # Reuse an earlier try's anchor: that try's status may still land, with no record of a second create.
        if found := await self.find(workflow):
            return workflow, owner_of(found)
        workflow = await context.writer.finalizer(workflow, names.UNDO_FINALIZER, wanted=True)
        try:
            anchor = await context.value_store.write(
                namespace, anchor_reference(workflow), text, None, labels
            )
        except Unavailable as error:
            if not isinstance(error, TurnedAway):
                self._unanswered[uid_of(workflow)] = context.clock.now() + LONGEST_REQUEST
            raise
        assert anchor is not None  # An anchor is always a ConfigMap or a Secret.
        return workflow, anchor

    def in_doubt_until(self, workflow: Object) -> datetime | None:
        """Until when a request to create the anchor may still be carried out, if one may."""
        if not _is_held(workflow):
            return None
        status = workflow.get("status", {})
        if "anchor" in status:
            until = moment(status.get("finalizerUntil"))
        else:
            until = self._unanswered.get(uid_of(workflow)) or self._context.writer.predecessor_until
        return until if until and until > self._context.clock.now() else None

    async def hand_over(self, workflow: Object) -> datetime | None:
        """Let a finished run own its anchor, and be deleted. Returns when to try again, if it is too soon."""
        if until := self.in_doubt_until(workflow):
            return until
        if _is_held(workflow) and not self._has_busy_member(workflow):
            if "deletionTimestamp" not in workflow["metadata"]:
                continue_in(Urgency.TIDYING)
            await self._set_owner(workflow, owner_of(workflow))
            await self._context.writer.finalizer(workflow, names.UNDO_FINALIZER, wanted=False)
        return None

    async def take_back(self, workflow: Object) -> Object:
        """For a finished run that is reopened. Returns the Workflow with its finalizer."""
        if is_journalled(uid_of(workflow)):
            if root := self._finished_root(workflow):
                await self.take_back(root)
            return workflow
        workflow = await self._context.writer.finalizer(workflow, names.UNDO_FINALIZER, wanted=True)
        await self._set_owner(workflow, None)
        return workflow

    def _finished_root(self, member: Object) -> Object | None:
        root = self._context.cache.by_uid(family_of(uid_of(member)))
        return root if root and is_final(root) else None

    def _has_busy_member(self, root: Object) -> bool:
        if not root.get("status", {}).get("journalled"):
            return False
        members = self._context.members.family(root["metadata"]["namespace"], uid_of(root)) or {}
        return any(each["kind"] == kinds.WORKFLOW.name and not is_quiet(each) for each in members.values())

    def _changed(self, old: Object | None, new: Object | None) -> None:
        body = new or old or {}
        if is_journalled(uid_of(body)) and (root := self._finished_root(body)) and _is_held(root):
            self._context.wake(uid_of(root))

    async def _set_owner(self, workflow: Object, owner: Owner | None) -> None:
        """The write is conditional and always changes the anchor, so an earlier one cannot land after it."""
        store, place = self._context.store, _place(workflow)
        if anchor := await store.get(*place):
            version = anchor["metadata"]["resourceVersion"]
            metadata = {
                "resourceVersion": version,
                "annotations": {names.PREVIOUS_VERSION: version},
                "ownerReferences": [owner.dump()] if owner else None,
            }
            with suppress(NotFound):
                await store.patch(*place, {"metadata": metadata})
