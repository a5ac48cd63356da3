"""A run that is in progress: follows its Jobs, and starts what is ready."""

from contextlib import suppress
from datetime import timedelta
from itertools import groupby
from operator import itemgetter

from backstay.api import kinds, names
from backstay.api.base import Object
from backstay.api.resources.link import Link
from backstay.api.resources.status import Reason
from backstay.api.resources.task import Task
from backstay.api.stored import values
from backstay.api.stored.fields import is_final, round_of, uid_of
from backstay.api.stored.journal import is_journalled
from backstay.api.stored.ledger import Cause, Ledger, StepResult
from backstay.concurrency import together
from backstay.engine import journalling, new_objects
from backstay.engine.actions import Action, Directive, Save
from backstay.engine.requests import pending_in
from backstay.engine.task import inheritance
from backstay.engine.task.definitions import Definitions
from backstay.engine.workflow import new_settings, run_settings, saga, step_jobs
from backstay.engine.workflow.computed_settings import Values
from backstay.engine.workflow.plan import Node, Plan
from backstay.engine.workflow.progress import RunProgress
from backstay.engine.workflow.run_status import WorkflowHeader
from backstay.engine.workflow.step_args import ArgsError, Bindings, Bound
from backstay.outputs.value_store import ValueLost
from backstay.ports import Refused
from backstay.runtime.core.context import Context
from backstay.runtime.fanout.automatic import driver_for
from backstay.runtime.fanout.driver import FanOutDriver
from backstay.runtime.workflow.daemons import Daemons
from backstay.runtime.workflow.step_outputs import StepOutputs

# A pass starts this many steps, so that a cancel is not kept waiting by a wide graph.
_STARTS = 32


def workspace_name(head: WorkflowHeader) -> str:
    return names.derive(f"{head.metadata.name[:40]}-workspace", head.metadata.uid, "workspace")


