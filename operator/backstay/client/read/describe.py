"""Filling in one report from one object or ledger entry, with no requests."""

from contextlib import suppress
from datetime import datetime
from typing import TypeVar

from backstay.api import limits, names
from backstay.api.base import Object, parse_duration
from backstay.api.problems import Invalid, parse, some
from backstay.api.resources import computed
from backstay.api.resources.job import Failure
from backstay.api.resources.parameter import Parameter
from backstay.api.resources.status import Reason, WaitsOn, waits_on
from backstay.api.stored import entries
from backstay.api.stored.fields import is_final, label, moment, task_of
from backstay.api.stored.ledger import ItemCounts, StepResult
from backstay.client.read.report import Items, Report, StepReport
from backstay.client.read.rows import dead_spans, description, program, progress, title
from backstay.client.read.stored_run import COMPUTED, Declared
from backstay.engine import answers
from backstay.engine.task.programs import is_provided

R = TypeVar("R", bound=StepReport)

AWAITING_ITEMS = 50
"""How many of a fan-out's Awaiting items a report has."""


def stored_output(body: Object) -> str | None:
    stored: str | None = body.get("status", {}).get("output" if body["kind"] == "Job" else "result")
    return stored


def from_object(report: R, body: Object) -> R:
    spec, status = task_of(body), body.get("status", {})
    report.phase = status.get("phase", "Scheduled" if body["kind"] == "Job" else "Pending")
    report.reason, report.message = status.get("reason"), status.get("message", "")
    report.started_at, report.finished_at = moment(status.get("startedAt")), moment(status.get("finishedAt"))
    report.dead_spans, report.deadline_at = dead_spans(status), _deadline(body)
    if not (report.program and is_provided(spec.get("app"))):
        report.program = program(spec) or report.program
    report.worker = spec.get("worker") or label(body, names.WORKER) or report.worker
    report.queue, report.priority = spec.get("queue"), spec.get("priority")
    report.progress = progress(status)
    report.progress_message = status.get("attempt", {}).get("progress", {}).get("message", "")
    report.has_output = stored_output(body) is not None
    if body["kind"] == "Job":
        report.job = body["metadata"]["name"]
        report.pod = status.get("pod")
        report.group = status.get("group")
        report.attempts, report.due_at = status.get("attempts", 0), moment(status.get("dueAt"))
        report.errors = [Failure.model_validate(error) for error in status.get("errors", ())]
        report.external, report.tenant = spec.get("external", False), status.get("tenant")
        if "answer" in spec and report.reason == Reason.AWAITING_EXTERNAL:
            with suppress(Invalid):
                declared = {name: parse(Parameter, each) for name, each in spec["answer"].items()}
                report.wanted_answer = answers.wanted(declared)
    return report


def _deadline(body: Object) -> datetime | None:
    status, timeout = body.get("status", {}), body.get("spec", {}).get("awaitTimeout")
    if is_final(body) or status.get("phase") == "Compensating":
        return None
    if timeout and (wait := status.get("awaiting", {})).get("on") in ("Children", "External"):
        return datetime.fromisoformat(wait["since"]) + parse_duration(timeout)
    return moment(status.get("deadlineAt"))


def head(body: Object) -> Report:
    meta, spec, status = body["metadata"], body.get("spec", {}), body.get("status", {})
    report = Report(
        kind=body["kind"],
        name=meta["name"],
        namespace=meta["namespace"],
        uid=meta["uid"],
        labels=meta.get("labels", {}),
        title=title(body),
        description=description(body),
        created_at=moment(meta.get("creationTimestamp")),
        deleting="deletionTimestamp" in meta,
        suspended=spec.get("suspend", False),
        cancel_asked=spec.get("cancel", False),
        duplicate_of=status.get("duplicateOf"),
        workflow=label(body, names.WORKFLOW),
        failed_step=status.get("failedStep"),
        deps=spec.get("deps") or [],
        undoable=bool(status.get("undoable")),
    )
    if body["kind"] == "JobBatch":
        report.items, report.due_at = _entries(body), moment(status.get("dueAt"))
    return from_object(report, body)


