"""kpm's model beside the ones that it replaces. docs/botorch.md is run with the other pages."""

import gpytorch
import pytest
import torch
from botorch.acquisition import qKnowledgeGradient, qLogNoisyExpectedImprovement
from botorch.generation import MaxPosteriorSampling
from botorch.models import PairwiseGP
from botorch.optim import optimize_acqf
from gpytorch.kernels import RBFKernel, RBFKernelGrad, ScaleKernel
from torch.testing import assert_close

from kpm.acquisition import InformationGain, InformationRatio, PosteriorGap
from kpm.functionals import difference, gradient, stack, value
from kpm.models import FunctionalGP, Gaussian, Probit, Readings
from kpm.models.fitting import log_posterior, refit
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


def test_comparisons_condition_a_model_of_duels_as_they_do_pairwise_gp():
    a, b, new = points(3, 3, 2)
    model = FunctionalGP([Readings(difference(a, b), torch.ones(3), Probit())])
    rows = difference(torch.cat([a, new[[2, 0]]]), torch.cat([b, new[[1, 1]]]))
    whole = FunctionalGP([Readings(rows, torch.ones(5), Probit())])
    grown = model.condition_on_observations(new, torch.tensor([[2, 1], [0, 1]]))
    assert_close(grown.posterior(new).mean, whole.posterior(new).mean, atol=1e-4, rtol=0)
    for refusing, y in [(model, [[0, 3]]), (model, [[0.5, 1]]), (of_values(), [[0, 1]])]:
        with pytest.raises(ValueError, match="neither"):
            refusing.condition_on_observations(new, y)


def of_values():
    return FunctionalGP([Readings(value(x := points(8, 2)), f(x), Gaussian())])


def ids(model, contenders):
    gap, gain = PosteriorGap(model, contenders), InformationGain(model, value, model.likelihood)
    return gap, gain, InformationRatio(gap, gain)


@pytest.mark.parametrize("pending", [None, points(1, 2, seed=3)])
def test_gaps_and_gains_follow_a_refit(pending):
    model, contenders, at = of_values(), points(9, 2, seed=1), points(4, 1, 2, seed=2)

    def values(functions):
        for each in functions:
            each.X_pending = pending
        return torch.stack([each(at) for each in functions])

    before = values(old := ids(model, contenders))
    refit(model, 5)
    assert_close(values(old), values(ids(model, contenders)))
    assert not torch.isclose(values(old), before).any()


def test_single_precision_bounds_and_contenders_are_taken():
    torch.manual_seed(0)
    bounds = torch.tensor([[0.0, 0.0], [1.0, 1.0]], dtype=torch.float32)
    ratio = ids(of_values(), points(9, 2, seed=1).float())[2]
    best, height = optimize_acqf(ratio, bounds, 1, 2, 16, options={"maxiter": 5})
    assert height.item() == pytest.approx(ratio(best.double()).item(), abs=1e-4)


def test_what_the_manual_offers_for_noisy_improvement_and_thompson_sampling_works():
    torch.manual_seed(0)
    model, x = of_values(), points(8, 2)
    assert qLogNoisyExpectedImprovement(model, x)(x[:, None])[f(x).argmin()] < -5
    assert f(MaxPosteriorSampling(model)(x)) > f(x).median()


def test_a_fit_stays_within_a_priors_support_and_does_not_hide_a_kernels_bug():
    class Broken(RBFKernel):
        def forward(self, *args, **kwargs):
            raise RuntimeError("a bug")

    readings = of_values().readings
    kernel = RBFKernel(lengthscale_prior=gpytorch.priors.UniformPrior(0.68, 0.7))
    assert refit(model := FunctionalGP(readings, kernel), 5) == pytest.approx(log_posterior(model))
    assert 0.68 <= kernel.lengthscale <= 0.7
    with pytest.raises(RuntimeError, match="a bug"):
        refit(FunctionalGP(readings, Broken()), 5)
