"""How an attempt ended, read from a runner's report or from a command's exit and output file."""

import base64
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Literal, cast

from backstay.api import limits
from backstay.api.base import parse_duration
from backstay.api.resources.job import Attempt, Failure
from backstay.api.resources.status import Reason
from backstay.api.resources.task import Task
from backstay.api.stored import values
from backstay.api.stored.ledger import Handover
from backstay.engine.process import Process
from backstay.engine.task import artifact_rules, inheritance, retry
from backstay_worker import codec, wire

Kind = Literal["complete", "batch", "retry", "discard", "cancel", "snooze", "interrupted"]

_ASKED: dict[str, tuple[Kind, Reason]] = {
    "retry": ("retry", Reason.ERROR),
    "discard": ("discard", Reason.DISCARDED),
    "cancel": ("cancel", Reason.CANCELLED),
    "snooze": ("snooze", Reason.SNOOZED),
}
_SUFFERED: dict[str, tuple[Kind, Reason, str]] = {
    "timeout": ("retry", Reason.TIMED_OUT, "it ran past its timeout"),
    "crashed": ("retry", Reason.CRASHED, "its process died"),
}
_REASONS = frozenset(Reason)
_LARGE = "set output: {large: true}"


@dataclass(frozen=True, slots=True)
class AttemptResult:
    kind: Kind
    reason: str = ""
    message: str = ""
    ran: bool = True
    """The program may have started."""
    certain: bool = False
    """The program itself said that it had not succeeded."""
    quoted: bool = False
    """The message has text from the program, which may hold a secret."""
    detail: str | None = None
    exit_code: int | None = None
    after: timedelta | None = None
    output: str | None = None
    report: wire.Result | None = None
    """For a batch: what to record in place of the runner's own report."""

    def without_text(self) -> "AttemptResult":
        hidden = "its text is withheld, since it can read a Secret output"
        return replace(self, detail=None, message=hidden if self.quoted else self.message)

    def failure(self, attempt: int, at: datetime, pod: str | None) -> Failure:
        return Failure(
            attempt=attempt,
            at=at,
            reason=self.reason or Reason.ERROR,
            message=values.clip(self.message, limits.MESSAGE),
            detail=self.detail and values.clip(self.detail, limits.DETAIL, keep_end=True),
            exit_code=self.exit_code,
            pod=pod,
        )


def stopped(attempt: Attempt, *, ran: bool) -> AttemptResult:
    """The attempt ended because it was told to."""
    kind: Kind = "cancel" if attempt.stop == Reason.CANCELLED else "retry"
    return AttemptResult(kind, attempt.stop or "", attempt.stop_message or "", ran=ran)


def from_report(
    report: wire.Ending, attempt: Attempt | None, process: Process | None = None
) -> AttemptResult:
    outcome, ran = report["outcome"], report["started"]
    said = report.get("reason") if report.get("reason") in _REASONS else None
    if outcome in _ASKED:
        kind, reason = _ASKED[outcome]
        after = retry.asked_wait(report["after"]) if report.get("after") is not None else None
        # A reason comes from the runner, not the handler, which may well have done its work.
        message = report.get("message") or reason.meaning
        quoted = said not in (Reason.UNKNOWN_HANDLER, Reason.IMPORT_FAILED, Reason.START_TIMEOUT)
        return AttemptResult(
            kind, said or reason, message, ran, not said, quoted, report.get("detail"), after=after
        )
    if outcome in _SUFFERED:
        kind, reason, message = _SUFFERED[outcome]
        message = report.get("message") or message
        if outcome == "timeout" and attempt and attempt.progress and attempt.progress.message:
            message += f"; its last progress was: {attempt.progress.message}"
        return AttemptResult(kind, said or reason, message, ran, detail=report.get("detail"))
    if attempt and attempt.stop:
        return stopped(attempt, ran=ran)
    evicted = process is not None and process.reason == Reason.EVICTED
    message = report.get("message") or "its pod was told to stop"
    return AttemptResult("interrupted", Reason.EVICTED if evicted else Reason.POD_LOST, message, ran)


def from_handover(first: Handover) -> AttemptResult:
    """How an item's attempt in an automatic batch ended."""
    result = cast(wire.Result, first.result)
    if result["outcome"] == "complete":
        return replace(completed(result.get("output"), limits.VALUE), report=result)
    return from_report(result, None)


