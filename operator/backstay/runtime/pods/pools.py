"""Keeps each pool's runners in step with its backlog."""

import secrets
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from backstay.api import kinds, names
from backstay.api.base import Object
from backstay.api.problems import Invalid, parse
from backstay.api.resources.status import Reason
from backstay.api.resources.task import Task, WorkerSpec
from backstay.api.stored.fields import uid_of
from backstay.concurrency import together
from backstay.engine.job import supervise
from backstay.engine.process import Launch, Process, Tag
from backstay.engine.scheduling import pool_size
from backstay.engine.scheduling.slots import PodProblem
from backstay.engine.task import dollar_signs, inheritance
from backstay.ports import StoreError
from backstay.runtime.core.context import Context
from backstay.runtime.core.workqueue import backoff
from backstay.runtime.job.running_attempts import RunningAttempts
from backstay.runtime.pods.cache import PodKey
from backstay.runtime.pods.refusals import pod_problem

# A runner that is running and has not connected for this long is reported as the pool's problem.
_SLOW_START = timedelta(seconds=30)
_LONGEST_PAUSE = timedelta(minutes=5)
# While a pool has all the runners that it needs or may have, its size is looked at no more often than this.
_RESIZE_INTERVAL = timedelta(milliseconds=100)


@dataclass(slots=True)
class _Pool:
    task: Task | None = None
    """None after a restart until a Job or Worker names the pool. Until then the pool can only shrink."""
    holders: set[str] = field(default_factory=set)
    """The Workers and live runs that keep it at its `min`."""
    workers: set[str] = field(default_factory=set)
    """The names of the Workers whose tasks have used it. Restarting any of them replaces its runners."""
    retired: bool = False
    """Its Worker has changed or gone, so its idle runners are stopped at once."""
    since: dict[str, datetime] = field(default_factory=dict)
    """For each runner: when it was last busy, or last became or ceased to be ready."""
    leaving: set[str] = field(default_factory=set)
    """The runners that get no more work, and are to be deleted."""
    used: set[str] = field(default_factory=set)
    """The runners that have been given an attempt."""
    failures: int = 0
    not_before: datetime | None = None
    problem: PodProblem | None = None
    is_steady: bool = False
    """At its last pass it had runners, and all of them took work."""
    is_full: bool = False
    """At its last pass it had its `max`."""
    resize_at: datetime | None = None


def _takes_no_work(process: Process) -> bool:
    return not process.alive or process.deleted_by is not None or process.node_lost


