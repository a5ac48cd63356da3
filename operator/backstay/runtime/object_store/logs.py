"""Follows each pod's log, and copies every attempt's lines to the object store. No attempt waits for this.

Only the kubelet has what a command prints, so the operator reads it. Following from the start outlasts the
kubelet's rotation of the log, and the pod's sudden deletion.
"""

import asyncio
import logging
from collections import OrderedDict
from contextlib import aclosing, suppress
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial

from backstay.api import kinds, limits
from backstay.api.base import Object
from backstay.api.stored import bucket_keys, values, whole_logs
from backstay.api.stored.fields import attempt_in
from backstay.api.stored.logs import Ancestor, LogSource
from backstay.concurrency import stop, together
from backstay.engine.process import Process
from backstay.ports import Bucket, NotFound, StoreError
from backstay.runtime.core.context import Context
from backstay.runtime.job.running_attempts import Executing, RunningAttempts
from backstay.runtime.logs.log_store import may_print_secrets
from backstay.runtime.pods.cache import PodKey
from backstay_worker import wire

TICK_SECONDS = 1.0
_TICKS_WHILE_RUNNING = 30
"""The lines of an attempt that goes on are stored this often, or once they fill a segment."""
_SEGMENT = limits.MIB
# While this much waits for the store, no more is read. The kubelet keeps what is not.
_WAITING_FOR_POD, _WAITING_FOR_ALL = 2 * limits.MIB, 32 * limits.MIB
# After this many lines a pod's reader rests, so that a talkative pod leaves the operator to the others.
_LINES_AT_ONCE, _REST_SECONDS = 500, 0.005
_REMEMBERED_JOBS = 1000
_PATIENCE_TICKS = 3600
"""How long the log of a pod that has ended waits for the store."""

_log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class _Writer:
    """A Job that prints to a pod's log."""

    source: LogSource
    run_logs: str
    attempt: int
    not_before: int = 0
    """Earlier lines under its name were printed by another Job."""


@dataclass(slots=True)
class _Unstored:
    source: LogSource
    lines: list[str] = field(default_factory=list)
    size: int = 0
    ticks: int = 0
    was_quiet: bool = False
    """Its attempt was over at the last tick, and no line has come since."""


class WholeLogs:
    def __init__(self, context: Context, bucket: Bucket, attempts: RunningAttempts) -> None:
        self.context, self.bucket, self.attempts = context, bucket, attempts
        self.waiting = 0
        """The bytes of all pods that are read and not stored."""
        self._pods: dict[PodKey, _PodCopy] = {}
        self._tasks: dict[PodKey, asyncio.Task[None]] = {}
        self._is_open = False
        context.processes.listeners.append(self._process_changed)
        attempts.listeners.append(self._attempts_changed)
        attempts.on_end.append(self._attempt_ended)

    def needs(self, place: PodKey) -> bool:
        """Whether that pod has lines that are not stored yet."""
        return place in self._tasks

    def open(self) -> None:
        """Call it once the cache is full, and before any pod is cleaned up."""
        self._is_open = True
        for place in [*self._pods]:
            if process := self.context.processes.get(*place):
                self._attempts_changed(place, resumed=True)
                self._process_changed(process)

    async def finish(self) -> None:
        """Store what has been read, without waiting for attempts to end."""
        await asyncio.gather(*(pod.flush() for pod in self._pods.values() if pod.begun))

    async def close(self) -> None:
        await stop(self._tasks.values())

    def _process_changed(self, process: Process) -> None:
        if (place := (process.namespace, process.name)) not in self._pods:
            self._pods[place] = _PodCopy(self, process)
            self._attempts_changed(place)
        pod = self._pods[place]
        pod.process = process
        if process.gone:
            del self._pods[place]
        elif self._is_open and process.started_at and not pod.begun:
            pod.begun = True
            self._tasks[place] = task = asyncio.create_task(pod.copy())
            task.add_done_callback(partial(self._ended, place))

    def _ended(self, place: PodKey, task: asyncio.Task[None]) -> None:
        self._tasks.pop(place, None)
        if not task.cancelled() and task.exception():
            _log.error("cannot copy the log of %s/%s", *place, exc_info=task.exception())

    def _attempts_changed(self, place: PodKey, *, resumed: bool = False) -> None:
        """A fan-out deletes its Jobs at once, so each is noted before its lines come."""
        for attempt in self.attempts.in_pod(*place).values() if self._is_open and place in self._pods else ():
            if job := self.context.cache.by_uid(attempt.job):
                self._pods[place].note(attempt.id, job, resumed=resumed)

    def _attempt_ended(self, attempt: Executing, old: Object | None, new: Object | None) -> None:
        if pod := self._pods.get((attempt.namespace, attempt.pod)):
            pod.noted.discard(attempt.id)


