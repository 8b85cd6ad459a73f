"""Which settings a study may ask for."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from kpm._checks import known_names, mapping, number, short
from kpm.space.parameters import Array, Real
from kpm.space.space import Params, Space


@dataclass(frozen=True)
class Linear:
    """`lower` ≤ Σ coefficient · parameter ≤ `upper`, in your units. Equal limits fix the sum.

    Args:
        coefficients: By the name of a numeric parameter or context.
        lower: The least that the sum may be, or None.
        upper: The most, or None.

    Raises:
        ValueError: If it limits nothing, or nothing could meet it.

    Examples:
        >>> budget = kpm.Linear({"a": 1, "b": 1}, upper=1)
        >>> study = kpm.Study({"a": (0, 1), "b": (0, 1)}, kpm.Value(), constraints=budget)
        >>> sum(study.ask().params.values()) <= 1
        True
    """

    coefficients: Mapping[str, float]
    lower: float | None = None
    upper: float | None = None

    def __post_init__(self) -> None:
        given = mapping("coefficients", self.coefficients)
        numbers = {n: number(f"the coefficient of {n}", c) for n, c in given.items()}
        object.__setattr__(self, "coefficients", numbers)
        for name in ("lower", "upper"):
            if getattr(self, name) is not None:
                object.__setattr__(self, name, number(name, getattr(self, name)))
        low, high = self._limits
        if not any(numbers.values()) or low > high or self.lower is self.upper is None:
            raise ValueError(f"{self} needs a coefficient and a limit, with lower not above upper")

    @property
    def _limits(self) -> tuple[float, float]:
        return (
            -np.inf if self.lower is None else self.lower,
            np.inf if self.upper is None else self.upper,
        )


Constraint = Linear | Callable[[Params], Any]


class Constraints:
    """Linear constraints, feasibility functions and largest steps, on the unit cube."""

    def __init__(
        self,
        space: Space,
        given: Sequence[Constraint],
        max_step: Mapping[str, float],
    ) -> None:
        self.space = space
        self.numeric = {n: p for n, p in space.parameters.items() if isinstance(p, Real)}
        self.linear = [c for c in given if isinstance(c, Linear)]
        self.functions = [c for c in given if not isinstance(c, Linear)]
        for function in self.functions:
            if not callable(function):
                raise ValueError(f"a constraint is Linear or a function, not {short(function)}")
        for linear in self.linear:
            known_names("numeric parameter", linear.coefficients, self.numeric)
        self.summed = {
            name: real
            for name, real in self.numeric.items()
            if any(linear.coefficients.get(name) for linear in self.linear)
        }
        max_step = mapping("max_step", max_step)
        known_names("numeric parameter", max_step, [n for n in self.numeric if n in space.chosen])
        self.max_step = {
            name: number(f"max_step of {name}", step) for name, step in max_step.items()
        }
        for name, step in self.max_step.items():
            if step <= 0 or step < (self.numeric[name].step or 0):
                raise ValueError(f"max_step {step} would never let {name} move")

    def repair(self, unit_x: Array, context: Params, fine: bool = False) -> Array:
        """Possible settings near `unit_x`, moved onto the linear constraints where that succeeds.

        Stepped parameters are rounded one at a time, and the rest make up for each rounding. Real
        ones keep every digit only if `fine`.
        """
        unit_x = self.space.snap(unit_x, context, fine)
        if not self.linear:
            return unit_x
        movable = np.array([name not in context for name in self.summed])
        x = self._project(self._numbers(unit_x, context), movable)
        for j, real in enumerate(self.summed.values()):
            if movable[j] and real.step is not None:
                x[:, j], movable[j] = real._numbers(real._encode(x[:, j])), False
                x = self._project(x, movable)
        for (name, real), column in zip(self.summed.items(), x.T, strict=True):
            unit_x[:, self.space.columns[name]] = real._encode(column)
        return unit_x.round(12)

    def _project(self, x: Array, movable: np.ndarray) -> Array:
        """Alternating projections of `n x summed` numbers. Distances are relative to the bounds."""
        least, most = np.array([(real.low, real.high) for real in self.summed.values()]).T
        span, moving = most - least, np.arange(len(x))
        for _ in range(200):
            y = x[moving]
            for linear in self.linear:
                (row, scale), (low, high) = self._row(linear), linear._limits
                margin = min(1e-9 * scale, (high - low) / 2)
                excess = (y @ row - (y @ row).clip(low + margin, high - margin))[:, None]
                stuck = np.where(excess * row > 0, y <= least, y >= most)
                normal = row * span / scale * (movable & ~stuck)
                step = excess / scale * normal / np.maximum((normal**2).sum(1)[:, None], 1e-30)
                y = np.where(movable, (y - step * span).clip(least, most), y)
            moved = (np.abs(y - x[moving]) > 1e-13 * span).any(1)
            x[moving], moving = y, moving[moved]
            if not len(moving):
                break
        return x

    def allowed(self, unit_x: Array, context: Params) -> np.ndarray:
        """A mask of the settings that meet every constraint.

        Only equalities and sums of stepped parameters, which lie on a limit, allow for rounding.
        """
        mask, x = np.ones(len(unit_x), dtype=bool), self._numbers(unit_x, context)
        smooth = [real.step is None and name not in context for name, real in self.summed.items()]
        for linear in self.linear:
            (row, scale), (low, high) = self._row(linear), linear._limits
            slack = 0 if low < high and row[smooth].any() else 1e-10 * scale
            mask &= (x @ row >= low - slack) & (x @ row <= high + slack)
        if self.functions:
            settings = self.space.decode(unit_x[mask], context)
            mask[mask] = [all(f(params) for f in self.functions) for params in settings]
        return mask

    def holds(self, unit_x: Array, context: Params) -> np.ndarray:
        """`allowed`, for the points of results, which may also lie outside the bounds."""
        mask = self.space.inside(unit_x)
        mask[mask] = self.allowed(unit_x[mask], context)
        return mask

    def tangents(self, point: Array, context: Params) -> tuple[Array, Array]:
        """A and b such that the linear constraints are b + A move ≥ 0, near this unit point."""
        x, rows, room = self._numbers(point[None], context)[0], [], []
        for linear in self.linear:
            (coefficients, scale), (low, high) = self._row(linear), linear._limits
            row = np.zeros(self.space.width)
            for (name, real), c, value in zip(self.summed.items(), coefficients, x, strict=True):
                row[self.space.columns[name]] = (
                    c * real._span * (value if real.log else 1) / scale if real._size > 1 else 0
                )
            rows += [row, -row]
            room += [(x @ coefficients - low) / scale, (high - x @ coefficients) / scale]
        finite = np.isfinite(room)
        return np.reshape(rows, (-1, self.space.width))[finite], np.array(room)[finite]

    def reach(self, settings: Sequence[Params]) -> tuple[Array, Array]:
        """The corners of the part of the cube that is within one step of all these settings.

        Along a periodic parameter it lies about the last of them, and may pass the cube's walls.
        """
        low, high = np.zeros(self.space.width), np.ones(self.space.width)
        for name, step in self.max_step.items():
            real, values = self.numeric[name], [setting[name] for setting in settings]
            if real.periodic:
                turns = self.space.axes[name].encode(values)[:, 0]
                apart = turns - turns[-1]
                values = (real.low + (turns - apart.round()) * real._span).tolist()
            if np.ptp(values) > step * (1 + 1e-9):  # no place is near all: go on from the last
                values = values[-1:]
            slack = step * (1e-9 if real.step else -1e-9)
            ends, at = (
                [max(values) - step - slack, min(values) + step + slack],
                self.space.columns[name],
            )
            if real.periodic:
                low[at], high[at] = (np.array(ends) - real.low) / real._span
                continue
            ends = [max(ends[0], real.low), min(ends[1], real.high)]
            if ends[0] > ends[1]:
                raise ValueError(
                    f"the last setting, {name} = {values[-1]}, is more than max_step outside the "
                    "bounds: widen them, or move there yourself and add() a result"
                )
            low[at], high[at] = real._encode(ends)
        return low, high

    def _numbers(self, unit_x: Array, context: Params) -> Array:
        """`n x summed`, in the user's units."""
        x = np.empty((len(unit_x), len(self.summed)))
        for j, (name, real) in enumerate(self.summed.items()):
            x[:, j] = context.get(name, real._numbers(unit_x[:, self.space.columns[name]]))
        return x

    def _row(self, linear: Linear) -> tuple[Array, float]:
        """Its coefficients of the summed parameters, and how far its sum can vary."""
        row = np.array([linear.coefficients.get(name, 0.0) for name in self.summed])
        spans = [real.high - real.low for real in self.summed.values()]
        return row, float(np.abs(row) @ spans) or 1.0
