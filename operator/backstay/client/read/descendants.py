"""The objects under a Job or Workflow: read once, or kept up to date by watches."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncGenerator, Mapping, Sequence
from functools import partial

from backstay.api import kinds, names
from backstay.api.base import Object
from backstay.api.kinds import Kind
from backstay.api.stored.fields import label, parent_of, uid_of, version_of
from backstay.api.stored.journal import family_of, is_journalled, record_name
from backstay.client.errors import Deleted
from backstay.client.namespace import Namespace
from backstay.client.read import entry_jobs
from backstay.client.read.members import Family
from backstay.client.ref import Ref
from backstay.concurrency import gather, stop
from backstay.mirror import Follower, Mirror

_QUICK = 0.02
_BY_NAME = 32


def _may_have_members(workflow: Object) -> bool:
    """A run that has just begun has its finalizer, and may have its first status only in the journal."""
    status = workflow.get("status", {})
    is_beginning = "phase" not in status and names.UNDO_FINALIZER in workflow["metadata"].get(
        "finalizers", ()
    )
    return is_journalled(uid_of(workflow)) or status.get("journalled") or is_beginning


class Descendants:
    """Reads the Store at every call, and each family in the journal once."""

    def __init__(self, objects: Namespace) -> None:
        self._objects = objects
        self._families: dict[str, Family] = {}
        self._reading: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def get(self, kind: Kind, name: str, maker: Object) -> Object | None:
        """What the Job `maker` made. Under an API object, all is API objects."""
        family = await self._family(family_of(uid_of(maker))) if is_journalled(uid_of(maker)) else Family()
        return family.named(kind, name) or await self._stored(kind, name)

    async def jobs(self, workflow: Object, named: Sequence[str] = ()) -> list[Object]:
        """The Jobs of a Workflow's own steps. If all are `named`, the other runs' Jobs need not be read."""
        uid = uid_of(workflow)
        family = await self._family(family_of(uid)) if _may_have_members(workflow) else Family()
        others = [name for name in named if not family.named(kinds.JOB, name)] if named else None
        return [*family.jobs_of(uid), *await self._stored_jobs(uid, others)]

    async def walk(self, body: Object) -> list[Object]:
        """Every Job at or under an object, at any depth."""
        if body["kind"] == kinds.JOB_BATCH.name:
            return await entry_jobs.of_batch(self._objects, body)
        jobs = await self.jobs(body) if body["kind"] == "Workflow" else [body]
        rescued = [job for job in jobs if "rescue" in job.get("status", {})]
        rescues = await gather(self.get(kinds.JOB, job["status"]["rescue"], job) for job in rescued)
        nested = [*await self.workflows(jobs), *rescues]
        below = await gather(self.walk(each) for each in nested if each)
        return [*{uid_of(job): job for each in (jobs, *below) for job in each}.values()]

    async def workflows(self, jobs: list[Object]) -> list[Object]:
        """The groups of children and the sub-flows that these Jobs made, or undo."""
        found = {
            name: job
            for job in jobs
            for name in (job.get("status", {}).get("group"), *job["spec"].get("link", {}).get("undo", ()))
            if name
        }
        return [*filter(None, await gather(self._workflow(name, job) for name, job in found.items()))]

    async def _workflow(self, name: str, job: Object) -> Object | None:
        """An undo that has a pod of its own may undo Workflows that are in its run's family."""
        found = await self.get(kinds.WORKFLOW, name, job)
        if found or "undo" not in job["spec"].get("link", {}) or not (run := parent_of(job)):
            return found
        return (await self._family(family_of(run))).named(kinds.WORKFLOW, name)

    async def _stored(self, kind: Kind, name: str) -> Object | None:
        return await self._objects.get(kind, name)

    async def _stored_jobs(self, run: str, named: Sequence[str] | None) -> list[Object]:
        if named is not None and len(named) <= _BY_NAME:
            return [*filter(None, await gather(self._stored(kinds.JOB, name) for name in named))]
        return await self._objects.run_jobs.of(run)

    async def _family(self, root: str) -> Family:
        async with self._reading[root]:
            if root not in self._families:
                self._families[root] = await self._objects.members.family(root)
        return self._families[root]


class _Watched:
    """The objects that one watch selects, by name and by run."""

    def __init__(self, objects: Namespace, key: tuple[Kind, str, str | None], changed: asyncio.Event) -> None:
        kind, selector, name = key
        self.by_run: defaultdict[str | None, dict[str, Object]] = defaultdict(dict)
        self.deleted: Object | None = None
        self._namespace = objects.namespace
        events = objects.store.watch(kind, objects.namespace, selector, name)
        self._mirror = Mirror(self._index)
        self.follower = Follower(events, self._mirror.apply, changed.set)

    @property
    def by_name(self) -> Mapping[str, Object]:
        return self._mirror.named(self._namespace)

    def _index(self, old: Object | None, new: Object | None) -> None:
        if new:
            self.by_run[label(new, names.RUN)][new["metadata"]["name"]] = new
        elif old:
            self.by_run[label(old, names.RUN)].pop(old["metadata"]["name"], None)
            self.deleted = old


