"""Drives a fan-out that sizes its own batches.

Its first items have a Job each, and what those take sets the size of the first batches. Sizes are not
stored, so a restarted operator divides the items differently. A Job that this operator neither found nor
made is therefore a create that landed late, and is ignored, which makes it stop.
"""

from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timedelta
from functools import partial
from typing import Any

from backstay.api import kinds, limits
from backstay.api.base import Object
from backstay.api.resources.job import Timing
from backstay.api.stored.fields import uid_of
from backstay.api.stored.ledger import BatchResult, StepResult
from backstay.engine.actions import Action, Ask, Spawn
from backstay.engine.fanout import automatic, automatic_batch, batch_input
from backstay.engine.fanout.pace import Pace
from backstay.engine.fanout.progress import Span
from backstay.engine.scheduling.pool_size import Size
from backstay.engine.workflow.plan import Node
from backstay.engine.workflow.step_args import ArgsError
from backstay.outputs.value_store import ValueLost
from backstay.runtime.fanout import results
from backstay.runtime.fanout.driver import FanOutDriver
from backstay.runtime.fanout.host import Host
from backstay.runtime.fanout.jobs import span_of

_WANT_NO_SLOT = ("Scheduled", "Retryable", "Awaiting")
# This many items start first. If none has ended after this long, every slot gets one.
_PROBES, _PATIENCE = 2, timedelta(seconds=0.4)


def driver_for(host: Host, node: Node) -> FanOutDriver:
    is_automatic = automatic.can_batch(node) and not host.run.undoing
    return AutomaticDriver(host, node) if is_automatic else FanOutDriver(host, node)


