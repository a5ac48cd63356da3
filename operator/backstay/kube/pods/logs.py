"""Reads the log of a pod's container `main`."""

import asyncio
import re
from collections.abc import AsyncGenerator
from contextlib import aclosing
from datetime import UTC, datetime
from functools import lru_cache

from backstay.api import kinds
from backstay.kube.apiserver.http import Server, lines_of, path
from backstay.kube.pods.build import MAIN
from backstay.ports import Refused, StoreError

_TAIL_LINES = 50
_TAIL_BYTES = 4096
_TAIL_SECONDS = 5
# The kubelet sends these in place of the log, or after it, with status 200.
_KUBELET_ERRORS = (
    b"unable to retrieve container logs for ",
    b'failed to try resolving symlinks in path "/var/log/pods/',
    b'failed to open log file "/var/log/pods/',
    b"failed to create fsnotify watcher: ",
)
_LONGEST_LINE = 256 * 1024
_STAMP = re.compile(r"(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d)\.(\d{1,9})(Z|[-+]\d\d:\d\d) ")


class KubeLogs:
    """The methods of `ports.Launcher` that read logs."""

    def __init__(self, server: Server) -> None:
        self._server = server

    async def read_log(
        self, namespace: str, name: str, *, follow: bool = False, last: int | None = None
    ) -> AsyncGenerator[str]:
        query = {"container": MAIN, "follow": str(follow).lower()}
        query |= {"tailLines": str(last)} if last else {}
        while True:
            try:
                async with aclosing(self._lines(namespace, name, query, None)) as lines:
                    async for line in lines:
                        yield line.decode(errors="replace").removesuffix("\r")
                return
            except Refused as refusal:
                # The kubelet answers 400 when the container has not run.
                if refusal.cause != "Invalid":
                    raise
                if not (follow and "is waiting to start" in str(refusal)):
                    return
            await asyncio.sleep(0.5)

    async def follow_log(self, namespace: str, name: str, since: int) -> AsyncGenerator[tuple[int, str]]:
        query, at = {"container": MAIN, "follow": "true", "timestamps": "true"}, since
        if since:
            query["sinceTime"] = f"{datetime.fromtimestamp(since // 10**9, UTC):%Y-%m-%dT%H:%M:%SZ}"
        try:
            async with aclosing(self._lines(namespace, name, query, None)) as lines:
                async for line in lines:
                    at, text = _stamped(line, at)
                    yield at, text
        except Refused as refusal:
            # The kubelet answers 400 when the container has not run, or is gone.
            if refusal.cause != "Invalid":
                raise

    async def log_tail(self, namespace: str, name: str) -> str:
        query, kept = {"container": MAIN, "tailLines": str(_TAIL_LINES)}, b""
        try:
            async for line in self._lines(namespace, name, query, _TAIL_SECONDS):
                kept = (kept + line + b"\n")[-_TAIL_BYTES:]
        except StoreError:
            return ""
        return kept.decode(errors="replace")

    async def _lines(
        self, namespace: str, name: str, query: dict[str, str], seconds: float | None
    ) -> AsyncGenerator[bytes]:
        """An endless line comes in pieces, so it cannot fill the memory."""
        log = f"{path(kinds.POD, namespace, name)}/log"
        async with aclosing(self._server.chunks(log, query, seconds)) as chunks:
            async for line in lines_of(chunks, _LONGEST_LINE):
                if not line.startswith(_KUBELET_ERRORS):
                    yield line


def _stamped(line: bytes, before: int) -> tuple[int, str]:
    text = line.decode(errors="replace").removesuffix("\r")
    if (stamp := _STAMP.match(text)) is None:
        return before, text
    return _seconds(stamp[1] + stamp[3]) * 10**9 + int(stamp[2].ljust(9, "0")), text[stamp.end() :]


@lru_cache(64)
def _seconds(time: str) -> int:
    return int(datetime.fromisoformat(time).timestamp())
