"""Moves the artifacts of a program that has no runner or helper containers to do it."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from functools import partial
from pathlib import Path

from backstay.engine.process import Launch
from backstay.runtime.gateway.dispatch import Superseded
from backstay_worker import wire
from backstay_worker.artifacts import transfer
from backstay_worker.artifacts.selection import Made

Answer = Callable[[str, str, wire.ArtifactCall], Awaitable[wire.ArtifactReply]]
"""`Dispatch.artifacts`."""


class LocalTransfer:
    """`get` and `put` return how the attempt ends, unless they succeed."""

    def __init__(self, answer: Answer, launch: Launch, attempt_id: str = "") -> None:
        self._answer, self._id = partial(answer, launch.namespace, launch.name), attempt_id

    async def get(self, folder: Path) -> wire.Ending | None:
        return await self._move(lambda moving: moving.get(folder), started=False)

    async def put(self, artifacts: Iterable[Made]) -> wire.Ending | None:
        return await self._move(lambda moving: moving.put(artifacts), started=True)

    async def give_up(self, ending: wire.Ending) -> None:
        """End a command's attempt."""
        if ending["outcome"] != "stopped":
            await self._answer({"id": self._id, "do": "fail", "ending": ending})

    async def _move(self, move: Callable[[transfer.Transfer], None], *, started: bool) -> wire.Ending | None:
        loop = asyncio.get_running_loop()

        async def answer(call: wire.ArtifactCall) -> wire.ArtifactReply:
            try:
                return await self._answer(call)
            except Superseded:
                raise transfer.Abandoned from None

        moving = transfer.Transfer(
            lambda call: asyncio.run_coroutine_threadsafe(answer(call), loop).result(), self._id
        )
        try:
            return await asyncio.wrap_future(transfer.in_background(partial(move, moving), started=started))
        finally:
            moving.abandon()
