"""Lists a run's artifacts, and reads them."""

import asyncio
import errno
import hashlib
import os
import tempfile
from collections import defaultdict
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import dataclass, field
from pathlib import Path

from backstay.api import kinds
from backstay.api.base import Object
from backstay.api.stored import bucket_keys
from backstay.api.stored.bucket_keys import Receipt
from backstay.client.errors import ClientError, Deleted, WrongState
from backstay.client.namespace import Namespace
from backstay.client.read import stored_run
from backstay.client.read.report import View
from backstay.client.ref import Target
from backstay.ports import NoObjectStore, NotFound
from backstay_worker.artifacts import packing


@dataclass(frozen=True, slots=True)
class Artifact(View):
    """A file or a folder of a step that has succeeded."""

    step: str | None
    """None for a Job's own. A step in a sub-flow is `OUTER.INNER`, and an undo is `STEP=undo`."""
    name: str
    index: int | None
    """Its item, in a fan-out."""
    size: int
    sha256: str
    """Of the file, or of the folder's tar archive."""
    is_folder: bool
    kept: bool
    url: str | None
    """For one that is kept: what another run can `get`."""
    key: str = field(repr=False)
    """Where its receipt is in the object store."""

    @property
    def path(self) -> str:
        return "/".join(str(part) for part in (self.step, self.name, self.index) if part is not None)


async def listed(objects: Namespace, target: Target, step: str | None) -> list[Artifact]:
    root = await (objects.find(target, kinds.WORKFLOW) if step else objects.find(target))
    if "parent" in (link := root["spec"].get("link", {})):
        raise WrongState(
            f"{target} is part of a run: name that, as in {link.get('workflow') or 'its parent'}"
        )
    if step:
        await stored_run.declared_step(objects, root, step)
    try:
        found = [each for kept in (False, True) for each in await _in_area(objects, root, kept=kept)]
    except NoObjectStore:
        return []
    if step:
        found = [each for each in found if (each.step or "").replace("=", ".").split(".")[0] == step]
    return sorted(found, key=lambda each: (each.step or "", each.name, each.index or 0))


async def _in_area(objects: Namespace, root: Object, *, kept: bool) -> list[Artifact]:
    area = bucket_keys.artifacts(root, kept=kept)
    by_name = defaultdict[tuple[str, ...], list[Receipt]](list)
    for folder, receipt in bucket_keys.accepted(await objects.files.list(area)).items():
        by_name[tuple(folder[len(area) + 1 :].split("/")[:2])].append(receipt)
    return [
        Artifact(
            step=None if place == bucket_keys.STANDALONE else place,
            name=name,
            index=int(index) if (index := each.folder[len(f"{area}/{place}/{name}/") :]) else None,
            size=each.size,
            sha256=each.sha256,
            is_folder=each.kind == "folder",
            kept=kept,
            url=f"store://{each.folder.partition('/')[2]}" if kept else None,
            key=each.key,
        )
        for (place, name), receipts in by_name.items()
        for each in bucket_keys.of_latest_scope(receipts)
    ]


async def read(objects: Namespace, artifact: Artifact) -> AsyncGenerator[bytes, None]:
    """The last chunk comes only once the checksum is known to be right."""
    checksum, held = hashlib.sha256(), b""
    try:
        for key, _ in _receipt(artifact).parts:
            async with aclosing(objects.files.read(key)) as chunks:
                async for chunk in chunks:
                    if held:
                        yield held
                    checksum.update(held := chunk)
    except NotFound:
        raise Deleted(f"the artifact {artifact.path} has been deleted") from None
    if checksum.hexdigest() != artifact.sha256:
        raise ClientError(
            f"the artifact {artifact.path} has a wrong checksum, so it was changed in the store"
        )
    if held:
        yield held


async def download(objects: Namespace, artifact: Artifact, destination: str | os.PathLike[str]) -> Path:
    """The destination appears whole or not at all, and nothing is overwritten."""
    if os.path.lexists(path := Path(destination)):
        raise FileExistsError(errno.EEXIST, "it exists: remove it, or download to another folder", str(path))
    path.parent.mkdir(parents=True, exist_ok=True)
    with (
        tempfile.TemporaryDirectory(dir=path.parent, prefix=".backstay-") as scratch,
        Path(scratch, "stream").open("w+b") as file,
    ):
        async with aclosing(read(objects, artifact)) as chunks:
            async for chunk in chunks:
                file.write(chunk)
        file.seek(0)
        whole = Path(file.name)
        if artifact.is_folder:
            try:
                await asyncio.to_thread(packing.unpack, file, "folder", whole := Path(scratch, "folder"))
            except packing.Unusable as error:
                raise ClientError(f"the artifact {artifact.path} cannot be unpacked: {error}") from None
        elif _receipt(artifact).kind == "program":
            whole.chmod(0o755)
        return whole.rename(path)


def _receipt(artifact: Artifact) -> Receipt:
    [receipt] = bucket_keys.all_receipts([artifact.key])
    return receipt
