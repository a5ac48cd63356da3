"""Gives an attempt's artifacts the keys that `artifacts.publish` names.

An attempt uploads to objects of its own, and the operator copies those of the one that succeeded. So a pod
can never write a shared key, and a reader sees the old object or the new one, whole.
"""

from backstay.api import limits
from backstay.api.resources.artifacts import published_path
from backstay.api.stored import bucket_keys
from backstay.ports import Bucket
from backstay.runtime.object_store.artifact_user import ArtifactUser


async def check(bucket: Bucket, user: ArtifactUser, name: str, size: int) -> None:
    """Before the upload, while a mistake can still fail the attempt. Raises ValueError."""
    try:
        if (key := _key(user, name)) is None:
            return
        if size > limits.PUBLISHED:
            raise ValueError(f"it is {size} bytes and the limit is {limits.PUBLISHED}: use keep")
        # One of a file and a folder of the same name would hide the other.
        if any(each != key for each in await bucket.list(key, limit=2)):
            raise ValueError("there is a folder of objects at that path: choose another")
        parts = key.split("/")
        for parent in ("/".join(parts[:end]) for end in range(3, len(parts))):
            if await bucket.size(parent) or await bucket.size(parent + bucket_keys.PACKED):
                raise ValueError(f"{parent.partition('/')[2]!r:.200} is an object: choose a path outside it")
    except ValueError as error:
        raise ValueError(f"artifacts.publish.{name}: {error}") from None


async def publish(bucket: Bucket, user: ArtifactUser, attempt: tuple[int, int], names: list[str]) -> None:
    """It may be called again for the same attempt."""
    for name in names:
        if (key := _key(user, name)) is None:
            continue
        stored = bucket_keys.all_receipts(await bucket.list(user.own_folder(name, user.link.get("batch"))))
        for receipt in (each for each in stored if each.attempt == attempt):
            packed = key + bucket_keys.PACKED
            target, replaced = (packed, key) if receipt.kind == "folder" else (key, packed)
            await bucket.copy(receipt.parts[0][0], target)
            if await bucket.size(replaced) is not None:
                await bucket.delete([replaced])


def _key(user: ArtifactUser, name: str) -> str | None:
    url = {**(user.declared.publish or {}), **user.computed("publish")}.get(name)
    return None if url is None else f"{user.root['metadata']['namespace']}/{published_path(url)}"
