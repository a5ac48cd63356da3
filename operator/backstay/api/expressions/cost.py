"""An upper estimate of the bytes that an expression would handle, made before it runs.

CEL counts only the turns of macros. A short expression can still double a string thirty times, or copy a
large value at every turn, and nothing can interrupt it once it has begun.
"""

from collections.abc import Iterable, Mapping
from itertools import zip_longest
from typing import Any, NamedTuple

from backstay.api import limits
from backstay.api.expressions import paths
from backstay.api.expressions.syntax import MACROS, ExpressionError, Token, literal_path, text_at
from backstay.api.problems import Path


class _Level(NamedTuple):
    size: int
    length: int


# The largest size, and the most entries, of a value; then of its entries; then of theirs.
_Shape = tuple[_Level, ...]
_Variables = Mapping[str, _Shape]

JSON_DEPTH = 32
"""The most levels in a value that `fromJson` gives, since its shape is estimated before it is known."""

_NOTHING = _Level(0, 0)
_SCALAR = (_Level(8, 0),)
_SEARCHES = frozenset({"contains", "indexOf", "lastIndexOf", "matches", "replace", "split"})
_TESTS = frozenset({"all", "exists", "exists_one", "has", "size"}) | _SEARCHES - {"replace", "split"}


def check(tokens: list[Token], data: Mapping[str, Any]) -> None:
    """Raises ExpressionError if the expression may cost too much on `data`."""
    _Estimate(data).sum(tokens, {}, 1)


def depth(value: Any) -> int:
    return len(_measure(value))


class _Estimate:
    def __init__(self, data: Mapping[str, Any]) -> None:
        self._data = data
        self._measured: dict[Path, _Shape] = {}
        self._spent = 0

    def sum(self, tokens: list[Token], variables: _Variables, turns: int) -> _Shape:
        """Bounds an expression by the sum of its operands, which no operator's result exceeds."""
        terms, at = [], 0
        while at < len(tokens):
            if tokens[at].kind == "mark" or tokens[at].text == "in":
                at += 1
                continue
            shape, at = self._term(tokens, at, variables, turns)
            self._spend(shape[0].size, turns)
            terms.append(shape)
        return _joined(terms)

    def _term(self, tokens: list[Token], at: int, variables: _Variables, turns: int) -> tuple[_Shape, int]:
        shape, at = self._operand(tokens, at, variables, turns)
        while (text := text_at(tokens, at)) in (".", ".?", "["):
            if text == "[":
                self.sum(tokens[at].inside, variables, turns)
                shape, at = _entry(shape), at + 1
            elif text_at(tokens, at + 2) == "(":
                shape = self._call(tokens[at + 1].text, shape, tokens[at + 2].inside, variables, turns)
                at += 3
            else:
                shape, at = _entry(shape), at + 2
        return shape, at

    def _operand(self, tokens: list[Token], at: int, variables: _Variables, turns: int) -> tuple[_Shape, int]:
        token = tokens[at]
        if token.text == "(":
            return self.sum(token.inside, variables, turns), at + 1
        if token.kind == "group":
            entries = [self.sum(part, variables, turns) for part in _arguments(token.inside)]
            return (_Level(8 + _joined(entries)[0].size, len(entries)), *_widest(entries)), at + 1
        if token.kind != "name":
            return (_Level(len(token.text), 0),), at + 1
        if text_at(tokens, at + 1) == "(":
            return self._call(token.text, _SCALAR, tokens[at + 1].inside, variables, turns), at + 2
        if token.text in variables:
            return variables[token.text], at + 1
        path, end = literal_path(tokens, at)
        if path not in self._measured:
            self._measured[path] = _measure(_find(self._data, path))
        return self._measured[path], end

    def _call(
        self, name: str, target: _Shape, inside: list[Token], variables: _Variables, turns: int
    ) -> _Shape:
        size, length = target[0]
        self._spend(size, turns)
        if name in MACROS and text_at(inside, 1) == ",":
            return self._macro(name, target, inside, variables, turns)
        arguments = [self.sum(part, variables, turns) for part in _arguments(inside)]
        given = _joined(arguments)[0].size
        if name in _SEARCHES and arguments:
            subject, pattern = [target, *arguments][-2:] if name == "matches" else (target, arguments[0])
            self._spend(subject[0].size * pattern[0].size // 16, turns)
        if name in _TESTS:
            return _SCALAR
        if name == "split":
            return _Level(size, size), _Level(size, 0)
        if name == "fromJson":
            # It runs in Python, which is far slower for each byte than CEL's own functions.
            self._spend(32 * given, turns)
            return (_Level(4 * given, given // 2),) * JSON_DEPTH
        grown = {
            "encode": 2 * given,
            "replace": size * (1 + given),
            "join": size + length * given,
            # One clause of a few characters can write a thousand digits, or spell bytes in hexadecimal.
            "format": 200 * size + 4 * given,
            "quote": 2 * given,
        }
        return (_Level(grown[name], 0),) if name in grown else _joined([target, *arguments])

    def _macro(
        self, name: str, target: _Shape, inside: list[Token], variables: _Variables, turns: int
    ) -> _Shape:
        optional = name.startswith("opt")
        length = 1 if optional else min(target[0].length, limits.EXPRESSION_LOOPS)
        variables = {**variables, inside[0].text: target if optional else _entry(target)}
        turns = min(turns * length, limits.EXPRESSION_LOOPS)
        *_, body = (self.sum(part, variables, turns) for part in _arguments(inside[2:]))
        if name == "map":
            return _Level(8 + length * body[0].size, length), *body
        return body if optional else target if name == "filter" else _SCALAR

    def _spend(self, size: int, turns: int) -> None:
        self._spent += size * turns
        if self._spent > limits.EXPRESSION_COST:
            raise ExpressionError(
                f"it could handle more than the limit of {limits.EXPRESSION_COST // limits.MIB} MiB "
                "of data: do this work in a step"
            )


def _arguments(tokens: list[Token]) -> list[list[Token]]:
    parts: list[list[Token]] = [[]]
    for token in tokens:
        if token.text == ",":
            parts.append([])
        else:
            parts[-1].append(token)
    return parts


def _entry(shape: _Shape) -> _Shape:
    return shape[1:] or _SCALAR


def _widest(shapes: Iterable[_Shape]) -> _Shape:
    return tuple(
        _Level(max(level.size for level in levels), max(level.length for level in levels))
        for levels in zip_longest(*shapes, fillvalue=_NOTHING)
    )


def _joined(shapes: list[_Shape]) -> _Shape:
    top = _Level(sum(shape[0].size for shape in shapes), sum(shape[0].length for shape in shapes))
    return top, *_widest(shape[1:] for shape in shapes)


def _find(value: Any, path: Path) -> Any:
    for part in path:
        value = value[part] if paths.holds(value, part) else None
    return value


def _measure(value: Any) -> _Shape:
    sizes: dict[int, int] = {}
    lengths: dict[int, int] = {}

    def visit(value: Any, depth: int) -> int:
        size = 8 + len(value) if isinstance(value, str) else 8
        if isinstance(value, list | dict):
            lengths[depth] = max(lengths.get(depth, 0), len(value))
            for entry in (*value, *value.values()) if isinstance(value, dict) else value:
                size += visit(entry, depth + 1)
        sizes[depth] = max(sizes.get(depth, 0), size)
        return size

    visit(value, 0)
    return tuple(_Level(sizes[depth], lengths.get(depth, 0)) for depth in range(len(sizes)))
