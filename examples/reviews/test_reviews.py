from pathlib import Path
from unittest import mock

import backfill
import pytest
import reviews

from backstay import Client

WORKER = Path(__file__).with_name("worker.yaml")
UNSCORED = [2, 3, 4, 6, 7, 8]
SCORED = {"positive": 4, "negative": 2, "neutral": 2}


@pytest.fixture
def database(tmp_path, monkeypatch):
    monkeypatch.setenv("REVIEWS_DB", file := str(tmp_path / "reviews.db"))
    return file


@pytest.fixture
def backstay(backstay, database):
    backstay.apply(WORKER)
    backstay.perform(reviews.seed, {"reviews": 8})
    return backstay


def unscored():
    with reviews.transaction() as database:
        return [review for review, _, sentiment in database.execute("SELECT * FROM reviews") if not sentiment]


def test_exactly_the_unscored_reviews_are_enqueued_at_priority_3(backstay):
    backfill.bulk(backstay)

    jobs = backstay.enqueued(handler=reviews.analyze)
    assert sorted(job.args["id"] for job in jobs) == UNSCORED
    assert {job.priority for job in jobs} == {3}

    backstay.drain()
    assert unscored() == []


def test_a_new_review_overtakes_the_backlog(backstay):
    backfill.bulk(backstay)
    backstay.enqueue("reviews", reviews.post, {"id": 9, "body": "Awful"})

    with mock.patch.object(reviews, "score", wraps=reviews.score) as score:
        backstay.drain()

    order = [call.args[0] for call in score.call_args_list]
    assert sorted(order) == [*UNSCORED, 9]
    # It waits only for the review that had the slot when it was posted.
    assert 9 in order[:2]


def test_the_recursive_backfill_has_one_job_at_a_time(backstay):
    backfill.recursive(backstay)

    for previous in [0, *UNSCORED]:
        [job] = backstay.enqueued(labels=backfill.LABELS)
        assert (job.args["after"], job.queue, job.priority) == (previous, "analysis", 3)
        while backstay.enqueued(name=job.name):
            backstay.drain(attempts=1)

    backstay.refute_enqueued(labels=backfill.LABELS)
    assert unscored() == []


def test_the_monitor_snoozes_until_the_backfill_is_done(backstay):
    backstay.queues.suspend("analysis")
    monitor = backfill.bulk(backstay)

    backstay.advance("10s")
    backstay.assert_enqueued(handler=reviews.monitor, scheduled_in="1s", attempts=0)

    backstay.queues.resume("analysis")
    assert monitor.result() == SCORED


def test_one_bad_review_fails_alone_in_its_batch(backstay):
    with reviews.transaction() as database:
        database.execute("UPDATE reviews SET body = 'Unreadable' WHERE id = 4")
    model = reviews.sentiment_of

    def choking(body):
        if body == "Unreadable":
            raise ValueError("the model cannot read it")
        return model(body)

    with mock.patch.object(reviews, "sentiment_of", choking):
        run = backfill.batched(backstay)
        results = list(run.results())

    assert results == ["positive", "negative", None, "positive", "negative", "neutral"]
    [failure] = run.failures()
    assert (failure.item, failure.attempts) == (4, 3)
    assert "the model cannot read it" in failure.message
    assert unscored() == [4]


def test_a_local_client_backfills_in_each_way(database):
    with Client.local(WORKER, env={"REVIEWS_DB": database}) as client:
        for way in backfill.WAYS.values():
            client.enqueue("reviews", "seed", {"reviews": 8}).result()
            assert unscored() == UNSCORED
            way(client).result()
            assert unscored() == []


def test_backstay_run(run, database):
    [report] = run("--env", "REVIEWS_DB")

    assert report["steps"]["analyze"]["items"] == {"total": 375, "succeeded": 375, "failed": 0}
    assert report["result"] == {"positive": 250, "negative": 125, "neutral": 125}
    assert unscored() == []
