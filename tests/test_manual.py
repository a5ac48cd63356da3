"""Every manifest, snippet, command and link in the manual is checked against the product."""

import contextlib
import re
import shlex
from pathlib import Path
from unittest import mock

import click
import pytest
import yaml

import backstay as package
from backstay.api.manifests import load
from backstay.api.resources.request import Request
from backstay.cli.program import backstay as program
from backstay.engine.task.definitions import Definitions
from backstay.engine.task.resolve import check
from backstay_worker import handler

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "examples/README.md", *sorted(ROOT.glob("docs/*.md"))]
FENCE = re.compile(r"^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)


def blocks(language, pages=PAGES):
    return [
        pytest.param(text, id=f"{page.name}-{number}")
        for page in pages
        for number, (kind, text) in enumerate(FENCE.findall(page.read_text()))
        if kind == language
    ]


def python_in(name):
    return [block.values[0] for block in blocks("python", [ROOT / name])]


def as_manifest(text):
    """A list of steps is put in a Workflow, after any steps that it names in `deps`."""
    if not text.startswith("- "):
        return text
    steps = yaml.safe_load(text)
    deps = [{"name": dep, "external": True} for step in steps for dep in step.get("deps", ())]
    programs = {"image", "external", "http", "resource"}
    steps = [step if programs & step.keys() else {**step, "image": "any"} for step in steps]
    head = {"apiVersion": "backstay.dev/v1alpha1", "kind": "Workflow", "metadata": {"name": "fragment"}}
    return yaml.safe_dump({**head, "spec": {"steps": deps + steps}})


@pytest.mark.parametrize("text", blocks("yaml"))
def test_a_manifest_is_valid_and_ends_as_it_says(text, backstay, monkeypatch):
    documents = load.load(as_manifest(text).encode(), "manual")
    templates = {each.body["metadata"]["name"]: each.body["spec"] for each in documents}
    runnable = [each.resource for each in documents if each.body["kind"] in ("Job", "Workflow")]
    assert documents
    known, is_fragment = Definitions(templates=templates), text.startswith("- ")
    assert [problem for each in runnable for problem in check(each, known, more_args=is_fragment)] == []

    if promised := re.search(r"# Ends (\w+)\.", text):
        monkeypatch.syspath_prepend(ROOT / "examples/checkout")
        [run] = backstay.apply(text)
        assert run.wait().phase == promised[1]


def commands():
    for page in PAGES:
        text = page.read_text()
        scripts = [block.replace("\\\n", " ") for kind, block in FENCE.findall(text) if kind == "sh"]
        for script in scripts:
            for line in script.splitlines():
                yield pytest.param(line, id=f"{page.name}: {line[:40]}")


@pytest.mark.parametrize("line", list(commands()))
def test_a_command_names_only_what_exists(line):
    words = shlex.split(line.split(" > ")[0], comments=True)
    for word in words:
        if word.startswith(("examples/", "charts/", "crds/", "operator/", "worker_image/")):
            assert (ROOT / word).exists()
        if word.startswith("backstay.dev/request="):
            Request.model_validate_json(word.partition("=")[2])
    if words[:1] == ["make"]:
        assert f"\n{words[1]}:" in (ROOT / "Makefile").read_text()
    if words[:1] == ["backstay"]:
        command, rest = program, words[1:]
        while isinstance(command, click.Group):
            command, rest = command.get_command(click.Context(command), rest[0]), rest[1:]
            assert command is not None
        _, unexpected, _ = command.make_parser(click.Context(command)).parse_args(rest)
        assert unexpected == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for link in re.findall(r"\]\(([^)\s]+)\)", FENCE.sub("", page.read_text())):
        if "://" not in link:
            name, _, anchor = link.partition("#")
            target = page.parent / name if name else page
            assert target.exists(), link
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE) if anchor else [""]
            assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings], (
                link
            )


