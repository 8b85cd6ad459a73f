"""The page in a real browser."""

import io
import json
import re
import subprocess
import sys
from urllib.parse import urlsplit

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from playwright.sync_api import expect

import kpm
from tests.app.web.browser import (
    PHONE,
    next_question,
    paste,
    press,
    reload,
    settings,
    showing,
    winner,
)


def test_a_simulated_voter_finds_its_optimum_by_keyboard(study, serve, visit):
    def distance(params):
        return np.hypot((params["sugar"] - 9) / 30, (params["heat"] - 91) / 16)

    for pair in np.random.default_rng(0).uniform((0, 80), (30, 96), (36, 2, 2)):
        a, b = ({"sugar": sugar, "heat": heat} for sugar, heat in pair)
        study.add([a, b], "a" if distance(a) < distance(b) else "b")
    page, chosen, first_on_left = visit(serve(study, budget=40)), [], set()
    page.evaluate("Math.random = (n => () => (n++ % 4) / 4)(0)")  # each order in turn
    for _ in range(4):
        left, right = settings(page)
        first = study.history[showing(page) - 1].params
        first_on_left.add(left == pytest.approx(first, abs=0.006))
        chosen.append(min(left, right, key=distance))
        press(page, "ArrowLeft" if chosen[-1] is left else "ArrowRight")

    expect(page.get_by_role("heading", level=1)).to_have_text("Here is your favourite")
    expect(page.locator("#count")).to_have_text("40 of 40 votes")
    expect(page.locator("#favourite")).to_have_attribute("aria-busy", "false")
    assert distance(*settings(page, "#favourite")) < 0.1
    assert int(page.get_by_role("progressbar", name="How sure").get_attribute("value")) > 70
    assert chosen == [winner(each) for each in study.observations[36:]]
    assert first_on_left == {True, False}

    page.keyboard.press("ArrowLeft")  # no pair is on screen
    page.get_by_role("button", name="Keep going").press("Enter")
    press(page, "t")
    assert [each.result for each in study.observations[40:]] == ["tie"]


@pytest.mark.usefixtures("no_favourite")
def test_undo_brings_back_the_pair_as_it_was_even_after_a_reload(study, serve, visit):
    page, pairs = visit(serve(study)), []
    for key in ("ArrowLeft", "s", "ArrowLeft"):
        pairs.append(settings(page))
        press(page, key)
    assert len(study.observations) == 2

    before = settings(page)
    reload(page)
    assert settings(page) == before

    for pair in reversed(pairs):
        press(page, "u")
        assert settings(page) == pair
    expect(page.get_by_role("button", name="Undo")).to_be_disabled()
    press(page, "ArrowRight")
    (kept,) = kpm.Study.load(study._core.history.database.path).observations
    assert pairs[0][1] == winner(kept)
    assert [each.status for each in study.history if each.result] == ["retracted"] * 2 + ["done"]


@pytest.mark.usefixtures("no_favourite")
def test_a_double_click_a_double_press_or_a_held_key_is_one_vote(study, serve, visit):
    page = visit(serve(study))
    page.get_by_role("article", name="Option B").hover()
    for clicks in (1, 2):  # the second lands on the next pair
        page.mouse.down(click_count=clicks)
        page.mouse.up(click_count=clicks)
        expect(page.locator("#count")).to_have_text("1 vote")
    with next_question(page):
        page.keyboard.down("ArrowLeft")
    page.keyboard.down("ArrowLeft")
    page.keyboard.up("ArrowLeft")
    page.evaluate("haste = 0; performance.now = (start => () => start + haste)(performance.now())")
    page.evaluate("haste = 1000")
    press(page, "ArrowLeft")
    for key, later in (("ArrowLeft", 1150), ("s", 1150), ("u", 1399)):
        page.evaluate(f"haste = {later}")
        page.keyboard.press(key)
    page.evaluate("haste = 2000")
    press(page, "t")
    assert len(study.observations) == 4
    assert study.observations[-1].result == "tie"


