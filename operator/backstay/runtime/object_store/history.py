"""Archives each JobBatch, and each Job and Workflow that stands alone, once it is final. Deletes it later."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta
from itertools import islice

from backstay.api import kinds, limits
from backstay.api.base import Object
from backstay.api.stored import bucket_keys, entries, history, values
from backstay.api.stored.fields import address_of, anchor_of, is_final, parent_of, uid_of
from backstay.api.stored.history import IndexEntry, Snapshot
from backstay.api.stored.ledger import Ledger, page_name
from backstay.api.stored.values import Scheme, ValueRef
from backstay.concurrency import together
from backstay.outputs import entry_args
from backstay.outputs.value_store import ValueLost
from backstay.ports import Bucket, Refused, StoreError
from backstay.runtime.core.cache import without_args
from backstay.runtime.core.context import Context
from backstay.runtime.core.workqueue import WorkQueue
from backstay.runtime.object_store.sweeper import delete_folder

_AT_ONCE = 4
_PAGE = 1000

_log = logging.getLogger(__name__)


class History:
    def __init__(self, context: Context, bucket: Bucket, queue: WorkQueue, retention: timedelta) -> None:
        self.on_archived: Callable[[str], None] = lambda uid: None
        self._context, self._bucket, self._queue, self._retention = context, bucket, queue, retention
        self._pending: dict[str, list[Object]] = {}
        """By UID: a final run and all under it, held here since it may be deleted at any moment."""
        self._failed: set[str] = set()
        """Those that another try would not archive either. They are not pruned."""
        context.cache.listen(kinds.WORK, self._changed, journalled=False)

    def lacks(self, uid: str) -> bool:
        return uid in self._pending or uid in self._failed

    def expire_in(self, namespace: str) -> None:
        self._queue.add(self.expire, namespace)

    def _changed(self, old: Object | None, new: Object | None) -> None:
        finished = new.get("status", {}).get("finishedAt") if new and is_final(new) else None
        before = (old or {}).get("status", {}).get("finishedAt")
        if new and finished and finished != before and not parent_of(new):
            self._pending[uid_of(new)] = self._family(new)
            self._queue.add(self.archive, None)

    def _family(self, root: Object) -> list[Object]:
        """Under a JobBatch are the Jobs that its entries became, and not its carriers."""
        cache, meta = self._context.cache, root["metadata"]
        if root["kind"] != kinds.JOB_BATCH.name:
            return [root, *cache.descendants(root)]
        family = [root]
        for at in entries.ledger_of(root).positions(entries.AS_JOB):
            job = cache.get(kinds.JOB, meta["namespace"], entries.name_of(meta["name"], at))
            family += self._family(job) if job and entries.was_entry(job, root, at) else ()
        return family

    async def archive(self, _: None) -> None:
        """All that are pending. After a restart that is every final run, though most need no write."""
        while self._pending:
            await together(map(self._archive, [*islice(self._pending, _AT_ONCE)]))

    async def _archive(self, uid: str) -> None:
        family = self._pending[uid]
        try:
            await self._write(family)
        except StoreError:
            # To the back of the line, so that one run which cannot be archived holds up no other.
            self._pending[uid] = self._pending.pop(uid)
            raise
        except Exception:
            _log.exception("cannot archive %s", family[0]["metadata"]["name"])
            self._failed.add(uid)
        else:
            self._failed.discard(uid)
        if self._pending[uid] is family:
            del self._pending[uid]
            self.on_archived(uid)

    async def _write(self, family: list[Object]) -> None:
        bucket, entry = self._bucket, IndexEntry.of(root := family[0])
        known = IndexEntry.read(await bucket.list(history.of_name(entry.namespace, entry.name)))
        if entry not in known:
            # At the start, a run is heard of before the Jobs under it.
            objects = {uid_of(each): each for each in (*self._family(root), *family)}
            snapshot = await _SnapshotTaker(self._context, entry.namespace).take([*objects.values()])
            await bucket.write(entry.row_key, history.row(root))
            await bucket.write(entry.snapshot_key, await asyncio.to_thread(snapshot.pack))
        # A run that was retried has ended more than once.
        await self._delete([each for each in known if each.uid == entry.uid and each != entry])

    async def expire(self, namespace: str) -> None:
        """What a run has in the store outlasts the run itself, however old it is."""
        bucket, cache = self._bucket, self._context.cache
        cutoff = self._context.clock.now() - self._retention
        after = f"{history.index(namespace)}/{history.position(cutoff)}"
        while keys := await bucket.list(history.index(namespace), after, _PAGE):
            await self._delete([each for each in IndexEntry.read(keys) if not cache.by_uid(each.uid)])
            after = keys[-1]
        for day in await bucket.folders(f"{namespace}/logs"):
            if day.rpartition("/")[2] < f"{cutoff:%Y-%m-%d}":
                for folder in await bucket.folders(day):
                    if await self._is_forgotten(namespace, folder):
                        await delete_folder(bucket, folder)

    async def _is_forgotten(self, namespace: str, folder: str) -> bool:
        if (uid := bucket_keys.uid_in(folder)) is None or self._context.cache.by_uid(uid):
            return False
        name = folder.rpartition("/")[2].partition("_")[0]
        known = IndexEntry.read(await self._bucket.list(history.of_name(namespace, name)))
        return all(each.uid != uid for each in known)

    async def _delete(self, archives: list[IndexEntry]) -> None:
        # The rows go last, since they are how the rest is found.
        await self._bucket.delete([each.snapshot_key for each in archives])
        await self._bucket.delete([each.row_key for each in archives])


class _SnapshotTaker:
    """Reads what a report needs, the most useful first, until `limits.ARCHIVE` bytes are spent."""

    def __init__(self, context: Context, namespace: str) -> None:
        self._context, self._namespace = context, namespace
        self._texts: dict[str, str] = {}
        self._room = limits.ARCHIVE

    async def take(self, objects: list[Object]) -> Snapshot:
        ledgers = [(run, await self._ledger(run)) for run in objects if run["kind"] == kinds.WORKFLOW.name]
        for body in objects:
            await self._read(body.get("status", {}).get("output") or body.get("status", {}).get("result"))
        for _, ledger in ledgers:
            for record in ledger.steps.values():
                await self._read(record.result.output if record.result else None)
        whole = [await self._with_args(body) for body in objects]
        if objects[0]["kind"] == kinds.JOB_BATCH.name:
            for part in entries.ledger_of(objects[0]).parts:
                await self._read(part.report)
        for run, ledger in ledgers:
            for step, record in ledger.steps.items():
                for number in range(record.items.pages if record.items and not record.items.secret else 0):
                    name = page_name(run["metadata"]["name"], uid_of(run), step, record.epoch, False, number)
                    await self._read(values.reference(name, secret=False))
        return Snapshot.model_construct(objects=whole, config_maps=self._texts)

    async def _ledger(self, run: Object) -> Ledger:
        await self._read(anchor_of(run))
        with suppress(ValueError):
            return Ledger.model_validate_json(await self._read(run.get("status", {}).get("ledger")) or "{}")
        return Ledger()

    async def _with_args(self, body: Object) -> Object:
        """The cache keeps no args of a finished real Job or JobBatch."""
        is_batch = body["kind"] == kinds.JOB_BATCH.name
        if not (is_batch or (body["kind"] == kinds.JOB.name and self._room > 0)):
            return without_args(body)
        stored = self._context.members.get(body)
        with suppress(Refused):
            stored = stored or await self._context.store.get(*address_of(body))
        if stored is None or uid_of(stored) != uid_of(body):
            return body
        self._room -= len(values.dumps(stored["spec"]))
        await self._read(stored["spec"].get("link", {}).get("data"))
        if is_batch and stored["spec"].get("argsJson") == entry_args.reference(body):
            await self._read(entry_args.reference(body))
        return {**body, "spec": stored["spec"]}

    async def _read(self, stored: str | None) -> str | None:
        if not stored or not values.is_reference(stored):
            return stored and values.unpack(stored)
        scheme, name = ValueRef.parse(stored)
        if scheme == Scheme.CONFIG_MAP and name not in self._texts and self._room > 0:
            with suppress(ValueLost, Refused):
                self._texts[name] = await self._context.value_store.read(self._namespace, stored)
                self._room -= len(self._texts[name])
        return self._texts.get(name) if scheme == Scheme.CONFIG_MAP else None
