"""Each path for large data against the dense one."""

import pytest
import torch
from gpytorch import kernels
from linear_operator.utils.warnings import NumericalWarning
from torch.testing import assert_close

from kpm.functionals import difference, gradient, layout, stack, value
from kpm.kernels import FeatureKernel
from kpm.models import (
    Evidence,
    FunctionalGP,
    Gaussian,
    Probit,
    Readings,
    linalg,
    thinning,
)
from kpm.models.posterior import axes, gradients, inference, iterative, solvers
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
        assert isinstance(dense._process.updates[0], solvers.Dense)
    monkeypatch.setattr(inference, "DENSE_ROWS", 50)
    monkeypatch.setattr(inference, "FEATURE_ROWS", 50)
    fast = FunctionalGP(readings, kernel)
    assert isinstance(fast._process.updates[0], kind)
    assert_close(fast.posterior_of(probe).mean, expected.mean, atol=atol, rtol=0)
    assert_close(fast._process.mean(probe), expected.mean, atol=atol, rtol=0)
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
        assert fast._process.log_det == pytest.approx(dense._process.log_det)


def test_many_duels_among_few_items_are_solved_exactly_in_the_space_of_the_items(monkeypatch):
    items, (a, b) = points(12, 3), (points(2, 250, seed=1) * 12).long()
    signs = (items[a, 0] - items[b, 0] + points(250, seed=2) - 0.5).sign()
    rows = difference(items[a][:, None], items[b][:, None]).flatten()
    fast, dense = compare([Readings(rows, signs, Probit())], solvers.LowRank, monkeypatch, 1e-4)
    assert len(fast._process.updates[0].anchors.functionals) == 11
    low_rank = Evidence(fast)()
    monkeypatch.setattr(inference, "DENSE_ROWS", 2000)
    monkeypatch.setattr(inference, "has_few_atoms", lambda readings: False)
    assert_close(low_rank, Evidence(dense)())


def test_past_the_rank_limit_the_posterior_stays_close(monkeypatch):
    monkeypatch.setattr(solvers, "RANK", 150)
    x = points(500, 2)
    readings = Readings(value(x), torch.sin(4 * x).sum(-1), Gaussian(0.05))
    compare([readings], solvers.LowRank, monkeypatch, 0.15)  # the partials' variance is about 2


def test_a_thinned_fit_counts_every_axis_of_long_gradients_and_skips_what_is_missing():
    x, read = points(40, 20), torch.arange(800)[points(800, seed=1) < 0.9]
    readings = Readings(
        layout.select(gradient(x), read), points(len(read)), Gaussian(0.1 + points(len(read)))
    )
    model = FunctionalGP([readings])
    axes = [readings._select((read % 20 == axis).nonzero().flatten()) for axis in range(20)]
    expected = sum(inference.condition(model._prior(), [axis], 0).evidence for axis in axes)
    ((batch,),) = thinning.groups([readings])
    assert inference.condition(model._prior(), [batch], 0).evidence.sum().item() == pytest.approx(
        expected.item()
    )


def sines(n, d, noise=0.01):
    x = points(n, d) * 0.5
    return Readings(gradient(x), x.sin().flatten(), Gaussian(noise))


def test_woodburys_identity_takes_over_from_a_slow_iteration(monkeypatch):
    monkeypatch.setattr(gradients, "PATIENCE", 1)
    fast, _ = compare([sines(6, 12)], GradientGrid, monkeypatch, 1e-8)
    assert isinstance(fast._process.updates[0].inverse, gradients.Woodbury)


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
    evidence = inference.condition(model._prior(), [readings], 0).evidence.sum()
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


def test_a_root_never_drops_covariances_in_silence():
    with pytest.warns(NumericalWarning, match="lost in rounding"):
        factor = linalg.root(torch.tensor([[0.0, 1e-17], [1e-17, -1e-17]]).double())
    assert (factor @ factor.T)[0, 1] == pytest.approx(1e-17, abs=1e-20)
    assert linalg.root(torch.tensor([[1, torch.nan], [torch.nan, 1]])).isnan().all()
