"""Which reward differences some operators can estimate, and how well."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy.spatial.distance import pdist

from kpm.acquisition.mixture import Array
from kpm.games.structure.geometry import Indices

TOLERANCE = 1e-9
"""A difference of rewards below this share of their extent is none: solvers err by far less."""

ROUNDING = 1e-13
"""Nor is one below this share of their size, which a few hundred roundings could explain."""

NEGLIGIBLE = 1e-14
"""A row or a singular value below this share of the largest is zero but for rounding."""

INDEPENDENT = 1e-12
"""The least singular value of unit rows that is a direction, with room for thousands of rows."""

ALIGNMENT_ACCURACY = 1e-3
"""The relative error of an alignment constant, which is printed to three digits."""

ALIGNMENT_WORK = 2e10
"""The multiplications, some seconds' worth, after which a looser bound is returned."""

ENTRY_WORK, PAIR_WORK = 20, 50
"""What passing over a row's entry and over a waiting pair cost, counted as multiplications."""

BATCH_ENTRIES = 100_000
"""Pairs are solved in batches of this many numbers: enough to hide NumPy's cost for each call."""

REWEIGHINGS = 1000
"""The most steps for one batch. Every step gives an upper bound, so stopping early is safe."""

LEAST_SHARE = 1e-10
"""No action's share falls below this, so the moment matrix stays invertible."""


def unit_rows(operator: Array) -> Array:
    """The same span, from rows of length 1. Rows that are zero but for rounding are dropped."""
    lengths = np.linalg.norm(operator, axis=1)
    kept = lengths > NEGLIGIBLE * lengths.max(initial=0)
    return operator[kept] / lengths[kept, None]


def unseen(vectors: Array, operators: Sequence[Array]) -> Array:
    """The part of each vector outside span(A_z), for unit rows: the test of equations 1 and 2."""
    _, sizes, basis = np.linalg.svd(np.concatenate(operators), full_matrices=False)
    basis = basis[sizes > INDEPENDENT]
    return vectors - vectors @ basis.T @ basis


def resolution(rewards: Array) -> float:
    """The length below which a difference of these rewards is put down to rounding."""
    extent = np.linalg.norm(rewards - rewards[0], axis=1).max()
    return float(TOLERANCE * extent + ROUNDING * np.linalg.norm(rewards, axis=1).max())


def observers(
    difference: Array, free: Sequence[Array], operators: Sequence[Array], tolerance: float
) -> list[int]:
    """A few actions, none of them spare, that estimate `difference` together with `free`."""

    def missing(actions: list[int]) -> float:
        return float(np.linalg.norm(unseen(difference, [*free, *(operators[z] for z in actions)])))

    chosen: list[int] = []
    others = [z for z, operator in enumerate(operators) if len(operator)]
    while others and missing(chosen) > tolerance:
        chosen.append(min(others, key=lambda z: round(missing([*chosen, z]) / tolerance)))
        others.remove(chosen[-1])
    for z in chosen.copy():
        if missing([other for other in chosen if other != z]) <= tolerance:
            chosen.remove(z)
    return sorted(chosen)


def alignment_bound(rewards: Array, operators: Sequence[Array], among: list[int]) -> float:
    """Lemma 13: the least (Σ_z ‖w_z‖)² with Σ_z A_zᵀ w_z = x − y, at the worst pair of `among`.

    Two quick choices of w bound every pair, and only those that may be the worst are solved.
    A game so large that the allowed work runs out gets a looser bound, but still a bound.
    """
    seeing = [operator for operator in operators if operator.any()]
    starts = np.cumsum([0, *map(len, seeing[:-1])])
    stacked = np.concatenate(seeing)
    rows, sizes, basis = np.linalg.svd(stacked, full_matrices=False)
    kept = sizes > NEGLIGIBLE * sizes[0]
    rows, points = rows[:, kept], (rewards[among] - rewards[among[0]]) @ basis[kept].T / sizes[kept]
    first, second = np.triu_indices(len(among), 1)
    least_squares = len(seeing) * pdist(points, "sqeuclidean")
    own = np.array([_own_weight(rewards[z], operators[z]) for z in among])
    quick = np.minimum(least_squares, (own[first] + own[second]) ** 2)
    order, worst, work = np.argsort(-least_squares), 0.0, 0.0
    while len(order) and work < ALIGNMENT_WORK:
        pairs, order = np.split(order, [max(1, BATCH_ENTRIES // rows.size)])
        worst, steps = _reweigh(points[first[pairs]] - points[second[pairs]], rows, starts, worst)
        worst = min(worst, quick.max())
        order = order[quick[order] > worst]
        work += steps * rows.size * (rows.shape[1] + ENTRY_WORK) + PAIR_WORK * len(order)
        work += len(quick)
    return float(quick[order].max(initial=worst))


def _own_weight(reward: Array, operator: Array) -> float:
    """The least ‖w‖ with Aᵀw = x: how well an action's readings tell its own reward."""
    weights = np.linalg.lstsq(operator.T, reward)[0]
    exact = np.linalg.norm(weights @ operator - reward) <= TOLERANCE * np.linalg.norm(reward)
    return float(np.linalg.norm(weights)) if exact else np.inf


def _reweigh(targets: Array, rows: Array, starts: Indices, known: float) -> tuple[float, int]:
    """The worst of `known` and the bounds for `targets`, and the number of steps that it took.

    By iteratively reweighted least squares, which is not in the paper.

    With M = Σ π_z A_zᵀA_z and v = M⁻¹(x − y), the weights
    w_z = π_z A_z v are feasible, and ⟨x − y, v⟩ / max_z ‖A_z v‖ is a lower bound on the least sum.
    """
    owner = np.repeat(np.arange(len(starts)), np.diff(starts, append=len(rows)))
    shares, steps = np.ones((len(targets), len(starts))), 0
    for _ in range(REWEIGHINGS):
        moment = (rows.T * shares[:, None, owner]) @ rows
        dual = np.linalg.solve(moment, targets[..., None])[..., 0]
        signal = np.sqrt(np.add.reduceat((dual @ rows.T) ** 2, starts, axis=1))
        upper = (shares * signal).sum(1) ** 2
        lower = ((targets * dual).sum(1) / signal.max(1)) ** 2
        steps += len(targets)
        solved = upper <= lower * (1 + ALIGNMENT_ACCURACY / 2)
        known = upper[solved].max(initial=known)
        left = upper > max(known, lower.max())
        if not left.any():
            break
        targets, shares = targets[left], (shares * signal)[left]
        shares = (shares / shares.max(1, keepdims=True)).clip(LEAST_SHARE)
    return max(known, upper.max()), steps
