"""The log of a Job, a step or a run: from its pods, and where they are gone from what was stored."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from datetime import UTC, datetime

from backstay.api.base import Object
from backstay.api.stored import bucket_keys
from backstay.api.stored.fields import is_final, parent_of, uid_of
from backstay.api.stored.logs import Ancestor, LogSource
from backstay.client.namespace import Namespace
from backstay.client.read import stored_logs, stored_run
from backstay.client.read.descendants import Descendants, LiveDescendants
from backstay.client.read.listing import age
from backstay.client.read.pod_logs import PodLog, log_line
from backstay.client.read.report import LogLine
from backstay.client.read.stored_logs import StoredLog
from backstay.client.ref import Target
from backstay.concurrency import stop
from backstay.ports import Unavailable

_PAUSE = 0.25
_BUFFER = 1000
_NOT_STARTED = datetime.max.replace(tzinfo=UTC)
_Heard = asyncio.Queue[LogLine | None]
"""None wakes the reader when no more will come."""


async def lines(
    objects: Namespace, target: Target, step: str | None, follow: bool
) -> AsyncGenerator[LogLine, None]:
    root = await objects.find(target)
    reader = await _Reader.open(objects, root, step)
    reader.reads_once = not follow or is_final(root)
    if not reader.reads_once:
        with suppress(Unavailable):
            async with aclosing(reader.unread(root)) as so_far:
                async for line in so_far:
                    yield line
        heard: _Heard = asyncio.Queue(_BUFFER)
        follower = asyncio.create_task(_follow(objects, root, reader, heard))
        try:
            while not (follower.done() and heard.empty()):
                if (next_line := await heard.get()) is not None:
                    yield next_line
        finally:
            await stop([follower])
        root = follower.result()
    async with aclosing(reader.unread(root)) as rest:
        async for line in rest:
            yield line


class _Reader:
    """Finds the chosen Jobs' pods and stored logs, and remembers what it has given of them."""

    def __init__(self, objects: Namespace, root: Object, step: str | None) -> None:
        self._objects, self._root, self._path = objects, uid_of(root), step.split("/") if step else []
        self._at_any_depth = False
        self.reads_once = False
        """Then a whole stored log is read in place of its pod's, which may have been rotated."""
        self._pods: dict[str, PodLog] = {}
        self._stored_given: set[tuple[str, str, int, datetime]] = set()

    @classmethod
    async def open(cls, objects: Namespace, root: Object, step: str | None) -> "_Reader":
        """`step` is a step of `root`, or a path such as `deploy/build`; or else a step at any depth."""
        reader = cls(objects, root, step)
        if not step or await reader.pods_of_jobs(Descendants(objects), root):
            return reader
        is_run, first = root["kind"] == "Workflow", reader._path[0]
        if not (is_run and first in await stored_run.declared(objects, root)):
            reader._at_any_depth = True
            found = await reader.pods_of_jobs(Descendants(objects), root) or await reader._stored(root)
            if is_run and not found:
                await stored_run.declared_step(objects, root, first)
        return reader

    async def pods_of_jobs(self, descendants: Descendants, root: Object) -> list[tuple[LogSource, PodLog]]:
        """Each chosen Job that exists, with each of the pods that it has run in."""
        found = []
        for job, source in _sources(root, await descendants.walk(root)):
            if self._is_chosen(source):
                status = job.get("status", {})
                places = [*status.get("errors", ()), status, status.get("attempt", {})]
                for name in dict.fromkeys(place["pod"] for place in places if "pod" in place):
                    (pod := self._pod(name)).add(job, source)
                    found.append((source, pod))
        return found

    async def unread(self, root: Object) -> AsyncGenerator[LogLine, None]:
        """The lines that have not been given yet, Job by Job in the order in which they started."""
        visits: dict[tuple[str, PodLog], tuple[LogSource, list[StoredLog]]] = {}
        for source, pod in await self.pods_of_jobs(Descendants(self._objects), root):
            visits[source.uid, pod] = source, []
        for log in await self._stored(root):
            visits.setdefault((log.source.uid, self._pod(log.pod)), (log.source, []))[1].append(log)
        # A pool's pod is read once, and the lines of Jobs whose turn has not come wait here.
        waiting: dict[PodLog, defaultdict[str, list[LogLine]]] = {}
        for (_, pod), (source, stored) in sorted(
            visits.items(), key=lambda visit: visit[1][0].started_at or _NOT_STARTED
        ):
            whole = {log.attempt for log in stored if log.is_whole and self.reads_once}
            try:
                async with aclosing(_lines_of(source.job, pod, waiting)) as live:
                    async for line in live:
                        while stored and stored[0].attempt < line.attempt:
                            async for earlier in self._read_stored(stored.pop(0), pod):
                                yield earlier
                        if line.attempt not in whole:
                            yield line
            except Unavailable:
                if not stored:
                    raise
            for log in stored:
                async for line in self._read_stored(log, pod):
                    yield line

    async def _stored(self, root: Object) -> list[StoredLog]:
        is_own_step = self._path and not self._at_any_depth and bucket_keys.is_key(self._path[0])
        found = await stored_logs.find(self._objects, root, self._path[0] if is_own_step else None)
        return [log for log in found if self._is_chosen(log.source)]

    async def _read_stored(self, log: StoredLog, pod: PodLog) -> AsyncGenerator[LogLine, None]:
        key = log.source.uid, log.pod, log.attempt, log.ended_at
        wanted = (log.is_whole and self.reads_once) or not pod.has_given(log.source.job, log.attempt)
        if wanted and key not in self._stored_given:
            self._stored_given.add(key)
            async with aclosing(log.lines()) as texts:
                async for text in texts:
                    yield log_line(log.source, self._root, log.attempt, text)

    def _is_chosen(self, source: LogSource) -> bool:
        path, wanted = source.path_from(self._root) or [], self._path
        if self._at_any_depth:
            return "/".join(wanted) in (*path, source.step)
        return path[: len(wanted)] == wanted

    def _pod(self, name: str) -> PodLog:
        if name not in self._pods:
            self._pods[name] = PodLog(self._objects, self._root, name)
        return self._pods[name]


