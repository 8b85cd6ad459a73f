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
    assert u(best.params) > 1.95  # the next ripple reaches 1.61


def _ridges(params):
    return sum(np.cos(20 * (x - 0.6)) - 4 * (x - 0.6) ** 2 for x in params.values())


def test_a_global_search_goes_where_its_prior_fails():
    def partial(params):
        return 1 / (params["x"] < 0.6) * -((params["x"] - 0.7) ** 2)

    study = kpm.Study({"x": (0, 1)}, kpm.Value(), prior=partial, goal="best", seed=0)
    best = study.optimize(lambda query: -((query.params["x"] - 0.8) ** 2), 10)
    assert best.params["x"] == pytest.approx(0.8, abs=0.02)


@pytest.mark.parametrize("gradient", [(), (None,), ([np.nan] * 6,), ([1.0],), ({"x0": 1.0},)])
def test_a_value_counts_although_its_gradient_is_of_no_use(gradient):
    study = taught(lambda params: (rippled(params), *gradient))
    study.add_parameter("later", (0, 1), 0.5)
    assert error(study, later=0.5) < 0.15


def test_a_function_is_called_at_the_true_time():
    def moving(params):
        return -((params["x"] - 0.5 - 0.005 * params["t"]) ** 2)

    study = kpm.Study({"x": (0, 1), "t": kpm.Clock()}, kpm.Value(), prior=moving, seed=0)
    for t, x in enumerate(np.random.default_rng(0).random(8)):
        study.add({"x": x, "t": t}, moving({"x": x, "t": t}))
    assert study.best(context={"t": 60}).params["x"] == pytest.approx(0.8, abs=0.03)


@pytest.mark.parametrize(
    "rule", [lambda p: p["x"] + p["y"] <= 1, kpm.Linear({"x": 1, "y": 1}, upper=1)]
)
def test_a_function_is_not_called_at_forbidden_settings(rule):
    def rising(params):
        sums.append(params["x"] + params["y"])
        return -((params["x"] - 0.8) ** 2) - (params["y"] - 0.7) ** 2

    sums, square = [], {"x": (0, 1), "y": (0, 1)}
    study = kpm.Study(square, kpm.Value(), prior=rising, constraints=rule, seed=0)
    best = study.optimize(lambda query: rising(query.params), 8)
    assert max(sums) < 1 + 1e-5
    assert best.params == pytest.approx({"x": 0.55, "y": 0.45}, abs=0.05)


def test_a_prior_of_some_outputs_need_not_tell_the_objective(tmp_path):
    options = {
        "objective": lambda out: out["a"] / out["b"],
        "storage": tmp_path / "a.db",
        "seed": 0,
    }
    for _ in range(2):
        study = kpm.Study(
            {"x": (0, 1)},
            kpm.Outputs(["a", "b"]),
            prior=lambda p: {"a": np.sin(20 * p["x"])},
            **options,
        )
        study.optimize(lambda q: [np.sin(20 * q.params["x"]), 2.0], 4)
    assert study.predict({"x": 0.9}, output="a").mean == pytest.approx([np.sin(18)], abs=0.05)


def test_only_a_function_is_given_again(tmp_path):
    kpm.Study(CUBE, kpm.Value(), prior=rippled, storage=(path := tmp_path / "a.db"))
    with pytest.raises(ValueError, match="only a prior that is a function"):
        kpm.Study.load(path, prior="earlier.db")
