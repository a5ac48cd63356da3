"""The Store, the watches and the Launcher on the real cluster. The last two have the operator's rights.

The launcher here has a key of its own, so the installed operator takes no notice of its pods.
"""

import asyncio
import json
import os
import secrets
import ssl
from contextlib import AsyncExitStack, aclosing
from dataclasses import replace
from datetime import UTC, datetime

import pytest

from backstay.api import kinds
from backstay.api.resources.status import Reason
from backstay.api.resources.task import Task
from backstay.engine.process import Launch, Tag
from backstay.kube.apiserver import credentials
from backstay.kube.apiserver.http import reach
from backstay.kube.apiserver.store import KubeStore
from backstay.kube.connect import connect
from backstay.kube.pods.build import AUDIENCE, Site
from backstay.kube.pods.launcher import PodLauncher
from backstay.kube.pods.logs import KubeLogs
from backstay.kube.pods.signing import Signer
from backstay.kube.process import certificates
from backstay.ports import Change, Listing, NotFound, Refused, Unavailable
from e2e.harness.api import path
from e2e.harness.operator import NAMESPACE, RELEASE
from e2e.harness.waiting import eventually
from tests.contract.store import StoreContract, body, config, names, template, write_status
from tests.kube.scripted import watching_with_kopf

PATIENCE = 120
QUICK = {"spec": {"terminationGracePeriodSeconds": 1}}
AWKWARD = "pa$$word $(HOME) $ \\ \"'`\n é 𝄞 "


@pytest.fixture
def run():
    with asyncio.Runner() as runner:
        yield runner.run


@pytest.fixture
def enter(run):
    """Enters an async context manager for the length of the test."""
    stack = AsyncExitStack()
    yield lambda manager: run(stack.enter_async_context(manager))
    run(stack.aclose())


@pytest.fixture
def store(enter):
    return enter(connect()).store


@pytest.fixture
def server(api, enter):
    token = issue(api, NAMESPACE, RELEASE)
    # Without the administrator's client certificate, which would win over the token.
    tls = ssl.create_default_context(cadata=api.authority)
    return enter(reach(lambda: replace(credentials.load(), authorization=f"Bearer {token}", tls=tls)))


def issue(api, namespace, account, **spec):
    reply = api.create(f"{path('serviceaccounts', namespace, account)}/token", {"spec": spec})
    return reply["status"]["token"]


async def first(events, wanted):
    async with asyncio.timeout(PATIENCE):
        while not wanted(event := await anext(events)):
            pass
    return event


