"""Deletes from the object store what a deleted run had there."""

import re
from collections.abc import Callable, Sequence
from datetime import datetime

from backstay.api import kinds
from backstay.api.base import Object
from backstay.api.stored import bucket_keys
from backstay.api.stored.fields import parent_of, uid_of
from backstay.ports import Bucket
from backstay.runtime.core.context import Context
from backstay.runtime.core.workqueue import WorkQueue

_PAGE = 5000
_NAMESPACE = re.compile(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?")


class Sweeper:
    def __init__(
        self, context: Context, bucket: Bucket, queue: WorkQueue, served: Sequence[str] | None
    ) -> None:
        self.listeners: list[Callable[[str], None]] = []
        """At each sweep, told of each served namespace that the store has something of."""
        self._context, self._bucket, self._queue, self._served = context, bucket, queue, served
        self._deleted: dict[str, set[str]] = {}
        """By namespace, the UIDs of runs whose deletion was seen and whose objects may remain."""
        self._unknown: set[str] = set()
        """The folders that belonged to no run at the last sweep."""
        context.cache.listen(kinds.RUNS, self._changed, journalled=False)
        queue.add(self.sweep, None)

    def _changed(self, old: Object | None, new: Object | None) -> None:
        if old and not new and not parent_of(old):
            self._deleted.setdefault(old["metadata"]["namespace"], set()).add(uid_of(old))
            self._queue.add(self.after_deletions, old["metadata"]["namespace"])
            if old["kind"] == kinds.WORKFLOW.name or "artifacts" in old["spec"]:
                self._queue.add(self.drop_superseded, bucket_keys.artifacts(old, kept=True))

    async def after_deletions(self, namespace: str) -> None:
        """One listing serves all the deletions since the last, and most runs have no folder."""
        deleted = set(self._deleted.get(namespace, ()))
        for folder in await self._bucket.folders(f"{namespace}/runs"):
            if bucket_keys.uid_in(folder) in deleted:
                await delete_folder(self._bucket, folder)
        if left := self._deleted.pop(namespace, set()) - deleted:
            self._deleted[namespace] = left

    async def drop_superseded(self, folder: str) -> None:
        """Of a deleted run's kept artifacts, only the last accepted one of each name stays."""
        keys, wanted = await self._bucket.list(folder), set()
        for receipt in bucket_keys.accepted(keys).values():
            wanted |= {receipt.key, receipt.acceptance, *(key for key, _ in receipt.parts)}
        await self._bucket.delete([key for key in keys if key not in wanted])

    async def delete_own_runs(self) -> None:
        """For a local operator that is ending, whose runs end with it."""
        for namespace in await self._bucket.folders(""):
            for folder in await self._bucket.folders(f"{namespace}/runs"):
                if self._context.cache.by_uid(bucket_keys.uid_in(folder)):
                    await delete_folder(self._bucket, folder)
            for folder in await self._bucket.folders(f"{namespace}/kept"):
                if self._context.cache.by_uid(bucket_keys.uid_in(folder)):
                    await self.drop_superseded(folder)

    async def sweep(self, _: None) -> datetime | None:
        """A deletion that no operator saw is acted on at the second sweep that finds the run gone."""
        unknown, interval = set(), self._context.settings.sweep_interval
        for namespace in await self._bucket.folders(""):
            if not _NAMESPACE.fullmatch(namespace) or (self._served and namespace not in self._served):
                continue
            for listener in self.listeners:
                listener(namespace)
            unknown |= set(filter(self._is_gone, await self._bucket.folders(f"{namespace}/runs")))
        for folder in unknown & self._unknown:
            await delete_folder(self._bucket, folder)
        self._unknown = unknown
        return self._context.clock.now() + interval if interval else None

    def _is_gone(self, folder: str) -> bool:
        """False for a folder that is not named as a run's is, since the bucket may hold other things."""
        uid = bucket_keys.uid_in(folder)
        return uid is not None and self._context.cache.by_uid(uid) is None


async def delete_folder(bucket: Bucket, folder: str) -> None:
    after = ""
    while keys := await bucket.list(folder, after, _PAGE):
        await bucket.delete(keys)
        after = keys[-1]
