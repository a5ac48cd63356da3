"""Reads the request in the annotation of a Job or Workflow, and makes its receipt."""

from collections.abc import Callable

from backstay.api import limits, names
from backstay.api.base import Metadata, Object
from backstay.api.problems import Invalid, parse
from backstay.api.resources.request import Receipt, Refusal, Request
from backstay.api.stored import values
from backstay.api.stored.fields import is_final, parent_of

SPEC_CHANGES: dict[str, Object] = {
    "cancel": {"cancel": True},
    "suspend": {"suspend": True},
    "resume": {"suspend": False},
}
"""By action: all that a client changes in the spec of a Job or Workflow, but for a retry."""


class Declined(Exception):
    """The request cannot be carried out, for the reason given."""

    def __init__(self, message: str, reason: Refusal | None = None) -> None:
        super().__init__(message)
        self.reason = reason

    def receipt(self, request: Request | Receipt) -> Receipt:
        message, reason = values.clip(str(self), limits.MESSAGE), self.reason and self.reason.value
        return Receipt(id=request.id, accepted=False, reason=reason, message=message)


def pending(metadata: Metadata, last: Receipt | None) -> Request | Receipt | None:
    """The request that awaits an answer; or the answer itself, to one that cannot be read."""
    if (text := metadata.annotations.get(names.REQUEST)) is None:
        return None
    found: Request | Receipt
    try:
        found = parse(Request, values.loads(text))
    except (Invalid, ValueError) as error:
        cure = '{"id": "1", "action": "complete"}'
        message = values.clip(f"the request cannot be read ({error}): write it like {cure}", limits.MESSAGE)
        found = Receipt(id=names.digest(text), accepted=False, message=message)
    return None if last and last.id == found.id else found


def pending_in(body: Object) -> Request | Receipt | None:
    """The same, for a Job or Workflow of which nothing else needs to be parsed."""
    answered = body.get("status", {}).get("request")
    receipt = Receipt(id=answered["id"], accepted=answered["accepted"]) if answered else None
    return pending(Metadata.model_validate(body["metadata"]), receipt)


def is_quiet(body: Object) -> bool:
    """Whether it has finished, and has no request to answer."""
    return is_final(body) and not (
        names.REQUEST in body["metadata"].get("annotations", ()) and pending_in(body)
    )


def is_at_rest(body: Object) -> bool:
    """Whether it is a finished part of a run, with no request or edit to answer and no dep to revive it."""
    return (
        is_quiet(body)
        and parent_of(body) is not None
        and "deps" not in body["spec"]
        and body["status"].get("observedGeneration") == body["metadata"].get("generation")
    )


def placing(body: Object, action: str, text: str) -> Object:
    """The patch that makes a request."""
    patch: Object = {"metadata": {"annotations": {names.REQUEST: text}}}
    if action == "retry" and is_final(body) and body["spec"].get("cancel"):
        patch["spec"] = {"cancel": None}  # Otherwise the retry would be cancelled at once.
    return patch


def answer(request: Request | Receipt, carry_out: Callable[[Request], None]) -> Receipt:
    if isinstance(request, Receipt):
        return request
    try:
        if request.member:
            raise Declined("only a Workflow has members: put the request to the member's run")
        carry_out(request)
    except Declined as refusal:
        return refusal.receipt(request)
    return Receipt(id=request.id, accepted=True)


def given_output(request: Request, name: str, *, secret: bool) -> str | None:
    """Check where a completion's output is. Returns its reference, if it is stored already."""
    reference = request.output_from
    if reference and not (
        reference.startswith(("configmap/", "secret/"))
        and values.ValueRef.parse(reference).name.startswith(name[:30])
    ):
        raise Declined(
            f"outputFrom must be configmap/NAME or secret/NAME, with a name that starts with {name}"
        )
    if secret and (request.output is not None or (reference and not values.is_secret(reference))):
        raise Declined(
            "its output is stored as a Secret: give it with `backstay complete`, not in the annotation"
        )
    return reference
