"""Who holds each serial key, and who is next. It is rebuilt from the statuses of Jobs and Workflows."""

import heapq
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Literal

from backstay.api import names
from backstay.api.base import Metadata
from backstay.api.resources.status import Progress

_Key = tuple[str, str]
"""A namespace, and the digest of a key."""
_HASHED = f"{names.GROUP}/digest:"
_ASK_AGAIN = timedelta(seconds=2)
_FIRST_TO_GIVE_WAY = ("forward", "finally", "undo")


def key_digest(key: str) -> str:
    return key.removeprefix(_HASHED) if key.startswith(_HASHED) else names.digest("serial", key, length=32)


def hashed_key(key: str) -> str:
    """The same key, in a form that does not reveal it."""
    return _HASHED + key_digest(key)


@dataclass(frozen=True, slots=True)
class Waiter:
    """What is known of a Job or Workflow that asks for its key."""

    run: str
    duty: Literal["forward", "finally", "undo"] = "forward"
    """Whether it is, or is part of, an undo or a `finally` step."""
    held_above: tuple[str, ...] = ()
    """The keys of the runs and Jobs that wait for it."""


@dataclass(frozen=True, slots=True)
class Turn:
    outcome: Literal["Granted", "Waiting", "Deadlock"]
    """With Deadlock it must fail, so that the keys held above it are released."""
    message: str = ""
    ask_again_in: timedelta | None = None


@dataclass(slots=True)
class _Line:
    holders: dict[str, str] = field(default_factory=dict)
    """Names by UID. There are several only under a `serialLimit`, or while the key is lent."""
    waiting: list[tuple[int, str]] = field(default_factory=list)
    """A heap of arrivals and UIDs. Entries that have left are dropped when they reach the top."""
    undos: dict[str, None] = field(default_factory=dict)
    """These go first, or a Job that is suspended or not yet due could hold up an undo for ever."""


