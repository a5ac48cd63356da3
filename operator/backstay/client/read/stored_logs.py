"""The logs that outlast their pods."""

import logging
from collections.abc import AsyncGenerator, Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial

from backstay.api import kinds, names
from backstay.api.base import Object
from backstay.api.stored import values
from backstay.api.stored.fields import parent_of, uid_of
from backstay.api.stored.logs import Ancestor, KeptLog, LogSource
from backstay.client.namespace import Namespace
from backstay.client.read import entry_jobs, entry_results, whole_logs
from backstay.outputs.value_store import ValueLost
from backstay.ports import NoObjectStore, Refused, Unavailable

_log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class StoredLog:
    """What one attempt printed, or the end of it."""

    source: LogSource
    attempt: int
    pod: str
    ended_at: datetime
    lines: Callable[[], AsyncGenerator[str, None]]
    secret: bool = False
    is_whole: bool = False
    """It is all that the attempt printed, of which its pod may by now have less."""


async def find(objects: Namespace, root: Object, step: str | None = None) -> list[StoredLog]:
    """Those of the Jobs at or under `root`, oldest first. With one of its `step`s, others may be left out."""
    outermost = await _outermost(objects, root)
    tails = [*await _tails(objects, outermost), *await _of_dead_entries(objects, root)]
    try:
        copied = await _copied(objects, outermost, step if outermost is root else None)
    except NoObjectStore:
        copied = []
    except (Refused, Unavailable) as error:
        if objects.is_archive:
            raise
        _log.warning("only the pods and the ends of failed attempts are read: %s", error)
        copied = []
    logs = {(log.source.uid, log.pod, log.attempt): log for log in copied}
    kept = [log for log in tails if (log.source.uid, log.pod, log.attempt) not in logs]
    # A copy that has not reached the attempt's end may lack the lines that say why it failed.
    for tail in tails:
        if (copy := logs.get(key := (tail.source.uid, tail.pod, tail.attempt))) and not copy.is_whole:
            logs[key] = tail
    return [
        log
        for log in sorted([*logs.values(), *kept], key=lambda log: (log.attempt, log.ended_at))
        if log.source.path_from(uid_of(root)) is not None
    ]


async def _copied(objects: Namespace, outermost: Object, step: str | None) -> list[StoredLog]:
    return [
        StoredLog(
            source,
            segments[0].attempt,
            segments[0].pod,
            datetime.fromtimestamp(segments[0].session / 1000, UTC),
            partial(whole_logs.lines, objects.files, segments, first),
            is_whole=segments[-1].is_end,
        )
        for source, segments, first in await whole_logs.attempts(objects.files, outermost, step)
    ]


async def _tails(objects: Namespace, outermost: Object) -> list[StoredLog]:
    """None for a user who may not list ConfigMaps."""
    try:
        selector = f"{names.LOG}={uid_of(outermost)}"
        kept = filter(None, map(KeptLog.read, await objects.list(kinds.CONFIG_MAP, selector)))
    except Refused:
        return []
    return [
        StoredLog(
            log.source,
            log.attempt,
            log.pod,
            log.ended_at,
            partial(_lines, objects, log),
            values.is_secret(log.text),
        )
        for log in kept
    ]


async def _of_dead_entries(objects: Namespace, root: Object) -> list[StoredLog]:
    """An entry that is discarded in its JobBatch has the end of its log in the batch's report."""
    batch, only = root, None
    if place := root.get(entry_jobs.ENTRY_OF):
        batch, only = await entry_jobs.batch_named(objects, place["name"]) or {}, place["position"]
    if batch.get("kind") != kinds.JOB_BATCH.name:
        return []
    found = []
    for position, last in (await entry_results.last_attempts(objects, batch, only)).items():
        if printed := last.printed():
            entry = entry_jobs.as_job(batch, position, last=last)
            source = LogSource.of(entry, [Ancestor.of(batch), Ancestor.of(entry)])
            ended_at = datetime.fromtimestamp(last.at, UTC)
            found.append(StoredLog(source, 1, last.pod or "", ended_at, partial(_split, printed)))
    return found


async def _outermost(objects: Namespace, body: Object) -> Object:
    seen = {uid_of(body)}
    while (uid := parent_of(body)) and uid not in seen:
        seen.add(uid)
        link = body["spec"]["link"]
        parent = await objects.get(kinds.BY_NAME[link["parent"]["kind"]], link["parent"]["name"], uid)
        if parent is None or uid_of(parent) != uid:
            # The Job of a fan-out's item is deleted before the sub-flow that it ran.
            run = await objects.get(kinds.WORKFLOW, link.get("workflow", ""))
            return run or body
        body = parent
    return body


async def _lines(objects: Namespace, log: KeptLog) -> AsyncGenerator[str, None]:
    try:
        text = values.loads(await objects.value_store.read(objects.namespace, log.text))
    except ValueLost:
        return
    except Refused:
        text = f"(this log is kept in {log.text}, which you may not read)"
    async for line in _split(str(text)):
        yield line


async def _split(text: str) -> AsyncGenerator[str, None]:
    for line in text.removesuffix("\n").split("\n"):
        yield line.removesuffix("\r")
