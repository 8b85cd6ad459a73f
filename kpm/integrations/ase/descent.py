"""Minimising a surface by quasi-Newton steps that follow the internal coordinates."""

from __future__ import annotations

import numpy as np
from scipy import linalg

from kpm.integrations.ase.surface import Surface
from kpm.study.internal import Array

STEPS, FLAT = 40, 0.005
"""A descent takes up to so many steps, and ends at this share of the slope with which it began."""

STRIDE, NEAR = 0.5, 0.05
"""A step is at most this long, in units of the families' reach. Within the second length, it
is straight."""

FIELD = 0.01
"""A field is followed if it is this stiff in eV/Å², or its force exceeds all others."""


class Point:
    """A geometry u, with the metric of the springs there.

    If it is `anchored`, it does not make the `idle` moves, which only shift or turn the whole.
    """

    def __init__(self, surface: Surface, u: Array, anchored: bool) -> None:
        self.u, self._internals = u, surface.kernel.internals
        self.z, self.jacobian = self._internals(u)
        self._back = self.jacobian.T
        self._surface, self.push = surface, surface.push(u)
        metric = self._internals.metric(self.jacobian)
        self.normals = self._internals.layout.normals(u)
        self.idle = self._internals.idle(u, metric, self.normals)
        self.anchored = anchored
        if anchored:
            self.normals = np.hstack([self.normals, self.idle])
        self._factor = linalg.cho_factor(metric, overwrite_a=True, check_finite=False)
        if self.normals.size:
            pulled = linalg.cho_solve(self._factor, self.normals, check_finite=False)
            self._held = linalg.solve(self.normals.T @ pulled, pulled.T, assume_a="pos").T

    def gradient(self, offset: Array | float = 0.0) -> Array:
        """Of the surface's mean, with an `offset` to its derivative in z."""
        return self._back @ (self._surface.pull(self.z) + offset) + self.push

    def yielding(self, force: Array, freely: bool = False) -> Array:
        """The move by which the springs would give way to a force. `freely` lifts constraints."""
        move = linalg.cho_solve(self._factor, force, check_finite=False)
        if freely or not self.normals.size:
            return move
        return move - self._held @ (self.normals.T @ move)

    def nearest(self, change: Array) -> Array:
        """The allowed move that best makes this change of z."""
        return self.yielding(self._back @ (self._internals.stiffness * change))

    def along(self, move: Array) -> Array:
        """The geometry at which z has changed as it begins to along this move."""
        internals, target, u = self._internals, self.z + self.jacobian @ move, self.u + move
        for _ in range(min(int(internals.distance(self.z, target) / NEAR) ** 2, 2)):
            u = u + self.nearest(target - internals(u)[0])
        return internals.layout.allowed(self.u, u)


def descend(surface: Surface, u: Array, slope: Array | None, radius: float) -> Array:
    """The minimum that L-BFGS reaches from u, or where it leaves the trust region.

    Its memory is kept in the internal coordinates, so that it stays valid through large turns.
    If the `slope` at u is known exactly, the surface is tilted to have it.
    """
    internals, here = surface.kernel.internals, Point(surface, u, True)
    if _in_field(here, slope, internals.stiffness[-1]):
        here = Point(surface, u, False)
    start, stiffness, gradient = here.z, internals.stiffness, here.gradient()
    offset: Array | float = 0.0
    if slope is not None:
        offset = stiffness * (here.jacobian @ here.yielding(slope - gradient, freely=True))
        gradient = slope
    pull = here.jacobian @ here.yielding(gradient)
    memory: list[tuple[Array, Array]] = []
    floor, stride, boost = FLAT**2 * (pull**2 @ stiffness), STRIDE, 1.0
    for _ in range(STEPS * (3 if surface.weight else 1)):
        move = -boost * here.nearest(_inverse_hessian(memory, pull, stiffness))
        if pull**2 @ stiffness <= floor or (not memory and move @ gradient >= 0):
            break
        if move @ gradient >= 0:
            memory.clear()
            continue
        change = here.jacobian @ move
        share = min(stride / internals.distance(here.z, here.z + change), 1)
        room = radius - (used := internals.distance(start, here.z))
        if (beyond := internals.distance(start, here.z + share * change) - used) > room:
            share *= room / beyond
        there = _reached(surface, here, share * move)
        if there is None:
            stride = min(stride, internals.distance(here.z, here.z + share * change)) / 4
            if stride < NEAR / 10:
                break
            continue
        reached = there.gradient(offset)
        pulled, change = there.jacobian @ there.yielding(reached), there.z - here.z
        before, after = (each @ (stiffness * change) for each in (pull, pulled))
        if after > before:
            memory.append((change, pulled - pull))
        if not after + before < 0:  # by the trapezoid rule, it went uphill
            stride = min(stride, internals.distance(here.z, there.z)) / 2
            continue
        here, gradient, pull = there, reached, pulled
        boost, stride = 1.0 if after > before else 2 * boost, min(2 * stride, STRIDE)
        if internals.distance(start, here.z) > 0.95 * radius:
            break
    return here.u


def _in_field(here: Point, slope: Array | None, stiffness: float) -> bool:
    """Whether to follow the net force and torque, which are otherwise taken for a calculator's
    rounding. `stiffness` is that of a Cartesian coordinate."""
    if stiffness > FIELD or slope is None:
        return stiffness > FIELD
    net, rest = here.idle @ (slope @ here.idle), slope - here.normals @ (slope @ here.normals)
    return bool(np.abs(net).max() > np.abs(rest).max())


def _reached(surface: Surface, here: Point, move: Array) -> Point | None:
    """None if a constraint fails there, or the cheap model: a study continues that in a plane."""
    try:
        there = Point(surface, here.along(move), here.anchored)
    except (RuntimeError, ValueError):
        return None
    return None if surface.weight and np.array_equal(there.push, here.push) else there


def _inverse_hessian(memory: list[tuple[Array, Array]], pull: Array, weights: Array) -> Array:
    """The two loops of L-BFGS, under the inner product with these weights."""
    shares, steps = [], [(s, y, s * weights / (s @ (weights * y))) for s, y in memory]
    for _, y, dual in reversed(steps):
        shares.append(dual @ pull)
        pull = pull - shares[-1] * y
    for (s, y, _), share in zip(steps, reversed(shares), strict=True):
        pull = pull + s * (share - (y * weights) @ pull / (s @ (weights * y)))
    return pull
