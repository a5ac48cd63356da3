"""The dashboard in Chromium, on the real engine."""

import re
from itertools import combinations

from playwright.sync_api import expect

from backstay import AsyncClient
from backstay.client.connection import Connection
from backstay.clock import SystemClock
from backstay.local.store import MemoryStore
from tests.ui.harness import Dashboard, tab
from tests.ui.locators import agree, button, expect_phase, node, region
from tests.ui.steps import API, gate, step


def test_a_saga_is_approved_fails_and_is_undone_before_the_users_eyes(board, page):
    steps = [
        step("reserve", args={"say": "held"}, undo="echo"),
        gate("approve", "reserve"),
        step("ship", "refuse", "approve", args={"say": "no courier"}),
    ]
    board.show(page)
    board.submit("saga", steps)
    page.get_by_role("link", name="saga", exact=True).click()
    button(region(page, "Waiting"), "Approve").click()
    page.get_by_label("Output, as JSON").fill("{oops")
    button(page.get_by_role("dialog"), "Approve").click()
    expect(page.get_by_role("dialog").get_by_role("alert")).to_contain_text("output")
    page.get_by_label("Output, as JSON").fill('{"id": 12345678901234567890123, "rate": 1.10}')
    agree(page, "Approve")

    expect_phase(page, "Compensated")
    expect(page.locator("main > .alert")).to_contain_text("no courier")
    expect(region(page, "Undo")).to_contain_text("reserveUndone")
    expect(button(page, "reserve: Undone")).to_be_visible()
    node(page, "approve").click()
    expect(region(page, "Details")).to_contain_text(
        re.compile(r'"id": 12345678901234567890123,\s+"rate": 1\.10')
    )
    node(page, "reserve").click()
    button(page, "Logs").click()
    expect(page.get_by_role("log")).to_contain_text(re.compile("echoing held.*undo of reserve"))
    button(page, "Timeline").click()
    expect(node(page, "reserve").locator(".bar")).to_have_count(2)


def test_a_held_run_is_retried_then_suspended_then_cancelled(board, page, tmp_path):
    steps = [
        step("read", "needs_file", args={"path": str(tmp_path / "it")}, undo="echo"),
        gate("ask", "read"),
    ]
    board.submit("held", steps, onFailure="Hold")
    board.show(page, "workflow/held")
    expect_phase(page, "Held")
    (tmp_path / "it").touch()
    button(page, "Retry").click()
    agree(page, "Retry")
    expect(region(page, "Waiting")).to_contain_text("ask")
    button(page, "Suspend").click()
    agree(page, "Suspend")
    expect(button(page, "Resume")).to_be_visible()
    button(page, "Cancel").click()
    agree(page, "Cancel the run")
    expect_phase(page, "Compensated")


def test_a_failed_undo_is_shown_with_what_it_blocks_and_is_marked_undone(board, page):
    failing = {"handler": "refuse", "args": {"say": "the bank is shut"}}
    steps = [step("reserve", undo="echo"), step("charge", "refuse", "reserve", compensate=failing)]
    board.submit("stuck", steps)
    board.show(page, "workflow/stuck")
    expect_phase(page, "CompensationFailed")
    expect(region(page, "Undo")).to_contain_text(
        re.compile("Undo failed: .*the bank is shut.*reserveNot undone")
    )
    button(region(page, "Undo"), "charge").click()
    button(page, "Mark undone").click()
    agree(page, "Mark undone")
    expect_phase(page, "Compensated")


def test_a_gate_in_a_sub_flow_is_found_and_rejected_from_the_outer_run(board, page):
    board.apply("WorkflowTemplate", "inner", steps=[gate("sign")])
    board.submit("outer", [{"name": "call", "workflow": "inner"}])
    board.show(page, "workflow/outer")
    expect(region(page, "Waiting")).to_contain_text("call / sign")
    button(page, "Reject").click()
    page.get_by_label("Reason").fill("too dear")
    agree(page, "Reject")
    expect(page.locator("main > .alert")).to_contain_text("too dear")


def test_users_text_stays_text(board, page):
    markup = "<img src=x onerror=alert(1)><u>it</u>"
    steps = [step("10", args={"say": markup}), step("9", "refuse", "10", args={"say": markup})]
    board.wait(board.submit("markup", steps))
    board.show(page, "workflow/markup?step=9")
    for place in (
        page.locator("main > .alert"),
        node(page, "9"),
        page.locator(".failure"),
        page.locator(".json-string"),
    ):
        expect(place).to_contain_text(markup)
    assert node(page, "10").bounding_box()["y"] < node(page, "9").bounding_box()["y"]
    board.show(page, "workflow/markup?step=10&tab=logs")
    expect(page.get_by_role("log")).to_contain_text(markup)
    expect(page.locator("main img, main u")).to_have_count(0)


def test_a_fan_out_shows_its_progress_and_its_failed_items(board, page):
    board.submit("fan", [step("each", "odd_only", forEach={"range": 6, "batchSize": 3, "maxFailures": 3})])
    board.show(page, "workflow/fan?step=each")
    expect(node(page, "each")).to_contain_text("6 of 6 items, 3 failed")
    expect(region(page, "Details")).to_contain_text("4 is even")
    failure = page.locator(".failure").filter(has_text="Item 4")
    failure.get_by_text("Log", exact=True).click()
    expect(failure.get_by_text("looked at 4")).to_be_visible()


