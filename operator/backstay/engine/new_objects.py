"""The bodies of the Jobs and Workflows that a run or a Job creates."""

from backstay.api import kinds, names
from backstay.api.base import Metadata, Object, Owner, without
from backstay.api.resources.job import JobSpec
from backstay.api.resources.link import Link
from backstay.api.resources.task import WorkerSpec
from backstay.api.stored import values
from backstay.engine.actions import BeginChain, Spawn

_COPIED = {*WorkerSpec.model_fields, "artifacts"} - {"args", "args_json"}
_INHERITED_ANNOTATIONS = (names.TRACEPARENT, names.SCHEDULED_AT)


def copied(task: WorkerSpec | None) -> Object:
    """A resolved task as a Job's spec. Its args travel apart, and it no longer names its worker."""
    return task.model_dump(mode="json", exclude_none=True, include=_COPIED) if task else {}


def spawn(
    kind: str,
    name: str,
    creator: Metadata,
    spec: Object,
    link: Link,
    data: Object,
    *,
    owner: Owner | None = None,
    worker: str | None = None,
) -> Spawn:
    """It gets none of its creator's labels, which may be a GitOps tool's claim on it."""
    run = link.parent.uid if link.parent and link.parent.kind == "Workflow" else None
    labels = {
        **spec.get("labels", {}),
        names.MANAGED_BY: names.MANAGER,
        names.ROLE: link.role,
        names.WORKFLOW: link.workflow,
        names.RUN: run,
        names.STEP: link.step,
        names.WORKER: worker,
        names.PRUNE: None if link.parent else "true",
    }
    annotations = {
        key: creator.annotations[key] for key in _INHERITED_ANNOTATIONS if key in creator.annotations
    }
    finalizer = names.RESULT_FINALIZER if kind == "Job" else names.UNDO_FINALIZER
    metadata = {
        "name": name,
        "namespace": creator.namespace,
        "labels": {key: value for key, value in labels.items() if value is not None},
        "annotations": annotations if link.parent else {**annotations, names.CREATOR: creator.uid},
        "finalizers": [finalizer] if link.parent else [],
        "ownerReferences": [owner.dump()] if owner else [],
    }
    body = {
        "apiVersion": names.API_VERSION,
        "kind": kind,
        "metadata": metadata,
        "spec": {**spec, "link": link.dump()},
    }
    return Spawn(body, values.dumps(data), bool(link.secret))


def detached(creator: Metadata, child: Object, *identity: object) -> Spawn:
    """A fire-and-forget child: `child` has its `spec`, `link`, `data` and `worker`.

    The same `identity` gives the same name and the same idempotency key.
    """
    spec: Object = child["spec"]
    link = Link.model_validate(child["link"])
    link.key = names.digest(*identity, length=32)
    name = names.derive(link.step or spec.get("handler", "job"), *identity)
    return spawn("Job", name, creator, spec, link, child["data"], worker=child["worker"])


def chain(creator: Metadata, first: Spawn, digest: str) -> BeginChain:
    """The JobBatch of a chain, in place of the Job that would be its first link."""
    meta, task = first.body["metadata"], without(first.body["spec"], "link")
    follows = {names.FOLLOWS: creator.labels[names.BATCH]} if names.BATCH in creator.labels else {}
    metadata = {
        **meta,
        "name": (name := names.derive(task["handler"][:40], meta["name"])),
        "labels": {**meta["labels"], **follows, names.BATCH: name},
        "annotations": {**meta["annotations"], names.CHAIN: digest},
    }
    args = values.pack(values.dumps([values.loads(first.data)["args"]]))
    spec = {"task": task, "argsJson": args} | ({"ttl": task["ttl"]} if "ttl" in task else {})
    return BeginChain({**first.body, "kind": kinds.JOB_BATCH.name, "metadata": metadata, "spec": spec})


def worker_name(spec: JobSpec, metadata: Metadata) -> str | None:
    return spec.worker or metadata.labels.get(names.WORKER)
