"""Drives one fan-out, or its undo: starts a window of Jobs, and folds the finished ones into pages."""

import math
from contextlib import aclosing
from itertools import chain

from backstay.api import limits
from backstay.api.base import Object
from backstay.api.stored.fields import is_final, uid_of
from backstay.api.stored.ledger import BatchResult, ItemCounts, StepResult
from backstay.concurrency import together
from backstay.engine.actions import Action, Spawn
from backstay.engine.fanout import batch_input, batches, skipping
from backstay.engine.fanout.progress import FanOutProgress, Span
from backstay.engine.workflow import step_jobs
from backstay.engine.workflow.plan import Node
from backstay.engine.workflow.step_args import ArgsError, Bound
from backstay.outputs.result_pages import PageDraft
from backstay.ports import Refused
from backstay.runtime.fanout.host import Host
from backstay.runtime.fanout.items import Items, ItemsThatRan, ListedItems, UploadedItems
from backstay.runtime.fanout.jobs import FanOutJobs, span_of, whole_batch
from backstay.runtime.fanout.results import results_of

# One pass creates at most _STARTS Jobs, whose inputs come to about _FULL_STARTS times BATCH_INPUT at most.
_STARTS, _FULL_STARTS = 16, 4
# One pass judges the `when` of at most this many items.
_JUDGED_AT_ONCE = 2_000


