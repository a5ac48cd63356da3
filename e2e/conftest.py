"""Fixtures for tests on the cluster that `make cluster-up` starts."""

import os
import re
import secrets
import sys
from pathlib import Path

import pytest
import urllib3

from e2e.cluster.host import KUBECONFIG
from e2e.harness import diagnosis
from e2e.harness.api import Api, ApiError, path
from e2e.harness.operator import Operator
from e2e.harness.programs import Program

NAMESPACES = pytest.StashKey[list]()


def pytest_configure(config):
    config.addinivalue_line(
        "markers", "disruptive: disturbs the operator or the API server, so it runs alone"
    )


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if not item.path.is_relative_to(Path(__file__).parent):
            continue
        if {"operator", "restart_apiserver"} & set(item.fixturenames):
            item.add_marker("disruptive")
        if not item.get_closest_marker("timeout"):
            item.add_marker(pytest.mark.timeout(300))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    if report.failed and call.when == "call":
        try:
            for title, text in diagnosis.sections(
                item.funcargs["api"], item.stash.get(NAMESPACES, []), call.start
            ):
                if text:
                    report.sections.append((title, text))
        except (ApiError, urllib3.exceptions.HTTPError) as error:
            report.sections.append(("the cluster could not be read", str(error)))
    return report


@pytest.fixture(scope="session", autouse=True)
def api():
    """The API as the cluster's administrator. No test runs unless KUBECONFIG is the test cluster's."""
    if os.environ.get("KUBECONFIG") != str(KUBECONFIG) or not KUBECONFIG.exists():
        pytest.fail("run `make cluster-up`, then `make e2e` or `source .cluster/env`", pytrace=False)
    with Api(KUBECONFIG) as api:
        if not api.ready():
            pytest.fail("the test cluster does not answer: run `make cluster-up`", pytrace=False)
        yield api


@pytest.fixture
def make_namespace(api, request):
    """Makes namespaces, with the labels given, that are deleted after the test."""
    made = request.node.stash[NAMESPACES] = []
    stem = re.sub("[^a-z0-9]+", "-", request.node.originalname.lower().removeprefix("test_"))[:30].strip("-")

    def make(labels=None):
        name = f"{stem}-{secrets.token_hex(3)}"
        api.create(path("namespaces"), {"metadata": {"name": name, "labels": labels}})
        made.append(name)
        api.wait_for(path("serviceaccounts", name, "default"))
        return name

    yield make
    for name in made:
        namespace = api.find(path("namespaces", name=name))
        if namespace and "deletionTimestamp" not in namespace["metadata"]:
            api.delete(path("namespaces", name=name))


@pytest.fixture
def namespace(make_namespace):
    return make_namespace()


@pytest.fixture
def restricted_namespace(make_namespace):
    return make_namespace({"pod-security.kubernetes.io/enforce": "restricted"})


@pytest.fixture(scope="session")
def kubectl():
    return Program("kubectl")


@pytest.fixture(scope="session")
def helm():
    return Program("helm")


@pytest.fixture(scope="session")
def operator_view(api):
    """The operator, for its `leader`, `logs` and `metrics` only. To disturb it, ask for `operator`."""
    return Operator(api)


@pytest.fixture
def operator(api):
    """The operator, leading before the test and restored after it. Marks the test disruptive."""
    operator = Operator(api)
    operator.wait_for_leader()
    yield operator
    operator.start()


@pytest.fixture
def restart_apiserver():
    """Call it to kill the API server; it returns once that serves again. Marks the test disruptive."""
    return Program(sys.executable, "-m", "e2e.cluster", "restart-apiserver")
