"""Which queues a Job or Workflow uses, by the precedence of `engine.task.inheritance`."""

from collections.abc import Iterator
from typing import Self

from backstay.api import kinds
from backstay.api.base import Object
from backstay.api.kinds import Kind
from backstay.api.resources.queue import DEFAULT_QUEUE
from backstay.api.stored.fields import is_final, task_of
from backstay.client.namespace import Namespace
from backstay.engine.task.definitions import steps_of

Specs = dict[tuple[str, str | None], Object]
"""By namespace and name."""


class QueueUse:
    """It reads specs unparsed, so one that is invalid is still found under the queues that it names."""

    def __init__(self, workers: Specs, templates: Specs) -> None:
        self._workers, self._templates = workers, templates

    @classmethod
    async def read(cls, objects: Namespace, *, workflows: bool = False, all_namespaces: bool = False) -> Self:
        async def specs(kind: Kind) -> Specs:
            listing = await objects.store.list(kind, None if all_namespaces else objects.namespace)
            return {
                (body["metadata"]["namespace"], body["metadata"]["name"]): body.get("spec", {})
                for body in listing.objects
            }

        return cls(await specs(kinds.WORKER), await specs(kinds.TEMPLATE) if workflows else {})

    def of_job(self, job: Object) -> str:
        """A finished one stays in the queue that it ran in, though its Worker may change or go."""
        if is_final(job) and (queue := job["status"].get("queue")):
            return str(queue)
        spec = task_of(job)
        worker = self._workers.get((job["metadata"]["namespace"], spec.get("worker")), {})
        return str(spec.get("queue") or worker.get("queue") or DEFAULT_QUEUE)

    def uses(self, body: Object, queue: str) -> bool:
        if body["kind"] != "Workflow":
            return self.of_job(body) == queue
        return queue in self._of_run(body["metadata"]["namespace"], body.get("spec", {}), set())

    def _of_run(self, namespace: str, own: Object, called: set[tuple[str, str | None]]) -> Iterator[str]:
        """The queues of its steps, their undos and rescues, and its sub-flows."""
        template = self._templates.get((namespace, own.get("template")), {})
        spec, inline = template | own, template.get("workers", {}) | own.get("workers", {})
        if not (steps := steps_of(spec)):
            yield spec.get("queue", DEFAULT_QUEUE)
        for step in steps:
            worker = inline.get(step.get("worker")) or self._workers.get((namespace, step.get("worker")), {})
            queue = step.get("queue") or spec.get("queue") or worker.get("queue")
            yield from filter(None, (step.get(task, {}).get("queue") for task in ("compensate", "rescue")))
            if "workflow" not in step:
                yield queue or DEFAULT_QUEUE
            elif (call := (step["workflow"], queue)) not in called:
                called.add(call)
                passed_down = {"queue": queue} if queue else {}
                yield from self._of_run(namespace, {"template": step["workflow"], **passed_down}, called)