class SerialKeys:
    """A deadlock is a circle of keys, each held above something that waits for the next.

    Forward work in the circle fails, or else a `finally` step. If there are only undos, a key is lent by a
    holder that can do nothing anyway.

    Only an outermost run may have a limit above 1, and no key is held above such a run. So a waiter in a
    circle needs every holder of its key to end, and one circle is still proof of a deadlock.
    """

    def __init__(self, wake: Callable[[str], None], below: Callable[[str], list[str]]) -> None:
        """`wake` has something ask for its key again. `below` gives the unfinished work that it waits for."""
        self._wake, self._below = wake, below
        self.is_rebuilt = False
        """Every status that was stored when the operator started has been taken in."""
        self._lines: dict[_Key, _Line] = {}
        self._places: dict[str, tuple[_Key, int]] = {}
        self._limits: dict[str, int] = {}
        self._waiters: dict[str, Waiter] = {}
        self._waiting_under: dict[_Key, dict[str, None]] = {}
        """For each key, the waiters that have it in `held_above`."""
        self._reopening: set[str] = set()
        """Runs that have taken their key back for a retry, while their stored status is still final."""

    def restore(self, metadata: Metadata, status: Progress) -> None:
        """Take in a stored status."""
        uid, final = metadata.uid, status.finished_at is not None
        if final and uid in self._reopening:
            return
        self._reopening.discard(uid)
        if final or not status.serial_key:
            self._leave(uid)
            return
        line = self.stand_in_line(metadata, status)
        # An earlier operator's write can land after this one has given the key to another.
        if status.holds_key and (not self.is_rebuilt or self._has_room(line, status.serial_limit)):
            self._give(line, metadata)

    def take_back(self, metadata: Metadata, status: Progress) -> bool:
        """Give a run that is being retried its key if that is free, though its status still says final."""
        line = self._lines.get((metadata.namespace, status.serial_key or ""))
        if line and metadata.uid not in line.holders and not self._has_room(line, status.serial_limit):
            return False
        self._give(self.stand_in_line(metadata, status), metadata)
        if status.finished_at:
            self._reopening.add(metadata.uid)
        return True

    def forget(self, uid: str) -> None:
        self._reopening.discard(uid)
        self._leave(uid)

    def take_turn(self, metadata: Metadata, status: Progress, waiter: Waiter) -> Turn:
        """Join the line for `status.serial_key`, and take the key if it is this one's turn."""
        uid, line = metadata.uid, self.stand_in_line(metadata, status)
        if uid not in line.holders:
            self._start_waiting(uid, waiter)
            is_due = self._has_room(line, status.serial_limit) and self._next(line) == uid
            if not is_due and (turn := self._refusal(uid, line)):
                return turn
            self._give(line, metadata)
        return Turn("Granted")

    def give_way(self, uid: str) -> None:
        """Put a holder back in line if the key has too many."""
        if self.is_holder(uid):
            key, arrival = self._places[uid]
            line = self._lines[key]
            if len(line.holders) > min(self._limits[each] for each in line.holders):
                del line.holders[uid]
                heapq.heappush(line.waiting, (arrival, uid))

    def is_holder(self, uid: str) -> bool:
        return uid in self._places and uid in self._lines[self._places[uid][0]].holders

    def _has_room(self, line: _Line, limit: int | None) -> bool:
        """Whether one more holder, with this limit, would keep within its own and every holder's."""
        return all(len(line.holders) < min(limit or 1, self._limits[each]) for each in line.holders)

    def _wake_next(self, line: _Line) -> None:
        if (following := self._next(line)) and self._has_room(line, self._limits[following]):
            self._wake(following)

    def _refusal(self, uid: str, line: _Line) -> Turn | None:
        """Why a waiter cannot have the key out of turn. None if it may borrow it."""
        duty, circle = self._waiters[uid].duty, self._circle(uid)
        if not circle:
            holder = next(iter(line.holders.values()), None) if duty == "undo" else None
            return Turn("Waiting", f"{holder or 'an earlier Job or Workflow'} has its serialKey")
        runs = ", ".join(dict.fromkeys(self._waiters[each].run for each in circle))
        problem = f"these runs each wait for a serialKey that another holds: {runs}"
        loser = min(circle, key=lambda each: _FIRST_TO_GIVE_WAY.index(self._waiters[each].duty))
        if loser != uid:
            self._wake(loser)
        elif duty != "undo":
            return Turn("Deadlock", f"{problem}; retry this one, and have all take keys in the same order")
        elif all(map(self._is_blocked, line.holders)):
            return None
        return Turn("Waiting", problem, _ASK_AGAIN)

    def _circle(self, uid: str) -> list[str]:
        """The waiters of a deadlock that this one is part of, starting with it."""
        start = self._places[uid][0]
        closing = {(start[0], key) for key in self._waiters[uid].held_above}
        paths, unvisited = {start: [uid]}, [start] if closing else []
        while unvisited:
            if (key := unvisited.pop()) in closing:
                return paths[key]
            for other in self._waiting_under.get(key, ()):
                if (wanted := self._places[other][0]) not in paths:
                    paths[wanted] = [*paths[key], other]
                    unvisited.append(wanted)
        return []

    def _is_blocked(self, uid: str) -> bool:
        """Whether it, or else all the unfinished work below it, waits for a key."""
        if uid in self._waiters:
            return True
        below = self._below(uid)
        return bool(below) and all(map(self._is_blocked, below))

    def _start_waiting(self, uid: str, waiter: Waiter) -> None:
        if self._waiters.get(uid) != waiter:
            self._stop_waiting(uid)
            self._waiters[uid], key = waiter, self._places[uid][0]
            if waiter.duty == "undo":
                self._lines[key].undos[uid] = None
            for held in waiter.held_above:
                self._waiting_under.setdefault((key[0], held), {})[uid] = None

    def _stop_waiting(self, uid: str) -> None:
        if waiter := self._waiters.pop(uid, None):
            key = self._places[uid][0]
            self._lines[key].undos.pop(uid, None)
            for held in {(key[0], each) for each in waiter.held_above}:
                del self._waiting_under[held][uid]
                if not self._waiting_under[held]:
                    del self._waiting_under[held]

    def _give(self, line: _Line, metadata: Metadata) -> None:
        self._stop_waiting(metadata.uid)
        if metadata.uid not in line.holders:
            line.holders[metadata.uid] = metadata.name
            self._wake_next(line)

    def stand_in_line(self, metadata: Metadata, status: Progress) -> _Line:
        key, arrival = (metadata.namespace, status.serial_key or ""), status.arrival or 0
        if self._places.get(metadata.uid) != (key, arrival):
            self._leave(metadata.uid)
            self._places[metadata.uid], self._limits[metadata.uid] = (key, arrival), status.serial_limit or 1
            heapq.heappush(self._lines.setdefault(key, _Line()).waiting, (arrival, metadata.uid))
        return self._lines[key]

    def _leave(self, uid: str) -> None:
        self._stop_waiting(uid)
        if (place := self._places.pop(uid, None)) is None:
            return
        line = self._lines[place[0]]
        line.holders.pop(uid, None)
        del self._limits[uid]
        if line.holders or self._next(line):
            self._wake_next(line)
        else:
            del self._lines[place[0]]

    def _next(self, line: _Line) -> str | None:
        if line.undos:
            return next(iter(line.undos))
        while line.waiting:
            arrival, uid = line.waiting[0]
            place = self._places.get(uid)
            if (
                place
                and place[1] == arrival
                and self._lines.get(place[0]) is line
                and uid not in line.holders
            ):
                return uid
            heapq.heappop(line.waiting)
        return None
