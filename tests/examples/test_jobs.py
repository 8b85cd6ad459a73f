"""The examples of the three jobs, and the check on real choices."""

import re
import runpy

import pandas as pd
import pytest
from scipy.optimize import check_grad, minimize
from scipy.special import log_ndtr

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


def test_the_candies_liked_are_those_that_win(run, tmp_path):
    table = run("candies")["table"]
    assert table.nlargest(5, "liking")["win rate"].mean() > table["win rate"].mean() + 5
    assert "Ranking: item" in (tmp_path / "candies.html").read_text("utf-8")


def test_the_laser_is_aligned_with_few_screens(run):
    script = run("laser")
    assert script["beam"].regret(script["best"].params) < 0.05
    assert 1 <= sum(o.feedback == "screen" for o in script["study"].observations) <= 12


def test_each_car_picked_beats_the_two_beside_it(run, data):
    duels, table = run("benchmarks/quality/cars")["read"](), pd.read_csv(data / "cars_us.csv")
    price = duels.cars[..., list(table.columns[3:]).index("price")].numpy() * 35 + 15
    picked = table[table["choice"] == 1].sort_values("obsnum")
    assert price[::2, 0] == pytest.approx(picked["price"].to_numpy())
    assert price[:, 1].sum() == pytest.approx(table["price"].sum() - picked["price"].sum())
    assert (duels.person[1::2] == picked["id"]).all()


def test_the_car_benchmark_scores_both_models(run, capsys):
    run("benchmarks/quality/cars")["main"](["--duels", "20", "--repeats", "1", "--people", "3"])
    losses = dict(re.findall(r"^(\w+) +(\S+) ±", capsys.readouterr().out, re.M))
    ours, theirs, difference = (float(losses[k]) for k in ("kpm", "PairwiseGP", "difference"))
    assert 0.3 < ours < 1.2 and 0.3 < theirs < 1.2
    assert difference == pytest.approx(ours - theirs, abs=2e-4)


def test_many_noisy_votes_told_at_once_are_not_mistaken_for_detail(run):
    """The yardstick is a linear probit model."""
    script = run("benchmarks/quality/cars")
    cars = script["read"]().cars
    train, test = cars[:6000:20], cars[6000::3]
    leads, held = ((each[:, 0] - each[:, 1]).numpy() for each in (train, test))
    weights = minimize(lambda w: w @ w / 2 - log_ndtr(leads @ w).sum(), 0 * leads[0]).x
    assert script["kpm_loss"](train, test).mean() < -log_ndtr(held @ weights).mean()
