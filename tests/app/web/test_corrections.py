"""Corrections, failures, moves by hand and contexts that outlive the server."""

import pytest
from playwright.sync_api import expect

import kpm
from tests.app.web.browser import next_question
from tests.app.web.tab import Tab

pytestmark = pytest.mark.usefixtures("no_favourite")
WARM = {"x": (0, 1), "temp": kpm.Context((0, 40))}


@pytest.mark.parametrize("how", ["tell", "fail", "undo"])
def test_a_move_by_hand_outlasts_the_answer_to_an_earlier_setting(serve, client, how):
    space, steps = {"x": (0, 5), "y": (0, 5)}, {"x": 0.5, "y": 0.5}
    study = kpm.Study(space, kpm.Value(), max_step=steps, start={"x": 3.2, "y": 2.9}, seed=0)
    tab = Tab(client, serve(study))
    tab.question()
    if how == "undo":
        tab.answer(["9"])
    tab.call("position", values={"x": "1", "y": "1"})
    if how == "undo":
        tab.state["query"] = tab.call("undo")["query"]
    assert not tab.call("answer", action=how.replace("undo", "tell"), entries=[["1"]])["repeat"]
    number = tab.question()["id"]
    assert study.history[number - 1].params == pytest.approx({"x": 1, "y": 1}, abs=0.5)


def test_a_correction_withdraws_the_setting_and_is_undone(serve, visit):
    limit = kpm.Limit("loss", high=0.2, safe=True)
    study = kpm.Study(WARM, kpm.Value(), constraints=limit, start={"x": 0.3}, seed=0)
    study.retract(study.add({"x": 0.3, "temp": 20}, 0))
    study.add({"x": 0.3, "temp": 20}, 1, readings={"loss": 0.1})
    page = visit(serve(study, context=lambda: {"temp": 20}))
    past, question = page.locator("#readings"), page.locator("#question")
    for box, text in (("loss", "0.29"), ("temp", "25")):
        page.get_by_role("button", name="Correct reading 2").click()
        past.get_by_role("textbox", name=box).fill(text)
        page.keyboard.press("Enter")
        expect(past.locator("form")).to_have_count(0)
        expect(past).to_contain_text("loss 0.29" if box == "loss" else "temp = 25")
    expect(page.locator("#withdrawn")).to_be_visible()
    assert not study.pending
    for shown in ("temp = 20", "loss 0.1"):
        page.get_by_role("button", name="Undo").click()
        expect(past).to_contain_text(shown)
        expect(question).to_have_attribute("aria-busy", "false")
    assert [(o.id, o.result, o.readings) for o in study.observations] == [(2, 1, {"loss": 0.1})]

    with next_question(page):
        page.get_by_role("button", name="Get a new setting").click()
    question.get_by_role("textbox", name="loss").fill("5")
    page.get_by_role("textbox", name="temp").fill("20.5")
    page.get_by_role("button", name="It failed").click()
    expect(page.locator("#alert")).to_contain_text("Press Change")
    page.get_by_role("textbox", name="temp").fill("20")
    with next_question(page):
        page.get_by_role("button", name="It failed").click()
    assert (study.history[3].status, study.history[3].readings) == ("failed", {"loss": 5})
    page.get_by_role("button", name="Correct reading 2").click()
    page.get_by_role("button", name="Save as failed").click()
    expect(past.locator("b")).to_have_text(["failed", "failed"])


def test_a_correction_is_undone_once_and_never_someone_elses(serve, client):
    study = kpm.Study({"x": (0, 1)}, kpm.Value(), constraints=kpm.Limit("loss", high=1), seed=0)
    tab = Tab(client, serve(study))
    tab.question()
    tab.call("answer", action="fail", entries=[["x"], ["5"], [""]])
    assert tab.call("reading")["entries"] == [[], ["5"], [""]]
    for edit, typed in (("a" * 8, ["", "6"]), ("b" * 8, ["2", ""])):
        tab.call("answer", action="correct", edit=edit, entries=[[x] for x in [*typed, ""]])
    assert [(o.result, o.readings) for o in study.observations] == [(2, None)]
    assert "changed since" in tab.call("undo", edit="a" * 8)["error"]
    tab.call("undo", edit="b" * 8), tab.call("undo", edit="b" * 8)
    assert (study.history[0].status, study.history[0].readings) == ("failed", {"loss": 6})


def test_a_context_from_the_page_holds_after_a_restart_until_the_program_changes(serve, client):
    study = kpm.Study(WARM, kpm.Value(), seed=0)
    Tab(client, serve(study, context=lambda: {"temp": 20})).call("context", values={"temp": "35"})
    for given in (20, 10, 20):
        serve.close()
        tab = Tab(client, serve(study, context=lambda given=given: {"temp": given}))
        tab.question()
        tab.answer(["1"])
    assert [each.params["temp"] for each in study.observations] == [35, 10, 20]
