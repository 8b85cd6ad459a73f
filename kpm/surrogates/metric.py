"""A metric under which the objective curves alike in every direction."""

from __future__ import annotations

import numpy as np

from kpm.space.parameters import Array

COLUMNS = 40
"""In more dimensions than this, no study has the results to learn a metric."""

POINTS = 128
"""The latest so many points teach a global model's metric."""

INERTIA = 0.1
"""The weight of the old metric in each direction, against 1 for a move."""

DOUBT = 0.85
"""Slopes that are only estimated would stretch a metric without end. It is raised to this power."""

CONDITION = 1e6
"""The most that a metric stretches one direction against another."""


def learned(
    metric: Array | None, moves: Array, changes: Array, free: np.ndarray, exact: bool
) -> Array:
    """The next W, given `n x d` moves and the change of the gradient over each.

    On a quadratic a change is H times its move, so their second moments obey G = H C H. The one
    positive definite solution is the geometric mean of C⁻¹ and G, and W Wᵀ is made that. Unlike
    the BFGS update it needs no positive curvature, and no order among the moves.
    """
    whole, block = np.eye(len(free)) if metric is None else metric.copy(), np.ix_(free, free)
    old, identity = whole[block], np.eye(int(free.sum()))
    moves, changes = moves[:, free] @ old, np.linalg.solve(old, changes[:, free].T).T
    lengths, sizes = np.linalg.norm(moves, axis=1), np.linalg.norm(changes, axis=1)
    if not (kept := (lengths > 0) & (sizes > 0) & np.isfinite(sizes)).any():
        return whole
    moves, changes = (each[kept] / lengths[kept, None] for each in (moves, changes))
    changes = changes / np.median(sizes[kept] / lengths[kept])
    c, g = (each.T @ each + INERTIA * identity for each in (moves, changes))
    root, inverse_root = _power(c, 0.5), _power(c, -0.5)
    hessian = old @ inverse_root @ _power(root @ g @ root, 0.5) @ inverse_root @ old.T
    new = _power(hessian, 0.5 if exact else 0.5 * DOUBT)
    whole[block] = new / np.exp(np.linalg.slogdet(new)[1] / len(new))
    return whole


def _power(matrix: Array, exponent: float) -> Array:
    values, vectors = np.linalg.eigh(matrix)
    return vectors * values.clip(values[-1] / CONDITION**2) ** exponent @ vectors.T
