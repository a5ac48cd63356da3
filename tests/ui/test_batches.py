"""A JobBatch is one row, which opens onto its entries."""

from playwright.sync_api import expect

from tests.ui.locators import agree, button, expect_phase, row


def test_a_batch_leads_to_its_entries_and_is_cancelled(board, page):
    task = {"worker": "app", "handler": "echo"}
    board.apply("JobBatch", "greetings", task=task, args=[{"say": "hello"}, {"say": "ahoy"}])
    board.apply("JobBatch", "later", task=task | {"delay": "1h"}, args=[{}])
    board.wait("greetings")
    board.show(page)
    expect(row(page, "greetings")).to_contain_text("2 of 2 entries")
    page.get_by_role("link", name="greetings", exact=True).click()
    page.get_by_role("link", name="List them").click()
    page.get_by_role("link", name="greetings-1").click()
    expect_phase(page, "Completed")
    expect(page.locator(".inspector")).to_contain_text("ahoy")
    board.show(page, "jobbatch/later")
    button(page, "Cancel").click()
    agree(page, "Cancel the JobBatch")
    expect_phase(page, "Cancelled")
    expect(page.locator(".inspector")).to_contain_text("1 of 1 entry, 1 cancelled")
