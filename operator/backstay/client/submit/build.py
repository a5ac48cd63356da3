"""Turn a caller's arguments into valid objects, or say what is wrong. Nothing here writes."""

import re
import secrets
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, Literal, TypedDict, TypeVar

from pydantic import BaseModel

from backstay.api import kinds, limits, names
from backstay.api.base import Model, Object, ObjectName, Resource, without
from backstay.api.problems import invalid, parse
from backstay.api.resources.artifacts import Artifacts
from backstay.api.resources.cache import Cache
from backstay.api.resources.job import JobSpec
from backstay.api.resources.models import MODELS
from backstay.api.resources.programs import Http, KubernetesObject
from backstay.api.resources.task import Labels, Output, Pool, Remind, Retry, Task, Undo, Unique
from backstay.api.resources.workflow import ForEach, Step, WorkflowSpec
from backstay.api.stored import values
from backstay_worker import codec
from backstay_worker import options as conversion
from backstay_worker.typed_values import Record

M = TypeVar("M", bound=Model)
Handler = str | Callable[..., Any]
"""A handler's name, or the function that `@handler` was put on."""
Span = str | float | timedelta
"""A duration such as `30s`, a number of seconds, or a timedelta."""

MAP_STEP = "map"
_MAP_TTL = "7d"
_BATCH_STEM = limits.BATCH_NAME - len(names.derive("x")) + 1
_TRACEPARENT = re.compile(r"[0-9a-f]{2}-[0-9a-f]{32}-[0-9a-f]{16}-[0-9a-f]{2}(-[!-~]{1,200})?")
_APPLIED = {kind.name: kind for kind in (*kinds.OWN, kinds.CONFIG_MAP, kinds.SECRET, kinds.CLAIM)}


class TaskOptions(TypedDict, total=False):
    """A task's fields, as in a manifest but in snake_case."""

    image: str | None
    command: list[str] | None
    app: str | None
    http: Http | Object | None
    resource: KubernetesObject | Object | None
    artifacts: Artifacts | Object | None
    pool: Pool | Object | None
    env: list[Object] | None
    env_from: list[Object] | None
    resources: Object | None
    service_account_name: str | None
    pod_template: Object | None
    labels: Mapping[str, str] | None
    queue: str | None
    priority: int | None
    retry: Retry | Object | None
    output: Output | Object | None
    timeout: Span | None
    start_timeout: Span | None
    pod_ttl: Span | None
    failed_pod_ttl: Span | None
    await_timeout: Span | None
    run_at: datetime | str | None
    delay: Span | None
    external: bool | None
    remind: Remind | Object | None
    rescue: Task | Object | Handler | None
    serial_key: str | None
    ttl: Span | None
    failed_ttl: Span | None


class JobOptions(TaskOptions, total=False):
    deps: list[Any] | None
    """Jobs, by name or by handle."""
    unique: Unique | Object | bool | None
    cache: Cache | Object | None
    answer: Object | None


class MapOptions(TaskOptions, total=False):
    name: str | None
    traceparent: str | None
    args: Mapping[str, Any] | Record | None
    batch_size: int | None
    parallelism: int | None
    max_failures: int | None
    compensate: Undo | Object | Handler | None
    deadline: Span | None
    on_failure: Literal["Compensate", "Continue", "Hold"] | None


@dataclass(frozen=True, slots=True)
class Json:
    """A value that is already JSON text. It travels as it is, to the last digit."""

    text: str


@dataclass(frozen=True, slots=True)
class Draft:
    """An object to create. If its name was not `given`, no other object can have it."""

    body: Object
    given: bool


class _Identity(Model):
    name: ObjectName | None = None
    labels: Labels | None = None


def checked_name(name: str) -> str:
    parse(_Identity, {"name": name})
    return name


def encode(value: object, *path: str | int) -> str:
    """The JSON text of args, an output or an item."""
    try:
        text = (
            values.dumps(values.loads(value.text)) if isinstance(value, Json) else codec.encode(value, "it")
        )
    except (TypeError, ValueError) as error:
        raise invalid(path, re.sub(r"^it(?=\[)", "the value at ", str(error))) from None
    if 4 * len(text) > limits.VALUE and (size := codec.size(text)) > limits.VALUE:
        cure = "keep the data elsewhere and pass its address"
        raise invalid(path, f"it is {size} bytes and the limit is {limits.VALUE}: {cure}")
    return text


def _args_text(args: object, *path: str | int) -> str:
    text = encode({} if args is None else args, *path)
    if not codec.is_object(text):
        raise invalid(path, f"must be a dict, as in {{'id': 7}}, a dataclass or a model, and is {text:.40}")
    return text


