"""Triggers: running a Schedule now, for one time, or for each tick in a range."""

from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from itertools import chain, islice, takewhile

from backstay.api import cron_line, limits
from backstay.api.base import Object, format_time
from backstay.api.resources.request import Request
from backstay.api.resources.schedule import Backfill, Schedule, ScheduleSpec, ScheduleStatus
from backstay.engine.requests import Declined
from backstay.engine.scheduling import scheduled_runs, tick_ranges

# One reconcile skips at most this many ticks that have already run. Its status write triggers the next.
_SKIPS = 500


def carry_out(spec: ScheduleSpec, status: ScheduleStatus, request: Request, now: datetime) -> None:
    if request.action == "cancel":
        if not status.backfills:
            raise Declined("no triggered run is waiting: suspend it to stop its own ticks")
        status.backfills = None
    elif request.action != "trigger":
        raise Declined("a Schedule can be triggered, or its triggers cancelled")
    elif len(status.backfills or ()) >= limits.BACKFILLS:
        raise Declined(f"{limits.BACKFILLS} triggers already wait, which is the limit: try again later")
    else:
        if backfill := asked_for(spec, request, now):
            _check_record(status, backfill)
            status.backfills = [*(status.backfills or ()), backfill]
        status.triggered_at = now


def _check_record(status: ScheduleStatus, backfill: Backfill) -> None:
    if not backfill.again and (
        vague := tick_ranges.in_doubt(status.ran or [], backfill.next, backfill.until)
    ):
        raise Declined(
            f"it no longer records which ticks from {format_time(vague.first)} to {format_time(vague.last)} "
            "have run: leave those out, or use `again` to run every tick that you name"
        )


def asked_for(spec: ScheduleSpec, request: Request, now: datetime) -> Backfill | None:
    """None for a range with no tick in it. Raises Declined."""
    start, end, again = request.start, request.end or request.start, request.again or None
    if end is None:
        moment = now.replace(microsecond=0)
        return Backfill(id=request.id, next=moment, until=moment, again=True, unscheduled=True)
    if start is None or start > end:
        raise Declined("a range needs a start, which is not after its end")
    if not cron_line.EPOCH.year <= start.year <= now.year + 100:
        raise Declined(f"the year {start.year} is out of range")
    if request.end is None:
        return Backfill(id=request.id, next=start, until=start, again=again)
    if start > now:
        raise Declined(f"the range begins after the present, {format_time(now)}: only the past is backfilled")
    first, until = spec.tick_after(start - timedelta(microseconds=1)), min(end, now)
    if first is None or first > until:
        return None
    backfill = Backfill(id=request.id, next=first, until=until, again=again)
    if next(islice(ticks(spec, backfill), limits.BACKFILL_TICKS, None), None):
        raise Declined(f"the range has over {limits.BACKFILL_TICKS:,} ticks, which is the limit: split it")
    return backfill


def ticks(spec: ScheduleSpec, backfill: Backfill) -> Iterator[datetime]:
    """Those that are left, whether or not they have run before."""
    later = cron_line.ticks_after(spec.cron, spec.time_zone, backfill.next)
    return chain([backfill.next], takewhile(lambda tick: tick <= backfill.until, later))


def next_run(schedule: Schedule, status: ScheduleStatus, runs: Sequence[Object]) -> Object | None:
    """Move the oldest backfill on, in `status`. Returns the run to create, if it is its turn."""
    spec, live = schedule.spec, {run["metadata"]["name"] for run in runs}
    has_room = len(runs) < (limits.BACKFILL_RUNS if spec.overlap == "Allow" else 1)
    for _ in range(_SKIPS):
        if not status.backfills:
            break
        backfill, *others = status.backfills
        name = scheduled_runs.name(schedule, backfill.next, backfill)
        is_wanted = backfill.again or not tick_ranges.include(status.ran or [], backfill.next)
        # A live run of that name was created by a pass that did not get to store its status.
        if is_wanted and not has_room and name not in live:
            break
        following = next(islice(ticks(spec, backfill), 1, None), None)
        rest = [backfill.model_copy(update={"next": following})] if following else []
        status.backfills = [*rest, *others] or None
        if is_wanted:
            status.last_run = name
            if not backfill.unscheduled:
                status.ran = tick_ranges.with_tick(status.ran or [], backfill.next, spec)
            return None if name in live else scheduled_runs.body(schedule, backfill.next, backfill)
    return None


def describe(status: ScheduleStatus) -> None:
    if status.backfills and status.reason in (None, "Suspended", "NeverTicks"):
        first, later = status.backfills[0], len(status.backfills) - 1
        status.reason, status.message = "Backfilling", f"the run for {format_time(first.next)} is next"
        status.message += f", and more up to {format_time(first.until)}" if first.until > first.next else ""
        status.message += f"; triggers that wait behind it: {later}" if later else ""
