"""How a spot's widths and height vary with the knobs.

The logarithm of each is a sum of features of the setting, with unknown weights. A knob that steers
has a slope. A spare one, which is not needed to centre the spots, may have any smooth effect.
"""

from __future__ import annotations

import numpy as np

from kpm.space.parameters import Array

WIDTH, JITTER = 0.15, 0.07
"""The relative doubt that the objective is as wide as an image's spot, and about its height."""

SLOPES = 0.15, 2.0
"""The doubt about the slope on the unit cube of a knob that steers, and of a spare one."""

BOWL, TWIST = 4.0, 2.0
"""The height is expected to fall as the first times the square of a spare knob's distance from its
best. The second is the doubt about that, and about the product of two knobs."""

WAVES = 0.5 * np.arange(1, 9) ** -1.2
"""The doubts about cosines of 1, 2 and more half turns along a spare knob."""


def features(x: Array, spare: np.ndarray) -> Array:
    """`... x F` at `... x knobs` unit settings. The first is the constant."""
    z, (i, j) = x[..., spare], np.triu_indices(len(spare))
    waves = [np.cos(np.pi * (k + 1) * z) for k in range(len(WAVES))]
    squares = (z[..., i] - 0.5) * (z[..., j] - 0.5)
    return np.concatenate([np.ones_like(x[..., :1]), x, squares, *waves], -1)


def prior(knobs: int, spare: np.ndarray, size: int, strength: float) -> tuple[Array, Array]:
    """The mean and covariance of the weights: F for each of `size` widths, and for the height."""
    (i, j), slopes = np.triu_indices(len(spare)), np.full(knobs, SLOPES[0])
    slopes[spare] = strength * SLOPES[1]
    doubts = np.r_[0, slopes, strength * np.r_[[TWIST] * len(i), WAVES.repeat(len(spare))]]
    bowl = np.r_[0, 0 * slopes, -strength * BOWL * (i == j), 0 * WAVES.repeat(len(spare))]
    covariance = np.diag(np.tile(doubts**2, size + 1))
    covariance[:: len(doubts), :: len(doubts)] = error(size)
    return np.append(np.zeros(size * len(bowl)), bowl), covariance


def error(size: int) -> Array:
    """The covariance with which an image tells `size` widths and the height."""
    return np.diag([WIDTH**2] * size + [JITTER**2])
