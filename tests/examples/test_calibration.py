import numpy as np
import pytest
import torch

from examples.benchmarks import calibration


def test_draws_have_the_covariance_of_their_kernel():
    with torch.random.fork_rng():
        f = calibration.Draw(2, 1.0, np.random.default_rng(0))
    steps = np.random.default_rng(1).normal(0, 0.2, (6, 2))
    covariance = np.cos(steps @ f.waves.T) @ f.weights**2 / 2
    expected = f.kernel(torch.tensor(steps), torch.zeros(1, 2).double()).to_dense().detach()
    assert covariance == pytest.approx(expected[:, 0], abs=0.1 * f.kernel.outputscale.item())
