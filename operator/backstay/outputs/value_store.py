"""Values that are too large or too secret for a resource. A reference's scheme chooses the backend."""

from collections.abc import Callable

from backstay.api import kinds, limits
from backstay.api.base import Owner
from backstay.api.recent import Recent
from backstay.api.stored import values
from backstay.api.stored.values import Scheme, ValueRef
from backstay.outputs.backend import Backend, ValueLost, ValueMissing
from backstay.outputs.bucket_backend import BucketBackend
from backstay.outputs.kubernetes_backend import KubernetesBackend
from backstay.ports import Files, Refused, Store

__all__ = ["ValueLost", "ValueMissing", "ValueStore"]

_REMEMBERED = 16 * limits.MIB
_ENTRY_COST = 512


class ValueStore:
    """Reads and writes `Stored` values. A name is never reused for another value, so reads are cached."""

    def __init__(
        self,
        store: Store,
        on_refusal: Callable[[str, Refused], object] = lambda *_: None,
        *,
        files: Files | None = None,
    ) -> None:
        self._on_refusal = on_refusal
        self._backends: dict[Scheme, Backend] = {
            Scheme.CONFIG_MAP: KubernetesBackend(store, kinds.CONFIG_MAP),
            Scheme.SECRET: KubernetesBackend(store, kinds.SECRET),
            Scheme.OBJECT: BucketBackend(files),
        }
        self._recent = Recent[tuple[str, str], str](_REMEMBERED)

    def peek(self, namespace: str, stored: str) -> str | None:
        """The value's JSON text, if no request is needed to get it."""
        return self._recent.get((namespace, stored)) if values.is_reference(stored) else values.unpack(stored)

    async def read(self, namespace: str, stored: str | None) -> str:
        """The value's JSON text; `null` for None. Raises ValueLost."""
        if stored is None:
            return "null"
        try:
            if (text := self.peek(namespace, stored)) is None:
                backend, name = self._locate(stored)
                text = await backend.read(namespace, name)
        except (ValueError, KeyError) as error:
            raise ValueLost(f"{stored[:80]} is damaged") from error
        if values.is_reference(stored):
            self._remember(namespace, stored, text)
        return text

    async def write(
        self,
        namespace: str,
        reference: str,
        text: str,
        owner: Owner | None,
        labels: dict[str, str] | None = None,
    ) -> Owner | None:
        """Store JSON text, and return any object that holds it. If the name is taken, that value stands."""
        if (size := len(text.encode())) > limits.STORED:
            raise Refused("Invalid", f"{reference} would be {size} bytes and the limit is {limits.STORED}")
        backend, name = self._locate(reference)
        try:
            holder, is_new = await backend.write(namespace, name, text, owner, labels or {})
        except Refused as refusal:
            self._on_refusal(namespace, refusal)
            raise
        if is_new:
            self._remember(namespace, reference, text)
        return holder

    async def give(self, namespace: str, reference: str, owner: Owner | None) -> None:
        """Make the value go when `owner` does, or, with None, with nothing."""
        backend, name = self._locate(reference)
        await backend.give(namespace, name, owner)

    async def delete(self, namespace: str, reference: str) -> None:
        backend, name = self._locate(reference)
        self._recent.pop((namespace, reference))
        await backend.delete(namespace, name)

    def forget(self, namespace: str, stored: str | None) -> None:
        """Free the memory of a value that is not likely to be read again."""
        self._recent.pop((namespace, stored or ""))

    def forget_all(self) -> None:
        self._recent = Recent(_REMEMBERED)

    def _locate(self, reference: str) -> tuple[Backend, str]:
        scheme, name = ValueRef.parse(reference)
        return self._backends[scheme], name

    def _remember(self, namespace: str, reference: str, text: str) -> None:
        if (size := len(text) + _ENTRY_COST) <= _REMEMBERED:
            self._recent.put((namespace, reference), text, size)
