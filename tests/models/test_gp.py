import copy
import pickle

import pytest
import torch
from botorch.acquisition import UpperConfidenceBound, qLogExpectedImprovement
from botorch.acquisition.preference import AnalyticExpectedUtilityOfBestOption
from botorch.fit import fit_gpytorch_mll
from botorch.optim import optimize_acqf
from botorch.sampling import SobolQMCNormalSampler
from gpytorch.kernels import PeriodicKernel
from torch.testing import assert_close

from kpm.functionals import difference, gradient, stack, value
from kpm.kernels.gram import Gram
from kpm.models import Evidence, FunctionalGP, Gaussian, Probit, Readings, fitting
from kpm.models.priors import default_kernel
from tests.conftest import reference
from tests.references import kernel_of, model_of, operator_of, points, tensor

BOUNDS = tensor([[0, 0], [1, 1]])
PEAK = tensor([0.3, 0.7])


def f(x):
    return -4 * (x - PEAK).square().sum(-1)


def gradients(x, likelihood=None):
    return Readings(gradient(x), (-8 * (x - PEAK)).flatten(), likelihood or Gaussian(0.01))


def duels(n, seed=0, likelihood=None):
    a, b = points(2, n, 2, seed=seed)
    return Readings(difference(a, b), (f(a) - f(b)).sign(), likelihood or Probit())


def assert_same_posterior(one, other, atol=1e-8):
    probe = stack([value(points(4, 2, seed=9)), gradient(points(1, 2, seed=8))])
    p, q = one.posterior_of(probe), other.posterior_of(probe)
    assert_close(p.mean, q.mean, atol=atol, rtol=0)
    assert_close(p.covariance_matrix, q.covariance_matrix, atol=atol, rtol=atol)
    assert_close(one.process.mean(probe), q.mean, atol=atol, rtol=0)


@pytest.mark.parametrize("case", reference("posteriors"), ids=lambda case: case["title"])
def test_posteriors_match_dense_algebra(case):
    posterior = model_of(case).posterior_of(operator_of([a["reward"] for a in case["actions"]]))
    assert_close(posterior.mean, tensor(case["mean"]), atol=1e-7, rtol=0)
    assert_close(posterior.covariance_matrix, tensor(case["covariance"]), atol=1e-7, rtol=0)


@pytest.mark.parametrize("case", reference("duels"), ids=lambda case: case["title"])
def test_duels_match_monte_carlo(case):
    x, (a, b, outcome) = tensor(case["points"]), zip(*case["duels"], strict=True)
    signs = tensor([{"a": 1, "b": -1, "tie": 0}[o] for o in outcome])
    readings = Readings(difference(x[list(a)], x[list(b)]), signs, Probit(case["tie_threshold"]))
    model = FunctionalGP([readings], kernel_of(case))
    posterior = model.posterior_of(difference(x[1:], x[:1]))
    assert_close(posterior.mean, tensor(case["mean"]), atol=0.03, rtol=0)
    assert_close(posterior.stddev, tensor(case["std"]), atol=0.03, rtol=0)
    assert Evidence(model)().item() * len(signs) == pytest.approx(case["log_evidence"], abs=0.03)


def test_gaussian_evidence_is_the_normal_density_and_merging_repeats_changes_nothing():
    x, y, kernel = points(2, 2)[[0, 0, 0, 1]], tensor([1, 2, 4, 0]), PeriodicKernel().double()
    apart = FunctionalGP([Readings(value(x), y, Gaussian(0.3))], kernel)
    count, scatter = tensor([3, 1]), tensor([14 / 3, 0])
    merged = Readings(value(x[2:]), tensor([7 / 3, 0]), Gaussian(0.3), count, scatter)
    merged = FunctionalGP([merged], kernel)
    normal = torch.distributions.MultivariateNormal(
        0 * y, kernel(x).to_dense() + 0.3 * torch.eye(4)
    )
    assert_close(4 * Evidence(apart)(), normal.log_prob(y))
    assert_close(2 * Evidence(merged)(), normal.log_prob(y))
    assert_close(apart.posterior(x).variance, merged.posterior(x).variance)


def test_identical_duels_may_share_a_site():
    a, b = points(2, 1, 2)
    signs = tensor([1] * 14 + [-1] * 6)
    apart = Readings(difference(a.expand(20, 2), b), signs, Probit())
    merged = Readings(difference(a.expand(2, 2), b), tensor([1, -1]), Probit(), tensor([14, 6]))
    assert_same_posterior(FunctionalGP([apart]), FunctionalGP([merged]), atol=1e-3)


def test_the_gradient_of_the_evidence_with_duels_ties_and_values():
    votes = duels(12, likelihood=Probit(None, None))
    votes.values[:2] = 0
    x = points(4, 2, seed=5)
    model = FunctionalGP([votes, Readings(value(x), f(x), Gaussian())])
    evidence = Evidence(model)
    slopes = torch.autograd.grad(evidence(), list(model.parameters()))
    for parameter, slope in zip(model.parameters(), slopes, strict=True):
        values = []
        for step in (1e-3, -2e-3):
            parameter.data += step
            values.append(evidence().item())
        parameter.data += 1e-3
        assert slope.sum().item() == pytest.approx((values[0] - values[1]) / 2e-3, abs=1e-4)


def test_conditioning_equals_building_from_everything():
    x = points(7, 2)
    grown = (
        FunctionalGP([gradients(x[:5])]).condition(gradients(x[5:6])).condition(gradients(x[6:]))
    )
    assert len(grown.process.updates) == 3
    assert_same_posterior(grown, FunctionalGP([gradients(x)]))
    every = duels(7)
    first, last = every._select(torch.arange(5)), every._select(torch.arange(5, 7))
    assert_same_posterior(FunctionalGP([first]).condition(last), FunctionalGP([every]), atol=1e-3)


