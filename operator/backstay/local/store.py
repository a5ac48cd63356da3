"""The Store in memory: versions, finalizers, cascade and watches, with no schemas.

Nothing is copied deeply. A stored object shares its parts with the body that it was made from and with
its other versions, so callers modify neither what they pass nor what they get.
"""

import asyncio
import random
import uuid
from collections import defaultdict, deque
from collections.abc import AsyncGenerator, Callable, Iterable
from dataclasses import dataclass, field

from backstay.api import kinds, names, selector
from backstay.api.base import Object, creation_time, merge_patch, without
from backstay.api.kinds import Kind
from backstay.api.stored.fields import uid_of
from backstay.local.validation import admit, measure, refuse
from backstay.ports import AlreadyExists, Change, Clock, Conflict, Listing, NotFound, Refused

# A watcher that falls this far behind is given a new Listing, so that an unread one holds no history.
BACKLOG = 50_000
_NAME_LETTERS = "bcdfghjklmnpqrstvwxz2456789"
_SERVER_FIELDS = ("uid", "resourceVersion", "generation", "creationTimestamp", "deletionTimestamp")


@dataclass(frozen=True, slots=True)
class _Filter:
    namespace: str | None
    labels: selector.Selector
    name: str | None = None

    def matches(self, body: Object) -> bool:
        metadata = body["metadata"]
        return (
            self.namespace in (None, metadata["namespace"])
            and self.name in (None, metadata["name"])
            and self.labels.matches(metadata.get("labels", {}))
        )


@dataclass(eq=False, slots=True)
class _Watcher:
    filter: _Filter
    changes: deque[Change] = field(default_factory=deque)
    woken: asyncio.Event = field(default_factory=asyncio.Event)
    needs_listing: bool = True

    def tell(self, before: Object | None, after: Object, deleted: bool) -> None:
        if self.needs_listing:
            return
        if not deleted and self.filter.matches(after):
            self.changes.append(Change(after))
        elif before is not None and self.filter.matches(before):
            self.changes.append(Change(after, deleted=True))
        else:
            return
        if len(self.changes) > BACKLOG:
            self.changes.clear()
            self.needs_listing = True
        self.woken.set()


