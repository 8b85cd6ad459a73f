"""Which results a local model holds, and how far from its centre it is trusted."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from kpm.models.thinning import ROWS
from kpm.space.parameters import Array
from kpm.surrogates.dataset import Dataset, Indices
from kpm.surrogates.ensemble.member import Member
from kpm.surrogates.ensemble.recipes import strides

FEWEST, MOST = 5, 30
"""A window has so many results more than dimensions, but of long results no more than `MOST`."""

VOTE, VOTES = 2.0, (0.25, 1.2)
"""A vote is worth so many precise numbers for each bit of skill, within these limits. So the window
closes in while votes are consistent, and stays wide once they are mostly noise."""

CLEAR = 3.0
"""A reading this many times its noise is worth half a precise one."""

OUTSIZE = 100.0
"""A reading this many times what its distance explains is beyond a wall, or wild."""

STRIDE = 2.0
"""The reach is this many times the last step if that gained, and else as many times less."""

KEPT = 0.5
"""A short step that gained is no reason to distrust long ones, so this share of the reach stays."""

FIRST_REACH = 0.1
"""That of a lone result, on the unit cube."""


class Neighbourhood(NamedTuple):
    """The fields of a `MemberState`."""

    window: list[int]
    span: float
    reach: float


def around(member: Member, wild: list[int]) -> Neighbourhood:
    """The results nearest the member's centre that are worth twice the terms of a quadratic.

    Noisy results are worth less, so that the window stays wide enough to show a signal.
    """
    data, spec = member.data, member.spec
    d, distance = int(spec.definition.space.continuous.sum()), distances(member)
    distance[wild] = np.inf
    order = np.argsort(distance, kind="stable")[: max(MOST, ROWS // max(spec.height.values()))]
    order = order[np.isfinite(distance[order])]
    if not len(order):  # each query at the centre also had a point across a discrete step
        return Neighbourhood([], FIRST_REACH, FIRST_REACH)
    worth = _worth(data, order, spec.sign, np.clip(VOTE * member.state.skill, *VOTES))
    enough = int(worth[order].cumsum().searchsorted((d + 1) * (d + 2))) + 1
    order = order[: max(enough, d + FEWEST if spec.definition.kernel is None else MOST)]
    others = order[min(np.count_nonzero(distance[order] == 0), 2) :]  # the centre, and its check
    nearest = others[: int(worth[others].cumsum().searchsorted(0.9 * d)) + 1]
    unbounded = spec.definition.goal == "local" and spec.has_units
    widest = np.inf if unbounded else FIRST_REACH * (1 + np.sqrt(d))
    reach = FIRST_REACH if spec.definition.goal == "local" else widest / 2
    if strides(spec) and spec.definition.kernel is not None:  # its mean says where to stop
        reach = FIRST_REACH * np.sqrt(d)
        return Neighbourhood(plausible(member, order), 1.0, float(reach))
    if len(nearest):
        at_centre = data.owners[(data.points == member.state.centre).all(1)]
        gained = at_centre.min(initial=data.told) >= data.told - len(nearest)
        reach = min(distance[nearest[-1]] * STRIDE ** (1 if gained else -1 / len(nearest)), widest)
        if gained:
            reach = max(reach, KEPT * member.state.reach)
    span = max(float(np.median(distance[order])), reach, 1e-12)
    return Neighbourhood(plausible(member, order), span, max(float(reach), 1e-12))


def distances(member: Member) -> Array:
    """For each result, that of its furthest point from the member's centre."""
    result = np.zeros(member.data.told)
    np.maximum.at(result, member.data.owners, member.distance(member.data.points))
    return result


def plausible(member: Member, results: Indices) -> list[int]:
    """Those whose readings are of a size that their distance from the centre explains."""
    data, distance = member.data, distances(member)[results]
    kept = np.ones(len(results), dtype=bool)
    for sizes in _sizes(data, results, member.spec.sign).values():
        if np.count_nonzero(shown := (own := sizes[results]) > 0) >= FEWEST:
            typical, near = np.quantile(own[shown], 0.3), np.quantile(distance[shown], 0.3)
            typical = max(typical, own[distance.argmin()])  # an earlier optimum's are smaller still
            kept &= own <= OUTSIZE * typical * np.maximum(distance / max(near, 1e-12), 1) ** 2
    return results[kept | (distance == distance.min())].tolist()


def _sizes(data: Dataset, among: Indices, sign: int) -> dict[int, Array]:
    """For each field of numbers, each result's root mean square, with levels from the best one."""
    sizes = {}
    for i, field in enumerate(data.fields):
        if field.has_units and (inside := data.mask(among)[field.results]).any():
            level, mean = (part.cpu().numpy() for part in (field.rows.level, field.rows.mean))
            if (levelled := inside & (level != 0)).any():
                mean = mean - level * sign * (sign * mean[levelled] / level[levelled]).max()
            counts = np.bincount(field.results, minlength=data.told).clip(1)
            sizes[i] = np.sqrt(np.bincount(field.results, mean**2, data.told) / counts)
    return sizes


def _worth(data: Dataset, among: Indices, sign: int, vote: float) -> Array:
    """For each result, how many precise numbers it is worth."""
    worth, sizes = np.zeros(data.told), _sizes(data, among, sign)
    for i, field in enumerate(data.fields):
        share = np.full(len(field.results), vote)
        if i in sizes:
            told, signal = field.rows.noise, sizes[i][field.results]
            std = field.scatter if told is None else told.cpu().numpy()
            share = 1 / (1 + (CLEAR * std / signal.clip(1e-100)).clip(0, 1e100) ** 2)
        worth += np.bincount(field.results, share, data.told)
    return worth
