"""Which settings a study may ask for."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from kpm.study.checks import known_names, number, short
from kpm.study.parameters import Array, Real
from kpm.study.space import Params, Space


@dataclass(frozen=True)
class Linear:
    """`lower` ≤ Σ coefficient · parameter ≤ `upper`, in your units. Equal limits fix the sum."""

    coefficients: Mapping[str, float]
    lower: float | None = None
    upper: float | None = None

    def __post_init__(self) -> None:
        numbers = {n: number(f"the coefficient of {n}", c) for n, c in self.coefficients.items()}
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
    """Linear constraints, feasibility functions and largest steps, on codes of the unit cube."""

    def __init__(
        self, space: Space, given: Sequence[Constraint], max_step: Mapping[str, float]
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
        known_names("numeric parameter", max_step, [n for n in self.numeric if n in space.chosen])
        self.max_step = {
            name: number(f"max_step of {name}", step) for name, step in max_step.items()
        }
        for name, step in self.max_step.items():
            if step <= 0 or step < (self.numeric[name].step or 0):
                raise ValueError(f"max_step {step} would never let {name} move")

    def repair(self, codes: Array, context: Params) -> Array:
        """Possible settings near `codes`, projected in turn onto each linear constraint."""
        codes = self.space.snap(codes, context)
        for _ in range(200 if self.linear else 0):
            before = codes
            for linear in self.linear:
                normal, scale = self._normal(linear)
                low, high = linear._limits
                margin = min(1e-9 * scale, (high - low) / 2)
                total = self._total(linear, codes, context)
                excess = (total - total.clip(low + margin, high - margin))[:, None]
                stuck = ((codes <= 0) & (excess * normal > 0)) | (
                    (codes >= 1) & (excess * normal < 0)
                )
                free = normal * ~stuck
                step = excess * free / np.maximum((free**2).sum(1, keepdims=True), 1e-300)
                codes = np.where(normal != 0, (codes - step).clip(0, 1), codes)
            if np.abs(codes - before).max(initial=0) < 1e-13:
                break
        return codes.round(12)

    def allowed(self, codes: Array, context: Params) -> np.ndarray:
        """A mask of the settings that meet every constraint."""
        mask = np.ones(len(codes), dtype=bool)
        for linear in self.linear:
            (low, high), total = linear._limits, self._total(linear, codes, context)
            exact = low < high and self._normal(linear)[0].any()
            slack = 0 if exact else 1e-11 * self._normal(linear)[1]
            mask &= (total >= low - slack) & (total <= high + slack)
        if self.functions:
            settings = self.space.decode(codes[mask], context)
            mask[mask] = [all(f(params) for f in self.functions) for params in settings]
        return mask

    def reach(self, settings: Sequence[Params]) -> tuple[Array, Array]:
        """The corners of the part of the cube that is within one step of all these settings."""
        low, high = np.zeros(self.space.width), np.ones(self.space.width)
        for name, step in self.max_step.items():
            real, values = self.numeric[name], [setting[name] for setting in settings]
            if max(values) - min(values) > step * (
                1 + 1e-9
            ):  # told, not asked: go on from the last
                values = values[-1:]
            slack = step * (1e-9 if real.step else -1e-9)
            ends = [
                max(max(values) - step - slack, real.low),
                min(min(values) + step + slack, real.high),
            ]
            if ends[0] > ends[1]:
                raise ValueError(f"{name} = {values[-1]} is more than one step outside its bounds")
            low[self.space.columns[name]], high[self.space.columns[name]] = real.encode(ends)
        return low, high

    def _total(self, linear: Linear, codes: Array, context: Params) -> Array:
        total = np.zeros(len(codes))
        for name, coefficient in linear.coefficients.items():
            values = self.numeric[name].numbers(codes[:, self.space.columns[name]])
            total += coefficient * context.get(name, values)
        return total

    def _normal(self, linear: Linear) -> tuple[Array, float]:
        """The sum's slope along the columns that projection can move, and the sum's size."""
        normal, scale = np.zeros(self.space.width), 0.0
        for name, coefficient in linear.coefficients.items():
            real, column = self.numeric[name], self.space.columns[name].start
            normal[column] = (
                coefficient * real.span * (self.space.continuous[column] and not real.log)
            )
            scale += abs(coefficient) * (real.high - real.low)
        return normal, scale
