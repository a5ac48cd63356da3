"""The step cache: what it holds, and clearing it."""

import builtins
from collections.abc import Collection
from contextlib import suppress

from backstay.api.problems import invalid
from backstay.api.resources.cache import CacheEntry
from backstay.client.session import Session
from backstay.concurrency import gather
from backstay.outputs.step_cache import INDEXES, StepCache
from backstay.ports import Conflict


class CacheEntries:
    def __init__(self, session: Session) -> None:
        self._session = session

    async def list(self) -> builtins.list[CacheEntry]:
        """Oldest first. An entry that has expired is listed until its room is needed."""
        indexes = await gather(map(self._cache.entries, INDEXES))
        return sorted((entry for index in indexes for entry in index.values()), key=lambda e: e.created_at)

    async def clear(self, *keys: str, all: bool = False) -> builtins.list[CacheEntry]:
        """Drop the entries with these keys, as `list` shows them, or all. Returns what was dropped."""
        if bool(keys) == all:
            raise invalid(("keys",), "give keys or all=True, and not both")
        dropped = await gather(self._clear(index, keys) for index in INDEXES)
        return [entry for entries in dropped for entry in entries]

    async def _clear(self, index: str, keys: Collection[str]) -> builtins.list[CacheEntry]:
        while True:
            entries = await self._cache.entries(index)
            chosen = {entry_id: entry for entry_id, entry in entries.items() if not keys or entry.key in keys}
            with suppress(Conflict):
                if not keys:
                    await self._cache.delete(index)
                elif chosen:
                    await self._cache.drop(index, chosen)
                return [*chosen.values()]

    @property
    def _cache(self) -> StepCache:
        objects = self._session.objects
        return StepCache(objects.store, objects.value_store, objects.namespace)
