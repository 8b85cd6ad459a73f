"""Whether a minimisation has converged, judged by its readings.

Distances are in the maximum norm, as shares of the box that is searched. No default tolerance
depends on the units of the objective or of a constraint.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.optimize import nnls

from kpm.study.internal import Array

PRECISION = 1e-5
"""By default a minimum is located to this share of the distance travelled from the start."""

NEAR = 0.01
"""Readings within this share of the distance travelled show the curvature at a point. The distance
itself counts as at least this share of the box, since a search may start at its minimum."""

TIE = 1e-3
"""A value within this share of the values' range of the lowest counts as the lowest."""

RIDGE = 1e-7
"""This penalty keeps the multipliers of constraints that differ only by rounding from diverging."""

FEWEST, MOST = 5, 30
"""Noisy gradients are averaged over at least and at most so many readings."""

SCATTER = 1.5
"""Readings that are this many times their noise still show the search's own steps."""


class Reading(NamedTuple):
    """One evaluation. NaN marks a number that the problem does not give.

    Attributes:
        x: The `d` coordinates.
        value: The objective.
        gradient: Its `d` partial derivatives.
        excess: By how much each of `m` inequalities is exceeded. Bounds are among them, and an
            equality is two of them.
        normals: The `m x d` gradients of `excess`.
    """

    x: Array
    value: float
    gradient: Array
    excess: Array
    normals: Array


def beyond_noise(gradients: Sequence[Array], noise: Array | float, tol: float) -> Array:
    """For each partial, the size that noise does not explain in the latest gradients.

    It is infinite until there are enough of them to bring the noise of their mean down to `tol`.
    """
    k = averaged(tol, noise)
    latest = np.array(gradients[-k:])
    if len(latest) < k:
        return np.full(latest.shape[1], np.inf)
    chance = _chance(latest.shape[1])
    drift = np.abs(latest.mean(0)) - chance * noise / np.sqrt(k)
    scatter = np.sqrt((latest**2).mean(0)) - (SCATTER + chance / np.sqrt(2 * k)) * noise
    return np.maximum(drift, scatter).clip(0)


def _chance(n: int) -> float:
    """The largest of n standard normal numbers seldom exceeds this in size."""
    return float(1 + np.sqrt(2 * np.log(2 * n)))


def averaged(tol: float, noise: Array | float) -> int:
    """How many readings bring the noise of their mean down to the tolerance, within reason."""
    needed = (float(np.max(noise)) / max(tol, 1e-100)) ** 2
    return int(np.ceil(np.clip(needed, FEWEST, MOST)))


