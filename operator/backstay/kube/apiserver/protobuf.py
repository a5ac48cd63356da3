"""Encodes the ConfigMap or Secret of a stored value as protobuf.

The API server takes several times as long to read a large one as JSON. The numbers are those of the fields
in Kubernetes' `generated.proto` files, which never change within an API version.
"""

import base64
from collections.abc import Mapping

from backstay.api import kinds, limits, names
from backstay.api.base import Object

CONTENT_TYPE = "application/vnd.kubernetes.protobuf"
_MAGIC = b"k8s\0"
_WORTH_IT = 4 * limits.KIB
_FIELDS = {"apiVersion", "kind", "metadata", "immutable", "data", "binaryData"}
_METADATA = {"name", "namespace", "labels", "annotations", "ownerReferences"}
_OWNER = {"kind": 1, "name": 3, "uid": 4, "apiVersion": 5}
_IMMUTABLE = {kinds.CONFIG_MAP.name: 4, kinds.SECRET.name: 5}


def suits(body: Object) -> bool:
    """Whether it is a large stored value, with no field that `encode` would leave out."""
    meta = body["metadata"]
    return (
        body["kind"] in _IMMUTABLE
        and body.get("immutable") is True
        and names.VALUE in meta.get("labels", ())
        and body.keys() <= _FIELDS
        and meta.keys() <= _METADATA
        and all(owner.keys() == _OWNER.keys() for owner in meta.get("ownerReferences", ()))
        and sum(map(len, (body.get("data", {}) | body.get("binaryData", {})).values())) > _WORTH_IT
    )


def encode(body: Object) -> bytes:
    meta, is_secret = body["metadata"], body["kind"] == kinds.SECRET.name
    owners = (
        b"".join(_field(number, owner[key]) for key, number in _OWNER.items())
        for owner in meta.get("ownerReferences", ())
    )
    metadata = [
        _field(1, meta["name"]),
        _field(3, meta["namespace"]),
        _map(11, meta["labels"]),
        _map(12, meta.get("annotations", {})),
        *(_field(13, owner) for owner in owners),
    ]
    data = body.get("data", {})
    fields = [
        _field(1, b"".join(metadata)),
        _map(2, _decoded(data) if is_secret else data),
        _map(3, _decoded(body.get("binaryData", {}))),
        _varint(_IMMUTABLE[body["kind"]] << 3) + _varint(True),
    ]
    type_meta = _field(1, body["apiVersion"]) + _field(2, body["kind"])
    return _MAGIC + _field(1, type_meta) + _field(2, b"".join(fields))


def _decoded(data: Mapping[str, str]) -> dict[str, bytes]:
    return {key: base64.b64decode(text) for key, text in data.items()}


def _map(number: int, entries: Mapping[str, str | bytes]) -> bytes:
    return b"".join(_field(number, _field(1, key) + _field(2, value)) for key, value in entries.items())


def _field(number: int, value: str | bytes) -> bytes:
    """A string, bytes or a message: its number with the wire type 2, its length and itself."""
    data = value.encode() if isinstance(value, str) else value
    return _varint(number << 3 | 2) + _varint(len(data)) + data


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + _varint(number >> 7)
