"""The pod for a Launch, and the Secret that holds its input if that is secret. No I/O."""

import base64
from dataclasses import dataclass, field

from backstay.api import limits, names
from backstay.api.base import Object
from backstay.api.pod_merge import overlay
from backstay.api.resources.daemon import Daemon
from backstay.engine.process import Launch
from backstay.engine.task import artifact_rules, programs, runner_settings
from backstay.kube.pods import artifacts, eviction
from backstay.kube.pods.placement import Placement
from backstay.kube.pods.security import PodSecurity
from backstay.ports import Refused
from backstay_worker import wire
from backstay_worker.runner import portable

MAIN = "main"
FETCHER = "backstay-fetch"
COLLECTOR = "backstay-collect"
INSTALLER = "backstay-install"
IMAGE_CHECK = "backstay-pull"
ARTIFACT_GETTER = "backstay-artifacts"
AUDIENCE = f"{names.GROUP}/gateway"
INPUT = f"{names.GROUP}/input"
WORKSPACE = f"{names.GROUP}/workspace"

# The API server allows 256 KiB for all of a pod's annotations, and 1 MiB for a Secret.
ANNOTATION_INPUT = 128 * limits.KIB
SECRET_INPUT = 1000 * limits.KIB

_INPUT_NAME = "input.json"
_INPUT_FILE = f"/backstay/input/{_INPUT_NAME}"
_OUTPUT_FILE = "/backstay/output/output"
_MESSAGE_FILE = "/dev/termination-log"
_RUNNER = ("python3", "-m", "backstay_worker")
_GRACE_SECONDS = 30
_POOL_GRACE_SECONDS = 600
"""For a pool's attempts that have a timeout. It is as long as the cluster autoscaler waits by default."""
_REPORT_SECONDS = 5
"""The end of the grace period, in which a runner reports the attempts that it had to stop."""

# In memory, since an input or an output may be secret.
_SCRATCH = {"emptyDir": {"medium": "Memory", "sizeLimit": "64Mi"}}
_DISK: Object = {"emptyDir": {}}
_TOKEN = {"projected": {"sources": [{"serviceAccountToken": {"audience": AUDIENCE, "path": "token"}}]}}


@dataclass(frozen=True, slots=True)
class Site:
    """The installation's settings that go into each pod."""

    worker_image: str
    gateway: str
    authority: str
    """The PEM text of the certificate that signed the gateway's."""
    service: str = ""
    """The DNS name of the gateway's Service, which a pod looks up when `gateway` does not answer."""
    operator_image: str = ""
    """Runs the `http` and `resource` programs."""


@dataclass(slots=True)
class _Parts:
    """The pieces of a pod before they are assembled. Each feature adds what it needs."""

    main: Object
    security: PodSecurity
    env: list[Object] = field(default_factory=list)
    mounts: list[Object] = field(default_factory=list)
    volumes: dict[str, Object] = field(default_factory=dict)
    init_containers: list[Object] = field(default_factory=list)
    sidecars: list[Object] = field(default_factory=list)
    annotations: dict[str, str] = field(default_factory=dict)
    labels: dict[str, str] = field(default_factory=dict)
    spec: Object = field(default_factory=dict)

    def mount(self, name: str, source: Object, *, writable: bool = False) -> Object:
        self.volumes[f"backstay-{name}"] = source
        return {"name": f"backstay-{name}", "mountPath": f"/backstay/{name}", "readOnly": not writable}


