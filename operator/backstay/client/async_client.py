"""The client. Each method calls the module in `submit`, `read` or `control` that does the work."""

from __future__ import annotations

import asyncio
import builtins
from collections.abc import AsyncGenerator, AsyncIterable, Awaitable, Callable, Collection, Iterable, Mapping
from contextlib import aclosing
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any, Self, Unpack

from backstay.api import kinds
from backstay.api.base import Object, Resource
from backstay.client.connection import Connection
from backstay.client.control import answers, entries, requests, triggers
from backstay.client.control.cache import CacheEntries
from backstay.client.control.dead import Dead
from backstay.client.control.queues import Queues
from backstay.client.control.triggers import Moment, TriggeredRun
from backstay.client.errors import PartlyEnqueued
from backstay.client.handles import AsyncHandle, AsyncMapHandle
from backstay.client.namespace import Namespace
from backstay.client.read import artifacts, entry_jobs, history, listing, logs, outputs, watching
from backstay.client.read.artifacts import Artifact
from backstay.client.read.report import Item, LogLine, Report
from backstay.client.read.reporter import Detail, Reporter
from backstay.client.read.rows import Row, ScheduleRow
from backstay.client.ref import Ref, Target
from backstay.client.session import Session, Source
from backstay.client.submit import batches, build, create, dep_outputs, mapping
from backstay.client.submit.build import Handler, JobOptions, Json, MapOptions
from backstay.concurrency import gather, within
from backstay_worker import codec
from backstay_worker.typed_values import Record

Args = Mapping[str, Any] | Record | Json


