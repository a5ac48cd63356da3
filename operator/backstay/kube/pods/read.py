"""Reads the state of the container `main` from a pod's status. No I/O.

The pod's phase changes a second after the container's state, and not at all while a sidecar runs. So the
phase is used only for a pod that ended with no state for `main`.
"""

from dataclasses import replace
from datetime import datetime, timedelta

from backstay.api import limits
from backstay.api.base import Object
from backstay.api.resources.status import Reason
from backstay.api.stored.fields import moment
from backstay.engine.process import Process, Tag
from backstay.kube.pods.build import ARTIFACT_GETTER, COLLECTOR, FETCHER, IMAGE_CHECK, INSTALLER, MAIN

_POD_MESSAGES = 12 * limits.KIB
"""The kubelet divides this evenly between the termination messages of a pod's containers."""
_ROUNDING = timedelta(seconds=1)
_STARTING = {None, "ContainerCreating", "PodInitializing"}
_NO_IMAGE = {
    "ErrImagePull",
    "ImagePullBackOff",
    "ErrImageNeverPull",
    "InvalidImageName",
    "ImageInspectError",
    "RegistryUnavailable",
    "SignatureValidationFailed",
}
_COULD_NOT_START = {"StartError", "ContainerCannotRun"}
_HELPERS = (FETCHER, IMAGE_CHECK, INSTALLER, ARTIFACT_GETTER)
_STATUS_UNKNOWN = "ContainerStatusUnknown"
_SIGKILL = 137
_NODE_LOST = {"DeletionByPodGC", "DeletionByTaintManager"}

Cause = tuple[Reason | None, str]


def read(pod: Object, tag: Tag) -> Process:
    metadata, status = pod["metadata"], pod.get("status", {})
    process = Process(
        namespace=metadata["namespace"],
        name=metadata["name"],
        tag=tag,
        state="Pending",
        created_at=datetime.fromisoformat(metadata["creationTimestamp"]),
        started_at=_started_at(pod),
        unconfirmed="nodeName" in pod["spec"] and not _ended_by_kubelet(pod),
        deleted_by=moment(metadata.get("deletionTimestamp")),
    )
    state = _container(pod, MAIN).get("state", {})
    terminated = state.get("terminated")
    if _is_daemon(pod):
        if "running" in state and _container(pod, MAIN).get("ready") and status.get("podIP"):
            return replace(process, state="Running", host=status["podIP"])
        # The kubelet may have started it again already.
        terminated = terminated or _container(pod, MAIN).get("lastState", {}).get("terminated")
    if terminated and terminated.get("reason") not in (_STATUS_UNKNOWN, *_COULD_NOT_START):
        return _exited(process, pod, terminated)
    if (failure := _failure_to_start(pod)) or terminated or status.get("phase") in ("Failed", "Succeeded"):
        lost = (
            Reason.POD_LOST,
            _message(status) or _message(terminated or {}) or "the pod ended without a status",
        )
        reason, message = _disruption(pod) or failure or lost
        return replace(process, state="Ended", reason=reason, message=message, lingering=_lingering(pod))
    if "running" in state and _is_marked_not_ready(pod):
        silent = f"the node {pod['spec'].get('nodeName')}, which runs the pod {process.name}, is not ready"
        return replace(process, state="Running", node_lost=True, message=silent)
    if "running" in state:
        return replace(process, state="Running")
    reason, message = _why_pending(pod)
    getter = _container(pod, ARTIFACT_GETTER).get("state", {})
    return replace(
        process,
        reason=reason,
        message=message,
        moving_artifacts="running" in getter,
        artifacts_came_at=moment(getter.get("terminated", {}).get("finishedAt")),
    )


def _is_daemon(pod: Object) -> bool:
    return bool(pod["spec"].get("restartPolicy") == "Always")


