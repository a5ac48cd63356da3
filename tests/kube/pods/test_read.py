"""Reading one pod's status, and tracking a pod through several."""

from dataclasses import replace
from datetime import UTC, datetime

import pytest

from backstay.api.resources.job import Attempt
from backstay.api.resources.status import Reason
from backstay.api.resources.task import Task
from backstay.engine.job import attempt_result
from backstay.engine.process import Launch, Tag
from backstay.kube.pods import read as pod_read
from backstay.kube.pods.build import COLLECTOR, IMAGE_CHECK
from backstay.kube.pods.signing import Signer
from backstay.kube.pods.tracker import PodTracker
from backstay.ports import Change, Listing

SIGNER = Signer(b"key")
TAG = Tag(job="uid", queue="default")
START = "2020-01-01T00:00:05Z"
RUNNING = {"running": {"startedAt": START}}


def exited(code=0, **fields):
    return {"terminated": {"exitCode": code, "startedAt": START, **fields}}


def waiting(reason):
    return {"waiting": {"reason": reason}}


VANISHED = exited(137, reason="ContainerStatusUnknown", startedAt=None)


def pod(main=None, others=None, init=None, version=1, uid="u", tag=TAG, signer=SIGNER, **status):
    def listed(states):
        return [{"name": name, "state": state} for name, state in states.items() if state]

    states = {**(others or {}), "main": main}
    return {
        "metadata": {
            "namespace": "shop",
            "name": "a",
            "uid": uid,
            "resourceVersion": str(version),
            "creationTimestamp": "2020-01-01T00:00:00Z",
            "annotations": signer.marks(Launch("shop", "a", tag, Task())),
        },
        "spec": {
            "containers": [{"name": name} for name in states],
            "initContainers": [{"name": name} for name in init or ()],
        },
        "status": {
            "containerStatuses": listed(states),
            "initContainerStatuses": listed(init or {}),
            **status,
        },
    }


def disrupted(reason):
    return [{"type": "DisruptionTarget", "status": "True", "reason": reason}]


def read(*args, **fields):
    return pod_read.read(pod(*args, **fields), TAG)


@pytest.mark.parametrize(
    ("body", "state", "reason", "code", "started"),
    [
        (pod(), "Pending", None, None, False),
        (pod(waiting("ContainerCreating")), "Pending", None, None, False),
        (pod(waiting("ImagePullBackOff")), "Pending", Reason.IMAGE_UNAVAILABLE, None, False),
        (pod(init={"i": waiting("ErrImagePull")}), "Pending", Reason.IMAGE_UNAVAILABLE, None, False),
        (pod(waiting("CreateContainerConfigError")), "Pending", Reason.POD_MISCONFIGURED, None, False),
        (pod(RUNNING, others={"side": exited(1)}), "Running", None, None, True),
        (pod(RUNNING, conditions=disrupted("PreemptionByScheduler")), "Running", None, None, True),
        (pod(exited(), others={"side": RUNNING}, phase="Running"), "Ended", None, 0, True),
        (pod(exited(137, reason="OOMKilled")), "Ended", Reason.OOM_KILLED, 137, True),
        (pod(exited(0, reason="OOMKilled")), "Ended", None, 0, True),
        (pod(exited(), conditions=disrupted("EvictionByEvictionAPI")), "Ended", Reason.EVICTED, 0, True),
        (pod(exited(), phase="Failed", reason="Evicted"), "Ended", Reason.EVICTED, 0, True),
        (pod(phase="Failed", reason="OutOfcpu"), "Ended", Reason.POD_LOST, None, False),
        (pod(phase="Succeeded"), "Ended", Reason.POD_LOST, None, False),
        (
            pod(RUNNING, phase="Failed", conditions=disrupted("DeletionByPodGC")),
            "Ended",
            Reason.POD_LOST,
            None,
            True,
        ),
        (pod(VANISHED), "Ended", Reason.POD_LOST, None, False),
        (pod(exited(128, reason="StartError")), "Ended", Reason.POD_MISCONFIGURED, None, False),
        (
            pod(waiting("PodInitializing"), init={"i": exited(1)}),
            "Ended",
            Reason.POD_MISCONFIGURED,
            None,
            False,
        ),
    ],
)
def test_the_state_and_reason(body, state, reason, code, started):
    process = pod_read.read(body, TAG)
    assert (process.state, process.reason, process.exit_code) == (state, reason, code)
    assert (process.started_at is not None) is started


LIMITED = {"resources": {"limits": {"memory": "64Mi"}}}


@pytest.mark.parametrize(
    ("code", "main", "metadata", "reason"),
    [
        (137, LIMITED, {}, Reason.OOM_KILLED),
        (1, LIMITED, {}, None),
        (137, {}, {}, None),
        (137, LIMITED, {"deletionTimestamp": START}, None),
        (137, LIMITED | {"livenessProbe": {}}, {}, None),
    ],
)
def test_an_unexplained_sigkill_under_a_memory_limit_is_an_oom_kill(code, main, metadata, reason):
    body = pod(exited(code, reason="Error"))
    body["spec"]["containers"][0] |= main
    body["metadata"] |= metadata
    assert pod_read.read(body, TAG).reason == reason


@pytest.mark.parametrize(
    ("ready", "lost"),
    [
        ({"status": "True"}, False),
        ({"status": "False"}, True),
        ({"status": "False", "reason": "ContainersNotReady"}, False),
        ({"status": "False", "reason": "ReadinessGatesNotReady"}, False),
    ],
)
def test_a_silent_node_is_told_from_an_unready_container(ready, lost):
    process = read(RUNNING, conditions=[{"type": "Ready", **ready}])
    assert (process.state, process.node_lost) == ("Running", lost)


