"""What the page can ask for. Each action is a model of its request, and one call of the client."""

from collections.abc import Awaitable, Callable
from typing import Literal

from pydantic import Field

from backstay.api.base import Model
from backstay.client.async_client import AsyncClient
from backstay.client.control.triggers import UP_TO_NOW
from backstay.client.errors import WrongState
from backstay.client.ref import Ref
from backstay.client.submit.build import Json


class Action(Model):
    async def perform(self, client: AsyncClient) -> int | None:
        """An action on many things returns how many it changed."""
        raise NotImplementedError


class _Aimed(Action):
    kind: Literal["Job", "JobBatch", "Workflow", "Schedule"]
    name: str
    uid: str = ""
    """Keeps a page that is out of date from acting on a later object of the same name."""

    @property
    def target(self) -> Ref:
        return Ref(self.kind, self.name, self.uid)


def _calling(method: Callable[[AsyncClient, Ref], Awaitable[object]]) -> type[Action]:
    """An action that needs only its target."""

    class Call(_Aimed):
        async def perform(self, client: AsyncClient) -> None:
            await method(client, self.target)

    return Call


class Cancel(_Aimed):
    again: bool = False
    """A second cancel ends `finally` steps, which must not happen because someone else cancelled first."""

    async def perform(self, client: AsyncClient) -> None:
        run = await client.get(self.target, outputs=False)
        if run.cancel_asked and not (run.final or self.again):
            raise WrongState(f"{self.kind} {self.name} is already being cancelled")
        await client.cancel(self.target)


class Suspend(_Aimed):
    suspend: bool

    async def perform(self, client: AsyncClient) -> None:
        await (client.suspend if self.suspend else client.resume)(self.target)


class Complete(_Aimed):
    step: str | None = None
    output: str = ""
    """JSON text. Empty means null."""
    undo: bool = False

    async def perform(self, client: AsyncClient) -> None:
        await client.complete(
            self.target, Json(self.output.strip() or "null"), step=self.step, undo=self.undo
        )


class Fail(_Aimed):
    step: str | None = None
    message: str = ""

    async def perform(self, client: AsyncClient) -> None:
        await client.fail(self.target, self.message, step=self.step)


class Backfill(_Aimed):
    start: str
    end: str = ""
    again: bool = False

    async def perform(self, client: AsyncClient) -> int:
        start, end = self.start.strip(), self.end.strip() or UP_TO_NOW
        return len(await client.trigger(self.target, start=start, end=end, again=self.again))


class SuspendQueue(Action):
    name: str
    suspend: bool

    async def perform(self, client: AsyncClient) -> None:
        await (client.queues.suspend if self.suspend else client.queues.resume)(self.name)


class ScaleQueue(Action):
    name: str
    concurrency: int

    async def perform(self, client: AsyncClient) -> None:
        await client.queues.scale(self.name, self.concurrency)


class _OnDead(Action):
    uids: list[str] = Field(min_length=1)
    """The Jobs that the dialog listed. Those that have since left the dead set are passed over."""


class ReplayDead(_OnDead):
    async def perform(self, client: AsyncClient) -> int:
        return len(await client.dead.replay(uids=self.uids))


class DeleteDead(_OnDead):
    async def perform(self, client: AsyncClient) -> int:
        return len(await client.dead.delete(uids=self.uids))


ACTIONS: dict[str, type[Action]] = {
    "cancel": Cancel,
    "retry": _calling(AsyncClient.retry),
    "undo": _calling(AsyncClient.undo),
    "suspend": Suspend,
    "trigger": _calling(AsyncClient.trigger),
    "backfill": Backfill,
    "cancel-triggers": _calling(AsyncClient.cancel_triggers),
    "complete": Complete,
    "fail": Fail,
    "suspend-queue": SuspendQueue,
    "scale-queue": ScaleQueue,
    "replay-dead": ReplayDead,
    "delete-dead": DeleteDead,
}
