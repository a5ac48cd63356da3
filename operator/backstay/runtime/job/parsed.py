"""The unfinished Jobs that were parsed last, so that the passes over one Job share that work."""

from backstay.api import kinds
from backstay.api.base import Object
from backstay.api.problems import parse
from backstay.api.recent import Recent
from backstay.api.resources.job import Job, JobStatus
from backstay.api.stored.fields import is_final, uid_of
from backstay.api.stored.journal import is_journalled
from backstay.runtime.core.cache import Cache

_KEPT = 512


class ParsedJobs:
    def __init__(self, cache: Cache) -> None:
        self._cache = cache
        self._recent = Recent[str, tuple[Object, Job]](_KEPT)
        cache.listen(kinds.JOB, self._changed)

    def get(self, body: Object) -> Job:
        """The result is shared, and must not be changed. Raises Invalid."""
        uid = uid_of(body)
        earlier, job = self._recent.pop(uid) or (None, None)
        if not (earlier and job and earlier["spec"] is body.get("spec")):
            job = parse(Job, body)
        elif earlier is not body:
            job = parse(Job, {**body, "spec": job.spec})
        if body is self._cache.by_uid(uid) and not is_final(body):
            self._recent.put(uid, (body, job))
        return job

    def note_status(self, written: Object, job: Job, status: JobStatus) -> None:
        """Spare `written`, which is that Job with the status, a parse. It keeps its old resourceVersion."""
        uid = uid_of(written)
        # The API server may change what it is given, and the journal does not.
        if is_journalled(uid) and uid in self._recent and written is self._cache.by_uid(uid):
            self._recent.put(uid, (written, job.model_copy(update={"status": status})))

    def _changed(self, old: Object | None, new: Object | None) -> None:
        if new is None or is_final(new):
            self._recent.pop(uid_of(new or old or {}))
