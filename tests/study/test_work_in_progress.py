"""Batches, failures, gaps in results, retraction and changed bounds."""

import numpy as np
import pandas as pd
import pytest
import torch
from gpytorch.kernels import RBFKernel
from scipy.spatial.distance import pdist

import kpm
from kpm.functionals import gradient
from tests.study.helpers import BOX, answer, hill, play, settings

GRID = [{"x": x, "y": y} for x in (0.1, 0.5, 0.9) for y in (0.1, 0.5, 0.9)]


def fixed(kinds, space=BOX):
    """A study whose posterior depends on its readings alone."""
    return kpm.Study(
        space, kinds, kernel=RBFKernel().initialize(lengthscale=0.4), fit=False, seed=0
    )


def assert_same_posterior(a, b, points=GRID):
    a, b = a.predict(points), b.predict(points)
    np.testing.assert_allclose([a.mean, a.std], [b.mean, b.std], atol=1e-6)


@pytest.mark.parametrize("kind", [kpm.Value(), kpm.Gradient(), kpm.Duel()])
@pytest.mark.parametrize("rounds", [0, 8])
def test_asks_without_tells_are_distinct_and_the_same_as_a_batch(kind, rounds):
    one, other = (kpm.Study(BOX, kind, seed=0) for _ in range(2))
    play(one, rounds), play(other, rounds)
    queries = [one.ask() for _ in range(5)]
    assert queries == other.ask(5) == one.pending
    assert pdist(settings(queries)).min() > 0.01
    assert one.ask(0) == []


def test_a_pending_query_makes_its_neighbours_less_informative():
    study = kpm.Study({"x": (0, 1)}, kpm.Value(noise=0.01), goal="best", seed=0)
    for x, value in [(0, 0), (0.05, 0.3), (0.45, 0.3), (0.5, 0), (0.55, 0.3), (0.95, 0.3), (1, 0)]:
        study.add({"x": x}, value)
    x = settings(study.ask(4))
    assert x.min() < 0.5 < x.max()  # both of the hidden peaks


def test_results_come_in_any_order():
    forward, backward = fixed(kpm.Gradient(noise=0.1)), fixed(kpm.Gradient(noise=0.1))
    for query in forward.ask(5):
        forward.tell(query, answer(query))
    for query in backward.ask(5)[::-1]:
        backward.tell(query.id, answer(query))
    assert [o.id for o in backward.observations] == [5, 4, 3, 2, 1]
    assert not backward.pending
    assert_same_posterior(forward, backward)


@pytest.mark.parametrize("kind", [kpm.Gradient(noise=0.1), kpm.Duel()])
def test_five_results_and_then_two_are_seven(kind):
    stepwise, at_once = fixed(kind), fixed(kind)
    for query in play(stepwise, 5) + play(stepwise, 2):
        at_once.add(query.params, answer(query), other=query.other)
    x = torch.tensor([[*point.values()] for point in GRID], dtype=torch.float64)
    a, b = stepwise.model.posterior(x), at_once.model.posterior(x)
    tolerance = {"atol": 1e-8 if kind.noise else 0.05, "rtol": 0}  # duels are approximate
    torch.testing.assert_close([a.mean, a.variance], [b.mean, b.variance], **tolerance)


