"""Builds the Jobs of a fan-out, or of its undo."""

from collections.abc import Callable
from contextlib import aclosing
from functools import partial

from backstay.api.base import Object
from backstay.api.stored.ledger import BatchResult
from backstay.engine.actions import Ask, Spawn
from backstay.engine.fanout.batch_input import BatchInput
from backstay.engine.fanout.progress import Span
from backstay.engine.workflow import saga
from backstay.engine.workflow.plan import Node
from backstay.engine.workflow.step_args import ArgsError, Bound
from backstay.engine.workflow.step_jobs import StepJobBuilder, has_task
from backstay.runtime.fanout.items import Items, ItemsThatRan


def span_of(job: Object, node: Node) -> Span:
    link = job["spec"]["link"]
    return Span(*link["span"]) if "span" in link else whole_batch(link["batch"], node)


def whole_batch(number: int, node: Node) -> Span:
    return Span(number * node.batch_size, (number + 1) * node.batch_size - 1)


class FanOutJobs:
    def __init__(self, node: Node, bound: Bound, steps: StepJobBuilder, items: Items) -> None:
        self._node, self._bound, self._steps, self._items = node, bound, steps, items
        self._forward_key = steps.key(node, undo=False)

    async def build(self, candidates: list[int]) -> tuple[Span, Spawn | ArgsError]:
        """The Job for as many of the first candidates as fit in one, or why those items cannot run."""
        node, number = self._node, candidates[0] // self._node.batch_size
        if node.batch_size == 1:
            try:
                return Span(number, number), await self._for_one_item(number)
            except ArgsError as error:
                return Span(number, number), error
        batch = await self.fill(candidates)
        whole, span = whole_batch(number, node), Span(batch.indexes[0], batch.indexes[-1])
        if len(batch.indexes) == min(node.batch_size, self._items.count - whole.first):
            span = whole
        try:
            shared = {} if isinstance(self._items, ItemsThatRan) else self._bound.shared_args()
            data = {"args": shared, "batch": batch.batch()}
            settings = self._bound.settings({}, undo=isinstance(self._items, ItemsThatRan))
        except ArgsError as error:
            return span, error
        return span, self._steps.spawn(
            node, data, settings, batch=number, span=None if span == whole else list(span)
        )

    async def replay(self, index: int, job: Object) -> Ask | ArgsError:
        """The request that has the item's Job from an earlier round try again, or why it cannot."""
        undo, settings = isinstance(self._items, ItemsThatRan), []
        if (self._node.undo_settings if undo else self._node.settings) and has_task(job):
            [item] = [{"item": items[0]} async for _, items in self._items.read([index])]
            try:
                settings = self._bound.settings(item, undo=undo)
            except ArgsError as error:
                return error
        return self._steps.replay(self._node, job, settings)

    async def fill(self, candidates: list[int]) -> BatchInput:
        batch, bound = BatchInput(), self._bound
        if isinstance(self._items, ItemsThatRan):
            async with aclosing(self._items.forward.read(candidates)) as chunks:
                async for done in chunks:
                    for at, index in enumerate(done.indexes):
                        if not batch.add(index, done.items and done.items[at], self._undo_data(done, at)):
                            return batch
            return batch
        async with aclosing(self._items.read(candidates)) as blocks:
            async for indexes, items in blocks:
                if not batch.add_items(indexes, items, bound.own_args if bound.args_use_item else None):
                    break
        return batch

    async def _for_one_item(self, index: int) -> Spawn:
        node, bound, spawn = self._node, self._bound, partial(self._steps.spawn, self._node, batch=index)
        if isinstance(self._items, ItemsThatRan):
            [done] = [chunk async for chunk in self._items.forward.read([index])]
            program = saga.runs_own_undo(node, done.faults.get(index))
            data = self._undo_data(done, 0)() if program else {"args": {}}
            item = {"item": done.items and done.items[0]}
            key, settings = bound.undo_serial_key(item), bound.settings(item, undo=True) if program else []
            return spawn(data, settings, serial_key=key, undoes=done, program=program)
        [item] = [{"item": items[0]} async for _, items in self._items.read([index])]
        return spawn(bound.data(item), bound.settings(item), serial_key=bound.serial_key(item))

    def _undo_data(self, done: BatchResult, at: int) -> Callable[[], Object]:
        index, item = done.indexes[at], {"item": done.items and done.items[at]}
        key = f"{self._forward_key}-{index}"
        return partial(self._bound.undo_data, item, done.outputs[at], done.faults.get(index), key)
