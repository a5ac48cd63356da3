"""An entry that never becomes a Job is still counted, and archived, as a Job is."""

import random
from dataclasses import replace
from datetime import timedelta
from unittest.mock import Mock

import pytest

from backstay import NotFound
from backstay.engine.fanout import batch_job
from backstay.runtime.batch import counting, write_pace
from backstay.testing import Sandbox
from backstay_worker import Discard
from tests.scenarios.stage import POOL, Stage
from tests.scenarios.test_job_batch import SETTINGS, N, batch_of, many, only

LABELS = {"kind": "bulk"}


@pytest.fixture
def stage(tmp_path):
    with Sandbox(store=tmp_path, settings=replace(SETTINGS, history_retention=timedelta(days=3))) as backstay:
        yield Stage(backstay, POOL)


def test_each_entry_counts_itself_and_those_that_have_not_run(stage):
    stage.script("a", lambda job: job.count(LABELS))
    counts = stage.backstay.wait_all(many(stage, labels=LABELS))
    assert len({call.job._context.input["name"] for call in stage.calls}) < len(N) / 2, "they share carriers"
    assert sorted(counts) == [*range(1, len(N) + 1)]


def test_a_report_is_parsed_once_however_often_it_is_counted(stage, monkeypatch):
    monkeypatch.setattr(counting, "batch_job", spy := Mock(wraps=batch_job))
    # The batch rests after each write, as a large one does, and so lags behind its carriers' reports.
    monkeypatch.setattr(write_pace, "_SMALL", 0)
    monkeypatch.setattr(write_pace, "_FREE_WRITES", 0)
    stage.script("a", lambda job: min(job.count(LABELS), job.count(LABELS)))
    assert sorted(stage.backstay.wait_all(many(stage, labels=LABELS))) == [*range(1, len(N) + 1)]
    parsed = [call.args for call in spy.read_report.call_args_list]
    assert 0 < len(parsed) == len(set(parsed))


def test_an_entry_that_will_be_tried_again_still_counts(stage):
    fail_once = only(40, ValueError("once"))
    stage.script("a", lambda job: (fail_once(job), job.count(LABELS))[1])
    counts = stage.backstay.wait_all(many(stage, labels=LABELS, retry={"backoff": "1m"}))
    assert (sorted(counts), counts[40]) == ([*range(1, len(N) + 1)], 1)


@pytest.mark.parametrize("padding", [0, 3000], ids=["small args", "large args"])
def test_the_entries_of_a_pruned_batch_read_as_they_did(stage, padding):
    backstay, pad = stage.backstay, random.Random(0).randbytes(padding).hex()
    stage.script("a", only(40, Discard("no")))
    jobs = many(stage, [{**args, "pad": pad[args["n"] :]} for args in N], labels=LABELS, ttl="1h")
    backstay.drain()
    batch, chosen = batch_of(jobs[0]), [jobs[7].name, jobs[40].name]
    live, items = [backstay.get(name, args=True) for name in chosen], [*backstay.items(batch)]
    backstay.delete(jobs[40])
    backstay.advance("2h")

    assert stage.leftovers() == []
    archived = [backstay.get(name, args=True) for name in chosen]
    assert [replace(each, archived=True) for each in live] == archived
    assert (archived[0].args["n"], archived[1].phase) == (7, "Discarded")
    assert backstay.output(jobs[8]) == backstay.output(f"job/{jobs[8].name}") == 8
    assert [*backstay.items(batch)] == items
    assert (backstay.get(batch).phase, backstay.get(batch).archived) == ("Failed", True)
    rows = backstay.history(labels=LABELS)
    assert {(row.kind, row.name, row.items) for row in rows} == {
        ("JobBatch", batch, "60/60"),
        ("Job", jobs[40].name, ""),
    }
    with pytest.raises(NotFound):
        backstay.get(f"{batch}-60")


def test_a_name_means_the_newest_job_or_entry_that_had_it(stage):
    backstay = stage.backstay
    stage.script("a", lambda job: job.args["n"])
    for name in ("holds-0", "holds-5"):
        (job := stage.enqueue("a", {"n": "old"}, name=name)).wait()
        backstay.delete(job)
    backstay.advance("1m")
    stage.apply("JobBatch", "holds", task={"worker": "w", "handler": "a"}, args=[{"n": "new"}])
    backstay.drain()
    backstay.delete("holds")
    assert [backstay.output(name) for name in ("holds-0", "holds-5")] == ["new", "old"]
