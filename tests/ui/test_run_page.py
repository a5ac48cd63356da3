"""A run's page shows what needs a person, at any depth, and lets them do it."""

import re
from datetime import timedelta

import pytest
from playwright.sync_api import expect

from tests.ui.locators import agree, button, dialog, expect_phase, node, region, row
from tests.ui.steps import API, gate, step


def test_a_held_sub_flow_is_seen_in_the_list_and_retried_from_its_caller(board, page, tmp_path):
    steps = [step("read", "needs_file", args={"path": str(tmp_path / "it")})]
    board.apply("WorkflowTemplate", "holds", steps=steps, onFailure="Hold")
    board.submit("caller", [{"name": "sub", "workflow": "holds"}])
    board.show(page)
    button(page, "Held 1").click()
    expect(row(page, "caller")).to_contain_text("the sub-flow of sub is Held")
    page.get_by_role("link", name="caller").click()
    expect(page.locator(".title")).to_contain_text("A sub-flow is Held")
    row(region(page, "Waiting"), "the file is missing").get_by_role("link").click()
    expect(button(page.locator(".heading"), "Retry")).to_be_visible()
    page.go_back()
    (tmp_path / "it").touch()
    expect(node(page, "sub")).to_contain_text("its sub-flow is Held")
    button(region(page, "Waiting"), "Retry").click()
    agree(page, "Retry")
    expect_phase(page, "Completed")


def test_the_gates_and_sub_flows_of_items_have_buttons_and_links(board, page):
    board.apply("WorkflowTemplate", "signed", steps=[gate("sign", compensate={"external": True})])
    calls = {"name": "calls", "workflow": "signed", "forEach": {"range": 1}}
    board.submit("items", [gate("gates", forEach={"range": 2}), calls])
    board.show(page, "workflow/items?step=calls")
    expect(region(page, "Details").get_by_role("link", name="calls[0] / sign")).to_be_visible()
    for label in ("gates[1]", "calls[0] / sign", "gates[0]"):
        button(row(region(page, "Waiting"), label), "Approve").click()
        expect(dialog(page)).to_have_accessible_name(f"Approve items / {label}?")
        agree(page, "Approve")
    expect_phase(page, "Completed")
    page.get_by_role("link", name="Those that run or can be undone").click()
    row(page, "calls in items").get_by_role("link").click()
    expect(page.get_by_role("heading", level=1)).to_have_text(re.compile(r"^items / calls"))


def test_a_nested_page_is_titled_by_its_path_and_links_to_each_level(board, page):
    board.apply("WorkflowTemplate", "spawns", steps=[step("spawn", "spawn_gate")])
    board.submit("nest", [{"name": "sub", "workflow": "spawns"}])
    board.show(page, "workflow/nest")
    page.get_by_role("link", name="sub / spawn / ask").click()
    title = page.get_by_role("heading", level=1)
    expect(title.get_by_role("link")).to_have_text(["nest", "sub", "spawn"])
    expect(page).to_have_title("nest / sub / spawn · Backstay")
    title.get_by_role("link", name="sub").click()
    expect(title).to_have_text("nest / sub")


def test_a_gates_computed_timeout_and_the_deadline_are_shown(board, page):
    board.submit(
        "timed", [gate("ask", awaitTimeout="${args.wait}")], args={"wait": "150m30s"}, deadline="310m30s"
    )
    board.show(page, "workflow/timed?step=ask")
    expect(region(page, "Details")).to_contain_text("awaitTimeout=")
    expect(region(page, "Waiting")).to_contain_text("times out in 2h 30m")
    expect(page.locator(".title")).to_contain_text("deadline in 5h 10m")


def test_a_failed_item_is_listed_at_once_and_keeps_its_run_from_looking_green(board, page):
    run = board.submit("mixed", [gate("each", forEach={"range": 2, "maxFailures": 1})])
    board.show(page, "workflow/mixed?step=each")
    button(row(region(page, "Details"), "each[1]"), "Reject").click()
    page.get_by_label("Reason").fill("not this one")
    agree(page, "Reject")
    expect(page.locator(".failure").filter(has_text="Item 1")).to_contain_text("not this one")
    button(row(region(page, "Details"), "each[0]"), "Approve").click()
    agree(page, "Approve")
    assert board.wait(run).completed
    expect(node(page, "each")).to_have_class(re.compile("tone-wait"))
    expect(page.locator(".title")).to_contain_text("1 item failed")
    page.get_by_role("link", name="Runs").first.click()
    expect(row(page, "mixed")).to_contain_text("2 of 2 items, 1 failed")
    page.go_back()
    button(page, "Retry").click()
    agree(page, "Retry")
    expect(region(page, "Waiting")).to_contain_text("each[1]")


