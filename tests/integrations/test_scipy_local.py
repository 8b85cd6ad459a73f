"""`kpm.minimize` without a box, against closed forms and SciPy's own methods."""

import numpy as np
import pytest
from scipy import optimize, sparse

import kpm


def bowl(x, centre=2.0):
    weights = np.arange(1, len(x) + 1)
    return weights @ np.cosh((x - centre) / 4), weights * np.sinh((x - centre) / 4) / 4


def through_scipy(fun, x0, options=None, **given):
    options = {"seed": 0, **(options or {})}
    return optimize.minimize(fun, x0, method=kpm.minimize, options=options, **{"jac": True} | given)


def test_it_converges_far_beyond_its_first_box_and_calls_back_with_the_best_so_far():
    seen = []
    result = through_scipy(
        lambda x: ((x - 40) @ (x - 40), 2 * (x - 40)),
        [0, 1],
        tol=1e-4,
        callback=lambda intermediate_result: seen.append(intermediate_result.fun),
    )
    assert result.success and np.abs(result.jac).max() <= 1e-4 and len(seen) == result.nit < 30
    assert seen == sorted(seen, reverse=True) and result.x == pytest.approx([40, 40], abs=1e-4)


@pytest.mark.parametrize("with_values", [False, True])
def test_forty_variables_take_about_as_many_calls_as_l_bfgs_b(with_values):
    fun = (lambda x: bowl(x)[0]) if with_values else None
    result = kpm.minimize(fun, np.zeros(40), jac=lambda x: bowl(x)[1], tol=1e-2, seed=0)
    peer = optimize.minimize(bowl, np.zeros(40), jac=True, method="L-BFGS-B", tol=1e-7)
    assert result.success and np.abs(bowl(result.x)[1]).max() <= 1e-2
    assert result.njev <= 1.5 * peer.nfev


def test_open_sides_fixed_variables_and_constraints_agree_with_slsqp():
    problem = {
        "bounds": [(None, 1), (0.5, 0.5), (0, None), (None, None)],
        "constraints": optimize.LinearConstraint([[0, 1, 1, 1]], ub=3),
    }
    result = through_scipy(bowl, [0, 0.5, 0, 0], tol=1e-3, **problem)
    peer = optimize.minimize(bowl, [0, 0.5, 0, 0], jac=True, method="SLSQP", tol=1e-12, **problem)
    assert result.success and result.x == pytest.approx(peer.x, abs=0.01)


@pytest.mark.parametrize("noise", [None, 0.02])
def test_every_noisy_reading_is_a_call_and_the_stop_allows_for_the_noise(noise):
    rng, calls = np.random.default_rng(0), []

    def noisy(x):
        calls.append(x)
        return tuple(rng.normal(part, 0.02) for part in (x @ x, 2 * x))

    result = through_scipy(noisy, [1, -1, 2], {"noise": noise, "maxiter": 60}, tol=0.01)
    assert len(calls) == result.nfev == len({each.result[0] for each in result.study.observations})
    assert result.success and "noise" in result.message and np.abs(result.x).max() < 0.03


def test_a_slope_without_end_is_no_success():
    result = through_scipy(lambda x: (x.sum(), np.ones(2)), [0, 0], {"maxiter": 8})
    assert result.status == 1 and result.fun < -10


def test_a_global_search_in_doubt_is_no_success_and_says_why():
    result = kpm.minimize(lambda x: 1.0, bounds=[(0, 1)] * 2, budget=3, seed=0)
    assert not result.success and "never varied" in result.message


def test_basinhopping_finds_the_lower_well():
    def wells(x):
        return (x[0] ** 2 - 1) ** 2 + x[0] / 4, 4 * x * (x**2 - 1) + 1 / 4

    local = {"method": kpm.minimize, "jac": True, "tol": 1e-3, "options": {"seed": 0}}
    result = optimize.basinhopping(wells, [1.2], 1, take_step=np.negative, minimizer_kwargs=local)
    assert result.x == pytest.approx(np.roots([4, 0, -4, 1 / 4]).min(), abs=1e-3)
    assert not result.minimization_failures


def test_a_sparse_hessian_is_read_and_unknown_options_only_warn():
    with pytest.warns(optimize.OptimizeWarning, match="maxcor"):
        result = through_scipy(
            lambda x: (x @ x, 2 * x), [1, 1], {"maxcor": 5, "gtol": 1e-3},
            hess=lambda x: 2 * sparse.eye_array(2),
        )  # fmt: skip
    assert result.success and result.nhev < 8


@pytest.mark.parametrize("x0", [[0.0, 0.0], [0.3, 0.3]])
def test_a_start_that_breaks_a_linear_constraint_is_no_answer_however_low(x0):
    line = optimize.LinearConstraint([[1, 1]], 2, 2)
    result = kpm.minimize(
        lambda x: (x - 0.3) @ (x - 0.3), x0, jac=lambda x: 2 * (x - 0.3), constraints=line, seed=0
    )
    assert result.success and result.x == pytest.approx([1, 1], abs=1e-4)


@pytest.mark.parametrize("scale", [1e-16, 1e8])
def test_the_default_tolerance_does_not_depend_on_units(scale):
    result = through_scipy(lambda x: [scale * part for part in bowl(x)], [0, 0], {"maxiter": 40})
    assert result.success and result.x == pytest.approx([2, 2], abs=1e-3)


def test_values_alone_in_small_units_succeed_only_at_the_minimum():
    result = kpm.minimize(lambda x: 1e-16 * bowl(x)[0], [0], budget=30, seed=0)
    assert result.success and result.x == pytest.approx([2], abs=0.01)


@pytest.mark.parametrize("with_values", [False, True])
def test_a_first_step_onto_a_plateau_is_no_success(with_values):
    def well(x):
        return -np.exp(-(x @ x) / 0.01)

    fun, jac = well if with_values else None, lambda x: -200 * x * well(x)
    result = kpm.minimize(fun, [0.1], jac=jac, budget=6, seed=0)
    assert not result.success or abs(result.x[0]) < 1e-4


def test_a_start_at_the_minimum_succeeds_and_one_at_a_peak_does_not():
    assert through_scipy(lambda x: (x @ x, 2 * x), [0, 0], {"maxiter": 6}).success
    assert not through_scipy(lambda x: (-x @ x, -2 * x), [0, 0], {"maxiter": 6}).success


def test_bounds_of_1e20_are_open_sides():
    result = through_scipy(bowl, [0, 0], {"maxiter": 40}, bounds=[(-1e20, 1e20)] * 2)
    assert result.success and result.x == pytest.approx([2, 2], abs=1e-3)
