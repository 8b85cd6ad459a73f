"""Picks, ranks, voters' names, and the answers that a study gives."""

from itertools import combinations

import numpy as np
import pytest
import torch

import kpm
from kpm.search import actions
from tests.study.helpers import BOX, hill

THREE = [{"x": x, "y": 0.5} for x in (0.1, 0.5, 0.9)]


@pytest.mark.parametrize(("kind", "questions"), [(kpm.Pick, 10), (kpm.Rank, 6)])
def test_a_study_finds_the_top_from_several_options(kind, questions):
    study = kpm.Study(BOX, kind(4), fit=False, seed=0)
    for _ in range(questions):
        query = study.ask()
        assert len({tuple(point.values()) for point in query.points}) == 4
        order = np.argsort([-hill(point) for point in query.points])
        study.tell(query, order if kind is kpm.Rank else order[0])
    assert hill(study.best().params) > -0.02


def test_an_exchange_lists_every_set_that_differs_in_one_point():
    sets = actions.exchanged(np.array([[0, 2, 4]]), np.arange(6.0), np.random.default_rng(0))
    near = [each for each in combinations(range(5, -1, -1), 3) if len({0, 2, 4} & {*each}) > 1]
    assert sorted(map(tuple, sets.tolist())) == sorted(near)


@pytest.mark.parametrize(
    ("feedback", "result", "more", "cause"),
    [
        ("pick", 3, {}, "from 0 to 2"),
        ("pick", True, {}, "whole number"),
        ("pick", "a", {}, "whole number"),
        ("rank", 1, {}, "list of indices"),
        ("rank", [], {}, "list of indices"),
        ("rank", [0, 0], {}, "once at most"),
        ("pick", 0, {"voter": " "}, "voter must be text"),
        ("pick", 0, {"voter": 7}, "voter must be text"),
        ("pick", 0, {"shown": [0, 1]}, "shown must list"),
        ("pick", 0, {"shown": [0, 1, 1]}, "shown must list"),
        ("pick", 0, {"noise": 1}, "takes no noise"),
    ],
)
def test_a_bad_answer_changes_nothing(feedback, result, more, cause):
    study = kpm.Study(BOX, [kpm.Pick(3), kpm.Rank(3)])
    with pytest.raises(ValueError, match=cause):
        study.add(THREE, result, feedback=feedback, **more)
    assert not study.history


def test_the_options_must_fit_a_person_and_the_space():
    with pytest.raises(ValueError, match="from 2 to 8"):
        kpm.Pick(9)
    with pytest.raises(ValueError, match="only 3 settings"):
        kpm.Study({"n": kpm.Integer(1, 3)}, kpm.Rank(4))


def test_whoever_was_asked_has_answered_unless_another_is_named():
    study = kpm.Study(BOX, kpm.Duel(), seed=0)
    first, second = study.ask(2, voter="ann")
    assert first.voter == study.tell(first, "a").voter == "ann"
    record = study.tell(second, "b", voter=" bo ", shown=np.array([1, 0]))
    assert (record.voter, record.shown, record.result) == ("bo", [1, 0], "b")


@pytest.mark.parametrize("maximize", [True, False])
@torch.no_grad()
def test_compare_and_ranking_agree_with_joint_samples(maximize):
    space = {"n": kpm.Integer(0, 5)}
    study = kpm.Study(space, kpm.Value(noise=0.5), fit=False, maximize=maximize, seed=0)
    for n, value in [(0, 0.2), (2, 0.9), (5, 0.4)]:
        study.add({"n": n}, value)
    torch.manual_seed(0)
    grid = torch.linspace(0, 1, 6).double()[:, None]
    better = study.model.posterior(grid).rsample(torch.Size([40_000]))[..., 0].numpy()
    lead, found = better[:, 2] - better[:, 3], study.compare(2, {"n": 3})
    expected = lead.mean() * (1 if maximize else -1), lead.std(), (lead > 0).mean()
    assert (found.mean, found.std, found.probability) == pytest.approx(expected, abs=0.02)
    assert study.compare(2, 2) == kpm.Comparison(0, 0, 0.5)
    table = study.ranking()
    assert list(table.index) == list(np.argsort(-better.mean(0)))
    wins = np.bincount(better.argmax(1)) / len(better)
    assert table["p_best"].sort_index().to_numpy() == pytest.approx(wins, abs=0.02)


def test_a_ranking_lists_the_allowed_settings_of_a_finite_space():
    space = {"n": kpm.Integer(1, 3), "tea": kpm.Choice(["green", 7])}
    study = kpm.Study(space, kpm.Duel(), constraints=kpm.Linear({"n": 1}, upper=2))
    with pytest.raises(ValueError, match="no result yet"):
        study.ranking()
    study.add({"n": 2, "tea": 7}, "a", other={"n": 1, "tea": "green"})
    table = study.ranking()
    assert len(table) == 4 and table.index[0] == (2, 7) and table["mean"].iloc[0] == 0
    with pytest.raises(ValueError, match="finite space"):
        kpm.Study(BOX, kpm.Duel()).ranking()
