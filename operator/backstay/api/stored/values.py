"""Users' values as exact JSON text.

The API server rounds large integers and rewrites `1.0`, so a value that Backstay writes travels as
text. Here bytes stay in their tagged form: only workers and the client turn them into `bytes`.
"""

import base64
import json
import re
import secrets
import zlib
from collections.abc import Iterable
from enum import StrEnum
from typing import Any, NamedTuple, NoReturn, Self

from backstay.api import limits

_PACK_ABOVE = 2 * limits.KIB
_SURROGATE = re.compile("[\ud800-\udfff]")
_MARK = secrets.token_hex(16)
_MARKED = re.compile(f'"{_MARK}([^"]+)"')


class Number:
    """A JSON number whose digits a float would change, such as `1.10` or `1e400`.

    Not a dataclass, which pydantic would dump as a mapping.
    """

    __slots__ = ("text",)

    def __init__(self, text: str) -> None:
        self.text = text

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Number) and other.text == self.text

    def __hash__(self) -> int:
        return hash(self.text)

    def __repr__(self) -> str:
        return f"Number({self.text!r})"


def _fraction(text: str) -> float | Number:
    value = float(text)
    return value if repr(value) == text else Number(text)


def _constant(text: str) -> NoReturn:
    raise ValueError(f"{text} is not a JSON value")


def _mark(value: object) -> str:
    if isinstance(value, Number):
        return _MARK + value.text
    raise TypeError(f"{type(value).__name__} is not a JSON value")


_decoder = json.JSONDecoder(parse_float=_fraction, parse_constant=_constant)
_encoder = json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":"), default=_mark)
_sorting_encoder = json.JSONEncoder(sort_keys=True, default=repr)


def loads(text: str) -> Any:
    """Parse JSON text so that `dumps` gives every number back. Raises ValueError."""
    try:
        return _decoder.decode(text)
    except RecursionError:
        raise ValueError("the value is nested too deeply") from None


def is_json(text: str) -> bool:
    try:
        loads(text)
    except ValueError:
        return False
    return True


def dumps(value: Any) -> str:
    text = _encoder.encode(value)
    if _MARK in text:
        text = _MARKED.sub(r"\1", text)
    return text if text.isascii() else _SURROGATE.sub(lambda half: f"\\u{ord(half[0]):04x}", text)


def join(texts: Iterable[str]) -> str:
    """The JSON text of a list, from that of its items."""
    return f"[{','.join(texts)}]"


def canonical(value: Any) -> str:
    """Text that is the same for equal values, to take a digest of."""
    return _sorting_encoder.encode(value)


def deflate(text: str) -> bytes:
    return zlib.compress(text.encode(), 3)


def inflate(data: bytes) -> str:
    """Raises ValueError for damaged data, and rather than grow past the largest stored value."""
    stream = zlib.decompressobj()
    try:
        raw = stream.decompress(data, limits.STORED)
    except zlib.error as error:
        raise ValueError(f"the packed value is damaged: {error}") from None
    if not stream.eof:
        raise ValueError(f"the packed value is cut short, or larger than {limits.STORED} bytes")
    return raw.decode()


def pack(text: str) -> str:
    """JSON text for a string field of a resource: itself when short, else `z` and its base64 zlib."""
    return text if len(text) <= _PACK_ABOVE else "z" + base64.b64encode(deflate(text)).decode()


def pack_within(text: str, most: int) -> str | None:
    """None if it packs to more than `most` characters, which its beginning alone may show."""
    if len(text) > 4 * most and len(pack(text[: 2 * most])) > most:
        return None
    return packed if len(packed := pack(text)) <= most else None


def unpack(packed: str) -> str:
    return inflate(base64.b64decode(packed[1:])) if packed.startswith("z") else packed


class Scheme(StrEnum):
    """Where a value is stored. `outputs/value_store.py` has a backend for each."""

    CONFIG_MAP = "configmap"
    SECRET = "secret"
    OBJECT = "object"

    @property
    def is_sensitive(self) -> bool:
        """Whether the values stored there must stay out of statuses, logs and reports."""
        return self is Scheme.SECRET


class ValueRef(NamedTuple):
    """The address of a stored value. A resource holds it as the text `SCHEME/NAME`."""

    scheme: Scheme
    name: str

    @classmethod
    def parse(cls, reference: str) -> Self:
        scheme, _, name = reference.partition("/")
        return cls(Scheme(scheme), name)

    def __str__(self) -> str:
        return f"{self.scheme}/{self.name}"


_PREFIXES = tuple(f"{scheme}/" for scheme in Scheme)


def is_reference(stored: str) -> bool:
    return stored.startswith(_PREFIXES)


def is_secret(stored: str | None) -> bool:
    return stored is not None and is_reference(stored) and ValueRef.parse(stored).scheme.is_sensitive


def reference(name: str, *, secret: bool) -> str:
    """Where a new value goes, given whether it is sensitive."""
    return str(ValueRef(Scheme.SECRET if secret else Scheme.CONFIG_MAP, name))


def clip(text: str, length: int, *, keep_end: bool = False) -> str:
    """Text for a status: at most `length` characters, all of which the API accepts."""
    if len(text) > length:
        text = "…" + text[1 - length :] if keep_end else text[: length - 1] + "…"
    return _SURROGATE.sub("\ufffd", text)
