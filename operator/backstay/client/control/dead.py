"""The dead set: the Discarded Jobs that belong to no Workflow."""

import builtins
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from itertools import filterfalse

from backstay.api import kinds
from backstay.api.base import Object
from backstay.api.problems import invalid
from backstay.api.stored.fields import is_dead, uid_of
from backstay.client.control import entries, requests
from backstay.client.errors import WrongState
from backstay.client.read import entry_jobs, listing
from backstay.client.read.queue_use import QueueUse
from backstay.client.read.rows import Row
from backstay.client.ref import Ref, Target, uids_of
from backstay.client.session import Session
from backstay.concurrency import gather_some
from backstay.ports import NotFound

Labels = str | Mapping[str, str]

_AT_ONCE = 100
"""How many entries of JobBatches become Jobs before those are replayed."""


class Dead:
    """Each method takes Jobs by name, or filters. `limit` keeps that many of those that died first.

    `uids` keeps just the Jobs of an earlier listing, and passes over those that have since left the set.
    """

    def __init__(self, session: Session) -> None:
        self._session = session

    async def list(
        self, *jobs: Target, labels: Labels = "", queue: str | None = None, limit: int | None = None
    ) -> builtins.list[Row]:
        """The dead Jobs with their errors, in the order they died."""
        return [Row.of(job, errors=True) for job in await self._select(jobs, labels, queue, limit)]

    async def replay(
        self,
        *jobs: Target,
        labels: Labels = "",
        queue: str | None = None,
        limit: int | None = None,
        uids: Collection[str] | None = None,
        all: bool = False,
        attempts: int | None = None,
        on_each: Callable[[str], object] = lambda name: None,
    ) -> builtins.list[str]:
        """Give each one more attempt, or `attempts` more, and return their names.

        `on_each` gets each name as soon as that Job is replayed.
        """
        _require_choice(jobs, labels, queue, limit, all or uids is not None)
        chosen = await self._select(jobs, labels, queue, limit, uids)

        async def replay(job: Object) -> str | None:
            try:
                name = (await requests.retry(self._session, Ref.of(job), attempts)).name
            except (NotFound, WrongState):
                # One that was found by a filter may since have been replayed or deleted by someone else.
                now = await self._session.objects.get(kinds.JOB, job["metadata"]["name"])
                if jobs or (now and now["status"].get("finishedAt") == job["status"].get("finishedAt")):
                    raise
                return None
            on_each(name)
            return name

        replayed = []
        for start in range(0, len(chosen), _AT_ONCE):
            some = chosen[start : start + _AT_ONCE]
            with suppress(NotFound):  # Each replay finds out for itself that its batch is gone.
                await entries.make_jobs(self._session, filter(entry_jobs.is_entry, some))
            replayed += [name for name in await gather_some(replay, some) if name]
        return replayed

    async def delete(
        self,
        *jobs: Target,
        labels: Labels = "",
        queue: str | None = None,
        limit: int | None = None,
        uids: Collection[str] | None = None,
        all: bool = False,
    ) -> builtins.list[str]:
        """Delete them, and return their names."""
        _require_choice(jobs, labels, queue, limit, all or uids is not None)
        chosen = await self._select(jobs, labels, queue, limit, uids)
        objects = self._session.objects
        await gather_some(objects.delete, filterfalse(entry_jobs.is_entry, chosen))
        await entries.stop(objects, filter(entry_jobs.is_entry, chosen), "Delete")
        return [job["metadata"]["name"] for job in chosen]

    async def _select(
        self,
        jobs: Iterable[Target],
        labels: Labels,
        queue: str | None,
        limit: int | None,
        uids: Collection[str] | None = None,
    ) -> builtins.list[Object]:
        if limit is not None and limit < 0:
            raise invalid(("limit",), "must not be negative")
        objects, selector = self._session.objects, listing.selector(labels, steps=False)
        named = await gather_some(lambda job: objects.find(job, kinds.JOB), jobs)
        for job in named:
            _require_dead(job)
        found = named
        if labels or not named:
            wanted = {uid_of(job) for job in named}
            # An entry that becomes a Job between the two reads is in both.
            batches = await entry_jobs.batches(objects, objects.namespace, selector)
            found = await objects.list(kinds.JOB, selector)
            found += await entry_jobs.dead(objects, batches, found)
            found = [job for job in found if is_dead(job) and (not wanted or uid_of(job) in wanted)]
        if queue:
            use = await QueueUse.read(objects)
            found = [job for job in found if use.uses(job, queue)]
        if uids is not None:
            listed = set(uids)
            found = [job for job in found if not listed.isdisjoint(uids_of(job))]
        return sorted(found, key=lambda job: job["status"].get("finishedAt", ""))[:limit]


def _require_dead(job: Object) -> None:
    row = Row.of(job)
    if row.phase != "Discarded":
        raise WrongState(f"Job {row.name} is {row.phase}, so it is not in the dead set")
    if not is_dead(job):
        raise WrongState(f"Job {row.name} is part of {row.workflow or 'another Job'}: retry that instead")


def _require_choice(jobs: object, labels: Labels, queue: str | None, limit: int | None, all: bool) -> None:
    if not (jobs or labels or queue or all) and limit is None:
        raise invalid((), "no Jobs are chosen: give names, labels, a queue, a limit, or all")
