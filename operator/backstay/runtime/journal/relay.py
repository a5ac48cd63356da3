"""Passes a request that names a `member` from a real Workflow to that member, and brings back its receipt.

The member's answer is the run's, since a fan-out may delete the member before any client has read it.
"""

from dataclasses import dataclass

from backstay.api import kinds
from backstay.api.base import Object
from backstay.api.resources.request import Receipt, Refusal, Request
from backstay.api.stored.fields import is_final, uid_of
from backstay.api.stored.journal import family_of, is_journalled
from backstay.engine import requests
from backstay.engine.requests import Declined
from backstay.runtime.core.context import Context


@dataclass(slots=True)
class _Passed:
    request: str
    member: str
    receipt: Receipt | None = None


class Relay:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._passed: dict[str, _Passed] = {}
        """By the UID of the real Workflow."""
        context.cache.listen(kinds.RUNS, self._changed)

    def is_waiting(self, root: str) -> bool:
        """Whether the run's request can get no further until its member has answered one."""
        if (passed := self._passed.get(root)) is None or passed.receipt:
            return False
        member = self._context.cache.by_uid(passed.member)
        return bool(member and requests.pending_in(member))

    async def carry_out(self, root: str, request: Request) -> Receipt | None:
        """None until the member has answered, which wakes the run. Safe to repeat. Raises Declined."""
        uid, passed = request.member or "", self._passed.pop(root, None)
        if passed and passed.request == request.id and passed.receipt:
            return passed.receipt
        member = self._context.cache.by_uid(uid) if is_journalled(uid) and family_of(uid) == root else None
        if member is None:
            raise Declined("the run has no such member in the journal, or no longer", Refusal.GONE)
        if request.action in requests.SPEC_CHANGES:
            await self._change_spec(member, request)
            return Receipt(id=request.id, accepted=True)
        if receipt := _receipt(member, request.id):
            return receipt
        self._passed[root] = _Passed(request.id, uid)
        if not requests.pending_in(member):
            patch = requests.placing(
                member, request.action, request.model_copy(update={"member": None}).text()
            )
            await self._context.writer.patch(member, patch["metadata"], patch.get("spec"))
        return None

    async def _change_spec(self, member: Object, request: Request) -> None:
        change = requests.SPEC_CHANGES[request.action]
        if request.action != "cancel" and member["kind"] != kinds.WORKFLOW.name:
            raise Declined(f"only a Workflow can {request.action}")
        if all(bool(member["spec"].get(field)) == value for field, value in change.items()):
            return
        if is_final(member) and request.action != "resume":
            raise Declined(f"it is {member['status']['phase']}", Refusal.TOO_LATE)
        await self._context.writer.patch(member, {}, change)

    def _changed(self, old: Object | None, new: Object | None) -> None:
        if not self._passed:
            return
        uid = uid_of(new or old or {})
        if (passed := self._passed.get(root := family_of(uid))) and uid == passed.member:
            passed.receipt = passed.receipt or _receipt(new or old or {}, passed.request)
            self._context.wake(root)
        elif uid == root and new is None:
            self._passed.pop(root, None)


def _receipt(member: Object, request: str) -> Receipt | None:
    last = member.get("status", {}).get("request", {})
    return Receipt.model_validate(last) if last.get("id") == request else None
