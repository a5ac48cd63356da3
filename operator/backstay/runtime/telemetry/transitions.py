"""Tells of the moments in a Job's or Workflow's life that people want to hear of."""

from collections.abc import Callable
from typing import NamedTuple

from backstay.api import kinds
from backstay.api.base import Object
from backstay.runtime.operator import Operator


class Transition(NamedTuple):
    body: Object
    before: Object
    after: Object
    """The status, before and after."""

    @property
    def phase(self) -> str | None:
        """The phase that it has just entered, if any."""
        return self.after.get("phase") if self.after.get("phase") != self.before.get("phase") else None

    @property
    def is_undo(self) -> bool:
        return bool(self.body["spec"].get("link", {}).get("role") == "undo")

    @property
    def failure(self) -> Object | None:
        """The error that has just been recorded."""
        last, earlier = self.after.get("errors", [None])[-1], self.before.get("errors", [None])[-1]
        return last if last != earlier else None


def follow(operator: Operator, tell: Callable[[Transition], None]) -> None:
    """What happened before the operator started is not news."""

    def changed(old: Object | None, new: Object | None) -> None:
        if old and new and operator.ready.is_set() and old.get("status") != new.get("status"):
            tell(Transition(new, old.get("status", {}), new.get("status", {})))

    operator.cache.listen(kinds.RUNS, changed)
