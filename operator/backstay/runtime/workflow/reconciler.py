"""The Workflow reconciler: answers requests, moves the run on, and stores its status and ledger."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta

from backstay.api import kinds, limits, names
from backstay.api.base import Metadata, Object
from backstay.api.problems import Invalid
from backstay.api.resources.request import Receipt
from backstay.api.resources.status import Condition, Reason
from backstay.api.resources.workflow import WorkflowPhase, WorkflowStatus
from backstay.api.stored import values
from backstay.api.stored.fields import anchor_of, is_final, uid_of
from backstay.api.stored.journal import is_journalled
from backstay.engine import conditions, journalling, requests
from backstay.engine.actions import Directive
from backstay.engine.requests import is_at_rest
from backstay.engine.workflow import new_settings, run_status
from backstay.engine.workflow.run_status import WorkflowHeader
from backstay.outputs.value_store import ValueLost
from backstay.outputs.versions import NewerVersion
from backstay.ports import Refused
from backstay.runtime.core.context import Context
from backstay.runtime.pods.refusals import wait_reason
from backstay.runtime.workflow.anchors import Anchors, anchor_reference
from backstay.runtime.workflow.kept_outputs import write_outputs
from backstay.runtime.workflow.live_run import LiveRun
from backstay.runtime.workflow.registry import RunRegistry, read_head
from backstay.runtime.workflow.run_requests import WorkflowRequests
from backstay.runtime.workflow.start import WorkflowStarter, take_turn

_INLINE_LEDGER = 32 * limits.KIB
# A run starts no step while its status is written. So the next write waits this many times as long as the
# last one took.
_REST, _LONGEST_REST = 20, timedelta(seconds=10)
# While work waits for the operator, a write that only shows progress waits up to this many intervals.
_INTERVALS_WHILE_BEHIND = 60


@dataclass(slots=True)
class _Stored:
    """What is known to be in a live run's status."""

    at: datetime
    took: timedelta = timedelta()
    directive: Directive = Directive.GO
    receipt: Receipt | None = None
    key_wait: str | None = None
    """Why it cannot have its serial key back yet."""


