"""A local copy of the objects of one kind. The operator's cache, the client and the dashboard all use it."""

import asyncio
from collections.abc import AsyncGenerator, Callable, Iterator, Mapping
from contextlib import aclosing
from typing import TypeVar

from backstay.api.base import Object
from backstay.api.recent import Recent
from backstay.api.stored.fields import uid_of, version_of
from backstay.api.stored.journal import is_journalled
from backstay.ports import Change, Listing

Listener = Callable[[Object | None, Object | None], None]
"""Given an object before and after a change; None where it did not, or does not, exist."""

T = TypeVar("T")
_TOMBSTONES = 2_000
_ASIDE = "/"
"""Follows the name of a real object while a journalled one has that name."""


class Mirror:
    """An object never goes back to an older version, nor returns once deleted.

    A journalled object has versions of its own, so only a Change removes it, and it may return.
    The API server does not know its name, so a real object may have that too. Then both are held, and the
    name finds the journalled one.
    """

    def __init__(self, listener: Listener = lambda old, new: None) -> None:
        self.version = 0
        """The newest resourceVersion that a watch has reported."""
        self._listener = listener
        self._by_namespace: dict[str, dict[str, Object]] = {}
        self._deleted = Recent[str, None](_TOMBSTONES)

    def __iter__(self) -> Iterator[Object]:
        for objects in self._by_namespace.values():
            yield from objects.values()

    def named(self, namespace: str) -> Mapping[str, Object]:
        return self._by_namespace.get(namespace, {})

    def apply(self, event: Listing | Change) -> None:
        if isinstance(event, Change):
            if not is_journalled(uid_of(event.object)):
                self.version = max(self.version, version_of(event.object))
            self.remove(event.object) if event.deleted else self.put(event.object)
            return
        self.version = max(self.version, event.version)
        listed = set(map(uid_of, event.objects))
        for body in list(self if event.namespace is None else self.named(event.namespace).values()):
            if (
                uid_of(body) not in listed
                and version_of(body) <= event.version
                and not is_journalled(uid_of(body))
            ):
                self.remove(body)
        for body in sorted(event.objects, key=version_of):
            self.put(body)

    def put(self, body: Object) -> None:
        meta = body["metadata"]
        if (old := self._namesake(body)) and is_journalled(meta["uid"]) and not is_journalled(uid_of(old)):
            objects = self._by_namespace[meta["namespace"]]
            objects[meta["name"] + _ASIDE], old = objects.pop(meta["name"]), None
        if meta["uid"] in self._deleted or (old and version_of(old) >= version_of(body)):
            return
        if old and uid_of(old) != meta["uid"]:
            self.remove(old)
            old = None
        self._by_namespace.setdefault(meta["namespace"], {})[self._key(meta)] = body
        self._listener(old, body)

    def replace(self, body: Object) -> None:
        """Hold this in place of the same version of it."""
        old = self._namesake(body)
        self._by_namespace[body["metadata"]["namespace"]][self._key(body["metadata"])] = body
        self._listener(old, body)

    def remove(self, body: Object) -> None:
        """`body` is its last known state, which may be newer than any that was put."""
        meta = body["metadata"]
        held = (old := self._namesake(body)) is not None and uid_of(old) == meta["uid"]
        if held:
            self.put(body)
        if not is_journalled(meta["uid"]):
            self._deleted.put(meta["uid"], None)
        if held:
            objects = self._by_namespace[meta["namespace"]]
            last = objects.pop(self._key(meta))
            if is_journalled(meta["uid"]) and meta["name"] + _ASIDE in objects:
                objects[meta["name"]] = objects.pop(meta["name"] + _ASIDE)
            if not objects:
                del self._by_namespace[meta["namespace"]]
            self._listener(last, None)

    def _namesake(self, body: Object) -> Object | None:
        return self.named(body["metadata"]["namespace"]).get(self._key(body["metadata"]))

    def _key(self, meta: Object) -> str:
        name: str = meta["name"]
        if is_journalled(meta["uid"]) or (holder := self.named(meta["namespace"]).get(name)) is None:
            return name
        return name + _ASIDE if is_journalled(uid_of(holder)) else name


class Follower:
    """Gives `take` each event of a watch, until `task` is cancelled.

    `changed` is called after each event but the first listing, and when the watch ends.
    """

    def __init__(
        self, events: AsyncGenerator[T], take: Callable[[T], object], changed: Callable[[], None]
    ) -> None:
        self._changed, self._listed = changed, asyncio.Event()
        self.task = asyncio.create_task(self._follow(events, take))

    async def listed(self) -> None:
        """Waits for the first listing. Raises what ended the watch, if it has ended."""
        await self._listed.wait()
        if self.task.done():
            self.task.result()

    async def _follow(self, events: AsyncGenerator[T], take: Callable[[T], object]) -> None:
        try:
            async with aclosing(events):
                async for event in events:
                    take(event)
                    if self._listed.is_set():
                        self._changed()
                    self._listed.set()
        finally:
            self._listed.set()
            self._changed()
