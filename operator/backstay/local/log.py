"""What one process has printed."""

import asyncio
import codecs
from collections import deque
from collections.abc import AsyncIterator, Callable
from itertools import islice

from backstay.api import limits

# In characters. A longer line is split, and the oldest lines are dropped.
LONGEST_LINE = 16 * limits.KIB
KEPT = 256 * limits.KIB
KEPT_FOR_COPY = 64 * limits.MIB
_LINE_COST = 32


class Log:
    def __init__(self, on_line: Callable[[str], None] | None = None, *, is_copied: bool = False) -> None:
        """With `is_copied`, lines stay until `copy` has given them, up to KEPT_FOR_COPY."""
        self._on_line, self._is_copied = on_line, is_copied
        self._copied, self._copied_more = 0, asyncio.Event()
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        self._lines: deque[str] = deque()
        self._partial = ""
        self._size = self._count = 0
        self._closed = False
        self._changed = asyncio.Event()

    def feed(self, data: bytes) -> None:
        *lines, partial = (self._partial + self._decoder.decode(data)).split("\n")
        whole = max(0, len(partial) - 1) // LONGEST_LINE * LONGEST_LINE
        self._partial = partial[whole:]
        self._add([*lines, partial[:whole]] if whole else lines)

    def close(self) -> None:
        rest, self._partial = self._partial + self._decoder.decode(b"", final=True), ""
        self._closed = True
        self._add([rest] if rest else [])

    def tail(self) -> str:
        return "\n".join([*self._lines, self._partial]).rstrip("\n")[-limits.DETAIL :]

    async def copy(self) -> AsyncIterator[tuple[int, str]]:
        """Follow it for the object store, giving each line with its number."""
        async for number, line in self.read(follow=True):
            yield number, line
            self._copied = max(self._copied, number + 1)
            self._copied_more.set()
            self._drop_oldest()

    async def copied(self) -> None:
        """Return once `copy` has given the lines printed so far."""
        wanted = self._count
        while self._is_copied and self._copied < wanted:
            self._copied_more.clear()
            await self._copied_more.wait()

    async def read(self, *, follow: bool) -> AsyncIterator[tuple[int, str]]:
        """The lines that are kept, each with its number."""
        seen = 0
        while True:
            changed, last = self._changed, self._closed or not follow
            fresh = list(islice(reversed(self._lines), self._count - seen))
            seen = self._count
            for numbered in enumerate(reversed(fresh), seen - len(fresh)):
                yield numbered
            if last:
                return
            await changed.wait()

    def _add(self, texts: list[str]) -> None:
        lines = [
            text[start : start + LONGEST_LINE].removesuffix("\r")
            for text in texts
            for start in range(0, len(text) or 1, LONGEST_LINE)
        ]
        self._lines.extend(lines)
        self._count += len(lines)
        self._size += sum(map(len, lines)) + _LINE_COST * len(lines)
        self._drop_oldest()
        self._changed.set()
        self._changed = asyncio.Event()
        if self._on_line:
            for line in lines:
                self._on_line(line)

    def _drop_oldest(self) -> None:
        while self._size > KEPT:
            is_awaited = self._is_copied and self._count - len(self._lines) >= self._copied
            if is_awaited and self._size <= KEPT_FOR_COPY:
                return
            self._size -= len(self._lines.popleft()) + _LINE_COST
