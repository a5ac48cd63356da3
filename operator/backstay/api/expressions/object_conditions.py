"""Conditions in plain CEL: on an `object`, a `response`, an attempt's `failure` or a Schedule's `tick`."""

import re
from collections.abc import Iterator, Mapping

from backstay.api.base import Object
from backstay.api.expressions import paths, program, syntax
from backstay.api.expressions.syntax import ExpressionError, Reference, Token, text_at
from backstay.api.problems import Path

_ABSENT = re.compile(r"Key not found|no_such_field|no such key|Index error", re.IGNORECASE)
_EXAMPLES = {
    "object": "object.status.phase == 'Bound'",
    "response": "response.body.ok",
    "failure": "failure.exitCode == 75",
    "tick": "tick.date != '2030-12-25'",
}
_FIELDS = {
    "response": ("status", "headers", "body"),
    "failure": ("reason", "message", "exitCode", "attempt", "seconds"),
    "tick": ("at", "date", "previous"),
}
_NOT_BOOLEAN = "it must give true or false: compare the value with something"


def check_condition(source: str, variable: str = "object", *others: str) -> str:
    """Returns the source. Raises ExpressionError."""
    if "${" in source:
        raise ExpressionError(f"write the condition with no ${{...}}, as in {_EXAMPLES[variable]}")
    program.compile_cel(source, (variable, *others))
    for path in required_paths(source, variable):
        if variable in _FIELDS and len(path) > 1:
            paths.follow({variable: dict.fromkeys(_FIELDS[variable])}, path[:2])
    return source


def judge(source: str, scope: Object) -> bool:
    """For the operator: its cost is bounded, and an absent field is an error. Raises ExpressionError."""
    tokens = _tokens(source)
    data = program.affordable(tokens, scope, [each for name in scope for each in _mentions(tokens, name)])
    value, failed = program.run(program.compile_cel(source, tuple(scope)), data)
    if failed or not isinstance(value, bool):
        raise ExpressionError(program.reword(value) if failed else _NOT_BOOLEAN)
    return value


def holds(source: str, body: Object, variable: str = "object") -> bool:
    """False while a field that it reads is absent, as `status` is at first. Raises ExpressionError."""
    data = program.select({variable: body}, [*_mentions(_tokens(source), variable)], ())
    value, failed = program.run(program.compile_cel(source, (variable,)), data)
    if failed and not _ABSENT.search(value):
        raise ExpressionError(program.reword(value))
    if not (failed or isinstance(value, bool)):
        raise ExpressionError(_NOT_BOOLEAN)
    return value is True


def absence(source: str, body: Object, variable: str = "object") -> str | None:
    """In words, the first field that the condition reads and the body lacks."""
    try:
        for path in required_paths(source, variable):
            paths.follow({variable: body}, path)
    except ExpressionError as error:
        return str(error)
    return None


def required_paths(source: str, variable: str = "object") -> Iterator[Path]:
    """The literal paths that it reads without `has` or `?`. A macro's variable stands for a first entry."""
    return _paths(_tokens(source), {variable: (variable,)})


def _tokens(source: str) -> list[Token]:
    return syntax.scan(source + "\n}")[0]  # It may end in a comment.


def _mentions(tokens: list[Token], variable: str) -> Iterator[Reference]:
    for at, token in enumerate(tokens):
        if token.text == variable:
            yield Reference(syntax.literal_path(tokens, at)[0])
        yield from _mentions(token.inside, variable)


def _paths(tokens: list[Token], variables: Mapping[str, Path]) -> Iterator[Path]:
    for at, token in enumerate(tokens):
        before = text_at(tokens, at - 1)
        if token.text in variables and before not in (".", ".?"):
            sure = next((end for end in range(at, len(tokens)) if _is_optional(tokens[end])), len(tokens))
            path, end = syntax.literal_path(tokens[:sure], at)
            yield (path := (*variables[token.text], *path[1:]))
            if text_at(tokens, end + 1) in syntax.MACROS and text_at(tokens, end + 2) == "(":
                inside = tokens[end + 2].inside
                yield from _paths(inside[2:], {**variables, inside[0].text: (*path, 0)})
        elif before != "has" and before not in syntax.MACROS:
            yield from _paths(token.inside, variables)


def _is_optional(token: Token) -> bool:
    return token.text == ".?" or text_at(token.inside, 0) == "?"
