"""Moves the family of a finished run from the live log to a record, and back for a retry or an undo."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import datetime, timedelta

from backstay.api import kinds, names
from backstay.api.base import Object
from backstay.api.stored import journal
from backstay.api.stored.fields import is_final, label, owner_of, uid_of
from backstay.api.stored.journal import is_journalled
from backstay.engine import retention
from backstay.engine.requests import is_quiet
from backstay.outputs.journal_reader import JournalReader, read_head
from backstay.outputs.value_store import ValueLost
from backstay.ports import AlreadyExists, Conflict, Refused
from backstay.runtime.core.context import Context
from backstay.runtime.core.workqueue import Urgency, continue_in
from backstay.runtime.journal.chunks import Chunks

_LARGEST_TAIL = 512 * 1024
_SHORTEST_LOOK, _LONGEST_LOOK = timedelta(seconds=10), timedelta(minutes=10)


def journal_lost(namespace: str) -> ValueLost:
    return ValueLost(f"the Journal of the namespace {namespace} was deleted or damaged")


class Records:
    def __init__(self, context: Context) -> None:
        self.is_unarchived: Callable[[str], bool] = lambda uid: False
        """Whether the history still needs to read that run from the cache."""
        self.is_live: Callable[[str], object] = lambda uid: False
        """Whether that run is still being driven, as after a final write that got no answer."""
        self._context = context
        self._due: dict[str, datetime] = {}
        context.cache.listen((kinds.WORKFLOW, kinds.JOB_BATCH), self._changed, journalled=False)

    def restore(self) -> None:
        """Call it once the cache has every real object. It drops the families of runs that are gone."""
        context = self._context
        context.members.restore()
        for namespace, log in context.journals.by_namespace.items():
            for root in list(log.contents.families):
                if context.cache.by_uid(root) is None:
                    context.members.close(namespace, root)

    async def require(self, workflow: Object) -> None:
        """Have the members of a run in memory, so that it can go on.

        Raises ValueLost if they cannot be had, since a step that is missing would be taken for one that
        has not run. Also raises NewerVersion and Refused.
        """
        context, meta = self._context, workflow["metadata"]
        if not workflow.get("status", {}).get("journalled") or self._is_open(workflow):
            return
        if not is_final(workflow):
            raise journal_lost(meta["namespace"])
        name, reader = journal.record_name(meta["uid"]), JournalReader(context.store)
        record = await context.store.get(kinds.JOURNAL, meta["namespace"], name)
        if record is None or (await reader.read(record)).finished_at != workflow["status"].get("finishedAt"):
            raise ValueLost(f"the record of its steps, the Journal {name}, no longer exists")
        await context.members.open(workflow, reader.contents)
        self._rest_later(workflow)
        for below in self._below(workflow):
            # The history reads a run with all that is under it.
            with suppress(ValueLost):
                await self.require(below)

    async def rest(self, place: tuple[str, str]) -> datetime | None:
        context, (namespace, uid), now = self._context, place, self._context.clock.now()
        log, root = context.journals.by_namespace.get(namespace), context.cache.by_uid(uid)
        members = log.contents.families.get(uid) if log else None
        if members is not None and root is None:
            context.members.close(namespace, uid)
        if not (log and root and is_final(root)) or members is None:
            self._due.pop(uid, None)
            return None
        if (due := self._due.setdefault(uid, now + context.settings.rest_after)) > now:
            return due
        if not self._is_over(root):
            # Nothing tells of the end of what it waits for. The longer that has taken, the less it looks.
            return now + min(max(now - due, _SHORTEST_LOOK), _LONGEST_LOOK)
        continue_in(Urgency.TIDYING)
        written = [*members.values()]
        # A JobBatch's ledger has all that its carriers did.
        if root["kind"] == kinds.WORKFLOW.name and root["status"].get("journalled"):
            try:
                await self._write(root, log.contents.entries_of(uid))
            except Refused as error:
                if error.cause != "Terminating":
                    raise
                return None  # The run is about to be deleted with its namespace, which closes the family.
        unchanged = context.cache.by_uid(uid) is root and log.contents.families.get(uid) is members
        if unchanged and [*members.values()] == written and self._is_over(root):
            context.members.close(namespace, uid)
        return now

    def _changed(self, old: Object | None, new: Object | None) -> None:
        if new is None or is_final(new) or (old and is_final(old)):
            self._rest_later(new or old or {})

    def _rest_later(self, root: Object) -> None:
        meta = root["metadata"]
        log = self._context.journals.by_namespace.get(meta["namespace"])
        if log and meta["uid"] in log.contents.families:
            self._context.queue.add(self.rest, (meta["namespace"], meta["uid"]))

    def _is_open(self, root: Object) -> bool:
        return self._context.members.family(root["metadata"]["namespace"], uid_of(root)) is not None

    def _is_over(self, root: Object) -> bool:
        """Whether no part of the outermost run, no failed undo and no Job's `deps` needs the family."""
        outermost = self._context.cache.lineage(root)[0]
        if self.is_live(uid_of(root)) or self.is_unarchived(uid_of(outermost)) or not is_quiet(outermost):
            return False
        members = self._context.members.family(root["metadata"]["namespace"], uid_of(root)) or {}
        if any(map(self._context.dependants.of, members.values())):
            return False
        real = (each for uid in (uid_of(root), *members) for each in self._context.cache.children(uid))
        parts = (*members.values(), *(each for each in real if not is_journalled(uid_of(each))))
        is_stuck = any(retention.is_failed_undo(each) for each in (*parts, *self._below(root)))
        return is_quiet(root) and all(map(is_quiet, parts)) and not is_stuck

    def _below(self, body: Object) -> Iterator[Object]:
        """The real Workflows under it, at any depth."""
        for each in self._context.cache.descendants(body):
            if each["kind"] == kinds.WORKFLOW.name and not is_journalled(uid_of(each)):
                yield each

    async def _write(self, root: Object, entries: list[journal.Entry]) -> None:
        store, meta, owner = self._context.store, root["metadata"], owner_of(root)
        namespace, name = meta["namespace"], journal.record_name(meta["uid"])
        versions = (entry[1]["metadata"]["resourceVersion"] for entry in entries[1:])
        chunks = Chunks(namespace, owner, f"{name}-{names.digest(*versions)}")
        await chunks.append(entries)
        await chunks.seal(store, down_to=_LARGEST_TAIL)
        head = chunks.head().model_copy(update={"finished_at": root["status"].get("finishedAt")})
        data = head.model_dump_json(exclude_none=True)
        labels = {names.WORKFLOW: label(root, names.WORKFLOW) or meta["name"]}
        try:
            await store.create(journal.new_object(namespace, name, "record", data, owner, labels))
        except AlreadyExists:
            if (earlier := await store.get(kinds.JOURNAL, namespace, name)) is None:
                raise Conflict(f"the Journal {name} was deleted while it was being written") from None
            guard = {"resourceVersion": earlier["metadata"]["resourceVersion"]}
            await store.patch(kinds.JOURNAL, namespace, name, {"metadata": guard, "data": data})
            with suppress(ValueLost):
                for segment in sorted({*read_head(earlier).segment_names()} - {*head.segment_names()}):
                    await store.delete(kinds.JOURNAL, namespace, segment)
