"""Gets an attempt's artifacts before its handler runs, and puts them before its result is sent.

This happens in the supervisor, so a transfer does not count against the handler's timeout.
"""

from __future__ import annotations

import asyncio
import json
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path

from backstay_worker import wire
from backstay_worker.artifacts import handler_folder, packing, transfer
from backstay_worker.artifacts.scratch import ScratchFolder
from backstay_worker.runner.attempts import Attempt
from backstay_worker.runner.connection import Gateway


async def run(
    attempt: Attempt, handle: Callable[[], Awaitable[bytes]], gateway: Gateway, scratch: Path | None
) -> bytes:
    """The body of the Result. `handle` runs the handler, and gives its own."""
    wanted = attempt.assignment["artifacts"]
    moving = transfer.Transfer(transfer.over_http(gateway), attempt.id)
    try:
        folder = ScratchFolder(prefix="artifacts-", dir=scratch, ignore_cleanup_errors=True)
    except OSError:
        problem = packing.Unusable("its pod has no writable folder for artifacts: mount a volume at /tmp")
        return attempt.body(transfer.ending_for(problem, started=False))
    wanted["folder"] = folder.name
    try:
        get = partial(moving.get, Path(folder.name))
        if wanted["get"] and (ending := await _move(attempt, get, started=False)):
            return attempt.body(ending)
        shared = await asyncio.to_thread(handler_folder.SharedFiles, attempt.assignment)
        body = await handle()
        if ending := await asyncio.to_thread(transfer.attempt, shared.check, started=True):
            return attempt.body(ending)
        made = handler_folder.to_put(attempt.assignment, result := json.loads(body))
        ending = await _move(attempt, partial(moving.put, made), started=True) if made else None
        if ending and not handler_folder.has_failed(attempt.assignment, result):
            return attempt.body(ending)
        return body
    finally:
        moving.abandon()
        await asyncio.to_thread(folder.cleanup)


async def _move(attempt: Attempt, call: Callable[[], None], *, started: bool) -> wire.Ending | None:
    """How the attempt ends, unless the transfer succeeds."""
    ended = asyncio.wrap_future(transfer.in_background(call, started=started))
    await asyncio.wait([ended, attempt.halted], return_when=asyncio.FIRST_COMPLETED)  # type: ignore[type-var]
    return ended.result() if ended.done() else {"outcome": attempt.halted.result(), "started": started}
