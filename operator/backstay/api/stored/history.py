"""A finished run in the object store: a snapshot of its objects and values, and a row for listings."""

import re
import zlib
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Literal, Self

from backstay.api import limits
from backstay.api.base import Model, Object
from backstay.api.stored import values

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MILLISECOND = timedelta(milliseconds=1)
_END_OF_TIME = 10**15 - 1
_ENTRY = re.compile(r"([^/]+)/history/.*/(\d{15})_(Job|JobBatch|Workflow)_([A-Za-z]+)_([^_/]+)_([^_/]+)")
_GZIP = 31
_ROW_FIELD = 2 * limits.KIB
LARGEST = 256 * limits.MIB
"""No snapshot unpacks to more."""


def index(namespace: str) -> str:
    return f"{namespace}/history/index"


def of_name(namespace: str, name: str) -> str:
    return f"{namespace}/history/runs/{name}"


def position(finished_at: datetime) -> str:
    """What a key begins with. It counts down, so that a listing gives the newest first."""
    return f"{_END_OF_TIME - max((finished_at - _EPOCH) // _MILLISECOND, 0):015}"


@dataclass(frozen=True, slots=True)
class IndexEntry:
    """What the keys of an archived run say, so that a listing can choose among them without reading any."""

    namespace: str
    position: str
    kind: str
    phase: str
    name: str
    uid: str

    @classmethod
    def of(cls, root: Object) -> Self:
        meta, status = root["metadata"], root["status"]
        finished = position(datetime.fromisoformat(status["finishedAt"]))
        return cls(meta["namespace"], finished, root["kind"], status["phase"], meta["name"], meta["uid"])

    @classmethod
    def read(cls, keys: list[str]) -> list[Self]:
        return [cls(*match.groups()) for match in map(_ENTRY.fullmatch, keys) if match]

    @property
    def row_key(self) -> str:
        return f"{index(self.namespace)}/{self._leaf}"

    @property
    def snapshot_key(self) -> str:
        return f"{of_name(self.namespace, self.name)}/{self._leaf}"

    @property
    def _leaf(self) -> str:
        return "_".join((self.position, self.kind, self.phase, self.name, self.uid))


def row(root: Object) -> bytes:
    """The object without its large fields."""

    def small(fields: Object) -> Object:
        return {key: value for key, value in fields.items() if len(values.dumps(value)) <= _ROW_FIELD}

    metadata = {**small(root["metadata"]), "labels": root["metadata"].get("labels", {})}
    parts = {"metadata": metadata, "spec": small(root["spec"]), "status": small(root["status"])}
    return values.dumps({**root, **parts}).encode()


class Snapshot(Model):
    """Stored as JSON in gzip."""

    version: Literal[1] = 1
    objects: list[Object]
    """The run, and then the Jobs and Workflows under it."""
    config_maps: dict[str, str]
    """The text of their stored values, by name. Never a Secret's."""

    def pack(self) -> bytes:
        document = {"version": self.version, "objects": self.objects, "configMaps": self.config_maps}
        return zlib.compress(values.dumps(document).encode(), 3, _GZIP)

    @classmethod
    def unpack(cls, data: bytes) -> Self:
        """Raises ValueError."""
        try:
            return cls.model_validate(
                values.loads(zlib.decompressobj(_GZIP).decompress(data, LARGEST).decode())
            )
        except zlib.error as error:
            raise ValueError(str(error)) from None
