"""Expressions in a step's settings: which an undo or a rescue inherits, and what each may give.

A computed value is one scalar at an address that the step's author chose, so it cannot add a field to a pod.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pydantic.alias_generators import to_camel

from backstay.api import expressions, limits, selector
from backstay.api.base import Object
from backstay.api.expressions import CompiledValue
from backstay.api.problems import Invalid, Path, Problem, describe, format_path, parse, suggest
from backstay.api.resources import computed
from backstay.api.resources.computed import Address
from backstay.api.resources.task import StepTask, Task, WorkerSpec
from backstay.api.stored import values
from backstay.engine.task import dollar_signs, inheritance
from backstay_worker import codec

NOT_EVALUATED = "an expression is not evaluated here: give the value itself"
POD_FIELDS = frozenset(map(to_camel, inheritance.POD_FIELDS))
"""As an address begins with them."""
_IMAGE = re.compile(r"[A-Za-z0-9][-\w.:/@+]*", re.ASCII)
_TAG_IS_COMPUTED = re.compile(r"([^$]*[:@][^$/]*)\$\{.*\}[^/}]*", re.DOTALL)
_QUANTITY = re.compile(
    r"\+?(\d{1,30}\.?\d{0,30}|\.\d{1,30})([KMGTPE]i|[numkMGTPE]|[eE][-+]?\d{1,2})?", re.ASCII
)
_POD_REFERENCES = ("affinity", "serviceAccountName", "tolerations", "volumes")
# No shell has such a variable, so in `env` this is a misspelt expression.
_NEAR_MISS = re.compile(
    r"\s*(args?\.|steps?\.[\w-]+\.(output|phase|error)\b|workflows?\.name\b)", re.IGNORECASE
)
_EXCLUDES = {"delay": "runAt", "runAt": "delay"}


@dataclass(frozen=True, slots=True)
class Setting:
    address: Address
    text: str
    value: CompiledValue
    path: Path
    """Where it is written, from its step."""
    of_rescue: bool = False

    @property
    def field(self) -> str:
        return format_path(self.path)

    @property
    def shapes_pod(self) -> bool:
        return self.address[0] in POD_FIELDS


Values = list[tuple[Setting, Any]]


def path_of(address: Address, task: WorkerSpec) -> Path:
    """Where the setting is in the task's manifest."""
    if address[0] != "env":
        return address
    positions = {variable["name"]: number for number, variable in enumerate(task.env or ())}
    return "env", positions[address[1]], "value"


def inherited(settings: Sequence[Setting], written: StepTask, resolved: StepTask) -> Iterator[Setting]:
    """Those of a step's settings that its undo or its rescue takes over."""
    if not settings:
        return
    own, whole = written.dump(), resolved.dump()
    for setting in settings:
        if setting.shapes_pod:
            passes_on = computed.get(whole, setting.address) == setting.text
        else:
            passes_on = setting.address[0] in inheritance.ROUTING_FIELDS
        if passes_on and computed.get(own, setting.address) is None:
            yield setting


def in_workers(workers: Mapping[str, WorkerSpec]) -> Iterator[Problem]:
    """Expressions that would reach a pod as text. In `env`, such text may be meant."""
    for name, worker in workers.items():
        for address in computed.find(worker.computable_pod_fields() | {"env": None}):
            yield Problem(
                ("spec", "workers", name, *address), "a worker is not evaluated: set this on the step"
            )
        yield from near_misses(worker, ("spec", "workers", name))


def near_misses(task: WorkerSpec, path: Path) -> Iterator[Problem]:
    """Each `${...}` that would reach the pod as text, and cannot be meant as text."""
    for address, value in computed.settings(task.computable_pod_fields()):
        for inside in expressions.uncomputed(value) if isinstance(value, str) else ():
            if address[0] != "env" or _NEAR_MISS.match(inside):
                cure = suggest(re.split(r"\W", inside.strip())[0], ("args", "steps", "item", "workflow"))
                message = f"${{{inside}}} names none of args, steps, item and workflow{cure}"
                yield Problem((*path, *path_of(address, task)), message)


def in_references(task: Task) -> Iterator[Path]:
    """The expressions in names and selectors, which would reach Kubernetes as text."""
    pod = (task.pod_template or {}).get("spec") or {}
    places: dict[Path, Any] = {
        ("serviceAccountName",): task.service_account_name,
        ("envFrom",): task.env_from,
        **{("env", number, "valueFrom"): each.get("valueFrom") for number, each in enumerate(task.env or ())},
        **{("podTemplate", "spec", name): pod.get(name) for name in _POD_REFERENCES},
        computed.NODE_SELECTOR: [*nodes] if isinstance(nodes := pod.get("nodeSelector"), dict) else nodes,
    }
    return (path for path, value in places.items() if value and expressions.is_computed(values.dumps(value)))


def checked(setting: Setting, value: Any) -> Any:
    """The value as a Job's spec holds it. None leaves the field as it is inherited. Raises ValueError."""
    field = setting.address[0]
    if field in computed.TYPED_FIELDS:
        return _validated(setting.address, value)
    if value is None:
        raise ValueError("it gives null: give it a default, as in ${args.?size.orValue('1Gi')}")
    text = value if isinstance(value, str) else values.dumps(value)
    if field == "env":
        return text if setting.value.constant else _variable(text)
    if field == "image":
        _check_image(setting.text, text)
    if field == "resources" and not _QUANTITY.fullmatch(text):
        raise ValueError(f"{describe(text)} is not a quantity, such as 500m or 2Gi")
    if field == "podTemplate" and not selector.is_value(text):
        raise ValueError(f"{describe(text)} is not the value of a node's label, such as arm64")
    return _validated(setting.address, text)


def _validated(address: Address, value: Any) -> Any:
    try:
        parse(Task, computed.replaced({}, address, value))
    except Invalid as error:
        raise ValueError(error.problems[0].message) from None
    return value


def _variable(text: str) -> str:
    if re.search("[\0\ud800-\udfff]", text):
        raise ValueError("a variable cannot hold a NUL or half a surrogate pair: pass the value as an arg")
    if (size := codec.size(text)) > limits.ARG_VARIABLE:
        raise ValueError(f"it is {size} bytes and the limit is {limits.ARG_VARIABLE}: pass it as an arg")
    return dollar_signs.quote(text)


def _check_image(written: str, image: str) -> None:
    if not _IMAGE.fullmatch(image) or image[-1] in ":/@":
        raise ValueError(f"{describe(image)} is not an image, such as shop:1.4")
    # With a slash in its tag, `shop:TAG` would name a port and a repository on the host `shop`.
    if (tagged := _TAG_IS_COMPUTED.fullmatch(written)) and "/" in image[len(tagged[1]) :]:
        raise ValueError(f"{describe(image)} has a '/' in its tag")


def apply(spec: Object, settings: Values) -> Object:
    """A Job's spec with the computed values in place."""
    for setting, value in settings:
        if value is not None and setting.of_rescue:
            spec = {**spec, "rescue": _with(spec["rescue"], setting.address, value)}
        elif value is not None:
            spec = _with(spec, setting.address, value)
    return spec


def keep_values(task: Object, before: Object, addresses: list[Address]) -> Object:
    """`task` with the values that `before` has at these addresses; or `before`, if it lacks one."""
    for address in addresses:
        if (value := computed.get(before, address)) is None:
            return before
        task = computed.replaced(task, address, value)
    return task


def _with(task: Object, address: Address, value: Any) -> Object:
    kept = {name: each for name, each in task.items() if name != _EXCLUDES.get(address[0])}
    return computed.replaced(kept, address, value)
