"""What each field of a task or a Workflow applies to. Inheritance and an enqueuer's rights follow from it."""

from enum import Enum, auto

from backstay.api.base import Model


class Scope(Enum):
    """Every field has exactly one, as in `image: Annotated[str | None, Scope.POD]`."""

    POD = auto()
    """Shapes the pod. An undo, a rescue and a child inherit it."""
    RUNNER = auto()
    """Says which handlers a pod serves, and how many at once. It is inherited with the pod's fields."""
    PROGRAM = auto()
    """Something to run in place of a handler."""
    FILES = auto()
    """Says which files its own program or sub-flow is given, and leaves. Nothing inherits it."""
    HANDLER = auto()
    """Chooses among the Workers, handlers and templates that exist."""
    ATTEMPT = auto()
    """Governs attempts. An undo, a rescue and a child take the worker's value, not the step's."""
    OUTCOME = auto()
    """Like ATTEMPT, but it also applies to a step that runs a sub-flow."""
    ROUTING = auto()
    """Sets a Job's queue, priority or labels. An undo and a rescue take the step's value."""
    OWN = auto()
    """Applies only to the Job or run that has it, and cannot change what code runs or what it can reach."""
    SHARED = auto()
    """Writes what other work in the namespace will trust."""
    GRAPH = auto()
    """Defines what a Workflow runs."""
    OPERATOR = auto()
    """Written by the operator alone."""


_OPEN_TO_ENQUEUERS = (Scope.HANDLER, Scope.ATTEMPT, Scope.OUTCOME, Scope.ROUTING, Scope.OWN)


def fields_in(model: type[Model], *scopes: Scope) -> tuple[str, ...]:
    """The Python names of the model's fields that have one of these scopes."""
    return tuple(name for name in model.model_fields if _scope_of(model, name) in scopes)


def _scope_of(model: type[Model], name: str) -> Scope:
    marks = [mark for mark in model.model_fields[name].metadata if isinstance(mark, Scope)]
    if len(marks) != 1:
        raise TypeError(f"{model.__name__}.{name} needs one Scope: declare it as Annotated[TYPE, Scope.NAME]")
    return marks[0]


def closed_to_enqueuers(model: type[Model]) -> list[str]:
    """The fields, as a manifest spells them, that only those who may create pods may set."""
    allowed = fields_in(model, *_OPEN_TO_ENQUEUERS)
    return [field.alias or name for name, field in model.model_fields.items() if name not in allowed]
