"""Monotone maps that pull in the bad end of a heavy range, where it is steep or penalised."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from kpm.space.parameters import Array
from kpm.surrogates.dataset import Dataset, FieldData

HEAVY = 5.0
"""Readings are worth warping if the worst is this many times as far from the best as the median."""

KNEES = 3.0, 0.5, 0.1
"""The knees that are tried, in units of that median."""

CLEAR = 5.0
"""A knee is at least this many times the values' noise, or the logarithm would be of noise."""


class Warp:
    """The identity. A warp h makes the model's function h∘f."""

    def __call__(self, y: Array) -> Array:
        return y

    def inverse(self, h: Array) -> Array:
        return h

    def secant(self, h: Array, step: Array) -> Array:
        """The slope of the inverse from `h` − `step` to `h` + `step`."""
        return np.ones_like(h)

    def field(self, field: FieldData, values: Array) -> FieldData:
        """A field's rows as readings of h∘f, given the value that each result read."""
        return field


@dataclass(frozen=True)
class Logarithm(Warp):
    """h(y) = y down to `best`, and from there best − knee · log(1 + (best − y)/knee).

    The `knee` is negative when minimising. The readings (f, ∇f) become (h(f), h′(f) ∇f).
    """

    best: float
    knee: float

    def __call__(self, y: Array) -> Array:
        below = (self.best - y) / self.knee
        return np.where(below > 0, self.best - self.knee * np.log1p(below.clip(0)), y)

    def inverse(self, h: Array) -> Array:
        below = (self.best - h) / self.knee
        return np.where(below > 0, self.best - self.knee * np.expm1(below.clip(0, 100)), h)

    def secant(self, h: Array, step: Array) -> Array:
        step = np.maximum(step, 1e-6 * abs(self.knee))
        return (self.inverse(h + step) - self.inverse(h - step)) / (2 * step)

    def field(self, field: FieldData, values: Array) -> FieldData:
        if not field.has_units:
            return field
        mean, level, y = field.rows.mean, field.rows.level, values[field.results]
        y = np.where(np.isnan(y), self.best, y)  # a result with no value stays as it is
        slope = mean.new_tensor(1 / (1 + ((self.best - y) / self.knee).clip(0)))
        shift = mean.new_tensor(self(y)) - slope * mean.new_tensor(y)
        return field.stretched(slope * mean + level * shift, slope)


def obstacle(data: Dataset) -> str:
    """Why these results' values cannot be warped, or ""."""
    numeric = [field for field in data.fields if field.has_units]
    valued = (not np.isnan(data.values[field.results]).any() for field in numeric)
    if data.relative or (all(valued) and not data.setup.unwarpable & {f.kind for f in numeric}):
        return ""
    return "some readings are neither values nor slopes that come with a value"


def candidates(data: Dataset) -> list[list[float]]:
    """The numbers of the warps worth trying: none unless the readings have a heavy tail."""
    numeric = [field for field in data.fields if field.has_units]
    if data.relative or not numeric or obstacle(data):
        return []
    sign, values = data.setup.sign, data.values[~np.isnan(data.values)]
    gaps = (sign * values).max() - sign * values
    if np.count_nonzero(gaps) < 3 or gaps.max() < HEAVY * (typical := np.median(gaps[gaps > 0])):
        return []
    valued = [f for f in numeric if data.setup.value_fields.get(f.kind) == f.field]
    noises = (f.scatter if f.rows.noise is None else float(f.rows.noise.median()) for f in valued)
    least = CLEAR * max(noises, default=0.0)
    knees = dict.fromkeys(max(knee * typical, least) for knee in KNEES)
    return [[float(values[gaps.argmin()]), float(sign * knee)] for knee in knees]
