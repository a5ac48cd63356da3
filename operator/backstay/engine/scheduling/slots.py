"""Which waiting Job gets the next slot: by priority, then due time, then arrival.

A pooled Job needs a slot in its queue and a seat in a runner, and takes both at once. Jobs wait in one
lane for each pair of queue and pool, so that a busy pool holds back nobody else. All of this is rebuilt
from the Jobs' statuses.
"""

import heapq
import math
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from backstay.api.resources.queue import QueueSpec
from backstay.api.resources.status import Reason
from backstay.engine.scheduling.lanes import Lane, Rank, Ticket
from backstay.engine.scheduling.limits import LimitName, Limits, Start


class Grant(NamedTuple):
    limits: tuple[LimitName, ...]
    runner: str | None = None
    weight: int = 1
    """How many items the attempt may carry: its ticket's weight, or what the rate limits have left."""

    @property
    def queue(self) -> str:
        return self.limits[0].queue


@dataclass(frozen=True, slots=True)
class PodProblem:
    """Why a pool has no runner."""

    reason: Reason
    message: str
    since: datetime


@dataclass(slots=True)
class _Reservation:
    """A grant's share of the rate limits, until its attempt has started."""

    since: datetime
    stored: bool = False
    """The attempt is in its Job's status, so it may start."""


