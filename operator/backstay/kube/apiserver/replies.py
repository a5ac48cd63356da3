"""Decodes the API server's responses, and turns its errors into those of `ports`."""

import json
import re

from pydantic_core import from_json

from backstay.api.base import Object
from backstay.api.kinds import DEFAULT_STATUS, Kind
from backstay.ports import AlreadyExists, Conflict, NotFound, Refused, StoreError, TurnedAway, Unavailable

_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
_DENIED_BY_ADMISSION = re.compile(
    r'admission webhook "[^"]*" denied the request|\S+( "[^"]*")? is forbidden: ValidatingAdmissionPolicy '
)
# The last is an apply whose manifest has an unknown field, or a value of the wrong type.
_INVALID_DESPITE_ITS_CODE = re.compile(
    "request is too large|message larger than max|^failed to create typed patch object"
)
_DEEPEST = 300
_STRING_OR_BRACKET = re.compile(rb'"(?:[^"\\]++|\\.)*+"|[\[\]{}]')


class Expired(Unavailable):
    """The resourceVersion that a watch or a paged list resumed from is no longer kept."""


def decode(data: bytes) -> Object:
    """Short strings are shared between objects, which matters with thousands of them in a cache."""
    try:
        body: Object = from_json(data)
    except ValueError:
        body = json.loads(_shallow(data))
    return body


def _shallow(data: bytes) -> bytes:
    """Replace with null any value that is nested deeper than in a valid resource.

    The API server accepts more nesting than Python can parse, and one such object must not spoil a list.
    """
    kept, depth, start = [], 0, 0
    for token in _STRING_OR_BRACKET.finditer(data):
        if token[0] in b"[{":
            depth += 1
            if depth == _DEEPEST:
                kept += [data[start : token.start()], b"null"]
        elif token[0] in b"]}":
            if depth == _DEEPEST:
                start = token.end()
            depth -= 1
    return b"".join([*kept, data[start:]])


def tidy(body: Object, kind: Kind) -> Object:
    """Drop bulky metadata and the CRD's default status, and add the kind, which a list's items lack."""
    metadata = body["metadata"]
    metadata.pop("managedFields", None)
    if (annotations := metadata.get("annotations")) is not None:
        annotations.pop(_LAST_APPLIED, None)
        if not annotations:
            del metadata["annotations"]
    if body.get("status") == DEFAULT_STATUS:
        del body["status"]
    body["apiVersion"], body["kind"] = kind.api_version, kind.name
    return body


def status_of(code: int, data: bytes) -> Object:
    """The Status in an error's body. A proxy, or a path that is not served, answers in plain text."""
    try:
        status = json.loads(data)
    except ValueError:
        status = None
    if not isinstance(status, dict) or status.get("kind") != "Status":
        status = {"message": f"{code}: {' '.join(data[:300].decode(errors='replace').split())}"}
    return {**status, "code": code}


def error(status: Object) -> StoreError:
    code, message = status.get("code", 500), status.get("message", "")
    details = status.get("details") or {}
    # A webhook or a policy chooses its own code, by default 400 or 422, and may allow the same request later.
    if _DENIED_BY_ADMISSION.match(message):
        return Refused("Forbidden", message)
    if code == 404:
        return _missing(message, details)
    if code == 409:
        if status.get("reason") == "AlreadyExists":
            return AlreadyExists(message)
        # Admission lost a race to update the quota's usage. That says nothing about our object.
        return TurnedAway(message) if details.get("kind") == "resourcequotas" else Conflict(message)
    if code == 410:
        return Expired(message)
    if code == 401:
        return Refused("Forbidden", "the cluster does not accept your credentials: log in again")
    if code == 403:
        return _forbidden(message, details)
    if code >= 500 and _INVALID_DESPITE_ITS_CODE.search(message):
        return Refused("Invalid", message)
    if code == 429 or "failed calling webhook" in message:
        return TurnedAway(message)
    if code >= 500 or code == 408:
        return Unavailable(message)
    return Refused("Invalid", message)


def _missing(message: str, details: Object) -> StoreError:
    if not details.get("name"):
        return Refused("NoSuchKind", "the cluster does not know this kind: install Backstay's Helm chart")
    return Refused("Terminating", message) if details.get("kind") == "namespaces" else NotFound(message)


def _forbidden(message: str, details: Object) -> StoreError:
    if any(cause.get("reason") == "NamespaceTerminating" for cause in details.get("causes") or ()):
        return Refused("Terminating", message)
    if "forbidden: exceeded quota" in message:
        return Refused("Quota", message)
    # Controllers have yet to catch up with a new quota or a new namespace.
    if "status unknown for quota" in message or 'serviceaccount "default" not found' in message:
        return TurnedAway(message)
    return Refused("Forbidden", message)
