"""An object store in a folder."""

import builtins
import os
import re
import shutil
import tempfile
from collections.abc import AsyncGenerator, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Literal

from backstay.api.problems import invalid
from backstay.api.stored.bucket_keys import is_key
from backstay.ports import BucketUnavailable, NotFound

_CHUNK = 1024 * 1024
_UNFINISHED = ".backstay-unfinished-"


class FolderBucket:
    """With no folder it makes a temporary one when first written to, which `close` removes."""

    def __init__(self, folder: str | os.PathLike[str] | None = None) -> None:
        if folder and re.match(r"(s3|gs|az|https?):/", os.fspath(folder)):
            raise invalid(("store",), "with no cluster it is a folder, not a URL: name a folder")
        self._root = Path(folder).resolve() if folder else None
        self._temporary: tempfile.TemporaryDirectory[str] | None = None
        self.url = "store:/"

    def close(self) -> None:
        if self._temporary:
            self._temporary.cleanup()

    async def list(self, folder: str, after: str = "", limit: int | None = None) -> builtins.list[str]:
        if self._root is None:
            return []
        with _disk():
            found = [
                str(Path(parent, name).relative_to(self._root))
                for parent, _, names in os.walk(self._path(folder))
                for name in names
                if not name.startswith(_UNFINISHED)
            ]
        return sorted(filter(after.__lt__, found))[:limit]

    async def folders(self, folder: str) -> builtins.list[str]:
        if self._root is None or not (path := self._path(folder) if folder else self._root).is_dir():
            return []
        with _disk():
            return sorted(str(each.relative_to(self._root)) for each in path.iterdir() if each.is_dir())

    async def size(self, key: str) -> int | None:
        with _disk():
            return path.stat().st_size if (path := self._path(key)).is_file() else None

    async def read(self, key: str) -> AsyncGenerator[bytes, None]:
        if await self.size(key) is None:
            raise NotFound(f"the object store has no {key}")
        with _disk(), self._path(key).open("rb") as file:
            while chunk := file.read(_CHUNK):
                yield chunk

    async def write(self, key: str, data: bytes) -> None:
        with _disk(), self._replacing(key) as file:
            file.write(data)

    async def copy(self, key: str, to: str) -> None:
        with _disk(), self._path(key).open("rb") as source, self._replacing(to) as file:
            shutil.copyfileobj(source, file)

    async def delete(self, keys: Sequence[str]) -> None:
        for key in keys:
            with _disk():
                self._path(key).unlink(missing_ok=True)
            with suppress(OSError):  # As in a bucket, a folder exists only while it holds something.
                for parent in Path(key).parents[:-1]:
                    self._path(str(parent)).rmdir()

    async def sign(self, method: Literal["GET", "PUT"], keys: Sequence[str]) -> builtins.list[str]:
        return [self._path(key).as_uri() for key in keys]

    @contextmanager
    def _replacing(self, key: str) -> Iterator[IO[bytes]]:
        (path := self._path(key)).parent.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=path.parent, prefix=_UNFINISHED, delete=False) as file:
            yield file
        Path(file.name).replace(path)

    def _path(self, key: str) -> Path:
        if not is_key(key):
            raise NotFound(f"{key!r:.80} is not a key in the object store")
        if self._root is None:
            self._temporary = tempfile.TemporaryDirectory(prefix="backstay-", ignore_cleanup_errors=True)
            self._root = Path(self._temporary.name).resolve()
        return self._root / key


@contextmanager
def _disk() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise BucketUnavailable(str(error)) from error
