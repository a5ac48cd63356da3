"""Writing new work, in ways that are safe to repeat after a lost reply."""

from collections.abc import Awaitable, Callable

from backstay.api import kinds
from backstay.api.base import Object, difference, without
from backstay.api.resources.models import MODELS
from backstay.client.errors import PartlyEnqueued, Unconfirmed
from backstay.client.namespace import Namespace
from backstay.client.ref import Ref
from backstay.client.session import Session
from backstay.client.submit.build import Draft, check_namespace
from backstay.concurrency import gather_some
from backstay.ports import AlreadyExists, StoreError

_STEERING = ("cancel", "stop", "suspend")
"""Fields that commands set later. They do not make a spec another, and an apply leaves them be."""


async def _create(objects: Namespace, body: Object, labels: dict[str, str]) -> tuple[Object, bool]:
    """The stored object, and whether this call is known to have made it."""
    check_namespace(body, objects.namespace)
    meta = body["metadata"]
    meta = {**meta, "namespace": objects.namespace, "labels": {**(meta.get("labels") or {}), **labels}}
    try:
        return await objects.store.create({**body, "metadata": meta}), True
    except AlreadyExists:
        unreadable = f"{meta['name']} existed, but cannot be read"
        try:
            stored = await objects.get(kinds.BY_NAME[body["kind"]], meta["name"])
        except StoreError as error:
            raise Unconfirmed(meta["name"], f"{unreadable}: {error}") from error
        if stored is None:
            raise Unconfirmed(meta["name"], f"{unreadable}: it has been deleted") from None
        return stored, False


async def start(session: Session, draft: Draft, *, update: bool = False) -> Ref:
    waiter, body = session.waiter, draft.body
    with waiter.creating(kinds.BY_NAME[body["kind"]]) as overheard:
        stored, made = await _create(session.objects, body, waiter.labels)
        if draft.given and not made:
            if update:
                stored = await _update(session.objects, stored, body)
            elif _meaning(stored) != _meaning(body):
                name = body["metadata"]["name"]
                raise AlreadyExists(f"{body['kind']} {name} exists with another spec: choose another name")
        return await waiter.track(stored, overheard)


def _meaning(body: Object) -> Object:
    model = MODELS[kinds.BY_NAME[body["kind"]]].model_validate({"spec": body["spec"]})
    return without(model.dump()["spec"], *_STEERING, "depOutputsJson")


async def start_many(
    session: Session, drafts: list[Draft], start: Callable[[Session, Draft], Awaitable[Ref]] = start
) -> list[Ref]:
    """Jobs that compete for a key are written in order. After a failure, nothing more is sent."""
    lanes: dict[object, list[int]] = {}
    for position, draft in enumerate(drafts):
        lanes.setdefault(_key(draft.body["spec"]) or position, []).append(position)
    stored: dict[int, Ref] = {}
    unknown: dict[int, str] = {}
    errors: list[StoreError] = []

    async def write(lane: list[int]) -> None:
        for position in lane:
            if errors:
                return
            try:
                stored[position] = await start(session, drafts[position])
            except StoreError as error:
                errors.append(error)
                if isinstance(error, Unconfirmed):
                    unknown[position] = error.name

    await gather_some(write, lanes.values())
    if errors:
        unstored = sorted({*range(len(drafts))} - stored.keys() - unknown.keys())
        raise PartlyEnqueued(dict(sorted(stored.items())), unknown, unstored, str(errors[0])) from errors[0]
    return [stored[position] for position in range(len(drafts))]


def _key(spec: Object) -> str | None:
    if "serialKey" in spec or "key" in spec.get("unique", {}):
        return "shared"
    return str(spec.get("argsJson", "{}")) if "unique" in spec else None


async def apply(session: Session, drafts: list[Draft]) -> list[Ref]:
    objects, order = session.objects, [kinds.SECRET, kinds.CONFIG_MAP, kinds.CLAIM, *kinds.OWN]
    runs = [draft for draft in drafts if kinds.BY_NAME[draft.body["kind"]] in kinds.WORK]
    for kind in order:
        for draft in drafts:
            if kind not in kinds.WORK and draft.body["kind"] == kind.name:
                stored, made = await _create(objects, draft.body, {})
                if not made:
                    await _update(objects, stored, draft.body)
    return [await start(session, draft, update=True) for draft in runs]


async def merge(objects: Namespace, body: Object) -> None:
    """Set some fields of an object's spec, creating it if need be."""
    if (stored := await objects.get(kinds.BY_NAME[body["kind"]], body["metadata"]["name"])) is None:
        stored, made = await _create(objects, body, {})
        if made:
            return
    await objects.patch(stored, {"spec": body["spec"]})


async def _update(objects: Namespace, stored: Object, body: Object) -> Object:
    """Replace the spec of one of Backstay's objects. Anything else is added to, since others may write it."""
    wanted = without(body, "apiVersion", "kind")
    wanted["metadata"] = {key: body["metadata"].get(key) or {} for key in ("labels", "annotations")}
    patch = difference(stored, wanted, remove=False)
    if "spec" in body and kinds.BY_NAME[body["kind"]] in kinds.OWN:
        old = stored.get("spec", {})
        steering = {key: old[key] for key in _STEERING if key in old}
        patch.pop("spec", None)
        if changes := difference(old, steering | body["spec"]):
            patch["spec"] = changes
    return await objects.patch(stored, patch) if patch else stored
