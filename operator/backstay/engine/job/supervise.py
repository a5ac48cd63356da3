"""Watches over an executing attempt: launches it, stops it, and says when and how it has ended."""

from datetime import datetime, timedelta

from backstay.api.base import format_duration, format_time
from backstay.api.resources.job import Attempt, JobPhase
from backstay.api.resources.status import Reason, WaitsOn
from backstay.api.resources.task import Task
from backstay.api.stored import values
from backstay.engine.actions import Directive
from backstay.engine.job import attempt_result, progress
from backstay.engine.job.attempt_result import AttemptResult
from backstay.engine.job.decision import Decision, output_limit
from backstay.engine.process import Process
from backstay.engine.scheduling.slots import PodProblem
from backstay.engine.task import retry

# A runner enforces a handler's timeout itself. This is for a runner that has hung.
RUNNER_SLACK = timedelta(seconds=60)
_STUCK_AFTER = timedelta(seconds=30)
_CANCELLED = "it was cancelled"
TROUBLES = frozenset(reason for reason in Reason if reason.waits_on == WaitsOn.POD)


def follow(decision: Decision, attempt: Attempt) -> AttemptResult | None:
    """How the attempt ended, or None while it goes on."""
    facts, task = decision.facts, decision.task
    report, process = facts.report, facts.process
    limit = output_limit(task, has_bucket=facts.bucket_folder is not None)
    if report and (attempt.handler or report.get("reason") == Reason.BAD_ARTIFACT):
        if report["outcome"] == "complete":
            return attempt_result.completed(report.get("output"), limit)
        if report["outcome"] == "batch":
            return AttemptResult("batch")
        return attempt_result.from_report(report, attempt, process)
    if facts.unlaunched:
        return _launch(decision, attempt)
    daemon = decision.link.daemon
    if daemon and process and process.host and process.alive and not (attempt.stop or process.deleted_by):
        # Only a test's stand-in for a server has an output of its own.
        return attempt_result.completed(
            process.output.decode() or values.dumps(daemon.output(process.host)), limit
        )
    if process and process.alive:
        _supervise(decision, attempt, process)
        return None
    if awaits_late_pod(decision, attempt):
        return None
    if ending := attempt_result.from_process(process, attempt, facts.log):
        return ending
    assert process is not None
    if attempt.handler:
        # A pool's pod is given attempts only once its runner has started.
        cure = "" if attempt.pool else ": the image needs backstay_worker"
        message = f"its runner exited with code {process.exit_code}{cure}"
        return AttemptResult(
            "retry", Reason.CRASHED, message, detail=facts.log or None, exit_code=process.exit_code
        )
    if daemon and not process.exit_code:
        message = "it exited before it was ready: keep the server in the foreground"
        return AttemptResult("retry", Reason.CRASHED, message, exit_code=0)
    if process.collecting and not report and not process.gone:
        _supervise(decision, attempt, process)
        return None
    if (process.output_lost or process.collecting) and not (report or process.exit_code):
        return AttemptResult("interrupted", Reason.POD_LOST, "the container that collects its output died")
    return attempt_result.from_command(task, process, report, facts.log, limit)


def awaits_late_pod(decision: Decision, attempt: Attempt) -> bool:
    """Whether the attempt cannot end yet, because a request to create its pod may still be carried out."""
    if (until := decision.facts.in_doubt_until) is None or decision.wake_at(until):
        return False
    message = f"a request to create its pod {attempt.pod} may be under way until {format_time(until)}"
    decision.rest(JobPhase.EXECUTING, Reason.POD_IN_DOUBT, message)
    return True


def start_deadline(task: Task, since: datetime) -> datetime:
    return since + retry.start_timeout(task)


def too_slow(task: Task, cause: str) -> str:
    limit = format_duration(retry.start_timeout(task))
    return f"its pod did not start within {limit}" + (f": {cause}" if cause else "")


def _launch(decision: Decision, attempt: Attempt) -> AttemptResult | None:
    refusal = decision.facts.refusal
    cause = refusal.message if refusal else None
    ending = refused(decision, refusal, refusal.since) if refusal else None
    if decision.directive >= Directive.DRAIN or attempt.stop:
        ending = AttemptResult("cancel", Reason.CANCELLED, _because(_CANCELLED, cause), ran=False)
    if ending is None:
        decision.rest(JobPhase.EXECUTING, refusal.reason if refusal else None, cause)
        decision.order = "Launch"
    elif awaits_late_pod(decision, attempt):
        return None
    return ending


