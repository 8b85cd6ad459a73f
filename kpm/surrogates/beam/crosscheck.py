"""Whether screens and meters tell of the same function, where no beam is followed."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from kpm.feedback.offsets import on_cube
from kpm.space.parameters import Array
from kpm.surrogates.beam.rig import spanned
from kpm.surrogates.beam.spots import Camera, NoSpot
from kpm.surrogates.dataset import Dataset
from kpm.surrogates.gp import GP
from kpm.surrogates.patched import Patched

APART, GROSS = 4.0, 0.3
"""A meter's reading is at odds with the screens from this many standard deviations away, and from
this share of their range. Less is a rough model, not a contradiction."""

SCREENS_ALONE = GP(warp=False, prior=False, outliers=False)


class Crosschecked(Patched):
    """A fit to screens and meters, `far`, with more doubt if they contradict each other."""

    @cached_property
    def _contradiction(self) -> tuple[str, float]:
        return _contradiction(self.data)

    def posterior(self, x: Array) -> tuple[Array, Array]:
        mean, covariance = self.far().posterior(x)
        same = (x[:, :, None] == x[:, None]).all(-1)
        return mean, covariance + self._contradiction[1] ** 2 * same

    def sample(self, x: Array, count: int, rng: np.random.Generator) -> Array:
        values = self.far().sample(x, count, rng)
        return values + self._contradiction[1] * rng.standard_normal(values.shape)

    def describe(self) -> str:
        return self.far().describe()

    def notes(self, point: Array) -> Iterator[str]:
        kinds = self.data.setup.task.kinds.values()
        if missed := missed_beam(self.data):
            yield missed
        elif any(kind.options().get("calibration") for kind in kinds):
            yield "The results are not those of one spot, so the offsets are taken as they are."
        yield self._contradiction[0]
        yield from self.far().notes(point)


def missed_beam(data: Dataset) -> str:
    """A note if there are images, and each shows noise alone."""
    kinds, space = data.setup.task.kinds, data.setup.space
    offsets = {name: kind.offsets for name, kind in kinds.items() if kind.offsets is not None}
    if not (images := [record for record in data.results if record.feedback in offsets]):
        return ""
    for record in images:
        pixels = on_cube(offsets[record.feedback], space)
        pixels = pixels[:, np.ptp(pixels, axis=0) > 0]
        image = data.setup.sign * np.array(record.result, dtype=float).ravel()
        if not pixels.size or Camera(pixels @ spanned(pixels).T).spot(image) is not NoSpot.BLANK:
            return ""
    return "Every screen so far has missed the beam: is it on, and within the bounds?"


def _contradiction(data: Dataset) -> tuple[str, float]:
    """A note on a meter that the screens alone do not forecast, and the size of its errors.

    A model of both would bend its lengthscales and its noise until they agreed.
    """
    kinds = data.setup.task.kinds
    screens = [field for field in data.fields if kinds[field.kind].offsets is not None]
    meters = [f for f in data.fields if f.has_units and kinds[f.kind].offsets is None]
    if not screens or not (meters := [field for field in meters if len(field.results) > 1]):
        return "", 0.0
    fit = SCREENS_ALONE.fit(data.only(data.footprints > 0), None)
    extent = np.ptp(np.concatenate([field.rows.mean.cpu().numpy() for field in screens]))
    for field in meters if fit.scaling.scale else ():
        mean, variance = fit.rows(field.functionals)
        errors = field.rows.mean.cpu().numpy() - mean
        noise: Any = np.quantile(np.abs(np.diff(errors)), 0.25) / 0.45  # a difference's quartile
        noise = noise if field.rows.noise is None else field.rows.noise.cpu().numpy()
        odd = np.abs(errors) > np.maximum(APART * np.sqrt(variance + noise**2), GROSS * extent)
        if odd.sum() >= max(2, len(odd) / 5):  # one may be a slip
            size = float(np.sqrt(np.mean(errors[odd] ** 2))) * data.setup.objective.weight
            names = " and ".join(map(repr, dict.fromkeys(f.kind for f in screens)))
            note = f"{field.kind!r} contradicts {names} by about {size:.2g}"
            return f"{note}: check the offsets and the units.", size
    return "", 0.0
