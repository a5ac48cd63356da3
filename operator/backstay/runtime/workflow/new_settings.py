"""Finds and stores the settings that a run takes up when it is retried.

A sub-flow or a group of children takes them from the run above it, whose Job has asked it to go on.
"""

from collections.abc import Callable

from backstay.api import names
from backstay.api.base import Object
from backstay.api.problems import Invalid, parse
from backstay.api.resources.computed import Address
from backstay.api.resources.job import JobSpec
from backstay.api.resources.request import Request
from backstay.api.resources.task import Task
from backstay.api.stored import values
from backstay.api.stored.fields import parent_of
from backstay.api.stored.ledger import SpecSnapshot
from backstay.engine.job import children
from backstay.engine.requests import Declined
from backstay.engine.task.resolve import resolve
from backstay.engine.workflow import computed_settings, new_settings
from backstay.engine.workflow.planner import plan
from backstay.runtime.workflow.live_run import LiveRun
from backstay.runtime.workflow.registry import RunRegistry


async def prepare(runs: RunRegistry, body: Object, live: LiveRun, request: Request) -> Callable[[], None]:
    """Stores the new settings, and returns the call that has the run use them.

    Raises Declined if they cannot be used, and Refused if they cannot be stored.
    """
    context, head, run = live.context, live.head, live.run
    try:
        source = await _current(runs, body, live, request)
        if source == run.plan.source and not run.ledger.images:
            return lambda: None
        mended = plan(source, secret=head.secret, images=context.settings.require_images)
    except Invalid as error:
        raise Declined(f"its settings have changed and cannot be used: {error}") from None
    meta, text = head.metadata, values.dumps(source.model_dump())
    name = names.derive(f"{meta.name[:40]}-settings", meta.uid, text)
    reference = values.reference(name, secret=head.secret)
    await live.store(reference, text)

    def apply() -> None:
        new_settings.adopt(run.plan, mended)
        run.ledger.source, run.ledger.images = reference, {}
        runs.hold_pools(live)

    return apply


async def _current(runs: RunRegistry, body: Object, live: LiveRun, request: Request) -> SpecSnapshot:
    context, head, started = live.context, live.head, live.run.plan.source
    definitions = context.cache.definitions(head.metadata.namespace)
    if head.link is None:
        return new_settings.take_up(started, new_settings.as_started(body["spec"]), definitions)
    # The id of a request from above starts with the UID of the Job that made it.
    asker = context.cache.by_uid(request.id.partition("/")[0])
    if asker is None or asker["metadata"]["namespace"] != head.metadata.namespace:
        return new_settings.take_up(started, started.spec, definitions)
    job, above = parse(JobSpec, asker["spec"]), await runs.load(parent_of(asker))
    definitions = above.definitions if above else definitions
    maker: Task
    unevaluated: list[Address] = []
    if job.link and head.metadata.name in (job.link.undo or ()):
        if above is None:
            return started
        node = above.run.plan.nodes[job.link.step or ""]
        of_rescue = (head.link.key or "").endswith("-rescue")
        maker, defaults = (of_rescue and node.rescue) or node.step, node.run_defaults
        unevaluated = [
            each.address for each in node.settings if each.shapes_pod and each.of_rescue == of_rescue
        ]
    else:
        maker, defaults = resolve(job, definitions, images=False), children.run_defaults(job, definitions)
    if head.link.role == "children":
        before = started.spec["workers"][children.PARENT]
        worker = computed_settings.keep_values(children.group_worker(maker, defaults), before, unevaluated)
        spec = {**started.spec, "workers": {children.PARENT: worker}}
        return new_settings.take_up(started, spec, definitions)
    return new_settings.with_deadline(new_settings.take_up(started, started.spec, definitions), maker)
