"""Each path for large data against the dense one."""

import pytest
import torch
from gpytorch import kernels
from linear_operator.utils.warnings import NumericalWarning
from torch.testing import assert_close

from kpm.functionals import difference, gradient, layout, stack, value
from kpm.kernels import FeatureKernel, forms
from kpm.kernels.gram import Gram
from kpm.models import (
    Evidence,
    FunctionalGP,
    Gaussian,
    Probit,
    Readings,
    fitting,
    linalg,
    thinning,
)
from kpm.models.fitting import log_posterior, refit
from kpm.models.likelihoods import Sites
from kpm.models.posterior import axes, coupled, gradients, inference, iterative, solvers, streamed
from kpm.models.posterior.features import FeatureGrid
from kpm.models.posterior.gradients import GradientGrid
from tests.references import points


def compare(readings, kind, monkeypatch, atol, kernel=None):
    d = layout.terms(readings[0].functionals)[0].points.shape[-1]
    x = points(3, d, seed=7)
    probe = stack([value(x), gradient(x[:1], [0, 1])])
    with monkeypatch.context() as patch:
        patch.setattr(inference, "has_few_atoms", lambda readings: False)
        dense = FunctionalGP(readings, kernel)
        expected = dense.posterior_of(probe)
        assert isinstance(dense.process.updates[0], solvers.Dense)
    monkeypatch.setattr(inference, "DENSE_ROWS", 50)
    monkeypatch.setattr(inference, "FEATURE_ROWS", 50)
    fast = FunctionalGP(readings, kernel)
    assert isinstance(fast.process.updates[0], kind)
    assert_close(fast.posterior_of(probe).mean, expected.mean, atol=atol, rtol=0)
    assert_close(fast.process.mean(probe), expected.mean, atol=atol, rtol=0)
    covariance = fast.posterior_of(probe).covariance_matrix
    assert_close(covariance, expected.covariance_matrix, atol=atol, rtol=0)
    return fast, dense


@pytest.mark.parametrize(("n", "d"), [(8, 30), (25, 12)])
@pytest.mark.parametrize("ragged", [False, True])
def test_many_gradients(n, d, ragged, monkeypatch):
    x = points(n, d) * 0.5
    weights = 1 + points(n * d, seed=1) * ragged
    readings = [Readings(gradient(x) * weights, x.sin().flatten() * weights, Gaussian(0.01))]
    if ragged:  # missing partials, and values besides
        kept = (points(n * d, seed=2) > 0.1).nonzero().flatten()
        readings = [
            readings[0]._select(kept),
            Readings(value(x), -x.cos().sum(-1) + d, Gaussian(0.01)),
        ]
    fast, dense = compare(readings, GradientGrid, monkeypatch, 1e-6)
    if n < d and not ragged:
        assert fast.process.log_det == pytest.approx(dense.process.log_det)


def test_many_duels_among_few_items_are_solved_exactly_in_the_space_of_the_items(monkeypatch):
    items, (a, b) = points(12, 3), (points(2, 250, seed=1) * 12).long()
    signs = (items[a, 0] - items[b, 0] + points(250, seed=2) - 0.5).sign()
    rows = difference(items[a][:, None], items[b][:, None]).flatten()
    fast, dense = compare([Readings(rows, signs, Probit())], solvers.LowRank, monkeypatch, 1e-4)
    assert len(fast.process.updates[0].anchors.functionals) == 11
    low_rank = Evidence(fast)()
    monkeypatch.setattr(inference, "DENSE_ROWS", 2000)
    monkeypatch.setattr(inference, "has_few_atoms", lambda readings: False)
    assert_close(low_rank, Evidence(dense)())


def test_past_the_rank_limit_the_posterior_stays_close(monkeypatch):
    monkeypatch.setattr(solvers, "RANK", 150)
    x = points(500, 2)
    readings = Readings(value(x), torch.sin(4 * x).sum(-1), Gaussian(0.05))
    compare([readings], solvers.LowRank, monkeypatch, 0.15)  # the partials' variance is about 2


