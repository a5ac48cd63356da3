"""The annotations that record a pod's purpose, and prove that this installation created it.

Labels and annotations can be copied, so the tag is signed together with the pod's name. A copy could
still take that name once the original is deleted. An attempt is over by then, but a pool's pod would be
given new work, so it is also sealed: its UID is signed as soon as the API server has chosen one.
"""

import hmac
import json
from datetime import timedelta

from backstay.api.base import Object
from backstay.api.names import GROUP
from backstay.api.stored.fields import uid_of
from backstay.engine.process import Launch, Tag

TAG = f"{GROUP}/tag"
SIGNATURE = f"{GROUP}/signature"
SEAL = f"{GROUP}/seal"
_DURATIONS = ("idle", "ttl", "failed_ttl")


class Signer:
    def __init__(self, key: bytes) -> None:
        self._key = key

    def marks(self, launch: Launch) -> dict[str, str]:
        """The tag and its signature, as annotations for the launch's pod."""
        tag = launch.tag
        fields = {"job": tag.job, "queue": tag.queue, "pool": tag.pool, "slots": tag.slots}
        fields |= {} if tag.tenant is None else {"tenant": tag.tenant}
        restarts = {"restarts": tag.restarts} if tag.restarts else {}
        seconds = {
            name: span.total_seconds() for name in _DURATIONS if (span := getattr(tag, name)) is not None
        }
        text = json.dumps(fields | restarts | seconds, separators=(",", ":"))
        return {TAG: text, SIGNATURE: self._sign(launch.namespace, launch.name, text)}

    def seal(self, pod: Object) -> dict[str, str]:
        """The annotation that binds the signature to this pod's UID."""
        return {SEAL: self._sign(uid_of(pod))}

    def tag(self, pod: Object) -> Tag | None:
        """None for a pod that is not ours."""
        metadata = pod["metadata"]
        marks = metadata.get("annotations", {})
        signature = self._sign(metadata["namespace"], metadata["name"], marks.get(TAG, ""))
        if not _same(marks.get(SIGNATURE, ""), signature):
            return None
        if SEAL in marks and not _same(marks[SEAL], self._sign(metadata["uid"])):
            return None
        fields = json.loads(marks[TAG])
        spans = {name: timedelta(seconds=fields[name]) for name in _DURATIONS if name in fields}
        return Tag(**{**fields, **spans, "restarts": tuple(fields.get("restarts", ()))})

    def _sign(self, *parts: str) -> str:
        return hmac.digest(self._key, json.dumps(parts).encode(), "sha256").hex()


def lacks_seal(pod: Object, tag: Tag) -> bool:
    return tag.pool is not None and SEAL not in pod["metadata"].get("annotations", {})


def _same(given: str, expected: str) -> bool:
    return hmac.compare_digest(given.encode(), expected.encode())
