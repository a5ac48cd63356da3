"""The retry policy: how many attempts there are, and how long to wait between them."""

from datetime import timedelta

from backstay.api import limits, names
from backstay.api.resources.task import Retry, WorkerSpec
from backstay.engine.task import inheritance

_DEFAULT = Retry(
    max_attempts=3,
    backoff=timedelta(seconds=2),
    factor=2,
    max_backoff=timedelta(hours=1),
    jitter=0.1,
    discard_on=[],
    max_interruptions=10,
)
_DEFAULT_START_TIMEOUT = timedelta(minutes=10)
_LONGEST = timedelta(days=limits.DURATION_DAYS)


def start_timeout(task: WorkerSpec) -> timedelta:
    return task.start_timeout or _DEFAULT_START_TIMEOUT


class Policy:
    def __init__(self, task: WorkerSpec) -> None:
        chosen = {**_DEFAULT.__dict__, **inheritance.fields(task.retry, Retry.model_fields)}
        self.max_attempts: int = chosen["max_attempts"]
        self.max_interruptions: int = chosen["max_interruptions"]
        self.discard_on: list[int] = chosen["discard_on"]
        self._first: float = chosen["backoff"].total_seconds()
        self._factor: float = chosen["factor"]
        self._jitter: float = chosen["jitter"]
        # The default `maxBackoff` does not shorten a longer `backoff`. An explicit one does.
        capped = task.retry is not None and task.retry.max_backoff is not None
        self._most: float = max(chosen["max_backoff"].total_seconds(), 0 if capped else self._first)

    def backoff(self, failures: int, seed: str) -> timedelta:
        """The wait after that many failures. The jitter is drawn from `seed`, so it is repeatable."""
        growth = self._factor ** min(failures - 1, 128)
        draw = int(names.digest(seed, failures, length=8), 16) / 0xFFFFFFFF
        wait = min(self._first * growth, self._most) * (1 + self._jitter * (2 * draw - 1))
        return timedelta(seconds=min(wait, self._most))


def asked_wait(seconds: float) -> timedelta:
    """A wait that a program asked for, held to the range of a duration."""
    return timedelta(seconds=min(max(seconds, 0), _LONGEST.total_seconds()))
