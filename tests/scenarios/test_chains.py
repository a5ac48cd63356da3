"""Jobs that each enqueue their own handler run as the entries of a JobBatch that grows in the journal."""

import itertools
from dataclasses import replace
from datetime import timedelta

import pytest

from backstay import JobFailed, WrongState
from backstay.api import kinds, limits, names
from backstay.testing import Sandbox, sandbox
from backstay_worker import Discard, Snooze
from tests.scenarios.stage import POOL, Stage, step

SETTINGS = replace(sandbox._SETTINGS, batches_automatically=True, journal=True)


@pytest.fixture
def stage():
    with Sandbox(settings=SETTINGS) as backstay:
        yield Stage(backstay, POOL)


def count_to(last, *, at=None, **task):
    """`at` has, for some numbers, what the handler does the first time that it gets there."""
    surprises = dict(at or {})

    def play(job):
        if surprise := surprises.pop(n := job.args["n"], None):
            if isinstance(surprise, BaseException):
                raise surprise
            surprise(job)
        if n < last:
            job.enqueue("a", {**job.args, "n": n + 1}, **task)
        return n

    return play


def run(stage, handler, args=None, **task):
    stage.script("a", handler)
    stage.enqueue("a", {"n": 0, **(args or {})}, **task)
    stage.backstay.drain(skip_time=True)


def numbers(stage):
    return [job.args["n"] for job in stage.jobs("a")]


def test_each_link_is_a_job_to_the_handler_and_to_the_client_and_has_no_object(stage):
    stage.worker("w", args={"region": "eu"})
    exact = {"b": b"\xff", "big": 2**80, "x": 1.0, "text": "${1} \ud800"}
    run(stage, count_to(20, labels={"team": "x"}), exact, priority=3, queue="slow")
    calls = stage.jobs("a")
    assert repr([job.args for job in calls]) == repr([{"region": "eu", "n": n, **exact} for n in range(21)])
    assert len({job.key for job in calls}) == 21
    assert (len(stage.names("Job")), len(stage.names("JobBatch")), len(stage.names("ConfigMap"))) == (1, 1, 2)
    rows = stage.backstay.list(labels={"team": "x"})
    assert [(row.name, row.phase) for row in rows] == [(job.name, "Completed") for job in calls[1:]]
    report = stage.backstay.get(calls[7].name, args=True)
    assert (report.output, report.args["n"]) == (7, 7)
    [batch] = stage.objects("JobBatch")
    assert (batch["status"]["phase"], batch["status"]["items"]) == ("Completed", "20/20")
    assert (batch["status"]["queue"], batch["spec"]["task"]["priority"]) == ("slow", 3)


def test_a_long_chain_goes_on_in_new_batches_whose_status_stays_small(stage):
    run(stage, count_to(150))
    assert numbers(stage) == list(range(151))
    batches = stage.objects("JobBatch")
    assert 1 < len(batches) < 6
    assert max(len(each["status"]["ledger"]) for each in batches) < 1.2 * limits.CHAIN_LEDGER
    assert sorted(row.name for row in stage.backstay.list()) == sorted(job.name for job in stage.jobs("a"))


@pytest.mark.parametrize("trouble", [ValueError("once"), Snooze(5)], ids=["retry", "snooze"])
def test_a_link_that_is_tried_again_keeps_its_key_and_the_chain_goes_on(stage, trouble):
    run(stage, count_to(6, at={3: trouble}))
    assert numbers(stage) == [0, 1, 2, 3, 3, 4, 5, 6]
    assert len({(job.name, job.key) for job in stage.jobs("a")[3:5]}) == 1


def test_a_discarded_link_joins_the_dead_set_and_its_replay_resumes_the_chain(stage):
    run(stage, count_to(6, at={3: Discard("no")}))
    [dead] = stage.backstay.dead.list()
    with pytest.raises(JobFailed, match="no"):
        stage.backstay.result(dead.name)
    stage.backstay.dead.replay(dead.name)
    stage.backstay.drain()
    assert numbers(stage) == [0, 1, 2, 3, 3, 4, 5, 6]


@pytest.mark.parametrize("mode", ["fire_and_forget", "blocking"])
def test_a_link_may_have_other_children_too(stage, mode):
    run(stage, count_to(6, at={3: lambda job: job.register("b", mode=mode)}))
    assert (numbers(stage), len(stage.jobs("b"))) == (list(range(7)), 1)


