"""The optimality test, on readings that are written down rather than searched for."""

import numpy as np
import pytest

from kpm.integrations.stopping import Optimality, Reading, beyond_noise


def judge(objective, points, constraints=(), **options):
    """Each function gives a value and a gradient, and a constraint's value must be at most 0."""
    readings = []
    for x in np.array(points, dtype=float):
        excess = np.array([each(x)[0] for each in constraints])
        normals = np.reshape([each(x)[1] for each in constraints], (-1, len(x)))
        readings.append(Reading(x, *objective(x), excess, normals))
    return Optimality(readings, np.full(len(x), 10.0), **options)


def bowl(x):
    return x @ x, 2 * x


def scaled(function, scale):
    return lambda x: [scale * part for part in function(x)]


@pytest.mark.parametrize("scale", [1e-16, 1, 1e16])
def test_the_verdict_does_not_depend_on_the_units_of_the_objective(scale):
    test = judge(scaled(bowl, scale), [[2, 1], [1e-3, 1e-3], [1e-6, -1e-6]])
    assert [test.is_minimum(i) for i in range(3)] == [False, False, True]


def test_a_steep_start_or_a_steep_variable_hides_no_slope():
    wall = judge(lambda x: (np.exp(x[0]) - x[0], np.exp(x) - 1), [[40], [2.1], [2]])
    valley = judge(lambda x: (x**2 @ [1e9, 1], 2 * x * [1e9, 1]), [[1, 1], [1e-3, 1], [0, 1]])
    assert not wall.is_minimum(2) and not valley.is_minimum(2)


@pytest.mark.parametrize("tol", [None, 1e-5])
@pytest.mark.parametrize("far", [0.6, 5])
def test_a_plateau_is_no_minimum_even_without_values(tol, far):
    def well(x):
        return np.nan, 200 * x * np.exp(-100 * x @ x)

    test = judge(well, [[-0.1], [far + 1e-3], [far]], tol=tol)
    assert not test.is_minimum(2) and not judge(well, [[-0.1], [far]], tol=tol).is_minimum(1)


@pytest.mark.parametrize("scale", [1e-9, 1, 1e9])
@pytest.mark.parametrize("copies", [[1], [1, -1], [1, -1, 1 / 3, -1 / 3]])
def test_a_constraint_holds_back_only_the_gradient_along_its_normal(scale, copies):
    def circle(x):
        return x @ x - 1, 2 * x

    points = [[0.6, 0.8], [-1, 0], [-np.cos(1e-3), np.sin(1e-3)], [-1.001, 0], [-0.999, 0], [1, 0]]
    constraints = [scaled(circle, scale * each) for each in copies]
    test = judge(lambda x: (x[0], np.array([1.0, 0])), points, constraints)
    assert [i for i in range(6) if test.is_minimum(i)] == [1]


def test_noise_hides_no_steady_slope_and_a_noisy_plateau_is_no_minimum():
    rng = np.random.default_rng(0)
    noise = rng.normal(0, 0.1, (30, 3))
    assert np.isinf(beyond_noise(noise[:4], 0.1, 1.0)).all()
    assert (beyond_noise(noise + np.array([0, 0.2, 0]), 0.1, 0) > 0).tolist() == [0, 1, 0]
    points = [[1, 1], *rng.normal(0, 0.01, (30, 2))]
    curved = judge(lambda x: (np.nan, rng.normal(2 * x, 0.1)), points)
    assert curved.noisy_minimum(0.1) == pytest.approx([0, 0], abs=0.01)
    assert judge(lambda x: (np.nan, rng.normal(0 * x, 0.1)), points).noisy_minimum(0.1) is None
