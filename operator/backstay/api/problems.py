"""Mistakes in what a user wrote: each names its field and, where it can, the cure."""

import difflib
import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from backstay.api.stored.values import Number, clip

Path = tuple[str | int, ...]
M = TypeVar("M", bound=BaseModel)

_SHOWN = 20
_PLAIN_KEY = re.compile(r"[\w-]{1,80}", re.ASCII)
_TYPES = {
    "string_type": "a string",
    "int_type": "a whole number",
    "float_type": "a number",
    "bool_type": "true or false",
    "list_type": "a list",
    "dict_type": "a mapping",
    "model_type": "a mapping",
    "datetime_type": "a time such as 2030-01-31T09:00:00Z",
}
_BOUNDS = {
    "greater_than_equal": "must be at least {ge:.10g}",
    "less_than_equal": "must be at most {le:.10g}",
    "literal_error": "must be {expected}",
    "enum": "must be {expected}",
}


@dataclass(frozen=True, slots=True)
class Problem:
    path: Path
    message: str
    file: str | None = None
    line: int | None = None

    def __str__(self) -> str:
        place = ":".join(str(part) for part in (self.file, self.line) if part)
        return ": ".join(part for part in (place, format_path(self.path), self.message) if part)


class Invalid(Exception):
    """Every problem found. Its text lists the first few, one a line."""

    def __init__(self, problems: Iterable[Problem]) -> None:
        self.problems = list(problems)
        super().__init__(self.problems)

    def __str__(self) -> str:
        lines = [str(problem) for problem in self.problems[:_SHOWN]]
        if len(self.problems) > _SHOWN:
            lines.append(f"and {len(self.problems) - _SHOWN} more")
        return "\n".join(lines)

    @property
    def one_line(self) -> str:
        """All the problems, for a status's message."""
        return "; ".join(map(str, self.problems))


def invalid(path: Path, message: str, file: str | None = None, line: int | None = None) -> Invalid:
    """The error for a single problem."""
    return Invalid([Problem(path, message, file, line)])


def format_path(path: Path) -> str:
    """As in `spec.steps[2].labels["example.com/team"]`."""
    return "".join(
        f".{part}"
        if isinstance(part, str) and _PLAIN_KEY.fullmatch(part)
        else f"[{json.dumps(clip(part, 80) if isinstance(part, str) else part)}]"
        for part in path
    ).removeprefix(".")


def nearest(name: str, candidates: Iterable[str]) -> str | None:
    if len(name) > 100:
        return None
    by_lower = {other.lower(): other for other in islice(candidates, 10_000) if other != name}
    return next((by_lower[near] for near in difflib.get_close_matches(name.lower(), by_lower, n=1)), None)


def suggest(name: str, candidates: Iterable[str]) -> str:
    """The end of a message that offers the nearest candidate, or nothing if none is near."""
    near = nearest(name, candidates)
    return "" if near is None else f" (did you mean {near!r}?)"


def some(names: Sequence[str], most: int = 3) -> str:
    """Such as `a, b, c and 2 more`."""
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


def describe(value: object) -> str:
    """A value as a message shows it: short, however large the value is."""
    if isinstance(value, str):
        return repr(clip(value, 60))
    if isinstance(value, int) and value.bit_length() > 128:
        return "a huge number"
    if isinstance(value, Number):
        return clip(value.text, 60)
    if value is None or isinstance(value, int | float):
        return json.dumps(value)
    return "a mapping" if isinstance(value, dict) else f"a {type(value).__name__}"


def parse(model: type[M], data: object, path: Path = ()) -> M:
    """Read JSON data as the API server would: camelCase keys only, and no coercion. Raises Invalid."""
    try:
        return model.model_validate(data, strict=True, by_alias=True, by_name=False)
    except ValidationError as error:
        raise Invalid(
            Problem((*path, *(part for part in detail["loc"] if part != "[key]")), _message(model, detail))
            for detail in error.errors(include_url=False)
        ) from None


def _message(model: type[BaseModel], detail: ErrorDetails) -> str:
    kind, value, context = detail["type"], detail["input"], detail.get("ctx", {})
    if kind in _TYPES:
        quote = kind == "string_type" and isinstance(value, int | float)
        return f"must be {_TYPES[kind]}, not {describe(value)}" + (": put it in quotes" if quote else "")
    if kind in _BOUNDS:
        return f"{_BOUNDS[kind].format(**context)}, not {describe(value)}"
    match kind:
        case "missing":
            return "is required"
        case "extra_forbidden":
            *parent, name = detail["loc"]
            return "unknown field" + suggest(str(name), _field_names(model, parent))
        case "value_error":
            return clip(str(context["error"]), 500)
        case "too_short" | "string_too_short" if context["min_length"] == 1:
            return "must not be empty"
        case "too_long":
            return f"has {len(value)} entries, and the limit is {context['max_length']}"
        case "string_too_long":
            return f"has {len(value)} characters, and the limit is {context['max_length']}"
        case "string_pattern_mismatch":
            return f"{describe(value)} is not valid: {_pattern_rule(context['pattern'])}"
    return detail["msg"].replace("Input should", "must", 1)


def _pattern_rule(pattern: str) -> str:
    if "[-a-z0-9.]" in pattern:
        return "use lower-case letters, digits, '-' and '.', with a letter or digit at each end"
    if "[-A-Za-z0-9_]" in pattern:
        return "use letters, digits, '-' and '_', with a letter or digit at each end"
    return f"it must match {pattern}"


def _field_names(model: type[BaseModel], path: list[str | int]) -> list[str]:
    """The fields of the model that lies at `path` under `model`."""
    fields = {field.alias or name: field for name, field in model.model_fields.items()}
    if not path:
        return list(fields)
    field = fields.get(str(path[0]))
    found = _model_in(field.annotation) if field else None
    return _field_names(found[0], path[1 + found[1] :]) if found else []


def _model_in(annotation: Any) -> tuple[type[BaseModel], int] | None:
    """The model that an annotation holds, and how many lists and mappings lie around it."""
    for argument in get_args(annotation):
        if found := _model_in(argument):
            return found[0], found[1] + (getattr(annotation, "__origin__", None) in (list, dict))
    return (annotation, 0) if isinstance(annotation, type) and issubclass(annotation, BaseModel) else None
