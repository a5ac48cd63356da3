"""Which of the artifacts that a task puts are stored when its program ends."""

from __future__ import annotations

import os
from pathlib import Path

from backstay_worker import wire


def to_store(wanted: wire.Artifacts, folder: Path, *, failed: bool = False) -> list[Path]:
    """One that is required is listed even if it is missing, so that storing it reports that."""
    names = wanted.get("always", []) if failed else wanted["put"]
    optional = names if failed else wanted.get("optional", [])
    return [folder / name for name in names if name not in optional or os.path.lexists(folder / name)]
