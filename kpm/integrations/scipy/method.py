"""`kpm.minimize`: its arguments, its loop and its endings."""

from __future__ import annotations

import inspect
import warnings
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import Bounds, OptimizeResult, OptimizeWarning

from kpm._checks import count, number, short
from kpm.integrations.scipy.box import Box
from kpm.integrations.scipy.limits import Monitors, is_nonlinear
from kpm.integrations.scipy.oracle import Oracle, differentiated
from kpm.integrations.scipy.run import Run
from kpm.study import Study
from kpm.study.internal import MAX_RECORDS, storable_goal

STUDY_OPTIONS = ("goal", "policy", "kernel", "fit", "device")

BUDGET, LOCAL_BUDGET = 30, 200
"""A global search spends its whole budget. A local one stops by its tolerance, so has more."""


def minimize(
    fun: Callable[..., Any] | None = None,
    x0: ArrayLike | None = None,
    args: tuple[Any, ...] = (),
    *,
    jac: Callable[..., Any] | bool | str | None = None,
    hess: Any = None,
    hessp: Callable[..., Any] | None = None,
    bounds: Bounds | ArrayLike | None = None,
    constraints: Any = (),
    callback: Callable[..., Any] | None = None,
    tol: float | None = None,
    budget: int | None = None,
    maxiter: float | None = None,
    autograd: bool = False,
    prior: Callable[..., Any] | None = None,
    noise: Any = None,
    seed: int | None = None,
    disp: bool = False,
    **options: Any,
) -> OptimizeResult:
    """Minimise from values, derivatives or both: globally in a box, or else locally from `x0`.

    Call it directly, or as `scipy.optimize.minimize(..., method=kpm.minimize, options={...})`.
    A point that gives NaN or infinity is recorded as failed, and avoided.

    Args:
        fun: `fun(x, *args)`, the value. It may be left out if there is a `jac`.
        x0: The first point to evaluate. It is clipped to the bounds.
        args: Passed on to `fun`, `jac` and `hess`.
        jac: `jac(x, *args)`, or True if `fun` returns `(value, gradient)`.
        hess: `hess(x, *args)`, the Hessian: dense, sparse or a `LinearOperator`.
            A name of finite differences, or an update such as `BFGS()`, leaves it to the model.
        hessp: Not used, which gives a `RuntimeWarning` as in SciPy.
        bounds: `(low, high)` for each variable or for all, or `Bounds`. Equal limits fix a
            variable. If they are left out, or any is None, infinite or as remote as 1e20, the
            search is local.
        constraints: `LinearConstraint`s, which every point after `x0` meets; and
            `NonlinearConstraint`s or SLSQP's dicts, which are evaluated once with each point, as a
            `Limit` is. With `x0`, those make the search local.
        callback: `callback(x)`, `callback(x, state)` or `callback(intermediate_result)`, called
            with the recommendation after each point. It may raise StopIteration.
        tol: A local search with every gradient stops at a feasible point where no partial
            derivative of the Lagrangian exceeds this, beyond what noise explains. Any other stops
            once the expected regret has been below this for three points in a row. The defaults
            are relative to the readings, so they do not depend on the objective's units.
        budget: The most points to evaluate: by default 30, or 200 for a local search.
        maxiter: SciPy's name for `budget`.
        autograd: `fun` takes and returns torch tensors, and is differentiated for you.
        prior: A cheap model of `fun`, such as a coarse mesh, which is called like it and may
            return a value or `(value, gradient)`. Its calls are not counted in the budget.
        noise: The readings' standard deviation, as for `kpm.Gradient`. It is learned if absent.
        seed: The same seed and readings give the same points.
        disp: Print the result.
        **options: `goal` ("best" in a box, else "local"), `policy`, `kernel`, `fit` and `device`,
            as in `Study`, and `gtol` for `tol`. Others give an `OptimizeWarning`, as in SciPy.

    Returns:
        An `OptimizeResult`. `x` is where the gradient met `tol`, or else the lowest feasible point
        under nonlinear constraints, or else the study's recommendation. `fun` and `fun_std` are the
        belief there; they are absent without `fun`. `regret` is the expected gap to the minimum,
        `message` has any reason for doubt, and `study` holds every reading. With exact gradients
        `jac` is the one read at `x`, and `multipliers` are the constraints' as SLSQP gives them.

    Raises:
        ValueError: If an argument, or what a function returns, has the wrong form.

    Examples:
        >>> result = kpm.minimize(lambda x: (x - 3) @ (x - 3), [0, 0], jac=lambda x: 2 * (x - 3))
        >>> result.success, result.x.round(3)
        (True, array([3., 3.]))
    """
    tol = options.pop("gtol", tol)
    unknown = {name: options.pop(name) for name in [*options] if name not in STUDY_OPTIONS}
    if given := [name for name, value in unknown.items() if value is not None]:
        warnings.warn(f"Unknown solver options: {', '.join(given)}", OptimizeWarning, 2)
    if hessp is not None:
        warnings.warn("kpm.minimize does not use hessp: give hess", RuntimeWarning, 2)
    if callback is not None and not callable(callback):
        raise ValueError(f"callback must be a function, not {short(callback)}")
    if budget is not None and maxiter is not None:
        raise ValueError("budget and maxiter mean the same: give one")
    if autograd:
        if fun is None or jac:
            raise ValueError("autograd=True differentiates fun: give fun, and no jac")
        fun, jac = differentiated(fun), True
    box = Box(bounds, x0)
    oracle = Oracle(fun, jac, hess, args if isinstance(args, tuple) else (args,), box)
    several = isinstance(constraints, Iterable) and not isinstance(constraints, Mapping)
    listed = {
        i: c for i, c in enumerate(constraints if several else [constraints]) if c is not None
    }
    linear = box.linear({i: each for i, each in listed.items() if not is_nonlinear(each)})
    nonlinear = {i: each for i, each in listed.items() if is_nonlinear(each)}
    local = box.is_open or (nonlinear and x0 is not None)
    goal = options["goal"] = storable_goal(options.get("goal", "local" if local else "best"))
    if box.is_open and goal != "local":
        raise ValueError(f"goal={short(goal)} needs finite bounds for every variable")
    usual = LOCAL_BUDGET if goal == "local" else BUDGET
    if maxiter is not None:
        endless = maxiter == np.inf or number("maxiter", maxiter) > MAX_RECORDS
        budget = MAX_RECORDS if endless else max(int(maxiter), 1)
    budget = count("budget", usual if budget is None else budget, 1, MAX_RECORDS)
    tol = None if tol is None else number("tol", tol)
    monitors = Monitors(nonlinear, box)
    if not box.names:
        return _only_point(oracle, monitors)
    options.update(constraints=[*linear, *monitors.limits], maximize=False, seed=seed)
    if any(limit.safe for limit in monitors.limits):
        options.update(start=box.start)
    if prior is not None:
        options.update(prior=oracle.of_params(differentiated(prior) if autograd else prior))
    study = Study(box.space, oracle.feedback(noise), **options)
    run = Run(study, oracle, monitors, tol)

    converged = halted = False
    while run.steps < budget and not converged and not halted:
        converged = run.step()
        halted = callback is not None and _halts(callback, run.result(final=False))
    result, (status, message) = run.result(final=True), _ending(run, converged, halted)
    note = study.best().note if run.readings else ""
    result.update(success=status == 0, status=status, message=f"{message} {note}".strip())
    if disp:
        print(result)
    return result


