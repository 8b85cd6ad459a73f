"""A study behind SciPy's interface for minimisers."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import Bounds, LinearConstraint, OptimizeResult
from scipy.sparse import coo_array

from kpm.study import Feedback, Gradient, Hessian, Linear, Study, Value
from kpm.study.checks import count, known_names, number, plain, short
from kpm.study.internal import MAX_RECORDS, Array, core_of

__all__ = ["minimize"]

STUDY_OPTIONS = ("goal", "policy", "kernel", "fit", "device")
ENDINGS = {
    0: "The budget is spent.",
    1: "The budget was spent before the expected regret fell to tol.",
    2: "No evaluation gave finite numbers.",
    99: "`callback` raised `StopIteration`.",
}


def minimize(
    fun: Callable[..., Any] | None = None,
    x0: ArrayLike | None = None,
    args: tuple[Any, ...] = (),
    *,
    jac: Callable[..., Any] | bool | None = None,
    hess: Callable[..., Any] | None = None,
    hessp: None = None,
    bounds: Bounds | ArrayLike | None = None,
    constraints: Any = (),
    callback: Callable[..., Any] | None = None,
    tol: float | None = None,
    budget: int | None = None,
    maxiter: int | None = None,
    autograd: bool = False,
    noise: Any = None,
    seed: int | None = None,
    disp: bool = False,
    **options: Any,
) -> OptimizeResult:
    """CandidateSearch a box for the global minimum, from values, derivatives or both.

    Call it directly, or as `scipy.optimize.minimize(..., method=kpm.minimize, options={...})`.
    A point that gives NaN or infinity is recorded as failed, and avoided.

    Args:
        fun: `fun(x, *args)`, the value. It may be left out if there is a `jac`.
        x0: The first point to evaluate.
        args: Passed on to `fun`, `jac` and `hess`.
        jac: `jac(x, *args)`, or True if `fun` returns `(value, gradient)`.
        hess: `hess(x, *args)`, the dense Hessian.
        hessp: Refused: give `hess`.
        bounds: Finite `(low, high)` pairs, or `Bounds`. Equal limits fix a variable.
        constraints: `LinearConstraint`s, which every point after `x0` meets.
        callback: `callback(x)` or `callback(intermediate_result)`, called with the recommendation
            after each point. It may raise StopIteration.
        tol: Stop once the expected regret has been at most this for three points in a row.
        budget: The number of points to evaluate, 30 by default.
        maxiter: SciPy's name for `budget`.
        autograd: `fun` takes and returns torch tensors, and is differentiated for you.
        noise: The readings' standard deviation, as for `kpm.Gradient`. It is learned if absent.
        seed: The same seed and readings give the same points.
        disp: Print the result.
        **options: `goal` ("best" here), `policy`, `kernel`, `fit` and `device`, as in `Study`.

    Returns:
        An `OptimizeResult`. `x` minimises the posterior mean, and need not have been evaluated.
        `fun` and `fun_std` are the posterior there; they are absent without `fun`. `regret` is
        the expected gap to the minimum, and `study` holds every reading.
    """
    known_names("option", options, STUDY_OPTIONS)
    if hessp is not None:
        raise ValueError("hessp is not supported: give hess, or leave it out")
    if callback is not None and not callable(callback):
        raise ValueError(f"callback must be a function, not {short(callback)}")
    if budget is not None and maxiter is not None:
        raise ValueError("budget and maxiter mean the same: give one")
    budget = count(
        "budget", next(n for n in (budget, maxiter, 30) if n is not None), 1, MAX_RECORDS
    )
    tol = None if tol is None else number("tol", tol)
    if autograd:
        if fun is None or jac:
            raise ValueError("autograd=True differentiates fun: give fun, and no jac")
        fun, jac = _differentiated(fun), True
    box = _Box(bounds, x0)
    oracle = _Oracle(fun, jac, hess, args if isinstance(args, tuple) else (args,), box)
    options = {"goal": "best", "constraints": box.linear(constraints), **options}
    study = Study(box.space, oracle.feedback(noise), maximize=False, seed=seed, **options)

    status, message, settled = int(tol is not None), "", 0
    for step in range(budget):
        query = (
            study.ask() if step or box.start is None else core_of(study).enter([box.start], None)
        )
        if (reading := oracle.read(box.point(query.params))) is None:
            study.fail(query, "not finite")
        else:
            study.tell(query, reading)
        if callback is None and tol is None:
            continue
        result = oracle.result(study)
        if callback is not None and _halts(callback, result):
            status = 99
            break
        settled = settled + 1 if tol is not None and result.regret <= tol else 0
        if settled == 3:
            status, message = 0, "The expected regret is below tol."
            break
    result = oracle.result(study)
    status = status if study.observations or status == 99 else 2
    result.update(success=status == 0, status=status, message=message or ENDINGS[status])
    if disp:
        print(result)
    return result


class _Box:
    """SciPy's vectors as a study's settings. The free variables are named "x0", "x1" and so on."""

    def __init__(self, bounds: Any, x0: ArrayLike | None) -> None:
        if isinstance(bounds, Bounds):
            shape = np.broadcast_shapes(np.shape(bounds.lb), np.asarray(x0).shape)
            bounds = np.column_stack([np.broadcast_to(b, shape) for b in (bounds.lb, bounds.ub)])
        limits = np.array(bounds, dtype=float)
        if limits.ndim != 2 or limits.shape[1] != 2 or not np.isfinite(limits).all():
            raise ValueError(
                f"bounds must give each variable a finite (low, high), not {short(plain(bounds))}"
            )
        self.low, high = limits.T
        if (self.low > high).any() or (self.low == high).all():
            raise ValueError(f"bounds {short(limits.tolist())} must have low below high")
        self.free = np.flatnonzero(self.low != high)
        self.space = {f"x{i}": (self.low[i], high[i]) for i in self.free}
        self.start = None
        if x0 is not None:
            x = np.array(plain(x0), dtype=float, ndmin=1)
            if x.shape != self.low.shape or not ((self.low <= x) & (x <= high)).all():
                raise ValueError(f"x0 = {short(x.tolist())} must be a point within the bounds")
            self.start = dict(zip(self.space, x[self.free], strict=True))

    def point(self, params: dict[str, float]) -> Array:
        x = self.low.copy()
        x[self.free] = [params[name] for name in self.space]
        return x

    def linear(self, constraints: Any) -> list[Linear]:
        rows, fixed = [], self.point(dict.fromkeys(self.space, 0.0))
        for each in constraints if isinstance(constraints, list | tuple) else [constraints]:
            if each is None:
                continue
            if not isinstance(each, LinearConstraint) or each.A.shape[1] != len(fixed):
                raise ValueError(
                    f"constraints must be LinearConstraint, over {len(fixed)} variables. For "
                    "others, give kpm.Study a function that says whether a point is feasible"
                )
            for a, *limits in zip(coo_array(each.A).toarray(), each.lb, each.ub, strict=True):
                lower, upper = (None if np.isinf(b) else b - a @ fixed for b in limits)
                if not a[self.free].any():
                    if not limits[0] <= a @ fixed <= limits[1]:
                        raise ValueError(f"the fixed variables break the constraint {a.tolist()}")
                elif lower is not None or upper is not None:
                    coefficients = dict(zip(self.space, a[self.free], strict=True))
                    rows.append(Linear(coefficients, lower, upper))
        return rows


class _Oracle:
    """The user's functions, as one kind of feedback."""

    def __init__(self, fun: Any, jac: Any, hess: Any, args: tuple[Any, ...], box: _Box) -> None:
        self.fun, self.jac, self.hess, self.args, self.box = fun, jac or None, hess, args, box
        functions = {"fun": fun, "jac": None if jac is True else self.jac, "hess": hess}
        for name, given in functions.items():
            if given is not None and not callable(given):
                raise ValueError(f"{name} must be a function, not {short(given)}")
        if fun is None and not callable(jac):
            raise ValueError("there is nothing to evaluate: give fun, a function jac, or both")

    def feedback(self, noise: Any) -> Feedback:
        value, gradient = self.fun is not None, self.jac is not None
        if self.hess is not None:
            return Hessian(with_value=value, with_gradient=gradient, noise=noise)
        return Gradient(with_value=value, noise=noise) if gradient else Value(noise=noise)

    def read(self, x: Array) -> Any:
        """The result to tell at x, or None if it is not finite."""
        functions = {"fun": self.fun, "jac": self.jac, "hess": self.hess}
        given = {name: f(x.copy(), *self.args) for name, f in functions.items() if callable(f)}
        if self.jac is True:
            if not isinstance(given["fun"], tuple | list) or len(given["fun"]) != 2:
                raise ValueError("with jac=True, fun must return (value, gradient)")
            given["fun"], given["jac"] = given["fun"]
        parts = [self._part(n, given[n], order) for order, n in enumerate(functions) if n in given]
        if not all(np.isfinite(part).all() for part in parts):
            return None
        return parts if len(parts) > 1 else parts[0]

    def _part(self, name: str, returned: Any, order: int) -> Array:
        """The derivatives of this order, along the free variables."""
        array, shape = np.array(plain(returned), dtype=float), self.box.low.shape * order
        if returned is None or array.size != np.prod(shape):
            raise ValueError(f"{name} must return numbers of shape {shape}, not {short(returned)}")
        return array.reshape(shape)[np.ix_(*[self.box.free] * order)]

    def result(self, study: Study) -> OptimizeResult:
        n, level = len(study.history), self.fun is not None
        result = OptimizeResult(x=np.full_like(self.box.low, np.nan), regret=np.inf)
        mean = std = np.nan
        if study.observations:
            best = study.best()
            result.update(x=self.box.point(best.params), regret=best.regret)
            mean, std = best.mean, best.std
        if level:
            result.update(fun=mean, fun_std=std)
        calls = {"nfev": self.fun, "njev": self.jac, "nhev": self.hess}
        result.update({key: n * (f is not None) for key, f in calls.items()}, nit=n, study=study)
        return result


def _differentiated(fun: Callable[..., Any]) -> Callable[..., tuple[Any, Any]]:
    import torch

    @torch.enable_grad()
    def both(x: Array, *args: Any) -> tuple[Any, Any]:
        point = torch.tensor(x, requires_grad=True)
        value = fun(point, *args)
        if not isinstance(value, torch.Tensor) or not value.requires_grad or value.numel() != 1:
            raise ValueError(
                "with autograd=True, fun must compute one number from its tensor with torch "
                f"operations, not {short(value)}"
            )
        return value, torch.autograd.grad(value, point)[0]

    return both


def _halts(callback: Callable[..., Any], result: OptimizeResult) -> bool:
    """SciPy tells its two kinds of callback apart by the name of the parameter."""
    try:
        if set(inspect.signature(callback).parameters) == {"intermediate_result"}:
            callback(intermediate_result=result)
        else:
            callback(result.x)
    except StopIteration:
        return True
    return False
