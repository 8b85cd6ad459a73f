import gpytorch
import numpy as np
import pytest
import torch

import kpm
from kpm.functionals import difference, gradient, hessian, stack, value
from kpm.games import KernelGame, LinearGame, Player, simulate
from kpm.models import FunctionalGP, Gaussian, Readings
from tests.references import points, tensor

X = points(6, 3)


def rbf(lengthscale=0.5):
    kernel = gpytorch.kernels.RBFKernel().double()
    kernel.lengthscale = lengthscale
    return kernel


def linear():
    kernel = gpytorch.kernels.LinearKernel().double()
    kernel.variance = tensor(1.0)
    return kernel


OPERATORS = [value(X[:1]), gradient(X[1:2]), difference(X[2:3], X[:1]), value(X[3:]), None, None]
HISTORY = [(0, [0.3]), (1, [0.5, -1, 0.2]), (2, [0.1]), (3, [1, 0, 0.4]), (0, [0.6]), (4, [])]


def told(game, policy=None):
    player = Player(game, policy)
    for action, reading in HISTORY:
        player.tell(action, reading)
    return player


@pytest.mark.parametrize("information", ["full", "directed"])
def test_the_linear_kernel_equals_the_d_by_d_form(information):
    x, policy = X.numpy(), kpm.IDS("confidence", information)
    features = told(LinearGame(x, [x[0], np.eye(3), x[2] - x[0], x[3:], None, None], 0.5), policy)
    kernel = told(KernelGame(linear(), value(X), OPERATORS, 0.5), policy)
    assert np.allclose(kernel.means(), features.means())
    assert np.allclose(kernel.decide(), features.decide())


@pytest.mark.filterwarnings("ignore:The game is hopeless")
@pytest.mark.parametrize("kernel", [linear, rbf])
def test_a_kernel_game_has_the_posterior_of_the_gaussian_process(kernel):
    observed = stack([OPERATORS[z] for z, reading in HISTORY if reading])
    values = tensor([number for _, reading in HISTORY for number in reading])
    model = FunctionalGP([Readings(observed, values, Gaussian(tensor(0.25)))], kernel())
    posterior = model.posterior_of(value(X))
    player = told(KernelGame(kernel(), value(X), OPERATORS, 0.5))
    assert np.allclose(player.means(), posterior.mean.detach())
    assert np.allclose(player._belief(0).reward_variance(), posterior.variance.detach())


def test_kernel_duels_are_locally_observable():
    a, b = X[torch.triu_indices(4, 4)]
    duels = [difference(x[None], y[None]) for x, y in zip(a, b, strict=True)]
    result = KernelGame(rbf(), (value(a) + value(b)) * 0.5, duels).classify()
    assert (result.regime, result.pareto) == ("local", [0, 4, 7, 9])


def test_theta_stands_for_a_function_and_ids_finds_its_peak():
    x = torch.linspace(0, 1, 9, dtype=torch.float64)[:, None]
    operators = [stack([value(p[None]), gradient(p[None])]) for p in x]
    game = KernelGame(rbf(0.2), value(x), operators, noise=0.1)
    theta = game.theta(lambda x: torch.sin(4 * x).sum(-1))
    expected = torch.cat([torch.sin(4 * x), 4 * torch.cos(4 * x)], 1)
    assert np.allclose(np.array(game.operators) @ theta, expected, atol=1e-4)
    assert simulate(game, theta, rounds=40, seed=0).player.means().argmax() == 3


def test_bad_functionals_are_refused_by_action():
    with pytest.raises(ValueError, match=r"action 1's operator must come from kpm\.functionals"):
        KernelGame(rbf(), value(X[:2]), [None, X[1]])
    with pytest.raises(ValueError, match="not finite in action 0's operator"):
        KernelGame(rbf(), value(X[:1]), [value(X[:1] * np.nan)])
    with pytest.raises(ValueError, match="the limit is 2,000"):
        KernelGame(rbf(), value(points(2001, 1)), [None] * 2001)


@torch.no_grad()
def test_theta_stands_for_a_function_whose_derivatives_vanish():
    x = torch.linspace(0, 2, 3, dtype=torch.float64)[:, None]
    game = KernelGame(gpytorch.kernels.RBFKernel(), value(x), [hessian(p) for p in x[:, None]])
    theta = game.theta(lambda x: 2 * x.sum(-1))
    assert np.allclose(game.rewards @ theta, [0, 2, 4])
    assert np.allclose(np.vstack(game.operators) @ theta, 0)
