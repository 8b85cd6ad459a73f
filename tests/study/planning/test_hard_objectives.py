"""Objectives that one stationary Gaussian model gets confidently wrong. All are minimised."""

import numpy as np
import pytest
import torch
from botorch.models.utils.gpytorch_modules import get_covar_module_with_dim_scaled_prior

import kpm

SQUARE, BRANIN, WIDE = [(0, 1)] * 2, [(-5, 10), (0, 15)], [(-2, 2)] * 2


def branin(x):
    valley = x[1] - 5.1 / (4 * np.pi**2) * x[0] ** 2 + 5 / np.pi * x[0] - 6
    return valley**2 + 10 * (1 - 1 / (8 * np.pi)) * np.cos(x[0]) + 10 - 5 / (4 * np.pi)


def goldstein_price(point):
    x, y = point
    a = 1 + (x + y + 1) ** 2 * (19 - 14 * x + 3 * x**2 - 14 * y + 6 * x * y + 3 * y**2)
    b = 18 - 32 * x + 12 * x**2 + 48 * y - 36 * x * y + 27 * y**2
    return a * (30 + (2 * x - 3 * y) ** 2 * b) - 3


def bowl(x):
    return (x[0] - 0.3) ** 2 + (x[1] - 0.4) ** 2


def penalised(x):
    return 1e5 if x.sum() > 1.2 else bowl(x)


def wall(x):
    return np.expm1(30 * ((x[0] - 0.3) ** 2 + (x[1] - 0.6) ** 2))


def slope(f, x):
    return np.array([f(x + 1e-20j * e).imag / 1e-20 for e in np.eye(len(x))])


def point(params):
    return np.array([*params.values()])


def run(box, feedback, read, budget, seed=0, **options):
    space = {f"x{i}": side for i, side in enumerate(box)}
    study = kpm.Study(space, feedback, maximize=False, seed=seed, **options)
    for _ in range(budget):
        query = study.ask()
        study.tell(query, read(query.id, *map(point, query.points)))
    return study


def values(f, box, budget, **options):
    return run(box, kpm.Value(), lambda _, x: f(x), budget, **options)


def mistyped(**options):
    return run(BRANIN, kpm.Value(), lambda i, x: (branin(x) + 0.4) * 100 ** (i == 9), 30, **options)


def garbled(**options):
    def read(i, x):
        return np.random.default_rng(0).normal(0, 2000, 2) if i == 9 else slope(branin, x)

    return run(BRANIN, kpm.Gradient(), read, 25, **options)


def steep_slopes(**options):
    return run(WIDE, kpm.Gradient(), lambda _, x: slope(goldstein_price, x), 30, **options)


def steep_values(**options):
    return values(goldstein_price, WIDE, 40, **options)


def careless(**options):
    def read(i, a, b):
        return "a" if i % 3 == 0 or bowl(a) < bowl(b) else "b"

    return run(SQUARE, kpm.Duel(), read, 45, **options)


CASES = {
    "penalty": (lambda **o: values(penalised, SQUARE, 20, **o), penalised, 1e-5),
    "wall": (lambda **o: values(wall, SQUARE, 30, **o), wall, 0.01),
    "mistyped": (mistyped, branin, 1e-3),
    "garbled": (garbled, branin, 1e-3),
    "careless": (careless, bowl, 0.01),
}


@pytest.mark.parametrize("name", CASES)
def test_the_recommendation_is_close(name):
    make, f, tolerance = CASES[name]
    best = make(seed=1).best()
    assert f(point(best.params)) < tolerance
    assert ("query 9 disagrees with the rest" in best.note) == (name in ("mistyped", "garbled"))


@pytest.mark.parametrize("make", [steep_slopes, steep_values])
def test_a_steep_function_ends_at_a_minimum_and_some_runs_at_the_lowest(make):
    """Seven or eight runs in ten tell which of the four minima that is."""
    ends = np.array([goldstein_price(point(make(seed=s).best().params)) for s in range(3)])
    assert np.abs(ends[:, None] - [0, 27, 81, 837]).min(1).max() < 1 and ends.min() < 1


def test_exact_slopes_converge_in_a_narrow_valley_and_then_look_elsewhere():
    def valley(x):
        return 1e4 * (x[0] + x[1] - x[2] - 0.2) ** 2 + 30 * (x[0] - x[1]) ** 2 + (x[2] - 0.6) ** 2

    kind = kpm.Gradient(with_value=True)
    study = run([(0, 1)] * 3, kind, lambda _, x: (valley(x), slope(valley, x)), 20, goal="best")
    best = study.best()
    assert valley(point(best.params)) < 1e-5 and best.mean == pytest.approx(0, abs=1e-5)
    path = np.array([point(o.params) for o in study.observations])
    reached = min(i for i, x in enumerate(path) if valley(x) < 1e-5)
    assert np.abs(path[reached:] - path[reached]).max() > 0.1


def test_with_exact_values_the_best_is_no_worse_than_what_was_tried():
    def rugged(x):
        return np.sum(x**2 - 3 * np.cos(9 * x))

    study = values(rugged, WIDE, 20, goal="best")
    assert rugged(point(study.best().params)) <= min(o.result for o in study.observations) + 0.05


