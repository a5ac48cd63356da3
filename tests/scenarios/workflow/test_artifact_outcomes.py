"""Artifacts that a program need not write, and those that are stored though it fails."""

import pytest

from backstay_worker import Discard
from tests.scenarios.stage import ONCE, ending, only_pooled, step
from tests.scenarios.workflow.test_artifacts import gets, puts, tree, write

REPORT = puts("report", "binary", always=["report"])


def failing(error=ValueError):
    def run(job):
        for name in ("report", "binary"):
            write(name, f"attempt {job.attempt}")(job)
        raise error("tests failed")

    return run


def listed(backstay, run):
    return {each.path: b"".join(backstay.read_artifact(each)).decode() for each in backstay.artifacts(run)}


@pytest.fixture(autouse=True)
def reader(stage):
    stage.script("b", lambda job: tree(job.artifacts))


def test_the_last_attempts_report_is_listed_published_and_given_to_a_finally_step(stage, backstay):
    stage.script("a", failing())
    published = {"publish": {name: f"store://shared/{name}" for name in ("report", "binary")}}
    sources = gets(r="a/report", b="a/binary", pr="store://shared/report", pb="store://shared/binary")
    last = [step("b", artifacts=sources | {"optional": ["pb"]})]
    run = stage.submit(step("a", undo=True, artifacts=REPORT | published), last=last)
    assert (run.wait().phase, listed(backstay, run)) == ("Compensated", {"a/report": "attempt 3"})
    assert run.get().steps["b"].output == {"r": "attempt 3", "pr": "attempt 3"}


def test_a_retry_that_succeeds_replaces_the_report(stage, backstay):
    stage.script("a", failing(Discard), write("report", "green"))
    run = stage.submit(step("a", artifacts=puts("report", always=["report"])))
    run.wait()
    run.retry()
    assert (run.wait().phase, listed(backstay, run)) == ("Completed", {"a/report": "green"})


@only_pooled
def test_failed_items_have_reports_too(stage):
    stage.script("a", write("report", "green"), failing(Discard), Discard())
    each = step("a", artifacts=puts("report", always=["report"]), forEach={"range": 3, "maxFailures": 2})
    report = stage.run(each, step("b", "a", artifacts=gets(all="a/report")))
    assert report.steps["b"].output == {"all": {"0": "green", "1": "attempt 1"}}


@only_pooled
@pytest.mark.parametrize(
    ("script", "stored"),
    [("echo red > report", {"a/report": "red\n"}), ("true", {}), ("ln -s /etc/passwd report", {})],
)
def test_a_commands_own_failure_stands(stage, backstay, script, stored):
    command = ["sh", "-c", f'cd "$BACKSTAY_ARTIFACTS"; {script}; exit 7']
    run = stage.submit({"name": "a", "image": "x", "command": command, "artifacts": REPORT, "retry": ONCE})
    assert (run.wait().steps["a"].errors[-1].exit_code, listed(backstay, run)) == (7, stored)


@pytest.mark.parametrize("batch", [1, 2])
def test_an_optional_artifact_that_is_not_written_is_absent(stage, batch):
    stage.script("a", None, write("x", "second"))
    each = step("a", artifacts=puts("x", optional=["x"]), forEach={"range": 2, "batchSize": batch})
    report = stage.run(each, step("b", "a", artifacts=gets(all="a/x", first="a/x/0")))
    assert report.steps["b"].output == {"all": {"1": "second"}}


@only_pooled
def test_an_earlier_attempts_file_does_not_stand_for_an_omitted_one(stage):
    stage.script("a", write("x", "old"), None)
    first = step("a", artifacts=puts("x", optional=["x"]), external=True)
    run = stage.submit(first, step("b", "a", artifacts=gets(x="a/x")))
    for answer in (lambda: run.fail(step="a"), run.retry, lambda: run.complete(step="a")):
        stage.backstay.drain()
        answer()
    assert (run.wait().steps["b"].output, stage.order) == ({}, ["a", "a", "b"])


@only_pooled
def test_a_dep_may_omit_one(stage):
    stage.enqueue("a", name="first", artifacts=puts("x", optional=["x"]))
    assert stage.enqueue("b", deps=["first"], artifacts=gets(x="first/x")).result() == {}


@only_pooled
def test_a_batch_cannot_have_always(stage):
    report = stage.run(step("a", artifacts=REPORT, forEach={"range": 2, "batchSize": 2}))
    assert ending(report) == ("Failed", "Invalid") and "remove batchSize" in report.message
