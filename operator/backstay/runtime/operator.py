"""Puts the reconcilers together, and feeds them from the watches."""

import asyncio
from collections.abc import AsyncIterator, Callable, Sequence
from functools import partial
from typing import TypeVar

from backstay.api import kinds
from backstay.engine.process import Process
from backstay.ports import Bucket, Clock, Launcher, OperatorStore
from backstay.runtime.batch.reconciler import Batches
from backstay.runtime.core.context import Context
from backstay.runtime.core.triggers import Triggers
from backstay.runtime.core.workqueue import WorkQueue
from backstay.runtime.gateway.dispatch import Dispatch
from backstay.runtime.job.command_progress import CommandProgress
from backstay.runtime.job.inputs import Inputs
from backstay.runtime.job.reconciler import Jobs
from backstay.runtime.job.running_attempts import RunningAttempts
from backstay.runtime.journal.records import Records
from backstay.runtime.logs.keeper import LogKeeper
from backstay.runtime.object_store.artifacts import ArtifactCalls
from backstay.runtime.object_store.history import History
from backstay.runtime.object_store.logs import WholeLogs
from backstay.runtime.object_store.sweeper import Sweeper
from backstay.runtime.pods.cache import PodKey
from backstay.runtime.pods.cleanup import PodCleaner
from backstay.runtime.pods.create import PodCreator
from backstay.runtime.pods.pools import Pools
from backstay.runtime.pruner import Pruner
from backstay.runtime.scheduling.queues import Queues
from backstay.runtime.scheduling.schedules import Schedules
from backstay.runtime.settings import Settings
from backstay.runtime.workflow.reconciler import Workflows
from backstay.runtime.workflow.registry import RunRegistry

T = TypeVar("T")

# How many turns of the event loop a change may take to get from a write, through a watch, to the queue.
_TURNS = 8


class Operator:
    """It keeps nothing that it cannot rebuild from the Store and the Launcher."""

    def __init__(
        self,
        store: OperatorStore,
        launcher: Launcher,
        clock: Clock,
        settings: Settings | None = None,
        namespaces: Sequence[str] | None = None,
        bucket: Bucket | None = None,
    ) -> None:
        self.ready = asyncio.Event()
        """Everything that existed at the start has had one pass."""
        self.context = context = Context(store, launcher, clock, settings or Settings(), bucket)
        self.cache, self.launcher = context.cache, launcher
        self._namespaces: Sequence[str | None] = namespaces or [None]
        self.attempts = attempts = RunningAttempts(context)
        pools = Pools(context, attempts)
        self._records = Records(context)
        runs = RunRegistry(context, pools, self._records)
        self._records.is_live = runs.get
        inputs = Inputs(context, runs, attempts)
        artifacts = ArtifactCalls(context, runs)
        Jobs(context, runs, attempts, PodCreator(context, inputs), pools, artifacts)
        Batches(context)
        Workflows(context, runs)
        # A queue of its own, so that a slow object store takes no worker from the runs.
        self._bucket_queue = WorkQueue(clock)
        self.sweeper = Sweeper(context, bucket, self._bucket_queue, namespaces) if bucket else None
        self._history = self._whole_logs = None
        if bucket and self.sweeper and (retention := context.settings.history_retention):
            self._history = History(context, bucket, self._bucket_queue, retention)
            self.sweeper.listeners.append(self._history.expire_in)
            self._records.is_unarchived = self._history.lacks
            self._whole_logs = WholeLogs(context, bucket, attempts)
        Triggers(context)
        Pruner(context, self._history)
        self._logs = LogKeeper(context, attempts)
        PodCleaner(context, runs, attempts, self._has_unread_log)
        CommandProgress(context, attempts)
        Schedules(context)
        self.queues = Queues(context)
        self.dispatch = Dispatch(context, attempts, inputs, pools, artifacts)

    async def run(self) -> None:
        context = self.context
        try:
            async with asyncio.TaskGroup() as group:
                group.create_task(context.journals.watch_over())
                await context.journals.load(self._namespaces)
                follow = partial(_follow, group)
                listed = [
                    follow(context.store.watch(kind, namespace), partial(context.cache.apply, kind))
                    for kind in kinds.OWN
                    for namespace in self._namespaces
                ]
                for first in [*listed, follow(context.launcher.watch(), self._take_processes)]:
                    await first.wait()
                self._records.restore()
                if any(
                    any(context.cache.all(kind))
                    for kind in (kinds.JOB, kinds.JOB_BATCH, kinds.WORKFLOW, kinds.SCHEDULE)
                ):
                    context.writer.take_over()
                context.serial_keys.is_rebuilt = True
                self.queues.restore_rates()
                self._logs.catch_up()
                if self._whole_logs:
                    self._whole_logs.open()
                await context.queue.start()
                context.open_admission()
                self.ready.set()
                await self._bucket_queue.start()
        finally:
            await context.queue.close()
            await context.journals.close()
            await self._bucket_queue.close()
            await self._logs.close()
            if self._whole_logs:
                await self._whole_logs.close()

    async def archived(self) -> None:
        """Return once the history has every final run, and the log of every process that has ended."""
        await self._bucket_queue.drained()
        if self._whole_logs:
            await self._whole_logs.finish()

    async def settled(self) -> None:
        """Return once there is nothing to do until a timer, a process or a user acts."""
        await self.ready.wait()
        quiet = 0
        while quiet < _TURNS:
            quiet = 0 if len(self.context.queue) else quiet + 1
            await self.context.queue.drained()
            await asyncio.sleep(0)

    def _has_unread_log(self, place: PodKey) -> bool:
        return self._logs.needs(place) or bool(self._whole_logs and self._whole_logs.needs(place))

    def _take_processes(self, processes: Sequence[Process]) -> None:
        for process in processes:
            self.context.processes.update(process)


def _follow(group: asyncio.TaskGroup, watch: AsyncIterator[T], take: Callable[[T], None]) -> asyncio.Event:
    """Returns an event that is set once the first listing has been taken in."""
    listed = asyncio.Event()

    async def follow() -> None:
        async for event in watch:
            take(event)
            listed.set()
            # A listing may be large, and the next event a long time coming.
            del event

    group.create_task(follow())
    return listed
