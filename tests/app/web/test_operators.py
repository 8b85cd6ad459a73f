"""Wild limits, pasted rows, clocks, two operators and lost connections, in a browser."""

import pytest
from playwright.sync_api import expect

import kpm
from tests.app.web.browser import PHONE, box, button, next_question, paste, press, settings

pytestmark = pytest.mark.usefixtures("no_favourite")
LOSS = kpm.Limit("loss", high=0.2)


def test_a_whole_row_is_pasted_and_a_limits_wild_reading_is_questioned(serve, visit):
    kind = kpm.Gradient(with_value=True)
    study = kpm.Study({"x": (0, 1), "y": (0, 1)}, kind, constraints=LOSS, seed=0)
    for x in (0.1, 0.3, 0.6, 0.9):
        study.add({"x": x, "y": x}, (x, [1, 0]), readings={"loss": x / 10})
    page = visit(serve(study))
    paste(box(page, "gradient x"), "7\t8\t9\r\n")
    expect(box(page, "value")).to_have_value("7")
    paste(box(page, "value"), "1\t2\t3\t4\t5\r\n")
    expect(page.locator("#alert")).to_contain_text("Nothing was pasted")
    paste(box(page, "value"), "0.9\t1\t0\t190\r\n")
    box(page, "value").press("Enter")
    expect(page.locator("#doubt")).to_contain_text("For loss, the value is 190, where about")
    assert len(study.observations) == 4
    box(page, "loss").fill("0.09")
    press(page, "Enter")
    told = study.observations[-1]
    assert (told.result, told.readings) == ([0.9, [1, 0]], {"loss": 0.09})


def test_a_ranking_with_limits_is_questioned_recorded_and_undone_on_a_phone(serve, visit):
    study = kpm.Study({"x": (0, 1)}, kpm.Rank(3), constraints=LOSS, seed=0)
    for xs in ((0.1, 0.4, 0.7), (0.2, 0.5, 0.9), (0.3, 0.6, 0.8)):
        study.add([{"x": x} for x in xs], [2, 1], readings={"loss": [x / 10 for x in xs]})
    page = visit(serve(study), **PHONE)
    seen, typed = settings(page), {"A": "0.01", "B": "0.02", "C": "300"}
    for letter, text in typed.items():
        box(page, f"loss at {letter}").fill(text)
    button(page, "Choose C").tap()
    button(page, "Send ranking").tap()
    expect(page.locator("#doubt")).to_contain_text("the value is 300")
    with next_question(page):
        button(page, "Record it anyway").tap()
    vote = study.observations[-1]
    assert vote.points[vote.result[0]] == pytest.approx(seen[2], abs=0.001)
    assert [vote.readings["loss"][i] for i in vote.shown] == [0.01, 0.02, 300]
    with next_question(page):
        button(page, "Undo").tap()
    assert {letter: box(page, f"loss at {letter}").input_value() for letter in typed} == typed
    assert page.evaluate("document.documentElement.scrollWidth") == 360


@pytest.mark.parametrize("tick", [0, 1])
def test_a_clock_that_stands_is_set_on_the_page_and_one_that_runs_is_followed(serve, visit, tick):
    study, now = kpm.Study({"x": (0, 1), "time": kpm.Clock()}, kpm.Value(), seed=0), [1.7e9]

    def clock():
        now[0] += tick
        return {"time": now[0]}

    page = visit(serve(study, context=clock))
    box(page, "value").fill("1")
    press(page, "Enter")
    expect(page.locator("#outdated")).to_be_hidden()
    if not tick:
        box(page, "time").fill("1700000060")
        button(page, "Change").click()
        expect(page.locator("#outdated")).to_be_visible()
    box(page, "value").fill("2")
    with next_question(page):
        box(page, "value").press("Enter")
        if not tick:
            button(page, "Now: time = 1700000060").click()
    first, second = (each.params["time"] for each in study.observations)
    assert first < second < now[0] if tick else (first, second) == (1.7e9, 1.7e9 + 60)


def test_two_operators_keep_their_own_readings_and_do_not_overwrite_each_other(serve, visit):
    study = kpm.Study({"x": (0, 1)}, kpm.Value(), seed=0)
    link = serve(study)
    pages = visit(link), visit(link, **PHONE)
    seen = [settings(page)[0]["x"] for page in pages]
    for page, text in zip(pages[::-1], "21", strict=True):
        box(page, "value").fill(text)
        press(page, "Enter")
    assert seen[0] != seen[1]
    assert {o.result: o.params["x"] for o in study.observations} == pytest.approx(
        {1: seen[0], 2: seen[1]}, abs=0.001
    )
    first, second = pages
    for page, text in zip(pages, "34", strict=True):
        button(page, "Correct reading 2").click()
        box(page.locator("#readings"), "value").fill(text)
    button(first, "Save").first.click()
    expect(first.locator("#said")).to_have_text("Corrected.")
    button(second, "Save").first.click()
    expect(second.locator("#doubt")).to_contain_text("since you opened it, to: value 3.")
    assert study.history[1].result == 3
    button(second, "Replace theirs").click()
    expect(second.locator("#said")).to_have_text("Corrected.")
    button(first, "Undo").click()
    expect(first.locator("#alert")).to_contain_text("has been changed since")
    assert study.history[1].result == 4


@pytest.mark.parametrize("arrives", [False, True])
def test_a_reading_and_a_correction_outlast_a_lost_connection(serve, window, visit, arrives):
    def cut(route):
        if online:
            return route.continue_()
        if arrives:
            route.fetch()
        return route.abort()

    study, online = kpm.Study({"x": (0, 1)}, kpm.Value(), seed=0), False
    window.route("**/api/answer", cut)
    page = visit(serve(study))
    for text, form in (("1", "#question"), ("2", "#readings")):
        if form == "#readings":
            button(page, "Correct reading 1").click()
        online = False
        box(page.locator(form), "value").fill(text)
        page.keyboard.press("Enter")
        expect(page.locator("#alert")).to_contain_text("may not be recorded yet")
        online = True
        page.reload()
        expect(page.locator("#readings b")).to_have_text([f"value {text}"])
        expect(page.locator("#question")).to_have_attribute("aria-busy", "false")
    assert [each.result for each in study.observations] == [2]
    button(page, "Undo").click()
    expect(page.locator("#readings b")).to_have_text(["value 1"])
