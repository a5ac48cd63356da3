"""The real clock, and sleeping by any clock."""

import asyncio
from collections.abc import Callable
from datetime import UTC, datetime

from backstay.ports import Clock

# The event loop's clock and the wall clock drift apart, so a long wait is checked now and then.
_LONGEST_SLEEP = 600.0


class _Alarm:
    def __init__(self, when: datetime, callback: Callable[[], None]) -> None:
        self._when, self._callback = when, callback
        self._set()

    def _set(self) -> None:
        left = (self._when - datetime.now(UTC)).total_seconds()
        self._handle = asyncio.get_running_loop().call_later(min(left, _LONGEST_SLEEP), self._ring)

    def _ring(self) -> None:
        if datetime.now(UTC) >= self._when:
            self._callback()
        else:
            self._set()

    def cancel(self) -> None:
        self._handle.cancel()


class SystemClock:
    def now(self) -> datetime:
        return datetime.now(UTC)

    def call_at(self, when: datetime, callback: Callable[[], None]) -> _Alarm:
        return _Alarm(when, callback)


async def sleep_until(clock: Clock, when: datetime) -> None:
    if when > clock.now():
        woken = asyncio.Event()
        timer = clock.call_at(when, woken.set)
        try:
            await woken.wait()
        finally:
            timer.cancel()
