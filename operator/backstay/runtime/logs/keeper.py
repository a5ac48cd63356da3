"""Gets the end of each failed attempt's log, and has it stored. Nothing else waits for this.

A runner sends the log with its result. Any other log is read from the pod: after the attempt, or, since a
deleted pod takes its log with it, from the moment that the pod is told to stop. Should that come too
late, a command's EarlyRead has it.
"""

import asyncio
import logging
from collections import Counter
from contextlib import aclosing, suppress
from datetime import datetime, timedelta

from backstay.api import kinds, limits, names
from backstay.api.base import Object, Owner
from backstay.api.resources.job import JobPhase
from backstay.api.stored import entries, values
from backstay.api.stored.fields import anchor_or_self
from backstay.api.stored.ledger import Handover
from backstay.api.stored.logs import Ancestor, KeptLog, LogSource
from backstay.concurrency import Tasks, stop
from backstay.engine.process import Process
from backstay.outputs.value_store import ValueLost
from backstay.ports import Conflict, Refused, StoreError, Unavailable
from backstay.runtime.core.context import Context, value_labels
from backstay.runtime.job.running_attempts import Executing, RunningAttempts
from backstay.runtime.logs import early_read
from backstay.runtime.logs.early_read import EarlyRead
from backstay.runtime.logs.log_store import LogStore, may_print_secrets
from backstay.runtime.pods.cache import PodKey
from backstay_worker import wire
from backstay_worker.runner.log_tail import LogTail

_READS_AT_ONCE = 8
_READ_SECONDS = 30
_FIRST_LINES = 1024
_FOLLOWED, _FOLLOWED_LINES = 100, 8192
# Past either of these, the logs that wait to be stored are given up.
_WAITING, _WAITING_BYTES = 5_000, 16 * limits.MIB
_PAUSES = (0.2, 1, 5, 15)
# On starting, the operator keeps the logs of attempts that failed this recently, in case they were missed.
_RECENT = timedelta(minutes=2)
_GOES_ON = (JobPhase.RETRYABLE, JobPhase.SCHEDULED, JobPhase.AVAILABLE, JobPhase.EXECUTING)

_log = logging.getLogger(__name__)


