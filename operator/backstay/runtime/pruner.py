"""Deletes finished Jobs, JobBatches and Workflows: at their `ttl` or `failedTtl`, or by age and count."""

import heapq
from collections import Counter
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import partial

from backstay.api import kinds, names
from backstay.api.base import Object
from backstay.api.stored import entries
from backstay.api.stored.fields import is_final, parent_of, uid_of
from backstay.engine import retention
from backstay.engine.job import deps
from backstay.engine.scheduling import scheduled_runs
from backstay.runtime.core.context import Context
from backstay.runtime.core.workqueue import Urgency, continue_in
from backstay.runtime.object_store.history import History

# What is overdue but still needed is checked again after as long as it is overdue, within these bounds.
_SOONEST_CHECK, _LATEST_CHECK = timedelta(minutes=1), timedelta(minutes=30)

_Group = tuple[str, bool]
"""A namespace, and `retention.is_success`. Each group keeps up to `prune_keep`."""


@dataclass(slots=True)
class _Kept:
    uids: dict[str, int] = field(default_factory=dict)
    """Each with its `retention.weight`."""
    total: int = 0
    by_age: list[tuple[datetime, str]] = field(default_factory=list)
    """A heap of finishing times. An entry whose UID has left `uids` is dropped when it reaches the top."""

    def drop(self, uid: str) -> None:
        self.total -= self.uids.pop(uid, 0)


def _group(body: Object | None) -> tuple[_Group, datetime] | None:
    """Where it counts and when it finished, if it is pruned by age and count."""
    if body and retention.is_prunable(body) and (finished := retention.finished_at(body)):
        return (body["metadata"]["namespace"], retention.is_success(body)), finished
    return None


def _outermost(workflow: Object) -> tuple[str, str] | None:
    name = workflow["spec"].get("link", {}).get("workflow")
    return (workflow["metadata"]["namespace"], name) if name else None


def _would_create_again(creator: Object, body: Object) -> bool:
    if creator["kind"] == kinds.SCHEDULE.name:
        return scheduled_runs.would_create_again(creator, body)
    if creator["kind"] == kinds.JOB_BATCH.name and (place := entries.split_name(body["metadata"]["name"])):
        return entries.ledger_of(creator).states[place[1] : place[1] + 1] in entries.UNFINISHED
    return not is_final(creator)


class Pruner:
    def __init__(self, context: Context, history: History | None = None) -> None:
        self._context, self._history = context, history
        if history:
            history.on_archived = partial(context.queue.add, self.remove)
        self._kept: dict[_Group, _Kept] = {}
        self._surplus: dict[str, datetime] = {}
        """Since when each has been too old, or one too many."""
        self._failed_undos = Counter[tuple[str, str]]()
        """By namespace and outermost run, since the Job between the two may have been deleted."""
        context.cache.listen(kinds.WORK, self._changed)

    def _changed(self, old: Object | None, new: Object | None) -> None:
        if new is None:
            for freed in self._context.dependants.needed_by(old):
                self._context.queue.add(self.remove, uid_of(freed))
        if not parent_of(new or old or {}):
            self._track_end(old, new)
        self._track_failed_undo(old, new)

    def _track_end(self, old: Object | None, new: Object | None) -> None:
        context, uid = self._context, uid_of(new or old or {})
        before, after = _group(old), _group(new)
        if before and before != after:
            self._kept.get(before[0], _Kept()).drop(uid)
            self._surplus.pop(uid, None)
        if new and after and before != after:
            kept = self._kept.setdefault(after[0], _Kept())
            kept.uids[uid] = retention.weight(new)
            kept.total += kept.uids[uid]
            heapq.heappush(kept.by_age, (after[1], uid))
            context.queue.add(self.select, after[0])
        if any(
            each and (retention.expiry(each) or retention.expiry(each, failed=True)) for each in (old, new)
        ):
            context.queue.add(self.remove, uid)

    def _track_failed_undo(self, old: Object | None, new: Object | None) -> None:
        if new and retention.is_failed_undo(new) and (run := _outermost(new)):
            self._failed_undos[run] += 1
        if old and retention.is_failed_undo(old):
            if run := _outermost(old):
                self._failed_undos[run] -= 1
                if not self._failed_undos[run]:
                    del self._failed_undos[run]
            # What was kept for it may now be due.
            self._context.queue.add(self.remove, uid_of(self._context.cache.lineage(old)[0]))

    async def select(self, group: _Group) -> datetime | None:
        """Mark as surplus what is too old, or one too many."""
        settings, now = self._context.settings, self._context.clock.now()
        kept = self._kept.get(group, _Kept())
        while kept.by_age:
            finished, uid = kept.by_age[0]
            if uid in kept.uids and _group(self._context.cache.by_uid(uid)) == (group, finished):
                too_many = kept.total - kept.uids[uid] >= settings.prune_keep
                age = min(settings.prune_after, settings.prune_min_age) if too_many else settings.prune_after
                if finished + age > now:
                    return finished + age
                kept.drop(uid)
                self._surplus[uid] = now
                self._context.queue.add(self.remove, uid)
            heapq.heappop(kept.by_age)
        self._kept.pop(group, None)
        return None

    async def remove(self, uid: str) -> datetime | None:
        context, now = self._context, self._context.clock.now()
        if (body := context.cache.by_uid(uid)) is None or "deletionTimestamp" in body["metadata"]:
            return None
        if (due := self._due(body)) is None or due > now:
            return due
        # While it has its name, a second request to create it does nothing.
        until = context.writer.late_creates_until
        if until and until > now and names.CREATOR in body["metadata"].get("annotations", {}):
            return until
        if self._is_needed(body):
            return now + min(max(now - due, _SOONEST_CHECK), _LATEST_CHECK)
        if self._history and self._history.lacks(uid):
            return None
        continue_in(Urgency.TIDYING)
        await context.writer.delete(body)
        return None

    def _due(self, body: Object) -> datetime | None:
        meta = body["metadata"]
        is_kept = body["kind"] == kinds.WORKFLOW.name and self._failed_undos[meta["namespace"], meta["name"]]
        if is_kept or retention.has_failed_undo(body, self._context.cache.children):
            return retention.expiry(body, failed=True)
        if since := self._surplus.get(uid_of(body)):
            return max(since, retention.needed_until(body) or since)
        return retention.expiry(body)

    def _is_needed(self, body: Object) -> bool:
        context, meta = self._context, body["metadata"]
        creator = context.cache.by_uid(meta.get("annotations", {}).get(names.CREATOR))
        if creator and (_would_create_again(creator, body) or retention.has_output_of(creator, body)):
            return True
        if body["kind"] == kinds.JOB_BATCH.name:
            return bool(context.dependants.entries_of(meta["namespace"], meta["name"]))
        # A Job that did not complete has no output, so only the dependants that still wait need it.
        has_output = retention.is_success(body)
        return (
            bool(context.dependants.duplicates_of(body))
            or any(has_output or not is_final(job) for job in context.dependants.of(body))
            or deps.may_be_revived(context.cache.lookup(meta["namespace"]), body)
        )
