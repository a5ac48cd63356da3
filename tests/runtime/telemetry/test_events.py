from datetime import UTC, datetime, timedelta

from backstay.runtime.telemetry.events import Backlog

NOW = datetime(2030, 1, 1, tzinfo=UTC)


def backlog_of(*events):
    backlog = Backlog()
    for number, (namespace, reason) in enumerate(events):
        backlog.add({"metadata": {"namespace": namespace}, "reason": reason, "number": number}, NOW)
    return backlog


def sent(backlog, now):
    return [event["number"] for event in iter(lambda: backlog.take(now), None)]


def test_a_storm_delays_no_other_namespace_or_reason():
    backlog = backlog_of(*[("a", "Discarded")] * 500, ("a", "UndoFailed"), ("b", "Discarded"))
    assert sent(backlog, NOW) == [400, 500, 501, *range(401, 500)]


def test_of_those_that_have_waited_long_only_the_newest_is_sent():
    backlog = backlog_of(*[("a", "Discarded")] * 50, ("a", "UndoFailed"))
    assert sent(backlog, NOW + timedelta(seconds=11)) == [49, 50]