def test_rows_that_are_streamed_give_the_posterior_and_evidence_of_all_at_once(monkeypatch):
    for module in (inference, streamed):
        monkeypatch.setattr(module, "SAMPLE", 200)
    monkeypatch.setattr(streamed, "RUN", 77)
    x = points(120, 2)
    readings = [
        Readings(value(x), torch.sin(4 * x).sum(-1), Gaussian(0.01 + 0.1 * points(120))),
        Readings(gradient(x), 4 * torch.cos(4 * x).flatten(), Gaussian(0.05)),
    ]
    kernel = kernels.RBFKernel()
    fast, dense = compare(readings, streamed.Streamed, monkeypatch, 0.01, kernel)
    (one,), (other,) = fast.process.updates, dense.process.updates
    assert_close((one.log_det, one.misfit), (other.log_det, other.misfit), atol=0, rtol=0.01)


def test_a_late_reading_far_from_all_others_is_not_lost_among_them(monkeypatch):
    monkeypatch.setattr(inference, "SAMPLE", 40)
    monkeypatch.setattr(streamed, "SAMPLE", 40)
    x = torch.cat([0.1 * points(2500, 2), torch.ones(1, 2)])
    model = FunctionalGP([Readings(value(x), x[:, 0].floor(), Gaussian(1e-4))])
    assert model.posterior(x[-1:]).mean.item() == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize("batches", [((), (), ()), ((), (), (2,)), ((2,), (), (3, 2))])
def test_the_slopes_of_the_dense_evidence_are_its_differences(batches):
    rows = FunctionalGP([sines(2, 2)])._prior().project(value(points(4, 2)))

    def evidence(half, precision, mean):
        update = solvers.Dense(rows, half @ half.mT, Sites(precision, mean))
        return update.log_det + 2 * update.misfit

    shapes = (*batches[0], 4, 4), (*batches[1], 4), (*batches[2], 4)
    assert torch.autograd.gradcheck(evidence, [(1 + points(*s)).requires_grad_() for s in shapes])


def test_a_thinned_fit_counts_every_axis_of_long_gradients_and_skips_what_is_missing():
    x, read = points(40, 20), torch.arange(800)[points(800, seed=1) < 0.9]
    readings = Readings(
        layout.select(gradient(x), read), points(len(read)), Gaussian(0.1 + points(len(read)))
    )
    model = FunctionalGP([readings])
    axes = [readings._select((read % 20 == axis).nonzero().flatten()) for axis in range(20)]
    expected = sum(inference.condition(model._prior(), [axis], 0).evidence() for axis in axes)
    ((batch,),) = thinning.groups([readings])
    assert inference.condition(model._prior(), [batch], 0).evidence().sum().item() == pytest.approx(
        expected.item()
    )


def sines(n, d, noise=0.01):
    x = points(n, d) * 0.5
    return Readings(gradient(x), x.sin().flatten(), Gaussian(noise))


def test_few_gradients_are_solved_on_the_couplings_between_their_points(monkeypatch):
    kernel = kernels.MaternKernel(ard_num_dims=70).double()
    kernel.lengthscale = 1 + 3 * points(70)
    fast, dense = compare([sines(6, 70)], GradientGrid, monkeypatch, 1e-8, kernel)
    assert fast.process.updates[0].coupled
    x = points(2, 3, 70, seed=3).requires_grad_()
    slopes = [torch.autograd.grad(m.posterior(x).variance.sum(), x) for m in (fast, dense)]
    assert_close(*slopes, atol=1e-8, rtol=0)


@pytest.mark.parametrize("kernel", [kernels.MaternKernel(), kernels.PolynomialKernel(2)])
def test_long_gradients_need_no_product_with_their_axes(kernel, monkeypatch):
    rows, y = gradient(points(3, 5)), points(2, 5, seed=1)
    gram, other = Gram(kernel.double()), stack([value(y), rows, gradient(y, [3, 1])])
    expected = gram(rows, other)
    monkeypatch.setattr(forms, "LONG", 5)
    assert layout.terms(rows)[0].is_gradient
    assert not layout.terms(gradient(y, [1, 0, 2, 3, 4]))[0].is_gradient
    assert_close(gram(rows, other), expected)


def test_woodburys_identity_takes_over_from_a_slow_iteration(monkeypatch):
    monkeypatch.setattr(coupled, "MOST_STEPS", 1)
    monkeypatch.setattr(gradients, "PATIENCE", 1)
    fast, _ = compare([sines(6, 12)], GradientGrid, monkeypatch, 1e-8)
    assert isinstance(fast.process.updates[0].inverse, gradients.Woodbury)


