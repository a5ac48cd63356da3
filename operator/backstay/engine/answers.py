"""Answers from outside, `complete` and `fail`: what a task takes, and why one is refused."""

from collections.abc import Mapping
from typing import Literal

from backstay.api.base import Object
from backstay.api.problems import describe, suggest
from backstay.api.resources.parameter import Parameter
from backstay.api.resources.request import Refusal
from backstay.api.resources.status import Reason
from backstay.api.stored import values
from backstay.engine.requests import Declined

Answer = Literal["complete", "fail"]
_DONE: dict[str, str] = {"complete": "completed", "fail": "failed"}
_WANTED_SHOWN = 600


def checked(declared: Mapping[str, Parameter], output: str, *, secret: bool) -> str:
    """The JSON text of an output, with the defaults of the task's `answer`. Raises Declined."""
    try:
        given = values.loads(output)
    except ValueError:
        raise Declined("the output is not JSON") from None
    given = {} if given is None else given
    if mistake := _mistake(declared, given):
        raise Declined(f"{'the output does not fit' if secret else mistake}; {wanted(declared)}")
    return values.dumps(
        {name: each.default for name, each in declared.items() if each.default is not None} | given
    )


def _mistake(declared: Mapping[str, Parameter], given: object) -> str | None:
    if not isinstance(given, dict):
        return f"the output must be a mapping, not {describe(given)}"
    for name, value in given.items():
        if name not in declared:
            return f"there is no key {describe(name)}{suggest(name, declared)}"
        if mistake := declared[name].mistake(value):
            return f"{name} {mistake}"
    return next(
        (f"{name} is required" for name, each in declared.items() if each.required and name not in given),
        None,
    )


def wanted(declared: Mapping[str, Parameter]) -> str:
    """What to answer, in words."""
    keys = ", ".join(f"{name} ({each.summary()})" for name, each in declared.items())
    return values.clip(f"its answer takes {keys}", _WANTED_SHOWN)


def taken(outcome: Object) -> Answer | None:
    """The answer that an external task accepted, by its Job's status or its result in the ledger."""
    if outcome.get("reason") == Reason.REJECTED:
        return "fail"
    completed = outcome.get("phase") == "Completed" and outcome.get("reason") != Reason.RESCUED
    return "complete" if completed or "verdict" in outcome else None


def refusal(given: str, earlier: str | None, ending: str) -> Declined:
    """`earlier` is the answer that was accepted, if any. `ending` says what else ended the wait."""
    if given == earlier:
        return Declined(f"it has already been {_DONE[given]}", Refusal.ALREADY_ANSWERED)
    why = f"it has already been {_DONE[earlier]}" if earlier else ending
    return Declined(f"the answer is too late: {why}", Refusal.TOO_LATE)


def refusal_after(given: str, outcome: Object) -> Declined:
    """For a task that has ended, or has an answer."""
    reason = f" ({outcome['reason']})" if outcome.get("reason") else ""
    return refusal(given, taken(outcome), f"it is {outcome.get('phase')}{reason}")
