"""Climbing a member's posterior mean, by its gradient."""

from __future__ import annotations

import numpy as np
from scipy.optimize import Bounds, minimize

from kpm.search.region import Region
from kpm.space.parameters import Array
from kpm.surrogates.ensemble.member import Member
from kpm.surrogates.ensemble.neighbourhood import FIRST_REACH
from kpm.surrogates.ensemble.recipes import strides

FIRST_STEP = 0.1
"""A climb measures its moves in tenths of the cube, since the optimisers first try a step of 1."""

DENSE = 100
"""In more dimensions than this, a step of SLSQP costs more than the model does."""

FULL_STEPS, FLAT = 60, 0.01
"""A full climb ends after so many steps, or at this share of the slope with which it began."""


def path(member: Member, region: Region, start: Array, steps: int) -> Array:
    """Points on the way from `start` to the nearest peak, the peak first.

    A local model's peak lies within its reach of `start`.
    """
    free, local = region.space.continuous, member.state.window is not None
    if not free.any():
        return start[None]
    length = member.state.reach if local else FIRST_STEP
    plain = member.metric is None and (not local or free.sum() > DENSE)
    unconstrained = not len(region.limits.tangents(start, region.context)[1])
    if strides(member.spec) and unconstrained:
        move = _in_full(member, region, start, length)
    else:
        move = (_in_box if plain else _constrained)(member, region, start, length, steps)
    if local and (distance := member.distance(start + move)) > length:
        move = move * (length / distance)
    return start + np.array([[1], [0.75], [0.5], [0.25]]) * np.nan_to_num(move)


def _room(region: Region, start: Array) -> tuple[Array, Array]:
    """How far each continuous column can fall, and rise. A periodic one can go right round."""
    space = region.space
    below, above = (
        np.where(space.periodic, 1, side)[space.continuous] for side in (start, 1 - start)
    )
    return below, above


def _in_box(member: Member, region: Region, start: Array, length: float, steps: int) -> Array:
    free, move = region.space.continuous, np.zeros_like(start)

    def descent(z: Array) -> tuple[float, Array]:
        move[free] = length * z
        height, slope = member.mean_and_slope((start + move)[None])
        return -height[0], -length * slope[0, free]

    most = np.inf if member.state.window is None else 1.0
    below, above = _room(region, start)
    low, high = -(below / length).clip(0, most), (above / length).clip(0, most)
    options = {"maxfun": steps, "maxls": 4, "ftol": 1e-10, "gtol": 1e-6}
    move[free] = (
        length * minimize(descent, 0 * low, jac=True, bounds=Bounds(low, high), options=options).x
    )
    return move


def _in_full(member: Member, region: Region, start: Array, length: float) -> Array:
    """Until the slope has all but gone. Each step costs far less than the reading it may save.

    A point beyond the reach stands for the nearest within it. Under a user's kernel, which has no
    length of kpm's choosing, no coordinate moves further than a first step would.
    """
    free, move = region.space.continuous, np.zeros_like(start)
    (level,), (slope,) = member.mean_and_slope(start[None])
    side = length if member.spec.definition.kernel is None else FIRST_REACH
    size, radius = max(side * float(np.abs(slope[free]).max()), 1e-300), length / side

    def within(z: Array) -> float:
        share = radius / max(float(np.linalg.norm(z)), radius)
        move[free] = side * share * z
        return share

    def descent(z: Array) -> tuple[float, Array]:
        share = within(z)
        heights, slopes = (
            member.mean_and_slope((start + move)[None]) if z.any() else ([level], [slope])
        )
        rise = side * share * slopes[0][free] / size
        return (level - heights[0]) / size, (share < 1) * z * (z @ rise) / max(z @ z, 1) - rise

    below, above = ((room / side).clip(0, 1) for room in _room(region, start))
    options = {"maxfun": FULL_STEPS, "maxls": 8, "ftol": 0, "gtol": FLAT, "maxcor": 30}
    within(minimize(descent, 0 * below, jac=True, bounds=Bounds(-below, above), options=options).x)
    return move


def _constrained(member: Member, region: Region, start: Array, length: float, steps: int) -> Array:
    """After the metric, where the cube is no box and the reach is a ball."""
    free = region.space.continuous
    basis = length * (np.eye(len(free)) if member.metric is None else np.linalg.inv(member.metric))
    basis, ball = basis[free], member.state.window is not None
    tangents, room = region.limits.tangents(start, region.context)
    walls = np.vstack([basis.T[free], -basis.T[free], tangents @ basis.T])
    room = np.concatenate([*_room(region, start), room])
    sizes = np.linalg.norm(walls, axis=1).clip(1e-300)
    near = (room < sizes) | (not ball)
    walls, room = walls[near] / sizes[near, None], room[near] / sizes[near]
    (level,), (slope,) = member.mean_and_slope(start[None])
    size = max(float(np.linalg.norm(basis @ slope)), 1e-300)

    def descent(z: Array) -> tuple[float, Array]:
        heights, slopes = (
            member.mean_and_slope((start + z @ basis)[None]) if z.any() else ([level], [slope])
        )
        return (level - heights[0]) / size, -basis @ slopes[0] / size

    inside = {
        "type": "ineq",
        "fun": lambda z: np.append(room + walls @ z, 1 - ball * z @ z),
        "jac": lambda z: np.vstack([walls, -2 * ball * z]),
    }
    options = {"maxiter": steps, "ftol": 1e-5}
    z = minimize(
        descent, np.zeros(len(basis)), jac=True, method="SLSQP", constraints=inside, options=options
    ).x
    return z @ basis
