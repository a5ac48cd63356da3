"""Which entries of each JobBatch may have a Job, so that a pass need not look for one for every entry."""

from collections.abc import Iterable

from backstay.api import kinds
from backstay.api.base import Object
from backstay.api.stored import entries
from backstay.runtime.core.cache import Cache


class JobIndex:
    """It goes by name alone. A Job that has an entry's name need not be that entry's."""

    def __init__(self, cache: Cache) -> None:
        self._positions: dict[tuple[str, str], set[int]] = {}
        self._cache = cache
        cache.listen(kinds.JOB, self._changed)

    def positions(self, batch: Object) -> Iterable[int]:
        return self._positions.get((batch["metadata"]["namespace"], batch["metadata"]["name"]), ())

    def _changed(self, old: Object | None, new: Object | None) -> None:
        meta = (new or old or {})["metadata"]
        if (old and new) or (place := entries.split_name(meta["name"])) is None:
            return
        batch, position = (meta["namespace"], place[0]), place[1]
        positions = self._positions.setdefault(batch, set())
        if self._cache.get(kinds.JOB, meta["namespace"], meta["name"]):
            positions.add(position)
        else:
            positions.discard(position)
        if not positions:
            del self._positions[batch]
