"""Runs CEL on the values that an expression reads, and on no others."""

import math
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from functools import cache, lru_cache
from typing import Any

from backstay.api import limits
from backstay.api.base import format_duration, format_time
from backstay.api.expressions import cost, null_safety, paths
from backstay.api.expressions.syntax import ROOTS, ExpressionError, Reference, Token, scan
from backstay.api.problems import Path, describe, format_path
from backstay.api.stored import values
from backstay_worker import codec

_UNFIT_TEXT = re.compile("[\0\ud800-\udfff]")
_NOT_A_CONTAINER = re.compile(r"SELECT to non-message|_\?\._|_\[\??_\]|Invalid container type")
_STATUS = re.compile(r"^[A-Z_]+: (ERROR: <input>:\d+:\d+: )?| \(in container ''\)| \[[A-Z_]+\]$")


@cache
def _environment(variables: tuple[str, ...]) -> Any:
    # The library is large, and a run whose expressions are all plain paths never loads it.
    from cel_expr_python import cel
    from cel_expr_python.ext import ext_encoders, ext_math, ext_optional, ext_strings

    from_json = cel.Overload("fromJson_string", cel.Type.DYN, [cel.Type.STRING], impl=_from_json)
    return cel.NewEnv(
        variables=dict.fromkeys(variables, cel.Type.DYN),
        extensions=[
            ext_strings.ExtStrings(),
            ext_math.ExtMath(),
            ext_optional.ExtOptional(),
            ext_encoders.ExtEncoders(),
        ],
        functions=[cel.FunctionDecl("fromJson", [from_json])],
    )


def _from_json(text: str) -> Any:
    try:
        value = values.loads(text.removeprefix("\ufeff"))
    except ValueError as error:
        raise ExpressionError(f"fromJson was given text that is not JSON ({error})") from None
    if cost.depth(value) > cost.JSON_DEPTH:
        raise ExpressionError(f"fromJson reads values that are nested at most {cost.JSON_DEPTH} deep")
    return _to_cel(value, None)


@lru_cache(maxsize=1024)
def build(source: str) -> tuple[Any, list[Token]]:
    if _UNFIT_TEXT.search(source):
        raise ExpressionError("it holds a NUL or half a surrogate pair")
    return compile_cel(source), scan(source + "}")[0]


@lru_cache(maxsize=1024)
def compile_cel(source: str, variables: tuple[str, ...] = tuple(ROOTS)) -> Any:
    try:
        return _environment(variables).compile(source)
    except RuntimeError as error:
        raise ExpressionError(reword(str(error))) from None


def affordable(tokens: list[Token], scope: Mapping[str, Any], references: Sequence[Reference]) -> Any:
    """What the expression reads of the scope. Raises ExpressionError if it may cost too much on that."""
    try:
        data = select(scope, references, ())
        cost.check(tokens, data)
    except RecursionError:
        raise ExpressionError("a value that it reads is nested too deeply") from None
    return data


def evaluate(source: str, references: Sequence[Reference], scope: Mapping[str, Any], null_below: Path) -> Any:
    compiled, tokens = build(source)
    data = affordable(tokens, scope, references)
    value, failed = run(compiled, data)
    # The rewritten source nests deeper than CEL may allow, so it is used only where it is needed.
    if failed and _NOT_A_CONTAINER.search(value):
        with suppress(ExpressionError):
            value, failed = run(compile_cel(null_safety.rewrite(source, tokens, null_below)), data)
    if failed:
        _explain_absence(value, references, scope)
        raise ExpressionError(reword(value))
    return _from_cel(value)


def run(compiled: Any, data: Mapping[str, Any]) -> tuple[Any, bool]:
    """The result and False, or CEL's error message and True."""
    try:
        result = compiled.eval(data=data)
        return result.plain_value(), result.type().name() == "ERROR"
    except (RuntimeError, ValueError, TypeError, OverflowError, SystemError) as error:
        # A failure to convert an entry of a list comes wrapped in a SystemError.
        return str(error.__cause__ or error), True


