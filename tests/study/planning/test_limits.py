"""Limits that are measured, and priors that give a head start."""

import numpy as np
import pytest

import kpm
from examples.benchmarks import limits as designs
from tests.study.helpers import BOX, answer, hill, play

WALL = kpm.Limit("height", high=0.4, noise=0.001)  # on y, so the best is at (0.3, 0.4)


def test_the_two_bar_truss_ends_at_its_published_optimum():
    solves, x = designs.designed(designs.DESIGNS["two-bar truss"], 100, budget=7)
    assert solves and x == pytest.approx([1.41, 0.38], abs=0.1)


def test_a_safe_study_climbs_to_the_limit_and_stays_within_its_noise_of_it():
    tried, best = designs.safely(machine := designs.Machine(100), 100, 20)
    assert machine.loss(tried).max() <= 0.2 + 0.01 and 0.1 < machine.loss(best) <= 0.2
    assert machine.regret(best) < 0.1


@pytest.mark.parametrize("feedback", [kpm.Value(), kpm.Duel()])
def test_any_feedback_finds_the_best_within_a_limit(feedback, tmp_path):
    def measure(query):
        heights = [point["y"] for point in query.points]
        return answer(query), {"height": heights if query.other else heights[0]}

    study = kpm.Study(BOX, feedback, constraints=WALL, seed=0, storage=tmp_path / "s.db")
    best = study.optimize(measure, 18, progress=False)
    assert best.params["y"] <= 0.402 and best.tried["y"] <= 0.402
    assert hill(best.params) > -0.04 - 0.015
    assert kpm.Study.load(tmp_path / "s.db").best() == best
    with pytest.raises(ValueError, match="has limits"):
        kpm.Study(BOX, feedback, storage=tmp_path / "s.db")


def test_a_limit_that_nothing_meets_is_said():
    study = kpm.Study(BOX, kpm.Value(), constraints=WALL, seed=0)
    for x in (0.1, 0.5, 0.9):
        study.add({"x": x, "y": x}, x, readings={"height": 3 + x})
    assert "No setting is known to be within the limits" in study.best().note


def test_bad_limits_and_readings_are_refused():
    study = kpm.Study(BOX, kpm.Value(), constraints=kpm.Limit("loss", high=1, safe=True))
    point = {"x": 0.5, "y": 0.5}
    for call, message in [
        (lambda: kpm.Limit("loss"), "needs low="),
        (lambda: kpm.Limit("loss", 2, 1), "needs low="),
        (lambda: kpm.Study(BOX, kpm.Value(), constraints=[WALL, WALL]), "share a name"),
        (lambda: kpm.Study(BOX, kpm.Value(), constraints=kpm.Limit("x", 0)), "collides"),
        (lambda: study.add(point, 1, readings={"lost": 1}), "unknown limit 'lost'"),
        (lambda: study.add(point, 1, readings={"loss": "low"}), "limit 'loss'"),
        (study.ask, "give start="),
        (lambda: kpm.Study(BOX, kpm.Value(), prior=3), "prior must be"),
        (lambda: kpm.Study(BOX, kpm.Value(), prior=lambda _: 1), "says nothing"),
        (lambda: kpm.Study({"z": (0, 1)}, kpm.Value(), prior=study), "parameter of the prior"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
    assert not study.history


@pytest.mark.parametrize("feedback", [kpm.Value(noise=0.003), kpm.Gradient(), kpm.Duel()])
def test_a_simulation_that_is_nearly_right_gives_a_head_start(feedback):
    def lost(**options):
        queries = play(kpm.Study(BOX, feedback, seed=0, **options), 5)
        return -np.sum([hill(point) for query in queries for point in query.points])

    assert lost(prior=lambda p: hill({"x": p["x"] + 0.04, "y": p["y"]})) < lost() / 2


def test_a_prior_that_is_wrong_is_outvoted():
    study = kpm.Study(BOX, kpm.Value(), prior=lambda p: -3 * hill(p), seed=0)
    assert hill(play(study, 16)[0].params) < -0.5
    assert hill(study.best().params) > -0.005


def test_yesterdays_file_is_not_needed_again(tmp_path):
    play(kpm.Study(BOX, kpm.Gradient(), seed=0, storage=tmp_path / "old.db"), 8)
    kpm.Study(BOX, kpm.Value(), prior=tmp_path / "old.db", storage=tmp_path / "new.db")
    (tmp_path / "old.db").unlink()
    assert hill(kpm.Study.load(tmp_path / "new.db").ask().params) > -0.002