def test_a_missing_partial_is_skipped_and_not_zero():
    space = {**BOX, "t": (0, 1)}
    gaps = fixed(kpm.Gradient(["x", "y"], noise=0.1), space)
    parts = fixed([kpm.Gradient([name], name=name, noise=0.1) for name in "xy"], space)
    points = [{**point, "t": 0.5} for point in GRID]
    for point, slopes in zip(points, [(1, None), (None, -2), (0.5, 0.5), (None, 3)], strict=False):
        gaps.add(point, slopes)
        for name, slope in zip("xy", slopes, strict=True):
            if slope is not None:
                parts.add(point, slope, feedback=name)
    x = torch.rand(5, 3, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    torch.testing.assert_close(gaps.model.posterior(x).mean, parts.model.posterior(x).mean)


def test_a_dead_pixel_is_skipped():
    offsets = np.array([[0, 0], [0.2, 0], [0, 0.2]])
    dead, absent = fixed(kpm.Screen(offsets, noise=0.1)), fixed(kpm.Screen(offsets[::2], noise=0.1))
    dead.add(GRID[4], [1, None, 2])
    absent.add(GRID[4], [1, 2])
    assert_same_posterior(dead, absent)


def test_an_image_is_binned_around_its_dead_pixels():
    offsets = np.stack(np.meshgrid(*[np.linspace(-0.5, 0.5, 100)] * 2), -1)
    image = np.ma.array(hill({"x": 0.5 + offsets[..., 0], "y": 0.5 + offsets[..., 1]}))
    image[:30, :30] = image[::7, ::9] = np.ma.masked
    study = kpm.Study(BOX, kpm.Screen(offsets), seed=0)
    study.add(GRID[4], image)
    assert study.best().params == pytest.approx({"x": 0.3, "y": 0.6}, abs=0.02)


def test_the_mean_gradient_at_an_observed_point_is_the_reading():
    study = kpm.Study(BOX, kpm.Gradient(noise=1e-4), fit=False)
    study.add(GRID[4], [1, -2])
    x = torch.tensor([[0.5, 0.5]], dtype=torch.float64, requires_grad=True)
    model = study.model
    (slope,) = torch.autograd.grad(model.posterior(x).mean.sum(), x)
    assert slope[0].tolist() == pytest.approx([1, -2], abs=1e-3)
    torch.testing.assert_close(model.posterior_of(gradient(x)).mean, slope[0])


def test_it_keeps_exploring_when_the_first_queries_all_fail():
    study = kpm.Study(BOX, kpm.Value(), seed=0)
    failed = [study.fail(study.ask(), "no beam") for _ in range(5)]
    assert {(o.status, o.note) for o in study.history} == {("failed", "no beam")}
    with pytest.raises(ValueError, match="no result yet"):
        study.best()
    assert pdist(settings([*failed, study.ask()])).min() > 0.1


def test_a_region_that_fails_is_avoided_though_the_slope_leads_there():
    study = kpm.Study(BOX, kpm.Gradient(), seed=0)
    for _ in range(30):
        query = study.ask()
        study.fail(query) if query.params["x"] > 0.6 else study.tell(query, [1, answer(query)[1]])
    assert sum(o.status == "failed" for o in study.history) <= 15  # the optimum is on the very edge
    assert 0.45 < study.best().params["x"] < 0.65


def test_failures_never_leave_a_duel_without_a_second_side():
    study = kpm.Study({"c": kpm.Choice(["p", "q", "r"])}, kpm.Duel(), seed=0)
    play(study, 3, lambda _: "a")
    for _ in range(4):
        failed = study.fail(study.ask())
        assert failed.params != failed.other


@pytest.mark.parametrize("kind", [kpm.Value(), kpm.Duel()])
def test_a_retracted_result_has_no_effect_in_any_process(kind, tmp_path):
    study = kpm.Study(BOX, kind, seed=0, storage=tmp_path / "s.db")
    queries = play(study, 8, lambda q: answer(q) if q.other else 50 + answer(q))
    wrong = study.ask()
    study.tell(wrong, "ba"[answer(wrong) == "b"] if wrong.other else 0)
    study.ask()
    kpm.Study.load(tmp_path / "s.db").retract(wrong.id)
    clean = kpm.Study(BOX, kind, seed=0)
    for o in study.observations:
        clean.add(o.params, o.result, other=o.other)
    assert len(clean.observations) == len(queries)
    assert_same_posterior(study, clean)
    kept = study.history[wrong.id - 1]
    assert kept.status == "retracted" and kept.result is not None


def test_widening_a_bound_keeps_the_votes(tmp_path):
    space, path = {"x": (0.6, 1), "y": (0, 1)}, tmp_path / "s.db"
    study = kpm.Study(space, kpm.Duel(), seed=0, storage=path)
    play(study, 10)
    votes = study.observations
    kpm.Study.load(path).set_bounds({"x": (0, 1)})
    assert study.observations == votes
    assert min(q.params["x"] for q in play(study, 10)) < 0.6
    for either in (space, BOX):  # the script that made it still runs
        assert kpm.Study(either, kpm.Duel(), storage=path).history == study.history
    with pytest.raises(ValueError, match="has no parameter 'z'"):
        kpm.Study({**BOX, "z": (0, 1)}, kpm.Duel(), storage=path)


def test_results_outside_narrowed_bounds_still_inform():
    study = kpm.Study({"x": (0, 1)}, kpm.Value(noise=0.01), seed=0)
    for x in (0.3, 0.35, 0.39, 0.61, 0.65, 0.7):
        study.add({"x": x}, 10 * x)
    study.set_bounds({"x": (0.4, 0.6)})
    assert study.predict({"x": 0.5}).mean == pytest.approx([5], abs=0.2)
    assert study.best().params["x"] == pytest.approx(0.6, abs=0.02)
    assert study.best().tried is None
    assert all(0.4 <= query.params["x"] <= 0.6 for query in study.ask(3))


def test_best_owns_up_to_seeing_one_corner():
    study, rng = kpm.Study(dict.fromkeys("abcde", (0, 1)), kpm.Value()), np.random.default_rng(0)
    table = pd.DataFrame(rng.uniform(0, 0.2, (8, 5)), columns=[*"abcde"])
    for _, row in table.iterrows():
        study.add(row, rng.normal(row.sum(), 0.05))
    best, seen = study.best(), study.predict(table)
    assert best.tried == table.iloc[seen.mean.argmax()].to_dict()
    assert best.std > seen.std.min() and best.regret > 0.05
    assert study.predict([]).mean.shape == (0,)
