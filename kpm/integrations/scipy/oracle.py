"""The user's functions, as one kind of feedback."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.optimize import HessianUpdateStrategy
from scipy.sparse import issparse
from scipy.sparse.linalg import LinearOperator

from kpm._checks import LARGEST, plain, short
from kpm.integrations.scipy.box import Box
from kpm.study import Feedback, Gradient, Hessian, Value
from kpm.study.internal import Array, Params

DIFFERENCES = ("2-point", "3-point", "cs")
"""These ask SciPy to estimate a derivative, which the model does in any case."""


class Oracle:
    """Each reading is a call of its own."""

    def __init__(self, fun: Any, jac: Any, hess: Any, args: tuple[Any, ...], box: Box) -> None:
        if type(fun).__name__ == "MemoizeJac" and jac == fun.derivative:
            fun, jac = fun.fun, True  # SciPy's cache would make noise look like exactness
        jac, hess = (None if _is_estimated(each) else each for each in (jac, hess))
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

    def calls(self, points: int) -> dict[str, int]:
        """SciPy's counts of calls, after so many points."""
        functions = {"nfev": self.fun, "njev": self.jac, "nhev": self.hess}
        return {key: 0 if f is None else points for key, f in functions.items()}

    def read(self, x: Array) -> dict[str, Array] | None:
        """What each function gives at x, by its name, or None if that is NaN or too large."""
        functions = {"fun": self.fun, "jac": self.jac, "hess": self.hess}
        given = {name: f(x.copy(), *self.args) for name, f in functions.items() if callable(f)}
        if self.jac is True:
            if not isinstance(given["fun"], tuple | list) or len(given["fun"]) != 2:
                raise ValueError("with jac=True, fun must return (value, gradient)")
            given["fun"], given["jac"] = given["fun"]
        parts = {
            n: self._part(n, given[n], order) for order, n in enumerate(functions) if n in given
        }
        return parts if all((abs(part) < LARGEST).all() for part in parts.values()) else None

    def of_params(self, prior: Any) -> Callable[[Params], Any]:
        """A function that is called like `fun`, as one of the study's settings."""
        if not callable(prior):
            raise ValueError(f"prior must be a function, not {short(prior)}")

        def at(params: Params) -> Any:
            returned = prior(self.box.point(params), *self.args)
            if not isinstance(returned, tuple | list):
                return float(self._part("prior", returned, 0))
            return float(self._part("prior", returned[0], 0)), self._part("prior", returned[1], 1)

        return at

    def _part(self, name: str, returned: Any, order: int) -> Array:
        """The derivatives of this order, along the free variables."""
        if issparse(returned):
            returned = returned.toarray()
        elif isinstance(returned, LinearOperator):
            returned = returned @ np.eye(returned.shape[1])
        array, shape = np.array(plain(returned), dtype=float), self.box.low.shape * order
        if returned is None or array.size != np.prod(shape):
            raise ValueError(f"{name} must return numbers of shape {shape}, not {short(returned)}")
        return array.reshape(shape)[np.ix_(*[self.box.free] * order)]


def _is_estimated(given: Any) -> bool:
    named = isinstance(given, str) and given in DIFFERENCES
    return named or isinstance(given, HessianUpdateStrategy)


def differentiated(fun: Callable[..., Any]) -> Callable[..., tuple[Any, Any]]:
    """A torch function as one that returns its value and gradient."""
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