@pytest.mark.usefixtures("no_favourite")
def test_a_vote_whose_reply_is_lost_counts_once(study, serve, window, visit):
    def lose_reply(route):
        route.fetch()
        route.abort()

    window.route("**/api/answer", lose_reply)  # before the page loads, to catch its first vote
    page = visit(serve(study))
    page.keyboard.press("ArrowLeft")
    expect(page.locator("#alert")).to_contain_text("safe in the study’s file")
    page.unroute_all(behavior="wait")
    reload(page)
    expect(page.locator("#count")).to_have_text("1 vote")
    assert showing(page) != 1
    assert len(study.observations) == 1


@pytest.mark.usefixtures("no_favourite")
def test_two_voters_get_their_own_queries_and_undo_their_own_votes(study, serve, visit):
    link = serve(study)
    desktop, phone = visit(link), visit(link, **PHONE)
    ids = showing(desktop), showing(phone)
    assert ids[0] != ids[1]
    assert phone.evaluate("document.documentElement.scrollWidth") == 360
    expect(phone.get_by_role("button", name="Skip")).to_be_in_viewport()
    phone.set_viewport_size({"width": 360, "height": 300})
    with next_question(desktop), next_question(phone):
        desktop.get_by_role("button", name="Choose A").click()
        phone.get_by_role("button", name="Choose B").tap()
    assert phone.evaluate("scrollY") == 0
    phone.context.close()
    assert {each.id for each in study.observations} == set(ids)
    press(desktop, "u")
    assert [each.id for each in study.observations] == [ids[1]]


@pytest.mark.usefixtures("no_favourite")
def test_the_command_is_killed_and_no_vote_is_lost(study, serve, visit):
    file = study._core.history.database.path
    render = "import json, sys; print('sweetness', json.load(sys.stdin)['sugar'])"
    command = ["serve", file, "--port", "0", "--", sys.executable, "-S", "-c", render]
    with subprocess.Popen(
        [sys.executable, "-m", "kpm", *command], stderr=subprocess.PIPE, text=True
    ) as server:
        try:
            link, key = re.fullmatch(r"Open (\S+)\?host=(\S+)\n", server.stderr.readline()).groups()
            assert server.stderr.readline() == f"Guests open {link}\n"
            page = visit(link, key=key)
            press(page, "ArrowLeft")
            sugars = {f"sweetness {p['sugar']}" for p in study.history[showing(page) - 1].points}
            assert set(page.locator("article .text").all_inner_texts()) == sugars
        finally:
            server.kill()
    pair, number = settings(page), showing(page)
    with next_question(page):
        page.keyboard.press("ArrowRight")
        expect(page.locator("#alert")).to_contain_text("not answering")
        serve(kpm.Study.load(file), port=urlsplit(link).port)
    expect(page.locator("#alert")).to_be_empty()
    assert [each.id for each in study.observations] == [1, number]
    assert pair[1] == winner(study.observations[1])
    press(page, "u")
    press(page, "u")
    assert not study.observations


def test_text_stays_text_and_nothing_comes_from_elsewhere(serve, visit):
    markup = "<img src=x onerror=alert(1)>"
    study = kpm.Study({"<script>": (0, 1), "&amp;": kpm.Choice([markup, "</td>"])}, kpm.Duel())
    link = serve(study, render=lambda params: markup, title="<b>Which?</b>")
    page = visit(link)
    press(page, "ArrowLeft")
    expect(page.locator("#favourite th")).to_have_text(["<script>", "&amp;"])
    expect(page.locator("article th")).to_have_text(["<script>", "&amp;"] * 2)
    expect(page.locator(".text")).to_have_text([markup] * 3)
    expect(page.get_by_role("heading", level=1)).to_have_text("<b>Which?</b>")
    expect(page.locator("body script, main img, h1 b")).to_have_count(0)
    fetched = page.evaluate("performance.getEntriesByType('resource').map(each => each.name)")
    assert {urlsplit(url).netloc for url in fetched} == {urlsplit(link).netloc}


