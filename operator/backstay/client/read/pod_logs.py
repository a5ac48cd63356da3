"""The lines that Jobs have printed in one pod, which they may share."""

from collections import Counter
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress

from backstay.api import names
from backstay.api.base import Object
from backstay.api.stored.fields import attempt_in
from backstay.api.stored.logs import LogSource
from backstay.client.namespace import Namespace
from backstay.client.read.report import LogLine
from backstay.ports import NotFound
from backstay_worker.wire import split_log_line


def log_line(source: LogSource, root: str, attempt: int, text: str) -> LogLine:
    """`root` is the UID of the Job or Workflow whose log was asked for."""
    path = "/".join(source.path_from(root) or ())
    return LogLine(source.job, source.step, source.role, attempt, text, path, source.item)


class PodLog:
    """It can be read again and again, and gives each line once."""

    def __init__(self, objects: Namespace, root: str, name: str) -> None:
        self._objects, self._root, self.name = objects, root, name
        self.unknown_jobs: set[str] = set()
        """The Jobs whose lines the current read has skipped, because they had not been added."""
        self._attempts_given: set[tuple[str, int]] = set()
        """Each Job's name with each attempt of which a line has been given."""
        self._jobs: dict[str, tuple[Object, LogSource]] = {}
        self._given = Counter[str]()
        self._shared = True

    def add(self, job: Object, source: LogSource) -> None:
        if not self._jobs:
            self._shared = not _is_own_pod(job, self.name)
        self._jobs[source.job] = job, source

    @property
    def busy(self) -> bool:
        return any(job["status"].get("attempt", {}).get("pod") == self.name for job, _ in self._jobs.values())

    async def read(self, *, follow: bool) -> AsyncGenerator[LogLine, None]:
        seen = Counter[str]()
        self.unknown_jobs = set()
        if not self._jobs:
            return
        stream = self._objects.connection.logs.read_log(self._objects.namespace, self.name, follow=follow)
        with suppress(NotFound):
            async with aclosing(stream) as lines:
                async for text in lines:
                    if line := self._line(text):
                        seen[line.job] += 1
                        if seen[line.job] > self._given[line.job]:
                            yield line
                            self._given[line.job] += 1
                            self._attempts_given.add((line.job, line.attempt))

    def _line(self, text: str) -> LogLine | None:
        marked = split_log_line(text)
        if self._shared:
            if marked is None:
                return None
            if marked[0] not in self._jobs or marked[0] in self.unknown_jobs:
                self.unknown_jobs.add(marked[0])
                return None
            job, source = self._jobs[marked[0]]
        else:
            [(job, source)] = self._jobs.values()
        if marked and marked[0] == source.job:
            _, attempt, text = marked
        else:
            attempt = attempt_in(job, self.name)
        return log_line(source, self._root, attempt, text)

    def has_given(self, job: str, attempt: int) -> bool:
        """Whether a line of that attempt has been given. A pod that is not shared has only one attempt."""
        return (job, attempt) in self._attempts_given or bool(self._attempts_given and not self._shared)


def _is_own_pod(job: Object, pod: str) -> bool:
    meta, numbers = job["metadata"], filter(str.isdecimal, pod.split("-"))
    return any(pod == names.attempt_pod(meta["name"], meta["uid"], int(number)) for number in numbers)
