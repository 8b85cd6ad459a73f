import numpy as np
import pytest
import torch
from scipy import optimize

import kpm

PEAK, BOUNDS = np.array([0.4, 130.0]), [(-1, 1), (100, 200)]
WIDTH = np.array([1.0, 50.0])


def fun(x, peak=PEAK):
    return 3 + np.square((x - peak) / WIDTH).sum()


def jac(x, peak=PEAK):
    return 2 * (x - peak) / WIDTH**2


def through_scipy(*args, options=None, **given):
    options = {"budget": 8, "seed": 0, **(options or {})}
    return optimize.minimize(
        *args, method=kpm.minimize, **{"bounds": BOUNDS, **given}, options=options
    )


def test_gradients_alone_find_the_minimum_and_report_no_level():
    result = kpm.minimize(jac=jac, bounds=BOUNDS, budget=8, seed=0)
    assert isinstance(result, optimize.OptimizeResult)
    assert result.success and fun(result.x) < 3.01
    assert "fun" not in result
    assert (result.nfev, result.njev, len(result.study.observations)) == (0, 8, 8)


def test_scipy_hands_over_x0_args_bounds_jac_and_callback():
    peak, x0, points, seen = np.array([-0.5, 170.0]), [np.pi / 4, 100 + np.e], [], []

    def both(x, peak):
        points.append(x)
        return fun(x, peak), jac(x, peak)

    bounds = optimize.Bounds(*np.transpose(BOUNDS))
    result = through_scipy(both, x0, args=(peak,), jac=True, bounds=bounds, callback=seen.append)
    assert points[0].tolist() == x0
    assert len(points) == len(seen) == result.nfev == 8
    assert ((bounds.lb <= points) & (points <= bounds.ub)).all()
    assert np.array_equal(seen[-1], result.x)
    assert fun(result.x, peak) < 3.01 and result.fun == pytest.approx(3, abs=0.05)


def test_a_callback_can_stop_the_run():
    def stop(intermediate_result):
        if intermediate_result.nit == 2:
            raise StopIteration

    result = through_scipy(fun, [0, 150], callback=stop)
    assert (result.success, result.status, result.nfev, result.njev) == (False, 99, 2, 0)


def test_tol_ends_the_run_early_and_hessians_are_used():
    hess = lambda x: np.diag(2 / WIDTH**2)  # noqa: E731
    result = through_scipy(fun, [0, 150], jac=jac, hess=hess, tol=0.05, options={"budget": 30})
    assert result.success and result.nhev < 30 and fun(result.x) < 3.05
    assert not through_scipy(fun, [0, 150], tol=1e-9, options={"budget": 2}).success


def test_a_torch_function_gets_the_same_readings_as_its_gradient_by_hand():
    def in_torch(x):
        return 3 + ((x - torch.tensor(PEAK)) / torch.tensor(WIDTH)).square().sum()

    with torch.no_grad():
        result = kpm.minimize(in_torch, bounds=BOUNDS, autograd=True, budget=3)
    for observation in result.study.observations:
        x, (value, gradient) = np.array([*observation.params.values()]), observation.result
        np.testing.assert_allclose([value, *gradient], [fun(x), *jac(x)])


def test_fixed_variables_and_linear_constraints_agree_with_slsqp():
    problem = {
        "fun": lambda x: np.square(x - 0.8).sum(),
        "jac": lambda x: 2 * (x - 0.8),
        "x0": [0.1, 0.3, 0.2],
        "bounds": [(0, 1), (0.3, 0.3), (0, 1)],
        "constraints": optimize.LinearConstraint([[1, 1, 2]], ub=1.5),
    }
    result = through_scipy(**problem)
    assert result.x[1] == 0.3 and result.x @ [1, 1, 2] <= 1.5
    assert problem["fun"](result.x) < optimize.minimize(**problem, method="SLSQP").fun + 0.02


