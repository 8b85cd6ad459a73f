"""Picks, ranks and named voters on the page."""

from contextlib import closing

import pytest
from playwright.sync_api import expect

import kpm
from kpm.app.web import invitation
from kpm.app.web.dispatcher import QueryDispatcher
from kpm.app.web.recorder import Answer, Recorder
from kpm.app.web.views import Views
from kpm.study.internal import Voter
from tests.app.web.browser import PHONE, next_question, press, reload, settings
from tests.app.web.tab import Tab

NUMBERS = {"n": kpm.Integer(1, 12)}


def test_a_pick_of_eight_by_key_and_mouse(serve, visit):
    study = kpm.Study(NUMBERS, kpm.Pick(8), seed=0)
    page = visit(serve(study))
    first = settings(page)
    press(page, "8")
    second = settings(page)
    with next_question(page):
        page.get_by_role("article", name="Option C").click()
    for vote, seen, place in zip(study.observations, (first, second), (7, 2), strict=True):
        assert [vote.points[i] for i in vote.shown] == seen
        assert vote.points[vote.result] == seen[place] and vote.voter is None
    expect(page.locator(".ranking li")).to_have_count(10)


@pytest.mark.usefixtures("no_favourite")
def test_a_guest_gives_a_name_and_ranks_by_touch(serve, visit):
    def as_guest(route):
        route.fulfill(json={**route.fetch().json(), "host": False})

    study = kpm.Study(NUMBERS, kpm.Rank(4), seed=0)
    page = visit(serve(study), **PHONE)
    page.route("**/api/status", as_guest, times=1)
    page.reload()
    page.get_by_role("textbox", name="What is your name?").fill(" <b>Zoë</b> ")
    page.keyboard.press("Enter")
    for letter in "BADA":  # the second tap on A takes it back
        page.get_by_role("article", name=f"Option {letter}").tap()
    reload(page)
    expect(page.get_by_role("button", pressed=True)).to_have_text(["B is 1st 2", "D is 2nd 4"])
    expect(page.locator("#who")).to_have_text("<b>Zoë</b>")
    seen = settings(page)
    with next_question(page):
        page.get_by_role("button", name="Send ranking").tap()
    (vote,) = study.observations
    assert [vote.points[i] for i in vote.result] == [seen[1], seen[3]]
    assert vote.voter == "<b>Zoë</b>"
    expect(page.get_by_role("button", name="Send ranking")).to_be_disabled()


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
    assert [voter["name"] for voter in tab.favourite()["careless"]] == ["Cy"]
    assert invitation.is_host("laptop", "laptop") and not invitation.is_host("phone", "laptop")
    monkeypatch.setattr(invitation, "is_host", lambda client, server: False)
    assert "Cy" not in str(tab.favourite()) and "Cy" in study.best().note
