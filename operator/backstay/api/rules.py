"""The CEL rules that the API server applies.

Every write pays for them, a write of the status too, so they are few. The operator checks the rest.
"""

from backstay.api import kinds
from backstay.api.base import Object

# The API server's time for a macro grows faster than the list, and at thousands of steps the write times
# out. Of a larger graph it checks only the number of steps, and leaves the rest to the operator.
GUARDED_STEPS = 500

_FIXED = "create a new Workflow to change it; images, cancel, suspend and ttl may change"
_ONE_PROGRAM = {
    "rule": "!(has(self.command) && has(self.handler))",
    "message": "command and handler are both set: keep one",
}
# A rule on each step would double the cost of every write.
_ONE_PROGRAM_EACH = {
    "rule": f"size(self) > {GUARDED_STEPS} || !self.exists(s, has(s.command) && has(s.handler))",
    "message": "command and handler are both set on a step: keep one; `backstay lint` gives its line",
}
_ONE_GRAPH = {
    "rule": "has(self.steps) != has(self.template)",
    "message": "set exactly one of steps and template",
}
_ONE_GRAPH_OR_LINK = _ONE_GRAPH | {
    "rule": "has(self.steps) ? !has(self.template) : has(self.template) || has(self.link)"
}
_SAME_OUTLINE = {
    "rule": " && ".join(
        (
            "has(self.steps) == has(oldSelf.steps)",
            "has(self.template) == has(oldSelf.template)",
            "(!has(self.template) || self.template == oldSelf.template)",
            "self.?sequential.orValue(false) == oldSelf.?sequential.orValue(false)",
            "self.?finally.orValue([]).size() == oldSelf.?finally.orValue([]).size()",
        )
    ),
    "message": f"a run's graph (steps, finally, template, sequential) is fixed: {_FIXED}",
}


def _same(what: str, projection: str) -> Object:
    # `self == oldSelf` spares a write of the status two walks through the steps.
    return {
        "rule": f"size(self) > {GUARDED_STEPS} ? size(self) == size(oldSelf) : "
        f"self == oldSelf || self.map(s, {projection}) == oldSelf.map(s, {projection})",
        "message": f"a run's graph ({what}) is fixed: {_FIXED}",
    }


_SAME_STEPS = [
    _same("its steps' number, names and order", "s.name"),
    _same("its steps' deps", "s.?deps.orValue([])"),
]

# By the path of a field. `*` stands for every entry of a list or a mapping.
RULES: dict[kinds.Kind, dict[str, list[Object]]] = {
    kinds.JOB: {"spec": [_ONE_PROGRAM]},
    kinds.WORKER: {"spec": [_ONE_PROGRAM]},
    kinds.QUEUE: {},
    kinds.WORKFLOW: {
        "spec": [_ONE_GRAPH_OR_LINK, _SAME_OUTLINE],
        "spec.steps": [*_SAME_STEPS, _ONE_PROGRAM_EACH],
        "spec.finally": [*_SAME_STEPS, _ONE_PROGRAM_EACH],
        "spec.workers.*": [_ONE_PROGRAM],
    },
    kinds.TEMPLATE: {
        "spec": [{"rule": "has(self.steps)", "message": "there is nothing to run: set steps"}],
        "spec.steps.*": [_ONE_PROGRAM],
        "spec.finally.*": [_ONE_PROGRAM],
        "spec.workers.*": [_ONE_PROGRAM],
    },
    kinds.SCHEDULE: {
        "spec": [
            {"rule": "has(self.job) != has(self.workflow)", "message": "set exactly one of job and workflow"}
        ],
        "spec.job": [_ONE_PROGRAM],
        "spec.workflow": [_ONE_GRAPH],
        "spec.workflow.steps.*": [_ONE_PROGRAM],
    },
}
