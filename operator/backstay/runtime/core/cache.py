"""The newest version seen of each of Backstay's objects, from watches and from our own writes."""

import logging
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from datetime import datetime, timedelta

from backstay.api import kinds, limits, names
from backstay.api.base import Object, without
from backstay.api.kinds import Kind
from backstay.api.resources.status import Reason
from backstay.api.stored.fields import is_final, parent_of, uid_of, version_of
from backstay.api.stored.journal import EarlyStatus, is_journalled, status_digest
from backstay.engine.task.definitions import Definitions
from backstay.mirror import Listener, Mirror
from backstay.ports import Change, Clock, Listing

_log = logging.getLogger(__name__)


class _Specs(Mapping[str, Object]):
    def __init__(self, objects: Mapping[str, Object]) -> None:
        self._objects = objects

    def __getitem__(self, name: str) -> Object:
        return dict(self._objects[name].get("spec", {}))

    def __iter__(self) -> Iterator[str]:
        return iter(self._objects)

    def __len__(self) -> int:
        return len(self._objects)


def without_args(body: Object) -> Object:
    """A finished Job or JobBatch without its args. The reply to a replay's write brings them back."""
    if body["kind"] == kinds.JOB_BATCH.name and is_final(body):
        return {**body, "spec": without(body["spec"], "args", "argsJson")}
    if body["kind"] != kinds.JOB.name or not is_final(body):
        return body
    spec = without(body["spec"], "args", "argsJson")
    # Only a Job that its deps cancelled looks at them again while it is final.
    if body["status"].get("reason") != Reason.DEP_FAILED:
        spec.pop("depOutputsJson", None)
    if "rescue" in spec:
        spec["rescue"] = without(spec["rescue"], "args", "argsJson")
    # A fan-out reads the items back from its Job's data, and then deletes the Job.
    if "link" in spec and "batch" not in spec["link"]:
        spec["link"] = without(spec["link"], "data")
    return {**body, "spec": spec}


