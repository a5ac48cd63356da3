"""The promises, as checks on the record. Each yields what is wrong, in words.

Those in AT_START are given an execution that is about to join the record.
"""

from tests.simulation.record import Execution, Record


def _scope(unit, execution):
    return execution.item if unit.per_item else None


def _same_life(a, b):
    """A fire-and-forget child that is registered again is another Job, with other children."""
    return not a.unit.root.detached or a.given["args"]["parent"] == b.given["args"]["parent"]


def _near(record, unit, item, new):
    """What ran under the unit. Under a fire-and-forget child that ran twice, lives cannot be told apart."""
    root = unit.root
    if root.detached and len({each.given["args"]["parent"] for each in record.of(root, new.item)}) > 1:
        return []
    return record.under(unit, new.item if root.per_item else item)


def no_overlap(record: Record, new: Execution):
    for other in record.running:
        if (other.unit, other.item) == (new.unit, new.item) and _same_life(new, other):
            yield f"overlap: {new} started while {other} was running"


def no_repeat(record: Record, new: Execution):
    if new.role == "remind":
        return
    unsettled = new.unit.spec.get("external") or new.unit.members
    is_in_hook = any(unit.hook_of for unit in new.unit.lineage)
    for old in record.of(new.unit, new.item, new.role):
        # What a hook started is undone for each time that the hook ran.
        undoes_another = is_in_hook and new.role == "undo" and old.effect != new.effect
        asked = old.round < new.round
        if old.key == new.key and old.stored and not (asked and unsettled):
            yield f"repeat: {new} ran though the completion of {old} was stored"
        elif old.key != new.key and _same_life(new, old) and not undoes_another:
            if not asked:
                yield f"repeat: {new} has another key than {old}, and nobody asked for a retry"
            elif record.standing([old]) and not is_in_hook:
                yield f"repeat: {new} has another key than {old}, which was never undone"


def is_wanted(record: Record, new: Execution):
    skipped_items = {unit.skipped_item for unit in new.unit.lineage} - {None}
    if new.item in skipped_items or any(unit.skipped for unit in new.unit.lineage):
        yield f"skipped: {new} ran though `when` is false"
    if new.unit.mode and not (parent := record.executions[new.given["args"]["parent"]]).stored:
        yield f"children: {new} was registered by {parent}, whose success is not stored"


def _could_be_output(record, unit, item, value, *, whole=True):
    """Whether the unit is done, by the record, and `value` is its output. `...` stands for any value."""
    if unit.skipped or (not whole and item == unit.skipped_item):
        return value in (None, ...)
    if whole and unit.spec.get("allowFailure") and value in (None, ...):
        return True
    by_hand = [each["for"] for each in record.by_hand if value in (each, ...)]
    if unit.name in by_hand:
        return True
    if whole and unit.items is not None:
        outputs = [...] * unit.items if value is ... else value
        if not isinstance(outputs, list) or len(outputs) != unit.items:
            return False
        bad = [
            output
            for item, output in enumerate(outputs)
            if not _could_be_output(record, unit, item, output, whole=False)
        ]
        return len(bad) <= unit.spec["forEach"].get("maxFailures", 0) and all(
            each in (None, ...) for each in bad
        )
    if any(value in (each.output, ...) for each in record.cached[unit, item]):
        return True
    waited = [each for each in unit.members_for(item) if not each.detached and not each.is_finally]
    below = all(_could_be_output(record, each, item, ...) for each in waited)
    if unit.kind == "subflow":
        return below and _could_be_output(record, waited[-1], item, value)
    done = [each for each in record.under(unit, item) if each.unit is unit and each.stored]
    if not done or done[-1].role == "undo" or value not in (done[-1].output, ...):
        return False
    return done[-1].role == "rescue" or (below and not unit.spec.get("external"))


def deps_first(record: Record, new: Execution):
    if new.role != "do" or new.unit.root.detached:
        return
    for unit in new.unit.lineage:
        item = _scope(unit, new)
        for dep in unit.deps:
            own = unit is new.unit
            seen = [
                source[dep.name] for source in (new.given["args"], new.given["outputs"]) if dep.name in source
            ]
            for value in seen if own and seen else [...]:
                if not _could_be_output(record, dep, item, value):
                    yield f"deps: {new} started with {value} from {dep.name}, which has no such stored output"
            for other in record.under(dep, item):
                if other.outcome is None:
                    yield f"deps: {new} started while {other} was running"
        for dependant in unit.dependants:
            for other in record.under(dependant, item):
                if other.round == new.round:
                    yield f"deps: {new} started after {other}, which waits for it"


def undo_is_owed(record: Record, new: Execution):
    if new.role != "undo" or new.unit.kind == "subflow":
        return
    done = record.with_effect(new.effect, "do", "rescue")
    by_hand = any(each["for"] == new.unit.name for each in record.by_hand)
    if not (by_hand or record.in_doubt(new.effect) or any(each.role == "rescue" for each in done)):
        if not done:
            yield f"undo: {new} ran though its step never started"
        elif record.is_spared(done[0]):
            yield f"undo: {new} ran though includeFailed is false and every attempt reported failure"
    stored, told = [each for each in done if each.stored], new.given["forward"]["output"]
    overruled = by_hand or new.unit.members or new.unit.spec.get("external")
    if not overruled and told != (stored[-1].output if stored else None):
        yield f"undo: {new} was told that its step's output is {told}"


