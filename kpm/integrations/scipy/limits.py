"""SciPy's nonlinear constraints as limits that are measured with each point."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import NonlinearConstraint
from scipy.sparse import issparse

from kpm._checks import LARGEST, plain, short
from kpm.integrations.scipy.box import Box, Side
from kpm.study import Limit
from kpm.study.internal import Array, is_past

Parts = tuple[Array, ...]


class Nonlinear(NamedTuple):
    """`low` ≤ `fun(x, *args)` ≤ `high`. A `jac` that is no function names finite differences."""

    fun: Callable[..., Any]
    jac: Any
    args: tuple[Any, ...]
    low: Any
    high: Any
    safe: Any = False

    @classmethod
    def of(cls, given: NonlinearConstraint | Mapping[str, Any]) -> Nonlinear:
        if isinstance(given, NonlinearConstraint):
            return cls(given.fun, given.jac, (), given.lb, given.ub, given.keep_feasible)
        high = {"eq": 0, "ineq": np.inf}.get(str(given.get("type")).lower())
        if high is None or not callable(given.get("fun")):
            raise ValueError(
                f'a constraint needs a "fun", and the "type" "eq" or "ineq", not {short(given)}'
            )
        return cls(given["fun"], given.get("jac"), tuple(given.get("args", ())), 0, high)

    def read(self, x: Array, free: np.ndarray) -> list[Parts]:
        """For each entry its value, and its gradient if there is a `jac`."""
        values = np.array(plain(self.fun(x.copy(), *self.args)), dtype=float).ravel()
        if not callable(self.jac):
            return [(value,) for value in values]
        slopes = self.jac(x.copy(), *self.args)
        slopes = np.array(slopes.toarray() if issparse(slopes) else plain(slopes), dtype=float)
        if slopes.size != len(values) * len(x):
            raise ValueError(
                f"a constraint's jac must return the shape {len(values), len(x)}, "
                f"not {slopes.shape}"
            )
        return [*zip(values, slopes.reshape(len(values), -1)[:, free], strict=True)]

    def limits(self, name: str, entries: int) -> dict[int, Limit]:
        """By their positions, those of its entries that are limited at all."""
        try:
            ends = [np.broadcast_to(each, entries) for each in (self.low, self.high, self.safe)]
        except ValueError:
            raise ValueError(f"a constraint gives {entries} numbers, unlike its limits") from None
        return {
            i: Limit(
                f"{name}_{i}",
                low=None if np.isinf(low) else float(low),
                high=None if np.isinf(high) else float(high),
                with_gradient=callable(self.jac),
                safe=bool(safe and low < high),
            )
            for i, (low, high, safe) in enumerate(zip(*ends, strict=True))
            if np.isfinite([low, high]).any()
        }


def is_nonlinear(constraint: Any) -> bool:
    return isinstance(constraint, NonlinearConstraint | Mapping)


class Monitors:
    """All of a problem's nonlinear constraints. Entry j of the i-th is the limit "ci_j".

    Only a call tells how many entries there are, so that at x0 is made at once, and kept.
    """

    def __init__(self, constraints: dict[int, Any], box: Box) -> None:
        self._each, self._free = [Nonlinear.of(given) for given in constraints.values()], box.free
        x0 = box.first_point() if constraints else box.low
        self._first: list[list[Parts]] | None = [each.read(x0, box.free) for each in self._each]
        self._limits = [
            each.limits(f"c{i}", len(first))
            for i, (each, first) in enumerate(zip(self._each, self._first, strict=True))
        ]
        for first, limits in zip(self._first, self._limits, strict=True):
            for i, limit in limits.items():
                if limit.safe and is_past(limit, float(first[i][0])):
                    raise ValueError(
                        f"with keep_feasible, x0 must meet {limit.name}, not give {first[i][0]:g}"
                    )
        self.limits = [limit for each in self._limits for limit in each.values()]
        self.sides = [
            Side(limit.low == limit.high, place, sign)
            for place, each in zip(constraints, self._limits, strict=True)
            for limit in each.values()
            for sign, _ in reversed(limit.ends)
        ]

    def read(self, x: Array) -> dict[str, Any]:
        """The readings by name, without those that are not finite."""
        read = self._first or [each.read(x, self._free) for each in self._each]
        self._first = None
        return {
            limit.name: entries[i] if limit.with_gradient else entries[i][0]
            for entries, limits in zip(read, self._limits, strict=True)
            for i, limit in limits.items()
            if (abs(np.hstack(entries[i])) < LARGEST).all()
        }

    def inequalities(self, readings: dict[str, Any]) -> tuple[Array, Array]:
        """By how much these readings exceed each end of each limit, and the gradients or NaN."""
        excess, normals, unknown = [], [], np.full(len(self._free), np.nan)
        for limit in self.limits:
            read = readings[limit.name]
            value, gradient = read if limit.with_gradient else (read, unknown)
            for sign, end in reversed(limit.ends):
                excess.append(sign * (value - end))
                normals.append(sign * gradient)
        return np.array(excess), np.reshape(normals, (len(excess), len(unknown)))
