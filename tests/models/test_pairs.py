"""An effect for each pair, and stated probabilities, against what is known exactly."""

import numpy as np
import pytest
import torch
from gpytorch.kernels import RBFKernel
from scipy.special import expit
from scipy.stats import multivariate_normal, norm

from kpm.functionals import difference, value
from kpm.models import FunctionalGP, Probit, Readings
from kpm.models.fitting import Evidence, log_posterior, vector_of

X = torch.tensor([[0.0], [0.5], [1.3], [2.0]], dtype=torch.float64)
PAIRS = [(0, 1), (1, 0), (0, 1), (1, 2), (2, 3), (3, 2), (0, 3)]
ODDS = np.array([1.0, -0.4, 0.7, -1.5, 0.3, 0.2, 2.0])


def model_of(pairs, values, likelihood, count=None):
    first, second = np.transpose(pairs)
    readings = Readings(difference(X[first], X[second]), torch.tensor(values), likelihood, count)
    return FunctionalGP([readings], RBFKernel().double(), tolerance=1e-10)


def joint(pairs, lasting):
    """The prior covariance of f, the rows' map from f, and the covariance of their unit noise."""
    rows = np.subtract(*np.eye(4)[np.transpose(pairs)])
    same = (rows @ rows.T / 2).round(1)
    noise = lasting * same * (abs(same) == 1) + (1 - lasting) * np.eye(len(pairs))
    return RBFKernel().double()(X).to_dense().detach().numpy(), rows, noise


@pytest.mark.parametrize("copies", [1, 40])  # so many rows go to the low-rank solver
def test_probabilities_give_the_exact_gaussian_posterior_and_evidence(copies):
    pairs, odds = PAIRS * copies, np.tile(ODDS, copies)
    model = model_of(pairs, expit(2 * odds), Probit(lasting=0.6, sharpness=2.0))
    prior, rows, noise = joint(pairs, 0.6)
    gain = np.linalg.solve(total := rows @ prior @ rows.T + noise, rows @ prior).T
    found = model.posterior_of(value(X))
    assert found.mean.detach().numpy() == pytest.approx(gain @ odds, abs=1e-6)
    expected = prior - gain @ rows @ prior
    assert found.covariance_matrix.detach().numpy() == pytest.approx(expected, abs=1e-6)
    evidence = multivariate_normal(cov=4 * total).logpdf(2 * odds)
    assert log_posterior(model) == pytest.approx(evidence, abs=1e-4)


@pytest.mark.parametrize("asked", [(1, 0), (2, 1), (0, 2)])
def test_a_repeat_is_expected_to_tell_what_it_then_tells(asked):
    likelihood, row = Probit(lasting=0.6, sharpness=1.0), difference(X[[asked[0]]], X[[asked[1]]])
    before = model_of(PAIRS, expit(ODDS), likelihood)
    after = model_of([*PAIRS, asked], expit([*ODDS, 0.1]), likelihood).posterior_of(row)
    now = before.posterior_of(row)
    expected = before.process.precision(row, likelihood, now.mean, now.variance)
    assert expected.item() == pytest.approx((1 / after.variance - 1 / now.variance).item())


def test_votes_agree_with_importance_sampling():
    pairs, signs = [(0, 2), (2, 0), (1, 3), (0, 1)], np.array([1.0, 1, -1, 1])
    count, rng = np.array([5.0, 1, 3, 1]), np.random.default_rng(0)
    model = model_of(pairs, signs, Probit(lasting=0.5), torch.tensor(count))
    prior, rows, _ = joint(pairs, 0.5)
    f = rng.multivariate_normal(np.zeros(4), prior, 200_000)
    effects = rng.normal(0, 0.5**0.5, (len(f), 3))[:, [0, 0, 1, 2]] * [1, -1, 1, 1]
    weights = np.exp(norm.logcdf(signs * (f @ rows.T + effects) / 0.5**0.5) @ count)
    mean = model.posterior_of(value(X)).mean.detach().numpy()
    assert mean == pytest.approx(weights @ f / weights.sum(), abs=0.02)
    assert log_posterior(model) == pytest.approx(np.log(weights.mean()), abs=0.05)


def test_the_evidence_has_the_slopes_of_its_finite_differences():
    values = [1.0, 1.0, 0.0, -1.0, 0.8, 0.3, 1.0]
    model = model_of(PAIRS, np.array(values), Probit(None, None, None, None, None))
    Evidence(model)._total().backward()
    for parameter in model.likelihoods.parameters():
        heights = []
        for step in (1e-4, -2e-4, 1e-4):
            parameter.data += step
            heights.append(log_posterior(model))
        assert parameter.grad.item() == pytest.approx((heights[0] - heights[1]) / 2e-4, abs=2e-3)


def test_votes_that_are_never_repeated_have_the_model_without_effects():
    pairs, values = [(0, 1), (1, 2), (3, 0)], np.array([1.0, -1.0, 1.0])
    plain, own = (model_of(pairs, values, Probit(lasting=x, sharpness=x)) for x in (0.0, None))
    assert log_posterior(own) == pytest.approx(log_posterior(plain))
    assert len(vector_of(own)) == len(vector_of(plain))
    with pytest.raises(ValueError, match="lasting must be at least 0 and below 1"):
        Probit(lasting=1.0)
