import base64

import pytest

from backstay.api import names
from backstay.api.base import Owner
from backstay.api.resources.daemon import Daemon
from backstay.api.resources.task import Task
from backstay.engine.process import Launch, Tag
from backstay.kube.pods import build as pod_build
from backstay.kube.pods.build import ANNOTATION_INPUT, COLLECTOR, FETCHER, INPUT, SECRET_INPUT, Site
from backstay.kube.pods.placement import Placement
from backstay.kube.pods.security import PodSecurity
from backstay.ports import Refused

SITE = Site("worker:1", "https://10.0.0.1:8443", "PEM")
OWNER = Owner(api_version=names.API_VERSION, kind="Job", name="job", uid="uid")
NAMESPACE = Owner(api_version="v1", kind="Namespace", name="shop", uid="shop-uid")
MARKS = {"backstay.dev/tag": "ours"}
HANDLER = {"app": "shop", "handler": "charge"}


def launch(task=None, **fields):
    defaults = {"tag": Tag(job="uid"), "owner": OWNER, "labels": {names.JOB: "job"}}
    return Launch("shop", "pod", task=Task(image="busybox", **task or {}), **defaults | fields)


def build(task=None, restricted=False, annotations=(), one_node=False, **fields):
    labels = {"pod-security.kubernetes.io/enforce": "restricted"} if restricted else {}
    security = PodSecurity.of({"metadata": {"labels": labels, "annotations": dict(annotations)}})
    return pod_build.build(launch(task, **fields), SITE, MARKS, Placement(NAMESPACE, security, one_node))


def containers(pod):
    return {each["name"]: each for each in pod["spec"].get("initContainers", []) + pod["spec"]["containers"]}


def variables(pod):
    return {each["name"]: each.get("value", each.get("valueFrom")) for each in containers(pod)["main"]["env"]}


def holders_of_the_token(pod):
    mounts = {name: [m["name"] for m in c.get("volumeMounts", [])] for name, c in containers(pod).items()}
    return {name for name, volumes in mounts.items() if "backstay-token" in volumes}


def test_a_small_command_needs_no_helper_credential_or_secret():
    pod = build({"command": ["echo", "$(ARG_A)"]}, input="{}")
    assert list(containers(pod)) == ["main"]
    assert containers(pod)["main"]["command"] == ["echo", "$(ARG_A)"]
    assert holders_of_the_token(pod) == set()
    assert pod["spec"]["automountServiceAccountToken"] is False
    assert "securityContext" not in pod["spec"]
    assert pod["metadata"]["annotations"][INPUT] == "{}"
    assert pod_build.build_secret(launch(input="{}"), MARKS) is None


@pytest.mark.parametrize(
    "task", [{"service_account_name": "a"}, {"pod_template": {"spec": {"serviceAccountName": "a"}}}]
)
def test_a_named_service_account_decides_about_its_token(task):
    spec = build(task)["spec"]
    assert spec["serviceAccountName"] == "a"
    assert "automountServiceAccountToken" not in spec


def test_args_are_escaped_and_come_before_the_tasks_variables():
    env = [{"name": "MINE", "value": "$(ARG_A)"}, {"name": "BACKSTAY_OUTPUT", "value": "/elsewhere"}]
    assert list(variables(build({"env": env}, variables={"ARG_A": "pa$$word $(HOME)"})).items()) == [
        ("ARG_A", "pa$$$$word $$(HOME)"),
        ("BACKSTAY_OUTPUT", "/dev/termination-log"),
        ("MINE", "$(ARG_A)"),
    ]