def test_points_that_give_nan_are_failures():
    result = through_scipy(lambda x: np.nan if x[0] < 0 else fun(x), [-0.5, 150], jac=jac)
    assert result.study.history[0].status == "failed"
    assert result.x[0] >= 0 and fun(result.x) < 3.01
    hopeless = kpm.minimize(lambda x: np.inf, bounds=BOUNDS, budget=2)
    assert hopeless.status == 2 and np.isnan(hopeless.x).all()


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"bounds": None}, "give x0"),
        ({"bounds": [(0, None), (0, 1)]}, "give x0"),
        ({"bounds": None, "x0": [0, 0], "goal": "best"}, "needs finite bounds"),
        ({"bounds": [0, 1]}, "each variable"),
        ({"x0": [0, np.nan]}, "finite numbers"),
        ({"bounds": [(1, 0), (0, 1)]}, "low below high"),
        ({"x0": [0]}, "x0 has length 1"),
        ({"fun": None}, "nothing to evaluate"),
        ({"fun": lambda x: None}, "fun must return"),
        ({"jac": lambda x: [1, 2, 3]}, r"shape \(2,\)"),
        ({"jac": True}, r"\(value, gradient\)"),
        ({"hess": "exact"}, "must be a function"),
        ({"fun": lambda x: 1.0, "autograd": True}, "torch operations"),
        ({"constraints": fun}, "LinearConstraint"),
        ({"constraints": {"type": "less", "fun": fun}}, "ineq"),
        ({"constraints": {"type": "eq", "fun": fun, "jac": fun}}, "jac must return the shape"),
        ({"constraints": optimize.NonlinearConstraint(fun, [0, 0], 1)}, "unlike its limits"),
        ({"budget": 0}, "budget"),
        ({"maxiter": "many"}, "maxiter"),
        ({"budget": 5, "maxiter": 5}, "give one"),
    ],
)
def test_bad_input_is_named(given, message):
    with pytest.raises(ValueError, match=message):
        kpm.minimize(**{"fun": fun, "bounds": BOUNDS, **given})


def test_rows_that_constrain_no_free_variable_are_passed_over_if_they_hold():
    def solve(lower):
        rows = optimize.LinearConstraint([[0, 1], [1, 1]], [lower, -np.inf], np.inf)
        return kpm.minimize(fun, bounds=[(-1, 1), (130, 130)], constraints=rows, budget=2)

    assert solve(100).x[1] == 130
    with pytest.raises(ValueError, match="fixed variables break"):
        solve(140)
    with pytest.raises(ValueError, match="callback must be a function"):
        kpm.minimize(fun, bounds=BOUNDS, callback=3)


@pytest.mark.parametrize("x0", [[np.nextafter(1, 2), 200], [7, np.inf]])
def test_a_start_outside_the_bounds_is_clipped(x0):
    result = through_scipy(fun, x0, options={"budget": 1})
    assert result.study.history[0].params == {"x0": 1, "x1": 200}


BELOW = {"type": "ineq", "fun": lambda x: 5 - x.sum()}


@pytest.mark.parametrize(
    "given",
    [
        {"constraints": np.array([BELOW, BELOW])},
        {"constraints": {"a": BELOW}.values()},
        {"constraints": None},
        {"hess": optimize.BFGS()},
        {"hess": "2-point"},
        {"jac": "3-point"},
        {"bounds": [(-1, 1)]},
        {"bounds": (-1, 1)},
        {"bounds": []},
        {"bounds": [(np.array([-1]), np.array([1]))] * 2},
        {"maxiter": 2.0},
        {"maxiter": 1e3, "callback": lambda x, state: state.nit == 2},
        {"maxiter": np.inf, "callback": lambda x, state: state.nit == 2},
    ],
)
def test_the_forms_of_arguments_that_scipy_takes(given):
    problem = {"jac": lambda x: 2 * x, "maxiter": 2, "seed": 0} | given
    result = kpm.minimize(lambda x: x @ x, [0.5, 0.5], **problem)
    assert (result.nfev, result.nhev, result.x.shape) == (2, 0, (2,))


def test_hessp_is_passed_over_and_bounds_may_fix_every_variable():
    with pytest.warns(RuntimeWarning, match="hessp"):
        result = through_scipy(fun, [0, 0], hessp=np.multiply, bounds=[(0.4, 0.4), (130, 130)])
    assert result.success and result.fun == 3 and result.x.tolist() == [0.4, 130]
    assert not kpm.minimize(np.sum, [3, 3], bounds=[(3, 3)], constraints=BELOW).success
