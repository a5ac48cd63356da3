"""Finds which pod a worker's token was issued to, with a TokenReview."""

import asyncio
import base64
import hashlib
import json
import time
from typing import NamedTuple

from backstay.api.base import Object
from backstay.api.recent import Recent
from backstay.kube.apiserver.http import Server
from backstay.kube.pods.build import AUDIENCE

_REVIEWS = "/apis/authentication.k8s.io/v1/tokenreviews"
_EXTRA = "authentication.kubernetes.io/pod-"
_CACHE_SIZE = 10_000
_REFUSAL_SECONDS = 2
_EXPIRY_MARGIN = 10
_REVIEWS_AT_ONCE = 8
"""Anyone who can reach the gateway can cause a review, and those must not crowd out the operator's work."""


class Bearer(NamedTuple):
    namespace: str
    pod: str
    uid: str


class Tokens:
    def __init__(self, server: Server) -> None:
        self._server = server
        self._reviews = Recent[bytes, tuple[Bearer | None, float]](_CACHE_SIZE)
        self._concurrency = asyncio.Semaphore(_REVIEWS_AT_ONCE)

    async def bearer(self, token: str) -> Bearer | None:
        """A review is cached until the token expires, so the caller must check that the pod still exists."""
        key = hashlib.sha256(token.encode(errors="replace")).digest()
        bearer, until = self._reviews.get(key) or (None, 0.0)
        if time.time() < until:
            return bearer
        if (expiry := _claimed_expiry(token)) is None:
            return None
        async with self._concurrency:
            spec = {"token": token, "audiences": [AUDIENCE]}
            bearer = _bearer((await self._server.call("POST", _REVIEWS, {"spec": spec}))["status"])
        until = expiry - _EXPIRY_MARGIN if bearer else time.time() + _REFUSAL_SECONDS
        self._reviews.put(key, (bearer, until))
        return bearer


def _claimed_expiry(token: str) -> int | None:
    """The unverified `exp` claim. None if the text is no JWT with the gateway's audience."""
    try:
        _, payload, _ = token.split(".")
        claims = json.loads(base64.urlsafe_b64decode(payload + "=="))
        return int(claims["exp"]) if AUDIENCE in claims["aud"] else None
    except (ValueError, TypeError, KeyError, OverflowError, RecursionError):
        return None


def _bearer(review: Object) -> Bearer | None:
    if not review.get("authenticated") or AUDIENCE not in review.get("audiences", ()):
        return None
    extra = review["user"].get("extra", {})
    match review["user"]["username"].split(":"), extra.get(f"{_EXTRA}name"), extra.get(f"{_EXTRA}uid"):
        case ["system", "serviceaccount", namespace, _], [pod], [uid]:
            return Bearer(namespace, pod, uid)
    return None
