"""When a commit is cut: once the work at hand is done, and within etcd's allowance."""

import asyncio
from collections.abc import Callable
from datetime import datetime, timedelta

from backstay.api import limits
from backstay.ports import Clock

# etcd keeps every version until the API server compacts it, which is every five minutes.
BYTES_A_SECOND = 512 * limits.KIB
_BURST = timedelta(seconds=20)
# A pass that follows from an entry makes its own within this many turns of the event loop.
_QUIET_TURNS = 6
_LONGEST_GATHERING = timedelta(milliseconds=5)
_MOST_TURNS = 200


class CommitPace:
    """One for all namespaces. Each waits for the bytes that were charged before its own."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._charged_at = self._paid_at = clock.now()

    def charge(self, size: int) -> datetime:
        """Returns when whoever wrote that many bytes may write again."""
        now = self._clock.now()
        # If the clock has been set back, what is owed stays the same.
        owed = max(self._paid_at - max(now, self._charged_at), timedelta())
        self._charged_at, self._paid_at = now, now + owed + timedelta(seconds=size / BYTES_A_SECOND)
        return self._paid_at - _BURST

    async def gather(self, appended: Callable[[], int]) -> None:
        """Return once the count has stopped growing, so that a result and the next start share a commit."""
        limit, count, quiet = self._clock.now() + _LONGEST_GATHERING, appended(), 0
        for _ in range(_MOST_TURNS):
            await asyncio.sleep(0)
            quiet, count = quiet + 1 if count == appended() else 0, appended()
            if quiet == _QUIET_TURNS or self._clock.now() > limit:
                return
