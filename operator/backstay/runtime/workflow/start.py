"""Takes a Workflow from its creation to the start of its run, or to an early end."""

from contextlib import suppress
from dataclasses import replace
from datetime import datetime

from backstay.api import kinds, limits, names
from backstay.api.base import Object, Owner
from backstay.api.problems import Invalid, invalid, parse
from backstay.api.resources.status import Reason
from backstay.api.resources.workflow import WorkflowPhase, WorkflowSpec, WorkflowStatus, Workspace
from backstay.api.stored import values
from backstay.api.stored.fields import label
from backstay.api.stored.journal import is_journalled
from backstay.api.stored.ledger import Ledger, SpecSnapshot
from backstay.engine import conditions, journalling
from backstay.engine.job import key_gates
from backstay.engine.scheduling.serial_keys import Turn
from backstay.engine.scheduling.unique_keys import mark_replaced, waiting_for
from backstay.engine.task import artifact_rules
from backstay.engine.task.definitions import Missing, gather
from backstay.engine.workflow import arg_checks, run_settings, run_status
from backstay.engine.workflow.plan import Plan
from backstay.engine.workflow.planner import plan
from backstay.engine.workflow.run_status import WorkflowHeader
from backstay.engine.workflow.step_args import ArgsError
from backstay.outputs.kubernetes_backend import PART
from backstay.outputs.value_store import ValueLost
from backstay.outputs.versions import NewerVersion
from backstay.ports import AlreadyExists, Refused
from backstay.runtime.core.context import Context
from backstay.runtime.journal.records import journal_lost
from backstay.runtime.workflow.anchors import Anchors, anchor_reference
from backstay.runtime.workflow.live_run import LiveRun, workspace_name
from backstay.runtime.workflow.registry import RunRegistry, read_head

# Counting the journal's commits that they wait for.
_WRITES_TO_START = 3


def early_ledger(status: WorkflowStatus) -> Ledger:
    """The ledger of a run that has not started. It holds only the answers that have come for its steps."""
    return Ledger.model_validate_json(values.unpack(status.ledger or "{}"))


def take_turn(context: Context, head: WorkflowHeader, status: WorkflowStatus) -> Turn:
    """Ask for the run's serial key. A run that has started asks only when it is reopened to be undone."""
    if not status.serial_key:
        return Turn("Granted")
    waiter = key_gates.waiter(head.metadata.name, head.link, context.cache.lookup(head.metadata.namespace))
    waiter = replace(waiter, duty="undo") if status.anchor else waiter
    return context.serial_keys.take_turn(head.metadata, status, waiter)


