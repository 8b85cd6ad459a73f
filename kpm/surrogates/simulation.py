"""A prior that is a function, called wherever a model needs its mean."""

from __future__ import annotations

import logging
import math
from collections import deque
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from kpm.feedback.builder import FunctionalBuilder
from kpm.feedback.task import value_and_gradient
from kpm.functionals import Functionals, layout
from kpm.functionals.terms import Term
from kpm.space.constraints import Constraints
from kpm.space.parameters import Array
from kpm.space.space import Params, Space

STEP = 1e-6
"""The step of a finite difference on the unit cube."""

KEPT, NEIGHBOURS = 2**16, 1024
"""So many of the latest calls are remembered, and so many may stand in for one that fails."""


class Simulation:
    """A user's function of a setting that gives m numbers, as a function on the unit cube.

    Args:
        read: It gives them, and their `m x r` derivatives along the real parameters or None.
            Unless those are whole, finite differences take their place. NaN marks a failure.
    """

    def __init__(self, space: Space, read: Callable[[Params], tuple[Any, Any]], count: int) -> None:
        self._space, self._read, self._count, self._warned = space, read, count, False
        self._call, self._slopes = lru_cache(KEPT)(self._called), lru_cache(KEPT)(self._sloped)

    def __call__(self, x: Tensor) -> Tensor:
        """`... x m` at `... x d` unit points. torch can differentiate it once."""
        points = x.numpy(force=True).reshape(-1, x.shape[-1])
        values = x.new_tensor(np.array([*map(self._values, points)]))
        values = values.view(*x.shape[:-1], self._count)
        if not (x.requires_grad and torch.is_grad_enabled()):
            return values
        slopes = x.new_tensor(self.slopes(points)).nan_to_num().view(*values.shape, -1)
        return values + (slopes @ (x - x.detach())[..., None])[..., 0]

    def slopes(self, x: Array) -> Array:
        """`n x m x d`, at `n x d` unit points."""
        slopes = [self._slopes(self._inside(point).tobytes()) for point in x]
        return np.reshape(slopes, (len(x), self._count, x.shape[1]))

    def _inside(self, point: Array) -> Array:
        point = np.where(self._space.periodic, point % 1, point)
        return np.where(self._space.continuous, point.clip(0, 1), point)

    def _values(self, point: Array) -> Array:
        """It is never called outside the box. There it goes on as it came, by reflection."""
        inside = self._inside(point)
        values, beyond = self._call(inside.tobytes())[0], (point - inside) * ~self._space.periodic
        return 2 * values - self._call((inside - beyond).tobytes())[0] if beyond.any() else values

    def _called(self, key: bytes) -> tuple[Array, Array | None]:
        """The values at the point with these bytes, and the slopes if they came too."""
        return self._evaluated(np.frombuffer(key))

    def _setting(self, point: Array) -> Params:
        """With the clock's true time, which may lie past its bounds."""
        space, times = self._space, self._space.times(point[None])
        return space.decode(point[None], {} if times is None else {space.clock: float(times[0])})[0]  # type: ignore[dict-item]

    def _evaluated(self, point: Array) -> tuple[Array, Array | None]:
        try:
            with torch.enable_grad():
                values, told = self._read(self._setting(point))
        except Exception as error:  # a cheap model may fail anywhere, and in any way
            if not self._warned:
                logging.getLogger("kpm").warning("The prior failed at a setting: %r", error)
            self._warned = True
            return np.full(self._count, np.nan), None
        values, space = np.where(np.isfinite(values), values, np.nan), self._space
        if told is None or told.size != self._count * len(space.reals):
            return values, None
        builder, slopes = FunctionalBuilder(space, None), np.zeros((self._count, len(point)))
        axes, rates, _ = builder.chain(torch.tensor(point, device="cpu"), list(space.reals))
        slopes[:, axes] = told.reshape(self._count, -1) / rates.where(rates != 0, np.inf).numpy()
        return values, slopes if np.isfinite(slopes[np.isfinite(values)]).all() else None

    def _sloped(self, key: bytes) -> Array:
        (values, slopes), point = self._call(key), np.frombuffer(key)
        if slopes is None:
            slopes = np.outer(0 * values, 0 * point)
            for i in np.flatnonzero(self._space.continuous & np.isfinite(values).any()):
                step = np.eye(1, len(point), int(i))[0] * (STEP if point[i] < 0.5 else -STEP)
                slopes[:, i] = (self._evaluated(point + step)[0] - values) / step[i]
        return slopes


class ObjectiveSimulation(Simulation):
    """A `function` that returns the objective, or that and its gradient.

    Where it fails, it is continued in a straight line from the nearest point at which it worked.

    Args:
        table: `n x d` points at which it has worked. With any, it is only called at the settings
            that the `known` constraints allow, and a finite difference from them.
    """

    def __init__(self, known: Constraints, function: Callable[[Params], Any], table: Array) -> None:
        super().__init__(known.space, self._parsed, 1)
        self._function, self._worked = function, deque(table, NEIGHBOURS)
        self._tabulated = len(table) > 0  # then a reopened study continues it just as this one does
        self._known = known if self._tabulated and (known.linear or known.functions) else None

    def reads(self, rows: Functionals) -> Tensor:
        """What `... x m` functionals read of it. Values can be differentiated by torch."""
        return layout.total(rows, lambda term: term.apply(self._atoms(term)[..., None])[..., 0])

    def _parsed(self, params: Params) -> tuple[Any, Any]:
        value, told = value_and_gradient(self._function(params))
        told = [told.get(name) for name in self._space.reals] if isinstance(told, Mapping) else told
        return [float(value)], told if told is None else np.asarray(told, float)

    def _tried(self, point: Array) -> tuple[Array, Array | None] | None:
        """None where it may not be called, or fails."""
        if self._known and not self._known.allowed(self._space.snap(point[None], {}, True), {})[0]:
            return None
        return call if np.isfinite((call := self._evaluated(point))[0]).all() else None

    def _called(self, key: bytes) -> tuple[Array, Array | None]:
        if call := self._tried(point := np.frombuffer(key)):
            self._worked.extend([] if self._tabulated else [point])
            return call
        while self._worked:
            near = self._worked[at := int(np.square(self._worked - point).sum(1).argmin())]
            if (near != point).any():
                slopes = np.nan_to_num(self._slopes(near.tobytes()))
                return self._call(near.tobytes())[0] + slopes @ (point - near), slopes
            del self._worked[at]  # a setting of the table that no longer works
        return np.zeros(1), 0 * point[None]

    def _atoms(self, term: Term) -> Tensor:
        if not term.order:
            return self(term.points)[..., 0]
        points, tensor = term.points, term.points.new_tensor
        x = points.numpy(force=True).reshape(-1, points.shape[-1])
        if term.order == 1:
            slopes = tensor(self.slopes(x)).nan_to_num().view_as(points)[..., None, :]
            return (term.directions[0] * slopes).sum(-1).flatten(-2)
        steps = math.sqrt(STEP) * np.diag(self._space.continuous)
        bends = [(self.slopes(p + steps) - self.slopes(p - steps)) / 2 / STEP**0.5 for p in x]
        hessians = tensor(np.array(bends)).nan_to_num().view(*points.shape, -1)
        return (term.directions[0] @ hessians * term.directions[1]).sum(-1).flatten(-2)
