"""One namespace's live log. Entries count at once, and are committed in groups, one commit at a time."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from datetime import datetime, timedelta

from backstay.api import kinds, limits, names
from backstay.api.stored.fields import version_of
from backstay.api.stored.journal import Contents, Entry, Head
from backstay.clock import sleep_until
from backstay.concurrency import Tasks
from backstay.outputs.journal_reader import JournalReader
from backstay.outputs.value_store import ValueLost
from backstay.ports import (
    LONGEST_REQUEST,
    Clock,
    Conflict,
    OperatorStore,
    Refused,
    StoreError,
    TurnedAway,
)
from backstay.runtime.core.workqueue import backoff
from backstay.runtime.journal.chunks import Chunks
from backstay.runtime.journal.head import HeadWriter
from backstay.runtime.journal.pace import CommitPace
from backstay.runtime.journal.pending import Pending

# Sizes of the tail. Past the first, a commit waits for segments to be made. While those are refused, nothing
# new is journalled past the second, and no commit is tried past the third.
_SEAL_FIRST, _NO_ROOM, _LARGEST_TAIL = 64 * limits.KIB, 256 * limits.KIB, 1000 * limits.KIB
_WORTH_REWRITING = 64 * limits.KIB
# A log that gains objects is mostly live. So it may grow with their number, up to this many times.
_GROWTH = 4
# How long after a commit the stored log is inspected, and how often while runs wait in it.
_INSPECT_AFTER, _INSPECT_IDLE = LONGEST_REQUEST + timedelta(seconds=5), timedelta(minutes=10)
# After this many failed commits in a row, passes stop waiting for the next.
_PATIENCE = 3

_log = logging.getLogger(__name__)


class Log:
    def __init__(
        self, store: OperatorStore, clock: Clock, namespace: str, pace: CommitPace, tasks: Tasks
    ) -> None:
        self.contents = Contents()
        self.stalled_at: datetime | None = None
        """The last time at which commits kept failing."""
        self._store, self._clock, self._namespace = store, clock, namespace
        self._pace, self._tasks = pace, tasks
        self._head = HeadWriter(store, clock, namespace)
        self._chunks: Chunks | None = None
        self._obsolete: list[Chunks] = []
        """Earlier forms of the log. Their segments are deleted after the next commit."""
        self._pending = Pending()
        self._appended = self._settled = 0
        self._progress = asyncio.Event()
        self._is_committing = self._is_inspecting = False
        self._failure: str | None = None
        """Why commits keep failing, while they do."""
        self._holders = 0
        self._is_held = False
        """The head is known to have its finalizer."""
        self._refusal: Refused | None = None
        self._must_rewrite = self._was_deleted = False
        self._rewritten_size = self._rewritten_count = self._removed = 0
        """The log's bytes and entries when it was last rewritten, and how many objects have left it since."""

    async def load(self) -> None:
        """Take the log over from the last leader, and read it. Raises NewerVersion."""
        if (found := await self._head.take_over()) is None:
            return
        reader, head = JournalReader(self._store), Head()
        try:
            head = await reader.read(found)
        except ValueLost as error:
            _log.warning("%s, so the unfinished runs in %s that used it have failed", error, self._namespace)
            self._must_rewrite = True
        self.contents = reader.contents
        self._chunks = Chunks(self._namespace, self._head.owner, self._head.new_prefix(), head)
        self._is_held = names.JOURNAL_FINALIZER in found["metadata"].get("finalizers", ())
        self._inspect_later()
        if self._must_rewrite or self._is_held != self._is_needed or self._head.inherited:
            self._commit_soon()

    def append(self, entry: Entry) -> None:
        if entry[0] in ("drop", "close"):
            self._removed += len(self.contents.families.get(entry[1], ())) + 1
        self.contents.apply(entry)
        self._pending.add(entry, self.contents)
        self._commit_soon()

    @property
    def position(self) -> int:
        """It grows with each append."""
        return self._appended

    async def stored(self, *, up_to: int | None = None, or_fail: bool = False) -> int:
        """Wait until a position is committed, by default the present one. Returns the last that is."""
        wanted = self._appended if up_to is None else up_to
        while self._settled < wanted:
            if or_fail and self._failure:
                raise TurnedAway(self._failure)
            await self._progress.wait()
        return self._settled

    @asynccontextmanager
    async def holding(self) -> AsyncIterator[None]:
        """For opening a family: the head exists, and its finalizer keeps it. Raises Refused."""
        self._holders += 1
        try:
            if not self._is_held:
                self._commit_soon()
                await self.stored(or_fail=True)
            if not self._is_held:
                assert self._refusal is not None
                raise self._refusal
            yield
        finally:
            self._holders -= 1
            if self._is_held and not self._is_needed:
                self._commit_soon()

    def require_room(self) -> None:
        """Raises Refused while the tail is large and no segment can be made."""
        if self._refusal and self._chunks and self._chunks.tail_size > _NO_ROOM:
            self._seal_beside()
            raise Refused(self._refusal.cause, str(self._refusal))

    @property
    def _is_needed(self) -> bool:
        return bool(self._holders or self.contents.families)

    def _commit_soon(self) -> None:
        self._appended += 1
        if not self._is_committing:
            self._is_committing = True
            self._tasks.spawn(self._commit_all())
            self._inspect_later()

    async def _commit_all(self) -> None:
        failures, committed = 0, self._settled
        while committed < self._appended:
            await self._pace.gather(lambda: self._appended)
            tried = self._appended
            try:
                committed, size = await self._commit()
            except StoreError as error:
                failures += 1
                if not isinstance(error, Conflict) or failures > 1:
                    _log.warning("the journal of %s will be tried again: %s", self._namespace, error)
                if isinstance(error, Refused) and self._can_do_without(error):
                    self._refusal, self._failure = error, None
                    self._settle(tried)
                    committed = tried if self._head.body is None else committed
                elif failures >= _PATIENCE:
                    self._failure = f"the Journal of {self._namespace} cannot be written: {error}"
                    self.stalled_at = self._clock.now()
                    self._settle(self._settled)
                rest = self._clock.now() + backoff(failures - 1) / 5
            else:
                failures, rest, self._failure = 0, self._pace.charge(size), None
                self._settle(committed)
            await sleep_until(self._clock, rest)
        self._is_committing, self._failure = False, None

    def _can_do_without(self, refusal: Refused) -> bool:
        """Nothing depends on a log without families. In a namespace that is ending, nothing starts again."""
        return not self.contents.families or refusal.cause == "Terminating"

    def _settle(self, count: int) -> None:
        self._settled = count
        self._progress.set()
        self._progress = asyncio.Event()

    async def _commit(self) -> tuple[int, int]:
        """Returns how many appends the commit covers, and its size."""
        try:
            if await self._head.find():
                self._chunks = None
        except StoreError:
            self._is_held &= self._head.body is not None
            raise
        if self._head.is_being_deleted != self._was_deleted:
            # Whoever deleted the head may have deleted its segments too.
            self._was_deleted, self._must_rewrite = self._head.is_being_deleted, True
        covered, held, entries = self._appended, self._is_needed, self._pending.take()
        self._is_held &= held
        whole = self.contents.entries() if self._is_due_for_rewriting() else None
        removed = self._removed
        if self._chunks:
            await self._chunks.append(entries)
        if whole is not None:
            await self._rewrite(whole)
            # What was removed during the rewrite is still in the new log.
            self._removed -= removed
        assert self._chunks is not None
        await self._shorten(self._chunks)
        size = await self._head.write(self._chunks.head(), held=held)
        self._is_held = held
        while self._obsolete:
            self._tasks.spawn(self._discard(self._obsolete.pop()))
        self._seal_beside()
        return covered, size

    def _is_due_for_rewriting(self) -> bool:
        if self._chunks is None or self._must_rewrite:
            return True
        live = sum(map(len, self.contents.families.values()))
        growth = min(max(live / max(self._rewritten_count, 1), 1), _GROWTH)
        has_doubled = self._chunks.size > max(_WORTH_REWRITING, 2 * growth * self._rewritten_size)
        return has_doubled or self._removed > live

    async def _rewrite(self, whole: list[Entry]) -> None:
        """Replace the log by one that holds only what is live, unless there is no room for both."""
        fresh = Chunks(self._namespace, self._head.owner, self._head.new_prefix())
        self._obsolete.append(fresh)
        await fresh.append(whole)
        try:
            await self._shorten(fresh)
        except Refused:
            if self._chunks is None:
                raise
        else:
            self._obsolete[-1:] = [self._chunks] if self._chunks else []
            self._chunks = fresh
        self._rewritten_size, self._rewritten_count, self._must_rewrite = self._chunks.size, len(whole), False

    async def _shorten(self, chunks: Chunks) -> None:
        """Make the tail fit in the head. Raises Refused if it cannot."""
        if chunks.tail_size > _SEAL_FIRST:
            await self._seal(chunks)
        if self._refusal and chunks.tail_size > _LARGEST_TAIL:
            raise self._refusal

    async def _seal(self, chunks: Chunks) -> None:
        try:
            await chunks.seal(self._store, on_write=self._pace.charge)
        except Refused as refusal:
            self._refusal = refusal

    def _seal_beside(self) -> None:
        """Make segments while commits go on. A later commit names them, and drops them from the tail."""

        async def seal(chunks: Chunks) -> None:
            with suppress(StoreError):
                await self._seal(chunks)

        if self._chunks and self._chunks.can_seal:
            self._tasks.spawn(seal(self._chunks))

    def _inspect_later(self) -> None:
        if not self._is_inspecting:
            self._is_inspecting = True
            self._tasks.spawn(self._inspect_while_in_use())

    async def _inspect_while_in_use(self) -> None:
        """The last inspection comes when no request to create a segment can still land."""
        inspected = None
        while inspected != self._appended or self._is_needed:
            settled, pause = self._settled, _INSPECT_IDLE if inspected == self._appended else _INSPECT_AFTER
            await sleep_until(self._clock, self._clock.now() + pause)
            with suppress(StoreError):
                await self._inspect()
                inspected = settled
        self._is_inspecting = False

    async def _inspect(self) -> None:
        """Write again what someone has deleted or changed, and delete the segments that nothing names."""
        chunks, head = self._chunks, self._head.body
        if chunks is None or head is None:
            return
        named, selector = {*chunks.head().segment_names()}, f"{names.JOURNAL} notin (record,record-segment)"
        listing = await self._store.list(kinds.JOURNAL, self._namespace, selector)
        stored = {each["metadata"]["name"]: each for each in listing.objects}
        found = stored.pop(head["metadata"]["name"], None)
        strays = {*stored}
        for each in filter(None, (self._chunks, *self._obsolete)):
            strays = each.unclaimed(strays)
        is_changed = head is self._head.body and (found is None or version_of(found) != version_of(head))
        self._must_rewrite |= chunks is self._chunks and not named <= stored.keys()
        if (strays and found) or (self._is_needed and (is_changed or self._must_rewrite)):
            # A commit also shows that no later leader had begun, whose segments those could have been.
            self._commit_soon()
            await self.stored()
            await self._delete(sorted(strays))

    async def _discard(self, chunks: Chunks) -> None:
        """What it cannot delete now, an inspection does."""
        with suppress(StoreError):
            await self._delete(await chunks.abandon())

    async def _delete(self, segments: list[str]) -> None:
        for name in segments:
            await self._store.delete(kinds.JOURNAL, self._namespace, name)
