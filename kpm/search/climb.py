"""Maximising a model's mean within its trust region, the known constraints and the limits.

In a plain box, BoTorch's `gen_candidates_scipy` finds the same peak in 3 to 5 times as long.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.optimize import Bounds, minimize

from kpm.search.limits import SAFE, STEP, Limits
from kpm.search.region import Region
from kpm.space.parameters import Array
from kpm.surrogates.fit import Member
from kpm.surrogates.trust import FIRST_RADIUS

FLAT = 0.01
"""A climb ends at this share of the slope with which it began, or at its square of the gain."""

EXACT = 1e-10
"""Its tolerance under constraints, where what is left to gain is a small part of the slope."""

MARGIN = 2.0
"""It ends this many standard deviations within the measured limits."""

PRICE = 100.0
"""Where they cannot be met, exceeding them costs this many times the objective's slope."""

SPACING, NARROWER = 1e-4, 0.7
"""Under limits, curvatures are differences of slopes this far apart. Each quadratic model is
trusted this many times as far as the one before, or the steps could cycle."""

Descent = Callable[[Array], tuple[float, Array]]


def maximise(model: Member, region: Region, limits: Limits, start: Array, steps: int) -> Array:
    """`n x d` peaks near `start`: one or, under limits, one with a margin and one on their edge."""
    space, trust = region.space, model.data.trust
    if not (free := space.continuous).any():
        return start[None]
    length = min(trust.radius, trust.side) if trust else FIRST_RADIUS  # solvers first step by 1
    radius = trust.radius / length if trust else np.inf
    longest = STEP / 2 if region.guarded else trust.side if trust else 1.0
    rooms = (np.where(space.periodic, 1, room)[free] for room in (start, 1 - start))
    below, above = (room.clip(0, longest) for room in rooms)
    basis = np.eye(len(free)) if model.metric is None else np.linalg.inv(model.metric)
    basis = length * basis[free]  # the solvers' z stands for the point start + z @ basis
    (level,), (slope,) = model.mean_and_slope(start[None])
    size = max(float(np.linalg.norm(basis @ slope)), 1e-300)

    def descent(z: Array) -> tuple[float, Array]:
        if not z.any():
            return 0.0, -basis @ slope / size
        (height,), (rise,) = model.mean_and_slope((start + z @ basis)[None])
        return (level - height) / size, -basis @ rise / size

    tangents, room = region.task.known.tangents(start, region.context)
    if model.metric is None and not limits and not len(room):
        z = _in_box(descent, -below / length, above / length, radius, steps)
        return (start + np.nan_to_num(z) @ basis)[None]
    walls = np.vstack([basis.T[free], -basis.T[free], tangents @ basis.T])
    norms, room = np.linalg.norm(walls, axis=1).clip(1e-300), np.concatenate([below, above, room])
    near = room < radius * norms
    walls, room = walls[near] / norms[near, None], room[near] / norms[near]

    if not limits:
        z, tolerance = np.zeros(len(basis)), EXACT if len(tangents) else FLAT**2
        z = _constrained(descent, _unlimited, walls, room, radius, z, steps, tolerance)
        return (start + z @ basis)[None]

    def about(z: Array) -> Quadratics:
        x = start + (z + np.vstack([0 * z, SPACING * np.eye(len(z))])) @ basis
        heights, rises = model.mean_and_slope(x)
        found = [(level - heights, -rises), *limits.excesses_and_slopes(x)]
        values, slopes = (
            np.array([f[0][0] for f in found]),
            np.array([f[1] for f in found]) @ basis.T,
        )
        bends = (slopes[:, 1:] - slopes[:, :1]) / SPACING
        return Quadratics(z, values, slopes[:, 0], (bends + bends.swapaxes(1, 2)) / 2)

    models = about(np.zeros(len(basis)))
    scales = np.append(size, np.linalg.norm(models.slopes[1:], axis=1).clip(1e-9))

    def solved(models: Quadratics, margins: Array, z: Array) -> tuple[Quadratics, Array]:
        """Sequential quadratic programming, since a model costs far more than a quadratic."""
        for left in reversed(range(rounds := steps // 4)):
            near = models._replace(values=models.values + np.append(0, margins)).over(scales)
            reach = 2 * NARROWER ** (rounds - left - 1)
            z = _constrained(near.first, near.others, walls, room, radius, z, 100, EXACT, reach)
            if not left or np.linalg.norm(z - models.centre) <= FLAT * np.linalg.norm(z):
                break
            models = about(z)
        return models, z

    models, z = solved(models, 0 * scales[1:], models.centre)
    margins = _margins(limits, start + z @ basis, region.guarded)
    if trust and not region.guarded:  # they may cost a tenth of what the step gains
        margins = np.minimum(margins, scales[1:] * abs(models.first(z)[0]) / size / 10)
    inside = solved(models, margins, z)[1] if margins.any() else z
    return start + np.array([inside, z]) @ basis


class Quadratics(NamedTuple):
    """m functions about a `centre`, by their `values`, `m x d` `slopes` and `m x d x d` `bends`."""

    centre: Array
    values: Array
    slopes: Array
    bends: Array

    def over(self, scales: Array) -> Quadratics:
        return Quadratics(self.centre, *((part.T / scales).T for part in self[1:]))

    def _at(self, z: Array, which: slice) -> tuple[Array, Array]:
        change = self.bends[which] @ (move := z - self.centre)
        slopes = self.slopes[which]
        return self.values[which] + (slopes + change / 2) @ move, slopes + change

    def first(self, z: Array) -> tuple[float, Array]:
        (value,), (slope,) = self._at(z, slice(1))
        return value, slope

    def others(self, z: Array) -> tuple[Array, Array]:
        return self._at(z, slice(1, None))


def _unlimited(z: Array) -> tuple[Array, Array]:
    return np.zeros(0), np.zeros((0, len(z)))


def _margins(limits: Limits, point: Array, guarded: bool) -> Array:
    def factor(safe: bool) -> float:
        return SAFE if safe and guarded else MARGIN

    sides = limits.sides
    stds = [0.0 if side.is_equality else side.excess(point[None])[1][0] for side in sides]
    return np.array([factor(side.limit.safe) for side in sides]) * stds


def _in_box(descent: Descent, low: Array, high: Array, radius: float, steps: int) -> Array:
    """By L-BFGS-B. A point beyond the `radius` stands for the nearest within it."""

    def share(z: Array) -> float:
        return min(radius / max(float(np.linalg.norm(z)), 1e-300), 1.0)

    def projected(z: Array) -> tuple[float, Array]:
        height, slope = descent(share(z) * z)
        return height, slope if share(z) == 1 else share(z) * (slope - z * (z @ slope) / (z @ z))

    options = {
        "maxfun": steps,
        "maxls": 8,
        "ftol": 0,
        "gtol": FLAT / np.sqrt(len(low)),
        "maxcor": 30,
    }
    bounds = Bounds(low.clip(-radius), high.clip(max=radius))
    z = minimize(projected, 0 * low, jac=True, bounds=bounds, options=options).x
    return share(z) * z


def _constrained(
    descent: Descent,
    excesses: Callable[[Array], tuple[Array, Array]],
    walls: Array,
    room: Array,
    radius: float,
    start: Array,
    steps: int,
    tolerance: float,
    reach: float = np.inf,
) -> Array:
    """By SLSQP, where `room` + `walls` z ≥ 0, ‖z‖ ≤ `radius` and ‖z − `start`‖ ≤ `reach`. Its last
    variable is the largest of the `excesses`, which has a price, so there is always a solution."""
    balls, centres = np.array([radius, reach]) ** -2.0, np.array([0 * start, start])

    def priced(v: Array) -> tuple[float, Array]:
        height, slope = descent(v[:-1])
        return height + PRICE * v[-1], np.append(slope, PRICE)

    def slack(v: Array) -> Array:
        z = v[:-1]
        inside = 1 - balls * np.square(z - centres).sum(1)
        return np.concatenate([room + walls @ z, inside, v[-1:], v[-1] - excesses(z)[0]])

    def slopes(v: Array) -> Array:
        rows = np.vstack(
            [walls, 2 * balls[:, None] * (centres - v[:-1]), 0 * start, -excesses(v[:-1])[1]]
        )
        return np.c_[rows, np.arange(len(rows)) > len(walls) + 1]

    inside = {"type": "ineq", "fun": slack, "jac": slopes}
    v = np.append(start, excesses(start)[0].max(initial=0))
    options = {"maxiter": steps, "ftol": tolerance}
    z = minimize(priced, v, jac=True, method="SLSQP", constraints=inside, options=options).x[:-1]
    z = np.nan_to_num(z, posinf=0, neginf=0)
    return z * min(radius / max(float(np.linalg.norm(z)), 1e-300), 1.0)
