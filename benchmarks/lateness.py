"""How late each reader shows a journalled step's end, on an idle cluster."""

import json
import statistics
import time
from collections.abc import Callable, Iterator
from functools import partial

from backstay import Client
from benchmarks import work
from benchmarks.figures import Figure
from benchmarks.interfaces import BACKSTAY
from benchmarks.session import Session
from e2e.harness.programs import Program

_MOST_SECONDS = 2
_STEP_SECONDS = 0.7
"""Not in time with a run's reports of progress, which come each second."""
_POLL_SECONDS = 0.02

Reader = Callable[[str], Iterator[work.Object]]
"""Gives summaries of the named run, as `backstay get -o json` prints them, until it has ended."""


def lateness(session: Session) -> None:
    """From a journalled step's end until `client.watch`, `client.get` and `backstay get` show it."""
    cluster, count = session.cluster, session.sized(10, least=3)
    client = cluster.warm_client
    chain = work.chain(count, work.handler("nap", args={"seconds": _STEP_SECONDS}))
    command = Program(*BACKSTAY, "get", "--namespace", client.namespace, "-o", "json")
    readers: dict[str, Reader] = {
        "client.watch": lambda run: (report.summary() for report in client.watch(run)),
        "client.get, polled": partial(_polled, lambda run: client.get(run).summary()),
        "backstay get, run back to back": partial(_polled, lambda run: json.loads(command(run).stdout)),
    }
    for name, read in readers.items():
        runs = []
        for _ in range(session.runs):
            cluster.quiet()
            runs.append(_delays(client, client.submit(chain).name, read))
        worst = Figure(f"{name}: the latest of {count} steps", "s", [*map(max, runs)])
        worst.notes["the median step, s"] = round(statistics.median(each for run in runs for each in run), 3)
        session.report(worst.limit(_MOST_SECONDS))


def _delays(client: Client, run: str, read: Reader) -> list[float]:
    """The operator has this machine's clock, and times a step's end before it commits it."""
    seen: dict[str, float] = {}
    for summary in read(run):
        now = time.time()
        seen = {name: now for name, step in summary["steps"].items() if step["phase"] == "Completed"} | seen
    steps = client.get(run).steps
    work.expect(seen.keys(), steps.keys())
    return [seen[name] - step.finished_at.timestamp() for name, step in steps.items() if step.finished_at]


def _polled(look: Callable[[str], work.Object], run: str) -> Iterator[work.Object]:
    deadline = time.monotonic() + work.PATIENCE
    while time.monotonic() < deadline:
        yield (summary := look(run))
        if summary["phase"] not in ("Pending", "Running"):
            return
        time.sleep(_POLL_SECONDS)
