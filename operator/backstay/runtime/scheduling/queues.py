"""Applies each Queue's limits, and keeps its status."""

from collections import Counter
from datetime import datetime

from backstay.api import kinds
from backstay.api.base import Object
from backstay.api.problems import Invalid, parse
from backstay.api.resources.job import JobPhase
from backstay.api.resources.queue import QueueSpec, QueueStatus
from backstay.api.resources.status import Reason
from backstay.api.stored import entries
from backstay.api.stored.fields import uid_of
from backstay.engine.scheduling import rate_history
from backstay.runtime.core.context import Context

_QueueKey = tuple[str, str]
"""A namespace and a queue's name."""

# Suspending a long queue must not cost a write for every Job, so only this many get the new reason.
_JOBS_UPDATED = 100
# For every 1,000 rate-limited tenants, a Queue waits one more interval between status writes.
_TENANTS_PER_PAUSE = 1_000


def _queue_and_phase(job: Object | None) -> tuple[_QueueKey, str] | None:
    if job is None or "queue" not in (status := job.get("status", {})):
        return None
    return (job["metadata"]["namespace"], status["queue"]), status["phase"]


def _spec_and_error(queue: Object) -> tuple[QueueSpec, str | None]:
    try:
        return parse(QueueSpec, queue.get("spec", {}), ("spec",)), None
    except Invalid as error:
        return QueueSpec(suspend=True), str(error)


class Queues:
    def __init__(self, context: Context) -> None:
        self.counts: dict[_QueueKey, Counter[str]] = {}
        """Jobs by phase, for every queue name in use."""
        self._context = context
        self._available: dict[_QueueKey, dict[str, str]] = {}
        self._next_write: dict[_QueueKey, datetime] = {}
        context.cache.listen(kinds.QUEUE, self._queue_changed)
        context.cache.listen(kinds.JOB, self._job_changed)
        context.cache.listen(kinds.JOB_BATCH, self._batch_changed)

    def oldest_available(self, place: _QueueKey) -> datetime | None:
        return min(map(datetime.fromisoformat, self._available.get(place, {}).values()), default=None)

    def restore_rates(self) -> None:
        """Count against each rate limit what started before the operator did."""
        context = self._context
        for queue in context.cache.all(kinds.QUEUE):
            spec = _spec_and_error(queue)[0]
            if spec.rate_limit or (spec.partition and spec.partition.rate_limit):
                namespace = queue["metadata"]["namespace"]
                jobs = context.cache.named(kinds.JOB, namespace).values()
                rate_history.restore(context.admission(namespace), queue, jobs, context.clock.now())

    def _queue_changed(self, old: Object | None, new: Object | None) -> None:
        context, meta = self._context, (new or old or {})["metadata"]
        namespace, name = meta["namespace"], meta["name"]
        context.queue.add(self.reconcile, (namespace, name))
        if old and new and old.get("spec") == new.get("spec"):
            return
        admission = context.admission(namespace)
        label = admission.limits.partition_label(name)
        admission.configure(name, _spec_and_error(new)[0] if new else QueueSpec())
        if label != admission.limits.partition_label(name):
            # The waiting Jobs ask again under their new tenants, so that none starts past its tenant's limit.
            for uid in admission.dismiss_waiting(name, context.clock.now()):
                context.wake(uid)
        context.admit(namespace)
        for number, uid in enumerate(self._available.get((namespace, name), ())):
            reason = (context.cache.by_uid(uid) or {})["status"].get("reason")
            if number < _JOBS_UPDATED or reason == Reason.QUEUE_SUSPENDED:
                context.wake(uid)

    def _job_changed(self, old: Object | None, new: Object | None) -> None:
        before, after = _queue_and_phase(old), _queue_and_phase(new)
        if before == after:
            return
        if before and old:
            self._count(*before, -1)
            self._available.get(before[0], {}).pop(uid_of(old), None)
        if after and new:
            self._count(*after, 1)
            if after[1] == JobPhase.AVAILABLE:
                due = new["status"].get("dueAt") or new["metadata"]["creationTimestamp"]
                self._available.setdefault(after[0], {})[uid_of(new)] = due

    def _batch_changed(self, old: Object | None, new: Object | None) -> None:
        for batch, sign in ((new, 1), (old, -1)):
            if batch and (found := _queue_and_phase(batch)):
                for phase, count in entries.tally(batch).items():
                    self._count(found[0], phase, sign * count)

    def _count(self, place: _QueueKey, phase: str, change: int) -> None:
        counts = self.counts.setdefault(place, Counter())
        counts[phase] += change
        if not counts.total():
            del self.counts[place]
            self._available.pop(place, None)
        if self._context.cache.get(kinds.QUEUE, *place):
            self._context.queue.add(self.reconcile, place)

    async def reconcile(self, place: _QueueKey) -> datetime | None:
        context, now = self._context, self._context.clock.now()
        if (queue := context.cache.get(kinds.QUEUE, *place)) is None:
            self._next_write.pop(place, None)
            return None
        if (due := self._next_write.get(place)) and due > now:
            return due
        status = QueueStatus(
            **{phase.lower(): self.counts.get(place, Counter())[phase] for phase in JobPhase},
            oldest_available_at=self.oldest_available(place),
            message=_spec_and_error(queue)[1],
            observed_generation=queue["metadata"].get("generation"),
        )
        tenants = rate_history.record(context.admission(place[0]), place[1], status, now)
        if status.dump() != queue.get("status"):
            await context.writer.status(queue, status.dump())
            self._next_write[place] = now + 2 * context.settings.flush_interval * (
                1 + tenants // _TENANTS_PER_PAUSE
            )
        return None
