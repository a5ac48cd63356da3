"""Turn the arguments of `job.register` into a Child. The operator validates the task's fields."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Mapping
from datetime import datetime, timedelta, timezone
from typing import Any, get_args

from backstay_worker import codec, wire
from backstay_worker.handlers import name_of
from backstay_worker.outcomes import Invalid, to_seconds

MAX_TOTAL = 8 * 1024 * 1024
"""What one attempt's children may weigh on the wire, which leaves room for any output in MAX_BODY."""

_MODES = get_args(wire.Mode)
_DURATIONS = {"timeout", "startTimeout", "awaitTimeout", "delay", "ttl", "backoff", "maxBackoff", "period"}
_SNAKE = re.compile(r"(?<=[a-z0-9])_([a-z])")


class Children:
    """What one call of a handler has registered."""

    def __init__(self) -> None:
        self.registered: list[wire.Child] = []
        self._weight = 0

    def add(self, handler: object, args: object, mode: wire.Mode, at: object, task: dict[str, Any]) -> None:
        if len(self.registered) >= wire.MAX_CHILDREN:
            raise Invalid(f"an attempt can register {wire.MAX_CHILDREN} children: use forEach for more")
        try:
            child = _child(handler, args, mode, at, task)
        except (TypeError, ValueError) as error:
            raise Invalid(f"cannot register the child: {error}") from None
        weight = self._weight + len(codec.encode(child).encode())
        if weight > MAX_TOTAL:
            raise Invalid(
                f"the children come to {weight} bytes, and the limit is {MAX_TOTAL}: "
                "store the data elsewhere and pass a reference"
            )
        self._weight = weight
        self.registered.append(child)


def _child(handler: object, args: object, mode: wire.Mode, at: object, task: dict[str, Any]) -> wire.Child:
    if mode not in _MODES:
        raise ValueError(f"mode is {mode!r}: use one of {', '.join(_MODES)}")
    fields = _fields(task)
    if handler is None and not fields.get("external"):
        raise ValueError("handler is None: name one, or pass external=True for a pure wait")
    if at is not None:
        if "runAt" in fields or "delay" in fields:
            raise ValueError("give only one of at, run_at and delay")
        key = "runAt" if isinstance(at, datetime) else "delay"
        fields[key] = _field(key, at)
    return {
        "handler": None if handler is None else _handler_name(handler),
        "mode": mode,
        "args": _args_text({} if args is None else args),
        "task": json.loads(codec.encode(fields, "task")),
    }


def _fields(task: Mapping[str, Any]) -> dict[str, Any]:
    fields = {}
    for name, value in task.items():
        key = _SNAKE.sub(lambda match: match[1].upper(), name)
        if value is None:
            continue
        if key == "args":
            fields["argsJson"] = _args_text(value)
        else:
            fields[key] = _field(key, value)
    return fields


def _field(key: str, value: Any) -> Any:
    if key == "labels":
        return value
    if key == "handler":
        return _handler_name(value)
    if isinstance(value, Mapping):
        return _fields(value)
    if key in ("rescue", "compensate"):
        return {"handler": _handler_name(value)}
    if isinstance(value, datetime):
        if value.utcoffset() is None:
            raise ValueError(f"{value} has no time zone: use an aware datetime, or a timedelta")
        return value.astimezone(timezone.utc).isoformat().replace("+00:00", "Z")  # noqa: UP017 (Python 3.10)
    if isinstance(value, timedelta) or (key in _DURATIONS and not isinstance(value, str)):
        return f"{math.ceil(round(to_seconds(value, key) * 1000, 3))}ms"
    return value


def _handler_name(handler: object) -> str:
    name = handler if isinstance(handler, str) else name_of(handler)
    if not name:
        raise TypeError(f"{handler!r} is not a handler: give a name, or a function decorated with @handler")
    return name


def _args_text(args: object) -> str:
    if not isinstance(args, Mapping):
        raise TypeError(f"args must be a dict, not {type(args).__name__}")
    text = codec.encode(args, "args")
    if (size := codec.size(text)) > codec.MAX_VALUE:
        raise ValueError(
            f"args are {size} bytes, and the limit is {codec.MAX_VALUE}: "
            "store the data elsewhere and pass a reference"
        )
    return text
