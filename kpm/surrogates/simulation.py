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
from kpm.functionals import Functionals, layout
from kpm.functionals.terms import Term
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
            Without those they are differentiated by finite differences. NaN marks a failure.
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

    def _evaluated(self, point: Array) -> tuple[Array, Array | None]:
        space = self._space
        try:
            with torch.enable_grad():
                values, told = self._read(space.decode(point[None], {})[0])
            values = np.where(np.isfinite(values), values, np.nan)
            if told is None:
                return values, None
            builder, slopes = FunctionalBuilder(space, None), np.zeros((self._count, len(point)))
            axes, rates, _ = builder.chain(torch.tensor(point, device="cpu"), list(space.reals))
            told = np.asarray(told, float).reshape(self._count, len(axes))
            slopes[:, axes] = told / rates.where(rates != 0, np.inf).numpy()
            return values, slopes
        except Exception as error:  # a cheap model may fail anywhere, and in any way
            if not self._warned:
                logging.getLogger("kpm").warning("The prior failed at a setting: %r", error)
            self._warned = True
            return np.full(self._count, np.nan), None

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
    """

    def __init__(self, space: Space, function: Callable[[Params], Any]) -> None:
        super().__init__(space, self._parsed, 1)
        self._function, self._worked = function, deque[Array](maxlen=NEIGHBOURS)

    def reads(self, rows: Functionals) -> Tensor:
        """What `... x m` functionals read of it. Values can be differentiated by torch."""
        return layout.total(rows, lambda term: term.apply(self._atoms(term)[..., None])[..., 0])

    def _parsed(self, params: Params) -> tuple[Any, Any]:
        if not isinstance(returned := self._function(params), tuple | list):
            return [float(returned)], None
        value, told = returned
        told = [told[name] for name in self._space.reals] if isinstance(told, Mapping) else told
        return [float(value) if np.isfinite(told).all() else math.nan], told

    def _called(self, key: bytes) -> tuple[Array, Array | None]:
        call, point = super()._called(key), np.frombuffer(key)
        if np.isfinite(call[0]).all():
            self._worked.append(point)
            return call
        if not self._worked:
            return np.zeros(1), 0 * point[None]
        near = self._worked[int(np.square(self._worked - point).sum(1).argmin())].tobytes()
        slopes = np.nan_to_num(self._slopes(near))
        return self._call(near)[0] + slopes @ (point - np.frombuffer(near)), slopes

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
