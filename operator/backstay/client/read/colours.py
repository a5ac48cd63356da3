"""Reads the colours that a program asked for in a line of its log."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from backstay.client.read.report import View

_CODES = re.compile(r"\x1b\[([0-9;:]*)m")
# What grep, compilers and tput print beside a colour: erase to the line's end, and use ASCII.
_WITHOUT_EFFECT = re.compile(r"\x1b(?:\[0?K|\(B)")
_NAMES = ("black", "red", "green", "yellow", "blue", "magenta", "cyan", "white")


@dataclass(frozen=True, slots=True)
class Piece(View):
    text: str = ""
    colour: str | None = None
    background: str | None = None
    bold: bool = False


def pieces(line: str) -> Iterator[Piece]:
    """The line without its codes. Only bold and the eight basic colours are kept."""
    look = Piece()
    for place, part in enumerate(_CODES.split(_WITHOUT_EFFECT.sub("", line))):
        if place % 2:
            look = _after(look, iter(code.lstrip("0") for code in part.split(";")))
        elif part:
            yield replace(look, text=part)


def _after(look: Piece, codes: Iterator[str]) -> Piece:
    for code in codes:
        if code in ("38", "48"):
            # The numbers of an extended colour follow, and are not codes.
            for _ in range(3 if next(codes, "") == "2" else 1):
                next(codes, "")
        name = _NAMES[int(code[-1])] if code and code[-1] < "8" else None
        if not code:
            look = Piece()
        elif code in ("1", "22"):
            look = replace(look, bold=code == "1")
        elif code[:-1] in ("3", "9"):
            look = replace(look, colour=name)
        elif code[:-1] in ("4", "10"):
            look = replace(look, background=name)
    return look
