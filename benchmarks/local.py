"""The real operator with no cluster: on a store in memory, with its handlers in other processes."""

import asyncio
import itertools
import multiprocessing
import statistics
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from typing import Any, TypeVar

from backstay import Client
from backstay.local.machine import machine
from backstay.local.operating import SETTINGS
from benchmarks import work
from benchmarks.figures import Figure
from benchmarks.session import Session
from e2e.cluster.host import CHECKOUT

T = TypeVar("T")

_DELAY = 0.1
APPS = CHECKOUT / "tests/apps"
JOURNALLED = replace(SETTINGS, journal=True)


def client(on_log: Callable[[str, str], None] | None = None) -> Client:
    return Client.local(work.worker(), folder=APPS, on_log=on_log)


def afresh(call: Callable[..., T], *arguments: object) -> T:
    """Call it in a new process, whose heap holds nothing of earlier runs."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(call, *arguments).result()


def engine(session: Session) -> None:
    """The CPU for a step in graphs of 500 and 5,000, with that of the store and the gateway. No cluster."""
    for shape in (work.chain, work.wide):
        small = None
        for count in (session.sized(500), session.sized(5000)):
            workflow = shape(count, work.handler("add_one"))
            samples = [afresh(cpu_seconds, workflow) for _ in range(session.runs)]
            figure = Figure(f"CPU, {shape.__name__} of {count}", "s", samples).per(count, "step")
            small = session.report(figure.times(small, most=2))


def cpu_seconds(workflow: work.Object, *templates: work.Object) -> float:
    """With the journal, as on a cluster."""
    with Client(machine(APPS, objects=[work.worker(), *templates], settings=JOURNALLED)) as local:
        local.submit(work.chain(2, work.handler("add_one"))).result(work.PATIENCE)
        start = time.process_time()
        local.submit(workflow).result(work.PATIENCE)
        return time.process_time() - start


def critical_path(session: Session) -> None:
    """How many writes a pooled step waits for, found by making each write slow. No cluster."""
    with client() as local:
        quick = _step_seconds(local)
        store = local.connection.store
        for name in ("create", "write_status", "patch", "delete"):
            setattr(store, name, _delayed(getattr(store, name)))
        writes = (_step_seconds(local) - quick) / _DELAY
    notes = {"method": f"each local write delayed by {_DELAY} s made a step {writes:.2f} times that longer"}
    session.report(Figure("a pooled step's critical path", "writes", [round(writes)], notes).limit(4))


def _step_seconds(local: Client) -> float:
    starts = local.submit(work.chain(10, work.handler("stamp"))).result(work.PATIENCE)
    return statistics.median(b - a for a, b in itertools.pairwise(starts))


def _delayed(write: Callable[..., Awaitable[T]]) -> Callable[..., Awaitable[T]]:
    async def delayed(*arguments: Any, **options: Any) -> T:
        await asyncio.sleep(_DELAY)
        return await write(*arguments, **options)

    return delayed
