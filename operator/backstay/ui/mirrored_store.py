"""A Store that answers listings from watches, so that a live table costs the API server one list."""

import asyncio

from backstay.api import selector as selectors
from backstay.api.kinds import Kind
from backstay.concurrency import stop
from backstay.mirror import Follower, Mirror
from backstay.ports import Listing, Store, StoreError


class MirroredStore:
    """A kind is watched from when it is first listed until `aclose`. Only listings may be stale."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._followers: dict[tuple[Kind, str | None], tuple[Mirror, Follower]] = {}
        self.changed = asyncio.Event()
        """Set at the next change, and then replaced: take it before reading."""
        self.get, self.watch = store.get, store.watch
        self.create, self.patch, self.delete = store.create, store.patch, store.delete
        self.write_status = store.write_status

    async def list(self, kind: Kind, namespace: str | None, selector: str = "") -> Listing:
        if (kind, namespace) not in self._followers:
            events, mirror = self._store.watch(kind, namespace), Mirror()
            self._followers[kind, namespace] = mirror, Follower(events, mirror.apply, self.announce)
        mirror, follower = self._followers[kind, namespace]
        try:
            await follower.listed()
        except StoreError:
            # The watch was refused. The next listing tries again.
            self._followers.pop((kind, namespace), None)
            raise
        return Listing(selectors.matching(selector, mirror), mirror.version, namespace)

    def announce(self) -> None:
        self.changed.set()
        self.changed = asyncio.Event()

    async def aclose(self) -> None:
        await stop(follower.task for _, follower in self._followers.values())
