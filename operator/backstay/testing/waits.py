"""Whether advancing the clock can finish the remaining work, and if not, what that work waits for.

The operator also has timers for pruning, idle pools and Schedules. Skipping to those would never end.
"""

from backstay.api import kinds
from backstay.api.base import Object
from backstay.api.resources.status import Reason
from backstay.api.stored.fields import is_final
from backstay.client.read.members import Members
from backstay.ports import Store
from backstay.runtime.core.context import Context

_SHOWN = 10
_CURES: dict[str | None, str] = {
    Reason.AWAITING_EXTERNAL: "call complete() or fail()",
    Reason.QUEUE_SUSPENDED: "call queues.resume()",
    Reason.SUSPENDED: "call resume()",
    Reason.WORKER_MISSING: "declare it with worker() or apply()",
    "Held": "call retry(), complete() or cancel()",
}


async def in_play(store: Store, kind: kinds.Kind, namespace: str | None = None) -> list[Object]:
    """The API objects, and those in the live journal."""
    members = await Members(store, namespace or "").list([kind], namespace, at_rest=False)
    return [*(await store.list(kind, namespace)).objects, *members]


async def unfinished(store: Store, kind: kinds.Kind) -> list[Object]:
    return [body for body in await in_play(store, kind) if not is_final(body)]


async def needs_time(context: Context) -> bool:
    if context.next_timer():
        return True
    # Pools and runners have timers of their own, such as the backoff between failed starts.
    statuses = (job.get("status", {}) for job in await unfinished(context.store, kinds.JOB))
    return any("attempt" in each or each.get("reason") == Reason.WAITING_FOR_POOL for each in statuses)


async def explain(store: Store) -> str:
    waiting = [*await unfinished(store, kinds.JOB), *await unfinished(store, kinds.WORKFLOW)]
    waiting.sort(key=lambda body: not _cure(body))
    lines = [f"  {_describe(body)}" for body in waiting[:_SHOWN]]
    if len(waiting) > _SHOWN:
        lines.append(f"  and {len(waiting) - _SHOWN} more")
    return "\n".join(["this would wait for ever, since nothing is left to run or to come due", *lines])


def _cure(body: Object) -> str | None:
    status = body.get("status", {})
    return _CURES.get(status.get("phase")) or _CURES.get(status.get("reason"))


def _describe(body: Object) -> str:
    status, step = body.get("status", {}), body["spec"].get("link", {}).get("step")
    text = f"{body['kind']} {body['metadata']['name']}" + (f" (step {step})" if step else "")
    why = status.get("reason"), status.get("message"), _cure(body)
    return ": ".join(filter(None, (f"{text} is {status.get('phase', 'new')}", *why)))
