"""A Workflow's steps as a Mermaid flowchart. It reads the spec alone, so no Worker need be at hand."""

import re
from collections.abc import Iterator

from backstay.api.resources.workflow import Step, TemplateSpec
from backstay.api.stored import values
from backstay.client.read.rows import program
from backstay.engine.workflow import hooks

_SPECIAL = re.compile(r"[^A-Za-z0-9 ,./-]")
_LONGEST = 60


def flowchart(spec: TemplateSpec, title: str, direction: str) -> Iterator[str]:
    """Nodes are numbered, since a step may be named like one of Mermaid's keywords."""
    stages = [{each.step.name: each for each in hooks.expand(spec, stage)} for stage in ("steps", "finally")]
    forward, last = ([each.step for each in written.values()] for written in stages)
    ids = {step.name: f"s{place}" for place, step in enumerate((*forward, *last))}
    yield f"flowchart {direction}"
    yield f"  accTitle: {title}"
    deps = {name: waits for written in stages for name, waits in hooks.waits(written).items()}
    yield from (f"  {line}" for step in forward for line in _step(step, deps[step.name], ids))
    if last:
        yield '  subgraph last ["finally"]'
        yield from (f"    {line}" for step in last for line in _step(step, deps[step.name], ids))
        yield "  end"
        waited_for = {dep for step in forward for dep in deps[step.name]}
        yield from (f"  {ids[step.name]} --> last" for step in forward if step.name not in waited_for)
    if any(step.compensate or step.rescue for step in (*forward, *last)):
        yield "  classDef aside stroke-dasharray: 4 3"


def _step(step: Step, deps: tuple[str, ...], ids: dict[str, str]) -> Iterator[str]:
    own = ids[step.name]
    notes = [
        f"calls {step.workflow}" if step.workflow else "",
        f"serves on port {step.daemon.port}" if step.daemon else "",
        "for each item" if step.for_each else "",
        f"when {values.clip(step.when, _LONGEST)}" if step.when else "",
        "completed from outside" if step.external else "",
        "may fail" if step.allow_failure else "",
    ]
    label = "<br>".join(_label(text) for text in (step.name, *notes) if text)
    start, end = ("[[", "]]") if step.workflow else ("{{", "}}") if step.external else ("[", "]")
    yield f'{own}{start}"{label}"{end}'
    yield from (f"{ids[dep]} --> {own}" for dep in deps)
    for role, task in (("undo", step.compensate), ("rescue", step.rescue)):
        if task:
            label = _label(values.clip(program(task.dump()) or role, _LONGEST))
            yield f'{own} -. {role} .-> {own}{role}(["{label}"]):::aside'


def _label(text: str) -> str:
    """All but the plainest characters become Mermaid's numeric entities."""
    return _SPECIAL.sub(lambda match: f"#{ord(match[0])};", " ".join(text.split()))
