import numpy as np
import pytest
import torch
from gpytorch.kernels import RBFKernel

import kpm
from kpm.search import mirrors
from kpm.surrogates import GP

CUBE = {f"x{i}": (0.0, 1.0) for i in range(8)}
PEAK = np.array([0.25, 0.7, 0.35, 0.8, 0.6, 0.2, 0.75, 0.4])


def point(params):
    return np.array([params[name] for name in CUBE])


def loss(params):
    return np.square(point(params) - PEAK).sum()


def vote(study, rounds):
    for _ in range(rounds):
        query = study.ask()
        order = np.argsort([loss(each) for each in query.points]).tolist()
        study.tell(query, {"duel": "ab"[order[0] % 2], "pick": order[0]}.get(query.feedback, order))
        yield query


@pytest.mark.parametrize(
    ("kind", "rounds"), [(kpm.Duel(), 40), (kpm.Pick(3), 25), (kpm.Rank(4), 15)], ids=repr
)
def test_a_few_votes_for_each_knob_remove_most_of_the_regret(kind, rounds):
    study = kpm.Study(CUBE, kind, goal="best", seed=0)
    assert len([*vote(study, rounds)]) == rounds
    assert loss(study.best().params) < loss(dict.fromkeys(CUBE, 0.5)) / 4


def test_mirrored_pairs_are_chosen_and_keep_to_steps_and_constraints(monkeypatch):
    def pairs(region, centre, *rest):
        ends, found = original(region, centre, *rest)
        offered.append(ends[found])
        return ends, found

    offered, original = [], mirrors.pairs
    monkeypatch.setattr(mirrors, "pairs", pairs)
    space = CUBE | {"x0": kpm.Real(0, 1, step=0.05), "tea": kpm.Choice(["green", "black"])}
    allowed = [lambda params: params["x1"] + params["x2"] <= 1.1]
    study, chosen = kpm.Study(space, kpm.Duel(), goal="best", constraints=allowed, seed=0), 0
    for query in vote(study, 12):
        x = np.array([point(each) for each in query.points])
        assert (x[:, 1] + x[:, 2] <= 1.1).all() and np.allclose(
            x[:, 0], (20 * x[:, 0]).round() / 20
        )
        chosen += bool(offered) and np.isclose(offered[-1][..., :8].sum(1), x.sum(0)).all(1).any()
    assert chosen >= 4


def test_votes_that_all_count_stay_near_a_start_in_a_corner():
    study = kpm.Study(CUBE, kpm.Duel(), start=dict.fromkeys(CUBE, 0.1), seed=0)
    for query in vote(study, 4):
        assert max(np.abs(point(each) - 0.1).max() for each in query.points) < 0.35


def test_the_regret_of_the_slope_is_that_of_the_peaks_of_posterior_samples():
    """With its stationary part silenced, the prior is a bowl whose peak strays by a quarter."""
    study = kpm.Study(CUBE, kpm.Duel(), model=GP(bowl=True), seed=0)
    with study._core.fitted({}) as now:
        fit = now[1].changed()
    fit.own.kernel.outputscale = 1e-9
    with torch.no_grad():
        steps, regret = mirrors.newton_steps(fit, np.full(8, 0.5), np.random.default_rng(0))
    peaks = np.random.default_rng(1).normal(0, 0.25, (4000, 8))
    exact = fit.own.kernel.raw_curvature.exp().item() * np.square(peaks).sum(1).mean()
    assert 0.6 * exact < regret < exact  # a step is at most a lengthscale long
    assert np.linalg.norm(steps, axis=1).max() <= 0.18 * 8**0.5 + 1e-9


def test_the_evidence_weighs_the_bowl_against_the_bumps():
    def share(f):
        study = kpm.Study(CUBE, kpm.Value(), model=GP(bowl=True), seed=0)
        for x in np.random.default_rng(0).random((80, 8)):
            study.add(dict(zip(CUBE, x.tolist(), strict=True)), float(f(x)))
        kernel = study.model.covar_module
        return (kernel.raw_curvature.exp() / kernel.outputscale.sqrt()).item()

    assert share(lambda x: -np.square(x - PEAK).sum()) > 10 * share(lambda x: np.sin(12 * x[0]))


def test_the_bowl_is_flat_along_angles_choices_and_contexts():
    space = {
        "angle": kpm.Real(0, 360, periodic=True),
        "tea": kpm.Choice(["green", "black"]),
        "heat": kpm.Context(kpm.Real(0, 1)),
        "x": (0, 1),
    }
    model = kpm.Study(space, kpm.Duel(), seed=0).model
    x = torch.rand(5, model.covar_module.base_kernel.base_kernel.ard_num_dims - 1).double()
    heights = model.posterior(x).mean[:, 0]
    ratios = heights / (x[:, -1] - 0.5).square()
    assert (ratios < 0).all() and torch.allclose(ratios, ratios[0])


def test_a_bowl_on_a_kernel_of_ones_own_is_refused():
    with pytest.raises(ValueError, match="bowl is added to kpm's own kernel"):
        kpm.Study(CUBE, kpm.Duel(), model=GP(RBFKernel(), bowl=True))
