"""What one image says of a beam: where its spot is, how wide and how bright."""

from __future__ import annotations

from enum import Enum
from typing import NamedTuple

import numpy as np
from scipy.optimize import least_squares
from scipy.spatial import KDTree
from scipy.special import ndtr

from kpm.feedback.offsets import binned
from kpm.space.parameters import Array

CELLS, FEWEST = 1600, 25
"""More pixels than the first are averaged. In fewer than the second, noise looks like detail."""

SIGNIFICANT, EXPLAINED = 8.0, 0.75
"""A spot stands so many standard errors above the noise, where the best of many by chance reaches
5. It accounts for this share of all that an image shows beyond its noise."""

SHAPE_ERROR, CUT_ERROR = 0.03, 1.5
"""In widths: how far a top is misplaced because it is not Gaussian, and if it is out of view."""

WIDEST = 0.15
"""A spot wider than this share of the view counts as cut off only if its top is near an edge."""

RIM, LOBE = 0.1, 0.35
"""If this outer share of the view has light that a spot does not explain, and that much of the
brightest, then the spot may be a side lobe of a beam that is out of view."""

THINNEST = 100.0
"""A patch this many times longer than wide is a ridge or a slope, which has no top to find."""

EVALUATIONS = 40
"""A fit to a real spot settles in a dozen. One to noise would wander for hundreds."""


class NoSpot(Enum):
    """An image shows noise alone, light from beyond its edge, or something other than one spot."""

    BLANK, GLOW, OTHER = range(3)


class Spot(NamedTuple):
    """A Gaussian of covariance `shape` on a `floor`, in the coordinates of a screen's pixels. Its
    `centre` has the covariance `error`, and the share `seen` of its light is in view."""

    centre: Array
    error: Array
    shape: Array
    height: float
    floor: float
    seen: float

    @property
    def light(self) -> float:
        """Its height, without what is extrapolated beyond the view."""
        return self.height * min(2 * self.seen, 1)


class Camera:
    """Finds the spot among `n x k` pixels."""

    def __init__(self, pixels: Array) -> None:
        self._cells, self.pixels = np.arange(len(pixels)), pixels
        if len(pixels) > CELLS:
            self._cells, self.pixels = binned(pixels, CELLS)
        self.low, self.high = pixels.min(0), pixels.max(0)

    def spot(self, image: Array) -> Spot | NoSpot:
        """`image` has a number for each pixel, or NaN."""
        counts = np.bincount(self._cells, ~np.isnan(image))
        values = np.bincount(self._cells, np.nan_to_num(image))[counts > 0] / counts[counts > 0]
        pixels, k = self.pixels[counts > 0], self.pixels.shape[1]
        if len(values) <= (k + 1) * (k + 2) // 2 + 1:  # no more numbers than a spot has
            return NoSpot.OTHER
        if not (size := np.ptp(values)):
            return NoSpot.BLANK
        floor = np.median(values)
        values = (values - floor) / size
        distance, near = KDTree(pixels).query(pixels, 2 * k + 1)
        pitch, smooth = float(distance[:, 1].mean()), values[near].mean(1)
        if not pitch:  # pixels that share their offsets
            return NoSpot.OTHER
        lit = np.count_nonzero(smooth > smooth.max() / 2) or 1
        root = np.eye(k) / (pitch * max(lit ** (1 / k) / 2, 1))
        start = np.r_[0, smooth.max(), pixels[smooth.argmax()], root[np.tril_indices(k)]]

        def misfits(numbers: Array) -> Array:
            return numbers[0] + numbers[1] * _bump(numbers, pixels)[0] - values

        found = least_squares(misfits, start, x_scale="jac", max_nfev=EVALUATIONS)
        fitted, misfit, (bump, root) = found.x, found.fun, _bump(found.x, pixels)
        noise = np.mean((misfit - misfit[near[:, 1]]) ** 2) / 2
        chance = noise * SIGNIFICANT * np.sqrt(2 / len(values))
        inside = np.minimum(pixels - self.low, self.high - pixels) / (self.high - self.low)
        extra = -misfit[near].mean(1)[inside.min(1) < RIM].min(initial=0)
        if extra > max(LOBE * smooth.max(), SIGNIFICANT * np.sqrt(noise / near.shape[1]) / 2):
            return NoSpot.GLOW
        if misfit.var() - noise > max((1 - EXPLAINED) * (values.var() - noise), chance):
            return NoSpot.OTHER
        strength = fitted[1] * np.linalg.norm(bump - bump.mean())
        hot = np.count_nonzero(bump > 0.1) <= k  # a pixel or two
        if hot or abs(strength) <= SIGNIFICANT * misfit.std():
            return NoSpot.BLANK if len(values) >= FEWEST else NoSpot.OTHER
        error = misfit.var() * np.linalg.pinv(found.jac.T @ found.jac)[2 : 2 + k, 2 : 2 + k]
        if np.linalg.cond(root) > THINNEST or strength < 0:
            return NoSpot.OTHER
        shape = np.asarray(np.linalg.inv(root @ root.T), float)
        centre, widths = fitted[2 : 2 + k], np.sqrt(shape.diagonal())
        margin = np.minimum(centre - self.low, self.high - centre)
        if margin.min() < 0 and (widths > (self.high - self.low) / 2).any():
            return NoSpot.OTHER  # a slope, whose top could be anywhere
        seen = float(ndtr(margin / np.minimum(widths, WIDEST * (self.high - self.low))).prod())
        error = error + shape * (SHAPE_ERROR + CUT_ERROR * (1 - seen) ** 3) ** 2
        return Spot(centre, error, shape, fitted[1] * size, floor + fitted[0] * size, seen)


def _bump(numbers: Array, pixels: Array) -> tuple[Array, Array]:
    """A Gaussian of height 1, and the triangular root of its precision. Its `numbers` are a floor,
    a height, its centre and that root."""
    root = np.zeros((k := pixels.shape[1], k))
    root[np.tril_indices(k)] = numbers[2 + k :]
    return np.exp(-np.square((pixels - numbers[2 : 2 + k]) @ root).sum(1) / 2), root
