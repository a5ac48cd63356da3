"""Manifest files, read as kubectl and the API server read them."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from pydantic import Field

from backstay.api import kinds, limits, names
from backstay.api.base import Metadata, Model, Object, ObjectName, Resource
from backstay.api.manifests import yaml_tree
from backstay.api.problems import Invalid, Path, Problem, describe, invalid, parse, suggest
from backstay.api.resources import models
from backstay.api.stored import values

MODELS = {kind.name: model for kind, model in models.MODELS.items()}
_METADATA = (
    *(field.alias or name for name, field in Metadata.model_fields.items()),
    *("managedFields", "selfLink", "deletionGracePeriodSeconds"),
)


class _Naming(Model):
    name: ObjectName | None = None
    generate_name: str | None = Field(None, max_length=253, pattern=r"^[a-z0-9][-a-z0-9.]*$")


@dataclass(frozen=True, slots=True)
class Document:
    body: Object
    """What the API server would store of it."""
    resource: Resource | None
    """None for a kind that is not Backstay's."""
    file: str
    _tree: yaml_tree.Node = field(repr=False)

    def locate(self, path: Path) -> tuple[str, int]:
        """The file and line of the field at `path`, or of the nearest one above it that is there."""
        return self.file, self._tree.line_of(path)

    def place(self, problems: Iterable[Problem]) -> list[Problem]:
        """The problems, each with its file and line."""
        return [replace(each, file=self.file, line=self._tree.line_of(each.path)) for each in problems]


def load(data: bytes, filename: str) -> list[Document]:
    """Every object in a YAML or JSON file. Raises Invalid with the mistakes of all of them."""
    problems: list[Problem] = []
    documents = survey(data, filename, problems)
    if problems:
        raise Invalid(sorted(problems, key=lambda problem: problem.line or 0))
    return documents


def survey(data: bytes, filename: str, problems: list[Problem]) -> list[Document]:
    """Like `load`, but mistakes go to `problems`. A document that has any is kept, with no resource."""
    try:
        text = _text(data, filename)
    except Invalid as error:
        problems += error.problems
        return []
    documents = []
    for tree in _objects(yaml_tree.read(text, filename, problems)):
        document = Document(tree.value(), None, filename, tree)
        try:
            document = replace(document, resource=_resource(document.body))
        except Invalid as error:
            problems += document.place(error.problems)
        documents.append(document)
    return documents


def _text(data: bytes, filename: str) -> str:
    if len(data) > limits.MANIFEST:
        raise invalid((), f"the file is past the limit of {limits.MANIFEST} bytes: split it", filename)
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise invalid((), "the text is not UTF-8: save the file as UTF-8", filename, line) from None


def _objects(documents: list[yaml_tree.Node]) -> Iterator[yaml_tree.Node]:
    """Skips empty documents, and yields the items of a list one by one."""
    for tree in documents:
        match tree.content:
            case None | {"kind": yaml_tree.Node("List"), "items": yaml_tree.Node(None)}:
                pass
            case {"kind": yaml_tree.Node(str(kind)), "items": yaml_tree.Node(list(items))} if kind.endswith(
                "List"
            ):
                yield from _objects(items)
            case _:
                yield tree


def _resource(body: Any) -> Resource | None:
    """Raises Invalid. Takes out of `body` what the API server would drop."""
    model = _model(body)
    if (size := len(values.dumps(body).encode())) > limits.OBJECT:
        raise invalid((), f"the object is {size} bytes as JSON, and the limit is {limits.OBJECT}")
    if model is None:
        _check_foreign(body)
        return None
    body.pop("status", None)
    problems = _metadata_problems(body.get("metadata") or {})
    if isinstance(body.get("spec"), dict) and body["spec"].pop("link", None) is not None:
        problems.append(Problem(("spec", "link"), "is set by the operator: remove it"))
    try:
        resource = _parse_without_nulls(model, body)
    except Invalid as error:
        raise Invalid(dict.fromkeys(problems + error.problems)) from None
    if problems:
        raise Invalid(problems)
    return resource


def _model(body: Any) -> type[Resource] | None:
    if not isinstance(body, dict):
        raise invalid((), f"a document must be a mapping with a kind, not {describe(body)}")
    version, kind = body.get("apiVersion"), body.get("kind")
    if not (isinstance(version, str) and isinstance(kind, str) and version and kind):
        raise Invalid(
            Problem((name,), f"is required, as in `{name}: {example}`")
            for name, example in (("apiVersion", names.API_VERSION), ("kind", "Workflow"))
            if not (body.get(name) and isinstance(body[name], str))
        )
    if kind in MODELS:
        if version == names.API_VERSION:
            return MODELS[kind]
        message = f"a {kind} of {describe(version)} is not Backstay's {kind}, which is {names.API_VERSION}"
        raise invalid(("apiVersion",), message)
    if version.partition("/")[0] == names.GROUP:
        cure = suggest(kind, MODELS) or f": use one of {', '.join(MODELS)}"
        raise invalid(("kind",), f"Backstay has no kind {describe(kind)}{cure}")
    return None


def _check_foreign(body: Object) -> None:
    """A local run reads Secrets and ConfigMaps, so these must have the shape that it expects."""
    if body["kind"] not in (kinds.SECRET.name, kinds.CONFIG_MAP.name):
        return
    problems = []
    match body.get("metadata"):
        case {"name": str()} | {"generateName": str()}:
            pass
        case _:
            problems.append(Problem(("metadata", "name"), "is required"))
    for section in ("data", "stringData", "binaryData"):
        entries = body.get(section) or {}
        if not isinstance(entries, dict):
            problems.append(Problem((section,), "must be a mapping"))
            continue
        problems += [
            Problem((section, key), "must be a string: put it in quotes")
            for key, value in entries.items()
            if not isinstance(value, str | None)
        ]
    if problems:
        raise Invalid(problems)


def _metadata_problems(metadata: Any) -> list[Problem]:
    if not isinstance(metadata, dict):
        return []
    problems = [
        Problem(("metadata", name), f"unknown field{suggest(name, _METADATA)}")
        for name in metadata
        if name not in _METADATA
    ]
    naming = {key: metadata[key] for key in ("name", "generateName") if metadata.get(key) not in (None, "")}
    if not naming:
        problems.append(Problem(("metadata", "name"), "is required, unless generateName is set"))
    try:
        parse(_Naming, naming, ("metadata",))
    except Invalid as error:
        problems += error.problems
    return problems


def _parse_without_nulls(model: type[Resource], body: Object) -> Resource:
    """The API server drops a null wherever the schema does not allow one, as in `labels:`."""
    try:
        return parse(model, body)
    except Invalid as error:
        known = (
            problem.path for problem in error.problems if not problem.message.startswith("unknown field")
        )
        if not sum(drop(body, path, if_null=True) for path in known):
            raise
    return parse(model, body)


def drop(value: Any, path: Path, *, if_null: bool = False) -> bool:
    """Remove the field at `path`. Returns whether it did."""
    try:
        for part in path[:-1]:
            value = value[part]
        if isinstance(value, dict) and (value[path[-1]] is None or not if_null):
            del value[path[-1]]
            return True
    except (LookupError, TypeError):
        pass
    return False
