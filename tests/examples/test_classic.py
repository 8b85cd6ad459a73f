import numpy as np
import pytest
import torch

from examples.benchmarks import peers, trials
from examples.benchmarks.classic import shifted
from kpm.problems import FUNCTIONS


def test_a_duel_costs_the_average_of_its_points():
    u = FUNCTIONS["branin"]
    trial = trials.FunctionTrial(u, budget=1, seed=0)
    assert trial.duel(u.argmax, np.zeros(2)) == "a"
    assert trial.regret == pytest.approx([(308.1291 - 0.3979) / 51.25353 / 2])
    with pytest.raises(trials.BudgetSpent):
        trial.gradient(u.argmax)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_shift_moves_the_optimum_and_keeps_its_value(name):
    u = FUNCTIONS[name]
    points = np.random.default_rng(0).random((2000, u.dim))
    before = u.value(points)
    moved = [shifted(u, seed) for seed in range(12)]
    for v in moved:
        assert v.maximum == pytest.approx(u.maximum, abs=1e-7)
        assert v.regret(points).min() > 0 and np.abs(v.argmax - 0.5).max() < 0.451
    assert np.ptp([v.argmax for v in moved], axis=0).min() > 0.5
    assert shifted(u, 0).argmax == pytest.approx(moved[0].argmax)
    assert np.array_equal(u.value(points), before)


def test_the_gpytorch_peer_ignores_its_zero_values():
    x = np.random.default_rng(0).random((12, 2))
    slope = torch.tensor([[1.0, -1.0]] * 12, dtype=torch.float64)
    model = peers.GradientGP(torch.from_numpy(x), slope).eval()
    mean = model(torch.tensor([[0.3, 0.5], [0.7, 0.5]]).double()).mean[:, 0].detach()
    assert float(mean[1] - mean[0]) == pytest.approx(0.4, abs=0.04)


def test_a_method_must_spend_its_budget():
    with pytest.raises(RuntimeError, match="left 2 queries"):
        trials.FunctionTrial(FUNCTIONS["branin"], budget=2, seed=0).spend(lambda trial: [0, 0])