def test_a_link_that_changes_the_task_is_obeyed(stage):
    def play(job):
        if (n := job.args["n"]) < 6:
            job.enqueue("a", {"n": n + 1}, labels={"half": str(n // 3)})

    run(stage, play)
    assert [len(stage.backstay.list(labels={"half": half})) for half in "01"] == [3, 3]


@pytest.mark.parametrize(
    "task",
    [
        {"name": "next"},
        {"delay": "1s"},
        {"serial_key": "k"},
        {"unique": {"key": "k"}},
        {"rescue": "rescue"},
        {"output": {"store": "Secret"}},
    ],
    ids=lambda task: next(iter(task)),
)
def test_links_that_need_a_job_of_their_own_have_one(stage, task):
    run(stage, count_to(3, **task))
    assert (numbers(stage), len(stage.names("Job")), stage.names("JobBatch")) == ([0, 1, 2, 3], 4, [])


def test_large_args_and_outputs_arrive_whole(stage):
    def play(job):
        if (n := job.args["n"]) < 6:
            job.enqueue("a", {"n": n + 1, "pad": "p" * (limits.CHAIN_ARGS if n == 3 else 1)})
        return str(n) * 5000

    run(stage, play)
    assert [len(job.args.get("pad", "")) for job in stage.jobs("a")] == [0, 1, 1, 1, limits.CHAIN_ARGS, 1, 1]
    assert [stage.backstay.output(job.name) for job in stage.jobs("a")] == [str(n) * 5000 for n in range(7)]


def test_a_chain_that_a_step_began_outlasts_the_run(stage):
    stage.script("a", count_to(6))
    assert stage.run(step("a", args={"n": 0})).phase == "Completed"
    stage.delete("Workflow", "run-1")
    stage.backstay.drain()
    assert numbers(stage) == list(range(7))


def test_job_count_never_finds_a_gap_between_links(stage):
    counts = []

    def monitor(job):
        counts.append((job.count({"team": "x"}), len(stage.jobs("a"))))
        if counts[-1][0]:
            job.enqueue("b", priority=0)

    stage.script("b", monitor)
    stage.enqueue("b", delay="0s")
    run(stage, count_to(80, labels={"team": "x"}), labels={"team": "x"})
    assert (len(counts) > 20, counts[-1]) == (True, (0, 81))


def test_chains_take_turns_in_their_queue(stage):
    stage.apply("Queue", "default", concurrency=1)
    stage.script("a", count_to(8))
    for chain in "vwxyz":
        stage.enqueue("a", {"n": 0, "chain": chain})
    stage.backstay.drain()
    assert numbers(stage) == sorted(5 * [*range(9)])


def paused_at_the_third(stage):
    """Returns its batch's name."""
    stage.script("a", count_to(6))
    stage.enqueue("a", {"n": 0})
    stage.backstay.drain(attempts=3)
    stage.backstay.queues.suspend("default")
    stage.backstay.advance(timedelta(seconds=2))
    return stage.names("JobBatch")[0]


def test_cancelling_its_batch_stops_a_chain_and_a_retry_of_the_link_resumes_it(stage):
    stage.backstay.cancel(paused_at_the_third(stage))
    stage.backstay.queues.resume("default")
    stage.backstay.drain()
    [stopped] = stage.backstay.list(phase="Cancelled")
    assert len(stage.jobs("a")) < 7
    stage.backstay.retry(stopped.name)
    stage.backstay.drain()
    assert numbers(stage) == list(range(7))


def test_a_waiting_link_says_why_and_can_be_cancelled_alone(stage):
    batch = paused_at_the_third(stage)
    [waiting] = stage.backstay.list(phase="Available", labels={names.BATCH: batch})
    assert waiting.reason == stage.backstay.get(waiting.name).reason == "QueueSuspended"
    stage.backstay.cancel(waiting.name)
    assert stage.backstay.wait(waiting.name).phase == "Cancelled"


def test_deleting_its_batch_stops_a_chain_and_leaves_nothing_in_the_journal(stage):
    stage.delete("JobBatch", paused_at_the_third(stage))
    stage.backstay.queues.resume("default")
    stage.backstay.drain()
    assert (len(stage.jobs("a")) < 7, len(stage.names("Job"))) == (True, 1)


@pytest.mark.parametrize("links", range(2, 9))
@pytest.mark.parametrize("kind", ["job", "jobbatch"])
def test_a_cancel_stops_the_chain_wherever_it_has_got_to(stage, monkeypatch, kind, links):
    monkeypatch.setattr(limits, "CHAIN_LEDGER", 600)
    stage.script("a", count_to(30))
    stage.enqueue("a", {"n": 0})
    stage.backstay.drain(attempts=links)
    stage.backstay.cancel(stage.backstay.list(kind)[0 if kind == "jobbatch" else -1].name)
    stage.backstay.drain()
    assert len(stage.jobs("a")) <= links + 1
    assert stage.backstay.list("jobbatch")[-1].phase == "Cancelled"


def stop_the_first_batch(stage, monkeypatch, how, *, creating, last=30):
    """Begin a chain of one-link batches, and cancel or delete the first just before that kind is created.

    Returns a list that gains each object that is created from now on.
    """
    monkeypatch.setattr(limits, "CHAIN_LEDGER", 0)
    stage.script("a", count_to(last))
    stage.enqueue("a", {"n": 0})
    stage.backstay.drain(attempts=1)
    [batch], store, created = stage.names("JobBatch"), stage.store, []
    address, create, patch = (kinds.JOB_BATCH, stage.backstay.namespace, batch), store.create, store.patch

    async def stop_first(body):
        created.append(body)
        if body["kind"] == creating and [each["kind"] for each in created].count(creating) == 1:
            await (patch(*address, {"spec": {"cancel": True}}) if how == "cancel" else store.delete(*address))
        return await create(body)

    monkeypatch.setattr(store, "create", stop_first)
    return created


def test_a_cancel_that_comes_as_the_next_batch_is_made_reaches_that(stage, monkeypatch):
    stop_the_first_batch(stage, monkeypatch, "cancel", creating="JobBatch")
    stage.backstay.drain(attempts=10)
    assert (numbers(stage), [row.phase for row in stage.backstay.list("jobbatch")]) == (
        [0, 1],
        2 * ["Cancelled"],
    )


def test_the_batch_after_a_cancelled_one_is_cancelled_from_its_creation(stage, monkeypatch):
    created = stop_the_first_batch(stage, monkeypatch, "cancel", creating="Job")
    stage.backstay.drain(attempts=10)
    assert {body["spec"].get("cancel") for body in created if body["kind"] == "JobBatch"} == {True}


@pytest.mark.parametrize("ledger", [0, 16_000], ids=["as a Job", "as an entry"])
def test_cancelling_a_link_that_has_completed_stops_its_chain(stage, monkeypatch, ledger):
    monkeypatch.setattr(limits, "CHAIN_LEDGER", ledger)
    stage.script("a", count_to(30))
    stage.enqueue("a", {"n": 0})
    stage.backstay.drain(attempts=5)
    stage.backstay.cancel(link := stage.jobs("a")[1].name)
    stage.backstay.drain()
    assert (len(stage.jobs("a")) <= 6, stage.backstay.get(link).phase) == (True, "Completed")
    with pytest.raises(WrongState, match="nothing to cancel"):
        stage.backstay.cancel(link)


def test_a_cancel_reaches_a_next_batch_that_is_always_being_written(stage, monkeypatch):
    stop_the_first_batch(stage, monkeypatch, "cancel", creating="JobBatch")
    patch, writes = stage.store.patch, itertools.count()

    async def write_first(kind, namespace, name, change):
        if kind is kinds.JOB_BATCH and "spec" in change:
            await patch(kind, namespace, name, {"metadata": {"annotations": {"n": str(next(writes))}}})
        return await patch(kind, namespace, name, change)

    monkeypatch.setattr(stage.store, "patch", write_first)
    stage.backstay.drain(attempts=10)
    assert (numbers(stage), stage.backstay.list("jobbatch")[-1].phase) == ([0, 1], "Cancelled")


def test_deleting_its_unfinished_link_stops_a_chain(stage):
    batch = paused_at_the_third(stage)
    stage.backstay.delete(stage.backstay.list()[-1].name)
    stage.backstay.queues.resume("default")
    stage.backstay.drain()
    assert (len(stage.jobs("a")) < 7, stage.backstay.get(batch).phase) == (True, "Cancelled")


@pytest.mark.parametrize("kind", ["Job", "JobBatch"], ids=["the link's Job", "the next batch"])
def test_deleting_its_batch_stops_a_chain_while_this_is_being_created(stage, monkeypatch, kind):
    stop_the_first_batch(stage, monkeypatch, "delete", creating=kind, last=6)
    stage.backstay.drain()
    assert numbers(stage) == [0, 1]
    [stopped] = stage.backstay.list(phase="Cancelled")
    stage.backstay.retry(stopped.name)
    stage.backstay.drain()
    assert numbers(stage) == list(range(7))


def test_a_link_that_is_a_job_outlasts_its_deleted_batch_and_is_the_last(stage):
    stage.script("a", count_to(6, at={3: Snooze(60)}))
    stage.enqueue("a", {"n": 0})
    stage.backstay.advance("5s")
    stage.delete("JobBatch", *stage.names("JobBatch"))
    stage.backstay.drain(skip_time=True)
    assert numbers(stage) == [0, 1, 2, 3, 3]


def test_a_replay_resumes_a_chain_whose_batch_is_gone(stage):
    run(stage, count_to(6, at={3: Discard("no")}))
    stage.delete("JobBatch", *stage.names("JobBatch"))
    stage.backstay.dead.replay(all=True)
    stage.backstay.drain()
    assert numbers(stage) == [0, 1, 2, 3, 3, 4, 5, 6]


def test_a_chain_outlasts_the_ttl_of_its_batches(stage, monkeypatch):
    monkeypatch.setattr(limits, "CHAIN_LEDGER", 600)
    stage.script("a", count_to(20, at={8: Snooze(600)}, ttl="1s"))
    stage.enqueue("a", {"n": 0})
    stage.backstay.advance("1h")
    assert (numbers(stage)[-1], stage.names("JobBatch")) == (20, [])
