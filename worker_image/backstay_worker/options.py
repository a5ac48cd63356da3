"""Turns Python keyword options into a manifest's fields, for the client, `job.register` and the test sandbox.

The models validate the result.
"""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Mapping
from datetime import datetime, timedelta, timezone
from typing import Any

from backstay_worker.handlers import name_of

Path = tuple[str | int, ...]
EncodeArgs = Callable[[object, Path], str]

MAX_DAYS = 3650
DURATIONS = frozenset(
    {
        "awaitTimeout",
        "backoff",
        "deadline",
        "delay",
        "every",
        "idle",
        "maxAge",
        "maxBackoff",
        "period",
        "startTimeout",
        "timeout",
        "ttl",
        "failedTtl",
        "podTtl",
        "failedPodTtl",
    }
)
# The keys inside these fields are the user's or Kubernetes', and are never respelled.
_VERBATIM = (
    "answer",
    "artifacts",
    "labels",
    "resources",
    "podTemplate",
    "headers",
    "body",
    "manifest",
    "patch",
)
_SNAKE = re.compile(r"(?<=[a-z0-9])_([a-z])")


class BadOption(ValueError):
    def __init__(self, path: Path, problem: str) -> None:
        super().__init__(f"{'.'.join(map(str, path))}: {problem}")
        self.path, self.problem = path, problem


def to_fields(options: Mapping[str, Any], encode_args: EncodeArgs, path: Path = ()) -> dict[str, Any]:
    """Names become camelCase and None is left out. `args` become `argsJson`, through `encode_args`."""
    fields = {}
    for name, value in options.items():
        key = _SNAKE.sub(lambda match: match[1].upper(), str(name))
        if value is None or (key == "unique" and value is False):
            continue
        if key == "args":
            fields["argsJson"] = encode_args(value, (*path, key))
        else:
            fields[key] = _to_field(key, value, encode_args, (*path, key))
    return fields


def handler_name(handler: object, path: Path = ("handler",)) -> str:
    if not (name := handler if isinstance(handler, str) else name_of(handler)):
        raise BadOption(path, f"{handler!r:.80} is not a handler: give a name, or a @handler function")
    return name


def _to_field(key: str, value: Any, encode_args: EncodeArgs, path: Path) -> Any:
    if hasattr(type(value), "dump"):  # One of the client's models.
        return value.dump()
    if isinstance(value, Mapping):
        return {**value} if key in _VERBATIM else to_fields(value, encode_args, path)
    if key == "handler":
        return handler_name(value, path)
    if key in ("rescue", "compensate"):
        return {"handler": handler_name(value, path)}
    if key == "unique" and value is True:
        return {}
    if key == "deps" and isinstance(value, list | tuple):
        return [getattr(dep, "name", dep) for dep in value]
    if isinstance(value, datetime):
        if value.utcoffset() is None:
            raise BadOption(path, f"{value} has no time zone: use an aware datetime")
        return value.astimezone(timezone.utc).isoformat().replace("+00:00", "Z")  # noqa: UP017 (Python 3.10)
    if isinstance(value, timedelta):
        return _duration(value.total_seconds(), path)
    return _duration(value, path) if key in DURATIONS and type(value) in (int, float) else value


def _duration(seconds: float, path: Path) -> str:
    if not 0 <= seconds <= MAX_DAYS * 86_400:
        raise BadOption(path, f"{seconds} seconds is not from 0 to {MAX_DAYS}d")
    return f"{math.ceil(round(seconds * 1000, 3))}ms"
