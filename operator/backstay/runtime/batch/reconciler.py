"""The JobBatch reconciler. A pass stores what it decides, and then creates the Jobs that the status names."""

from datetime import datetime

from backstay.api import kinds, limits, names
from backstay.api.base import Metadata, Object
from backstay.api.problems import Invalid, parse
from backstay.api.resources.job import JobSpec
from backstay.api.resources.job_batch import JobBatch, JobBatchStatus, count_entries
from backstay.api.resources.queue import DEFAULT_QUEUE
from backstay.api.resources.status import Reason
from backstay.api.stored import entries, values
from backstay.api.stored.fields import is_final, label, uid_of
from backstay.engine import conditions, journalling
from backstay.engine.batch import jobs, waits
from backstay.engine.batch.progress import BatchProgress
from backstay.engine.task.definitions import Missing
from backstay.engine.task.resolve import resolve
from backstay.outputs import entry_args
from backstay.outputs.value_store import ValueLost
from backstay.ports import Refused
from backstay.runtime.batch import chain_stops, family
from backstay.runtime.batch.carriers import Carriers
from backstay.runtime.batch.entry_jobs import EntryJobs
from backstay.runtime.batch.write_pace import WritePace
from backstay.runtime.core.context import Context
from backstay.runtime.core.workqueue import Urgency, continue_in
from backstay.runtime.pods.refusals import wait_reason


def _what_matters(job: Object) -> tuple[object, ...]:
    return "phase" in job.get("status", ()), is_final(job), job["spec"].get("deps")


