"""A prior that is a function, called wherever a local model needs its mean."""

from __future__ import annotations

import logging
import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from kpm.functionals import Functionals, layout
from kpm.functionals.terms import Term
from kpm.space.parameters import Array
from kpm.space.space import Params
from kpm.surrogates.setup import Setup

STEP = 1e-6
"""The step of a finite difference on the unit cube."""

EFFORT = 2**20
"""A call counts as so many kernel evaluations, so that a search makes few of them."""

KEPT = 4096
"""So many of the latest calls are remembered."""


class Simulation:
    """A `function` of a setting that returns a value, or a value and its gradient.

    Without a gradient it is differentiated by finite differences. Where it raises or gives no
    finite number, it is continued in a straight line from the nearest point at which it worked.
    """

    def __init__(self, setup: Setup, function: Callable[[Params], Any]) -> None:
        self._setup, self._space, self._function = setup, setup.space, function
        self._calls: dict[bytes, tuple[float, Array | None]] = {}
        self._warned = False

    def values(self, x: Array) -> Array:
        """At `n x d` unit points, in the user's units."""
        return np.array([self._value(point) for point in x])

    def slopes(self, x: Array) -> Array:
        """The `n x d` gradients on the unit cube."""
        return np.reshape([self._slope(point) for point in x], x.shape)

    def reads(self, rows: Functionals) -> Tensor:
        """What `... x m` functionals read of it. Values can be differentiated by torch."""
        return layout.total(rows, lambda term: term.apply(self._atoms(term)[..., None])[..., 0])

    def _atoms(self, term: Term) -> Tensor:
        points, tensor = term.points, term.points.new_tensor
        x = points.numpy(force=True).reshape(-1, points.shape[-1])
        if not term.order:
            values = tensor(self.values(x)).view(points.shape[:-1])
            if not (points.requires_grad and torch.is_grad_enabled()):
                return values
            moved = points - points.detach()
            return values + (moved * tensor(self.slopes(x)).view_as(points)).sum(-1)
        if term.order == 1:
            slopes = tensor(self.slopes(x)).view_as(points)[..., None, :]
            return (term.directions[0] * slopes).sum(-1).flatten(-2)
        steps = math.sqrt(STEP) * np.diag(self._space.continuous)
        bends = [(self.slopes(p + steps) - self.slopes(p - steps)) / 2 / STEP**0.5 for p in x]
        hessians = tensor(np.array(bends)).view(*points.shape, -1)
        return (term.directions[0] @ hessians * term.directions[1]).sum(-1).flatten(-2)

    def _value(self, point: Array) -> float:
        if math.isfinite(value := self._call(point)[0]) or (near := self._nearest(point)) is None:
            return value if math.isfinite(value) else 0.0
        return self._call(near)[0] + float(self._slope(near) @ (point - near))

    def _slope(self, point: Array) -> Array:
        value, slope = self._call(point)
        if not math.isfinite(value):
            near = self._nearest(point)
            return 0 * point if near is None else self._slope(near)
        if slope is None:
            slope = np.zeros(len(point))
            for i in np.flatnonzero(self._space.continuous):
                step = np.eye(1, len(point), int(i))[0] * (STEP if point[i] < 0.5 else -STEP)
                slope[i] = (self._evaluated(point + step)[0] - value) / step[i]
            self._calls[point.tobytes()] = value, (slope := np.nan_to_num(slope))
        return slope

    def _nearest(self, point: Array) -> Array | None:
        worked = [np.frombuffer(at) for at, call in self._calls.items() if math.isfinite(call[0])]
        return min(worked, key=lambda each: float(np.square(each - point).sum()), default=None)

    def _call(self, point: Array) -> tuple[float, Array | None]:
        key = point.tobytes()
        self._calls[key] = call = self._calls.pop(key, None) or self._evaluated(point)
        if len(self._calls) > KEPT:
            del self._calls[next(iter(self._calls))]
        return call

    def _evaluated(self, point: Array) -> tuple[float, Array | None]:
        space = self._space
        try:
            with torch.enable_grad():
                returned = self._function(space.decode(point[None], {})[0])
            if not isinstance(returned, tuple | list):
                return float(returned), None
            value, told = returned
            told = [told[name] for name in space.reals] if isinstance(told, Mapping) else told
            axes, rates, _ = self._setup.objective.builder.chain(
                self._setup.tensor(point), list(space.reals)
            )
            slope = np.zeros(len(point))
            slope[axes] = np.asarray(told, float).reshape(len(axes)) / rates.numpy(force=True)
            return float(value) if np.isfinite(slope).all() else math.nan, slope
        except Exception as error:  # a cheap model may fail anywhere, and in any way
            if not self._warned:
                logging.getLogger("kpm").warning("The prior failed at a setting: %r", error)
            self._warned = True
            return math.nan, None
