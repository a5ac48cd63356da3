"""Every write to one of Backstay's objects. What is written is in the cache before the call returns."""

from collections.abc import Awaitable
from contextlib import suppress
from datetime import datetime

from backstay.api import kinds, limits, names
from backstay.api.base import Object, Owner
from backstay.api.stored import values
from backstay.api.stored.fields import address_of, is_final, owner_of, parent_of, uid_of, version_of
from backstay.api.stored.journal import is_journalled
from backstay.engine import journalling
from backstay.engine.actions import Action, Ask, Save, Spawn
from backstay.outputs.value_store import ValueStore
from backstay.ports import (
    LONGEST_REQUEST,
    AlreadyExists,
    Clock,
    Conflict,
    NotFound,
    Store,
    TurnedAway,
    Unavailable,
)
from backstay.runtime.core.cache import Cache
from backstay.runtime.journal.members import Members

_INLINE = 64 * limits.KIB
_INLINE_IN_WIDE_RUN = 8 * limits.KIB


class Writer:
    def __init__(
        self, store: Store, members: Members, cache: Cache, value_store: ValueStore, clock: Clock
    ) -> None:
        self._store, self._cache, self._value_store, self._clock = store, cache, value_store, clock
        self._members = members
        self._fenced: set[str] = set()
        """The unfinished roots whose last write by anyone's operator is ours, and was answered."""
        cache.listen((kinds.WORKFLOW, kinds.JOB_BATCH), self._root_changed, journalled=False)
        self.predecessor_until: datetime | None = None
        """Until then, a write by the operator that led before this one may still land."""
        self.late_creates_until: datetime | None = None
        """Until then, a Job or Workflow that is deleted could be brought back by a create that lands late."""

    def take_over(self) -> None:
        self.predecessor_until = self.late_creates_until = self._clock.now() + LONGEST_REQUEST

    async def status(self, body: Object, status: Object) -> Object:
        if is_journalled(uid_of(body)):
            return self._members.write_status(body, status)
        return await self._written(body, self._store.write_status(body, status))

    async def early_status(self, root: Object, status: Object) -> Object:
        """For the root of an open family: in the journal alone, if no other status of it can still land."""
        if uid_of(root) in self._fenced:
            return self._members.write_early(root, status)
        return await self.status(root, status)

    async def patch(self, body: Object, metadata: Object, spec: Object | None = None) -> Object:
        """Only if `body` is still the newest version."""
        meta = body["metadata"]
        patch = {"metadata": {**metadata, "resourceVersion": meta["resourceVersion"]}} | (
            {"spec": spec} if spec else {}
        )
        if is_journalled(meta["uid"]):
            return self._members.patch(body, patch)
        return await self._written(body, self._store.patch(*address_of(body), patch))

    async def cancel(self, root: Object) -> Object:
        """Whatever its version, since a busy JobBatch's own writes would keep winning against this one."""
        patch = {"metadata": {"uid": uid_of(root)}, "spec": {"cancel": True}}
        written = await self._written(root, self._store.patch(*address_of(root), patch))
        # Its own pass may have sent a status while this reply was on its way.
        self._fenced.discard(uid_of(root))
        return written

    async def finalizer(self, body: Object, name: str, *, wanted: bool) -> Object:
        held = body["metadata"].get("finalizers", [])
        if (name in held) == wanted or is_journalled(uid_of(body)):
            return body
        return await self.patch(
            body, {"finalizers": [*held, name] if wanted else [each for each in held if each != name]}
        )

    async def create(self, body: Object) -> Object:
        """Names are derived from the creator's UID, so one that is taken was taken by an earlier try."""
        try:
            created = await self._store.create(body)
        except AlreadyExists:
            if (found := await self._store.get(*address_of(body))) is None:
                raise
            created = found
        except Unavailable as error:
            if not isinstance(error, TurnedAway):
                self.late_creates_until = self._clock.now() + LONGEST_REQUEST
            raise
        self._cache.put(created)
        return created

    async def delete(self, body: Object) -> None:
        meta = body["metadata"]
        if is_journalled(meta["uid"]):
            self._members.delete(body)
        else:
            await self._store.delete(*address_of(body), meta["uid"])

    async def perform(
        self, namespace: str, action: Action, value_owner: Owner, labels: dict[str, str]
    ) -> None:
        """`value_owner` owns a value until the object that it is for exists. `labels` go on stored values."""
        if isinstance(action, Save):
            await self._value_store.write(namespace, action.reference, action.text, action.owner, labels)
        elif isinstance(action, Spawn):
            await self._spawn(namespace, action, value_owner, labels)
        else:
            await self._ask(namespace, action)

    async def _spawn(self, namespace: str, spawn: Spawn, value_owner: Owner, labels: dict[str, str]) -> None:
        body, most, holder = spawn.body, _INLINE_IN_WIDE_RUN if spawn.in_wide_run else _INLINE, None
        if spawn.secret or (data := values.pack_within(spawn.data, most)) is None:
            name = body["metadata"]["name"]
            data = values.reference(names.derive(f"{name[:44]}-input", name, "input"), secret=spawn.secret)
            holder = await self._value_store.write(namespace, data, spawn.data, value_owner, labels)
        link = body["spec"]["link"]
        body = {**body, "spec": {**body["spec"], "link": {**link, "data": data}}}
        in_journal = journalling.suits(spawn, self._cache.by_uid(parent_of(body)))
        created = self._members.create(body) if in_journal else await self.create(body)
        # A batch Job is deleted before its run, and a detached Job outlives it, so each owns its input.
        # So does a journalled Workflow, which has no anchor to hold a copy.
        is_own_anchor = in_journal and body["kind"] == kinds.WORKFLOW.name
        if not (holder and ("batch" in link or "parent" not in link or is_own_anchor)):
            return
        if is_journalled(uid_of(created)):
            # The API server has the family's anchor as its owner either way.
            self._members.note_owner(namespace, holder, uid_of(created))
        else:
            await self._value_store.give(namespace, data, owner_of(created))

    async def _ask(self, namespace: str, ask: Ask) -> None:
        if (body := self._cache.get(ask.kind, namespace, ask.name)) is None:
            raise NotFound(f"{ask.kind.name} {ask.name} is gone")
        metadata: Object = {"annotations": {names.REQUEST: ask.request.text()}}
        if ask.kind is kinds.JOB:
            metadata["finalizers"] = list(
                dict.fromkeys([*body["metadata"].get("finalizers", ()), names.RESULT_FINALIZER])
            )
        await self.patch(body, metadata, ask.spec)
        # Its own pass may have sent a status while this reply was on its way.
        self._fenced.discard(uid_of(body))

    async def _written(self, body: Object, write: Awaitable[Object]) -> Object:
        self._fenced.discard(uid_of(body))
        try:
            written = await write
        except (Conflict, NotFound, Unavailable):
            # The watch may be slow or dead, and the next pass should not be as stale as this one.
            with suppress(Unavailable):
                found = await self._store.get(*address_of(body))
                self._cache.put(found) if found else self._cache.remove(body)
            raise
        meta = written["metadata"]
        gone = meta.get("deletionTimestamp") and not meta.get("finalizers")
        self._cache.remove(written) if gone else self._cache.put(written)
        is_live = body["kind"] != kinds.JOB.name and not is_final(written)
        if is_live and version_of(written) != version_of(body) and self._cache.by_uid(meta["uid"]):
            self._fenced.add(meta["uid"])
        return written

    def _root_changed(self, old: Object | None, new: Object | None) -> None:
        if old and not new:
            self._fenced.discard(uid_of(old))
