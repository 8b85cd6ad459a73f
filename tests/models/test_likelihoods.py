"""Likelihoods that give only a log density, against closed forms and sums over a grid."""

import pytest
import torch
from gpytorch.kernels import RBFKernel, ScaleKernel
from torch.distributions import Normal, StudentT
from torch.testing import assert_close

from kpm.functionals import difference, value
from kpm.models import Evidence, FunctionalGP, Gaussian, Likelihood, Probit, Readings
from kpm.models.fitting import refit
from tests.references import points, tensor


class Noise(Likelihood):
    def __init__(self, std):
        super().__init__()
        self.log_std = torch.nn.Parameter(tensor(std).log())

    def log_density(self, values, f):
        return Normal(f, self.log_std.exp()).log_prob(values)


class Sign(Likelihood):
    outcomes = (1, -1)

    def log_density(self, values, f):
        return torch.special.log_ndtr(values * f)


class Student(Likelihood):
    def log_density(self, values, f):
        return StudentT(4.0, f, 0.3).log_prob(values)


def model(rows, values, likelihood):
    kernel = ScaleKernel(RBFKernel()).double()
    kernel.initialize(outputscale=2.0, **{"base_kernel.lengthscale": 0.3})
    return FunctionalGP([Readings(rows, values, likelihood)], kernel)


X = points(8, 2)
NUMBERS, VOTES = (value(X), X[:, 0].sin()), (difference(X, X.roll(1, 0)), (X[:, 0] - 0.5).sign())


@pytest.mark.parametrize(
    ("data", "own", "closed"),
    [
        (VOTES, Sign(), Probit()),
        (NUMBERS, Noise(0.5), Gaussian(0.5**2)),
        (NUMBERS, Noise(0.01), Gaussian(0.01**2)),
    ],
)
def test_quadrature_gives_what_the_closed_forms_do(data, own, closed):
    def summary(likelihood):
        gp = model(*data, likelihood)
        posterior, evidence = gp.posterior(points(3, 2, seed=1)), Evidence(gp)()
        slopes = torch.autograd.grad(evidence, [*gp.covar_module.parameters()])
        return posterior.mean, posterior.variance, evidence, slopes

    assert_close(summary(own), summary(closed), atol=1e-4, rtol=0)
    belief = tensor([0.0, 1.0, -3.0]), tensor([0.1, 4.0, 0.0])
    assert_close(own.precision(*belief), closed.precision(*belief), atol=0, rtol=0.01)
    assert own.noise_std == (closed.noise_std and pytest.approx(closed.noise_std, rel=0.01))


@torch.no_grad()
def test_one_heavy_tailed_reading_gives_the_moments_of_the_exact_posterior():
    gp, f = model(value(X[:1]), tensor([1.5]), Student()), torch.linspace(-12, 12, 9601).double()
    mass = (Normal(0, 2**0.5).log_prob(f) + Student().log_density(tensor(1.5), f)).exp() / 400
    mean, square = (mass * f).sum() / mass.sum(), (mass * f * f).sum() / mass.sum()
    posterior = gp.posterior(X[:1])
    found = posterior.mean.item(), posterior.variance.item(), Evidence(gp)().item()
    exact = torch.stack([mean, square - mean**2, mass.sum().log()]).tolist()
    assert found == pytest.approx(exact, abs=0.003)
    assert Student().noise_std == pytest.approx(0.3 * (7 / 5) ** 0.5, rel=0.01)


def test_its_parameters_are_fitted():
    x = points(60, 1)
    errors = 0.2 * torch.randn(60, generator=torch.Generator().manual_seed(0))
    refit(model(value(x), (3 * x[:, 0]).sin() + errors, noise := Noise(1.0)), 30)
    assert noise.noise_std == pytest.approx(errors.std().item(), rel=0.15)


def test_what_is_no_likelihood_of_these_values_is_refused():
    class Unlisted(Sign):
        outcomes = None

    with pytest.raises(NotImplementedError, match="log_density"):
        Readings(*NUMBERS, Likelihood())
    with pytest.raises(ValueError, match="list its `outcomes`"):
        Readings(*VOTES, Unlisted())
    with pytest.raises(ValueError, match="only its outcomes"):
        Readings(*NUMBERS, Sign())
