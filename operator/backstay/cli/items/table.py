"""The rows of a CSV or TSV file with a header: each an object, with every cell as text."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice

from backstay.api.stored import values
from backstay.cli.items.source import LONGEST, ItemFile

_DELIMITERS = ",;\t"
_SAMPLE_LINES = 50
# Excel reads a first line such as this as the name of the delimiter.
_DECLARED = re.compile(r'"?sep=(.)"?\n?', re.IGNORECASE)
_NO_TITLE = "remove any title above the header"


def rows(source: ItemFile, delimiter: str | None, *, tabs: bool) -> Iterator[dict[str, str]]:
    """Empty rows are not data, and nor are empty columns that have no name."""
    csv.field_size_limit(LONGEST)
    lines = source.lines()
    sample = [*islice(lines, _SAMPLE_LINES)]
    if sample and (declared := _DECLARED.fullmatch(sample[0])):
        delimiter, sample[0] = delimiter or declared[1], "\n"
    delimiter = delimiter or _find_delimiter(source, sample, tabs=tabs)
    # As in `id, name`, where the space belongs to the comma.
    top = next(filter(str.strip, sample), "")
    spaced = 0 < top.count(delimiter) == top.count(f"{delimiter} ")
    records = _records(source, chain(sample, lines), delimiter, spaced=spaced)
    header_line, header = next(records, (0, []))
    names = [name.strip() for name in header]
    if twice := [name for name, count in Counter(names).items() if name and count > 1]:
        raise source.error(header_line, f"two columns are named {values.clip(twice[0], 40)!r}: rename one")
    for number, cells in records:
        if (len(cells) < len(names) and any(names[len(cells) :])) or any(map(str.strip, cells[len(names) :])):
            counts = f"the row has {len(cells)} cells and the header on line {header_line} has {len(names)}"
            cure = f"put quotes around a cell with {delimiter!r} in it, pass --delimiter, or {_NO_TITLE}"
            raise source.error(
                number, f"{counts}: {'mend or remove it' if len(cells) < len(names) else cure}"
            )
        if cells == header:
            raise source.error(number, "the row repeats the header: remove it")
        row = {}
        for column, (name, cell) in enumerate(zip(names, cells, strict=False), 1):
            if name:
                row[name] = cell
            elif cell.strip():
                problem = f"column {column} has no name in the header on line {header_line}"
                raise source.error(number, f"{problem}: name it, or {_NO_TITLE}")
        yield source.within_limit(number, row, sum(map(len, chain(names, cells))) + len(names))


def _records(
    source: ItemFile, lines: Iterable[str], delimiter: str, *, spaced: bool
) -> Iterator[tuple[int, list[str]]]:
    """Each row that is not empty, with the number of its first line."""
    reader, number = csv.reader(lines, delimiter=delimiter, skipinitialspace=spaced, strict=True), 1
    try:
        for cells in reader:
            if any(map(str.strip, cells)):
                yield number, cells
            number = reader.line_num + 1
    except csv.Error as error:
        cure = 'close each quote, and write a quote inside one as ""'
        raise source.error(number, f"the row cannot be read ({error}): {cure}") from None


def _find_delimiter(source: ItemFile, sample: list[str], *, tabs: bool) -> str:
    """The one that splits the header; or of several, the one that splits the first rows alike."""
    widths = {delimiter: _widths(sample, delimiter) for delimiter in _DELIMITERS}
    splitting = [delimiter for delimiter, found in widths.items() if found and found[0] > 1]
    even = [delimiter for delimiter in splitting if len(set(widths[delimiter])) == 1]
    if tabs and ("\t" in splitting or not even):
        return "\t"
    # A TSV file whose rows all split at something else may have one column, or the wrong suffix.
    if len(candidates := [*even, "\t"] if tabs else even or splitting) > 1:
        choice = " or ".join(map(repr, candidates))
        raise source.error(None, f"the columns could be split at {choice}: choose one with --delimiter")
    # With a header of one cell, rows that split are refused, since that cell may be a title.
    return (candidates or [max(_DELIMITERS, key=lambda each: _splits_every_row(widths[each]))])[0]


def _splits_every_row(widths: list[int]) -> bool:
    return len(widths) > 1 and min(widths[1:]) > 1


def _widths(sample: list[str], delimiter: str) -> list[int]:
    widths = []
    with suppress(csv.Error):
        for cells in csv.reader(sample, delimiter=delimiter, skipinitialspace=True, strict=True):
            if any(cell.strip(f" {_DELIMITERS}") for cell in cells):
                widths.append(len(cells))
    return widths
