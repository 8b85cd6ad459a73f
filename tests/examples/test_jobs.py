"""The examples of the three jobs."""

import runpy

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import check_grad
from scipy.special import expit

from tests.conftest import ROOT


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda name: runpy.run_path(str(ROOT / "examples" / f"{name}.py"))


def test_the_atoms_relax_to_the_energy_that_bfgs_finds_in_fewer_calls(run):
    script = run("molecule")
    for name in ("O on Pt(111)", "ammonia"):
        ours, theirs = (script["results"][name, script[each]] for each in ("KPMin", "BFGS"))
        assert ours[0] < theirs[0] and ours[1] < theirs[1] + 0.005


def test_the_heat_sink_has_a_true_adjoint_and_the_optimum_of_l_bfgs_b(run):
    script = run("heat_sink")
    cost, ours = script["cost"], script["ours"]
    assert check_grad(lambda x: cost(x)[0], lambda x: cost(x)[1], script["start"]) < 1e-4
    assert ours.success and ours.fun == pytest.approx(script["theirs"].fun, abs=1e-5)
    assert ours.nfev < script["alone"].nfev


def test_the_candies_liked_are_those_that_win(run, tmp_path, monkeypatch):
    rng = np.random.default_rng(0)
    candies = pd.DataFrame(rng.random((20, 2)), columns=["sugarpercent", "pricepercent"])
    candies["winpercent"] = 100 * expit(candies @ [6, -2] - 2)
    candies.rename("candy {}".format).to_csv("candies.csv")
    monkeypatch.setattr("sys.argv", ["candies.py", "candies.csv"])
    table = run("candies")["table"]
    assert table.nlargest(5, "liking")["win rate"].mean() > table["win rate"].mean() + 10
    assert "Ranking: item" in (tmp_path / "candies.html").read_text("utf-8")


def test_the_laser_is_aligned_with_few_screens(run):
    script = run("laser")
    assert script["beam"].regret(script["best"].params) < 0.05
    assert 1 <= sum(o.feedback == "screen" for o in script["study"].observations) <= 12


def test_the_fibre_is_coupled(run):
    script = run("fibre")
    assert script["machine"].power(script["best"].params) > 0.95
