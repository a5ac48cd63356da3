"""Tables say what is so, and an action does what its dialog said, now or never."""

import re
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect

from backstay import AsyncClient
from backstay.api import kinds
from backstay.client.connection import Connection
from backstay.clock import SystemClock
from backstay.local.store import MemoryStore
from backstay.ports import Refused
from backstay.ui import tables
from tests.ui.harness import Dashboard
from tests.ui.locators import agree, button, dialog, expect_phase, node, region, row
from tests.ui.steps import API, gate, step


@pytest.fixture(scope="module")
def shared_idle():
    """A dashboard with no operator, whose objects a test writes itself."""
    with Dashboard(AsyncClient(Connection(MemoryStore(SystemClock()), None, "default"))) as idle:
        yield idle


@pytest.fixture
def idle(shared_idle):
    yield shared_idle
    for each in shared_idle.call(shared_idle.client.list()):
        shared_idle.call(shared_idle.client.delete(each.name))


def add(board, names, phase="Discarded", kind="Job"):
    async def write(store):
        for name in names:
            metadata = {"namespace": "default", "name": name}
            body = await store.create({**API, "kind": kind, "metadata": metadata, "spec": {}})
            await store.write_status(body, {"phase": phase, "finishedAt": "2020-01-01T00:00:00Z"})

    board.call(write(board.client.connection.store))


def dead(board):
    return {job.name for job in board.call(board.client.dead.list())}


@contextmanager
def suspended(board):
    """As under Ctrl-Z, its socket takes requests and nothing reads them."""
    stopped, resumed = threading.Event(), threading.Event()

    async def block():
        stopped.set()
        resumed.wait()

    with ThreadPoolExecutor() as threads:
        threads.submit(board.call, block())
        stopped.wait()
        try:
            yield
        finally:
            resumed.set()


def test_delete_all_takes_only_the_jobs_that_the_dialog_listed(idle, page):
    add(idle, "abcde")
    idle.show(page, "dead")
    button(page, "Delete all").click()
    expect(dialog(page)).to_contain_text("e, d, c, b, a")
    idle.call(idle.client.dead.delete(*"abc"))
    add(idle, "axy")
    agree(page, "Delete 5 Jobs")
    expect(page.get_by_role("status")).to_contain_text("Deleted 2 Jobs. 3 had left the dead set")
    assert dead(idle) == {*"axy"}


def test_only_delete_all_waits_for_a_listing_and_says_so(idle, page):
    add(idle, "ab")
    idle.show(page, "dead")
    held = []
    page.route(re.compile(r"/api/dead(\?|$)"), lambda route: held.append(route), times=1)
    page.get_by_label("Select a", exact=True).check()
    button(page, "Delete 1 selected").click()
    agree(page, "Delete 1 Job")
    button(page, "Delete all").click()
    expect(page.get_by_text("Listing the Jobs")).to_be_visible()
    expect(button(page, "Delete all")).to_be_disabled()
    [listing] = held
    listing.continue_()
    agree(page, "Delete 1 Job")
    assert dead(idle) == set()


def test_rows_ticked_on_two_pages_are_all_deleted(idle, page):
    add(idle, [f"job-{n:02}" for n in range(60)])
    idle.show(page, "dead")
    page.get_by_label("Select job-59").check()
    button(page, "Next").click()
    expect(page.get_by_label("Select job-00")).to_be_visible()
    expect(button(page, "Delete 1 selected")).to_be_visible()
    page.get_by_label("Select job-00").check()
    button(page, "Delete 2 selected").click()
    agree(page, "Delete 2 Jobs")
    assert dead(idle) == {f"job-{n:02}" for n in range(1, 59)}


def test_a_suspended_command_gets_a_banner_that_stays_in_view_and_no_late_action(idle, page):
    add(idle, [f"job-{n}" for n in range(50)])
    idle.show(page, "dead")
    button(page, "Delete all").click()
    expect(dialog(page)).to_be_visible()
    with suspended(idle):
        button(dialog(page), "Delete 50 Jobs").click()
        expect(dialog(page).get_by_role("alert")).to_contain_text("does not answer. Nothing was changed")
        button(dialog(page), "Back").click()
        page.locator("tbody tr").last.scroll_into_view_if_needed()
        expect(page.get_by_role("alert").filter(has_text="out of date")).to_be_in_viewport()
    assert len(dead(idle)) == 50


def test_failed_includes_discarded_and_chips_combine(idle, page):
    add(idle, ["job"])
    for phase in ("Failed", "Held", "Completed"):
        add(idle, [phase.lower()], phase, "Workflow")
    idle.show(page)
    button(page, "Failed 2").click()
    expect(page.locator("td.name a")).to_have_text(["failed", "job"])
    button(page, "Held 1").click()
    expect(page.locator("td.name a")).to_have_text(["held", "failed", "job"])