class Optimality:
    """The first-order (Karush-Kuhn-Tucker) conditions at a search's readings, given by index.

    Args:
        readings: All so far, the start first.
        widths: The `d` sides of the box.
        tol: The largest partial derivative of the Lagrangian at a minimum, in the user's units. By
            default, it is the change of that partial over the distance that `precision` allows.
        precision: The distance allowed from a minimum or a constraint, as a share of that
            travelled.
    """

    def __init__(
        self,
        readings: Sequence[Reading],
        widths: Array,
        tol: float | None = None,
        precision: float = PRECISION,
    ) -> None:
        self.readings, self.widths, self.tol, self.precision = readings, widths, tol, precision
        self.points = np.array([each.x for each in readings]) / widths
        self.values = np.array([each.value for each in readings])
        self.travelled = self.distances(0).clip(NEAR)

    def distances(self, i: int) -> Array:
        """From this reading to each."""
        return np.abs(self.points - self.points[i]).max(1)

    def nearest(self, i: int) -> int:
        """The nearest reading at another point, or this one if there is none."""
        apart = self.distances(i)
        return int(np.where(apart > 0, apart, np.inf).argmin()) if apart.any() else i

    def is_feasible(self, i: int) -> bool:
        excess = self.readings[i].excess
        return bool((excess <= 0).all() or (excess <= self._margins(i)).all())

    def is_minimum(self, i: int, reach: float = NEAR) -> bool:
        """Whether an exact reading is feasible, stationary, the lowest, and on no plateau or peak.

        Args:
            reach: The curvature is taken from the readings within this share of the distance
                travelled. Further ones cannot tell a minimum from the edge of a plateau.
        """
        here, apart, length = self.readings[i], self.distances(i), self.travelled[i]
        weights, allowed = self.multipliers(i), self.precision * length
        residual = here.gradient + weights @ here.normals
        near = np.flatnonzero((apart > 0) & (apart <= reach * length)).tolist()
        slopes = [self.readings[k].gradient + weights @ self.readings[k].normals for k in near]
        changes = np.reshape(slopes, (len(near), len(residual))) - residual
        if self.tol is None:
            held = here.normals[weights > 0] * self.widths  # the multipliers take up such changes
            along = changes - changes * self.widths @ np.linalg.pinv(held) @ held / self.widths
            expected = np.maximum(np.abs(changes), np.abs(along)) * allowed
            expected /= apart[near, None].clip(allowed)
            rounding = RIDGE**1.5 * np.abs(here.gradient * self.widths).max() / self.widths
            tolerance = np.vstack([expected, self.precision * np.abs(here.gradient), rounding])
        else:
            tolerance = np.array([self.tol])
        if (np.abs(residual) > tolerance.max(0)).any() or not self.is_feasible(i):
            return False
        steps = (self.points[near] - self.points[i]) * self.widths
        curves_up = (changes * steps).sum() > 0
        left, whole = np.abs([residual * self.widths, here.gradient * self.widths]).max(1)
        is_held = left < NEAR * whole and apart.any()  # by the constraints, once a step was tried
        charged = self.values + self.charges(weights)
        lower = np.flatnonzero(charged < here.value - TIE * np.ptp(self.values)).tolist()
        return bool(curves_up or is_held) and not any(map(self.is_feasible, lower))

    def charges(self, multipliers: Array) -> Array:
        """Twice what each reading has gained by its excess, or a tolerated one would always win."""
        return 2 * np.array([each.excess for each in self.readings]).clip(0) @ multipliers

    def noisy_minimum(self, noise: Array | float) -> Array | None:
        """The mean of the latest points, if noise explains their gradients and not all before."""
        tol, count = self.tol or 0.0, averaged(self.tol or 0.0, noise)
        latest = range(len(self.readings))[-count:]
        residuals = [
            self.readings[i].gradient + self.multipliers(i) @ self.readings[i].normals
            for i in latest
        ]
        if beyond_noise(residuals, noise, tol).max() > tol:
            return None
        gradients = np.array([each.gradient for each in self.readings])
        is_plateau = (np.abs(gradients) < _chance(gradients.size) * noise).all()
        if is_plateau or not all(map(self.is_feasible, latest)):
            return None
        return self.points[latest].mean(0) * self.widths

    def is_plateau(self) -> bool:
        """Whether the lowest value was read three times or more, at points that differ."""
        lowest = np.flatnonzero(self.values == self.values.min())
        return len(lowest) > 2 and bool(np.ptp(self.points[lowest], axis=0).max() > self.precision)

    @cached_property
    def _steepest(self) -> Array:
        """For each constraint, ten times its slope at the reading nearest to it. Far up an
        exponential wall, the slope there would put the constraint within a short step."""
        nearest = np.abs([each.excess for each in self.readings]).argmin(0).tolist()
        normals = [self.readings[k].normals[j] for j, k in enumerate(nearest)]
        return 10 * np.abs(np.reshape(normals, (-1, len(self.widths))) * self.widths).sum(1)

    def _margins(self, i: int) -> Array:
        """How far from 0 each excess may be at a point that lies on its constraint."""
        here, other = self.readings[i], self.nearest(i)
        slopes = np.minimum(np.abs(here.normals * self.widths).sum(1), self._steepest)
        apart = max(self.distances(i)[other], self.precision)
        secants = np.abs(self.readings[other].excess - here.excess) / apart
        change = np.where(np.isnan(slopes), secants, slopes) * self.travelled[i]
        return np.clip(self.tol or 0.0, self.precision * change, max(NEAR, self.precision) * change)

    def multipliers(self, i: int) -> Array:
        """The `m` weights with which the active constraints best cancel the gradient."""
        here = self.readings[i]
        normals, weights = here.normals * self.widths, np.zeros(len(here.excess))
        sizes = np.linalg.norm(normals, axis=1)
        active = (here.excess >= -self._margins(i)) & (sizes > 0)
        if active.any() and (size := np.abs(gradient := here.gradient * self.widths).max()):
            columns = np.vstack([normals[active].T / sizes[active], RIDGE * np.eye(active.sum())])
            target = np.append(-gradient / size, np.zeros(active.sum()))
            weights[active] = (
                nnls(columns, target, maxiter=30 * len(target))[0] * size / sizes[active]
            )
        return weights


def regret_tolerance(values: Array, share: float) -> float:
    """The regret allowed without gradients: a share of the mean's height above the lowest value."""
    return share * float(values.mean() - values.min())
