"""What a user reaches Backstay through, on this machine or on the cluster."""

import json
import subprocess
import sys
import tempfile
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import AsyncExitStack, contextmanager
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlencode

import yaml

from backstay import AsyncClient, Client
from backstay.client.sync_driver import BackgroundLoop
from backstay.local.machine import machine
from backstay.ui.server import serve
from benchmarks import local, work
from benchmarks.cluster import Cluster
from e2e.harness.programs import Program

BACKSTAY = (sys.executable, "-m", "backstay")
_SILENCE_SECONDS = 60


@dataclass(frozen=True)
class Shell:
    """kubectl and the command line, in one namespace of the cluster."""

    namespace: str

    def kubectl(self, *arguments: str, input: str | None = None) -> None:
        Program("kubectl")("--namespace", self.namespace, *arguments, input=input)

    def backstay(self, *arguments: str) -> None:
        Program(*BACKSTAY)("--namespace", self.namespace, *arguments)

    def apply_and_wait(self, body: work.Object) -> None:
        self.kubectl("apply", "-f", "-", input=manifest([body]))
        target = f"{body['kind']}.backstay.dev/{body['metadata']['name']}"
        self.kubectl("wait", target, "--for=condition=Finished", "--timeout=170s")


@dataclass(frozen=True)
class Interfaces:
    client: Client
    dashboard_url: str
    shell: Shell | None = None
    """None with no cluster."""

    def dashboard(self, feed: str, until: Callable[[Any], object] = bool, **query: str) -> Any:
        """Read a feed as a page does, up to the first snapshot that fits. No browser draws it."""
        address, _, token = self.dashboard_url.partition("#token=")
        url, headers = f"{address}api/{feed}?{urlencode(query)}", {"Authorization": f"Bearer {token}"}
        request = urllib.request.Request(url, headers=headers)
        with urllib.request.urlopen(request, timeout=_SILENCE_SECONDS) as lines:
            return next(filter(until, (json.loads(line)["data"] for line in lines)))


@contextmanager
def on_this_machine() -> Iterator[Interfaces]:
    """With an object store, and with the journal, as on a cluster."""
    loop, serving = BackgroundLoop(), AsyncExitStack()
    with tempfile.TemporaryDirectory() as store:
        operator = machine(local.APPS, objects=[work.worker()], settings=local.JOURNALLED, store_folder=store)
        with Client(operator, driver=loop) as client:
            try:
                client.enqueue(work.WORKER, "nothing").result(work.PATIENCE)
                reader = loop.run(serving.enter_async_context(AsyncClient(client.connection)))
                yield Interfaces(client, loop.run(serving.enter_async_context(serve(reader))))
            finally:
                loop.run(serving.aclose())


@contextmanager
def on_cluster(cluster: Cluster) -> Iterator[Interfaces]:
    command = [*BACKSTAY, "ui", "--namespace", cluster.namespace]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server:
        try:
            assert server.stdout
            yield Interfaces(cluster.warm_client, server.stdout.readline().strip(), Shell(cluster.namespace))
        finally:
            server.terminate()


def manifest(objects: list[work.Object]) -> str:
    """Through JSON, so that shared parts are written out in place of aliases."""
    return yaml.safe_dump_all(json.loads(json.dumps(objects)))
