"""The attempts that are executing, as the Jobs' stored statuses have them, and what runners said of them."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime

from backstay.api import kinds
from backstay.api.base import Object
from backstay.api.stored.fields import uid_of
from backstay.engine.job.decision import attempt_id
from backstay.engine.process import Process
from backstay.engine.scheduling.limits import limit_names
from backstay.engine.scheduling.slots import Grant
from backstay.runtime.core.context import Context
from backstay.runtime.pods.cache import PodKey
from backstay_worker import wire


@dataclass(slots=True)
class Executing:
    id: str
    job: str
    namespace: str
    pod: str
    pooled: bool
    handler: bool
    known_since: datetime
    """When this operator first saw it, or last kept it waiting."""
    position: int
    """Where its namespace's journal was when it began. It may be sent once that much is committed."""
    stop: bool = False
    taken_at: datetime | None = None
    """When this operator first knew that its program had it, or last kept it waiting."""
    collect: bool = False
    """Its command has exited, and its helper container should now bring the output."""
    moves_artifacts: bool = False
    """Its pod has called about its artifacts."""
    runs_entries: bool = False
    """Its runner has said that it can run a JobBatch's entries."""
    bucket_wait: str | None = None
    """Why its pod waits for the object store."""
    lacks_outputs: str | None = None
    """Why its input file has no outputs."""
    report: wire.Result | None = None
    interim: wire.Result | None = None
    settled: asyncio.Event = field(default_factory=asyncio.Event)
    """Its interim result is stored, or no longer matters."""
    progress: wire.Progress | None = None
    over: asyncio.Event = field(default_factory=asyncio.Event)
    """Its end is stored, or no longer matters."""


class RunningAttempts:
    def __init__(self, context: Context) -> None:
        self.listeners: list[Callable[[PodKey], None]] = []
        """Told of a pod whose attempts have changed."""
        self.on_end: list[Callable[[Executing, Object | None, Object | None], None]] = []
        """Told of an attempt that is over, with its Job before and after, or None if that is gone."""
        self._context = context
        self._by_job: dict[str, Executing] = {}
        self._by_pod: dict[PodKey, dict[str, Executing]] = {}
        context.cache.listen(kinds.JOB, self._job_changed)
        context.processes.listeners.append(self._process_changed)

    def of_job(self, uid: str) -> Executing | None:
        return self._by_job.get(uid)

    def in_pod(self, namespace: str, pod: str) -> dict[str, Executing]:
        return self._by_pod.get((namespace, pod), {})

    def changed(self, attempt: Executing) -> None:
        for listener in self.listeners:
            listener((attempt.namespace, attempt.pod))

    def started(self, attempt: Executing) -> None:
        """Its command is running, or its runner has taken it. Rate limits count from now."""
        attempt.taken_at = attempt.taken_at or self._context.clock.now()
        if self._context.admission(attempt.namespace).started(attempt.job, self._context.clock.now()):
            self._context.admit(attempt.namespace)

    def restart_deadlines(self, attempt: Executing) -> None:
        """Its pod was kept waiting, which must not count as a slow start or a runner that has hung."""
        attempt.known_since = now = self._context.clock.now()
        attempt.taken_at = attempt.taken_at and now

    def progressed(self, attempt: Executing, progress: wire.Progress) -> None:
        attempt.progress = progress
        self._context.wake_job(attempt.job)

    def drop(self, attempt: Executing, old: Object | None = None, new: Object | None = None) -> None:
        place = (attempt.namespace, attempt.pod)
        del self._by_job[attempt.job], self._by_pod[place][attempt.id]
        if not self._by_pod[place]:
            del self._by_pod[place]
        attempt.over.set()
        attempt.settled.set()
        for listener in self.on_end:
            listener(attempt, old, new)
        self.changed(attempt)

    def _job_changed(self, old: Object | None, new: Object | None) -> None:
        uid = uid_of(new or old or {})
        known = self._by_job.get(uid)
        if new is None:
            # The attempt of a deleted Job keeps its slot until it has stopped.
            if known:
                known.stop = True
                self.changed(known)
            return
        status = new.get("status", {})
        recorded = status.get("attempt")
        current = attempt_id(uid, status.get("launches", 0)) if recorded else None
        if known and "timing" in status and "attemptItems" in status:
            self._context.admission(known.namespace).lighten(uid, status["attemptItems"])
        if known and known.id != current:
            self.drop(known, old, new)
            self._context.admission(known.namespace).release(uid, self._context.clock.now())
            known = None
        if current and not known:
            self._add(current, new, recorded)
        elif known and "stop" in recorded and not known.stop:
            known.stop = True
            self.changed(known)
        if current and "settled" in recorded:
            self._by_job[uid].settled.set()

    def _add(self, id_: str, job: Object, recorded: Object) -> None:
        namespace, pod, pooled = job["metadata"]["namespace"], recorded["pod"], "pool" in recorded
        now, position = self._context.clock.now(), self._context.journals.position(namespace)
        attempt = Executing(
            id_, uid_of(job), namespace, pod, pooled, "handler" in recorded, now, position, "stop" in recorded
        )
        self._by_job[attempt.job] = self._by_pod.setdefault((namespace, pod), {})[id_] = attempt
        weight, tenant = job["status"].get("attemptItems", 1), job["status"].get("tenant")
        grant = Grant(limit_names(recorded["queue"], tenant), pod if pooled else None, weight)
        admission = self._context.admission(namespace)
        if not admission.hold(attempt.job, grant, now) and admission.is_open:
            # This attempt's status write landed late, and its slot may be taken. Have the runner return it.
            attempt.stop = True
        self.changed(attempt)

    def _process_changed(self, process: Process) -> None:
        for attempt in self.in_pod(process.namespace, process.name).values():
            self._context.wake_job(attempt.job)
