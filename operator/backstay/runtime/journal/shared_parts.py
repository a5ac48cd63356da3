"""One copy of what journalled objects have in common, since a run's are all in memory until it ends."""

from typing import Any, TypeVar, cast

from backstay.api import limits
from backstay.api.base import Object, without
from backstay.api.recent import Recent

T = TypeVar("T")

_KEPT, _ENTRY_COST = 256 * limits.KIB, 256


class SharedParts:
    """No body is ever changed in place, so equal parts of several can be one object."""

    def __init__(self) -> None:
        self._recent = Recent[str, Any](_KEPT)

    def of(self, body: Object) -> Object:
        """An equal body. It shares its task, its owners and its time of creation with recent ones."""
        metadata, link = dict(body["metadata"]), body["spec"]["link"]
        for key in metadata.keys() & {"ownerReferences", "creationTimestamp"}:
            metadata[key] = self._one(metadata[key])
        link = {key: self._one(value) if isinstance(value, dict) else value for key, value in link.items()}
        spec = {**self._one(without(body["spec"], "link")), "link": link}
        return {**body, "metadata": metadata, "spec": spec}

    def _one(self, part: T) -> T:
        # Unlike ==, the text tells 1 from 1.0 and True, and one order of keys from another.
        text = repr(part)
        if (known := self._recent.get(text)) is not None:
            return cast(T, known)
        if (size := len(text) + _ENTRY_COST) <= _KEPT:
            self._recent.put(text, part, size)
        return part
