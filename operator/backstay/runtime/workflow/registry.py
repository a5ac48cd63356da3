"""The runs that are in progress, and what each Job and Workflow is told by those above it."""

import asyncio
from contextlib import suppress
from weakref import WeakValueDictionary

from pydantic import ValidationError

from backstay.api import kinds, limits
from backstay.api.base import Metadata, Object
from backstay.api.problems import Invalid, parse
from backstay.api.resources.link import Link
from backstay.api.resources.workflow import WorkflowStatus
from backstay.api.stored import values
from backstay.api.stored.fields import anchor_of, is_final, parent_of, uid_of
from backstay.api.stored.journal import is_journalled
from backstay.api.stored.ledger import Ledger, SpecSnapshot
from backstay.engine.actions import Directive
from backstay.engine.batch import jobs as batch_jobs
from backstay.engine.workflow import run_status
from backstay.engine.workflow.planner import plan
from backstay.engine.workflow.run_status import WorkflowHeader
from backstay.outputs.value_store import ValueLost
from backstay.outputs.versions import NewerVersion, check_version
from backstay.runtime.core.context import Context
from backstay.runtime.journal.records import Records
from backstay.runtime.pods.pools import Pools
from backstay.runtime.workflow.live_run import LiveRun


def read_head(body: Object) -> WorkflowHeader:
    """Raises Invalid."""
    spec = body["spec"]
    link = parse(Link, spec["link"], ("spec", "link")) if "link" in spec else None
    status = parse(WorkflowStatus, body.get("status", {}), ("status",))
    metadata = Metadata.model_validate(body["metadata"])
    return WorkflowHeader(metadata, status, link, bool(spec.get("cancel")), bool(spec.get("suspend")))


