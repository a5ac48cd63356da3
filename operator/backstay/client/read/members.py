"""Reading the Jobs and Workflows that are kept in the journal: in its live log, or at rest in records."""

import builtins
import logging
from collections import defaultdict
from collections.abc import AsyncGenerator, Collection
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain

from backstay.api import kinds, names, selector
from backstay.api.base import Object
from backstay.api.kinds import Kind
from backstay.api.recent import Recent
from backstay.api.stored import journal
from backstay.api.stored.fields import label, uid_of, version_of
from backstay.client.read.live_log import UNREADABLE, LiveLog, read_log
from backstay.concurrency import gather_some
from backstay.outputs.journal_reader import JournalReader
from backstay.ports import Refused, Store, Unavailable

_KEPT_MEMBERS = 20_000

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Family:
    """What one real Workflow has in the journal, at one moment."""

    members: dict[str, Object] = field(default_factory=dict)
    """By UID."""
    is_live: bool = False
    withheld: str | None = None
    """Why it could not be read."""

    def named(self, kind: Kind, name: str) -> Object | None:
        return self._by_name.get((kind.name, name))

    def jobs_of(self, run: str) -> list[Object]:
        return self._by_run.get(run, [])

    def require_readable(self) -> None:
        if self.withheld:
            raise Refused("Forbidden", self.withheld)

    @cached_property
    def _by_name(self) -> dict[tuple[str, str], Object]:
        return {(body["kind"], body["metadata"]["name"]): body for body in self.members.values()}

    @cached_property
    def _by_run(self) -> dict[str | None, list[Object]]:
        jobs = defaultdict[str | None, list[Object]](list)
        for body in self.members.values():
            if body["kind"] == kinds.JOB.name:
                jobs[label(body, names.RUN)].append(body)
        return jobs


class Members:
    """What cannot be read is left out, with one warning for each cause.

    The live log is always read first, since a family's record is written before it leaves that log.
    """

    def __init__(self, store: Store, namespace: str) -> None:
        self._store, self._namespace = store, namespace
        self._logs: dict[str, LiveLog] = {}
        self._records = Recent[str, tuple[int, Family]](_KEPT_MEMBERS)
        """By UID, with their versions."""
        self._warned: set[str] = set()

    async def family(self, uid: str) -> Family:
        """That of a real Workflow, or the one that a member is in."""
        return await self._look(journal.family_of(uid), fresh=True)

    async def follow(self, uid: str) -> AsyncGenerator[Family, None]:
        """The same, now and whenever it has changed. If the watch is refused, the last is withheld."""
        root, log = journal.family_of(uid), self._live(self._namespace)
        async with log.watched() as watch:
            changed, listings = log.changed, log.listings
            yield (last := await self._look(root, fresh=True))
            while not watch.done():
                await changed.wait()
                is_current = not (last.is_live or last.withheld) and listings == log.listings
                changed, heard = log.changed, log.listings
                try:
                    family = await self._look(root, fresh=False, at_rest=last if is_current else None)
                except Unavailable:
                    changed.set()  # The Store has already waited for as long as its patience.
                    continue
                listings = heard
                if family != last:
                    yield (last := family)
            try:
                watch.result()
            except Refused as error:
                yield self._withhold(error)

    async def list(
        self, among: Collection[Kind], namespace: str | None, labels: str = "", *, at_rest: bool = True
    ) -> builtins.list[Object]:
        """Those that a selector matches. Unless it names their runs, `at_rest` reads every record."""
        chosen, wanted = selector.parse(labels), {kind.name for kind in among}
        runs = [
            f"{names.WORKFLOW} in ({','.join(each.values)})"
            for each in chosen.requirements
            if (each.key, each.operator) == (names.WORKFLOW, "in")
        ]
        families: dict[str, Collection[Object]] = {}
        for head in await self._parts(namespace, "head"):
            (log := self._live(head["metadata"]["namespace"])).note(head)
            try:
                for root, members in (await log.known()).items():
                    families[journal.record_name(root)] = [*members.values()]
            except UNREADABLE as error:
                self._withhold(error)
        records = await self._parts(namespace, "record", *runs) if at_rest else []
        closed = [record for record in records if record["metadata"]["name"] not in families]
        rested = (family.members.values() for family in await gather_some(self._read_record, closed))
        found = chain(*families.values(), *rested)
        return selector.matching(labels, (body for body in found if body["kind"] in wanted))

    def _live(self, namespace: str) -> LiveLog:
        if namespace not in self._logs:
            self._logs[namespace] = LiveLog(self._store, namespace)
        return self._logs[namespace]

    async def _look(self, root: str, *, fresh: bool, at_rest: Family | None = None) -> Family:
        """`at_rest` is what its record is known to hold."""
        log, unread = self._live(self._namespace), None
        try:
            if (members := (await (log.fresh() if fresh else log.known())).get(root)) is not None:
                return Family(dict(members), is_live=True)
        except UNREADABLE as error:
            unread = error
        if at_rest is not None and not unread:
            return at_rest
        try:
            record = await self._store.get(kinds.JOURNAL, self._namespace, journal.record_name(root))
        except Refused as error:
            record, unread = None, unread or error
        if unread:
            return await self._read_record(record) if record else self._withhold(unread)
        family = await self._read_record(record) if record else Family()
        # Another call may have seen the family return to the live log meanwhile.
        return await self._look(root, fresh=False, at_rest=family)

    async def _parts(self, namespace: str | None, part: journal.Part, *terms: str) -> Collection[Object]:
        try:
            chosen = ",".join((f"{names.JOURNAL}={part}", *terms))
            return (await self._store.list(kinds.JOURNAL, namespace, chosen)).objects
        except Refused as error:
            if error.cause != "NoSuchKind":
                self._withhold(error)
            return []

    async def _read_record(self, record: Object) -> Family:
        version, family = self._records.get(uid := uid_of(record)) or (0, Family())
        if version < version_of(record):
            try:
                read = await read_log(self._store, reader := JournalReader(self._store), record)
            except UNREADABLE as error:
                return self._withhold(error)
            if read is None:
                return Family()
            version, family = version_of(read), Family({uid_of(body): body for body in reader.contents})
        self._records.put(uid, (version, family), len(family.members) + 1)
        return family

    def _withhold(self, error: Exception) -> Family:
        why = f"the journal, which holds the Jobs of pooled steps and sub-flows, cannot be read: {error}"
        if isinstance(error, Refused) and error.cause == "Forbidden":
            why += f": ask for get, list and watch on {kinds.JOURNAL.plural}.{names.GROUP}"
        cause = error.cause if isinstance(error, Refused) else type(error).__name__
        if cause not in self._warned:
            self._warned.add(cause)
            _log.warning("steps may lack their args, errors and logs, or be missing, since %s", why)
        return Family(withheld=why)
