"""The CustomResourceDefinitions.

`python -m backstay.api.generate.crds [ROOT]` writes all that the models generate.
"""

import json
import sys
from pathlib import Path

import yaml

from backstay.api import kinds, names
from backstay.api.base import Object
from backstay.api.generate import reference, schema
from backstay.api.resources.cel_rules import RULES
from backstay.api.resources.job import JobSpec
from backstay.api.resources.models import MODELS
from backstay.api.resources.scope import closed_to_enqueuers
from backstay.api.resources.workflow import Hook, WorkflowSpec

_HEADER = "# Generated from the models by `python -m backstay.api.generate.crds`. Do not edit.\n"
_BESIDE_A_STEP = ("compensate", "rescue", "onStart", "finally")
_TASK_FIELDS = {field.alias or name for name, field in Hook.model_fields.items()}


def _column(name: str, path: str, type: str = "string", *, wide: bool = False) -> Object:
    return {"name": name, "type": type, "jsonPath": path} | ({"priority": 1} if wide else {})


_PHASE = _column("Phase", ".status.phase")
_REASON = _column("Reason", ".status.reason")
_AGE = _column("Age", ".metadata.creationTimestamp", "date")
_MESSAGE = _column("Message", ".status.message", wide=True)
_COLUMNS = {
    kinds.JOB: [
        _PHASE,
        _REASON,
        _column("Attempts", ".status.attempts", "integer"),
        _column("Queue", ".status.queue"),
        _column("Priority", ".status.priority", "integer"),
        _AGE,
        _column("Pod", ".status.pod", wide=True),
        _MESSAGE,
    ],
    kinds.JOB_BATCH: [
        _PHASE,
        _column("Entries", ".status.items"),
        _column("Discarded", ".status.failedItems", "integer"),
        _column("Queue", ".status.queue"),
        _REASON,
        _AGE,
        _MESSAGE,
    ],
    kinds.WORKFLOW: [
        _PHASE,
        _column("Progress", ".status.progress"),
        _column("Items", ".status.items"),
        _REASON,
        _AGE,
        _column("Message", ".status.message"),
    ],
    kinds.QUEUE: [
        _column("Concurrency", ".spec.concurrency", "integer"),
        _column("Rate", ".spec.rateLimit.count", "integer"),
        _column("Per", ".spec.rateLimit.per"),
        _column("Suspended", ".spec.suspend", "boolean"),
        *(
            _column(phase.title(), f".status.{phase}", "integer")
            for phase in ("executing", "available", "retryable", "discarded")
        ),
        _column("Oldest", ".status.oldestAvailableAt", "date"),
        _AGE,
        *(
            _column(phase.title(), f".status.{phase}", "integer", wide=True)
            for phase in ("scheduled", "awaiting", "completed", "cancelled")
        ),
        _MESSAGE,
    ],
    kinds.SCHEDULE: [
        _column("Cron", ".spec.cron"),
        _column("Zone", ".spec.timeZone"),
        _column("Active", ".status.active", "integer"),
        _column("Last", ".status.lastTickAt", "date"),
        # A date column can show only the past.
        _column("Next", ".status.nextTickAt"),
        _REASON,
        _AGE,
        _column("Run", ".status.lastRun", wide=True),
        _MESSAGE,
    ],
    kinds.WORKER: [
        _column("Image", ".spec.image"),
        _column("App", ".spec.app"),
        _column("Queue", ".spec.queue"),
        _column("Pool-Min", ".spec.pool.min", "integer"),
        _column("Pool-Max", ".spec.pool.max", "integer"),
        _AGE,
    ],
    kinds.TEMPLATE: [
        _column("On-Failure", ".spec.onFailure"),
        _column("Queue", ".spec.queue"),
        _column("Deadline", ".spec.deadline"),
        _AGE,
    ],
}