class Workflows:
    def __init__(self, context: Context, runs: RunRegistry) -> None:
        self._context, self._runs = context, runs
        self._anchors = Anchors(context)
        self._starter = WorkflowStarter(context, runs, self._anchors)
        self._requests = WorkflowRequests(context, runs, self._starter)
        self._stored: dict[str, _Stored] = {}
        self._gone: dict[str, Object] = {}
        context.reconcilers[kinds.WORKFLOW.name] = self.reconcile
        context.cache.listen(kinds.WORKFLOW, self._changed)

    def _changed(self, old: Object | None, new: Object | None) -> None:
        if old and not new:
            self._gone[uid_of(old)] = old
        self._context.queue.add(self.reconcile, uid_of(new or old or {}))

    async def reconcile(self, uid: str) -> datetime | None:
        if body := self._context.cache.by_uid(uid):
            await self._runs.load_above(body)
        if (body := self._context.cache.by_uid(uid)) is None:
            await self._removed(uid)
            return None
        if is_at_rest(body) and not self._runs.get(uid):
            return await self._anchors.hand_over(body)
        try:
            # A later Backstay may also have added fields to the status, so its ledger is read first.
            if anchor_of(body) and not is_final(body):
                await self._runs.open(body)
                if (current := self._context.cache.by_uid(uid)) is None:
                    return None
                body = current
            head = self._runs.head(body)
            is_relayed = self._requests.relay.is_waiting(uid)
            request = None if is_relayed else requests.pending(head.metadata, head.status.request)
            if head.status.anchor and (not head.status.finished_at or request or self._runs.get(uid)):
                return await self._drive(body, head, await self._runs.open(body))
            status = head.status.model_copy()
            if not status.anchor:
                if request:
                    status.request = await self._requests.before_start(body, head, status, request)
                if not status.finished_at:
                    return await self._starter.begin(body, head, status)
            conditions.stamp(status, head.metadata, self._context.clock.now())
            if status != head.status:
                body = await self._context.writer.status(body, status.dump())
        except NewerVersion as error:
            await self._leave_untouched(self._context.cache.by_uid(uid) or body, error)
            return None
        except (Invalid, ValueLost) as error:
            body = await self._lost(body, error)
        return await self._anchors.hand_over(body)

    async def _drive(self, body: Object, head: WorkflowHeader, live: LiveRun) -> datetime | None:
        context, uid = self._context, head.metadata.uid
        if uid not in self._stored and not (head.status.ledger or context.cache.children(uid)):
            # If its start landed after a takeover, two statuses claim the key. This run has not used it yet.
            context.serial_keys.give_way(uid)
        stored = self._stored.setdefault(
            uid, _Stored(context.clock.now(), live.start_took, receipt=head.status.request)
        )
        live.head = head
        if request := requests.pending(head.metadata, stored.receipt):
            stored.receipt = await self._requests.carry_out(body, live, request) or stored.receipt
        self._runs.apply_stop_requests(live)
        directive = max(self._runs.directive(body), Directive.PAUSE if head.suspend else Directive.GO)
        paused = directive == Directive.PAUSE
        self._broadcast(live, stored, max(directive, live.directive))
        live.must_store |= stored.receipt != head.status.request
        ask_again = self._regain_key(live, stored)
        refused = None
        try:
            more = not (live.must_store or stored.key_wait) and await live.advance(paused=paused)
        except Refused as error:
            more, refused, live.changed = False, error, True
        edited = head.status.observed_generation != head.metadata.generation
        put_off = context.queue.is_behind and not (edited or refused)
        due = self._report_due(stored, put_off=put_off)
        done = live.run.ledger.stage == "Done"
        urgent = live.must_store or done or (not more and live.course != live.stored_course)
        live.changed |= edited or head.status.reason == Reason.NEWER_VERSION or uid in context.cache.early
        is_due = live.changed and due <= context.clock.now()
        if urgent or is_due:
            await self._flush(live, stored, paused=paused, report=is_due)
            more = True
        if refused:
            raise refused
        if more:
            context.queue.add(self.reconcile, uid)
        elif put_off and live.changed:
            context.queue.add_when_caught_up(self.reconcile, uid)
        can_expire = live.run.ledger.stage == "Forward" and live.run.ledger.halt != "Stop"
        return min(
            filter(None, (due if live.changed else None, ask_again, live.deadline if can_expire else None)),
            default=None,
        )

    def _regain_key(self, live: LiveRun, stored: _Stored) -> datetime | None:
        """A finished run that is undone takes its serial key again first. Returns when to ask again."""
        status, stored.key_wait = live.head.status, None
        holds_key = status.holds_key and self._context.serial_keys.is_holder(live.head.metadata.uid)
        if not status.serial_key or holds_key or status.finished_at:
            return None
        turn = take_turn(self._context, live.head, status)
        if turn.outcome == "Granted":
            live.must_store = True
            return None
        stored.key_wait = turn.message
        live.changed |= status.message != turn.message
        return self._context.clock.now() + turn.ask_again_in if turn.ask_again_in else None

    def _report_due(self, stored: _Stored, *, put_off: bool) -> datetime:
        intervals = _INTERVALS_WHILE_BEHIND if put_off else 1
        rest = min(stored.took * _REST, _LONGEST_REST)
        return stored.at + max(self._context.settings.flush_interval * intervals, rest)

    def _broadcast(self, live: LiveRun, stored: _Stored, directive: Directive) -> None:
        if directive != stored.directive:
            stored.directive, live.changed = directive, True
            for job in self._context.cache.children(live.head.metadata.uid):
                if not is_final(job):
                    self._context.wake(uid_of(job))

    async def _flush(self, live: LiveRun, stored: _Stored, *, paused: bool, report: bool) -> None:
        """Store the status. Unless it is time to `report`, the journal may hold it for now."""
        context, uid, now = self._context, live.head.metadata.uid, self._context.clock.now()
        if (body := context.cache.by_uid(uid)) is None:
            return
        is_stopped = body["spec"].get("cancel") or "deletionTimestamp" in body["metadata"]
        if is_stopped and live.has_unstored_outcome:
            # That was stored first, so it counts. Read back, the run is still going forward.
            self._forget(uid)
            return
        reopening = is_final(body) and live.run.ledger.stage != "Done"
        if reopening:
            body = await self._anchors.take_back(body)
        head = self._runs.head(body)
        status = self._describe(live, body, head, paused=paused)
        course = live.course
        freed = set(live.recorded)
        status.request = stored.receipt
        live.changed = False
        try:
            if status.journalled and status.finished_at and not is_final(body):
                await write_outputs(live)
            status.ledger = await self._ledger(live)
            if status.finished_at and status.ledger == head.status.ledger:
                # The write that got no answer has landed, and the run's record and archive go by its time.
                status.finished_at = head.status.finished_at or status.finished_at
            # Only a write to the API server can lose to a cancel that was stored before it.
            if not (report or live.has_unstored_outcome) and journalling.can_be_early(head.status, status):
                await context.writer.early_status(body, status.dump())
            elif status != head.status or uid in context.cache.early:
                await context.writer.status(body, status.dump())
        except BaseException:
            live.changed = True
            raise
        if uid not in context.cache.early:
            stored.at, stored.took = now, context.clock.now() - now
        live.stored_course, live.must_store = course, False
        live.awaited -= freed
        live.recorded -= freed
        for job in freed:
            context.wake_child(context.cache.by_uid(job))
        if status.finished_at:
            self._forget(uid)
        if (before := head.status.ledger) and before != status.ledger and values.is_reference(before):
            await context.value_store.delete(head.metadata.namespace, before)

    def _describe(self, live: LiveRun, body: Object, head: WorkflowHeader, *, paused: bool) -> WorkflowStatus:
        now, status = self._context.clock.now(), head.status.model_copy()
        run_status.describe(status, live.run, live.jobs, paused=paused, now=now)
        if status.finished_at and live.course == live.stored_course:
            status.finished_at = head.status.finished_at or now
        status.deadline_at = live.deadline
        status.holds_key = (
            bool(status.serial_key)
            and self._context.serial_keys.is_holder(head.metadata.uid)
            and not status.finished_at
        ) or None
        if (stored := self._stored.get(head.metadata.uid)) and stored.key_wait and not status.finished_at:
            status.reason, status.message = Reason.SERIAL_KEY_HELD, stored.key_wait
        if live.refusal and not status.finished_at:
            status.reason, status.message = wait_reason(live.refusal), str(live.refusal)
        edited = [each for each in status.conditions or () if each.type == "EditRefused"]
        if not head.link and head.status.observed_generation != head.metadata.generation:
            message = (
                "once a run has started, only cancel, suspend, ttl and failedTtl can change, "
                "and for a retry pod settings, timeout and retry: undo the edit"
            )
            refusal = Condition(
                type="EditRefused",
                status="True",
                reason=Reason.INVALID,
                message=message,
                last_transition_time=now,
            )
            edited = [refusal] if new_settings.has_ignored_edit(live.run.plan.source, body["spec"]) else []
        conditions.stamp(status, head.metadata, now)
        status.conditions = [*(status.conditions or ()), *edited] or None
        return status

    async def _ledger(self, live: LiveRun) -> str:
        text, meta = live.run.ledger.model_dump_json(exclude_defaults=True), live.head.metadata
        if len(packed := values.pack(text)) <= _INLINE_LEDGER:
            return packed
        reference = values.reference(names.derive(f"{meta.name[:42]}-ledger", meta.uid, text), secret=False)
        if reference != live.head.status.ledger:
            try:
                await live.store(reference, text)
            except Refused:
                # The ledger stays in the status, which can be written even when a quota refuses ConfigMaps.
                return packed
        return reference

    async def _leave_untouched(self, body: Object, error: NewerVersion) -> None:
        """Say why the run cannot go on, and refuse its requests. The rest of its status stays as it is."""
        self._forget(uid_of(body))
        self._runs.set_aside(body, error)
        status = dict(before := body.get("status", {}))
        if not is_final(body):
            status |= {"reason": Reason.NEWER_VERSION.value, "message": str(error)}
        if request := requests.pending_in(body):
            status["request"] = requests.Declined(str(error)).receipt(request).dump()
        if status != before:
            await self._context.writer.status(body, status)

    async def _lost(self, body: Object, error: Exception) -> Object:
        """The run cannot be read back, so nothing can be undone. Its Jobs stop once it is final.

        It keeps its anchor and its ledger: they say what ran, and without them a retry would start it afresh.
        """
        self._forget(uid_of(body))
        meta = Metadata.model_validate(body["metadata"])
        now = self._context.clock.now()
        before = body.get("status", {})
        status = WorkflowStatus()
        with suppress(Invalid):
            status = read_head(body).status
        if not status.finished_at:
            status.phase, status.reason, status.finished_at = WorkflowPhase.FAILED, Reason.STATE_LOST, now
            status.message = f"it cannot go on, and what it did has not been undone: {error}"
            # Its caller must not count it as undone.
            status.holds_key, status.undoable = None, "link" in body["spec"] or status.undoable
        if request := requests.pending(meta, status.request):
            status.request = Receipt(id=request.id, accepted=False, message=str(error))
        conditions.stamp(status, meta, now)
        unchanged = is_final(body) and before.get("reason") == Reason.STATE_LOST and not request
        return body if unchanged else await self._context.writer.status(body, status.dump())

    async def _removed(self, uid: str) -> None:
        self._forget(uid)
        self._starter.forget(uid)
        if (body := self._gone.get(uid)) and not (is_final(body) or is_journalled(uid)):
            # Its finalizer was taken off by hand, so nothing owns what it made.
            await self._context.value_store.delete(body["metadata"]["namespace"], anchor_reference(body))
        self._gone.pop(uid, None)

    def _forget(self, uid: str) -> None:
        self._runs.close(uid)
        self._stored.pop(uid, None)
