"""Single formulas of the likelihoods and the posterior, against independent computations."""

import numpy as np
import pytest
import torch
from scipy.stats import norm

from kpm.functionals import gradient, value
from kpm.models import FunctionalGP, Gaussian, Probit, Readings
from tests.references import points, tensor


@pytest.mark.parametrize("scale", [0.2, 3.0])
def test_the_threshold_of_a_tie_is_in_units_of_the_scale(scale):
    total = np.hypot(0.7, scale)
    win, loss = norm.cdf((np.array([0.3, -0.3]) - 0.5 * scale) / total)
    found = Probit(0.5, scale).log_probability(tensor([1, -1, 0]), tensor(0.3), tensor(0.7**2))
    assert found.exp().tolist() == pytest.approx([win, loss, 1 - win - loss])


def test_anticipated_readings_keep_the_mean_and_shrink_the_covariance_as_real_ones_do():
    noise, rows, x = Gaussian(0.1), gradient(points(2, 2, seed=1)), points(5, 2, seed=2)
    model = FunctionalGP([Readings(value(points(4, 2)), 3 * points(4), noise)])
    expected = model.anticipating([(rows, noise)]).posterior_of(value(x))
    real = model.condition(Readings(rows, points(4), noise)).posterior_of(value(x))
    assert torch.allclose(expected.mean, model.posterior_of(value(x)).mean)
    assert torch.allclose(expected.covariance_matrix, real.covariance_matrix)
