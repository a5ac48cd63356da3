"""A cache of bounded size."""

from collections import OrderedDict
from typing import Generic, TypeVar

K = TypeVar("K")
V = TypeVar("V")


class Recent(Generic[K, V]):
    """The values that were put last, as many as fit. The very last is kept even if it does not."""

    def __init__(self, capacity: int) -> None:
        self._entries: OrderedDict[K, tuple[V, int]] = OrderedDict()
        self._room = capacity

    def __len__(self) -> int:
        return len(self._entries)

    def __contains__(self, key: K) -> bool:
        return key in self._entries

    def get(self, key: K) -> V | None:
        return self._entries[key][0] if key in self._entries else None

    def put(self, key: K, value: V, size: int = 1) -> None:
        self.pop(key)
        self._room -= size
        while self._room < 0 and self._entries:
            self.pop(next(iter(self._entries)))
        self._entries[key] = value, size

    def pop(self, key: K) -> V | None:
        value, size = self._entries.pop(key, (None, 0))
        self._room += size
        return value
