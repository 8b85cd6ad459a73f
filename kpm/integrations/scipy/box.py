"""SciPy's vectors, bounds and constraints as a study's space."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import Bounds, LinearConstraint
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

UNREACHED = 1e10
"""A bound this many times the size of x0 away, such as 1e20, stands for an open side."""

ON = 1e-7
"""A point within this share of the box of a limit lies on it."""


class Side(NamedTuple):
    """One end of one entry of the constraint at this `place`: −1 is its lower, and 1 its upper."""

    equality: bool
    place: int
    sign: int


def as_slsqp(sides: list[Side], weights: Array) -> Array:
    """The multipliers of these sides, as SLSQP orders them and signs them."""
    pairs = list(zip(sides, weights, strict=True))
    mixed = {side.place for side in sides if side.equality}
    equal = sorted((pair for pair in pairs if pair[0].equality), key=lambda pair: pair[0].place)
    rest = [pair for pair in pairs if not pair[0].equality]
    rest.sort(key=lambda pair: (pair[0].place in mixed, pair[0]))
    ends = np.reshape([weight for _, weight in equal], (-1, 2))
    return np.append(ends[:, 0] - ends[:, 1], [weight for _, weight in rest])


class Box:
    """The free variables are named "x0", "x1" and so on. Open sides lie `room` away from x0."""

    def __init__(self, bounds: Any, x0: ArrayLike | None) -> None:
        x = None if x0 is None else np.array(plain(x0), dtype=float, ndmin=1)
        if x is not None and (x.ndim > 1 or not len(x)):
            raise ValueError(f"x0 must be a vector of finite numbers, not {short(x.tolist())}")
        limits = _limits(bounds, x)
        self.low, self.high = limits.T
        self.free = np.flatnonzero(self.low != self.high)
        self.names, self._limits = [f"x{i}" for i in self.free], limits[self.free]
        self._centre, self._open = np.zeros((len(self.free), 1)), np.isinf(self._limits)
        self.start, self.room = None, 0.0
        if x is not None:
            if not np.isfinite(x := x.clip(self.low, self.high)).all():
                raise ValueError(f"x0 must be a vector of finite numbers, not {short(x.tolist())}")
            self.start, self._centre = self.params(x[self.free]), x[self.free, None]
            sizes = np.abs(self._centre).clip(1)
            self._open = np.abs(self._limits - self._centre) / UNREACHED > sizes
            self.room = ROOM * sizes[self._open.any(1)].max(initial=1)
        elif self._open.any():
            raise ValueError("give x0 to start from, or finite bounds for every variable")
        self.is_open, closed = bool(self._open.any()), np.isfinite(self._limits.T).ravel()
        axes = np.eye(len(self.free))
        self.sides: list[Side] = []
        self._normals: Array = np.vstack([-axes, axes])[closed]
        self._offsets = (self._limits * [-1, 1]).T.ravel()[closed]

    def _walls(self) -> Array:
        """The `d x 2` ends of the part that is searched now."""
        moving = (self._centre + np.array([-self.room, self.room])).clip(*self._limits.T[..., None])
        return np.where(self._open, moving, self._limits)

    @property
    def space(self) -> dict[str, tuple[float, float]]:
        return dict(zip(self.names, map(tuple, self._walls()), strict=True))

    @property
    def widths(self) -> Array:
        return np.ptp(self._walls(), axis=1)

    def widens_for(self, x: Array) -> bool:
        """Move the open sides out if x nears one, and say so."""
        walls = self._walls()
        gaps = np.abs(walls - x[self.free, None])[walls != self._limits]
        if widens := bool((gaps < 2 * NEAR * self.room).any()) and self.room < FURTHEST:
            self.room *= GROWTH
        return widens

    def first_point(self) -> Array:
        """x0, or from now on the middle of the box."""
        self.start = self.start or self.params(self._walls().mean(1))
        return self.point(self.start)

    def point(self, params: dict[str, float]) -> Array:
        x = self.low.copy()
        x[self.free] = [params[name] for name in self.names]
        return x

    def params(self, free: Array) -> dict[str, float]:
        return dict(zip(self.names, free.tolist(), strict=True))

    def inequalities(self, free: Array) -> tuple[Array, Array]:
        """By how much a point exceeds each bound and linear constraint, and their gradients."""
        return self._normals @ free - self._offsets, self._normals

    def meets(self, free: Array) -> bool:
        """Whether a point meets the linear constraints, as only x0 may fail to."""
        return bool((self.inequalities(free)[0] <= ON * np.abs(self._normals) @ self.widths).all())

    def linear(self, constraints: dict[int, Any]) -> list[Linear]:
        """The study's form of SciPy's constraints, which `inequalities` has from now on.

        They are given by their places among all constraints, and `sides` keeps those.
        """
        rows, fixed = [], self.point(dict.fromkeys(self.names, 0.0))
        for place, each in constraints.items():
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
                            self.sides.append(Side(lower == upper, place, sign))
        return rows


def _limits(bounds: Any, x0: Array | None) -> Array:
    """`d x 2`, with infinities for the sides that are open."""
    if isinstance(bounds, Bounds):
        bounds = np.column_stack(np.broadcast_arrays(bounds.lb, bounds.ub))
    try:
        pairs = [] if bounds is None else list(bounds)
        if x0 is not None and all(np.ndim(each) == 0 for each in pairs):
            pairs = [pairs or (None, None)]
        sides = [(-np.inf if a is None else a, np.inf if b is None else b) for a, b in pairs]
        ends = [np.asarray(end, dtype=float).item() for side in sides for end in side]
        limits = np.reshape(ends or [-np.inf, np.inf], (-1, 2))
    except (TypeError, ValueError):
        raise ValueError(
            f"bounds must give each variable a (low, high), not {short(plain(bounds))}"
        ) from None
    if x0 is not None and len(limits) == 1:
        limits = limits.repeat(len(x0), 0)
    low, high = limits.T
    if x0 is not None and len(x0) != len(limits):
        raise ValueError(f"x0 has length {len(x0)}, but there are {len(limits)} pairs of bounds")
    if not ((low < high) | ((low == high) & np.isfinite(low))).all():
        raise ValueError(f"bounds {short(limits.tolist())} must have low below high")
    return limits