@pytest.mark.parametrize("single", [1e-14, 1e-8, 1.0], ids=["sure", "checked", "double"])
def test_a_hasty_solve_widens_variances_by_far_less_than_the_noise(single, monkeypatch):
    monkeypatch.setattr(gradients, "SINGLE", single)
    fast, dense = compare([sines(25, 12)], GradientGrid, monkeypatch, 1e-6)
    x = points(2, 12, seed=3).requires_grad_()
    slopes = [torch.autograd.grad(m.posterior(x).variance.sum(), x) for m in (fast, dense)]
    assert_close(*slopes, atol=1e-6, rtol=0)
    monkeypatch.setattr(iterative, "CHEAP", 0)
    excess = fast.posterior_of(gradient(x)).variance - dense.posterior_of(gradient(x)).variance
    assert 0 < excess.min() <= excess.max() < 1e-3
    near = value(x[:1].detach() + 1e-5 * points(2, 12))
    spreads = [m.posterior_of(near).covariance_matrix.diff().diff(dim=0) for m in (fast, dense)]
    assert_close(*spreads, atol=0, rtol=0.02)


class Neighbours:
    pairs = torch.stack([torch.arange(24) % 12, (torch.arange(24) * 5 + 1) // 2 % 12], -1)

    def __call__(self, x):
        return (1 + x[..., self.pairs]).prod(-1)

    def jacobian(self, x):
        return self.pairs, 1 + x[..., self.pairs.flip(-1)]


def evidence_and_slopes(kernel, readings):
    model = FunctionalGP([readings], kernel)
    evidence = inference.condition(model._prior(), [readings], 0).evidence().sum()
    slopes = torch.autograd.grad(evidence, [*kernel.parameters()])
    return evidence.detach(), torch.cat([slope.flatten() for slope in slopes])


@pytest.mark.parametrize("features", [Neighbours(), torch.sin, points(12, 12) + torch.eye(12)])
@pytest.mark.parametrize("ragged", [False, True])
def test_many_gradients_on_features(features, ragged, monkeypatch):
    kernel = kernels.ScaleKernel(FeatureKernel(features, kernels.MaternKernel()))
    readings = sines(5, 12, 0.01 + ragged * 0.01 * points(60))
    if ragged:
        kernel += FeatureKernel(lambda x: x[..., :2].square(), kernels.LinearKernel())
        readings = readings._select(torch.arange(3, 60))
    exact = evidence_and_slopes(kernel, readings)
    compare([readings], FeatureGrid, monkeypatch, 1e-5, kernel)
    assert_close(evidence_and_slopes(kernel, readings), exact, atol=2.0, rtol=0.15)
    assert thinning.groups([readings], FunctionalGP([readings], kernel)._prior()) == [[readings]]


def test_hundreds_of_axes_share_one_factorisation(monkeypatch):
    ((batch,),) = thinning.groups([sines(6, 300)])
    kernel = kernels.ScaleKernel(kernels.MaternKernel(ard_num_dims=300))
    kernel.base_kernel.lengthscale = 3 + 3 * points(300).float()
    shared = evidence_and_slopes(kernel, batch)
    monkeypatch.setattr(axes, "MANY_AXES", 1000)
    exact = evidence_and_slopes(kernel, batch)
    assert shared[0] != exact[0]
    assert_close(shared, exact, atol=0.02, rtol=0.002)


def test_a_fit_of_many_axes_stops_near_the_mode(monkeypatch):
    x = points(24, 30)
    slopes = torch.sin((1 + 2 * points(30, seed=1)) * x).flatten() + 0.1 * points(720, seed=2)
    model = FunctionalGP([Readings(gradient(x), slopes, Gaussian())])
    start, settled = log_posterior(model), refit(model, 100)
    monkeypatch.setattr(fitting, "SETTLED", 0)
    assert start + 100 < settled <= refit(model, 100) < settled + 30 / 2


def test_a_root_never_drops_covariances_in_silence():
    with pytest.warns(NumericalWarning, match="lost in rounding"):
        factor = linalg.root(torch.tensor([[0.0, 1e-17], [1e-17, -1e-17]]).double())
    assert (factor @ factor.T)[0, 1] == pytest.approx(1e-17, abs=1e-20)
    assert linalg.root(torch.tensor([[1, torch.nan], [torch.nan, 1]])).isnan().all()