@pytest.mark.bystander
class TestStore(StoreContract):
    @pytest.fixture
    def run(self, run):
        return run

    def test_an_unknown_field_is_refused(self, run, store, namespace):
        with pytest.raises(Refused, match=r"spec\.imaeg"):
            run(store.create(body(kinds.JOB, namespace, "a", {"spec": {"imaeg": "busybox"}})))

    def test_a_kind_that_is_not_installed(self, run, store, namespace):
        kind = kinds.Kind("Spare", "example.com/v1", "spares")
        for call in (store.get(kind, namespace, "a"), first(store.watch(kind, namespace), bool)):
            with pytest.raises(Refused) as refusal:
                run(call)
            assert refusal.value.cause == "NoSuchKind"

    def test_a_namespace_that_is_going(self, api, run, store, namespace):
        def refusal():
            try:
                run(store.create(config(namespace, None, generateName="late-")))
            except Refused as error:
                return error.cause

        api.delete(path("namespaces", name=namespace))
        assert eventually(refusal, "admission to learn of the deletion") == "Terminating"

    def test_a_name_never_becomes_a_path(self, run, store, namespace):
        for name in ("", "..", "../secrets", "a?watch=true", "kube-root-ca.crt#"):
            assert run(store.get(kinds.CONFIG_MAP, namespace, name)) is None

    def test_bookkeeping_is_left_out(self, kubectl, run, store, namespace):
        kubectl("apply", "-f", "-", input=json.dumps(template(namespace, "a")))
        (listed,) = run(store.list(kinds.TEMPLATE, namespace)).objects
        assert not {"managedFields", "annotations"} & listed["metadata"].keys()

    def test_writing_a_status_leaves_fields_with_their_manager(self, kubectl, run, store, namespace):
        """Server-side apply removes only the fields that it still owns."""
        job = body(kinds.JOB, namespace, "later", {"spec": {"image": "busybox", "delay": "100d"}})
        marked = job | {"metadata": job["metadata"] | {"labels": {"a": "1"}, "annotations": {"b": "2"}}}
        marked["spec"] = job["spec"] | {"priority": 3}
        kubectl("apply", "--server-side", "-f", "-", input=json.dumps(marked))
        assert run(write_status(store, namespace, {"phase": "Scheduled"}))["metadata"]["labels"] == {"a": "1"}
        kubectl("apply", "--server-side", "-f", "-", input=json.dumps(job))
        after = run(store.get(kinds.JOB, namespace, "later"))
        assert after["spec"] == job["spec"]
        assert not {"labels", "annotations"} & after["metadata"].keys()

    def test_a_list_is_whole_across_pages(self, run, store, namespace, monkeypatch):
        monkeypatch.setattr("backstay.kube.apiserver.store._PAGE", 2)
        for name in "abcde":
            run(store.create(template(namespace, name)))
        assert names(run(store.list(kinds.TEMPLATE, namespace))) == list("abcde")

    def test_an_object_too_deep_to_parse_spoils_no_list(self, kubectl, run, store, namespace):
        deep = template(namespace, "deep")
        deep["spec"]["args"] = {"a": "HERE"}
        text = json.dumps(deep).replace('"HERE"', "[" * 3000 + "]" * 3000)
        kubectl("create", "--raw", path("workflowtemplates", namespace), "-f", "-", input=text)
        run(store.create(template(namespace, "plain")))
        assert names(run(store.list(kinds.TEMPLATE, namespace))) == ["deep", "plain"]

    def test_replicas_agree_on_their_keys(self, run, store, namespace):
        async def race():
            return await asyncio.gather(*(certificates.obtain(store, namespace, "gateway") for _ in range(3)))

        assert len(set(run(race()))) == 1


@pytest.mark.bystander
class TestKopf:
    @pytest.fixture
    def watch(self, server, enter, namespace):
        store = enter(watching_with_kopf(server, namespace))
        return lambda *scope: enter(aclosing(store.watch(*scope)))

    def test_it_lists_then_streams_and_writes_nothing(self, run, store, watch, namespace):
        run(store.create(template(namespace, "old")))
        events = watch(kinds.TEMPLATE, namespace)
        listing = run(first(events, bool))
        created = run(store.create(template(namespace, "new")))
        assert names(listing) == ["old"]
        # A listing follows kopf's own, which may come at any time.
        run(first(events, lambda event: event == Change(created) or created in getattr(event, "objects", ())))
        run(store.delete(kinds.TEMPLATE, namespace, "old"))
        gone = run(first(events, lambda event: isinstance(event, Change) or event.objects == [created]))
        assert isinstance(gone, Listing) or (gone.object["metadata"]["name"], gone.deleted) == ("old", True)
        assert run(store.get(kinds.TEMPLATE, namespace, "new")) == created

    @pytest.mark.parametrize("kind", [kinds.SECRET, kinds.Kind("Spare", "example.com/v1", "spares")])
    def test_a_standing_refusal_is_raised(self, run, watch, namespace, kind):
        with pytest.raises(Refused) as refusal:
            run(first(watch(kind, namespace), bool))
        assert refusal.value.cause == "Forbidden"

    def test_watches_outlive_the_api_server(self, run, store, watch, enter, namespace, restart_apiserver):
        run(store.create(template(namespace, "before")))
        both = [watch(kinds.TEMPLATE, namespace), enter(aclosing(store.watch(kinds.TEMPLATE, namespace)))]

        async def until_empty(events):
            await first(
                events, lambda event: not event.objects if isinstance(event, Listing) else event.deleted
            )
            return True

        async def restart_and_delete():
            await asyncio.to_thread(restart_apiserver)
            await store.delete(kinds.TEMPLATE, namespace, "before")

        async def scenario():
            for events in both:
                assert names(await anext(events)) == ["before"]
            return await asyncio.gather(restart_and_delete(), *map(until_empty, both))

        assert run(scenario()) == [None, True, True]


