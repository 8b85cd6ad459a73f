"""SciPy's vectors, bounds and constraints as a study's space."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import Bounds, LinearConstraint, nnls
from scipy.sparse import coo_array

from kpm._checks import plain, short
from kpm.study import Linear
from kpm.study.internal import Array

ROOM = 5.0
"""An open side starts this far from x0, or as many times its largest entry. A first step goes a
tenth of the way across, so it has length 1, as that of L-BFGS-B does."""

NEAR, GROWTH = 0.1, 4.0
"""Once a point comes within this share of the box of an open side, all such move so much out."""

FURTHEST = 1e100
"""But no further than this: a function that still falls there has no minimum."""

ON = 1e-7
"""A point within this share of the box of a limit lies on it."""


class Box:
    """The free variables are named "x0", "x1" and so on. Open sides lie `room` away from x0."""

    def __init__(self, bounds: Any, x0: ArrayLike | None) -> None:
        x = None if x0 is None else np.array(plain(x0), dtype=float, ndmin=1)
        if x is not None and (x.ndim > 1 or not len(x) or not np.isfinite(x).all()):
            raise ValueError(f"x0 must be a vector of finite numbers, not {short(x.tolist())}")
        self.low, self.high = _limits(bounds, x).T
        self.free = np.flatnonzero(self.low != self.high)
        self.names, self.x0 = [f"x{i}" for i in self.free], x
        self.is_open = bool((opened := np.isinf(self.high - self.low)).any())
        self.start, self.room = None, 0.0
        if x is not None:
            if not ((self.low <= x) & (x <= self.high)).all():
                raise ValueError(f"x0 = {short(x.tolist())} must be a point within the bounds")
            self.start = dict(zip(self.names, x[self.free], strict=True))
            self.room = ROOM * np.abs(x[opened]).max(initial=1)
        elif self.is_open:
            raise ValueError("give x0 to start from, or finite bounds for every variable")
        self._normals, self._offsets = np.zeros((0, len(self.free))), np.zeros(0)

    def _walls(self) -> tuple[Array, Array]:
        centre = 0 if self.x0 is None else self.x0
        low = np.where(np.isinf(self.low), centre - self.room, self.low)
        return low[self.free], np.where(np.isinf(self.high), centre + self.room, self.high)[
            self.free
        ]

    @property
    def space(self) -> dict[str, tuple[float, float]]:
        return dict(zip(self.names, zip(*self._walls(), strict=True), strict=True))

    def widens_for(self, x: Array) -> bool:
        """Move the open sides out if x nears one, and say so."""
        (low, high), x = self._walls(), x[self.free]
        gaps = np.append(
            (x - low)[np.isinf(self.low[self.free])], (high - x)[np.isinf(self.high[self.free])]
        )
        if widens := bool((gaps < 2 * NEAR * self.room).any()) and self.room < FURTHEST:
            self.room *= GROWTH
        return widens

    def first_point(self) -> Array:
        """x0, or from now on the middle of the box."""
        self.start = self.start or dict(zip(self.names, np.mean(self._walls(), 0), strict=True))
        return self.point(self.start)

    def point(self, params: dict[str, float]) -> Array:
        x = self.low.copy()
        x[self.free] = [params[name] for name in self.names]
        return x

    def projected(self, x: Array, gradient: Array) -> Array:
        """The gradient along the free variables, less what the limits that x lies on hold back."""
        x, within = x[self.free], ON * np.ptp(self._walls(), axis=0)
        below, above = x - self.low[self.free] < within, self.high[self.free] - x < within
        slack = self._offsets - self._normals @ x
        normals = self._normals[slack < np.abs(self._normals) @ within]
        if not len(normals):
            return np.where(np.where(gradient > 0, below, above), 0, gradient)
        axes = np.eye(len(x))
        normals = np.vstack([normals, axes[above], -axes[below]])
        return gradient + nnls(normals.T, -gradient)[0] @ normals

    def meets(self, x: Array) -> bool:
        """Whether x meets the linear constraints, as only x0 may fail to."""
        within = np.abs(self._normals) @ (ON * np.ptp(self._walls(), axis=0))
        return bool((self._normals @ x[self.free] - self._offsets <= within).all())

    def linear(self, constraints: list[Any]) -> list[Linear]:
        """The study's form of SciPy's constraints, which `projected` heeds from now on."""
        rows, fixed = [], self.point(dict.fromkeys(self.names, 0.0))
        for each in constraints:
            if not isinstance(each, LinearConstraint) or each.A.shape[1] != len(fixed):
                raise ValueError(
                    f"a constraint must be a LinearConstraint over {len(fixed)} variables, a "
                    f"NonlinearConstraint or a dict, not {short(each)}"
                )
            for a, *limits in zip(coo_array(each.A).toarray(), each.lb, each.ub, strict=True):
                lower, upper = (None if np.isinf(b) else b - a @ fixed for b in limits)
                if not a[self.free].any():
                    if not limits[0] <= a @ fixed <= limits[1]:
                        raise ValueError(f"the fixed variables break the constraint {a.tolist()}")
                elif lower is not None or upper is not None:
                    coefficients = dict(zip(self.names, a[self.free], strict=True))
                    rows.append(Linear(coefficients, lower, upper))
                    for sign, limit in ((-1, lower), (1, upper)):
                        if limit is not None:
                            self._normals = np.vstack([self._normals, sign * a[self.free]])
                            self._offsets = np.append(self._offsets, sign * limit)
        return rows


def _limits(bounds: Any, x0: Array | None) -> Array:
    """`d x 2`, with infinities for the sides that are open."""
    if bounds is None:
        bounds = Bounds()
    if isinstance(bounds, Bounds):
        pairs = np.column_stack(np.broadcast_arrays(bounds.lb, bounds.ub))
        bounds = pairs.repeat(len(x0), 0) if len(pairs) == 1 and x0 is not None else pairs
    try:
        sides = [(-np.inf if a is None else a, np.inf if b is None else b) for a, b in bounds]
        limits = np.array(sides, dtype=float).reshape(len(sides), 2)
    except (TypeError, ValueError):
        raise ValueError(
            f"bounds must give each variable a (low, high), not {short(plain(bounds))}"
        ) from None
    low, high = limits.T
    if x0 is not None and len(x0) != len(limits):
        raise ValueError(f"x0 has length {len(x0)}, but there are {len(limits)} pairs of bounds")
    if not (low < high).any() or not ((low < high) | ((low == high) & np.isfinite(low))).all():
        raise ValueError(f"bounds {short(limits.tolist())} must have low below high")
    return limits
