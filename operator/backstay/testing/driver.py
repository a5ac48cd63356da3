"""The real operator on a memory store and a virtual clock, driven from the test's own thread."""

import asyncio
import itertools
from collections.abc import Callable, Coroutine, Iterator
from contextlib import AsyncExitStack, contextmanager
from datetime import datetime
from typing import Any, TypeVar

from backstay.api import kinds
from backstay.api.resources.job import Job
from backstay.local.bucket import FolderBucket
from backstay.local.clock import VirtualClock
from backstay.local.operating import closing_bucket, operating
from backstay.local.store import MemoryStore
from backstay.ports import StoreError
from backstay.runtime.operator import Operator
from backstay.runtime.settings import Settings
from backstay.testing import waits
from backstay.testing.attempts import Attempts, time_allowed
from backstay.testing.launcher import Turn, TurnLauncher
from backstay.testing.loop import SteppedLoop

T = TypeVar("T")

LIMIT = 5_000
# After this many timers in a row with no attempt between them, the wait is Stuck.
_IDLE_TIMERS = 100_000
# The client paces itself with short sleeps, which are skipped.
_PAUSE, _PAUSES = 0.05, 20


class Stuck(TimeoutError):
    """What is being waited for cannot happen until the test does something."""


class Runaway(AssertionError):
    """More attempts have run in one call than the sandbox's `limit`."""


