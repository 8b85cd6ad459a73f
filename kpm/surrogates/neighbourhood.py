"""Which results a local model holds, and how far from the incumbent it is trusted."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from kpm.models.thinning import ROWS
from kpm.space.parameters import Array
from kpm.surrogates.dataset import Dataset, Indices
from kpm.surrogates.trust import FIRST_RADIUS, TrustRegion

FEWEST, MOST = 5, 30
"""The local data are so many results more than dimensions, but of long ones at most `MOST`."""

CLEAR = 3.0
"""A reading this many times its noise is worth half a precise one."""

OUTSIZE, WALL = 100.0, 1e6
"""A reading so many times what its distance explains lies beyond a wall. So does one of a limit
that is so many times the centre's, for no model could match both."""

GROWTH = 2.0
"""The radius is this many times the last step if that gained, and else as many times less."""

SHRINK = 2.5
"""It shrinks by at most this factor, since a short step says little about long ones."""

FOCUS, FAR = 300.0, 3.0
"""An exact model matches its centre so many times more closely than results a span away. From so
many spans on it matches them less and less, or one long step would drown all the short ones."""


def focused(data: Dataset) -> Dataset:
    """With more weight on the results near the centre. A trust-region method converges only if
    its model has the right value and slope there."""
    assert data.trust is not None
    square = (distances(data, data.trust) / data.trust.span).clip(0, 1e15) ** 2
    emphasis = 1 / square.clip(1 / FOCUS, 1) / (square / FAR**2).clip(1)
    return replace(data, fields=[field._replace(emphasis=emphasis) for field in data.fields])


def around(
    data: Dataset, trust: TrustRegion, widest: float, fewest: int
) -> tuple[list[int], TrustRegion]:
    """The results nearest the centre that are worth twice the terms of a quadratic, and the trust
    region with the span and radius that they give.

    A noisy number is worth less than a precise one, and a vote is worth half. So the local data
    reach far enough to show a signal.
    """
    d, distance = int(trust.space.continuous.sum()), distances(data, trust)
    tallest = max(data.setup.height[field.kind] for field in data.fields)
    order = np.argsort(distance, kind="stable")[: max(MOST, ROWS // tallest)]
    if not len(order := order[np.isfinite(distance[order])]):
        return [], replace(trust, span=FIRST_RADIUS, radius=FIRST_RADIUS)
    worth = _worth(data, order)
    enough = int(worth[order].cumsum().searchsorted((d + 1) * (d + 2))) + 1
    order = order[: max(enough, d + FEWEST, fewest)]
    steps = distances(data, trust, as_steps=True)
    moved = order[np.argsort(steps[order], kind="stable")]
    moved, radius = moved[steps[moved] > 0], trust.radius
    nearest = moved[: int(worth[moved].cumsum().searchsorted(0.9 * d)) + 1]
    if len(nearest):
        at_centre = (data.points == trust.centre)[:, trust.space.decided].all(1)
        gained = data.owners[at_centre].min(initial=data.told) >= data.told - len(nearest)
        step = steps[nearest[-1]] * GROWTH ** (1 if gained else -1 / len(nearest))
        radius = max(min(step, widest), radius / (GROWTH if gained else SHRINK), 1e-12)
    span = max(float(np.median(distance[order])), radius)
    return plausible(data, distance, order), replace(trust, span=span, radius=float(radius))


def distances(data: Dataset, trust: TrustRegion, as_steps: bool = False) -> Array:
    """For each result, how far from the centre it reads f. It is infinite if it reads nothing.

    `as_steps` counts only the parameters that are chosen, at the result's own settings.
    """
    result = np.where(data.held, 0.0, np.inf)
    np.maximum.at(result, data.owners, trust.distance(data.points, not as_steps))
    return result if as_steps else result + trust.stretch * data.footprints


def plausible(data: Dataset, distance: Array, results: Indices) -> list[int]:
    """Those whose readings are of a size that their `distance` from the centre explains."""
    distance, kept = distance[results], np.ones(len(results), dtype=bool)
    for sizes in _sizes(data, results).values():
        if np.count_nonzero(shown := (own := sizes[results]) > 0) >= FEWEST:
            typical, near = (np.sort(x[shown])[int(0.3 * shown.sum())] for x in (own, distance))
            typical = max(typical, own[distance.argmin()])  # an earlier optimum's are smaller still
            kept &= own <= OUTSIZE * typical * np.maximum(distance / max(near, 1e-12), 1) ** 2
    ids = np.array([data.results[i].id for i in results])
    for limit in data.limits.values():
        steepness = _steepness(limit, ids)
        kept &= steepness <= WALL * (steepness[distance.argmin()] or np.inf)
    return results[kept | (distance == distance.min())].tolist()


def _steepness(limit: Dataset, ids: np.ndarray) -> Array:
    """For each of these queries, its largest reading of a limit that comes with slopes, or 0."""
    sizes = np.zeros(limit.told)
    for field in limit.fields if limit.reads_slopes else ():
        np.maximum.at(sizes, field.results, field.rows.mean.abs().cpu().numpy())
    by_query = {each.id: size for each, size in zip(limit.results, sizes, strict=True)}
    return np.array([by_query.get(each, 0.0) for each in ids])


def _sizes(data: Dataset, among: Indices) -> dict[int, Array]:
    """For each field of numbers, each result's root mean square, with levels from the best one."""
    sizes, sign, mask = {}, data.setup.sign, data.mask(among)
    for i, field in enumerate(data.fields):
        if field.has_units and (inside := mask[field.results]).any():
            level, mean = (part.cpu().numpy() for part in (field.rows.level, field.rows.mean))
            if (levelled := inside & (level != 0)).any():
                mean = mean - level * sign * (sign * mean[levelled] / level[levelled]).max()
            counts = np.bincount(field.results, minlength=data.told).clip(1)
            sizes[i] = np.sqrt(np.bincount(field.results, mean**2, data.told) / counts)
    return sizes


def _worth(data: Dataset, among: Indices) -> Array:
    """For each result, how many precise numbers it is worth."""
    worth, sizes = np.zeros(data.told), _sizes(data, among)
    for i, field in enumerate(data.fields):
        share = np.full(len(field.results), 0.5)
        if i in sizes:
            told, signal = field.rows.noise, sizes[i][field.results]
            std = field.scatter if told is None else told.cpu().numpy()
            share = 1 / (1 + (CLEAR * std / signal.clip(1e-100)).clip(0, 1e100) ** 2)
        worth += np.bincount(field.results, share, data.told)
    return worth