def test_a_helper_image_that_cannot_be_pulled_is_named():
    process = read(waiting("PodInitializing"), init={IMAGE_CHECK: waiting("ImagePullBackOff")})
    assert (process.state, process.reason) == ("Pending", Reason.IMAGE_UNAVAILABLE)
    assert "workerImage" in process.message


def test_a_sidecar_that_will_be_restarted_ends_nothing():
    body = pod(RUNNING, init={"proxy": exited(1)})
    body["spec"]["initContainers"][0]["restartPolicy"] = "Always"
    assert pod_read.read(body, TAG).state == "Running"


def test_a_container_that_vanished_while_running_did_start():
    body = pod(VANISHED)
    lost = exited(137, message="The container could not be located.  The container used to be Running")
    body["status"]["containerStatuses"][0]["lastState"] = lost
    assert pod_read.read(body, TAG).started_at is not None


def test_the_start_is_rounded_up():
    assert read(RUNNING).started_at == datetime(2020, 1, 1, 0, 0, 6, tzinfo=UTC)


@pytest.mark.parametrize(("helpers", "limit"), [(0, 4096), (2, 4096), (3, 3072), (5, 2048)])
def test_the_containers_share_the_room_for_outputs(helpers, limit):
    init = {f"i{n}": exited() for n in range(helpers)}
    assert read(exited(message="x" * (limit - 1)), init=init).output_cut_at is None
    assert read(exited(message="é" * (limit // 2)), init=init).output_cut_at == limit


@pytest.mark.parametrize(
    ("collector", "alive"), [(RUNNING, True), (waiting("ContainerCreating"), True), (exited(1), False)]
)
def test_collecting(collector, alive):
    process = read(exited(), others={COLLECTOR: collector})
    assert (process.collecting, process.lingering) == (alive, alive)


def states(tracker, event):
    return ["gone" if process.gone else process.state for process in tracker.apply(event)]


def test_each_state_is_reported_once_and_never_taken_back():
    tracker = PodTracker(SIGNER)
    tracker.note(pod(version=1))
    assert states(tracker, Change(pod(version=1))) == ["Pending"]
    assert states(tracker, Change(pod(RUNNING, version=3))) == ["Running"]
    assert states(tracker, Change(pod(version=2))) == []
    assert states(tracker, Change(pod(waiting("ContainerCreating"), version=4))) == []
    assert states(tracker, Change(pod(exited(message="1"), version=5))) == ["Ended"]
    (last,) = tracker.apply(Change(pod(VANISHED, version=6), deleted=True))
    assert (last.gone, last.exit_code, last.output, last.tag) == (True, 0, b"1", TAG)


def test_a_listing_shows_what_went_unseen_but_not_what_is_newer_or_elsewhere():
    tracker = PodTracker(SIGNER)
    tracker.apply(Change(pod(RUNNING, version=5)))
    assert states(tracker, Listing([], 4, None)) == []
    assert states(tracker, Listing([], 9, "other")) == []
    assert states(tracker, Listing([], 9, "shop")) == ["gone"]


def test_a_foreign_pod_that_takes_the_name_means_that_ours_is_gone():
    tracker = PodTracker(SIGNER)
    tracker.apply(Change(pod(RUNNING)))
    assert states(tracker, Listing([pod(RUNNING, version=2, uid="v", signer=Signer(b"other"))], 2, None)) == [
        "gone"
    ]


def test_a_pools_pod_that_was_never_sealed_is_given_up():
    tracker = PodTracker(SIGNER)
    assert states(tracker, Change(pod(RUNNING, tag=Tag(pool="p")))) == ["Ended"]
    assert not tracker.get("shop", "a").verified


@pytest.mark.parametrize(
    ("node", "body", "ran"),
    [
        (None, pod(), False),
        ("dead", pod(), True),
        (
            "dead",
            pod(waiting("ContainerCreating"), phase="Failed", conditions=disrupted("DeletionByPodGC")),
            True,
        ),
        ("alive", pod(VANISHED, phase="Failed"), False),
        ("alive", pod(waiting("ImagePullBackOff"), phase="Failed"), False),
    ],
)
def test_a_pod_that_went_may_have_run_unless_its_node_says_that_it_did_not(node, body, ran):
    body["spec"] |= {"nodeName": node} if node else {}
    process = replace(pod_read.read(body, TAG), gone=True)
    assert attempt_result.from_process(process, Attempt(pod="a", queue="q"), "").ran is ran


def daemon(main, version=1, **container):
    body = pod(main, version=version, podIP="10.0.0.7", phase="Running")
    body["spec"]["restartPolicy"] = "Always"
    body["status"]["containerStatuses"][0] |= container
    return body


@pytest.mark.parametrize("state", [RUNNING, waiting("CrashLoopBackOff")])
def test_a_daemon_that_exited_before_it_was_ready_has_ended_and_must_be_removed(state):
    process = pod_read.read(daemon(state, lastState=exited(7)), TAG)
    assert (process.state, process.exit_code, process.host, process.lingering) == ("Ended", 7, None, True)


def test_a_daemon_that_is_first_seen_between_two_starts_is_still_there_once_it_is_ready():
    tracker = PodTracker(SIGNER)
    tracker.note(daemon(waiting("CrashLoopBackOff"), lastState=exited(1)))
    assert tracker.note(daemon(RUNNING, 2, ready=True, lastState=exited(1))).process.lingering


def test_a_daemon_that_has_been_ready_outlasts_its_restarts():
    tracker = PodTracker(SIGNER)
    assert tracker.note(daemon(RUNNING)).process.host is None
    assert tracker.note(daemon(RUNNING, 2, ready=True)).process.host == "10.0.0.7"
    assert tracker.note(daemon(exited(1), 3)).process.alive