def _exited(process: Process, pod: Object, terminated: Object) -> Process:
    own: Cause = (None, _message(pod["status"]))
    # The runtime also says OOMKilled when only a child was killed and the program still succeeded.
    if terminated.get("reason") == "OOMKilled" and terminated["exitCode"] != 0:
        own = (Reason.OOM_KILLED, "it ran out of memory: raise resources.limits.memory")
    elif _is_unreported_oom_kill(pod, terminated):
        likely = "it was killed (exit code 137), most likely at its memory limit"
        own = (Reason.OOM_KILLED, f"{likely}: raise resources.limits.memory")
    reason, message = _disruption(pod) or own
    output = terminated.get("message", "").encode()
    groups = ("containers", "initContainers", "ephemeralContainers")
    limit = min(limits.SMALL_OUTPUT, _POD_MESSAGES // sum(len(pod["spec"].get(key, ())) for key in groups))
    return replace(
        process,
        state="Ended",
        exit_code=terminated["exitCode"],
        reason=reason,
        message=message,
        lingering=_lingering(pod),
        output=output,
        output_cut_at=limit if len(output) >= limit else None,
        collecting=_collecting(pod),
        output_lost=_has_collector(pod) and not _collecting(pod),
    )


def _is_unreported_oom_kill(pod: Object, terminated: Object) -> bool:
    """containerd can miss an OOM kill. So a SIGKILL under a memory limit is one, if it has no other cause."""
    main = next(container for container in pod["spec"]["containers"] if container["name"] == MAIN)
    killed_by_kubelet = (
        "deletionTimestamp" in pod["metadata"]
        or "activeDeadlineSeconds" in pod["spec"]
        or pod["status"].get("reason")
        or main.keys() & {"livenessProbe", "startupProbe", "lifecycle"}
    )
    limited = any("memory" in each.get("resources", {}).get("limits", {}) for each in (main, pod["spec"]))
    return terminated["exitCode"] == _SIGKILL and limited and not killed_by_kubelet


def _ended_by_kubelet(pod: Object) -> bool:
    """The pod garbage collector also fails a pod, but knows nothing of its containers."""
    collected = _condition(pod, "DisruptionTarget").get("reason") == "DeletionByPodGC"
    by_phase = pod.get("status", {}).get("phase") in ("Failed", "Succeeded") and not collected
    return by_phase or "terminated" in _container(pod, MAIN).get("state", {}) or bool(_failure_to_start(pod))


def _is_marked_not_ready(pod: Object) -> bool:
    """The node controller marks a silent node's pods not Ready. Unlike the kubelet, it gives no reason."""
    ready = _condition(pod, "Ready")
    return ready.get("status") == "False" and not ready.get("reason")


def _started_at(pod: Object) -> datetime | None:
    main = _container(pod, MAIN)
    state = main.get("state", {})
    run = state.get("running") or state.get("terminated") or {}
    if run.get("reason") in _COULD_NOT_START:
        return None
    started = run.get("startedAt")
    if not started and "used to be Running" in _message(main.get("lastState", {}).get("terminated", {})):
        # The kubelet lost the container and its times. It started before the last condition changed.
        changes = [condition.get("lastTransitionTime") for condition in pod["status"].get("conditions", ())]
        started = max(filter(None, [pod["metadata"]["creationTimestamp"], *changes]))
    return datetime.fromisoformat(started) + _ROUNDING if started else None


def _disruption(pod: Object) -> Cause | None:
    status = pod.get("status", {})
    if status.get("reason") in ("Evicted", "Preempting"):
        return Reason.EVICTED, _message(status)
    condition = _condition(pod, "DisruptionTarget")
    if condition.get("status") != "True":
        return None
    return Reason.POD_LOST if condition.get("reason") in _NODE_LOST else Reason.EVICTED, _message(condition)


def _failure_to_start(pod: Object) -> Cause | None:
    terminated = _container(pod, MAIN).get("state", {}).get("terminated", {})
    if terminated.get("reason") in _COULD_NOT_START:
        return Reason.POD_MISCONFIGURED, _message(terminated)
    if "deletionTimestamp" in pod["metadata"]:
        return None
    # One with a restartPolicy is a sidecar, which the kubelet starts again.
    for container in pod["spec"].get("initContainers", ()):
        terminated = _container(pod, container["name"]).get("state", {}).get("terminated", {})
        if (
            terminated.get("exitCode")
            and terminated.get("reason") != _STATUS_UNKNOWN
            and "restartPolicy" not in container
        ):
            failure = f"the init container {container['name']} exited with {terminated['exitCode']}"
            return Reason.POD_MISCONFIGURED, f"{failure}: {_message(terminated)}"
    return None


def _why_pending(pod: Object) -> Cause:
    scheduled = _condition(pod, "PodScheduled")
    if scheduled.get("status") == "False":
        return Reason.UNSCHEDULABLE, _message(scheduled)
    for container in [*pod.get("status", {}).get("initContainerStatuses", ()), _container(pod, MAIN)]:
        waiting = container.get("state", {}).get("waiting", {})
        if (why := waiting.get("reason")) in _NO_IMAGE and container["name"] in _HELPERS:
            return Reason.IMAGE_UNAVAILABLE, f"the chart's workerImage cannot be pulled: {_message(waiting)}"
        if why not in _STARTING:
            return Reason.IMAGE_UNAVAILABLE if why in _NO_IMAGE else Reason.POD_MISCONFIGURED, _message(
                waiting
            )
    return None, ""


def _lingering(pod: Object) -> bool:
    """A container that has yet to start counts, since it too keeps the pod on its node."""
    if pod["status"].get("phase") in ("Failed", "Succeeded"):
        return False
    return _is_daemon(pod) or any(
        "terminated" not in other.get("state", {}) for other in _statuses(pod) if other["name"] != MAIN
    )


def _has_collector(pod: Object) -> bool:
    return any(container["name"] == COLLECTOR for container in pod["spec"]["containers"])


def _collecting(pod: Object) -> bool:
    return (
        _has_collector(pod)
        and "terminated" not in _container(pod, COLLECTOR).get("state", {})
        and pod["status"].get("phase") not in ("Failed", "Succeeded")
    )


def _statuses(pod: Object) -> list[Object]:
    status = pod.get("status", {})
    return [*status.get("initContainerStatuses", ()), *status.get("containerStatuses", ())]


def _container(pod: Object, name: str) -> Object:
    return next((status for status in _statuses(pod) if status["name"] == name), {})


def _condition(pod: Object, kind: str) -> Object:
    return next((found for found in pod.get("status", {}).get("conditions", ()) if found["type"] == kind), {})


def _message(status: Object) -> str:
    message: str = status.get("message") or status.get("reason") or ""
    return message.strip()[: limits.MESSAGE]
