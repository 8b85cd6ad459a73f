"""What a study says of itself is true, and its answers agree with one another."""

import numpy as np
import pytest
from scipy.special import ndtr

import kpm
from kpm.problems import Steering
from tests.study.helpers import BOX, answer, hill, play, settings


def test_a_beam_gives_one_posterior_for_a_comparison():
    beam = Steering((0.4, -0.3), np.diag([1.0, -1.0]))
    study = beam.study(0, calibration=1)
    for k1, k2 in [(0, 0), (0.4, 0), (0, 0.4)]:
        study.add(params := {"k1": k1, "k2": k2}, beam.image(params), feedback="screen")
    pair = [{"k1": 0.4, "k2": -0.3}, {"k1": 0.4, "k2": 0.3}]
    found = study.compare(*pair)
    assert found.mean == pytest.approx(-np.diff(study.predict(pair).mean)[0]) and found.mean > 0.8
    assert found.probability == pytest.approx(ndtr(found.mean / found.std), abs=0.03)


@pytest.mark.parametrize("goal", ["cumulative", "best", "local"])
@pytest.mark.parametrize("feedback", [kpm.Value(), kpm.Gradient(), kpm.Duel()])
def test_best_predict_and_compare_read_one_posterior(goal, feedback):
    play(study := kpm.Study(BOX, feedback, goal=goal, seed=0), 12)
    best, far = study.best(), {"x": 0.95, "y": 0.1}
    told, found = study.predict([best.params, far]), study.compare(best.params, far)
    assert told.mean[0] == pytest.approx(best.mean, abs=1e-5)
    assert found.mean == pytest.approx(told.mean[0] - told.mean[1]) and found.probability > 0.5
    assert study.compare(far, best.params).mean == pytest.approx(-found.mean)


def test_a_prior_guides_a_local_search():
    def asked(prior):
        options = {"goal": "local", "start": {"x": 0.35, "y": 0.55}, "prior": prior, "seed": 0}
        return play(kpm.Study(BOX, kpm.Gradient(), **options), 7)

    none, right, wrong = map(asked, [None, hill, lambda params: -hill(params)])
    assert hill(right[1].params) > hill(none[1].params) / 10
    assert not np.allclose(settings(right), settings(wrong)) and hill(wrong[-1].params) > -1e-4


@pytest.mark.parametrize("feedback", [kpm.Pick(3), kpm.Rank(3)])
def test_a_wrong_prior_is_outvoted_by_picks_and_ranks(feedback):
    def choose(query):
        order = np.argsort([-hill(point) for point in query.points]).tolist()
        return order if query.feedback == "rank" else order[0]

    study = kpm.Study(BOX, feedback, prior=lambda params: -hill(params), seed=0)
    play(study, 20, choose)
    assert hill(study.best().params) > -0.02


def test_no_small_regret_is_claimed_for_a_space_that_was_not_looked_at():
    def terms(x):
        z = (x - np.array([0.25, 0.8])) / [0.12, 0.05]
        return np.array([1, 2]) * np.exp(-(z**2)), -2 * z / [0.12, 0.05]

    study = kpm.Study({"x": (0, 1)}, kpm.Gradient(), seed=0)
    best = study.optimize(
        lambda q: [np.dot(*terms(q.params["x"]))], 25, tolerance=0.01, progress=False
    )
    assert terms(best.params["x"])[0].sum() > 1.9 or (
        best.regret > 0.03 and len(study.history) == 25
    )


@pytest.mark.parametrize("feedback", [kpm.Pick(3), kpm.Duel()])
def test_a_second_voter_may_come_at_any_time(feedback):
    study = kpm.Study(BOX, feedback, seed=0)
    for voter in ["ann", "ann", "bo", "ann", "cy"]:
        query = study.ask(voter=voter)
        study.tell(query, answer(query) if query.feedback == "duel" else 0)
    assert "could not" not in study.ask().reason


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({}, ["learned metric", "trust region", "information-directed"]),
        ({"fit": False}, ["fit=False fixes the scales"]),
        ({"goal": "local"}, ["greedy steps", "basin holds the start"]),
        ({"goal": "best"}, ["a descent by slopes seeks reward"]),
        ({"max_step": {"x": 0.1}}, ["Under max_step"]),
        ({"feedback": [kpm.Value(), kpm.Screen([[0, 0.1]])]}, ["To follow a beam, it needs"]),
    ],
)
def test_describe_names_what_is_in_use_and_why(options, words):
    text = kpm.Study(BOX, **{"feedback": kpm.Gradient()} | options).describe()
    assert all(each in text for each in words), text


@pytest.mark.parametrize("seed", range(3))
def test_a_cusp_between_readings_is_doubted_more_than_a_smooth_peak(seed):
    def best(f):
        study, rng = kpm.Study(BOX, kpm.Value(noise=0.01), seed=0), np.random.default_rng(seed)
        for radius in np.geomspace(0.015, 0.45, 24):
            angle = rng.uniform(0, 2 * np.pi)
            x, y = 0.5 + radius * np.cos(angle), 0.5 + radius * np.sin(angle)
            study.add({"x": x, "y": y}, rng.normal(f(radius), 0.01))
        found = study.best()
        return f(np.hypot(found.params["x"] - 0.5, found.params["y"] - 0.5)), found

    true, cusp = best(lambda r: -np.sqrt(r))
    assert abs(true - cusp.mean) < 3 * cusp.std
    true, smooth = best(lambda r: -3 * r**2)
    assert abs(true - smooth.mean) < 3 * smooth.std and smooth.std < cusp.std / 2


def test_the_bad_end_of_a_heavy_range_is_no_hope_of_a_better_optimum():
    study = kpm.Study(BOX, kpm.Value(), maximize=False, seed=0)
    for x, y in np.random.default_rng(0).normal(0.3, 0.2, (20, 2)).clip(0, 1):
        study.add({"x": x, "y": y}, np.exp(40 * ((x - 0.3) ** 2 + (y - 0.3) ** 2)))
    assert "logarithm" in study.describe() and study.best().regret < 10
