"""Running a Schedule by hand, and backfills."""

from datetime import UTC, date, datetime

import pytest

from backstay import Invalid, WrongState
from backstay.api import limits
from backstay.testing import Sandbox
from tests.scenarios.stage import gate, only_pooled, step

pytestmark = only_pooled
JOB = {"worker": "w", "handler": "a"}
GATED = {"steps": [step("a"), gate("approve", "a")]}


@pytest.fixture
def backstay():
    with Sandbox(now=datetime(2030, 1, 10, 12, tzinfo=UTC)) as sandbox:
        yield sandbox


def daily(stage, **spec):
    stage.apply(
        "Schedule", "daily", **{"cron": "@daily"} | ({} if "workflow" in spec else {"job": JOB}) | spec
    )


def backfill(stage, first, last, **options):
    runs = stage.backstay.trigger(
        "schedule/daily", start=date(2030, 1, first), end=f"2030-01-{last:02}", **options
    )
    stage.backstay.drain()
    return runs


def days(stage):
    return [job.scheduled_at.day for job in stage.jobs("a")]


def approve(stage):
    [run] = stage.backstay.list("Workflow", phase="Running")
    stage.backstay.complete(run.name, step="approve")
    stage.backstay.drain()


@pytest.mark.parametrize("spec", [{}, {"suspend": True}, {"cron": "0 0 30 2 *"}])
def test_each_trigger_runs_it_now(stage, backstay, spec):
    daily(stage, **spec)
    for _ in range(2):
        [run] = backstay.trigger("daily")
        assert (backstay.result(run), run.scheduled_at) == ("A", backstay.now)
    assert [job.scheduled_at for job in stage.jobs("a")] == [backstay.now] * 2


def test_a_backfill_runs_oldest_first_and_in_turn_while_suspended(stage, backstay):
    daily(stage, workflow=GATED, suspend=True)
    runs = backfill(stage, 2, 4)
    assert "2030-01-03" in backstay.schedules()[0].message
    for count in (1, 2, 3):
        assert days(stage) == [2, 3, 4][:count]
        approve(stage)
    assert [(run.scheduled_at.day, backstay.get(run).phase) for run in runs] == [
        (n, "Completed") for n in (2, 3, 4)
    ]


def test_the_runs_can_be_awaited_before_they_exist(stage, backstay):
    stage.script("a", lambda job: job.scheduled_at.day)
    daily(stage, job=JOB | {"delay": "1m"})
    assert backstay.wait_all(backstay.trigger("daily", start="2030-01-02", end="2030-01-04")) == [2, 3, 4]


def test_with_allow_a_bounded_number_run_at_once(stage, backstay, monkeypatch):
    monkeypatch.setattr(limits, "BACKFILL_RUNS", 3)
    daily(stage, workflow=GATED, overlap="Allow")
    backfill(stage, 1, 9)
    assert days(stage) == [1, 2, 3]


def test_no_tick_runs_twice_unless_asked_though_its_run_is_gone(stage, backstay):
    daily(stage, job=JOB | {"ttl": "0s"})
    backstay.advance("2d")
    backfill(stage, 8, 9)
    assert stage.names("Job") == []
    assert [run.scheduled_at.day for run in backfill(stage, 7, 31)] == [7, 10]
    assert backfill(stage, 7, 12) == backstay.trigger("daily", start="2030-01-11") == []
    backfill(stage, 11, 12, again=True)
    assert days(stage) == [11, 12, 8, 9, 7, 10, 11, 12]
    assert len(stage.object("Schedule", "daily")["status"]["ran"]) == 1


def test_ticks_that_were_dropped_or_belong_to_a_new_line_can_be_backfilled(stage, backstay):
    for suspend in (False, True, False):
        daily(stage, suspend=suspend)
        backstay.advance("2d")
    assert [run.scheduled_at.day for run in backfill(stage, 11, 16)] == [13, 14]
    daily(stage, cron="0 0,6 * * *")
    assert [f"{run.scheduled_at:%d %H}" for run in backfill(stage, 11, 12)] == ["11 06", "12 06"]


