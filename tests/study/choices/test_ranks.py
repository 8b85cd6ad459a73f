"""The goals "ranking" and `Top`, and the rank intervals of any study."""

from collections import Counter

import numpy as np
import pytest
import torch

import kpm
from kpm.acquisition.information import Directions, directed_gain
from kpm.search import answers

TEN = {"item": kpm.Choice(range(10))}


def voter(seed, gap=0.7):
    rng = np.random.default_rng(seed)
    return lambda q: "ab"[gap * (q.params["item"] - q.other["item"]) + rng.normal() > 0]


def shown(study):
    return Counter(point["item"] for each in study.history for point in each.points)


def test_each_goal_spends_its_duels_where_its_answer_is_in_doubt():
    studies = [kpm.Study(TEN, kpm.Duel(), goal=goal, seed=0) for goal in ("ranking", kpm.Top(7))]
    for study in studies:
        study.optimize(voter(0, 1.0), 60, progress=False)
    order, top = (study.ranking() for study in studies)
    assert np.abs(order.index - np.arange(10)).max() <= 2 and min(shown(studies[0]).values()) >= 5
    assert {*top.index[:7]} == {*range(7)} and top.p_top.sum() == pytest.approx(7)
    assert {item for item, _ in shown(studies[1]).most_common(2)} == {6, 7}
    assert "p_top" not in order and studies[0].best().params == {"item": order.index[0]}


def test_intervals_and_regrets_are_those_of_the_posterior():
    """Each option has a known noise and no neighbour, so the posterior is known."""
    from gpytorch.kernels import RBFKernel

    values, kernel = np.linspace(2, -2, 10), RBFKernel().initialize(lengthscale=0.01)
    draws = np.random.default_rng(0).normal(values / 1.25, 0.2**0.5, (50_000, 10))
    ranks, ordered = (-draws).argsort().argsort() + 1, -np.sort(-draws)
    regrets = {"ranking": abs(ordered - draws).mean(), "top:3": (ordered - draws)[:, :3].mean()}
    for goal, regret in regrets.items():
        study = kpm.Study(TEN, kpm.Value(noise=0.5), goal=goal, kernel=kernel, fit=False, seed=0)
        for item, value in enumerate(values):
            study.add({"item": item}, value)
        assert study.best().regret == pytest.approx(regret, rel=0.2)
    found = study.ranking()
    assert found.p_top.to_numpy() == pytest.approx((ranks <= 3).mean(0), abs=0.02)
    assert ((ranks < found.rank_low.to_numpy()).mean(0) < 0.06).all()
    assert ((ranks <= found.rank_low.to_numpy()).mean(0) > 0.04).all()
    assert ((ranks > found.rank_high.to_numpy()).mean(0) < 0.06).all()
    assert ((ranks >= found.rank_high.to_numpy()).mean(0) > 0.04).all()


def test_a_list_too_long_for_joint_samples_has_nearly_the_same_intervals(monkeypatch):
    study, rng = (
        kpm.Study({"item": kpm.Choice(range(60))}, kpm.Value(noise=1), seed=0),
        np.random.default_rng(0),
    )
    for item in range(60):
        study.add({"item": item}, item / 8 + rng.normal())
    whole = study.ranking()[["rank_low", "rank_high"]]
    monkeypatch.setattr(answers, "RIVALS", 20)
    part = study.ranking()[["rank_low", "rank_high"]]
    assert (part - whole).abs().mean().max() < 5 and part.stack().between(1, 60).all()


def test_all_differences_condense_to_as_many_directions_as_contenders():
    rng = np.random.default_rng(0)
    root, read = (torch.tensor(rng.normal(size=shape)) for shape in ((6, 6), (4, 1, 6)))
    covariance, directions = root @ root.T, Directions.of(rng.random(15), *np.triu_indices(6, 1))

    def gain(contrast, weights):
        variance = (contrast @ covariance * contrast).sum(1)
        cross = read @ covariance @ contrast.T
        return directed_gain(read @ covariance @ read.mT, cross, variance, weights).numpy()

    expected = gain(*directions.contrast(covariance)[1:])
    assert gain(*directions.condensed(covariance)) == pytest.approx(expected)


def test_tolerance_stops_once_the_top_is_known():
    study = kpm.Study(TEN, kpm.Duel(), goal=kpm.Top(3), seed=0)
    best = study.optimize(voter(1, 3.0), 200, tolerance=0.1, progress=False)
    assert best.regret < 0.1 and len(study.history) < 100
    assert {*study.ranking().index[:3]} == {0, 1, 2}


@pytest.mark.parametrize("goal", ["ranking", kpm.Top(3), kpm.search.Ranking()])
def test_the_goal_is_stored(goal, tmp_path):
    stored, twin = (
        kpm.Study(TEN, kpm.Duel(), goal=goal, seed=0, storage=path)
        for path in (tmp_path / "s.db", None)
    )
    for study in (stored, twin):
        study.optimize(voter(0), 4, progress=False)
    again = kpm.Study.load(tmp_path / "s.db")
    assert again.describe() == twin.describe() and again.ask().points == twin.ask().points
    with pytest.raises(ValueError, match="goal"):
        kpm.Study(TEN, kpm.Duel(), goal=kpm.Top(4), storage=tmp_path / "s.db")


@pytest.mark.parametrize("kind", [kpm.Pick(3), kpm.Rank(4), kpm.Value()])
def test_other_kinds_minimising_and_constraints(kind):
    study = kpm.Study(
        TEN, kind, goal="ranking", maximize=False, constraints=lambda p: p["item"] != 4, seed=0
    )

    def answer(query):
        items = [point["item"] for point in query.points]
        return {"pick": np.argmin, "rank": np.argsort, "value": sum}[query.feedback](items)

    study.optimize(answer, 24, progress=False)
    assert np.abs(study.ranking().index - np.delete(np.arange(10), 4)).max() <= 2
    assert 4 not in shown(study)


def test_a_batch_repeats_no_pair_and_a_long_list_takes_turns():
    study = kpm.Study({"item": kpm.Choice(range(200))}, kpm.Duel(), goal="ranking", seed=0)
    study.optimize(voter(0), 3, progress=False)
    assert len({point["item"] for query in study.ask(20) for point in query.points}) >= 36


def test_one_failed_call_does_not_take_an_item_off_the_board():
    study, vote = kpm.Study(TEN, kpm.Duel(), goal="ranking", seed=0), voter(0)

    def answer(query):
        broken = query.id == 6 or 9 in (query.params["item"], query.other["item"])
        return float("nan") if broken else vote(query)

    study.optimize(answer, 40, progress=False)
    later = {point["item"] for each in study.history[20:] for point in each.points}
    assert later >= {point["item"] for point in study.history[5].points} - {9}
    assert shown(study)[9] <= 5


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: kpm.Top(0), "from 1 to 500"),
        (lambda: kpm.Top(2.5), "whole number"),
        (lambda: kpm.Study(TEN, kpm.Duel(), goal=kpm.Top(10)), "all of them"),
        (lambda: kpm.Study(TEN, kpm.Duel(), goal="top"), "'top:10'"),
        (lambda: kpm.Study({"x": (0, 1)}, kpm.Duel(), goal="ranking"), "finite space"),
        (lambda: kpm.Study(TEN, kpm.Duel(), goal="ranking", policy=kpm.UCB()), "UCB only looks"),
    ],
)
def test_what_cannot_work_is_refused(make, message):
    with pytest.raises(ValueError, match=message):
        make()
