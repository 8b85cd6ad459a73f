"""kpm's model beside the ones that it replaces. docs/botorch.md is run with the other pages."""

import gpytorch
import pytest
import torch
from botorch.acquisition import qKnowledgeGradient
from botorch.models import PairwiseGP
from gpytorch.kernels import RBFKernel, RBFKernelGrad, ScaleKernel
from torch.testing import assert_close

from kpm.functionals import difference, gradient, stack, value
from kpm.models import FunctionalGP, Gaussian, Probit, Readings
from tests.references import points, tensor


def f(x):
    return (3 * x).sin().sum(-1)


def scaled(base, outputscale):
    kernel = ScaleKernel(base).double()
    kernel.outputscale, base.lengthscale = tensor(outputscale), tensor(0.4)
    return kernel


def test_it_agrees_with_gpytorchs_derivative_gp():
    class DerivativeGP(gpytorch.models.ExactGP):
        def forward(self, x):
            zeros = x.new_zeros(len(x), 3)
            return gpytorch.distributions.MultitaskMultivariateNormal(zeros, kernel(x))

    x, at, kernel = points(5, 2), points(1, 2, seed=1), scaled(RBFKernelGrad(), 1.0)
    y = torch.column_stack([f(x), 3 * (3 * x).cos()])
    noise = gpytorch.likelihoods.MultitaskGaussianLikelihood(3, has_task_noise=False).double()
    noise.noise = tensor(0.01)
    theirs = DerivativeGP(x, y, noise).eval()(at)
    readings = [
        Readings(value(x), y[:, 0], Gaussian(0.01)),
        Readings(gradient(x), y[:, 1:].flatten(), Gaussian(0.01)),
    ]
    model = FunctionalGP(readings, scaled(RBFKernel(), 1.0))
    ours = model.posterior_of(stack([value(at), gradient(at)]))
    assert_close(ours.mean, theirs.mean[0])
    assert_close(ours.covariance_matrix, theirs.covariance_matrix)


def test_it_is_close_to_pairwise_gp_with_utilities_smaller_by_root_two():
    x, pairs = points(20, 2), torch.arange(20).view(10, 2)
    comparisons = pairs.gather(1, f(x[pairs]).argsort(descending=True))
    theirs = PairwiseGP(x, comparisons, covar_module=scaled(RBFKernel(), 0.5)).posterior(x)
    duels = Readings(difference(*x[comparisons.T]), torch.ones(10, dtype=torch.long), Probit())
    ours = FunctionalGP([duels], scaled(RBFKernel(), 0.25)).posterior(x)
    assert_close(ours.mean * 2**0.5, theirs.mean, atol=0.04, rtol=0)
    assert_close(ours.variance * 2, theirs.variance, atol=0.02, rtol=0)


def test_fantasised_duels_are_close_to_real_ones():
    a, b = points(2, 9, 2)
    model = FunctionalGP([Readings(difference(a, b), (f(a) - f(b)).sign(), Probit())])
    duel, outcomes = difference(*points(2, 1, 2, seed=1)), tensor([[1], [-1]])
    together = model.condition(Readings(duel, outcomes, Probit())).posterior(a).mean
    apart = [model.condition(Readings(duel, one, Probit())).posterior(a).mean for one in outcomes]
    assert_close(together, torch.stack(apart), atol=0.2, rtol=0)
    assert (apart[0] - apart[1]).abs().max() > 1


def test_the_knowledge_gradient_is_differentiated_through_fantasies():
    x = points(3, 2)
    model = FunctionalGP([Readings(gradient(x), (3 * x).cos().flatten(), Gaussian())])
    at = points(1, 3, 2, seed=1).requires_grad_()
    assert torch.autograd.gradcheck(qKnowledgeGradient(model, num_fantasies=2), at)


def test_a_state_dict_carries_what_was_learned_and_leaves_what_was_told():
    def model_of(n, variance):
        x = points(n, 2)
        told = Readings(value(x), f(x), Gaussian(tensor([variance] * n)))
        return FunctionalGP([told, Readings(gradient(x), x.flatten(), Gaussian())])

    small, large = model_of(3, 0.1), model_of(4, 0.2)
    small.readings[1].likelihood.raw_variance.data.fill_(0)
    large.load_state_dict(small.state_dict())
    assert_close(large.readings[0].likelihood.variance, tensor([0.2] * 4))
    assert large.readings[1].likelihood.variance == 1


@pytest.mark.parametrize("labels", [[1, 0], [1, 2], [1, torch.nan]])
def test_labels_that_are_no_outcomes_are_refused(labels):
    with pytest.raises(ValueError, match="-1"):
        Readings(difference(*points(2, 2, 2)), tensor(labels), Probit())
