"""What an automatic batch passes on while it runs, and to the Job that takes one of its items over."""

from dataclasses import replace
from datetime import UTC, datetime

from backstay.api.resources.job import Attempt
from backstay.api.stored.ledger import Handover
from backstay.engine.fanout import batch_job
from backstay.engine.job import after_attempt, attempt_result, out_of_memory
from backstay.engine.job.attempt_result import AttemptResult
from backstay.engine.job.decision import Decision


def settle(decision: Decision, attempt: Attempt) -> None:
    """Store the results that came before a slow item, and give back the items behind it."""
    interim = decision.facts.interim
    if not (interim and decision.link.automatic and decision.link.batched) or attempt.settled is not None:
        return
    if attempt.stop or decision.facts.report:
        return
    interim = out_of_memory.judge(decision, attempt, AttemptResult("batch", report=interim)).report or interim
    try:
        batch_job.absorb(decision, interim)
    except ValueError:
        return  # The attempt's final report repeats these results, and is judged in full.
    attempt.settled, decision.status.ran = interim.get("reached", 0), True


def is_due(decision: Decision) -> bool:
    return bool(decision.link.handed_on and not decision.status.launches)


def ends_the_job(decision: Decision) -> bool:
    """Whether the attempt to be taken over is the last, so that no Worker is needed to record it."""
    first = _first_attempt(decision)
    is_over = first.result["outcome"] in ("complete", "discard", "cancel")
    has_more = first.result.get("children") or decision.task.rescue
    return first.is_last or (is_over and not has_more)


def _first_attempt(decision: Decision) -> Handover:
    return Handover.model_validate(decision.data()["handover"])


def take_over(decision: Decision) -> None:
    """Record the attempt that a batch ran as this Job's first, without running it again."""
    status, first = decision.status, _first_attempt(decision)
    ended_at = datetime.fromtimestamp(first.at, UTC)
    status.launches = status.attempts = 1
    status.pod, status.started_at = first.pod, ended_at
    ending = attempt_result.from_handover(first)
    after_attempt.conclude(decision, replace(ending, kind="discard") if first.is_last else ending)
    if status.due_at:
        status.due_at -= decision.facts.now - ended_at
