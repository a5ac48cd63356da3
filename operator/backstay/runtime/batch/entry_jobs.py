"""Creates the Jobs that entries become, and passes on to them a cancel or a deletion."""

import functools
from collections.abc import Awaitable, Callable

from backstay.api import kinds, limits, names
from backstay.api.base import Object
from backstay.api.stored import entries
from backstay.api.stored.entries import State
from backstay.api.stored.fields import address_of, is_final, owner_of, uid_of
from backstay.api.stored.ledger import BatchReport, Handover
from backstay.concurrency import together
from backstay.engine.batch import jobs
from backstay.engine.batch.progress import BatchProgress
from backstay.engine.fanout import batch_job
from backstay.outputs import entry_args
from backstay.outputs.value_store import ValueLost
from backstay.ports import NotFound
from backstay.runtime.batch.job_index import JobIndex
from backstay.runtime.core.context import Context
from backstay.runtime.core.workqueue import Urgency, continue_in
from backstay.runtime.journal.records import journal_lost

# One pass creates this many, one after another. When more wait, they take their turn behind urgent work.
_AT_ONCE = 8


async def carried(context: Context, carrier: Object, positions: list[int]) -> Object:
    """What a carrier's `wire.Batch` takes from its JobBatch. Raises ValueLost."""
    if (batch := context.cache.parent(carrier)) is None or is_final(batch):
        raise ValueLost("its JobBatch has ended")
    args = await entry_args.read(context.value_store, batch)
    return {"entries_of": batch["metadata"]["name"], "items": [args[position] for position in positions]}


def is_unrecorded(context: Context, job: Object) -> bool:
    """Whether it is an entry's new Job that its batch would create again if it were deleted.

    Such a Job must not start yet, or the entry could run again after it had completed.
    """
    if (place := _place_of(context, job)) is None:
        return False
    batch, position = place
    # A discarded entry's Job first records that, which starts nothing.
    unrecorded = State.DISCARDED if "phase" in job.get("status", ()) else State.LEAVING
    return entries.ledger_of(batch).state_at(position) == unrecorded


def is_one_of_many(context: Context, job: Object) -> bool:
    """Whether it goes on from a first attempt in a batch that has many unfinished Jobs."""
    place = _place_of(context, job) if job["spec"].get("link", {}).get("handedOn") else None
    return bool(
        place and entries.ledger_of(place[0]).count(State.LEAVING + State.JOB) > limits.FEW_ENTRY_JOBS
    )


def _place_of(context: Context, job: Object) -> tuple[Object, int] | None:
    """The batch that it was an entry of, and its position there."""
    meta = job["metadata"]
    if (place := entries.split_name(meta["name"])) is None:
        return None
    batch = context.cache.get(kinds.JOB_BATCH, meta["namespace"], place[0])
    if batch is None or "deletionTimestamp" in batch["metadata"]:
        return None
    return (batch, place[1]) if entries.was_entry(job, batch, place[1]) else None