class FanOutDriver:
    # Set by `_open`.
    _progress: FanOutProgress
    _items: Items
    _bound: Bound
    _builder: FanOutJobs

    def __init__(self, host: Host, node: Node) -> None:
        self.busy = False
        """The last pass left work that can be done at once."""
        self._host, self._node, self._undo = host, node, host.run.undoing
        self._pages = host.outputs.pages(node.name, undo=self._undo)
        self._is_open = False
        self._judged: float = 0 if node.has_item_condition and not self._undo else math.inf
        """No item before this index needs its `when` judged."""
        self._jobs: dict[Span, Object] = {}
        """The Jobs whose results are not yet in a page."""
        self._changed: dict[Span, bool] = {}
        """The Jobs that have changed since the last pass, and whether each is gone."""
        self._draft = PageDraft()
        self._has_early_failure = False
        """The draft has one of the fan-out's first failures, which a person may be waiting to read."""
        self._drafted: set[Span] = set()
        """The finished Jobs that are waiting for the draft to be written."""
        self._unstarted: dict[Span, Action | ArgsError | None] = {}
        """How to start each Job that does not exist yet, or why it cannot be; None until that is known."""
        self._resumable: dict[Span, str] = {}
        """The UIDs of the Jobs that earlier rounds left to be replayed."""

    def observe(self, job: Object, *, gone: bool) -> None:
        """Note a change to a Job. One whose items are finished or taken is ignored, which makes it stop."""
        span = span_of(job, self._node)
        if self._is_open and span not in self._drafted and not self._progress.claim(span):
            return
        self._jobs[span], self._changed[span] = job, gone
        self._unstarted.pop(span, None)
        self._host.awaited.add(uid_of(job))

    def lost_replay(self, job: Object) -> None:
        """A Job that was to be replayed must be asked again. If it is gone, a new Job takes its item."""
        span = span_of(job, self._node)
        if self._is_open and self._resumable.get(span) == uid_of(job) and span in self._progress.running:
            self._unstarted[span] = None

    def abandon(self, failure: StepResult) -> StepResult:
        """Let go of every Job after an error. Any item may have run, so the result says so."""
        for span in list(self._jobs):
            self._release(span)
        record = self._host.run.step(self._node.name)
        return failure.model_copy(update={"ran": record.items is not None, "may_have_effects": True})

    async def advance(self, *, paused: bool) -> StepResult | None:
        """Returns the step's result once every Job has ended and is in a page."""
        host, run = self._host, self._host.run
        if not self._is_open:
            await self._open()
        self.busy = host.must_store
        if host.must_store:
            return None
        for span in list(self._changed):
            await self._handle_change(span)
        await self._prepare_jobs(paused=paused)
        if self._unstarted:
            self.busy = True
            await self._start_jobs()
        progress = self._progress
        over = not progress.running and not self._changed and (run.halted or not progress.has_more())
        deleted = any(
            "deletionTimestamp" in self._jobs.get(span, {}).get("metadata", ()) for span in self._drafted
        )
        if over or deleted or self._draft.full or self._has_early_failure:
            await self._write_page()
        return progress.result(host.context.clock.now()) if over else None

    async def _open(self) -> None:
        """Rebuild the fan-out's progress from its pages and its Jobs."""
        host, node = self._host, self._node
        record, bound = host.run.step(node.name), await host.bind(node)
        self._pages = host.outputs.pages(node.name, undo=self._undo)
        if self._undo:
            assert record.items is not None
            self._items = ItemsThatRan(host.outputs.pages(node.name, undo=False), record.items.total)
        elif node.step.for_each and node.step.for_each.uploaded:
            self._items = UploadedItems(host.context.value_store, host.head.metadata)
        else:
            self._items = ListedItems(bound.items())
        if self._items.count > limits.ITEMS:
            raise ArgsError(f"forEach: the limit is {limits.ITEMS} items: split it into several runs")
        stored = record.undo_items if self._undo else record.items
        counts = stored or ItemCounts(
            total=self._items.count,
            secret=node.secret or node.reads_secret,
            started_at=host.context.clock.now(),
        )
        progress = FanOutProgress(node, counts, record.round, self._items.count, undo=self._undo)
        if isinstance(self._items, ItemsThatRan) and record.items:
            ran = self._items.forward.scan(record.items.pages)
            counts.total = sum([progress.owe(batches.to_undo(node, chunk)) async for chunk in ran])
        if stored is None:
            setattr(record, "undo_items" if self._undo else "items", counts)
            # Finished Jobs are deleted, so only the ledger can tell a new operator that the step began.
            host.must_store = True
        async for chunk in self._pages.scan(counts.pages):
            progress.count(chunk)
        key = host.steps.key(node, undo=self._undo)
        for job in host.context.cache.children(host.head.metadata.uid) if record.round else ():
            link = job["spec"]["link"]
            if link.get("key") == f"{key}-{link.get('batch')}" and batches.is_resumable(job):
                self._resumable[span_of(job, node)] = uid_of(job)
        counts.pages, self._progress, self._bound = self._pages.count, progress, bound
        self._builder, self._is_open = FanOutJobs(node, bound, host.steps, self._items), True
        self._adopt_jobs()

    def _adopt_jobs(self) -> None:
        """Should two Jobs have the same item, the one that has run keeps it."""
        for span in sorted(
            self._jobs, key=lambda span: not self._jobs[span].get("status", {}).get("launches")
        ):
            if not self._progress.claim(span):
                self._release(span)

    async def _prepare_jobs(self, *, paused: bool) -> None:
        for span in [span for span, action in self._unstarted.items() if action is None]:
            _, action = await self._prepare([span.first])
            if span in self._unstarted:
                self._unstarted[span] = action
        while not (paused or self._host.run.halted) and self._has_room() and (candidates := self._next()):
            # A batch is judged whole before it is split, so that a restart splits it at the same places.
            if self._judged <= whole_batch(candidates[-1] // self._node.batch_size, self._node).last:
                await self._judge_next()
                self.busy = True
                return
            span, action = await self._prepare(candidates)
            # The watch may have brought a Job for these items meanwhile.
            if span not in self._progress.running and self._progress.claim(span):
                self._unstarted[span] = action

    def _next(self) -> list[int]:
        return self._progress.candidates(batch_input.most_items())

    async def _judge_next(self) -> None:
        first = self._progress.first_unfinished(int(self._judged))
        span = Span(first, first + _JUDGED_AT_ONCE - 1)
        if indexes := self._progress.unfinished(span):
            blocks = [zip(*block, strict=True) async for block in self._items.read(indexes)]
            for chunk in skipping.judge(self._bound, chain.from_iterable(blocks)):
                await self._add_to_draft(chunk, None)
                self._host.changed = True
        self._judged = span.last + 1 if span.last + 1 < self._items.count else math.inf

    def _has_room(self) -> bool:
        size = sum(len(each.data) for each in self._unstarted.values() if isinstance(each, Spawn))
        return len(self._unstarted) < _STARTS and size < _FULL_STARTS * limits.BATCH_INPUT

    async def _prepare(self, candidates: list[int]) -> tuple[Span, Action | ArgsError]:
        span = Span(candidates[0], candidates[0])
        earlier = self._host.context.cache.by_uid(self._resumable.get(span))
        if earlier and "deletionTimestamp" not in earlier["metadata"]:
            return span, await self._builder.replay(span.first, earlier)
        self._resumable.pop(span, None)
        return await self._build(candidates)

    async def _build(self, candidates: list[int]) -> tuple[Span, Spawn | ArgsError]:
        return await self._builder.build(candidates)

    async def _start_jobs(self) -> None:
        errors: dict[Span, ArgsError | Refused] = {}

        async def start(span: Span, action: Action | ArgsError) -> None:
            if isinstance(action, ArgsError):
                errors[span] = action
                return
            try:
                await self._host.perform(action)
            except Refused as error:
                errors[span] = error
            else:
                if self._unstarted.get(span) is action:
                    del self._unstarted[span]

        await together(start(span, action) for span, action in list(self._unstarted.items()) if action)
        for span, error in errors.items():
            if span in self._unstarted:
                await self._finish(span, self._host.failure(error), None)
                self._unstarted.pop(span, None)

    async def _handle_change(self, span: Span) -> None:
        if span not in self._changed:
            return
        job, gone = self._jobs[span], self._changed[span]
        if span not in self._drafted:
            await self._take_in(span, job, over=gone or is_final(job))
        if self._jobs.get(span, job) is job and self._changed.get(span) == gone:
            del self._changed[span]
        if self._draft.full:
            await self._write_page()

    async def _take_in(self, span: Span, job: Object, *, over: bool) -> None:
        if over:
            await self._finish(span, step_jobs.entry_of(job, self._host.context.clock.now()), job)

    async def _finish(self, span: Span, ended: StepResult, job: Object | None) -> None:
        """Add the results of the span's items to the draft. After an error it can be called again."""
        # After a restart, the skipped items among the Job's may not be in a page yet.
        while self._judged <= span.last:
            await self._judge_next()
        left = self._progress.left_in(span)
        async with aclosing(results_of(self._host, self._node, span, left, ended, job)) as results:
            async for chunk in results:
                await self._add_to_draft(chunk, job)
        self._progress.end(span)
        self._drafted.add(span)
        self._host.changed = True

    async def _add_to_draft(self, chunk: BatchResult, job: Object | None) -> None:
        progress, node = self._progress, self._node
        needed_by_undo = bool(node.undo or node.step.serial_key) and not (self._undo or chunk.skipped)
        if wanted := chunk.indexes if needed_by_undo else sorted(chunk.faults):
            blocks = [zip(*block, strict=True) async for block in self._items.read(wanted, job)]
            items = {index: item for block in blocks for index, item in block}
            batches.keep_items(chunk, items, all_of_them=needed_by_undo)
        if progress.round:
            async for earlier in self._pages.read(chunk.indexes):
                batches.carry_over(earlier, chunk)
        chunk.batch, chunk.round = chunk.indexes[0] // self._node.batch_size, progress.round
        progress.limit_tracebacks(chunk)
        for part, text in batches.split(chunk):
            if self._draft.full:
                await self._write_page()
            hands_on = any(fault.handover for fault in part.faults.values())
            self._draft.add(
                part.indexes, text, whole_batch=progress.is_whole_batch(part.indexes) and not hands_on
            )
            before = progress.counts.failed
            progress.count(part)
            self._has_early_failure |= before < min(progress.counts.failed, limits.TRACEBACKS)

    async def _write_page(self) -> None:
        """Store the draft, and let the Jobs whose results are now all in pages be deleted."""
        host = self._host
        while self._draft.indexes and not await self._pages.append(
            self._draft, host.steps.anchor, host.labels
        ):
            async for chunk in self._pages.scan(0):
                self._progress.count(chunk)
        self._draft, self._progress.counts.pages, host.changed = PageDraft(), self._pages.count, True
        self._has_early_failure = False
        while self._drafted:
            self._release(self._drafted.pop())

    def _release(self, span: Span) -> None:
        self._changed.pop(span, None)
        if job := self._jobs.pop(span, None):
            for stored in (job["spec"]["link"].get("data"), job.get("status", {}).get("output")):
                self._host.context.value_store.forget(job["metadata"]["namespace"], stored)
            self._host.awaited.discard(uid_of(job))
            self._host.context.wake(uid_of(job))
