"""Following Jobs and Workflows to their end, and printing how they ended."""

import asyncio
import time
from collections.abc import Sequence
from contextlib import aclosing
from datetime import UTC, datetime

from backstay.cli import cluster, formats
from backstay.cli.display import Display, showing
from backstay.cli.terminal import Stream
from backstay.cli.views import details, tree
from backstay.client.async_client import AsyncClient
from backstay.client.read.report import Report
from backstay.client.ref import Ref, Target
from backstay.concurrency import gather, gather_some

FOLD_AT = 60
"""The most rows that a finished tree takes on a terminal."""
_WATCHED = 10
"""Each run that is drawn costs watches of its own. The rest share one, and are only waited for."""


def progress_stream(form: str | None) -> Stream:
    return Stream.err() if form else Stream.out()


async def follow(
    client: AsyncClient, targets: Sequence[Target], display: Display, *, outputs: bool = True
) -> list[Report]:
    async def watch(target: Target) -> Report:
        async with aclosing(client.watch(target, outputs=outputs, nested=True)) as reports:
            began = time.process_time()
            async for report in reports:
                display.update(report)
                if not report.final:
                    # The reports of a large run are costly, and a local operator needs the processor more.
                    await asyncio.sleep(min(10 * (time.process_time() - began), len(report.steps) / 2_000))
                began = time.process_time()
        return report

    async def wait(target: Target) -> Report:
        display.update(report := await client.wait(target, nested=True))
        return report

    return await gather((watch if place < _WATCHED else wait)(each) for place, each in enumerate(targets))


async def until_final(
    client: AsyncClient, targets: Sequence[Target], form: str | None, *, outputs: bool = True
) -> list[Report]:
    async with showing(progress_stream(form)) as display:
        return await follow(client, targets, display, outputs=outputs)


def present(reports: Sequence[Report], form: str | None, flags: str | None) -> int:
    """Print them, and return the exit status. `flags` is for the advice, and None where none applies."""
    if form:
        formats.emit(form, ((f"{report.kind.lower()}/{report.name}", report.summary()) for report in reports))
    stream, now = progress_stream(form), datetime.now(UTC)
    if not form or stream.terminal:
        for report in reports:
            stream.write(tree.draw(report, now, FOLD_AT if stream.terminal else None), crop=True)
            stream.write([*details.result(report), *details.errors(report, report.name, now, overcome=False)])
            stream.write([] if flags is None else details.advice(report, flags))
    shown = {report.name for report in reports}
    return 0 if all(report.completed or report.duplicate_of in shown for report in reports) else 1


def _done_by_others(reports: Sequence[Report]) -> dict[int, Ref]:
    """By position, what does the work of each duplicate, unless that is among the reports."""
    shown = {report.name for report in reports}
    return {
        position: Ref(report.kind, report.duplicate_of)
        for position, report in enumerate(reports)
        if report.duplicate_of and report.duplicate_of not in shown
    }


async def conclude(
    client: AsyncClient, targets: Sequence[Target], form: str | None, *, wait: bool, outputs: bool = True
) -> int:
    """What every command that starts work on a cluster does next."""
    if not wait:
        if form in (None, "name"):
            formats.emit("name", ((str(target), None) for target in targets))
        else:
            present(await gather_some(client.get, targets), form, None)
        return 0
    try:
        reports = await until_final(client, targets, form, outputs=outputs)
        while others := _done_by_others(reports):
            followed = await until_final(client, [*others.values()], form, outputs=outputs)
            for position, report in zip(others, followed, strict=True):
                reports[position] = report
    except asyncio.CancelledError:
        names = " ".join(map(str, targets[:3])) + (" ..." if len(targets) > 3 else "")
        Stream.err().note(f"the work goes on. To stop it: backstay cancel {names}{cluster.flags(client)}")
        raise
    return present(reports, form, cluster.flags(client))
