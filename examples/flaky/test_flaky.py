from pathlib import Path

import pytest

MANIFEST = Path(__file__).with_name("flaky.yaml")


def test_each_wait_is_twice_the_last_until_the_attempts_are_spent(backstay):
    backstay.apply(MANIFEST)
    backstay.drain()

    for attempts, seconds in enumerate([0.2, 0.4, 0.8], start=1):
        wait = backstay.assert_enqueued(name="outage", attempts=attempts).scheduled_at - backstay.now
        assert wait.total_seconds() == pytest.approx(seconds, rel=0.1)  # The default jitter.
        backstay.advance(wait)

    [dead] = backstay.dead.list("outage")
    assert [error.attempt for error in dead.errors] == [1, 2, 3, 4]


def test_a_malformed_url_is_not_retried(backstay):
    backstay.apply(MANIFEST)
    backstay.drain()

    [dead] = backstay.dead.list()
    assert (dead.name, dead.attempts) == ("malformed", 1)
    assert dead.message == "example.com/hook is not an https URL"


def test_the_dead_set_is_listed_replayed_and_deleted(backstay):
    outage, _ = backstay.apply(MANIFEST)
    backstay.drain(skip_time=True)
    assert [job.name for job in backstay.dead.list()] == ["malformed", "outage"]

    backstay.dead.replay("outage")
    assert outage.result() == {"delivered": "https://example.com/hook", "attempt": 5}

    assert backstay.dead.delete(all=True) == ["malformed"]
    assert backstay.dead.list() == []


def test_backstay_run(run):
    outage, malformed = run(status=1)

    assert (outage["phase"], outage["attempts"]) == ("Discarded", 4)
    assert (malformed["phase"], malformed["attempts"]) == ("Discarded", 1)