def test_items_show_their_pictures_and_nobody_votes_on_a_blank(tmp_path, serve, visit):
    table = pd.DataFrame({"file": ["red.png", "blue.png"]}, index=["Ruby", "Sky"])
    study = kpm.Study(kpm.Items(table, pictures="file"), kpm.Duel(), storage=tmp_path / "s.db")
    Image.new("RGB", (30, 20), "red").save(tmp_path / "red.png")
    (tmp_path / "blue.png").write_text("no picture")
    page = visit(serve(study))
    expect(page.get_by_role("img", name="Ruby")).to_have_js_property("naturalWidth", 30)
    expect(page.locator("article", has_text="Sky")).to_contain_text("cannot open")
    for key in ("ArrowLeft", "ArrowRight", "t"):
        page.keyboard.press(key)
    page.get_by_role("img", name="Ruby").click()

    (tmp_path / "blue.png").unlink()
    for _ in range(2):  # one pair may have been prepared already
        press(page, "s")
    expect(page.locator("article", has_text="Sky")).to_contain_text("blue.png is missing")
    assert not study.observations

    Image.new("RGB", (40, 20), "blue").save(tmp_path / "blue.png")
    page.get_by_role("button", name="Try again").press("Enter")
    expect(page.get_by_role("img", name="Sky")).to_have_js_property("naturalWidth", 40)
    with next_question(page):
        page.locator("article", has_text="Sky").get_by_role("button").press("Enter")
    expect(page.locator("#favourite h3")).to_have_text("Sky")


def test_sounds_play_by_key_and_leave_the_keys_alive_behind_a_token(study, serve, visit):
    def tone(params):
        return 3000, np.sin(np.arange(300_000) * params["heat"] / 400)

    page = visit(serve(study, render=tone, token="twelve-letters"))
    sounds = [page.locator(f'audio[aria-label="Option {side}"]') for side in "AB"]
    for key, playing, silent in (("a", *sounds), ("b", *sounds[::-1])):
        expect(playing).to_have_js_property("duration", 100)
        page.keyboard.press(key)
        expect(playing).to_have_js_property("paused", False)
        expect(silent).to_have_js_property("paused", True)
    sounds[0].click(position={"x": 26, "y": 22})  # the browser's own button
    expect(sounds[0]).to_have_js_property("paused", False)
    expect(sounds[0]).not_to_be_focused()
    assert not study.observations
    press(page, "ArrowLeft")
    with page.expect_download() as saved:
        page.get_by_role("button", name="Save sound").click()
    assert saved.value.suggested_filename == "favourite.wav"
    assert saved.value.path().read_bytes().startswith(b"RIFF")


def test_the_end_fits_the_screen_and_the_favourite_can_be_taken_away(study, serve, visit):
    clear = Image.new("RGBA", (60, 80))
    link = serve(study, render=lambda params: clear, budget=1, host="127.0.0.2")
    page = visit(link, viewport={"width": 1280, "height": 800}, color_scheme="dark")
    backdrop = Image.open(io.BytesIO(page.locator("article img").first.screenshot()))
    assert 120 < np.median(backdrop.convert("L")) < 200  # black and white both show on it
    press(page, "ArrowLeft")
    expect(page.locator("#favourite")).to_have_attribute("aria-busy", "false")
    expect(page.get_by_role("button", name="Keep going")).to_be_in_viewport(ratio=1)

    with page.expect_download() as saved:
        page.get_by_role("button", name="Save picture").click()
    assert Image.open(saved.value.path()).size == clear.size
    with page.expect_download() as saved:
        page.get_by_role("button", name="Save settings").click()
    assert json.loads(saved.value.path().read_text()) == study.best().params
    page.evaluate("delete Navigator.prototype.clipboard")  # as on another device
    page.evaluate("addEventListener('copy', event => (window.copied = event.target.value))")
    page.get_by_role("button", name="Copy settings").click()
    assert json.loads(page.evaluate("copied")) == study.best().params

    page.get_by_role("button", name="Invite").click()
    expect(page.locator("dialog code")).to_have_text(link)
    expect(page.get_by_role("img", name="QR code")).not_to_have_js_property("naturalWidth", 0)


