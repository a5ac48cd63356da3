"""`artifacts.publish`: a key of the user's choosing under store://shared/."""

import re

import pytest

from backstay import Invalid
from backstay.api import limits
from backstay.local.bucket import FolderBucket
from backstay.ports import BucketUnavailable
from backstay_worker import Discard
from tests.scenarios.stage import call, only_pooled, step
from tests.scenarios.workflow.test_artifacts import backstay, gets, puts, read, store, tree, write  # noqa: F401


@pytest.fixture
def shared(store):  # noqa: F811
    return store / "default/shared"


def publishing(path="x"):
    return puts("out", publish={"out": f"store://shared/{path}"})


def folder(*names):
    def make(job):
        (job.artifacts / "out").mkdir()
        for name in names:
            (job.artifacts / "out" / name).write_text(name)

    return make


def test_a_file_is_a_plain_object_that_outlasts_its_run(stage, shared):
    stage.script("a", write("out", "one"))
    stage.script("b", read("in"))
    steps = (
        step("a", artifacts=publishing("${args.day}/x")),
        step("b", "a", artifacts=gets(**{"in": "store://shared/mon/x"})),
    )
    assert stage.run(*steps, name="first", args={"day": "mon"}).steps["b"].output == "one"
    stage.delete("Workflow", "first")
    assert stage.run(steps[1] | {"deps": []}).steps["b"].output == "one"
    assert tree(shared) == {"mon": {"x": "one"}}


@only_pooled
def test_each_run_replaces_the_whole_of_the_last_one(stage):
    stage.script("a", folder("p", "q"), folder("r"), write("out", "file"), folder("s"))
    stage.script("b", lambda job: tree(job.artifacts))
    reader = step("b", "a", artifacts=gets(own="store://shared/all/x", parent="store://shared/all"))
    for expected in ({"p": "p", "q": "q"}, {"r": "r"}, "file", {"s": "s"}):
        report = stage.run(step("a", artifacts=publishing("all/x")), reader)
        assert report.steps["b"].output == {"own": expected, "parent": {"x": expected}}


@only_pooled
def test_only_an_attempt_that_succeeds_publishes(stage, shared):
    def failing(job):
        write("out", "bad")(job)
        raise RuntimeError

    stage.script("a", failing, write("out", "good"))
    assert stage.run(step("a", artifacts=publishing())).steps["a"].attempts == 2
    stage.script("a", write("out", "never answered"))
    waiting = step("a", artifacts=publishing(), external=True, awaitTimeout="1m")
    assert stage.run(waiting).steps["a"].phase == "Discarded"
    assert tree(shared) == {"x": "good"}


@only_pooled
def test_a_step_completes_only_once_it_is_published(stage, shared, monkeypatch):
    copy, faults = FolderBucket.copy, [BucketUnavailable("away")] * 2

    async def flaky(self, key, to):
        if faults:
            raise faults.pop()
        await copy(self, key, to)

    monkeypatch.setattr(FolderBucket, "copy", flaky)
    # With a child, the step completes after its attempt's result was acknowledged.
    stage.script("a", lambda job: write("out", "one")(job) or job.register("c"))
    stage.script("b", lambda job: tree(shared))
    report = stage.run(step("a", artifacts=publishing()), step("b", "a"))
    assert stage.order == ["a", "c", "b"]
    assert (report.steps["a"].attempts, report.steps["b"].output, faults) == (1, {"x": "one"}, [])


@only_pooled
def test_an_undo_can_put_back_what_was_there(stage, shared):
    shared.mkdir(parents=True)
    (shared / "x").write_text("old")
    stage.script("b", write("out", "new"))
    stage.script("c", Discard("no"))
    saving = step("a", artifacts=puts("out") | gets(out="store://shared/x"))
    undo = {"artifacts": publishing() | gets(out="a/out")}
    report = stage.run(saving, step("b", "a", artifacts=publishing(), undo=undo), step("c", "b"))
    assert (report.phase, tree(shared)) == ("Compensated", {"x": "old"})


@only_pooled
def test_each_item_and_a_job_publish(stage, shared):
    stage.script("a", write("out", "{item}"))
    stage.run(step("a", forEach={"items": ["p", "q"]}, artifacts=publishing("${item}")))
    stage.enqueue("a", {"item": "job"}, artifacts=publishing()).wait()
    assert tree(shared) == {"p": "p", "q": "q", "x": "job"}


@pytest.mark.parametrize(
    ("path", "words"),
    [
        ("../../other/shared/x", "is not a path in the store"),
        ("new/", "with no empty part"),
        ("", "with no empty part"),
        ("folder", "there is a folder of objects at that path"),
        ("folder/file/x", "'shared/folder/file' is an object"),
        ("large", "the limit is 2"),
    ],
)
@only_pooled
def test_a_path_that_cannot_be_written_discards_the_step(stage, shared, monkeypatch, path, words):
    (shared / "folder").mkdir(parents=True)
    (shared / "folder/file").write_text("mine")
    monkeypatch.setattr(limits, "PUBLISHED", 2)
    stage.script("a", write("out", "large" if path == "large" else "x"))
    ended = stage.run(step("a", artifacts=publishing("${args.path}")), args={"path": path}).steps["a"]
    assert (ended.reason, tree(shared)) == ("BadArtifact", {"folder": {"file": "mine"}})
    assert words in ended.message


@pytest.mark.parametrize(
    ("written", "words"),
    [
        (
            step("a", artifacts=puts("out", publish={"out": "store://kept/x"})),
            "outside what a task may write",
        ),
        (step("a", artifacts={"publish": {"out": "store://shared/x"}}), "not in put"),
    ],
)
@only_pooled
def test_mistakes_are_refused(stage, written, words):
    with pytest.raises(Invalid, match=re.escape(words)):
        stage.run(written)


@only_pooled
def test_a_fan_out_needs_a_path_for_each_item_and_a_call_has_none(stage):
    stage.template("inner", step("b", artifacts=puts("out")))
    assert (
        "use ${item} in the path"
        in stage.run(step("a", artifacts=publishing(), forEach={"range": 2})).message
    )
    assert "move it to the sub-flow's step" in stage.run(call("a", "inner", artifacts=publishing())).message