def _is_retried_item(record, unit, new):
    """Whether `new` is part of the children or sub-flow of an item of `unit`, which undo themselves."""
    is_under_item = unit.items is not None and unit is not new.unit and unit.parent is unit.root
    return is_under_item and (unit, new.round) not in record.undos_asked


def _is_from_earlier_hook_run(record, other, new):
    """Whether `other` is under the same hook as the undo `new`, and began before the work that it undoes."""
    done = record.with_effect(new.effect, "do", "rescue")
    shares_hook = any(unit.hook_of and unit in other.unit.lineage for unit in new.unit.lineage)
    return shares_hook and bool(done) and other.number < done[0].number


def undo_in_order(record: Record, new: Execution):
    if new.role != "undo":
        return
    first = [each for each in _near(record, new.unit, new.item, new) if each.unit is not new.unit]
    for unit in new.unit.lineage:
        for dependant in unit.dependants:
            later = _near(record, dependant, _scope(unit, new), new)
            # Steps that completed before the retry went on without that item.
            since = new.round if _is_retried_item(record, unit, new) else 0
            first += [each for each in later if each.round >= since or each.outcome is None]
    for other in first:
        if other.outcome is None:
            yield f"undo order: {new} started while {other} was running"
    for other in record.standing(first):
        # Each time that a hook ran is undone on its own, the latest first.
        if not _is_from_earlier_hook_run(record, other, new):
            yield f"undo order: {new} started before {other} was undone"


def nothing_after_undo(record: Record, new: Execution):
    if new.role != "undo":
        for undo in record.with_effect(new.effect, "undo"):
            yield f"undo order: {new} started under the same key after {undo}"


def finally_last(record: Record, new: Execution):
    for unit in new.unit.lineage[:-1]:
        # A sub-flow that has ended, `finally` and all, is undone if its caller is.
        if new.role == "undo" and unit.parent.kind == "subflow":
            continue
        for sibling in unit.parent.members:
            if sibling.is_finally == unit.is_finally:
                continue
            for other in record.under(sibling, _scope(unit, new)):
                if other.outcome is None if unit.is_finally else other.round == new.round:
                    yield f"finally: {new} started {'beside' if unit.is_finally else 'after'} {other}"


def hooks_in_order(record: Record, new: Execution):
    """A step's `finally` runs after the step has ended, and before the undo."""
    for unit in new.unit.lineage[:-1] if new.role != "undo" else ():
        item = _scope(unit, new)
        for other in record.under(unit.follows, item) if unit.follows else ():
            if other.outcome is None:
                yield f"hook: {new} started while {other} was running"
        for hook in (each for each in unit.parent.members if each.follows is unit):
            for other in record.under(hook, item):
                if other.round == new.round:
                    yield f"hook: {new} started after {other}"
    for other in record.running if new.role == "undo" else ():
        is_sibling = other.unit.parent is new.unit.parent and _scope(new.unit, new) in (None, other.item)
        if is_sibling and other.unit.follows:
            yield f"hook: {new} started while {other} was running"


def servers_stay(record: Record, new: Execution):
    if new.role != "do" or "delete a step" in record.commands[new.unit.root]:
        return
    for dep in (each for each in new.unit.deps if "daemon" in each.spec):
        served = [each for each in record.of(dep, _scope(dep, new)) if each.stored]
        is_given = served and new.given["args"].get(dep.name) == served[-1].output
        if is_given and served[-1].attempt.pod in record.stopped_pods:
            yield f"daemon: {new} started after the server of {served[-1]} was stopped"


def _holders(execution):
    """Each serial key that is held while it runs, and by what."""
    return {
        unit.spec["serialKey"]: (
            unit,
            execution.item if unit.parent else None,
            unit.parent and (execution.effect, execution.role == "undo"),
        )
        for unit in execution.unit.lineage
        if "serialKey" in unit.spec
    }


def serial_keys_hold(record: Record, new: Execution):
    for key, holder in _holders(new).items():
        began = False
        for other in record.executions:
            if (theirs := _holders(other).get(key)) == holder:
                began |= other.round == new.round
            elif theirs and other.outcome is None:
                yield f"serial key: {new} started while {other} held {key}"
            elif theirs and began and "delete" not in record.commands[new.unit.root]:
                yield f"serial key: {other} ran in the middle of what {new} belongs to"


def unique_holds(record: Record, new: Execution):
    root = new.unit.root
    for other in record.running if "unique" in root.spec else ():
        rival = other.unit.root
        alike = "unique" in rival.spec and (rival.kind == "workflow") == (root.kind == "workflow")
        # A retry is not a new arrival, and a Job that stands alone has no finalizer to keep its key by.
        freed = any(
            record.rounds[each] or (each.kind != "workflow" and "delete" in record.commands[each])
            for each in (root, rival)
        )
        if alike and rival is not root and not freed:
            yield f"unique: {new} ran beside its duplicate {other}"


