"""Runs reconcilers. A reconciler gets a key and no event, and one key is never worked on twice at once."""

import asyncio
import logging
import time
from collections import OrderedDict
from collections.abc import Awaitable, Callable, Hashable
from contextvars import ContextVar
from datetime import datetime, timedelta
from enum import IntEnum
from typing import Any

from backstay.concurrency import stop
from backstay.ports import Clock, Conflict, NotFound, StoreError, Timer

Reconciler = Callable[[Any], Awaitable[datetime | None]]
"""Brings one thing up to date, and returns when it must be looked at again, if nothing changes."""
_Item = tuple[Reconciler, Hashable]


class Urgency(IntEnum):
    URGENT = 0
    """Every pass begins here."""
    BULK = 1
    """The writes of a large JobBatch, and the attempts of its entries that are retried."""
    TIDYING = 2
    """Deletions, and the removal of finalizers."""
    WAITING = 3
    """Statuses that only say why a Job has not started."""


# More requests at once would only queue in the API server, where urgent ones cannot overtake the rest.
_AT_ONCE = {Urgency.URGENT: 32, Urgency.BULK: 2, Urgency.TIDYING: 8, Urgency.WAITING: 2}
# Each of the last two lanes gets one more worker for this many waiting keys, so a burst slows no step.
_FOR_EACH_WORKER = 48
# The operator has caught up when fewer than this many urgent passes are under way.
_CAUGHT_UP = 8
_LONGEST_BACKOFF = 10.0

_log = logging.getLogger(__name__)
_lane: ContextVar[Urgency] = ContextVar("lane", default=Urgency.URGENT)


class ChangeLane(Exception):
    """Ends a pass whose remaining work is not urgent. The pass is run again in `lane`."""

    def __init__(self, lane: Urgency) -> None:
        self.lane = lane


def continue_in(lane: Urgency) -> None:
    """End this pass and have it run again in `lane`, unless it is there or in one of the last two."""
    if _lane.get() < min(lane, Urgency.TIDYING):
        raise ChangeLane(lane)


def backoff(failures: int) -> timedelta:
    return timedelta(seconds=min(0.05 * 2 ** min(failures, 20), _LONGEST_BACKOFF))


class WorkQueue:
    """It has a lane for each Urgency, so that writes for waiting Jobs delay no start and no cleanup."""

    def __init__(self, clock: Clock) -> None:
        self.on_pass: Callable[[Reconciler, float, Exception | None], None] = lambda *_: None
        """Told of each pass: how many seconds it took, and what it raised."""
        self._clock = clock
        self._lanes = [OrderedDict[_Item, None]() for _ in Urgency]
        self._busy = [0 for _ in Urgency]
        self._running: dict[_Item, asyncio.Task[None]] = {}
        self._rerun: set[_Item] = set()
        self._until_caught_up = OrderedDict[_Item, None]()
        self._timers: dict[_Item, tuple[datetime, Timer]] = {}
        self._failures: dict[_Item, int] = {}
        self._first: set[_Item] = set()
        self._first_done = asyncio.Event()
        self._idle = asyncio.Event()
        self._started = False

    def __len__(self) -> int:
        return sum(map(len, self._lanes)) + len(self._running)

    @property
    def is_behind(self) -> bool:
        """Whether urgent work is waiting for a worker."""
        return bool(self._lanes[Urgency.URGENT])

    def add(self, reconciler: Reconciler, key: Hashable) -> None:
        item = (reconciler, key)
        if item in self._running:
            self._rerun.add(item)
        elif item not in self._lanes[Urgency.URGENT]:
            for lane in self._lanes[Urgency.BULK :]:
                lane.pop(item, None)
            self._lanes[Urgency.URGENT][item] = None
            self._start_workers()

    def add_at(self, reconciler: Reconciler, key: Hashable, when: datetime | None) -> None:
        """Replace the key's timer."""
        item = (reconciler, key)
        if (timer := self._timers.get(item)) and timer[0] == when:
            return
        if timer:
            self._timers.pop(item)[1].cancel()
        if when:
            self._timers[item] = (when, self._clock.call_at(when, lambda: self._timer_fired(item)))

    def timers(self, reconciler: Reconciler) -> list[tuple[Hashable, datetime]]:
        """The keys for which that reconciler has a timer, and when each is due."""
        return [(key, when) for (each, key), (when, _) in self._timers.items() if each == reconciler]

    def add_when_caught_up(self, reconciler: Reconciler, key: Hashable) -> None:
        """Run the key's next pass once little urgent work is left, unless it is added before then."""
        self._until_caught_up[reconciler, key] = None

    async def start(self) -> None:
        """Begin, and return once everything that was added before has had one pass."""
        self._first, self._started = set(self._lanes[Urgency.URGENT]), True
        self._start_workers()
        if self._first:
            await self._first_done.wait()

    async def drained(self) -> None:
        while len(self):
            self._idle.clear()
            await self._idle.wait()

    async def close(self) -> None:
        self._started = False
        await stop(self._running.values())
        while self._timers:
            self._timers.popitem()[1][1].cancel()

    def _timer_fired(self, item: _Item) -> None:
        self._timers.pop(item, None)
        self.add(*item)

    def _start_workers(self) -> None:
        for lane in _AT_ONCE:
            while self._lanes[lane] and self._started and self._busy[lane] < self._workers(lane):
                item = self._lanes[lane].popitem(last=False)[0]
                self._busy[lane] += 1
                self._running[item] = asyncio.create_task(self._work(item, lane))
        if self._started and self._until_caught_up and self._busy[Urgency.URGENT] < _CAUGHT_UP:
            self.add(*self._until_caught_up.popitem(last=False)[0])

    def _workers(self, lane: Urgency) -> int:
        if lane <= Urgency.BULK:
            return _AT_ONCE[lane]
        return min(_AT_ONCE[lane], 1 + len(self._lanes[lane]) // _FOR_EACH_WORKER)

    async def _work(self, item: _Item, lane: Urgency) -> None:
        reconciler, key = item
        _lane.set(lane)
        self._rerun.discard(item)
        self._until_caught_up.pop(item, None)
        began, error = time.perf_counter(), None
        try:
            self.add_at(reconciler, key, await reconciler(key))
            self._failures.pop(item, None)
        except ChangeLane as moved:
            self._lanes[moved.lane][item] = None
        except Exception as raised:
            self._failed(item, error := raised)
        self.on_pass(reconciler, time.perf_counter() - began, error)
        del self._running[item]
        self._busy[lane] -= 1
        if self._first:
            self._first.discard(item)
            if not self._first:
                self._first_done.set()
        if item in self._rerun:
            self._rerun.remove(item)
            self.add(*item)
        self._start_workers()
        if not (self._running or len(self)):
            self._idle.set()

    def _failed(self, item: _Item, error: Exception) -> None:
        failures = self._failures[item] = self._failures.get(item, 0) + 1
        stale = isinstance(error, Conflict | NotFound)
        if stale and failures <= 3:
            self._rerun.add(item)
            return
        what = getattr(item[0], "__qualname__", "")
        if isinstance(error, StoreError):
            _log.warning("%s of %s will be tried again: %s", what, item[1], error)
        else:
            _log.error("%s of %s failed", what, item[1], exc_info=error)
        self.add_at(*item, self._clock.now() + backoff(failures))
