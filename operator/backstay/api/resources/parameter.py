"""A declared arg of a Workflow or a WorkflowTemplate."""

from typing import Any, Literal, Self

from pydantic import Field, model_validator

from backstay.api.base import Model
from backstay.api.problems import describe, suggest
from backstay.api.stored import values

# Exact types, since Python counts a boolean as an integer.
_TYPES: dict[str, tuple[tuple[type, ...], str]] = {
    "string": ((str,), "a string"),
    "integer": ((int,), "a whole number"),
    "number": ((int, float, values.Number), "a number"),
    "boolean": ((bool,), "true or false"),
    "array": ((list,), "a list"),
    "object": ((dict,), "a mapping"),
}
_CHOICES_SHOWN = 10


class Parameter(Model):
    """One arg that a run accepts."""

    type: Literal["string", "integer", "number", "boolean", "array", "object"] | None = None
    """Its JSON type. Any by default."""
    default: Any = None
    """Its value when it is not given."""
    required: bool | None = None
    """Whether it must be given. Default false."""
    enum: list[Any] | None = Field(None, min_length=1, max_length=1000)
    """The only values that it may have."""
    description: str | None = Field(None, max_length=2000)
    """What it is for. An error about it quotes this."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.required and self.default is not None:
            raise ValueError("required and default are both set: keep one")
        for choice in self.enum or ():
            if mistake := self._wrong_type(choice):
                raise ValueError(f"each value in enum {mistake}")
        if self.default is not None and (mistake := self.mistake(self.default)):
            raise ValueError(f"the default {mistake}")
        return self

    def mistake(self, value: Any, *, is_arg: bool = False) -> str | None:
        """What is wrong with the value, as in "must be a string, not 7". It quotes the value."""
        if (mistake := self._wrong_type(value, is_arg=is_arg)) or not self.enum:
            return mistake
        if _comparable(value) in map(_comparable, self.enum):
            return None
        choices = ", ".join(map(describe, self.enum[:_CHOICES_SHOWN]))
        more = " and others" if len(self.enum) > _CHOICES_SHOWN else ""
        texts = [choice for choice in self.enum if isinstance(choice, str)]
        hint = suggest(value, texts) if isinstance(value, str) else ""
        return f"must be one of {choices}{more}, not {describe(value)}{hint}"

    def summary(self) -> str:
        kind = " or ".join(map(values.dumps, self.enum)) if self.enum else self.type or "any value"
        absent = "optional" if self.default is None else f"default {values.dumps(self.default)}"
        purpose = f": {' '.join(self.description.split())}" if self.description else ""
        return f"{kind}, {'required' if self.required else absent}{purpose}"

    def _wrong_type(self, value: Any, *, is_arg: bool = False) -> str | None:
        if self.type is None or type(value) in _TYPES[self.type][0]:
            return None
        unquoted = self.type == "string" and isinstance(value, int | float | values.Number)
        cure = ": put it in quotes" + ", or pass it with --arg-text" * is_arg if unquoted else ""
        return f"must be {_TYPES[self.type][1]}, not {describe(value)}{cure}"


def _comparable(value: Any) -> tuple[bool, Any]:
    """1, 1.0 and 1.00 are equal, and true is not 1."""
    return isinstance(value, bool), float(value.text) if isinstance(value, values.Number) else value
