"""A process's variables and command line, worked out as the kubelet does it."""

import base64
import os
import re
from collections.abc import Mapping

from backstay.api import kinds
from backstay.api.base import Object
from backstay.engine.process import Launch
from backstay.ports import Store

_REFERENCE = re.compile(r"\$\$|\$\(([^)]*)\)")
_INHERITED = re.compile(r"PATH|LANG|LANGUAGE|LC_[A-Z_]+")
_SOURCES = {"secret": kinds.SECRET, "configMap": kinds.CONFIG_MAP}


class Misconfigured(Exception):
    """The process can never start."""


class Missing(Exception):
    """The process cannot start until a Secret or a ConfigMap appears, or gains a key."""

    def __init__(self, kind: kinds.Kind, name: str, key: str | None = None) -> None:
        problem = "not found" if key is None else f"has no key {key!r}"
        super().__init__(f'{kind.name} "{name}" {problem}: define it in one of the manifests')
        self.kind, self.name = kind, name


def inherited() -> dict[str, str]:
    """What a process gets of this one's environment."""
    return {name: value for name, value in os.environ.items() if _INHERITED.fullmatch(name)}


def expand(text: str, variables: Mapping[str, str]) -> str:
    """One pass: `$$` is `$`, `$(NAME)` is a variable, and an unknown `$(NAME)` stays as it is."""
    return _REFERENCE.sub(lambda match: "$" if match[1] is None else variables.get(match[1], match[0]), text)


async def resolve(store: Store, launch: Launch, own: Mapping[str, str]) -> dict[str, str]:
    """The container's variables: `envFrom`, then Backstay's `own`, then `env` in order.

    Raises Missing, Misconfigured.
    """
    variables = {}
    for number, entry in enumerate(launch.task.env_from or ()):
        kind, reference = _source(entry, "Ref", f"envFrom[{number}]")
        data = await _data(store, kind, launch.namespace, reference)
        variables.update({f"{entry.get('prefix') or ''}{key}": value for key, value in data.items()})
    variables.update(own)
    for number, entry in enumerate(launch.task.env or ()):
        if not entry.get("valueFrom"):
            variables[entry["name"]] = expand(entry.get("value") or "", variables)
        elif (value := await _value(store, launch, entry["valueFrom"], f"env[{number}]")) is not None:
            variables[entry["name"]] = value
    return variables


async def _value(store: Store, launch: Launch, source: object, where: str) -> str | None:
    match source:
        case {"fieldRef": {"fieldPath": str(path)}}:
            return _field(launch, path, where)
        case {"resourceFieldRef": _}:
            raise Misconfigured(f"{where}: resourceFieldRef has no meaning without a pod: give a value")
    kind, reference = _source(source, "KeyRef", f"{where}.valueFrom")
    value = (await _data(store, kind, launch.namespace, reference)).get(key := str(reference.get("key", "")))
    if value is None and not reference.get("optional"):
        raise Missing(kind, reference["name"], key)
    return value


def _field(launch: Launch, path: str, where: str) -> str:
    if label := re.fullmatch(r"metadata\.labels\['(.*)'\]", path):
        return launch.labels.get(label[1], "")
    fields = {
        "metadata.name": launch.name,
        "metadata.namespace": launch.namespace,
        "spec.nodeName": "localhost",
        "spec.serviceAccountName": launch.task.service_account_name or "default",
        "status.hostIP": "127.0.0.1",
        "status.podIP": "127.0.0.1",
    }
    if path not in fields:
        raise Misconfigured(f"{where}: a local process has no {path}: use one of {', '.join(fields)}")
    return fields[path]


def _source(entry: object, suffix: str, where: str) -> tuple[kinds.Kind, Object]:
    for stem, kind in _SOURCES.items():
        reference = entry.get(stem + suffix) if isinstance(entry, dict) else None
        if isinstance(reference, dict) and isinstance(reference.get("name"), str):
            return kind, reference
    raise Misconfigured(f"{where}: give secret{suffix} or configMap{suffix}, with a name")


async def _data(store: Store, kind: kinds.Kind, namespace: str, reference: Object) -> dict[str, str]:
    holder = await store.get(kind, namespace, reference["name"])
    if holder is None and not reference.get("optional"):
        raise Missing(kind, reference["name"])
    data: dict[str, str] = (holder or {}).get("data") or {}
    if kind is kinds.SECRET:
        return {key: os.fsdecode(base64.b64decode(value)) for key, value in data.items()}
    return data
