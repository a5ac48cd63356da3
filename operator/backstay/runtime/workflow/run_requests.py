"""Carries out the requests that are put to a Workflow."""

from backstay.api import kinds, names
from backstay.api.base import Object
from backstay.api.problems import Invalid
from backstay.api.resources.request import Receipt, Request
from backstay.api.resources.status import Reason
from backstay.api.resources.workflow import WorkflowPhase, WorkflowStatus
from backstay.api.stored import values
from backstay.engine import answers, requests
from backstay.engine.requests import Declined
from backstay.engine.workflow import run_requests, step_answers
from backstay.engine.workflow.plan import Node
from backstay.engine.workflow.planner import plan
from backstay.engine.workflow.progress import RunProgress
from backstay.engine.workflow.run_status import WorkflowHeader
from backstay.outputs.value_store import ValueLost
from backstay.ports import Refused
from backstay.runtime.core.context import Context
from backstay.runtime.journal.relay import Relay
from backstay.runtime.workflow import new_settings
from backstay.runtime.workflow.live_run import LiveRun
from backstay.runtime.workflow.registry import RunRegistry
from backstay.runtime.workflow.start import WorkflowStarter, early_ledger


def _check_reopening(head: WorkflowHeader, request: Request, *, on_its_own: bool = False) -> None:
    """For `retry` and `undo`. A finished part of a run is reopened only by that run, unless `on_its_own`."""
    if head.metadata.deletion_timestamp:
        raise Declined("it is being deleted")
    if head.cancel and request.action == "retry":
        raise Declined("spec.cancel is set: remove it first")
    may_reopen = on_its_own or request.round is not None
    if head.link and head.link.parent and head.status.finished_at and not may_reopen:
        raise Declined(f"it is part of {head.link.workflow or head.link.parent.name}: {request.action} that")


