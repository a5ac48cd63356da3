from datetime import timedelta
from typing import Annotated, get_args

import pytest

from backstay.api.base import Model
from backstay.api.resources.job import JobSpec
from backstay.api.resources.scope import Scope, closed_to_enqueuers, fields_in
from backstay.api.resources.task import Task, Undo
from backstay.api.resources.workflow import ForEach, Step, WorkflowSpec
from backstay.client.submit.build import JobOptions, MapOptions, TaskOptions
from backstay_worker.options import DURATIONS


def test_a_field_without_a_scope_is_an_error_and_is_never_open_to_an_enqueuer():
    class Wider(JobSpec):
        host_path: str | None = None

    with pytest.raises(TypeError, match=r"Wider\.host_path needs one Scope"):
        closed_to_enqueuers(Wider)


def test_one_declaration_reaches_the_derived_lists():
    class Wider(JobSpec):
        host_path: Annotated[str | None, Scope.POD] = None

    assert "host_path" in fields_in(Wider, Scope.POD)
    assert "hostPath" in closed_to_enqueuers(Wider)


def test_an_enqueuer_may_not_set_what_shapes_a_pod_or_a_graph():
    pod = {"image", "env", "envFrom", "resources", "serviceAccountName", "podTemplate"}
    assert pod | {"command", "app", "pool", "link"} <= set(closed_to_enqueuers(JobSpec))
    assert {"steps", "finally", "workers", "workspace", "link"} <= set(closed_to_enqueuers(WorkflowSpec))
    assert not {"worker", "handler", "args", "queue", "cancel"} & set(closed_to_enqueuers(JobSpec))
    assert not {"template", "args", "cancel"} & set(closed_to_enqueuers(WorkflowSpec))


def test_the_clients_options_are_the_models_fields():
    positional = {"worker", "handler", "args", "args_json"}
    assert Task.model_fields.keys() - positional <= TaskOptions.__annotations__.keys()
    indirect = {"cancel", "link", "dep_outputs_json"}
    assert JobOptions.__annotations__.keys() == JobSpec.model_fields.keys() - positional - indirect
    of_a_map = {*Step.model_fields, *ForEach.model_fields, *WorkflowSpec.model_fields, "traceparent"}
    assert MapOptions.__annotations__.keys() <= of_a_map


def parts(annotation):
    yield annotation
    for argument in get_args(annotation):
        yield from parts(argument)


def duration_fields(*models):
    """The fields, as a manifest spells them, that hold a duration in these models or in any inside them."""
    found = set()
    for model in models:
        for name, field in model.model_fields.items():
            for part in parts(field.annotation):
                if part is timedelta:
                    found.add(field.alias or name)
                elif isinstance(part, type) and issubclass(part, Model):
                    found |= duration_fields(part)
    return found


def test_durations_are_found_in_nested_models():
    assert {"timeout", "maxBackoff", "idle", "period"} <= duration_fields(JobSpec)
    assert not {"runAt", "priority"} & duration_fields(JobSpec)


def test_options_convert_every_duration():
    assert duration_fields(JobSpec, Undo, WorkflowSpec) == DURATIONS
