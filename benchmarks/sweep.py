"""Each shape and feature through each interface, at its usual size and at ten times that."""

import json
import shutil
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from backstay import Client
from benchmarks import http_steps, interfaces, meters, work
from benchmarks.cluster import Cluster
from benchmarks.features import FEATURES, Calls, Feature
from benchmarks.figures import Figure
from benchmarks.interfaces import BACKSTAY, Interfaces, manifest
from benchmarks.session import Session
from benchmarks.shapes import SHAPES, Shape
from e2e.cluster.host import CHECKOUT
from e2e.harness.api import path
from e2e.harness.programs import Program

_GROWTH = 10
_LINEAR = 12
"""Ten times the size may take this many times as long."""

Times = dict[str, float]
"""Seconds, by interface."""


def local(session: Session) -> None:
    """Many shapes at two sizes, through `lint`, `graph`, `run`, the client and the dashboard. No cluster."""
    with http_steps.local_service() as url:
        for name, shape in SHAPES.items():
            _compare(session, name, shape.local, partial(_shape_locally, url, shape))
    for name, feature in FEATURES.items():
        _compare(session, name, feature.local, partial(_feature_locally, feature))


def on_cluster(session: Session) -> None:
    """The same, and many namespaces, through kubectl, the client, the command line and the dashboard."""
    cluster = session.cluster

    def measure(calls: Callable[[Interfaces, int], Calls], size: int) -> Times:
        cluster.clear([cluster.path("queues"), cluster.path("schedules")])
        cluster.quiet()
        return _timed(calls(through, size))

    with interfaces.on_cluster(cluster) as through:
        url = http_steps.cluster_service(session)
        for name, shape in SHAPES.items():
            _compare(session, name, shape.cluster, partial(measure, partial(_shape_on_cluster, url, shape)))
        for name, feature in FEATURES.items():
            if feature.cluster:
                _compare(session, name, feature.cluster, partial(measure, feature.calls))
    _compare(session, "namespaces", 2, partial(_namespaces, cluster))


def _compare(session: Session, what: str, usual: int, measure: Callable[[int], Times]) -> None:
    usual = session.sized(usual, least=1)
    with session.surviving(what):
        small, large = ([measure(size) for _ in range(session.runs)] for size in (usual, _GROWTH * usual))
        for interface in small[0]:
            few = Figure(f"{usual} {what}, {interface}", "s", [times[interface] for times in small])
            many = Figure(f"{_GROWTH * usual} {what}, {interface}", "s", [each[interface] for each in large])
            session.report(many.times(session.report(few), most=_LINEAR))


def _timed(calls: Calls) -> Times:
    return {interface: meters.timed(call) for interface, call in calls}


def _shape_locally(url: str, shape: Shape, size: int) -> Times:
    with tempfile.TemporaryDirectory() as folder:
        shutil.copy(CHECKOUT / "tests/apps/bench.py", folder)
        (file := Path(folder, "run.yaml")).write_text(manifest([work.worker(), *shape.objects(size, url)]))
        backstay = Program(*BACKSTAY)

        def run() -> None:
            report = backstay("run", file, "-q", "-o", "json", check=False, timeout=work.PATIENCE).stdout
            work.expect(json.loads(report)["phase"], shape.phase)

        reading = {command: meters.timed(partial(backstay, command, file)) for command in ("lint", "graph")}
        return reading | {"run": meters.timed(run)}


def _feature_locally(feature: Feature, size: int) -> Times:
    with interfaces.on_this_machine() as through:
        return _timed(feature.calls(through, size))


def _shape_on_cluster(url: str, shape: Shape, through: Interfaces, size: int) -> Calls:
    *named, workflow = shape.objects(size, url)
    name, client, shell = work.new_name(), through.client, through.shell
    assert shell
    client.apply(named)
    yield "kubectl apply and wait", partial(shell.apply_and_wait, workflow | {"metadata": {"name": name}})
    yield "client.get", lambda: work.expect(client.get(name, nested=True).phase, shape.phase)
    yield "backstay get", partial(shell.backstay, "get", name)
    yield "dashboard", partial(through.dashboard, "runs/report", kind="Workflow", name=name)


def _namespaces(cluster: Cluster, count: int) -> Times:
    """A run with a gate in each namespace, from its submission until it has been approved."""
    with ExitStack() as stack:
        clients = []
        for _ in range(count):
            made = cluster.api.create(path("namespaces"), {"metadata": {"generateName": "sweep-"}})
            stack.callback(cluster.api.delete, path("namespaces", name=made["metadata"]["name"]))
            clients.append(stack.enter_context(Client(namespace=made["metadata"]["name"])))
        cluster.quiet()

        def approve(client: Client) -> None:
            run = client.submit(work.wide(1, {"external": True}))
            next(report for report in run.watch() if report.steps["s0"].phase == "Awaiting")
            run.complete(step="s0")
            run.result(work.PATIENCE)

        return {
            "client": meters.timed(partial(work.together, approve, clients)),
            "backstay list": meters.timed(partial(Program(*BACKSTAY), "list", "--all-namespaces")),
        }