class Pods:
    """A launcher for one namespace, and the last word of its watch on each pod."""

    def __init__(self, run, enter, server, namespace, key=None):
        self.key, self.namespace, self._run = key or secrets.token_bytes(32), namespace, run
        # Nothing listens there, in the pod's own network.
        site = Site(
            os.environ["BACKSTAY_WORKER_IMAGE"],
            "https://127.0.0.1:1",
            certificates.generate().authority.decode(),
        )
        self.launcher = PodLauncher(server, KubeStore(server), site, Signer(self.key), [namespace])
        self._batches = enter(aclosing(self.launcher.watch()))
        self.seen = {process.name: process for process in run(first(self._batches, lambda _: True))}

    def launch(self, script, name="a", task=None, **fields):
        defaults = {"image": os.environ["BACKSTAY_SHELL_IMAGE"], "pod_template": QUICK}
        task = Task(**defaults | {"command": ["sh", "-c", script]} | (task or {}))
        return Launch(self.namespace, name, task=task, **{"tag": Tag(job="uid", queue="default")} | fields)

    def start(self, *args, **fields):
        return self._run(self.launcher.start(self.launch(*args, **fields)))

    def until(self, wanted=lambda process: process.state == "Ended", name="a"):
        def reached(batch):
            self.seen |= {process.name: process for process in batch}
            return name in self.seen and wanted(self.seen[name])

        if not reached([]):
            self._run(first(self._batches, reached))
        return self.seen[name]


def with_spec(**spec):
    return {"pod_template": {"spec": QUICK["spec"] | spec}}


def sidecars(count):
    image = os.environ["BACKSTAY_SHELL_IMAGE"]
    return [{"name": f"side-{n}", "image": image, "command": ["sleep", "600"]} for n in range(count)]


@pytest.fixture
def pods(run, enter, server, namespace):
    return Pods(run, enter, server, namespace)


