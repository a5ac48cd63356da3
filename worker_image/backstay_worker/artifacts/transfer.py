"""One attempt's downloads and uploads. They wait, for as long as it takes, while the store is away."""

from __future__ import annotations

import contextlib
import hashlib
import itertools
import json
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from backstay_worker import wire
from backstay_worker.artifacts import git, packing, urls
from backstay_worker.artifacts.packing import Unusable
from backstay_worker.artifacts.selection import Made
from backstay_worker.artifacts.urls import Unreachable
from backstay_worker.runner.threads import in_daemon_thread

if TYPE_CHECKING:
    from backstay_worker.runner.connection import Gateway

T = TypeVar("T")
Ask = Callable[[wire.ArtifactCall], wire.ArtifactReply]

FIRST_PAUSE, LONGEST_PAUSE = 0.1, 10.0
QUIET_SECONDS = 10.0
"""After this long with no progress, the task says that it waits for the store."""
_AT_ONCE = 4
_PASSING = (0, 408, 429, *range(500, 600))


class Abandoned(Exception):
    """The attempt was stopped or superseded."""


class Failed(Exception):
    """A transfer failed for a reason other than the store, and another attempt may succeed."""


def attempt(move: Callable[[], None], *, started: bool) -> wire.Ending | None:
    """Make a transfer. Returns how the attempt ends, unless it succeeds."""
    try:
        move()
    except Abandoned:
        return {"outcome": "stopped", "started": started}
    except (Unusable, Failed, OSError) as error:
        return ending_for(error, started=started)
    return None


def in_background(move: Callable[[], None], *, started: bool) -> Future[wire.Ending | None]:
    """As `attempt`, in a daemon thread: a process that is told to stop must not wait for a silent store."""
    return in_daemon_thread(partial(attempt, move, started=started))


def ending_for(error: Exception, *, started: bool) -> wire.Ending:
    message = (
        f"its artifacts cannot be written to disk: {error}" if isinstance(error, OSError) else str(error)
    )
    return {
        "outcome": "discard" if isinstance(error, Unusable) else "retry",
        "started": started,
        "reason": wire.BAD_ARTIFACT,
        "message": message.encode(errors="backslashreplace").decode()[: wire.MAX_MESSAGE],
    }


def over_http(gateway: Gateway) -> Ask:
    def ask(call: wire.ArtifactCall) -> wire.ArtifactReply:
        reply = gateway.call(wire.ARTIFACTS_PATH, json.dumps(call).encode())
        if reply.status == 409:
            raise Abandoned
        answer: wire.ArtifactReply = (
            json.loads(reply.body) if reply.status == 200 else {"refused": reply.message}
        )
        return answer

    return ask