def _entries(batch: Object) -> Items:
    ledger = entries.ledger_of(batch)
    total, failed = len(ledger.states), ledger.count(entries.FAILED)
    completed = ledger.count(entries.State.COMPLETED + entries.State.JOB_COMPLETED)
    stopped = total - completed - failed - ledger.count(entries.UNFINISHED)
    started_at = moment(batch.get("status", {}).get("startedAt"))
    return Items(total, completed, failed, started_at, cancelled=stopped)


def declared_step(step: Declared, task: Object) -> StepReport:
    return StepReport(
        name=step.name,
        program=program(task),
        worker=task.get("worker"),
        queue=task.get("queue"),
        priority=priority if isinstance(priority := task.get("priority"), int) else None,
        settings={".".join(address): text for address, text in task.get(COMPUTED, {}).items()},
        external=task.get("external", False),
        calls_subflow="workflow" in task,
    )


def computed_values(task: Object, job: Object) -> dict[str, str]:
    """What the declared task's computed settings came to in its Job."""
    found = {address: computed.get(job["spec"], address) for address in task.get(COMPUTED, ())}
    return {".".join(address): str(value) for address, value in found.items() if value is not None}


def fan_out(report: StepReport, batches: list[Object], counts: ItemCounts | None) -> None:
    """Fill in a fan-out's report. It is Executing unless all its Jobs wait, and then has their reason."""
    report.phase = "Executing"
    if counts:
        ran = counts.succeeded - counts.skipped
        report.items = Items(
            counts.total, ran, counts.failed, counts.started_at, counts.secret, counts.skipped
        )
        report.started_at = counts.started_at
    live = [job["status"] for job in batches if "status" in job and not is_final(job)]
    # After an item has succeeded, a wait for the next slot is normal, and is not shown.
    reasons = {status.get("reason") for status in live}
    between_slots = counts and counts.succeeded and WaitsOn.SLOT in map(waits_on, reasons)
    if live and None not in reasons and not between_slots:
        report.phase = live[0].get("phase", "Scheduled")
        report.reason, report.message = live[0].get("reason"), live[0].get("message", "")
        if report.reason == Reason.AWAITING_CHILDREN:
            report.message = "its items wait for their sub-flows or children"
    errors = [error for job in batches for error in job.get("status", {}).get("errors", ())]
    report.errors = [Failure.model_validate(error) for error in errors[-limits.ERRORS :]]


def awaiting_items(batches: list[Object]) -> list[Object]:
    waiting = [job for job in batches if job.get("status", {}).get("phase") == "Awaiting"]
    return sorted(waiting, key=lambda job: job["spec"]["link"]["batch"])[:AWAITING_ITEMS]


def from_ledger(report: StepReport, entry: StepResult) -> None:
    """Overwrite the report from the ledger, but keep the Job's message, which may be longer."""
    if (report.phase, report.reason) != (entry.phase, entry.reason) or not report.message:
        report.message = entry.message or ""
    report.phase, report.reason, report.attempts = entry.phase, entry.reason, entry.attempts
    report.started_at, report.finished_at = entry.started_at, entry.finished_at
    report.has_output, report.due_at = entry.output is not None, None


def why_not_started(run: Report, step: Declared) -> tuple[str, str | None, str]:
    """The phase, reason and message of a step that has no Job and no record."""
    follows_started_step = step.follows and run.steps[step.follows].started_at
    if run.final or (run.phase == "Compensating" and not (step.is_finally or follows_started_step)):
        return "Cancelled", None, ""
    steps = run.steps
    if unmet := [dep for dep in step.deps if dep not in steps or not steps[dep].final]:
        return "Pending", Reason.WAITING_FOR_DEPS.value, f"waits for {some(unmet)}"
    if step.is_finally:
        return "Pending", None, "runs last"
    if run.suspended:
        return "Pending", Reason.SUSPENDED.value, "the run is suspended"
    return "Pending", None, ""


def all_items(fan_outs: list[Items]) -> Items | None:
    if not fan_outs:
        return None
    total, succeeded, failed, skipped = map(
        sum, zip(*((i.total, i.succeeded, i.failed, i.skipped) for i in fan_outs), strict=True)
    )
    started_at = min((i.started_at for i in fan_outs if i.started_at), default=None)
    return Items(total, succeeded, failed, started_at, skipped=skipped)
