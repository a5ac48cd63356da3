"""Collects what is wrong with a spec, so that its author sees all of it at once."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from backstay.api.problems import Invalid, Path, Problem
from backstay.engine.task.definitions import Missing

MOST = 100


class Mistakes:
    def __init__(self, *, stop_early: bool) -> None:
        self._stop_early = stop_early
        self._problems: list[Problem] = []
        self._only_missing = True

    def __len__(self) -> int:
        return len(self._problems)

    @property
    def full(self) -> bool:
        return len(self) >= MOST

    def add(self, path: Path, message: str) -> None:
        self._problems.append(Problem(path, message))
        self._only_missing = False

    def extend(self, problems: Iterable[Problem]) -> None:
        for problem in problems:
            self.add(problem.path, problem.message)

    @contextmanager
    def collecting(self) -> Iterator[None]:
        """Record an Invalid that the block raises, and go on."""
        try:
            yield
        except Invalid as error:
            self._problems += error.problems
            self._only_missing &= isinstance(error, Missing)
            if self.full or self._stop_early:
                self.raise_any()

    def raise_any(self) -> None:
        """Raises Missing if applying a Worker or a template would mend everything, and otherwise Invalid."""
        if self._problems:
            raise (Missing if self._only_missing else Invalid)(self._problems[:MOST]) from None
