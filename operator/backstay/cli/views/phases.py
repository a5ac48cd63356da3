"""How each phase looks, and the words for a step's state."""

from datetime import datetime, timedelta

from backstay.api.stored import values
from backstay.cli.terminal import Line, age, duration, one_line
from backstay.client.read.report import SECRET, Items, StepReport, time_alive
from backstay.client.read.rows import Row

_LOOKS = {
    "Completed": ("✓", "green"),
    "Executing": ("●", "cyan"),
    "Running": ("●", "cyan"),
    "Retryable": ("↻", "yellow"),
    "Awaiting": ("◆", "magenta"),
    "Held": ("◆", "bold magenta"),
    "Compensating": ("↶", "cyan"),
    "Compensated": ("↶", "yellow"),
    "Discarded": ("✗", "red"),
    "Failed": ("✗", "red"),
    "CompensationFailed": ("✗", "bold red"),
    "Cancelled": ("⊘", "dim"),
    "Skipped": ("⊘", "dim"),
    "Pending": ("○", "dim"),
}
_BAR = 20
_PREVIEW = 60


def look(phase: str) -> tuple[str, str]:
    """A mark and a style."""
    return _LOOKS.get(phase, ("○", "yellow"))


def took(step: StepReport | Row, now: datetime) -> str:
    end = step.finished_at if step.final else now
    return duration(time_alive(step.started_at, end, step.dead_spans)) if step.started_at and end else ""


def why(step: StepReport, now: datetime) -> str:
    """The reason for a wait or an ending, and the time that is left, in one line."""
    limit = "times out" if step.job else "deadline"
    left = f"{limit} in {age(step.deadline_at - now)}" if step.deadline_at else ""
    return "; ".join(filter(None, (_reason(step, now), left)))


def _reason(step: StepReport, now: datetime) -> str:
    if step.phase == "Executing" and step.progress and not step.reason:
        return f"{step.progress} {one_line(step.progress_message)}".rstrip()
    reason, message = step.reason, one_line(step.message)
    if step.phase == "Retryable" and not message and step.errors:
        message = one_line(step.errors[-1].message)
    if step.due_at and step.due_at > now and not step.final:
        due = age(max(step.due_at - now, timedelta(seconds=1)))
        if reason == "NotDue":
            return f"due in {due}"
        return f"{'retries' if step.phase == 'Retryable' else 'wakes'} in {due}" + (
            f": {message}" if message else ""
        )
    if reason == "AwaitingChildren" and step.children:
        return (
            f"its sub-flow is Held: {one_line(step.children.message)}"
            if step.children.phase == "Held"
            else ""
        )
    if reason == "Enqueued":
        return message
    if step.phase == "Skipped":
        return message or "its `when` is false"
    if step.phase == "Cancelled" and not (reason or message or step.attempts):
        return "never started"
    if message and (step.phase in ("Pending", "Running") or reason in ("Error", "StepFailed", step.phase)):
        return message
    return ": ".join(filter(None, (reason, message)))


def preview(value: object, length: int = _PREVIEW) -> str:
    return values.clip(SECRET if value is SECRET else values.dumps(value), length)


def bar(items: Items, now: datetime | None) -> Line:
    """A fan-out's progress. While it runs, which `now` says, it has a bar, a rate and an estimate."""
    line: Line = []
    if now and items.total:
        filled = min(_BAR, _BAR * items.done // items.total)
        line = [("█" * filled, "cyan"), ("░" * (_BAR - filled) + " ", "dim")]
    line.append((f"{items.done:,}/{items.total:,} items", ""))
    if items.failed:
        line.append((f", {items.failed:,} failed", "red"))
    if items.skipped:
        line.append((f", {items.skipped:,} skipped", "dim"))
    if items.cancelled:
        line.append((f", {items.cancelled:,} cancelled", "dim"))
    if now and items.started_at and now > items.started_at and 0 < items.done < items.total:
        each = (now - items.started_at) / items.done
        rate = items.done / (now - items.started_at).total_seconds()
        left = (now - items.started_at) * ((items.total - items.done) / items.done)
        pace = f"{rate:,.0f}/s" if rate >= 1 else f"{duration(each)} each"
        line.append((f", {pace}", "dim"))
        # A chain always has one link to go, however long it will be.
        if items.total - items.done > 1:
            line.append((f", about {age(max(left, timedelta(seconds=1)))} left", "dim"))
    return line
