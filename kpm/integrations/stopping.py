"""When a gradient is as flat as was asked, or as noise lets anyone tell."""

from __future__ import annotations

import numpy as np

from kpm.study.internal import Array

FEWEST, MOST = 5, 30
"""Noisy gradients are averaged over at least and at most so many: a local model holds no more."""

SCATTER = 1.5
"""Readings that are this many times their noise still show the search's own steps."""


def averaged(tolerance: float, noise: Array | float) -> int:
    """How many readings bring the noise of their mean down to the tolerance, within reason."""
    needed = (float(np.max(noise)) / max(tolerance, 1e-100)) ** 2
    return int(np.ceil(np.clip(needed, FEWEST, MOST)))


def beyond_noise(gradients: Array, noise: Array | float) -> Array:
    """For each column of the latest `k x d` gradients, the size that noise does not explain."""
    k, d = gradients.shape
    chance = 1 + np.sqrt(2 * np.log(2 * d))  # the largest of d normal numbers seldom passes it
    drift = np.abs(gradients.mean(0)) - chance * noise / np.sqrt(k)
    scatter = np.sqrt((gradients**2).mean(0)) - (SCATTER + chance / np.sqrt(2 * k)) * noise
    return np.maximum(drift, scatter).clip(0)