class Admission:
    """The queues and pool seats of one namespace. It grants nothing until `is_open` is set."""

    def __init__(self, granted: Callable[[str], None]) -> None:
        self.is_open = False
        self.limits = Limits()
        self.pod_problems: dict[str, PodProblem] = {}
        self._granted = granted
        self._lanes: dict[str | None, dict[str, Lane]] = {}
        """By pool, and then by queue."""
        self._tickets: dict[str, Ticket] = {}
        self._grants: dict[str, Grant] = {}
        self._reservations: dict[str, _Reservation] = {}
        self._seated: dict[str, set[str]] = {}
        self._runners: dict[str, dict[str, int]] = {}
        self._parked: dict[LimitName, dict[tuple[str | None, tuple[LimitName, ...]], None]] = {}
        """The lines that each limit holds back, by their pool and their limits."""
        self._eased: dict[LimitName, None] = {}
        """The limits that may have more room than when they were last looked at."""
        self._timers: list[tuple[datetime, LimitName]] = []
        self._timed: set[tuple[datetime, LimitName]] = set()

    def configure(self, queue: str, spec: QueueSpec) -> None:
        self.limits.configure(queue, spec)
        self._eased |= dict.fromkeys(self.limits.of_queue(queue))

    def dismiss_waiting(self, queue: str, now: datetime) -> list[str]:
        """Forget the Jobs that wait for the queue, and return their UIDs."""
        waiting = [uid for uid, ticket in self._tickets.items() if ticket.queue == queue]
        for uid in waiting:
            self.release(uid, now)
        return waiting

    def reserved_since(self, queue: str) -> datetime | None:
        """When the oldest of the queue's attempts that have yet to start was admitted."""
        times = (each.since for uid, each in self._reservations.items() if self._grants[uid].queue == queue)
        return min(times, default=None)

    def open_runner(self, pool: str, runner: str, slots: int) -> None:
        self._runners.setdefault(pool, {})[runner] = slots

    def close_runner(self, pool: str, runner: str) -> None:
        self._runners.get(pool, {}).pop(runner, None)
        if not self._runners.get(pool):
            self._runners.pop(pool, None)

    def is_ready(self, pool: str, runner: str) -> bool:
        return runner in self._runners.get(pool, ())

    def seated(self, runner: str) -> int:
        return len(self._seated.get(runner, ()))

    def has_waiting(self, pool: str) -> bool:
        return pool in self._lanes

    def waiting(self, pool: str) -> list[str]:
        return [uid for lane in self._lanes.get(pool, {}).values() for uid in lane.uids()]

    def backlog(self, pool: str, now: datetime, enough: float = math.inf) -> int:
        """How many Jobs wait only for a seat in this pool. The count stops once it is `enough`."""

        def room(name: LimitName) -> float:
            # One pod is kept ready for the moment when a rate limit allows the next start.
            return min(self.limits[name].room(), max(1, self.limits[name].allowance(now)))

        total = 0.0
        for queue, lane in self._lanes.get(pool, {}).items():
            most = total + room(LimitName(queue))
            for names, length in lane.open_lines():
                if total >= min(most, enough):
                    break
                total = min(most, total + min(length, *map(room, names)))
        return int(total)

    def want(self, ticket: Ticket, now: datetime) -> Grant | Reason:
        """Wait for a slot. Returns it, or why there is none yet. A grant is held until `release`."""
        grant = self._grants.get(ticket.uid)
        if grant and grant.limits == ticket.limits and self._still_fits(grant, ticket.pool):
            return grant
        if self._tickets.get(ticket.uid) != ticket:
            self.release(ticket.uid, now)
            self._join(ticket, now)
        self.admit(now, asking=ticket.uid)
        if grant := self._grants.get(ticket.uid):
            return grant
        refusals = filter(None, (self.limits[name].refusal(now) for name in ticket.limits))
        return next(refusals, Reason.WAITING_FOR_POOL if ticket.pool else Reason.QUEUE_FULL)

    def hold(self, uid: str, grant: Grant, now: datetime) -> bool:
        """Count an attempt that is executing, whatever the limits now are. Returns whether it had a slot."""
        held = self._grants.get(uid)
        had_slot = held is not None and (held.queue, held.runner) == (grant.queue, grant.runner)
        if not had_slot:
            self._take(uid, grant, now)
        if reservation := self._reservations.get(uid):
            reservation.stored = True
        return had_slot

    def started(self, uid: str, now: datetime) -> bool:
        """The attempt's program has begun. Returns whether that changes what a rate limit knows.

        The items of a batch start one after another, so they count as started only when it ends.
        """
        if uid not in self._reservations or (grant := self._grants[uid]).weight > 1:
            return False
        self.end_reservation(uid, now)
        return any(self.limits[name].rules.rate for name in grant.limits)

    def lighten(self, uid: str, weight: int) -> None:
        """The attempt starts only this many of the items that it was granted."""
        if uid in self._reservations and weight < (grant := self._grants[uid]).weight:
            self._grants[uid] = grant._replace(weight=weight)
            for name in grant.limits:
                self.limits[name].reserved -= grant.weight - weight
                self._eased[name] = None

    def end_reservation(self, uid: str, started_at: datetime | None) -> None:
        """`started_at` is None if the rate limits are not to count the attempt."""
        if self._reservations.pop(uid, None):
            grant = self._grants[uid]
            for name in grant.limits:
                self.limits[name].reserved -= grant.weight
                self._eased[name] = None
                if started_at:
                    self.limits[name].spend(Start(started_at, grant.weight))

    def unseat(self, uid: str) -> None:
        """The handler has ended, so its seat is free. Its slot is held until the result is stored."""
        runner = (grant := self._grants.get(uid)) and grant.runner
        if runner and runner in self._seated:
            self._seated[runner].discard(uid)
            if not self._seated[runner]:
                del self._seated[runner]

    def release(self, uid: str, now: datetime) -> None:
        """Free the Job's slot, or stop it waiting for one."""
        self.unseat(uid)
        if reservation := self._reservations.get(uid):
            self.end_reservation(uid, now if reservation.stored else None)
        if grant := self._grants.pop(uid, None):
            for name in grant.limits:
                self.limits[name].holders.discard(uid)
                self._eased[name] = None
        if ticket := self._tickets.pop(uid, None):
            self._leave(ticket)

    def admit(self, now: datetime, asking: str | None = None) -> datetime | None:
        """Grant every slot that can be granted. Returns when a rate limit will next allow one."""
        if not self.is_open:
            return None
        self._resume_lines(now)
        while chosen := self._choose(now):
            ticket, runner = chosen
            weight = min(ticket.weight, *(self.limits[name].allowance(now) for name in ticket.limits))
            self._take(ticket.uid, Grant(ticket.limits, runner, int(weight)), now)
            self.limits[ticket.limits[-1]].turn = self.limits.next_turn()
            for name in ticket.limits:
                self._set_timer(name, now)
            if ticket.uid != asking:
                self._granted(ticket.uid)
        self.limits.sweep(now)
        while self._timers and not self.limits[self._timers[0][1]].waiting:
            self._timed.remove(heapq.heappop(self._timers))
        return self._timers[0][0] if self._timers else None

    def _choose(self, now: datetime) -> tuple[Ticket, str | None] | None:
        """The best of each queue competes with those of the others for the seats of a pool."""
        best: dict[str, tuple[Rank, Ticket, str | None]] = {}
        for pool, lanes in self._lanes.items():
            runner = pool and self._free_runner(pool)
            for queue, lane in lanes.items() if runner or not pool else ():
                if self.limits[LimitName(queue)].refusal(now):
                    continue
                while (first := lane.first()) and self._park(first[1], now):
                    pass
                if first and (queue not in best or first[0] < best[queue][0]):
                    best[queue] = (*first, runner)
        return min((each[1:] for each in best.values()), key=lambda each: each[0].order, default=None)

    def _park(self, ticket: Ticket, now: datetime) -> bool:
        """Set the ticket's line aside if a limit other than its queue's holds it back."""
        for name in ticket.limits[1:]:
            if self.limits[name].refusal(now):
                self._lanes[ticket.pool][ticket.queue].park(ticket.limits)
                self._parked.setdefault(name, {})[ticket.pool, ticket.limits] = None
                return True
        return False

    def _resume_lines(self, now: datetime) -> None:
        while self._timers and self._timers[0][0] <= now:
            self._timed.remove(timer := heapq.heappop(self._timers))
            self._eased[timer[1]] = None
        eased, self._eased = self._eased, {}
        for name in eased:
            self._set_timer(name, now)
            if name in self._parked and not self.limits[name].refusal(now):
                for pool, names in self._parked.pop(name):
                    if lane := self._lanes.get(pool, {}).get(name.queue):
                        lane.resume(names)

    def _set_timer(self, name: LimitName, now: datetime) -> None:
        when = self.limits[name].reopens_at(now)
        if when and (when, name) not in self._timed:
            self._timed.add((when, name))
            heapq.heappush(self._timers, (when, name))

    def _join(self, ticket: Ticket, now: datetime) -> None:
        self._tickets[ticket.uid] = ticket
        lanes = self._lanes.setdefault(ticket.pool, {})
        if ticket.queue not in lanes:
            lanes[ticket.queue] = Lane(self.limits)
        lanes[ticket.queue].add(ticket)
        for name in ticket.limits:
            self.limits[name].waiting += 1
            self._set_timer(name, now)
        self._park(ticket, now)

    def _leave(self, ticket: Ticket) -> None:
        lanes = self._lanes[ticket.pool]
        lanes[ticket.queue].remove(ticket)
        if not lanes[ticket.queue].size:
            del lanes[ticket.queue]
        if not lanes:
            del self._lanes[ticket.pool]
        for name in ticket.limits:
            self.limits[name].waiting -= 1
            if not self.limits[name].waiting:
                self._parked.pop(name, None)

    def _take(self, uid: str, grant: Grant, now: datetime) -> None:
        self.release(uid, now)
        self._grants[uid], self._reservations[uid] = grant, _Reservation(now)
        for name in grant.limits:
            self.limits[name].holders.add(uid)
            self.limits[name].reserved += grant.weight
        if grant.runner:
            self._seated.setdefault(grant.runner, set()).add(uid)

    def _still_fits(self, grant: Grant, pool: str | None) -> bool:
        return self.is_ready(pool, grant.runner or "") if pool else grant.runner is None

    def _free_runner(self, pool: str) -> str | None:
        """The first with a free seat. Filling runners in order lets the last ones fall idle and go."""
        runners = self._runners.get(pool, {})
        return next((runner for runner, slots in runners.items() if self.seated(runner) < slots), None)
