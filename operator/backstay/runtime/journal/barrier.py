"""The Store and the Launcher that reconcilers use. Nothing is written or started before the journal has
what led to it, and no API object names a journalled owner.
"""

from dataclasses import replace

from backstay.api.base import Object
from backstay.api.kinds import Kind
from backstay.api.stored.fields import owner_of
from backstay.engine.process import Launch, Process
from backstay.ports import Launcher, Store
from backstay.runtime.journal.journals import Journals
from backstay.runtime.journal.members import Members


class StoreBehindJournal:
    def __init__(self, store: Store, journals: Journals, members: Members) -> None:
        self._store, self._journals, self._members = store, journals, members
        self.get, self.list, self.watch = store.get, store.list, store.watch

    async def create(self, body: Object) -> Object:
        body, member = self._with_real_owner(body)
        await self._journals.require_stored(body["metadata"]["namespace"])
        created = await self._store.create(body)
        if member:
            self._members.note_owner(created["metadata"]["namespace"], owner_of(created), member)
        return created

    async def patch(self, kind: Kind, namespace: str, name: str, patch: Object) -> Object:
        patch, member = self._with_real_owner(patch)
        await self._journals.require_stored(namespace)
        patched = await self._store.patch(kind, namespace, name, patch)
        if "ownerReferences" in patch.get("metadata", ()):
            self._members.note_owner(namespace, owner_of(patched), member)
        return patched

    async def write_status(self, current: Object, status: Object) -> Object:
        await self._journals.require_stored(current["metadata"]["namespace"])
        return await self._store.write_status(current, status)

    async def delete(self, kind: Kind, namespace: str, name: str, uid: str | None = None) -> None:
        await self._journals.require_stored(namespace)
        await self._store.delete(kind, namespace, name, uid)

    def _with_real_owner(self, body: Object) -> tuple[Object, str | None]:
        """Also returns the UID of the member that it named as its owner, if it did."""
        for named in body.get("metadata", {}).get("ownerReferences") or ():
            if owner := self._members.real_owner(named["uid"]):
                metadata = {**body["metadata"], "ownerReferences": [owner.dump()]}
                return {**body, "metadata": metadata}, named["uid"]
        return body, None


class LauncherBehindJournal:
    def __init__(self, launcher: Launcher, journals: Journals, members: Members) -> None:
        self._launcher, self._journals, self._members = launcher, journals, members
        self.watch, self.find, self.identify = launcher.watch, launcher.find, launcher.identify
        self.log_tail, self.read_log = launcher.log_tail, launcher.read_log
        self.follow_log = launcher.follow_log

    async def start(self, launch: Launch) -> Process:
        # A pooled Job gets a pod of its own after its pool's pod ran out of memory.
        if launch.owner and (owner := self._members.real_owner(launch.owner.uid)):
            launch = replace(launch, owner=owner)
        await self._journals.require_stored(launch.namespace)
        return await self._launcher.start(launch)

    async def stop(self, namespace: str, name: str) -> None:
        await self._journals.require_stored(namespace)
        await self._launcher.stop(namespace, name)
