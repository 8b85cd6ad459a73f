"""The vertices, edges and interior of the convex hull of some points, in any dimension.

The cells of a game are the normal cones of this hull: vertices are the Pareto optimal actions, and
edges join neighbours (the paper's appendix F). Each question asks whether a vector lies in a cone,
which non-negative least squares answers to rounding error.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from itertools import combinations

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import nnls
from scipy.spatial import ConvexHull, KDTree

from kpm.acquisition.floors import TINY
from kpm.acquisition.gaps import NNLS_STEPS
from kpm.acquisition.mixture import Array

Indices = NDArray[np.intp]

MAX_PAIRS = 125_000
"""Each pair that may be an edge costs a least squares problem. This is all pairs of 500."""

MAX_WORK = 2e10
"""p³r²: about the arithmetic of those problems, for p vertices in r dimensions."""

QHULL_DIMENSIONS = 5
"""Up to here triangulating the facets is quick, and rules out most pairs."""

FLAT = 1e-11
"""An extent below this share of the points' size is no dimension: whitened, it would be noise."""

SAME_POINT, EPSILON = 1e-9, 1e-15
"""Whitened points this close are one, plus the relative rounding error that whitening magnifies."""


class Hull:
    """A hull in whitened coordinates, so that no answer depends on scale or on unused dimensions.

    Attributes:
        points: The distinct points.
        label: For each given point, its position in `points`.
    """

    def __init__(self, given: Array) -> None:
        whitened, sizes, _ = np.linalg.svd(given - given.mean(0), full_matrices=False)
        magnitude = np.linalg.norm(given)
        kept = sizes > FLAT * magnitude
        self.dimension = int(kept.sum())
        self.tolerance = SAME_POINT + EPSILON * magnitude / sizes[kept].min(initial=np.inf)
        if self.dimension:
            points = whitened[:, kept] / np.linalg.norm(whitened[:, kept], axis=1).max()
        else:
            points = np.zeros((len(given), 1))
        tree, first = KDTree(points), np.full(len(points), -1)
        for i, point in enumerate(points):
            if first[i] < 0:
                first[tree.query_ball_point(point, self.tolerance)] = i
        distinct, self.label = np.unique(first, return_inverse=True)
        self.points: Array = points[distinct]

    @cached_property
    def vertices(self) -> Indices:
        """The points that are no mixture of the others."""
        lifted = np.column_stack([self.points, np.ones(len(self.points))])
        kept = np.ones(len(lifted), dtype=bool)
        for i in np.linalg.norm(self.points, axis=1).argsort():
            kept[i] = False
            others, point = lifted[kept], self.points[i]
            furthest = (others[:, :-1] @ point).max(initial=-1) < point @ point - self.tolerance
            kept[i] = furthest or not self._in_cone(lifted[i], others)
        return np.flatnonzero(kept)

    def is_interior(self, i: int) -> bool:
        """Whether a small step away from the centre stays inside the hull."""
        corners = self.points[self.vertices]
        beyond = self.points[i] + self.tolerance**0.5 * (self.points[i] - corners.mean(0))
        lifted = np.column_stack([corners, np.ones(len(corners))])
        return self._in_cone(np.append(beyond, 1), lifted)

    def edges(self) -> Iterator[tuple[int, int]]:
        """Pairs of vertices x < y such that y − x is an extreme ray of the hull's cone at x."""
        vertices, candidate = self.vertices, self._candidates()
        simplex = len(vertices) == self.dimension + 1
        for a, x in enumerate(vertices.tolist()):
            rays = self.points[vertices] - self.points[x]
            rays /= np.linalg.norm(rays, axis=1, keepdims=True).clip(TINY)
            for b in np.flatnonzero(candidate[a, a + 1 :]) + a + 1:
                candidate[a, b] = candidate[b, a] = False
                if simplex or not self._in_cone(rays[b], rays[candidate[a]]):
                    candidate[a, b] = candidate[b, a] = True
                    yield x, int(vertices[b])

    def between(self, x: int, y: int, among: Indices) -> Indices:
        """Those points of `among` that lie on the line through x and y."""
        along, offsets = self.points[y] - self.points[x], self.points[among] - self.points[x]
        across = offsets - np.outer(offsets @ along / (along @ along), along)
        return among[np.linalg.norm(across, axis=1) <= self.tolerance]

    def _candidates(self) -> NDArray[np.bool_]:
        """A symmetric mask over pairs of vertices that holds every edge."""
        p, r = len(self.vertices), self.dimension
        candidate = ~np.eye(p, dtype=bool)
        if 1 < r <= QHULL_DIMENSIONS and p > r + 1:
            facets = ConvexHull(self.points[self.vertices], qhull_options="QJ").simplices
            candidate[:] = False
            for a, b in combinations(facets.T, 2):
                candidate[a, b] = candidate[b, a] = True
        laborious = r > QHULL_DIMENSIONS and p > r + 1 and p**3 * r**2 > MAX_WORK
        if candidate.sum() > 2 * MAX_PAIRS or laborious:
            raise ValueError(
                f"p = {p} Pareto optimal actions in r = {r} dimensions are too many to classify: "
                f"the limits are {MAX_PAIRS:,} pairs to examine and, above {QHULL_DIMENSIONS} "
                f"dimensions, p³r² ≤ {MAX_WORK:.0e}. The game can still be played"
            )
        return candidate

    def _in_cone(self, vector: Array, generators: Array) -> bool:
        if not len(generators):
            return False
        weights = nnls(generators.T, vector, maxiter=NNLS_STEPS * len(generators))[0]
        return bool(np.linalg.norm(weights @ generators - vector) <= self.tolerance)
