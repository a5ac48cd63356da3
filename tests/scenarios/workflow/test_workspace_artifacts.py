"""Artifacts that are stored from the run's workspace."""

import os
from pathlib import Path

import pytest

from backstay import Invalid
from backstay.api.resources.workflow import WorkflowTemplate
from backstay.engine.task.definitions import Definitions
from backstay.engine.task.resolve import check
from backstay_worker.artifacts.packing import Unusable
from backstay_worker.artifacts.selection import Made
from tests.scenarios.stage import ONCE, call, ending, only_pods, only_pooled, step
from tests.scenarios.workflow.test_artifact_outcomes import listed
from tests.scenarios.workflow.test_artifacts import gets, puts, read


def at(path, **more):
    return puts("x", workspace={"x": path}, **more)


def shell(script, **fields):
    return {"command": ["sh", "-c", f'cd "$BACKSTAY_WORKSPACE"; {script}'], **fields}


@only_pods
@pytest.mark.parametrize(
    ("path", "got"), [("d/./f", "hi\n"), ("./d/", {"f": "hi\n"}), ("./", {"d": {"f": "hi\n"}})]
)
@pytest.mark.parametrize("program", [shell("true", name="a"), step("a")], ids=["command", "handler"])
def test_a_sub_flow_stores_what_its_caller_left(stage, program, path, got):
    stage.script("b", read("x"))
    stage.template("pack", program | {"artifacts": at(path)})
    report = stage.run(
        shell("mkdir d; echo hi > d/f", name="make"),
        call("pack", "pack", "make", artifacts=puts("x")),
        step("b", "pack", artifacts=gets(x="pack/x")),
        workspace={},
    )
    assert report.steps["b"].output == got


@only_pods
def test_a_failed_step_and_its_undo_store_the_file_as_it_was_then(stage, backstay):
    def fail(job):
        Path(os.environ["BACKSTAY_WORKSPACE"], "log").write_text(f"attempt {job.attempt}")
        raise ValueError

    stage.script("a", fail)
    first = shell("true", name="first", compensate=shell("printf undone > log", artifacts=at("log")))
    run = stage.submit(first, step("a", "first", artifacts=at("log", always=["x"])), workspace={})
    assert run.wait().phase == "Compensated"
    assert sorted(listed(backstay, run).values()) == ["attempt 3", "undone"]


@only_pods
@pytest.mark.parametrize(
    ("script", "path", "said"),
    [
        ("true", "d/f", "is not in the workspace"),
        ('ln -s "$HOME" d; touch d/f', "d/f", "leads through one"),
        ('ln -s "$HOME" d', "d", "is a link"),
        ('ln -s "$HOME" d', ".", "points out of its artifact"),
    ],
)
def test_what_is_not_in_the_workspace_is_refused(stage, script, path, said):
    error = stage.run(shell(script, name="a", artifacts=at(path)), workspace={}).steps["a"].errors[-1]
    assert error.reason == "BadArtifact" and said in error.message


def test_a_folder_that_becomes_a_link_after_the_check_is_not_followed(tmp_path):
    for folder in ("workspace/d", "other"):
        (tmp_path / folder).mkdir(parents=True)
        (tmp_path / folder / "f").touch()
    made = Made("x", tmp_path / "workspace", in_workspace="d/f")
    kind, _ = made.measure()
    (tmp_path / "workspace/d").rename(tmp_path / "old")
    (tmp_path / "workspace/d").symlink_to(tmp_path / "other")
    with pytest.raises(Unusable, match="cannot be read"):
        list(made.pack(kind))


@only_pods
def test_an_optional_path_may_be_missing(stage, backstay):
    run = stage.submit(shell("true", name="a", artifacts=at("none", optional=["x"])), workspace={})
    assert (run.wait().phase, listed(backstay, run)) == ("Completed", {})


@only_pods
def test_a_stub_needs_no_workspace(stage, backstay):
    backstay.stub("a", lambda job: None)
    run = stage.submit(shell("false", name="a", artifacts=at("d/f")), workspace={})
    assert (run.wait().phase, listed(backstay, run)) == ("Completed", {"a/x": ""})


def test_a_template_with_no_workspace_of_its_own_passes_the_check():
    spec = {"steps": [shell("true", name="a", image="busybox", artifacts=at("f"))]}
    template = WorkflowTemplate.model_validate({"metadata": {"name": "pack"}, "spec": spec})
    assert check(template, Definitions({}, {})) == []


@only_pods
def test_a_template_may_turn_out_to_have_no_workspace(stage):
    stage.template("pack", step("a", artifacts=at("f"), retry=ONCE))
    report = stage.apply("Workflow", "run", template="pack").wait()
    assert "set spec.workspace" in report.steps["a"].errors[-1].message


@only_pods
@pytest.mark.parametrize("path", ["", "/etc", "./../f", "d/../../f", "d//f", "a\0b", "${item}", "f" * 300])
def test_a_bad_path_is_invalid(stage, path):
    with pytest.raises(Invalid, match=r"workspace\.x"):
        stage.submit(step("a", artifacts=at(path)), workspace={})


@only_pooled
@pytest.mark.parametrize(
    ("task", "spec", "said"),
    [
        (shell("true", name="a"), {}, "set spec.workspace"),
        (step("a"), {"workspace": {}}, "a pool does not get"),
        (shell("true", name="a", forEach={"range": 2}), {"workspace": {}}, "the same path"),
    ],
)
def test_a_step_that_cannot_have_it_is_refused_before_the_run_starts(stage, task, spec, said):
    report = stage.run(task | {"artifacts": at("f")}, **spec)
    assert ending(report) == ("Failed", "Invalid") and said in report.message
