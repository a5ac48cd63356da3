"""docs/reference.md, from the models: every field that a user writes or reads, once."""

from collections.abc import Iterable, Iterator

from backstay.api import kinds, names
from backstay.api.base import DURATION_PATTERN, Object
from backstay.api.generate import schema
from backstay.api.resources.cel_rules import GUARDED_STEPS
from backstay.api.resources.models import MODELS
from backstay.api.resources.status import Progress, Reason

_INTRODUCTION = f"""\
# Reference

<!-- Generated from the models by `python -m backstay.api.generate.crds`. Do not edit. -->

Every kind is namespaced, in `{names.API_VERSION}` and in the category `backstay`, so `kubectl get backstay`
lists them all. Names have at most 63 characters. Durations read `500ms`, `30s`, `1h30m` or `7d`, and times
`2030-01-31T09:00:00Z`. [Expressions](expressions.md) covers `${{...}}`.

`kubectl explain bwf.spec.steps` prints the same descriptions. For completion in an editor, point it at a
file in [schemas/](../schemas), as with `# yaml-language-server: $schema=schemas/workflow.json`.

Every command reads a manifest as `kubectl create` does. Unquoted `yes`, `no`, `on`, `off`, `y` and `n` are
booleans, as keys too; `010` is 8; `1.0` is 1; and an integer past 64 bits is rounded. A client-side
`kubectl apply` also drops the keys of `args` whose value is null, which `--server-side` keeps. `argsJson`
arrives exactly either way.
"""
# Fields whose own fields have another section, or are the operator's bookkeeping.
_LEAVES = {
    **dict.fromkeys(("steps", "finally"), "list of [steps](#step)"),
    "workers": "map of [tasks](#task)",
    "rescue": "[task](#task)",
    "job": "[Job spec](#job)",
    "task": "[Job spec](#job)",
    "workflow": "[Workflow spec](#workflow)",
    **dict.fromkeys(("conditions", "recentStarts"), "list"),
    **dict.fromkeys(("attempt", "awaiting", "verdict", "anchor", "request"), "object"),
}


def page() -> str:
    roots = {kind: schema.structural(kind) for kind in MODELS}
    specs = {kind: root["properties"]["spec"]["properties"] for kind, root in roots.items()}
    step = specs[kinds.WORKFLOW]["steps"]["items"]["properties"]
    task = specs[kinds.JOB]["rescue"]["properties"]
    undo = step["compensate"] | {"properties": _without(step["compensate"]["properties"], task)}
    hook = ", ".join(f"`{name}`" for name in _without(step["onStart"]["properties"], task))
    own = _without(specs[kinds.WORKFLOW], specs[kinds.TEMPLATE])
    defaults = [name for name in task if name in specs[kinds.TEMPLATE] and not name.startswith("args")]
    sections = [
        _INTRODUCTION,
        _table(
            ("Kind", "Short name", "What it is"),
            ((kind.name, f"`{kind.short}`", root["description"]) for kind, root in roots.items()),
        ),
        "## Task\n\nThe fields shared by a Job's spec, a step, `compensate` and `rescue`. A Worker's spec,"
        " like an entry of `workers`, has all of them but `worker`.\n",
        _fields(task),
        "## Job\n\nThe [task](#task) fields, and:\n",
        _fields(_without(specs[kinds.JOB], task)),
        f"## WorkflowTemplate\n\nThe task fields {', '.join(f'`{name}`' for name in defaults)} as defaults"
        " for its steps, and:\n",
        _fields(_without(specs[kinds.TEMPLATE], defaults)),
        "## Workflow\n\nThe fields of a [WorkflowTemplate](#workflowtemplate), and those below."
        " The API server refuses an edit to the steps' names, order or deps, to"
        " `template` or to `sequential`."
        f" Above {GUARDED_STEPS} steps it checks their number in place of their names and deps. A run ignores"
        " any edit to its graph that gets through.\n",
        _fields(own),
        "## Step\n\nThe [task](#task) fields, some of which may be"
        " [computed](expressions.md#computed-settings), and:\n",
        _fields(_without(step, task) | {"compensate": undo}),
        f"## Hook\n\nThe [task](#task) fields, and these of a [step](#step): {hook}.\n",
        "## JobBatch\n",
        _fields(specs[kinds.JOB_BATCH]),
        "## Queue\n",
        _fields(specs[kinds.QUEUE]),
        "## Schedule\n",
        _fields(specs[kinds.SCHEDULE]),
        *_statuses(roots),
        "## Reasons\n\nThe `status.reason` of a Job or a Workflow.\n",
        _table(("Reason", "Meaning"), ((f"`{reason}`", reason.meaning) for reason in Reason)),
    ]
    return "\n".join(sections)


def _statuses(roots: dict[kinds.Kind, Object]) -> Iterator[str]:
    shared = [field.alias or name for name, field in Progress.model_fields.items()]
    statuses = {
        kind: root["properties"]["status"]["properties"]
        for kind, root in roots.items()
        if "status" in root["properties"]
    }
    yield "## Status\n\n### Jobs and Workflows\n"
    yield _fields({name: statuses[kinds.JOB][name] for name in shared})
    for kind, fields in statuses.items():
        yield f"### {kind.name} status\n"
        yield _fields(_without(fields, shared) if kind in (kinds.JOB, kinds.WORKFLOW) else fields)


def _without(fields: Object, others: Iterable[str]) -> Object:
    left_out = {*others, "link"}
    return {name: field for name, field in fields.items() if name not in left_out}


def _fields(fields: Object) -> str:
    return _table(("Field", "Type", "Meaning"), _rows(fields, ""))


def _rows(fields: Object, prefix: str, required: Iterable[str] = ()) -> Iterator[tuple[str, ...]]:
    for name, field in fields.items():
        inner = field.get("items", field.get("additionalProperties", field))
        leaf = _LEAVES.get(name) if "properties" in inner else None
        leaf = "[hook](#hook)" if name in ("onStart", "finally") and "items" not in field else leaf
        kind = "[task](#task)" if name == "compensate" else leaf or _type(field)
        yield f"`{prefix}{name}`", kind + (", required" if name in required else ""), field["description"]
        if "properties" in inner and not leaf:
            entry = "[]" if "items" in field else ".NAME" if "additionalProperties" in field else ""
            below = f"{prefix}{name}{entry}."
            yield from _rows(inner["properties"], below, inner.get("required", ()))


def _type(field: Object) -> str:
    if "enum" in field:
        return ", ".join(f"`{choice}`" for choice in field["enum"])
    if field.get("pattern") == DURATION_PATTERN:
        return "duration"
    if field.get("format") == "date-time":
        return "time"
    if "maximum" in field:
        return f"{field['type']}, {field['minimum']:,} to {field['maximum']:,}"
    if "items" in field:
        most = f"up to {field['maxItems']:,} " if "maxItems" in field else ""
        entry = _type(field["items"]).partition(",")[0]
        return f"list of {most}{'value' if entry == 'any' else entry}s"
    return str(field.get("type", "any"))


def _table(header: tuple[str, ...], rows: Iterable[tuple[str, ...]]) -> str:
    return "".join(f"| {' | '.join(row)} |\n" for row in (header, ("---",) * len(header), *rows))
