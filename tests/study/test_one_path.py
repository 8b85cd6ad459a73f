"""A study and the public acquisition functions are one computation, with open seams."""

import numpy as np
import pytest
import torch
from gpytorch.kernels import RBFKernel
from gpytorch.means import LinearMean, ZeroMean
from torch.testing import assert_close

import kpm
from kpm.acquisition import ConfidenceGap, InformationGain, PosteriorGap, RelaxedGap
from kpm.functionals import difference, value
from kpm.models import FunctionalGP, Gaussian, Probit, Readings
from tests.study.helpers import BOX, answer, hill, play

GRID = torch.linspace(0, 1, 11, dtype=torch.float64)[:, None]


def kernel():
    return RBFKernel().initialize(lengthscale=0.2).double()


@pytest.mark.parametrize(
    ("name", "options", "tolerance"),
    [
        ("confidence", {"norm": 2.0}, 1e-9),
        ("confidence", {"cap": 0.7}, 1e-9),
        ("relaxed", {"delta": 0.3}, 1e-9),
        ("posterior", {}, 0.15),  # each draws its own samples
    ],
)
@torch.no_grad()
def test_the_public_acquisitions_give_what_a_query_reports(name, options, tolerance):
    policy, feedback = kpm.IDS(gap=name, **options), kpm.Value(noise=0.1, cost=3)
    study = kpm.Study(
        {"n": kpm.Integer(0, 10)}, feedback, policy=policy, kernel=kernel(), fit=False, seed=0
    )
    for n, result in [(1, 0.2), (4, 0.9), (9, -0.3)]:
        study.add({"n": n}, result)
    query, model = study.ask(), study.model
    kind = {"confidence": ConfidenceGap, "relaxed": RelaxedGap, "posterior": PosteriorGap}[name]
    gap, x = kind(model, GRID, **options), GRID[[query.params["n"]]]
    gain = InformationGain(model, value, Gaussian(0.01), *gap.directions(), cost=3)
    assert -gap(x).item() == pytest.approx(query.gap, rel=tolerance)
    assert 3 * gain(x).item() == pytest.approx(query.information, rel=2 * tolerance)


def test_the_climb_follows_the_slope_of_the_mean():
    study = kpm.Study(BOX, kpm.Value(), seed=0)
    play(study, 6)
    with study._core.fitted({}) as (_, fit, *_):
        member = [*fit.members({})][-1]
        point, steps = np.array([0.4, 0.7]), 1e-5 * np.eye(2)
        expected = (member.mean(point + steps) - member.mean(point - steps)) / 2e-5
        assert member.mean_and_slope(point[None])[1][0] == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("feedback", [kpm.Value, kpm.Duel])
@torch.no_grad()
def test_later_results_change_neither_a_fit_nor_a_model_that_is_held(feedback):
    study, x = kpm.Study(BOX, feedback(), seed=0), torch.rand(5, 2)
    play(study, 4)
    with study._core.fitted({}) as (_, fit, *_):
        held = [study.model, fit.model]
    before = [model.posterior(x).mean for model in held]
    play(study, 8)
    for model, mean in zip(held, before, strict=True):
        assert torch.equal(model.posterior(x).mean, mean)


def test_inference_leaves_its_readings_as_they_were():
    votes = Readings(difference(GRID[:3], GRID[5:8]), torch.ones(3), Probit())
    before = dict(vars(votes))
    assert (FunctionalGP([votes]).posterior(GRID[:1]).mean > 0).all()
    assert all(vars(votes)[name] is each for name, each in before.items())


def test_a_zero_mean_is_a_constant_of_zero():
    readings = [Readings(value(GRID[:3]), GRID[:3, 0] + 1, Gaussian(0.01))]
    zero, constant = (FunctionalGP(readings, kernel(), mean) for mean in (ZeroMean(), None))
    assert_close(zero.posterior(GRID).mean, constant.posterior(GRID).mean)
    with pytest.raises(ValueError, match="not LinearMean"):
        FunctionalGP(readings, mean=LinearMean(1))


class Student(kpm.models.Likelihood):
    def log_density(self, values, f):
        return torch.distributions.StudentT(3.0, f, 0.1).log_prob(values)


class Logistic(kpm.models.Likelihood):
    outcomes = (1, -1, 0)

    def log_density(self, values, f):
        win, loss = (f - 0.2).sigmoid(), (-f - 0.2).sigmoid()
        return torch.where(values == 0, 1 - win - loss, win.where(values > 0, loss)).log()


def test_a_study_reads_numbers_through_a_likelihood_of_ones_own():
    class Robust(kpm.Numbers):
        def likelihood(self, beside_units):
            return Student()

    class Reading(kpm.Value):
        def fields(self, reals):
            return [Robust()]

    study = kpm.Study({"x": (0, 1)}, Reading(), seed=0)
    for turn in range(14):
        query = study.ask()
        study.tell(query, -((query.params["x"] - 0.3) ** 2) - 0.3 * (turn == 8))
    assert isinstance(study.model.readings[0].likelihood, Student)
    assert study.best().params["x"] == pytest.approx(0.3, abs=0.06)


def test_a_study_reads_votes_through_a_likelihood_of_ones_own():
    class Vote(kpm.Outcome):
        def likelihood(self, beside_units):
            return Logistic()

    class BradleyTerry(kpm.Duel):
        def fields(self, reals):
            return [Vote()]

    study = kpm.Study({"x": (0, 1)}, BradleyTerry(), seed=0)
    for _ in range(14):
        query = study.ask()
        a, b = (abs(point["x"] - 0.3) for point in query.points)
        study.tell(query, "a" if a < b else "b")
    assert isinstance(study.model.readings[0].likelihood, Logistic)
    assert study.best().params["x"] == pytest.approx(0.3, abs=0.1)


class Bend(kpm.Feedback):
    """How far the first of three settings lies above the average of the other two."""

    points = 3

    def observe(self, f, x):
        return f.value(x).sum(x.new_tensor([1, -0.5, -0.5]))


def test_a_query_has_as_many_points_as_its_kind_takes(tmp_path):
    def measure(query):
        first, *others = map(hill, query.points)
        return first - np.mean(others) if query.feedback == "bend" else answer(query)

    study = kpm.Study(BOX, Bend(), seed=0, storage=tmp_path / "s.db")
    queries = play(study, 20, measure)
    for query in queries:
        assert query.points[:2] == [query.params, query.other]
        assert len({tuple(point.values()) for point in query.points}) == 3
    assert hill(study.best().params) > -0.01
    study.add(queries[0].points, 0.5)
    with pytest.raises(ValueError, match="a list of 3 points"):
        study.add(queries[0].params, 0.5)
    assert kpm.Study.load(tmp_path / "s.db", feedback=Bend()).history == study.history
    copy = kpm.Study(BOX, Bend())
    copy.import_table(table := study.export_table())
    assert "c_y" in table and [o.points for o in copy.history] == [o.points for o in study.history]
