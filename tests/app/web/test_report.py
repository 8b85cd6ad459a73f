"""The report as a colleague reads it on a phone, for each kind of study."""

import base64
import re

import numpy as np
import pytest

import kpm
from kpm.plot import page as pages

TEAS = {"tea": kpm.Choice(["Assam", "Moroccan mint with extra sugar", "<b>Chai"])}
ASSAM, MINT, CHAI = ({"tea": tea} for tea in TEAS["tea"].options)


@pytest.fixture
def read(window, tmp_path, monkeypatch):
    """The text of each section, by heading. Nothing may be wider than the screen."""

    def read(study, charts=False):
        if not charts:
            monkeypatch.setattr(pages, "_charts", lambda view: iter([]))
        window.set_viewport_size({"width": 390, "height": 800})
        window.set_content(kpm.plot.report(study, tmp_path / "report.html").read_text("utf-8"))
        sections = window.locator("section")
        assert sections.evaluate_all("all => all.every(s => s.scrollWidth <= 390)")
        parts = (text.partition("\n") for text in sections.all_inner_texts())
        return {heading: " ".join(text.split()) for heading, _, text in parts}

    return read


def number(pattern, text):
    return float(re.search(pattern.replace("#", r"(-?\d+(?:\.\d+)?)"), text)[1])


@pytest.mark.parametrize("maximize", [True, False])
def test_votes_name_their_winner_and_its_chance_of_winning(read, maximize):
    study = kpm.Study({"tea": kpm.Choice(["Assam", "Sencha"])}, kpm.Duel(), maximize=maximize)
    for count, vote in enumerate("abbb" * 15, 1):
        study.add([ASSAM, {"tea": "Sencha"}], vote)
        if count == 2:
            assert "Yes. More queries" in read(study)["The answer"]
    report = read(study)
    assert report["The answer"].startswith("The best so far is Sencha.")
    assert number("win #% of the votes", report["The answer"]) == pytest.approx(75, abs=3)
    assert "Probably not" in report["The answer"]
    assert "1. Sencha 45 of 60 –" in report["Ranking"] and "±" not in report["Ranking"]
    assert "60 Chosen: Sencha over Assam" in report["Latest queries"]


def test_a_split_panel_is_not_given_as_unanimous(read):
    study = kpm.Study({"tea": kpm.Choice(["Assam", "Sencha"])}, kpm.Duel())
    for person, vote in enumerate("aab" * 3):
        for _ in range(6):
            study.add([ASSAM, {"tea": "Sencha"}], vote, voter=f"person {person}")
    report = read(study)
    assert number("win #% of the votes", report["The answer"]) == pytest.approx(67, abs=10)
    assert "54 votes from 9 people" in report["The answer"] and "person 8 6" in report["Voters"]


@pytest.mark.parametrize("top", [False, True])
def test_ranks_are_counted_by_pairs_beside_the_rankings_own_columns(read, monkeypatch, top):
    study = kpm.Study(TEAS, kpm.Rank(3))
    for order in ([1, 2, 0], [1], "tie"):
        study.add([ASSAM, MINT, CHAI], order)
    more = {"rank_low": [1, 1, 3], "rank_high": [2, 3, 3]} | (
        {"p_top": [0.9, 0.7, 0.4]} if top else {}
    )
    table = study.ranking().assign(**more)
    monkeypatch.setattr(study._core, "ranking", lambda context: table)
    report = read(study)
    assert "sugar 5 of 6 – 1–2" in report["Ranking"] and "<b>Chai 2 of 5" in report["Ranking"]
    assert ("The least sure is <b>Chai, with a chance of 70%" in report["The answer"]) == top
    assert "2 Chosen: Moroccan mint with extra sugar over Assam · " in report["Latest queries"]


