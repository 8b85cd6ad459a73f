"""Pending points count as readings that came out as expected."""

import pickle

import pytest
import torch
from botorch.optim import optimize_acqf, optimize_acqf_discrete

from kpm.acquisition import (
    ConfidenceGap,
    InformationGain,
    InformationRatio,
    PosteriorGap,
    RelaxedGap,
)
from kpm.functionals import difference, gradient, value
from kpm.models import FunctionalGP, Gaussian, Probit, Readings
from tests.references import points, tensor

CONTENDERS, PENDING = points(20, 2, seed=1), points(4, 2, seed=2)
DIRECTIONS = difference(CONTENDERS[:3], CONTENDERS[3:6])
NOISE = Gaussian(0.01)


def duel(x):
    return difference(x[..., :1, :], x[..., 1:, :])


def gain(model):
    return InformationGain(model, gradient, NOISE)


def aimed(model):
    return InformationGain(model, gradient, NOISE, DIRECTIONS, tensor([1, 2, 3]), cost=2)


def ratio(model):
    return InformationRatio(PosteriorGap(model, CONTENDERS), gain(model))


@pytest.fixture
def model():
    return FunctionalGP([Readings(value(points(4, 2)), points(4), NOISE)])


@pytest.mark.parametrize(
    ("make", "read", "q"),
    [
        (lambda m: ConfidenceGap(m, CONTENDERS, norm=2), value(PENDING), 1),
        (lambda m: RelaxedGap(m, CONTENDERS), value(PENDING), 1),
        (lambda m: PosteriorGap(m, CONTENDERS, seed=3), value(PENDING), 2),
        (gain, gradient(PENDING), 3),
        (aimed, gradient(PENDING), 1),
        (lambda m: InformationGain(m, duel, NOISE), difference(PENDING[::2], PENDING[1::2]), 2),
        (ratio, gradient(PENDING), 1),
    ],
)
def test_pending_points_are_really_conditioned_on_and_can_be_withdrawn(model, make, read, q):
    function, x = make(model), points(5, q, 2, seed=3)
    before = function(x)
    later = make(model.condition(Readings(read, model.posterior_of(read).mean.detach(), NOISE)))
    for pending in (PENDING[:2], PENDING):
        function.set_X_pending(pending)
        found = function(x)
    assert torch.allclose(found, later(x), atol=1e-6) and not torch.allclose(found, before)
    assert torch.equal(pickle.loads(pickle.dumps(function))(x), found)
    assert torch.autograd.gradcheck(function, x[:1].clone().requires_grad_(), atol=1e-4)
    for nothing in (None, PENDING[:0]):
        function.set_X_pending(nothing)
        assert torch.equal(function(x), before)


@pytest.mark.parametrize("make", [gain, aimed, ratio])
def test_a_sequential_batch_holds_different_points(model, make):
    function, search = make(model), {"seed": 0, "maxiter": 10}
    with torch.random.fork_rng():
        torch.manual_seed(0)
        batch, _ = optimize_acqf(
            function, tensor([[0, 0], [1, 1]]), 3, 2, 32, search,
            sequential=True, retry_on_optimization_warning=False,
        )  # fmt: skip
    assert torch.pdist(batch).min() > 0.05 and function.X_pending is None
    batch, _ = optimize_acqf_discrete(function, 3, CONTENDERS, unique=False)
    assert torch.pdist(batch).min() > 0


def test_a_pending_vote_makes_its_duel_less_informative_and_half_of_one_is_refused(model):
    function = InformationGain(model, duel, Probit())
    before = function(PENDING[:2])
    function.set_X_pending(PENDING[:2])
    assert 0 < function(PENDING[:2]) < before
    for pending, fault in [(PENDING[:3], "whole actions of 2"), (PENDING[0], "n x d")]:
        function.set_X_pending(pending)
        with pytest.raises(ValueError, match=fault):
            function(PENDING[:2])
