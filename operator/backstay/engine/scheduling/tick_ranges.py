"""The record of which of a Schedule's ticks have run. It outlasts the runs, and its size is bounded."""

from datetime import datetime, timedelta

from backstay.api import cron_line, limits
from backstay.api.resources.schedule import Schedule, ScheduleSpec, TickRange

_MOMENT = timedelta(microseconds=1)


def of(schedule: Schedule) -> list[TickRange]:
    status, created = schedule.status, schedule.metadata.creation_timestamp
    if status and status.ran is None and status.last_tick_at and created:
        # 0.1.0 kept no record, so every tick that it dealt with counts as run.
        last = status.queued[0] - _MOMENT if status.queued else status.last_tick_at
        return [TickRange(first=created, last=last)]
    return list(status.ran or ()) if status else []


def include(ranges: list[TickRange], tick: datetime) -> bool:
    return any(
        tick in (each.first, each.last) or each.cron is None or _next(each, tick - _MOMENT) == tick
        for each in ranges
        if each.first <= tick <= each.last
    )


def with_tick(ranges: list[TickRange], tick: datetime, spec: ScheduleSpec) -> list[TickRange]:
    """Past the limit the two oldest ranges are joined into one that has `gaps`."""
    if include(ranges, tick):
        return ranges
    new = TickRange(first=tick, last=tick, cron=spec.cron, time_zone=spec.time_zone)
    alike = [each for each in ranges if _line(each) == _line(new)]
    before = max((each for each in alike if each.last < tick), key=lambda each: each.last, default=None)
    touching = [before] if before and _next(new, before.last) == tick else []
    following = _next(new, tick)
    touching += [each for each in alike if each.first == following]
    apart = [each for each in ranges if each not in touching]
    ranges = sorted([*apart, _joined([new, *touching])], key=lambda each: each.first)
    return ranges if len(ranges) <= limits.TICK_RANGES else [_joined(ranges[:2], gaps=True), *ranges[2:]]


def in_doubt(ranges: list[TickRange], first: datetime, last: datetime) -> TickRange | None:
    """A range that cannot say whether some tick from `first` to `last` has run."""
    return next((each for each in ranges if each.gaps and first < each.last and each.first < last), None)


def _joined(ranges: list[TickRange], *, gaps: bool = False) -> TickRange:
    cron, zone = _line(ranges[0]) if len(set(map(_line, ranges))) == 1 else (None, None)
    first, last = min(each.first for each in ranges), max(each.last for each in ranges)
    gaps = gaps or any(each.gaps for each in ranges)
    return TickRange(first=first, last=last, cron=cron, time_zone=zone, gaps=gaps or None)


def _line(ticks: TickRange) -> tuple[str | None, str | None]:
    return ticks.cron, ticks.time_zone


def _next(ticks: TickRange, moment: datetime) -> datetime | None:
    return next(cron_line.ticks_after(ticks.cron or "", ticks.time_zone, moment), None)
