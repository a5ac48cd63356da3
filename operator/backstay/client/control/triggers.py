"""Running a Schedule now, or for ticks of the past."""

import asyncio
from contextlib import aclosing, suppress
from datetime import UTC, date, datetime, time
from zoneinfo import ZoneInfo

from backstay.api import kinds
from backstay.api.base import Object, format_time
from backstay.api.problems import invalid, parse
from backstay.api.resources.request import Request
from backstay.api.resources.schedule import Schedule
from backstay.client.control import requests
from backstay.client.errors import Deleted
from backstay.client.namespace import Namespace
from backstay.client.ref import Ref, Target
from backstay.client.session import Session
from backstay.engine.scheduling import backfills, scheduled_runs, tick_ranges

Moment = datetime | date | str
"""A time or a date, or either in ISO 8601. Without a zone it is read in the Schedule's."""

UP_TO_NOW = datetime(9000, 1, 1, tzinfo=UTC)
"""As the `end` of a range, which the operator cuts off at the present by its own clock."""


class _Trigger:
    """An accepted request. Its runs wait one at a time, so that thousands of them need only one watch."""

    def __init__(self, objects: Namespace, schedule: Object, id_: str) -> None:
        self._objects, self._schedule, self._id = objects, schedule, id_
        self._watching = asyncio.Lock()

    async def until_past(self, tick: datetime) -> None:
        """Until that tick's run has been created, or never will be."""
        async with self._watching, aclosing(self._objects.versions(self._schedule)) as versions:
            with suppress(Deleted):
                async for body in versions:
                    self._schedule, left = body, body["status"].get("backfills", ())
                    if not any(each["id"] == self._id and each["next"] <= format_time(tick) for each in left):
                        return


class TriggeredRun(Ref):
    """The Job or Workflow for one tick. `result` and `wait` also wait for it to be created."""

    def __init__(self, kind: str, name: str, scheduled_at: datetime, trigger: _Trigger) -> None:
        super().__init__(kind, name)
        self.scheduled_at, self._trigger = scheduled_at, trigger

    async def until_created(self) -> None:
        await self._trigger.until_past(self.scheduled_at)


def in_utc(moment: Moment, schedule: Schedule, field: str, *, time_of_day: time = time.min) -> datetime:
    try:
        if isinstance(moment, str):
            moment = (date if len(moment) <= len("2030-01-31") else datetime).fromisoformat(moment)
        if not isinstance(moment, datetime):
            moment = datetime.combine(moment, time_of_day)
        zone = moment.tzinfo or ZoneInfo(schedule.spec.time_zone or "UTC")
        return moment.replace(tzinfo=zone).astimezone(UTC)
    except (TypeError, ValueError, OverflowError):
        cure = "write it as 2030-01-31, 2030-01-31T09:00 or 2030-01-31T09:00:00Z"
        raise invalid((field,), f"{moment!r:.60} is not a time: {cure}") from None


async def trigger(
    session: Session, target: Target, start: Moment | None, end: Moment | None, again: bool
) -> list[TriggeredRun]:
    body = await session.objects.find(target, kinds.SCHEDULE)
    schedule = parse(Schedule, body)
    given = (("start", start, time.min), ("end", end, time.max))
    times = {
        field: format_time(in_utc(moment, schedule, field, time_of_day=edge))
        for field, moment, edge in given
        if moment is not None
    }
    request = requests.new_request("trigger", **times, again=again or None)
    answered = await requests.ask(session, body, request)
    now = datetime.fromisoformat(answered["status"]["triggeredAt"])
    if (backfill := backfills.asked_for(schedule.spec, parse(Request, request), now)) is None:
        return []
    kind, ran = "Job" if schedule.spec.job else "Workflow", tick_ranges.of(schedule)
    accepted = _Trigger(session.objects, answered, backfill.id)
    return [
        TriggeredRun(kind, scheduled_runs.name(schedule, tick, backfill), tick, accepted)
        for tick in backfills.ticks(schedule.spec, backfill)
        if backfill.again or not tick_ranges.include(ran, tick)
    ]


async def cancel(session: Session, target: Target) -> None:
    body = await session.objects.find(target, kinds.SCHEDULE)
    await requests.ask(session, body, requests.new_request("cancel"))
