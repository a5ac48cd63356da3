"""The objects that the benchmarks run. Their handlers are in tests/apps/bench.py."""

import secrets
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from backstay.api.names import API_VERSION
from e2e.cluster import images

A = TypeVar("A")
T = TypeVar("T")
Object = dict[str, Any]

WORKER = "bench"
IN_FLIGHT = 16
STEPS_IN_TWO_SAGAS = 8
"""With the undos, where one completes and one fails."""
PATIENCE = 900
"""Seconds after which one run has failed."""
PROGRAM = {"image": images.SHELL, "command": ["true"]}
"""What every contender runs in a pod."""


def resource(kind: str, spec: Object, name: str | None = None) -> Object:
    metadata = {"name": name} if name else {"generateName": "bench-"}
    return {"apiVersion": API_VERSION, "kind": kind, "metadata": metadata, "spec": spec}


def new_name() -> str:
    return f"bench-{secrets.token_hex(4)}"


def worker(name: str = WORKER, slots: int = IN_FLIGHT) -> Object:
    pool = {"min": 1, "max": 1, "concurrency": slots}
    return resource("Worker", {"image": images.TESTS, "app": "bench", "pool": pool}, name)


def handler(name: str, **fields: Any) -> Object:
    return {"worker": WORKER, "handler": name, **fields}


def request(url: str) -> Object:
    return {"http": {"url": url}, "pool": {"max": 1}}


def copies(count: int, task: Object) -> list[Object]:
    """That many steps, each of which runs the task."""
    return [{"name": f"s{n}", **task} for n in range(count)]


def wide(count: int, task: Object, **fields: Any) -> Object:
    return resource("Workflow", {"steps": copies(count, task), **fields})


def chain(count: int, task: Object) -> Object:
    """Its result is the last step's output."""
    return wide(count, task, sequential=True, result=f"${{steps.s{count - 1}.output}}")


def saga(fail: bool | str) -> Object:
    """The spec of three steps. If the last fails, the first two are undone."""
    undoable = handler("add_one", compensate={"handler": "nothing"})
    steps = [
        {"name": "reserve", **undoable},
        {"name": "charge", **undoable},
        {"name": "ship", **handler("decide", args={"fail": fail})},
    ]
    return {"sequential": True, "steps": steps}


def together(call: Callable[[A], T], arguments: Iterable[A]) -> list[T]:
    with ThreadPoolExecutor(IN_FLIGHT) as threads:
        return list(threads.map(call, arguments))


def expect(found: object, wanted: object) -> None:
    """A time counts only if the work was done."""
    if found != wanted:
        raise AssertionError(f"the work gave {found!r:.300}, not {wanted!r:.300}")
