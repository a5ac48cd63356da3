"""As much of CEL's syntax as it takes to find where an expression ends and what it reads."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from backstay.api import limits
from backstay.api.problems import Path, describe, suggest

ROOTS = ("args", "item", "workflow", "steps")
MACROS = frozenset({"all", "exists", "exists_one", "filter", "map", "optMap", "optFlatMap"})
_WORKFLOW_FIELDS = ("name", "phase", "message", "failedStep", "scheduledAt", "createdAt")
_STEP_FIELDS = ("output", "phase", "error")
_ERROR_FIELDS = ("reason", "message", "exitCode")
_KEYWORDS = frozenset({"true", "false", "null", "in", "base64", "math", "optional", "strings"})
_TYPES = frozenset({"bool", "bytes", "double", "int", "list", "map", "null_type", "string", "type", "uint"})
_CLOSERS = {"(": ")", "[": "]", "{": "}"}
_DEEPEST = 32

_TOKEN = re.compile(
    r"""
      (?P<space> \s+ | //[^\n]* )
    | (?P<string>
          (?i:b?r|rb) (?: \"\"\".*?\"\"\" | '''.*?''' | "[^"\n]*" | '[^'\n]*' )
        | [bB]? (?: \"\"\"(?:\\.|[^\\])*?\"\"\" | '''(?:\\.|[^\\])*?'''
                  | "(?:\\.|[^\\"\n])*" | '(?:\\.|[^\\'\n])*' ) )
    | (?P<name> [A-Za-z_]\w* | `[^`\n]*` )
    | (?P<number> \d+\.\d\w* | \d\w* )
    | (?P<mark> \.\? | . )
    """,
    re.VERBOSE | re.DOTALL | re.ASCII,
)
_SIMPLE_KEY = r"""\[\s*(?:"([^"\\\n]*)"|'([^'\\\n]*)'|(\d{1,18}))\s*\]"""
_PLAIN_PART = re.compile(rf"\.([\w-]+)|{_SIMPLE_KEY}", re.ASCII)
_PLAIN = re.compile(rf"(steps\.[\w-]+|{'|'.join(ROOTS)})(\.[A-Za-z_]\w*|{_SIMPLE_KEY})*", re.ASCII)
_ROOT_FIRST = re.compile(rf"\s*({'|'.join(ROOTS)})\b")


class ExpressionError(ValueError):
    pass


@dataclass(slots=True)
class Token:
    """A name, a literal or a punctuation mark; or an opening bracket, with all that it encloses."""

    kind: str
    text: str
    start: int
    end: int
    inside: list["Token"] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class Reference:
    """The longest literal path at one mention of a root."""

    path: Path
    presence: bool = False
    """Whether `has` only asks if it is there."""


def scan(text: str, start: int = 0) -> tuple[list[Token], int]:
    """The tokens from `start` to the `}` that ends the expression, and where that brace is."""
    levels = [Token("group", "{", start, start)]
    for match in _TOKEN.finditer(text, start, start + limits.EXPRESSION + 1):
        token = Token(str(match.lastgroup), match[0], match.start(), match.end())
        if token.text in _CLOSERS.values():
            group = levels.pop()
            group.end = token.end
            if token.text != _CLOSERS[group.text]:
                raise ExpressionError(f"found {token.text!r} where {_CLOSERS[group.text]!r} was expected")
            if not levels:
                return group.inside, token.start
        elif token.kind != "space":
            levels[-1].inside.append(token)
            if token.text in _CLOSERS:
                token.kind = "group"
                levels.append(token)
                if len(levels) > _DEEPEST:
                    raise ExpressionError(f"brackets are nested more than {_DEEPEST} deep")
    if len(text) - start > limits.EXPRESSION:
        raise ExpressionError(f"it does not end within the limit of {limits.EXPRESSION} characters")
    raise ExpressionError("it has no closing '}': write $${ for a literal ${")


def names_a_root(text: str, start: int) -> bool:
    """Whether the `${...}` whose inside begins at `start` is Backstay's, and not a shell's `${HOME}`."""
    try:
        return _has_root(scan(text, start)[0])
    except ExpressionError:
        return _ROOT_FIRST.match(text, start) is not None


def _has_root(tokens: list[Token]) -> bool:
    return any(
        (token.text in ROOTS or _has_root(token.inside)) and text_at(tokens, at - 1) not in (".", ".?", "$")
        for at, token in enumerate(tokens)
    )


def plain_path(source: str) -> Path | None:
    """The path, if the expression is nothing but one."""
    if not _PLAIN.fullmatch(source):
        return None
    root = next(root for root in ROOTS if source.startswith(root))
    parts = _PLAIN_PART.finditer(source, len(root))
    return (root, *(int(part[4]) if part[4] else part[part.lastindex or 0] for part in parts))


def references(tokens: list[Token], bound: frozenset[str] = frozenset()) -> Iterator[Reference]:
    """Every mention of a root. `bound` holds the variables of the macros around the tokens."""
    for at, token in enumerate(tokens):
        before = text_at(tokens, at - 1)
        if token.kind == "group":
            yield from _group_references(token, before, bound)
        elif token.kind == "name" and before not in (".", ".?") and text_at(tokens, at + 1) != "(":
            if token.text in bound or token.text in _KEYWORDS or token.text in _TYPES:
                continue
            if token.text not in ROOTS:
                raise ExpressionError(_unknown_name(tokens, at, bound))
            path, end = literal_path(tokens, at)
            if token.text == "steps" and len(path) == 2 and text_at(tokens, end) == "-":
                raise ExpressionError('outside a plain path, write a name with a hyphen as steps["a-b"]')
            yield Reference(path)
        elif token.text in ROOTS and before == "." and (at < 2 or tokens[at - 2].kind == "mark"):
            raise ExpressionError(f"remove the dot before {token.text}")


def _group_references(group: Token, before: str, bound: frozenset[str]) -> Iterator[Reference]:
    inside = group.inside
    if group.text == "(" and before in MACROS and text_at(inside, 1) == ",":
        yield from references(inside[2:], bound | {inside[0].text})
        return
    asks = before == "has" and text_at(inside, 0) in ROOTS and literal_path(inside, 0)[1] == len(inside)
    for reference in references(inside, bound):
        yield Reference(reference.path, presence=True) if asks else reference


def literal_path(tokens: list[Token], at: int) -> tuple[Path, int]:
    """The name at `at` with the literal fields and indexes after it, and the place after those."""
    path: list[str | int] = [tokens[at].text]
    at += 1
    while at < len(tokens):
        token = tokens[at]
        if token.text in (".", ".?") and at + 1 < len(tokens) and text_at(tokens, at + 2) != "(":
            path.append(tokens[at + 1].text.strip("`"))
            at += 2
        elif token.text == "[" and (key := _literal_key(token.inside)) is not None:
            path.append(key)
            at += 1
        else:
            break
    return tuple(path), at


def _literal_key(inside: list[Token]) -> str | int | None:
    text = " ".join(token.text for token in inside).removeprefix("? ")
    match = re.fullmatch(_SIMPLE_KEY, f"[{text}]", re.ASCII)
    if match is None:
        return None
    return int(match[3]) if match[3] else match[match.lastindex or 0]


def text_at(tokens: list[Token], at: int) -> str:
    return tokens[at].text if 0 <= at < len(tokens) else ""


def _unknown_name(tokens: list[Token], at: int, bound: frozenset[str]) -> str:
    name = tokens[at].text
    if text_at(tokens, at - 1) == "-" and text_at(tokens, at - 3) == ".":
        return f'unknown name {describe(name)}: write a key with a hyphen as ["{tokens[at - 2].text}-{name}"]'
    return f"unknown name {describe(name)}" + (
        suggest(name, (*ROOTS, *bound))
        or ": an expression sees args, item, workflow and steps; write $${ for a literal ${"
    )


def check(path: Path) -> None:
    """Refuse a path that no run could have."""
    match path:
        case ("steps",) | ("steps", int(), *_):
            raise ExpressionError('steps must be followed by a step\'s name, as in steps.a or steps["a-b"]')
        case ("steps", _, name, *_) if name not in _STEP_FIELDS:
            cure = suggest(str(name), _STEP_FIELDS) or ": it has output, phase and error"
            raise ExpressionError(f"a step has no field {describe(name)}{cure}")
        case ("steps", _, "error", name, *_) if name not in _ERROR_FIELDS:
            cure = suggest(str(name), _ERROR_FIELDS) or ": it has reason, message and exitCode"
            raise ExpressionError(f"an error has no field {describe(name)}{cure}")
        case ("workflow", name, *_) if name not in _WORKFLOW_FIELDS:
            cure = suggest(str(name), _WORKFLOW_FIELDS) or f": it has {', '.join(_WORKFLOW_FIELDS)}"
            raise ExpressionError(f"workflow has no field {describe(name)}{cure}")
