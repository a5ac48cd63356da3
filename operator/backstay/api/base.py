"""What all models share: spelling, scalar types and object metadata."""

import re
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    AwareDatetime,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    PlainValidator,
    WithJsonSchema,
)
from pydantic.alias_generators import to_camel

from backstay.api import limits

Object = dict[str, Any]
"""A JSON object, such as a resource as the API server holds it."""


class Model(BaseModel):
    """snake_case in Python, camelCase in manifests. A field's docstring is its description."""

    model_config = ConfigDict(
        alias_generator=to_camel,
        validate_by_name=True,
        serialize_by_alias=True,
        extra="forbid",
        use_attribute_docstrings=True,
        defer_build=True,
    )

    def dump(self) -> Object:
        """The model as it is written to the API: unset fields are left out."""
        return self.model_dump(mode="json", exclude_none=True)


DURATION_PATTERN = r"^([0-9]{1,12}(\.[0-9]{1,6})?(ms|s|m|h|d)){1,5}$"
_UNITS = {"d": 86_400_000, "h": 3_600_000, "m": 60_000, "s": 1_000, "ms": 1}


def parse_duration(value: object) -> timedelta:
    if isinstance(value, timedelta) and value >= timedelta():
        milliseconds = value.total_seconds() * 1000
    elif isinstance(value, str) and re.fullmatch(DURATION_PATTERN, value):
        parts = re.findall(r"([0-9.]+)([a-z]+)", value)
        milliseconds = sum(float(amount) * _UNITS[unit] for amount, unit in parts)
    else:
        raise ValueError(f"{value!r:.60} is not a duration: give a unit, as in 500ms, 30s, 1h30m or 7d")
    if milliseconds > limits.DURATION_DAYS * _UNITS["d"]:
        raise ValueError(f"{value} is too long: the longest duration is {limits.DURATION_DAYS}d")
    return timedelta(milliseconds=milliseconds)


def format_duration(value: timedelta) -> str:
    rest, text = round(value.total_seconds() * 1000), ""
    for unit, size in _UNITS.items():
        amount, rest = divmod(rest, size)
        text += f"{amount}{unit}" if amount else ""
    return text or "0s"


def creation_time(moment: datetime) -> str:
    """As the API server writes the times in an object's metadata: in whole seconds."""
    return moment.strftime("%Y-%m-%dT%H:%M:%SZ")


# A status is written and read several times over, with mostly the same times in it.
@lru_cache(maxsize=1024)
def format_time(value: datetime) -> str:
    return value.astimezone(UTC).isoformat(timespec="microseconds").replace("+00:00", "Z")


_RFC_3339 = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[-+]\d\d:\d\d)", re.ASCII)


def _read_time(value: object) -> object:
    return _parse_time(value) if isinstance(value, str) else value


@lru_cache(maxsize=1024)
def _parse_time(value: str) -> datetime:
    if not _RFC_3339.fullmatch(value):
        raise ValueError(f"{value!r:.60} is not a time: write it with its zone, as in 2030-01-31T09:00:00Z")
    return datetime.fromisoformat(value)


def _positive(value: timedelta) -> timedelta:
    if value < timedelta(milliseconds=1):
        raise ValueError("must be at least 1ms; leave the field out for the default")
    return value


Duration = Annotated[
    timedelta,
    PlainValidator(parse_duration),
    PlainSerializer(format_duration, when_used="json"),
    WithJsonSchema({"type": "string", "pattern": DURATION_PATTERN, "maxLength": 64}),
]
PositiveDuration = Annotated[Duration, AfterValidator(_positive)]
Time = Annotated[
    AwareDatetime,
    BeforeValidator(_read_time),
    PlainSerializer(format_time, when_used="json"),
    WithJsonSchema({"type": "string", "format": "date-time"}),
]

# An object's name also serves as a label's value, so it is held to that length.
ObjectName = Annotated[str, Field(max_length=63, pattern=r"^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$")]
StepName = Annotated[str, Field(max_length=63, pattern=r"^[A-Za-z0-9]([-A-Za-z0-9_]*[A-Za-z0-9])?$")]
Key = Annotated[str, Field(min_length=1, max_length=1024)]
Stored = Annotated[str, Field(max_length=1_300_000)]
"""A value as opaque text: JSON, packed JSON (see `values.pack`), or a `values.ValueRef`."""


class Owner(Model):
    """An owner reference."""

    model_config = ConfigDict(extra="ignore")

    api_version: str
    """The owner's group and version."""
    kind: str
    """The owner's kind."""
    name: str
    """The owner's name."""
    uid: str
    """The owner's UID."""


class Metadata(Model):
    """The part of Kubernetes' object metadata that Backstay reads."""

    model_config = ConfigDict(extra="ignore")

    name: str = ""
    generate_name: str | None = None
    namespace: str = ""
    uid: str = ""
    resource_version: str = ""
    generation: int | None = None
    creation_timestamp: Time | None = None
    deletion_timestamp: Time | None = None
    labels: dict[str, str] = Field(default_factory=dict)
    annotations: dict[str, str] = Field(default_factory=dict)
    finalizers: list[str] = Field(default_factory=list)
    owner_references: list[Owner] = Field(default_factory=list)


class Resource(Model):
    api_version: str = "backstay.dev/v1alpha1"
    kind: str
    metadata: Metadata = Field(default_factory=Metadata)

    def dump(self) -> Object:
        body = super().dump()
        body["metadata"] = {key: value for key, value in body["metadata"].items() if value}
        return body

    def as_owner(self) -> Owner:
        meta = self.metadata
        return Owner(api_version=self.api_version, kind=self.kind, name=meta.name, uid=meta.uid)


def merge_patch(target: Any, patch: Any) -> Any:
    """RFC 7386. The result shares what is unchanged with `target`."""
    if not isinstance(patch, dict):
        return patch
    merged = dict(target) if isinstance(target, dict) else {}
    for key, value in patch.items():
        if value is None:
            merged.pop(key, None)
        else:
            merged[key] = merge_patch(merged.get(key), value)
    return merged


def difference(old: Object, new: Object, *, remove: bool = True) -> Object:
    """The merge patch from `old` to `new`. Without `remove`, it leaves what only `old` has."""
    patch: Object = dict.fromkeys(old.keys() - new.keys()) if remove else {}
    for key, value in new.items():
        before = old.get(key, None if remove else {})
        if isinstance(value, dict) and isinstance(before, dict):
            if inner := difference(before, value, remove=remove):
                patch[key] = inner
        elif value != before or isinstance(value, bool) != isinstance(before, bool):
            patch[key] = value
    return patch


def without(fields: Mapping[str, Any], *keys: str) -> Object:
    return {key: value for key, value in fields.items() if key not in keys}