class TestLauncher:
    def test_a_command_runs_as_its_image_says_and_is_removed(self, run, server, pods, namespace):
        before = datetime.now(UTC)
        script = 'echo one; echo two; ls /var/run/secrets 2>&-; id -u > "$BACKSTAY_OUTPUT"; exit 3'
        assert pods.start(script).state == "Pending"
        ended = pods.until()
        assert (ended.exit_code, ended.output, ended.reason) == (3, b"0\n", None)
        assert before <= ended.started_at <= datetime.now(UTC)
        assert run(pods.launcher.log_tail(namespace, "a")) == "one\ntwo\n"

        async def lines():
            return [line async for line in KubeLogs(server).read_log(namespace, "a", follow=True)]

        assert run(lines()) == ["one", "two"]
        run(pods.launcher.stop(namespace, "a"))
        assert pods.until(lambda process: process.gone).exit_code == 3
        assert run(pods.launcher.find(namespace, "a")) is None
        with pytest.raises(NotFound):
            run(lines())

    @pytest.mark.parametrize("secret", [False, True])
    def test_input_arrives_exactly_under_restricted(
        self, api, run, enter, server, restricted_namespace, secret
    ):
        pods = Pods(run, enter, server, restricted_namespace)
        script = '{ cat "$BACKSTAY_INPUT"; printf "|%s|%s" "$ARG_X" "$0"; } > "$BACKSTAY_OUTPUT"'
        task = {"command": ["sh", "-c", script, "$(ARG_X)"]}
        pods.start("", task=task, input=AWKWARD, variables={"ARG_X": AWKWARD}, secret_input=secret)
        assert pods.until().output.decode() == "|".join([AWKWARD] * 3)
        pod = api.get(path("pods", restricted_namespace, "a"))
        assert ("word" in json.dumps([pod["metadata"], pod["spec"]])) is not secret
        assert len(api.list(path("secrets", restricted_namespace))) == secret
        run(pods.launcher.stop(restricted_namespace, "a"))
        api.wait_for_list(path("secrets", restricted_namespace), lambda found: not found)

    def test_a_namespace_that_has_just_become_restricted(self, api, pods, namespace):
        pods.start("true", name="before")
        labels = {"pod-security.kubernetes.io/enforce": "restricted"}
        api.patch(path("namespaces", name=namespace), {"metadata": {"labels": labels}})
        pods.start("true")
        assert pods.until().exit_code == 0

    @pytest.mark.parametrize(("others", "limit"), [(0, 4096), (3, 3072)])
    def test_an_output_is_whole_or_known_to_be_cut(self, pods, others, limit):
        for size in (limit - 1, limit + 1):
            script = f'head -c {size} /dev/zero | tr "\\0" x > "$BACKSTAY_OUTPUT"'
            pods.start(script, name=f"p{size}", task=with_spec(containers=sidecars(others)))
        under, over = (pods.until(name=f"p{size}") for size in (limit - 1, limit + 1))
        assert (under.output, under.output_cut_at) == (b"x" * (limit - 1), None)
        assert (len(over.output), over.output_cut_at) == (limit, limit)
        assert under.lingering is bool(others)

    def test_a_large_output_awaits_its_collector(self, run, enter, server, restricted_namespace):
        pods = Pods(run, enter, server, restricted_namespace)
        pods.start('echo hidden > "$BACKSTAY_OUTPUT" && ! ls /backstay/token', large_output=True)
        ended = pods.until()
        assert (ended.exit_code, ended.output, ended.collecting) == (0, b"", True)

    @pytest.mark.parametrize(
        ("task", "state", "reason", "words"),
        [
            ({"resources": {"requests": {"cpu": 4000}}}, "Pending", Reason.UNSCHEDULABLE, "Insufficient cpu"),
            ({"image": "127.0.0.1:1/missing:1"}, "Pending", Reason.IMAGE_UNAVAILABLE, "missing:1"),
            (
                {"env_from": [{"secretRef": {"name": "absent"}}]},
                "Pending",
                Reason.POD_MISCONFIGURED,
                "absent",
            ),
            ({"command": ["no-such-program"]}, "Ended", Reason.POD_MISCONFIGURED, "no-such-program"),
        ],
    )
    def test_why_a_pod_does_not_start(self, pods, task, state, reason, words):
        pods.start("true", task=task)
        # A busy kubelet may first speak of its own caches, and its Event may come before the status.
        process = pods.until(lambda found: found.reason and found.state == state and words in found.message)
        assert (process.reason, process.started_at) == (reason, None)

    def test_a_failed_init_container_ends_it(self, pods):
        pods.start("true", task=with_spec(initContainers=[sidecars(1)[0] | {"command": ["false"]}]))
        ended = pods.until()
        assert (ended.reason, ended.started_at, ended.exit_code) == (Reason.POD_MISCONFIGURED, None, None)

    def test_running_out_of_memory(self, pods):
        pods.start("sleep 1; exec tail /dev/zero", task={"resources": {"limits": {"memory": "32Mi"}}})
        assert pods.until().reason == Reason.OOM_KILLED

    def test_an_eviction_is_no_success(self, api, pods, namespace):
        pods.start("trap 'exit 0' TERM; sleep 600 & wait")
        pods.until(lambda process: process.state == "Running")
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": "a"}}
        api.create(f"{path('pods', namespace, 'a')}/eviction", eviction)
        last = pods.until(lambda process: process.gone)
        assert (last.reason, last.deleted_by is not None) == (Reason.EVICTED, True)

    def test_a_full_quota_refuses_a_new_pod_but_not_a_repeat(self, api, pods, namespace):
        api.create(
            path("resourcequotas", namespace), {"metadata": {"name": "q"}, "spec": {"hard": {"pods": "1"}}}
        )
        api.wait_for(path("resourcequotas", namespace, "q"), lambda quota: quota["status"]["used"])
        assert pods.start("sleep 600").created_at == pods.start("sleep 600").created_at
        with pytest.raises(Refused) as refusal:
            pods.start("true", name="b", input="{}", secret_input=True)
        assert refusal.value.cause == "Quota"
        assert api.list(path("secrets", namespace)) == []

    def test_a_fenced_launcher_writes_nothing(self, api, run, enter, server, namespace):
        with pytest.raises(Unavailable, match="leader"):
            Pods(run, enter, server.fenced(lambda: 0), namespace).start("true")
        assert api.list(path("pods", namespace)) == []