def from_process(process: Process | None, attempt: Attempt, log: str) -> AttemptResult | None:
    """How a process that is over ended, or None if it exited by its own choice."""
    ran = process is None or process.started_at is not None or process.unconfirmed
    if process and process.reason == Reason.OOM_KILLED:
        message = process.message or "it ran out of memory: raise resources.limits.memory"
        return AttemptResult(
            "retry", Reason.OOM_KILLED, message, detail=log or None, exit_code=process.exit_code
        )
    if process and not (process.deleted_by or process.reason or process.exit_code is None):
        return None
    if attempt.stop:
        return stopped(attempt, ran=ran)
    if process and process.reason == Reason.POD_MISCONFIGURED and not process.deleted_by:
        return AttemptResult("retry", process.reason, process.message, ran=False, certain=True)
    if process and process.reason == Reason.EVICTED:
        return AttemptResult("interrupted", Reason.EVICTED, process.message or "its pod was evicted", ran)
    message = process.message if process and not process.deleted_by else ""
    return AttemptResult(
        "interrupted", Reason.POD_LOST, message or f"its pod {attempt.pod} was deleted or lost", ran
    )


def from_command(
    task: Task, process: Process, report: wire.Result | None, log: str, limit: int
) -> AttemptResult:
    """A command exited. `report` is its output file, if a helper container brought it."""
    data, size = process.output, len(process.output)
    if report:
        data, size = base64.b64decode(report.get("output", "")), report.get("size", 0)
    if process.exit_code:
        return _failure(task, process.exit_code, data, log)
    if inheritance.store(task) == "None":
        return AttemptResult("complete")
    if report and report["outcome"] != "file":
        return _bad_output(report.get("message", "the output cannot be read"))
    large = wants_large_output(task)
    if process.output_cut_at and not large:
        most = process.output_cut_at - 1
        return _bad_output(f"the output is {most + 1} bytes or more, and the limit is {most}: {_LARGE}")
    if process.output_cut_at or size > len(data):
        return too_large(max(size, process.output_cut_at or 0), limit)
    return _read_output(task, data, limit, exact=large)


def wants_large_output(task: Task) -> bool:
    """The helper container that stores a command's artifacts brings its output too."""
    large = task.output and task.output.large
    return inheritance.store(task) == "Secret" or bool(large or artifact_rules.puts(task))


def completed(text: str | None, limit: int) -> AttemptResult:
    if text and len(text) * 4 > limit and (size := codec.size(text)) > limit:
        return too_large(size, limit)
    return AttemptResult("complete", output=text)


def too_large(size: int, limit: int) -> AttemptResult:
    cure = "write the data as an artifact, or keep it elsewhere and return its address"
    return _bad_output(f"the output is {size} bytes and the limit is {limit}: {cure}")


def _bad_output(message: str) -> AttemptResult:
    return AttemptResult("discard", Reason.BAD_OUTPUT, message)


def _read_output(task: Task, data: bytes, limit: int, *, exact: bool) -> AttemptResult:
    as_text = task.output is not None and task.output.format == "text"
    try:
        text = data.decode("utf-8" if as_text else "utf-8-sig")
    except UnicodeDecodeError:
        text = None
    # The kubelet turns bytes that are not UTF-8 into U+FFFD, so a real one cannot be told from damage.
    if text is None or (not exact and "\ufffd" in text):
        cure = 'write {"$bytes": BASE64} for binary data' + ("" if exact else f", or {_LARGE} to keep U+FFFD")
        return _bad_output(f"the output is not valid UTF-8: {cure}")
    if as_text:
        # As in a shell's `$(...)`, the newline that `echo` adds is not part of the value.
        return completed(values.dumps(text.removesuffix("\n")) if text else None, limit)
    try:
        text = text.strip(" \t\r\n")
        values.loads(text or "null")
    except ValueError as error:
        return _bad_output(f"the output is not JSON ({error}): mend it, or set output: {{format: text}}")
    return completed(text or None, limit)


def _failure(task: Task, exit_code: int, data: bytes, log: str) -> AttemptResult:
    kind: Kind = "discard" if exit_code in retry.Policy(task).discard_on else "retry"
    # Above 128 a shell reports a signal: the program did not choose to fail.
    failure = AttemptResult(kind, Reason.ERROR, f"exit code {exit_code}", certain=exit_code <= 128)
    failure = replace(failure, detail=log or None, exit_code=exit_code)
    try:
        asked = values.loads(data.decode())
        kind, reason = _ASKED[asked["outcome"]]
    except (ValueError, TypeError, KeyError):
        return failure
    try:
        after = parse_duration(asked["after"]) if "after" in asked else None
    except ValueError as error:
        return replace(failure, message=f"{failure.message}; in its outcome, after: {error}", quoted=True)
    message = str(asked.get("message") or failure.message)
    return replace(failure, kind=kind, reason=reason, message=message, after=after, certain=True, quoted=True)
