"""Runs that are archived in the object store. One is read through a Store that holds only its snapshot."""

import builtins
from collections.abc import AsyncGenerator, Awaitable, Callable, Collection, Mapping
from contextlib import aclosing, suppress
from dataclasses import replace
from datetime import datetime, timedelta
from typing import NoReturn, TypeVar

from backstay.api import kinds, limits, names, selector
from backstay.api.base import Object
from backstay.api.kinds import Kind
from backstay.api.problems import invalid
from backstay.api.selector import matching
from backstay.api.stored import entries, history, values
from backstay.api.stored.bucket_keys import is_key
from backstay.api.stored.history import IndexEntry, Snapshot
from backstay.client.errors import ClientError
from backstay.client.namespace import Namespace, kind_named, split_step
from backstay.client.read import listing
from backstay.client.read.rows import Row
from backstay.client.ref import Ref, Target
from backstay.concurrency import gather_some
from backstay.outputs.bucket_backend import read_whole
from backstay.ports import Change, Listing, NoObjectStore, NotFound, Refused, StoreError

T = TypeVar("T")

_PAGE = 1000


async def rows(
    objects: Namespace,
    kind: str | None,
    name: str | None,
    labels: str | Mapping[str, str],
    phase: str | Collection[str],
    since: datetime | None,
    until: datetime | None,
    limit: int,
) -> list[Row]:
    for field, moment in (("since", since), ("until", until)):
        if moment and moment.utcoffset() is None:
            raise invalid((field,), f"{moment} has no time zone: use an aware datetime")
    if limit < 1:
        raise invalid(("limit",), "it must be at least 1")
    try:
        selector.parse(chosen := listing.selector(labels, steps=True))
    except ValueError as error:
        raise invalid(("labels",), str(error)) from None
    phases, of_kind = listing.phases_named(phase), kind and kind_named(kind).name
    found: list[Row] = []
    async with aclosing(_entries(objects, name, since, until)) as pages:
        async for page in pages:
            page = [
                each
                for each in page
                if of_kind in (None, each.kind) and each.phase in (phases or [each.phase])
            ]
            while page and len(found) < limit:
                wanted = _PAGE // 10 if labels else limit - len(found)
                bodies = await gather_some(lambda each: _row(objects, each), page[:wanted])
                del page[:wanted]
                found += map(Row.of, matching(chosen, filter(None, bodies)))
                # A key has only whole milliseconds.
                found = [row for row in found if not (until and row.finished_at and row.finished_at >= until)]
            if len(found) >= limit:
                break
    return found[:limit]


async def _entries(
    objects: Namespace, name: str | None, since: datetime | None, until: datetime | None
) -> AsyncGenerator[list[IndexEntry], None]:
    """Newest first, a page at a time."""
    folder = history.of_name(objects.namespace, name) if name else history.index(objects.namespace)
    after = f"{folder}/{history.position(until - timedelta(microseconds=1))}" if until else ""
    while is_key(folder):
        keys = await objects.files.list(folder, after, _PAGE)
        page = IndexEntry.read(keys)
        yield (recent := [each for each in page if not since or each.position <= history.position(since)])
        if len(keys) < _PAGE or len(recent) < len(page):
            return
        after = keys[-1]


async def _row(objects: Namespace, entry: IndexEntry) -> Object | None:
    with suppress(NotFound, ValueError):
        return dict(values.loads((await read_whole(objects.files, entry.row_key, limits.OBJECT)).decode()))
    return None


async def reading(
    objects: Namespace,
    target: Target,
    step: str | None,
    read: Callable[[Namespace, Target, str | None], Awaitable[T]],
) -> T:
    """Read a run that exists, or else its archive. `read` is given `RUN/STEP` as a run and a step."""
    target, step = split_step(target, step)
    try:
        return await read(objects, target, step)
    except NotFound as error:
        return await read(*await _archived(objects, target, step, error))


async def streaming(
    objects: Namespace,
    target: Target,
    step: str | None,
    read: Callable[[Namespace, Target, str | None], AsyncGenerator[T, None]],
) -> AsyncGenerator[T, None]:
    """As `reading`. A run that is deleted part of the way through is not read again."""
    target, step = split_step(target, step)
    begun = False
    try:
        async with aclosing(read(objects, target, step)) as live:
            async for each in live:
                begun = True
                yield each
        return
    except NotFound as error:
        if begun:
            raise
        archived = await _archived(objects, target, step, error)
    async with aclosing(read(*archived)) as stored:
        async for each in stored:
            yield each