class Batches:
    def __init__(self, context: Context) -> None:
        self._context, self._carriers, self._entry_jobs = context, Carriers(context), EntryJobs(context)
        self._pace = WritePace(context)
        self._troubles: dict[str, tuple[Reason, str]] = {}
        """Why the Jobs of a batch cannot be created."""
        context.reconcilers[kinds.JOB_BATCH.name] = self.reconcile
        context.cache.listen(kinds.JOB_BATCH, self._changed)
        context.cache.listen(kinds.JOB, self._job_changed)
        context.cache.listen((kinds.WORKER, kinds.QUEUE), self._definition_changed)

    def _changed(self, old: Object | None, new: Object | None) -> None:
        context, uid = self._context, uid_of(new or old or {})
        context.wake(uid)
        if old and "ledger" in old.get("status", ()):
            self._entry_jobs.wake_unrecorded(old, new)
        if new is None or is_final(new):
            self._carriers.lines.leave(uid)
            self._pace.forget(uid)
            self._troubles.pop(uid, None)
        for carrier in context.cache.children(uid):
            if not (old and new) or is_final(carrier) or jobs.directive(new, carrier):
                context.wake(uid_of(carrier))

    def _job_changed(self, old: Object | None, new: Object | None) -> None:
        """A batch hears of a Job that has the name of one of its entries, or names one in `deps`."""
        if old and new and _what_matters(old) == _what_matters(new):
            return
        job = new or old or {}
        for name in (job["metadata"]["name"], *(job["spec"].get("deps") or ())):
            place = entries.split_name(name)
            if batch := place and self._context.cache.get(
                kinds.JOB_BATCH, job["metadata"]["namespace"], place[0]
            ):
                self._context.wake(uid_of(batch))

    def _definition_changed(self, old: Object | None, new: Object | None) -> None:
        if not (old and new and old.get("spec") == new.get("spec")):
            namespace = (new or old or {})["metadata"]["namespace"]
            for batch in self._context.cache.named(kinds.JOB_BATCH, namespace).values():
                if not is_final(batch):
                    self._context.wake(uid_of(batch))

    async def reconcile(self, uid: str) -> datetime | None:
        context = self._context
        if (batch := context.cache.by_uid(uid)) is None or "deletionTimestamp" in batch["metadata"]:
            return None
        if len(entries.ledger_of(batch).states) > limits.FEW_ENTRIES:
            continue_in(Urgency.BULK)
        status = parse(JobBatchStatus, batch.get("status", {}))
        if not status.ledger:
            if (given_up := self._upload_deadline(batch)) and given_up > context.clock.now():
                return given_up
            if status.finished_at or not await self._is_valid(batch, status):
                return None
            batch = await self._pace.without_large_args(batch)
        try:
            if (wake := self._pace.next_write(uid)) is None:
                batch, wake = await self._advance(batch, status)
        except Refused:
            self._carriers.lines.leave(uid)  # The batches behind it must not wait for it.
            raise
        context.queue.add_at(self.reconcile, uid, wake)
        try:
            await self._carriers.create_missing(batch)
            await self._entry_jobs.create_some(batch)
        except Refused as error:
            self._note_trouble(uid, (wait_reason(error), str(error)))
            raise
        except ValueLost as error:
            self._note_trouble(uid, (Reason.STATE_LOST, f"{error}: delete the batch"))
        else:
            self._note_trouble(uid, None)
        return wake

    def _note_trouble(self, uid: str, trouble: tuple[Reason, str] | None) -> None:
        if (self._troubles.pop(uid, None) is None) != (trouble is None):
            self._context.wake(uid)
        if trouble:
            self._troubles[uid] = trouble

    async def _is_valid(self, batch: Object, status: JobBatchStatus) -> bool:
        """If it is not, it fails with none of its entries run."""
        if problem := await self._problem(batch):
            status.phase, status.finished_at = "Failed", self._context.clock.now()
            status.reason, status.message = Reason.INVALID, problem
            status.ledger = entries.EntryLedger(states="").text()
            await self._context.writer.status(batch, self._stamped(batch, status))
            return False
        return True

    def _upload_deadline(self, batch: Object) -> datetime | None:
        if names.UPLOADING not in batch["metadata"].get("annotations", ()):
            return None
        return self._context.cache.arrival(batch)[1] + self._context.settings.upload_timeout

    async def _problem(self, batch: Object) -> str | None:
        if self._upload_deadline(batch):
            return "its client did not finish uploading its args, so it has no entries"
        try:
            parse(JobBatch, batch)
            if values.is_reference(batch["spec"].get("argsJson", "")):
                count = count_entries(await entry_args.stored_text(self._context.value_store, batch))
                if count != len(entries.ledger_of(batch).states):
                    return f"it has {count} entries, and its annotation {names.ENTRIES} must say so"
        except Invalid as error:
            return error.one_line
        except (ValueError, ValueLost) as error:
            return f"spec.argsJson: {error}"
        return None

    async def _advance(self, batch: Object, status: JobBatchStatus) -> tuple[Object, datetime | None]:
        """Returns the batch as it is stored, and when to look again."""
        context, uid, now = self._context, uid_of(batch), self._context.clock.now()
        progress, lookup = BatchProgress(batch), context.cache.lookup(batch["metadata"]["namespace"])
        task, problem = self._task(batch)
        arrival, created = context.cache.arrival(batch)
        status.arrival = status.arrival or arrival
        if task and not status.queue:
            status.due_at = waits.due_at(task, created)
        family.note_loss(context, progress, status)
        await self._carriers.collect(progress, task)
        await self._entry_jobs.pass_on_stops(progress)
        await self._entry_jobs.confirm_gone(batch)
        progress.follow_jobs(lookup, self._entry_jobs.index.positions(batch))
        await chain_stops.pass_on_cancel(context, batch)
        progress.take_stops(self._entry_jobs.named_in_deps(batch))
        missing = problem if isinstance(problem, Missing) else None
        carried = (
            task if task and context.settings.batches_automatically and jobs.can_be_carried(task) else None
        )
        grace_ends = created + context.settings.missing_grace
        # An entry that is to be a Job waits for its time as one.
        wait = waits.before_start(status, missing, grace_ends, now) if carried or missing else None
        wake = None
        if carried and not wait:
            wake = self._carriers.plan(progress, carried, status.arrival)
            await family.open_for_first_carriers(context, progress, status)
        else:
            self._carriers.lines.leave(uid)
        if not (carried or wait):
            progress.make_jobs()
        if not status.finished_at:
            status.queue = (task.queue or DEFAULT_QUEUE) if task else status.queue
            status.reason, status.message = self._reason(progress, wait)
        progress.fill(status, now)
        wake = wait.until if wait and progress.waiting else wake
        if (stamped := self._stamped(batch, status)) != batch.get("status") or uid in context.cache.early:
            is_urgent = progress.must_store or status.finished_at
            is_early = progress.must_store and journalling.can_batch_be_early(batch, progress.ledger)
            if (is_early or not is_urgent) and (due := self._pace.next_write(uid, only_progress=True)):
                batch = await context.writer.early_status(batch, stamped) if is_early else batch
                return batch, min(due, wake or due)
            if not (is_urgent or status.started_at):
                context.queue.add_at(self.reconcile, uid, wake)
                continue_in(Urgency.WAITING)
            batch = await self._pace.write(batch, stamped)
        labels = {**((task and task.labels) or {}), names.BATCH: batch["metadata"]["name"]}
        if any(label(batch, key) != value for key, value in labels.items()):
            batch = await context.writer.patch(batch, {"labels": labels})
        return batch, wake

    def _task(self, batch: Object) -> tuple[JobSpec | None, Invalid | None]:
        """The task with its worker's defaults, or what is wrong with it."""
        definitions = self._context.cache.definitions(batch["metadata"]["namespace"])
        try:
            written = parse(JobSpec, {**batch["spec"]["task"], "link": None})
            return resolve(written, definitions, images=self._context.settings.require_images), None
        except Invalid as error:
            return None, error

    def _reason(self, progress: BatchProgress, wait: waits.Wait | None) -> tuple[str | None, str | None]:
        batch = progress.batch
        if trouble := self._troubles.get(uid_of(batch)):
            return trouble
        lookup = self._context.cache.lookup(batch["metadata"]["namespace"])
        return waits.reason(progress, wait, [*self._carriers.existing(batch).values()], lookup)

    def _stamped(self, batch: Object, status: JobBatchStatus) -> Object:
        metadata = Metadata.model_validate(batch["metadata"])
        conditions.stamp(status, metadata, self._context.clock.now())
        return status.dump()
