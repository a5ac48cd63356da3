"""How a caller names a Job or Workflow."""

from __future__ import annotations

from typing import TYPE_CHECKING

from backstay.api.base import Object
from backstay.api.stored.fields import uid_of

if TYPE_CHECKING:
    from backstay.client.read.batch_results import BatchResults


def uids_of(body: Object) -> tuple[str, str | None]:
    """Those that it is known by. The Job that an entry becomes has the entry's UID as its key."""
    return uid_of(body), body.get("spec", {}).get("link", {}).get("key")


class Ref:
    """One object. With a `uid`, a later object of the same name is another."""

    def __init__(self, kind: str, name: str, uid: str = "", keeps: Ref | None = None) -> None:
        self.kind, self.name, self.uid = kind, name, uid
        self._keeps = keeps
        self.entry: tuple[BatchResults, int] | None = keeps.entry if keeps else None
        """For an entry of a JobBatch that the client follows: that batch, and its position."""

    @staticmethod
    def of(body: Object) -> Ref:
        return Ref(body["kind"], body["metadata"]["name"], uid_of(body))

    def means(self, body: Object) -> bool:
        """Of an object with its name."""
        return not self.uid or self.uid in uids_of(body)

    async def until_created(self) -> None:
        """Returns at once, unless the object is still to be created."""

    def __str__(self) -> str:
        return f"{self.kind.lower()}/{self.name}"

    def __repr__(self) -> str:
        return f"<{self.kind} {self.name}>"


Target = str | Ref