AT_START = (
    no_overlap,
    no_repeat,
    is_wanted,
    deps_first,
    undo_is_owed,
    undo_in_order,
    nothing_after_undo,
    finally_last,
    hooks_in_order,
    servers_stay,
    serial_keys_hold,
    unique_holds,
)


def _may_deadlock(record, root):
    """It and another run each hold a serial key that a step of the other needs."""

    def keys(run):
        inner = {unit.spec.get("serialKey") for unit in run.walk() if unit.parent} - {None}
        return run.spec.get("serialKey"), inner

    held, needed = keys(root)
    rivals = (keys(unit) for unit in record.units.values() if not unit.parent)
    return any(theirs in needed and held in wanted for theirs, wanted in rivals)


def _may_time_out(execution):
    """A runner says when a handler times out. A command is timed from outside, by what is seen of its pod."""
    spec = execution.unit.spec
    return "timeout" in spec and ("command" in spec or execution.planned == "hang")


def _ran_out_of_memory_alone(record, status):
    return status.get("pod") in record.out_of_memory and status.get("attemptItems", 1) == 1


def _may_fail(record, root, status):
    """Faults of the cluster spend no attempts, so alone they fail nothing that sets no limit on waiting."""
    limits = {"deadline", "awaitTimeout", "startTimeout"}
    return (
        record.commands[root]
        - {"suspend", "suspend a group", "retry", "retry a part"}
        - {"complete", "complete early", "stand in", "mend", "restart"}
        or (root.deps and status.get("reason") == "DepFailed")
        or any("delete" in record.commands[dep] for dep in root.deps)
        or ("unique" in root.spec and status.get("reason") == "Duplicate")
        or _may_deadlock(record, root)
        or any(limits & unit.spec.keys() for unit in root.walk())
        or any(
            each.outcome not in ("complete", "stopped", "interrupted", "killed") or _may_time_out(each)
            for each in record.under(root)
            if each.role != "remind"
        )
        or any(attempt.job["status"].get("interruptions", 0) >= 10 for attempt in record.attempts.values())
        or any(_ran_out_of_memory_alone(record, each.job["status"]) for each in record.attempts.values())
    )


def ending_is_true(record: Record, root, status):
    """The root has just become final."""
    phase, under = status["phase"], record.under(root)
    for each in under:
        if each.outcome is None:
            yield f"ending: {root.name} is {phase} while {each} runs"
    if phase == "Completed":
        for unit in root.members if root.kind == "workflow" else [root]:
            if not _could_be_output(record, unit, None, ...):
                yield f"lost: {root.name} is Completed, and {unit.name} is not done"
    elif not _may_fail(record, root, status):
        yield f"unearned: {root.name} is {phase}, though nothing went wrong in it: {status.get('message')}"
    if root.kind != "workflow":
        return
    failed_last = any(unit.is_finally and unit.name == status.get("failedStep") for unit in root.members)
    compensates = "onFailure" not in root.spec or status.get("reason") != "StepFailed"
    if phase in ("Compensated", "Cancelled") or (phase == "Failed" and compensates and not failed_last):
        for each in record.standing(under):
            yield f"undo: {root.name} is {phase}, and {each} was never undone"


def cache_is_true(record: Record, job, sources, known_before):
    """The Job has used the output of one of `sources`. `known_before` executions preceded its creation."""
    name = job["metadata"]["name"]
    if not sources:
        yield f"cache: {name} uses an output that no program gave"
    for undo in record.with_effect(sources[0].key, "undo") if sources else ():
        if undo.number < known_before:
            yield f"cache: {name} uses the output of {sources[0]} after {undo}"


def nothing_is_forgotten(record: Record, jobs):
    """All is over. `jobs` has the last state of every Job that ever existed."""
    steps = {job["spec"].get("link", {}).get("step") for job in jobs}
    for each in record.executions:
        deleted = "delete" in record.commands[each.unit.root]
        for unit in each.unit.members_for(each.item) if each.stored and each.role == "do" else ():
            # A Job that stands alone has no finalizer: what it has yet to create is deleted with it.
            kept = each.unit.parent and not each.unit.detached
            if unit.detached and not unit.deps and unit.name not in steps and (kept or not deleted):
                yield f"lost: {unit.name}, which {each} enqueued, was never created"
        for step in each.unit.lineage if each.role == "do" else ():
            if "finally" in step.spec and step.parent and f"{step.name}-finally" not in steps:
                yield f"hook: {step.name}-finally never ran, though {each} did"
        # A step's own undo runs even if its sub-flow was never started.
        for owner in (unit for unit in each.unit.lineage if unit is not each.unit or each.role == "do"):
            for unit in owner.members:
                if unit.is_finally and not unit.skipped and unit.name not in steps:
                    yield f"finally: {unit.name} never ran, though {each} did"
