"""A measurement, and how it compares with floors, peers and targets."""

import statistics
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, Self


@dataclass(frozen=True)
class Comparison:
    value: float
    unit: str
    most: float | None = None
    least: float | None = None

    @property
    def met(self) -> bool | None:
        if self.most is not None:
            return self.value <= self.most
        return None if self.least is None else self.value >= self.least

    def __str__(self) -> str:
        text = f"{_number(self.value)} {self.unit}"
        if self.met is None:
            return text
        bound = f"at least {self.least:g}" if self.most is None else f"at most {self.most:g}"
        return f"{text}; target {bound}: {'met' if self.met else 'MISSED'}"


@dataclass
class Figure:
    """One sample for each run. Comparisons are between medians, and one with no peer is left out."""

    name: str
    unit: str
    samples: Sequence[float]
    notes: dict[str, Any] = field(default_factory=dict)
    comparisons: list[Comparison] = field(default_factory=list)

    @property
    def median(self) -> float:
        return statistics.median(self.samples)

    def limit(self, most: float) -> Self:
        return self.compare(self.median, self.unit, most=most)

    def times(self, floor: "Figure | None", most: float | None = None, least: float | None = None) -> Self:
        return self.compare(self.median / floor.median, f"x {floor.name}", most, least) if floor else self

    def faster(self, peer: "Figure | None", least: float | None = None) -> Self:
        """For figures that are times."""
        if peer is None:
            return self
        return self.compare(peer.median / self.median, f"x as fast as {peer.name}", least=least)

    def compare(self, value: float, unit: str, most: float | None = None, least: float | None = None) -> Self:
        self.comparisons.append(Comparison(value, unit, most, least))
        return self

    def per(self, count: int, thing: str) -> "Figure":
        """From seconds in all, to milliseconds for each."""
        return Figure(self.name, f"ms/{thing}", [1000 * each / count for each in self.samples], self.notes)

    def rate(self, count: int, things: str) -> "Figure":
        """From seconds in all, to how many in a second."""
        return Figure(self.name, f"{things}/s", [count / each for each in self.samples], self.notes)

    def dump(self) -> dict[str, Any]:
        comparisons = [asdict(each) | {"met": each.met} for each in self.comparisons]
        return asdict(self) | {"median": self.median, "comparisons": comparisons}

    def __str__(self) -> str:
        spread = f"{_number(min(self.samples))} to {_number(max(self.samples))}, n={len(self.samples)}"
        notes = (f"{name}: {value}" for name, value in self.notes.items())
        head = f"{self.name}: {_number(self.median)} {self.unit} ({spread})"
        return "\n    ".join([head, *map(str, self.comparisons), *notes])


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
