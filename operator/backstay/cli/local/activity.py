"""What is unfinished on this machine, and whether any of it can go on without a person."""

import asyncio
from collections.abc import Iterator
from datetime import timedelta

from backstay.api import kinds, names
from backstay.api.base import Object
from backstay.api.resources.status import Reason, WaitsOn, waits_on
from backstay.api.stored.fields import is_final, is_idle_reminder, label, parent_of, uid_of
from backstay.client.read.report import LogLine
from backstay.concurrency import gather
from backstay.local.machine import LocalConnection
from backstay.mirror import Mirror
from backstay_worker.wire import split_log_line

PATIENCE = timedelta(minutes=1)
"""A timeout or a deadline that is this near is waited for."""


class Activity:
    def __init__(self, connection: LocalConnection) -> None:
        self._connection, self.settled = connection, connection.settled
        self._mirrors = {kind: Mirror(self._see) for kind in kinds.WORK}
        self._job_in: dict[str, str] = {}
        self.unfinished: dict[str, Object] = {}
        """Jobs and Workflows, by UID."""
        self.changed = asyncio.Event()

    async def track(self) -> None:
        """Keep up to date, for ever."""
        await gather(map(self._track, kinds.WORK))

    async def refresh(self) -> None:
        """Catch up with changes that the watches have yet to deliver."""
        for kind, mirror in self._mirrors.items():
            mirror.apply(await self._connection.store.list(kind, self._connection.namespace))

    def questions(self) -> list[Object]:
        """The gates and the Held runs."""
        return [
            body
            for body in self.unfinished.values()
            if _own_reason(body) == Reason.AWAITING_EXTERNAL or _status(body, "phase") == "Held"
        ]

    def standing_alone(self) -> Iterator[Object]:
        return (body for body in self.unfinished.values() if not parent_of(body))

    def blockers(self) -> list[Object]:
        """What only a person could move on, if all that is unfinished waits for that."""
        if (timer := self._connection.next_timer()) and timer < self._connection.clock.now() + PATIENCE:
            return []
        found = []
        for body in self.unfinished.values():
            reason = _own_reason(body)
            # On this machine only a person can supply the Secret that a pod lacks.
            needs_person = waits_on(reason) == WaitsOn.PERSON or reason == Reason.POD_MISCONFIGURED
            if needs_person or _status(body, "phase") == "Held" or body["spec"].get("suspend"):
                found.append(body)
            elif (
                body["kind"] == "Job"
                and waits_on(reason) != WaitsOn.OTHER_WORK
                and not is_idle_reminder(body)
            ) or (body["kind"] == "JobBatch" and reason == Reason.NOT_DUE):
                return []
        return found

    def attribute(self, process: str, text: str) -> LogLine:
        """A runner marks each line with its Job, and a command's lines are its own Job's."""
        jobs = self._mirrors[kinds.JOB].named(self._connection.namespace)
        name, marked = self._job_in.get(process, process), split_log_line(text)
        if marked and (marked[0] == name or process not in self._job_in):
            name, attempt, text = marked
        else:
            attempt = jobs.get(name, {}).get("status", {}).get("attempts", 1)
        if (job := jobs.get(name)) is None:
            return LogLine(name, None, None, attempt, text)
        return LogLine(name, step_of(job), label(job, names.ROLE), attempt, text)

    async def _track(self, kind: kinds.Kind) -> None:
        async for event in self._connection.store.watch(kind, self._connection.namespace):
            self._mirrors[kind].apply(event)
            self.changed.set()

    def _see(self, old: Object | None, new: Object | None) -> None:
        body = new or old or {}
        if new is None or is_final(new):
            self.unfinished.pop(uid_of(body), None)
        else:
            self.unfinished[uid_of(body)] = body
        if new is None:
            self._job_in.pop(_status(body, "pod") or "", None)
        elif (attempt := new.get("status", {}).get("attempt")) and "pool" not in attempt:
            self._job_in[attempt["pod"]] = new["metadata"]["name"]


def step_of(job: Object) -> str | None:
    """Its step's name, with its number in a fan-out."""
    step, batch = label(job, names.STEP), job["spec"].get("link", {}).get("batch")
    return step if batch is None else f"{step}[{batch}]"


def title(body: Object) -> str:
    """What a person would call it: `RUN/STEP` for a step, and `KIND/NAME` otherwise."""
    run, step = label(body, names.WORKFLOW), step_of(body)
    if body["kind"] == "Job" and step:
        undo = " (undo)" if body["spec"].get("link", {}).get("role") == "undo" else ""
        return f"{run}/{step}{undo}" if run else f"{step}{undo}"
    return f"{body['kind'].lower()}/{body['metadata']['name']}"


def _status(body: Object, field: str) -> str | None:
    value: str | None = body.get("status", {}).get(field)
    return value


def _own_reason(body: Object) -> str | None:
    """A Workflow's reason for waiting only repeats that of a step, and may lag behind it."""
    return _status(body, "reason") if body["kind"] != "Workflow" else None