def test_a_tick_that_was_run_early_does_not_run_again(stage, backstay):
    daily(stage)
    backstay.trigger("daily", start="2030-01-11")
    backstay.advance("2d")
    assert days(stage) == [11, 12]


def test_the_record_is_bounded_and_a_backfill_of_what_it_forgot_is_refused(stage, backstay, monkeypatch):
    monkeypatch.setattr(limits, "TICK_RANGES", 2)
    daily(stage)
    for day in (1, 3, 5):
        backfill(stage, day, day)
    with pytest.raises(WrongState, match="no longer records which ticks"):
        backfill(stage, 1, 5)
    assert [run.scheduled_at.day for run in backfill(stage, 3, 5)] == [4]
    with pytest.raises(WrongState, match="no longer records which ticks"):
        backfill(stage, 2, 2)
    assert [run.scheduled_at.day for run in backfill(stage, 2, 2, again=True)] == [2]


def test_a_range_of_one_moment_that_is_no_tick_runs_nothing(stage, backstay):
    daily(stage)
    assert backstay.trigger("daily", start="2020-01-01T07:13", end="2020-01-01T07:13") == []


def test_the_ticks_that_0_1_0_dealt_with_count_as_run(stage, backstay):
    daily(stage)
    backstay.advance("2d")
    body = stage.object("Schedule", "daily")
    stage.await_(stage.store.write_status(body, {k: v for k, v in body["status"].items() if k != "ran"}))
    assert [run.scheduled_at.day for run in backfill(stage, 10, 12)] == [10]


@pytest.mark.parametrize("overlap", ["Skip", "Queue", "Replace"])
def test_the_schedules_own_tick_waits_for_a_backfilled_run_and_goes_next(stage, backstay, overlap):
    daily(stage, workflow=GATED, overlap=overlap)
    backfill(stage, 1, 2)
    backstay.advance("1d")
    approve(stage), approve(stage), approve(stage)
    assert days(stage) == [1, 11, 2]


def test_a_backfill_can_be_cancelled_and_taken_up_later(stage, backstay):
    daily(stage, workflow=GATED)
    backfill(stage, 1, 3)
    backstay.cancel_triggers("daily")
    approve(stage)
    assert days(stage) == [1]
    assert [run.scheduled_at.day for run in backfill(stage, 1, 3)] == [2, 3]


def test_a_time_with_no_zone_is_read_in_the_schedules(stage):
    daily(stage, cron="30 23 * * *", timeZone="America/New_York")
    assert [run.scheduled_at for run in backfill(stage, 1, 1)] == [datetime(2030, 1, 2, 4, 30, tzinfo=UTC)]


@pytest.mark.parametrize("kind", ["job", "workflow"])
def test_args_that_name_the_tick_are_evaluated_and_no_others(stage, backstay, kind):
    args = {"at": ["${workflow.scheduledAt}"], "text": "${HOME} $${x}"}
    run = JOB if kind == "job" else {"steps": [step("a")], "accumulate": True}
    daily(stage, **{kind: run | {"args": args}})
    backstay.advance("1d")
    assert stage.jobs("a")[0].args == args | {"at": ["2030-01-11T00:00:00.000000Z"]}


@pytest.mark.parametrize(
    ("times", "error", "message"),
    [
        ({"start": "yesterday"}, Invalid, "start: 'yesterday' is not a time"),
        ({"end": "2030-01-01"}, WrongState, "needs a start"),
        ({"start": "2030-01-02", "end": "2030-01-01"}, WrongState, "not after its end"),
        ({"start": "2030-02-01", "end": "2030-03-01"}, WrongState, "only the past"),
        ({"start": "1980-01-01", "end": "2030-01-01"}, WrongState, "over 10,000 ticks"),
        ({"start": "0001-01-02", "end": "2030-01-01"}, WrongState, "out of range"),
    ],
)
def test_a_bad_range_runs_nothing(stage, backstay, times, error, message):
    daily(stage)
    with pytest.raises(error, match=message):
        backstay.trigger("daily", **times)
    assert stage.names("Job") == []
