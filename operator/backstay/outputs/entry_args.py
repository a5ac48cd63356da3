"""The args of a JobBatch's entries, which are in its spec or in a value that the spec names."""

from functools import lru_cache

from backstay.api import names
from backstay.api.base import Object
from backstay.api.resources.job_batch import entry_args
from backstay.api.stored import entries, values
from backstay.api.stored.fields import owner_of, uid_of
from backstay.outputs.value_store import ValueLost, ValueStore


def reference(batch: Object) -> str:
    """Where its `argsJson` is kept, if not in its spec."""
    name = names.derive(f"{batch['metadata']['name'][:44]}-args", uid_of(batch), "args")
    return values.reference(name, secret=False)


async def store(value_store: ValueStore, batch: Object, text: str, count: int) -> Object:
    """Write the text of `count` entries' args, and return the patch that makes them the batch's."""
    meta, place = batch["metadata"], reference(batch)
    await value_store.write(meta["namespace"], place, text, owner_of(batch), {names.BATCH: meta["name"]})
    annotations = {names.ENTRIES: str(count), names.UPLOADING: None}
    return {"metadata": {"annotations": annotations}, "spec": {"argsJson": place}}


async def read(value_store: ValueStore, batch: Object) -> list[Object]:
    """The result is shared, and must not be changed. Raises ValueLost."""
    if (stored := batch["spec"].get("argsJson")) is None:
        return entry_args(batch["spec"])
    given = _parsed(await stored_text(value_store, batch) if values.is_reference(stored) else stored)
    added = entries.ledger_of(batch).added
    return [*given, *values.loads(values.join(added))] if added else given


async def stored_text(value_store: ValueStore, batch: Object) -> str:
    """The value that its `argsJson` names. Raises ValueLost."""
    if batch["spec"]["argsJson"] != reference(batch):
        raise ValueLost("spec.argsJson names a value that is not the batch's own")
    return await value_store.read(batch["metadata"]["namespace"], reference(batch))


def forget_all() -> None:
    _parsed.cache_clear()


@lru_cache(maxsize=2)
def _parsed(packed: str) -> list[Object]:
    """A batch's carriers share one parse."""
    return entry_args({"argsJson": packed})
