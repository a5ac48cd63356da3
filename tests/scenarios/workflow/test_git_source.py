"""`artifacts.git`, against a git server on loopback."""

import subprocess
import threading
from contextlib import contextmanager

import pytest

from backstay import Invalid
from backstay_worker import Discard
from tests.apps import git_server
from tests.scenarios.stage import call, only_pooled, step
from tests.worker.test_transfer import self_signed

pytestmark = only_pooled


@contextmanager
def serving(pem, folder):
    with git_server.make_server(("127.0.0.1", 0), pem, folder) as served:
        served.pem, served.url = pem, f"https://127.0.0.1:{served.server_port}"
        threading.Thread(target=served.serve_forever, args=(0.01,), daemon=True).start()
        yield served
        served.shutdown()


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    pem = self_signed(tmp_path_factory.mktemp("tls") / "server.pem")
    with serving(pem, tmp_path_factory.mktemp("repository")) as served:
        yield served


@pytest.fixture(autouse=True)
def _trusted(server, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(server.pem))
    monkeypatch.setenv("no_proxy", "*")


def describe(job):
    """The checkout's version, and the length of its history."""
    source = job.artifacts / "src"
    assert not any(b"$ecret" in each.read_bytes() for each in source.rglob("*") if each.is_file())
    count = subprocess.check_output(["git", "rev-list", "--count", "HEAD"], cwd=source)
    return [int((source / "VERSION").read_text()), int(count)]


def checking_out(stage, args=None, **git):
    stage.script("a", describe)
    return stage.run(step("a", artifacts={"git": {"src": git}}), args=args).steps["a"]


def add_secret(stage, **data):
    stage.backstay.apply(
        {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "git"}, "stringData": data}
    )


def test_each_kind_of_revision_is_checked_out(stage, server):
    first, _, third = server.commits
    stage.script("a", describe)
    git = {"src": {"repo": "${args.repo}", "revision": "${item}"}}
    each = {"items": [None, "v1", "next", first, third[:7]]}
    report = stage.run(
        step("a", forEach=each, artifacts={"git": git}), args={"repo": f"{server.url}/public.git"}
    )
    assert report.steps["a"].output == [[2, 1], [1, 1], [3, 1], [1, 1], [3, 3]]


def test_depth_zero_is_the_whole_history(stage, server):
    assert checking_out(stage, repo=f"{server.url}/public.git", revision="next", depth=0).output == [3, 3]


def test_a_secret_gives_the_password_and_the_authority(stage, server, monkeypatch):
    monkeypatch.delenv("SSL_CERT_FILE")
    credentials = {"username": git_server.USERNAME, "password": f"\ufeff{git_server.PASSWORD}\r\n"}
    add_secret(stage, **credentials, **{"ca.crt": server.pem.read_text()})
    assert checking_out(stage, repo=f"{server.url}/private.git", secret="git").output == [2, 1]
    assert "$ecret" not in str([stage.objects(kind) for kind in ("Job", "Workflow", "ConfigMap")])


def test_a_wrong_password_is_not_repeated(stage, server):
    add_secret(stage, password="mistaken")
    ended = checking_out(stage, repo=f"{server.url}/private.git", secret="git")
    assert (ended.reason, ended.attempts) == ("BadArtifact", 1)
    assert "git:[redacted]" in ended.message


def test_a_redirect_to_another_server_is_not_given_the_password(stage, server, tmp_path):
    add_secret(stage, username=git_server.USERNAME, password=git_server.PASSWORD)
    with serving(server.pem, tmp_path) as other:
        server.moved_to = other.url
        assert checking_out(stage, repo=f"{server.url}/moved.git", secret="git").reason == "BadArtifact"
    assert other.authorizations == {None}


@pytest.mark.parametrize(
    ("name", "git", "attempts", "words"),
    [
        ("busy", {}, 3, "503"),
        ("none", {}, 1, "not found"),
        ("private", {}, 1, "check its repo, revision and secret"),
        ("public", {"revision": "v9"}, 1, "couldn't find remote ref v9"),
        ("public", {"revision": "0000000"}, 1, "check its repo, revision and secret"),
        ("public", {"revision": "${'--quiet'}"}, 1, "artifacts.git.src: '--quiet' is not a revision"),
        ("public", {"repo": "${args.folder}"}, 1, "artifacts.git.src: repo must be an https URL"),
        ("public", {"secret": "absent"}, 1, "there is no Secret 'absent'"),
    ],
)
def test_only_a_passing_fault_is_retried(stage, server, name, git, attempts, words):
    ended = checking_out(stage, {"folder": str(server.folder)}, **{"repo": f"{server.url}/{name}.git"} | git)
    assert (ended.phase, ended.attempts) == ("Discarded", attempts)
    assert words in ended.errors[-1].message


def test_a_sub_flow_and_an_undo_get_a_checkout(stage, server):
    git = {"git": {"src": {"repo": f"{server.url}/public.git", "revision": "${args.tag}"}}}
    stage.script("b", describe)
    stage.script("undo-a", describe)
    stage.script("c", Discard("no"))
    stage.template("inner", step("b", artifacts={"get": {"src": "caller/src"}}), result="${steps.b.output}")
    steps = step("a", undo={"artifacts": git}), call("sub", "inner", "a", artifacts=git), step("c", "sub")
    report = stage.run(*steps, args={"tag": "v1"})
    assert report.steps["sub"].output == report.steps["a"].compensation.output == [1, 1]


@pytest.mark.parametrize(
    ("git", "words"),
    [
        ({"repo": "git@localhost:shop.git"}, "must be an https URL"),
        ({"repo": "https://me:token@127.0.0.1/shop.git"}, "no user name"),
        ({"repo": "${args.repo}", "secret": "git"}, "would choose who gets the secret"),
        ({"repo": "https://127.0.0.1/shop.git", "revision": "main:other"}, "is not a revision"),
    ],
)
def test_mistakes_are_refused(stage, git, words):
    with pytest.raises(Invalid, match=words):
        checking_out(stage, **git)


def test_a_url_is_not_filled_in(stage):
    report = stage.run(step("a", artifacts={"git": {"src": {"repo": "https://127.0.0.1/${args.name}.git"}}}))
    assert "artifacts.git.src.repo: an https URL cannot be filled in" in report.message
