"""Waiting for results.

What a client creates carries its label, and one watch for each kind selects on that label. A few objects
of others are watched by name, and past that by one watch of the whole kind. Only objects that something
still refers to are remembered, and their results are read as soon as they are final, ahead of pruning.
"""

from __future__ import annotations

import asyncio
import secrets
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

from backstay.api import kinds, names
from backstay.api.base import Object
from backstay.api.kinds import Kind
from backstay.api.stored import values
from backstay.api.stored.fields import is_final, uid_of, version_of
from backstay.api.stored.journal import family_of, is_journalled
from backstay.client.errors import Deleted, JobFailed, WorkflowFailed
from backstay.client.namespace import Namespace, state
from backstay.client.read import entry_jobs, revival
from backstay.client.read.batch_results import BatchResults
from backstay.client.read.describe import stored_output
from backstay.client.read.report import Report
from backstay.client.read.reporter import Detail, Reporter
from backstay.client.ref import Ref, Target
from backstay.concurrency import Tasks
from backstay.outputs.value_store import ValueLost
from backstay.ports import Change, Listing, StoreError
from backstay_worker import codec

_WATCHES_BY_NAME = 4
_REVIVAL_CHECK = 2


class _Output(NamedTuple):
    text: str
    secret: bool


class Tracked(Ref):
    """The newest known state of one object."""

    def __init__(self, body: Object, watch: _Watch) -> None:
        super().__init__(body["kind"], body["metadata"]["name"], uid_of(body))
        self.body, self.watch = body, watch
        self.deleted = False
        self.changed = asyncio.Event()
        self.outcome: asyncio.Task[_Output | Report | Tracked] | None = None
        """The output, the report of a failure, or a duplicate's original, which may yet be replayed."""

    def stand_in(self, entry: Object) -> Tracked:
        """For an entry that has ended in this JobBatch, and so changes no more."""
        tracked = Tracked(entry, self.watch)
        tracked.deleted = self.deleted
        return tracked


class _Watch:
    """One watch, and the objects that rely on it."""

    def __init__(self, kind: Kind, selector: str, name: str | None, family: str) -> None:
        self.kind, self.selector, self.name, self.family = kind, selector, name, family
        self.members: weakref.WeakSet[Tracked] = weakref.WeakSet()
        self.early_events: dict[int, list[Listing | Change]] = {}
        self.task: asyncio.Task[None] | None = None
        self.error: Exception | None = None


