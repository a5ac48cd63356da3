"""Pooled steps in Workflows, each against a bare update of a ConfigMap, and beside DBOS and Restate."""

import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

from backstay import Client, WorkflowFailed
from backstay.runtime.settings import Settings
from benchmarks import durable, floors, meters, step_cpu, tekton, work
from benchmarks.cluster import Cluster
from benchmarks.figures import Figure
from benchmarks.session import Session

_MOST_MB = 300
_SLOTS = 48
"""For work that is all due at once. A slot is idle while its result and its next start are committed."""
_RETURNED = 1.25
"""Memory has returned if it is at most this many times what it was."""


@dataclass(frozen=True)
class Work:
    name: str
    steps: int
    """An undo counts as a step."""
    run: Callable[[], object]


def chain(session: Session) -> None:
    """A chain of 100 pooled steps with outputs."""
    peer, others = tekton.chain(session), durable.peers(session, "chain")
    ours = _step_time(session, _chain(session), updates=3).faster(peer, least=100)
    for other in others:
        ours.faster(other)
    session.report(ours)


def sagas(session: Session) -> None:
    """200 three-step sagas at once, a Workflow each, half of them undone."""
    _report_rate(session, _sagas(session), updates=2)


def sub_flows(session: Session) -> None:
    """1,000 such sagas as a `forEach` of sub-flows."""
    _report_rate(session, _sub_flows(session), updates=0.3)


def tree(session: Session) -> None:
    """A tree of 1,000 children that handlers register."""
    _report_rate(session, _tree(session), updates=0.3)


def at_rest(session: Session) -> None:
    """Those four on a restarted operator: its CPU, its memory at the peak and afterwards, and idle writes.

    Two more rounds show whether the memory that stays is used again.
    """
    cluster = session.cluster
    loads = [make(session) for make in (_chain, _sagas, _sub_flows, _tree)]
    cluster.clear()
    cluster.operator.restart()
    work.expect(cluster.client.submit(step_cpu.chain(2).workflow).result(work.PATIENCE), 2)
    pid, steps = cluster.operator_pid(), sum(load.steps for load in loads)
    before, cpu = meters.resident_mb(pid), meters.cpu_seconds(pid)

    def run_and_rest() -> None:
        for load in loads:
            load.run()
        time.sleep(Settings().rest_after.total_seconds())
        session.report(cluster.traffic("an idle namespace"))

    run_and_rest()
    spent = Figure("the operator's CPU, with what follows a run's end", "s", [meters.cpu_seconds(pid) - cpu])
    session.report(spent.per(steps, "step").limit(step_cpu.TARGET_MS))
    session.report(Figure("the operator's peak", "MB", [meters.peak_mb(pid)]).limit(_MOST_MB))
    after = Figure("the operator afterwards", "MB", [meters.resident_mb(pid)], {"MB before": round(before)})
    session.report(after.compare(after.median / before, "x its memory before", most=_RETURNED))
    for number in (2, 3):
        cluster.clear()
        run_and_rest()
        session.report(Figure(f"the operator after round {number}", "MB", [meters.resident_mb(pid)]))


def _chain(session: Session) -> Work:
    load, client = step_cpu.chain(session.sized(100)), session.cluster.warm_client

    def run() -> None:
        work.expect(client.submit(load.workflow).result(work.PATIENCE), load.steps)

    return Work(load.name, load.steps, run)


def _sagas(session: Session) -> Work:
    half, client = session.sized(100, least=1), session.cluster.warm_client

    def run() -> None:
        pair = [work.resource("Workflow", work.saga(fail)) for fail in (False, True)]
        runs = work.together(client.submit, pair * half)
        results = client.wait_all(runs, work.PATIENCE, return_exceptions=True)
        ends = Counter(each.report.phase if isinstance(each, WorkflowFailed) else each for each in results)
        work.expect(ends, {None: half, "Compensated": half})

    return Work(f"{2 * half} sagas at once", half * work.STEPS_IN_TWO_SAGAS, run)


def _sub_flows(session: Session) -> Work:
    return one_run(session.cluster.warm_client, step_cpu.sagas(session.sized(1000)))


def _tree(session: Session) -> Work:
    return one_run(session.cluster.warm_client, step_cpu.tree(session.sized(1000, least=8)))


def one_run(client: Client, load: step_cpu.Load) -> Work:
    client.apply(load.templates)
    return Work(load.name, load.steps, lambda: client.submit(load.workflow).result(work.PATIENCE))


def _step_time(session: Session, load: Work, updates: float) -> Figure:
    """Milliseconds for a step, which should be those of at most that many bare updates."""
    cluster, update = session.cluster, floors.update(session)
    before = _attempts(cluster)
    ours = cluster.measure(load.name, load.run, load.steps, session.runs).per(load.steps, "step")
    work.expect(_attempts(cluster) - before, load.steps * session.runs)
    cpu, peak = ours.notes.pop("operator CPU, ms a step"), ours.notes.pop("operator peak MB")
    ours.times(update, most=updates).compare(cpu, "ms of the operator's CPU a step", most=step_cpu.TARGET_MS)
    return ours.compare(peak, "MB in the operator at its peak", most=_MOST_MB)


def _report_rate(session: Session, load: Work, updates: float) -> None:
    others = durable.peers(session, "sagas")
    session.cluster.warm(work.WORKER, _SLOTS)
    ours = session.report(_step_time(session, load, updates))
    session.cluster.warm(work.WORKER, work.IN_FLIGHT)
    rate = Figure(load.name, "steps/s", [1000 / each for each in ours.samples])
    for other in others:
        rate.times(other)
    session.report(rate)


def _attempts(cluster: Cluster) -> float:
    """How many the operator has seen end in the namespace."""
    samples = meters.samples(cluster.operator.metrics(), "backstay_attempt_seconds_count")
    return sum(each.value for each in samples if each.labels["namespace"] == cluster.namespace)
