"""The promises, checked against the recorder's notes of one saga."""

from collections import defaultdict


def breaches(saga, notes, outputs):
    """Yield each broken promise in words. `outputs` are the recorded ones, by step."""
    begins, ends = defaultdict(list), defaultdict(list)
    for note in notes:
        (begins if note["what"] == "begin" else ends)[note["who"]].append(note["number"])

    def moments(name, undo=False):
        return [number for who in saga.actors(name, undo) for number in begins[who] + ends[who]]

    def precedes(earlier, later):
        return not earlier or not later or max(earlier) < min(later)

    for name, ancestors in saga.ancestors.items():
        actors, undoers = saga.actors(name), saga.actors(name, undo=True)
        if (name != "last" or saga.fate == "complete") and not all(ends[who] for who in actors):
            yield f"{name} was lost"
        elif name in outputs:
            recorded = outputs[name] if len(actors) > 1 else [outputs[name]]
            if recorded != [begins[who][-1] for who in actors]:
                yield f"{name} ran again after its result was recorded"
        if saga.fate == "complete" and moments(name, undo=True):
            yield f"{name} was undone in a run that completed"
        if saga.fate != "complete" and not all(ends[who] for who in undoers):
            yield f"{name} was not undone"
        if not precedes(moments(name), moments(name, undo=True)):
            yield f"{name} ran after its undo began"
        for ancestor in ancestors:
            if not precedes(moments(ancestor), moments(name)):
                yield f"{ancestor} ran after its dependant {name} began"
            if not precedes(moments(name, undo=True), moments(ancestor, undo=True)):
                yield f"{ancestor} was undone before its dependant {name}"
