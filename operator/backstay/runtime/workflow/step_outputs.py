"""Reads the outputs of a run's steps, and the pages of its fan-outs."""

from collections.abc import Awaitable, Callable, Collection
from typing import Any

from backstay.api import limits
from backstay.api.base import Metadata
from backstay.api.problems import suggest
from backstay.api.stored import values
from backstay.concurrency import together
from backstay.engine.fanout import batches
from backstay.engine.workflow.progress import RunProgress
from backstay.engine.workflow.step_args import TOO_LARGE_CURE, ArgsError
from backstay.outputs.result_pages import Pages
from backstay.outputs.value_store import ValueStore


async def parsed_within(
    limit: int, read: Callable[[str], Awaitable[str]], wanted: Collection[str], what: str
) -> dict[str, Any]:
    """The outputs by name. Raises ArgsError, and reads no more, once they pass `limit` bytes."""
    room = limit

    async def parsed(name: str) -> Any:
        nonlocal room
        if room >= 0:
            room -= len(text := await read(name))
        if room < 0:
            raise ArgsError(f"{what} come to more than {limit} bytes: {TOO_LARGE_CURE}")
        return values.loads(text)

    return dict(zip(wanted, await together(map(parsed, wanted)), strict=True))


class StepOutputs:
    def __init__(self, value_store: ValueStore, metadata: Metadata, run: RunProgress) -> None:
        self._value_store, self._metadata, self._run = value_store, metadata, run
        self._incomplete: dict[tuple[str, int, int, bool], bytearray] = {}

    async def parsed(self, wanted: list[str]) -> dict[str, Any]:
        return await parsed_within(limits.STORED, self.text, wanted, "the outputs that it reads")

    def pages(self, name: str, *, undo: bool) -> Pages:
        node, epoch = self._run.plan.nodes[name], self._run.step(name).epoch
        return Pages(
            self._value_store,
            self._metadata,
            name,
            epoch,
            secret=node.secret or node.reads_secret,
            undo=undo,
        )

    async def incomplete_items(self, name: str, *, or_rescued: bool) -> bytearray:
        """Of a fan-out that has ended: by index, 1 if the item failed or was skipped. Empty if none was."""
        record = self._run.step(name)
        if not (counts := record.items) or not (counts.failed or counts.skipped or or_rescued):
            return bytearray()
        if (key := (name, record.epoch, counts.pages, or_rescued)) not in self._incomplete:
            flags = bytearray(counts.total)
            async for chunk in self.pages(name, undo=False).scan(counts.pages):
                for index in chunk.indexes:
                    flags[index] = chunk.skipped or index in chunk.faults or (or_rescued and chunk.rescued)
            self._incomplete[key] = flags
        return self._incomplete[key]

    def deps_of(self, name: str) -> dict[str, str | None]:
        node = self._run.plan.nodes.get(name)
        return {dep: self._stored(dep) for dep in (node.deps if node else ())}

    def _stored(self, name: str) -> str | None:
        entry = self._run.step(name).result
        return entry.output if entry and entry.phase == "Completed" else None

    async def text_for(self, reader: str, name: str) -> str:
        """Raises KeyError unless `name` is an ancestor of `reader`, or, in the undo, `reader` itself."""
        nodes = self._run.plan.nodes
        if name not in nodes or reader not in nodes:
            raise KeyError(f"there is no step {name!r}{suggest(name, nodes)}")
        if not (nodes[reader].ancestors >> nodes[name].index & 1 or (name == reader and self._run.undoing)):
            raise KeyError(f"the step {name!r} is not an ancestor of {reader!r}: add it to deps")
        return await self.text(name)

    async def text(self, name: str) -> str:
        """The step's output as JSON text. A fan-out's is put together from its pages."""
        record, stored = self._run.step(name), self._stored(name)
        if stored or not (record.items and record.result and record.result.phase == "Completed"):
            return await self._value_store.read(self._metadata.namespace, stored)
        pages, parts, size = self.pages(name, undo=False), [], 0
        async for _ in pages.scan(record.items.pages):
            pass
        async for chunk in pages.in_order():
            parts.append(values.dumps(batches.gathered(chunk))[1:-1])
            if (size := size + len(parts[-1])) > limits.INPUT:
                cure = (
                    "return less from each item, or stream the results with the client or `backstay output`"
                )
                raise ArgsError(f"the list gathered from {name} is larger than {limits.INPUT} bytes: {cure}")
        return values.join(parts)
