import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from examples.benchmarks import bbob
from examples.benchmarks.bbob import BoxTrial, CubeView, landscape
from examples.benchmarks.trials import BudgetSpent

SPHERE = landscape(1, 2, 1)  # its gap is the squared distance to its minimiser


def trial(setting, budget=None):
    started = BoxTrial(SPHERE, setting, seed=0)
    started.budget = budget or started.budget
    return started


def test_lbfgsb_solves_the_sphere_and_stops_at_the_budget():
    exact = trial("value-gradient")
    assert SPHERE.score(SPHERE.gap(bbob.lbfgsb(exact))) == -8
    assert len(exact.regret) == 20 and trial("duel").budget == 40
    with pytest.raises(BudgetSpent):
        exact.gradient(np.zeros(2))


def test_readings_have_the_spheres_slope_and_the_stated_noise():
    x, noisy = SPHERE.argmin + np.array([1, 2]), trial("value-gradient-noisy", 1000)
    value, gradient = trial("value-gradient").value_and_gradient(x)
    assert [value - SPHERE.minimum, *gradient] == pytest.approx([5, 2, 4])
    box = np.random.default_rng(0).uniform(-5, 5, (10_000, 2))
    radius = np.median(np.linalg.norm(box - SPHERE.argmin, axis=1))
    assert SPHERE.score(radius**2 / 100) == pytest.approx(-2, abs=0.03)
    readings = [np.hstack(noisy.value_and_gradient(x)) for _ in range(1000)]
    assert np.std(readings, axis=0) == pytest.approx(0.01 * 2 * radius, rel=0.15)


@pytest.mark.parametrize(("setting", "share"), [("duel", 1), ("duel-noisy", expit(1))])
def test_the_voter_errs_as_often_as_its_noise_says(setting, share):
    q = np.pi**-1 / 10  # a disc of area 1 is a hundredth of the box
    b = SPHERE.argmin + np.array([np.sqrt(q * np.expm1(0.1)), 0])
    voter = trial(setting, 1000)
    votes = [voter.duel(SPHERE.argmin, b) for _ in range(1000)]
    assert votes.count("a") / 1000 == pytest.approx(share, abs=0.05)


def test_the_peers_climb_the_same_function_on_the_cube():
    view, x = CubeView(trial("value-gradient")), np.array([0.2, 0.7])
    slopes = [(view.value(x + h) - view.value(x - h)) / 0.02 for h in 0.01 * np.eye(2)]
    assert view.gradient(x) == pytest.approx(slopes)
    assert view.value(SPHERE.argmin / 10 + 0.5) == pytest.approx(-SPHERE.minimum)


@pytest.mark.parametrize("setting", ["gradient", "duel"])
def test_kpm_minimises_and_its_claims_are_kept(setting):
    short = trial(setting, 8)
    assert SPHERE.gap(bbob.study(short)) < SPHERE.median_gap / 2
    assert short.left == 0 and short.claims.keys() == {"mean", "std", "regret", "note"}


def test_a_function_with_no_gradient_has_only_duels():
    problems = bbob.SUITES["bbob-odd"].narrowed([], ["*/f7/d2"]).problems
    assert problems == ["duel/f7/d2", "duel-noisy/f7/d2"]


def test_the_report_compares_on_shared_runs():
    scores = [("kpm", 2, -1), ("kpm", 4, -5), ("es", 2, -2), ("es", 4, -2), ("es", 6, -8)]
    runs = pd.DataFrame(
        [(m, f"duel/f{f}/d2", s) for m, f, s in scores], columns=["method", "problem", "score"]
    )
    lines = bbob.report(runs.assign(setting="duel", seed=1)).splitlines()
    assert {"| f2 | +1.0 |", "| f4 | -3.0 |", "| all | -1.00±2.00 |"} < set(lines)
