"""Each shape through each interface, at its usual size and at ten times that."""

import json
import secrets
import shutil
import subprocess
import sys
import tempfile
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

import yaml

from backstay import Client
from benchmarks import meters, work
from benchmarks.cluster import Cluster
from benchmarks.figures import Figure
from benchmarks.session import Session
from benchmarks.shapes import SHAPES, Shape
from e2e.cluster.host import CHECKOUT
from e2e.harness.api import path
from e2e.harness.programs import Program

_GROWTH = 10
_LINEAR = 12
"""Ten times the size may take this many times as long."""
_BACKSTAY = (sys.executable, "-m", "backstay")

Times = dict[str, float]
"""Seconds, by interface."""


def local(session: Session) -> None:
    """Nine shapes at two sizes, through `lint`, `graph` and `run`. No cluster."""
    for name, shape in SHAPES.items():
        _compare(session, name, session.sized(shape.local, least=1), partial(_locally, shape))


def on_cluster(session: Session) -> None:
    """The same shapes and many namespaces, through kubectl, the client, `get` and the dashboard."""
    cluster = session.cluster
    with _dashboard(cluster.namespace) as first_report:
        for name, shape in SHAPES.items():
            measure = partial(_on_cluster, cluster, first_report, shape)
            _compare(session, name, session.sized(shape.cluster, least=1), measure)
    _compare(session, "namespaces", session.sized(2, least=1), partial(_namespaces, cluster))


def _compare(session: Session, what: str, usual: int, measure: Callable[[int], Times]) -> None:
    with session.surviving(what):
        small, large = ([measure(size) for _ in range(session.runs)] for size in (usual, _GROWTH * usual))
        for interface in small[0]:
            few = Figure(f"{usual} {what}, {interface}", "s", [times[interface] for times in small])
            many = Figure(f"{_GROWTH * usual} {what}, {interface}", "s", [each[interface] for each in large])
            session.report(many.times(session.report(few), most=_LINEAR))


def _locally(shape: Shape, size: int) -> Times:
    with tempfile.TemporaryDirectory() as folder:
        shutil.copy(CHECKOUT / "tests/apps/bench.py", folder)
        (file := Path(folder, "run.yaml")).write_text(_manifest([work.worker(), *shape.build(size)]))
        backstay = Program(*_BACKSTAY)

        def run() -> None:
            report = backstay("run", file, "-q", "-o", "json", check=False, timeout=work.PATIENCE).stdout
            work.expect(json.loads(report)["phase"], shape.phase)

        reading = {command: meters.timed(partial(backstay, command, file)) for command in ("lint", "graph")}
        return reading | {"run": meters.timed(run)}


def _on_cluster(cluster: Cluster, first_report: Callable[[str], None], shape: Shape, size: int) -> Times:
    *named, workflow = shape.build(size)
    name, client = f"sweep-{secrets.token_hex(3)}", cluster.warm_client
    kubectl = partial(Program("kubectl"), "--namespace", cluster.namespace)
    cluster.clear([cluster.path("queues")])
    client.apply(named)
    cluster.quiet()

    def run() -> None:
        kubectl("apply", "-f", "-", input=_manifest([workflow | {"metadata": {"name": name}}]))
        kubectl("wait", f"bwf/{name}", "--for=condition=Finished", "--timeout=170s")

    return {
        "kubectl apply and wait": meters.timed(run),
        "client.get": meters.timed(lambda: work.expect(client.get(name, nested=True).phase, shape.phase)),
        "backstay get": meters.timed(partial(Program(*_BACKSTAY), "get", name, "-n", cluster.namespace)),
        "dashboard": meters.timed(partial(first_report, name)),
    }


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
            "backstay list": meters.timed(partial(Program(*_BACKSTAY), "list", "--all-namespaces")),
        }


@contextmanager
def _dashboard(namespace: str) -> Iterator[Callable[[str], None]]:
    """Yields a call that fetches a run as its page first does. The browser's drawing is not timed."""
    command = [*_BACKSTAY, "ui", "--namespace", namespace]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server:
        assert server.stdout
        address, _, token = server.stdout.readline().strip().partition("#token=")

        def first_report(name: str) -> None:
            url = f"{address}api/runs/report?kind=Workflow&name={name}"
            request = urllib.request.Request(url, headers={"Authorization": f"Bearer {token}"})
            with urllib.request.urlopen(request) as feed:
                work.expect(json.loads(feed.readline())["data"]["name"], name)

        try:
            yield first_report
        finally:
            server.terminate()


def _manifest(objects: list[work.Object]) -> str:
    """Through JSON, so that shared parts are written out in place of aliases."""
    return yaml.safe_dump_all(json.loads(json.dumps(objects)))
