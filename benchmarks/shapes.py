"""Runs of many shapes, each at any size. A builder returns its Workflow last, after what that names."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

from benchmarks import work
from benchmarks.work import Object, copies, handler, resource


@dataclass(frozen=True)
class Shape:
    build: Callable[[int], list[Object]]
    local: int
    cluster: int
    """Its usual sizes."""
    phase: str = "Completed"
    calls_service: bool = False

    def objects(self, size: int, url: str) -> list[Object]:
        """A shape that calls a service gets its URL as an arg."""
        *named, workflow = self.build(size)
        if self.calls_service:
            workflow["spec"]["args"] = {"url": url}
        return [*named, workflow]


def _run(steps: list[Object], **fields: object) -> list[Object]:
    return [resource("Workflow", {"steps": steps, **fields})]


def _nesting(depth: int) -> list[Object]:
    templates, task = [], handler("add_one")
    for level in range(depth):
        spec = {"steps": copies(1, task), "result": "${steps.s0.output}"}
        templates.append(resource("WorkflowTemplate", spec, f"level-{level}"))
        task = {"workflow": f"level-{level}"}
    return [*templates, *_run(copies(1, task))]


def _join(count: int) -> list[Object]:
    steps = copies(count, handler("add_one"))
    args = {step["name"]: f"${{steps.{step['name']}.output}}" for step in steps}
    return _run([*steps, {"name": "join", "deps": [*args], **handler("add_one", args=args)}])


def _large_outputs(kibibytes: int) -> list[Object]:
    steps = copies(5, handler("echo", args={"size": 1024 * kibibytes}))
    for before, step in pairwise(steps):
        step["args"] = {"blob": f"${{steps.{before['name']}.output}}"}
    return _run(steps, sequential=True)


def _queues(count: int) -> list[Object]:
    queues = [resource("Queue", {"concurrency": 1}, f"q{n}") for n in range(count)]
    return [*queues, *_run([{"name": f"s{n}", **handler("nothing", queue=f"q{n}")} for n in range(count)])]


def _undo(count: int) -> list[Object]:
    steps = copies(count, handler("add_one", compensate={"handler": "nothing"}))
    return _run([*steps, {"name": "last", **handler("decide", args={"fail": True})}], sequential=True)


def _tenants(count: int) -> list[Object]:
    queue = resource("Queue", {"partition": {"label": "tenant", "concurrency": 1}}, "shared")
    steps = [{"name": f"s{n}", **handler("nothing", labels={"tenant": f"t{n}"})} for n in range(count)]
    return [queue, *_run(steps, queue="shared")]


def _parameters(count: int) -> list[Object]:
    """Each step computes its settings from a parameter of its own."""
    steps = copies(count, handler("nothing"))
    for step in steps:
        value = f"args.{step['name']}"
        step |= {"priority": f"${{{value} + 1}}", "timeout": f"${{{value}}}m", "queue": f"q${{{value}}}"}
    return _run(steps, parameters={step["name"]: {"type": "integer", "default": 5} for step in steps})


def _cache(count: int) -> list[Object]:
    """The first step fills the cache, and the second finds every item there."""
    task = handler("same", forEach={"range": count}, cache={"key": f"{work.new_name()}-${{item}}"})
    return [work.chain(2, task)]


SHAPES = {
    "nested sub-flows": Shape(_nesting, 1, 1),
    "steps in a join": Shape(_join, 100, 10),
    "KiB outputs": Shape(_large_outputs, 80, 80),
    "queues": Shape(_queues, 100, 10),
    "steps undone": Shape(_undo, 100, 5, "Compensated"),
    "children": Shape(lambda n: _run(copies(1, handler("spawn", args={"count": n}))), 100, 10),
    "accumulating steps": Shape(
        lambda n: _run(copies(n, handler("own_key")), sequential=True, accumulate=True), 100, 5
    ),
    "steps with one serialKey": Shape(lambda n: [work.wide(n, handler("nothing", serialKey="one"))], 100, 5),
    "attempts": Shape(
        lambda n: _run(copies(1, handler("flaky", args={"attempts": n}, retry={"maxAttempts": n}))), 100, 5
    ),
    "tenants": Shape(_tenants, 100, 5),
    "parameters and computed settings": Shape(_parameters, 25, 5),
    "http steps": Shape(lambda n: [work.chain(n, work.request("${args.url}"))], 100, 5, calls_service=True),
    "cached items": Shape(_cache, 100, 3),
}