def to_fields(options: Mapping[str, Any]) -> Object:
    """Keyword options, as a manifest spells them."""
    try:
        return conversion.to_fields(options, lambda args, path: values.pack(_args_text(args, *path)))
    except conversion.BadOption as error:
        raise invalid(error.path, error.problem) from None


def _task(model: type[M], worker: str | None, handler: Handler | None, options: Mapping[str, Any]) -> M:
    fields = to_fields({**options, "worker": worker, "handler": handler})
    task = parse(model, fields)
    if not fields.keys() & {"worker", "image", "command", "app", "http", "resource", "external"}:
        raise invalid(("worker",), "there is nothing to run: name a Worker, or give an image")
    return task


def _checked_traceparent(traceparent: str | None) -> str | None:
    if traceparent is not None and not _TRACEPARENT.fullmatch(traceparent):
        raise invalid(("traceparent",), "must be a W3C header, as in 00-TRACE_ID-SPAN_ID-01")
    return traceparent


def _fresh_name(stem: str) -> str:
    return names.derive(stem, secrets.token_hex(16))


def _draft(
    kind: str, spec: Object, stem: str, name: str | None, labels: Mapping[str, str], traceparent: str | None
) -> Draft:
    metadata: Object = {
        "name": _fresh_name(stem) if name is None else checked_name(name),
        "labels": {**labels},
    }
    if _checked_traceparent(traceparent):
        metadata["annotations"] = {names.TRACEPARENT: traceparent}
    body = {"apiVersion": names.API_VERSION, "kind": kind, "metadata": metadata, "spec": spec}
    return Draft(body, given=name is not None)


@dataclass(frozen=True, slots=True)
class Enqueuing:
    """A valid task, and the JSON text of the args of each Job that is to run it."""

    spec: Object
    args: list[str]
    traceparent: str | None

    def jobs(self, name: str | None = None) -> list[Draft]:
        own = ({} if text == "{}" else {"argsJson": values.pack(text)} for text in self.args)
        return [self._draft("Job", self.spec | each, self._stem, name) for each in own]

    def batch(self, args: list[str]) -> Draft:
        packed = values.pack(values.join(args))
        spec = {"task": self.spec, "argsJson": packed} | (
            {"ttl": self.spec["ttl"]} if "ttl" in self.spec else {}
        )
        draft = self._draft("JobBatch", spec, self._stem[:_BATCH_STEM], None)
        draft.body["metadata"]["labels"][names.BATCH] = draft.body["metadata"]["name"]
        return draft

    @property
    def _stem(self) -> str:
        return str(self.spec.get("handler") or self.spec.get("worker") or "job")

    def _draft(self, kind: str, spec: Object, stem: str, name: str | None) -> Draft:
        labels = {**self.spec.get("labels", {}), names.PRUNE: "true"}
        return _draft(kind, spec, stem, name, labels, self.traceparent)


def enqueuing(
    worker: str | None,
    handler: Handler | None,
    args: Iterable[object],
    options: Mapping[str, Any],
    *,
    traceparent: str | None = None,
    many: bool = False,
) -> Enqueuing:
    task = _task(JobSpec, worker, handler, options)
    if isinstance(args, Mapping | str | BaseModel) or not isinstance(args, Iterable):
        raise invalid(("args",), "must be a list with a dict for each Job")
    texts = [_args_text(each, "args", *[position] * many) for position, each in enumerate(args)]
    return Enqueuing(task.dump(), texts, _checked_traceparent(traceparent))


def signalling(handler: Handler, subject: str, options: JobOptions) -> JobOptions:
    if not isinstance(subject, str) or not subject:
        raise invalid(("subject",), "must be text that says what the signal is about, such as 'order-42'")
    if options.get("serial_key"):
        raise invalid(("serialKey",), "a signal's key is its handler and subject: use enqueue to choose one")
    return {**options, "serial_key": f"{to_fields({'handler': handler}).get('handler')}:{subject}"}


def fan_out(worker: str | None, handler: Handler | None, source: Object, options: Mapping[str, Any]) -> Draft:
    """The Workflow of a `map`. Its results may be read at leisure, so it has a ttl in place of pruning."""
    rest = {**options}
    name, traceparent = rest.pop("name", None), rest.pop("traceparent", None)
    each = to_fields({key: rest.pop(key, None) for key in ("batch_size", "parallelism", "max_failures")})
    run = to_fields({key: rest.pop(key, None) for key in ("ttl", "failed_ttl", "deadline", "on_failure")})
    step = _task(Step, worker, handler, {**rest, "name": MAP_STEP, "for_each": parse(ForEach, each | source)})
    spec = parse(WorkflowSpec, {"ttl": _MAP_TTL, **run, "steps": [step.dump()]}).dump()
    return _draft(
        "Workflow", spec, f"map-{step.handler or worker or ''}", name, step.labels or {}, traceparent
    )


