"""All of Backstay on one machine: the operator on a memory store, its gateway, and processes."""

import asyncio
import os
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path

from backstay.api.base import Object, Resource
from backstay.client.connection import Connection
from backstay.clock import SystemClock
from backstay.http_server import serve
from backstay.local.bucket import FolderBucket
from backstay.local.launcher import LocalLauncher
from backstay.local.operating import SETTINGS, closing_bucket, operating
from backstay.local.store import MemoryStore
from backstay.ports import Bucket
from backstay.runtime.gateway.http import application
from backstay.runtime.operator import Operator
from backstay.runtime.settings import Settings

Folder = str | os.PathLike[str]

_LOG_COPY_SECONDS = 60


@dataclass(frozen=True, slots=True, kw_only=True)
class LocalConnection(Connection):
    settled: Callable[[], Awaitable[None]]
    """Returns once the operator has nothing to do until a timer, a process or a user acts."""
    next_timer: Callable[[], datetime | None]
    """When time alone next moves an unfinished Job or Workflow."""


@asynccontextmanager
async def machine(
    folder: Folder | Iterable[Folder] = ".",
    env: Mapping[str, str] | None = None,
    objects: Iterable[Object | Resource] = (),
    on_log: Callable[[str, str], None] | None = None,
    settings: Settings | None = None,
    namespace: str = "default",
    store_folder: Folder | None = None,
    bucket: Bucket | None = None,
) -> AsyncIterator[LocalConnection]:
    """Run until the block ends. What is unfinished by then is stopped, and is not undone.

    Apps are imported from `folder`, and `env` is added to every process's environment. `objects`, such as
    Secrets and Workers, exist from the start. `on_log` is given a process's name and each line it prints.
    The object store is `bucket`, or is in `store_folder`, or else in a temporary folder with no history.
    """
    folders = [
        Path(each).resolve() for each in ([folder] if isinstance(folder, str | os.PathLike) else folder)
    ]
    clock = SystemClock()
    store = MemoryStore(clock)
    for each in objects:
        body = each.dump() if isinstance(each, Resource) else each
        metadata = body.get("metadata") or {}
        await store.create(
            {**body, "metadata": {**metadata, "namespace": metadata.get("namespace") or namespace}}
        )
    settings = settings or SETTINGS
    if store_folder:
        settings = replace(
            settings, history_retention=settings.history_retention or Settings().history_retention
        )
    launcher = LocalLauncher(
        store, clock, folders=folders, env=env, on_log=on_log, copies_logs=bool(settings.history_retention)
    )
    operator = Operator(
        store, launcher, clock, settings, bucket=(bucket := bucket or FolderBucket(store_folder))
    )
    launcher.artifacts = operator.dispatch.artifacts
    # The gateway closes last, so that runners can report that they are draining.
    async with (
        closing_bucket(operator, bucket),
        _gateway(operator) as launcher.gateway,
        launcher,
        operating(operator),
    ):
        yield LocalConnection(
            store,
            launcher,
            namespace,
            clock,
            bucket,
            settled=operator.settled,
            next_timer=operator.context.next_timer,
        )
        if settings.history_retention:
            with suppress(TimeoutError):
                await asyncio.wait_for(launcher.logs_copied(), _LOG_COPY_SECONDS)
            await operator.archived()


@asynccontextmanager
async def _gateway(operator: Operator) -> AsyncIterator[str]:
    async with serve(application(operator), 0, local=True) as port:
        yield f"http://127.0.0.1:{port}"
