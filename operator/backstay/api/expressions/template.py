"""A JSON value with expressions in its strings."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache, partial
from typing import Any
from urllib.parse import quote

from backstay.api import limits
from backstay.api.expressions import paths, program, syntax
from backstay.api.expressions.syntax import ExpressionError, Reference
from backstay.api.problems import Invalid, Path, Problem, invalid
from backstay.api.stored import values

_OPENING = re.compile(r"\$?\$\{")
# With at most this many expressions, the values of plain paths are not measured: each was when it was stored.
_UNMEASURED = 8


class Url(str):
    """Text in which each value is percent-encoded, unless it begins the text."""


class SettingText(str):
    """Text in which a `${...}` that names no root stays as it is, as does a `$` before it."""


def is_computed(setting: str) -> bool:
    """Whether a setting's text holds an expression, or an escaped one."""
    return any(syntax.names_a_root(setting, opening.end()) for opening in _OPENING.finditer(setting))


def uncomputed(setting: str) -> list[str]:
    """The start of the inside of each `${...}` that a setting keeps as text."""
    starts = [opening.end() for opening in _OPENING.finditer(setting)]
    return [setting[at : at + 100].partition("}")[0] for at in starts if not syntax.names_a_root(setting, at)]


@dataclass(frozen=True, slots=True)
class _Expression:
    source: str
    references: tuple[Reference, ...]
    plain: bool

    def evaluate(self, scope: Mapping[str, Any], null_below: Path) -> Any:
        try:
            if not self.plain:
                return program.evaluate(self.source, self.references, scope, null_below)
            path = self.references[0].path
            return None if null_below and path[: len(null_below)] == null_below else paths.follow(scope, path)
        except ExpressionError as error:
            raise _about(self.source, error) from None


@dataclass(slots=True)
class _Rendering:
    scope: Mapping[str, Any]
    null_below: Path
    measure_paths: bool
    size: int = 0

    def value(self, expression: _Expression) -> Any:
        value = expression.evaluate(self.scope, self.null_below)
        if self.measure_paths or not expression.plain:
            self._spell(expression, value)
        return value

    def text(self, expression: _Expression) -> str:
        return self._spell(expression, expression.evaluate(self.scope, self.null_below))

    def path_part(self, expression: _Expression) -> str:
        value = expression.evaluate(self.scope, self.null_below)
        # No encoding keeps a server from reading `..` as a step up, or an empty id as the whole collection.
        if value is None or value in ("", ".", ".."):
            raise _about(expression.source, f"it gives {values.dumps(value)}, which cannot be part of a path")
        return self.query_part(expression)

    def query_part(self, expression: _Expression) -> str:
        return quote(self.text(expression), safe="", errors="surrogatepass")

    def _spell(self, expression: _Expression, value: Any) -> str:
        text = value if isinstance(value, str) else values.dumps(value)
        self.size += len(text)
        if self.size > limits.INPUT:
            raise _about(expression.source, f"the result is larger than the limit of {limits.INPUT} bytes")
        return text


_Part = Callable[[_Rendering], Any]


@dataclass(frozen=True, slots=True)
class CompiledValue:
    roots: frozenset[str]
    """Which of args, item, workflow and steps it reads."""
    args: frozenset[str]
    """Every arg that it names."""
    steps: frozenset[str]
    """Every step that it names."""
    outputs: frozenset[str]
    """The steps whose output it reads."""
    constant: bool
    """Whether it holds no expression."""
    is_text: bool
    """Whether it is a string with more in it than one expression, and so always gives a string."""
    plain_paths: tuple[Path, ...]
    """The expressions that are nothing but a path. Each fails if its path is missing."""
    _part: _Part = field(repr=False)
    _count: int = field(repr=False)

    def render(self, scope: Mapping[str, Any], *, null_below: Path = ()) -> Any:
        """The value, which may share parts with `scope` and with the original. Raises ExpressionError.

        `null_below` is the path of a null in `scope` in which any read gives null, not an error.
        """
        return self._part(_Rendering(scope, null_below, measure_paths=self._count > _UNMEASURED))


