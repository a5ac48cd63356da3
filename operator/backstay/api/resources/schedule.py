"""The Schedule: a Job or a Workflow, created at every tick of a cron line."""

from datetime import datetime
from functools import cache
from typing import Annotated, Any, Literal, Self
from zoneinfo import available_timezones

from pydantic import AfterValidator, Field, model_validator

from backstay.api import cron_line, expressions, limits
from backstay.api.base import Model, Object, Resource, Time, format_time
from backstay.api.problems import Path, describe, invalid, suggest
from backstay.api.resources.job import JobSpec
from backstay.api.resources.request import Receipt
from backstay.api.resources.status import Condition
from backstay.api.resources.workflow import WorkflowSpec


def _with_tick(value: Any, tick: datetime, path: Path) -> Any:
    """Evaluate the strings that name the tick. Any other is data, even if it holds `${...}`."""
    if isinstance(value, dict):
        return {key: _with_tick(each, tick, (*path, key)) for key, each in value.items()}
    if isinstance(value, list):
        return [_with_tick(each, tick, (*path, position)) for position, each in enumerate(value)]
    if not (isinstance(value, str) and "workflow.scheduledAt" in value.partition("${")[2]):
        return value
    try:
        return expressions.compile(value, path).render({"workflow": {"scheduledAt": format_time(tick)}})
    except expressions.ExpressionError as error:
        raise invalid(path, f"{error}; only workflow.scheduledAt can be read here") from None


@cache
def _zones() -> list[str]:
    # `localtime` is whatever zone the operator's node is in.
    return sorted(available_timezones() - {"localtime"})


def _check_zone(zone: str) -> str:
    if zone not in _zones():
        cure = suggest(zone, _zones()) or ": use an IANA name such as Europe/Paris"
        raise ValueError(f"{describe(zone)} is not a time zone{cure}")
    return zone


def _check_when(source: str) -> str:
    return expressions.check_condition(source, "tick")


class ScheduleSpec(Model):
    """When to run, and what."""

    cron: Annotated[str, Field(min_length=1, max_length=256), AfterValidator(cron_line.check)]
    """Minute, hour, day of month, month and day of week, after an optional field of seconds; or
    `@hourly`, `@daily`, `@weekly`, `@monthly`, `@yearly` or `@every DURATION`. A fixed time of day
    ticks once on the days that the clocks change. After an outage only the latest missed tick runs.
    Several lines may be joined with `;`."""
    time_zone: Annotated[str, Field(min_length=1, max_length=64), AfterValidator(_check_zone)] | None = None
    """The IANA zone that `cron` is read in, such as Europe/Paris. Default UTC."""
    overlap: Literal["Skip", "Queue", "Allow", "Replace"] | None = None
    """What a tick does while an earlier run is unfinished: nothing (Skip, the default), wait its turn
    (Queue), run beside it (Allow), or cancel it and run once it is undone (Replace)."""
    when: Annotated[str, Field(max_length=limits.EXPRESSION), AfterValidator(_check_when)] | None = None
    """A CEL condition on `tick`. If it is false, the tick is dropped. A trigger runs regardless."""
    suspend: bool | None = None
    """While true, ticks are dropped. Runs that have started go on, and so do triggers."""
    job: JobSpec | None = None
    """The Job to create at each tick. Its args may hold `${workflow.scheduledAt}`."""
    workflow: WorkflowSpec | None = None
    """The Workflow to create at each tick. Its expressions see the tick as `workflow.scheduledAt`."""

    @model_validator(mode="after")
    def _one_run(self) -> Self:
        run = self.job or self.workflow
        if run is None or (self.job and self.workflow):
            raise ValueError("set exactly one of job and workflow")
        if run.link:
            raise ValueError("link is set by the operator: remove it")
        return self

    def tick_after(self, moment: datetime) -> datetime | None:
        """The first tick later than `moment`, in UTC."""
        return next(cron_line.ticks_after(self.cron, self.time_zone, moment), None)

    def run_spec(self, tick: datetime) -> Object:
        """The spec of the Job or Workflow for that tick. Raises Invalid."""
        run = self.job or self.workflow
        assert run is not None
        path = ("spec", "job" if self.job else "workflow", "args")
        return run.dump() | ({"args": _with_tick(run.args, tick, path)} if run.args else {})


class Backfill(Model):
    """The ticks that one trigger has yet to run."""

    id: str
    """The id of the request."""
    next: Time
    """The tick that runs next."""
    until: Time
    """No later tick runs."""
    again: bool | None = None
    """Whether ticks that have run before run again."""
    unscheduled: bool | None = None
    """Whether it is one run at the time of the request, which stands for no tick."""


class TickRange(Model):
    """Ticks that have run, with none left out between them unless it has `gaps`."""

    first: Time
    """The oldest."""
    last: Time
    """The newest."""
    cron: str | None = None
    """The line that they are ticks of. Without one, any time in the range counts as run."""
    time_zone: str | None = None
    """The zone of that line."""
    gaps: bool | None = None
    """Whether some of its ticks did not run. Which ones is no longer recorded."""


class ScheduleStatus(Model):
    """What the Schedule last did, and what it will do next."""

    last_tick_at: Time | None = None
    """The last tick, whether it ran, waits or was skipped."""
    next_tick_at: Time | None = None
    """The next tick. Absent while it is suspended or invalid."""
    last_run: str | None = None
    """The Job or Workflow that it last created."""
    active: int = 0
    """How many of its runs are unfinished."""
    queued: list[Time] | None = Field(None, max_length=limits.QUEUED_TICKS)
    """The ticks that wait for an earlier run to finish, oldest first."""
    backfills: list[Backfill] | None = Field(None, max_length=limits.BACKFILLS)
    """What has been triggered and has yet to run, in order."""
    ran: list[TickRange] | None = Field(None, max_length=limits.TICK_RANGES)
    """The ticks that have run, oldest first, so that a backfill does not repeat them."""
    triggered_at: Time | None = None
    """When the last trigger was accepted."""
    request: Receipt | None = None
    """The answer to the last request."""
    reason: str | None = None
    """Skipped, Queued, Replacing, Backfilling, Suspended, NeverTicks or Invalid."""
    message: str | None = None
    """The reason in words."""
    observed_generation: int | None = None
    """The generation of the spec that this status answers."""
    conditions: list[Condition] | None = None
    """Ready, which holds while the spec is valid."""


class Schedule(Resource):
    """Creates a Job or a Workflow at every tick of a cron line."""

    kind: Literal["Schedule"] = "Schedule"
    spec: ScheduleSpec
    """When to run, and what."""
    status: ScheduleStatus | None = None
    """What the Schedule last did, and what it will do next."""
