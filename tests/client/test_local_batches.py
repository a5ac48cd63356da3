"""JobBatches on the real operator, with real runners."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from backstay import Client, JobFailed
from backstay.api import kinds, names

WORKER = {
    "kind": "Worker",
    "metadata": {"name": "app"},
    "spec": {"app": "batch_app", "pool": {"max": 1}, "retry": {"maxAttempts": 1, "backoff": "10ms"}},
}


@pytest.fixture(scope="module")
def operator():
    with Client.local(WORKER, folder=Path(__file__).parent) as client:
        yield client


@pytest.fixture
def client(operator):
    """The handler is known to be quick, so the next entries share a carrier."""
    operator.wait_all(operator.enqueue_many("app", "act", [{}] * 3000))
    return operator


def test_thousands_of_entries_leave_no_jobs(client):
    jobs = client.enqueue_many("app", "act", [{}] * 6000, labels={"test": "many"})
    assert client.wait_all(jobs) == [job.name for job in jobs]
    assert [row.items for row in client.list(labels="test=many", batches=True)] == ["2500/2500"] * 2 + [
        "1000/1000"
    ]


def test_each_entry_has_its_own_log(client):
    args = [{}] * 20 + [{"say": "first"}, {}, {"say": "second", "fail": "no"}, {"say": "third"}]
    jobs = client.enqueue_many("app", "act", args)
    client.wait_all(jobs, return_exceptions=True)
    texts = [[line.text for line in job.logs(follow=True)] for job in jobs[19:]]
    failed = texts.pop(3)
    assert (texts, failed[0], failed[-1]) == ([[], ["first"], [], ["third"]], "second", "ValueError: no")
    kept = client._driver.run(
        client.connection.store.list(kinds.CONFIG_MAP, client.namespace, names.LOG)
    ).objects
    assert ["second" in each["data"]["value"] for each in kept if jobs[22].name in each["data"]["value"]] == [
        True
    ]
    whole = client.logs(f"jobbatch/{jobs[0].name.removesuffix('-0')}")
    assert {(line.job, line.text) for line in whole} >= {(jobs[20].name, "first"), (jobs[22].name, "second")}


def test_an_entry_that_is_discarded_in_its_batch_has_its_log(client):
    jobs = client.enqueue_many("app", "act", [{"say": f"line {n}", "fail": "no"} for n in range(30)])
    client.wait_all(jobs, return_exceptions=True)
    client.restart("app")
    held = [job for job in jobs if job.get().uid == job.uid]
    whole = {(line.job, line.text) for line in client.logs(f"jobbatch/{jobs[0].name.removesuffix('-0')}")}
    assert len(held) >= 20
    for job in held:
        said, texts = f"line {jobs.index(job)}", [line.text for line in job.logs()]
        assert (texts[0], texts[-1], texts.count(said)) == (said, "ValueError: no", 1)
        assert (job.name, said) in whole


def test_a_slow_entry_holds_up_no_other_and_is_cancelled_alone(client, tmp_path):
    jobs = client.enqueue_many("app", "act", [{}] * 5 + [{"until": str(tmp_path / "never")}] + [{}] * 5)
    slow = jobs.pop(5)
    assert client.wait_all(jobs, 30) == [job.name for job in jobs]
    reports = slow.watch()
    assert next(reports).phase == "Executing"
    slow.cancel()
    last = [*reports][-1]
    assert (last.phase, last.attempts, last.started_at is not None) == ("Cancelled", 1, True)


def test_a_crash_and_a_timeout_each_cost_one_entry_an_attempt(client, tmp_path):
    args = [{}, {"crash": True}, {"until": str(tmp_path / "never")}, {}]
    jobs = client.enqueue_many("app", "act", args, timeout=0.6, retry={"max_attempts": 2})
    results = client.wait_all(jobs, 30, return_exceptions=True)
    assert [isinstance(each, JobFailed) for each in results] == [False, False, True, False]
    errors = [[error.reason for error in job.get().errors] for job in jobs]
    assert errors == [[], ["Crashed"], ["TimedOut"] * 2, []]


def test_threads_that_enqueue_at_once_share_writes():
    with (
        Client.local(WORKER, folder=Path(__file__).parent, batching=True) as client,
        ThreadPoolExecutor(20) as threads,
    ):
        jobs = [*threads.map(lambda _: client.enqueue("app", "act"), range(200))]
        assert client.wait_all(jobs) == [job.name for job in jobs]
        assert len(client.list()) == 200 > 2 * len(client.list(batches=True))
