"""A clock that moves only when it is told to."""

import asyncio
import heapq
import itertools
from collections.abc import Callable
from datetime import UTC, datetime

_SWEEP_ABOVE = 256


class _Alarm:
    __slots__ = ("callback",)

    def __init__(self, callback: Callable[[], None]) -> None:
        self.callback: Callable[[], None] | None = callback

    def cancel(self) -> None:
        self.callback = None

    def ring(self) -> None:
        callback, self.callback = self.callback, None
        if callback is not None:
            callback()


class VirtualClock:
    """Timers for one moment ring in the order in which they were set."""

    def __init__(self, start: datetime = datetime(2030, 1, 1, tzinfo=UTC)) -> None:
        if start.tzinfo is None:
            raise ValueError(f"the clock cannot start at {start}: give it a time zone, as in tzinfo=UTC")
        self._now = start.astimezone(UTC)
        self._alarms: list[tuple[datetime, int, _Alarm]] = []
        self._order = itertools.count()
        self._sweep_at = _SWEEP_ABOVE

    def now(self) -> datetime:
        return self._now

    def call_at(self, when: datetime, callback: Callable[[], None]) -> _Alarm:
        alarm = _Alarm(callback)
        if when <= self._now:
            asyncio.get_running_loop().call_soon(alarm.ring)
            return alarm
        if len(self._alarms) >= self._sweep_at:
            self._alarms = sorted(entry for entry in self._alarms if entry[2].callback is not None)
            self._sweep_at = max(_SWEEP_ABOVE, 2 * len(self._alarms))
        heapq.heappush(self._alarms, (when, next(self._order), alarm))
        return alarm

    def next_timer(self) -> datetime | None:
        """When the next timer rings, if one is set."""
        while self._alarms and self._alarms[0][2].callback is None:
            heapq.heappop(self._alarms)
        return self._alarms[0][0] if self._alarms else None

    def move_to(self, when: datetime) -> None:
        """Ring every timer up to `when`, each at its own time. Call it on the event loop.

        Tasks that a timer wakes run only afterwards. To let them see its time, move to each
        `next_timer()` in turn.
        """
        while (due := self.next_timer()) is not None and due <= when:
            self._now = due.astimezone(UTC)
            heapq.heappop(self._alarms)[2].ring()
        self._now = max(self._now, when.astimezone(UTC))