class AsyncClient:
    """Backstay from asyncio. Use it in `async with`, or call `open` and `close`.

    A target is a handle, a name, or `job/NAME` or `workflow/NAME` where a name fits both. `patience` is how
    many seconds a call rides out passing faults, or waits for the operator to answer a request. With
    `batching`, concurrent calls of `enqueue` for the same task share a write.
    """

    def __init__(self, connection: Source, *, patience: float = 30, batching: bool = False) -> None:
        self._session = Session(connection, patience)
        self._shared_writes = batches.SharedWrites(self._session) if batching else None
        self.cache = CacheEntries(self._session)
        self.dead = Dead(self._session)
        self.queues = Queues(self._session)

    async def open(self) -> None:
        await self._session.open()

    async def close(self) -> None:
        """Stop watching. What was enqueued on a cluster goes on."""
        await self._session.close()

    async def __aenter__(self) -> Self:
        await self.open()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    @property
    def connection(self) -> Connection:
        return self._objects.connection

    @property
    def namespace(self) -> str:
        return self._objects.namespace

    @property
    def _objects(self) -> Namespace:
        return self._session.objects

    # Starting work.

    async def enqueue(
        self,
        worker: str | None,
        handler: Handler | None = None,
        args: Args | None = None,
        *,
        name: str | None = None,
        traceparent: str | None = None,
        **task: Unpack[JobOptions],
    ) -> AsyncHandle:
        """Store a Job. With a `name`, repeating the call finds the same Job."""
        options = await dep_outputs.added(self._session.waiter, task)
        work = build.enqueuing(worker, handler, [args], options, traceparent=traceparent)
        if self._shared_writes and name is None and batches.suit(work):
            return AsyncHandle(self, await self._shared_writes.enqueue(work))
        return AsyncHandle(self, await create.start(self._session, work.jobs(name)[0]))

    async def enqueue_many(
        self,
        worker: str | None,
        handler: Handler | None,
        args: Iterable[Args],
        *,
        traceparent: str | None = None,
        **task: Unpack[JobOptions],
    ) -> builtins.list[AsyncHandle]:
        """Store a Job for each set of args, if all are valid, in few writes. May raise PartlyEnqueued."""
        options = await dep_outputs.added(self._session.waiter, task)
        work = build.enqueuing(worker, handler, args, options, traceparent=traceparent, many=True)
        try:
            if batches.suit(work):
                stored = await batches.start(self._session, work)
            else:
                stored = await create.start_many(self._session, work.jobs())
            return [AsyncHandle(self, each) for each in stored]
        except PartlyEnqueued as error:
            error.stored = {position: AsyncHandle(self, each) for position, each in error.stored.items()}
            raise

    async def signal(
        self,
        worker: str,
        handler: Handler,
        subject: str,
        args: Args | None = None,
        *,
        name: str | None = None,
        traceparent: str | None = None,
        **task: Unpack[JobOptions],
    ) -> AsyncHandle:
        """Enqueue a Job that waits for earlier signals with the same handler and subject."""
        task = build.signalling(handler, subject, task)
        return await self.enqueue(worker, handler, args, name=name, traceparent=traceparent, **task)

    async def submit(
        self,
        workflow: Resource | Object | str,
        args: Args | None = None,
        *,
        name: str | None = None,
        labels: Mapping[str, str] | None = None,
        traceparent: str | None = None,
    ) -> AsyncHandle:
        """Start a Workflow or a Job given as a model or a dict, or the WorkflowTemplate of that name."""
        body = build.submitted(workflow, args, name=name, labels=labels, traceparent=traceparent)
        return AsyncHandle(self, await create.start(self._session, body))

    async def apply(
        self, documents: Iterable[Resource | Object], args: Args | None = None
    ) -> builtins.list[AsyncHandle]:
        """Create or update objects, if all are valid: first what others name, then Jobs and Workflows.

        Returns the handles of those two kinds, in the order given. `args` overlay their own.
        """
        applied = build.applied(documents, args, self.namespace)
        return [AsyncHandle(self, each) for each in await create.apply(self._session, applied)]

    async def trigger(
        self, target: Target, *, start: Moment | None = None, end: Moment | None = None, again: bool = False
    ) -> builtins.list[TriggeredRun]:
        """Run a Schedule: now, for the time `start`, or for each tick from `start` to `end`, both included.

        Returns the runs, oldest first. A tick that has run before is left out, unless `again` is set.
        """
        return await triggers.trigger(self._session, target, start, end, again)

    async def cancel_triggers(self, target: Target) -> None:
        """Drop what was triggered on a Schedule and has yet to run. Runs that exist go on."""
        await triggers.cancel(self._session, target)

    async def map(
        self,
        worker: str | None,
        handler: Handler | None,
        items: Iterable[Any] | AsyncIterable[Any],
        *,
        progress: Callable[[int], None] | None = None,
        **options: Unpack[MapOptions],
    ) -> AsyncMapHandle:
        """Run a task for each item, as one Workflow. `progress` hears how many items have been uploaded.

        An iterable that is not a collection may block, so it is read on another thread.
        """
        upload = mapping.Upload(self._session, worker, handler, items, options, progress)
        try:
            await upload.begin()
            async with aclosing(mapping.read_pages(items)) as pages:
                async for page in pages:
                    await upload.add(page)
            return AsyncMapHandle(self, await upload.finish(), upload.total)
        except BaseException:
            await upload.abandon()
            raise

    # Waiting and reading.

    async def handle(self, target: Target) -> AsyncHandle:
        """A handle on something that exists already."""
        return AsyncHandle(self, await self._session.waiter.follow(target))

    async def result(self, target: Target, timeout: float | None = None) -> Any:
        """Wait for the output. Raises JobFailed, WorkflowFailed or Deleted. A timeout cancels nothing."""
        async with within(timeout, lambda: self._session.waiter.describe([target])):
            return await self._result(target)

    async def wait_all(
        self, targets: Iterable[Target], timeout: float | None = None, *, return_exceptions: bool = False
    ) -> builtins.list[Any]:
        """Each one's result, in the order given. Raises the first failure, or returns failures too."""
        targets = [*targets]
        async with within(timeout, lambda: self._session.waiter.describe(targets)):
            if return_exceptions:
                return await asyncio.gather(*map(self._result, targets), return_exceptions=True)
            return await gather(map(self._result, targets))

    async def wait(self, target: Target, timeout: float | None = None, *, nested: bool = False) -> Report:
        """Wait until it is final, however it ends, and return its report."""
        async with within(timeout, lambda: self._session.waiter.describe([target])):
            body = await self._session.waiter.final(await self._session.waiter.find(target))
        return await Reporter(self._objects, Detail(outputs=True, nested=nested)).report(body)

    async def get(
        self,
        target: Target,
        *,
        outputs: bool = True,
        args: bool = False,
        nested: bool = False,
        step: str | None = None,
    ) -> Report:
        """Its state now, or its archive. `nested` adds children, sub-flows and rescues. Raises NotFound.

        With `step`, the outputs and args of the other steps are not read.
        """

        async def read(objects: Namespace, run: Target, _: str | None) -> Report:
            reporter = Reporter(objects, Detail(outputs, args, nested, step))
            report = await reporter.report(await objects.find(run))
            report.archived = objects.is_archive
            return report

        return await history.reading(self._objects, target, step or "", read)

    def watch(
        self, target: Target, *, outputs: bool = False, nested: bool = False, until_final: bool = True
    ) -> AsyncGenerator[Report, None]:
        """A report now and after changes, ending with the final one. A slow reader skips to the newest."""
        return watching.reports(self._objects, target, Detail(outputs=outputs, nested=nested), until_final)

    async def list(
        self,
        kind: str | None = None,
        *,
        labels: str | Mapping[str, str] = "",
        phase: str | Collection[str] = (),
        queue: str | None = None,
        steps: bool = False,
        batches: bool = False,
        all_namespaces: bool = False,
    ) -> builtins.list[Row]:
        """Jobs and Workflows, oldest first. `labels` may be a selector. `steps` adds the parts of runs.

        With `batches`, a JobBatch has one row in place of those of the entries that it holds.
        """
        return await listing.rows(self._objects, kind, labels, phase, queue, steps, batches, all_namespaces)

    async def history(
        self,
        kind: str | None = None,
        *,
        name: str | None = None,
        labels: str | Mapping[str, str] = "",
        phase: str | Collection[str] = (),
        since: datetime | None = None,
        until: datetime | None = None,
        limit: int = 100,
    ) -> builtins.list[Row]:
        """Archived runs that ended from `since` to before `until`, newest first. Raises NoObjectStore."""
        return await history.rows(self._objects, kind, name, labels, phase, since, until, limit)

    async def schedules(self) -> builtins.list[ScheduleRow]:
        return await listing.schedules(self._objects)

    def logs(
        self, target: Target, step: str | None = None, *, follow: bool = False
    ) -> AsyncGenerator[LogLine, None]:
        """The lines of a Job, a step or a whole run, from its pods and the logs that were kept."""
        return history.streaming(self._objects, target, step, partial(logs.lines, follow=follow))

    async def output(self, target: Target, step: str | None = None) -> Any:
        """The output of what has completed, or of one of its steps, even from a Secret. It does not wait."""
        return codec.decode(await self.output_json(target, step))

    async def output_json(self, target: Target, step: str | None = None) -> str:
        """The same, as exact JSON text."""
        return await history.reading(self._objects, target, step, outputs.text)

    def items(
        self, target: Target, step: str | None = None, *, failed: bool = False
    ) -> AsyncGenerator[Item, None]:
        """The recorded items of a fan-out, or only the failed ones, in input order. It does not wait."""
        return history.streaming(self._objects, target, step, partial(outputs.items, failed=failed))

    async def artifacts(self, target: Target, step: str | None = None) -> builtins.list[Artifact]:
        """The files and folders that a Job, a step or a whole run has stored."""
        return await history.reading(self._objects, target, step, artifacts.listed)

    def read_artifact(self, artifact: Artifact) -> AsyncGenerator[bytes, None]:
        """Its bytes, or a folder's tar archive. Raises before the end if the checksum is wrong."""
        return artifacts.read(self._objects, artifact)

    async def download(self, artifact: Artifact, destination: str | Path) -> Path:
        """Write the file or folder to a path that does not exist yet."""
        return await artifacts.download(self._objects, artifact, destination)

    # Steering.

    async def cancel(self, target: Target) -> builtins.list[str]:
        """Ask it to stop; a run is then undone. Raises WrongState if it has finished.

        A second cancel ends the `finally` steps that have begun, and returns their names.
        """
        return await requests.cancel(self._objects, target)

    async def suspend(self, target: Target) -> None:
        """Start no new attempts of a Workflow, or no new runs of `schedule/NAME`."""
        await requests.suspend(self._objects, target, True)

    async def resume(self, target: Target) -> None:
        await requests.suspend(self._objects, target, False)

    async def restart(self, worker: str) -> None:
        """Replace the pods of a Worker's pool. Running attempts finish in the old ones."""
        await requests.restart(self._objects, worker)

    async def retry(self, target: Target, *, attempts: int | None = None) -> AsyncHandle:
        """Rerun what failed in a run, or replay a dead Job. Raises WrongState if the operator refuses."""
        return await self.handle(await requests.retry(self._session, target, attempts))

    async def undo(self, target: Target) -> AsyncHandle:
        """Undo a run that has finished without its undo. Raises WrongState if the operator refuses."""
        return await self.handle(await requests.undo(self._session, target))

    async def complete(
        self, target: Target, output: Any = None, *, step: str | None = None, undo: bool = False
    ) -> None:
        """Complete an external task: a Job, `RUN/STEP`, a registered child's name, or a Held run's step.

        With `undo`, complete the step's external undo, or stand in for one that failed.
        Raises AlreadyAnswered, TooLate or another WrongState.
        """
        await answers.answer(self._session, target, step, undo, "complete", output=output)

    async def fail(
        self, target: Target, message: str = "", *, step: str | None = None, undo: bool = False
    ) -> None:
        """Fail an external task, or with `undo` the step's external undo, for good."""
        await answers.answer(self._session, target, step, undo, "fail", message=message)

    async def delete(self, target: Target) -> None:
        """Delete it. An unfinished run is stopped and undone before it goes."""
        if entry_jobs.is_entry(body := await self._objects.find(target)):
            await entries.cancel_chain(self._objects, body)
            await entries.stop(self._objects, [body], "Delete")
        else:
            await self._objects.delete(body)

    def _result(self, target: Target) -> Awaitable[Any]:
        if isinstance(target, Ref) and target.entry:
            return target.entry[0].result(target.entry[1])
        return self._result_of_object(target)

    async def _result_of_object(self, target: Target) -> Any:
        tracked = await self._session.waiter.find(target)
        if tracked.kind == kinds.JOB_BATCH.name:
            return await gather(self._session.waiter.results_of(tracked).all_results())
        if outputs.is_map(tracked.body):
            return [each async for each in mapping.results(self._session, tracked, None)]
        return await self._session.waiter.result(tracked)