def test_the_dead_are_replayed_and_deleted(board, page, tmp_path):
    for name in ("dead-a", "dead-b", "dead-c"):
        board.call(board.client.enqueue("app", "needs_file", {"path": str(tmp_path / "it")}, name=name))
    board.show(page, "dead?search=dead-")
    expect(page.locator("tbody tr")).to_have_count(3)
    (tmp_path / "it").touch()
    page.get_by_label("Select dead-b").check()
    button(page, "Replay 1 selected").click()
    agree(page, "Replay 1 Job")
    assert board.wait("dead-b").phase == "Completed"
    expect(page.locator("tbody tr")).to_have_count(2)
    button(page, "Delete all").click()
    agree(page, "Delete 2 Jobs")
    expect(page.get_by_text("Nothing matches")).to_be_visible()


def test_a_suspended_queue_is_named_as_the_hold_up_and_is_resumed(board, page):
    board.call(board.client.queues.suspend("mail"))
    job = board.call(board.client.enqueue("app", "echo", queue="mail"))
    board.show(page, f"job/{job.name}")
    expect(page.locator("main > .alert")).to_contain_text("Queue suspended")
    page.get_by_role("link", name="Queues").click()
    row = page.get_by_role("row").filter(has_text="mail")
    button(row, "Scale").click()
    page.get_by_label("Concurrency").fill("7")
    agree(page, "Scale")
    expect(row).to_contain_text("0 of 7 slots")
    button(row, "Resume").click()
    agree(page, "Resume")
    assert board.wait(job).phase == "Completed"


def test_a_schedule_is_listed_triggered_and_suspended(board, page):
    board.apply("Schedule", "leap", cron="0 3 29 2 *", timeZone="Asia/Tokyo", job={"external": True})
    board.show(page, "schedules")
    row = page.get_by_role("row").filter(has_text="leap")
    expect(row).to_contain_text(re.compile(r"Asia/Tokyo\w+,? 29 Feb( \d+)?, 03:00in \d"))
    button(row, "Run now").click()
    agree(page, "Run now")
    expect(row).to_contain_text("Awaiting")
    button(row, "Suspend").click()
    agree(page, "Suspend")
    expect(button(row, "Resume")).to_be_visible()


def test_a_gate_is_reached_and_approved_by_keyboard_alone(board, page):
    board.submit("typed", [step("first"), gate("second", "first")])
    board.show(page, "queues")
    page.keyboard.type("gr")
    expect(page.get_by_role("heading", name="Runs")).to_be_visible()
    page.keyboard.type("/typed")
    expect(page.locator("tbody")).to_have_text(re.compile("^typed"))
    for key in ("Escape", "j", "Enter"):
        page.keyboard.press(key)
    expect(node(page, "second")).to_have_accessible_name(re.compile("Awaiting"))
    page.keyboard.press("j")
    page.keyboard.press("ArrowDown")
    expect(node(page, "second")).to_be_focused()
    approve = button(region(page, "Details"), "Approve")
    expect(approve).to_be_visible()
    for _ in range(10):
        if not approve.and_(page.locator(":focus")).count():
            page.keyboard.press("Tab")
    for key in ("Enter", "Tab", "Tab", "Enter"):
        page.keyboard.press(key)
    expect_phase(page, "Completed")


def test_the_theme_follows_the_system_until_it_is_switched(board, browser):
    with tab(browser, color_scheme="dark") as page:
        board.show(page)
        expect(page.locator("body")).to_have_css("background-color", "rgb(14, 17, 22)")
        button(page, "Switch between light and dark").click()
        page.reload()
        expect(page.locator("body")).to_have_css("background-color", "rgb(245, 246, 248)")


def test_the_page_says_when_it_lacks_the_token_and_when_the_server_has_gone(page):
    with Dashboard(AsyncClient(Connection(MemoryStore(SystemClock()), None, "default"))) as brief:
        page.goto(brief.origin)
        expect(page.get_by_role("alert")).to_contain_text("holds the token")
        page.goto(brief.url)
        expect(page.get_by_text("No runs yet")).to_be_visible()
        assert brief.token not in page.url
    expect(page.get_by_role("alert")).to_contain_text("has stopped")


def test_no_steps_overlap_and_each_is_below_its_deps(board, page):
    steps = [
        {"name": f"s{n}", "deps": [f"s{dep}" for dep in {n // 9, n // 3, n % 7} if dep < n]}
        for n in range(80)
    ]
    board.show(page)
    script = """async (steps) => (await import("/static/js/layout.js")).layout(steps, false)
        .nodes.map(({name, x, y}) => [name, [x, y]])"""
    places = dict(page.evaluate(script, steps))
    assert all(places[dep][1] < places[each["name"]][1] for each in steps for dep in each["deps"])
    assert all(abs(a[0] - b[0]) >= 208 or abs(a[1] - b[1]) >= 54 for a, b in combinations(places.values(), 2))


def test_one_of_ten_thousand_jobs_and_one_of_a_thousand_steps_can_be_found(page):
    store = MemoryStore(SystemClock())

    async def fill():
        for n in range(10_000):
            metadata = {"namespace": "default", "name": f"job-{n}"}
            await store.create({**API, "kind": "Job", "metadata": metadata, "spec": {"command": ["true"]}})

    with Dashboard(AsyncClient(Connection(store, None, "default"))) as large:
        large.call(fill())
        large.submit("wide", [gate("s0"), *(gate(f"s{n}", f"s{n // 10}") for n in range(1, 1000))])
        large.show(page)
        expect(page.get_by_text("Page 1 of 201")).to_be_visible()
        page.get_by_label("Search names").fill("job-7777")
        expect(page.locator("tbody tr")).to_have_count(1)
        large.show(page, "workflow/wide")
        expect(page.locator("[data-step]")).to_have_count(1000)
        page.locator("[name=search]").fill("s987")
        expect(page.locator("form small")).to_have_text("1 found")
        page.keyboard.press("Enter")
        expect(node(page, "s987")).to_be_in_viewport()
        expect(node(page, "s987")).to_contain_text("waits for s98")
