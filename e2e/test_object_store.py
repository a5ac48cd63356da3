"""The chart's `objectStore`, against a real S3 server."""

import os
import sys

import pytest

from backstay import Deleted
from backstay.api import limits
from e2e.cluster import release
from e2e.cluster.host import ClusterError
from e2e.cluster.provider import current_provider
from e2e.harness import s3
from e2e.harness.api import path
from e2e.harness.namespaces import RESTRICTED
from e2e.harness.operator import NAMESPACE
from e2e.harness.programs import Program
from e2e.harness.stage import ONCE, QUICK, container, shell
from e2e.harness.waiting import PATIENCE, eventually
from e2e.test_platform import self_signed
from tests.apps import git_server

backstay = Program(sys.executable, "-m", "backstay")
# Two upgrades of the chart count against the test. One that is cut off leaves the release locked.
pytestmark = pytest.mark.timeout(900)
IN_FOLDER = 'cd "$BACKSTAY_ARTIFACTS" && '


@pytest.fixture(scope="module")
def server(api, module_operator):
    provider = current_provider()
    try:
        server = s3.S3Server(provider)
    except ClusterError as error:
        if provider.name != "kind":
            raise
        pytest.skip(str(error))
    secrets = path("secrets", NAMESPACE)
    if not api.find(f"{secrets}/s3"):
        api.create(secrets, {"metadata": {"name": "s3"}, "stringData": s3.CREDENTIALS})
    with server:
        try:
            store = {"url": s3.URL, "credentialsSecret": "s3", "options": server.options}
            release.reconfigure(objectStore=store)
            module_operator.wait_for_rollout()
            yield server
        finally:
            release.reconfigure()


def files(name, script, *deps, **artifacts):
    return {"name": name, "deps": [*deps], **shell(IN_FOLDER + script), "artifacts": artifacts}


def start_git_server(stage):
    """Returns its URL. The Secret `git` has its password and its authority."""
    api, host, labels = stage.api, f"git.{stage.namespace}.svc", {"app": "git"}
    certificate, key = self_signed(host)
    server = container(
        "main",
        *("python3", "-m", "git_server"),
        image=os.environ["BACKSTAY_TEST_IMAGE"],
        env=[{"name": "TLS_PEM", "value": (certificate + key).decode()}],
        readinessProbe={"tcpSocket": {"port": git_server.PORT}, "periodSeconds": 1},
    )
    pod = {"metadata": {"name": "git", "labels": labels}, "spec": {"containers": [server], **QUICK}}
    api.create(stage.path("pods"), pod)
    service = {"selector": labels, "ports": [{"port": 443, "targetPort": git_server.PORT}]}
    api.create(stage.path("services"), {"metadata": {"name": "git"}, "spec": service})
    data = {"username": git_server.USERNAME, "password": git_server.PASSWORD, "ca.crt": certificate.decode()}
    api.create(stage.path("secrets"), {"metadata": {"name": "git"}, "stringData": data})
    return f"https://{host}"


def run_with_every_source(stage, url):
    """A command checks out a repository and publishes, and a pooled handler gets each kind of source."""
    stage.api.wait_for(
        stage.path("pods", "git"), lambda pod: pod["status"]["containerStatuses"][0]["ready"], PATIENCE
    )
    git = {"repo": f"{url}/private.git", "secret": "git"}
    build = files(
        "build",
        "mkdir -p site/docs && src/build > site/docs/log && git -C src log --format=%s > version"
        " && touch src/.git/mine && ! env | grep -i 'e[c]ret;' && test -z \"$(git -C src status -s)\"",
        git={"src": git | {"revision": "${args.revision}"}},
        put=["site", "version", "src"],
        publish={"site": "store://shared/${args.revision}/site", "version": "store://shared/version"},
    )
    # As root, which is not the user that made the checkout.
    as_root = {"spec": {"securityContext": {"runAsUser": 0}}}
    trust = {
        "env": [{"name": "SSL_CERT_FILE", "value": "/git/ca.crt"}],
        "volumeMounts": [{"name": "git", "mountPath": "/git"}],
    }
    trusting = {
        "containers": [{"name": "main", **trust}],
        "volumes": [{"name": "git", "secret": {"secretName": "git"}}],
    }
    sources = {
        "folder": "store://shared/v1/site",
        "file": "store://shared/version",
        "part": "build/site:docs/log",
        "https": f"{url}/note",
        "no-object": "store://shared/none",
        "no-page": f"{url}/none",
    }
    read = {
        "name": "read",
        "deps": ["build"],
        "worker": "pool",
        "handler": "files",
        "podTemplate": {"spec": trusting},
        "artifacts": {
            "get": sources,
            "optional": ["no-object", "no-page"],
            "text": {"text": "$(HOME)"},
            "git": {"src": git},
        },
    }
    again = files("again", "git -C passed fsck", "build", get={"passed": "build/src"})
    with_git = {"image": os.environ["BACKSTAY_TEST_IMAGE"], "podTemplate": as_root}
    return stage.run("sources", build | with_git, again | with_git, read, args={"revision": "v1"})


def status_through_proxy(kubectl, key, user):
    """What a user of the cluster who has no key is told."""
    proxy = f"/api/v1/namespaces/{NAMESPACE}/services/https:backstay:store/proxy/v1/list?key={key}"
    return kubectl("get", "--raw", proxy, f"--as={user}", check=False).stderr


