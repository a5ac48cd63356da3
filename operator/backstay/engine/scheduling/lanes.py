"""The order in which the Jobs that wait for one queue and one pool are admitted."""

import heapq
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

from backstay.engine.scheduling.limits import LimitName, Limits

Order = tuple[int, datetime, int]
"""Priority, due time and arrival."""
Rank = tuple[int, int, Order]
"""Priority, the turn of the line, and the order of its first ticket."""
_Names = tuple[LimitName, ...]


class Ticket(NamedTuple):
    uid: str
    limits: _Names
    """From `limit_names`."""
    pool: str | None
    order: Order
    weight: int = 1
    """How many items the attempt could carry."""

    @property
    def queue(self) -> str:
        return self.limits[0].queue


@dataclass(slots=True)
class _Line:
    """The tickets that name the same limits."""

    tickets: dict[str, Ticket] = field(default_factory=dict)
    heap: list[tuple[Order, str]] = field(default_factory=list)

    def first(self) -> Ticket:
        while True:
            order, uid = self.heap[0]
            if (ticket := self.tickets.get(uid)) and ticket.order == order:
                return ticket
            heapq.heappop(self.heap)


class Lane:
    """Within a priority its lines take turns. A parked line is passed over at no cost until it is resumed."""

    def __init__(self, limits: Limits) -> None:
        self.size = 0
        self._limits = limits
        self._lines: dict[_Names, _Line] = {}
        self._ranks: dict[_Names, Rank] = {}
        """The entry in the heap of each line that is not parked. The line's true rank is never better."""
        self._heap: list[tuple[Rank, _Names]] = []

    def add(self, ticket: Ticket) -> None:
        line = self._lines.setdefault(ticket.limits, _Line())
        line.tickets[ticket.uid] = ticket
        heapq.heappush(line.heap, (ticket.order, ticket.uid))
        self.size += 1
        self.resume(ticket.limits)

    def remove(self, ticket: Ticket) -> None:
        line = self._lines[ticket.limits]
        del line.tickets[ticket.uid]
        self.size -= 1
        if not line.tickets:
            del self._lines[ticket.limits]
            self.park(ticket.limits)

    def park(self, names: _Names) -> None:
        self._ranks.pop(names, None)

    def resume(self, names: _Names) -> None:
        if names in self._lines and (rank := self._rank(names)) != self._ranks.get(names):
            self._ranks[names] = rank
            heapq.heappush(self._heap, (rank, names))

    def first(self) -> tuple[Rank, Ticket] | None:
        while self._heap:
            rank, names = self._heap[0]
            if self._ranks.get(names) == rank == self._rank(names):
                return rank, self._lines[names].first()
            heapq.heappop(self._heap)
            if self._ranks.get(names) == rank:
                self.resume(names)
        return None

    def uids(self) -> Iterator[str]:
        return (uid for line in self._lines.values() for uid in line.tickets)

    def open_lines(self) -> Iterator[tuple[_Names, int]]:
        """The lines that are not parked, each with its length."""
        return ((names, len(self._lines[names].tickets)) for names in self._ranks)

    def _rank(self, names: _Names) -> Rank:
        order = self._lines[names].first().order
        return order[0], self._limits[names[-1]].turn, order