def _sources(root: Object, jobs: list[Object]) -> list[tuple[Object, LogSource]]:
    """The Jobs at or under `root`, oldest first, each with its lineage from there."""
    by_uid = {uid_of(job): job for job in jobs}
    by_group = {job["status"]["group"]: job for job in jobs if "group" in job.get("status", {})}

    def lineage(job: Object) -> list[Ancestor]:
        if uid_of(job) == uid_of(root):
            return [Ancestor.of(root)]
        group = job["spec"].get("link", {}).get("parent", {}).get("name")
        is_own = parent_of(job) == uid_of(root)
        above = None if is_own else by_uid.get(parent_of(job) or "") or by_group.get(group)
        return [*(lineage(above) if above else [Ancestor.of(root)]), Ancestor.of(job)]

    return [(job, LogSource.of(job, lineage(job))) for job in sorted(jobs, key=age)]


async def _lines_of(
    job: str, pod: PodLog, waiting: dict[PodLog, defaultdict[str, list[LogLine]]]
) -> AsyncGenerator[LogLine, None]:
    if pod not in waiting:
        waiting[pod] = defaultdict(list)
        async with aclosing(pod.read(follow=False)) as everything:
            async for line in everything:
                if line.job == job:
                    yield line
                else:
                    waiting[pod][line.job].append(line)
    for line in waiting[pod].pop(job, ()):
        yield line


async def _follow(objects: Namespace, root: Object, reader: _Reader, heard: _Heard) -> Object:
    """Pass on lines until the root is final, and return it. The last few may be left unread."""
    descendants, relays = LiveDescendants(objects, root, nested=True), dict[PodLog, asyncio.Task[None]]()
    try:
        async with aclosing(descendants.rounds()) as rounds:
            async for root in rounds:
                if is_final(root):
                    break
                for source, pod in await reader.pods_of_jobs(descendants, root):
                    relay = relays.get(pod)
                    if relay and relay.done():
                        relay.result()
                    # A Job's first line can arrive before the watch says that the Job is in that pod.
                    if relay is None or source.job in pod.unknown_jobs or (relay.done() and pod.busy):
                        await stop([relay] if relay else [])
                        pod.unknown_jobs = set()
                        relays[pod] = asyncio.create_task(_relay(pod, heard))
    finally:
        await stop(relays.values())
        if heard.empty():
            heard.put_nowait(None)
    return root


async def _relay(pod: PodLog, heard: _Heard) -> None:
    """Reads again while the pod is busy, since it has no log until its container starts."""
    while True:
        busy = pod.busy
        with suppress(Unavailable):
            async with aclosing(pod.read(follow=True)) as lines:
                async for line in lines:
                    await heard.put(line)
        if not busy:
            return
        await asyncio.sleep(_PAUSE)