class Transfer:
    """Call `get` and `put` through `attempt`. A command's attempt needs no id."""

    def __init__(self, ask: Ask, attempt_id: str = "") -> None:
        self._gateway, self._id = ask, attempt_id
        self._abandoned = threading.Event()
        self._moved_at = 0.0
        self._from_elsewhere: set[Path] = set()
        """The downloads in progress that are not from the store."""

    def abandon(self) -> None:
        """From any thread."""
        self._abandoned.set()

    def get(self, folder: Path, *, for_any_user: bool = False) -> None:
        done: set[str] = set()

        def one(download: wire.Download) -> None:
            self._download(download, packing.inside(folder, download["path"]), for_any_user)
            done.add(download["path"])

        def remaining() -> None:
            located = self._ask({"do": "locate"})["downloads"]
            _each(one, [download for download in located if download["path"] not in done])

        self._patiently(remaining)

    def put(self, artifacts: Iterable[Made]) -> None:
        """All are checked before any is sent."""
        measured = [(made, *made.measure()) for made in artifacts]
        _each(lambda artifact: self._store(*artifact), measured)

    def give_up(self, ending: wire.Ending) -> None:
        """End a command's attempt."""
        with contextlib.suppress(Abandoned):
            self._gateway({"id": self._id, "do": "fail", "ending": ending})

    def _store(self, made: Made, kind: wire.ArtifactKind, size: int) -> None:
        about: wire.ArtifactCall = {"name": made.name, "index": made.index, "size": size}
        checksum = self._patiently(partial(self._upload, made, kind, about))
        self._patiently(partial(self._ask, {**about, "do": "commit", "kind": kind, "sha256": checksum}))

    def _upload(self, made: Made, kind: wire.ArtifactKind, about: wire.ArtifactCall) -> str:
        path, stream = made.path, _Stream(made.pack(kind), self._moved)

        def part(size: int, last: bool) -> Iterator[bytes]:
            while size:
                if not (chunk := stream.read(min(size, packing.CHUNK))):
                    raise packing.changed(path)
                size -= len(chunk)
                yield chunk
            if last and stream.read(1):
                raise packing.changed(path)

        parts = self._ask({**about, "do": "upload"})["parts"]
        for number, (url, size) in enumerate(parts, 1):
            urls.upload(url, size, part(size, number == len(parts)))
        return stream.sha256.hexdigest()

    def _download(self, download: wire.Download, path: Path, for_any_user: bool) -> None:
        if not path.parent.is_dir():
            packing.make_folder(path.parent, for_any_user=for_any_user)
        if "git" in download:
            self._check_out(download, path, for_any_user)
            return
        if not download["urls"]:
            packing.make_folder(path, for_any_user=for_any_user)
            return
        packing.remove(path)
        chunks = itertools.chain.from_iterable(map(urls.download, download["urls"]))
        what, part = f"the artifact {download['path']}", download.get("part") or ""
        if not download["in_store"]:
            self._from_elsewhere.add(path)
        try:
            stream: Any = _Stream(chunks, self._moved)
            packing.unpack(stream, download["kind"], path, part, for_any_user=for_any_user)
            while stream.read(packing.CHUNK):
                pass
            if download["sha256"] not in (None, stream.sha256.hexdigest()):
                raise Unusable("its checksum is wrong, so it was changed in the store")
            if not (path.exists() or download.get("optional")):
                raise Unusable(
                    f"its source has no {part!r}: correct the path, or add it to artifacts.optional"
                )
        except Unusable as error:
            raise Unusable(f"{what} cannot be used: {error}") from None
        except Unreachable as error:
            if download["in_store"] and error.status != 404:
                raise
            if download.get("optional") and not download["in_store"] and error.status in (404, 410):
                packing.remove(path)
                return
            failure = Failed if error.status in _PASSING else Unusable
            raise failure(f"{what} cannot be downloaded: {error}") from None
        finally:
            self._moved_at = time.monotonic()
            self._from_elsewhere.discard(path)

    def _check_out(self, download: wire.Download, path: Path, for_any_user: bool) -> None:
        packing.remove(path)
        packing.make_folder(path, for_any_user=for_any_user)
        try:
            git.check_out(download["git"], path, self._moved, for_any_user=for_any_user)
        except (Unusable, Unreachable) as error:
            failure = Unusable if isinstance(error, Unusable) else Failed
            raise failure(f"the artifact {download['path']} cannot be checked out: {error}") from None

    def _patiently(self, call: Callable[[], T]) -> T:
        pause = 0.0
        while True:
            try:
                with self._reporting_silence() as reported:
                    result = call()
            except Unreachable as error:
                self._ask({"do": "wait", "message": str(error)[: wire.MAX_MESSAGE]})
                if self._abandoned.wait(pause := min(2 * pause or FIRST_PAUSE, LONGEST_PAUSE)):
                    raise Abandoned from None
            else:
                if pause or reported.is_set():
                    self._ask({"do": "wait"})
                return result

    @contextlib.contextmanager
    def _reporting_silence(self) -> Iterator[threading.Event]:
        """A store may accept a request and never answer. The event is set while the task says so."""
        over, reported = threading.Event(), threading.Event()

        def watch() -> None:
            with contextlib.suppress(Abandoned, Unusable):
                while not over.wait(QUIET_SECONDS / 10):
                    silent = time.monotonic() - self._moved_at >= QUIET_SECONDS and not self._from_elsewhere
                    if silent and not reported.is_set():
                        reported.set()
                        self._ask({"do": "wait", "message": f"no progress for {QUIET_SECONDS:g}s"})
                    elif reported.is_set() and not silent:
                        reported.clear()
                        self._ask({"do": "wait"})

        self._moved_at = time.monotonic()
        (watcher := threading.Thread(target=watch, name="artifacts-silence", daemon=True)).start()
        try:
            yield reported
        finally:
            over.set()
            watcher.join()

    def _moved(self) -> None:
        if self._abandoned.is_set():
            raise Abandoned
        self._moved_at = time.monotonic()

    def _ask(self, call: wire.ArtifactCall) -> wire.ArtifactReply:
        if self._abandoned.is_set():
            raise Abandoned
        reply = self._gateway({"id": self._id, **call})
        if "refused" in reply:
            raise Unusable(reply["refused"])
        if "away" in reply:
            raise Unreachable(reply["away"])
        return reply


class _Stream:
    """Chunks as a file, with the checksum of all that has been taken from them."""

    def __init__(self, chunks: Iterator[bytes], on_chunk: Callable[[], None]) -> None:
        self.sha256 = hashlib.sha256()
        self._chunks, self._on_chunk = chunks, on_chunk
        self._chunk, self._position = b"", 0

    def read(self, size: int = packing.CHUNK, /) -> bytes:
        if self._position == len(self._chunk):
            self._chunk, self._position = next(self._chunks, b""), 0
            self.sha256.update(self._chunk)
            self._on_chunk()
        data = self._chunk[self._position : self._position + size]
        self._position += len(data)
        return data


def _each(call: Callable[[T], None], items: Sequence[T]) -> None:
    """A few at a time. After a failure no more are begun."""
    if len(items) <= 1:
        for item in items:
            call(item)
        return
    threads = ThreadPoolExecutor(_AT_ONCE)
    try:
        for _ in threads.map(call, items):
            pass
    finally:
        threads.shutdown(cancel_futures=True)