def build(launch: Launch, site: Site, marks: dict[str, str], placement: Placement) -> Object:
    """Raises Refused if the pod template is malformed."""
    task = launch.task
    _check_template(task.pod_template or {})
    main = {"name": MAIN, "image": task.image, "envFrom": task.env_from, "resources": task.resources}
    parts = _Parts(main, placement.security)
    if launch.tag.pool or task.handler:
        _add_runner(parts, launch, site)
    else:
        parts.main["command"] = task.command
        _add_variables(parts, launch)
        _add_input(parts, launch, site)
        _add_artifacts(parts, launch, site)
        _add_output(parts, launch, site)
    if launch.workspace:
        has_artifacts = bool(task.artifacts and task.artifacts.workspace)
        _add_workspace(parts, launch.workspace, one_node=placement.one_node, has_artifacts=has_artifacts)

    pod = overlay(_assemble(parts, launch), task.pod_template or {})
    if launch.daemon:
        pod = _with_readiness_probe(pod, launch.daemon)
    if not pod["spec"].keys() & {"serviceAccountName", "serviceAccount"}:
        pod["spec"].setdefault("automountServiceAccountToken", False)
    # As process 1, a command that does not trap SIGTERM would ignore it, and outlive a timeout or a cancel
    # by the whole grace period. But sharing would show it a sidecar's processes and files.
    if (
        task.command
        and not launch.tag.pool
        and not _has_sidecars(pod["spec"])
        and not pod["spec"].get("hostPID")
    ):
        pod["spec"].setdefault("shareProcessNamespace", True)
    pod["spec"] = placement.security.complete(pod["spec"])
    if artifact_rules.puts(task) and not task.handler:
        containers = {each["name"]: each for each in pod["spec"]["containers"]}
        artifacts.let_read_files_of(containers[MAIN], containers[COLLECTOR], pod["spec"])
    metadata = _metadata(launch, launch.name, parts.annotations | eviction.initial(launch) | marks)
    metadata["labels"] |= parts.labels
    # `kubectl drain` refuses to evict a pod that has no controller.
    metadata["ownerReferences"] = [(launch.owner or placement.namespace).dump() | {"controller": True}]
    # A pod template cannot change these fields, since reading the attempt's result depends on them.
    main = {
        "name": MAIN,
        "terminationMessagePath": _MESSAGE_FILE,
        "terminationMessagePolicy": "File",
        "restartPolicy": None,
        "restartPolicyRules": None,
    }
    fixed = {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": metadata,
        "spec": {"restartPolicy": "Always" if launch.daemon else "Never", "containers": [main]},
    }
    return overlay(pod, fixed)


def build_secret(launch: Launch, marks: dict[str, str]) -> Object | None:
    """The Secret that the pod refers to, if there is one."""
    if not launch.secret_input:
        return None
    data = dict(launch.variables)
    if launch.input is not None and _fits_secret(launch):
        data[_INPUT_NAME] = launch.input
    return {
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": _metadata(launch, _secret_name(launch), marks),
        "immutable": True,
        "data": {key: base64.b64encode(_bytes(value)).decode() for key, value in data.items()},
    }


def _metadata(launch: Launch, name: str, annotations: Object) -> Object:
    return {
        "name": name,
        "namespace": launch.namespace,
        "labels": launch.labels | {names.MANAGED_BY: names.MANAGER},
        "annotations": annotations,
        "ownerReferences": [launch.owner.dump()] if launch.owner else [],
    }


def _assemble(parts: _Parts, launch: Launch) -> Object:
    # Backstay's variables come first, so that the task's own variables can refer to them.
    taken = {variable["name"] for variable in parts.env}
    env = parts.env + [variable for variable in launch.task.env or () if variable["name"] not in taken]
    spec = {
        "containers": [_present(parts.main | {"env": env, "volumeMounts": parts.mounts}), *parts.sidecars],
        "initContainers": parts.init_containers,
        "volumes": [{"name": name, **source} for name, source in parts.volumes.items()],
        "serviceAccountName": launch.task.service_account_name,
    }
    return {
        "metadata": {"annotations": {"kubectl.kubernetes.io/default-container": MAIN}},
        "spec": _present(spec) | parts.spec | {"enableServiceLinks": False},
    }


def _add_runner(parts: _Parts, launch: Launch, site: Site) -> None:
    pool = launch.task.pool
    runner = _bring_runner(parts, site, pool.port) if pool and pool.port else _RUNNER
    grace = (launch.task.pod_template or {}).get("spec", {}).get("terminationGracePeriodSeconds")
    if launch.tag.pool and grace is None:
        parts.spec["terminationGracePeriodSeconds"] = _POOL_GRACE_SECONDS
        longest = _POOL_GRACE_SECONDS - _REPORT_SECONDS
        parts.env.append({"name": wire.LONGEST_GRACE_ENV, "value": str(longest)})
    grace = grace if isinstance(grace, int) else _GRACE_SECONDS
    parts.main["command"] = [
        *runner,
        *runner_settings.arguments(launch, "--grace", str(max(grace - _REPORT_SECONDS, 0))),
    ]
    parts.env += _gateway_variables(site)
    parts.env += [{"name": name, "value": value} for name, value in runner_settings.variables(launch).items()]
    if programs.is_provided(launch.task.app):
        parts.main["image"] = site.operator_image
        parts.env.append({"name": names.CONTEXT_VARIABLE, "value": ""})
    parts.mounts.append(parts.mount("token", _TOKEN))