class WorkflowRequests:
    def __init__(self, context: Context, runs: RunRegistry, starter: WorkflowStarter) -> None:
        self._context, self._runs, self._starter = context, runs, starter
        self.relay = Relay(context)

    async def before_start(
        self, body: Object, head: WorkflowHeader, status: WorkflowStatus, request: Request | Receipt
    ) -> Receipt:
        """A run that has not started keeps answers for its steps. One that never did can be tried afresh."""
        if isinstance(request, Receipt):
            return request
        try:
            if request.member:
                raise Declined("it has not started, so it has no members")
            if request.action in ("complete", "fail") and not request.undo:
                await self._keep_until_start(body, head, status, request)
            elif request.action == "retry" and status.finished_at and not status.duplicate_of:
                _check_reopening(head, request)
                if status.reason == Reason.STATE_LOST:
                    raise Declined("nothing says which of its steps have run: submit it again")
                status.finished_at = status.arrival = status.deadline_at = None
            else:
                raise Declined("it has not started")
        except Declined as refusal:
            return refusal.receipt(request)
        return Receipt(id=request.id, accepted=True)

    async def _keep_until_start(
        self, body: Object, head: WorkflowHeader, status: WorkflowStatus, request: Request
    ) -> None:
        if status.finished_at:
            raise answers.refusal(request.action, None, f"the run is {status.phase}")
        try:
            made = plan(await self._starter.source(body, head), secret=head.secret)
        except (Invalid, ValueLost) as error:
            raise Declined(f"it cannot start: {error}") from None
        run = RunProgress(made, early_ledger(status))
        step_answers.keep(run, step_answers.addressee(run, request), request, None, head.metadata.name)
        status.ledger = values.pack(run.ledger.model_dump_json(exclude_defaults=True))

    async def carry_out(self, body: Object, live: LiveRun, request: Request | Receipt) -> Receipt | None:
        """None while a member has yet to answer."""
        if isinstance(request, Receipt):
            return request
        try:
            if request.member:
                return await self.relay.carry_out(live.head.metadata.uid, request)
            if request.action == "retry":
                await self._retry(body, live, request)
            elif request.action == "undo":
                await self._undo(body, live, request)
            else:
                await self._answer(live, step_answers.addressee(live.run, request), request)
        except Declined as refusal:
            return refusal.receipt(request)
        except Refused as error:
            return Declined(str(error)).receipt(request)
        return Receipt(id=request.id, accepted=True)

    async def _retry(self, body: Object, live: LiveRun, request: Request) -> None:
        context, head, run = self._context, live.head, live.run
        _check_reopening(head, request, on_its_own=self._is_left_stuck(head))
        apply_settings = await new_settings.prepare(self._runs, body, live, request)
        run_requests.check_retry(run, nested=head.link is not None and head.link.parent is not None)
        if head.status.serial_key and not context.serial_keys.take_back(head.metadata, head.status):
            raise Declined("another Job or Workflow has its serialKey: retry once that has finished")
        apply_settings()
        run_requests.retry(run)
        live.deadline = context.clock.now() + run.plan.spec.deadline if run.plan.spec.deadline else None
        live.resume_fan_outs()

    def _is_left_stuck(self, head: WorkflowHeader) -> bool:
        """Whether its undo failed under a run that completed all the same, as `allowFailure` lets it."""
        outermost = self._context.cache.get(kinds.WORKFLOW, head.metadata.namespace, head.root) or {}
        completed = outermost.get("status", {}).get("phase") == WorkflowPhase.COMPLETED
        return completed and head.status.phase == WorkflowPhase.COMPENSATION_FAILED

    async def _undo(self, body: Object, live: LiveRun, request: Request) -> None:
        if live.head.link and request.round is not None:
            apply_settings = await new_settings.prepare(self._runs, body, live, request)
            apply_settings()
            run_requests.undo_for_caller(live.run)
        else:
            _check_reopening(live.head, request)
            run_requests.undo(live.run)

    async def _answer(self, live: LiveRun, node: Node, request: Request) -> None:
        run, meta, context = live.run, live.head.metadata, self._context
        if request.undo:
            step_answers.answer_undo(run, node, request, self._stuck(live, node), context.clock.now())
        elif step_answers.stands_in(run, node, request):
            output = await self._store_output(live, node, request)
            # The run may have been stopped during that write.
            if not step_answers.stands_in(run, node, request):
                raise answers.refusal(request.action, None, "the run has stopped")
            step_answers.complete_by_hand(run, node.name, output, context.clock.now())
        else:
            job = context.cache.get(kinds.JOB, meta.namespace, live.steps.key(node, undo=False))
            step_answers.keep(run, node, request, job, meta.name)

    def _stuck(self, live: LiveRun, node: Node) -> list[str]:
        """The Workflows under the step, or under its items, in which an undo has failed."""
        cache, meta, result = self._context.cache, live.head.metadata, live.run.step(node.name).result
        links = [job["spec"]["link"] for job in cache.children(meta.uid)]
        below = [name for link in links if link.get("step") == node.name for name in link.get("undo", ())]
        return [
            name
            for name in (*((result and result.undoable) or ()), *below)
            if (cache.get(kinds.WORKFLOW, meta.namespace, name) or {}).get("status", {}).get("phase")
            == WorkflowPhase.COMPENSATION_FAILED
        ]

    async def _store_output(self, live: LiveRun, node: Node, request: Request) -> str | None:
        meta = live.head.metadata
        output = requests.given_output(request, meta.name, secret=node.secret)
        text = None if output or request.output is None else values.dumps(request.output)
        secret = node.secret or values.is_secret(output)
        if node.step.answer and not node.step.for_each:
            try:
                given = text or await self._context.value_store.read(meta.namespace, output)
            except ValueLost as error:
                raise Declined(str(error)) from None
            text = answers.checked(node.step.answer, given, secret=secret)
        if text:
            name = names.derive(f"{meta.name[:20]}-{node.name}-output", meta.uid, node.name, request.id)
            output = values.reference(name, secret=secret)
            await live.store(output, text)
        return output
