"""A monotone map that pulls in the bad end of the objective, where it is steep or penalised."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from kpm.space.parameters import Array
from kpm.surrogates.dataset import FieldData

HEAVY = 5.0
"""Values are worth warping if the worst is this many times as far from the best as the median."""

LEAST = 0.01
"""Slopes vanish at an optimum. A knee among those would pass all the others off as noise."""

KNEES = 3.0, 0.5, 0.1
"""The knees that are tried, in units of that median."""


class Warp(NamedTuple):
    """h(y) = y down to `best`, and from there best − knee · log(1 + (best − y)/knee).

    The `knee` is negative when minimising. The readings (f, ∇f) become (h(f), h′(f) ∇f), which are
    linear functionals of h∘f.
    """

    best: float
    knee: float

    @classmethod
    def candidates(cls, values: Array, sign: int) -> list[Warp]:
        """None unless these values have a heavy tail."""
        values = values[~np.isnan(values)]
        gaps = (sign * values).max(initial=-np.inf) - sign * values
        if np.count_nonzero(gaps) < 3 or gaps.max() < HEAVY * np.median(gaps[gaps > 0]):
            return []
        best, typical = float(values[gaps.argmin()]), float(np.median(gaps[gaps > 0]))
        return [cls(best, sign * knee * typical) for knee in KNEES]

    def __call__(self, y: Array) -> Array:
        below = (self.best - y) / self.knee
        return np.where(below > 0, self.best - self.knee * np.log1p(below.clip(0)), y)

    def inverse(self, h: Array) -> Array:
        below = (self.best - h) / self.knee
        return np.where(below > 0, self.best - self.knee * np.expm1(below.clip(0, 300)), h)

    def field(self, field: FieldData, values: Array) -> FieldData:
        """Values or first derivatives, given the value of each result."""
        if not field.has_units:
            return field
        mean, level, y = field.rows.mean, field.rows.level, values[field.results]
        slope = mean.new_tensor(1 / (1 + ((self.best - y) / self.knee).clip(0)))
        return field.stretched(
            slope * mean + level * (mean.new_tensor(self(y)) - slope * mean.new_tensor(y)), slope
        )


def damping_knees(fields: list[FieldData]) -> list[float]:
    """None unless the sizes of these derivatives have a heavy tail."""
    sizes = np.concatenate([_sizes(field) for field in fields if field.has_units] or [np.zeros(1)])
    typical = float(max(np.median(sizes), LEAST * sizes.max()))
    return [knee * typical for knee in KNEES[:2]] if sizes.max() > HEAVY * typical > 0 else []


def damped(field: FieldData, knee: float) -> FieldData:
    """With no value to warp by, a result's noise grows with its size, from the `knee` on."""
    if not field.has_units:
        return field
    factor = field.rows.mean.new_tensor(1 / (1 + _sizes(field) / knee))
    rows = field.stretched(field.rows.mean * factor, factor)
    noise = field.rows.noise
    return rows._replace(
        functionals=field.functionals * factor, rows=rows.rows._replace(noise=noise)
    )


def _sizes(field: FieldData) -> Array:
    """For each row, the root mean square of its result's."""
    squares = np.bincount(field.results, field.rows.mean.square().cpu().numpy())
    return np.sqrt(squares / np.bincount(field.results).clip(1))[field.results]
