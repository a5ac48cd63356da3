"""Answering from outside: completing or failing an external task, or standing in for what failed."""

from contextlib import suppress

from backstay.api import kinds, limits
from backstay.api.base import Object, Owner
from backstay.api.problems import parse
from backstay.api.resources.workflow import WorkflowSpec
from backstay.api.stored import values
from backstay.api.stored.fields import is_final, owner_of, parent_of
from backstay.api.stored.journal import is_journalled
from backstay.client.control import addressee
from backstay.client.control.requests import StepStarted, ask, new_request, refused
from backstay.client.errors import TooLate, WrongState
from backstay.client.namespace import Namespace, state
from backstay.client.read import stored_run
from backstay.client.read.trail import trail
from backstay.client.ref import Ref, Target
from backstay.client.session import Session
from backstay.client.submit import build
from backstay.engine import answers
from backstay.engine.task.definitions import Definitions, gather
from backstay.engine.workflow.planner import plan
from backstay.ports import StoreError

_INLINE = 8 * limits.KIB


async def answer(
    session: Session,
    target: Target,
    step: str | None,
    undo: bool,
    action: answers.Answer,
    output: object = None,
    message: str = "",
) -> None:
    text, message = build.encode(output, "output"), values.clip(message, limits.MESSAGE)

    async def put() -> addressee.Addressee:
        to = await addressee.find(session.objects, target, step, undo=undo)
        # Whoever names the Job of an undo means the undo.
        for_undo = undo or addressee.is_undo(to.body) or None
        request = new_request(action, step=to.step, undo=for_undo, message=message or None)
        if to.body["kind"] == "Job" and is_final(to.body):
            raise _refusal_by(to.body, action)
        # Nothing reads the output of an undo that a person stands in for.
        await _send(session, to.body, request, "null" if undo and to.body["kind"] != "Job" else text)
        return to

    try:
        to = await put()
    except StepStarted:
        to = await put()
    if undo and to.body["kind"] == "Workflow" and parent_of(to.body):
        await _resume_undo(session, to.body)


def _refusal_by(job: Object, action: str) -> WrongState:
    """What a Job that has ended would say."""
    if job["status"]["phase"] == "Completed" and "verdict" not in job["status"]:
        return TooLate(f"{state(job)}, so it is not waiting")
    refusal = answers.refusal_after(action, job["status"])
    return refused(job, action, refusal.reason, str(refusal))


async def _resume_undo(session: Session, nested: Object) -> None:
    """The outermost run had stopped on the undo that failed in this one."""
    outermost = (await trail(session.objects, nested))[0]
    body = await session.objects.find(Ref(outermost.kind, outermost.name))
    if body["status"].get("phase") == "CompensationFailed":
        await ask(session, body, new_request("retry"))


async def _send(session: Session, body: Object, request: Object, output: str) -> None:
    objects = session.objects
    secret = output != "null" and await _keeps_secret(objects, body, request.get("step"))
    if not secret and len(output) <= _INLINE:
        request |= {} if output == "null" else {"output": values.loads(output)}
        is_held = body.get("status", {}).get("phase") == "Held"
        may_stand_in = body["kind"] == "Workflow" and (is_held or "undo" in request)
        await ask(session, body, request if may_stand_in else request | {"externalOnly": True})
        return
    reference = values.reference(f"{body['metadata']['name']}-given-{request['id']}", secret=secret)
    keeper = body.get("status", {}).get("anchor") or body["spec"].get("link", {}).get("keeper")
    owner = Owner.model_validate(keeper) if keeper else owner_of(body)
    if is_journalled(owner.uid):
        # The garbage collector would take a member of the journal for a dead owner.
        owner = owner_of(await objects.root_of(owner.uid, body))
    await objects.value_store.write(objects.namespace, reference, output, owner)
    try:
        await ask(session, body, request | {"outputFrom": reference})
    except WrongState:
        with suppress(StoreError):
            await objects.value_store.delete(objects.namespace, reference)
        raise


async def _keeps_secret(objects: Namespace, body: Object, step: str | None) -> bool:
    """Whether the output must stay out of the request, which is an annotation."""
    reads_secret = bool(body["spec"].get("link", {}).get("secret"))
    if body["kind"] == "Job":
        store = await _output_store(objects, body["spec"])
        return store == "Secret" if store else reads_secret
    declared = await stored_run.declared_step(objects, body, step or "")
    if declared.secret is not None:
        return declared.secret
    # The run has not started, or its anchor may not be read.
    workers, templates = [
        {each["metadata"]["name"]: each["spec"] for each in await objects.list(kind)}
        for kind in (kinds.WORKER, kinds.TEMPLATE)
    ]
    source = gather(parse(WorkflowSpec, body["spec"], ("spec",)), Definitions(workers, templates))
    return plan(source, secret=reads_secret).nodes[declared.name].secret


async def _output_store(objects: Namespace, spec: Object) -> str | None:
    store: str | None = spec.get("output", {}).get("store")
    if store is None and "worker" in spec:
        if (worker := await objects.get(kinds.WORKER, spec["worker"])) is None:
            raise WrongState(
                f"its Worker {spec['worker']} is missing, and may keep the output secret: create it"
            )
        store = worker["spec"].get("output", {}).get("store")
    return store
