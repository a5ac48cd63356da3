"""The live logs of all namespaces, and the barrier that holds back whatever would leave the process."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Sequence
from datetime import datetime
from functools import partial
from itertools import count
from typing import TypeVar

from backstay.api import kinds, names
from backstay.clock import sleep_until
from backstay.concurrency import Tasks, gather_some
from backstay.outputs.versions import NewerVersion
from backstay.ports import Clock, OperatorStore, StoreError
from backstay.runtime.core.workqueue import backoff
from backstay.runtime.journal.log import Log
from backstay.runtime.journal.pace import CommitPace

T = TypeVar("T")

_log = logging.getLogger(__name__)


class Journals:
    def __init__(self, store: OperatorStore, clock: Clock) -> None:
        self.by_namespace: dict[str, Log] = {}
        self._store, self._clock, self._pace = store, clock, CommitPace(clock)
        self._too_new: dict[str, str] = {}
        self._failures: asyncio.Queue[BaseException] = asyncio.Queue()
        self._tasks = Tasks(self._failures.put_nowait)

    def of(self, namespace: str) -> Log:
        """Raises NewerVersion if a later Backstay wrote it."""
        if namespace in self._too_new:
            raise NewerVersion(self._too_new[namespace])
        if namespace not in self.by_namespace:
            self.by_namespace[namespace] = Log(self._store, self._clock, namespace, self._pace, self._tasks)
        return self.by_namespace[namespace]

    def is_too_new(self, namespace: str) -> bool:
        return namespace in self._too_new

    def has_stalled(self, namespace: str, since: datetime) -> bool:
        log = self.by_namespace.get(namespace)
        return bool(log and log.stalled_at and log.stalled_at > since)

    def position(self, namespace: str) -> int:
        log = self.by_namespace.get(namespace)
        return log.position if log else 0

    async def stored(self, namespace: str, up_to: int | None = None) -> int:
        """Wait until the namespace's journal has all that has happened in memory so far, or `up_to` a
        position. Returns the last position that it has.
        """
        log = self.by_namespace.get(namespace)
        return await log.stored(up_to=up_to) if log else 0

    async def require_stored(self, namespace: str) -> None:
        """Like `stored`, for a pass. Raises TurnedAway while commits fail, so that it holds no worker."""
        if log := self.by_namespace.get(namespace):
            await log.stored(or_fail=True)

    async def load(self, served: Sequence[str | None]) -> None:
        """Call it before anything else is read, so that the last leader can add nothing afterwards."""
        for scope in served:
            # A head whose label was removed must be read too, or it would be taken for another leader's.
            selector = f"{names.JOURNAL} notin (segment,record,record-segment)"
            heads = await self._patiently(partial(self._store.list, kinds.JOURNAL, scope, selector))
            await gather_some(self._load, sorted({head["metadata"]["namespace"] for head in heads.objects}))

    async def watch_over(self) -> None:
        """Raise what stops a log from being written."""
        raise await self._failures.get()

    async def close(self) -> None:
        await self._tasks.close()

    async def _load(self, namespace: str) -> None:
        try:
            await self._patiently(self.of(namespace).load)
        except NewerVersion as error:
            _log.warning("in %s, %s", namespace, error)
            del self.by_namespace[namespace]
            self._too_new[namespace] = str(error)

    async def _patiently(self, call: Callable[[], Awaitable[T]]) -> T:
        failures = count()
        while True:
            try:
                return await call()
            except NewerVersion:
                raise
            except StoreError as error:
                _log.warning("cannot read the journals yet: %s", error)
                await sleep_until(self._clock, self._clock.now() + backoff(next(failures)) / 5)
