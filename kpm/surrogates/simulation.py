"""A prior that is a function, called wherever a model needs its mean."""

from __future__ import annotations

import logging
import math
from collections import deque
from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor

from kpm.functionals import Functionals, layout
from kpm.functionals.terms import Term
from kpm.space.parameters import Array
from kpm.surrogates.scaling import Scaling
from kpm.surrogates.setup import Setup

STEP = 1e-6
"""The step of a finite difference on the unit cube."""

EFFORT = 2**20
"""A call counts as so many kernel evaluations, so that a search makes few of them."""

KEPT, NEIGHBOURS = 2**16, 1024
"""So many of the latest calls are remembered, and so many can stand in for one that fails."""


class Simulation:
    """A task's function of a setting, which returns a value, or a value and its gradient.

    Without a gradient it is differentiated by finite differences. Where it raises or gives no
    finite number, it is continued in a straight line from the nearest point at which it worked.
    """

    def __init__(self, setup: Setup, scaling: Scaling) -> None:
        self._setup, self._space, self._scaling = setup, setup.space, scaling
        self._calls: dict[bytes, tuple[float, Array | None]] = {}
        self._worked, self._warned = deque[Array](maxlen=NEIGHBOURS), False

    def values(self, x: Array) -> Array:
        """At `n x d` unit points, in the user's units."""
        return np.array([self._call(point)[0] for point in x])

    def slopes(self, x: Array) -> Array:
        """The `n x d` gradients on the unit cube."""
        return np.reshape([self._slope(point) for point in x], x.shape)

    def reads(self, rows: Functionals) -> Tensor:
        """What `... x m` functionals read of it, after the scaling and turned so that more is
        better. Values can be differentiated by torch."""
        read = layout.total(rows, lambda term: term.apply(self._atoms(term)[..., None])[..., 0])
        centred = read - self._scaling.centre * layout.level(rows)
        return centred * self._setup.sign / self._scaling.divisor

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

    def _slope(self, point: Array) -> Array:
        value, slope = self._call(point)
        if slope is None:
            slope = np.zeros(len(point))
            for i in np.flatnonzero(self._space.continuous):
                step = np.eye(1, len(point), int(i))[0] * (STEP if point[i] < 0.5 else -STEP)
                slope[i] = (self._evaluated(point + step)[0] - value) / step[i]
            self._calls[point.tobytes()] = value, (slope := np.nan_to_num(slope))
        return slope

    def _call(self, point: Array) -> tuple[float, Array | None]:
        if (call := self._calls.pop(point.tobytes(), None)) is None:
            if math.isfinite((call := self._evaluated(point))[0]):
                self._worked.append(point.copy())
            elif not self._worked:
                return self._scaling.centre, 0 * point
            else:
                near = self._worked[int(np.square(self._worked - point).sum(1).argmin())]
                slope = self._slope(near)
                call = self._call(near)[0] + float(slope @ (point - near)), slope
        self._calls[point.tobytes()] = call
        if len(self._calls) > KEPT:
            del self._calls[next(iter(self._calls))]
        return call

    def _evaluated(self, point: Array) -> tuple[float, Array | None]:
        space = self._space
        try:
            with torch.enable_grad():
                returned = self._setup.task.simulation(space.decode(point[None], {})[0])  # type: ignore[misc]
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