def test_noisy_values_in_a_corner_are_not_extrapolated_in_silence():
    rng = np.random.default_rng(0)
    study = kpm.Study({f"x{i}": (0, 1) for i in range(5)}, kpm.Value(), maximize=False, seed=0)
    for x in rng.uniform(0, 0.3, (8, 5)):
        study.add(
            {f"x{i}": v for i, v in enumerate(x)}, np.sum((x - 0.2) ** 2) + rng.normal(0, 0.03)
        )
    best = study.best()
    assert (
        np.abs(point(best.params) - point(best.tried)).max() <= 0.1 or "extrapolates" in best.note
    )


def test_readings_that_never_vary_and_a_space_that_is_used_up_are_said():
    assert "never varied" in values(lambda x: 7.0, SQUARE, 6).best().note
    study = kpm.Study({"n": kpm.Integer(0, 3)}, kpm.Value(noise=0), seed=0)
    for count in range(4):
        assert not count or "used up" not in study.best().note
        study.tell(query := study.ask(), -abs(query.params["n"] - 2))
    best = study.best()
    assert "used up" in best.note and best.params == {"n": 2} and best.regret < 1e-3
    assert "used up" in study.ask().reason


def test_a_reading_with_an_error_bar_counts_by_it(tmp_path):
    study = kpm.Study({"x": (0, 1)}, kpm.Value(noise=0.1), storage=tmp_path / "s.db")
    for x in np.linspace(0, 1, 5):
        study.add({"x": x}, 1.0 + x)
    study.add({"x": 0.5}, 2.5, noise=30)
    assert study.predict({"x": 0.5}).mean == pytest.approx(1.5, abs=0.05)
    study.add({"x": 0.5}, 1.7, noise=0.001)
    assert study.predict({"x": 0.5}).mean == pytest.approx(1.7, abs=0.01)
    copy = kpm.Study({"x": (0, 1)}, kpm.Value())
    copy.import_table(kpm.Study.load(tmp_path / "s.db").export_table())
    assert [o.noise for o in copy.observations] == [None] * 5 + [30, 0.001]
    assert copy.predict({"x": 0.5}).mean == pytest.approx(1.7, abs=0.01)
    with pytest.raises(ValueError, match="no standard deviation"):
        study.add({"x": 0.5}, 1, noise=-1)
    with pytest.raises(ValueError, match="takes no noise"):
        kpm.Study({"x": (0, 1)}, kpm.Duel()).add({"x": 0}, "a", other={"x": 1}, noise=1)


@pytest.mark.parametrize("goal", ["best", "local"])
def test_the_ends_of_an_angle_are_neighbours(goal):
    space, start = {"a": kpm.Real(0, 360, periodic=True)}, {"a": 40}
    study = kpm.Study(space, kpm.Gradient(with_value=True), goal=goal, start=start, seed=0)
    for _ in range(12):
        angle = np.radians((query := study.ask()).params["a"] - 355)
        study.tell(query, (np.cos(angle), [-np.sin(angle) * np.pi / 180]))
    assert study.best().params["a"] == pytest.approx(355, abs=0.1)
    means = study.predict([{"a": 0}, {"a": 360}, {"a": -720}]).mean
    assert means == pytest.approx(np.cos(np.radians(5)), abs=1e-3)


def test_equal_bounds_hold_a_parameter(tmp_path):
    def play(rounds):
        for _ in range(rounds):
            x, y, t = (query := study.ask()).params.values()
            study.tell(query, [1 - 2 * x, 1 - 4 * y, 1e6 - t])
        return query.params

    space = {"x": (0, 1), "y": (0, 1), "t": (288, 288)}
    study = kpm.Study(space, kpm.Gradient(), seed=0, storage=tmp_path / "s.db")
    assert play(8)["t"] == 288
    assert study.best().params == pytest.approx({"x": 0.5, "y": 0.25, "t": 288}, abs=0.03)
    study.set_bounds({"y": (0.6, 0.6)})
    study = kpm.Study.load(tmp_path / "s.db")
    assert study.best().params["y"] == play(4)["y"] == 0.6
    assert study.best().params == pytest.approx({"x": 0.5, "y": 0.6, "t": 288}, abs=0.03)
    with pytest.raises(ValueError, match="every parameter is fixed"):
        study.set_bounds({"x": (0, 0)})


def test_a_constraint_without_a_transform_is_kept():
    kernel = get_covar_module_with_dim_scaled_prior(2)
    study = values(branin, BRANIN, 18, kernel=kernel)
    assert (study.model.covar_module.lengthscale >= 0.025).all()
    assert not torch.equal(study.model.covar_module.lengthscale.float(), kernel.lengthscale.float())
    assert branin(point(study.best().params)) < 2


@pytest.mark.parametrize("goal", ["cumulative", "best", "local"])
def test_no_reading_stops_a_study(goal):
    rng = np.random.default_rng(0)

    def absurd(*_):
        numbers = rng.choice([0, 1, -1], 3) * 10.0 ** rng.choice([-300, -9, 0, 0, 9, 149], 3)
        return numbers[0], numbers[1:]

    study = run(SQUARE, kpm.Gradient(with_value=True), absurd, 16, goal=goal)
    assert all(0 <= x <= 1 for o in study.observations for x in o.params.values())
    best = study.best()
    assert np.isfinite(point(best.params)).all() and (best.note or best.std > abs(best.mean) / 2)