@pytest.mark.bystander
class TestIdentity:
    @pytest.fixture
    def original(self, api, pods, namespace):
        """A pool's pod that no node will take."""
        task = {"command": None, "app": "os", **with_spec(nodeSelector={"example.com/none": "x"})}
        pods.start("", task=task, tag=Tag(pool="p", slots=4))
        return api.get(path("pods", namespace, "a"))

    def token(self, api, pod, audience=AUDIENCE):
        metadata = pod["metadata"]
        bound = {"apiVersion": "v1", "kind": "Pod", "name": metadata["name"], "uid": metadata["uid"]}
        return issue(api, metadata["namespace"], "default", audiences=[audience], boundObjectRef=bound)

    def copy(self, api, pod, name):
        metadata = {key: pod["metadata"][key] for key in ("labels", "annotations")} | {"name": name}
        return api.create(
            path("pods", pod["metadata"]["namespace"]), {"metadata": metadata, "spec": pod["spec"]}
        )

    def test_only_a_gateway_token_of_a_live_pod_of_ours(self, api, run, pods, namespace, original):
        token = self.token(api, original)
        assert run(pods.launcher.identify(token)) == (namespace, "a")
        for other in (
            "",
            token[:-8] + "A" * 8,
            self.token(api, original, "example.com/other"),
            issue(api, namespace, "default", audiences=[AUDIENCE]),
            self.token(api, self.copy(api, original, "b")),
        ):
            assert run(pods.launcher.identify(other)) is None
        run(pods.launcher.stop(namespace, "a"))
        pods.until(lambda process: process.gone)
        assert run(pods.launcher.identify(token)) is None
        assert "b" not in pods.seen

    def test_a_restart_keeps_ours_and_refuses_a_copy_under_its_name(
        self, api, run, enter, server, pods, namespace, original
    ):
        restarted = Pods(run, enter, server, namespace, pods.key)
        assert restarted.seen["a"].tag == Tag(pool="p", slots=4)
        assert run(restarted.launcher.identify(self.token(api, original))) == (namespace, "a")
        api.delete(path("pods", namespace, "a"))
        api.wait_until_gone(path("pods", namespace, "a"))
        token = self.token(api, self.copy(api, original, "a"))

        again = Pods(run, enter, server, namespace, pods.key)
        assert again.seen == {}
        assert run(again.launcher.identify(token)) is None
        with pytest.raises(Refused, match="taken"):
            again.start("", task={"command": None, "app": "os"}, tag=Tag(pool="p", slots=4))

    def test_a_namespace_that_is_not_served(self, api, run, enter, server, make_namespace, pods, original):
        elsewhere = Pods(run, enter, server, make_namespace(), pods.key)
        assert elsewhere.seen == {}
        assert run(elsewhere.launcher.identify(self.token(api, original))) is None


@pytest.mark.idles
def test_helpers_reach_the_leader_past_a_standby(api, operator, restricted_namespace):
    """Half of the connections through the Service go to the standby, which refuses them."""
    operator.start(replicas=2)
    text = "x" * 200_000
    spec = {
        "image": os.environ["BACKSTAY_SHELL_IMAGE"],
        "command": ["sh", "-c", 'cp "$BACKSTAY_INPUT" "$BACKSTAY_OUTPUT"'],
        "args": {"text": text},
        "output": {"large": True},
    }
    for name in "abc":
        api.create(
            path("jobs", restricted_namespace), body(kinds.JOB, restricted_namespace, name, {"spec": spec})
        )
    for name in "abc":
        job = api.wait_for(
            path("jobs", restricted_namespace, name), lambda job: job["status"]["finishedAt"], PATIENCE
        )
        assert job["status"]["phase"] == "Completed"
    outputs = api.list(path("configmaps", restricted_namespace), labelSelector="backstay.dev/value")
    assert sum(text in output.get("data", {}).get("value", "") for output in outputs) >= 3