class Cache:
    """A Mirror of each kind, with indexes by UID and by parent. It keeps no args of finished real Jobs."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._mirrors = {kind.name: Mirror(self._changed) for kind in kinds.OWN}
        self._by_uid: dict[str, Object] = {}
        self._children: dict[str, dict[str, None]] = {}
        self._first_seen: dict[str, tuple[int, datetime]] = {}
        self.early: dict[str, EarlyStatus] = {}
        """By UID: the statuses that are shown here in place of the API server's."""
        self._newest = 0
        """The highest resourceVersion of any API object seen."""
        self._listeners = defaultdict[tuple[str, bool], list[Listener]](list)
        """By kind, and whether the object is journalled."""

    def listen(self, to: Kind | tuple[Kind, ...], listener: Listener, *, journalled: bool = True) -> None:
        """Without `journalled`, it hears only of API objects. Whatever has no parent is one."""
        for kind in to if isinstance(to, tuple) else [to]:
            for place in {False, journalled}:
                self._listeners[kind.name, place].append(listener)

    def get(self, kind: Kind, namespace: str, name: str) -> Object | None:
        return self.named(kind, namespace).get(name)

    def lookup(self, namespace: str) -> Callable[[Kind, str], Object | None]:
        return lambda kind, name: self.get(kind, namespace, name)

    def named(self, kind: Kind, namespace: str) -> Mapping[str, Object]:
        return self._mirrors[kind.name].named(namespace)

    def all(self, kind: Kind) -> Iterator[Object]:
        return iter(self._mirrors[kind.name])

    def by_uid(self, uid: str | None) -> Object | None:
        return self._by_uid.get(uid or "")

    def parent(self, body: Object) -> Object | None:
        """None if the link names an object in another namespace."""
        parent = self._by_uid.get(parent_of(body) or "")
        return parent if parent and parent["metadata"]["namespace"] == body["metadata"]["namespace"] else None

    def lineage(self, body: Object) -> list[Object]:
        """The outermost Job or Workflow first, and this one last."""
        chain = [body]
        while len(chain) <= limits.PARENT_CHAIN and (parent := self.parent(chain[-1])):
            chain.append(parent)
        return [*self._above_deleted_job(chain[-1]), *chain[::-1]]

    def _above_deleted_job(self, body: Object) -> list[Object]:
        """A fan-out deletes an item's Job before its sub-flow. This gives the run, and a stand-in Job."""
        link, meta = body["spec"].get("link", {}), body["metadata"]
        run = self.get(kinds.WORKFLOW, meta["namespace"], link.get("workflow", ""))
        if (
            not (run and "nestedIn" in link)
            or run["metadata"]["creationTimestamp"] > meta["creationTimestamp"]
        ):
            return []
        labels = {names.ROLE: "step", names.STEP: re.split("[.=]", link["nestedIn"])[0]}
        return [
            run,
            {"kind": kinds.JOB.name, "metadata": {"uid": parent_of(body), "labels": labels}, "spec": {}},
        ]

    def children(self, uid: str) -> list[Object]:
        return [self._by_uid[child] for child in self._children.get(uid, ())]

    def descendants(self, body: Object) -> Iterator[Object]:
        """The Jobs and Workflows under it in its own namespace, at any depth, each before those under it."""
        for child in filter(self.parent, self.children(uid_of(body))):
            yield child
            yield from self.descendants(child)

    def definitions(self, namespace: str) -> Definitions:
        return Definitions(
            _Specs(self.named(kinds.WORKER, namespace)), _Specs(self.named(kinds.TEMPLATE, namespace))
        )

    def arrival(self, body: Object) -> tuple[int, datetime]:
        """Its first resourceVersion seen, and the latest time at which it can have been created."""
        version, seen = self._first_seen.get(uid_of(body)) or (self._position(body), self._clock.now())
        rounded_down = datetime.fromisoformat(body["metadata"]["creationTimestamp"])
        return version, min(seen, rounded_down + timedelta(seconds=1))

    def _position(self, body: Object) -> int:
        """A journalled object comes after every API object seen so far."""
        return self._newest if is_journalled(uid_of(body)) else version_of(body)

    def apply(self, kind: Kind, event: Listing | Change) -> None:
        if isinstance(event, Change):
            event = replace(event, object=self._as_held(event.object))
        else:
            event = replace(event, objects=list(map(self._as_held, event.objects)))
            self._newest = max(self._newest, event.version)
        self._mirrors[kind.name].apply(event)

    def put(self, body: Object) -> None:
        self._mirrors[body["kind"]].put(self._as_held(body))

    def remove(self, body: Object) -> None:
        self._mirrors[body["kind"]].remove(self._as_held(body))

    def show_early(self, uid: str, early: EarlyStatus) -> None:
        """Give a real Workflow that status, until the API server has one other than its basis."""
        body = self._by_uid.get(uid)
        if body and (uid in self.early or status_digest(body) == early.basis):
            self.early[uid] = early
            self._mirrors[body["kind"]].replace({**body, "status": early.status})

    def _as_held(self, body: Object) -> Object:
        if is_journalled(uid := body["metadata"]["uid"]):
            return body  # The journal holds it whole, so a copy without its args would only add to that.
        early = self.early.get(uid)
        is_behind = early and status_digest(body) == early.basis
        return {**body, "status": early.status} if early and is_behind else without_args(body)

    def _changed(self, old: Object | None, new: Object | None) -> None:
        body = new or old or {}
        journalled = is_journalled(uid := uid_of(body))
        self._index_child(uid, parent_of(old) if old else None, parent_of(new) if new else None)
        if new:
            self._by_uid[uid] = new
        else:
            del self._by_uid[uid]
        if new and not journalled:
            self._newest = max(self._newest, version_of(new))
        if uid in self.early and (new or {}).get("status") is not self.early[uid].status:
            del self.early[uid]
        if new is None or "arrival" in new.get("status", {}):
            self._first_seen.pop(uid, None)
        elif old is None:
            self._first_seen[uid] = (self._position(new), self._clock.now())
        for listener in self._listeners[body["kind"], journalled]:
            try:
                listener(old, new)
            except Exception:
                # One bad object must not stop the watch, or the other listeners.
                _log.exception("cannot take in %s %s", body["kind"], body["metadata"]["name"])

    def _index_child(self, uid: str, before: str | None, after: str | None) -> None:
        if before and before != after:
            del self._children[before][uid]
            if not self._children[before]:
                del self._children[before]
        if after:
            self._children.setdefault(after, {})[uid] = None