def test_the_posterior_follows_the_hyperparameters_and_survives_copying():
    model = FunctionalGP([gradients(points(5, 2), Gaussian()), duels(4)])
    before = model.posterior(points(3, 2)).mean
    model.covar_module.base_kernel.lengthscale = tensor([0.1, 0.2])
    assert (model.posterior(points(3, 2)).mean - before).abs().max() > 0.05
    fresh = FunctionalGP([gradients(points(5, 2), Gaussian()), duels(4)])
    fresh.load_state_dict(model.state_dict())
    for other in (fresh, copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        assert_same_posterior(other, model, atol=1e-3)


def test_the_slope_of_the_mean_at_an_observed_point_is_the_mean_gradient():
    x = points(4, 2)
    model, at = FunctionalGP([gradients(x)]), x.clone().requires_grad_()
    (slope,) = torch.autograd.grad(model.posterior(at).mean.sum(), at)
    assert_close(slope.flatten(), model.posterior_of(gradient(x)).mean)


@pytest.mark.parametrize(
    ("readings", "acquisition", "q"),
    [
        (gradients(points(8, 2), Gaussian()), lambda m: UpperConfidenceBound(m, 0.01), 1),
        (gradients(points(8, 2)), lambda m: qLogExpectedImprovement(m, -5.0), 1),
        (duels(40), AnalyticExpectedUtilityOfBestOption, 2),
    ],
)
def test_botorch_fits_the_model_and_optimises_on_it(readings, acquisition, q):
    torch.manual_seed(0)
    model = FunctionalGP([readings])
    before = Evidence(model)().item()
    assert fit_gpytorch_mll(Evidence(model))().item() > before + 0.01
    best, _ = optimize_acqf(acquisition(model), BOUNDS, q, num_restarts=2, raw_samples=32)
    assert (best - PEAK).norm(dim=-1).min() < 0.2


def test_fantasies_are_models_conditioned_one_by_one():
    model, x = FunctionalGP([gradients(points(4, 2))]), points(2, 3, 2, seed=1)
    sampler = SobolQMCNormalSampler(torch.Size([4]), seed=0)
    fantasy = model.fantasize(x, sampler)
    assert fantasy.batch_shape == (4, 2)
    single = model.condition_on_observations(x[1], fantasy.readings[-1].values[3, 1, :, None])
    probe = points(5, 2, seed=2)
    assert_close(fantasy.posterior(probe).mean[3, 1], single.posterior(probe).mean)
    assert_close(fantasy.posterior(probe).variance[3, 1], single.posterior(probe).variance)


def test_a_failed_fit_keeps_the_last_good_values(monkeypatch):
    model = FunctionalGP([gradients(points(5, 2), Gaussian())])
    fitting.refit(model, 10)
    good = model._hyperparameters()
    monkeypatch.setattr(Gram, "_terms", lambda *a, real=Gram._terms: real(*a) * torch.nan)
    fitting.refit(model, 10)
    assert torch.equal(model._hyperparameters(), good)


@pytest.mark.parametrize("seed", range(3))
def test_absurd_hyperparameters_have_no_evidence_and_leave_no_trace(seed):
    model, untouched = (FunctionalGP([duels(80, seed)]) for _ in range(2))
    good = copy.deepcopy(model.state_dict())
    model.covar_module.outputscale = tensor(1e16)
    evidence = Evidence(model)()
    model.load_state_dict(good)
    assert_same_posterior(model, untouched, atol=1e-4)
    assert evidence.isnan()


@pytest.mark.parametrize("votes", [False, True])
def test_the_default_kernel_starts_at_its_priors_medians(votes):
    for _, module, prior, read, _ in default_kernel(4, votes).named_priors():
        assert read(module).flatten().tolist()[0] == pytest.approx(prior.median)


def test_bad_readings_are_refused():
    with pytest.raises(ValueError, match="4 functionals"):
        Readings(gradient(points(2, 2)), tensor([1, 2]), Gaussian())
    with pytest.raises(ValueError, match="finite"):
        Readings(value(points(1, 2)), tensor([torch.nan]), Gaussian())


def test_shapes_that_would_broadcast_into_a_wrong_answer_are_refused():
    x = points(5, 2)
    with pytest.raises(ValueError, match=r"shaped like the values, \(5,\), not \(5, 1\)"):
        Readings(value(x), f(x), Gaussian(torch.ones(5, 1)))  # as BoTorch's train_Yvar is
    with pytest.raises(ValueError, match="coordinates, not 2 and 1"):
        FunctionalGP([gradients(x)]).posterior(x[:, :1])
    with pytest.raises(ValueError, match="points must be finite"):
        Readings(value(x * torch.nan), f(x), Gaussian())


def test_a_loop_can_start_with_no_duels():
    x = points(3, 2)
    model = FunctionalGP([Readings(difference(x[:0], x[:0]), torch.ones(0), Probit())])
    assert_close(model.posterior(x).distribution.covariance_matrix, model(x).covariance_matrix)


def test_the_probability_of_a_win_integrates_the_link_over_the_difference():
    z = torch.linspace(-8, 8, 801, dtype=torch.float64)
    expected = (torch.special.ndtr(0.5 + 2 * z) * (-z * z / 2).softmax(0)).sum()
    assert_close(Probit().log_probability(tensor(1), tensor(0.5), tensor(4)).exp(), expected)


def test_the_evidence_lists_its_models_priors_as_any_gpytorch_module_does():
    model = FunctionalGP([gradients(points(2, 2))])
    assert len(list(Evidence(model).named_priors())) == len(list(model.named_priors())) == 2
