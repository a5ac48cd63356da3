"""Plans the carriers of JobBatches, and takes in their results."""

from collections import deque
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from backstay.api import kinds, limits, names
from backstay.api.base import Object
from backstay.api.recent import Recent
from backstay.api.resources.job import JobPhase, JobSpec, Timing
from backstay.api.resources.queue import DEFAULT_QUEUE
from backstay.api.stored import entries, values
from backstay.api.stored.fields import is_final, owner_of, uid_of
from backstay.api.stored.ledger import BatchReport
from backstay.concurrency import together
from backstay.engine.batch import chains, jobs
from backstay.engine.batch.progress import BatchProgress
from backstay.engine.fanout import batch_job
from backstay.engine.fanout.pace import Pace
from backstay.engine.scheduling import pool_size
from backstay.engine.scheduling.limits import LimitName
from backstay.outputs.value_store import ValueLost
from backstay.runtime.batch.lines import Lines
from backstay.runtime.core.context import Context

_HANDLERS = 1_000
_NEW_AT_ONCE = 32
_SPARE = 2
# Many entries begin with this many, which are timed within a moment of their start. If they wait to start
# after this long, the pool is shown enough work to grow.
_PROBES, _PATIENCE = 2, timedelta(seconds=1)
_AMPLE = 1_000


@dataclass(slots=True)
class _Handler:
    probing_until: datetime
    pace: Pace = field(default_factory=Pace)
    timings: int = 0
    ended_soon: deque[str] = field(default_factory=lambda: deque(maxlen=_NEW_AT_ONCE))
    """The batches whose last carrier to give entries back had run only a few."""

    @property
    def is_timed(self) -> bool:
        """A handler's first calls are its slowest, so a few carriers try a middling size first."""
        return self.timings > (_PROBES + 1 if 1 < self.pace.size < _AMPLE else 0)

    def learn(self, batch: str, timing: Timing, *, gave_back: bool, waited: bool) -> None:
        """A carrier costs several writes, and gives entries back for nothing.

        So carriers do not shrink because one `waited` for a slow entry, unless that happens twice in a row.
        """
        is_few, is_second = timing.items <= limits.UNBATCHED_ITEMS, batch in self.ended_soon
        if gave_back and is_few and not is_second:
            self.ended_soon.append(batch)
        elif is_second and not is_few:
            self.ended_soon.remove(batch)
        if not waited or (is_few and is_second) or self.pace.size == 1:
            self.pace.learn(timing, gave_back=gave_back and is_few and is_second)


class Carriers:
    def __init__(self, context: Context) -> None:
        self._context = context
        self.lines = Lines(context.wake)
        self._handlers = Recent[tuple[str, str, str | None], _Handler](_HANDLERS)

    def existing(self, batch: Object) -> dict[str, Object]:
        """By number, those of its stored carriers that have been created."""
        children = self._context.cache.children(uid_of(batch))
        return {str(job["spec"]["link"]["batch"]): job for job in children if jobs.span_of(batch, job)}

    async def collect(self, progress: BatchProgress, task: JobSpec | None) -> None:
        """Take in what the carriers have stored, and take back what they will not run."""
        found = {
            number: job
            for number, job in self.existing(progress.batch).items()
            if is_final(job) or not {"output", "lastItem"}.isdisjoint(job.get("status", ()))
        }
        reports = await together(self._unread_reports(progress, job) for job in found.values())
        for (number, job), unread in zip(found.items(), reports, strict=True):
            for stored, report in unread:
                progress.take_report(stored, report, job, task, self._context.clock.now())
            gave_back, status = progress.take_back(number, job["status"]), job["status"]
            if task and "timing" in status:
                handler = self._handler(progress.batch, task)
                handler.timings += 1
                if unread or gave_back:
                    waited = not is_final(job) or any(report.earlier for _, report in unread)
                    timing = Timing.model_validate(status["timing"])
                    handler.learn(uid_of(progress.batch), timing, gave_back=gave_back, waited=waited)

    def plan(self, progress: BatchProgress, task: JobSpec, arrival: int) -> datetime | None:
        """More than can run, so that a slot which comes free does not go to less urgent work.

        Returns when to plan again, if it waits for the first timing of many entries.
        """
        batch, handler = progress.batch, self._handler(progress.batch, task)
        if chains.digest_in(batch):
            # Chains take turns link by link, in their queue.
            progress.add_carriers(1, 1)
            return None
        allowed = self._context.admission(batch["metadata"]["namespace"]).limits
        pool, queue = pool_size.Size.of(task.pool), allowed.rules(LimitName(task.queue or DEFAULT_QUEUE))
        slots = int(min(pool.max * pool.slots, queue.concurrency))
        tenants = [batch["metadata"].get("labels", {}).get(key) for key in allowed.partition_labels()]
        line = batch["metadata"]["namespace"], names.digest(values.canonical(batch["spec"]["task"]), *tenants)
        is_patient = self._context.clock.now() < handler.probing_until
        is_probing = (
            not handler.is_timed
            and progress.waiting > limits.UNBATCHED_ITEMS
            and (is_patient or not any(map(_waits_to_start, self.existing(batch).values())))
        )
        window = _PROBES if is_probing else slots + max(slots * handler.is_timed, _SPARE)
        room = self.lines.room(line, uid_of(batch), arrival, window)
        # Carriers of quick entries soon write again, so many at once would hold up other work's writes.
        at_once = min(max(slots // 4, _PROBES), _NEW_AT_ONCE) if handler.pace.size > 1 else _NEW_AT_ONCE
        progress.add_carriers(min(room - len(progress.carriers), at_once), handler.pace.size)
        self.lines.note(line, uid_of(batch), arrival, len(progress.carriers), waits=progress.waiting > 0)
        return handler.probing_until if is_probing and is_patient else None

    async def create_missing(self, batch: Object) -> None:
        meta, existing = batch["metadata"], self.existing(batch)
        await together(
            self._context.writer.perform(
                meta["namespace"], jobs.carrier(batch, number), owner_of(batch), {names.BATCH: meta["name"]}
            )
            for number in batch.get("status", {}).get("carriers", ())
            if not (number in existing or self._is_taken(batch, number))
        )

    def _is_taken(self, batch: Object, number: str) -> bool:
        name = entries.carrier_name(batch, number)
        return self._context.cache.get(kinds.JOB, batch["metadata"]["namespace"], name) is not None

    async def _unread_reports(self, progress: BatchProgress, job: Object) -> list[tuple[str, BatchReport]]:
        """Oldest first. The entries of a report that is lost run again."""
        found, stored = [], job["status"].get("output")
        while stored and not progress.has_report(stored):
            try:
                text = await self._context.value_store.read(job["metadata"]["namespace"], stored)
            except ValueLost:
                break
            report = batch_job.read_report(text)
            assert report is not None
            found += [(stored, report)] if report.finished() else []
            stored = report.earlier
        return found[::-1]

    def _handler(self, batch: Object, task: JobSpec) -> _Handler:
        key = batch["metadata"]["namespace"], pool_size.identity(task), task.handler
        known = self._handlers.get(key) or _Handler(self._context.clock.now() + _PATIENCE)
        self._handlers.put(key, known)
        return known


def _waits_to_start(carrier: Object) -> bool:
    return carrier.get("status", {}).get("phase") in (JobPhase.SCHEDULED, JobPhase.AVAILABLE)
