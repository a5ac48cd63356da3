"""Labels, and label selectors as kubectl's `-l` takes them."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

_NAME = r"[A-Za-z0-9](?:[-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"
_PART = r"[a-z0-9](?:[-a-z0-9]*[a-z0-9])?"
_SUBDOMAIN = re.compile(rf"{_PART}(?:\.{_PART})*")
_LABEL = re.compile(_NAME)
_WORD = r"[^\s,()=!<>]"
_TERM = re.compile(
    rf"""\s*(?:
        !\s*(?P<absent>{_WORD}+)
        | (?P<key>{_WORD}+) (?:
            \s*(?P<sign>==|!=|=|<|>)\s*(?P<value>{_WORD}*)
            | \s+(?P<set>in|notin)\s*\((?P<values>[^()]*)\)
        )?
    )\s*(?:,(?!\s*\Z)|\Z)""",
    re.VERBOSE,
)
_OPERATORS = {"=": "in", "==": "in", "!=": "notin"}


def is_subdomain(text: str) -> bool:
    """Whether it can be an object's name."""
    return len(text) <= 253 and _SUBDOMAIN.fullmatch(text) is not None


def is_key(text: str) -> bool:
    """Whether it can be the key of a label or an annotation."""
    prefix, slash, name = text.rpartition("/")
    return _LABEL.fullmatch(name) is not None and (not slash or is_subdomain(prefix))


def is_value(text: object) -> bool:
    """Whether it can be the value of a label."""
    return isinstance(text, str) and (not text or _LABEL.fullmatch(text) is not None)


@dataclass(frozen=True, slots=True)
class _Requirement:
    key: str
    operator: str
    values: tuple[str, ...] = ()

    def holds(self, labels: Mapping[str, str]) -> bool:
        value = labels.get(self.key)
        match self.operator:
            case "in":
                return value in self.values
            case "notin":
                return value not in self.values
            case "exists":
                return value is not None
            case "absent":
                return value is None
        if value is None or not value.isdecimal():
            return False
        bound = int(self.values[0])
        return int(value) > bound if self.operator == ">" else int(value) < bound


@dataclass(frozen=True, slots=True)
class Selector:
    requirements: tuple[_Requirement, ...]

    def matches(self, labels: Mapping[str, str]) -> bool:
        return all(requirement.holds(labels) for requirement in self.requirements)


@lru_cache(maxsize=128)
def parse(text: str) -> Selector:
    """An empty selector matches everything. Raises ValueError."""
    requirements, position, text = [], 0, text.strip()
    while position < len(text):
        term = _TERM.match(text, position)
        if term is None or not _is_valid(requirement := _requirement(term)):
            raise ValueError(
                f"{text!r:.200} is not a label selector: "
                "join terms such as app=shop, app!=shop, 'app in (a,b)', app or !app with commas"
            )
        requirements.append(requirement)
        position = term.end()
    return Selector(tuple(requirements))


def matching(text: str, bodies: Iterable[dict[str, Any]]) -> list[dict[str, Any]]:
    """The objects whose labels the selector matches. Raises ValueError."""
    chosen = parse(text)
    return [body for body in bodies if chosen.matches(body["metadata"].get("labels", {}))]


def _requirement(term: re.Match[str]) -> _Requirement:
    if term["absent"]:
        return _Requirement(term["absent"], "absent")
    if term["set"]:
        return _Requirement(term["key"], term["set"], tuple(map(str.strip, term["values"].split(","))))
    if term["sign"]:
        return _Requirement(term["key"], _OPERATORS.get(term["sign"], term["sign"]), (term["value"],))
    return _Requirement(term["key"], "exists")


def _is_valid(requirement: _Requirement) -> bool:
    if requirement.operator in ("<", ">") and not requirement.values[0].isdecimal():
        return False
    return is_key(requirement.key) and all(map(is_value, requirement.values))
