"""What a person does on the page, and sees there."""

from contextlib import contextmanager

import pytest
from playwright.sync_api import expect

PHONE = {"viewport": {"width": 360, "height": 740}, "has_touch": True, "is_mobile": True}


def showing(page):
    return int(page.locator("#question").get_attribute("data-id"))


@contextmanager
def next_question(page):
    before = showing(page)
    yield
    page.wait_for_selector(
        f'#question[aria-busy="false"]:not([data-id="{before}"])', state="attached"
    )


def press(page, key):
    with next_question(page):
        page.keyboard.press(key)


def reload(page):
    page.reload()
    expect(page.locator("#question")).to_have_attribute("aria-busy", "false")


def settings(page, where="article"):
    """What a person reads in each table, from left to right."""
    read = """tables => tables.map(table => Object.fromEntries(
        [...table.rows].map(row => [row.cells[0].textContent, +row.cells[1].textContent])))"""
    return page.locator(f"{where} table").evaluate_all(read)


def winner(observation):
    return pytest.approx(observation.points["ab".index(observation.result)], abs=0.006)


def paste(box, text):
    box.evaluate(
        """(box, text) => {
            const clipboardData = new DataTransfer();
            clipboardData.setData("text/plain", text);
            box.dispatchEvent(new ClipboardEvent("paste", {clipboardData, bubbles: true}));
        }""",
        text,
    )


def button(page, name):
    return page.get_by_role("button", name=name)


def box(page, name):
    return page.get_by_role("textbox", name=name, exact=True)
