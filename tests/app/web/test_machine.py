"""Limits, a reading's own noise, and knobs or a space that change under an open page."""

import pytest
from playwright.sync_api import expect

import kpm
from tests.app.web.browser import next_question, press, settings
from tests.app.web.tab import Tab

LOSS = kpm.Limit("<b>loss", high=0.2)


@pytest.mark.usefixtures("no_favourite")
def test_a_correction_or_an_undo_keeps_all_that_was_told(serve, client):
    heat = kpm.Limit("heat", low=1, with_gradient=True)
    study = kpm.Study({"x": (0, 1), "t": (288, 288)}, kpm.Value(), constraints=[LOSS, heat], seed=0)
    readings = {"<b>loss": 0.3, "heat": [2, [5, None]]}
    study.add({"x": 0.5, "t": 288}, 1, noise=0.5, voter="ann", readings=readings)
    tab = Tab(client, serve(study))
    question = tab.question()
    assert question["options"][0]["rows"][1] == {"name": "t", "text": "288", "position": None}
    names = [field["name"] for field in question["fields"]]
    assert names == ["value", "<b>loss", "heat", "heat gradient", "noise"]
    entries = tab.call("reading", query=1)["entries"]
    assert entries == [["1"], ["0.3"], ["2"], ["5", ""], ["0.5"]]
    for typed in ([["2"], *entries[1:]], [["3"]]):
        tab.call("answer", action="correct", query=study.observations[0].id, entries=typed)
        (kept,) = study.observations
        assert kept.result == float(typed[0][0])
        assert (kept.readings, kept.noise, kept.voter) == (readings, 0.5, "ann")
    (line,) = tab.call("readings")["readings"]
    assert [each["exceeded"] for each in line["limits"]] == [True, False]

    assert "heat: gradient, x: 'a'" in tab.answer(*entries[:3], ["a", ""], [""])["error"]
    assert "noise must be a number" in tab.answer(*entries[:4], ["1,5"])["error"]
    blank = [["1"], [""], *entries[2:]]
    assert "no reading of <b>loss" in tab.call("answer", entries=blank, check=True)["doubt"]["text"]
    tab.answer(*entries)
    assert tab.call("undo")["entries"] == entries


def test_each_side_of_a_duel_has_its_own_reading(serve, visit):
    study = kpm.Study({"x": (0, 1)}, kpm.Duel(), constraints=LOSS, seed=0)
    page = visit(serve(study))
    page.evaluate("Math.random = () => 0")  # from now on the sides are swapped
    press(page, "s")
    left, right = (page.get_by_role("textbox", name=f"<b>loss at {side}") for side in "AB")
    seen = settings(page)
    left.click()  # which is no vote
    page.keyboard.type("0.1\n")
    page.keyboard.press("ArrowLeft")
    expect(page.locator("#alert")).to_contain_text("for every setting")
    expect(left).to_have_value("0.1")
    right.fill("0.9")
    with next_question(page):
        page.get_by_role("button", name="Choose A").click()
    (vote,) = study.observations
    assert vote.other == pytest.approx(seen[0], abs=0.006)
    assert (vote.result, vote.readings) == ("b", {"<b>loss": [0.9, 0.1]})
    expect(page.locator("#readings .exceeded")).to_have_text("<b>loss 0.9, 0.1 (limit exceeded)")
    expect(page.locator("#favourite .limits")).to_contain_text("at most 0.2")
    expect(page.locator("#favourite .limits")).to_contain_text("Exceeded in1 query")

    page.get_by_role("button", name=f"Correct reading {vote.id}").click()
    page.locator("#readings").get_by_role("textbox", name="loss at A").fill("0.09")
    page.keyboard.press("Enter")
    expect(page.locator("#readings .exceeded")).to_have_count(0)
    (vote,) = study.observations
    assert (vote.result, vote.shown, vote.readings) == ("b", [1, 0], {"<b>loss": [0.09, 0.1]})


@pytest.mark.usefixtures("no_favourite")
def test_knobs_moved_by_hand_outdate_the_setting_on_screen(serve, visit):
    study = kpm.Study({"x": (0, 1)}, kpm.Value(), max_step={"x": 0.05}, start={"x": 0.1}, seed=0)
    page = visit(serve(study))
    page.get_by_text("The knobs were moved by hand").click()
    for text, shown in (("0,9", "'0,9'"), ("25", "its range is 0 to 1"), ("0.9", "have changed")):
        page.get_by_role("textbox", name="x", exact=True).fill(text)
        page.keyboard.press("Enter")
        expect(page.get_by_text(shown)).to_be_visible()
    with next_question(page):
        page.get_by_role("button", name="Get a new setting").click()
    assert settings(page)[0]["x"] == pytest.approx(0.9, abs=0.051)

    study.set_position({"x": 25})  # as a program may, and then no setting is within reach
    page.get_by_role("button", name="Skip").click()
    expect(page.locator("#alert")).to_contain_text("outside the bounds")
    page.get_by_text("The knobs were moved by hand").click()
    page.get_by_role("textbox", name="x", exact=True).fill("0.25")
    press(page, "Enter")
    assert settings(page)[0]["x"] == pytest.approx(0.25, abs=0.051)


def test_a_parameter_added_meanwhile_gets_its_box(serve, client):
    study = kpm.Study({"x": (0, 1)}, kpm.Gradient(), seed=0)
    tab = Tab(client, serve(study))
    tab.question()
    study.add_parameter("y", (0, 1), 0.5)
    assert "Reload" in tab.answer(["1"], [""])["error"]
    assert tab.question()["fields"][0]["boxes"] == ["x", "y"]
    study.add_parameter("hour", kpm.Context((0, 24)), 8)
    tab.call("answer", action="skip")
    assert "'hour' is missing" in tab.call("question")["error"]


def test_votes_under_a_clock_are_not_planned_ahead_only_to_be_dropped(serve, client):
    ticks = iter(range(10**6))
    study = kpm.Study({"x": (0, 1), "time": kpm.Clock()}, kpm.Duel(), seed=0)
    tab = Tab(client, serve(study, context=lambda: {"time": next(ticks)}))
    for _ in range(2):
        tab.question()
        assert tab.call("status")["outdated"] is None
        tab.answer(["a"])
        assert not tab.favourite()["fault"]
    assert [each.status for each in study.history] == ["done", "done"]