def test_every_undo_is_listed_in_the_order_that_it_ran_and_an_external_one_is_answered(board, page):
    by_hand = step("f", "echo", "a", compensate={"external": True})
    chain = [step(name, "echo", before, undo="echo") for before, name in zip("abcd", "bcde", strict=True)]
    board.submit(
        "undone", [step("a", undo="echo"), *chain, by_hand, gate("ask", "e", "f", awaitTimeout="1ms")]
    )
    board.show(page, "workflow/undone")
    expect(region(page, "Undo")).to_contain_text("4 of 6 steps undone")
    button(row(region(page, "Waiting"), "undo of f"), "Confirm").click()
    agree(page, "Confirm")
    expect_phase(page, "Compensated")
    steps = board.wait("undone").steps
    listed = region(page, "Undo").get_by_role("button").all_inner_texts()
    began = [steps[name].compensation.started_at for name in listed]
    assert sorted(listed) == [*"abcdef"] and began == sorted(began)
    node(page, "ask").click()
    expect(page.locator(".failure small")).to_have_text(re.compile("^Await timeout"))


def test_a_completed_run_is_undone_and_a_sub_flows_failed_undo_is_marked_undone(board, page):
    board.apply("WorkflowTemplate", "stubborn", steps=[step("build", args={"say": "inner"}, undo="refuse")])
    steps = [
        step("build", args={"say": "outer"}),
        {"name": "deploy", "workflow": "stubborn", "deps": ["build"]},
    ]
    board.wait(board.submit("returned", steps))
    board.show(page, "workflow/returned?tab=logs")
    headings = page.get_by_role("log").get_by_role("heading")
    expect(headings).to_have_text(["build · attempt 1", "deploy / build · attempt 1"])
    node(page, "build").click()
    expect(page.get_by_role("log")).to_have_text("build · attempt 1echoing outer")
    button(page.locator(".heading"), "Undo").click()
    agree(page, "Undo the run")
    expect_phase(page, "CompensationFailed")
    button(region(page, "Undo"), "deploy").click()
    region(page, "Details").get_by_role("link", name="subflow").click()
    button(region(page, "Undo"), "build").click()
    button(page, "Mark undone").click()
    agree(page, "Mark undone")
    page.get_by_role("link", name="returned", exact=True).click()
    expect_phase(page, "Compensated")


@pytest.mark.parametrize("fan_out", [{}, {"forEach": {"items": [1]}}], ids=["step", "item"])
def test_an_external_undo_in_a_sub_flow_is_answered_on_the_outer_run(board, page, fan_out):
    board.apply("WorkflowTemplate", "manual", steps=[step("post", compensate={"external": True})])
    steps = [{"name": "sub", "workflow": "manual", **fan_out}, gate("ask", "sub")]
    board.submit(name := f"undone-below-{len(fan_out)}", steps)
    board.show(page, f"workflow/{name}")
    button(row(region(page, "Waiting"), "ask"), "Reject").click()
    agree(page, "Reject")
    button(row(region(page, "Waiting"), "undo of post"), "Confirm").click()
    agree(page, "Confirm")
    expect_phase(page, "Compensated")


def test_the_question_for_a_gate_names_the_keys_of_its_answer(board, page):
    board.submit("ticketed", [gate("ask", answer={"ticket": {"type": "string", "required": True}})])
    board.show(page, "workflow/ticketed")
    button(row(region(page, "Waiting"), "ask"), "Approve").click()
    page.get_by_label(re.compile(r"its answer takes ticket \(.*required")).fill('{"ticket": "T-1"}')
    agree(page, "Approve")
    expect_phase(page, "Completed")


def test_the_wait_for_an_undo_by_hand_is_not_time_that_it_took(board):
    run = board.submit("by-hand", [step("a", undo="refuse"), step("bad", "refuse", "a")])
    failed = board.wait(run).steps["a"].compensation
    board.call(board.client.complete(run, step="a", undo=True))
    done = board.wait(run).steps["a"].compensation
    assert (done.phase, done.started_at, done.finished_at) == (
        "Completed",
        failed.started_at,
        failed.finished_at,
    )


def test_time_spent_dead_is_left_out_of_took_and_of_the_timeline(board, page, tmp_path, monkeypatch):
    steps = [step("first"), step("read", "needs_file", "first", args={"path": str(tmp_path / "it")})]
    run = board.submit("revived", steps, onFailure="Continue")
    board.wait(run)
    (tmp_path / "it").touch()
    clock = board.client.connection.clock
    monkeypatch.setattr(clock, "now", lambda now=clock.now: now() + timedelta(minutes=5))
    board.call(board.client.retry(run))
    report = board.wait(run)
    assert report.finished_at - report.started_at > timedelta(minutes=5)
    board.show(page, "workflow/revived?view=timeline&step=read")
    expect(page.locator(".title")).to_contain_text(re.compile(r"took [\d.]+m?s$"))
    expect(region(page, "Details")).to_contain_text(re.compile(r"Took[\d.]+m?s"))
    expect(page.locator(".axis small").last).to_have_text(re.compile(r"^[\d.]+m?s$"))
    expect(node(page, "read").locator(".bar")).to_have_count(2)


