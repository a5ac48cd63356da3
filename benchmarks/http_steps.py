"""`http` steps, against pooled handlers."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from benchmarks import work
from benchmarks.figures import Figure
from benchmarks.session import Session
from e2e.harness.namespaces import Namespaces
from e2e.harness.recorder import Recorder, start_recorder


class _Agreeing(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        self.send_response_only(204)
        self.end_headers()


@contextmanager
def local_service() -> Iterator[str]:
    """Yields a URL on loopback for steps to call."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Agreeing) as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/"
        finally:
            server.shutdown()


def cluster_service(session: Session) -> str:
    """The URL of a pod for steps to call, once their pool is warm."""
    cluster = session.cluster
    # The service lives apart, since each run clears the benchmarks' namespace.
    namespace = session.stack.enter_context(Namespaces(cluster.api, "bench-service")).make()
    url = f"{Recorder(cluster.api, start_recorder(cluster.api, namespace), 'bench').url}/ask"
    cluster.client.submit(work.wide(work.IN_FLIGHT, work.request(url))).result(work.PATIENCE)
    return url


def chain(session: Session) -> None:
    """A chain of 100 http steps that call a pod, against the same on Python handlers."""
    cluster, count = session.cluster, session.sized(100)
    client, call = cluster.warm_client, work.request(cluster_service(session))

    def measure(name: str, task: work.Object, last: object) -> Figure:
        workflow = work.chain(count, task)

        def run() -> None:
            output = client.submit(workflow).result(work.PATIENCE)
            work.expect(output["status"] if "http" in task else output, last)

        return cluster.measure(f"chain of {count} {name} steps", run, count, session.runs).per(count, "step")

    calls = measure("http", call, 200)
    python = measure("Python", work.handler("add_one"), count)
    session.report(python)
    session.report(calls.times(python, most=1.2))
