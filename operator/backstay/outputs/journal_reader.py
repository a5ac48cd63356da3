"""Reads a journal's log from the Store."""

import asyncio
import json

from backstay.api import kinds
from backstay.api.base import Object
from backstay.api.stored import journal
from backstay.api.stored.journal import Contents, Head
from backstay.concurrency import gather_some
from backstay.outputs.backend import ValueLost, ValueMissing
from backstay.outputs.versions import check_version
from backstay.ports import Store

_LINES_AT_ONCE = 500


def read_head(body: Object) -> Head:
    """Raises NewerVersion, ValueLost."""
    try:
        stored = json.loads(body["data"])
        check_version(stored, Head, _title(body))
        return Head.model_validate(stored)
    except (ValueError, KeyError):
        raise ValueLost(f"{_title(body)} is damaged") from None


class JournalReader:
    """Follows one log. Given a later head, it reads only what was added."""

    def __init__(self, store: Store) -> None:
        self.contents = Contents()
        self._store = store
        self._base: str | None = None
        self._chunk = self._line = 0
        """How far it has read: the number of a chunk, and of a line in it."""

    async def read(self, body: Object) -> Head:
        """Bring `contents` up to that head. Raises NewerVersion and ValueLost.

        ValueMissing is for a segment, which may have been deleted because the log was rewritten since.
        """
        head = read_head(body)
        contents, start, skipped = self.contents, self._chunk, self._line
        if head.base != self._base:
            contents, start, skipped = Contents(), 0, 0
        sealed = head.segment_names()

        async def fetch(name: str) -> str:
            segment = await self._store.get(kinds.JOURNAL, body["metadata"]["namespace"], name)
            if segment is None:
                raise ValueMissing(f"{_title(body)} is damaged: its segment {name} no longer exists")
            return str(segment.get("data"))

        chunks = [*await gather_some(fetch, sealed[start:]), *head.tail[max(start - len(sealed), 0) :]]
        self._base = None  # If this ends early, the next read starts over.
        line = 0
        for number, chunk in enumerate(chunks):
            line = await _apply(contents, chunk, 0 if number else skipped, body)
        self.contents, self._base = contents, head.base
        self._chunk, self._line = start + max(len(chunks) - 1, 0), line
        return head


async def _apply(contents: Contents, chunk: str, skipped: int, head: Object) -> int:
    """Returns how many lines the chunk has."""
    try:
        lines = journal.lines_of(chunk)
        for count, line in enumerate(lines[skipped:], 1):
            contents.apply(json.loads(line))
            if count % _LINES_AT_ONCE == 0:
                await asyncio.sleep(0)
    except (ValueError, LookupError, TypeError):
        raise ValueLost(f"{_title(head)} is damaged") from None
    return len(lines)


def _title(body: Object) -> str:
    return f"the Journal {body['metadata']['name']}"
