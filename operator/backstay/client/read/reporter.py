"""Building reports from objects, their ledgers and their stored values."""

from collections import defaultdict
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from backstay.api import kinds, limits, names
from backstay.api.base import Object
from backstay.api.resources.status import Reason
from backstay.api.stored import values
from backstay.api.stored.fields import (
    anchor_of,
    args_of,
    is_final,
    label,
    round_of,
    task_of,
    uid_of,
    version_of,
)
from backstay.api.stored.ledger import StepRecord
from backstay.client.namespace import Namespace
from backstay.client.read import describe, stored_run
from backstay.client.read.descendants import Descendants
from backstay.client.read.describe import stored_output
from backstay.client.read.report import SECRET, Report, StepReport, TrailLevel
from backstay.client.read.rows import dead_spans
from backstay.client.read.stored_run import Declared
from backstay.client.read.trail import item_title, trail
from backstay.concurrency import gather_some
from backstay.outputs.value_store import ValueLost
from backstay.outputs.versions import NewerVersion

Fetch = Callable[[], Awaitable[None]]

GATHERED_ITEMS = 10_000
"""The largest fan-out whose output a report puts together, if it also fits the limit on one output."""
_WAITS_BELOW = (Reason.RESCUING, Reason.AWAITING_CHILDREN)


@dataclass(frozen=True, slots=True)
class Detail:
    """The optional parts of a report, each of which costs further requests."""

    outputs: bool = False
    args: bool = False
    nested: bool = False
    step: str | None = None
    """If given, the only step that these are read for."""


@dataclass(slots=True)
class _RunCache:
    """What was learnt of one run, so that the next report reads and builds only what has changed."""

    origin: object = None
    declared: dict[str, Declared] = field(default_factory=dict)
    ledger: str | None = None
    records: dict[str, Object] = field(default_factory=dict)
    steps: dict[str, tuple[object, StepReport]] = field(default_factory=dict)


def newest(jobs: list[Object], record: StepRecord, *, recorded: bool) -> Object | None:
    """The current Job of a step or its undo, or None if a retry has superseded them all."""
    job = max(jobs, key=lambda job: (round_of(job), version_of(job)), default=None)
    if job is None or round_of(job) < record.epoch:
        return None
    return None if is_final(job) and not recorded and round_of(job) < record.round else job


