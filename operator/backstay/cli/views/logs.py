"""A line of a log, behind the name of what printed it."""

import zlib

from backstay.cli.terminal import Line
from backstay.client.read import colours
from backstay.client.read.report import LogLine

_COLOURS = ("cyan", "green", "magenta", "blue", "yellow")


def coloured(text: str) -> Line:
    return [(each.text, _style(each)) for each in colours.pieces(text)]


def _style(piece: colours.Piece) -> str:
    words = ("bold" * piece.bold, piece.colour, piece.background and f"on {piece.background}")
    return " ".join(filter(None, words))


def prefixed(line: LogLine) -> Line:
    name = line.path or line.step or line.job
    item = "" if line.item is None else f" item {line.item}"
    role = f" {line.role}" if line.role in ("undo", "rescue", "remind") else ""
    attempt = f" #{line.attempt}" if line.attempt > 1 else ""
    colour = _COLOURS[zlib.crc32(name.encode()) % len(_COLOURS)]
    return [(f"[{name}{item}{role}{attempt}] ", colour), *coloured(line.text)]