class LiveRun:
    def __init__(self, context: Context, head: WorkflowHeader, plan: Plan, ledger: Ledger) -> None:
        assert head.status.anchor is not None
        above, key = head.link or Link(role="step"), head.status.serial_key
        link = Link(
            role="step",
            workflow=above.workflow if head.link else head.metadata.name,
            workspace=workspace_name(head) if plan.spec.workspace else above.workspace,
            nested_in=above.nested_in,
            depth=above.depth,
            step_jobs=plan.spec.step_jobs or above.step_jobs or None,
            held_keys=[*(above.held_keys or ()), *([key] if key else ())] or None,
        )
        new_settings.adopt_images(plan, ledger.images)
        self.context, self.head, self.run = context, head, RunProgress(plan, ledger)
        self.steps = step_jobs.StepJobBuilder(self.run, head.metadata, head.owner, head.status.anchor, link)
        self.outputs = StepOutputs(context.value_store, head.metadata, self.run)
        self.daemons = Daemons(context, self.steps)
        self.labels = {names.WORKFLOW: head.root}
        self.deadline = head.status.deadline_at
        self.start_took = timedelta()
        """How long a write took as it started, which says how busy the API server is."""
        self.jobs: dict[str, Object] = {}
        """The unfinished Job of each active step."""
        self.awaited: set[str] = set()
        """The UIDs of the Jobs whose results are not yet stored in the ledger."""
        self.unchecked: set[str] = set()
        """Those of them that may not start until their fan-out knows that no other Job has their items."""
        self.recorded: set[str] = set()
        """Those of them whose results the next write of the ledger will store."""
        self.changed = False
        """The run's stored status is out of date."""
        self.must_store = False
        """The ledger holds a decision that has to be stored before anything is started on it."""
        self.refusal: Refused | None = None
        """The API server's message, while it refuses an object that the run must create."""
        self._bindings = Bindings(self.run, head.scope(plan))
        self._wanted = run_settings.wanted_steps(plan)
        self._unstarted: dict[str, Node] = {}
        self._fan_outs: dict[str, FanOutDriver] = {}
        self.stored_course = self.course
        self.resume_fan_outs()

    @property
    def course(self) -> tuple[str, int, str | None, bool]:
        """The stage and the round first, then whatever else changes the run's phase."""
        ledger = self.run.ledger
        return ledger.stage, ledger.round, ledger.halt, ledger.cause is None

    @property
    def has_unstored_outcome(self) -> bool:
        """Whether it has left its forward stage with no undo, and its status does not say so yet."""
        ledger = self.run.ledger
        return self.stored_course[0] == "Forward" and ledger.stage != "Forward" and not ledger.halt

    @property
    def definitions(self) -> Definitions:
        source = self.run.plan.source
        return Definitions(source.workers, source.templates)

    @property
    def directive(self) -> Directive:
        """What the run's own state tells the Jobs of its forward stage."""
        return {None: Directive.GO, "Drain": Directive.DRAIN, "Stop": Directive.STOP}[self.run.ledger.halt]

    def early_answer(self, job: Object) -> str | None:
        """The request to complete or fail this Job's step that the run has kept for it."""
        link = job["spec"]["link"]
        record = self.run.ledger.steps.get(link.get("step", ""))
        return record.answer if record and link["role"] != "undo" and round_of(job) >= record.round else None

    def pooled(self) -> list[Task]:
        """One task for each set of pool settings, of which a large graph has few."""
        found = (task for task in self.run.plan.tasks() if inheritance.is_pooled(task))
        settings = (*inheritance.POD_SETTINGS, "command")
        return [*{tuple(id(getattr(task, name)) for name in settings): task for task in found}.values()]

    def resume_fan_outs(self) -> None:
        nodes, records = self.run.plan.nodes, self.run.ledger.steps
        retried = sum(1 << nodes[name].index for name, record in records.items() if record.redo)
        for name, record in records.items():
            node, counts = nodes[name], record.undo_items if self.run.undoing else record.items
            # After a retry of a Completed run, a fan-out waits its turn behind the ones before it.
            if node.ancestors & retried and not self.run.undoing:
                continue
            if counts and self.run.role(node) and not self.run.ended(name) and name not in self._fan_outs:
                self.run.adopt(name)
                self._fan_outs[name] = driver_for(self, node)

    def observe(self, job: Object, *, gone: bool) -> None:
        run, link = self.run, job["spec"]["link"]
        node = run.plan.nodes.get(name := link.get("step", ""))
        if node is None or link["role"] != run.role(node) or run.ended(name):
            return
        if round_of(job) < run.step(name).round:
            # Before it could answer the request to retry, the Job was deleted or the request was replaced.
            is_lost = gone or ("deletionTimestamp" not in job["metadata"] and not pending_in(job))
            if is_lost and name in self._fan_outs:
                self._fan_outs[name].lost_replay(job)
            elif is_lost and name in run.active and self._is_job_of(node, job):
                self._unstarted[name] = node
            return
        self.changed = True
        if "batch" in link:
            if name in self._fan_outs:
                self._fan_outs[name].observe(job, gone=gone)
            return
        if not self._is_job_of(node, job):
            return
        run.adopt(name)
        self._unstarted.pop(name, None)
        self.awaited.add(uid_of(job))
        if gone or is_final(job):
            self.recorded.add(uid_of(job))
            self._record(name, step_jobs.entry_of(job, self.context.clock.now()))
        else:
            self.jobs[name] = job

    def _is_job_of(self, node: Node, job: Object) -> bool:
        return bool(job["metadata"]["name"] == self.steps.key(node, undo=self.run.undoing))

    async def advance(self, *, paused: bool) -> bool:
        """Do the next piece of work. Returns whether there is more to do at once."""
        run = self.run
        paused = paused and run.ledger.stage == "Forward" and not run.halted
        progress = [await self._advance_fan_out(name, paused=paused) for name in list(self._fan_outs)]
        if self.must_store:
            return True
        while not paused and len(self._unstarted) < _STARTS and (node := run.take()):
            self._unstarted[node.name] = node
        if self._unstarted:
            self.changed = True
            # A stage is stored before its first Job is made, or a restart would resume the stage before.
            if self.course[:2] != self.stored_course[:2]:
                self.must_store = True
                return True
            # Of steps that become ready together, the more urgent must reach their queue first.
            ready = [(await self._priority(node), node) for node in list(self._unstarted.values())]
            for _, group in groupby(sorted(ready, key=itemgetter(0)), key=itemgetter(0)):
                await together([self._start(node) for _, node in group])
            self.refusal = None
            only_waits = len(ready) < _STARTS and all(node.name in self.jobs for _, node in ready)
            return any(progress) or not only_waits
        if run.needs_result:
            await self._conclude()
        elif not run.advance():
            return any(progress)
        while run.advance():
            pass
        self.changed = True
        return True

    async def _advance_fan_out(self, name: str, *, paused: bool) -> bool:
        driver = self._fan_outs[name]
        try:
            entry = await driver.advance(paused=paused or self.run.held)
        except (ArgsError, ValueLost, Refused) as error:
            entry = driver.abandon(self.failure(error))
        if entry:
            del self._fan_outs[name]
            # Its Jobs are gone, so after a restart only the ledger can tell its dependants that it ended.
            self.must_store = True
            self._record(name, entry)
        return entry is not None or driver.busy

    def _record(self, name: str, entry: StepResult) -> None:
        self._unstarted.pop(name, None)
        self.jobs.pop(name, None)
        self.run.record(name, entry)
        self.changed = True

    def failure(self, error: ArgsError | ValueLost | Refused) -> StepResult:
        """The end of a step that cannot be started. A refusal that may pass is raised again."""
        reason = Reason.STATE_LOST if isinstance(error, ValueLost) else Reason.INVALID
        if isinstance(error, Refused):
            if error.cause not in ("Terminating", "Invalid"):
                self.refusal = error
                raise error
            reason = Reason.NAMESPACE_TERMINATING if error.cause == "Terminating" else reason
        return step_jobs.failure(reason, str(error), self.context.clock.now())

    async def _start(self, node: Node) -> None:
        try:
            entry = await self._begin(node)
        except (ArgsError, ValueLost, Refused) as error:
            entry = self.failure(error)
        if entry and node.name in self._unstarted:
            self._record(node.name, entry)

    async def _begin(self, node: Node) -> StepResult | None:
        """Returns the step's entry if it has no Job to wait for."""
        run, now = self.run, self.context.clock.now()
        if node.detached is not None:
            meta = self.head.metadata
            await self.perform(child := new_objects.detached(meta, node.detached, meta.uid, node.name))
            message = f"enqueued as the Job {child.body['metadata']['name']}"
            return StepResult(phase="Completed", reason=Reason.ENQUEUED, message=message, finished_at=now)
        if not self._wanted >> node.index & 1:
            return StepResult(phase="Skipped", message="no target needs it")
        name = self.steps.key(node, undo=run.undoing)
        if job := self.context.cache.get(kinds.JOB, self.head.metadata.namespace, name):
            if round_of(job) < run.step(node.name).round:
                # A Job that is being deleted is created again once it is gone.
                if "deletionTimestamp" not in job["metadata"]:
                    await self.perform(self.steps.replay(node, job, await self._settings_of(node, job)))
                self._unstarted.pop(node.name, None)
                job = self.context.cache.by_uid(uid_of(job))
            if job:
                self.observe(job, gone=False)
            return None
        bound = await self.bind(node)
        if not run.undoing and bound.skipped():
            return StepResult(phase="Skipped")
        if node.step.for_each:
            self._fan_outs[node.name] = driver_for(self, node)
            self._unstarted.pop(node.name, None)
        elif run.undoing:
            await self._begin_undo(node, bound)
        else:
            data, settings = bound.data({}), bound.settings({})
            await self.perform(self.steps.spawn(node, data, settings, serial_key=bound.serial_key({})))
        return None

    async def _settings_of(self, node: Node, job: Object) -> Values:
        """The computed settings that a retry gives to the step's existing Job."""
        undo = self.run.undoing
        if not ((node.undo_settings if undo else node.settings) and step_jobs.has_task(job)):
            return []
        return (await self.bind(node)).settings({}, undo=undo)

    async def _priority(self, node: Node) -> int:
        if any(each.address == ("priority",) for each in node.settings) and not self.run.undoing:
            # A step whose settings cannot be computed fails as soon as it is started.
            with suppress(ArgsError, ValueLost):
                for setting, value in (await self.bind(node)).settings({}):
                    if setting.path == ("priority",) and value is not None:
                        return int(value)
        return node.step.priority or 0

    async def _begin_undo(self, node: Node, bound: Bound) -> None:
        result = self.run.step(node.name).result
        assert result is not None
        output = values.loads(
            await self.context.value_store.read(self.head.metadata.namespace, result.output)
        )
        output = (await self.daemons.stand_ins()).get(node.name, output)
        data = bound.undo_data({}, output, result, self.steps.key(node, undo=False))
        key, program = bound.undo_serial_key({}), saga.runs_own_undo(node, result)
        settings = bound.settings({}, undo=True) if program else []
        await self.perform(
            self.steps.spawn(node, data, settings, serial_key=key, undoes=result, program=program)
        )

    async def perform(self, action: Action) -> None:
        await self.context.writer.perform(
            self.head.metadata.namespace, action, self.steps.anchor, self.labels
        )

    async def store(self, reference: str, text: str) -> None:
        """Write a value that lasts as long as the run."""
        await self.perform(Save(reference, text, self.steps.anchor))

    async def bind(self, node: Node) -> Bound:
        # An undo or a `finally` step runs even if a daemon is gone, since it may have no need of that.
        outputs = {} if self.run.role(node) == "step" else await self.daemons.stand_ins()
        bindings = self._bindings_for(outputs)
        # During a read, another step may replace the `accumulate` merge that this one builds on.
        while missing := [name for name in bindings.needs(node) if name not in outputs]:
            outputs |= await self.outputs.parsed(missing)
        return bindings.bind(node, outputs)

    def _bindings_for(self, stand_ins: Object) -> Bindings:
        """What has accumulated so far holds the addresses that stand-ins replace."""
        return Bindings(self.run, self.head.scope(self.run.plan)) if stand_ins else self._bindings

    async def _conclude(self) -> None:
        run, meta = self.run, self.head.metadata
        try:
            # A sub-flow's daemons are gone by the time that its caller reads the result.
            stand_ins = await self.daemons.stand_ins(ending=True) if self.head.link else {}
            bindings = self._bindings_for(stand_ins)
            text = bindings.result(await self.outputs.parsed(bindings.needs(None)) | stand_ins)
            name = names.derive(f"{meta.name[:42]}-result", meta.uid, "result", run.ledger.round)
            reference = None if text == "null" else values.reference(name, secret=run.plan.secret_result)
            is_small = len(text) <= journalling.LARGEST_INLINE and not run.plan.secret_result
            if reference and is_small and is_journalled(meta.uid):
                reference = values.pack(text)
            elif reference:
                await self.store(reference, text)
        except (ArgsError, ValueLost, Refused) as error:
            failure = self.failure(error)
            run.fail(Cause(reason=failure.reason or "", message=failure.message or ""))
        else:
            if run.needs_result:
                run.succeed(reference)
