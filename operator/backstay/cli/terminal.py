"""Writing to a terminal or a pipe. All text passes through `printable`, so none can drive the terminal."""

import os
import re
import sys
from collections.abc import Iterable
from datetime import timedelta
from typing import Self, TextIO

Span = tuple[str, str]
"""Text, and its style as rich names it."""
Line = list[Span]

_COLOUR = re.compile(r"\x1b\[[0-9;]*[mK]")
# Control characters, halves of pairs, and what reorders or breaks a line.
_UNSAFE = re.compile("[\x00-\x08\x0a-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """One line that does nothing but show: colours are dropped, and other controls are spelled out."""
    if text.isprintable():
        return text
    return _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], _COLOUR.sub("", text))


def printable_json(text: str) -> str:
    """JSON text for the same value, with an escape for each control character that JSON lets through."""
    return text if text.isprintable() else _UNSAFE.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


def one_line(text: str) -> str:
    return " ".join(text.split())


def width(text: str) -> int:
    if text.isascii() and text.isprintable():
        return len(text)
    from rich.cells import cell_len

    return cell_len(printable(text))


def _cropped(line: Line, room: int) -> Line:
    if sum([width(text) for text, _ in line]) <= room:
        return line
    from rich.cells import set_cell_size

    kept = []
    for text, style in line:
        if width(text) >= room:
            kept.append((set_cell_size(printable(text), room - 1) + "…", style))
            break
        kept.append((text, style))
        room -= width(text)
    return kept


def duration(span: timedelta) -> str:
    seconds = max(0.0, span.total_seconds())
    if seconds < 0.9995:
        return f"{seconds * 1000:.0f}ms"
    return f"{seconds:.1f}s" if seconds < 9.95 else age(timedelta(seconds=round(seconds)))


def age(span: timedelta) -> str:
    """Whole units, and at most two of them."""
    seconds = max(0, int(span.total_seconds()))
    for size, unit, part, smaller in ((86_400, "d", 3600, "h"), (3600, "h", 60, "m"), (60, "m", 1, "s")):
        if seconds >= size:
            rest = seconds % size // part
            return f"{seconds // size}{unit}" + (f"{rest}{smaller}" if rest else "")
    return f"{seconds}s"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


class Stream:
    """Standard output or standard error."""

    def __init__(self, file: TextIO) -> None:
        self.file = file
        self.terminal = file.isatty() and os.environ.get("TERM") != "dumb"
        self.colour = self.terminal and not os.environ.get("NO_COLOR")

    @classmethod
    def out(cls) -> Self:
        return cls(sys.stdout)

    @classmethod
    def err(cls) -> Self:
        return cls(sys.stderr)

    @property
    def size(self) -> os.terminal_size:
        size = os.get_terminal_size(self.file.fileno()) if self.terminal else None
        return size if size and size.columns and size.lines else os.terminal_size((100, 24))

    def render(self, line: Line) -> str:
        if not self.colour:
            return "".join([printable(text) for text, _ in line])
        from rich.style import Style

        return "".join([Style.parse(style).render(printable(text)) for text, style in line])

    def write(self, lines: Iterable[Line], *, crop: bool = False) -> None:
        """With `crop`, no line wraps on a terminal. A pipe always gets all of it."""
        if crop and self.terminal:
            columns = self.size.columns
            lines = (_cropped(line, columns) for line in lines)
        self.file.write("".join([f"{self.render(line)}\n" for line in lines]))
        self.file.flush()

    def say(self, text: str, style: str = "") -> None:
        self.write([[(text, style)]])

    def note(self, text: str) -> None:
        self.write([[("note: ", "yellow"), (text, "")]])

    def error(self, text: str) -> None:
        self.write([[("error: ", "bold red"), (one_line(text), "")]])