class RunRegistry:
    def __init__(self, context: Context, pools: Pools, records: Records) -> None:
        self._context, self._pools, self._records = context, pools, records
        self._live: dict[str, LiveRun] = {}
        self._unread: set[str] = set()
        """The runs that have started and not finished, and are not live."""
        self._loading = WeakValueDictionary[str, asyncio.Lock]()
        self._too_new: dict[str, tuple[str, str]] = {}
        """For each run that a later Backstay wrote: its stored ledger, and the message for its status."""
        context.cache.listen(kinds.JOB, self._job_changed)
        context.cache.listen(kinds.WORKFLOW, lambda old, new: self._note_if_unread(uid_of(new or old or {})))

    def get(self, uid: str | None) -> LiveRun | None:
        return self._live.get(uid or "")

    def head(self, body: Object) -> WorkflowHeader:
        """Like `read_head`, but a live run's is parsed once for each version."""
        live = self.get(uid_of(body))
        is_same = live and live.head.metadata.resource_version == body["metadata"]["resourceVersion"]
        if live and is_same and uid_of(body) not in self._context.cache.early:
            return live.head
        return read_head(body)

    async def load(self, uid: str | None) -> LiveRun | None:
        """The run of that Workflow, if it has started and not finished, and its state can be read."""
        if uid in self._unread:
            # Unlike `open`, this is not part of the run's own pass, so the run can end at any await.
            with suppress(ValueLost, NewerVersion):
                async with self._loading.setdefault(uid, asyncio.Lock()):
                    if uid in self._unread and (body := self._context.cache.by_uid(uid)):
                        live = await self._read_back(body)
                        if uid in self._unread:
                            self.adopt(live)
        return self.get(uid)

    async def load_above(self, body: Object) -> None:
        """Read back every run that this Job or Workflow is part of, so that its directive is known."""
        for _ in range(limits.PARENT_CHAIN):
            if not self._unread or (parent := self._context.cache.parent(body)) is None:
                return
            body = parent
            if uid_of(body) in self._unread:
                await self.load(uid_of(body))

    async def open(self, body: Object) -> LiveRun:
        """Rebuild the run from its anchor, its ledger and its Jobs. Raises ValueLost, NewerVersion."""
        if live := self.get(uid := uid_of(body)):
            return live
        async with self._loading.setdefault(uid, asyncio.Lock()):
            if uid not in self._live:
                self.adopt(await self._read_back(body))
        return self._live[uid]

    async def _read_back(self, body: Object) -> LiveRun:
        await self._records.require(body)
        return await self.read(body)

    async def read(self, body: Object) -> LiveRun:
        """The run as it is stored, finished or not. Raises ValueLost, NewerVersion."""
        value_store, namespace = self._context.value_store, body["metadata"]["namespace"]
        uid, stored = uid_of(body), body["status"].get("ledger", "{}")
        if (known := self._too_new.get(uid)) and known[0] == stored:
            raise NewerVersion(known[1])
        try:
            ledger_text = await value_store.read(namespace, stored)
            check_version(values.loads(ledger_text), Ledger, "its ledger")
            ledger = Ledger.model_validate_json(ledger_text)
            source = values.loads(await value_store.read(namespace, ledger.source or anchor_of(body)))
            check_version(source, SpecSnapshot, "the spec that it started with")
            head = read_head(body)
            made = plan(SpecSnapshot.model_validate(source), secret=head.secret)
            return LiveRun(self._context, head, made, ledger)
        except NewerVersion as error:
            self.set_aside(body, error)
            raise
        except (Invalid, ValidationError, ValueError, KeyError) as error:
            raise ValueLost(f"its stored state is damaged: {values.clip(str(error), 200)}") from None

    def adopt(self, live: LiveRun) -> None:
        meta = live.head.metadata
        if meta.uid in self._live:
            return
        self._live[meta.uid] = live
        self._unread.discard(meta.uid)
        self._too_new.pop(meta.uid, None)
        self.hold_pools(live)
        # The Jobs are taken in the order in which they ended, so that the run's cause is the same failure.
        jobs = [job for job in self._context.cache.children(meta.uid) if job["kind"] == kinds.JOB.name]
        for job in sorted(jobs, key=lambda job: job.get("status", {}).get("finishedAt", "")):
            self._job_changed(None, job)

    def hold_pools(self, live: LiveRun) -> None:
        self._pools.hold(live.head.metadata.uid, live.head.metadata.namespace, live.pooled())

    def set_aside(self, body: Object, error: NewerVersion) -> None:
        """Start nothing more of this run, in any stage."""
        self.close(uid_of(body))
        self._too_new[uid_of(body)] = body.get("status", {}).get("ledger", "{}"), str(error)

    def close(self, uid: str) -> None:
        self._too_new.pop(uid, None)
        if live := self._live.pop(uid, None):
            self._pools.hold(uid, live.head.metadata.namespace, ())
            self._note_if_unread(uid)

    def apply_stop_requests(self, live: LiveRun) -> None:
        """Take in a cancel, a deletion, the deadline or a caller's order to stop."""
        body, run = self._context.cache.by_uid(live.head.metadata.uid), live.run
        if body is None or run.ledger.stage != "Forward":
            return
        live.head, now = self.head(body), self._context.clock.now()
        if stop := run_status.stop_cause(live.head, self.directive(body), live.deadline, now):
            cause = stop[1] if run.ledger.cause else run_status.with_context(stop[1], run, live.jobs)
            live.changed |= run.halt("Stop" if stop[0] == Directive.STOP else "Drain", cause)

    def directive(self, body: Object) -> Directive:
        """The strictest directive of the Jobs and Workflows that this one is part of."""
        told = Directive.GO
        for _ in range(limits.PARENT_CHAIN):
            parent = self._context.cache.parent(body)
            if parent is None and parent_of(body) is None:
                return told
            if parent is None and self._has_unreadable_parent(body):
                return max(told, Directive.PAUSE)
            if parent is None or is_final(parent):
                break
            if parent["kind"] == kinds.JOB_BATCH.name:
                return max(told, batch_jobs.directive(parent, body))
            spec, link, live = parent["spec"], body["spec"]["link"], self.get(uid_of(parent))
            # A create that timed out can land after its step or batch has been run, recorded and deleted.
            if live and link["role"] in ("step", "undo", "finally") and uid_of(body) not in live.awaited:
                break
            if link["role"] in ("undo", "finally"):
                return max(told, Directive.PAUSE) if uid_of(parent) in self._too_new else told
            if (
                spec.get("cancel")
                or "deletionTimestamp" in parent["metadata"]
                or not {"stop", "ending"}.isdisjoint(parent.get("status", {}).get("awaiting", ()))
            ):
                break
            # Until a run has been read back, nothing of it may start.
            unread = parent["kind"] == kinds.WORKFLOW.name and (not live or uid_of(body) in live.unchecked)
            own = Directive.PAUSE if spec.get("suspend") or unread else Directive.GO
            told = max(told, own, live.directive if live else told)
            body = parent
        return Directive.STOP

    def awaits(self, job: Object) -> bool:
        """Whether the parent of this final Job has yet to store the Job's result."""
        parent = self._context.cache.parent(job)
        if parent is None or is_final(parent):
            return parent is None and self._has_unreadable_parent(job)
        if parent["kind"] == kinds.JOB_BATCH.name:
            return (
                batch_jobs.span_of(parent, job) is not None and "deletionTimestamp" not in parent["metadata"]
            )
        live = self.get(uid_of(parent))
        return live is None or uid_of(job) in live.awaited

    def is_going_above(self, job: Object) -> bool:
        """Whether the run that this Job is part of has yet to end."""
        parent = self._context.cache.parent(job)
        return not is_final(parent) if parent else self._has_unreadable_parent(job)

    def _has_unreadable_parent(self, body: Object) -> bool:
        """A parent in a journal that a later Backstay wrote is not in the cache, and is not gone."""
        return is_journalled(parent_of(body)) and self._context.journals.is_too_new(
            body["metadata"]["namespace"]
        )

    def _note_if_unread(self, uid: str) -> None:
        body = self._context.cache.by_uid(uid)
        if body and uid not in self._live and not is_final(body) and anchor_of(body):
            self._unread.add(uid)
        else:
            self._unread.discard(uid)

    def _job_changed(self, old: Object | None, new: Object | None) -> None:
        job = new or old or {}
        live = self.get(parent_of(job))
        if live is None or live.head.metadata.namespace != job["metadata"]["namespace"]:
            return
        if new is None or is_final(new):
            # A failure must halt the run here, before its slot is given to another of the run's steps.
            self.apply_stop_requests(live)
        had_report_due = live.changed
        live.observe(job, gone=new is None)
        if live.changed and not had_report_due:
            self._context.wake(live.head.metadata.uid)