@pytest.mark.usefixtures("no_favourite")
def test_a_duplicated_tab_votes_and_undoes_for_itself(study, serve, visit):
    first = visit(serve(study))
    press(first, "ArrowLeft")
    with first.expect_popup() as opened:  # which gets a copy of the tab's memory
        first.evaluate("open(location.href)")
    second = opened.value
    expect(second.locator("#question")).to_have_attribute("aria-busy", "false")
    chosen = [settings(page)[0] for page in (first, second)]
    press(first, "ArrowLeft")
    press(second, "ArrowLeft")
    assert chosen == [winner(each) for each in study.observations[1:]]
    kept = study.observations[:2]
    press(second, "u")
    assert study.observations == kept


@pytest.mark.usefixtures("no_favourite")
def test_a_vote_for_a_hanging_server_is_reported_and_outlives_its_tab(serve, window, visit):
    study = kpm.Study({"x": (0, 1)}, kpm.Duel(), seed=0)
    link, closing = serve(study), window.context.new_page()
    closing.route("**/api/answer", lambda route: None)
    pair = settings(visit(link, closing))
    closing.evaluate(
        "(wait => { setTimeout = (f, ms) => wait(f, ms == 5000 ? 0 : ms) })(setTimeout)"
    )
    closing.keyboard.press("ArrowRight")
    words = "not answering.*may not be recorded.*browser keeps it.*has no file"
    expect(closing.locator("#alert")).to_contain_text(re.compile(words))
    closing.goto("about:blank")
    assert not study.observations
    page = visit(link)
    (vote,) = study.observations
    assert pair[1] == winner(vote) and showing(page) != vote.id
    assert page.evaluate("localStorage.length") == 0


def test_an_operator_pastes_is_asked_undoes_and_corrects(serve, visit, monkeypatch):
    def surprise(core, query, result, readings):
        return "7993 is far out." * (7993 in result)

    monkeypatch.setattr("kpm.study.inspection.surprise", surprise)
    noted = property(lambda best: "The meters disagree.", lambda best, note: None)
    monkeypatch.setattr(kpm.study.Best, "note", noted, raising=False)
    monkeypatch.setattr("kpm.study.inspection.sureness", lambda *_: 0.95)
    grid = [(x, y) for y in (0, 0.1) for x in (0, 0.1, 0.2)]
    space = {"x": (0, 1), "y": (0, 1), "hour": kpm.Context((0, 24))}
    study = kpm.Study(space, kpm.Screen(grid, invasive=False), seed=0)
    page = visit(serve(study, context=lambda: {"hour": 8}))
    expect(page.locator("article th")).to_have_text(["x", "y"])
    box = page.get_by_role("textbox", name="screen y +0.1, x +0", exact=True)
    paste(box, "1\t2\n3\t4\n5\t6\n")
    expect(page.locator("#alert")).to_contain_text("transposed")
    paste(box, "1\t\t3\r\n7993\t5\t6\r\n")
    box.press("Enter")
    expect(page.locator("#doubt")).to_contain_text("7993 is far out.")
    assert not study.observations
    with next_question(page):
        page.get_by_role("button", name="Record it anyway").click()
    expect(page.locator("#note")).to_contain_text("The meters disagree.")
    expect(page.locator(".sure")).to_have_text("95% but see the note")

    with next_question(page):
        page.get_by_role("button", name="Undo").click()
    expect(box).to_have_value("7993")
    box.fill("799.3")
    page.get_by_role("textbox", name="hour").fill("20")
    box.press("Enter")
    expect(page.locator("#alert")).to_contain_text("Press Change")
    page.get_by_role("button", name="Change").click()
    expect(page.locator("#outdated")).to_be_visible()
    box.press("Enter")
    with next_question(page):
        page.get_by_role("button", name="Now: hour = 20").click()

    box.fill("0.5")  # the next reading, half typed
    expect(page.locator("#readings b")).to_have_text("screen 1, missing, 3, 799.3, 5, 6")
    page.get_by_role("button", name=f"Correct reading {study.observations[0].id}").click()
    page.locator("#readings").get_by_role("textbox", name="y +0.1, x +0").first.fill("79.93")
    page.keyboard.press("Enter")
    expect(page.locator("#readings b")).to_contain_text("79.93")
    (reading,) = study.observations
    assert (reading.result, reading.params["hour"]) == ([1, None, 3, 79.93, 5, 6], 20)
    expect(box).to_have_value("0.5")


