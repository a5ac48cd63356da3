"""One namespace of a Store: naming things in it, and riding out passing faults."""

from __future__ import annotations

import asyncio
import builtins
import random
import re
import sys
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing, suppress
from typing import TypeVar
from weakref import WeakValueDictionary

from backstay.api import kinds, names
from backstay.api.base import Object
from backstay.api.kinds import Kind
from backstay.api.problems import invalid, suggest
from backstay.api.stored.fields import label, uid_of, version_of
from backstay.api.stored.journal import family_of, is_journalled
from backstay.client.connection import Connection
from backstay.client.errors import Ambiguous, Deleted, Unconfirmed, WrongState
from backstay.client.read import entry_jobs
from backstay.client.read.members import Members
from backstay.client.read.run_jobs import RunJobs
from backstay.client.ref import Ref, Target
from backstay.concurrency import WIDTH, gather
from backstay.outputs.value_store import ValueStore
from backstay.ports import Change, Files, Listing, NoObjectStore, NotFound, Refused, Store, Unavailable

T = TypeVar("T")

_ALIASES = {alias: kind for kind in kinds.OWN for alias in (kind.name.lower(), kind.plural, kind.short)}
_NAME = re.compile(r"[a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?")
_DERIVED_NAME = re.compile(r"[-a-z0-9]+-[0-9a-f]{12}")


def kind_named(alias: str, among: tuple[Kind, ...] = kinds.WORK) -> Kind:
    if (kind := _ALIASES.get(alias.lower())) is None or kind not in among:
        known = [each.name.lower() for each in among]
        raise invalid(("kind",), f"{alias!r} is not {' or '.join(known)}{suggest(alias, known)}")
    return kind


def split_step(target: Target, step: str | None) -> tuple[Target, str | None]:
    """Read `RUN/STEP` and `KIND/RUN/STEP`. The step may be a path, such as `deploy/build`."""
    if isinstance(target, str) and step is None:
        parts = target.split("/")
        run = 2 if _ALIASES.get(parts[0].lower()) in kinds.WORK else 1
        if parts[0] and len(parts) > run:
            return "/".join(parts[:run]), "/".join(parts[run:])
    return target, step


def state(body: Object) -> str:
    """Such as `Job a is Available (QueueFull: ...)`."""
    status = body.get("status", {})
    why = ": ".join(filter(None, (status.get("reason"), status.get("message"))))
    phase = status.get("phase", "not yet seen by the operator")
    return f"{body['kind']} {body['metadata']['name']} is {phase}" + (f" ({why})" if why else "")


class _Patient:
    """A Store that repeats a call until it is answered. Raises Unconfirmed for a write in doubt."""

    def __init__(self, store: Store, patience: float) -> None:
        self._store, self._patience = store, patience
        self._reads = asyncio.Semaphore(2 * WIDTH)

    async def get(self, kind: Kind, namespace: str, name: str) -> Object | None:
        async with self._reads:
            return await self._repeat(lambda: self._store.get(kind, namespace, name))

    async def list(self, kind: Kind, namespace: str | None, selector: str = "") -> Listing:
        return await self._repeat(lambda: self._store.list(kind, namespace, selector))

    async def create(self, body: Object) -> Object:
        return await self._repeat(lambda: self._store.create(body), body["metadata"]["name"])

    async def patch(self, kind: Kind, namespace: str, name: str, patch: Object) -> Object:
        return await self._repeat(lambda: self._store.patch(kind, namespace, name, patch), name)

    async def write_status(self, current: Object, status: Object) -> Object:
        return await self._store.write_status(current, status)

    async def delete(self, kind: Kind, namespace: str, name: str, uid: str | None = None) -> None:
        await self._repeat(lambda: self._store.delete(kind, namespace, name, uid), name)

    def watch(
        self, kind: Kind, namespace: str | None, selector: str = "", name: str | None = None
    ) -> AsyncGenerator[Listing | Change]:
        return self._store.watch(kind, namespace, selector, name)

    async def _repeat(self, call: Callable[[], Awaitable[T]], writes: str | None = None) -> T:
        fault: Exception | None = None
        pause = 0.05
        with suppress(TimeoutError):
            async with asyncio.timeout(self._patience) as limit:
                # When a call's own timeout falls due at the same moment, aiohttp swallows this one.
                while not limit.expired():
                    try:
                        return await call()
                    except Unavailable as error:
                        fault = error
                    except Refused as error:
                        # This try wrote nothing, but an earlier one may have.
                        if not (fault and writes):
                            raise
                        raise Unconfirmed(writes, f"{writes} may or may not be written: {error}") from error
                    await asyncio.sleep(pause * random.uniform(0.5, 1))
                    pause = min(2 * pause, 2)
        why = f"no answer in {self._patience:g}s" + (f": {fault}" if fault else "")
        if writes:
            raise Unconfirmed(writes, f"{writes} may or may not be written: {why}") from fault
        raise Unavailable(why) from fault