class _PodCopy:
    def __init__(self, logs: WholeLogs, process: Process) -> None:
        self.process, self.begun = process, False
        self.noted: set[str] = set()
        self._logs, self._cache = logs, logs.context.cache
        self._session, self._segments = int(logs.context.clock.now().timestamp() * 1000), 0
        self._writers = OrderedDict[str, _Writer | None]()
        """By Job's name. None for one whose lines are not to be stored."""
        self._unstored: dict[str, _Unstored] = {}
        self._unsent: dict[str, bytes] = {}
        self._waiting = self._read_until = 0
        self._hurry, self._room = asyncio.Event(), asyncio.Event()

    def note(self, attempt_id: str, job: Object, *, resumed: bool) -> None:
        if attempt_id not in self.noted:
            self.noted.add(attempt_id)
            self._remember(job["metadata"]["name"], self._writer_of(job, resumed=resumed))

    async def copy(self) -> None:
        reader, ticks_since_end = asyncio.create_task(self._read()), 0
        reader.add_done_callback(lambda _: self._hurry.set())
        try:
            while not reader.done() or self._unstored or self._unsent:
                with suppress(TimeoutError):
                    async with asyncio.timeout(TICK_SECONDS if self._unstored or self._unsent else None):
                        await self._hurry.wait()
                self._hurry.clear()
                self._cut_segments(is_last=reader.done())
                if not await self._send():
                    if (ticks_since_end := ticks_since_end + (not self.process.alive)) > _PATIENCE_TICKS:
                        _log.warning("the log of %s is not stored: the store is away", self.process.name)
                        return
                    await asyncio.sleep(TICK_SECONDS)
            reader.result()
        finally:
            reader.cancel()
            self._count(-self._waiting)

    async def flush(self) -> None:
        self._cut_segments(is_last=True)
        await self._send()

    async def _read(self) -> None:
        """Until a reading that began after the pod's end is complete, since a stream may break silently."""
        context, namespace, name = self._logs.context, self.process.namespace, self.process.name
        while True:
            was_over, repeated_until, count = not self.process.alive, self._read_until, 0
            try:
                async with aclosing(context.launcher.follow_log(namespace, name, repeated_until)) as lines:
                    async for at, text in lines:
                        if at > repeated_until:
                            repeated_until, self._read_until = 0, max(self._read_until, at)
                            self._add(at, text)
                        if (count := count + 1) % _LINES_AT_ONCE == 0:
                            await asyncio.sleep(_REST_SECONDS)
                        while self._is_full(_WAITING_FOR_POD):
                            self._room.clear()
                            self._hurry.set()
                            await self._room.wait()
                if was_over:
                    return
            except NotFound:
                return
            except StoreError:
                if self.process.gone:
                    return
            await asyncio.sleep(TICK_SECONDS)

    def _is_full(self, most: int) -> bool:
        return self._waiting > (0 if self._logs.waiting > _WAITING_FOR_ALL else most)

    def _add(self, at: int, text: str) -> None:
        marked = wire.split_log_line(text)
        if self.process.tag.pool:
            writer = self._writer(marked[0]) if marked else None
        else:
            writer = self._own_writer()
        if writer is None or at < writer.not_before:
            return
        attempt = writer.attempt
        if marked and marked[0] == writer.source.job:
            _, attempt, text = marked
        folder = whole_logs.folder(writer.run_logs, writer.source, self.process.name, attempt)
        if (unstored := self._unstored.get(folder)) is None:
            if not self._unstored:
                self._hurry.set()  # Wakes the loop that stores lines.
            unstored = self._unstored[folder] = _Unstored(writer.source)
        unstored.lines.append(line := f"{at} {text}\n")
        unstored.size += len(line)
        unstored.was_quiet = False
        self._count(len(line))

    def _own_writer(self) -> _Writer | None:
        if self._writers:
            return next(iter(self._writers.values()))
        job = self._cache.by_uid(self.process.tag.job)
        return self._writer(job["metadata"]["name"]) if job else None

    def _writer(self, name: str) -> _Writer | None:
        if name not in self._writers:
            # Its attempt ended before this operator started.
            job = self._cache.get(kinds.JOB, self.process.namespace, name)
            if job is None or "status" not in job:
                return None
            self._remember(name, self._writer_of(job, resumed=True))
        return self._writers[name]

    def _writer_of(self, job: Object, *, resumed: bool) -> _Writer | None:
        """`resumed`: an earlier operator began its attempt, so the pod's log is read from further back."""
        if may_print_secrets(self._cache, job):
            return None
        lineage = self._cache.lineage(job)
        created = datetime.fromisoformat(job["metadata"]["creationTimestamp"]).timestamp()
        not_before = int(created) * 10**9 if resumed and self.process.tag.pool else 0
        source = LogSource.of(job, [*map(Ancestor.of, lineage)])
        return _Writer(source, bucket_keys.logs(lineage[0]), attempt_in(job, self.process.name), not_before)

    def _remember(self, name: str, writer: _Writer | None) -> None:
        self._writers[name] = writer
        self._writers.move_to_end(name)
        if len(self._writers) > _REMEMBERED_JOBS:
            self._writers.popitem(last=False)

    def _cut_segments(self, *, is_last: bool) -> None:
        running = {
            each.job
            for each in self._logs.attempts.in_pod(self.process.namespace, self.process.name).values()
        }
        crowded = self._is_full(_SEGMENT)
        for folder, unstored in [*self._unstored.items()]:
            # A result can overtake the last lines, so a log ends only after a tick with no new line.
            # While the buffer is full, more lines may be unread.
            is_quiet = unstored.source.uid not in running and not crowded
            is_end, unstored.was_quiet = is_last or (is_quiet and unstored.was_quiet), is_quiet
            unstored.ticks += 1
            if is_end or (unstored.lines and (crowded or unstored.ticks >= _TICKS_WHILE_RUNNING)):
                self._segments += 1
                text = f"{values.dumps(unstored.source.dump())}\n{''.join(unstored.lines)}"
                key = whole_logs.segment_key(folder, self._session, self._segments, is_end=is_end)
                self._unsent[key] = data = text.encode(errors="replace")
                self._count(len(data) - unstored.size)
                unstored.lines, unstored.size, unstored.ticks = [], 0, 0
            if is_end:
                del self._unstored[folder]

    async def _send(self) -> bool:
        """An attempt's segments go in order, so that what is stored of it has no gap."""

        async def send(keys: list[str]) -> None:
            for key in keys:
                if data := self._unsent.get(key):
                    await self._logs.bucket.write(key, data)
                    self._count(-len(self._unsent.pop(key, b"")))

        by_attempt: dict[str, list[str]] = {}
        for key in self._unsent:
            by_attempt.setdefault(key.rpartition("/")[0], []).append(key)
        try:
            await together(map(send, by_attempt.values()))
        except StoreError:
            return False
        finally:
            self._room.set()
        return True

    def _count(self, size: int) -> None:
        self._waiting += size
        self._logs.waiting += size
