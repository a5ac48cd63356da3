"""The Job that runs a step or its undo, and what the ledger keeps of it."""

from dataclasses import dataclass, replace
from datetime import datetime

from backstay.api import kinds, names
from backstay.api.base import Metadata, Object, Owner
from backstay.api.resources.link import Link
from backstay.api.resources.request import Request
from backstay.api.resources.status import Reason
from backstay.api.resources.task import Task
from backstay.api.stored.fields import is_final
from backstay.api.stored.ledger import BatchResult, StepResult
from backstay.engine import new_objects
from backstay.engine.actions import Ask, Spawn
from backstay.engine.scheduling.serial_keys import hashed_key
from backstay.engine.task.retry import Policy
from backstay.engine.workflow import computed_settings, new_settings
from backstay.engine.workflow.plan import Node
from backstay.engine.workflow.progress import RunProgress

_LONGEST_KEY = 1024
_WIDE_RUN = 500


@dataclass(frozen=True, slots=True)
class StepJobBuilder:
    """Makes the Jobs of one run."""

    run: RunProgress
    metadata: Metadata
    owner: Owner
    anchor: Owner
    link: Link
    """What every Job of the run is told: `workflow`, `workspace`, `depth` and `held_keys`."""

    def key(self, node: Node, *, undo: bool) -> str:
        """The step's idempotency key. It is also its Job's name, unless the step fans out."""
        meta, epoch = self.metadata, self.run.step(node.name).epoch
        return names.step_job(meta.name, meta.uid, node.name, epoch, undo=undo)

    def spawn(
        self,
        node: Node,
        data: Object,
        settings: computed_settings.Values,
        *,
        serial_key: str | None = None,
        undoes: StepResult | BatchResult | None = None,
        program: bool = True,
        batch: int | None = None,
        span: list[int] | None = None,
        automatic: bool = False,
        namesakes: int = 0,
    ) -> Spawn:
        """The Job for the step in this stage. An undo begins with what is under the result that it `undoes`.

        `namesakes` is how many other Jobs for the same items it must not be taken for.
        """
        run, undo = self.run, self.run.undoing
        task = node.undo if undo else node.step
        name = key = self.key(node, undo=undo)
        if batch is not None:
            identity = (name, run.step(node.name).round, batch, *(span or ()))
            apart = ["handed on"] * ("handover" in data) + ["again"] * namesakes
            name = names.derive(f"{name[:-13][:40]}-{batch}", *identity, *apart)
            key = key if "batch" in data else f"{key}-{batch}"
        spec = self._spec(node, task, settings) if program else {}
        if serial_key is not None:
            readable = 0 < len(serial_key) <= _LONGEST_KEY and not node.reads_secret
            spec["serialKey"] = serial_key if readable else hashed_key(serial_key)
        compensates = run.role(node) == "step" and run.plan.spec.on_failure in (None, "Compensate")
        own = {
            "role": run.role(node),
            "parent": self.owner,
            "step": node.name,
            "batch": batch,
            "span": span,
            "batched": "batch" in data or None,
            "automatic": automatic or None,
            "handed_on": "handover" in data or None,
            "round": run.ledger.round or None,
            "key": key,
            "secret": node.reads_secret or (undo and node.secret) or None,
            "anchor": self.anchor,
            "output_owner": self.anchor if batch is None else None,
            "template": None if undo else node.step.workflow,
            "daemon": None if undo else node.step.daemon,
            "undo": undoes and undoes.undoable,
            "cache_entry": undoes and undoes.cache_entry,
            "keep_failed": not compensates or node.step.allow_failure or None,
            "defaults": _defaults(node),
        }
        link, worker = self.link.model_copy(update=own), (task and task.worker) or node.step.worker
        if self.metadata.labels.get(names.ROLE) == "children":
            worker = self.metadata.labels.get(names.WORKER)
        spawn = new_objects.spawn(
            "Job", name, self.metadata, spec, link, data, owner=self.anchor, worker=worker
        )
        return replace(spawn, in_wide_run=len(run.active) > _WIDE_RUN)

    def replay(self, node: Node, job: Object, settings: computed_settings.Values) -> Ask:
        """Have the step's failed Job try again, under the same key, with new attempts and settings."""
        round_, task = self.run.ledger.round, (node.undo if self.run.undoing else node.step) or Task()
        request = Request(
            id=f"round-{round_}", action="retry", round=round_, attempts=Policy(task).max_attempts
        )
        wanted = self._spec(node, task, settings)
        patch = new_settings.job_patch(job["spec"], wanted) if has_task(job) else {}
        patch |= new_settings.defaults_patch(job["spec"]["link"], _defaults(node))
        return Ask(kinds.JOB, job["metadata"]["name"], request, {**patch, "cancel": None})

    def _spec(self, node: Node, task: Task | None, settings: computed_settings.Values) -> Object:
        spec = new_objects.copied(task)
        if node.step.cache and not self.run.undoing:
            spec["cache"] = node.step.cache.dump()
        if node.step.answer and not self.run.undoing:
            spec["answer"] = {name: each.dump() for name, each in node.step.answer.items()}
        if node.rescue and not self.run.undoing:
            spec["rescue"] = new_objects.copied(node.rescue)
        return computed_settings.apply(spec, settings)


def has_task(job: Object) -> bool:
    """A Job that only undoes the Workflows under its step has no program, and must not get one."""
    return bool(job["spec"].keys() - {"link", "serialKey", "cancel"})


def _defaults(node: Node) -> Object | None:
    return Task.model_construct(**node.run_defaults).dump() if node.run_defaults else None


def entry_of(job: Object, now: datetime) -> StepResult:
    """The ledger's record of a Job that is final, or that was removed by force before it could be."""
    status = job.get("status", {})
    if not is_final(job):
        message = "its Job was removed before it finished"
        return StepResult(
            phase="Cancelled",
            reason=Reason.STATE_LOST,
            message=message,
            ran=True,
            may_have_effects=True,
            finished_at=now,
            undoable=status.get("undoable"),
        )
    result = StepResult.model_validate(status, extra="ignore")
    last = (status.get("errors") or [{}])[-1]
    if result.phase == "Discarded" and last.get("reason") == result.reason:
        result.exit_code = last.get("exitCode")
    return result


def failure(reason: Reason, message: str, now: datetime) -> StepResult:
    """The ledger's record of a step for which no Job could be made."""
    return StepResult(phase="Discarded", reason=reason, message=message, finished_at=now)
