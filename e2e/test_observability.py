"""Metrics, Events and logs of the operator in the chart."""

import json
import os

import yaml
from prometheus_client.parser import text_string_to_metric_families

from e2e.harness.api import path
from e2e.harness.waiting import eventually


def shell(script, **task):
    once = {"maxAttempts": 1}
    return {
        "image": os.environ["BACKSTAY_SHELL_IMAGE"],
        "command": ["sh", "-c", script],
        "retry": once,
        **task,
    }


def create(api, namespace, kind, name, spec):
    body = {"apiVersion": "backstay.dev/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec}
    api.create(path(f"{kind.lower()}s", namespace), body)
    return path(f"{kind.lower()}s", namespace, name)


def test_failures_and_undos_are_told_and_success_is_not(api, namespace, operator_view):
    steps = [
        shell("true", name="good", compensate={"command": ["false"], "retry": {"maxAttempts": 1}}),
        shell("exit 3", name="bad", deps=["good"]),
    ]
    for created in (
        create(api, namespace, "Job", "doomed", shell("exit 4")),
        create(api, namespace, "Workflow", "saga", {"steps": steps}),
    ):
        api.wait_for(created, lambda body: "finishedAt" in body.get("status", {}), timeout=180)

    def ours(events):
        return [event for event in events if event.get("source", {}).get("component") == "backstay"]

    def told(events):
        return {
            (event["involvedObject"]["name"].rstrip("0123456789abcdef"), event["reason"])
            for event in ours(events)
        }

    wanted = {("saga-bad-", "Discarded"), ("saga-good-undo-", "UndoFailed"), ("sag", "CompensationFailed")}
    api.wait_for_list(path("events", namespace), lambda events: wanted <= told(events))
    events = ours(api.list(path("events", namespace)))
    assert not any(name == "saga-good-" for name, _ in told(events))
    assert any("the dead set has grown to 1: exit code 4" in event["message"] for event in events)

    samples = [
        each for family in text_string_to_metric_families(operator_view.metrics()) for each in family.samples
    ]

    def total(name, **labels):
        # In a long test run this namespace may be past the bound on series.
        found = [each for each in samples if each.name == name and labels.items() <= each.labels.items()]
        return sum(
            each.value for each in found if each.labels.get("namespace") in (None, namespace, "_other")
        )

    assert total("backstay_dead_jobs") >= 1
    assert total("backstay_undo_failures_total") >= 1
    assert total("backstay_jobs", phase="Discarded") >= 3
    assert total("backstay_jobs_finished_total", phase="Completed") >= 1
    assert total("backstay_attempt_failures_total", reason="Error") >= 3
    assert total("backstay_workflows", phase="CompensationFailed") >= 1
    assert total("backstay_queue_wait_seconds_count") >= 4
    assert total("backstay_reconcile_seconds_count", reconciler="Jobs") > 0
    assert total("backstay_api_request_seconds_count", method="PUT", result="OK") > 0

    def logged():
        lines = [json.loads(line) for line in operator_view.logs().splitlines() if namespace in line]
        return [line for line in lines if line.get("reason") == "CompensationFailed"]

    assert "not undone: good" in eventually(logged, "the log line")[0]["message"]


def test_the_chart_offers_a_monitor_and_alerts_on_metrics_that_exist(helm, operator_view):
    values = "monitoring.serviceMonitor=true,monitoring.alerts=true,monitoring.labels.release=prometheus"
    text = helm(
        "template", "backstay", "charts/backstay", "--set", values, "--set", "crds.enabled=false"
    ).stdout
    rendered = {body["kind"]: body for body in yaml.safe_load_all(text) if body}

    monitor, service = rendered["ServiceMonitor"], rendered["Service"]
    assert monitor["spec"]["selector"]["matchLabels"].items() <= service["metadata"]["labels"].items()
    assert monitor["metadata"]["labels"]["release"] == "prometheus"
    exposed = operator_view.metrics()
    for rule in rendered["PrometheusRule"]["spec"]["groups"][0]["rules"]:
        metric = "backstay_" + rule["expr"].partition("backstay_")[2].partition("{")[0]
        assert f"# TYPE {metric} " in exposed
