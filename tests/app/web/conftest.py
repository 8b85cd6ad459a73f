from contextlib import ExitStack

import httpx
import pytest
from playwright.sync_api import expect, sync_playwright

import kpm
from examples.benchmarks.page_latency import CHROMIUM, HASTE
from kpm.app.web.invitation import for_host
from kpm.app.web.server import serving
from kpm.app.web.views import Views

KEY = "the-hosts"


@pytest.fixture
def study(tmp_path):
    space = {"sugar": (0, 30), "heat": (80, 96)}
    return kpm.Study(space, kpm.Duel(), goal="best", seed=0, storage=tmp_path / "tea.db")


class Servers(ExitStack):
    """Call it to serve a study and get the link. `close` stops what it has started."""

    def __call__(self, study, context=None, host="127.0.0.1", port=0, token=None, **shown):
        views = Views(study, **shown)
        return self.enter_context(serving(study, views, context, host, port, token, KEY))


@pytest.fixture
def serve():
    with Servers() as servers:
        yield servers


@pytest.fixture
def no_favourite(monkeypatch):
    """Finding it after each answer is most of the work, and many tests never look at it."""
    monkeypatch.setattr(Views, "favourite", lambda views, context: None)


@pytest.fixture
def client():
    with httpx.Client(timeout=60, trust_env=False, verify=False) as client:
        yield client


@pytest.fixture(scope="module")
def window():
    """Windows are slow to open, so tests share one."""
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=["--disable-gpu"])
        context = browser.new_context(reduced_motion="reduce")
        context.add_init_script(HASTE)
        yield context.new_page()


@pytest.fixture
def visit(window):
    """Opens a link: in this `page`, or on the device described. No script may fail.

    Without a `key` it is a guest's visit, which stops at the question for a name.
    """
    errors = []

    def visit(link, page=window, key=KEY, **device):
        if device:
            page = window.context.browser.new_page(**device)
            page.add_init_script(HASTE)
        page.set_default_timeout(60_000)
        page.on("pageerror", lambda error: errors.append(error))
        page.goto(for_host(link, key))
        if key:
            expect(page.locator("#question")).to_have_attribute("aria-busy", "false")
        return page

    yield visit
    window.unroute_all(behavior="ignoreErrors")
    for page in [page for context in window.context.browser.contexts for page in context.pages]:
        if page is not window:
            page.close()
    window.goto("about:blank")  # each test has a port of its own, and so its own storage
    assert not errors
