"""The unknown function as kinds of feedback see it: functionals in the user's units."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from kpm import functionals
from kpm.feedback.offsets import Stencil, checked, on_cube
from kpm.functionals import Functionals, layout
from kpm.space.space import Space


class FunctionalBuilder:
    """The `f` that `Feedback.observe` is given. A study makes it, and you only call its methods.

    It builds functionals at `... x n x d` settings on the unit cube, point by point.

    The chain rule goes into the functionals, so readings and their noise keep the user's units.

    Examples:
        >>> class Rise(kpm.Feedback):
        ...     def observe(self, f, x):
        ...         return f.at(x, [[0.1]]) - f.value(x)
        >>> kpm.Study({"x": (0, 1)}, Rise()).ask().feedback
        'rise'
    """

    def __init__(self, space: Space, objective: Stencil | None) -> None:
        self._space, self._stencil = space, objective
        self._offsets = None if objective is None else on_cube(objective.offsets, space)

    def value(self, x: Tensor) -> Functionals:
        """The objective."""
        return self._of_objective(functionals.value(x), x)

    def differences(self, x: Tensor, first: Sequence[int], second: Sequence[int]) -> Functionals:
        """The objective at each of the points numbered `first`, less that at its `second`."""
        return self._of_objective(layout.differences(x, first, second), x)

    def gradient(self, x: Tensor, wrt: Sequence[str] | None = None) -> Functionals:
        """Its partial derivatives with respect to these real parameters, or to all of them."""
        axes, slope, _ = self.chain(x, list(self._space.reals if wrt is None else wrt))
        return self._of_objective(functionals.gradient(x, axes) * slope.flatten(-2), x)

    def hessian(self, x: Tensor) -> Functionals:
        """The upper triangle of its second derivatives."""
        axes, slope, bend = self.chain(x, list(self._space.reals))
        i, j = torch.triu_indices(len(axes), len(axes), device=x.device)
        rows = functionals.hessian(x, axes) * (slope[..., i] * slope[..., j]).flatten(-2)
        if bend.any():
            first = functionals.gradient(x, [axes[k] for k in i.tolist()])
            rows = rows + first * (bend[..., i] * (i == j)).flatten(-2)
        return self._of_objective(rows, x)

    def at(self, x: Tensor, offsets: ArrayLike) -> Functionals:
        """f itself, not the objective, at each of these offsets in the user's units."""
        shifts = x.new_tensor(on_cube(checked(offsets), self._space))
        return functionals.value((x[..., None, :] + shifts).flatten(-3, -2))

    def _of_objective(self, rows: Functionals, like: Tensor) -> Functionals:
        if self._stencil is None:
            return rows
        return rows.convolve(like.new_tensor(self._offsets), like.new_tensor(self._stencil.weights))

    def chain(self, x: Tensor, names: list[str]) -> tuple[list[int], Tensor, Tensor]:
        """The axes u of these parameters p, with du/dp and d²u/dp² at x."""
        axes, reals = [self._space.columns[n].start for n in names], self._space.reals
        table = np.array(
            [
                (self._space.axes[n].span, reals[n].log, reals[n].low if reals[n].log else 1)
                for n in names
            ]
        )
        span, log, low = x.new_tensor(table).T
        inverse = (
            -log * span.nan_to_num(posinf=0) * x[..., axes]
        ).exp() / low  # 1/p on a log scale, else 1
        return axes, inverse / span, -log * inverse.square() / span
