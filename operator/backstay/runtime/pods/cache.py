"""The last known state of each pod, or of the local process that stands in for it."""

from collections.abc import Callable
from datetime import datetime

from backstay.api.recent import Recent
from backstay.engine.process import Process
from backstay.ports import Clock

PodKey = tuple[str, str]
"""A namespace and a name."""

_DELETIONS_KEPT = 1_000


class PodCache:
    def __init__(self, clock: Clock) -> None:
        self.listeners: list[Callable[[Process], None]] = []
        self._clock = clock
        self._present: dict[PodKey, Process] = {}
        # A Job may have yet to read how its deleted pod ended, so the latest deletions are kept.
        self._deleted = Recent[PodKey, Process](_DELETIONS_KEPT)
        self._by_purpose: dict[PodKey, dict[str, None]] = {}
        self._ended_at: dict[PodKey, datetime] = {}

    def get(self, namespace: str, name: str) -> Process | None:
        return self._present.get((namespace, name)) or self._deleted.get((namespace, name))

    def all(self) -> list[Process]:
        return list(self._present.values())

    def of_job_or_pool(self, namespace: str, purpose: str) -> list[Process]:
        """`purpose` is a Job's UID or a pool's id."""
        return [self._present[namespace, name] for name in self._by_purpose.get((namespace, purpose), ())]

    def ended_at(self, process: Process) -> datetime | None:
        return self._ended_at.get((process.namespace, process.name))

    def add_if_unseen(self, process: Process) -> None:
        """For the reply to a request. What the watch has reported may be newer, so that stands."""
        if self.get(process.namespace, process.name) is None:
            self.update(process)

    def update(self, process: Process) -> None:
        place = (process.namespace, process.name)
        purpose = (process.namespace, process.tag.job or process.tag.pool or "")
        if process.gone:
            self._present.pop(place, None)
            self._ended_at.pop(place, None)
            self._by_purpose.get(purpose, {}).pop(process.name, None)
            if not self._by_purpose.get(purpose):
                self._by_purpose.pop(purpose, None)
            self._deleted.put(place, process)
        else:
            self._present[place] = process
            self._by_purpose.setdefault(purpose, {})[process.name] = None
            if process.state == "Ended":
                self._ended_at.setdefault(place, self._clock.now())
        for listener in self.listeners:
            listener(process)
