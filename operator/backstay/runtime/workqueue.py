"""Runs reconcilers. A reconciler gets a key and no event, and one key is never worked on twice at once."""

import asyncio
import logging
import time
from collections import OrderedDict
from collections.abc import Awaitable, Callable, Hashable
from contextvars import ContextVar
from datetime import datetime, timedelta
from typing import Any

from backstay.ports import Clock, Conflict, NotFound, StoreError, Timer

Reconciler = Callable[[Any], Awaitable[datetime | None]]
"""Brings one thing up to date, and returns when it must be looked at again, if nothing changes."""
_Item = tuple[Reconciler, Hashable]

# More at once only lengthens the API server's own line, in which urgent work cannot overtake.
_URGENT_AT_ONCE = 32
_PATIENT_AT_ONCE = 8
_LONGEST_BACKOFF = 10.0

_log = logging.getLogger(__name__)
_patient: ContextVar[bool] = ContextVar("patient", default=False)


class Later(Exception):
    """What is left to do holds nobody up. Run again, in the lane for such work."""


def yield_to_urgent_work() -> None:
    if not _patient.get():
        raise Later


def backoff(failures: int) -> timedelta:
    return timedelta(seconds=min(0.05 * 2 ** min(failures, 20), _LONGEST_BACKOFF))


class WorkQueue:
    """Two lanes, so that ten thousand writes of "waiting" never delay the one that starts a Job."""

    def __init__(self, clock: Clock) -> None:
        self.on_pass: Callable[[Reconciler, float, Exception | None], None] = lambda *_: None
        """Told of each pass: how many seconds it took, and what it raised."""
        self._clock = clock
        self._lanes: tuple[OrderedDict[_Item, None], ...] = (OrderedDict(), OrderedDict())
        self._busy = [0, 0]
        self._running: dict[_Item, asyncio.Task[None]] = {}
        self._again: set[_Item] = set()
        self._timers: dict[_Item, tuple[datetime, Timer]] = {}
        self._failures: dict[_Item, int] = {}
        self._first: set[_Item] = set()
        self._first_done = asyncio.Event()
        self._idle = asyncio.Event()
        self._started = False

    def __len__(self) -> int:
        return sum(map(len, self._lanes)) + len(self._running)

    def add(self, reconciler: Reconciler, key: Hashable) -> None:
        item = (reconciler, key)
        if item in self._running:
            self._again.add(item)
        else:
            self._lanes[1].pop(item, None)
            self._lanes[0][item] = None
            self._fill()

    def add_at(self, reconciler: Reconciler, key: Hashable, when: datetime | None) -> None:
        """Replace the key's timer."""
        item = (reconciler, key)
        if (timer := self._timers.get(item)) and timer[0] == when:
            return
        if timer:
            self._timers.pop(item)[1].cancel()
        if when:
            self._timers[item] = (when, self._clock.call_at(when, lambda: self._ring(item)))

    async def start(self) -> None:
        """Begin, and return once everything that was added before has had one pass."""
        self._first, self._started = set(self._lanes[0]), True
        self._fill()
        if self._first:
            await self._first_done.wait()

    async def drained(self) -> None:
        while len(self):
            self._idle.clear()
            await self._idle.wait()

    async def close(self) -> None:
        self._started = False
        for task in (tasks := list(self._running.values())):
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        while self._timers:
            self._timers.popitem()[1][1].cancel()

    def _ring(self, item: _Item) -> None:
        self._timers.pop(item, None)
        self.add(*item)

    def _fill(self) -> None:
        for lane, most in enumerate((_URGENT_AT_ONCE, _PATIENT_AT_ONCE)):
            while self._started and self._lanes[lane] and self._busy[lane] < most:
                item = self._lanes[lane].popitem(last=False)[0]
                self._busy[lane] += 1
                self._running[item] = asyncio.create_task(self._work(item, lane))

    async def _work(self, item: _Item, lane: int) -> None:
        reconciler, key = item
        _patient.set(bool(lane))
        self._again.discard(item)
        began, error = time.perf_counter(), None
        try:
            self.add_at(reconciler, key, await reconciler(key))
            self._failures.pop(item, None)
        except Later:
            self._lanes[1][item] = None
        except Exception as raised:
            self._failed(item, error := raised)
        self.on_pass(reconciler, time.perf_counter() - began, error)
        del self._running[item]
        self._busy[lane] -= 1
        self._first.discard(item)
        if not self._first:
            self._first_done.set()
        if item in self._again:
            self._again.remove(item)
            self.add(*item)
        self._fill()
        if not len(self):
            self._idle.set()

    def _failed(self, item: _Item, error: Exception) -> None:
        failures = self._failures[item] = self._failures.get(item, 0) + 1
        stale = isinstance(error, Conflict | NotFound)
        if stale and failures <= 3:
            self._again.add(item)
            return
        what = getattr(item[0], "__qualname__", "")
        if isinstance(error, StoreError):
            _log.warning("%s of %s will be tried again: %s", what, item[1], error)
        else:
            _log.error("%s of %s failed", what, item[1], exc_info=error)
        self.add_at(*item, self._clock.now() + backoff(failures))