def compile(value: Any, path: Path = ()) -> CompiledValue:
    """Raises Invalid, with a problem under `path` for each string that holds a bad expression."""
    found: list[_Expression] = []
    problems: list[Problem] = []
    try:
        part = _compile(value, path, found, problems)
    except RecursionError:
        raise invalid(path, "the value is nested too deeply") from None
    if problems:
        raise Invalid(problems)
    read = {reference.path[:3] for expression in found for reference in expression.references}
    steps = [place for place in read if place[0] == "steps"]
    return CompiledValue(
        roots=frozenset(str(place[0]) for place in read),
        args=frozenset(str(place[1]) for place in read if place[0] == "args" and len(place) > 1),
        steps=frozenset(str(place[1]) for place in steps),
        outputs=frozenset(str(place[1]) for place in steps if place[2:] in ((), ("output",))),
        constant=not found,
        is_text=isinstance(value, str) and not (len(found) == 1 and _pieces(value) == (found[0],)),
        plain_paths=tuple(dict.fromkeys(each.references[0].path for each in found if each.plain)),
        _part=part or (lambda _: value),
        _count=len(found),
    )


def _compile(value: Any, path: Path, found: list[_Expression], problems: list[Problem]) -> _Part | None:
    """What renders `value`, or None if it stands as it is."""
    if isinstance(value, str) and "${" in value:
        try:
            pieces = _pieces(value)
        except ExpressionError as error:
            problems.append(Problem(path, str(error)))
            return None
        found.extend(piece for piece in pieces if isinstance(piece, _Expression))
        if len(pieces) == 1 and isinstance(only := pieces[0], _Expression):
            return lambda rendering: rendering.value(only)
        if isinstance(value, Url):
            return partial(_render_url, pieces)
        return lambda rendering: "".join(p if isinstance(p, str) else rendering.text(p) for p in pieces)
    if not isinstance(value, dict | list):
        return None
    entries = value.items() if isinstance(value, dict) else enumerate(value)
    parts = [
        (key, part) for key, entry in entries if (part := _compile(entry, (*path, key), found, problems))
    ]

    def fill(rendering: _Rendering) -> Any:
        filled = value.copy()
        for key, part in parts:
            filled[key] = part(rendering)
        return filled

    return fill if parts else None


def _render_url(pieces: tuple[str | _Expression, ...], rendering: _Rendering) -> str:
    url = ""
    for position, piece in enumerate(pieces):
        if isinstance(piece, str):
            url += piece
        elif position == 0:
            url = rendering.text(piece)
        else:
            url += rendering.query_part(piece) if "?" in url else rendering.path_part(piece)
    return url


def _split(text: str, is_setting: bool) -> tuple[str | _Expression, ...]:
    pieces: list[str | _Expression] = []
    at = 0
    while opening := _OPENING.search(text, at):
        pieces.append(text[at : opening.start()])
        at = opening.end()
        if is_setting and not syntax.names_a_root(text, at):
            pieces.append(opening[0])
            continue
        if opening[0] == "$${":
            pieces.append("${")
            continue
        try:
            end = syntax.scan(text, at)[1]
        except ExpressionError as error:
            raise ExpressionError(f"{values.clip(text[opening.start() : at + 80], 80)}: {error}") from None
        pieces.append(_expression(text[at:end]))
        at = end + 1
    pieces.append(text[at:])
    written = [piece for piece in pieces if isinstance(piece, _Expression) or piece.strip()]
    # A YAML block scalar ends in a newline, which must not turn a lone expression's value into text.
    if text.endswith("\n") and len(written) == 1 and isinstance(written[0], _Expression):
        return (written[0],)
    return tuple(filter(None, pieces))


_split_short = lru_cache(maxsize=8192)(_split)


def _pieces(text: str) -> tuple[str | _Expression, ...]:
    return (_split if len(text) > 256 else _split_short)(text, isinstance(text, SettingText))


def _expression(source: str) -> _Expression:
    try:
        if not source.strip():
            raise ExpressionError("it is empty: write $${ for a literal ${")
        path = syntax.plain_path(source.strip())
        references = (Reference(path),) if path else tuple(syntax.references(syntax.scan(source + "}")[0]))
        for reference in references:
            syntax.check(reference.path)
        if not path:
            program.build(source)
    except ExpressionError as error:
        raise _about(source, error) from None
    return _Expression(source, references, plain=path is not None)


def _about(source: str, cause: object) -> ExpressionError:
    return ExpressionError(f"${{{values.clip(' '.join(source.split()), 120)}}}: {cause}")