class Namespace:
    def __init__(self, connection: Connection, patience: float) -> None:
        self.connection, self.namespace, self.patience = connection, connection.namespace, patience
        self.store: Store = _Patient(connection.store, patience)
        self.value_store = ValueStore(self.store, files=connection.files)
        self.run_jobs = RunJobs(self.store, self.namespace)
        self.members = Members(self.store, self.namespace)
        self.asking: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        """By a family's UID. The requests to its members take turns in one annotation."""
        self.is_archive = False
        """It holds one run of the history, in place of the cluster's objects."""

    @property
    def files(self) -> Files:
        if self.connection.files is None:
            raise NoObjectStore("this connection has no object store")
        return self.connection.files

    async def get(self, kind: Kind, name: str, uid: str = "") -> Object | None:
        """An API object; or, given the `uid` that it is expected to have, also one in the journal."""
        if is_journalled(uid) and not self.is_archive:
            return (await self.members.family(uid)).named(kind, name)
        return await self.store.get(kind, self.namespace, name) if _NAME.fullmatch(name) else None

    async def list(self, kind: Kind, selector: str = "") -> builtins.list[Object]:
        return [*(await self.store.list(kind, self.namespace, selector)).objects]

    async def list_with_members(self, kind: Kind, selector: str = "") -> builtins.list[Object]:
        return [*await self.list(kind, selector), *await self.members.list([kind], self.namespace, selector)]

    async def find(self, target: Target, *among: Kind) -> Object:
        """The Job, entry, Workflow or JobBatch that is meant, or the object of one of the given kinds."""
        among = among or kinds.WORK
        if isinstance(target, Ref):
            kind = kind_named(target.kind, among)
            body = await self.get(kind, target.name, target.uid)
            body = body or await self._in_batches(target.name, (kind,))
            body = body or (None if target.uid else await self._in_journal(target.name, (kind,)))
            if body is None or not target.means(body):
                if is_journalled(target.uid):
                    (await self.members.family(target.uid)).require_readable()
                raise Deleted(f"{target.kind} {target.name} has been deleted")
            return body
        alias, _, name = target.rpartition("/")
        among = (kind_named(alias, among),) if alias else among
        usual = [kind for kind in among if kind is not kinds.JOB_BATCH]
        found = [body for body in await gather(self.get(kind, name) for kind in usual) if body]
        found = found or [*filter(None, [await self._in_batches(name, among)])]
        found = found or [*filter(None, [await self._in_journal(name, among)])]
        if len(found) > 1:
            raise Ambiguous(name, [str(Ref.of(body)) for body in found])
        if not found:
            what = " or ".join(kind.name for kind in usual or among)
            raise NotFound(f"there is no {what} {name!r} in the namespace {self.namespace}")
        return found[0]

    async def _in_batches(self, name: str, among: tuple[Kind, ...]) -> Object | None:
        batch = await entry_jobs.batch_named(self, name) if kinds.JOB_BATCH in among else None
        return batch or (await entry_jobs.find(self, name) if kinds.JOB in among else None)

    async def _in_journal(self, name: str, among: tuple[Kind, ...]) -> Object | None:
        """Nothing tells its family, so the live log is searched, and then every record."""
        if (runs := [kind for kind in among if kind in kinds.RUNS]) and _DERIVED_NAME.fullmatch(name):
            for at_rest in (False, True):
                for body in await self.members.list(runs, self.namespace, at_rest=at_rest):
                    if body["metadata"]["name"] == name:
                        return body
        return None

    async def root_of(self, uid: str, part: Object) -> Object:
        """The real Workflow whose family has that member. `part` is anything of the same outermost run."""
        root, outermost = family_of(uid), label(part, names.WORKFLOW)
        if outermost and (run := await self.get(kinds.WORKFLOW, outermost)) and uid_of(run) == root:
            return run
        for run in await self.list(kinds.WORKFLOW, f"{names.WORKFLOW}={outermost}" if outermost else ""):
            if uid_of(run) == root:
                return run
        raise Deleted(f"the run of {part['kind']} {part['metadata']['name']} has been deleted")

    async def patch(self, body: Object, patch: Object, *, if_unchanged: bool = False) -> Object:
        """Patch this very API object, and not a later one of its name."""
        meta = body["metadata"]
        guard = {key: meta[key] for key in (("uid", "resourceVersion") if if_unchanged else ("uid",))}
        patch = {**patch, "metadata": {**patch.get("metadata", {}), **guard}}
        return await self.store.patch(kinds.BY_NAME[body["kind"]], self.namespace, meta["name"], patch)

    async def delete(self, body: Object) -> None:
        meta = body["metadata"]
        if is_journalled(meta["uid"]):
            run = label(body, names.WORKFLOW) or "the Job that it is under"
            raise WrongState(
                f"{body['kind']} {meta['name']} is kept in the journal, and is deleted only with its run: "
                f"cancel it, or delete {run}"
            )
        await self.store.delete(kinds.BY_NAME[body["kind"]], self.namespace, meta["name"], meta["uid"])

    def watch(
        self, kind: Kind, selector: str = "", name: str | None = None, family: str = ""
    ) -> aclosing[AsyncGenerator[Listing | Change, None]]:
        """With the UID of a `family` in the journal, it gives Listings of all its members instead."""
        if family:
            return aclosing(self._listings_of(family))
        return aclosing(self.store.watch(kind, self.namespace, selector, name))

    async def _listings_of(self, family: str) -> AsyncGenerator[Listing | Change, None]:
        async with aclosing(self.members.follow(family)) as states:
            async for now in states:
                now.require_readable()
                # No member that this client has seen is newer than the listing.
                yield Listing([*now.members.values()], sys.maxsize, self.namespace)

    async def versions(self, body: Object) -> AsyncGenerator[Object, None]:
        """The API object as it is now, and then as it changes. Raises Deleted after its last state."""
        ref, newest = Ref.of(body), version_of(body)
        yield body
        async with self.watch(kinds.BY_NAME[ref.kind], name=ref.name) as events:
            async for event in events:
                bodies = event.objects if isinstance(event, Listing) else [event.object]
                mine = [each for each in bodies if uid_of(each) == ref.uid]
                if mine and version_of(mine[0]) > newest:
                    newest = version_of(mine[0])
                    yield mine[0]
                if (
                    (not mine and event.version >= newest)
                    if isinstance(event, Listing)
                    else mine and event.deleted
                ):
                    raise Deleted(f"{ref.kind} {ref.name} has been deleted")
