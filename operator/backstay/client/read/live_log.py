"""A client's copy of a namespace's live journal."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager

from backstay.api import kinds
from backstay.api.base import Object
from backstay.api.stored import journal
from backstay.api.stored.fields import version_of
from backstay.concurrency import stop
from backstay.outputs.backend import ValueLost, ValueMissing
from backstay.outputs.journal_reader import JournalReader
from backstay.outputs.versions import NewerVersion
from backstay.ports import Listing, Refused, Store

UNREADABLE = (Refused, ValueLost, NewerVersion)
Families = dict[str, dict[str, Object]]


async def read_log(store: Store, reader: JournalReader, head: Object | None) -> Object | None:
    """Returns the head that was read, which is a later one if the log was rewritten meanwhile."""
    while head:
        try:
            await reader.read(head)
            break
        except ValueMissing:
            tried, meta = version_of(head), head["metadata"]
            head = await store.get(kinds.JOURNAL, meta["namespace"], meta["name"])
            if head and version_of(head) == tried:
                raise
    return head


class LiveLog:
    """It never goes back to an earlier commit. What it returns changes at the next `await`."""

    def __init__(self, store: Store, namespace: str) -> None:
        self._store, self._namespace = store, namespace
        self._reader, self._version = JournalReader(store), 0
        self._head: Object | None = None
        """The newest that is known. The reader may have yet to reach it."""
        self._turn = asyncio.Lock()
        self._asked = self._answered = 0
        self._watch: asyncio.Task[None] | None = None
        self._watchers = 0
        self.listings = 0
        """How often the watch has begun. Between two beginnings, commits may have been missed."""
        self.changed = asyncio.Event()
        """Set when the watch hears of a commit, or ends, and then replaced: take it before reading."""

    async def fresh(self) -> Families:
        """As of some time after the call. Calls that wait together share a request. Raises UNREADABLE."""
        before = self._asked
        async with self._turn:
            if self._answered <= before:
                self._asked += 1
                if head := await self._store.get(kinds.JOURNAL, self._namespace, journal.HEAD):
                    self.note(head)
                else:
                    self._head = None
                self._answered = self._asked
            return await self._catch_up()

    async def known(self) -> Families:
        """As of the newest head that has been seen. Raises UNREADABLE."""
        async with self._turn:
            return await self._catch_up()

    def note(self, head: Object) -> None:
        if self._head is None or version_of(head) > version_of(self._head):
            self._head = head

    @asynccontextmanager
    async def watched(self) -> AsyncIterator[asyncio.Task[None]]:
        """All callers share one watch. Its task ends only if it is refused."""
        if self._watch is None or self._watch.done():
            self._watch = asyncio.create_task(self._follow())
        watch = self._watch
        self._watchers += 1
        try:
            yield watch
        finally:
            self._watchers -= 1
            if not self._watchers:
                watch, self._watch = self._watch, None
                await stop([watch])

    async def _catch_up(self) -> Families:
        if self._head and version_of(self._head) > self._version:
            if head := await read_log(self._store, self._reader, self._head):
                self._version = version_of(head)
                self.note(head)
            else:
                self._head = None
        return self._reader.contents.families if self._head else {}

    async def _follow(self) -> None:
        try:
            async with aclosing(
                self._store.watch(kinds.JOURNAL, self._namespace, "", journal.HEAD)
            ) as events:
                async for event in events:
                    self.listings += isinstance(event, Listing)
                    for head in event.objects if isinstance(event, Listing) else [event.object]:
                        self.note(head)
                    self._announce()
        finally:
            self._announce()

    def _announce(self) -> None:
        self.changed.set()
        self.changed = asyncio.Event()