def test_progress_is_shown_and_a_live_log_stays_still_for_a_reader_who_has_scrolled_up(board, page, tmp_path):
    board.submit("chatty", [step("talk", "chatter", args={"path": str(tmp_path / "go")})])
    board.show(page, "workflow/chatty?step=talk&tab=logs")
    for place in (node(page, "talk"), region(page, "Progress")):
        expect(place).to_contain_text("1 of 2 · half way")
    expect(page.get_by_text("early 999")).to_be_in_viewport()
    page.get_by_text("early 500").scroll_into_view_if_needed()
    page.evaluate("new Promise(requestAnimationFrame)")
    (tmp_path / "go").touch()
    expect(button(page, "Show new lines")).to_be_visible()
    expect(page.get_by_text("early 500")).to_be_in_viewport()
    button(page, "Show new lines").click()
    expect(page.get_by_text("late 999")).to_be_in_viewport()


def test_an_artifact_is_listed_and_downloaded_unless_it_is_damaged(board, page, monkeypatch):
    board.submit("files", [step("write", "write_report", artifacts={"put": ["report"]})])
    board.show(page, "workflow/files?step=write&tab=artifacts")
    expect(row(page, "write/report")).to_contain_text("2 KiB")
    with page.expect_download() as download:
        button(page, "write/report").click()
    assert download.value.path().read_text() == "x" * 2048

    async def damaged(_):
        for chunk in (b"y", b"z"):
            yield chunk

    monkeypatch.setattr(board.client.connection.files, "read", damaged)
    button(page, "write/report").click()
    expect(page.get_by_role("status")).to_contain_text("could not be read whole")


def test_a_name_that_never_existed_is_not_called_deleted(board, page):
    board.show(page, "workflow/never")
    expect(page.get_by_role("alert")).to_contain_text("there is no Workflow 'never'")


def test_an_http_step_shows_its_request_and_no_credential(board, page):
    headers = {"Authorization": {"secretKeyRef": {"name": "api", "key": "token"}}}
    http = {"url": "http://user:hunter2@127.0.0.1/orders?key=hunter2", "body": {}, "headers": headers}
    board.submit("calls-out", [gate("ask"), {"name": "post", "deps": ["ask"], "http": http}])
    board.show(page, "workflow/calls-out?step=post")
    expect(region(page, "Details")).to_contain_text("RunsPOST http://127.0.0.1/ordersAfter")


def test_on_a_phone_show_the_step_scrolls_to_it(board, page):
    board.wait(board.submit("phoned", [step("ship", "refuse", args={"say": "no courier"})]))
    desktop = page.viewport_size
    page.set_viewport_size({"width": 390, "height": 700})
    board.show(page, "workflow/phoned")
    button(page, "Show the step").click()
    expect(region(page, "Details").get_by_role("heading", name="ship")).to_be_in_viewport()
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    page.set_viewport_size(desktop)


def test_a_cached_step_is_not_counted_as_left_undone(board, page):
    cached = step("build", undo="echo", cache={"key": "once"})
    board.wait(board.submit("fills-cache", [cached]))
    board.wait(board.submit("uses-cache", [cached, step("bad", "refuse", "build", undo="echo")]))
    board.show(page, "workflow/uses-cache")
    expect(region(page, "Undo")).to_contain_text("1 of 1 step undone")


def test_a_pause_and_a_failed_reminder_are_put_in_plain_words(board, page):
    reminding = gate("ask", worker="app", remind={"every": "1s", "handler": "refuse"})
    run = board.submit("reminded", [reminding, {"name": "pause", "delay": "1h"}])
    board.show(page, "workflow/reminded")
    expect(region(page, "Waiting")).to_contain_text(re.compile(r"its reminder failed at [A-Z][a-z]{2}\b"))
    expect(region(page, "Waiting")).not_to_contain_text("next attempt")
    board.call(board.client.cancel(run))


def test_a_log_has_its_colours(board, page):
    board.submit("colours", [{"name": "say", "command": ["printf", r"plain \033[31m\033[K<b>red\033[0m\n"]}])
    board.show(page, "workflow/colours?step=say&tab=logs")
    expect(page.locator(".line")).to_have_text("plain <b>red")
    expect(page.get_by_text("<b>red", exact=True)).to_have_css("color", "rgb(192, 38, 45)")


def test_a_title_and_a_description_are_drawn_and_cannot_run_anything(board, page):
    unsafe = "<img src=x onerror=alert(1)> [x](javascript:alert(1)) 0 * * * *"
    text = f"Run `make *all*`.\nSee [the runbook](https://example.com/(a)) or https://example.com/b. {unsafe}"
    notes = {"backstay.dev/title": "Nightly **billing**", "backstay.dev/description": text}
    body = {"kind": "Workflow", "metadata": {"name": "noted", "annotations": notes}}
    board.call(board.client.submit(API | body | {"spec": {"steps": [gate("go")]}}))
    board.show(page)
    expect(row(page, "noted").locator("strong")).to_have_text("billing")
    page.get_by_role("link", name="noted").click()
    expect(page.locator(".run-title")).to_have_text("Nightly billing")
    shown = page.locator(".run-description")
    expect(shown.locator("*")).to_have_text(["make *all*", "the runbook", "https://example.com/b"])
    expect(shown.get_by_role("link").first).to_have_attribute("href", "https://example.com/(a)")
    expect(shown).to_contain_text(unsafe)
