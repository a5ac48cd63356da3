"""A Job's unique key and its serial key."""

from backstay.api import kinds, limits, names
from backstay.api.problems import invalid
from backstay.api.resources.job import JobPhase
from backstay.api.resources.link import Link
from backstay.api.resources.status import Reason
from backstay.api.stored import values
from backstay.engine import new_objects
from backstay.engine.job.decision import Decision, Lookup
from backstay.engine.scheduling.serial_keys import Waiter, key_digest
from backstay.engine.task import inheritance

# With the program and the args, these decide what a Job does. The other fields only say when and how.
_WORK_FIELDS = ("image", "env", "env_from", "service_account_name", "pod_template", "external", "deps")


def drop_if_duplicate(decision: Decision) -> None:
    unique, status, facts = decision.task.unique, decision.status, decision.facts
    if unique is None:
        return
    identity = key_digest(unique.key) if unique.key else _work(decision)
    status.unique_key = names.digest("Job", identity, length=32)
    status.unique_until = facts.created + unique.period if unique.period else None
    status.unique_replaces = unique.replace or None
    if original := facts.unique_keys.original(decision.job.metadata, status, facts.created):
        status.duplicate_of, status.unique_key, status.unique_until = original, None, None
        decision.finish(JobPhase.CANCELLED, Reason.DUPLICATE, f"it is a duplicate of {original}")


def _work(decision: Decision) -> tuple[object, ...]:
    """The default unique key. What a Job takes from its Worker is left out, so that a rollout keeps keys."""
    task, worker = decision.task, new_objects.worker_name(decision.task, decision.job.metadata)
    known = worker in decision.facts.definitions.workers
    given = decision.facts.definitions.worker(worker or "", ()) if known else None
    supplied = inheritance.fields(given, _WORK_FIELDS) if worker else {"image": task.image}
    own = {name: value for name, value in inheritance.fields(task, _WORK_FIELDS).items() if value}
    own = {name: value for name, value in own.items() if value != supplied.get(name)}
    own |= {"serialKey": key_digest(task.serial_key)} if task.serial_key else {}
    program = (worker or task.image, task.app, task.handler, task.command)
    return (*program, values.canonical(decision.data()["args"]), *([values.canonical(own)] if own else ()))


def refuse_held_key(digest: str, held: list[str] | None) -> None:
    if digest in (held or ()):
        cure = "use another key, or make it fire-and-forget"
        message = f"this key is held by what waits for it, so it could never start: {cure}"
        raise invalid(("spec", "serialKey"), message)


def join_line(decision: Decision) -> bool:
    """Join the line for the serial key. It is done after the deps, which may need the same key."""
    status, link, key = decision.status, decision.link, decision.task.serial_key
    if not key or status.serial_key:
        return True
    # An undo is covered by the key that its own run holds.
    if not (link.role == "undo" and key_digest(key) in (link.held_keys or ())):
        refuse_held_key(key_digest(key), link.held_keys)
        status.serial_key = key_digest(key)
        decision.facts.serial_keys.stand_in_line(decision.job.metadata, status)
    return True


def take_turn(decision: Decision) -> bool:
    status, meta, facts = decision.status, decision.job.metadata, decision.facts
    if status.serial_key is None:
        return True
    turn = facts.serial_keys.take_turn(meta, status, waiter(meta.name, decision.link, facts.lookup))
    status.holds_key = turn.outcome == "Granted" or None
    if turn.outcome == "Deadlock":
        decision.finish(JobPhase.DISCARDED, Reason.DEADLOCK, turn.message)
    elif turn.outcome == "Waiting":
        decision.rest(JobPhase.SCHEDULED, Reason.SERIAL_KEY_HELD, turn.message)
        if turn.ask_again_in:
            decision.wake_at(facts.now + turn.ask_again_in)
    return bool(status.holds_key)


def waiter(name: str, link: Link | None, lookup: Lookup) -> Waiter:
    """For the Job or Workflow that has this name and link."""
    if link is None:
        return Waiter(name)
    roles: list[str] = [link.role]
    parent = link.parent.dump() if link.parent else None
    while parent and len(roles) <= limits.PARENT_CHAIN:
        above = lookup(kinds.BY_NAME[parent["kind"]], parent["name"]) or {}
        above_link = above.get("spec", {}).get("link", {})
        roles.append(above_link.get("role", ""))
        name, parent = parent["name"], above_link.get("parent")
    held = tuple(link.held_keys or ())
    return Waiter(name, "undo" if "undo" in roles else "finally" if "finally" in roles else "forward", held)
