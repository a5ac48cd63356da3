"""The Lua health checks, run on statuses that the engine really wrote."""

from pathlib import Path

import lupa.lua51
import pytest
import yaml

from backstay.api import kinds
from backstay_worker import Discard

CHECKS = yaml.safe_load((Path(__file__).parents[1] / "integrations/argocd-health.yaml").read_text())["data"]


def health(body):
    lua = lupa.lua51.LuaRuntime()
    lua.globals().obj = lua.table_from(body, recursive=True)
    return lua.execute(CHECKS[f"resource.customizations.health.backstay.dev_{body['kind']}"])["status"]


def stored(backstay, kind, name):
    simulation = backstay._simulation
    return simulation.run(simulation.store.get(kinds.BY_NAME[kind], backstay.namespace, name))


def resource(kind, spec):
    return {"apiVersion": "backstay.dev/v1alpha1", "kind": kind, "metadata": {"name": "it"}, "spec": spec}


def true_conditions(body):
    return {each["type"] for each in body["status"]["conditions"] if each["status"] == "True"}


WORK = {"name": "work", "command": ["true"]}


@pytest.mark.parametrize(
    ("spec", "outcome", "argo", "flux"),
    [
        ({"steps": [WORK]}, None, "Healthy", {"Complete", "Finished"}),
        ({"steps": [WORK]}, Discard("no"), "Degraded", {"Failed", "Finished", "Stalled"}),
        ({"steps": [WORK], "onFailure": "Hold"}, Discard("no"), "Degraded", {"Stalled"}),
        ({"steps": [{**WORK, "delay": "1h"}]}, None, "Progressing", {"Reconciling"}),
        ({"steps": [WORK], "suspend": True}, None, "Suspended", {"Reconciling"}),
        ({"steps": [{"name": "work", "external": True}]}, None, "Suspended", {"Reconciling"}),
    ],
)
def test_gitops_tools_read_a_run_rightly(backstay, spec, outcome, argo, flux):
    backstay.stub("work", outcome)
    backstay.apply(resource("Workflow", spec))
    backstay.drain()

    body = stored(backstay, "Workflow", "it")
    assert (health(body), true_conditions(body)) == (argo, flux)
    assert body["status"]["observedGeneration"] == body["metadata"]["generation"]
    assert health({**body, "status": {}}) == "Progressing"


@pytest.mark.parametrize(("suspend", "argo"), [(False, "Healthy"), (True, "Suspended")])
def test_argo_cd_reads_a_schedule_rightly(backstay, suspend, argo):
    backstay.apply(
        resource("Schedule", {"cron": "0 3 * * *", "suspend": suspend, "job": {"command": ["true"]}})
    )

    assert health(stored(backstay, "Schedule", "it")) == argo
