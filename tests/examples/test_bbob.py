import json

import numpy as np
import pytest
from scipy.special import expit

from examples.benchmarks.bbob import baselines, compare, methods, report
from examples.benchmarks.bbob.landscape import landscape
from examples.benchmarks.bbob.trials import SETTINGS, BoxTrial, CubeView
from examples.benchmarks.regret.trials import BudgetSpent

SPHERE = landscape(1, 2, 1)  # its gap is the squared distance to its minimiser


def trial(setting, budget=None):
    started = BoxTrial(SPHERE, SETTINGS[setting], seed=0)
    started.budget = budget or started.budget
    return started


@pytest.fixture
def run(tmp_path):
    common = ["--functions", "1", "--dims", "2", "--instances", "1", "--results", str(tmp_path)]
    return lambda arguments, *more: compare.main([*common, *arguments.split(), *map(str, more)])


def test_lbfgsb_solves_the_sphere_and_stops_at_the_budget():
    exact = trial("value-gradient")
    assert SPHERE.score(SPHERE.gap(baselines.lbfgsb(exact))) == -8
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


@pytest.mark.parametrize("setting", ["value-gradient", "gradient", "duel"])
def test_kpm_minimises_and_its_claims_are_kept(setting):
    short = trial(setting, 8)
    assert SPHERE.gap(methods.study(short)) < SPHERE.median_gap / 2
    assert short.left == 0 and short.claims.keys() == {"mean", "std", "regret", "note"}


def test_it_resumes_borrows_and_leaves_out_what_has_no_gradient(run, tmp_path, capsys):
    chosen = "--methods baselines --functions 1 7 --settings gradient-noisy duel"
    run(chosen)
    first = capsys.readouterr()
    results = [json.loads(path.read_text()) for path in sorted(tmp_path.rglob("*.json"))]
    assert [(r["method"], r["function"]) for r in results] == [("es", 1), ("es", 7), ("adam", 1)]
    assert all(result["score"] < -1 for result in results)
    run(chosen)
    assert capsys.readouterr() == (first.out, "")
    run(chosen, "--results", tmp_path / "other", "--reference", tmp_path)
    assert capsys.readouterr() == (first.out, "")


def test_a_failed_run_is_reported_and_the_rest_go_on(run, tmp_path, monkeypatch):
    idle = methods.Method("kpm", ("duel",), (lambda trial: np.zeros(2),))
    monkeypatch.setitem(methods.METHODS, "kpm", idle)
    with pytest.raises(SystemExit, match="1 of 2 runs failed"):
        run("--settings duel")
    assert [path.parent.name for path in tmp_path.rglob("*.json")] == ["es"]


@pytest.mark.parametrize(
    "arguments",
    ["--functions 25", "--instances 3-1", "--dims 1", "--methods es --settings gradient"],
)
def test_a_bad_choice_is_refused(run, arguments):
    with pytest.raises(SystemExit, match="2"):
        run(arguments)


def test_the_summary_compares_on_shared_runs():
    common = {"setting": "duel", "dim": 2, "instance": 1, "seconds_per_round": 0.01}
    scores = {("kpm", 2): -1, ("kpm", 4): -5, ("es", 2): -2, ("es", 4): -2, ("es", 6): -8}
    results = [
        common | {"method": method, "function": function, "score": score, "tried_score": -6}
        for (method, function), score in scores.items()
    ]
    lines = report.tables(results).splitlines()
    assert "| f6 | – | -8.00 |" in lines
    row = "| duel | 2 | kpm | 2 | -3.00 ± 2.00 | -6.00 | -2.00 | 0.1 | 1 of 2 (50%) | 10.00 |"
    assert row in lines
    assert {"| f2 | +1.0 |", "| f4 | -3.0 |", "| all | -1.00 ± 2.00 |"} < set(lines)