def test_next_shows_the_top_of_the_page_and_back_keeps_the_place(idle, page):
    add(idle, [f"job-{n:02}" for n in range(100)])
    idle.show(page)
    button(page, "Next").click()
    expect(page.get_by_role("link", name="job-49")).to_be_in_viewport()
    page.get_by_role("link", name="job-03").click()
    expect_phase(page, "Discarded")
    page.go_back()
    expect(page.get_by_role("link", name="job-03")).to_be_in_viewport()


def test_replay_all_takes_only_the_jobs_that_the_dialog_listed(board, page):
    def die(name):
        board.wait(board.call(board.client.enqueue("app", "refuse", name=name)))

    die("again-gone")
    die("again-listed")
    board.show(page, "dead?search=again-")
    button(page, "Replay all").click()
    expect(dialog(page)).to_be_visible()
    board.call(board.client.dead.delete("again-gone"))
    die("again-new")
    agree(page, "Replay 2 Jobs")
    expect(page.get_by_role("status")).to_contain_text("Replayed 1 Job. 1 had left")
    assert [board.wait(name).attempts for name in ("again-listed", "again-new")] == [2, 1]


def test_a_dialog_names_its_run_and_closes_on_navigation(board, page):
    for name in ("left", "right"):
        board.submit(name, [gate("ask")])
    board.show(page, "workflow/left")
    page.goto(f"{board.origin}/#/workflow/right")
    expect(page.get_by_role("heading", level=1)).to_have_text("right")
    button(region(page, "Waiting"), "Approve").click()
    expect(dialog(page)).to_have_accessible_name("Approve right / ask?")
    page.go_back()
    expect(page.get_by_role("heading", level=1)).to_have_text("left")
    expect(page.locator("dialog")).to_have_count(0)


def test_cancelling_what_has_completed_meanwhile_is_refused(board, page):
    run = board.submit("quick", [gate("ask")])
    board.show(page, "workflow/quick?step=ask")
    expect(button(page, "Approve")).to_be_visible()
    button(page, "Cancel").click()
    board.call(board.client.complete(run, step="ask"))
    expect_phase(page, "Completed")
    button(dialog(page), "Cancel the run").click()
    expect(dialog(page).get_by_role("alert")).to_contain_text("Completed")


def test_finally_steps_are_ended_only_by_a_button_that_says_so(board, page):
    run = board.submit("twice", [gate("ask")], **{"finally": [gate("tidy")]})
    board.show(page, "workflow/twice")
    expect(button(page, "Approve")).to_be_visible()
    button(page, "Cancel").click()
    board.call(board.client.cancel(run))
    expect(region(page, "Waiting")).to_contain_text("tidy")
    button(dialog(page), "Cancel the run").click()
    expect(dialog(page).get_by_role("alert")).to_contain_text("already being cancelled")
    button(dialog(page), "Back").click()
    button(page, "End finally steps").click()
    agree(page, "End finally steps")
    expect_phase(page, "Cancelled")


def test_a_finally_step_of_a_sub_flow_can_be_ended(board, page):
    board.apply("WorkflowTemplate", "tidying", steps=[step("go")], **{"finally": [gate("tidy")]})
    run = board.submit("tidied-below", [{"name": "call", "workflow": "tidying"}])
    board.show(page, "workflow/tidied-below")
    expect(region(page, "Waiting")).to_contain_text("call / tidy")
    board.call(board.client.cancel(run))
    button(page, "End finally steps").click()
    expect(dialog(page)).to_contain_text("This stops call / tidy,")
    agree(page, "End finally steps")
    expect_phase(page, "Cancelled")


def test_no_undo_is_promised_where_none_would_run(board, page):
    steps = [step("ran", undo="echo"), step("skipped", undo="echo", when="${false}")]
    board.submit("settled", steps, **{"finally": [gate("tidy")]})
    board.show(page, "workflow/settled")
    expect(button(page, "Approve")).to_be_visible()
    expect(region(page, "Undo")).to_contain_text("1 step can be undone")
    button(page, "Cancel").click()
    expect(dialog(page)).to_contain_text("this undoes nothing")


def test_a_range_is_backfilled_in_the_schedules_zone_and_the_rest_dropped(board, page):
    board.apply("Schedule", "daily", cron="@daily", timeZone="Asia/Tokyo", job={"external": True})
    board.show(page, "schedules")

    def backfill(start, end):
        button(row(page, "daily"), "Backfill").click()
        page.get_by_label("From").fill(start)
        page.get_by_label("Up to").fill(end)

    backfill("last week", "2020-01-03")
    button(dialog(page), "Backfill").click()
    expect(dialog(page).get_by_role("alert")).to_contain_text("'last week' is not a time")
    page.get_by_label("From").fill("2020-01-01")
    agree(page, "Backfill")
    expect(page.get_by_role("status")).to_contain_text("Backfilling 3 ticks of daily")
    expect(row(page, "daily")).to_contain_text(re.compile(r"the run for Thu,? 2 Jan 2020, 00:00 is next"))
    expect(button(row(page, "daily"), "Suspend")).to_be_in_viewport(ratio=1)
    button(row(page, "daily"), "Drop triggers").click()
    agree(page, "Drop triggers")
    expect(button(row(page, "daily"), "Drop triggers")).to_have_count(0)
    backfill("2020-01-01", "2020-01-01")
    agree(page, "Backfill")
    expect(page.get_by_role("status")).to_contain_text("daily has no tick to run")
    backfill("2020-01-01", "2020-01-01")
    page.get_by_label("Also the ticks").check()
    agree(page, "Backfill")
    expect(page.get_by_role("status")).to_contain_text("Backfilling 1 tick of daily")


