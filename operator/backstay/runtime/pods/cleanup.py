"""Removes the pod of an attempt that is over, and a daemon's once its run has ended."""

from collections.abc import Callable
from datetime import datetime, timedelta

from backstay.api import kinds
from backstay.api.base import Object
from backstay.api.stored.fields import is_final, parent_of, uid_of
from backstay.engine.process import Process
from backstay.runtime.core.context import Context
from backstay.runtime.core.workqueue import Urgency, continue_in
from backstay.runtime.job.running_attempts import RunningAttempts
from backstay.runtime.pods.cache import PodKey
from backstay.runtime.workflow.daemons import has_served
from backstay.runtime.workflow.registry import RunRegistry

# A runner exits by itself once its result is stored, and so does the container that collects an output.
_TIME_TO_EXIT = timedelta(seconds=5)


class PodCleaner:
    def __init__(
        self,
        context: Context,
        runs: RunRegistry,
        attempts: RunningAttempts,
        has_unread_log: Callable[[PodKey], bool],
    ) -> None:
        self._context, self._attempts, self._has_unread_log = context, attempts, has_unread_log
        self._unwanted_since: dict[PodKey, datetime] = {}
        self._runs = runs
        self._daemons: dict[str | None, set[PodKey]] = {}
        """By the UID of their run, the pods that stay until it ends."""
        context.cache.listen(kinds.WORKFLOW, self._run_changed)
        context.processes.listeners.append(self._process_changed)
        attempts.listeners.append(self._look_at)

    def _process_changed(self, process: Process) -> None:
        if process.tag.job:
            self._context.queue.add(self.reconcile, (process.namespace, process.name))

    def _run_changed(self, old: Object | None, new: Object | None) -> None:
        if new is None or is_final(new):
            for place in self._daemons.pop(uid_of(new or old or {}), ()):
                self._look_at(place)

    def _look_at(self, place: PodKey) -> None:
        if process := self._context.processes.get(*place):
            self._process_changed(process)

    def _retention(self, process: Process) -> timedelta:
        """A runner exits with 0 once it has reported a failure, so the Job says how the attempt ended."""
        status = (self._context.cache.by_uid(process.tag.job) or {}).get("status", {})
        has_failed = any(error.get("pod") == process.name for error in status.get("errors", ()))
        chosen = process.tag.failed_ttl if has_failed else process.tag.ttl
        return self._context.settings.pod_retention if chosen is None else chosen

    async def reconcile(self, place: PodKey) -> datetime | None:
        context, now = self._context, self._context.clock.now()
        process = context.processes.get(*place)
        if process is None or process.gone or process.deleted_by or self._attempts.in_pod(*place):
            self._unwanted_since.pop(place, None)
            return None
        job = context.cache.by_uid(process.tag.job)
        if job and has_served(job, process):
            if self._runs.is_going_above(job):
                self._daemons.setdefault(parent_of(job), set()).add(place)
            else:
                await context.launcher.stop(*place)
            return None
        since = self._unwanted_since.setdefault(place, now)
        due = since + (_TIME_TO_EXIT if process.alive or process.lingering else self._retention(process))
        if due > now:
            return due
        if self._has_unread_log(place) and not process.alive:
            return now + timedelta(seconds=1)
        continue_in(Urgency.TIDYING)
        await context.launcher.stop(*place)
        return None
