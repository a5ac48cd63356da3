"""How a `resource` step applies, patches and deletes, so that a second attempt does no harm."""

from contextlib import suppress

from backstay.api import names
from backstay.api.base import Object
from backstay.kube.apiserver.http import APPLY, JSON_PATCH
from backstay.ports import AlreadyExists, Conflict, NotFound, Refused, Unavailable
from backstay.programs.target import Target

CREATED_BY = f"{names.GROUP}/created-by"
"""An annotation: the key of the step that created the object."""
PATCHED_BY = f"{names.GROUP}/patched-by"
"""An annotation: the keys of the last steps whose JSON patch the object has."""

_PATCHES_REMEMBERED = 16
# What tells the entries of a list apart in the common kinds.
_LIST_KEYS = ("name", "port", "containerPort", "mountPath", "type", "uid")


async def apply(target: Target, manifest: Object, key: str, owner: Object | None, validation: str) -> Object:
    """Only a create marks the object as this step's. A server-side apply would not say whether it created."""
    metadata = {**manifest["metadata"], "name": target.name}
    query = {
        "fieldManager": f"{names.MANAGER}-{names.digest(_fields(manifest))}",
        "fieldValidation": validation,
    }
    if (existing := await target.read()) is None:
        metadata["annotations"] = {**(metadata.get("annotations") or {}), CREATED_BY: key}
        if owner:
            metadata["ownerReferences"] = [*(metadata.get("ownerReferences") or ()), owner]
        with suppress(AlreadyExists):
            return await target.write("POST", {**manifest, "metadata": metadata}, query)
        raise Unavailable(f"{target} was created by someone else at the same moment")
    if created_by(existing) == key:
        return existing
    # The UID keeps the apply from creating an unmarked object, should this one have just been deleted.
    same = {**manifest, "metadata": {**metadata, "uid": existing["metadata"]["uid"]}}
    return await target.write(APPLY, same, query | {"force": "true"})


def _fields(value: object) -> object:
    """Which fields a manifest sets.

    An apply removes what its field manager set before and now leaves out. So only manifests that set the
    same fields share a manager, and one step does not remove the work of another.
    """
    if isinstance(value, dict):
        return [(key, _fields(value[key])) for key in sorted(value)]
    if isinstance(value, list):
        entries = [each for each in value if isinstance(each, dict)]
        return [([each.get(key) for key in _LIST_KEYS], _fields(each)) for each in entries]
    return None


async def patch(target: Target, change: Object | list[Object], key: str, validation: str) -> Object:
    """A JSON patch may append to a list, so it goes in together with a mark, and only if that is absent."""
    query = {"fieldManager": names.MANAGER, "fieldValidation": validation}
    if isinstance(change, dict):
        return await target.write("PATCH", change, query)
    while existing := await target.read():
        if key in (keys := _annotations(existing).get(PATCHED_BY, "").split()):
            return existing
        marked = {**_annotations(existing), PATCHED_BY: " ".join([*keys, key][-_PATCHES_REMEMBERED:])}
        version = existing["metadata"]["resourceVersion"]
        first = [
            {"op": "replace", "path": "/metadata/resourceVersion", "value": version},
            {"op": "add", "path": "/metadata/annotations", "value": marked},
        ]
        try:
            return await target.write(JSON_PATCH, [*first, *change], query)
        except Conflict:
            continue
        except Refused as error:
            # The API server does not say which operation failed, or why.
            hint = "; check that each path exists, and that each test holds" * (error.cause == "Invalid")
            raise Refused(error.cause, f"{error}{hint}") from None
    raise NotFound(f"{target} does not exist")


async def delete(target: Target, body: Object) -> None:
    """In the foreground, so that once a batch Job is gone its pods have stopped."""
    options = {"propagationPolicy": "Foreground", "preconditions": {"uid": body["metadata"]["uid"]}}
    with suppress(NotFound, Conflict):
        await target.item(body).write("DELETE", options)


def created_by(body: Object) -> str | None:
    return _annotations(body).get(CREATED_BY)


def _annotations(body: Object) -> dict[str, str]:
    return body["metadata"].get("annotations") or {}
