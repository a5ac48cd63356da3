"""The end of what an attempt has printed, which goes to the operator if the attempt fails."""

from __future__ import annotations

import re

from backstay_worker import codec, wire
from backstay_worker.runner.batch_progress import MAX_TRACEBACKS

ITEM_FAILED = "\0backstay: the item at {} failed"
"""A slot prints this line with the item's position, and the runner takes it out of the log."""
NEXT_ITEM = "\0backstay: the item at {} is next"
"""Likewise, between the items of an automatic batch that prints."""
MARK = re.compile(f"{ITEM_FAILED}\n|{NEXT_ITEM}\n".format(*[r"(\d{1,9})"] * 2).encode())
_ITEM_LOGS = 512 * 1024
"""The failed items of one attempt share this. When it is spent, each keeps half as much."""


class LogTail:
    """Holds the last `wire.MAX_LOG` bytes, and for a batch the bytes before each failure."""

    def __init__(self, item_size: int = wire.MAX_DETAIL) -> None:
        self._item_size = item_size
        self._data = bytearray()
        self._since_mark = 0
        self._items: dict[str, str] = {}
        self._room = _ITEM_LOGS

    def add(self, data: bytes) -> None:
        self._data += data
        self._since_mark += len(data)
        if len(self._data) > 2 * wire.MAX_LOG:
            del self._data[: -wire.MAX_LOG - 1]

    def mark(self, position: int | None = None) -> None:
        """What was printed since the last mark belongs to the item at `position`, or to none."""
        if position is not None and self._since_mark:
            self._keep(str(position), self._data[-self._since_mark :])
        self._since_mark = 0
        while self._room < 0 and self._item_size > 1:
            kept, self._items, self._room = self._items, {}, _ITEM_LOGS
            self._item_size //= 2
            for key, text in kept.items():
                self._keep(key, text.encode())

    def _keep(self, key: str, data: bytes | bytearray) -> None:
        self._items[key] = text = _end(data, self._item_size)
        self._room -= codec.size(codec.encode(text))

    @property
    def is_full(self) -> bool:
        return len(self._data) > wire.MAX_LOG

    def text(self) -> str:
        return _end(self._data, wire.MAX_LOG)

    def fields(self) -> wire.Printed:
        return {"log": self.text(), "item_logs": self._items}


def failure_notes(result: wire.Result, *, secret: bool, failures_before: int = 0) -> list[str]:
    """What a runner adds to the log: the traceback of the attempt, or of each of its first failed items."""
    return [
        (not secret and (ending.get("detail") or ending.get("message")))
        or f"the attempt ended in {ending['outcome']}"
        for ending in (result, *result.get("failures", [])[failures_before:MAX_TRACEBACKS])
        if ending["outcome"] in ("retry", "discard", "cancel")
    ]


def _end(data: bytes | bytearray, size: int) -> str:
    """At most `size` bytes. They begin with a whole line, unless that would drop most of them."""
    if len(data) > size:
        start = data.find(b"\n", -size - 1, -size // 2)
        data = data[start + 1 if start >= 0 else -size :]
    return data.decode(errors="replace")