def test_a_role_without_journals_is_told_what_it_does_not_see(idle, page, monkeypatch):
    store = idle.client.connection.store

    def refusing(read):
        def call(kind, *arguments):
            if kind is kinds.JOURNAL:
                raise Refused("Forbidden", "not for you")
            return read(kind, *arguments)

        return call

    for verb in ("get", "watch"):
        monkeypatch.setattr(store, verb, refusing(getattr(store, verb)))
    idle.show(page, "queues")
    expect(page.locator(".banner")).to_contain_text("may not read journals.backstay.dev, so")
    expect(page.locator(".empty")).to_contain_text("No queues that you may see")


def test_a_schedule_that_skips_ticks_shows_its_stuck_run(board, page):
    board.apply("Schedule", "stuck", cron="* * * * * *", job={"external": True})
    board.show(page, "schedules")
    expect(row(page, "stuck")).to_contain_text(
        re.compile(r"Awaiting [2-9]s ago.*the tick of \w+ \d+ \w+, \d\d:")
    )
    board.call(board.client.suspend("schedule/stuck"))


def test_47_hours_are_not_rounded_to_a_day(board, page):
    job = board.call(board.client.enqueue("app", "echo", delay="47h30m"))
    board.show(page, f"job/{job.name}")
    expect(page.locator("main > .alert")).to_contain_text(
        re.compile(r"in 1d 23h · it is due at \w+,? \d+ \w+")
    )


def test_a_workflow_is_listed_under_the_queues_of_its_steps_and_workers(board, page):
    board.apply("Worker", "slow", image="app", app="dashboard_app", queue="bulk")
    board.submit("routed-by-step", [gate("ask", queue="bulk")])
    board.submit("routed-by-worker", [gate("ask", queue="bulk2"), step("go", "echo", "ask", worker="slow")])
    board.submit("routed-nowhere", [gate("ask")])
    board.show(page)
    page.get_by_label("Search names").fill("routed")
    for queue, names in (("bulk", ["routed-by-worker", "routed-by-step"]), ("default", ["routed-nowhere"])):
        page.get_by_label("Queue", exact=True).fill(queue)
        expect(page.locator("td.name a")).to_have_count(len(names))
        assert sorted(page.locator("td.name a").all_inner_texts()) == sorted(names)


def test_a_queue_lists_its_tenants_with_the_longest_backlog_first(board, page):
    board.apply("Queue", "shared", suspend=True, partition={"label": "shop", "concurrency": 2})
    for labels in ({"shop": "1"}, {"shop": "2"}, {"shop": "2"}, {}):
        board.call(board.client.enqueue("app", "echo", queue="shared", labels=labels))
    board.show(page, "queues")
    expect(page.locator("tr.tenant")).to_have_text(
        ["shop=20 of 2 slots2", "no shop0 of 2 slots1", "shop=10 of 2 slots1"]
    )
    board.call(board.client.enqueue_many("app", "echo", [{}] * 60, queue="shared", labels={"shop": "1"}))
    expect(page.locator("tr.tenant").first).to_have_text("shop=10 of 2 slots61")
    board.call(board.client.enqueue("app", "echo", name="of-a-shop", queue="shared", labels={"shop": "acme"}))
    board.show(page, "job/of-a-shop")
    expect(page.locator("dt:text-is('Tenant') + dd")).to_have_text("acme")


def test_each_deleted_run_of_a_name_is_read_from_the_history(board, page, monkeypatch):
    for word in ("first", "second"):
        board.wait(run := board.submit("nightly", [step("say", args={"say": word}, undo="echo")]))
        board.call(board.client.delete(run))
        board.show(page, "workflow/nightly?step=say")
        expect(page.locator(".title")).to_contain_text("Archived")
    monkeypatch.setattr(tables, "PAGE", 1)
    board.show(page, "history?search=nightly")
    button(page, "Older").click()
    expect(button(page, "Older")).to_be_disabled()
    page.get_by_role("link", name="nightly").click()
    node(page, "say").click()
    expect(region(page, "Details")).to_contain_text('"say": "first"')
    expect(page.locator(".heading button")).to_have_count(0)
