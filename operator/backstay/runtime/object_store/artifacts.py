"""Answers a pod's calls about its attempt's artifacts. A pod is given signed URLs for those, and no more."""

import hashlib
import logging

from backstay.api import kinds, limits
from backstay.api.base import Object
from backstay.api.resources.artifacts import NO_STORE
from backstay.api.resources.job import JobPhase, JobStatus
from backstay.api.resources.status import Reason
from backstay.api.stored import bucket_keys, values
from backstay.api.stored.bucket_keys import Receipt
from backstay.api.stored.fields import uid_of
from backstay.concurrency import together
from backstay.outputs.value_store import ValueLost
from backstay.outputs.versions import NewerVersion
from backstay.ports import Bucket, BucketUnavailable
from backstay.runtime.core.context import Context
from backstay.runtime.object_store import publishing
from backstay.runtime.object_store.artifact_sources import ArtifactSources
from backstay.runtime.object_store.artifact_user import ArtifactUser
from backstay.runtime.workflow.registry import RunRegistry
from backstay_worker import wire

_log = logging.getLogger(__name__)


class ArtifactCalls:
    def __init__(self, context: Context, runs: RunRegistry) -> None:
        self._context, self._runs = context, runs

    async def answer(self, job: Object, call: wire.ArtifactCall) -> wire.ArtifactReply:
        try:
            user = await ArtifactUser.of(self._context, self._runs, job)
            if call["do"] == "locate":
                return {"downloads": await self._sources.locate(user)}
            return await self._store(user, job, call)
        except BucketUnavailable as error:
            return {"away": error.detail}
        except (ValueError, ValueLost) as error:
            return {"refused": str(error)}

    async def accept(self, job: Object, before: JobStatus, status: JobStatus) -> None:
        """Before a status is stored which says that the Job has succeeded, make what it put count.

        Of a Job that is discarded, only what its last attempt stored under `always` counts.
        """
        declared = job["spec"].get("artifacts", {})
        if not (names := declared.get("put")):
            return
        link = job["spec"].get("link", {})
        if link.get("batched"):  # Only the items that succeeded have put anything.
            succeeded = bool(before.attempt) and status.output != before.output
        else:
            succeeded = status.phase == JobPhase.COMPLETED != before.phase and status.reason != Reason.RESCUED
        if not succeeded:
            is_discarded = status.launches and status.phase == JobPhase.DISCARDED != before.phase
            names = declared.get("always") if is_discarded else None
        if not names:
            return
        try:
            user = await ArtifactUser.of(self._context, self._runs, job)
            if "template" in link:
                await self._pass_out(user, names, uid_of(job), status)
            else:
                attempt = bucket_keys.attempt_of(uid_of(job), status.arrival, status.launches)
                keys = [bucket_keys.acceptance(user.own_folder(name), attempt) for name in names]
                await publishing.publish(self._bucket, user, attempt, names)
                await together(self._bucket.write(key, b"") for key in keys)
        except (ValueError, ValueLost, NewerVersion) as error:
            _log.warning("the artifacts of %s cannot be used: %s", job["metadata"]["name"], error)

    @property
    def _bucket(self) -> Bucket:
        if self._context.bucket is None:
            raise ValueError(NO_STORE)
        return self._context.bucket

    @property
    def _sources(self) -> ArtifactSources:
        return ArtifactSources(self._context, self._runs, self._bucket)

    async def _store(self, user: ArtifactUser, job: Object, call: wire.ArtifactCall) -> wire.ArtifactReply:
        name, size = call["name"], call["size"]
        index = call.get("index") if user.indexes else user.link.get("batch")
        if name not in (user.declared.put or ()) or (user.indexes and index not in user.indexes):
            raise ValueError(f"{name!r:.80} is not an artifact that this attempt puts")
        if size > limits.ARTIFACT:
            raise ValueError(
                f"the artifact {name} is {size} bytes and the limit is {limits.ARTIFACT}: split it"
            )
        folder, status = user.own_folder(name, index), job["status"]
        attempt = bucket_keys.attempt_of(uid_of(job), status.get("arrival"), status["launches"])
        parts = bucket_keys.parts(folder, attempt, size)
        if call["do"] == "upload":
            await publishing.check(self._bucket, user, name, size)
            urls = await self._bucket.sign("PUT", [key for key, _ in parts])
            return {"parts": [(url, length) for url, (_, length) in zip(urls, parts, strict=True)]}
        if await together(self._bucket.size(key) for key, _ in parts) != [length for _, length in parts]:
            raise ValueError(f"the object store does not hold all of the artifact {name} after its upload")
        receipt = Receipt(folder, attempt, user.scope(user.step), size, call["sha256"], call["kind"])
        await self._bucket.write(receipt.key, b"")
        return {}

    async def _pass_out(self, user: ArtifactUser, names: list[str], uid: str, status: JobStatus) -> None:
        """Link to the sub-flow's artifacts. No bytes are copied, and the sub-flow may then be deleted."""
        namespace = user.root["metadata"]["namespace"]
        called = self._context.cache.get(kinds.WORKFLOW, namespace, status.group or "")
        if not (called and status.group_done):
            return
        inside = user.in_other_run(await self._runs.read(called))
        attempt = bucket_keys.attempt_of(uid, status.arrival, status.replays or 0)
        scope = user.scope(user.step)
        for name in names:
            data = values.dumps(await self._sources.last_put(inside, name)).encode()
            folder = user.own_folder(name, user.link.get("batch"))
            receipt = Receipt(folder, attempt, scope, len(data), hashlib.sha256(data).hexdigest(), "link")
            await self._bucket.write(receipt.parts[0][0], data)
            await self._bucket.write(receipt.key, b"")
