"""CEL inside `${...}`, in the strings of any JSON value."""

from backstay.api.expressions.object_conditions import absence, check_condition, holds, judge, required_paths
from backstay.api.expressions.syntax import ExpressionError
from backstay.api.expressions.template import (
    CompiledValue,
    SettingText,
    Url,
    compile,
    is_computed,
    uncomputed,
)

__all__ = [
    "CompiledValue",
    "ExpressionError",
    "SettingText",
    "Url",
    "absence",
    "check_condition",
    "compile",
    "holds",
    "is_computed",
    "judge",
    "required_paths",
    "uncomputed",
]