class Waiter:
    def __init__(self, objects: Namespace) -> None:
        self.objects = objects
        self.labels = {names.CLIENT: secrets.token_hex(8)}
        self._tracked: weakref.WeakValueDictionary[str, Tracked] = weakref.WeakValueDictionary()
        self._batches: weakref.WeakValueDictionary[str, BatchResults] = weakref.WeakValueDictionary()
        self._watches: dict[tuple[Kind, str, str | None, str], _Watch] = {}
        self.tasks = Tasks(lambda _: None)  # A read that failed is made again when its result is asked for.
        self.is_closed = False

    async def close(self) -> None:
        self.is_closed = True
        for tracked in [*self._tracked.values()]:
            self._announce(tracked)
        await self.tasks.close()

    @contextmanager
    def creating(self, kind: Kind) -> Iterator[list[Listing | Change]]:
        """Collects watch events during a create, for `track`: they may arrive before the create's reply."""
        watch, events = self._own_watch(kind), list[Listing | Change]()
        watch.early_events[id(events)] = events
        try:
            yield events
        finally:
            del watch.early_events[id(events)]

    async def track(self, body: Object, early_events: Sequence[Listing | Change] | None = None) -> Tracked:
        if tracked := self._tracked.get(uid_of(body)):
            self.observe(body)
            return tracked
        kind = kinds.BY_NAME[body["kind"]]
        own = self.labels.items() <= body["metadata"].get("labels", {}).items()
        watch = self._own_watch(kind) if own else self._other_watch(kind, body)
        tracked = self._tracked[uid_of(body)] = Tracked(body, watch)
        watch.members.add(tracked)
        self._prefetch(tracked)
        if not own:
            weakref.finalize(tracked, self._close_unused_soon, asyncio.get_running_loop()).atexit = False
        if own and early_events is not None:
            for event in early_events:
                self._apply(event, [tracked])
        else:
            # A watch that was already running may have passed a change since `body` was read.
            try:
                self.observe(await self.objects.find(tracked))
            except Deleted:
                tracked.deleted = True
        return tracked

    def known(self, target: Target) -> Tracked | None:
        if not isinstance(target, Ref):
            return None
        return target.entry[0].known(target.entry[1]) if target.entry else self._tracked.get(target.uid)

    async def follow(self, target: Target) -> Ref:
        """From now on its result is kept, for as long as what this returns lives."""
        if isinstance(target, Ref):
            await target.until_created()
            if target.entry:
                return target
        if tracked := self.known(target):
            return tracked
        body = await self.objects.find(target)
        if place := body.get(entry_jobs.ENTRY_OF):
            batch = await self.find(Ref(kinds.JOB_BATCH.name, place["name"], place["uid"]))
            return self.results_of(batch).ref(place["position"])
        return await self.track(body)

    async def find(self, target: Target) -> Tracked:
        """For an entry of a JobBatch, it waits until that has ended there or has become a Job."""
        ref = await self.follow(target)
        return await ref.entry[0].settled(ref.entry[1]) if ref.entry else self._tracked[ref.uid]

    def results_of(self, batch: Ref) -> BatchResults:
        """Of a JobBatch that is tracked."""
        if (results := self._batches.get(batch.uid)) is None:
            results = self._batches[batch.uid] = BatchResults(self, self._tracked[batch.uid])
            results.refresh()
        return results

    def observe(self, body: Object, *, deleted: bool = False) -> None:
        if (tracked := self._tracked.get(uid_of(body))) is None:
            return
        if version_of(body) > version_of(tracked.body):
            if _ending(body) != _ending(tracked.body):
                tracked.outcome = None
            tracked.body = body
            self._prefetch(tracked)
        tracked.deleted |= deleted
        self._announce(tracked)

    def _announce(self, tracked: Tracked) -> None:
        tracked.changed.set()
        if results := self._batches.get(tracked.uid):
            results.refresh()

    def watch_again(self, tracked: Tracked) -> None:
        if tracked.watch.error and not self.is_closed:
            self._start(tracked.watch)

    async def final(self, tracked: Tracked) -> Object:
        self.watch_again(tracked)
        while not await self._has_ended(tracked):
            if tracked.deleted:
                raise Deleted(f"{tracked.kind} {tracked.name} was deleted before it finished")
            if self.is_closed:
                raise RuntimeError(f"the client was closed while it waited for {tracked.name}")
            if tracked.watch.error:
                raise tracked.watch.error
            tracked.changed.clear()
            # The Job does not change if its dep fails again before the operator has revived it.
            with suppress(TimeoutError):
                async with asyncio.timeout(_REVIVAL_CHECK if is_final(tracked.body) else None):
                    await tracked.changed.wait()
        return tracked.body

    async def _has_ended(self, tracked: Tracked) -> bool:
        """A Job whose dep has just been replayed has not, though its status still says so."""
        while is_final(body := tracked.body):
            ended = tracked.deleted or self.is_closed or not await revival.is_imminent(self.objects, body)
            if tracked.body is body:
                return ended
        return False

    async def result(self, tracked: Tracked) -> Any:
        if isinstance(outcome := await self._await_outcome(tracked), Report):
            raise (JobFailed if outcome.kind == "Job" else WorkflowFailed)(outcome)
        return codec.decode(outcome.text)

    async def plain_output(self, tracked: Tracked) -> str | None:
        """The JSON text of its output, if it has completed and that is no Secret."""
        with suppress(StoreError):
            while tracked.body.get("status", {}).get("phase") == "Completed" or (
                tracked.outcome and tracked.outcome.done()
            ):
                outcome = await self._own_outcome(tracked)
                if not isinstance(outcome, Tracked):
                    return None if isinstance(outcome, Report) or outcome.secret else outcome.text
                tracked = outcome
        return None

    async def _await_outcome(self, tracked: Tracked) -> _Output | Report:
        previous = tracked
        while isinstance(outcome := await self._own_outcome(tracked), Tracked):
            # Each call of a debounce points to the next. Skipping a link halves the chain for later walks.
            previous.outcome = tracked.outcome
            previous, tracked = tracked, outcome
        return outcome

    async def _own_outcome(self, tracked: Tracked) -> _Output | Report | Tracked:
        await self.final(tracked)
        if (task := tracked.outcome) is None or (task.done() and (task.cancelled() or task.exception())):
            task = tracked.outcome = self.tasks.spawn(self._outcome(tracked.body))
        if not task.done():
            await asyncio.wait([task])
        if task.cancelled():
            raise RuntimeError(f"the client was closed while it waited for {tracked.name}")
        return task.result()

    def describe(self, targets: Sequence[Target]) -> str:
        """Why these are still being waited for."""
        named = {target.name if isinstance(target, Ref) else target.rpartition("/")[2] for target in targets}
        left = [
            each.body for each in self._tracked.values() if each.name in named and not is_final(each.body)
        ]
        in_batches = (each.entry for each in targets if isinstance(each, Ref) and each.entry)
        left += [results.batch.body for results, position in in_batches if results.is_unsettled(position)]
        left = (
            left or [each.batch.body for each in self._batches.values() if not is_final(each.batch.body)][:1]
        )
        if not left:
            return "the result has not been read"
        return state(left[0]) + (f", and {len(left) - 1} more are unfinished" if len(left) > 1 else "")

    def _prefetch(self, tracked: Tracked) -> None:
        has_outcome = tracked.kind != kinds.JOB_BATCH.name and is_final(tracked.body)
        if has_outcome and tracked.outcome is None and not self.is_closed:
            tracked.outcome = self.tasks.spawn(self._outcome(tracked.body))

    async def _outcome(self, body: Object) -> _Output | Report | Tracked:
        status, ref = body["status"], Ref.of(body)
        if original := status.get("duplicateOf"):
            return await self.find(Ref(ref.kind, original))
        if status["phase"] != "Completed":
            return await Reporter(self.objects, Detail(outputs=True)).report(body)
        try:
            stored = stored_output(body)
            text = await self.objects.value_store.read(self.objects.namespace, stored)
            return _Output(text, values.is_secret(stored))
        except ValueLost as error:
            raise Deleted(f"{ref.kind} {ref.name} completed, but its output is gone: {error}") from None

    def _own_watch(self, kind: Kind) -> _Watch:
        return self._watch(kind, f"{names.CLIENT}={self.labels[names.CLIENT]}", None)

    def _other_watch(self, kind: Kind, body: Object) -> _Watch:
        if is_journalled(uid_of(body)):
            return self._watch(kind, "", None, family_of(uid_of(body)))
        by_name = sum(watch.kind is kind and watch.name is not None for watch in self._watches.values())
        wide = by_name >= _WATCHES_BY_NAME or (kind, "", None, "") in self._watches
        return self._watch(kind, "", None if wide else body["metadata"]["name"])

    def _watch(self, kind: Kind, selector: str, name: str | None, family: str = "") -> _Watch:
        if (watch := self._watches.get(key := (kind, selector, name, family))) is None:
            watch = self._watches[key] = _Watch(*key)
            self._start(watch)
        return watch

    def _start(self, watch: _Watch) -> None:
        watch.error, watch.task = None, self.tasks.spawn(self._follow(watch))

    async def _follow(self, watch: _Watch) -> None:
        try:
            async with self.objects.watch(watch.kind, watch.selector, watch.name, watch.family) as events:
                async for event in events:
                    for early_events in watch.early_events.values():
                        early_events.append(event)
                    self._apply(event, watch.members)
        except Exception as error:
            # Only a caller that waits needs a watch, so only such a caller hears of a refusal.
            watch.error = error
            for tracked in watch.members:
                self._announce(tracked)

    def _apply(self, event: Listing | Change, members: Sequence[Tracked] | weakref.WeakSet[Tracked]) -> None:
        if isinstance(event, Change):
            self.observe(event.object, deleted=event.deleted)
            return
        listed = {uid_of(body): body for body in event.objects}
        for tracked in [*members]:
            if tracked.uid in listed:
                self.observe(listed[tracked.uid])
            elif version_of(tracked.body) <= event.version:
                self.observe(tracked.body, deleted=True)

    def _close_unused_soon(self, loop: asyncio.AbstractEventLoop) -> None:
        """Called by the garbage collector: on any thread, and maybe after the loop has closed."""
        with suppress(RuntimeError):
            loop.call_soon_threadsafe(self._close_unused)

    def _close_unused(self) -> None:
        for key, watch in [*self._watches.items()]:
            if watch.task and not watch.selector and not watch.members:
                watch.task.cancel()
                del self._watches[key]


def _ending(body: Object) -> tuple[object, ...]:
    status = body.get("status", {})
    return status.get("phase"), status.get("finishedAt"), status.get("request"), stored_output(body)
