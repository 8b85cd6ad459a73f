"""Descents whose first steps mislead: a huge box, a start far outside the limits, a steep wall."""

import numpy as np
import pytest
from gpytorch.kernels import MaternKernel
from scipy import optimize

import kpm


def test_a_first_step_across_a_huge_box_does_not_drown_the_later_ones():
    curvatures = np.arange(1, 9) ** 2 / 8

    def fun(x):
        return curvatures @ x**2 / 2 + x.sum(), curvatures * x + 1

    box = [(-1e5, 1e6)] * 8
    result = kpm.minimize(fun, np.ones(8), jac=True, bounds=box, goal="local", budget=20, seed=0)
    assert result.x == pytest.approx(-1 / curvatures, abs=0.02)


@pytest.mark.parametrize("tol", [None, 1e-300], ids=["usual", "never converges"])
def test_equalities_are_reached_from_many_steps_away(tol):
    def products(x):
        return x[:3] * x[3:] + np.roll(x[:3], 1) * x[3:] / 2

    def slopes(x):
        return optimize.approx_fprime(x, products, 1e-7)

    given = {"x0": [1, 1, 1, 0, 0, 0], "jac": lambda x: 2 * x * np.arange(1, 7)}
    given["constraints"] = optimize.NonlinearConstraint(products, *[[200, 90, -60]] * 2, slopes)
    result = kpm.minimize(lambda x: x**2 @ np.arange(1, 7), budget=16, tol=tol, seed=0, **given)
    assert products(result.x) == pytest.approx([200, 90, -60], rel=1e-5)
    polished = optimize.minimize(
        lambda x: x**2 @ np.arange(1, 7), method="SLSQP", **given | {"x0": result.x}
    )
    assert result.fun == pytest.approx(polished.fun, rel=1e-5)


def test_a_step_far_beyond_a_steep_limit_is_not_taken_for_its_objective():
    def wall(x):
        return np.exp(min(x[0] ** 2, 200)) - x[1]

    def slope(x):
        return [2 * x[0] * np.exp(min(x[0] ** 2, 200)), -1, 0]

    result = kpm.minimize(
        lambda x: (x[1] + (x[2] - 90) ** 2 / 1e3, np.array([0, 1, (x[2] - 90) / 500])),
        [1, 0, 100],
        jac=True,
        constraints=optimize.NonlinearConstraint(wall, -np.inf, 0, slope),
        budget=45,
        seed=0,
    )
    assert result.fun == pytest.approx(1, abs=0.01)


def test_a_step_under_a_kernel_of_ones_own_spans_a_tenth_of_each_range_at_most():
    asked = []

    def slope(x):
        asked.append(x)
        return 2 * (x - 9)

    box, kernel = [(0, 10)] * 2, MaternKernel()
    kpm.minimize(x0=[1, 1], jac=slope, bounds=box, goal="local", kernel=kernel, budget=6, seed=0)
    assert np.abs(np.diff(asked, axis=0)).max() == pytest.approx(1, rel=0.01)


def test_a_built_in_goal_may_be_an_object():
    def path(goal):
        result = kpm.minimize(lambda x: (x @ x, 2 * x), [1, 2], jac=True, goal=goal, seed=0)
        return result.x.tolist(), result.nfev

    assert path(kpm.search.Optimum(local=True)) == path("local")


def test_a_reading_just_outside_a_constraint_does_not_refute_the_minimum_on_it():
    disc = optimize.NonlinearConstraint(lambda x: x @ x, -np.inf, 1, lambda x: 2 * x[None])
    given = {"jac": lambda x: 2 * (x - [2, 1]), "bounds": [(-2, 2)] * 2, "constraints": disc}
    result = kpm.minimize(lambda x: ((x - [2, 1]) ** 2).sum(), budget=20, seed=3, **given)
    assert result.success
    assert result.x == pytest.approx(np.array([2, 1]) / 5**0.5, abs=2e-3)
