"""Writes to journalled Jobs and Workflows, as the API server would do them. Each is in the cache at once."""

from collections.abc import Iterable

from backstay.api import kinds
from backstay.api.base import Object, Owner, creation_time, merge_patch
from backstay.api.kinds import Kind
from backstay.api.stored import journal
from backstay.api.stored.fields import address_of, anchor_or_self, parent_of, uid_of, version_of
from backstay.api.stored.journal import EarlyStatus, Entry, family_of, is_journalled
from backstay.ports import Clock, Conflict, NotFound, Refused, Store
from backstay.runtime.core.cache import Cache
from backstay.runtime.core.workqueue import Urgency, WorkQueue, continue_in
from backstay.runtime.journal.journals import Journals
from backstay.runtime.journal.shared_parts import SharedParts

_Real = tuple[Kind, str, str, str]
"""The kind, namespace, name and UID of an API object."""


class Members:
    """They have no finalizers. What a member owns is deleted with it, whether that is journalled or real."""

    def __init__(
        self, journals: Journals, store: Store, cache: Cache, queue: WorkQueue, clock: Clock
    ) -> None:
        self._journals, self._store, self._cache = journals, store, cache
        self._queue, self._clock = queue, clock
        self._last_stamp = 0
        self._shared = SharedParts()
        self._owned: dict[str, dict[str | _Real, None]] = {}
        """By the UID of a member. Real objects are forgotten in a restart, and then go with the family."""
        self._owners: dict[_Real, str] = {}

    def get(self, body: Object) -> Object | None:
        """The newest version, with its args."""
        log = self._journals.by_namespace.get(body["metadata"]["namespace"])
        return log.contents.get(uid_of(body)) if log else None

    def family(self, namespace: str, root: str) -> dict[str, Object] | None:
        """The members by UID, if the family is open. Raises NewerVersion."""
        return self._journals.of(namespace).contents.families.get(root)

    def create(self, body: Object) -> Object:
        """Returns any object that has its name already. Raises Refused."""
        meta, root = body["metadata"], family_of(parent_of(body) or "")
        if found := self._cache.get(*address_of(body)):
            return found
        log, stamp = self._journals.of(meta["namespace"]), self._stamp()
        if root not in log.contents.families:
            raise Refused("Invalid", "its run is no longer in the journal")
        log.require_room()
        metadata = {
            **{key: value for key, value in meta.items() if value and key != "finalizers"},
            "uid": journal.new_uid(stamp, root),
            "resourceVersion": str(stamp),
            "generation": 1,
            "creationTimestamp": creation_time(self._clock.now()),
        }
        log.append(["put", created := self._shared.of({**body, "metadata": metadata})])
        self._take_in([created])
        return created

    def write_status(self, body: Object, status: Object) -> Object:
        self._require_newest(body)
        return self._write(body, ["status", uid_of(body), str(self._stamp()), status])

    def write_early(self, root: Object, status: Object) -> Object:
        """Store a status of a family's root in the journal alone. Raises Conflict."""
        uid, held = uid_of(root), self._cache.by_uid(uid_of(root)) or {}
        if (held.get("metadata"), held.get("status")) != (root["metadata"], root.get("status")):
            raise Conflict(f"{root['kind']} {root['metadata']['name']} has been modified")
        before = self._cache.early.get(uid)
        early = EarlyStatus(before.basis if before else journal.status_digest(root), status)
        self._journals.of(root["metadata"]["namespace"]).append(["run", uid, *early])
        self._cache.show_early(uid, early)
        return {**root, "status": status}

    def patch(self, body: Object, patch: Object) -> Object:
        current = self._require_newest(body)
        patched = merge_patch(current, patch)
        metadata = {key: value for key, value in patched["metadata"].items() if key != "finalizers"}
        metadata["resourceVersion"] = str(self._stamp())
        metadata["generation"] += patched["spec"] != current["spec"]
        return self._write(body, ["put", {**patched, "metadata": metadata}])

    def delete(self, body: Object) -> None:
        if (current := self.get(body)) is None:
            return
        log, uid = self._journals.of(body["metadata"]["namespace"]), uid_of(body)
        log.append(["drop", uid])
        self._owned.get(_owner(current) or "", {}).pop(uid, None)
        self._cache.remove(current)
        for owned in self._owned.pop(uid, ()):
            if not isinstance(owned, str):
                del self._owners[owned]
                self._queue.add(self._delete_real, owned)
            elif member := log.contents.get(owned):
                self.delete(member)

    async def open(self, root: Object, members: Iterable[Object] = ()) -> None:
        """Start the family of a real Workflow or JobBatch, with any earlier members. Raises Refused."""
        log, members = self._journals.of(root["metadata"]["namespace"]), [*members]
        if not members:
            log.require_room()
        async with log.holding():
            if self._cache.by_uid(uid_of(root)) is None:
                raise NotFound(f"{root['kind']} {root['metadata']['name']} is gone")
            if uid_of(root) not in log.contents.families:
                log.append(["open", uid_of(root)])
                for body in members:
                    log.append(["put", body])
                self._take_in(members)

    def close(self, namespace: str, root: str) -> None:
        """Take the family out of the journal and out of memory."""
        log = self._journals.of(namespace)
        members = log.contents.families[root]
        log.append(["close", root])
        if not log.contents.families:
            self._shared = SharedParts()
        for uid, body in reversed(members.items()):
            for owned in self._owned.pop(uid, ()):
                if not isinstance(owned, str):
                    del self._owners[owned]
            self._cache.remove(body)

    def restore(self) -> None:
        """Put what the logs hold into the cache."""
        for log in self._journals.by_namespace.values():
            for root, early in log.contents.statuses.items():
                self._cache.show_early(root, early)
            self._take_in(log.contents)

    def real_owner(self, uid: str) -> Owner | None:
        """Stands in for a member, which the garbage collector would take for a dead owner."""
        root = self._cache.by_uid(family_of(uid))
        return anchor_or_self(root) if is_journalled(uid) and root and self._cache.by_uid(uid) else None

    def note_owner(self, namespace: str, real: Owner, owner: str | None) -> None:
        """Have a real object deleted with that member; or, with None, with no member."""
        key = kinds.BY_NAME[real.kind], namespace, real.name, real.uid
        if before := self._owners.pop(key, None):
            del self._owned[before][key]
        if owner and self._cache.by_uid(owner):
            self._owners[key] = owner
            self._owned.setdefault(owner, {})[key] = None

    async def _delete_real(self, real: _Real) -> None:
        continue_in(Urgency.TIDYING)
        await self._journals.require_stored(real[1])
        await self._store.delete(*real)

    def _take_in(self, members: Iterable[Object]) -> None:
        for body in members:
            self._last_stamp = max(self._last_stamp, version_of(body))
            if (owner := _owner(body)) and is_journalled(owner):
                self._owned.setdefault(owner, {})[uid_of(body)] = None
            self._cache.put(body)

    def _require_newest(self, body: Object) -> Object:
        if (current := self.get(body)) is None:
            raise NotFound(f"{body['kind']} {body['metadata']['name']} is gone")
        if version_of(current) != version_of(body):
            raise Conflict(f"{body['kind']} {body['metadata']['name']} has been modified")
        return current

    def _write(self, body: Object, entry: Entry) -> Object:
        self._journals.of(body["metadata"]["namespace"]).append(entry)
        written = self.get(body)
        assert written is not None
        self._cache.put(written)
        return written

    def _stamp(self) -> int:
        """A version. Taken from the time, it is also above those of the members that are at rest."""
        self._last_stamp = max(self._last_stamp + 1, int(self._clock.now().timestamp() * 1_000_000))
        return self._last_stamp


def _owner(body: Object) -> str | None:
    return next((each["uid"] for each in body["metadata"].get("ownerReferences", ())), None)
