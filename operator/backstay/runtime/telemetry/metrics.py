"""Prometheus metrics. No label takes a name that grows with the work, such as a Job's."""

from collections import Counter as Tally
from collections.abc import Callable, Iterator
from datetime import datetime
from functools import cache

from prometheus_client import CollectorRegistry, Counter, Histogram
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from backstay.api import kinds
from backstay.api.base import Object
from backstay.api.resources.status import Reason
from backstay.api.stored import entries
from backstay.api.stored.fields import FINAL_PHASES
from backstay.ports import Conflict, NotFound
from backstay.runtime.core.workqueue import Reconciler
from backstay.runtime.operator import Operator
from backstay.runtime.telemetry import transitions
from backstay.runtime.telemetry.transitions import Transition

# Anyone can make up a queue name. Past this many pairs of namespace and name, the rest are one series.
SERIES = 200
OTHER = "_other"
_QUICK = (0.001, 0.005, 0.025, 0.1, 0.25, 1, 2.5, 10, 30)
_SLOW = (0.01, 0.1, 1, 5, 30, 120, 600, 3600, 21600)
_REASONS = frozenset(Reason)
_QUEUE = ["namespace", "queue"]


class Metrics(Collector):
    def __init__(self, operator: Operator, registry: CollectorRegistry) -> None:
        self._operator = operator
        self._known: set[tuple[str, str]] = set()

        # Each gives the series for some labels. Finding one costs more than counting in it.
        def counter(name: str, text: str, labels: list[str]) -> Callable[..., Counter]:
            return cache(Counter(f"backstay_{name}", text, labels, registry=registry).labels)

        def histogram(
            name: str, text: str, labels: list[str], buckets: tuple[float, ...]
        ) -> Callable[..., Histogram]:
            full_name = f"backstay_{name}_seconds"
            return cache(Histogram(full_name, text, labels, buckets=buckets, registry=registry).labels)

        self._jobs = counter("jobs_finished", "Jobs that became final.", [*_QUEUE, "phase"])
        self._failures = counter("attempt_failures", "Attempts that failed.", [*_QUEUE, "reason"])
        self._undo_failures = counter("undo_failures", "Undos that were discarded.", ["namespace"])
        self._runs = counter("workflows_finished", "Workflows that became final.", ["namespace", "phase"])
        self._errors = counter("reconcile_errors", "Passes that failed and will be repeated.", ["reconciler"])
        self._waits = histogram("queue_wait", "From due to admitted.", _QUEUE, _SLOW)
        self._attempts = histogram("attempt", "From admitted to ended.", _QUEUE, _SLOW)
        self._passes = histogram(
            "reconcile", "One pass of a reconciler, with its writes.", ["reconciler"], _QUICK
        )
        self._calls = histogram("api_request", "Requests to the API server.", ["method", "result"], _QUICK)
        operator.context.queue.on_pass = self._passed
        transitions.follow(operator, self._count)
        operator.cache.listen(kinds.JOB_BATCH, self._count_entries)
        registry.register(self)

    def called(self, method: str, seconds: float, error: BaseException | None) -> None:
        self._calls(method, type(error).__name__ if error else "OK").observe(seconds)

    def collect(self) -> Iterator[GaugeMetricFamily]:
        context, queues = self._operator.context, self._operator.queues
        now, jobs, ages = context.clock.now(), Tally[tuple[str, ...]](), dict[tuple[str, ...], float]()
        for place, counts in queues.counts.items():
            labels, oldest = self._bounded(*place), queues.oldest_available(place)
            jobs.update({(*labels, phase): count for phase, count in counts.items()})
            ages[labels] = max(ages.get(labels, 0), (now - oldest).total_seconds() if oldest else 0)
        dead = Tally[tuple[str]]()
        for body in (*context.cache.all(kinds.JOB), *context.cache.all(kinds.JOB_BATCH)):
            if size := entries.dead_count(body):
                dead[self._namespace(body["metadata"]["namespace"]),] += size
        runs = Tally(
            (self._namespace(run["metadata"]["namespace"]), run.get("status", {}).get("phase", "Pending"))
            for run in context.cache.all(kinds.WORKFLOW)
        )
        pods = Tally(
            (*self._bounded(each.namespace, each.name.rpartition("-pool-")[0]), each.state)
            for each in context.processes.all()
            if each.tag.pool
        )
        for name, text, labels_, samples in (
            ("jobs", "Jobs that exist, by phase.", [*_QUEUE, "phase"], jobs),
            ("queue_oldest_wait_seconds", "How long the oldest Available Job has been due.", _QUEUE, ages),
            ("dead_jobs", "The size of the dead set.", ["namespace"], dead),
            ("workflows", "Workflows that exist, by phase.", ["namespace", "phase"], runs),
            ("pool_pods", "The pods of pools.", ["namespace", "app", "state"], pods),
            ("work_queue_depth", "Passes that are waiting or under way.", [], {(): len(context.queue)}),
        ):
            family = GaugeMetricFamily(f"backstay_{name}", text, labels=labels_)
            for key, value in samples.items():
                family.add_metric(key, value)
            yield family

    def _bounded(self, namespace: str, name: str) -> tuple[str, str]:
        if len(self._known) < SERIES:
            self._known.add((namespace, name))
        return (namespace, name) if (namespace, name) in self._known else (OTHER, OTHER)

    def _namespace(self, namespace: str) -> str:
        return self._bounded(namespace, "")[0]

    def _passed(self, reconciler: Reconciler, seconds: float, error: Exception | None) -> None:
        name = getattr(reconciler, "__qualname__", "").partition(".")[0]
        self._passes(name).observe(seconds)
        if error and not isinstance(error, Conflict | NotFound):
            self._errors(name).inc()

    def _count(self, change: Transition) -> None:
        before, after, namespace = change.before, change.after, change.body["metadata"]["namespace"]
        finished = change.phase if "finishedAt" in after else None
        if change.body["kind"] == kinds.WORKFLOW.name:
            if finished:
                self._runs(self._namespace(namespace), finished).inc()
            return
        queue = self._bounded(namespace, after.get("queue", ""))
        if finished and not entries.is_carrier(change.body):
            self._jobs(*queue, finished).inc()
        if finished == "Discarded" and change.is_undo:
            self._undo_failures(self._namespace(namespace)).inc()
        if failure := change.failure:
            self._failures(*queue, failure["reason"] if failure["reason"] in _REASONS else OTHER).inc()
        if "attempt" in after and "attempt" not in before:
            self._waits(*queue).observe(self._waited(change))
        elif "attempt" in before and "attempt" not in after:
            self._attempts(*queue).observe(self._since(before["attemptedAt"]))

    def _count_entries(self, old: Object | None, new: Object | None) -> None:
        """Those that have become Jobs are counted as such."""
        if old and new and self._operator.ready.is_set() and "queue" in new.get("status", ()):
            queue = self._bounded(new["metadata"]["namespace"], new["status"]["queue"])
            before = entries.tally(old)
            for phase, count in entries.tally(new).items():
                if phase in FINAL_PHASES and count > before[phase]:
                    self._jobs(*queue, phase).inc(count - before[phase])

    def _waited(self, start: Transition) -> float:
        since = self._since(start.before.get("dueAt") or start.body["metadata"]["creationTimestamp"])
        if not start.before:
            # In a rush it may start before its wait is stored. A creation time is rounded down to a second.
            return max(0, since - 1)
        return since if start.before.get("phase") == "Available" else 0

    def _since(self, time: str) -> float:
        return max(0, (self._operator.context.clock.now() - datetime.fromisoformat(time)).total_seconds())
