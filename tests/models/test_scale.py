"""Each path for large data against the dense one."""

import pytest
import torch
from torch.testing import assert_close

from kpm.functionals import difference, gradient, layout, stack, value
from kpm.models import (
    Evidence,
    FunctionalGP,
    Gaussian,
    Probit,
    Readings,
    thinning,
)
from kpm.models.posterior import inference, solvers
from kpm.models.posterior.gradients import GradientGrid
from tests.references import points


def compare(readings, kind, monkeypatch, atol):
    d = layout.terms(readings[0].functionals)[0].points.shape[-1]
    x = points(3, d, seed=7)
    probe = stack([value(x), gradient(x[:1], [0, 1])])
    with monkeypatch.context() as patch:
        patch.setattr(inference, "has_few_atoms", lambda readings: False)
        dense = FunctionalGP(readings)
        expected = dense.posterior_of(probe)
        assert isinstance(dense._process.updates[0], solvers.Dense)
    monkeypatch.setattr(inference, "DENSE_ROWS", 50)
    fast = FunctionalGP(readings)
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