@pytest.mark.parametrize(("secret", "limit"), [(False, ANNOTATION_INPUT), (True, SECRET_INPUT)])
def test_input_is_fetched_past_a_limit_in_bytes(secret, limit):
    fits = "é" * (limit // 2)
    assert FETCHER not in containers(build(input=fits, secret_input=secret))
    pod = build(input=fits + "x", secret_input=secret)
    assert holders_of_the_token(pod) == {FETCHER}
    assert "é" not in str(pod)


def test_secret_input_is_only_in_the_secret():
    fields = {"input": '"hunter2"', "variables": {"ARG_A": "hunter2$"}, "secret_input": True}
    secret = pod_build.build_secret(launch(**fields), MARKS)
    assert "hunter2" not in str(build(**fields))
    assert variables(build(**fields))["ARG_A"]["secretKeyRef"]["name"] == secret["metadata"]["name"]
    assert base64.b64decode(secret["data"]["ARG_A"]) == b"hunter2$"
    assert secret["metadata"]["ownerReferences"] == [OWNER.dump()]


def test_only_the_collector_holds_the_token_and_it_is_hardened():
    pod = build(large_output=True)
    assert holders_of_the_token(pod) == {COLLECTOR}
    assert containers(pod)[COLLECTOR]["command"][-2:] == ["collect", variables(pod)["BACKSTAY_OUTPUT"]]
    assert containers(pod)[COLLECTOR]["securityContext"]["runAsNonRoot"] is True


def test_runners():
    once = build(HANDLER)
    patient = HANDLER | {"pod_template": {"spec": {"terminationGracePeriodSeconds": 300}}}
    pooled = build(patient, tag=Tag(pool="p", slots=4))
    assert " ".join(containers(once)["main"]["command"][3:]) == "run shop --slots 1 --once --grace 25"
    assert " ".join(containers(pooled)["main"]["command"][3:]) == "run shop --slots 4 --grace 295"
    assert holders_of_the_token(once) == {"main"}
    assert variables(once)["BACKSTAY_GATEWAY"] == SITE.gateway


def test_the_workspace():
    pod = build(workspace="claim")
    (mount,), (volume,) = containers(pod)["main"]["volumeMounts"], pod["spec"]["volumes"]
    assert (mount["mountPath"], mount["readOnly"]) == (variables(pod)["BACKSTAY_WORKSPACE"], False)
    assert volume == {"name": mount["name"], "persistentVolumeClaim": {"claimName": "claim"}}


def test_a_template_changes_all_but_what_the_outcome_rests_on():
    template = {
        "metadata": {
            "name": "other",
            "namespace": "other",
            "labels": {names.MANAGED_BY: None, names.JOB: "other", "team": "a"},
            "annotations": {"backstay.dev/tag": "theirs"},
            "ownerReferences": [],
        },
        "spec": {
            "restartPolicy": "Always",
            "containers": [
                {"name": "main", "image": "x", "terminationMessagePolicy": "FallbackToLogsOnError"}
            ],
        },
    }
    pod, plain = build({"pod_template": template}), build()
    assert pod["metadata"] == plain["metadata"] | {"labels": plain["metadata"]["labels"] | {"team": "a"}}
    assert pod["spec"] == plain["spec"] | {"containers": [containers(plain)["main"] | {"image": "x"}]}


def test_restricted_fills_in_beneath_the_template():
    spec = {"securityContext": {"runAsUser": 1000}, "initContainers": [{"name": "setup"}]}
    pod = build({"pod_template": {"spec": spec}}, restricted=True)
    assert pod["spec"]["securityContext"].items() >= {"runAsUser": 1000, "runAsNonRoot": True}.items()
    assert [each["securityContext"]["capabilities"] for each in containers(pod).values()] == [
        {"drop": ["ALL"]}
    ] * 2


@pytest.mark.parametrize(
    ("template", "field"),
    [
        ({"nodeSelector": {}}, "podTemplate.nodeSelector"),
        ({"spec": None}, "podTemplate.spec"),
        ({"spec": {"containers": [{"image": "x"}]}}, "podTemplate.spec.containers"),
        ({"spec": {"initContainers": "x"}}, "podTemplate.spec.initContainers"),
    ],
)
def test_an_ill_shaped_template_is_refused_by_field(template, field):
    with pytest.raises(Refused, match=f"^{field}: "):
        build({"pod_template": template})


POOLED = {"tag": Tag(pool="p"), "owner": None}
SAFE_TO_EVICT, DO_NOT_DISRUPT = (
    "cluster-autoscaler.kubernetes.io/safe-to-evict",
    "karpenter.sh/do-not-disrupt",
)


def eviction_annotations(pod):
    return tuple(pod["metadata"]["annotations"].get(key) for key in (SAFE_TO_EVICT, DO_NOT_DISRUPT))


@pytest.mark.parametrize(
    ("fields", "owner", "annotations"), [({}, OWNER, ("false", "true")), (POOLED, NAMESPACE, ("true", None))]
)
def test_every_pod_has_a_controller_and_autoscalers_may_evict_a_new_pool_pod(fields, owner, annotations):
    pod = build(HANDLER, **fields)
    assert pod["metadata"]["ownerReferences"] == [owner.dump() | {"controller": True}]
    assert eviction_annotations(pod) == annotations
    assert None not in pod["metadata"]["annotations"].values()


def test_a_template_may_let_autoscalers_evict_a_step():
    template = {"metadata": {"annotations": {SAFE_TO_EVICT: "true"}}}
    assert eviction_annotations(build({"pod_template": template})) == ("true", None)


def test_any_user_can_write_the_workspace_unless_the_template_objects():
    assert build(workspace="claim")["spec"]["securityContext"]["fsGroup"] == 65532
    template = {"spec": {"securityContext": {"fsGroup": None}}}
    assert "fsGroup" not in build({"pod_template": template}, workspace="claim")["spec"]["securityContext"]


def test_the_pods_of_a_read_write_once_workspace_share_a_node():
    pod = build(workspace="claim", one_node=True)
    (term,) = pod["spec"]["affinity"]["podAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"]
    selector = term["labelSelector"]["matchLabels"].items()
    assert term["topologyKey"] == "kubernetes.io/hostname"
    assert selector <= pod["metadata"]["labels"].items()
    assert not selector <= build(workspace="another")["metadata"]["labels"].items()
    assert "affinity" not in build(workspace="claim")["spec"]


@pytest.mark.parametrize("restricted", [False, True])
def test_openshift_chooses_the_user_and_the_groups(restricted):
    fields = {"restricted": restricted, "large_output": True, "workspace": "claim"}
    pod = build(annotations={"openshift.io/sa.scc.uid-range": "1000700000/10000"}, **fields)
    for holder in (pod["spec"], *containers(pod).values()):
        assert not holder.get("securityContext", {}).keys() & {"runAsUser", "runAsGroup", "fsGroup"}
    assert containers(pod)[COLLECTOR]["securityContext"]["runAsNonRoot"] is True
    assert containers(build(**fields))[COLLECTOR]["securityContext"]["runAsUser"] == 65532


@pytest.mark.parametrize("text", ["{}", "x" * (ANNOTATION_INPUT + 1)], ids=["small", "fetched"])
def test_the_collectors_image_is_pulled_before_the_command_starts(text):
    pod = build(large_output=True, input=text)
    assert [each["image"] for each in pod["spec"]["initContainers"]] == [SITE.worker_image]
    assert containers(pod)[COLLECTOR]["imagePullPolicy"] == "IfNotPresent"


@pytest.mark.parametrize(
    ("spec", "shared"),
    [
        ({"initContainers": [{"name": "setup"}]}, True),
        ({"initContainers": [{"name": "proxy", "restartPolicy": "Always"}]}, None),
        ({"containers": [{"name": "proxy"}]}, None),
    ],
)
def test_a_command_shares_no_process_namespace_with_a_sidecar(spec, shared):
    pod = build({"command": ["true"], "pod_template": {"spec": spec}})
    assert pod["spec"].get("shareProcessNamespace") is shared


ARTIFACTS = {"command": ["true"], "artifacts": {"put": ["out"], "get": {"in": "a/out"}}}


def test_helpers_move_a_commands_artifacts_and_it_holds_no_token():
    pod = build(ARTIFACTS, large_output=True)
    assert variables(pod)["BACKSTAY_ARTIFACTS"] == "/backstay/artifacts"
    assert holders_of_the_token(pod) == {pod_build.ARTIFACT_GETTER, COLLECTOR}
    assert all(mount["readOnly"] for mount in containers(pod)[COLLECTOR]["volumeMounts"])


@pytest.mark.parametrize(
    ("context", "restricted", "user"),
    [
        ({}, False, 0),
        ({}, True, 65532),
        ({"runAsUser": 1000}, True, 1000),
        ({"runAsNonRoot": True}, False, 65532),
    ],
)
def test_the_collector_is_root_only_where_the_command_may_be(context, restricted, user):
    task = ARTIFACTS | {"podTemplate": {"spec": {"securityContext": context}}}
    given = containers(build(task, restricted, large_output=True))[COLLECTOR]["securityContext"]
    assert (given["runAsUser"], "add" in given["capabilities"]) == (user, user == 0)


@pytest.mark.parametrize("own", [None, {"exec": {"command": ["ping"]}}])
def test_a_daemon_restarts_in_place_and_has_one_readiness_probe(own):
    template = {"spec": {"containers": [{"name": "main", "readinessProbe": own}]}} if own else None
    pod = build({"pod_template": template}, daemon=Daemon(port=80))
    assert pod["spec"]["restartPolicy"] == "Always"
    assert containers(pod)["main"]["readinessProbe"] == (
        own or {"tcpSocket": {"port": 80}, "periodSeconds": 1}
    )