@pytest.mark.usefixtures("no_favourite")
def test_an_operator_sees_why_and_enters_readings(serve, visit):
    study = kpm.Study({"x": (0, 1), "y": (0, 10)}, kpm.Gradient(with_value=True), seed=0)
    for x in (0.1, 0.5, 0.9):
        study.add({"x": x, "y": 5}, (-(x**2), [-2 * x, 0]))
    page = visit(serve(study))
    (query,) = study.pending
    assert settings(page) == [pytest.approx(query.params, abs=0.006)]
    why = page.get_by_role("region", name="Why this measurement")
    expect(why).to_contain_text(query.reason)
    figures = query.gap, query.information, query.probability
    expect(why.locator("dd")).to_have_text([f"{each:.3g}" for each in figures])

    page.get_by_role("textbox", name="value").fill("-1,5")
    page.get_by_role("textbox", name="gradient y").fill("2e-1")
    page.keyboard.press("Enter")
    expect(page.locator("#alert")).to_contain_text("'-1,5' is not a number")
    reload(page)  # what was typed is still there
    expect(page.get_by_role("textbox", name="value")).to_have_value("-1,5")
    page.get_by_role("textbox", name="value").fill("-1.5")
    press(page, "Enter")
    assert study.observations[-1].result == [-1.5, [None, 0.2]]
    expect(page.get_by_role("textbox", name="value")).to_be_focused()
    expect(page.get_by_role("textbox", name="value")).to_be_empty()

    with next_question(page):
        page.get_by_role("button", name="It failed").click()
    assert [each.status for each in study.history[3:]] == ["done", "failed", "pending"]


class Tasting(kpm.Feedback):
    """Which of two is better, and a trace of the first."""

    points = 2

    def fields(self, reals):
        return [kpm.Outcome("verdict"), kpm.Numbers("trace", (2, 3))]

    def observe(self, f, x):
        offsets = np.linspace(0, 0.1, 6)[:, None]
        return [f.value(x).sum(x.new_tensor([1, -1])), f.at(x[..., :1, :], offsets)]


@pytest.mark.usefixtures("no_favourite")
def test_the_form_of_a_users_own_kind_follows_from_its_fields(serve, visit, monkeypatch):
    monkeypatch.setattr("kpm.app.web.forms.MAX_BOXES", 4)
    study = kpm.Study({"x": (0, 1)}, Tasting(), seed=0)
    page, trace = visit(serve(study)), np.arange(6.0).reshape(2, 3)
    assert settings(page) == [pytest.approx(point, abs=0.001) for point in study.pending[0].points]
    page.get_by_role("radio", name="B", exact=True).check()
    page.get_by_role("textbox", name="trace").fill("\n".join("\t".join(map(str, r)) for r in trace))
    reload(page)
    expect(page.get_by_role("radio", name="B", exact=True)).to_be_checked()
    with next_question(page):
        page.get_by_role("button", name="Record").press("Enter")
    assert study.observations[0].result == ["b", trace.tolist()]
