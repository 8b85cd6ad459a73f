"""Studies with voters: tastes, habits, and what the report says of them."""

from itertools import combinations

import numpy as np
import pytest

import kpm
from kpm.models.priors import default_kernel
from kpm.plot.marks import marks
from kpm.study.internal import core_of
from tests.study.helpers import BOX

SPACE = {"n": kpm.Integer(0, 5)}


def polled(answers, feedback=None, **options):
    """Each simulated voter answers every pair, from the pair as it is shown."""
    study, rng = (
        kpm.Study(SPACE, feedback or kpm.Duel(), seed=0, **options),
        np.random.default_rng(0),
    )
    for voter, answer in answers.items():
        for pair in 2 * list(combinations(range(6), 2)):
            shown = rng.permutation(2).tolist()
            winner = shown[answer(*(pair[i] for i in shown), rng)]
            result = winner if feedback else "ab"[winner]
            study.add([{"n": n} for n in pair], result, voter=voter, shown=shown)
    return study


def likes(top):
    return lambda left, right, rng: int(abs(right - top) + rng.normal(0, 0.3) < abs(left - top))


CARELESS = {"<dice>": lambda left, right, rng: rng.integers(2), "lefty": lambda *_: 0}


@pytest.mark.parametrize("feedback", [None, kpm.Pick(2)])
def test_those_who_do_not_look_are_named_and_lose_weight(feedback):
    honest, kernel = {name: likes(4) for name in "abcd"}, default_kernel(1, votes=True)
    alone, study = (
        polled(each, feedback, kernel=kernel, fit=False) for each in (honest, honest | CARELESS)
    )
    assert "<dice> clicks at random, lefty clicks on the left" in study.best().note
    assert [voter.reliability > 0.9 for voter in core_of(study).voters()] == [1, 1, 1, 1, 0, 0]
    assert study.compare(4, 0).mean == pytest.approx(alone.compare(4, 0).mean, rel=0.2)
    assert not any(voter.habit for voter in core_of(alone).voters())


def test_each_voter_has_a_taste_and_a_stranger_the_populations():
    study = polled({"a": likes(1), "b": likes(2), "c": likes(3), "d": likes(4)})
    assert [study.best(voter=name).params["n"] for name in "ad"] == [1, 4]
    assert study.ranking(voter="d").index[0] == 4 and study.best().params["n"] in (2, 3)
    assert study.predict({"n": 4}, voter="a").mean < study.predict({"n": 4}, voter="d").mean
    everybody, stranger = study.compare(2, 5), study.compare(2, 5, voter="new")
    assert stranger.mean == pytest.approx(everybody.mean) and stranger.std > everybody.std


def test_one_who_has_answered_much_tells_less_than_a_stranger():
    tastes = {"a": likes(1), "b": likes(2), "c": likes(4)}
    old, new = (polled(tastes, goal="best").ask(voter=name) for name in ("a", "new"))
    assert new.information > 2 * old.information


def test_a_lone_voter_is_asked_what_nobody_would_be():
    def asked(voter):
        study = kpm.Study(BOX, kpm.Duel(), seed=0)
        return [study.tell(study.ask(voter=voter), result).points for result in "abba"]

    assert asked("ann") == asked(None)


def test_voters_mix_with_numbers_ties_and_anonymous_answers():
    kinds = [kpm.Value(), kpm.Duel(), kpm.Rank(3)]
    study, points = (
        kpm.Study(BOX, kinds, fit=False, seed=0),
        [{"x": x, "y": x} for x in (0.1, 0.5, 0.9)],
    )
    for voter in ("ann", "bo", None):
        for point in points:
            study.add(point, point["x"], feedback="value", voter=voter)
        study.add(points[:2], "b", feedback="duel", voter=voter)
        study.add(points, "tie" if voter == "bo" else [2], feedback="rank", voter=voter)
    assert all("could not" not in query.reason for query in study.ask(2, voter="bo"))
    assert study.compare(points[2], points[0]).probability > 0.9


def test_the_report_ranks_compares_and_names(tmp_path):
    study = polled({name: likes(4) for name in "abc"} | CARELESS, fit=False)
    page = kpm.plot.report(study, tmp_path / "report.html").read_text("utf-8")
    assert "would beat the first" in page and "given with care" in page
    assert "&lt;dice&gt;" in page and "<dice>" not in page


def test_a_pick_is_drawn_as_the_winner_against_each_other():
    study = kpm.Study(SPACE, kpm.Pick(4))
    record = study.add([{"n": n} for n in range(4)], 2)
    drawn = list(marks(core_of(study).definition, record))
    assert [mark.points[mark.numbers > 0].item() for mark in drawn] == [0.4] * 3
