"""Simulated judges who repeat themselves or state probabilities, and items that look alike."""

import runpy
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from scipy.stats import spearmanr

import kpm
from examples.benchmarks.votes import Judge
from kpm.app.web import forms
from kpm.plot.marks import marks
from kpm.study.internal import core_of
from tests.conftest import ROOT


def listed(count, feedback=None, **options):
    return kpm.Study({"item": kpm.Choice(range(count))}, feedback or kpm.Duel(), seed=0, **options)


def add(study, a, b, result, **more):
    return study.add({"item": a}, result, other={"item": b}, **more)


def test_items_with_nearly_the_same_features_can_differ():
    sizes = pd.DataFrame({"size": [7, 7.01, 70]}, index=[*"ABC"])
    study = kpm.Study(kpm.Items(sizes), kpm.Duel(), seed=0)
    for a, b in ["AB"] * 30 + ["AC"] * 10 + ["CB"] * 10:
        add(study, a, b, "a")
    assert study.compare("A", "B").probability > 0.99
    assert list(study.ranking().index) == [*"ACB"]


def test_such_items_can_differ_beside_a_knob_whose_slope_is_read():
    sizes = pd.DataFrame({"size": [7, 7.01, 70]}, index=[*"ABC"])
    space = {"item": kpm.Items(sizes), "x": (0, 1)}
    study = kpm.Study(space, kpm.Gradient(with_value=True), seed=0)
    for item, level in {"A": 1.0, "B": -1.0, "C": 0.0}.items():
        for x in (0.1, 0.4, 0.9):
            study.add({"item": item, "x": x}, (level - (x - 0.6) ** 2, [-2 * (x - 0.6)]))
    lead = study.compare({"item": "A", "x": 0.6}, {"item": "B", "x": 0.6})
    assert lead.mean == pytest.approx(2, abs=0.1) and "could not" not in study.ask().reason


def test_a_judge_who_repeats_itself_is_not_paid_for_repeats_and_claims_stay_true():
    claimed, right, distinct = [], [], []
    for seed in range(3):
        judge, study = Judge("repeating", seed), listed(40, goal="best")
        study.optimize(lambda q: judge(q.params["item"], q.other["item"]), 100, progress=False)  # noqa: B023
        pairs = {frozenset(p["item"] for p in each.points) for each in study.observations}
        found, ranks = study.ranking().sort_index(), (-judge.truth).argsort().argsort() + 1
        claimed.append(found.p_best[judge.truth.argmax()])
        right.append(np.mean((found.rank_low <= ranks) & (ranks <= found.rank_high)))
        distinct.append(len(pairs))
    assert np.mean(distinct) > 80 and np.mean(right) > 0.8 and min(claimed) > 0.02


@pytest.mark.parametrize("problem", ["repeating", "fresh"])
def test_a_repeat_counts_for_what_it_has_proved_to_be_worth(problem):
    def doubt(times):
        judge, study = Judge(problem, 0), listed(20)
        for a, b in [*combinations(range(20), 2)][::2] * times:
            add(study, a, b, judge(a, b))
        found = study.ranking()
        return (found.rank_high - found.rank_low).mean()

    ratio = doubt(6) / doubt(1)
    assert ratio > 0.7 if problem == "repeating" else ratio < 0.55


def test_probabilities_tell_more_than_their_winners():
    judge, errors = Judge("probabilities", 0), []
    for told in (lambda p: p, lambda p: "ab"[p < 0.5]):
        study = listed(40)
        for a, b in [*combinations(range(40), 2)][::7]:
            add(study, a, b, told(judge(a, b)))
        errors.append(1 - spearmanr(study.ranking().sort_index()["mean"], judge.truth).statistic)
    assert errors[0] < 0.85 * errors[1]


@pytest.mark.parametrize("kind", [kpm.Duel(), kpm.Duel(likelihood="least-squares")])
@pytest.mark.parametrize("voters", [[None], ["ann", "bo"]])
def test_a_probability_below_a_half_favours_b(kind, voters):
    study = listed(3, kind)
    for voter in voters * 3:
        add(study, 0, 1, 0.1, voter=voter), add(study, 2, 0, np.float32(0.2), voter=voter)
    assert list(study.ranking().index) == [1, 0, 2] and "could not" not in study.ask().reason


@pytest.mark.parametrize("always", [0.5, 1e-300, 1 - 1e-16])
def test_a_judge_who_always_says_the_same_stops_nothing(always):
    study = listed(5, goal="ranking")
    assert np.isfinite(study.optimize(lambda query: always, 14, progress=False).regret)
    assert all("could not" not in each.reason for each in study.observations)


def test_probabilities_are_stored_exported_and_shown(tmp_path):
    study = listed(3, storage=tmp_path / "s.db")
    results = [add(study, 0, 1, told).result for told in (0.8, 1.0, 0.0, "tie")]
    assert results == [0.8, "a", "b", "tie"]
    for wrong in (1, 0, True, 1.5, -0.1, float("nan"), "0.8"):
        with pytest.raises(ValueError, match="or the probability of 'a' as a float"):
            add(study, 0, 1, wrong)
    kpm.Study.load(tmp_path / "s.db").export_table(tmp_path / "s.csv")
    (again := listed(3)).import_table(tmp_path / "s.csv")
    assert [each.result for each in again.observations] == results
    assert forms.brief(core_of(study).definition.schema(None), 0.8).endswith("probability 0.8")
    (drawn,) = marks(core_of(study).definition, add(study, 0, 1, 0.2))
    assert drawn.points[drawn.numbers > 0].tolist() == [[0, 1, 0]]


def test_a_column_of_numbers_is_read_only_if_it_holds_probabilities():
    study = kpm.Study({"item": kpm.Choice([*"xy"])}, kpm.Duel())
    with pytest.raises(ValueError, match="winner"):
        study.import_table(pd.DataFrame({"a": "x", "b": "y", "winner": [1.0, 0.0]}))
    study.import_table(pd.DataFrame({"a": "x", "b": "y", "winner": ["1", "0,25"]}))
    assert [each.result for each in study.observations] == ["a", 0.25]


def test_embeddings_order_items_that_were_never_compared():
    judge, rng = Judge("informative", 0), np.random.default_rng(0)
    study = kpm.Study(kpm.Items(pd.DataFrame(judge.features)), kpm.Duel(), seed=0)
    for a, b in (rng.choice(100, 2, replace=False) for _ in range(150)):
        add(study, a, b, float(expit(judge.truth[a] - judge.truth[b] + rng.normal())))
    means = study.ranking().sort_index()["mean"]
    assert spearmanr(means[100:], judge.truth[100:]).statistic > 0.75


def test_the_example_ranks_its_prompts(capsys):
    found = runpy.run_path(str(ROOT / "examples" / "prompts.py"))
    table, calls = found["table"], found["study"].observations
    assert spearmanr(range(24), table["true rank"]).statistic > 0.85
    assert len({frozenset(p["item"] for p in each.points) for each in calls}) > 0.8 * len(calls)
    assert f"{len(calls)} calls" in capsys.readouterr().out
