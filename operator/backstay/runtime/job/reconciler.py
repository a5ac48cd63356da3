"""The Job reconciler: gathers the facts, asks the engine, and does what it says."""

from datetime import datetime, timedelta

from backstay.api import kinds, limits, names
from backstay.api.base import Metadata, Object
from backstay.api.problems import Invalid, parse
from backstay.api.resources.job import FINAL_JOB_PHASES, Job, JobPhase, JobSpec, JobStatus
from backstay.api.resources.status import Reason
from backstay.api.stored import bucket_keys
from backstay.api.stored.entries import is_carrier
from backstay.api.stored.fields import parent_of, uid_of, version_of
from backstay.api.stored.journal import is_journalled
from backstay.concurrency import together
from backstay.engine import journalling
from backstay.engine.actions import BeginChain, Directive
from backstay.engine.batch import chains
from backstay.engine.fanout import batches
from backstay.engine.job import decide as engine
from backstay.engine.job.decision import CacheLookup, Decision, Facts, ValueNeeded
from backstay.engine.process import Process
from backstay.engine.requests import is_at_rest
from backstay.engine.scheduling.limits import limit_names
from backstay.engine.scheduling.slots import Grant
from backstay.outputs.value_store import ValueLost
from backstay.ports import LONGEST_REQUEST, Refused
from backstay.runtime.batch import chain_stops
from backstay.runtime.batch.entry_jobs import is_one_of_many, is_unrecorded
from backstay.runtime.core.context import Context, value_labels
from backstay.runtime.core.workqueue import Urgency, continue_in
from backstay.runtime.job.parsed import ParsedJobs
from backstay.runtime.job.running_attempts import RunningAttempts
from backstay.runtime.job.step_cache import CacheAccess
from backstay.runtime.object_store.artifacts import ArtifactCalls
from backstay.runtime.pods.create import PodCreator
from backstay.runtime.pods.pools import Pools
from backstay.runtime.pods.refusals import wait_reason
from backstay.runtime.workflow.live_run import LiveRun
from backstay.runtime.workflow.registry import RunRegistry

_NO_STATUS = JobStatus()
_WAITING = (JobPhase.SCHEDULED, JobPhase.AVAILABLE)
# Nothing waits for a step's finalizer to be removed, so that write is put off until a short run has ended.
_RELEASE_AFTER = timedelta(seconds=30)


def _read(jobs: ParsedJobs, body: Object) -> tuple[Job, tuple[Reason, str] | None]:
    """The Job; or, if it cannot be read, as much of it as is needed to say so."""
    try:
        return jobs.get(body), None
    except Invalid as error:
        try:
            status = parse(JobStatus, body.get("status", {}))
        except Invalid:
            status = JobStatus(ran=True, may_have_effects=True)
        job = Job(metadata=Metadata.model_validate(body["metadata"]), spec=JobSpec(), status=status)
        return job, (Reason.INVALID, error.one_line)


def _inline_limit(job: Job, run: LiveRun | None) -> int:
    """A step's output goes into its run's ledger, and an item's into a page."""
    if not is_journalled(job.metadata.uid):
        return 0
    is_step = run and job.spec.link and job.spec.link.batch is None
    return journalling.inline_limit(len(run.run.plan.nodes) if run and is_step else 1)


