"""Where things are in the object store. Every key begins with a namespace.

NAMESPACE/runs/RUN/artifacts/PLACE/NAME/[INDEX/]   deleted with the run
NAMESPACE/runs/RUN/outputs/                        likewise
NAMESPACE/kept/RUN/PLACE/NAME/[INDEX/]             never deleted
NAMESPACE/shared/                                  the users' own, and what tasks publish
NAMESPACE/logs/DAY/RUN/                            deleted with the run's history
NAMESPACE/history/index/, history/runs/NAME/       deleted after the retention

RUN is the name and the UID of the outermost Job or Workflow. PLACE is a step's name, after those of the steps
and items that it is nested in, joined by dots. On a cluster, `ClusterBucket` puts what is ever deleted one
level further down.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, cast

from backstay.api import limits
from backstay.api.base import Object
from backstay.api.stored.journal import stamp_of
from backstay_worker.wire import ArtifactKind

LASTING_AREAS = ("kept", "shared")
"""What belongs to the namespace and outlasts any run."""
PACKED = ".folder.tar"
"""Ends the key of an object under shared/ that is got as the folder which it holds."""
STANDALONE = "=job"
"""The PLACE of a Job that is no step."""
UNDO = "=undo"
"""Follows a step's name in the PLACE of its undo."""

_RUN = re.compile(r"_([0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})$")
_RECEIPT = re.compile(r"(.+)/(\d+)-(\d+)\.(\w+)\.(\d+)\.([0-9a-f]{64})\.(file|program|folder|link)\.done")


def is_key(key: str) -> bool:
    """Whether it names something, and can name nothing outside the folder that it begins with."""
    parts = key.split("/")
    return len(key.encode(errors="replace")) <= 1024 and key.isprintable() and not {"", ".", ".."} & {*parts}


def run_name(root: Object) -> str:
    return f"{root['metadata']['name']}_{root['metadata']['uid']}"


def uid_in(folder: str) -> str | None:
    """The UID in a folder that ends with a RUN."""
    return match[1] if (match := _RUN.search(folder)) else None


def place(nested_in: str | None, step: str, *, undo: bool = False, item: int | None = None) -> str:
    return ".".join(str(part) for part in (nested_in, step + UNDO * undo, item) if part is not None)


def artifacts(root: Object, *, kept: bool) -> str:
    namespace, run = root["metadata"]["namespace"], run_name(root)
    return f"{namespace}/kept/{run}" if kept else f"{namespace}/runs/{run}/artifacts"


def outputs(root: Object) -> str:
    """Without the namespace, as the name of a stored value is."""
    return f"runs/{run_name(root)}/outputs"


def logs(root: Object) -> str:
    meta = root["metadata"]
    return f"{meta['namespace']}/logs/{meta['creationTimestamp'][:10]}/{run_name(root)}"


def parts(folder: str, attempt: tuple[int, int], size: int) -> list[tuple[str, int]]:
    """The objects that hold an artifact's bytes, with their sizes. No two attempts share one."""
    stem = f"{folder}/{attempt[0]}-{attempt[1]}.data"
    return [
        (f"{stem}.{number}" if number else stem, min(size - start, limits.ARTIFACT_PART))
        for number, start in enumerate(range(0, size or 1, limits.ARTIFACT_PART))
    ]


def attempt_of(uid: str, arrival: int | None, launch: int) -> tuple[int, int]:
    """No two Jobs have the same. Those in the journal may share an arrival, so their UIDs tell them apart."""
    return arrival or 0, (stamp_of(uid) << 32) + launch


def acceptance(folder: str, attempt: tuple[int, int]) -> str:
    """An empty object which says that the attempt's task succeeded. One serves all the items of a batch."""
    parts = folder.split("/")
    without_index = parts[: 5 if parts[1] == "kept" else 6]
    return f"{'/'.join(without_index)}/{attempt[0]}-{attempt[1]}.accepted"


@dataclass(frozen=True, slots=True)
class Receipt:
    """Says that an artifact is complete. It is an empty object whose key says all, so a listing reads it."""

    folder: str
    attempt: tuple[int, int]
    """See `attempt_of`. The highest of an artifact's counts."""
    scope: str
    """Differs each time that the step starts afresh."""
    size: int
    sha256: str
    kind: ArtifactKind | Literal["link"]
    """A link's bytes are a JSON list of `wire.Download`, with keys for URLs: what a sub-flow has put."""

    @property
    def key(self) -> str:
        attempt = f"{self.attempt[0]}-{self.attempt[1]}"
        return f"{self.folder}/{attempt}.{self.scope}.{self.size}.{self.sha256}.{self.kind}.done"

    @property
    def parts(self) -> list[tuple[str, int]]:
        return parts(self.folder, self.attempt, self.size)

    @property
    def acceptance(self) -> str:
        return acceptance(self.folder, self.attempt)


def all_receipts(keys: Iterable[str]) -> list[Receipt]:
    found = (match.groups() for match in map(_RECEIPT.fullmatch, keys) if match)
    return [
        Receipt(folder, (int(arrival), int(launch)), scope, int(size), sha256, cast(ArtifactKind, kind))
        for folder, arrival, launch, scope, size, sha256, kind in found
    ]


def receipts(keys: Iterable[str], scope: str | None = None) -> dict[str, Receipt]:
    """The receipt that counts in each folder: of those of that scope, the latest attempt's."""
    return _latest(each for each in all_receipts(keys) if scope in (None, each.scope))


def accepted(keys: Iterable[str]) -> dict[str, Receipt]:
    """As `receipts`, without those of a task that failed after its upload, or that has yet to succeed."""
    present = set(keys)
    return _latest(each for each in all_receipts(present) if each.acceptance in present)


def _latest(found: Iterable[Receipt]) -> dict[str, Receipt]:
    return {each.folder: each for each in sorted(found, key=lambda each: each.attempt)}


def of_latest_scope(found: Iterable[Receipt]) -> list[Receipt]:
    """Of the receipts of one artifact's items, those from the last time that the step started afresh."""
    ordered = sorted(found, key=lambda each: each.attempt)
    return [each for each in ordered if each.scope == ordered[-1].scope]