class Simulation:
    """A client's Driver. Queues admit only while work is asked for, and time moves only when none is left."""

    def __init__(self, clock: VirtualClock, namespace: str, settings: Settings, bucket: FolderBucket) -> None:
        self.bucket = bucket
        self._namespace = namespace
        self._faults: list[Exception] = []
        self.clock = clock
        self.limit = LIMIT
        self.store = MemoryStore(clock, seed=0)
        self.launcher = TurnLauncher(self.store, clock)
        self._loop = SteppedLoop()
        self.attempts = Attempts(self._loop, self.launcher, self._finish)
        self._jobs: dict[Turn, Job] = {}
        self._stack = AsyncExitStack()
        self._operator = self._finish(self._start(settings))
        self._admit(False)

    def run(self, call: Coroutine[Any, Any, T]) -> T:
        """Let the operator catch up, make the call, and start nothing."""
        if self._loop.is_closed():
            call.close()
            raise RuntimeError("this sandbox is closed")
        self.settle()
        return self._finish(call)

    def wait(self, call: Coroutine[Any, Any, T]) -> T:
        """Run attempts and skip time until the call is done."""
        task = self._loop.create_task(call)
        try:
            self.settle()
            if not task.done():
                with self._admitting():
                    for _ in self._work(skip_time=True, done=task.done):
                        pass
            if not self._pause_for(task):
                raise Stuck(self._finish(waits.explain(self.store)))
            return task.result()
        finally:
            self._abandon(task)

    def drain(self, attempts: int | None, skip_time: bool, until: datetime | None, raise_errors: bool) -> int:
        count = 0
        with self._admitting():
            for _ in itertools.islice(self._work(skip_time=skip_time, until=until), attempts):
                count += 1
                if raise_errors and self.attempts.errors:
                    raise self.attempts.errors[0]
        return count

    def settle(self) -> None:
        """Let the operator do all that it can without an attempt or the clock."""
        exchanges = None
        self._loop.settle()
        while exchanges != self.launcher.exchanges and self.launcher.wake_runners():
            exchanges = self.launcher.exchanges
            self._loop.settle()
        if self._operator.done():
            self._operator.result()
        if self._faults:
            fault, self._faults = self._faults[0], []
            raise RuntimeError("the operator has failed, which is a bug in Backstay") from fault

    def close(self) -> None:
        try:
            self._loop.wait(self._stack.aclose())
        finally:
            self.attempts.close()
            self._loop.finish()

    async def _start(self, settings: Settings) -> asyncio.Task[None]:
        self.launcher.operator = Operator(self.store, self.launcher, self.clock, settings, bucket=self.bucket)
        self.launcher.artifacts = self.launcher.operator.dispatch.artifacts
        await self._stack.enter_async_context(closing_bucket(self.launcher.operator, self.bucket))
        self.launcher.operator.context.queue.on_pass = self._note_fault
        await self._stack.enter_async_context(self.launcher)
        return await self._stack.enter_async_context(operating(self.launcher.operator))

    def _note_fault(self, reconciler: object, seconds: float, error: Exception | None) -> None:
        if error and not isinstance(error, StoreError):
            self._faults.append(error)

    @contextmanager
    def _admitting(self) -> Iterator[None]:
        self.settle()
        self._admit(True)
        try:
            yield
        finally:
            self._admit(False)

    def _admit(self, admit: bool) -> None:
        context = self.launcher.operator.context
        context.admission(self._namespace).is_open = admit
        self._loop.call_soon(context.admit, self._namespace)

    def _work(
        self, *, skip_time: bool, until: datetime | None = None, done: Callable[[], bool] = lambda: False
    ) -> Iterator[None]:
        """Yields after each attempt."""
        attempts = timers = 0
        self.settle()
        while not done():
            if turn := self._next_turn():
                if attempts >= self.limit:
                    raise Runaway(
                        f"{attempts} attempts have run and the Job {turn.job} is next: if the work has no "
                        "end, use drain(attempts=N) or advance(); if it has, raise backstay.limit"
                    )
                if self._take(turn):
                    attempts, timers = attempts + 1, 0
                    yield
            elif when := self._next_time(skip_time, until):
                if (timers := timers + 1) > _IDLE_TIMERS:
                    raise Stuck(self._finish(waits.explain(self.store)))
                self._move_to(when)
            else:
                return

    def _next_turn(self) -> Turn | None:
        """Attempts run one at a time: by priority, and then in the order of their admission."""
        self._jobs = {turn: self._jobs.get(turn) or self._job(turn) for turn in self.launcher.turns}
        return min(self._jobs, key=self._rank, default=None)

    def _job(self, turn: Turn) -> Job:
        namespace, context = turn.pod.launch.namespace, self.launcher.operator.context
        cached = context.cache.get(kinds.JOB, namespace, turn.job)
        member = cached and context.members.get(cached)
        body = member or self._finish(self.store.get(kinds.JOB, namespace, turn.job))
        return Job.model_validate(body or {"metadata": {"name": turn.job}, "spec": {}})

    def _rank(self, turn: Turn) -> tuple[int, bool]:
        task = turn.pod.launch.task
        priority = self._jobs[turn].spec.priority
        # A single-attempt runner is started just before its attempt, so that attempt goes first.
        started = turn.assignment is not None and not turn.pod.launch.tag.pool
        return (task.priority or 0) if priority is None else priority, not started

    def _take(self, turn: Turn) -> bool:
        """Returns whether that was an attempt, and not only the start of its runner."""
        launch = turn.pod.launch
        if not self.attempts.take(turn, self._jobs[turn]) and (timeout := time_allowed(launch)):
            self._move_to(self.clock.now() + timeout)
            self._loop.wait(asyncio.wait([turn.pod.task]))
        self.settle()
        return turn.assignment is not None or not launch.task.handler

    def _next_time(self, skip_time: bool, until: datetime | None) -> datetime | None:
        timer = self.clock.next_timer()
        if until is not None:
            return min(timer or until, until) if self.clock.now() < until else None
        context = self.launcher.operator.context
        return timer if skip_time and timer and self._finish(waits.needs_time(context)) else None

    def _move_to(self, when: datetime) -> None:
        self._loop.call_soon(self.clock.move_to, when)
        self.settle()

    def _finish(self, call: Coroutine[Any, Any, T]) -> T:
        task = self._loop.create_task(call)
        try:
            self._loop.settle()
            if not task.done() and self.launcher.wake_runners():
                self.settle()
            if not self._pause_for(task):
                raise Stuck("the operator did not answer")
            return task.result()
        finally:
            self._abandon(task)

    def _pause_for(self, task: asyncio.Task[Any]) -> bool:
        for _ in range(_PAUSES):
            if not task.done():
                self._loop.skip(_PAUSE)
        return task.done()

    def _abandon(self, task: asyncio.Task[Any]) -> None:
        if task.cancel():
            self._loop.settle()