def _bring_runner(parts: _Parts, site: Site, port: int) -> tuple[str, ...]:
    """A server's image need not have Python, so an init container copies one in. Returns its command."""
    mount = parts.mount("runner", {"emptyDir": {}}, writable=True)
    installer = _container(parts, site, INSTALLER, [*_RUNNER, "install", mount["mountPath"]])
    parts.init_containers.append(installer | {"volumeMounts": [mount]})
    parts.mounts.append(mount | {"readOnly": True})
    parts.env.append({"name": wire.PORT_ENV, "value": str(port)})
    return (*portable.command(mount["mountPath"]), *_RUNNER[1:])


def _add_variables(parts: _Parts, launch: Launch) -> None:
    for name, value in launch.variables.items():
        if launch.secret_input:
            source = {"secretKeyRef": {"name": _secret_name(launch), "key": name}}
            parts.env.append({"name": name, "valueFrom": source})
        else:
            # The kubelet expands `$(NAME)` in a value, and turns `$$` into `$`.
            parts.env.append({"name": name, "value": value.replace("$", "$$")})


def _add_input(parts: _Parts, launch: Launch, site: Site) -> None:
    if launch.input is None:
        return
    source: Object
    if launch.secret_input and _fits_secret(launch):
        key = {"key": _INPUT_NAME, "path": _INPUT_NAME}
        source = {"secret": {"secretName": _secret_name(launch), "items": [key]}}
    elif not launch.secret_input and len(_bytes(launch.input)) <= ANNOTATION_INPUT:
        parts.annotations[INPUT] = launch.input
        item = {"path": _INPUT_NAME, "fieldRef": {"fieldPath": f"metadata.annotations['{INPUT}']"}}
        source = {"downwardAPI": {"items": [item]}}
    else:
        source = _SCRATCH
        mount = parts.mount("input", source, writable=True)
        parts.init_containers.append(_helper(parts, site, FETCHER, ["fetch", _INPUT_FILE], mount))
    parts.mounts.append(parts.mount("input", source))
    parts.env.append({"name": "BACKSTAY_INPUT", "value": _INPUT_FILE})


def _add_artifacts(parts: _Parts, launch: Launch, site: Site) -> None:
    if not launch.task.artifacts:
        return
    parts.mounts.append(mount := parts.mount("artifacts", _DISK, writable=True))
    parts.env.append({"name": wire.ARTIFACTS_ENV, "value": artifacts.FOLDER})
    parts.env += artifacts.trust_checkouts(launch.task)
    if artifact_rules.reads(launch.task):
        getter = _helper(parts, site, ARTIFACT_GETTER, ["get-artifacts", artifacts.FOLDER], mount)
        parts.init_containers.append(getter | {"resources": artifacts.RESOURCES})


def _add_output(parts: _Parts, launch: Launch, site: Site) -> None:
    if launch.large_output:
        parts.mounts.append(parts.mount("output", _SCRATCH, writable=True))
        mount = parts.mount("output", _SCRATCH)
        collector = _helper(parts, site, COLLECTOR, ["collect", _OUTPUT_FILE], mount)
        if artifact_rules.puts(launch.task):
            collector["command"] += ["--artifacts", artifacts.FOLDER]
            collector["volumeMounts"].append(parts.mount("artifacts", _DISK))
            collector["resources"] = artifacts.RESOURCES
        # The command must not run if its output cannot be collected. The kubelet starts `main` even when
        # it cannot pull another container's image, so an init container pulls that image first.
        parts.sidecars.append(collector | {"imagePullPolicy": "IfNotPresent"})
        if not parts.init_containers:
            parts.init_containers.append(
                _container(parts, site, IMAGE_CHECK, ["python3", "-S", "-c", "pass"])
            )
    file = _OUTPUT_FILE if launch.large_output else _MESSAGE_FILE
    parts.env.append({"name": "BACKSTAY_OUTPUT", "value": file})


