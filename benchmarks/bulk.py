"""`enqueue_many` and `Client(batching=True)`, from the first call to the last result."""

import asyncio
import secrets
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from typing import Any

from backstay import AsyncClient, Client, JobFailed
from backstay.api.stored import entries
from benchmarks import durable, floors, meters, oban, work
from benchmarks.cluster import Cluster
from benchmarks.figures import Figure
from benchmarks.session import Session

_CALLERS = 200


def rates(session: Session) -> None:
    """`enqueue_many` of 30,000 jobs: small, large, mixed and in two namespaces, beside oban on PostgreSQL."""
    peer, count = None, session.sized(30_000, least=100)
    with session.surviving("oban"):
        peer = session.report(oban.rate(session))
    session.report(numbers(session).times(peer, least=2))
    texts = [secrets.token_urlsafe(1536) for _ in range(count // 6)]
    halves = [text[:1024] for text in texts]
    session.report(
        _many(session, "jobs with args of 2 KB and results of 1 KB", "half", texts, halves).times(peer)
    )
    mixed = [2 if position % 750 == 0 else 0 for position in range(count)]
    session.report(_many(session, "jobs, of which one in 750 takes 2 s", "pause", mixed, mixed))
    session.report(two_namespaces(session).times(peer))


def numbers(session: Session) -> Figure:
    items = range(session.sized(30_000, least=100))
    return _many(session, "jobs that return a number", "same", items, items)


def two_namespaces(session: Session) -> Figure:
    """Each has half of the jobs."""
    items, ends = range(session.sized(30_000, least=100) // 2), []
    with ExitStack() as stack:
        clients = [session.cluster.warm_client, Cluster(stack).warm_client]

        def run() -> None:
            ends[:] = work.together(
                lambda client: meters.timed(partial(_run_many, client, "same", items, items)), clients
            )

        count = 2 * len(items)
        figure = session.cluster.measure(
            f"{count} jobs in two namespaces", run, max(count // 1000, 1), session.runs
        )
    figure.notes["seconds in each, in the last run"] = ", ".join(f"{each:.1f}" for each in ends)
    return figure.rate(count, "jobs")


def callers(session: Session) -> None:
    """200 concurrent callers of `enqueue`, with `batching=True`, beside DBOS and Restate."""
    cluster, each = session.cluster, session.sized(100)
    count, namespace = _CALLERS * each, cluster.warm_client.namespace

    async def run() -> None:
        async with AsyncClient(namespace=namespace, batching=True) as client:

            async def call() -> list[Any]:
                jobs = [await client.enqueue(work.WORKER, "same", {"item": item}) for item in range(each)]
                return await client.wait_all(jobs, work.PATIENCE)

            work.expect(await asyncio.gather(*(call() for _ in range(_CALLERS))), [[*range(each)]] * _CALLERS)

    name = f"{count} jobs from {_CALLERS} callers"
    figure = cluster.measure(name, lambda: asyncio.run(run()), max(count // 1000, 1), session.runs)
    rate = figure.rate(count, "jobs")
    for peer in durable.peers(session, "jobs"):
        rate.times(peer, least=2 if "Restate" in peer.name else None)
    session.report(rate)


def discards(session: Session) -> None:
    """How long another Job waits while a tenth of a backfill is discarded, at once or after retries."""
    _beside_failures(session, "decide", session.sized(30_000, least=100), "discarded")
    _beside_failures(session, "insist", session.sized(3_000, least=100), "discarded after three attempts")


def _beside_failures(session: Session, handler: str, count: int, fate: str) -> None:
    cluster, waits = session.cluster, []
    client = cluster.warm_client

    def backfill() -> None:
        args = [{"fail": position % 10 == 0} for position in range(count)]
        jobs = client.enqueue_many(work.WORKER, handler, args, priority=9)
        results = client.wait_all(jobs, work.PATIENCE, return_exceptions=True)
        work.expect([isinstance(each, JobFailed) for each in results], [each["fail"] for each in args])

    def run() -> None:
        with ThreadPoolExecutor(1) as thread:
            running = thread.submit(backfill)
            while not running.done():
                waits.append(meters.timed(lambda: client.enqueue(work.WORKER, "add_one").result(60)))
                time.sleep(0.5)
            running.result()

    session.report(cluster.measure(f"{count} jobs, a tenth {fate}", run, count // 10, session.runs))
    other = Figure("another Job meanwhile, from enqueue to result", "s", waits)
    session.report(other.compare(max(waits), "s at worst", most=1))


def chain(session: Session) -> None:
    """A recursive backfill, in which each job enqueues the next."""
    cluster, count = session.cluster, session.sized(100)
    write, client = floors.update(session), cluster.warm_client

    def has_ended(batches: list[work.Object]) -> bool:
        """All links but the first are entries."""
        ledgers = map(entries.ledger_of, batches)
        done = sum(each.count(entries.State.COMPLETED + entries.State.JOB_COMPLETED) for each in ledgers)
        return done == count - 1

    def run() -> None:
        client.enqueue(work.WORKER, "recurse", {"left": count - 1, "every": count})
        cluster.api.wait_for_list(cluster.path("jobbatches"), has_ended, work.PATIENCE)

    figure = cluster.measure(f"{count} jobs, each enqueued by the last", run, count, session.runs)
    session.report(figure.per(count, "job").times(write, most=3))


def _many(session: Session, what: str, handler: str, items: Sequence[Any], outputs: Sequence[Any]) -> Figure:
    """A thousand jobs count as a step."""
    run, count = partial(_run_many, session.cluster.warm_client, handler, items, outputs), len(items)
    return session.cluster.measure(f"{count} {what}", run, max(count // 1000, 1), session.runs).rate(
        count, "jobs"
    )


def _run_many(client: Client, handler: str, items: Sequence[Any], outputs: Sequence[Any]) -> None:
    jobs = client.enqueue_many(work.WORKER, handler, [{"item": item} for item in items])
    work.expect(client.wait_all(jobs, work.PATIENCE), list(outputs))