def test_files_and_large_outputs_pass_through_the_store_and_wait_for_it(
    server, make_stage, kubectl, tmp_path
):
    stage, restricted = make_stage(), make_stage(RESTRICTED)
    git_url = start_git_server(stage)
    handler = {"worker": "pool", "handler": "files", "deps": ["make"]}
    undo = {"handler": "files", "artifacts": {"get": {"mine": "copy/out"}}}
    run = stage.run(
        "nightly",
        files(
            "make",
            "umask 077 && mkdir -p d/sub && echo one > d/sub/f && ln -s sub/f d/l && echo made",
            put=["d"],
            keep=["d"],
        ),
        {
            "name": "copy",
            **handler,
            "artifacts": {"get": {"d": "make/d"}, "put": ["out"]},
            "compensate": undo,
        },
        {"name": "large", "worker": "pool", "handler": "files", "args": {"size": limits.VALUE + 1}},
        files(
            "check",
            'echo "read $(cat out)" | tee report && rm out && exit 3',
            *("copy", "large"),
            get={"out": "copy/out"},
            put=["report"],
            always=["report"],
        ),
        retry=ONCE,
    )
    double = files("double", "expr $(cat n) + $(cat n) > m", get={"n": "caller/n"}, put=["m"])
    restricted.create("WorkflowTemplate", "inner", steps=[double])
    crossing = {"get": {"n": "make/n"}, "put": ["m"]}
    confined = restricted.run(
        "confined",
        files("make", "umask 077 && echo 42 > n", put=["n", "none"], optional=["none"]),
        {"name": "sub", "deps": ["make"], "workflow": "inner", "artifacts": crossing},
        files("read", 'cp m "$BACKSTAY_OUTPUT"', "sub", get={"m": "sub/m"}),
    )
    # Only root can read `dist`, so the handler, which is not root, stores `docs`.
    build = 'cd "$BACKSTAY_WORKSPACE" && mkdir docs && echo hi > docs/page && umask 077 && mkdir dist'
    build += " && cp -r docs dist/site"
    shared = stage.run(
        "shared",
        files("build", build, put=["site"], workspace={"site": "dist/site"}),
        {
            "name": "read",
            "deps": ["build"],
            "worker": "solo",
            "handler": "files",
            "artifacts": {"get": {"got": "build/site"}, "put": ["docs"], "workspace": {"docs": "docs"}},
        },
        workspace={"size": "10Mi"},
    )

    def waiting():
        steps = stage.client.get("nightly", outputs=False).steps
        return all(
            name in steps and steps[name].reason == "ObjectStoreUnavailable" for name in ("make", "large")
        )

    eventually(waiting, "the steps to say that the store is away")
    server.connect()
    sources = run_with_every_source(stage, git_url)
    assert stage.finished(run)["phase"] == "Compensated"
    report = stage.client.get("nightly")
    assert [report.steps[name].attempts for name in ("make", "large")] == [1, 1]
    assert report.steps["copy"].output == {"d/l": "one\n", "d/sub/f": "one\n"}
    assert report.steps["copy"].compensation.output == {"mine": "two"}
    assert "read two" in report.steps["check"].errors[-1].detail
    assert len(stage.client.output("nightly", "large")) == limits.VALUE + 1
    assert restricted.output(confined, "read") == 84
    assert stage.output(shared, "read") == {"got/page": "hi\n"}
    backstay("artifacts", "shared/read", "-d", tmp_path, "-n", stage.namespace)
    assert (tmp_path / "read/docs/page").read_text() == "hi\n"
    got = stage.output(sources, "read")
    assert {name: text for name, text in got.items() if not name.startswith("src/")} == {
        "folder/docs/log": "built\n",
        "file": "1\n",
        "part": "built\n",
        "https": "noted",
        "text": "$(HOME)",
    }
    assert got["src/VERSION"] == "2\n"
    assert "ecret;" not in str(stage.list("pods"))
    assert not any(s3.CREDENTIALS["AWS_SECRET_ACCESS_KEY"] in str(pod) for pod in stage.list("pods"))

    assert "make/d" in backstay("artifacts", "nightly", "-n", stage.namespace).stdout
    backstay("artifacts", "nightly/make", "-d", tmp_path, "-n", stage.namespace)
    assert (tmp_path / "make/d/l").read_text() == "one\n"
    assert "the key is not the one" in status_through_proxy(kubectl, stage.namespace, "nobody")

    of_failure, out, kept = stage.client.artifacts("nightly")
    assert b"".join(stage.client.read_artifact(of_failure)) == b"read two\n"
    eventually(lambda: stage.client.history(name="nightly"), "the run to be archived")
    stage.client.delete("nightly")
    again = stage.job("again", {"worker": "pool", "handler": "files"}, artifacts={"get": {"d": kept.url}})
    assert stage.output(again) == {"d/l": "one\n", "d/sub/f": "one\n"}

    def is_gone():
        try:
            return not b"".join(stage.client.read_artifact(out))
        except Deleted:
            return True

    eventually(is_gone, "the run's artifacts to be deleted")

    # The run and its pods are gone, so all of this is from the history.
    listed = backstay(
        "list", "--archived", "--phase=Compensated", "--since=1h", "-oname", "-n", stage.namespace
    )
    assert listed.stdout == f"workflow/nightly@{report.uid[:8]}\n"
    assert "from the history" in backstay("get", listed.stdout.strip(), "-n", stage.namespace).stdout
    printed = {("make", "step", "made"), ("copy", "undo", "reading files"), ("check", "step", "read two")}
    eventually(
        lambda: printed <= {(line.step, line.role, line.text) for line in stage.client.logs("nightly")},
        "the whole logs",
    )
