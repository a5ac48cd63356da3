"""The dashboard on a cluster, in Chromium."""

import os

from playwright.sync_api import expect

from backstay import AsyncClient
from tests.ui.harness import Dashboard, chromium, tab


def test_a_run_is_found_rejected_and_seen_undone(namespace):
    reserve = {
        "name": "reserve",
        "image": os.environ["BACKSTAY_SHELL_IMAGE"],
        "command": ["sh", "-c", """echo '{"hold": 7}' > "$BACKSTAY_OUTPUT" """],
        "compensate": {"command": ["echo", "released the hold"]},
    }
    with chromium() as browser, Dashboard(AsyncClient(namespace=namespace)) as board, tab(browser) as page:
        board.show(page)
        expect(page.get_by_text("No runs yet")).to_be_visible()
        board.submit("order", [reserve, {"name": "approve", "deps": ["reserve"], "external": True}])
        page.get_by_role("link", name="order").click()
        page.get_by_role("button", name="Reject").click(timeout=120_000)
        page.get_by_role("dialog").get_by_role("button", name="Reject").click()
        page.get_by_role("button", name="reserve: Undone").click(timeout=120_000)
        expect(page.get_by_role("region", name="Details")).to_contain_text('"hold": 7')
        page.get_by_role("button", name="Logs").click()
        expect(page.get_by_role("log")).to_contain_text("released the hold")
