"""The journalled Jobs and Workflows, as the stored Journals have them. It shares no code with the reader.

A commit holds only the last state of each object that it changes, and so the referee sees no other.
"""

import base64
import json
import zlib
from functools import lru_cache

from backstay.api import names


def part_of(body):
    return body["metadata"]["labels"][names.JOURNAL]


def segments_of(head):
    prefixes = [prefix for prefix, count in head["segments"] for _ in range(count)]
    return [f"{prefix}-{number}" for number, prefix in enumerate(prefixes)]


@lru_cache(maxsize=64)
def text_of(chunk):
    return zlib.decompressobj().decompress(base64.b64decode(chunk)).decode()


_parse = lru_cache(maxsize=512)(json.loads)


def _replay(chunks):
    """By the UID of each family's Workflow: its members by UID."""
    families = {}
    for verb, subject, *rest in (_parse(line) for chunk in chunks for line in text_of(chunk).splitlines()):
        if verb == "open":
            families[subject] = {}
        elif verb == "close":
            del families[subject]
        elif verb != "run":
            uid = subject["metadata"]["uid"] if verb == "put" else subject
            members = families[uid.partition("-")[2]]
            if verb == "put":
                members[uid] = subject
            elif verb == "drop":
                members.pop(uid, None)
            else:
                metadata = {**members[uid]["metadata"], "resourceVersion": rest[0]}
                members[uid] = {**members[uid], "metadata": metadata, "status": rest[1]}
    return families


class StoredJournal:
    def __init__(self, rig, on_change):
        self._rig, self._on_change = rig, on_change
        self.members = {}
        """By UID: those of the live log, and those of the records of other families."""
        self.live = {}
        self.harmed = set()
        """The names of the Journals that a user has deleted or damaged."""
        self._records = {}
        self._heads = {}
        self._segments = {}
        """What each has held, whether or not it still exists."""
        self._gone = set()

    def is_damaged(self):
        """Whether the live head names a segment that a user has deleted."""
        return "journal" in self._heads and bool(self._missing(self._heads["journal"]) & self.harmed)

    def committed(self, body, deleted):
        name = body["metadata"]["name"]
        if part_of(body).endswith("segment"):
            self._follow_segment(name, body, deleted)
        elif deleted or (name not in self.harmed and self._has_owner(body)):
            self._follow_head(name, body, deleted)

    def _has_owner(self, body):
        """One that has none left is about to be collected."""
        return all(self._rig.store.has(each["uid"]) for each in body["metadata"].get("ownerReferences", ()))

    def _follow_segment(self, name, body, deleted):
        if not deleted:
            self._gone.discard(name)
            self._segments.setdefault(name, body["data"])
            self._rig.referee.check_discretion(f"the Journal {name}", text_of(self._segments[name]))
            return
        self._gone.add(name)
        if name not in self.harmed and self._has_owner(body):
            self._rig.referee.object(
                f"lost: the segment {name} was deleted while {holder} named it"
                for holder, head in self._heads.items()
                if name in segments_of(head)
            )

    def _follow_head(self, name, body, deleted):
        referee, earlier, families = self._rig.referee, self._heads.pop(name, {}), {}
        head = {} if deleted else json.loads(body["data"])
        has_new_leader = part_of(body) == "head" and earlier and head.get("term") != earlier["term"]
        if has_new_leader and self._missing(earlier) & self.harmed:
            referee.excuse_loss()
        if head:
            self._heads[name] = head
            sealed = segments_of(head)
            if missing := self._missing(head) - self.harmed:
                referee.object([f"lost: {name} names {sorted(missing)}, which do not exist"])
                return
            for chunk in head["tail"]:
                referee.check_discretion(f"the Journal {name}", text_of(chunk))
            families = _replay([*(self._segments[each] for each in sealed), *head["tail"]])
        if part_of(body) == "head":
            self._take_live(families)
        else:
            self._records[name] = families
            self._rig.trace("record", f"{name} is {'gone' if deleted else 'written'}")
        stored = {root: each for record in self._records.values() for root, each in record.items()}
        self._take({uid: each for family in (stored | self.live).values() for uid, each in family.items()})

    def _missing(self, head):
        return {each for each in segments_of(head) if each in self._gone or each not in self._segments}

    def _take_live(self, families):
        before, self.live = self.live, families
        for root in families.keys() - before.keys():
            self._rig.trace("journal", f"{'reopens' if families[root] else 'opens'} the family of {root}")
        for root in sorted(before.keys() - families.keys()):
            self._rig.trace("journal", f"closes the family of {root}")
            body = self._rig.store.by_uid(root) or {}
            status = body.get("status", {})
            kept = self._heads.get(f"record-{root}")
            is_whole = kept and kept.get("finishedAt") == status.get("finishedAt")
            if body.get("kind") == "JobBatch":
                is_whole = "finishedAt" in status
            if status.get("journalled") and not (is_whole or self._rig.referee.has_loss):
                self._rig.referee.object([f"lost: the family of {root} was closed with no record"])

    def _take(self, members):
        before, self.members = self.members, members
        for uid, body in members.items():
            earlier = before.get(uid)
            if not earlier or earlier["metadata"]["resourceVersion"] != body["metadata"]["resourceVersion"]:
                self._on_change(earlier, body, False)
        for uid, body in before.items():
            if uid not in members:
                self._on_change(body, body, True)