class Jobs:
    def __init__(
        self,
        context: Context,
        runs: RunRegistry,
        attempts: RunningAttempts,
        pod_creator: PodCreator,
        pools: Pools,
        artifacts: ArtifactCalls,
    ) -> None:
        self._context, self._runs, self._attempts = context, runs, attempts
        self._pod_creator, self._pools, self._artifacts = pod_creator, pools, artifacts
        self._step_cache = CacheAccess(context)
        # The namespace of each deleted Job, by UID, until its attempt has stopped.
        self._gone: dict[str, str] = {}
        self._writing: set[str] = set()
        """The Jobs whose status is being written. `_write_status` wakes them, if there is a need."""
        context.reconcilers[kinds.JOB.name] = self.reconcile
        context.cache.listen(kinds.JOB, self._changed)
        context.processes.listeners.append(self._process_changed)

    def _changed(self, old: Object | None, new: Object | None) -> None:
        if old and not new:
            self._gone[uid_of(old)] = old["metadata"]["namespace"]
        if (uid := uid_of(new or old or {})) not in self._writing:
            self._context.wake_job(uid)

    def _process_changed(self, process: Process) -> None:
        if (uid := process.tag.job) and not self._context.cache.by_uid(uid):
            self._gone[uid] = process.namespace
            self._context.wake_job(uid)

    async def reconcile(self, uid: str) -> datetime | None:
        context = self._context
        if body := context.cache.by_uid(uid):
            await self._runs.load_above(body)
        if (body := context.cache.by_uid(uid)) is None:
            await self._after_deletion(uid)
            return None
        self._gone.pop(uid, None)
        if is_at_rest(body):
            self._release_slot(uid, body["metadata"]["namespace"])
            return await self._release_finalizer(body)
        if is_unrecorded(context, body):
            return None
        job, fault = _read(context.parsed_jobs, body)
        facts = await self._facts(body, job)
        if facts.report and facts.report.get("reached", 0) > limits.UNBATCHED_ITEMS and is_carrier(body):
            continue_in(Urgency.BULK)
        facts.fault = fault
        decision = await self._decide(job, facts)
        try:
            body = await self._store(body, decision)
        except Refused as error:
            decision = await self._refused(body, decision, error)
        return await self._follow_up(body, decision)

    async def _facts(self, body: Object, job: Job) -> Facts:
        context, namespace, uid = self._context, job.metadata.namespace, job.metadata.uid
        running = job.status and job.status.attempt
        pending = await self._pod_creator.pending(uid, running.pod) if running else None
        process = context.processes.get(namespace, running.pod) if running else None
        failed = process and process.state == "Ended" and process.exit_code and not process.deleted_by
        log = (
            await context.launcher.log_tail(namespace, process.name)
            if process and failed and not process.tag.pool
            else ""
        )
        live, attempt = self._runs.get(parent_of(body)), self._attempts.of_job(uid)
        if failed and attempt and attempt.lacks_outputs:
            log += f"\n{attempt.lacks_outputs}"
        if attempt and attempt.handler and context.journals.has_stalled(namespace, attempt.known_since):
            # The gateway has been holding back its orders and its inputs.
            self._attempts.restart_deadlines(attempt)
        in_doubt_until = pending.in_doubt_until if pending else None
        if attempt and not (attempt.pooled or pending or process):
            # An earlier operator began the attempt, and its request for the pod may still be under way.
            in_doubt_until = attempt.known_since + LONGEST_REQUEST
        arrival, created = context.cache.arrival(body)
        has_chains = context.settings.journal and context.settings.batches_automatically
        return Facts(
            now=context.clock.now(),
            admission=context.admission(namespace),
            serial_keys=context.serial_keys,
            unique_keys=context.unique_keys,
            lookup=context.cache.lookup(namespace),
            definitions=live.definitions if live else context.cache.definitions(namespace),
            plans=context.plans,
            arrival=arrival,
            created=created,
            directive=self._runs.directive(body),
            images=context.settings.require_images,
            grace=context.settings.missing_grace,
            process=process,
            ended_at=context.processes.ended_at(process) if process else None,
            unlaunched=pending is not None,
            refusal=pending.problem if pending else None,
            in_doubt_until=in_doubt_until,
            known_since=attempt.known_since if attempt else None,
            taken_at=attempt.taken_at if attempt else None,
            bucket_folder=bucket_keys.outputs(context.cache.lineage(body)[0]) if context.bucket else None,
            inline_limit=_inline_limit(job, live),
            may_chain=bool(has_chains or chains.batch_of(body)) and (attempt is None or attempt.runs_entries),
            moves_artifacts=bool(attempt and attempt.moves_artifacts),
            bucket_wait=attempt.bucket_wait if attempt else None,
            report=attempt.report if attempt else None,
            interim=attempt.interim if attempt else None,
            progress=attempt.progress if attempt else None,
            log=log,
            early_answer=live.early_answer(body) if live else None,
        )

    async def _decide(self, job: Job, facts: Facts) -> Decision:
        while True:
            try:
                return engine.decide(job, facts)
            except CacheLookup as wanted:
                facts.cached[wanted.entry_id] = await self._step_cache.look_up(job.metadata.namespace, wanted)
            except ValueNeeded as needed:
                try:
                    facts.values[needed.stored] = await self._context.value_store.read(
                        job.metadata.namespace, needed.stored
                    )
                except ValueLost as error:
                    facts.fault = (Reason.STATE_LOST, str(error))

    async def _store(self, body: Object, decision: Decision) -> Object:
        context, meta, status = self._context, decision.job.metadata, decision.status
        before = decision.job.status or _NO_STATUS
        is_changed = status != before
        if decision.pool:
            self._pools.needed(meta.namespace, decision.pool, decision.task)
        if not before.attempt:
            self._settle_slot(decision)
        if (
            status.phase in _WAITING
            and not is_journalled(meta.uid)
            and is_changed
            and not (before.attempt or decision.before or status.request != before.request)
        ):
            context.queue.add_at(self.reconcile, meta.uid, decision.wake)
            continue_in(Urgency.WAITING)
        if is_changed and is_one_of_many(context, body):
            context.queue.add_at(self.reconcile, meta.uid, decision.wake)
            # A pass that holds a slot must not wait behind all those that hold none.
            continue_in(Urgency.BULK if status.attempt or before.attempt else Urgency.TIDYING)
        if status.attempt and status.launches != before.launches and not status.attempt.pool:
            self._pod_creator.add(meta.uid, meta.namespace, status.attempt.pod)
        resumes = status.awaiting and status.awaiting.request and not before.holds_key
        if status.holds_key and (resumes or (status.attempt and not before.attempt)):
            # If it were deleted while no operator runs, nothing would say that its attempt holds the key.
            body = await context.writer.finalizer(body, names.RESULT_FINALIZER, wanted=True)
        if decision.before:
            labels = value_labels(body)
            await together(
                chain_stops.create_batch(context, body, action.body)
                if isinstance(action, BeginChain)
                else context.writer.perform(meta.namespace, action, decision.output_owner, labels)
                for action in decision.before
            )
        await self._artifacts.accept(body, before, status)
        await self._step_cache.update(decision)
        if is_changed:
            body = await self._write_status(body, decision)
        if not status.attempt:
            self._pod_creator.forget(meta.uid)
        if before.attempt:
            self._settle_slot(decision)
        return body

    async def _write_status(self, body: Object, decision: Decision) -> Object:
        """The Job gets another pass, unless nothing follows from this write and no other came with it."""
        context, uid, handled = self._context, uid_of(body), version_of(body)
        self._writing.add(uid)
        try:
            body = await context.writer.status(body, decision.status.dump())
            context.parsed_jobs.note_status(body, decision.job, decision.status)
            if is_at_rest(body) or (decision.only_waits and not self._has_lost_runner(decision)):
                handled = version_of(body)
            return body
        finally:
            self._writing.remove(uid)
            if (newest := context.cache.by_uid(uid)) is None or version_of(newest) != handled:
                context.wake_job(uid)

    def _has_lost_runner(self, decision: Decision) -> bool:
        """Until an attempt is stored, a change to its pod does not wake its Job."""
        attempt = decision.status.attempt
        return attempt is not None and not decision.facts.admission.is_ready(attempt.pool or "", attempt.pod)

    def _settle_slot(self, decision: Decision) -> None:
        meta, status = decision.job.metadata, decision.status
        if not status.attempt:
            # A start that got no answer may yet prove stored. Without its slot it must get no pod. A Job that
            # is stopping gets none anyway, and its pending pod shows that there is nothing to undo.
            if decision.facts.directive < Directive.DRAIN:
                self._pod_creator.forget(meta.uid)
            if status.phase != JobPhase.AVAILABLE:
                self._context.admission(meta.namespace).release(meta.uid, decision.facts.now)
        self._context.admit(meta.namespace)

    def _release_slot(self, uid: str, namespace: str) -> None:
        self._pod_creator.forget(uid)
        self._context.admission(namespace).release(uid, self._context.clock.now())
        self._context.admit(namespace)

    async def _refused(self, body: Object, decision: Decision, error: Refused) -> Decision:
        """Something that the decision needs cannot be stored: give up, or say so while that may pass."""
        job, facts = decision.job, decision.facts
        if decision.before and error.cause in ("Terminating", "Invalid"):
            facts.fault = (
                Reason.NAMESPACE_TERMINATING if error.cause == "Terminating" else Reason.WRITE_REFUSED,
                str(error),
            )
            decision = await self._decide(job, facts)
            await self._store(body, decision)
            return decision
        if (
            (decision.before or error.cause == "Bucket")
            and job.status
            and job.status.reason != wait_reason(error)
        ):
            await self._context.writer.status(
                body, {**body["status"], "reason": wait_reason(error), "message": str(error)}
            )
        raise error

    async def _follow_up(self, body: Object, decision: Decision) -> datetime | None:
        """What comes after the status is stored. Returns when to look again."""
        context, meta, status = self._context, decision.job.metadata, decision.status
        attempt, wake = self._attempts.of_job(meta.uid), decision.wake
        if attempt and not attempt.handler and (pod := decision.facts.process) and pod.started_at:
            self._attempts.started(attempt)
        if decision.order == "Launch":
            again = await self._pod_creator.launch(body, decision)
            wake = min(filter(None, (wake, again)), default=None)
        elif decision.order == "Collect" and attempt and not attempt.collect:
            attempt.collect = True
            self._attempts.changed(attempt)
        elif (
            decision.order == "Stop"
            and (process := decision.facts.process)
            and not (process.tag.pool or process.deleted_by)
        ):
            await context.launcher.stop(process.namespace, process.name)
        if status.awaiting:
            for below in context.cache.children(meta.uid):
                context.wake_child(below)
        if (labels := decision.task.labels) and not labels.items() <= meta.labels.items():
            context.queue.add_at(self.reconcile, meta.uid, wake)
            body = await context.writer.patch(body, {"labels": labels})
        if decision.obsolete:
            context.queue.add_at(self.reconcile, meta.uid, wake)
            await context.value_store.delete(meta.namespace, decision.obsolete)
        if status.phase in FINAL_JOB_PHASES:
            return await self._release_finalizer(body)
        return wake

    async def _release_finalizer(self, body: Object) -> datetime | None:
        """Remove the finalizer once the Job's result is recorded, and delete the Job if it is a fan-out's.

        Returns when to look again.
        """
        context, meta, status = self._context, body["metadata"], body["status"]
        folded = "batch" in body["spec"].get("link", {}) and not batches.is_resumable(body)
        if not (folded or names.RESULT_FINALIZER in meta.get("finalizers", ())) or self._runs.awaits(body):
            return None
        if "finishedAt" in status and self._runs.get(parent_of(body)) and not folded:
            due = datetime.fromisoformat(status["finishedAt"]) + _RELEASE_AFTER
            if due > context.clock.now() and "deletionTimestamp" not in meta:
                return due
        if not is_journalled(meta["uid"]):
            continue_in(Urgency.TIDYING)
        await context.writer.finalizer(body, names.RESULT_FINALIZER, wanted=False)
        if folded:
            group = context.cache.get(kinds.WORKFLOW, meta["namespace"], status.get("group", ""))
            if group and status["group"] not in status.get("undoable", ()):
                await context.writer.delete(group)
            await context.writer.delete(body)
        return None

    async def _after_deletion(self, uid: str) -> None:
        """The Job is gone. Its slot and its key are free only once its attempt has stopped."""
        context = self._context
        if (namespace := self._gone.get(uid)) is None:
            return
        attempt = self._attempts.of_job(uid)
        runner = context.processes.get(namespace, attempt.pod) if attempt and attempt.pooled else None
        running = [process for process in context.processes.of_job_or_pool(namespace, uid) if process.alive]
        for process in running:
            grant = Grant(limit_names(process.tag.queue or "", process.tag.tenant))
            context.admission(namespace).hold(uid, grant, context.clock.now())
            if not process.deleted_by:
                await context.launcher.stop(namespace, process.name)
        if running or (attempt and not attempt.report and runner and runner.alive):
            return
        if attempt:
            self._attempts.drop(attempt)
        del self._gone[uid]
        context.release_keys(uid)
        self._release_slot(uid, namespace)