def _only_point(oracle: Oracle, monitors: Monitors) -> OptimizeResult:
    """The result if the bounds fix every variable."""
    x = oracle.box.low.copy()
    parts, limits = oracle.read(x), monitors.read(x)
    finite = parts is not None and len(limits) == len(monitors.limits)
    success = finite and bool((monitors.inequalities(limits)[0] <= 0).all())
    result = OptimizeResult(x=x, fun=float((parts or {}).get("fun", np.nan)), **oracle.calls(1))
    message = f"The bounds leave one point, which is {'' if success else 'not '}feasible."
    result.update(nit=1, success=success, status=0 if success else 2, message=message)
    return result


def _ending(run: Run, converged: bool, halted: bool) -> tuple[int, str]:
    """The status, and why."""
    if halted:
        return 99, "`callback` raised `StopIteration`."
    if not run.readings:
        return 2, "No evaluation gave finite numbers."
    if run.minimum is not None:
        noisy = ", as far as its noise shows" if np.isnan(run.minimum.gradient).all() else ""
        return 0, f"The gradient is within the tolerance{noisy}."
    if converged:
        return 0, "The expected regret is within the tolerance."
    if run.local or run.tol is not None:
        return 1, "The budget was spent before a minimum was located to within the tolerance."
    if run.ends_well():
        return 0, "The budget is spent at a minimum, though a lower one may lie elsewhere."
    return 1, "The budget was spent while the minimum was still in doubt."


def _halts(callback: Callable[..., Any], result: OptimizeResult) -> bool:
    """SciPy's callbacks differ in their parameters. That of trust-constr may return True."""
    try:
        parameters = dict(inspect.signature(callback).parameters)
    except ValueError:  # some built-in functions have no signature
        parameters = {}
    required = [
        p for p in parameters.values() if p.default is p.empty and p.kind < p.VAR_POSITIONAL
    ]
    try:
        if set(parameters) == {"intermediate_result"}:
            callback(intermediate_result=result)
        elif len(required) == 2:
            return bool(callback(result.x, result))
        else:
            callback(result.x)
    except StopIteration:
        return True
    return False
