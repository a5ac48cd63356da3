from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from backstay.api import limits, names
from backstay.api.problems import Invalid, parse
from backstay.api.resources.job import Job
from backstay.api.resources.schedule import Schedule, ScheduleSpec
from backstay.engine.scheduling import scheduled_runs
from backstay.engine.scheduling.cron import decide, refuse

START = datetime(2027, 1, 1, 0, 0, 30, tzinfo=UTC)
JOB = {"image": "x", "labels": {"team": "a"}, "args": {"none": None}}


class World:
    """A Schedule, and what the runtime would do with each decision."""

    def __init__(self, start=START, **spec):
        metadata = {"name": "s" * 63, "namespace": "n", "uid": "u", "creationTimestamp": start}
        self.body = {"metadata": metadata, "spec": {"cron": "* * * * *", "job": JOB, **spec}}
        self.now, self.created, self.live = start, {}, []

    def step(self, minutes=0, *, crash=False, **spec):
        self.now += timedelta(minutes=minutes)
        self.body["spec"] |= spec
        tick = decide(parse(Schedule, self.body), list(self.live), self.now)
        for run in tick.cancel:
            run["spec"]["cancel"] = True
        if tick.create and tick.create["metadata"]["name"] not in self.created:
            self.created[tick.create["metadata"]["name"]] = tick.create
            self.live.append(tick.create)
        if not crash:
            self.body["status"] = tick.status.dump()
        return tick

    def finish(self):
        self.live.clear()
        return self.step()

    @property
    def ticks(self):
        notes = (run["metadata"]["annotations"] for run in self.created.values())
        return [datetime.fromisoformat(note[names.SCHEDULED_AT]) for note in notes]

    @property
    def minutes(self):
        return [(tick - START.replace(second=0)) // timedelta(minutes=1) for tick in self.ticks]


def test_a_tick_creates_an_unowned_labelled_run():
    context = World()
    first = context.step()
    assert (first.create, first.wake) == (None, START + timedelta(seconds=30))
    tick = context.step(0.5)
    job = parse(Job, tick.create)
    assert tick.create["spec"] == JOB
    assert len(job.metadata.name) <= 63
    assert job.metadata.labels == {"team": "a", names.SCHEDULE: "s" * 63, names.PRUNE: "true"}
    assert job.metadata.annotations == {names.SCHEDULED_AT: "2027-01-01T00:01:00.000000Z", names.CREATOR: "u"}
    assert not job.metadata.owner_references
    assert (tick.status.last_run, tick.status.active) == (job.metadata.name, 1)
    assert context.step(0.1).status == tick.status


def test_a_workflow():
    run = World(job=None, workflow={"template": "t"}).step(1).create
    assert (run["kind"], run["spec"]) == ("Workflow", {"template": "t"})


@pytest.mark.parametrize(
    ("overlap", "reason", "during", "after"),
    [
        (None, "Skipped", [1], [1]),
        ("Allow", None, [1, 2, 3], [1, 2, 3]),
        ("Queue", "Queued", [1], [1, 2, 3]),
        ("Replace", "Replacing", [1], [1, 3]),
    ],
)
def test_overlap(overlap, reason, during, after):
    context = World(overlap=overlap)
    ticks = [context.step(1) for _ in range(3)]
    assert (ticks[-1].status.reason, context.minutes) == (reason, during)
    assert [len(tick.cancel) for tick in ticks] == [0, overlap == "Replace", 0]
    for _ in range(3):
        context.finish()
        assert len(context.live) <= 1
    assert context.minutes == after


def test_the_queue_is_bounded_and_says_so():
    context = World(overlap="Queue")
    for _ in range(limits.QUEUED_TICKS + 2):
        status = context.step(1).status
    assert (len(status.queued), status.reason) == (limits.QUEUED_TICKS, "Skipped")
    assert context.step().status == status


@pytest.mark.parametrize("overlap", ["Skip", "Queue", "Allow", "Replace"])
def test_a_run_that_was_created_but_not_recorded_is_no_overlap(overlap):
    context = World(overlap=overlap)
    name = context.step(1, crash=True).create["metadata"]["name"]
    tick = context.step()
    assert (tick.create, tick.cancel, tick.status.reason, tick.status.queued) == (None, [], None, None)
    assert tick.status.last_run == name


@pytest.mark.parametrize("missed", [2, 200, 20 * 525_600])
def test_only_the_latest_missed_tick_runs(missed):
    context = World(overlap="Queue")
    context.step()
    context.step(missed)
    context.finish()
    assert context.minutes == [missed]


def test_ticks_while_suspended_are_dropped():
    context = World()
    assert context.step(suspend=True).wake is None
    assert context.step(10, suspend=False).status.reason is None
    context.step(1)
    assert context.minutes == [11]


def test_an_edited_cron_line_does_not_reach_into_the_past():
    context = World(cron="@yearly")
    context.step()
    assert context.step(10, cron="* * * * *").create is None
    context.step(1)
    assert context.minutes == [11]


def test_a_clock_that_goes_back_repeats_nothing():
    context = World(overlap="Allow")
    context.step(5)
    assert context.step(-3).wake == START + timedelta(minutes=5.5)
    assert context.minutes == [5]


def test_a_refused_schedule_starts_afresh_once_mended():
    context = World()
    status = refuse(context.step().status, 2, "bad cron", START).status
    assert (status.reason, status.conditions[0].status) == ("Invalid", "False")
    context.body["status"] = status.dump()
    tick = context.step(10)
    assert (tick.create, tick.status.reason, tick.status.conditions[0].status) == (None, None, "True")


@pytest.mark.parametrize("cron", ["30 2 * * *", "30 1 * * *"])
@pytest.mark.parametrize(
    ("zone", "month", "day"),
    [
        ("America/New_York", 3, 13),
        ("America/New_York", 11, 6),
        ("Europe/Paris", 3, 27),
        ("Europe/Paris", 10, 30),
    ],
)
def test_once_a_local_day_across_clock_changes(cron, zone, month, day):
    start = datetime(2027, month, day, tzinfo=ZoneInfo(zone))
    context = World(start.astimezone(UTC), cron=cron, timeZone=zone, overlap="Allow")
    for _ in range(60 * 4):
        assert context.step(15).wake > context.now
    days = [tick.astimezone(ZoneInfo(zone)).date() for tick in context.ticks]
    assert days == [start.date() + timedelta(days=n) for n in range(3)]


seeded = settings(derandomize=True, deadline=None, database=None)


@seeded
@given(
    st.sampled_from(
        ["30 1 * * *", "30 2 * * *", "*/20 1-3 * * *", "0,30 1,2 * * *", "7 * * * *", "0 0 * * 1"]
    ),
    st.sampled_from([datetime(2027, 3, 13, tzinfo=UTC), datetime(2027, 11, 6, tzinfo=UTC)]),
    st.integers(1500, 2200),
)
def test_catching_up_finds_the_tick_that_walking_does(cron, start, minutes):
    context = World(start, cron=cron, timeZone="America/New_York")
    context.step(minutes)
    spec, walked = parse(ScheduleSpec, context.body["spec"]), [start]
    while (tick := spec.tick_after(walked[-1])) <= context.now:
        walked.append(tick)
    assert context.ticks == walked[1:][-1:]


@seeded
@given(
    st.sampled_from(["Skip", "Queue", "Replace"]),
    st.lists(st.tuples(st.sampled_from([0, 0.5, 1, 3]), st.booleans(), st.booleans()), max_size=25),
)
def test_runs_go_one_at_a_time_and_in_order_despite_crashes(overlap, events):
    context = World(overlap=overlap)
    for minutes, crash, finish in events:
        if finish:
            context.live.clear()
        context.step(minutes, crash=crash)
        assert len(context.live) <= 1
    assert context.ticks == sorted(set(context.ticks))


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ({"cron": "61 * * * *"}, "cron: '61 * * * *' is not a cron line (bad minute)"),
        ({"cron": "* * *"}, "cron: '* * *' is not a cron line"),
        ({"cron": "0 0 32 2 *"}, "cron: '0 0 32 2 *' is not a cron line (bad day-of-month)"),
        ({"cron": "0 0 30 13 *"}, "cron: '0 0 30 13 *' is not a cron line (bad month)"),
        ({"cron": "0 0 *,x * *"}, "cron: '0 0 *,x * *' is not a cron line (bad day-of-month)"),
        ({"cron": "@every 1d"}, "cron: '1d' is not a duration for @every"),
        ({"cron": "CRON_TZ=UTC 0 0 * * *"}, "cron: put the zone in timeZone"),
        (
            {"timeZone": "Europe/Pariss"},
            "timeZone: 'Europe/Pariss' is not a time zone (did you mean 'Europe/Paris'",
        ),
        ({"timeZone": "../x"}, "timeZone: '../x' is not a time zone"),
        ({"job": None}, "set exactly one of job and workflow"),
        ({"workflow": {"template": "t"}}, "set exactly one of job and workflow"),
        ({"job": {"link": {"role": "step"}}}, "link is set by the operator"),
    ],
)
def test_bad_specs(spec, expected):
    with pytest.raises(Invalid) as caught:
        parse(ScheduleSpec, {"cron": "@daily", "job": JOB} | spec)
    assert str(caught.value).startswith(expected)


def test_a_run_has_its_schedules_title_and_no_other_annotation():
    notes = {names.TITLE: "Nightly", "argocd.argoproj.io/tracking-id": "x"}
    metadata = {"name": "s", "uid": "u", "annotations": notes}
    body = {"apiVersion": names.API_VERSION, "metadata": metadata, "spec": {"cron": "@daily", "job": JOB}}
    made = scheduled_runs.body(parse(Schedule, body), START)["metadata"]["annotations"]
    assert made.keys() == {names.TITLE, names.SCHEDULED_AT, names.CREATOR}