def _with_readiness_probe(pod: Object, daemon: Daemon) -> Object:
    """A probe has one kind of check, so a pod template's own is not merged with this one."""
    if any(each["name"] == MAIN and "readinessProbe" in each for each in pod["spec"]["containers"]):
        return pod
    port = {"port": daemon.port}
    check = {"httpGet": {**port, "path": daemon.path}} if daemon.path else {"tcpSocket": port}
    main = {"name": MAIN, "readinessProbe": {**check, "periodSeconds": 1}}
    return overlay(pod, {"spec": {"containers": [main]}})


def _add_workspace(parts: _Parts, claim: str, *, one_node: bool, has_artifacts: bool) -> None:
    mount = parts.mount("workspace", {"persistentVolumeClaim": {"claimName": claim}}, writable=True)
    parts.mounts.append(mount)
    parts.env.append(variable := {"name": wire.WORKSPACE_ENV, "value": mount["mountPath"]})
    for collector in parts.sidecars if has_artifacts else ():
        collector["volumeMounts"].append(mount | {"readOnly": True})
        collector["env"].append(variable)
    parts.spec["securityContext"] = parts.security.for_workspace()
    parts.labels[WORKSPACE] = claim
    if one_node:
        # The scheduler does not know that a cloud disk attaches to one node. The first pod matches its
        # own affinity, so it may go anywhere, and the others follow it.
        term = {"labelSelector": {"matchLabels": {WORKSPACE: claim}}, "topologyKey": "kubernetes.io/hostname"}
        parts.spec["affinity"] = {"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}


def _helper(parts: _Parts, site: Site, name: str, arguments: list[str], mount: Object) -> Object:
    """A container that calls the gateway."""
    access = {"env": _gateway_variables(site), "volumeMounts": [mount, parts.mount("token", _TOKEN)]}
    return _container(parts, site, name, [*_RUNNER, *arguments]) | access


def _container(parts: _Parts, site: Site, name: str, command: list[str]) -> Object:
    return {
        "name": name,
        "image": site.worker_image,
        "command": command,
        # A namespace with a quota refuses a container that has no requests and limits.
        "resources": {
            "requests": {"cpu": "10m", "memory": "32Mi"},
            "limits": {"cpu": "500m", "memory": "128Mi"},
        },
        "securityContext": parts.security.for_helper(),
        "terminationMessagePolicy": "FallbackToLogsOnError",
    }


def _gateway_variables(site: Site) -> list[Object]:
    return [
        {"name": wire.GATEWAY_ENV, "value": site.gateway},
        {"name": wire.GATEWAY_SERVICE_ENV, "value": site.service},
        {"name": wire.GATEWAY_CA_ENV, "value": site.authority},
        {"name": wire.TOKEN_FILE_ENV, "value": "/backstay/token/token"},
    ]


def _has_sidecars(spec: Object) -> bool:
    """A native sidecar is an init container with a restartPolicy."""
    return len(spec["containers"]) > 1 or any(
        "restartPolicy" in each for each in spec.get("initContainers", ())
    )


def _check_template(template: Object) -> None:
    """Check only the structure that this module relies on. The API server validates the rest."""
    for key, value in template.items():
        if key not in ("metadata", "spec") or not isinstance(value, dict):
            raise Refused("Invalid", f"podTemplate.{key:.60}: a template has two mappings, metadata and spec")
    for group in ("containers", "initContainers"):
        containers = template.get("spec", {}).get(group, [])
        if not isinstance(containers, list) or not all(
            isinstance(container, dict) and isinstance(container.get("name"), str) for container in containers
        ):
            cure = f"list containers that each have a name; the task's own is {MAIN!r}"
            raise Refused("Invalid", f"podTemplate.spec.{group}: {cure}")


def _secret_name(launch: Launch) -> str:
    return f"{launch.name}-input"


def _fits_secret(launch: Launch) -> bool:
    return sum(len(_bytes(text)) for text in (launch.input or "", *launch.variables.values())) <= SECRET_INPUT


def _bytes(text: str) -> bytes:
    return text.encode(errors="surrogatepass")


def _present(fields: Object) -> Object:
    return {key: value for key, value in fields.items() if value}