class EntryJobs:
    def __init__(self, context: Context) -> None:
        self._context = context
        self.index = JobIndex(context.cache)

    def named_in_deps(self, batch: Object) -> list[int]:
        meta = batch["metadata"]
        return self._context.dependants.entries_of(meta["namespace"], meta["name"])

    def wake_unrecorded(self, batch: Object, newer: Object | None) -> None:
        """Wake the Jobs that this version of the batch kept from starting."""
        cache, meta, ledger = self._context.cache, batch["metadata"], entries.ledger_of(batch)
        held, still_dead = ledger.among(self.index.positions(batch), State.LEAVING + State.DISCARDED), []
        if newer and "deletionTimestamp" not in newer["metadata"]:
            still_dead = entries.ledger_of(newer).among(held, State.DISCARDED)
        for position in sorted({*held} - {*still_dead}):
            if job := cache.get(kinds.JOB, meta["namespace"], entries.name_of(meta["name"], position)):
                self._context.wake(uid_of(job))

    def missing(self, batch: Object) -> list[int]:
        """The positions of the entries that need a Job, and whose name is free."""
        ledger, meta = entries.ledger_of(batch), batch["metadata"]
        wanted = ledger.positions(State.LEAVING) + entries.stopped(batch, ledger, State.DISCARDED, "Cancel")
        ended = (State.COMPLETED, State.DISCARDED)
        wanted += [at for at in self.named_in_deps(batch) if ledger.state_at(at) in ended]
        existing = self._context.cache.named(kinds.JOB, meta["namespace"])
        return [at for at in dict.fromkeys(wanted) if entries.name_of(meta["name"], at) not in existing]

    async def create_some(self, batch: Object) -> None:
        if not (positions := self.missing(batch)):
            return
        if len(positions) > _AT_ONCE:
            continue_in(Urgency.TIDYING)
        context, namespace = self._context, batch["metadata"]["namespace"]
        args, tenants = await self._args(batch), context.admission(namespace).limits.partition_labels()
        read_report = functools.cache(batch_job.read_report)
        for position in positions[:_AT_ONCE]:
            first = await self._first_attempt(batch, position, read_report)
            spawn = jobs.job_of(batch, position, args[position], first, tenants)
            await context.writer.perform(
                namespace, spawn, owner_of(batch), {names.BATCH: batch["metadata"]["name"]}
            )
        context.wake(uid_of(batch))

    async def confirm_gone(self, batch: Object) -> None:
        """An earlier leader may have created a Job that the watch has yet to bring."""
        context, meta = self._context, batch["metadata"]
        existing = context.cache.named(kinds.JOB, meta["namespace"])
        wanted = (entries.name_of(meta["name"], at) for at in entries.ledger_of(batch).positions(State.JOB))
        reads = [
            context.store.get(kinds.JOB, meta["namespace"], name) for name in wanted if name not in existing
        ]
        for job in filter(None, await together(reads)):
            context.cache.put(job)

    async def pass_on_stops(self, progress: BatchProgress) -> None:
        context, batch = self._context, progress.batch
        if not (batch["spec"].get("cancel") or batch["spec"].get("stop")):
            return
        lookup = context.cache.lookup(batch["metadata"]["namespace"])
        writes: list[Awaitable[object]] = []
        for position in progress.ledger.positions(State.LEAVING + State.JOB):
            how = entries.stop_asked(batch, position)
            if how is None or (job := progress.own_job(lookup, position)) is None:
                continue
            is_replayed = names.REQUEST in job["metadata"].get("annotations", ())
            if how == "Delete":
                writes.append(context.writer.delete(job))
            # A Job first records the attempt that its entry has had.
            elif "phase" in job.get("status", ()) and not (
                is_final(job) or job["spec"].get("cancel") or is_replayed
            ):
                writes.append(context.writer.patch(job, {}, {"cancel": True}))
        await together(writes)

    async def _args(self, batch: Object) -> list[Object]:
        """The cache keeps no args of a finished batch."""
        whole = await self._context.store.get(*address_of(batch)) if is_final(batch) else batch
        if whole is None or uid_of(whole) != uid_of(batch):
            raise NotFound(f"JobBatch {batch['metadata']['name']} is gone")
        return await entry_args.read(self._context.value_store, whole)

    async def _first_attempt(
        self, batch: Object, position: int, read_report: Callable[[str], BatchReport | None]
    ) -> Handover | None:
        ledger, namespace = entries.ledger_of(batch), batch["metadata"]["namespace"]
        for part in ledger.parts_of(position):
            text = await self._context.value_store.read(namespace, part.report)
            if (report := read_report(text)) and (first := jobs.first_attempt(report, part, position)):
                return first.model_copy(update={"is_last": ledger.states[position] == State.DISCARDED})
        if any(start <= position <= end for start, end in ledger.lost):
            return jobs.lost_attempt(str(journal_lost(namespace)), self._context.clock.now())
        return None
