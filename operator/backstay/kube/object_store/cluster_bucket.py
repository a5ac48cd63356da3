"""One cluster's part of an object store that several may use."""

import builtins
from collections.abc import AsyncGenerator, Sequence
from typing import Literal

from backstay.api.stored.bucket_keys import LASTING_AREAS
from backstay.ports import Bucket


class ClusterBucket:
    """Keeps all but the lasting areas under NAMESPACE/clusters/CLUSTER/.

    An operator deletes the objects of runs that it does not know, so it must not see another cluster's.
    """

    def __init__(self, whole: Bucket, cluster: str) -> None:
        self.url = whole.url
        self._whole, self._own = whole, f"/clusters/{cluster}"

    async def list(self, folder: str, after: str = "", limit: int | None = None) -> builtins.list[str]:
        keys = await self._whole.list(self._stored(folder), self._stored(after), limit)
        return [*map(self._seen, keys)]

    async def folders(self, folder: str) -> builtins.list[str]:
        return [*map(self._seen, await self._whole.folders(self._stored(folder)))]

    async def size(self, key: str) -> int | None:
        return await self._whole.size(self._stored(key))

    def read(self, key: str) -> AsyncGenerator[bytes, None]:
        return self._whole.read(self._stored(key))

    async def write(self, key: str, data: bytes) -> None:
        await self._whole.write(self._stored(key), data)

    async def copy(self, key: str, to: str) -> None:
        await self._whole.copy(self._stored(key), self._stored(to))

    async def delete(self, keys: Sequence[str]) -> None:
        await self._whole.delete([*map(self._stored, keys)])

    async def sign(self, method: Literal["GET", "PUT"], keys: Sequence[str]) -> builtins.list[str]:
        return await self._whole.sign(method, [*map(self._stored, keys)])

    def _stored(self, key: str) -> str:
        namespace, slash, rest = key.partition("/")
        if not key or rest.partition("/")[0] in LASTING_AREAS:
            return key
        return f"{namespace}{self._own}{slash}{rest}"

    def _seen(self, stored: str) -> str:
        namespace = stored.partition("/")[0]
        return namespace + stored.removeprefix(namespace).removeprefix(self._own)
