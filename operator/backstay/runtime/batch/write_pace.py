"""Keeps a JobBatch with large args from filling etcd, where each write stores it whole."""

from contextlib import suppress
from datetime import datetime, timedelta

from backstay.api import limits, names
from backstay.api.base import Object
from backstay.api.stored import entries, values
from backstay.api.stored.fields import is_final, label, uid_of
from backstay.outputs import entry_args
from backstay.ports import Refused
from backstay.runtime.core.context import Context

_SMALL = 32 * limits.KIB
_BYTES_A_SECOND = 512 * limits.KIB
_FREE_WRITES = 8
"""A batch of quick entries has ended by then."""


class WritePace:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._writes: dict[str, tuple[int, datetime, datetime]] = {}
        """For each unfinished batch: their number, the time of the last, and the end of its rest."""

    def forget(self, uid: str) -> None:
        self._writes.pop(uid, None)

    def next_write(self, uid: str, *, only_progress: bool = False) -> datetime | None:
        """When the batch may store a status, if it may not now."""
        if uid not in self._writes:
            return None
        _, last, rested = self._writes[uid]
        due = max(rested, last + self._context.settings.flush_interval) if only_progress else rested
        return due if due > self._context.clock.now() else None

    async def write(self, batch: Object, status: Object) -> Object:
        count, now = self._writes.get(uid_of(batch), (0,))[0] + 1, self._context.clock.now()
        batch, size = await self._context.writer.status(batch, status), 0
        if is_final(batch):
            return batch
        if count >= _FREE_WRITES:
            size = len(values.dumps(batch))
        self._writes[uid_of(batch)] = (
            count,
            now,
            now + timedelta(seconds=max(size - _SMALL, 0) / _BYTES_A_SECOND),
        )
        return batch

    async def without_large_args(self, batch: Object) -> Object:
        """Only where the client made the batch, since the spec of one that was applied is its author's."""
        context, stored = self._context, batch["spec"].get("argsJson", "")
        if len(stored) > _SMALL and label(batch, names.PRUNE) == "true":
            count = len(entries.ledger_of(batch).states)
            with suppress(Refused):
                patch = await entry_args.store(context.value_store, batch, values.unpack(stored), count)
                return await context.writer.patch(batch, patch["metadata"], patch["spec"])
        return batch
