"""The folder that a handler sees as `job.artifacts`. Each item of a batch has one of its own."""

from __future__ import annotations

import os
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

from backstay_worker import wire
from backstay_worker.artifacts import packing
from backstay_worker.artifacts.selection import Made, to_store
from backstay_worker.handlers import Handler
from backstay_worker.job import Job
from backstay_worker.outcomes import Discard


class BadArtifact(Discard):
    """The handler did not leave what `artifacts.put` names, and would do the same again."""

    reason = wire.BAD_ARTIFACT


def with_folder(
    handler: Handler, assignment: wire.Assignment, wait: Callable[[Awaitable[Any]], Any]
) -> Handler:
    """The handler, given its folder. It fails unless it leaves there what it must put."""
    root, wanted = Path(assignment["artifacts"]["folder"]), assignment["artifacts"]

    def call(job: Job) -> Any:
        # An item's key ends with its index.
        folder = _item_folder(root, job.key.rpartition("-")[2]) if assignment.get("batch") else root
        job.artifacts = folder
        os.environ[wire.ARTIFACTS_ENV] = str(folder)
        try:
            value = handler(job)
            value = wait(value) if hasattr(type(value), "__await__") else value
        finally:
            os.environ.pop(wire.ARTIFACTS_ENV, None)
        try:
            for made in to_store(wanted, folder):
                made.measure()
        except packing.Unusable as error:
            raise BadArtifact(error) from None
        return value

    return call


def to_put(assignment: wire.Assignment, result: wire.Result) -> list[Made]:
    """What an attempt with this result has to store, as `Transfer.put` takes it."""
    root, wanted = Path(assignment["artifacts"]["folder"]), assignment["artifacts"]
    if not (batch := assignment.get("batch")):
        if not (has_failed(assignment, result) or result["outcome"] == "complete"):
            return []
        return to_store(wanted, root, failed=has_failed(assignment, result))
    failed = {failure["position"] for failure in result.get("failures", ())}
    return [
        made
        for position, index in enumerate(batch["indexes"][: result.get("reached", 0)])
        if position not in failed
        for made in to_store(wanted, root / wire.ITEMS_FOLDER / str(index), index)
    ]


def has_failed(assignment: wire.Assignment, result: wire.Result) -> bool:
    """If so, this result stands even if what it has to store cannot be stored."""
    return not assignment.get("batch") and result["outcome"] in ("retry", "discard")


class SharedFiles:
    """What the items of a batch all get. If one changes it, those after it compute from the wrong input."""

    def __init__(self, assignment: wire.Assignment) -> None:
        root = Path(assignment["artifacts"]["folder"])
        shared = [*root.iterdir()] if assignment.get("batch") else []
        paths = [each for each in shared if each.is_file()] + [
            Path(parent, name)
            for each in shared
            if each.name != wire.ITEMS_FOLDER
            for parent, _, names in os.walk(each)
            for name in names
        ]
        self._root, self._before = root, {path: _version(path) for path in paths}

    def check(self) -> None:
        """Raises Unusable."""
        for path, version in self._before.items():
            if _version(path) != version:
                raise packing.Unusable(
                    f"an item changed {path.relative_to(self._root)}, which its whole batch shares: "
                    "change a copy of it"
                )


def _version(path: Path) -> tuple[int, int, int] | None:
    try:
        status = path.lstat()
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns


def _item_folder(root: Path, index: str) -> Path:
    """What all the items get is downloaded once, and linked into the folder of each."""
    folder = root / wire.ITEMS_FOLDER / index
    folder.mkdir(parents=True, exist_ok=True)
    for shared in root.iterdir():
        if shared.name != wire.ITEMS_FOLDER and not (folder / shared.name).exists():
            (folder / shared.name).symlink_to(shared)
    return folder
