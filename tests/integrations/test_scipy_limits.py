"""SciPy's nonlinear constraints, against optima that are published or follow from geometry."""

import numpy as np
import pytest
from scipy import optimize

import kpm

LOADS = np.array([61, 37, 19, 7, 1])


def test_the_cantilever_is_solved_with_one_call_for_each_point():
    calls = []

    def room(x, limit):
        calls.append(x)
        return limit - LOADS @ x**-3

    result = optimize.minimize(
        lambda x: (0.0624 * x.sum(), np.full(5, 0.0624)),
        [5] * 5,
        jac=True,
        bounds=[(1, 10)] * 5,
        constraints={
            "type": "ineq",
            "fun": room,
            "jac": lambda x, _: 3 * LOADS * x**-4,
            "args": [1],
        },
        method=kpm.minimize,
        options={"seed": 0},
    )
    assert result.success and len(calls) == result.nfev <= 30
    assert LOADS @ result.x**-3 <= 1.0001 and 0.0624 * result.x.sum() < 1.0001 * 1.33996


@pytest.mark.parametrize("slopes", [lambda x: [2 * x, [0, 0, 1]], "2-point"])
def test_an_equality_is_met_with_no_bounds_but_a_fixed_variable(slopes):
    sphere = optimize.NonlinearConstraint(
        lambda x: [x @ x, x[2]], [2, -np.inf], [2, np.inf], slopes
    )
    result = kpm.minimize(
        lambda x: x[0] + 2 * x[1],
        [0.3, -0.2, 1],
        jac=lambda x: [1, 2, 0],
        bounds=[(None, None)] * 2 + [(1, 1)],
        constraints=[sphere],
        budget=12,
        seed=0,
    )
    assert result.x == pytest.approx([-(0.2**0.5), -(0.8**0.5), 1], abs=0.03)
    assert result.x @ result.x == pytest.approx(2, abs=0.01)


def test_a_constraint_that_nothing_meets_is_no_success():
    never = {"type": "ineq", "fun": lambda x: -1 - x @ x, "jac": lambda x: -2 * x}
    result = kpm.minimize(
        np.sum, [0.5], jac=np.ones_like, bounds=[(-1, 1)], constraints=never, budget=4, seed=0
    )
    assert not result.success and "No setting is known to be within" in result.message


def test_keep_feasible_holds_at_every_point():
    disc = optimize.NonlinearConstraint(lambda x: x @ x, 0, 1, lambda x: 2 * x, keep_feasible=True)
    result = kpm.minimize(
        np.sum,
        [0.3, 0.2],
        jac=np.ones_like,
        bounds=[(-2, 2)] * 2,
        constraints=disc,
        budget=8,
        seed=0,
    )
    tried = np.array([[*each.params.values()] for each in result.study.observations])
    assert np.square(tried).sum(1).max() <= 1 and result.x.sum() < 0.4


def test_keep_feasible_refuses_a_start_that_is_not():
    disc = optimize.NonlinearConstraint(lambda x: x @ x, 0, 1, keep_feasible=True)
    with pytest.raises(ValueError, match="x0 must meet"):
        kpm.minimize(np.sum, [1, 1], constraints=disc)


PLANE = {"type": "eq", "fun": lambda x: x.sum() - 1, "jac": np.ones_like}


@pytest.mark.parametrize("plane", [PLANE, optimize.LinearConstraint([[1, 1, 1]], 1, 1)])
def test_an_equality_given_twice_succeeds_at_the_minimum(plane):
    centre = np.array([2, 0, 1])
    result = kpm.minimize(
        lambda x: ((x - centre) @ (x - centre), 2 * (x - centre)),
        [0.2, 0.5, 0.3], jac=True, constraints=[plane, plane], budget=10, seed=0,
    )  # fmt: skip
    assert result.success and result.fun == pytest.approx(4 / 3, abs=1e-4)


def test_the_gradient_and_the_multipliers_are_those_of_slsqp():
    centre = np.array([2.0, 1, -1, 3])
    constraints = [
        {"type": "ineq", "fun": lambda x: 4 - x @ x, "jac": lambda x: -2 * x},
        optimize.LinearConstraint([[0, 0, 0, 1], [0, 1, 0, 0]], [-5, -4], [0.5, 4]),
        {"type": "eq", "fun": lambda x: x[1] - x[0] ** 2, "jac": lambda x: [-2 * x[0], 1, 0, 0]},
    ]
    ours, theirs = (
        optimize.minimize(
            lambda x: ((x - centre) @ (x - centre), 2 * (x - centre)), [3.0, -2, 1, 0],
            jac=True, constraints=constraints, method=method, options=options,
        )
        for method, options in ((kpm.minimize, {"seed": 0}), ("SLSQP", {"ftol": 1e-12}))
    )  # fmt: skip
    assert ours.success and abs(ours.x[1] - ours.x[0] ** 2) < 1e-5
    assert ours.jac == pytest.approx(theirs.jac, abs=1e-3)
    assert ours.multipliers == pytest.approx(theirs.multipliers, abs=1e-3)


def test_a_value_too_large_to_square_is_a_failed_point():
    def steep(x):
        return np.exp(400 * x @ x), 800 * x * np.exp(400 * x @ x)

    result = kpm.minimize(steep, [0.02], jac=True, budget=20, seed=0)
    assert result.study.history[1].status == "failed" and abs(result.x[0]) < 1e-3