class Pools:
    def __init__(self, context: Context, attempts: RunningAttempts) -> None:
        self._context, self._attempts = context, attempts
        self._pools = defaultdict[str, dict[str, _Pool]](lambda: defaultdict(_Pool))
        self._held: dict[str, set[str]] = {}
        context.on_admit = self._admitted
        context.cache.listen(kinds.WORKER, self._worker_changed)
        context.processes.listeners.append(self._process_changed)
        attempts.listeners.append(self._attempts_changed)

    def needed(self, namespace: str, id_: str, task: WorkerSpec) -> None:
        pool = self._pools[namespace][id_]
        pool.retired = False
        if worker := getattr(task, "worker", None):
            pool.workers.add(worker)
        if pool.task is None:
            pool.task = Task.model_construct(**inheritance.pod_settings(task, "start_timeout"))
            self._context.queue.add(self.reconcile, (namespace, id_))

    def hold(
        self, holder: str, namespace: str, specs: Iterable[WorkerSpec], *, replacing: bool = False
    ) -> None:
        """Say which pools a Worker or a run uses now. With `replacing`, its former pools retire."""
        wanted = {pool_size.identity(spec): spec for spec in specs if pool_size.is_complete(spec)}
        for id_ in self._held.pop(holder, set()) - wanted.keys():
            pool = self._pools[namespace][id_]
            pool.holders.discard(holder)
            pool.retired |= replacing
            if replacing or not pool.holders:
                self._context.queue.add(self.reconcile, (namespace, id_))
        for id_, spec in wanted.items():
            self.needed(namespace, id_, spec)
            pool = self._pools[namespace][id_]
            if replacing or not pool.holders:
                self._context.queue.add(self.reconcile, (namespace, id_))
            pool.holders.add(holder)
            self._held.setdefault(holder, set()).add(id_)

    def heard_from(self, namespace: str, pod: str, *, draining: bool) -> None:
        process = self._context.processes.get(namespace, pod)
        if not (process and (id_ := process.tag.pool) and process.alive):
            return
        pool, admission = self._pools[namespace][id_], self._context.admission(namespace)
        if draining:
            pool.leaving.add(pod)
            self._close_runner(process)
        elif not (self._is_ready(process) or self._is_out_of_use(pool, process)):
            pool.failures, pool.not_before, pool.problem = 0, None, None
            pool.since[pod] = self._context.clock.now()
            admission.pod_problems.pop(id_, None)
            admission.open_runner(id_, pod, process.tag.slots)
            self._context.admit(namespace)

    def lost_touch(self, namespace: str, pod: str) -> None:
        if (process := self._context.processes.get(namespace, pod)) and process.tag.pool and process.alive:
            self._pools[namespace][process.tag.pool].since[pod] = self._context.clock.now()
            self._close_runner(process)

    async def reconcile(self, place: PodKey) -> datetime | None:
        context, (namespace, id_) = self._context, place
        pool, admission, now = self._pools[namespace][id_], context.admission(namespace), context.clock.now()
        processes = context.processes.of_job_or_pool(namespace, id_)
        pool.is_steady, pool.resize_at = False, None
        present = {process.name for process in processes}
        pool.since = {name: pool.since.get(name, now) for name in present}
        pool.leaving &= present
        pool.used &= present
        if not (processes or pool.holders or admission.waiting(id_)):
            del self._pools[namespace][id_]
            admission.pod_problems.pop(id_, None)
            return None
        wakes = [
            await self._remove_if_useless(pool, process) for process in processes if not process.deleted_by
        ]
        live = [each for each in processes if not self._is_out_of_use(pool, each)]
        live.sort(key=lambda each: each.created_at)
        runners = [self._as_runner(pool, each) for each in live]
        size = self._size(pool, live)
        backlog = admission.backlog(id_, now, enough=size.max * size.slots)
        change = pool_size.resize(size, runners, backlog, now, failing=pool.failures > 0)
        for process in live:
            if process.name in change.stop:
                pool.leaving.add(process.name)
                self._close_runner(process)
        if change.start and pool.task and (pool.not_before is None or pool.not_before <= now):
            await self._start(place, pool, pool.task, change.start)
        self._report_problem(place, pool, live)
        pool.is_steady = 0 < sum(runner.ready for runner in runners) == len(processes)
        pool.is_full = len(live) >= size.max
        wakes += [change.wake, pool.not_before if change.start else None]
        return min((wake for wake in wakes if wake and wake > now), default=None)

    def _restarts(self, namespace: str, pool: _Pool) -> set[str]:
        """A digest of the last restart of each of the pool's Workers. Digests need no clocks to agree."""
        workers = filter(None, map(self._context.cache.named(kinds.WORKER, namespace).get, pool.workers))
        marks = (worker["metadata"].get("annotations", {}).get(names.RESTARTED_AT) for worker in workers)
        return {names.digest(mark) for mark in marks if mark}

    def _predates_restart(self, pool: _Pool, process: Process) -> bool:
        return not self._restarts(process.namespace, pool) <= set(process.tag.restarts)

    def _is_out_of_use(self, pool: _Pool, process: Process) -> bool:
        return (
            _takes_no_work(process) or process.name in pool.leaving or self._predates_restart(pool, process)
        )

    def _size(self, pool: _Pool, live: list[Process]) -> pool_size.Size:
        if pool.task is None:
            tag = live[0].tag if live else Tag()
            return pool_size.Size(0, len(live), tag.slots, tag.idle)
        size = pool_size.Size.of(pool.task.pool)
        idle = timedelta() if pool.retired and not pool.holders else size.idle
        return pool_size.Size(size.min if pool.holders else 0, size.max, size.slots, idle)

    def _as_runner(self, pool: _Pool, process: Process) -> pool_size.Runner:
        name, is_stuck = process.name, process.reason is not None
        return pool_size.Runner(
            name, self._is_ready(process), self._busy(process), pool.since[name], is_stuck
        )

    def _is_ready(self, process: Process) -> bool:
        return self._context.admission(process.namespace).is_ready(process.tag.pool or "", process.name)

    def _busy(self, process: Process) -> int:
        seated = self._context.admission(process.namespace).seated(process.name)
        return seated or min(1, len(self._attempts.in_pod(process.namespace, process.name)))

    async def _remove_if_useless(self, pool: _Pool, process: Process) -> datetime | None:
        """Remove a runner that has died, is leaving, or has not reached the gateway for too long."""
        context, now, name = self._context, self._context.clock.now(), process.name
        if self._attempts.in_pod(process.namespace, name):
            pool.used.add(name)
        if process.state == "Ended":
            if name not in pool.leaving:
                pool.leaving.add(name)
                await self._record_crash(pool, process)
            # Its Jobs must first read how it ended: once deleted, it would count as an interruption.
            if not self._attempts.in_pod(process.namespace, name):
                await context.launcher.stop(process.namespace, name)
        elif name in pool.leaving:
            await context.launcher.stop(process.namespace, name)
        elif process.node_lost or self._predates_restart(pool, process):
            # A busy pod is left to finish its attempts. Even a lost node may return.
            context.admission(process.namespace).close_runner(process.tag.pool or "", name)
            if not self._busy(process):
                await context.launcher.stop(process.namespace, name)
        elif process.state == "Running" and not self._is_ready(process):
            since = max(pool.since[name], process.started_at or now)
            slow = since + _SLOW_START
            deadline = max(supervise.start_deadline(pool.task or Task(), since), since + 2 * _SLOW_START)
            if slow <= now:
                message = f"its pod {name} runs but has not reached the gateway: look at its log"
                pool.problem = PodProblem(Reason.POD_MISCONFIGURED, message, since)
            if deadline <= now:
                await context.launcher.stop(process.namespace, name)
            return slow if slow > now else deadline
        return None

    async def _record_crash(self, pool: _Pool, process: Process) -> None:
        # A pod that died under its attempts is their failure, and says nothing against the next pod.
        if process.reason in (Reason.EVICTED, Reason.POD_LOST) or process.name in pool.used:
            return
        log = await self._context.launcher.log_tail(process.namespace, process.name)
        said = process.message or process.reason or log.strip().rpartition("\n")[2]
        message = f"its pod {process.name} ended with exit code {process.exit_code}: {said}"
        since = pool.problem.since if pool.problem else process.created_at
        self._back_off(pool, PodProblem(Reason.POD_MISCONFIGURED, message, since))
        pause = timedelta(seconds=4 ** min(pool.failures - 1, 5) - 1)
        pool.not_before = self._context.clock.now() + min(pause, _LONGEST_PAUSE)

    def _back_off(self, pool: _Pool, problem: PodProblem) -> None:
        pool.failures += 1
        pool.problem, pool.not_before = problem, self._context.clock.now() + backoff(pool.failures + 2)

    async def _start(self, place: PodKey, pool: _Pool, task: Task, count: int) -> None:
        context, (namespace, id_), size = self._context, place, pool_size.Size.of(task.pool)

        async def start() -> None:
            name = names.derive(f"{task.app or 'server'}-pool", id_, secrets.token_hex())
            restarts = tuple(sorted(self._restarts(namespace, pool)))
            tag = Tag(pool=id_, slots=size.slots, idle=size.idle, restarts=restarts)
            launch = Launch(namespace, name, tag, dollar_signs.for_kubelet(task), labels={names.POOL: id_})
            context.processes.add_if_unseen(await context.launcher.start(launch))

        try:
            await together(start() for _ in range(count))
        except StoreError as error:
            self._back_off(pool, pod_problem(error, context.clock.now(), pool.problem))
            context.queue.add(self.reconcile, place)

    def _report_problem(self, place: PodKey, pool: _Pool, live: list[Process]) -> None:
        """Tell the waiting Jobs why the pool has no runner, if that is so."""
        namespace, id_ = place
        admission = self._context.admission(namespace)
        stuck = (PodProblem(each.reason, each.message, each.created_at) for each in live if each.reason)
        problem = None if any(map(self._is_ready, live)) else next(stuck, pool.problem)
        if problem != admission.pod_problems.get(id_):
            admission.pod_problems.pop(id_, None)
            admission.pod_problems |= {id_: problem} if problem else {}
            for uid in admission.waiting(id_):
                self._context.wake_job(uid)

    def _close_runner(self, process: Process) -> None:
        self._context.admission(process.namespace).close_runner(process.tag.pool or "", process.name)
        self._context.queue.add(self.reconcile, (process.namespace, process.tag.pool))

    def _admitted(self, namespace: str) -> None:
        for id_ in self._pools.get(namespace, ()):
            self._demand_changed(namespace, id_)

    def _demand_changed(self, namespace: str, id_: str) -> None:
        context, pool = self._context, self._pools[namespace][id_]
        if not pool.is_steady or (not pool.is_full and context.admission(namespace).has_waiting(id_)):
            context.queue.add(self.reconcile, (namespace, id_))
        elif pool.resize_at is None:
            pool.resize_at = context.clock.now() + _RESIZE_INTERVAL
            context.queue.add_at(self.reconcile, (namespace, id_), pool.resize_at)

    def _process_changed(self, process: Process) -> None:
        if process.tag.pool and _takes_no_work(process):
            self._close_runner(process)
        elif process.tag.pool:
            self._context.queue.add(self.reconcile, (process.namespace, process.tag.pool))

    def _attempts_changed(self, place: PodKey) -> None:
        if (process := self._context.processes.get(*place)) and process.tag.pool and not process.gone:
            pool = self._pools[process.namespace][process.tag.pool]
            pool.used.add(process.name)
            if self._is_ready(process):
                pool.since[process.name] = self._context.clock.now()
            self._demand_changed(process.namespace, process.tag.pool)

    def _worker_changed(self, old: Object | None, new: Object | None) -> None:
        body, specs = new or old or {}, []
        with suppress(Invalid):
            specs = [parse(WorkerSpec, new.get("spec", {}))] if new else []
        self.hold(uid_of(body), body["metadata"]["namespace"], specs, replacing=True)
        namespace, name = body["metadata"]["namespace"], body["metadata"]["name"]
        for id_ in self._held.get(uid_of(body), ()):
            self._pools[namespace][id_].workers.add(name)
        for id_, pool in self._pools.get(namespace, {}).items():
            if name in pool.workers:
                pool.not_before = None
                for process in self._context.processes.of_job_or_pool(namespace, id_):
                    if self._predates_restart(pool, process):
                        self._close_runner(process)
