"""The gaps, gains and ratio as BoTorch acquisition functions."""

from functools import partial

import pytest
import torch
from botorch.optim import optimize_acqf

from kpm.acquisition import (
    IDS,
    UCB,
    ConfidenceGap,
    InformationGain,
    InformationRatio,
    PosteriorGap,
    RelaxedGap,
    ids_distribution,
)
from kpm.functionals import difference, gradient, value
from kpm.models import FunctionalGP, Gaussian, Probit, Readings
from tests.conftest import reference
from tests.references import model_of, points, tensor

CONTENDERS = points(20, 2, seed=1)
DIRECTIONS = difference(CONTENDERS[:3], CONTENDERS[3:6])


def duel(x):
    return difference(x[..., :1, :], x[..., 1:, :])


def functions(model):
    directed = InformationGain(model, gradient, Gaussian(0.1), DIRECTIONS)
    return {
        "confidence": (ConfidenceGap(model, CONTENDERS), 1),
        "relaxed": (RelaxedGap(model, CONTENDERS), 1),
        "posterior": (PosteriorGap(model, CONTENDERS), 2),
        "full": (InformationGain(model, gradient, Gaussian(0.1)), 1),
        "directed": (directed, 1),
        "duel": (InformationGain(model, duel, Probit(0.2), DIRECTIONS), 2),
        "ratio": (InformationRatio(ConfidenceGap(model, CONTENDERS, 2.0), directed), 1),
    }


@pytest.fixture(params=["confidence", "relaxed", "posterior", "full", "directed", "duel", "ratio"])
def function(request):
    x = points(4, 2)
    readings = [
        Readings(gradient(x), points(8) - 0.5, Gaussian(0.05)),
        Readings(value(x), points(4), Gaussian(0.05)),
    ]
    return functions(FunctionalGP(readings))[request.param]


def test_a_batch_is_its_members_and_gradients_are_finite_differences(function):
    acquisition, q = function
    x = points(3, q, 2, seed=2)
    assert torch.allclose(acquisition(x), torch.cat([acquisition(each) for each in x]))
    assert torch.autograd.gradcheck(acquisition, x.requires_grad_(), atol=1e-4)


def test_optimize_acqf_does_as_well_as_random_search(function):
    acquisition, q = function
    bounds, options = tensor([[0, 0], [1, 1]]), {"seed": 0, "maxiter": 25}
    with torch.random.fork_rng():
        torch.manual_seed(0)
        _, found = optimize_acqf(
            acquisition, bounds, q, 4, 128, options, retry_on_optimization_warning=False
        )
    assert found >= acquisition(points(100, q, 2, seed=3)).max() - 1e-3


def test_the_gaps_match_the_reference():
    case = reference("posteriors")[0]
    x = tensor([action["reward"][0]["at"] for action in case["actions"]])
    for name, gap, tolerance in [
        ("confidence", ConfidenceGap, 1e-7),
        ("relaxed", RelaxedGap, 1e-7),
        ("posterior", partial(PosteriorGap, samples=200_000), 0.01),
    ]:
        found = -gap(model_of(case), x)(x[:, None])
        assert found.tolist() == pytest.approx(case[f"{name}_gap"], abs=tolerance)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (partial(IDS, root_beta="2"), "root_beta must be a positive number"),
        (partial(IDS, deterministic="no"), "deterministic must be one of"),
        (partial(UCB, norm=None), "norm must be a positive number"),
        (partial(ids_distribution, [float("nan"), 1], [1, 2]), "must be finite"),
        (partial(ids_distribution, [1, 2], [1, 9], [0, 1]), "costs positive"),
        (partial(ids_distribution, [1, 2], [1]), "for each action"),
    ],
)
def test_bad_options_are_refused_by_name(call, cause):
    with pytest.raises(ValueError, match=cause):
        call()
