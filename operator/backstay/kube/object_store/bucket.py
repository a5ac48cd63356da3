"""S3, GCS or Azure storage, through obstore."""

import builtins
import re
import time
from collections.abc import AsyncGenerator, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import timedelta
from typing import Any, Literal

import obstore
from obstore.exceptions import BaseError, GenericError
from obstore.store import from_url

from backstay.ports import BucketUnavailable, NotFound

SIGNED_FOR = timedelta(minutes=15)
"""A transfer must begin within this time. It may take longer, and one that is too late asks again."""
_REST_SECONDS = 1.0
_PAGE = 1000
# Every caller tries again by itself, and says meanwhile why it waits.
_RETRIES = {"max_retries": 2, "retry_timeout": timedelta(seconds=3)}
# There is no limit on a whole request, since a download may be large.
_TIMEOUTS = {"connect_timeout": "3s", "read_timeout": "25s", "timeout": "24h"}


class CloudBucket:
    """`options` are obstore's, such as `endpoint` and `region`. It finds credentials in the environment."""

    def __init__(self, url: str, options: Mapping[str, str]) -> None:
        self.url = url.rstrip("/")
        plain = options.get("endpoint", "").startswith("http://")
        settings: Any = {"client_options": {**_TIMEOUTS, "allow_http": plain}, "retry_config": _RETRIES}
        try:
            self._store: Any = from_url(self.url, **{**options, **settings})
        except (BaseError, KeyError, ValueError) as error:
            raise ValueError(_summary(error)) from None
        self._fault: str | None = None
        self._rest_until = 0.0

    async def list(self, folder: str, after: str = "", limit: int | None = None) -> builtins.list[str]:
        keys: builtins.list[str] = []
        with self._call(folder):
            async for page in obstore.list(self._store, folder, offset=after or None, chunk_size=_PAGE):
                keys += [each["path"] for each in page]
                if limit and len(keys) >= limit:
                    break
        return keys[:limit]

    async def folders(self, folder: str) -> builtins.list[str]:
        with self._call(folder):
            listing = await obstore.list_with_delimiter_async(self._store, folder or None)
        return [*listing["common_prefixes"]]

    async def size(self, key: str) -> int | None:
        try:
            with self._call(key):
                return (await obstore.head_async(self._store, key))["size"]
        except NotFound:
            return None

    async def read(self, key: str) -> AsyncGenerator[bytes, None]:
        with self._call(key):
            async for chunk in (await obstore.get_async(self._store, key)).stream(min_chunk_size=2**18):
                yield bytes(chunk)

    async def write(self, key: str, data: bytes) -> None:
        with self._call(key, may_be_missing=False):
            await obstore.put_async(self._store, key, data, use_multipart=False)

    async def copy(self, key: str, to: str) -> None:
        with self._call(key, may_be_missing=False):
            await obstore.copy_async(self._store, key, to)

    async def delete(self, keys: Sequence[str]) -> None:
        for start in range(0, len(keys), _PAGE):
            with self._call(keys[start]):
                await obstore.delete_async(self._store, keys[start : start + _PAGE])

    async def sign(self, method: Literal["GET", "PUT"], keys: Sequence[str]) -> builtins.list[str]:
        if not keys:
            return []
        try:
            return [*await obstore.sign_async(self._store, method, keys, SIGNED_FOR)]
        except (BaseError, OSError) as error:  # Only some identities make a call to sign.
            raise BucketUnavailable(_summary(error)) from None

    @contextmanager
    def _call(self, key: str, *, may_be_missing: bool = True) -> Iterator[None]:
        """While the store is silent, few calls wait for it, so that it holds up no other work."""
        if self._fault:
            if time.monotonic() < self._rest_until:
                raise BucketUnavailable(self._fault)
            self._rest_until = time.monotonic() + _REST_SECONDS
        try:
            yield
        except FileNotFoundError as error:
            self._fault = None
            if may_be_missing:
                raise NotFound(f"the object store has no {key}") from None
            raise BucketUnavailable(_summary(error)) from None
        except (BaseError, OSError) as error:
            if isinstance(error, GenericError) and "status code" not in str(error):
                self._fault, self._rest_until = _summary(error), time.monotonic() + _REST_SECONDS
            raise BucketUnavailable(_summary(error)) from None
        self._fault = None


def _summary(error: Exception) -> str:
    """Without the dump that follows, the timings that differ at each try, or another namespace's keys."""
    text = str(error).partition("\n\nDebug source")[0]
    if code := re.search(r"<Code>(\w+)</Code>", text):
        return f"it answered {code[1]}"
    text = re.sub(r"Generic \w+ error: |Error performing \w+ request: ", "", text)
    text = re.sub(r"Error performing \w+ (https?://[^/ ]+)\S* in .*? - ", r"\1: ", text)
    return " ".join(re.sub(r"(for|at) (path|location) \S+", "", text).split())[:300]
