"""The latest state of our pods, from API responses that may come late, twice or out of order."""

from dataclasses import dataclass, replace
from datetime import UTC, datetime

from backstay.api.base import Object
from backstay.api.resources.status import Reason
from backstay.api.stored.fields import uid_of, version_of
from backstay.engine.process import Process
from backstay.kube.pods import eviction, read
from backstay.kube.pods.signing import Signer, lacks_seal
from backstay.ports import Change, Listing

Key = tuple[str, str]
_ORDER = ("Pending", "Running", "Ended")


@dataclass(slots=True)
class TrackedPod:
    uid: str
    version: int
    process: Process
    verified: bool
    """Its signature is valid, and so is the seal of a pool's pod. Only then may it call the gateway."""
    protected: bool | None
    """Whether autoscalers are asked not to evict it. None unless the operator switches that."""
    unexplained: bool
    """It is Pending, and its status does not say why."""
    warning: str = ""
    """Why it is Pending, according to its Events."""
    reported: Process | None = None


class PodTracker:
    def __init__(self, signer: Signer) -> None:
        self._signer = signer
        self._entries: dict[Key, TrackedPod] = {}
        self.starting: set[Key] = set()
        """The pods that are being created, and may not have their seal yet."""

    def get(self, namespace: str, name: str) -> TrackedPod | None:
        return self._entries.get((namespace, name))

    def all(self) -> list[TrackedPod]:
        return list(self._entries.values())

    def explain(self, pod: TrackedPod, warning: str) -> list[Process]:
        """Record the warning from a pod's Events, or "" for none. Returns its process, if that changed."""
        entry = self.get(pod.process.namespace, pod.process.name)
        if entry is None or entry.uid != pod.uid or not entry.unexplained:
            return []
        entry.warning, entry.process = warning, _with_warning(entry.process, warning)
        return _unreported(entry)

    def note(self, pod: Object) -> TrackedPod | None:
        """Record a pod as the API server returned it. None if the pod is not ours."""
        key, uid = _key(pod), uid_of(pod)
        earlier = self._entries.get(key)
        if earlier and earlier.version >= version_of(pod):
            return earlier if earlier.uid == uid else None
        if earlier and earlier.uid != uid:
            earlier = None
        if (tag := earlier.process.tag if earlier else self._signer.tag(pod)) is None:
            return None
        verified = bool(earlier and earlier.verified) or (
            not lacks_seal(pod, tag) and self._signer.tag(pod) is not None
        )
        process = read.read(pod, tag)
        if not verified and key not in self.starting:
            process = replace(
                process,
                state="Ended",
                reason=Reason.POD_LOST,
                message="the operator did not finish creating the pod",
            )
        process = _advance(earlier.process if earlier else None, process)
        unexplained = process.state == "Pending" and process.reason is None
        entry = TrackedPod(uid, version_of(pod), process, verified, eviction.is_protected(pod), unexplained)
        if earlier:
            entry.reported = earlier.reported
        if earlier and unexplained:
            entry.warning, entry.process = earlier.warning, _with_warning(process, earlier.warning)
        self._entries[key] = entry
        return entry

    def apply(self, event: Listing | Change) -> list[Process]:
        """Record a watch event, and return the processes that have changed since they were last returned."""
        if isinstance(event, Change):
            return self._apply_pod(event.object, event.deleted)
        present = {_key(pod) for pod in event.objects}
        absent = [
            key
            for key, entry in self._entries.items()
            if key not in present and event.namespace in (None, key[0]) and entry.version <= event.version
        ]
        return [*map(self._remove, absent), *(new for pod in event.objects for new in self._apply_pod(pod))]

    def _apply_pod(self, pod: Object, deleted: bool = False) -> list[Process]:
        key, changes = _key(pod), []
        earlier = self._entries.get(key)
        if earlier and earlier.uid != uid_of(pod) and earlier.version < version_of(pod):
            changes.append(self._remove(key))
        if entry := self.note(pod):
            changes += [self._remove(key)] if deleted else _unreported(entry)
        return changes

    def _remove(self, key: Key) -> Process:
        return replace(self._entries.pop(key).process, gone=True, lingering=False)


def _unreported(entry: TrackedPod) -> list[Process]:
    before, entry.reported = entry.reported, entry.process
    return [] if before == entry.process else [entry.process]


def _with_warning(process: Process, warning: str) -> Process:
    return replace(process, reason=Reason.POD_MISCONFIGURED if warning else None, message=warning)


def _advance(earlier: Process | None, later: Process) -> Process:
    """Never move a state backwards: the kubelet resets a container's status once it has removed it."""
    if earlier and earlier.host and later.lingering and not later.deleted_by:
        return earlier  # A daemon that the kubelet starts again has not ended.
    if earlier and (earlier.state == "Ended" or _ORDER.index(later.state) < _ORDER.index(earlier.state)):
        return replace(
            earlier,
            deleted_by=later.deleted_by,
            lingering=later.lingering or later.host is not None,
            collecting=later.collecting,
            output_lost=(earlier.collecting or earlier.output_lost) and not later.collecting,
            reason=Reason.EVICTED if later.reason == Reason.EVICTED else earlier.reason,
        )
    if earlier and earlier.started_at:
        return replace(later, started_at=earlier.started_at)
    # The start time was rounded up to a second, so the current time may be closer to the truth.
    return replace(later, started_at=later.started_at and min(later.started_at, datetime.now(UTC)))


def _key(pod: Object) -> Key:
    return pod["metadata"]["namespace"], pod["metadata"]["name"]