class WorkflowStarter:
    def __init__(self, context: Context, runs: RunRegistry, anchors: Anchors) -> None:
        self._context, self._runs, self._anchors = context, runs, anchors
        self._heartbeats: dict[str, tuple[str, datetime]] = {}

    def forget(self, uid: str) -> None:
        self._heartbeats.pop(uid, None)
        self._anchors.forget(uid)

    async def begin(self, body: Object, head: WorkflowHeader, status: WorkflowStatus) -> datetime | None:
        """Start the run if it may start; otherwise store why not. `status` is the next to be stored."""
        await self._require_unstarted(body, head)
        context, now = self._context, self._context.clock.now()
        wake = None
        try:
            wake = await self._try(body, head, status)
        except Missing as error:
            wake = context.cache.arrival(body)[1] + context.settings.missing_grace
            if status.arrival is None and wake <= now:
                _end(status, WorkflowPhase.FAILED, Reason.INVALID, _words(error), now)
            else:
                _wait(status, Reason.WORKER_MISSING, _words(error))
        except (Invalid, ArgsError, ValueLost) as error:
            _end(status, WorkflowPhase.FAILED, Reason.INVALID, _words(error), now)
        except Refused as error:
            body = context.cache.by_uid(head.metadata.uid) or body
            if error.cause not in ("Terminating", "Invalid"):
                _wait(status, Reason.WRITE_REFUSED, str(error))
                await self._store(body, head, status)
                raise
            _end(status, WorkflowPhase.FAILED, Reason.WRITE_REFUSED, str(error), now)
        if not status.anchor:
            await self._store(body, head, status)
        return min((at for at in (wake, status.deadline_at) if at and at > now), default=None)

    async def _require_unstarted(self, body: Object, head: WorkflowHeader) -> None:
        """Raises ValueLost if its start may have been in a journal that is lost. Raises NewerVersion.

        A family is opened before an anchor is labelled for it, and stays open while the run has no phase.
        """
        meta, anchor = head.metadata, None if head.status.phase else await self._anchors.find(body)
        is_labelled = anchor and label(anchor, names.JOURNAL)
        if is_labelled and self._context.members.family(meta.namespace, meta.uid) is None:
            raise journal_lost(meta.namespace)

    async def _store(self, body: Object, head: WorkflowHeader, status: WorkflowStatus) -> None:
        conditions.stamp(status, head.metadata, self._context.clock.now())
        if status != head.status:
            await self._context.writer.status(body, status.dump())

    async def _try(self, body: Object, head: WorkflowHeader, status: WorkflowStatus) -> datetime | None:
        context, now = self._context, self._context.clock.now()
        if stop := run_status.stop_cause(head, self._runs.directive(body), status.deadline_at, now):
            cause = stop[1]
            phase = WorkflowPhase.CANCELLED if cause.reason == Reason.CANCELLED else WorkflowPhase.FAILED
            _end(status, phase, cause.reason, cause.message, now)
            return None
        if (beat := head.metadata.annotations.get(names.UPLOADING)) is not None:
            _wait(status, Reason.UPLOADING, "its items are being uploaded")
            return await self._watch_upload(body, head.metadata.uid, beat)
        source = await self.source(body, head)
        made = context.plans.plan(source, secret=head.secret, images=context.settings.require_images)
        if problems := arg_checks.problems(made, secret=head.secret, called=head.link is not None):
            raise Invalid(problems)
        if context.bucket is None:
            tasks = (task for each in (made, *made.subflows.values()) for task in each.tasks())
            artifact_rules.require_none(tasks, ("spec",))
        if head.status.arrival is not None:
            body = await self._labelled(body, head, made)
        if status.arrival is None:
            run_status.accept(head, status, made, context.unique_keys, *context.cache.arrival(body))
        if status.duplicate_of:
            message = f"it is a duplicate of {status.duplicate_of}"
            _end(status, WorkflowPhase.CANCELLED, Reason.DUPLICATE, message, now)
            return None
        if successor := context.unique_keys.replacement(head.metadata.uid):
            _end(status, WorkflowPhase.CANCELLED, Reason.DUPLICATE, mark_replaced(status, successor), now)
            return None
        if earlier := context.unique_keys.predecessor(head.metadata.uid):
            # It joins the line for its serial key only afterwards, since the earlier run may need that key.
            status.serial_key = None
            _wait(status, Reason.UNIQUE_KEY_HELD, waiting_for(earlier))
            return None
        status.serial_key = status.serial_key or run_status.serial_key(head, made)
        turn = take_turn(context, head, status)
        if turn.outcome == "Granted":
            await self._start(await self._labelled(body, head, made), head, status, made)
        elif turn.outcome == "Deadlock":
            _end(status, WorkflowPhase.FAILED, Reason.DEADLOCK, turn.message, now)
        else:
            _wait(status, Reason.SERIAL_KEY_HELD, turn.message)
        return now + turn.ask_again_in if turn.ask_again_in else None

    async def _labelled(self, body: Object, head: WorkflowHeader, made: Plan) -> Object:
        """Only for a run that has its place in line, since a later run could pass it during the write."""
        labels = {} if head.link else run_settings.labels(made)
        if labels.items() <= body["metadata"].get("labels", {}).items():
            return body
        return await self._context.writer.patch(body, {"labels": labels})

    async def _watch_upload(self, body: Object, uid: str, beat: str) -> datetime | None:
        now = self._context.clock.now()
        if self._heartbeats.get(uid, ("",))[0] != beat or uid not in self._heartbeats:
            self._heartbeats[uid] = (beat, now)
        if (due := self._heartbeats[uid][1] + self._context.settings.upload_timeout) <= now:
            await self._context.writer.delete(body)
        return due

    async def source(self, body: Object, head: WorkflowHeader) -> SpecSnapshot:
        """What the run would start with now. Raises Invalid, ValueLost."""
        namespace = head.metadata.namespace
        if head.link:
            return parse(
                SpecSnapshot, values.loads(await self._context.value_store.read(namespace, head.link.data))
            )
        spec = parse(WorkflowSpec, body["spec"], ("spec",))
        return gather(spec, self._context.cache.definitions(namespace))

    async def _start(self, body: Object, head: WorkflowHeader, status: WorkflowStatus, made: Plan) -> None:
        context, meta, labels = self._context, head.metadata, {names.WORKFLOW: head.root}
        in_doubt_until, anchor, journalled = self._anchors.in_doubt_until(body), head.owner, False
        is_first_try = not head.status.phase and names.UNDO_FINALIZER not in meta.finalizers
        began = context.clock.now()
        if not is_journalled(meta.uid):
            journalled = await self._open_family(body, head, made)
            mark = {names.JOURNAL: "anchor"} if journalled else {}
            body, anchor, made = await self._anchor(body, head, made, labels | mark)
        if made.spec.workspace:
            await self._claim(
                head, made.spec.workspace, {"labels": labels, "ownerReferences": [anchor.dump()]}
            )
        now = context.clock.now()
        started = status.model_copy(
            update={"anchor": anchor, "started_at": now, "holds_key": bool(status.serial_key) or None}
        )
        started.phase, started.reason, started.message = WorkflowPhase.RUNNING, None, None
        started.finalizer_until, started.journalled = in_doubt_until, journalled or None
        started.progress = f"0/{len(made.nodes)}"
        conditions.stamp(started, meta, now)
        is_early = is_first_try and journalling.can_be_early(head.status, started)
        body = await (context.writer.early_status if is_early else context.writer.status)(
            body, started.dump()
        )
        status.anchor = anchor
        live = LiveRun(context, read_head(body), made, early_ledger(status))
        live.start_took = (now - began) / _WRITES_TO_START
        self._runs.adopt(live)
        self.forget(meta.uid)

    async def _anchor(
        self, body: Object, head: WorkflowHeader, made: Plan, labels: dict[str, str]
    ) -> tuple[Object, Owner, Plan]:
        """The Workflow with its finalizer, its anchor, and the plan of the spec that the anchor holds."""
        context, meta, text = self._context, head.metadata, values.dumps(made.source.model_dump())
        if len(text) > PART // 2 and len(values.deflate(text)) > PART:
            cure = "move large args into a step's output, or split it into sub-flows"
            raise invalid(
                ("spec",),
                f"with all that it names it packs to over {PART // limits.KIB} KiB: {cure}",
            )
        body, anchor = await self._anchors.create(body, text, labels)
        if (stored := await context.value_store.read(meta.namespace, anchor_reference(body))) != text:
            made = plan(SpecSnapshot.model_validate(values.loads(stored)), secret=head.secret)
        return body, anchor, made

    async def _open_family(self, body: Object, head: WorkflowHeader, made: Plan) -> bool:
        """Whether the run will use the journal. Where it cannot, its steps are real Jobs."""
        if not (self._context.settings.journal and journalling.suits_run(head, made)):
            return False
        try:
            await self._context.members.open(body)
        except (Refused, NewerVersion):
            return False
        return True

    async def _claim(self, head: WorkflowHeader, workspace: Workspace, metadata: Object) -> None:
        spec: Object = {
            "accessModes": [workspace.access_mode or "ReadWriteOnce"],
            "resources": {"requests": {"storage": workspace.size or "1Gi"}},
        }
        spec |= {} if workspace.storage_class is None else {"storageClassName": workspace.storage_class}
        metadata = {**metadata, "name": workspace_name(head), "namespace": head.metadata.namespace}
        with suppress(AlreadyExists):
            await self._context.store.create(
                {"apiVersion": "v1", "kind": kinds.CLAIM.name, "metadata": metadata, "spec": spec}
            )


def _words(error: Exception) -> str:
    return error.one_line if isinstance(error, Invalid) else str(error)


def _wait(status: WorkflowStatus, reason: str, message: str) -> None:
    status.phase, status.reason, status.message = WorkflowPhase.PENDING, reason, message


def _end(status: WorkflowStatus, phase: WorkflowPhase, reason: str, message: str, now: datetime) -> None:
    status.phase, status.reason, status.message, status.finished_at = phase, reason, message, now