def reword(message: str) -> str:
    if "Iteration budget" in message:
        return f"it loops more than {limits.EXPRESSION_LOOPS} times: do this work in a step"
    if "Unimplemented type" in message:
        return "its result is not a JSON value: end an optional with .orValue(...)"
    message = values.clip(_STATUS.sub("", message.partition("\n")[0]), 300)
    if "overload" in message and "_?_:_" in message:
        return f"{message}: give both branches one type, or wrap one as in dyn(null)"
    if "overload" in message and "double" in message and "int" in message:
        return f"{message}: convert one side with double() or int()"
    return message


def _explain_absence(message: str, references: Sequence[Reference], scope: Mapping[str, Any]) -> None:
    """If CEL failed on a literal path, raise an error that names the missing key."""
    for reference in references:
        named = not reference.presence and any(f'"{part}"' in message for part in reference.path)
        if named or "SELECT to non-message" in message:
            paths.follow(scope, reference.path)


def select(value: Any, references: Sequence[Reference], path: Path) -> Any:
    """As much of `value`, which lies at `path`, as the references read."""
    depth = len(path)
    below: dict[Any, list[Reference]] = {}
    for reference in references:
        if len(reference.path) > depth:
            below.setdefault(reference.path[depth], []).append(reference)
        elif not reference.presence:
            return _to_cel(value, path)
    if not isinstance(value, Mapping | list):
        return _to_cel(value, path) if below else None
    kept: dict[Any, Any] = {
        part: select(value[part], readers, (*path, part))
        for part, readers in below.items()
        if paths.holds(value, part)
    }
    if isinstance(value, Mapping):
        return kept
    length = max(kept) + 1 if kept and len(kept) == len(below) else len(value)
    return [kept.get(index) for index in range(length)]


def _to_cel(value: Any, path: Path | None) -> Any:
    """`path` is None for what `fromJson` has read."""
    if isinstance(value, str):
        if _UNFIT_TEXT.search(value):
            raise _unfit(path, "a string with a NUL or half a surrogate pair")
        # The library refuses a subclass, such as a StrEnum.
        return str(value)
    if isinstance(value, int):
        if not -(2**63) <= value < 2**64:
            raise _unfit(path, "an integer of more than 64 bits")
    elif isinstance(value, values.Number):
        if not math.isfinite(value := float(value.text)):
            raise _unfit(path, "a number too large for a double")
    elif isinstance(value, list):
        return [_to_cel(entry, path) for entry in value]
    elif isinstance(value, Mapping):
        return {_to_cel(key, path): _to_cel(entry, path) for key, entry in value.items()}
    return value


def _unfit(path: Path | None, what: str) -> ExpressionError:
    if path is None:
        return ExpressionError(f"fromJson was given {what}, which CEL would change: read the text in a step")
    return ExpressionError(
        f"{format_path(path)} holds {what}, which CEL would change: pass it on by a plain path instead"
    )


def _from_cel(value: Any) -> Any:
    if value is None or isinstance(value, str | int) or (isinstance(value, float) and math.isfinite(value)):
        return value
    if isinstance(value, list):
        return [_from_cel(entry) for entry in value]
    if isinstance(value, dict):
        if not all(isinstance(key, str) for key in value):
            raise ExpressionError("its result has a key that is not a string: convert it with string()")
        # CEL's maps have no order, and the same inputs must give the same text.
        return {key: _from_cel(value[key]) for key in sorted(value)}
    if isinstance(value, bytes | bytearray):
        return values.loads(codec.encode(value))
    if isinstance(value, datetime):
        return format_time(value)
    if isinstance(value, timedelta) and value >= timedelta():
        return format_duration(value)
    raise ExpressionError(f"its result holds {describe(value)}, which is not a JSON value")