def refused(decision: Decision, trouble: PodProblem, since: datetime) -> AttemptResult | None:
    """The end of an attempt for which no pod can be had, or None while that may yet pass."""
    if trouble.reason in (Reason.INVALID, Reason.DAEMON_LOST, Reason.NAMESPACE_TERMINATING):
        return AttemptResult("discard", trouble.reason, trouble.message, ran=False)
    patient = trouble.reason in (Reason.QUOTA_EXCEEDED, Reason.OBJECT_STORE_UNAVAILABLE)
    if not patient and decision.wake_at(start_deadline(decision.task, since)):
        return AttemptResult(
            "retry", Reason.START_TIMEOUT, too_slow(decision.task, trouble.message), ran=False
        )
    return None


def _supervise(decision: Decision, attempt: Attempt, process: Process) -> None:
    progress.record(decision, attempt)
    if not attempt.stop:
        attempt.stop, attempt.stop_message = _reason_to_stop(decision, attempt, process) or (None, None)
    if process.deleted_by and decision.wake_at(process.deleted_by + _STUCK_AFTER):
        message = f"the pod {process.name} was deleted and has not ended: check its node"
        decision.rest(JobPhase.EXECUTING, Reason.POD_STUCK, message)
    elif process.node_lost:
        decision.rest(JobPhase.EXECUTING, Reason.NODE_NOT_READY, process.message)
    elif attempt.stop:
        decision.rest(JobPhase.EXECUTING, Reason.STOPPING, attempt.stop_message)
    elif decision.facts.bucket_wait:
        decision.rest(JobPhase.EXECUTING, Reason.OBJECT_STORE_UNAVAILABLE, decision.facts.bucket_wait)
    elif process.state == "Pending" and process.reason:
        decision.rest(JobPhase.EXECUTING, process.reason, process.message)
    elif process.state == "Running" and (daemon := decision.link.daemon):
        decision.rest(
            JobPhase.EXECUTING, message=f"it waits for its server to be ready on port {daemon.port}"
        )
    else:
        decision.rest(JobPhase.EXECUTING)
    decision.order = "Stop" if attempt.stop else "Collect" if process.state == "Ended" else None


def _reason_to_stop(decision: Decision, attempt: Attempt, process: Process) -> tuple[Reason, str] | None:
    task = decision.task
    troubled = process.state == "Pending" and process.reason is not None
    cause = process.message if troubled else ""
    if decision.directive == Directive.STOP or (decision.directive == Directive.DRAIN and troubled):
        return Reason.CANCELLED, _because(_CANCELLED, cause)
    # A transfer takes as long as it takes. A runner times its handler apart from those.
    if decision.facts.moves_artifacts and (process.moving_artifacts or process.collecting or attempt.handler):
        return None
    if process.state == "Pending":
        # A pod with nothing wrong may have been waiting for its input while no operator ran.
        since = process.created_at if troubled else _watched_since(decision, process.created_at)
        late = decision.wake_at(start_deadline(task, max(since, process.artifacts_came_at or since)))
        return (Reason.START_TIMEOUT, too_slow(task, cause)) if late else None
    if process.state == "Ended":
        return _collector_overdue(decision)
    if (daemon := decision.link.daemon) and process.started_at and not task.timeout:
        limit = retry.start_timeout(task)
        message = f"its server was not ready on port {daemon.port} within {format_duration(limit)}"
        return (Reason.START_TIMEOUT, message) if decision.wake_at(process.started_at + limit) else None
    if not (task.timeout and process.started_at) or (decision.link.batched and not decision.link.automatic):
        return None
    began = decision.facts.taken_at if attempt.handler else process.started_at
    allowed = task.timeout + (RUNNER_SLACK if attempt.handler else timedelta())
    if began is None:
        return _runner_overdue(decision, process.started_at, allowed)
    if decision.wake_at(began + allowed):
        return Reason.TIMED_OUT, f"it ran past its timeout of {format_duration(task.timeout)}"
    return None


def _runner_overdue(decision: Decision, started: datetime, allowed: timedelta) -> tuple[Reason, str] | None:
    """The runner has not said that it has the attempt, so the handler's timeout has not begun."""
    # Nothing wakes the Job when the runner takes the attempt, so check again after one timeout.
    decision.wake_at(decision.facts.now + allowed)
    if decision.wake_at(start_deadline(decision.task, _watched_since(decision, started)) + allowed):
        return Reason.START_TIMEOUT, "its runner has not reached the gateway: look at its log"
    return None


def _watched_since(decision: Decision, since: datetime) -> datetime:
    return max(since, decision.facts.known_since or since)


def _collector_overdue(decision: Decision) -> tuple[Reason, str] | None:
    since = decision.facts.ended_at or decision.facts.now
    if decision.wake_at(start_deadline(decision.task, since)):
        return Reason.START_TIMEOUT, "the container that collects its output never reached the gateway"
    return None


def _because(what: str, cause: str | None) -> str:
    return f"{what} before its pod could start: {cause}" if cause else what
