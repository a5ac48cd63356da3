"""The stored form of a journal: a log of the Jobs and Workflows that are not API objects.

A log is a head and its segments, each a `Journal` object. It is a sequence of chunks, and a chunk is a zlib
stream of entries, one JSON list to a line. The last chunks are the head's tail. The others are segments.

Each namespace has one live log. A family, which is what one real Workflow has in it, moves to a log of its
own, its record, once the run is over.
"""

import base64
import zlib
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

from pydantic import Field

from backstay.api import kinds, names
from backstay.api.base import Model, Object, Owner
from backstay.api.stored import values

HEAD = "journal"
"""The name of a namespace's live head."""

Part = Literal["head", "segment", "record", "record-segment"]
"""The values of the label `names.JOURNAL`."""

Entry = list[Any]
"""One of: `["open", ROOT]`, `["close", ROOT]`, `["put", BODY]`, `["status", UID, VERSION, STATUS]`,
`["drop", UID]` and `["run", ROOT, BASIS, STATUS]`. ROOT is the UID of a family's Workflow."""

_STAMP_END = 14


class Head(Model):
    version: Literal[1] = 1
    term: int = 0
    """Raised by each new leader, which makes the last one's writes conflict."""
    sequence: int = 0
    """Raised by each commit, so that no two are alike."""
    base: str = ""
    """Changes when the log is rewritten. Until then, it only grows."""
    segments: list[tuple[str, int]] = Field(default_factory=list)
    """Runs of segments: how their names start, and how many there are."""
    tail: list[str] = Field(default_factory=list)
    finished_at: str | None = None
    """In a record: when its run finished. A run that is retried finishes again, and has a new record."""

    def segment_names(self) -> list[str]:
        prefixes = (prefix for prefix, count in self.segments for _ in range(count))
        return [segment_name(prefix, number) for number, prefix in enumerate(prefixes)]


def segment_name(prefix: str, number: int) -> str:
    return f"{prefix}-{number}"


def record_name(root: str) -> str:
    return f"record-{root}"


def new_object(
    namespace: str, name: str, part: Part, data: str, owner: Owner | None, labels: dict[str, str]
) -> Object:
    metadata = {
        "name": name,
        "namespace": namespace,
        "labels": {**labels, names.MANAGED_BY: names.MANAGER, names.JOURNAL: part},
        "ownerReferences": [owner.dump()] if owner else [],
    }
    return {"apiVersion": names.API_VERSION, "kind": kinds.JOURNAL.name, "metadata": metadata, "data": data}


def lines_of(chunk: str) -> list[bytes]:
    """Raises ValueError if it is damaged. The stream is flushed and not ended, since a chunk may grow."""
    try:
        return zlib.decompressobj().decompress(base64.b64decode(chunk, validate=True)).splitlines()
    except zlib.error as error:
        raise ValueError(str(error)) from None


def new_uid(stamp: int, root: str) -> str:
    """It names its family. Such UIDs sort by age and after every real one, which breaks ties of arrival."""
    return f"j{stamp:013x}-{root}"


def is_journalled(uid: str | None) -> bool:
    return uid is not None and uid.startswith("j")


def stamp_of(uid: str) -> int:
    """Higher for each new member. 0 for a real object."""
    return int(uid[1:_STAMP_END], 16) if is_journalled(uid) else 0


def family_of(uid: str) -> str:
    """The UID of the real Workflow that a journalled object is under. A real object's is its own."""
    return uid[_STAMP_END + 1 :] if is_journalled(uid) else uid


class EarlyStatus(NamedTuple):
    """A status of a real Workflow that is in the journal before it is in the API server."""

    basis: str
    """The digest of the status that it follows. Once the API server has any other, that one counts."""
    status: Object


def status_digest(body: Object) -> str:
    return names.digest(values.canonical(body.get("status")), length=16)


class Contents:
    """What a log's entries add up to."""

    def __init__(self) -> None:
        self.families: dict[str, dict[str, Object]] = {}
        """By root, its members by UID, oldest first."""
        self.statuses: dict[str, EarlyStatus] = {}
        """By root."""

    def __iter__(self) -> Iterator[Object]:
        for members in self.families.values():
            yield from members.values()

    def get(self, uid: str) -> Object | None:
        return self.families.get(family_of(uid), {}).get(uid)

    def apply(self, entry: Entry) -> None:
        """Raises ValueError or LookupError for an entry that does not follow from those before it."""
        match entry:
            case ["status", uid, version, status]:
                members = self.families[family_of(uid)]
                metadata = {**members[uid]["metadata"], "resourceVersion": version}
                members[uid] = {**members[uid], "metadata": metadata, "status": status}
            case ["put", body]:
                uid = body["metadata"]["uid"]
                self.families[family_of(uid)][uid] = body
            case ["drop", uid]:
                self.families[family_of(uid)].pop(uid, None)
            case ["run", root, basis, status]:
                self.statuses[root] = EarlyStatus(basis, status)
            case ["open", root]:
                self.families[root] = {}
            case ["close", root]:
                del self.families[root]
                self.statuses.pop(root, None)
            case _:
                raise ValueError("an entry is of no known kind")

    def entries(self) -> list[Entry]:
        """The shortest log with these contents."""
        members = (entry for root in self.families for entry in self.entries_of(root))
        return [*members, *(["run", root, *early] for root, early in self.statuses.items())]

    def entries_of(self, root: str) -> list[Entry]:
        return [["open", root], *(["put", body] for body in self.families[root].values())]