def test_values_list_every_parameter_and_count_exceeded_limits_once(read, window):
    space, rng = {f"q{i}": (1000, 1001) for i in range(8)}, np.random.default_rng(0)
    limit = kpm.Limit("loss", high=0.5, noise=0.2)
    study = kpm.Study(space, kpm.Value(noise=0.01), constraints=limit, seed=0)
    for i, x in enumerate(rng.random((12, 8))):
        setting = dict(zip(space, 1000 + x, strict=True))
        study.add(setting, 80 + x[0], readings={"loss": 0.1 + 0.41 * (i in (1, 7))})
    study.fail(study.ask(), readings={"loss": 0.6})
    report, best = read(study, charts=True), study.best()
    answer = report["The answer"]
    for name, value in best.params.items():
        assert number(f"{name} #", answer) == pytest.approx(value, abs=0.001)
        assert f"{name} = " in report["Latest queries"]
    assert number("to give #", answer) == pytest.approx(best.mean, abs=best.std / 10)
    assert "3 of the 13 queries exceeded" in answer and "queries 2, 8, 13." in report["Limits"]
    assert [*report] == ["The answer", "Limits", "Latest queries", "How the study reasons"]
    for source, width in window.locator("img").evaluate_all(
        "all => all.map(i => [i.src, i.width])"
    ):
        svg = base64.b64decode(source.partition(",")[2]).decode()
        sizes = map(float, re.findall(r"<text[^>]*font-size: ([\d.]+)px", svg))
        assert min(sizes) * width / number('viewBox="0 0 #', svg) > 11
    rings = [line for line in kpm.plot.progress(study).lines if line.get_gid() == "exceeded"]
    assert [x for line in rings for x in line.get_xdata()] == [2, 8, 13]


def test_a_setting_that_exceeded_a_limit_is_never_offered_without_a_word(read):
    limit = kpm.Limit("loss", high=0.5, noise=0.1)
    study = kpm.Study({"n": kpm.Integer(0, 2)}, kpm.Value(noise=0.01), constraints=limit, seed=0)
    for n, loss in [(0, 0.1), (1, 0.1), (2, 0.51), *[(2, 0.3)] * 6]:
        study.add({"n": n}, n, readings={"loss": loss})
    assert "Query 3 exceeded one at this very setting" in read(study)["The answer"]
    assert study.best().tried == {"n": 2} and "best tried" not in study._repr_html_()


@pytest.mark.parametrize("goal", ["best", "local"])
def test_gradients_give_a_gain_in_the_users_units_only_if_it_is_known(read, goal):
    study = kpm.Study({"x": (0, 3)}, kpm.Gradient(), maximize=False, goal=goal, seed=0)
    for x in (0, 1, 1.5, 2.1, 2.5):
        study.add({"x": x}, [20 * (x - 2)])
    answer = read(study)["The answer"]
    assert number("x = #", answer) == pytest.approx(2, abs=0.05) and "no absolute value" in answer
    if goal == "best" or "by about" in answer:
        true = {"best": 10, "local": 40}[goal]  # 10 (x − 2)², on average and at 0
        assert number("by about #", answer) == pytest.approx(true, rel=0.2)


def test_an_image_is_a_picture_and_its_calibration_has_no_units(read, window):
    grid = np.stack(np.meshgrid(*[np.linspace(-1, 1, 30)] * 2, indexing="ij"), -1)
    screen = kpm.Screen(grid * [1, 1000], calibration=1)
    study = kpm.Study({"mm": (-1, 1), "urad": (-1000, 1000)}, [kpm.Value(), screen], seed=0)
    for x in np.array([(0, 0), (0.4, 0), (0, 0.4)]):
        image = np.exp(-((x + grid @ [[0, -1.26], [1.26, 0]] - 0.2) ** 2).sum(-1) / 0.08)
        study.add({"mm": x[0], "urad": 1000 * x[1]}, image, feedback="screen")
    report = read(study)
    assert "screen mm urad, reversed 1.26 × as told" in report["How the screens are mounted"]
    assert window.get_by_role("img", name="screen").evaluate("image => image.naturalWidth") > 0
    assert "[" not in report["Latest queries"]
