"""What the engine asks the runtime to do. Each action is safe to repeat."""

from dataclasses import dataclass
from enum import IntEnum

from backstay.api.base import Object, Owner
from backstay.api.kinds import Kind
from backstay.api.resources.request import Request


class Directive(IntEnum):
    """What a Job or Workflow is told by whatever waits for it. The strictest one holds."""

    GO = 0
    PAUSE = 1
    """Start no attempt for now."""
    DRAIN = 2
    """Start nothing more, and let what is running finish."""
    STOP = 3


@dataclass(frozen=True, slots=True)
class Save:
    """Store a value."""

    reference: str
    text: str
    owner: Owner


@dataclass(frozen=True, slots=True)
class Spawn:
    """Create a Job or Workflow, with `data` as its `spec.link.data`."""

    body: Object
    data: str
    secret: bool
    in_wide_run: bool = False
    """So many Jobs of its run are unfinished, and so in memory, that only small data may be inline."""


@dataclass(frozen=True, slots=True)
class BeginChain:
    """Create the JobBatch that holds a chain's next links."""

    body: Object


@dataclass(frozen=True, slots=True)
class Ask:
    """Put a request to a Job or Workflow, and with it these changes to its spec."""

    kind: Kind
    name: str
    request: Request
    spec: Object | None = None


Action = Save | Spawn | Ask
