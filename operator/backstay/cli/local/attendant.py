"""Stays with a local run until all of it has ended, or none of it can go on."""

import asyncio
from contextlib import suppress

from backstay.api import names
from backstay.api.base import Object
from backstay.api.stored.fields import label
from backstay.cli.display import Display
from backstay.cli.keyboard import attended
from backstay.cli.local import questions
from backstay.cli.local.activity import Activity, title
from backstay.cli.terminal import Line, count, one_line
from backstay.client.async_client import AsyncClient
from backstay.client.errors import WrongState
from backstay.client.ref import Ref
from backstay.concurrency import stop
from backstay.ports import NotFound

_PAUSE = 0.02
_QUIET = 1.2
"""Seconds without a change after which a blocked run is known to be so, since a run's status may lag."""


class Attendant:
    def __init__(self, client: AsyncClient, activity: Activity, display: Display, *, dashboard: bool) -> None:
        self._client, self._activity, self._display = client, activity, display
        self._keyboard, self._dashboard = attended(), dashboard
        self.cancelling = False

    def cancel(self) -> None:
        """From now on, cancel whatever is unfinished."""
        self.cancelling = True
        self._activity.changed.set()

    async def attend(self) -> list[Object]:
        """Returns what blocks the run, which is nothing if all has ended."""
        activity = self._activity
        await activity.refresh()
        while True:
            activity.changed.clear()
            if self.cancelling:
                await self._cancel_all()
            self._display.footer = self._footer()
            if not activity.unfinished:
                await activity.settled()
                await activity.refresh()
                if not activity.unfinished:
                    return []
            elif self._keyboard and (question := next(filter(self._is_open, activity.questions()), None)):
                await self._ask(question)
                continue
            if not await self._changes_within(_QUIET) and not self._dashboard:
                await activity.settled()
                if not activity.changed.is_set() and (blockers := activity.blockers()):
                    return blockers
            await asyncio.sleep(_PAUSE + len(activity.unfinished) / 20_000)

    async def _changes_within(self, seconds: float) -> bool:
        with suppress(TimeoutError):
            await asyncio.wait_for(self._activity.changed.wait(), seconds)
        return self._activity.changed.is_set()

    async def _cancel_all(self) -> None:
        for body in [*self._activity.standing_alone()]:
            if not body["spec"].get("cancel"):
                with suppress(NotFound, WrongState):
                    await self._client.cancel(Ref.of(body))

    def _is_open(self, body: Object) -> bool:
        """While the run is being cancelled, only an undo still has a use for an answer."""
        if self.cancelling:
            return body["spec"].get("link", {}).get("role") in ("undo", "finally")
        return not body["spec"].get("cancel")

    async def _ask(self, body: Object) -> None:
        await self._activity.settled()
        await asyncio.sleep(5 * _PAUSE)  # The tree above the question should show what it is about.
        with self._display.paused():
            asking = asyncio.create_task(questions.put(self._client, body))
            withdrawal = asyncio.create_task(self._withdrawn(body))
            try:
                await asyncio.wait([asking, withdrawal], return_when=asyncio.FIRST_COMPLETED)
            finally:
                await stop([asking, withdrawal])
        if not asking.cancelled():
            self._keyboard = asking.result()
        await self._activity.refresh()

    async def _withdrawn(self, body: Object) -> None:
        """Returns once the question has no more use, as when its time is up or the dashboard answered."""
        uid = body["metadata"]["uid"]
        while any(
            each["metadata"]["uid"] == uid and self._is_open(each) for each in self._activity.questions()
        ):
            self._activity.changed.clear()
            await self._activity.changed.wait()

    def _footer(self) -> list[Line]:
        others = [
            body
            for body in self._activity.standing_alone()
            if "link" in body["spec"] and not label(body, names.BATCH)
        ]
        if not others:
            return []
        return [[(f"{count(len(others), 'fire-and-forget Job')} to go: {describe(others[0])}", "dim")]]


def describe(body: Object) -> str:
    status = body.get("status", {})
    why = one_line(status.get("message") or status.get("reason") or "")
    return f"{title(body)} is {status.get('phase', 'new')}" + (f": {why}" if why else "")