class AutomaticDriver(FanOutDriver):
    def __init__(self, host: Host, node: Node) -> None:
        super().__init__(host, node)
        size = Size.of(node.step.pool)
        self._slots, self._pace = size.max * size.slots, Pace()
        self._found: dict[str, tuple[Object, bool]] = {}
        """The Jobs that were seen before its pages were read, by UID, and whether each is gone."""
        self._names: dict[Span, str] = {}
        """The name of each Job that it has adopted or planned."""
        self._timed: set[Span] = set()
        """The Jobs whose timing the pace has learnt."""
        self._has_seen_an_end = self._draft_hands_on = False
        self._probing_until: datetime | None = None

    def observe(self, job: Object, *, gone: bool) -> None:
        uid, name, span = uid_of(job), job["metadata"]["name"], span_of(job, self._node)
        if not self._is_open:
            self._found[uid] = job, gone
            self._host.awaited.add(uid)
            if job["spec"]["link"].get("automatic"):
                self._host.unchecked.add(uid)
            return
        # An earlier operator may have asked for the replay.
        if self._resumable.get(span) == uid and span not in self._names and self._progress.claim(span):
            self._names[span] = name
        if self._names.get(span) == name:
            super().observe(job, gone=gone)

    def abandon(self, failure: StepResult) -> StepResult:
        self._let_go_of_found()
        return super().abandon(failure)

    def _adopt_jobs(self) -> None:
        found = sorted(self._found.values(), key=lambda each: automatic.precedence(each[0]))
        self._let_go_of_found()
        for job, gone in found:
            span = span_of(job, self._node)
            if self._may_adopt(span, job) and self._progress.claim(
                span, job.get("status", {}).get("lastItem")
            ):
                self._names[span] = job["metadata"]["name"]
                super().observe(job, gone=gone)

    def _may_adopt(self, span: Span, job: Object) -> bool:
        progress, link = self._progress, job["spec"]["link"]
        if span in progress.running or automatic.is_void(job):
            return False
        if span.first == span.last and progress.is_handed_on(span.first):
            return bool(link.get("handedOn"))
        # Some of the results that a batch has stored may be in a page already.
        return automatic.has_results(job) or progress.is_untouched(span)

    def _let_go_of_found(self) -> None:
        while self._found:
            uid, _ = self._found.popitem()
            self._host.awaited.discard(uid)
            self._host.unchecked.discard(uid)
            self._host.context.wake(uid)

    async def _prepare_jobs(self, *, paused: bool) -> None:
        # The Job that takes an item over must not exist before a page says that the item was handed on.
        if self._draft_hands_on:
            await self._write_page()
            self._draft_hands_on = False
        await super()._prepare_jobs(paused=paused)

    @property
    def _may_batch(self) -> bool:
        return (
            self._host.context.settings.batches_automatically and self._items.count > limits.UNBATCHED_ITEMS
        )

    def _next(self) -> list[int]:
        if len(self._progress.running) >= self._window():
            return []
        items = self._progress.next_items(min(self._pace.size, batch_input.most_items()))
        if self._resumable:
            # An item whose Job is to be replayed runs alone.
            alone = next((at for at, each in enumerate(items) if Span(each, each) in self._resumable), None)
            return items if alone is None else items[: max(alone, 1)]
        return items

    def _window(self) -> int:
        """How many Jobs may be unfinished. A batch that waits for a slot was sized from old timings."""
        most = self._progress.parallelism
        if not self._may_batch or (self._has_seen_an_end and not self._pace.worth_batching):
            return most
        if not self._has_seen_an_end and self._is_probing():
            return min(most, _PROBES)
        resting = sum(job.get("status", {}).get("phase") in _WANT_NO_SLOT for job in self._jobs.values())
        ready = (self._slots + 1) // 2 if self._has_seen_an_end else 0
        return min(most, self._slots + ready + resting)

    def _is_probing(self) -> bool:
        context = self._host.context
        if self._probing_until is None:
            self._probing_until = context.clock.now() + _PATIENCE
            context.clock.call_at(self._probing_until, partial(context.wake, self._host.head.metadata.uid))
        return context.clock.now() < self._probing_until

    async def _prepare(self, candidates: list[int]) -> tuple[Span, Action | ArgsError]:
        span, action = await super()._prepare(candidates)
        if isinstance(action, Ask | Spawn) and span not in self._jobs:
            self._names[span] = action.name if isinstance(action, Ask) else action.body["metadata"]["name"]
        return span, action

    async def _build(self, candidates: list[int]) -> tuple[Span, Spawn | ArgsError]:
        host, bound, first = self._host, self._bound, candidates[0]
        batch = await self._builder.fill(candidates) if len(candidates) > 1 else None
        span = Span(first, batch.indexes[-1] if batch else first)
        try:
            if batch and span.last > first:
                limit = {automatic_batch.FAILURE_LIMIT: automatic.failure_limit(self._node)}
                data = {"args": bound.shared_args(), "batch": batch.batch() | limit}
            else:
                data = await self._data_of_one(first)
            settings = bound.settings({})
        except ArgsError as error:
            return span, error
        own: dict[str, Any] = {"batch": first, "span": list(span) if span.last > first else None}
        existing, namesakes = host.context.cache.named(kinds.JOB, host.head.metadata.namespace), 0
        while True:
            spawn = host.steps.spawn(
                self._node, data, settings, automatic=self._may_batch, namesakes=namesakes, **own
            )
            if spawn.body["metadata"]["name"] not in existing:
                # What is handed on may hold the item's output.
                is_secret = spawn.secret or (self._node.secret and "handover" in data)
                return span, replace(spawn, secret=is_secret)
            namesakes += 1

    async def _data_of_one(self, index: int) -> Object:
        if not self._progress.is_handed_on(index):
            [item] = [items[0] async for _, items in self._items.read([index])]
            return self._bound.data({"item": item})
        [fault] = [chunk.faults[index] async for chunk in self._pages.read([index])]
        assert fault.handover is not None
        return self._bound.data({"item": fault.item}) | {"handover": fault.handover.model_dump()}

    async def _take_in(self, span: Span, job: Object, *, over: bool) -> None:
        status, progress = job.get("status", {}), self._progress
        last_kept = status.get("lastItem", span.last)
        self._has_seen_an_end |= over or "timing" in status
        if "timing" in status and span not in self._timed:
            self._timed.add(span)
            self._pace.learn(Timing.model_validate(status["timing"]), gave_back=last_kept < span.last)
        if automatic.is_void(job):
            progress.give_back(span, span.first)
            progress.end(span)
            self._release(span)
            return
        progress.give_back(span, last_kept + 1)
        if not over and "lastItem" in status and len(left := set(progress.left_in(span))) > 1:
            await self._take_results_so_far(job, left)
        await super()._take_in(span, job, over=over)

    async def _take_results_so_far(self, job: Object, left: set[int]) -> None:
        """Of a batch that waits for a slow item. What cannot be read now is looked for when it ends."""
        with suppress(ValueLost):
            async for report in results.reports(self._host, job["status"].get("output")):
                if chunk := results.take_finished(report, left):
                    await self._add_to_draft(chunk, job)
                    self._host.changed = True

    async def _add_to_draft(self, chunk: BatchResult, job: Object | None) -> None:
        self._draft_hands_on |= any(fault.handover for fault in chunk.faults.values())
        await super()._add_to_draft(chunk, job)

    def _release(self, span: Span) -> None:
        self._names.pop(span, None)
        self._timed.discard(span)
        super()._release(span)
