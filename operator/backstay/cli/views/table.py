"""Columns that line up, at a cost that suits ten thousand rows."""

from collections.abc import Iterable, Sequence
from itertools import zip_longest

from backstay.cli.terminal import Line, width

Row = Sequence[Line]
Values = Sequence[Line | str | int | None]


def align(rows: Sequence[Row], gap: int = 2) -> list[Line]:
    """A column with nothing in it takes no room. A row of one cell spans them all."""
    sizes = [[sum([width(text) for text, _ in cell]) for cell in row] for row in rows]
    widest = [max(column) for column in zip_longest(*(each for each in sizes if len(each) > 1), fillvalue=0)]
    lines = []
    for row, own in zip(rows, sizes, strict=True):
        line: Line = []
        owed = 0
        for cell, size, room in zip(row, own, widest or own, strict=False):
            if size:
                line += [(" " * owed, ""), *cell] if owed else cell
                owed = 0
            owed += room - size + gap if room else 0
        lines.append(line)
    return lines


def titled(titles: Sequence[str], rows: Iterable[Values]) -> list[Line]:
    """A plain value is shown as its `cell`."""
    cells = ([each if isinstance(each, list) else cell(each) for each in row] for row in rows)
    return align([[cell(title, "bold") for title in titles], *cells], gap=3)


def cell(value: object, style: str = "") -> Line:
    """Nothing is shown as a dash, so that a script can still count the columns."""
    return [("-", "dim")] if value is None or value == "" else [(str(value), style)]