def definition(kind: kinds.Kind) -> Object:
    root = schema.structural(kind)
    _describe_tasks_once(root)
    for path, rules in RULES[kind].items():
        _field(root, path)["x-kubernetes-validations"] = rules
    # The operator alone writes these. Tracking an owner for each field in them slows every write.
    fields = root["properties"]
    for own in filter(None, (fields.get("status"), fields["spec"]["properties"].get("link"))):
        own["x-kubernetes-map-type"] = "atomic"
    version: Object = {
        "name": names.VERSION,
        "served": True,
        "storage": True,
        "additionalPrinterColumns": _COLUMNS[kind],
    }
    if "status" in root["properties"]:
        version["subresources"] = {"status": {}}
        fields["status"]["default"] = kinds.DEFAULT_STATUS
    if _PHASE in _COLUMNS[kind]:
        version["selectableFields"] = [{"jsonPath": ".status.phase"}]
    return _crd(kind, version, root, {"shortNames": [kind.short], "categories": ["backstay"]})


def _describe_tasks_once(node: Object) -> None:
    """A CRD must fit in an annotation, so only a step has the descriptions that all its tasks share."""
    for name, field in node.get("properties", {}).items():
        if name in _BESIDE_A_STEP and "properties" in field:
            for shared in field["properties"].keys() & _TASK_FIELDS:
                _drop_descriptions(field["properties"][shared])
        elif name == "finally" and "items" in field:
            _drop_descriptions(field["items"])
        else:
            _describe_tasks_once(field.get("items", field))


def _drop_descriptions(node: Object) -> None:
    node.pop("description", None)
    for field in node.get("properties", {}).values():
        _drop_descriptions(field)
    if isinstance(each := node.get("additionalProperties"), dict):
        _drop_descriptions(each)


def journal_definition() -> Object:
    """One opaque field, with no status and no rules, so that a write costs what a ConfigMap's does."""
    root = {
        "type": "object",
        "description": "Backstay's record of pooled steps. Only the operator may write or delete it.",
        "properties": {"data": {"type": "string", "description": "Read it with `backstay get`."}},
    }
    return _crd(kinds.JOURNAL, {"name": names.VERSION, "served": True, "storage": True}, root, {})


def _crd(kind: kinds.Kind, version: Object, root: Object, aliases: Object) -> Object:
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {
            "name": f"{kind.plural}.{names.GROUP}",
            # Descriptions hold `${...}`, which Flux's postBuild would take for its own variables.
            "annotations": {"kustomize.toolkit.fluxcd.io/substitute": "disabled"},
        },
        "spec": {
            "group": names.GROUP,
            "scope": "Namespaced",
            "names": {
                "kind": kind.name,
                "listKind": f"{kind.name}List",
                "plural": kind.plural,
                "singular": kind.name.lower(),
                **aliases,
            },
            "versions": [version | {"schema": {"openAPIV3Schema": root}}],
        },
    }


def _field(node: Object, path: str) -> Object:
    for part in filter(None, path.split(".")):
        node = (
            (node.get("items") or node["additionalProperties"]) if part == "*" else node["properties"][part]
        )
    return node


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: object) -> bool:
        return True


def _pod_fields() -> str:
    """The fields of a spec that the chart's admission policy refuses to an enqueuer."""
    closed = {"job": closed_to_enqueuers(JobSpec), "workflow": closed_to_enqueuers(WorkflowSpec)}
    return _HEADER + yaml.safe_dump(closed)


def files() -> dict[str, str]:
    """The text of every generated file, by its path in the repository."""
    generated = {
        "docs/reference.md": reference.page(),
        "charts/backstay/files/pod-fields.yaml": _pod_fields(),
    }
    definitions = {kind: definition(kind) for kind in MODELS} | {kinds.JOURNAL: journal_definition()}
    for kind, crd in definitions.items():
        text = _HEADER + yaml.dump(crd, Dumper=_Dumper, sort_keys=False, width=1000)
        generated[f"crds/{kind.plural}.yaml"] = text
        generated[f"charts/backstay/files/crds/{kind.plural}.yaml"] = text
    for kind in MODELS:
        generated[f"schemas/{kind.name.lower()}.json"] = json.dumps(schema.for_editors(kind), indent=1) + "\n"
    return generated


def write(root: Path) -> None:
    for name, text in files().items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text, encoding="utf-8")


if __name__ == "__main__":
    write(Path(*sys.argv[1:2]))
