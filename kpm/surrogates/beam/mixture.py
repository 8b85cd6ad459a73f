"""A weighted sum of Gaussians, and what a reading does to it."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtri

from kpm.space.parameters import Array
from kpm.surrogates.hyperparameters import pack, unpack
from kpm.surrogates.sobol import sobol

NODES, TINY = 512, np.finfo(float).tiny
"""A likelihood that is not Gaussian is integrated over so many points of each component."""


class Mixture(NamedTuple):
    """K Gaussians. After a reading, their weights sum to its likelihood. A `label` has the mounting
    and the pace that each stands for."""

    weight: Array
    mean: Array
    covariance: Array
    label: np.ndarray

    @classmethod
    def joined(cls, parts: Sequence[Mixture]) -> Mixture:
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def packed(self) -> list[Any]:
        """JSON, which has one half of each covariance."""
        half = self.covariance[:, *np.tril_indices(self.mean.shape[1])]
        return [self.weight.tolist(), pack(self.mean), pack(half), self.label.tolist()]

    @classmethod
    def unpacked(cls, packed: list[Any]) -> Mixture:
        weight, label = np.array(packed[0]), np.array(packed[3])
        mean, half = (unpack(text, len(weight)) for text in packed[1:3])
        covariance, (i, j) = np.zeros((*mean.shape, mean.shape[1])), np.tril_indices(mean.shape[1])
        covariance[:, i, j] = covariance[:, j, i] = half
        return cls(weight, mean, covariance, label)

    def only(self, which: np.ndarray) -> Mixture:
        return Mixture(*(part[which] for part in self))

    def times(self, factor: float | Array) -> Mixture:
        return self._replace(weight=self.weight * factor)

    def merged(self) -> Mixture:
        """One Gaussian with the same moments, and the label of the heaviest."""
        weight = self.weight + TINY
        share = weight / weight.sum()
        away = self.mean - (mean := share @ self.mean)
        covariance = np.einsum("k,kij->ij", share, self.covariance) + (share * away.T) @ away
        label = self.label[[share.argmax()]]
        return Mixture(weight.sum(keepdims=True), mean[None], covariance[None], label)

    def given(self, rows: Array, value: Array | None, noise: Array) -> Mixture:
        """After `rows` are read with this covariance: as `value`, or else just as expected."""
        cross = self.covariance @ rows.T
        total = rows @ cross + noise
        gain = cross @ (inverse := np.linalg.inv(total))
        new = self._replace(covariance=self.covariance - gain @ cross.swapaxes(1, 2))
        if value is None:
            return new
        error = value - self.mean @ rows.T
        square = np.einsum("ki,kij,kj->k", error, inverse, error)
        density = np.exp(-(square + np.linalg.slogdet(2 * np.pi * total)[1]) / 2)
        return new._replace(mean=self.mean + np.einsum("kij,kj->ki", gain, error)).times(density)

    def along(self, rows: Array) -> tuple[Array, Array]:
        """The means `K x q` of `rows`, and the triangular roots of their covariances."""
        return self.mean @ rows.T, root(rows @ self.covariance @ rows.T)

    def reweighed(self, rows: Array, z: Array, likelihood: Array, rest: Array | float) -> Mixture:
        """Each component with the moments that a `K x nodes` likelihood of `rows` gives it.

        `z` has the nodes in the standard units of `along`. Each leaves the last a variance `rest`.
        """
        total = likelihood.sum(1, keepdims=True)
        share, eye = likelihood / total, np.eye(len(rows))
        away = z - (shift := share[:, None] @ z)
        spread = (share[..., None] * away).swapaxes(1, 2) @ away
        spread[:, -1, -1] += (share * rest).sum(1)
        trust = 1 - np.square(share).sum(1)[:, None, None]  # few nodes understate a spread
        axes = np.linalg.solve(self.along(rows)[1], rows @ self.covariance)
        return Mixture(
            self.weight * total[:, 0] / likelihood.shape[1],
            self.mean + (shift @ axes)[:, 0],
            self.covariance + axes.swapaxes(1, 2) @ (trust * (spread - eye)) @ axes,
            self.label,
        )

    def draw(self, count: int, rng: np.random.Generator) -> tuple[Array, np.ndarray]:
        """An even `count` of samples in opposite pairs, and the component of each."""
        cumulative, half = self.weight.cumsum(), count // 2
        which = cumulative.searchsorted((np.arange(half) + 0.5) / half * cumulative[-1])
        z = rng.standard_normal((half, self.mean.shape[1], 1))
        moves = (root(self.covariance)[which] @ z)[..., 0]
        return np.vstack([self.mean[which] + moves, self.mean[which] - moves]), np.tile(which, 2)


def root(covariance: Array) -> Array:
    """Each variance grows by a trifle, so that a covariance that has lost a direction has one."""
    padded = covariance * (1 + 1e-10 * np.eye(covariance.shape[-1]))
    return np.asarray(np.linalg.cholesky(padded), float)


@cache
def nodes(dimension: int) -> Array:
    """Evenly spread points with exactly the mean and the covariance of a standard normal."""
    half = ndtri(sobol(dimension, NODES // 2))
    z = np.vstack([half, -half])
    return np.linalg.solve(np.linalg.cholesky(z.T @ z / NODES), z.T).T
