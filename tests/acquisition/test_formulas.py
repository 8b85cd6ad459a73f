"""Single formulas, each against a computation that shares no code with it."""

import numpy as np
import pytest
import torch
from gpytorch.kernels import RBFKernel

from kpm.acquisition import UCB, ConfidenceGap, InformationGain, InformationRatio, measurements
from kpm.acquisition.information import DIRECTIONS, challenges
from kpm.functionals import difference, gradient, value
from kpm.games import Player, catalogue
from kpm.models import FunctionalGP, Gaussian
from tests.references import points, tensor


def prior():
    return FunctionalGP([], RBFKernel())


def test_the_ratio_is_the_squared_gap_over_the_gain():
    model, x, y = prior(), points(5, 1, 2), points(7, 2, seed=1)
    gap, gain = ConfidenceGap(model, y, root_beta=3), InformationGain(model, value, Gaussian(0.5))
    delta = 3 * (2 - 2 * model.covar_module(x[:, 0], y).to_dense()).sqrt().amax(1)
    assert torch.allclose((-InformationRatio(gap, gain)(x)).exp(), delta**2 / np.log(1 + 1 / 0.5))


def test_weights_are_shares_of_the_variance_that_a_reading_explains():
    model, x, y = prior(), points(1, 2), points(2, 2, seed=1)
    explained = model.covar_module(x, y).to_dense()[0] ** 2 / (1 + 0.5)
    gain = InformationGain(model, value, Gaussian(0.5), value(y), tensor([1, 3]))
    assert torch.allclose(gain(x), -(1 - explained @ tensor([0.25, 0.75])).log())


def test_challengers_are_weighted_by_their_shares_of_the_regret():
    plus, minus, weights = challenges(tensor([7, 0, 2, 1]), incumbent=1)
    assert plus.tolist() == [0, 2, 3] and minus.tolist() == [1] * 3
    assert weights.tolist() == pytest.approx([0.7, 0.2, 0.1], abs=1 / DIRECTIONS)


@pytest.mark.parametrize("variance", [0.01, 4.0])
def test_one_combination_of_a_gradient_tells_all_under_an_isotropic_prior(variance, monkeypatch):
    """The partials are independent and alike, so the one along the covariance is sufficient."""
    x, y = points(3, 1, 4), points(2, 4, seed=1)
    gain = InformationGain(prior(), gradient, Gaussian(variance), difference(y[:1], y[1:]))
    whole = gain(x)
    monkeypatch.setattr(measurements, "TALL", 1)
    assert torch.allclose(gain(x), whole)


def test_without_the_level_ucb_bounds_the_lead_over_the_best_guess():
    rng = np.random.default_rng(0)
    for _ in range(20):
        arms, readings = np.diag(rng.uniform(0.2, 2, 4)), rng.normal(size=3)
        game, rows = catalogue.duels(arms, "first"), arms[0] - arms[1:]
        player = Player(game, UCB(root_beta=0.5))
        for j, reading in enumerate(readings, 1):
            player.tell(game.names.index(f"0 against {j}"), reading)
        covariance = np.linalg.inv(np.eye(4) + rows.T @ rows)
        mean = arms @ covariance @ rows.T @ readings
        leads = arms - arms[mean.argmax()]
        bound = mean + 0.5 * np.sqrt((leads @ covariance * leads).sum(1))
        assert game.rewards[player.ask()].argmax() == bound.argmax()
