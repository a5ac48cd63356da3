"""The test cluster: one namespace that the benchmarks share, and how a run on it is measured."""

import os
import secrets
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from functools import cached_property

from backstay import Client
from backstay.api import names
from benchmarks import meters, work
from benchmarks.figures import Figure
from e2e.cluster.host import KUBECONFIG, ClusterError
from e2e.harness.api import Api, path
from e2e.harness.operator import Operator
from e2e.harness.waiting import eventually

WRITES_PER_STEP = "API writes a step"
_LABEL = "e2e.backstay.dev/benchmark"
_HEARTBEATS = 2
"""The most writes in a second on a cluster that does nothing."""
_QUIET_SECONDS = 20
_SILENCE_SECONDS = 10


class Cluster:
    def __init__(self, stack: ExitStack) -> None:
        if os.environ.get("KUBECONFIG") != str(KUBECONFIG):
            raise ClusterError("run `make cluster-up`, then `make bench` or `source .cluster/env`")
        self.api = api = stack.enter_context(Api(KUBECONFIG))
        self.operator = Operator(api)
        self.namespace = f"bench-{secrets.token_hex(3)}"
        api.wait_for_list(path("namespaces"), _none_terminating, work.PATIENCE, labelSelector=_LABEL)
        api.create(path("namespaces"), {"metadata": {"name": self.namespace, "labels": {_LABEL: "true"}}})
        stack.callback(api.delete, path("namespaces", name=self.namespace))
        api.wait_for(self.path("serviceaccounts", "default"))
        self.client = stack.enter_context(Client(namespace=self.namespace))
        self.batch_jobs = f"/apis/batch/v1/namespaces/{self.namespace}/jobs"

    def path(self, plural: str, name: str | None = None) -> str:
        return path(plural, self.namespace, name)

    @cached_property
    def warm_client(self) -> Client:
        """The client, once every slot of the shared pool has run an attempt."""
        self.warm(work.WORKER, work.IN_FLIGHT)
        return self.client

    def warm(self, worker: str, slots: int) -> work.Object:
        """Start a pool and use all its slots. Returns its pod."""
        self.client.apply([work.worker(worker, slots)])
        jobs = self.client.enqueue_many(worker, "nap", [{"seconds": 1}] * slots)
        self.client.wait_all(jobs, timeout=120)
        return self.api.get(self.path("pods", jobs[0].get().pod))

    def operator_pid(self) -> int:
        return meters.processes(self.operator.wait_for_leader())[0]

    def run_all(
        self, collection: str, body: work.Object, count: int, is_done: Callable[[work.Object], bool]
    ) -> list[work.Object]:
        """Create `count` objects at once, and watch until all are done."""
        mark = secrets.token_hex(4)
        body = body | {"metadata": {"generateName": "bench-", "labels": {_LABEL: mark}}}
        work.together(lambda _: self.api.create(collection, body), range(count))
        return self.api.wait_for_list(
            collection,
            lambda found: sum(map(is_done, found)) == count,
            work.PATIENCE,
            labelSelector=f"{_LABEL}={mark}",
        )

    def measure(
        self,
        name: str,
        run: Callable[[], object],
        steps: int,
        runs: int,
        controller: int | None = None,
        litter: Sequence[str] = (),
    ) -> Figure:
        """Seconds for each run, from an empty namespace and a quiet API server.

        Writes are those of the whole cluster in the first run, with those that follow its end. CPU and
        memory are the operator's, or those of the process `controller`. `litter` is as for `clear`.
        """
        whose, pid = ("controller", controller) if controller else ("operator", self.operator_pid())
        samples, peaks, stolen, cpu, noisy = [], [], [], 0.0, 0
        for number in range(runs):
            self.clear(litter)
            noisy += not self.quiet()
            before = meters.requests(self.api) if number == 0 else None
            cpu -= meters.cpu_seconds(pid)
            waited = meters.stolen_seconds()
            with meters.memory_samples(pid) as memory:
                samples.append(meters.timed(run))
            stolen.append(f"{(meters.stolen_seconds() - waited) / samples[-1]:.0%}")
            cpu += meters.cpu_seconds(pid)
            peaks.append(max(memory))
            if before is not None:
                self.quiet()
                made = (meters.requests(self.api) - before).most_common()
                writes = {" ".join(key): count / steps for key, count in made if key[0] in meters.WRITES}
        notes = {
            WRITES_PER_STEP: round(sum(writes.values()), 2),
            "chiefly": ", ".join(f"{count:.2f} {what}" for what, count in [*writes.items()][:8]),
            f"{whose} CPU, ms a step": round(1000 * cpu / runs / steps, 1),
            f"{whose} peak MB": round(max(peaks)),
            "time lost to the machine's host, by run": ", ".join(stolen),
        }
        return Figure(name, "s", samples, notes | ({"runs begun on a busy cluster": noisy} if noisy else {}))

    def traffic(self, name: str) -> Figure:
        """Requests for anything that Backstay reads or writes, while nothing should be happening.

        The leader's check of its own Secret is left out, like its Lease: neither grows with the work.
        """
        self.quiet()
        before = meters.requests(self.api)
        time.sleep(_SILENCE_SECONDS)
        ours = ("job", "journals", "work", "queues", "pods", "configmaps", "secrets", "events")
        made = {
            f"{verb} {resource}": count
            for (verb, resource), count in (meters.requests(self.api) - before).items()
            if verb != "WATCH" and resource.startswith(ours) and (verb, resource) != ("GET", "secrets")
        }
        return Figure(name, f"requests in {_SILENCE_SECONDS} s", [sum(made.values())], made).limit(0)

    def clear(self, litter: Sequence[str] = ()) -> None:
        """Delete the collections in `litter`, and all work. Workers and their pools stay."""
        ours = map(self.path, ("workflows", "jobbatches", "jobs"))
        selectors = dict.fromkeys([*litter, *ours, self.batch_jobs], "")
        selectors |= {self.path("configmaps"): names.VALUE, self.path("pods"): f"!{names.POOL}"}
        for collection, selector in selectors.items():
            # A page at a time, since the API server gives one request a minute.
            def emptied(collection: str = collection, selector: str = selector) -> bool:
                options = {"propagationPolicy": "Background"}
                gone = self.api.request("DELETE", collection, options, labelSelector=selector, limit=100)
                return not gone["items"]

            eventually(emptied, f"{collection} to be empty", work.PATIENCE)

    def quiet(self) -> bool:
        """Wait for a second with only heartbeats in it. Returns whether one came."""

        def revision() -> int:
            return int(self.api.get(self.path("serviceaccounts"))["metadata"]["resourceVersion"])

        def is_quiet() -> bool:
            before = revision()
            time.sleep(1)
            return revision() - before <= _HEARTBEATS

        with suppress(TimeoutError):
            return eventually(is_quiet, "a quiet API server", _QUIET_SECONDS, interval=0)
        return False


def _none_terminating(namespaces: list[work.Object]) -> bool:
    return not any("deletionTimestamp" in each["metadata"] for each in namespaces)