class MemoryStore:
    """A `seed` makes UIDs and generated names the same in every run.

    Each write first lets other tasks run, as a request to a server would.
    """

    def __init__(self, clock: Clock, seed: int | None = None) -> None:
        self._clock = clock
        self._random = random.Random(seed)
        self._version = 1
        self._objects: defaultdict[str, dict[tuple[str, str], Object]] = defaultdict(dict)
        self._watchers: defaultdict[str, list[_Watcher]] = defaultdict(list)
        # By UID: each object, its size without its status, and the UIDs of what it owns.
        self._by_uid: dict[str, Object] = {}
        self._sizes: dict[str, int] = {}
        self._owned: dict[str, dict[str, None]] = {}
        self._on_removal: list[Callable[[Object], None]] = []

    def on_removal(self, callback: Callable[[Object], None]) -> None:
        """Carry the cascade on to what is not in the store, such as processes."""
        self._on_removal.append(callback)

    async def get(self, kind: Kind, namespace: str, name: str) -> Object | None:
        return self._objects[kind.name].get((namespace, name))

    async def list(self, kind: Kind, namespace: str | None, selector: str = "") -> Listing:
        return self._listing(kind, _Filter(namespace, _parse(selector)))

    async def create(self, body: Object) -> Object:
        await asyncio.sleep(0)
        kind = kinds.BY_NAME.get(body.get("kind", ""))
        if kind is None or body.get("apiVersion") != kind.api_version:
            raise Refused("NoSuchKind", f"there is no kind {body.get('kind')} in {body.get('apiVersion')}")
        metadata = without(body.get("metadata") or {}, *_SERVER_FIELDS)
        while not metadata.get("name") and (stem := metadata.get("generateName")):
            name = stem[:58] + "".join(self._random.choices(_NAME_LETTERS, k=5))
            if (metadata.get("namespace"), name) not in self._objects[kind.name]:
                metadata["name"] = name
        metadata["uid"] = str(uuid.UUID(int=self._random.getrandbits(128), version=4))
        metadata["creationTimestamp"] = self._timestamp()
        if kind.api_version == names.API_VERSION:
            metadata["generation"] = 1
        created = admit({**without(body, "status"), "metadata": metadata})
        if _key(created) in self._objects[kind.name]:
            raise AlreadyExists(f'{kind.plural} "{metadata["name"]}" already exists')
        self._sizes[metadata["uid"]] = measure(created, created)
        created = self._commit(created)
        self._collect([metadata["uid"]])
        return created

    async def patch(self, kind: Kind, namespace: str, name: str, patch: Object) -> Object:
        await asyncio.sleep(0)
        current = self._expect(kind.name, (namespace, name), patch.get("metadata") or {})
        return self._update(current, merge_patch(current, without(patch, "status")))

    async def replace(self, body: Object) -> Object:
        await asyncio.sleep(0)
        return self._update(self._expect(body["kind"], _key(body), body["metadata"]), body)

    def _update(self, current: Object, merged: Object) -> Object:
        before, uid = current["metadata"], uid_of(current)
        if _key(merged) != _key(current) or merged.get("kind") != current["kind"]:
            refuse(current, "its kind, namespace and name cannot change")
        kept = {key: before.get(key) for key in _SERVER_FIELDS}
        updated = admit({**merged, "metadata": {**merged["metadata"], **kept}}, current)
        if updated == current:
            return current
        if "generation" in before and without(updated, "metadata") != without(current, "metadata"):
            updated["metadata"]["generation"] += 1
        status_size = measure(updated, updated.get("status", {}))
        self._sizes[uid] = measure(updated, without(updated, "status"), status_size)
        if "deletionTimestamp" in before and "finalizers" not in updated["metadata"]:
            updated = self._commit(updated, deleted=True)
            self._collect(self._owned.get(uid, ()))
        else:
            updated = self._commit(updated)
            self._collect([uid])
        return updated

    async def write_status(self, current: Object, status: Object) -> Object:
        await asyncio.sleep(0)
        stored = self._expect(current["kind"], _key(current), current["metadata"])
        if stored.get("status") == status:
            return stored
        measure(stored, status, self._sizes[uid_of(stored)])
        return self._commit({**stored, "status": status})

    async def delete(self, kind: Kind, namespace: str, name: str, uid: str | None = None) -> None:
        await asyncio.sleep(0)
        current = self._objects[kind.name].get((namespace, name))
        if current is not None and uid in (None, uid_of(current)):
            self._collect(self._delete(current))

    async def watch(
        self, kind: Kind, namespace: str | None, selector: str = "", name: str | None = None
    ) -> AsyncGenerator[Listing | Change, None]:
        watcher = _Watcher(_Filter(namespace, _parse(selector), name))
        self._watchers[kind.name].append(watcher)
        try:
            while True:
                if watcher.needs_listing:
                    watcher.needs_listing = False
                    yield self._listing(kind, watcher.filter)
                elif watcher.changes:
                    yield watcher.changes.popleft()
                else:
                    watcher.woken.clear()
                    await watcher.woken.wait()
        finally:
            self._watchers[kind.name].remove(watcher)

    def _listing(self, kind: Kind, wanted: _Filter) -> Listing:
        objects = self._objects[kind.name]
        candidates: Iterable[Object] = objects.values()
        if wanted.namespace and wanted.name:
            candidates = filter(None, [objects.get((wanted.namespace, wanted.name))])
        return Listing(sorted(filter(wanted.matches, candidates), key=_key), self._version, wanted.namespace)

    def _expect(self, kind: str, key: tuple[str, str], expected: Object) -> Object:
        current = self._objects[kind].get(key)
        if current is None:
            raise NotFound(f'{kind} "{key[1]}" not found')
        for name in ("resourceVersion", "uid"):
            if expected.get(name) and expected[name] != current["metadata"][name]:
                raise Conflict(f'{kind} "{key[1]}" has been modified')
        return current

    def _commit(self, body: Object, *, deleted: bool = False) -> Object:
        """Give it the next version, and bring the indexes and the watchers up to date."""
        self._version += 1
        body = {**body, "metadata": {**body["metadata"], "resourceVersion": str(self._version)}}
        uid = uid_of(body)
        before = self._by_uid.get(uid)
        if deleted:
            del self._objects[body["kind"]][_key(body)], self._by_uid[uid], self._sizes[uid]
        else:
            self._objects[body["kind"]][_key(body)] = self._by_uid[uid] = body
        old, new = _owners(before) if before else set(), set() if deleted else _owners(body)
        for owner in old - new:
            del self._owned[owner][uid]
            if not self._owned[owner]:
                del self._owned[owner]
        for owner in new - old:
            self._owned.setdefault(owner, {})[uid] = None
        for watcher in self._watchers[body["kind"]]:
            watcher.tell(before, body, deleted)
        if deleted:
            for callback in self._on_removal:
                callback(body)
        return body

    def _delete(self, body: Object) -> Iterable[str]:
        """Remove it, or mark it if finalizers hold it. Returns what has lost an owner."""
        metadata = body["metadata"]
        if "finalizers" not in metadata:
            self._commit(body, deleted=True)
            return self._owned.get(metadata["uid"], ())
        if "deletionTimestamp" not in metadata:
            metadata = {**metadata, "deletionTimestamp": self._timestamp()}
            if "generation" in metadata:
                metadata["generation"] += 1
            self._commit({**body, "metadata": metadata})
        return ()

    def _collect(self, uids: Iterable[str]) -> None:
        """Delete those of these objects whose owners are all gone, and then what they own."""
        suspects = deque(uids)
        while suspects:
            body = self._by_uid.get(suspects.popleft())
            if body and (owners := _owners(body)) and not any(uid in self._by_uid for uid in owners):
                suspects.extend(self._delete(body))

    def _timestamp(self) -> str:
        return creation_time(self._clock.now())


def _parse(text: str) -> selector.Selector:
    try:
        return selector.parse(text)
    except ValueError as error:
        raise Refused("Invalid", str(error)) from None


def _key(body: Object) -> tuple[str, str]:
    return body["metadata"].get("namespace"), body["metadata"].get("name")


def _owners(body: Object) -> set[str]:
    return {owner["uid"] for owner in body["metadata"].get("ownerReferences", ())}