async def _archived(
    objects: Namespace, target: Target, step: str | None, error: NotFound
) -> tuple[Namespace, Ref, str | None]:
    """The target's newest archive. Raises `error` if there is none, or if the run exists."""
    wanted = _wanted(target)
    try:
        holders = await _holders(objects, wanted)
        for holder in holders if holders and not await _exists(objects, target) else ():
            archive = await _open(objects, holder)
            if holder.name == wanted.name:
                return archive, Ref(holder.kind, holder.name, holder.uid), step
            with suppress(NotFound):
                return archive, Ref.of(await archive.find(f"job/{wanted.name}")), step
    except (NoObjectStore, NotFound):
        raise error from None
    except StoreError as fault:
        raise type(error)(f"{error}, and the history cannot be read: {fault}") from fault
    raise error


def _wanted(target: Target) -> Ref:
    """Its kind may be empty. In a name, `@` and the start of a UID choose among runs that had that name."""
    if not isinstance(target, str):
        return target
    kind, _, name = target.rpartition("/")
    name, _, uid = name.partition("@")
    return Ref(kind and kind_named(kind).name, name, uid)


async def _holders(objects: Namespace, wanted: Ref) -> list[IndexEntry]:
    """Its own newest archive, and that of a JobBatch whose entry it may be. The newer comes first."""
    found = [await _newest(objects, wanted)]
    if (place := entries.split_name(wanted.name)) and wanted.kind in ("", kinds.JOB.name):
        batch = Ref(kinds.JOB_BATCH.name, place[0], wanted.uid.removesuffix(f"-{place[1]}"))
        found.append(await _newest(objects, batch))
    return sorted(filter(None, found), key=lambda each: each.position)


async def _newest(objects: Namespace, wanted: Ref) -> IndexEntry | None:
    async with aclosing(_entries(objects, wanted.name or ".", None, None)) as pages:
        async for page in pages:
            for entry in page:
                if entry.uid.startswith(wanted.uid) and wanted.kind in ("", entry.kind):
                    return entry
    return None


async def _open(objects: Namespace, entry: IndexEntry) -> Namespace:
    data = await read_whole(objects.files, entry.snapshot_key, history.LARGEST)
    try:
        snapshot = _SnapshotStore(Snapshot.unpack(data))
    except ValueError:
        raise ClientError(f"the archive of {entry.name} is damaged, or is a later Backstay's") from None
    archive = Namespace(replace(objects.connection, store=snapshot, logs=snapshot), objects.patience)
    archive.is_archive = True
    return archive


async def _exists(objects: Namespace, target: Target) -> bool:
    with suppress(NotFound):
        return bool(await objects.find(target))
    return False


class _SnapshotStore:
    """A Store that cannot be written to, and Logs whose pods are all gone."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._objects = {(each["kind"], each["metadata"]["name"]): each for each in snapshot.objects}
        for name, text in snapshot.config_maps.items():
            metadata = {"name": name, "labels": {names.VALUE: "true"}}
            self._objects[kinds.CONFIG_MAP.name, name] = {"metadata": metadata, "data": {"value": text}}

    async def get(self, kind: Kind, namespace: str, name: str) -> Object | None:
        return self._objects.get((kind.name, name))

    async def list(self, kind: Kind, namespace: str | None, selector: str = "") -> Listing:
        found = (body for (of_kind, _), body in self._objects.items() if of_kind == kind.name)
        return Listing(matching(selector, found), 0, namespace)

    async def create(self, *_: object, **__: object) -> NoReturn:
        raise Refused("Invalid", "an archived run cannot be changed")

    patch = write_status = delete = create

    def watch(self, *_: object, **__: object) -> AsyncGenerator[Listing | Change]:
        raise Refused("Invalid", "an archived run cannot be watched")

    async def read_log(self, *_: object, **__: object) -> AsyncGenerator[str, None]:
        for line in builtins.list[str]():
            yield line
