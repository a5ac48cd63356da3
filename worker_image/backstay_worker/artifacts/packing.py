"""A file or a folder as one stream of bytes, and back. A folder is a tar archive that nothing can escape."""

from __future__ import annotations

import os
import shutil
import stat
import tarfile
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import IO

from backstay_worker import wire

CHUNK = 1024 * 1024
DEEPEST = 100
"""Levels in a folder. Python cannot walk or remove a tree that is much deeper."""
_BLOCK = tarfile.BLOCKSIZE
_LONGEST_SHORT_NAME = 100
_END = bytes(2 * _BLOCK)
# The program chose what is read. A link could name the pod's token, and a pipe would block.
_READ = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK


class Unusable(Exception):
    """The artifact cannot be stored or given, and another try would end the same way."""


def measure(path: Path) -> tuple[wire.ArtifactKind, int]:
    """What the path holds, and the length of its stream. Raises Unusable."""
    try:
        status = path.lstat()
    except FileNotFoundError:
        cure = f"write $BACKSTAY_ARTIFACTS/{path.name}, or remove it from artifacts.put"
        raise Unusable(f"the artifact {path.name} was not written: {cure}") from None
    if stat.S_ISREG(status.st_mode):
        return "program" if status.st_mode & stat.S_IXUSR else "file", status.st_size
    if not stat.S_ISDIR(status.st_mode):
        raise Unusable(f"the artifact {path.name} is a link or a device: write a file or a folder there")
    size = len(_END)
    for entry in _entries(path):
        size += _BLOCK + _padded(entry.size) + _long_name(entry.name + "/" * entry.isdir())
        size += _long_name(entry.linkname)
    return "folder", size


def pack(path: Path, kind: wire.ArtifactKind, shared: Path | None = None) -> Iterator[bytes]:
    """The stream, in pieces of about CHUNK. Raises Unusable.

    `shared` is a folder that holds the path, and that other programs may be changing.
    """
    try:
        if kind != "folder":
            yield from _contents(str(path), shared)
            return
        pending = bytearray()
        for entry in _entries(path):
            pending += entry.tobuf(tarfile.GNU_FORMAT, "utf-8", "surrogateescape")
            written = 0
            for chunk in _contents(f"{path}/{entry.name}", shared) if entry.size else ():
                written += len(chunk)
                pending += chunk
                if len(pending) >= CHUNK:
                    yield bytes(pending)
                    pending.clear()
            if written != entry.size:
                raise changed(path)
            pending += bytes(_padded(written) - written)
            if len(pending) >= CHUNK:
                yield bytes(pending)
                pending.clear()
        yield bytes(pending + _END)
    except OSError as error:
        raise Unusable(f"the artifact {path.name} cannot be read: {error}") from None


def changed(path: Path) -> Unusable:
    return Unusable(f"the artifact {path.name} changed while it was stored: finish writing it before the end")


def unpack(
    stream: IO[bytes], kind: wire.ArtifactKind, path: Path, part: str = "", *, for_any_user: bool = False
) -> None:
    """Write the stream to a path that does not exist. Raises Unusable, or OSError for the disk.

    With `part`, only that file or folder of it is written, and nothing if it has none.
    """
    if kind != "folder":
        if part:
            raise Unusable(f"it is a file, so it holds no {part!r}: remove the path from its source")
        _write(stream, path, _file_mode(0o755 if kind == "program" else 0o644, for_any_user))
        return
    if not part:
        make_folder(path, for_any_user=for_any_user)
    links = []
    try:
        with tarfile.open(fileobj=stream, mode="r|", bufsize=64 * 1024, encoding="utf-8") as archive:
            while entry := archive.next():
                archive.members.clear()  # type: ignore[attr-defined]  # It would keep every header.
                if part and entry.issym() and f"{part}/".startswith(f"{entry.name}/"):
                    raise Unusable(f"{entry.name!r} is a link: name the path that it points to")
                if part and not f"{entry.name}/".startswith(f"{part}/"):
                    continue
                name = entry.name[len(part) + 1 :] if part else entry.name
                target = path if part and not name else inside(path, name)
                if entry.isdir():
                    make_folder(target, for_any_user=for_any_user)
                    if not for_any_user:
                        target.chmod(entry.mode & 0o777 | stat.S_IRWXU)
                elif entry.issym():
                    links.append((name, entry.linkname))
                elif entry.isreg() and (contents := archive.extractfile(entry)):
                    _write(contents, target, _file_mode(entry.mode, for_any_user))
                    os.utime(target, (entry.mtime, entry.mtime))
                else:
                    raise Unusable(f"{entry.name!r} is not a file, a folder or a symbolic link")
    except tarfile.TarError as error:
        raise Unusable(f"the stored folder is damaged: {error}") from None
    # Links come last, so that nothing is written through one.
    for name, text in links:
        if (parent := inside(path, name).parent).resolve() != path.resolve() / parent.relative_to(path):
            raise Unusable(f"the link {name!r} is inside another link")
        inside(path, name).symlink_to(text)
    for name, text in links:
        _check_link(path, name, text)


