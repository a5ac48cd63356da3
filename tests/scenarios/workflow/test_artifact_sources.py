"""Inline text, a part of a folder, and sources that may have nothing."""

import re

import pytest

from backstay import Invalid
from tests.scenarios.stage import only_pooled, resource, step
from tests.scenarios.workflow.test_artifacts import gets, puts, tree


def site(job):
    (docs := job.artifacts / "site/docs").mkdir(parents=True)
    (docs / "index").write_text(f"index {job.args.get('item', '')}".strip())
    (docs / "home").symlink_to("index")
    (docs.parent / "docs-old").write_text("old")
    (docs.parent / "latest").symlink_to("docs")
    (docs.parent / "up").mkdir()
    (docs.parent / "up/old").symlink_to("../docs-old")
    (job.artifacts / "note").write_text("note")


def reading(stage, artifacts, **first):
    stage.script("a", site)
    stage.script("b", lambda job: tree(job.artifacts))
    steps = step("a", artifacts=puts("site", "note"), **first), step("b", "a", artifacts=artifacts)
    return stage.run(*steps, args={"page": "index", "up": "../x"})


def test_a_step_gets_a_part_of_a_folder(stage):
    report = reading(stage, gets(docs="a/site:docs/", page="a/site:./docs/${args.page}"))
    assert report.steps["b"].output == {"docs": {"index": "index", "home": "index"}, "page": "index"}


@only_pooled
def test_a_part_is_taken_from_each_item(stage):
    report = reading(stage, gets(all="a/site:docs/index", one="a/site/1:docs/index"), forEach={"range": 2})
    assert report.steps["b"].output == {"all": {"0": "index 0", "1": "index 1"}, "one": "index 1"}


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("a/site:doc", "has no 'doc': correct the path"),
        ("a/site:latest/index", "'latest' is a link"),
        ("a/site:up", "points out of its artifact"),
        ("a/note:x", "it is a file"),
        ("a/site:${args.up}", "not a path inside an artifact"),
    ],
)
@only_pooled
def test_a_part_that_cannot_be_given_discards_the_step(stage, source, words):
    ended = reading(stage, gets(x=source)).steps["b"]
    assert ended.reason == "BadArtifact"
    assert words in ended.message


def test_an_optional_source_with_nothing_is_left_out(stage):
    sources = gets(cache="store://shared/cache", part="a/site:none", note="a/note")
    report = reading(stage, sources | {"optional": ["cache", "part", "note"]})
    assert report.steps["b"].output == {"note": "note"}


@only_pooled
def test_optional_does_not_excuse_a_forbidden_source(stage):
    report = reading(stage, gets(x="store://runs/x") | {"optional": ["x"]})
    assert "outside what this namespace may read" in report.steps["b"].message


def test_text_arrives_exactly(stage):
    files = {"config": "å = ${args.page}\n$(HOME)\n", "empty": ""}
    assert reading(stage, {"text": files}).steps["b"].output == files


def test_a_command_gets_text(backstay):
    copy = ["sh", "-c", 'cat "$BACKSTAY_ARTIFACTS/n" > "$BACKSTAY_OUTPUT"']
    only = {"name": "a", "image": "busybox", "command": copy, "artifacts": {"text": {"n": "[1]"}}}
    (run,) = backstay.apply(resource("Workflow", "text", steps=[only]))
    assert run.wait().steps["a"].output == [1]


@pytest.mark.parametrize(
    ("artifacts", "words"),
    [
        (gets(x="a/site:/etc"), "not a path inside an artifact"),
        ({"optional": ["x"]}, "not in get"),
        (gets(x="a/site") | {"text": {"x": ""}}, "get and text both name 'x'"),
        ({"text": {"../x": ""}}, "is not a name"),
    ],
)
@only_pooled
def test_mistakes_are_refused(stage, artifacts, words):
    with pytest.raises(Invalid, match=re.escape(words)):
        reading(stage, artifacts)
