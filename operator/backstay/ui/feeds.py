"""What the page reads. A feed gives whole snapshots: one now, and another after each change."""

import asyncio
from collections import deque
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any

from backstay.api import limits
from backstay.api.base import Object
from backstay.api.stored import values
from backstay.client.async_client import AsyncClient
from backstay.client.read import colours
from backstay.client.read.report import FINAL_STEP_PHASES, SECRET, LogLine, StepReport
from backstay.concurrency import stop
from backstay.ports import NotFound
from backstay.ui.mirrored_store import MirroredStore
from backstay.ui.tables import TABLES, Filter

Feed = AsyncGenerator[Object, None]

SHOWN_VALUE = 64 * limits.KIB
SHOWN_FAILURES = limits.TRACEBACKS
SHOWN_ARTIFACTS = 200
SHOWN_LINES = 1000
SHOWN_LINE = 2000


async def table(client: AsyncClient, mirror: MirroredStore, name: str, chosen: Filter) -> Feed:
    """`client` must read through `mirror`."""
    while True:
        changed = mirror.changed
        yield await TABLES[name](client, chosen)
        if name == "history":
            return  # It is in the object store, which announces no changes.
        await changed.wait()


async def report(client: AsyncClient, run: str, _: str | None) -> Feed:
    """The whole run, without its args and outputs; or its archive, if it is gone."""
    try:
        async with aclosing(client.watch(run, nested=True, until_final=False)) as reports:
            async for each in reports:
                yield _drawable(each.dump())
    except NotFound:
        if not (last := await client.get(run, outputs=False, nested=True)).archived:
            raise
        yield _drawable(last.dump())


def _drawable(part: Object) -> Object:
    """A report with `final`, and with its steps as a list, since JavaScript sorts keys that are numbers."""
    part["final"] = part["phase"] in FINAL_STEP_PHASES
    if "steps" in part:
        part["steps"] = [_drawable(step) for step in part["steps"].values()]
    for below in filter(
        None, (part["compensation"], part["children"], part["rescue"], *part["awaitingItems"])
    ):
        _drawable(below)
    return part


async def details(client: AsyncClient, run: str, step: str | None) -> Feed:
    """The args and output of a run or of one step, those of its undo, and its failed items."""
    whole = await client.get(run, args=True, step=step or "")
    part = whole.steps.get(step) if step else whole
    if part is None:
        raise NotFound(f"{whole.kind} {whole.name} has no step {step!r}")
    yield _values(part) | {
        "undo": part.compensation and _values(part.compensation),
        "failures": await _failures(client, run, part) if step else [],
    }


def _values(part: StepReport) -> Object:
    return {"args": _shown(part.args), "output": _shown(part.output)}


def _shown(value: Any) -> Object | None:
    """A value as JSON text, since a browser would round its numbers."""
    if value is None:
        return None
    if value is SECRET:
        return {"secret": True}
    text = values.dumps(value)
    return {"text": text[:SHOWN_VALUE], "cut": len(text) > SHOWN_VALUE}


async def _failures(client: AsyncClient, run: str, step: StepReport) -> list[Object]:
    failures: list[Object] = []
    if step.items and step.items.failed and not step.items.secret:
        async with aclosing(client.items(run, step.name, failed=True)) as items:
            async for item in items:
                failures.append(item.dump() | {"item": values.clip(values.dumps(item.item), SHOWN_LINE)})
                if len(failures) == SHOWN_FAILURES:
                    break
    return failures


def _drawable_line(line: LogLine) -> Object:
    text = values.clip(line.text, SHOWN_LINE)
    pieces = [each.dump() for each in colours.pieces(text)] if "\x1b" in text else None
    return line.dump() | {"text": text, "pieces": pieces}


async def logs(client: AsyncClient, run: str, step: str | None) -> Feed:
    """The last lines, until the run is final."""
    lines, heard = deque[Object](maxlen=SHOWN_LINES), asyncio.Event()

    async def listen() -> None:
        async with aclosing(client.logs(run, step, follow=True)) as stream:
            async for line in stream:
                lines.append(_drawable_line(line))
                heard.set()

    listener = asyncio.create_task(listen())
    listener.add_done_callback(lambda _: heard.set())
    try:
        while True:
            heard.clear()
            ended = listener.done()
            shown = [*lines]
            yield {"lines": shown, "cut": len(lines) == SHOWN_LINES, "ended": ended}
            if ended:
                listener.result()
                return
            await heard.wait()
    finally:
        await stop([listener])


async def artifacts(client: AsyncClient, run: str, step: str | None) -> Feed:
    found = await client.artifacts(run, step)
    yield {
        "shown": [each.dump() | {"path": each.path} for each in found[:SHOWN_ARTIFACTS]],
        "total": len(found),
    }


OF_A_RUN = {"report": report, "details": details, "logs": logs, "artifacts": artifacts}
