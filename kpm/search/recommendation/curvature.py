"""The regret of a local model in many dimensions, where no pool of settings finds the optimum."""

from __future__ import annotations

import numpy as np

from kpm.functionals import directional
from kpm.search.region import Region
from kpm.space.parameters import ROUNDING, Array
from kpm.surrogates.ensemble.member import Member
from kpm.surrogates.ensemble.recipes import strides

PROBE = 1e-3
"""The mean's curvature is a difference of its slopes over this share of the reach."""

AXES = 32
"""The doubt is computed along so many axes of curvature, most of them among the flattest."""

AT_ONCE = 32
"""So many slopes are computed together, which bounds the memory."""


def applies(member: Member, region: Region, point: Array) -> bool:
    unconstrained = region.measured is None and not len(
        region.limits.tangents(point, region.context)[1]
    )
    return strides(member.spec) and member.spec.definition.objective is None and unconstrained


def regret(member: Member, point: Array, inflation: float) -> float:
    """In the user's units: along each axis, a slope g against a curvature λ is worth g² / 2λ."""
    reach, (slope,) = member.state.reach, member.mean_and_slope(point[None])[1]
    held = np.where(slope > 0, 1 - point, point) < ROUNDING
    moves = np.eye(len(point))[member.spec.definition.space.continuous & ~held]
    if not len(moves):
        return 0.0
    parts = np.array_split(point + PROBE * reach * moves, -(-len(moves) // AT_ONCE))
    falls = (slope - np.vstack([member.mean_and_slope(x)[1] for x in parts])) @ moves.T
    curvatures, axes = np.linalg.eigh((falls + falls.T) / (2 * PROBE * reach))
    axes, every = axes.T @ moves, np.arange(len(moves))
    some = every if len(every) <= AXES else np.unique(np.geomspace(1, len(every), AXES).round()) - 1
    tensor, process = member.spec.tensor, member.process
    rows = directional(tensor(point[None]).expand(len(some), -1), tensor(axes[some.astype(int)]))
    variances = process.variance(process.project(rows)).cpu().numpy()
    squares = (axes @ slope) ** 2 + inflation**2 * np.interp(every, some, variances)
    gains = np.minimum(squares / (2 * curvatures.clip(1e-100)), reach * np.sqrt(squares))
    return float(gains.sum()) * abs(member.unit)
