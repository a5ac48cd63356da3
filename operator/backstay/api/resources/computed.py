"""The settings of a step that may hold expressions, and where each is in a task's JSON."""

import copy
from collections.abc import Iterator
from typing import Any

from backstay.api import expressions, limits
from backstay.api.base import Object

Address = tuple[str, ...]
"""One value in a task, such as `("image",)`, `("env", NAME)` or `("resources", "limits", NAME)`."""

TYPED_FIELDS = ("delay", "runAt", "timeout", "awaitTimeout", "queue", "priority")
"""Fields whose own type cannot hold an expression."""
NODE_SELECTOR = ("podTemplate", "spec", "nodeSelector")


def find(task: Object) -> dict[Address, str]:
    """The settings that hold an expression. The task need not be valid."""
    return {
        address: value
        for address, value in settings(task)
        if isinstance(value, str) and expressions.is_computed(value)
    }


def set_aside(task: Object) -> tuple[Object, dict[Address, str]]:
    """The task without the expressions that its model would refuse, and those expressions."""
    typed = {key: task[key] for key in ("labels", *TYPED_FIELDS) if key in task}
    if not (found := find(typed)):
        return task, found
    rest = {key: value for key, value in task.items() if (key,) not in found}
    # A label keeps its key, so that the key is validated.
    if keys := [address[1] for address in found if address[0] == "labels"]:
        rest["labels"] = {**rest["labels"], **dict.fromkeys(keys, "")}
    return rest, found


def settings(task: Object) -> Iterator[tuple[Address, Any]]:
    for field in ("image", *TYPED_FIELDS):
        if field in task:
            yield (field,), task[field]
    for variable in task["env"] if isinstance(task.get("env"), list) else ():
        if isinstance(variable, dict) and isinstance(variable.get("name"), str):
            yield ("env", variable["name"]), variable.get("value")
    for parent in (("labels",), ("resources", "limits"), ("resources", "requests"), NODE_SELECTOR):
        if parent[0] in task and isinstance(entries := get(task, parent), dict):
            yield from (((*parent, key), value) for key, value in entries.items())


def get(task: Object, address: Address) -> Any:
    """The value at that address, or None."""
    if address[0] == "env":
        return {each["name"]: each.get("value") for each in task.get("env") or ()}.get(address[1])
    value: Any = task
    for part in address:
        value = value.get(part) if isinstance(value, dict) else None
    return value


def replaced(task: Object, address: Address, value: Any) -> Object:
    """A copy of the task with that value at that address. A variable keeps its position in `env`."""
    field, *rest = address
    if field == "env":
        variable = {"name": rest[0], "value": value}
        return {**task, "env": [variable if each["name"] == rest[0] else each for each in task["env"]]}
    return {**task, field: _with(task.get(field), rest, value)}


def _with(old: Any, keys: list[str], value: Any) -> Any:
    return {**(old or {}), keys[0]: _with((old or {}).get(keys[0]), keys[1:], value)} if keys else value


def allow_in_schema(fields: Object) -> None:
    """Widen the JSON Schemas of a task's optional fields, so that they accept expressions."""
    for name in (*TYPED_FIELDS, "labels"):
        # Pydantic shares these between the models that use one type.
        fields[name] = copy.deepcopy(fields[name])
        schema = fields[name]["anyOf"][0]
        if name == "labels":
            schema = schema["additionalProperties"]
        elif schema.pop("format", None):
            schema["pattern"] = r"^[0-9]{4}-[0-9]{2}-[0-9]{2}T|\$\{"
        elif schema["type"] == "integer":
            schema |= {"type": ["integer", "string"], "pattern": r"\$\{"}
        else:
            schema["pattern"] += r"|\$\{"
        schema["maxLength"] = limits.EXPRESSION
