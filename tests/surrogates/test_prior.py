"""A prior that is a function: it is called, its scale is learned, and a failure stops nothing."""

import numpy as np
import pytest

import kpm

CUBE = {f"x{i}": (0, 1) for i in range(6)}
SETTINGS = [dict(zip(CUBE, x, strict=True)) for x in np.random.default_rng(0).random((16, 6))]


def rippled(params):
    """Too fine for any table of a few hundred values in six dimensions."""
    x = np.array([params[name] for name in CUBE])
    return float(np.cos(25 * x).sum() - np.square(x - 0.6).sum())


def taught(prior, truth=rippled, **options):
    study = kpm.Study(CUBE, kpm.Value(), prior=prior, seed=0, **options)
    for params in SETTINGS[:10]:
        study.add(params, truth(params))
    return study


def error(study, truth=rippled, **more):
    fresh = SETTINGS[10:]
    told = study.predict([params | more for params in fresh]).mean
    return np.abs(told - [truth(params) for params in fresh]).max()


@pytest.mark.parametrize("goal", ["cumulative", "best", "local"])
@pytest.mark.parametrize("factor", [1, 1.5, 1e3, 1e-3])
def test_a_function_in_any_units_predicts_the_detail_that_no_table_holds(goal, factor):
    assert error(taught(lambda params: 7 + factor * rippled(params), goal=goal)) < 0.15


def test_a_stored_table_stands_in_until_the_function_is_given_again(tmp_path):
    taught(rippled, storage=(path := tmp_path / "a.db")).ask()
    assert "table of values" in (alone := kpm.Study.load(path)).describe()
    assert error(alone) > 0.5
    assert error(kpm.Study.load(path, prior=rippled)) < 0.15


def test_a_function_is_not_given_a_parameter_that_was_added_later():
    def strict(params):
        assert list(params) == list(CUBE)
        return rippled(params)

    study = taught(strict)
    study.add_parameter("later", (0, 1), 0.5)
    assert error(study, later=0.5) < 0.15


def test_votes_follow_a_function_to_its_best_ripple():
    study = kpm.Study({"x": (0, 1), "y": (0, 1)}, kpm.Duel(), prior=(u := _ridges), seed=0)
    best = study.optimize(lambda query: "ab"[int(u(query.other) > u(query.params))], 4)
    assert u(best.params) > 1.999


def _ridges(params):
    return sum(np.cos(20 * (x - 0.6)) - 4 * (x - 0.6) ** 2 for x in params.values())


def test_a_global_search_goes_where_its_prior_fails():
    def partial(params):
        return 1 / (params["x"] < 0.6) * -((params["x"] - 0.7) ** 2)

    study = kpm.Study({"x": (0, 1)}, kpm.Value(), prior=partial, goal="best", seed=0)
    best = study.optimize(lambda query: -((query.params["x"] - 0.8) ** 2), 10)
    assert best.params["x"] == pytest.approx(0.8, abs=0.02)
