"""What is more than one run of a Workflow, each at any size.

A feature yields the calls to time, in order and by name. What it does between them is not timed.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from backstay.api import names
from benchmarks import work
from benchmarks.interfaces import Interfaces
from benchmarks.work import PATIENCE, WORKER, expect, handler, resource
from e2e.harness.waiting import eventually

Calls = Iterator[tuple[str, Callable[[], object]]]

_FIRST_TICK = datetime(2020, 1, 1, tzinfo=UTC)


@dataclass(frozen=True)
class Feature:
    calls: Callable[[Interfaces, int], Calls]
    local: int
    cluster: int | None
    """Its usual sizes. None if it needs an object store, which the test cluster lacks."""


def _entries(through: Interfaces, count: int) -> Calls:
    client, name, args = through.client, work.new_name(), [{"item": n} for n in range(count)]
    batch = resource("JobBatch", {"task": handler("same"), "args": args}, name)
    labels = f"{names.BATCH}={name}"

    def enqueue_many() -> None:
        expect(client.wait_all(client.enqueue_many(WORKER, "same", args), PATIENCE), [*range(count)])

    yield "client.enqueue_many and wait", enqueue_many
    if shell := through.shell:
        yield "kubectl apply and wait", lambda: shell.apply_and_wait(batch)
        yield "backstay list", lambda: shell.backstay("list", "-l", labels)
    else:
        client.wait_all(client.apply([batch]), PATIENCE)
    yield "client.list", lambda: expect(len(client.list(labels=labels)), count)
    yield "client.get of one", lambda: expect(client.get(f"{name}-0").output, 0)
    yield "dashboard", lambda: through.dashboard("tables/runs", _has_rows(count), labels=labels)


def _backfill(through: Interfaces, count: int) -> Calls:
    client, name = through.client, work.new_name()
    spec = {"cron": "@daily", "suspend": True, "overlap": "Allow", "job": handler("nothing")}
    client.apply([resource("Schedule", spec, name)])
    labels = f"{names.SCHEDULE}={name}"

    def trigger() -> None:
        runs = client.trigger(name, start=_FIRST_TICK, end=_FIRST_TICK + timedelta(days=count - 1))
        expect(len(client.wait_all(runs, PATIENCE)), count)

    yield "client.trigger and wait", trigger
    if shell := through.shell:
        yield "backstay list", lambda: shell.backstay("list", "-l", labels)
    yield "dashboard", lambda: through.dashboard("tables/runs", _has_rows(count), labels=labels)


def _undo(through: Interfaces, count: int) -> Calls:
    run = through.client.submit(work.chain(count, handler("add_one", compensate={"handler": "nothing"})))
    run.result(PATIENCE)

    def undo() -> None:
        run.undo()
        expect(run.wait(PATIENCE).phase, "Compensated")

    yield "client.undo and wait", undo


def _kept_logs(through: Interfaces, count: int) -> Calls:
    client, name = through.client, work.new_name()
    failing = work.wide(count, handler("decide", args={"fail": True}), onFailure="Continue")
    run = failing | {"metadata": {"name": name}}
    yield "client.submit and wait", lambda: expect(client.submit(run).wait(PATIENCE).phase, "Failed")
    yield "client.logs", lambda: expect(len({line.job for line in client.logs(name)}), count)
    if shell := through.shell:
        yield "backstay logs", lambda: shell.backstay("logs", name)
    query = {"kind": "Workflow", "name": name}
    yield "dashboard", lambda: through.dashboard("runs/logs", lambda log: log["ended"], **query)


def _artifacts(through: Interfaces, count: int) -> Calls:
    client, name = through.client, work.new_name()
    put = handler("fill_data", args={"count": 0, "size": 1024}, artifacts={"put": ["data"]})
    steps = [
        {"name": "write", **put, "forEach": {"range": count}},
        {"name": "read", "deps": ["write"], **handler("nothing", artifacts={"get": {"all": "write/data"}})},
    ]
    run = resource("Workflow", {"steps": steps}, name)
    yield "client.submit and wait", lambda: client.submit(run).result(PATIENCE)
    yield "client.artifacts", lambda: expect(len(client.artifacts(name)), count)
    query = {"kind": "Workflow", "name": name}
    yield "dashboard", lambda: expect(through.dashboard("runs/artifacts", **query)["total"], count)


def _history(through: Interfaces, count: int) -> Calls:
    client, mark = through.client, work.new_name()
    labels = f"mark={mark}"
    jobs = [client.enqueue(WORKER, "nothing", labels={"mark": mark}) for _ in range(count)]
    client.wait_all(jobs, PATIENCE)
    eventually(lambda: len(client.history(labels=labels, limit=count)) == count, "the archives", PATIENCE)
    jobs[0].delete()
    yield "client.history by label", lambda: client.history(labels=labels, limit=count)
    yield "client.get of a deleted one", lambda: expect(client.get(jobs[0].name).phase, "Completed")
    yield "dashboard", lambda: through.dashboard("tables/history", labels=labels)


def _has_rows(count: int) -> Callable[[work.Object], bool]:
    return lambda table: table["total"] == count


FEATURES = {
    "entries of a JobBatch": Feature(_entries, 1000, 100),
    "ticks of a backfill": Feature(_backfill, 100, 3),
    "finished steps undone": Feature(_undo, 100, 5),
    "failed steps with logs": Feature(_kept_logs, 10, 3),
    "artifacts": Feature(_artifacts, 100, None),
    "archived Jobs": Feature(_history, 100, None),
}
