"""What a client raises, beside `api.problems.Invalid` for bad input and the Store's own errors."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

from backstay.api.problems import some
from backstay.client.ref import Ref
from backstay.ports import NotFound, Unavailable

if TYPE_CHECKING:
    from backstay.client.read.report import Report


class ClientError(Exception):
    pass


class Ambiguous(ClientError):
    """A name fits several things."""

    def __init__(self, name: str, candidates: list[str]) -> None:
        super().__init__(f"{name!r} is ambiguous: use one of {some(candidates, 10)}")
        self.candidates = candidates


class WrongState(ClientError):
    """The Job or Workflow is not in a state that allows this. Nothing was changed."""


class AlreadyAnswered(WrongState):
    """The external task has already taken this kind of answer, `complete` or `fail`. The first stands."""


class TooLate(WrongState):
    """The external task ended without this answer: it timed out, was cancelled, or took the opposite one."""


class Deleted(NotFound):
    """It was deleted before it finished, or before its result was read."""


class Unconfirmed(Unavailable):
    """A write may or may not have taken effect. `name` is the object to look at."""

    def __init__(self, name: str, message: str) -> None:
        super().__init__(message)
        self.name = name


class PartlyEnqueued(ClientError):
    """`enqueue_many` stopped part of the way. Each position of its input is in one of three sets."""

    def __init__(
        self, stored: Mapping[int, Ref], unknown: Mapping[int, str], unstored: list[int], cause: str
    ) -> None:
        super().__init__(
            f"{len(stored)} Jobs were stored, {len(unknown)} may have been, and {len(unstored)} were not "
            f"(see .stored, .unknown and .unstored): {cause}"
        )
        self.stored = stored
        """The handles of those that were stored."""
        self.unknown = unknown
        """The names of those whose write got no answer."""
        self.unstored = unstored


class Failed(ClientError):
    """A Job or Workflow ended in a phase other than Completed."""

    def __init__(self, report: Report) -> None:
        culprit = report.steps.get(report.failed_step or "", report)
        self.report = report
        self.traceback = (culprit.errors[-1].detail or "") if culprit.errors else ""
        """The remote traceback, or the end of the log."""
        text = f"{report.kind} {report.name} is {report.phase}"
        text += f" ({report.reason})" if report.reason else ""
        text += f": {report.message}" if report.message else ""
        super().__init__(f"{text}\n\n{self.traceback}".rstrip())

    def __reduce__(self) -> tuple[type[Failed], tuple[Report]]:
        return type(self), (self.report,)


class JobFailed(Failed):
    pass


class WorkflowFailed(Failed):
    pass