class LiveDescendants(Descendants):
    """Watches whatever is asked for, for as long as it is asked for on each round.

    With `nested`, all that belongs to the outermost run comes from one watch of each kind.
    """

    def __init__(self, objects: Namespace, root: Object, *, nested: bool) -> None:
        super().__init__(objects)
        own = root["metadata"]["name"] if root["kind"] == "Workflow" else None
        self._root, self._outermost = root, (label(root, names.WORKFLOW) or own) if nested else None
        self._watches: dict[tuple[Kind, str, str | None], _Watched] = {}
        self._used: set[tuple[Kind, str, str | None] | str] = set()
        self._followed: dict[str, Follower] = {}
        self._changed = asyncio.Event()

    async def _stored(self, kind: Kind, name: str) -> Object | None:
        if self._outermost and (body := (await self._whole_run(kind)).by_name.get(name)):
            return body
        return (await self._watch(kind, "", name)).by_name.get(name)

    async def _stored_jobs(self, run: str, named: Sequence[str] | None) -> list[Object]:
        if self._outermost:
            return [*(await self._whole_run(kinds.JOB)).by_run.get(run, {}).values()]
        return [*(await self._watch(kinds.JOB, f"{names.RUN}={run}", None)).by_name.values()]

    async def _family(self, root: str) -> Family:
        if root not in self._followed:
            states, take = self._objects.members.follow(root), partial(self._families.__setitem__, root)
            self._followed[root] = Follower(states, take, self._changed.set)
        self._used.add(root)
        await self._followed[root].listed()
        return self._families[root]

    async def rounds(self) -> AsyncGenerator[Object, None]:
        """The root, now and whenever something that the last round read has changed. Raises Deleted."""
        try:
            while place := self._root.get(entry_jobs.ENTRY_OF):
                self._changed.clear()
                batch = (await self._watch(kinds.JOB_BATCH, "", place["name"])).by_name.get(place["name"])
                if batch and entry_jobs.has_journalled_carrier(batch):
                    await self._family(place["uid"])
                await self._watch(kinds.JOB, f"{names.BATCH}={place['name']}", None)
                self._root = await self._objects.find(Ref.of(self._root))
                if entry_jobs.is_entry(self._root):
                    yield self._root
                    await asyncio.sleep(_QUICK)
                    await self._changed.wait()
            ref, loop = Ref.of(self._root), asyncio.get_running_loop()
            while True:
                self._changed.clear()
                now, deleted = await self._watch_root(ref)
                for body in (now, deleted):
                    if body and uid_of(body) == ref.uid and version_of(body) > version_of(self._root):
                        self._root = body
                began = loop.time()
                yield self._root
                if now is None or uid_of(now) != ref.uid:
                    raise Deleted(f"{ref.kind} {ref.name} has been deleted")
                await self._stop_unused()
                # A large run changes faster than it can be drawn: rest for as long as a round took.
                if (took := loop.time() - began) > _QUICK:
                    await asyncio.sleep(min(took, 0.25))
                await self._changed.wait()
        finally:
            self._used.clear()
            await self._stop_unused()

    async def _stop_unused(self) -> None:
        watches = [self._watches.pop(key).follower.task for key in self._watches.keys() - self._used]
        families = [self._followed.pop(root).task for root in self._followed.keys() - self._used]
        for root in self._families.keys() - self._followed.keys():
            del self._families[root]
        await stop([*watches, *families])
        self._used.clear()

    async def _watch_root(self, ref: Ref) -> tuple[Object | None, Object | None]:
        """What has its name now, and the last state of what was deleted."""
        if not is_journalled(ref.uid):
            watched = await self._watch(kinds.BY_NAME[ref.kind], "", ref.name)
            return watched.by_name.get(ref.name), watched.deleted
        (family := await self._family(root := family_of(ref.uid))).require_readable()
        exists = family.is_live or (await self._watch(kinds.JOURNAL, "", record_name(root))).by_name
        return family.members.get(ref.uid) if exists else None, None

    async def _whole_run(self, kind: Kind) -> _Watched:
        return await self._watch(kind, f"{names.WORKFLOW}={self._outermost}", None)

    async def _watch(self, kind: Kind, selector: str, name: str | None) -> _Watched:
        key = kind, selector, name
        if key not in self._watches:
            self._watches[key] = _Watched(self._objects, key, self._changed)
        self._used.add(key)
        await self._watches[key].follower.listed()
        return self._watches[key]
