"""Reads the logs that the operator has copied to the object store."""

from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from functools import partial
from itertools import groupby
from typing import NamedTuple

from backstay.api import limits
from backstay.api.base import Object
from backstay.api.stored import bucket_keys, values, whole_logs
from backstay.api.stored.logs import LogSource
from backstay.api.stored.whole_logs import Segment
from backstay.concurrency import gather_some
from backstay.outputs.bucket_backend import read_whole
from backstay.ports import Files, NotFound

_SMALL = 8 * limits.KIB


class Copy(NamedTuple):
    """One attempt's log."""

    source: LogSource
    segments: list[Segment]
    first: bytes | None
    """The first segment, if it is small. It came with `source`, which saves a second request."""


async def attempts(files: Files, outermost: Object, step: str | None) -> list[Copy]:
    """`step`, if given, is one of the outermost run's own."""
    keys = await files.list(bucket_keys.logs(outermost) + (f"/{step}" if step else ""))
    found = [[*group] for _, group in groupby(whole_logs.segments(keys), key=lambda each: each.folder)]
    return [*filter(None, await gather_some(partial(_open, files), found))]


async def lines(
    files: Files, segments: list[Segment], first: bytes | None = None
) -> AsyncGenerator[str, None]:
    given_until = 0
    for _, session in groupby(segments, key=lambda each: each.session):
        repeated_until = given_until
        for segment in session:
            data, first = first or await read_whole(files, segment.key, limits.STORED), None
            for line in data.decode(errors="replace").split("\n")[1:-1]:
                stamp, _, words = line.partition(" ")
                if (at := int(stamp)) > repeated_until:
                    given_until = max(given_until, at)
                    yield words


async def _open(files: Files, segments: list[Segment]) -> Copy | None:
    head = b""
    with suppress(NotFound, ValueError):
        async with aclosing(files.read(segments[0].key)) as chunks:
            async for chunk in chunks:
                if b"\n" in (head := head + chunk) and len(head) > _SMALL:
                    break
        source = LogSource.model_validate(values.loads(head.partition(b"\n")[0].decode()))
        return Copy(source, segments, head if len(head) <= _SMALL else None)
    return None