class LogKeeper:
    def __init__(self, context: Context, attempts: RunningAttempts) -> None:
        self._context, self._attempts, self._store = context, attempts, LogStore(context)
        self._tasks = Tasks(lambda error: _log.error("cannot keep a log", exc_info=error))
        self._followed: dict[str, tuple[asyncio.Task[None], LogTail]] = {}
        """By attempt: the logs of pods that are stopping."""
        self._early: dict[str, EarlyRead] = {}
        """By attempt: the logs of commands that are running."""
        self._early_room = asyncio.Semaphore(early_read.AT_ONCE)
        self._reads = asyncio.Semaphore(_READS_AT_ONCE)
        self._unread = Counter[PodKey]()
        self._waiting_bytes = 0
        self._making_room: set[tuple[str, bool]] = set()
        attempts.listeners.append(self._follow_if_stopping)
        attempts.listeners.append(self._follow_if_running)
        attempts.on_end.append(self._attempt_ended)
        context.processes.listeners.append(self._process_changed)
        context.cache.listen(kinds.JOB, self._job_changed)
        context.on_refusal = self._make_room

    def needs(self, place: PodKey) -> bool:
        """Whether that pod's log has yet to be read."""
        return place in self._unread

    def catch_up(self) -> None:
        """Call it once the cache is full, and before any pod is cleaned up."""
        context = self._context
        for job in context.cache.all(kinds.JOB):
            for error in job.get("status", {}).get("errors", ()):
                if (
                    context.processes.get(job["metadata"]["namespace"], error.get("pod", ""))
                    and context.clock.now() - datetime.fromisoformat(error["at"]) < _RECENT
                ):
                    self._keep(job, error, max(error["attempt"], 1), None, None, None)

    async def close(self) -> None:
        await asyncio.gather(self._tasks.close(), stop(each.task for each in self._early.values()))

    def _process_changed(self, process: Process) -> None:
        if _is_about_to_go(process):
            self._follow_if_stopping((process.namespace, process.name))
        self._follow_if_running((process.namespace, process.name))

    def _follow_if_running(self, place: PodKey) -> None:
        process = self._context.processes.get(*place)
        if process and process.state == "Running" and not process.tag.pool:
            for attempt in self._attempts.in_pod(*place).values():
                if not attempt.handler and attempt.id not in self._early:
                    self._early[attempt.id] = EarlyRead(self._context.launcher, place, self._early_room)

    def _follow_if_stopping(self, place: PodKey) -> None:
        if (process := self._context.processes.get(*place)) is None or process.gone:
            return
        if not (is_going := _is_about_to_go(process)) and process.tag.pool:
            return
        for attempt in self._attempts.in_pod(*place).values():
            stopping = is_going or attempt.stop
            wanted = stopping and attempt.id not in self._followed and len(self._followed) < _FOLLOWED
            if wanted and (job := self._context.cache.by_uid(attempt.job)):
                tail, number = LogTail(), job["status"].get("attempts", 0)
                reading = self._follow(process, job["metadata"]["name"], number, tail)
                self._followed[attempt.id] = self._tasks.spawn(reading), tail

    def _job_changed(self, old: Object | None, new: Object | None) -> None:
        """A Job that takes over a failed attempt from an automatic batch is given what that printed."""
        if not (old and new and (link := old["spec"].get("link", {})).get("handedOn")):
            return
        before, after = old.get("status", {}), new.get("status", {})
        if after.get("launches") and not before.get("launches") and "errors" in after:
            self._tasks.spawn(self._keep_handed_over(new, after["errors"][0], link["data"]))

    async def _keep_handed_over(self, job: Object, error: Object, stored: str) -> None:
        with suppress(StoreError, ValueLost):
            data = values.loads(await self._context.value_store.read(job["metadata"]["namespace"], stored))
            if printed := Handover.model_validate(data["handover"]).printed():
                self._keep(job, error, 1, printed, None, None)

    def _attempt_ended(self, attempt: Executing, old: Object | None, new: Object | None) -> None:
        followed, early = self._followed.pop(attempt.id, None), self._early.pop(attempt.id, None)
        keeping = None
        # The log of a JobBatch's entry goes with it to the Job that it becomes.
        if old and new and not entries.is_carrier(new) and (error := _failure(old["status"], new["status"])):
            sent = attempt.report.get("log") if attempt.report else None
            keeping = self._keep(new, error, old["status"].get("attempts", 0), sent, followed, early)
        elif followed:
            followed[0].cancel()
        if early and keeping:
            keeping.add_done_callback(lambda _: early.task.cancel())
        elif early:
            early.task.cancel()

    def _keep(
        self,
        job: Object,
        error: Object,
        attempt: int,
        sent: str | None,
        followed: tuple[asyncio.Task[None], LogTail] | None,
        early: EarlyRead | None,
    ) -> asyncio.Task[None] | None:
        """`sent` is the log that the runner sent, if it did."""
        if followed and sent is not None:
            followed[0].cancel()
        if sent == "" or len(self._tasks) >= _WAITING:
            return None
        meta, lineage = job["metadata"], self._context.cache.lineage(job)
        log = KeptLog(
            name=names.derive(f"{meta['name'][:44]}-log", meta["uid"], values.canonical(error)),
            source=LogSource.of(job, [*map(Ancestor.of, lineage)]),
            attempt=attempt,
            pod=error["pod"],
            ended_at=error["at"],
            is_last=job["status"].get("phase") not in _GOES_ON,
        )
        owner = anchor_or_self(lineage[0])
        labels, secret = value_labels(job), may_print_secrets(self._context.cache, job)
        place = (meta["namespace"], log.pod)
        self._unread[place] += 1

        async def keep() -> None:
            try:
                text = sent[-wire.MAX_LOG :] if sent else await self._from_pod(place, log, followed)
            finally:
                self._unread -= Counter([place])
            if early and not text:
                text = await early.text(_READ_SECONDS)
            if text.strip():
                packed = values.pack(values.dumps(text))
                del text
                await self._write(place[0], log, packed, owner, labels, secret)

        return self._tasks.spawn(keep())

    async def _from_pod(
        self, place: PodKey, log: KeptLog, followed: tuple[asyncio.Task[None], LogTail] | None
    ) -> str:
        if followed:
            with suppress(TimeoutError):
                await asyncio.wait_for(followed[0], _READ_SECONDS)
            if text := followed[1].text():
                return text
        text, last = "", _FIRST_LINES
        if (process := self._context.processes.get(*place)) and process.started_at and not process.gone:
            with suppress(TimeoutError, StoreError):
                async with asyncio.timeout(_READ_SECONDS), self._reads:
                    # A kubelet sends lines slowly, so more are asked for only if the first were short.
                    while True:
                        tail = LogTail()
                        count = await self._read(process, log.source.job, log.attempt, tail, last)
                        text = tail.text() or text
                        if count < last or tail.is_full or last >= wire.MAX_LOG:
                            break
                        last *= 4
        return text

    async def _follow(self, process: Process, job: str, attempt: int, tail: LogTail) -> None:
        with suppress(StoreError):
            await self._read(process, job, attempt, tail, _FOLLOWED_LINES, follow=True)

    async def _read(
        self, process: Process, job: str, attempt: int, tail: LogTail, last: int, *, follow: bool = False
    ) -> int:
        """Add the attempt's lines among the pod's `last` to the tail. Returns how many the pod gave."""
        prefix, count = wire.log_prefix(job, attempt), 0
        lines = self._context.launcher.read_log(process.namespace, process.name, follow=follow, last=last)
        async with aclosing(lines):
            async for line in lines:
                count += 1
                if not process.tag.pool or line.startswith(prefix):
                    tail.add(f"{line.removeprefix(prefix)}\n".encode(errors="replace"))
        return count

    async def _write(
        self, namespace: str, log: KeptLog, packed: str, owner: Owner, labels: dict[str, str], secret: bool
    ) -> None:
        if self._waiting_bytes > _WAITING_BYTES:
            _log.warning("the log of %s/%s is not kept: too many are waiting", namespace, log.source.job)
            return None
        self._waiting_bytes += len(packed)
        try:
            for pause in (*_PAUSES, None):
                try:
                    return await self._store.add(namespace, log, packed, owner, labels, secret=secret)
                except StoreError as error:
                    full = isinstance(error, Refused) and self._make_room(namespace, error)
                    if pause is None or not (full or isinstance(error, Unavailable | Conflict)):
                        _log.warning("the log of %s/%s is not kept: %s", namespace, log.source.job, error)
                        return None
                    await asyncio.sleep(pause)
        finally:
            self._waiting_bytes -= len(packed)

    def _make_room(self, namespace: str, refusal: Refused) -> bool:
        """Make room if it is a quota on ConfigMaps or Secrets, and return whether it is."""
        # Such as "exceeded quota: q, requested: count/configmaps=1, used: ...".
        requested = str(refusal).rpartition("requested:")[2]
        if refusal.cause != "Quota" or not ("configmaps=" in requested or "secrets=" in requested):
            return False
        key = namespace, "secrets=" in requested

        async def make_room() -> None:
            try:
                with suppress(StoreError):
                    await self._store.make_room(namespace, secrets=key[1])
            finally:
                self._making_room.remove(key)

        if key not in self._making_room:
            self._making_room.add(key)
            self._tasks.spawn(make_room())
        return True


def _is_about_to_go(process: Process) -> bool:
    """A pool's pod that has died is deleted as soon as its attempts are recorded."""
    return bool(process.deleted_by or (process.tag.pool and process.state == "Ended"))


def _failure(before: Object, after: Object) -> Object | None:
    """The entry of `errors` for the attempt that has just ended, or one like it if it was cancelled."""
    errors: list[Object] = after.get("errors", [])
    if errors != before.get("errors", []):
        return errors[-1]
    if after.get("phase") == JobPhase.CANCELLED:
        return {"pod": before["attempt"]["pod"], "at": after["finishedAt"]}
    return None
