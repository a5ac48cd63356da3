"""What becomes of each entry of a JobBatch.

An entry has its first attempt in a carrier: a batched Job that takes consecutive entries to a pool. If that
attempt does anything but complete it, the entry becomes a Job, which goes on from there. Both steps are
stored in the batch's status before their Jobs are created, so no entry is ever in two places.

Where that would make many Jobs, an entry that is discarded stays in the batch until something needs its Job,
and that Job has recorded its end.
"""

from collections.abc import Iterable
from datetime import datetime

from backstay.api import kinds, limits
from backstay.api.base import Object, format_time
from backstay.api.resources.job import JobSpec
from backstay.api.resources.job_batch import JobBatchStatus
from backstay.api.resources.status import Reason
from backstay.api.stored import entries, values
from backstay.api.stored.entries import EntryLedger, Part, State
from backstay.api.stored.ledger import BatchReport
from backstay.engine.batch import chains, jobs
from backstay.engine.job.decision import Lookup

_AS_JOB = {
    "Completed": State.JOB_COMPLETED,
    "Discarded": State.JOB_DISCARDED,
    "Cancelled": State.JOB_CANCELLED,
}
_LEAVING_AT_ONCE = 100
"""So that a cancel of the batch need not make Jobs of the rest."""


class BatchProgress:
    """One pass's copy of a batch's record."""

    def __init__(self, batch: Object) -> None:
        self.batch, stored = batch, entries.ledger_of(batch)
        self.ledger: EntryLedger = stored.model_copy(update={"parts": [*stored.parts]})
        self.carriers: dict[str, list[int]] = {**batch.get("status", {}).get("carriers", {})}
        self.must_store = False
        """Something can go on only once this is stored. Other changes merely report progress."""

    @property
    def waiting(self) -> int:
        return self.ledger.count(State.WAITING)

    @property
    def had_carriers(self) -> bool:
        """Before this pass."""
        return entries.ledger_of(self.batch).carriers_made > 0

    def has_report(self, stored: str) -> bool:
        return any(part.report == stored for part in reversed(self.ledger.parts))

    def take_report(
        self, stored: str, report: BatchReport, carrier: Object, task: JobSpec | None, now: datetime
    ) -> None:
        finished, status = report.finished(), carrier["status"]
        self._set((at for at in finished if at not in report.faults), State.COMPLETED)
        faulty = [at for at in finished if at in report.faults]
        self._set(faulty, State.LEAVING)
        are_many = self.ledger.count(State.LEAVING + State.DISCARDED + entries.AS_JOB) > limits.FEW_ENTRY_JOBS
        if are_many and task and not chains.digest_in(self.batch):
            dead = (at for at in faulty if jobs.can_stay_discarded(task, report.faults[at].handover))
            self._set(dead, State.DISCARDED)
        times = status["attemptedAt"], status.get("finishedAt") or format_time(now)
        self.ledger.parts.append(Part(finished[0], finished[-1], stored, status["pod"], *times))
        if report.next_args:
            self.ledger.states += State.WAITING
            self.ledger.added = [*self.ledger.added, report.next_args]

    def lose_carriers(self) -> None:
        """What they did with their entries is not known, so those go to the dead set."""
        self.ledger.lost = [*self.carriers.values()]
        self._set(self.ledger.positions(State.CARRIED), State.LEAVING)
        self.carriers, self.must_store = {}, True

    def take_back(self, number: str, status: Object) -> bool:
        """Take back the entries that the carrier will not run. Returns whether there were any."""
        (first, last), has_ended = self.carriers[number], "finishedAt" in status
        carried = [at for at in range(first, last + 1) if self.ledger.states[at] == State.CARRIED]
        kept = [] if has_ended else [at for at in carried if at <= status.get("lastItem", last)]
        if status.get("phase") == "Discarded":
            # Whatever kept it from running them, a Job of each says so, and has all its attempts.
            self._set(carried + self.ledger.positions(State.WAITING)[:_LEAVING_AT_ONCE], State.LEAVING)
        else:
            self._set(carried[len(kept) :], State.WAITING)
        if has_ended:
            del self.carriers[number]
            self.must_store = True
        else:
            self.carriers[number] = [kept[0], kept[-1]] if kept else [first, first - 1]
        return len(kept) < len(carried)

    def take_stops(self, named_in_deps: Iterable[int]) -> None:
        """An entry that is cancelled alone becomes a Job, since that can be retried, and named in `deps`."""
        batch, ledger, idle = self.batch, self.ledger, State.WAITING + State.CANCELLED
        self._set(entries.stopped(batch, ledger, State.DISCARDED, "Delete"), State.JOB_DISCARDED)
        self._set(entries.stopped(batch, ledger, idle, "Delete"), State.DELETED)
        self._set(entries.stopped(batch, ledger, idle, "Cancel"), State.LEAVING)
        if batch["spec"].get("cancel"):
            self._set(ledger.positions(State.WAITING), State.CANCELLED)
        self._set([at for at in named_in_deps if ledger.state_at(at) == State.CANCELLED], State.LEAVING)

    def own_job(self, lookup: Lookup, position: int) -> Object | None:
        job = lookup(kinds.JOB, entries.name_of(self.batch["metadata"]["name"], position))
        return job if job and entries.was_entry(job, self.batch, position) else None

    def follow_jobs(self, lookup: Lookup, with_jobs: Iterable[int]) -> None:
        """`with_jobs` has the position of every entry that has a Job, and may have others."""
        states, leaving = list(self.ledger.states), self.ledger.count(State.LEAVING)
        for position in self.ledger.positions(State.LEAVING + State.JOB):
            if job := self.own_job(lookup, position):
                states[position] = _AS_JOB.get(job.get("status", {}).get("phase"), State.JOB)
            elif states[position] == State.JOB:
                states[position] = State.DELETED
        self.ledger.states = "".join(states)
        # A client learns from the batch that it can follow an entry's Job.
        self.must_store |= bool(leaving) and not self.ledger.count(State.LEAVING)
        dead = ((at, self.own_job(lookup, at)) for at in self.ledger.among(with_jobs, State.DISCARDED))
        self._set((at for at, job in dead if job and "phase" in job.get("status", ())), State.JOB_DISCARDED)

    def make_jobs(self) -> None:
        """For a task that no carrier can run."""
        if not self.ledger.count(State.LEAVING):
            self._set(self.ledger.positions(State.WAITING)[:_LEAVING_AT_ONCE], State.LEAVING)

    def add_carriers(self, count: int, size: int) -> None:
        """Give up to `size` entries to each of up to `count` new carriers."""
        for _ in range(count):
            if (first := self.ledger.states.find(State.WAITING)) < 0:
                return
            stretch = self.ledger.states[first : first + size]
            taken = len(stretch) - len(stretch.lstrip(State.WAITING))
            self._set(range(first, first + taken), State.CARRIED)
            self.carriers[str(self.ledger.carriers_made)] = [first, first + taken - 1]
            self.ledger.carriers_made += 1

    def fill(self, status: JobBatchStatus, now: datetime) -> None:
        """Put the record in the status, with the phase and the counts that follow from it."""
        ledger, total = self.ledger, len(self.ledger.states)
        left, failed = ledger.count(entries.UNFINISHED), ledger.count(entries.FAILED)
        # The journal compresses a chain's ledger better, since it has the version before.
        status.ledger = ledger.text() if ledger.added else values.pack(ledger.text())
        status.carriers = self.carriers or None
        status.items, status.failed_items = f"{total - left}/{total}", failed or None
        if ledger.count(State.WAITING + State.CANCELLED) < total or ledger.carriers_made:
            status.started_at = status.started_at or now
        if status.finished_at:
            return
        status.phase = "Running" if status.started_at else "Pending"
        if left:
            return
        status.finished_at, status.phase, status.reason, status.message = now, "Completed", None, None
        is_cut_short = (
            chains.digest_in(self.batch) and ledger.states[-1] in State.JOB_CANCELLED + State.DELETED
        )
        if self.batch["spec"].get("cancel") or is_cut_short:
            status.phase, status.reason, status.message = "Cancelled", Reason.CANCELLED, "it was cancelled"
        elif failed:
            status.phase, status.reason = "Failed", Reason.ITEMS_FAILED
            status.message = f"{failed} of {total} entries were discarded, and joined the dead set"

    def _set(self, positions: Iterable[int], state: State) -> None:
        if positions := list(positions):
            states = list(self.ledger.states)
            for position in positions:
                states[position] = state
            self.ledger.states, self.must_store = "".join(states), True