class Reporter:
    """Reports share the StepReports that have not changed, so they must not be modified."""

    def __init__(self, objects: Namespace, detail: Detail) -> None:
        self._objects, self._detail = objects, detail
        self._caches: defaultdict[str, _RunCache] = defaultdict(_RunCache)
        self._trails: dict[str, list[TrailLevel]] = {}

    async def report(self, body: Object, descendants: Descendants | None = None) -> Report:
        report = await self._report(body, descendants or Descendants(self._objects))
        if self._detail.nested:
            if report.uid not in self._trails:
                self._trails[report.uid] = await trail(self._objects, body)
            report.trail = self._trails[report.uid]
        return report

    async def _report(self, body: Object, descendants: Descendants) -> Report:
        if body["kind"] != "Workflow":
            report = describe.head(body)
        else:
            body, cached = await self._refresh(body)
            report = describe.head(body)
            await self._add_steps(report, body, cached, descendants)
        await self._fetch(report, body, stored_output(body), descendants)
        return report

    async def _refresh(self, workflow: Object) -> tuple[Object, _RunCache]:
        cached, status = self._caches[uid_of(workflow)], workflow.get("status", {})
        if (origin := status.get("anchor") or workflow.get("spec")) != cached.origin:
            cached.origin, cached.declared = origin, await stored_run.declared(self._objects, workflow)
            cached.steps.clear()
        if status.get("ledger") != cached.ledger:
            with suppress(ValueLost, NewerVersion):
                workflow, cached.records = await stored_run.ledger(self._objects, workflow)
                cached.ledger = workflow["status"].get("ledger")
        return workflow, cached

    async def _add_steps(
        self, run: Report, workflow: Object, cached: _RunCache, descendants: Descendants
    ) -> None:
        jobs_of: defaultdict[str, list[Object]] = defaultdict(list)
        for job in await descendants.jobs(workflow, stored_run.job_names(workflow, cached.records)):
            if label(job, names.ROLE) in ("step", "finally", "undo"):
                jobs_of[label(job, names.STEP) or ""].append(job)
        fetches: list[Fetch] = []
        # The steps of a group of children are only in its anchor, which may be a Secret that is out of reach.
        steps = cached.declared or {name: Declared(name) for name in (*cached.records, *jobs_of)}
        for name, step in steps.items():
            record, jobs = cached.records.get(name, {}), jobs_of.get(name, [])
            if record.get("redo") and not run.final:
                record = {**record, "result": None}
            not_started = None if record.get("result") else describe.why_not_started(run, step)
            basis = record, [job["metadata"]["resourceVersion"] for job in jobs], not_started
            before, report = cached.steps.get(name, (None, None))
            if report is None or basis != before or self._may_change_below(report):
                parsed = StepRecord.model_validate(record)
                part = partial(self._step_or_undo, workflow, step, parsed, jobs, descendants, fetches)
                phase, reason, message = not_started or ("Pending", None, "")
                report = part(undo=False) or replace(
                    describe.declared_step(step, step.task), phase=phase, reason=reason, message=message
                )
                report.deps = step.deps
                report.is_finally = step.is_finally
                report.undoable = step.undo is not None
                report.compensation = part(undo=True)
                cached.steps[name] = basis, report
            run.steps[name] = report
        await gather_some(lambda fetch: fetch(), fetches)
        run.items = describe.all_items([step.items for step in run.steps.values() if step.items])

    def _may_change_below(self, step: StepReport) -> bool:
        if not self._detail.nested:
            return False
        parts = [step, step.compensation] if step.compensation else [step]
        parts += [item for part in parts for item in part.awaiting_items]
        below = [each for part in parts for each in (part.children, part.rescue) if each]
        nests = below or any(part.group or part.reason in _WAITS_BELOW for part in parts)
        return bool(nests) and not all(each.final for each in (*parts, *below))

    def _step_or_undo(
        self,
        workflow: Object,
        step: Declared,
        record: StepRecord,
        jobs: list[Object],
        descendants: Descendants,
        fetches: list[Fetch],
        *,
        undo: bool,
    ) -> StepReport | None:
        """A step or its undo, or None if it has not begun. What needs requests is left in `fetches`."""
        entry, counts = (record.undo, record.undo_items) if undo else (record.result, record.items)
        jobs = [job for job in jobs if (label(job, names.ROLE) == "undo") == undo]
        batches = [
            job for job in jobs if "batch" in job["spec"].get("link", {}) and round_of(job) >= record.epoch
        ]
        whole = [job for job in jobs if "batch" not in job["spec"].get("link", {})]
        job = newest(whole, record, recorded=entry is not None)
        if not (entry or counts or job or batches) or (undo and entry and entry.phase == "Skipped"):
            return None
        report = describe.declared_step(step, step.undo or {} if undo else step.task)
        if counts or batches:
            describe.fan_out(report, batches, counts)
            report.dead_spans = dead_spans(workflow.get("status", {}))
        if job:
            describe.from_object(report, job)
            report.settings = describe.computed_values(step.undo or {} if undo else step.task, job)
        if entry:
            describe.from_ledger(report, entry)
        stored = entry.output if entry else job and stored_output(job)
        wanted = self._detail.step in (None, step.name)
        if (wanted and self._detail != Detail()) or values.is_secret(stored or None):
            fetches.append(partial(self._fetch, report, job, stored or None, descendants))
        for each in describe.awaiting_items(batches):
            item = describe.from_object(
                StepReport(name=item_title(each["spec"]["link"]), program=report.program), each
            )
            report.awaiting_items.append(item)
            fetches.append(partial(self._add_nested, item, each, descendants))
        if not undo and is_gathered(record):
            report.has_output = True
            if wanted:
                fetches.append(partial(self._gather, report, workflow, record))
        return report

    async def _fetch(
        self, report: StepReport, body: Object | None, stored: str | None, descendants: Descendants
    ) -> None:
        if stored and (self._detail.outputs or values.is_secret(stored)):
            report.output = await self._read(stored)
        if body and self._detail.args:
            report.args = await self._args(body)
        if body:
            await self._add_nested(report, body, descendants)

    async def _add_nested(self, report: StepReport, body: Object, descendants: Descendants) -> None:
        if self._detail.nested:
            status = body.get("status", {})
            if group := await _workflow_below(body, descendants):
                report.children = await self._report(group, descendants)
            if "rescue" in status and (rescue := await descendants.get(kinds.JOB, status["rescue"], body)):
                report.rescue = await self._report(rescue, descendants)

    async def _read(self, stored: str) -> Any:
        if values.is_secret(stored):
            return SECRET
        try:
            return values.loads(await self._objects.value_store.read(self._objects.namespace, stored))
        except ValueLost:
            return None

    async def _args(self, body: Object) -> Any:
        spec = task_of(body)
        if anchor := anchor_of(body):
            source = await self._read(anchor)
            return stored_run.run_args(source) if isinstance(source, dict) else source
        if stored := spec.get("link", {}).get("data"):
            data = await self._read(stored)
            return data.get("args") if isinstance(data, dict) else data
        return args_of(spec)

    async def _gather(self, report: StepReport, workflow: Object, record: StepRecord) -> None:
        assert record.items is not None
        if record.items.secret:
            report.output = SECRET
        elif self._detail.outputs and record.items.total <= GATHERED_ITEMS:
            with suppress(ValueLost):
                report.output = await stored_run.gathered(
                    self._objects, workflow, report.name, record, limits.VALUE
                )


async def _workflow_below(job: Object, descendants: Descendants) -> Object | None:
    """The Job's own sub-flow or children, or those of its step that an undo waits for."""
    if "group" in (status := job.get("status", {})):
        return await descendants.get(kinds.WORKFLOW, status["group"], job)
    if status.get("reason") == Reason.AWAITING_CHILDREN:
        for name in job["spec"].get("link", {}).get("undo", ()):
            if (workflow := await descendants.get(kinds.WORKFLOW, name, job)) and not is_final(workflow):
                return workflow
    return None


def is_gathered(record: StepRecord) -> bool:
    """Whether a step's output is the list of its items' outputs."""
    entry = record.result
    if entry is None or record.items is None:
        return False
    return entry.phase == "Completed" and entry.output is None and entry.reason != Reason.RESCUED
