"""Which of the artifacts that a task puts are stored when its program ends, and where they are."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from backstay_worker import wire
from backstay_worker.artifacts import packing
from backstay_worker.artifacts.packing import Unusable


@dataclass(frozen=True)
class Made:
    """An artifact to store. Its methods raise Unusable."""

    name: str
    folder: Path | None
    """The folder of artifacts, or the workspace. None if the task has no workspace."""
    index: int | None = None
    """Its item, if the attempt is a batch."""
    in_workspace: str | None = None
    """Its path in the workspace, if it is there."""

    @property
    def path(self) -> Path:
        if self.folder is None:
            raise Unusable(f"artifacts.workspace.{self.name}: the run has no workspace: set spec.workspace")
        return self.folder / (self.in_workspace or self.name)

    def is_absent(self) -> bool:
        return self.folder is not None and not os.path.lexists(self.path)

    def measure(self) -> tuple[wire.ArtifactKind, int]:
        path, about = self.path, f"artifacts.workspace.{self.name}: {self.in_workspace!r}"
        if self.folder and self.in_workspace:
            if Path(os.path.realpath(path)) != self.folder.resolve() / self.in_workspace:
                raise Unusable(f"{about} is a link, or leads through one: name the path that it points to")
            if self.is_absent():
                cure = "correct the path, or add it to artifacts.optional"
                raise Unusable(f"{about} is not in the workspace: {cure}")
        return packing.measure(path)

    def pack(self, kind: wire.ArtifactKind) -> Iterator[bytes]:
        return packing.pack(self.path, kind, self.folder if self.in_workspace else None)


def to_store(
    wanted: wire.Artifacts,
    folder: Path,
    index: int | None = None,
    *,
    failed: bool = False,
    variables: Mapping[str, str] = os.environ,
) -> list[Made]:
    """One that is required is listed even if it is missing, so that storing it reports that."""
    names = wanted.get("always", []) if failed else wanted["put"]
    optional = names if failed else wanted.get("optional", [])
    paths = wanted.get("workspace", {})
    workspace = Path(variables[wire.WORKSPACE_ENV]) if wire.WORKSPACE_ENV in variables else None
    made = (Made(name, workspace if name in paths else folder, index, paths.get(name)) for name in names)
    return [each for each in made if not (each.name in optional and each.is_absent())]
