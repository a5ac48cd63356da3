"""A file of items as text, and errors that name a line of it."""

import io
import re
from collections.abc import Iterator
from itertools import chain
from typing import IO, TypeVar

from backstay.api import limits
from backstay.api.problems import Invalid, invalid
from backstay.client.submit import build

T = TypeVar("T")

LONGEST = 6 * limits.VALUE + 2
"""The most text that can hold one item, with every character escaped."""
# A byte that cannot be decoded, as `surrogateescape` reads it; or a NUL, which is half of UTF-16 text.
_NOT_TEXT = re.compile("[\x00\udc80-\udcff]")


class ItemFile:
    def __init__(self, file: IO[bytes], name: str, encoding: str) -> None:
        self.name, self._encoding = name, encoding
        self._text = io.TextIOWrapper(file, encoding=encoding, errors="surrogateescape")
        self._unread = iter(lambda: self._read(whole_line=True), "")
        self._next_line = 1
        self._at_start = True
        self.read_ahead: list[str] = []
        """The lines that `look_ahead` has read."""

    def look_ahead(self) -> str:
        """The text of the next line that has any. Empty at the end."""
        for line in self._unread:
            self.read_ahead.append(line)
            if line.strip():
                return line.strip()
        return ""

    def block(self) -> str:
        """The next LONGEST characters. Empty at the end."""
        return self._read(whole_line=False)

    def lines(self) -> Iterator[str]:
        """Every line from the first, also those that were read ahead."""
        for number, line in enumerate(chain(self.read_ahead, self._unread), 1):
            if len(line) >= LONGEST - 1:
                raise self.error(number, f"the line is past the limit of {limits.VALUE} bytes for an item")
            yield line

    def close(self) -> None:
        self._text.close()

    def within_limit(self, number: int, item: T, characters: int) -> T:
        # An escaped character takes at most six bytes.
        if 6 * characters > limits.VALUE:
            try:
                build.encode(item)
            except Invalid as error:
                raise self.error(number, error.problems[0].message) from None
        return item

    def error(self, number: int | None, message: str) -> Invalid:
        return invalid((), message, self.name, number)

    def _read(self, *, whole_line: bool) -> str:
        try:
            text = self._text.readline(LONGEST) if whole_line else self._text.read(LONGEST)
        except UnicodeError:
            raise self._not_text(None, "") from None
        if self._at_start:
            text, self._at_start = text.removeprefix("\ufeff"), False
        if found := _NOT_TEXT.search(text):
            raise self._not_text(self._next_line + text.count("\n", 0, found.start()), found[0])
        self._next_line += text.count("\n")
        return text

    def _not_text(self, number: int | None, found: str) -> Invalid:
        cure = "save the file as UTF-8, or name its encoding, as in --encoding cp1252 or --encoding utf-16"
        nul = ", or has a NUL character" if found == "\0" else ""
        return self.error(number, f"the text is not {self._encoding.upper()}{nul}: {cure}")
