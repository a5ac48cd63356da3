"""What all the reconcilers share."""

from collections.abc import Callable, Iterator
from datetime import datetime

from backstay.api import kinds, names
from backstay.api.base import Object
from backstay.api.stored.fields import is_final, is_idle_reminder, parent_of, uid_of
from backstay.engine.scheduling.serial_keys import SerialKeys
from backstay.engine.scheduling.slots import Admission
from backstay.engine.scheduling.unique_keys import UniqueKeys
from backstay.engine.workflow.plan_cache import PlanCache
from backstay.outputs.value_store import ValueStore
from backstay.ports import Bucket, Clock, Launcher, OperatorStore, Refused, Store
from backstay.runtime.core.cache import Cache
from backstay.runtime.core.dependants import Dependants
from backstay.runtime.core.workqueue import Reconciler, WorkQueue
from backstay.runtime.core.writer import Writer
from backstay.runtime.job.parsed import ParsedJobs
from backstay.runtime.journal.barrier import LauncherBehindJournal, StoreBehindJournal
from backstay.runtime.journal.journals import Journals
from backstay.runtime.journal.members import Members
from backstay.runtime.pods.cache import PodCache
from backstay.runtime.settings import Settings


class Context:
    def __init__(
        self,
        store: OperatorStore,
        launcher: Launcher,
        clock: Clock,
        settings: Settings,
        bucket: Bucket | None = None,
    ) -> None:
        self.bucket = bucket
        self.clock, self.settings = clock, settings
        self.cache = Cache(clock)
        self.dependants = Dependants(self.cache)
        self.parsed_jobs = ParsedJobs(self.cache)
        self.plans = PlanCache()
        self.processes = PodCache(clock)
        self.queue = WorkQueue(clock)
        self.journals = Journals(store, clock)
        self.members = Members(self.journals, store, self.cache, self.queue, clock)
        self.store: Store = StoreBehindJournal(store, self.journals, self.members)
        self.launcher: Launcher = LauncherBehindJournal(launcher, self.journals, self.members)
        self.value_store = ValueStore(self.store, lambda *refused: self.on_refusal(*refused), files=bucket)
        self.writer = Writer(self.store, self.members, self.cache, self.value_store, clock)
        self.serial_keys = SerialKeys(self.wake, self._unfinished_below)
        self.unique_keys = UniqueKeys(self.wake, self._lineage)
        self.reconcilers: dict[str, Reconciler] = {}
        """For Jobs and Workflows, by kind. Each takes a UID."""
        self.on_refusal: Callable[[str, Refused], object] = lambda namespace, refusal: None
        """Told when the API server refuses to create a value or a pod."""
        self.on_admit: Callable[[str], None] = lambda namespace: None
        self._admissions: dict[str, Admission] = {}
        self._open = False

    def wake(self, uid: str | None) -> None:
        """Queue a pass over that Job or Workflow."""
        if uid and (body := self.cache.by_uid(uid)) and body["kind"] in self.reconcilers:
            self.queue.add(self.reconcilers[body["kind"]], uid)

    def wake_child(self, body: Object | None) -> None:
        """Its parent has moved on. That matters to a finished child only if it is to be released."""
        if body and (
            not is_final(body) or body["metadata"].get("finalizers") or "batch" in body["spec"]["link"]
        ):
            self.wake(uid_of(body))

    def wake_job(self, uid: str) -> None:
        """Like `wake`, but also for a deleted Job, whose attempt may still be running."""
        self.queue.add(self.reconcilers[kinds.JOB.name], uid)

    def release_keys(self, uid: str) -> None:
        self.serial_keys.forget(uid)
        self.unique_keys.forget(uid)

    def next_timer(self) -> datetime | None:
        """When time alone next moves an unfinished Job or Workflow.

        Pruning, Schedules and the next reminder do not count, since they never run out.
        """
        timers = [when for _, when in self.queue.timers(self._admit_later)]
        for reconciler in self.reconcilers.values():
            for uid, when in self.queue.timers(reconciler):
                if (body := self.cache.by_uid(str(uid))) and not (is_final(body) or is_idle_reminder(body)):
                    timers.append(when)
        return min(timers, default=None)

    def admission(self, namespace: str) -> Admission:
        if namespace not in self._admissions:
            self._admissions[namespace] = Admission(self.wake_job)
            self._admissions[namespace].is_open = self._open
        return self._admissions[namespace]

    def admit(self, namespace: str) -> None:
        """Grant the free slots to waiting Jobs."""
        self.queue.add_at(self._admit_later, namespace, self.admission(namespace).admit(self.clock.now()))
        self.on_admit(namespace)

    def open_admission(self) -> None:
        """Start granting slots. Call it once every Job has had a pass, so that none is overtaken."""
        self._open = True
        for namespace, admission in self._admissions.items():
            admission.is_open = True
            self.admit(namespace)

    def _unfinished_below(self, uid: str) -> list[str]:
        """Its children, and the Workflows that it is undoing."""
        below = self.cache.children(uid)
        if body := self.cache.by_uid(uid):
            lookup = self.cache.lookup(body["metadata"]["namespace"])
            undone = body["spec"].get("link", {}).get("undo", ())
            below += filter(None, (lookup(kinds.WORKFLOW, name) for name in undone))
        return [uid_of(each) for each in below if not is_final(each)]

    def _lineage(self, uid: str) -> Iterator[str]:
        seen = set()
        while uid and uid not in seen:
            seen.add(uid)
            yield uid
            uid = parent_of(self.cache.by_uid(uid) or {}) or ""

    async def _admit_later(self, namespace: str) -> datetime | None:
        wake = self.admission(namespace).admit(self.clock.now())
        self.on_admit(namespace)
        return wake


def value_labels(body: Object) -> dict[str, str]:
    """The labels of the ConfigMaps and Secrets that are stored for a Job or Workflow."""
    meta = body["metadata"]
    inherited = {
        key: value for key, value in meta.get("labels", {}).items() if key in (names.WORKFLOW, names.STEP)
    }
    return {names.JOB if body["kind"] == kinds.JOB.name else names.WORKFLOW: meta["name"], **inherited}
