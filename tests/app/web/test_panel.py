"""Picks, ranks and named voters on the page."""

from contextlib import closing

import pytest
from playwright.sync_api import expect

import kpm
from kpm.app.web.dispatcher import QueryDispatcher
from kpm.app.web.recorder import Answer, Recorder
from kpm.app.web.views import Views
from kpm.study.internal import Voter
from tests.app.web.browser import PHONE, box, button, next_question, press, reload, settings
from tests.app.web.conftest import KEY
from tests.app.web.tab import Tab

NUMBERS = {"n": kpm.Integer(1, 12)}


def test_a_pick_of_eight_by_key_and_mouse_and_on_a_phone(serve, visit):
    study = kpm.Study(NUMBERS, kpm.Pick(8), seed=0)
    page = visit(serve(study), **PHONE)
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    expect(button(page, "Choose H")).to_be_in_viewport(ratio=1)
    first = settings(page)
    press(page, "8")
    press(page, "u")
    assert settings(page) == first
    press(page, "8")
    second = settings(page)
    with next_question(page):
        page.get_by_role("article", name="Option C").tap()
    for vote, seen, place in zip(study.observations, (first, second), (7, 2), strict=True):
        assert [vote.points[i] for i in vote.shown] == seen
        assert vote.points[vote.result] == seen[place] and vote.voter is None
    expect(page.locator(".ranking li")).to_have_count(10)


def test_a_guest_gives_a_name_ranks_by_touch_and_is_counted_for_the_host(serve, visit, tmp_path):
    file = tmp_path / "a tasting with a rather long name.db"
    study = kpm.Study(NUMBERS, kpm.Rank(4), seed=0, storage=file)
    link = serve(study, budget=300, host="127.0.0.2")  # to the server, both tabs are on its machine
    host, page = visit(link), visit(link, key="", **PHONE)
    assert host.url == link
    for refused in ("Enter", "Escape"):
        box(page, "What is your name?").fill("  ")
        page.keyboard.press(refused)
        expect(box(page, "What is your name?")).to_be_visible()
    box(page, "What is your name?").fill(" <b>Zoë</b> of the second floor ")
    page.keyboard.press("Enter")
    for letter in "BADAC":  # the second tap on A takes it back
        page.get_by_role("article", name=f"Option {letter}").tap()
    button(page, "Undo").tap()
    reload(page)
    expect(page.get_by_role("button", pressed=True)).to_have_text(["B is 1st 2", "D is 2nd 4"])
    assert page.locator("header").bounding_box()["height"] < 60
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    seen = settings(page)
    with next_question(page):
        button(page, "Send ranking").tap()
    expect(button(page, "Send ranking")).to_be_disabled()
    expect(page.locator("#said")).to_have_text("Your ranking is recorded.")
    page.get_by_role("article", name="Option A").tap()
    expect(page.locator("#said")).to_have_text("This ranking is not sent yet.")
    button(page, "Undo").tap()
    expect(page.get_by_role("button", pressed=True)).to_have_count(0)

    page.locator("#who").tap()
    box(page, "What is your name?").fill("Bo")
    page.keyboard.press("Enter")
    expect(button(page, "Undo")).to_be_disabled()
    page.keyboard.press("u")
    expect(host.locator(".voters li")).to_have_text(["<b>Zoë</b> of the second floor: 1 vote"])
    expect(page.locator(".ranking")).to_be_visible()
    expect(page.locator(".voters")).to_have_count(0)
    (vote,) = study.observations
    assert [vote.points[i] for i in vote.result] == [seen[1], seen[3]]


@pytest.fixture
def desk(study):
    with closing(QueryDispatcher(study, Views(study), "run", dict)) as dispatcher:
        yield dispatcher


def settle(desk):
    for _ in range(3):
        desk._worker.submit(desk._prepare).result()


@pytest.mark.usefixtures("no_favourite")
def test_each_person_gets_the_question_planned_for_them_and_keeps_their_own_votes(study, desk):
    for tab in ("ann", "bo"):
        desk.question(tab, None, tab)
    settle(desk)
    for _ in range(2):
        for tab in ("bo", "ann"):
            Recorder(desk).answer(tab, desk._seats[tab][0], Answer("tell", [["a"]], name=tab))
            number = desk.question(tab, None, tab)["id"]
            settle(desk)
    assert study.history[number - 1].voter == "ann"
    Recorder(desk).answer("other", number, Answer("tell", [["b"]]))
    assert [vote.voter for vote in study.observations] == ["bo", "ann", "bo", "ann", None]


@pytest.mark.usefixtures("no_favourite")
def test_a_panel_that_has_outrun_the_planner_gets_several_pairs_from_one_round(study, monkeypatch):
    monkeypatch.setattr(QueryDispatcher, "prepare", lambda dispatcher: None)
    with closing(QueryDispatcher(study, Views(study), "run", dict)) as desk:
        for tab in "abcdefgh":  # all share the one pair that is planned
            desk.question(tab, None)
        desk._restock()
        assert len(desk._spares(None)) == 4
    assert len({str(query.points) for query in study.history}) == 5
    assert len(study.pending) == 8


def test_careless_voters_are_named_only_to_the_host(study, serve, client, monkeypatch):
    panel = [Voter("Cy", 30, 0.1, "clicks at random"), Voter("Di", 30)]
    monkeypatch.setattr(study._core, "voters", lambda: panel)
    monkeypatch.setattr("kpm.surrogates.patched.Patched.voters", lambda fit: panel)
    study.tell(study.ask(), "a")
    tab = Tab(client, serve(study))
    assert "Cy" not in str(tab.favourite()) and "Cy" in study.best().note
    tab.state["key"] = "a guess"
    assert "Cy" not in str(tab.favourite())
    tab.state["key"] = KEY
    assert [voter["habit"] for voter in tab.favourite()["voters"]] == ["clicks at random", ""]
