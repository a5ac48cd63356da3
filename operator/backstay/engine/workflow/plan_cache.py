"""Plans a spec once for all the runs that differ only in their args."""

from dataclasses import replace

from backstay.api import limits
from backstay.api.base import without
from backstay.api.problems import parse
from backstay.api.recent import Recent
from backstay.api.resources.workflow import TemplateSpec
from backstay.api.stored import values
from backstay.api.stored.ledger import SpecSnapshot
from backstay.engine.task import inheritance
from backstay.engine.workflow.plan import Plan
from backstay.engine.workflow.planner import plan

_ARGS = ("args", "argsJson")
# The sources of the plans that are kept come to at most this much text. A plan is many times larger.
_KEPT = 64 * limits.KIB


class PlanCache:
    def __init__(self) -> None:
        self._recent = Recent[str, Plan](_KEPT)

    def plan(self, source: SpecSnapshot, *, secret: bool, images: bool) -> Plan:
        """Like `planner.plan`. The nodes are the caller's own, since a retry changes them."""
        spec = without(source.spec, *_ARGS)
        shared = self._shared(source.model_copy(update={"spec": spec, "call": None}), secret, images)
        given = parse(
            TemplateSpec, {name: source.spec[name] for name in _ARGS if name in source.spec}, ("spec",)
        )
        return replace(
            shared,
            source=source,
            args=shared.args | inheritance.literal_args(given),
            nodes={name: replace(node) for name, node in shared.nodes.items()},
        )

    def _shared(self, source: SpecSnapshot, secret: bool, images: bool) -> Plan:
        key = values.dumps([source.__dict__, secret, images])
        made = self._recent.pop(key) or plan(source, secret=secret, images=images)
        if len(key) <= _KEPT:
            self._recent.put(key, made, len(key))
        return made
