"""The exact IDS distribution: the p that minimises (Σ p Δ)² / (Σ p I) (the paper's section 2)."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array = NDArray[np.float64]

MANY_ACTIONS = 64
"""Past this, thinning the actions in NumPy costs less than the loop over them that it saves."""


def ids_distribution(
    gap: ArrayLike, information: ArrayLike, cost: ArrayLike | None = None
) -> Array:
    """The distribution that minimises the information ratio (Σ p Δ)² / (Σ p I) (section 2).

    An action with no gap is played outright, and so is the smallest gap if nothing informs.

    Args:
        gap: `n`, each action's Δ.
        information: `n`, each action's I.
        cost: `n` relative durations (ours). Time is shared by IDS on (Δ, I/cost), and actions are
            drawn in proportion to their share of time over their cost.

    Returns:
        `n` probabilities, of which at most two are not zero.

    Raises:
        ValueError: If the lengths differ, a number is negative or not finite, or a cost is 0.

    Examples:
        >>> kpm.acquisition.ids_distribution([1, 5], [0, 1]).tolist()
        [0.75, 0.25]
    """
    gap, information = np.asarray(gap, dtype=float), np.asarray(information, dtype=float)
    cost = np.ones_like(gap) if cost is None else np.asarray(cost, dtype=float)
    if gap.ndim != 1 or not len(gap) or not gap.shape == information.shape == cost.shape:
        shapes = f"{gap.shape}, {information.shape} and {cost.shape}"
        raise ValueError(f"need a gap, a gain and a cost for each action, not shapes {shapes}")
    table = np.stack([gap, information, cost])
    if not (np.isfinite(table).all() and table.min() >= 0 and cost.all()):
        raise ValueError("gaps and gains must be finite and not negative, and costs positive")
    return timed_distribution(gap, information, cost)


def timed_distribution(gap: Array, information: Array, cost: Array | None) -> Array:
    """`ids_distribution` without its checks, which would slow every round of a game."""
    if cost is None:
        return contextual_distribution([gap], [information], [1.0])[0]
    draws = timed_distribution(gap, information / cost, None) / cost
    return draws / draws.sum()


def contextual_distribution(
    gaps: Sequence[Array], information: Sequence[Array], probabilities: Sequence[float]
) -> list[Array]:
    """One distribution for each context, minimising the ratio of the expectations over contexts.

    The best reachable (I, Δ) are the weighted Minkowski sum of the contexts' frontiers, whose
    edges are theirs in order of slope. The ratio falls and then rises along that path, so the walk
    stops at the first edge that it does not finish, and at most one context randomises.
    The problem is that of section 2.5, and this solution is ours.
    """
    result = [np.zeros(len(gap)) for gap in gaps]
    edges, total_gap, total_gain = [], 0.0, 0.0
    for p, gap, gain, weight in zip(result, gaps, information, probabilities, strict=True):
        hull = frontier(gap, gain)
        p[hull[0][0]] = 1.0
        total_gap, total_gain = total_gap + weight * hull[0][1], total_gain + weight * hull[0][2]
        for (a, gap_a, gain_a), (b, gap_b, gain_b) in pairwise(hull if weight > 0 else []):
            edges.append((weight * (gap_b - gap_a), weight * (gain_b - gain_a), p, a, b))
    for more_gap, more_gain, p, a, b in sorted(edges, key=lambda edge: edge[0] / edge[1]):
        # Where the slope of (Δ + share · more_gap)² / (I + share · more_gain) is zero.
        p[b] = share = min(max(total_gap / more_gap - 2 * total_gain / more_gain, 0.0), 1.0)
        p[a] = 1 - share
        if share < 1:
            break
        total_gap, total_gain = total_gap + more_gap, total_gain + more_gain
    return result


def frontier(gap: Array, information: Array) -> list[tuple[int, float, float]]:
    """(action, Δ, I) along the lower right convex hull of the points (I, Δ), by rising gap."""
    order = np.lexsort((-information, gap))
    if len(order) > MANY_ACTIONS:  # only one that informs more than all cheaper ones can matter
        order = order[information[order] >= np.maximum.accumulate(information[order])]
    hull: list[tuple[int, float, float]] = []
    for point in zip(order.tolist(), gap[order].tolist(), information[order].tolist(), strict=True):
        if hull and point[2] <= hull[-1][2]:
            continue
        while len(hull) > 1:
            (_, gap_a, gain_a), (_, gap_b, gain_b) = hull[-2:]
            if (gap_b - gap_a) * (point[2] - gain_b) < (point[1] - gap_b) * (gain_b - gain_a):
                break
            hull.pop()
        hull.append(point)
    return hull
