"""The JSON forms of models, dataclasses, dates, UUIDs, Decimals and enums. They are pydantic's."""

from __future__ import annotations

import dataclasses
import re
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from typing import Any, ClassVar, Protocol
from uuid import UUID

SCALARS = (datetime, date, time, timedelta, UUID, Decimal)
"""The types whose JSON form is a string."""

_DURATION = re.compile(
    r"(-?)P(?=.)(?:(\d+)Y)?(?:(\d+)W)?(?:(\d+)D)?(?:T(?=.)(?:(\d+)H)?(?:(\d+)M)?(?:([\d.]+)S)?)?"
)
_UNITS = (365 * 86_400, 7 * 86_400, 86_400, 3600, 60, 1)
_MASK = "*" * 10
"""What pydantic writes for a SecretStr."""


class _Dataclass(Protocol):
    __dataclass_fields__: ClassVar[dict[str, Any]]


class _Model(Protocol):
    def model_dump(self) -> dict[str, Any]: ...


Record = _Dataclass | _Model
"""A dataclass or a pydantic model. It stands for a dict of its fields."""


def simplify(value: Any) -> object:
    """The value's JSON form, one level deep. NotImplemented if its type has none."""
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, datetime | time):
        return re.sub(r"\+00:00$", "Z", value.isoformat())
    if isinstance(value, date | UUID | Decimal):
        return str(value)
    if isinstance(value, timedelta):
        return _format_duration(value)
    if serializer := getattr(type(value), "__pydantic_serializer__", None):
        written = serializer.to_python(value, mode="json", by_alias=True)
        if _MASK in str(written) and _holds_secret(serializer.to_python(value)):
            raise ValueError("its secret field would arrive as asterisks: give a secret through `env`")
        return written
    if dataclasses.is_dataclass(type(value)):
        return {field.name: _field(getattr(value, field.name)) for field in dataclasses.fields(value)}
    return NotImplemented


def _holds_secret(value: Any) -> bool:
    if isinstance(value, dict | list | tuple | set | frozenset):
        return any(map(_holds_secret, value.values() if isinstance(value, dict) else value))
    return hasattr(value, "get_secret_value")


def _field(value: Any) -> object:
    """A dataclass's field may hold sets and integer keys, since its annotation brings them back."""
    if isinstance(value, set | frozenset):
        # Equal sets must give equal text, which unique keys and cache keys are made from.
        return sorted(map(_field, value), key=repr)
    if isinstance(value, list | tuple):
        return [_field(each) for each in value]
    if isinstance(value, dict):
        converted = {_key(key): _field(each) for key, each in value.items()}
        if len(converted) < len(value):
            raise ValueError("one of its dicts has a key both as a number and as text")
        return converted
    return value


def _key(key: object) -> object:
    plain = key.value if isinstance(key, Enum) else key
    return str(plain) if type(plain) is int else key


def parse_scalar(kind: Any, text: str) -> object:
    """The inverse of `simplify`, for one of SCALARS. Raises ValueError or ArithmeticError."""
    if kind is timedelta:
        return _parse_duration(text)
    return kind(text) if kind in (UUID, Decimal) else kind.fromisoformat(text)


def _format_duration(value: timedelta) -> str:
    """ISO 8601, as in `P1DT2H0.5S`."""
    length = abs(value)
    years, days = divmod(length.days, 365)
    seconds = f"{length.seconds % 60}.{length.microseconds:06}".rstrip("0").rstrip(".")

    def spell(units: str, *counts: object) -> str:
        return "".join(
            f"{count}{unit}" for count, unit in zip(counts, units, strict=True) if str(count) != "0"
        )

    clock = spell("HMS", length.seconds // 3600, length.seconds // 60 % 60, seconds)
    text = spell("YD", years, days) + (f"T{clock}" if clock else "")
    return f"{'-' if value.days < 0 else ''}P{text or 'T0S'}"


def _parse_duration(text: str) -> timedelta:
    if not (match := _DURATION.fullmatch(text)):
        raise ValueError(text)
    sign, *counts = match.groups()
    seconds = sum(Decimal(count or 0) * unit for count, unit in zip(counts, _UNITS, strict=True))
    return timedelta(microseconds=round(seconds * (-1_000_000 if sign else 1_000_000)))
