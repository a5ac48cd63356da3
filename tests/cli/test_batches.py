"""The commands on a JobBatch and its entries."""

import json
from contextlib import nullcontext

import pytest

from backstay.testing import Sandbox
from backstay_worker import Discard
from tests.cli.manifests import WORKER, resource
from tests.scenarios.test_job_batch import SETTINGS


def judge(job):
    if job.args["n"] == 1:
        raise Discard("one is odd")
    return job.args["n"]


@pytest.fixture
def backstay(cli, monkeypatch):
    """Stands where a cluster would be. Its batch `holds` has ended, and `later` is not due."""
    with Sandbox(settings=SETTINGS) as backstay:
        monkeypatch.setattr("backstay.kube.connect.connect", lambda **_: nullcontext(backstay.connection))
        backstay.worker("app", handlers={"judge": judge}, pool={"max": 1})
        task, args = {"worker": "app", "handler": "judge"}, [{"n": n} for n in range(3)]
        backstay.apply(
            resource("JobBatch", "later", task=task | {"delay": "1h", "labels": {"a": "b"}}, args=args)
        )
        backstay.apply(resource("JobBatch", "holds", task=task, args=args))[0].wait()
        yield backstay


def test_a_batch_and_its_entries_are_read(cli, backstay):
    shown = cli("get", "holds").stdout
    assert "3/3 items, 1 failed" in shown and "dead list -l backstay.dev/batch=holds" in shown
    assert 'Args:     {"n":2}' in cli("get", "holds-2").stdout
    assert cli("list", "bbatch", "-o", "name").stdout.split() == ["jobbatch/later", "jobbatch/holds"]
    entries = cli("list", "-l", "backstay.dev/batch=holds", "-o", "name").stdout.split()
    assert sorted(entries) == [f"job/holds-{n}" for n in range(3)]
    assert (cli("output", "holds-2").stdout, cli("output", "holds").exit_code) == ("2\n", 1)
    failed = json.loads(cli("output", "holds", "--failed").stdout)
    assert (failed["index"], failed["item"], failed["message"]) == (1, {"n": 1}, "one is odd")
    assert "dead replay" in cli("retry", "holds").stderr


def test_a_selector_cancels_a_batch_in_one_write(cli, backstay):
    assert cli("cancel", "later-0").stdout == "job/later-0 is being cancelled\n"
    assert cli("cancel", "-l", "a=b", "--yes").stdout.startswith("jobbatch/later is being cancelled\n")
    backstay.advance("1s")
    assert [row.phase for row in backstay.list(labels="a=b")] == ["Cancelled"] * 3


def test_cancelled_entries_read_as_cancelled(cli, backstay):
    backstay.cancel("later")
    backstay.advance("1s")
    assert "3/3 items, 3 cancelled" in cli("get", "later").stdout
    items = backstay.get("later").items
    assert (items.cancelled, items.skipped) == (3, 0)


def test_run_follows_a_batch_and_names_its_dead_entries(cli, write):
    batch = resource(
        "JobBatch", "two", task={"worker": "app", "handler": "item"}, args=[{"item": 1}, {"item": "bad"}]
    )
    result = cli("run", write(WORKER, batch))
    assert (result.exit_code, "2/2 entries" in result.stdout) == (1, True)
    assert "the entry job/two-1 is Discarded: a bad item" in result.stderr


def test_an_entry_that_completed_as_a_job_keeps_its_place_in_the_output(cli, backstay):
    def second_try(job):
        if (job.args["n"], job.attempt) == (1, 1):
            raise ConnectionError
        return job.args["n"]

    backstay.worker("flaky", handlers={"it": second_try}, pool={"max": 1})
    task, args = {"worker": "flaky", "handler": "it"}, [{"n": n} for n in range(3)]
    backstay.apply(resource("JobBatch", "kept", task=task, args=args))
    pruned = backstay.enqueue_many("flaky", "it", args)[1].name
    backstay.advance("3d")
    assert cli("output", "kept").stdout.split() == ["0", "1", "2"]
    assert pruned not in [each.name for each in backstay.list()]

    backstay.delete("kept-1")
    assert "kept-1 was deleted with its output" in cli("output", "kept").stderr


def test_dead_entries_are_chosen_by_name_or_by_filter(cli, backstay):
    assert cli("dead", "list", "--queue", "default", "-o", "name").stdout == "job/holds-1\n"
    assert "Errors of holds-1" in cli("dead", "list", "holds-1").stdout
    assert "choose Jobs" in cli("dead", "delete").stderr
    assert "No dead Jobs match" in cli("dead", "delete", "--limit", "0").stderr
    assert "add --yes" in cli("dead", "delete", "--all").stderr
    assert cli("dead", "delete", "holds-1").stdout == "job/holds-1 deleted\n"


def test_the_filters_of_the_history_go_only_with_it(cli, backstay):
    assert "go with --archived" in cli("list", "--since", "1d").stderr
    assert cli("list", "--archived", "--name", "holds", "--since", "1d", "--until", "1s").exit_code == 0
