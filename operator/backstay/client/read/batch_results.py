"""Waiting for the entries of a JobBatch. Their results are read as they are stored, ahead of pruning."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from backstay.api import kinds
from backstay.api.stored import entries, values
from backstay.api.stored.entries import State
from backstay.api.stored.ledger import Handover
from backstay.client.errors import Deleted
from backstay.client.read import entry_jobs, entry_results
from backstay.client.ref import Ref
from backstay.concurrency import gather_some
from backstay.ports import StoreError
from backstay_worker import codec

if TYPE_CHECKING:
    from backstay.client.read.waiting import Tracked, Waiter

_PLAIN = (int, str, bool, type(None))


class BatchResults:
    """An entry is settled once it has ended in the batch, or has become a Job."""

    def __init__(self, waiter: Waiter, batch: Tracked) -> None:
        self.batch, self._waiter = batch, waiter
        self._outputs: dict[int, Any] = {}
        self._failures: dict[int, Handover] = {}
        """The first attempts that did not complete."""
        self._jobs: dict[int, Tracked | None] = {}
        """None for a Job that was gone before it could be read."""
        self._parts_read = 0
        self._states = ""
        """Those of the version of the batch that has been read."""
        self._waiting: dict[int, list[Callable[[], None]]] = {}
        self._reading: asyncio.Task[None] | None = None
        self._is_stale = False
        self._error: Exception | None = None

    def refs(self, count: int) -> list[Ref]:
        return [self.ref(position) for position in range(count)]

    def ref(self, position: int) -> Ref:
        name, key = entries.name_of(self.batch.name, position), entries.key_of(self.batch.body, position)
        ref = Ref(kinds.JOB.name, name, key)
        ref.entry = self, position
        return ref

    def refresh(self) -> None:
        """Take in a change to the batch, or to the client's means of following it."""
        self._is_stale, self._error = True, None
        if self._waiter.is_closed:
            self._reading = None
            self._announce()
        elif self._reading is None:
            self._reading = self._waiter.tasks.spawn(self._catch_up())

    def result(self, position: int) -> asyncio.Future[Any]:
        """A future and not a task, since a caller may wait for a million."""
        future = asyncio.get_running_loop().create_future()
        self._when_settled(position, partial(self._give_result, position, future))
        return future

    def all_results(self) -> list[asyncio.Future[Any]]:
        return [self.result(position) for position in range(len(entries.ledger_of(self.batch.body).states))]

    async def settled(self, position: int) -> Tracked:
        """Raises Deleted, or whatever keeps the batch from being followed."""
        while (tracked := self.known(position)) is None:
            news = asyncio.Event()
            self._when_settled(position, news.set)
            await news.wait()
            if (tracked := self.known(position)) is None and (trouble := self._trouble(position)):
                raise trouble
        return tracked

    def known(self, position: int) -> Tracked | None:
        if self._has_ended_here(position):
            output, last = self._outputs.get(position), self._failures.get(position)
            return self.batch.stand_in(entry_jobs.as_job(self.batch.body, position, output, last=last))
        return self._jobs.get(position)

    def is_unsettled(self, position: int) -> bool:
        return not (self._has_ended_here(position) or self._jobs.get(position))

    def _has_ended_here(self, position: int) -> bool:
        """By the newest ledger, since an entry that was cancelled or discarded can still become a Job."""
        if position in self._outputs:
            return True
        body, has_failed = self.batch.body, position in self._failures
        if not ((has_failed or body["spec"].get("cancel")) and "ledger" in body.get("status", ())):
            return False
        state = entries.ledger_of(body).states[position]
        if has_failed and state == State.JOB_DISCARDED and not self._jobs.get(position):
            # Deleted from the dead set. Its handle keeps its failure, as that of a Job does.
            return entries.stop_asked(body, position) == "Delete"
        return state == (State.DISCARDED if has_failed else State.CANCELLED)

    def _trouble(self, position: int) -> Exception | None:
        if self._waiter.is_closed:
            return RuntimeError(f"the client was closed while it waited for {self.ref(position).name}")
        gone = self.batch.deleted and self._reading is None
        if gone or position in self._jobs or self._states[position : position + 1] == State.DELETED:
            return Deleted(f"Job {self.ref(position).name} was deleted before its result was read")
        if self.batch.body.get("status", {}).get("reason") == "Invalid":
            return Deleted(f"JobBatch {self.batch.name} was refused: {self.batch.body['status']['message']}")
        return self._error or self.batch.watch.error

    def _when_settled(self, position: int, call: Callable[[], None]) -> None:
        if self._error or self.batch.watch.error:
            self._waiter.watch_again(self.batch)
            self.refresh()
        if self.is_unsettled(position) and not self._trouble(position):
            self._waiting.setdefault(position, []).append(call)
        else:
            call()

    def _announce(self) -> None:
        for position in [at for at in self._waiting if not self.is_unsettled(at) or self._trouble(at)]:
            for call in self._waiting.pop(position):
                call()

    def _give_result(self, position: int, future: asyncio.Future[Any]) -> None:
        if future.done():
            return
        if position in self._outputs:
            output = self._outputs[position]
            future.set_result(output if type(output) in _PLAIN else codec.decode(values.dumps(output)))
        elif tracked := self.known(position):
            task = asyncio.create_task(self._waiter.result(tracked))
            task.add_done_callback(partial(_pass_on, future))
            future.add_done_callback(lambda _: task.cancel())
        else:
            future.set_exception(self._trouble(position) or AssertionError())

    async def _catch_up(self) -> None:
        try:
            while self._is_stale:
                self._is_stale = False
                if "ledger" in self.batch.body.get("status", {}):
                    await self._read(entries.ledger_of(self.batch.body))
        except StoreError as error:
            self._error = error
        finally:
            self._reading = None
            self._announce()

    async def _read(self, ledger: entries.EntryLedger) -> None:
        read = partial(entry_results.read, self._waiter.objects)
        for results in await gather_some(read, ledger.parts[self._parts_read :]):
            self._outputs |= results.outputs
            self._failures |= results.others
        self._parts_read, self._states = len(ledger.parts), ledger.states
        self._announce()
        await gather_some(self._follow_job, set(ledger.positions(entries.AS_JOB)) - self._jobs.keys())

    async def _follow_job(self, position: int) -> None:
        if entries.stop_asked(self.batch.body, position) == "Delete":
            self._jobs[position] = None
            return
        with self._waiter.creating(kinds.JOB) as overheard:
            job = await self._waiter.objects.get(kinds.JOB, self.ref(position).name)
            is_ours = job and entries.was_entry(job, self.batch.body, position)
            self._jobs[position] = await self._waiter.track(job, overheard) if job and is_ours else None


def _pass_on(future: asyncio.Future[Any], task: asyncio.Task[Any]) -> None:
    if task.cancelled():
        future.cancel()
    elif (error := task.exception()) and not future.done():
        future.set_exception(error)
    elif not future.done():
        future.set_result(task.result())