def inside(folder: Path, name: str) -> Path:
    """The path of that name under the folder. Raises Unusable if the name leads elsewhere."""
    relative = PurePosixPath(name)
    if relative.is_absolute() or ".." in relative.parts or not relative.parts:
        raise Unusable(f"the name {name!r} leads out of its folder")
    return folder / relative


def make_folder(path: Path, *, for_any_user: bool) -> None:
    if not path.parent.is_dir():
        make_folder(path.parent, for_any_user=for_any_user)
    path.mkdir(exist_ok=True)
    if for_any_user:
        path.chmod(0o777)


def remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def _entries(root: Path) -> Iterator[tarfile.TarInfo]:
    """Everything under the folder, each folder before its contents. No link is followed."""
    unread = [""]
    try:
        while unread:
            with os.scandir(f"{root}/{(folder := unread.pop())}") as listing:
                names = sorted(each.name for each in listing)
            if names and folder.count("/") >= DEEPEST:
                raise Unusable(
                    f"the artifact {root.name} is more than {DEEPEST} levels deep: pack it into one file"
                )
            for name in names:
                entry = _describe(root, folder + name)
                if entry.isdir():
                    unread.append(f"{entry.name}/")
                yield entry
    except OSError as error:
        raise Unusable(f"the artifact {root.name} cannot be read: {error}") from None


def _describe(root: Path, name: str) -> tarfile.TarInfo:
    status, entry = os.lstat(f"{root}/{name}"), tarfile.TarInfo(name)
    entry.mode, entry.mtime = status.st_mode & 0o777, int(status.st_mtime)
    if stat.S_ISREG(status.st_mode):
        entry.size = status.st_size
    elif stat.S_ISDIR(status.st_mode):
        entry.type = tarfile.DIRTYPE
    elif stat.S_ISLNK(status.st_mode):
        entry.type, entry.linkname = tarfile.SYMTYPE, os.readlink(f"{root}/{name}")  # noqa: PTH115
        _check_link(root, name, entry.linkname)
    else:
        raise Unusable(f"{root.name}/{name} is a pipe, a socket or a device: remove it from the artifact")
    return entry


def _check_link(root: Path, name: str, text: str) -> None:
    as_written = PurePosixPath(os.path.normpath(PurePosixPath(name).parent / text))
    leaves = as_written.is_absolute() or as_written.parts[:1] == ("..",)
    if leaves or not Path(os.path.realpath(root / name)).is_relative_to(root.resolve()):
        cure = "copy what it points to, or point it at a relative path inside"
        raise Unusable(f"the link {name!r} points out of its artifact, to {text!r}: {cure}")


def _contents(path: str, shared: Path | None) -> Iterator[bytes]:
    descriptor = _open_under(shared, path) if shared else os.open(path, _READ)
    with os.fdopen(descriptor, "rb", buffering=0) as file:
        while chunk := file.read(CHUNK):
            yield chunk


def _open_under(folder: Path, path: str) -> int:
    """One level at a time, since a folder on the way may have become a link after it was checked."""
    descriptor = os.open(folder, os.O_RDONLY)
    for part in Path(path).relative_to(folder).parts:
        parent = descriptor
        try:
            descriptor = os.open(part, _READ, dir_fd=parent)
        finally:
            os.close(parent)
    return descriptor


def _file_mode(stored: int, for_any_user: bool) -> int:
    if for_any_user:
        return 0o777 if stored & stat.S_IXUSR else 0o666
    return stored & 0o777 | stat.S_IRUSR


def _write(source: IO[bytes], path: Path, mode: int) -> None:
    with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
        os.fchmod(file.fileno(), mode)
        shutil.copyfileobj(source, file, CHUNK)


def _padded(size: int) -> int:
    return -(-size // _BLOCK) * _BLOCK


def _long_name(name: str) -> int:
    """The bytes that GNU tar adds for a name that does not fit in a header."""
    length = len(name.encode("utf-8", "surrogateescape"))
    return _BLOCK + _padded(length + 1) if length > _LONGEST_SHORT_NAME else 0