def test_every_page_with_python_has_a_test():
    # tests/testing/test_manual.py runs the page on testing.
    with_python = {page.name for page in PAGES if blocks("python", [page])}
    assert with_python == {"README.md", "client.md", "job-batches.md", "workers.md", "testing.md"}


def defined(*snippets, **names):
    scope = {"__name__": "manual", **names}
    for snippet in snippets:
        exec(snippet, scope)
    return scope


def test_the_handler_in_the_readme(backstay):
    assert backstay.perform(defined(*python_in("README.md"))["reserve"], {"order": 42}) == {"id": "hold-42"}


def test_the_snippets_on_the_client(backstay, monkeypatch, capsys):
    backstay.worker(
        "shop", handlers={"charge": lambda job: job.args["hold"], "score": lambda job: job.args["item"]}
    )
    monkeypatch.setattr(package, "Client", lambda namespace: contextlib.nullcontext(backstay), raising=False)

    defined(*(snippet.replace("1_000_000", "3") for snippet in python_in("docs/client.md")))

    assert capsys.readouterr().out.split() == ["7", "0", "1", "2"]


def test_the_snippets_on_workers(backstay, monkeypatch):
    handlers, typed, registering, connecting = python_in("docs/workers.md")
    payments = mock.Mock(charge=mock.Mock(return_value="p-1"), refund=mock.AsyncMock())
    scope = defined(handlers, payments=payments)
    assert backstay.perform(scope["charge"], {"total": 5}) == {"id": "p-1"}
    backstay.perform(scope["refund"], forward={"args": {}, "output": None, "error": None, "key": "k"})
    payments.refund.assert_awaited_once_with(idempotency_key="k")
    imports = "from dataclasses import dataclass\nfrom datetime import date\nfrom decimal import Decimal"
    bill = defined(imports, "from uuid import UUID", handlers, typed)["bill"]
    assert backstay.perform(bill, {"id": "0" * 32, "total": "9.90"}) == "19.80"

    @handler
    def notify(job): ...

    def parent(job):
        defined("from datetime import timedelta", registering, job=job, notify=notify, recall=notify)

    backstay.worker("shop", handlers={"parent": parent, "notify": notify})
    backstay.enqueue("shop", "parent")
    backstay.drain()
    backstay.assert_enqueued(handler="ship", scheduled_in="1d")

    monkeypatch.setenv("DATABASE_URL", "url")
    database = defined("import functools, os", connecting, psycopg=mock.Mock(connect=lambda url: object()))[
        "database"
    ]
    assert database() is database()


def test_the_chain_on_job_batches(backstay):
    copy_page = mock.Mock(side_effect=["b", "c", None])
    scope = defined(*python_in("docs/job-batches.md"), handler=handler, copy_page=copy_page)
    backstay.worker("shop", handlers={"next_page": scope["next_page"]})
    backstay.enqueue("shop", "next_page", {"cursor": "a"})
    backstay.drain()
    assert copy_page.call_args_list == [mock.call("a"), mock.call("b"), mock.call("c")]


def test_the_metrics_are_those_that_are_listed():
    source = (ROOT / "operator/backstay/runtime/telemetry/metrics.py").read_text()
    listed = set(re.findall(r"`backstay_(\w+)`", (ROOT / "docs/operating.md").read_text()))
    suffixes = {"counter": "_total", "histogram": "_seconds", "  ": ""}
    made = re.findall(r'(counter|histogram|  )\(\s*"([a-z_]+)",\s*"[A-Z]', source)
    assert listed == {name + suffixes[kind] for kind, name in made} | {"leader"}


def test_every_file_that_the_architecture_names_exists():
    named = re.findall(r"[\w/]+\.py", (ROOT / "docs/architecture.md").read_text())
    roots = (ROOT / "operator/backstay", ROOT / "worker_image", ROOT)
    assert len(named) > 50
    assert [name for name in named if not any((root / name).exists() for root in roots)] == []