def _with_args(spec: Object, text: str) -> Object:
    """A spec whose args are overlaid by those in JSON text, which stay exact."""
    if not (given := values.loads(text)):
        return spec
    merged = values.dumps(values.loads(values.unpack(spec.get("argsJson", "{}"))) | given)
    kept = without(spec.get("args") or {}, *given)
    spec = without(spec, "args") | ({"args": kept} if kept else {})
    return spec | {"argsJson": values.pack(encode(Json(merged), "args"))}


def submitted(
    what: Resource | Object | str,
    args: object,
    *,
    name: str | None,
    labels: Mapping[str, str] | None,
    traceparent: str | None,
) -> Draft:
    if isinstance(what, str):
        spec = parse(WorkflowSpec, {"template": what}).dump()
        what = {"metadata": {"generateName": what}, "spec": spec}
    body = what.dump() if isinstance(what, Model) else what
    if not isinstance(body, Mapping):
        raise invalid((), "give a Workflow or a Job, as a model or a dict, or the name of a WorkflowTemplate")
    if not body.keys() & {"spec", "kind"}:
        body = {"kind": "Job" if isinstance(what, JobSpec) else "Workflow", "spec": body}
    if (kind := body.get("kind", "Workflow")) not in ("Job", "Workflow"):
        raise invalid(("kind",), f"only a Workflow or a Job can be submitted: use apply for a {kind}")
    resource = parse(MODELS[kinds.BY_NAME[kind]], body).dump()
    meta, spec = resource["metadata"], resource["spec"]
    spec = _with_args(_with_args(spec, values.dumps(spec.get("args", {}))), _args_text(args, "args"))
    labels = parse(_Identity, {"labels": {**(labels or {})}}).labels or {}
    labels = {**spec.get("labels", {}), **meta.get("labels", {}), **labels, names.PRUNE: "true"}
    stem = meta.get("generateName") or spec.get("template") or spec.get("handler") or kind
    draft = _draft(kind, spec, stem, name or meta.get("name"), labels, traceparent)
    made = draft.body["metadata"]
    made["annotations"] = {**meta.get("annotations", {}), **made.get("annotations", {})}
    made |= {key: body["metadata"][key] for key in ("namespace", "ownerReferences") if key in meta}
    return draft


def without_namespace(document: Resource | Object) -> Object:
    body = document.dump() if isinstance(document, Resource) else document
    return {**body, "metadata": without(body.get("metadata", {}), "namespace")}


def check_namespace(body: Object, namespace: str) -> None:
    if (stated := body["metadata"].get("namespace") or namespace) != namespace:
        message = f"is {stated!r}, but this client acts on {namespace!r}: remove it, or choose that namespace"
        raise invalid(("metadata", "namespace"), message)


def applied(documents: Iterable[Resource | Object], args: object, namespace: str) -> list[Draft]:
    """The documents as they were written, so that they mean what they mean to kubectl."""
    text, drafts = _args_text(args, "args"), []
    if isinstance(documents, Resource | dict | str):
        raise invalid(("documents",), "give a list of objects, such as [document]")
    for document in documents:
        body = document.dump() if isinstance(document, Resource) else {**document}
        kind, meta = _APPLIED.get(body.get("kind", "")), {**body.get("metadata", {})}
        if kind is None or body.setdefault("apiVersion", kind.api_version) != kind.api_version:
            what = f"{body.get('apiVersion', '')} {body.get('kind')}".strip()
            raise invalid(("kind",), f"Backstay does not apply a {what}: use kubectl for it")
        if kind in kinds.OWN:
            parse(MODELS[kind], body)
        if kind in (kinds.JOB, kinds.WORKFLOW):
            body["spec"] = _with_args(body["spec"], text)
        if kind is kinds.JOB_BATCH:
            body["spec"] = {**body["spec"], "task": _with_args(body["spec"]["task"], text)}
        if not (given := bool(meta.get("name"))):
            if not meta.get("generateName"):
                raise invalid(("metadata", "name"), f"the {kind.name} has none: set name or generateName")
            meta["name"] = _fresh_name(
                meta.pop("generateName")[: _BATCH_STEM if kind is kinds.JOB_BATCH else None]
            )
        body["metadata"] = without(meta, "uid", "resourceVersion")
        body.pop("status", None)
        check_namespace(body, namespace)
        drafts.append(Draft(body, given))
    return drafts
