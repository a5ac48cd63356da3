"""`backstay ui` on a cluster, in Chromium."""

import os
import subprocess
import sys
from contextlib import ExitStack
from urllib.parse import urlsplit

import pytest
import yaml
from playwright.sync_api import expect

from e2e.cluster.host import KUBECONFIG
from e2e.harness.api import path
from e2e.harness.relay import Relay
from e2e.harness.stage import resource
from tests.ui.harness import chromium, tab
from tests.ui.locators import agree, button, dialog, expect_phase, region
from tests.ui.steps import gate

POD_MS = 120_000


@pytest.fixture(scope="module")
def page():
    with chromium() as browser, tab(browser) as page:
        yield page


@pytest.fixture
def kubeconfig():
    return yaml.safe_load(KUBECONFIG.read_text())


@pytest.fixture
def open_run(api, namespace, page, kubeconfig, tmp_path):
    """Starts the command with `kubeconfig` as the test has left it, and opens a new run of these steps."""

    def open_run(*steps):
        (file := tmp_path / "kubeconfig").write_text(yaml.safe_dump(kubeconfig))
        command = [sys.executable, "-m", "backstay", "ui", "-n", namespace]
        environment = os.environ | {"KUBECONFIG": str(file)}
        ui = stack.enter_context(
            subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True)
        )
        stack.callback(ui.terminate)
        api.create(path("workflows", namespace), resource("Workflow", "order", steps=steps))
        page.goto(ui.stdout.readline().strip())
        page.get_by_role("link", name="order").click()

    with ExitStack() as stack:
        yield open_run


def test_a_pods_log_is_followed_and_its_run_is_rejected_and_seen_undone(open_run, page):
    reserve = {
        "name": "reserve",
        "image": os.environ["BACKSTAY_SHELL_IMAGE"],
        "command": ["sh", "-c", """echo took the hold; echo '{"hold": 7}' > "$BACKSTAY_OUTPUT" """],
        "compensate": {"command": ["echo", "released the hold"]},
    }
    open_run(reserve, gate("approve", "reserve"))
    button(page, "Logs").click()
    expect(page.get_by_role("log")).to_contain_text("took the hold", timeout=POD_MS)
    button(page, "Reject").click()
    agree(page, "Reject")
    button(page, "reserve: Undone").click(timeout=POD_MS)
    expect(page.get_by_role("log")).to_contain_text("released the hold")
    button(page, "Details").click()
    expect(region(page, "Details")).to_contain_text('"hold": 7')


def test_a_viewer_sees_the_run_and_is_told_why_an_action_is_refused(
    api, namespace, kubeconfig, open_run, page
):
    binding = {
        "metadata": {"name": "viewer"},
        "roleRef": {"kind": "ClusterRole", "name": "view"},
        "subjects": [{"kind": "User", "name": "viewer"}],
    }
    api.create(path("rolebindings", namespace), binding)
    kubeconfig["users"][0]["user"]["as"] = "viewer"
    open_run(gate("approve"))
    button(page, "Approve").click()
    button(dialog(page), "Approve").click()
    expect(dialog(page).get_by_role("alert")).to_contain_text('User "viewer" cannot patch')
    button(dialog(page), "Back").click()
    expect(region(page, "Waiting")).to_contain_text("approve")


def test_an_action_rides_out_an_outage_that_begins_under_it_and_none_starts_in_one(
    kubeconfig, open_run, page
):
    cluster = kubeconfig["clusters"][0]["cluster"]
    server = urlsplit(cluster["server"])
    with Relay(server.hostname, server.port) as relay:
        cluster.setdefault("tls-server-name", server.hostname)
        cluster["server"] = f"https://127.0.0.1:{relay.port}"
        open_run(gate("approve"))
        banner = page.locator(".banner")
        button(page, "Approve").click()

        relay.cut()
        button(dialog(page), "Approve").click()
        expect(dialog(page).get_by_role("alert")).to_contain_text("does not answer. Nothing was changed")
        # It is drawn a frame after the dialog, and must not be taken for that of the next outage.
        expect(banner).to_contain_text("The cluster does not answer")
        relay.restore()
        expect(banner).to_have_count(0)

        page.route("**/api/actions/*", lambda route: (relay.cut(), route.continue_()), times=1)
        button(dialog(page), "Approve").click()
        expect(banner).to_contain_text("The cluster does not answer")
        expect(dialog(page)).to_contain_text("Waiting for an answer")
        relay.restore()
        expect(page.locator("dialog")).to_have_count(0)
        expect_phase(page, "Completed")
        expect(banner).to_have_count(0)
