"""An event loop on the virtual clock: whenever nothing can run, time jumps to the next timer."""

import asyncio
from datetime import timedelta

from backstay.local.clock import VirtualClock

_MOST_TURNS_AT_ONE_MOMENT = 200_000


class Livelock(Exception):
    pass


class VirtualLoop(asyncio.BaseEventLoop):
    def __init__(self):
        super().__init__()
        self.clock = VirtualClock()
        self._start = self.clock.now()
        self._seconds, self._turns = 0.0, 0
        self._selector, self._clock_resolution = self, 1e-6

    def time(self):
        return self._seconds

    def select(self, timeout):
        """The loop passes 0 while it has work, and otherwise the time until its own next timer."""
        if timeout == 0:
            self._turns += 1
            if self._turns > _MOST_TURNS_AT_ONE_MOMENT:
                self._turns = 0
                raise Livelock("work goes on for ever while no time passes")
            return ()
        own = None if timeout is None else self.clock.now() + timedelta(seconds=timeout)
        when = min(filter(None, (own, self.clock.next_timer())))
        self._seconds, self._turns = (when - self._start).total_seconds(), 0
        self.clock.move_to(when)
        return ()

    def _process_events(self, events):
        pass

    def _write_to_self(self):
        pass


def run(main):
    with asyncio.Runner(loop_factory=VirtualLoop, debug=False) as runner:
        return runner.get_loop().run_until_complete(main)
