"""What a Schedule does now: which tick is due, and what `overlap` makes of it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

from backstay.api import expressions, limits
from backstay.api.base import Object, format_time
from backstay.api.resources.schedule import Schedule, ScheduleSpec, ScheduleStatus
from backstay.api.resources.status import Condition
from backstay.api.stored import values
from backstay.engine import requests
from backstay.engine.scheduling import backfills, scheduled_runs, tick_ranges

_SECOND = timedelta(seconds=1)


@dataclass(frozen=True, slots=True)
class Tick:
    """Carry it out in this order: cancel, create, write the status. A repeat of any part is harmless."""

    status: ScheduleStatus
    cancel: list[Object] = field(default_factory=list)
    create: Object | None = None
    wake: datetime | None = None


def decide(schedule: Schedule, runs: Sequence[Object], now: datetime) -> Tick:
    """`runs` are its unfinished runs, the one last created included. Raises Invalid.

    Ask again whenever one of them finishes, or the status changes.
    """
    spec, before = schedule.spec, schedule.status or ScheduleStatus()
    status = before.model_copy()
    status.observed_generation = schedule.metadata.generation
    status.conditions = _ready(before, True, "Valid", "", now)
    status.ran = tick_ranges.of(schedule)
    if request := requests.pending(schedule.metadata, before.request):
        status.request = requests.answer(request, lambda asked: backfills.carry_out(spec, status, asked, now))
    if spec.suspend:
        status.next_tick_at = None
        status.queued = before.queued if spec.overlap == "Queue" else None
        status.reason, status.message = "Suspended", "ticks are dropped while suspend is true"
        cancel, create = list[Object](), None
    else:
        cancel, create = _own_tick(schedule, status, runs, now)
    create = create or backfills.next_run(schedule, status, runs)
    backfills.describe(status)
    status.active = len(runs) + bool(create)
    return Tick(status, cancel, create, wake=status.next_tick_at)


def _own_tick(
    schedule: Schedule, status: ScheduleStatus, runs: Sequence[Object], now: datetime
) -> tuple[list[Object], Object | None]:
    """The runs to cancel and the run to create, for the ticks that are due or queued."""
    spec, due = schedule.spec, _due(schedule, now)
    status.last_tick_at = due or status.last_tick_at
    status.next_tick_at = spec.tick_after(max(now, status.last_tick_at or now))
    if due or status.reason != "Skipped":
        status.reason = status.message = None
    if status.next_tick_at is None:
        status.reason, status.message = "NeverTicks", "no date matches cron, so it runs only when triggered"
    if due and (why := _objection(spec, status, due)):
        status.reason, status.message = "Skipped", f"skipped the tick of {format_time(due)}: {why}"
        due = None
    waiting = _not_yet_run(schedule, [*(status.queued or ()), *([due] if due else ())], runs, status)
    if spec.overlap != "Queue":
        waiting = waiting[-1:]
    create = None
    if waiting and (not runs or spec.overlap == "Allow"):
        create = scheduled_runs.body(schedule, waiting[0])
        _record(schedule, status, waiting.pop(0))
    own = [run for run in runs if not scheduled_runs.trigger_of(run)]
    _hold(spec, waiting, status, behind_trigger=not own)
    replaced = own if waiting and spec.overlap == "Replace" else ()
    return [run for run in replaced if not run.get("spec", {}).get("cancel")], create


def _objection(spec: ScheduleSpec, status: ScheduleStatus, due: datetime) -> str | None:
    """Why `when` drops the tick. It reads no clock, so a pass that is repeated gets the same answer."""
    if spec.when is None:
        return None
    accepted = [*(status.queued or ()), *(each.last for each in status.ran or ())]
    previous = max((each for each in accepted if each < due), default=None)
    tick = {
        "at": format_time(due),
        "date": due.astimezone(ZoneInfo(spec.time_zone or "UTC")).date().isoformat(),
        "previous": previous and format_time(previous),
    }
    try:
        return None if expressions.judge(spec.when, {"tick": tick}) else "when is false"
    except expressions.ExpressionError as error:
        return f"when failed: {error}"


def _record(schedule: Schedule, status: ScheduleStatus, tick: datetime) -> None:
    status.last_run = scheduled_runs.name(schedule, tick)
    status.ran = tick_ranges.with_tick(status.ran or [], tick, schedule.spec)


def refuse(before: ScheduleStatus | None, generation: int | None, message: str, now: datetime) -> Tick:
    """For a Schedule whose spec cannot be used. Ticks are dropped until it is mended."""
    status = before.model_copy() if before else ScheduleStatus()
    status.observed_generation, status.next_tick_at = generation, None
    status.reason, status.message = "Invalid", values.clip(message, limits.MESSAGE)
    status.conditions = _ready(status, False, status.reason, status.message, now)
    return Tick(status)


def _due(schedule: Schedule, now: datetime) -> datetime | None:
    """The latest tick that has come and has not been dealt with.

    Nothing is due before the `nextTickAt` that was last promised, so neither an edited cron line nor the
    end of a suspension reaches into the past.
    """
    spec = schedule.spec
    if schedule.status is None:
        since = schedule.metadata.creation_timestamp or now
    elif schedule.status.next_tick_at is None:
        return None
    else:
        since = schedule.status.next_tick_at - _SECOND
    latest = spec.tick_after(since)
    if latest is None or latest > now:
        return None
    # Bisect, as ticks may have been missed for years: none lies after `end` and up to now.
    end = now
    while (following := spec.tick_after(latest)) and following <= end:
        middle = following + (end - following) / 2
        later = spec.tick_after(middle)
        latest, end = (later, end) if later and later <= end else (following, middle)
    return latest


def _not_yet_run(
    schedule: Schedule, ticks: list[datetime], runs: Sequence[Object], status: ScheduleStatus
) -> list[datetime]:
    """Drop the ticks that a trigger ran, and those up to one whose run was created but never recorded."""
    live = {run["metadata"]["name"] for run in runs}
    for place in reversed(range(len(ticks))):
        if scheduled_runs.name(schedule, ticks[place]) in live:
            _record(schedule, status, ticks[place])
            ticks = ticks[place + 1 :]
            break
    return [tick for tick in ticks if not tick_ranges.include(status.ran or [], tick)]


def _hold(
    spec: ScheduleSpec, waiting: list[datetime], status: ScheduleStatus, *, behind_trigger: bool
) -> None:
    """Queue or skip the ticks that cannot run because an earlier run is unfinished.

    A triggered run is never replaced, and costs the Schedule no tick: the newest waits for it.
    """
    room = {"Queue": limits.QUEUED_TICKS, "Replace": 1}.get(spec.overlap or "Skip", int(behind_trigger))
    status.queued = waiting[:room] or None
    if len(waiting) > room:
        why = f"{room} ticks already wait, which is the limit" if room else "an earlier run is unfinished"
        status.reason, status.message = "Skipped", f"skipped the tick of {format_time(waiting[-1])}: {why}"
    elif waiting and spec.overlap == "Replace" and not behind_trigger:
        status.reason, status.message = "Replacing", "waiting for the earlier run to stop and be undone"
    elif waiting and status.reason is None:
        status.reason, status.message = "Queued", f"ticks that wait for an earlier run: {len(waiting)}"


def _ready(before: ScheduleStatus, holds: bool, reason: str, message: str, now: datetime) -> list[Condition]:
    ready = Condition(
        type="Ready",
        status="True" if holds else "False",
        reason=reason,
        message=message,
        last_transition_time=now,
    )
    for old in before.conditions or ():
        if (old.type, old.status) == (ready.type, ready.status):
            ready.last_transition_time = old.last_transition_time
    return [ready]
