"""The posterior of the energy, given gradients at some geometries."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import linalg

from kpm.integrations.ase.kernel import Kernel, Site
from kpm.integrations.ase.potential import Potential
from kpm.study.internal import Array

JITTER, BLUR = 1e-9, 5e-7
"""The variance in (eV/Å)² of what the kernel cannot fit in a force, and its growth with each eV of
spring energy from the centre."""

ROUGH = 1e-3, 0.2
"""A calculator's own tolerance adds about this many eV/Å, but at most this share of a force."""

SCALES, SCALE_STD = 10.0 ** np.arange(3, -5.1, -0.5), 3.0
"""The factors on the kernel's variance that are weighed, and the prior's standard deviation of
their logarithm."""

WEIGHT_STD, LEFT = (0.5, 0.07), 0.2
"""The standard deviations of the two parts of a cheap model's weight, and the share of the force
field's doubt that is left beside one."""

Cheap = Callable[[Array], tuple[float, Array]]
"""A cheap model's energy at u, and its gradient."""


class _Solved(NamedTuple):
    """Under one `scale`: the kernel's Cholesky factor, the basis and the residual as it whitens
    them, and the factor of the coefficients' precision."""

    evidence: float
    scale: float
    factor: Array
    basis: Array
    residual: Array
    precision: Array


class Surface:
    """A Gaussian process whose mean is the force field, with its springs at rest at the last site.

    With a `cheap` model, the mean is v + s times that and 1 - v times the force field, where v is
    about 1 and s about 0. So v outvotes a wrong model, and s rescales a right one. These, the
    coefficients and the kernel's scale are all learned from the gradients.

    Args:
        slopes: `n x d`, at the n sites.
        noise: For each site, the variance of a component. They are all 0 if forces are exact.

    Attributes:
        weight: The mean of v + s.
    """

    def __init__(
        self,
        kernel: Kernel,
        potential: Potential,
        sites: list[Site],
        slopes: Array,
        noise: Array,
        cheap: Cheap | None,
    ) -> None:
        self.kernel, self.sites, self._cheap = kernel, sites, cheap
        self._z, self._field = np.array([s.z for s in sites]), potential.centre(sites[-1].z)
        self._usual, self._mean, self._std = potential.mean, potential.mean, potential.std
        if cheap:
            self._mean = np.append(self._usual, [1, 0])
            self._std = np.append(LEFT * self._std, WEIGHT_STD)
        basis, d = np.vstack([self._slopes(each) for each in sites]), slopes.shape[1]
        columns = np.column_stack([basis * self._std, slopes.ravel() - basis @ self._mean])
        blur = JITTER + BLUR * (self._z - self._z[-1]) ** 2 @ kernel.internals.stiffness / 2
        blur += np.minimum(ROUGH[0], ROUGH[1] * np.sqrt((slopes**2).mean(1))) ** 2
        gram = kernel.gram(sites)
        gram[np.diag_indices_from(gram)] *= 1 + 1e-10
        gram[np.diag_indices_from(gram)] += blur.repeat(d)
        self._solved = solved = _likeliest(gram, noise.repeat(d), columns)
        found = linalg.cho_solve((solved.precision, True), solved.basis.T @ solved.residual)
        self._coefficients = self._mean + self._std * found / solved.scale
        left = solved.residual - solved.basis @ found / solved.scale
        weights = linalg.solve_triangular(
            solved.factor, left, trans=1, lower=True, check_finite=False
        )
        pairs = zip(sites, weights.reshape(-1, d), strict=True)
        self._weights = np.array([site.jacobian @ each for site, each in pairs])
        own, shares = np.split(self._coefficients, [len(self._usual)])
        self.weight, self._own = float(shares.sum()), own - shares[:1].sum() * self._usual

    def _slopes(self, site: Site) -> Array:
        """`d x p`, the gradients of the mean's functions."""
        rows = (self._field.slopes(site.z) @ site.jacobian).toarray().T
        if not self._cheap:
            return rows
        slope = self._cheap(site.u)[1]
        return np.column_stack([rows, slope - rows @ self._usual, slope])

    def _values(self, u: Array, z: Array) -> Array:
        values = self._field.values(z)
        if not self._cheap:
            return values
        energy = self._cheap(u)[0]
        return np.append(values, [energy - values @ self._usual, energy])

    def energy(self, u: Array, z: Array) -> float:
        """The mean at u, whose internal coordinates are z. Its level is arbitrary."""
        rest = np.vdot(self.kernel.mixed(z - self._z), self._weights)
        return float(self._values(u, z) @ self._coefficients + rest)

    def gradient(self, u: Array) -> Array:
        """Of the mean."""
        z, jacobian = self.kernel.internals(u)
        return self.pull(z) @ jacobian + self.push(u)

    def pull(self, z: Array) -> Array:
        """The mean's derivative in z, but for the cheap model's part."""
        return self._field.slope(z, self._own) + self.kernel.slope(z - self._z, self._weights)

    def push(self, u: Array) -> Array:
        """The cheap model's part of the mean's gradient."""
        return self.weight * self._cheap(u)[1] if self._cheap else 0 * u

    def covariance(self, u: Array) -> Array:
        """Of the energies at `q x d` geometries."""
        z = np.array([self.kernel.internals(each)[0] for each in u])
        mixed = np.array([self.kernel.mixed(each - self._z) for each in z])
        cross = np.vstack([site.transposed @ mixed[:, i].T for i, site in enumerate(self.sites)])
        prior = np.array([self.kernel.values(each - z) for each in z])
        return self._conditioned(prior, cross, np.array([*map(self._values, u, z)]))

    def slope_covariance(self, site: Site) -> Array:
        """`d x d`, of the gradient there."""
        cross = np.vstack([self.kernel.block(each, site) for each in self.sites])
        return self._conditioned(self.kernel.block(site, site), cross, self._slopes(site))

    def _conditioned(self, prior: Array, cross: Array, basis: Array) -> Array:
        solved = self._solved
        seen = linalg.solve_triangular(solved.factor, cross, lower=True, check_finite=False)
        left = (basis * self._std).T - solved.basis.T @ seen
        left = linalg.solve_triangular(solved.precision, left, lower=True)
        return solved.scale * (prior - seen.T @ seen) + left.T @ left


def _likeliest(gram: Array, noise: Array, columns: Array) -> _Solved:
    """With the scale of greatest posterior density, found by walking from 1.

    The `columns` are the basis, in units of its coefficients' doubt, and lastly the residual.
    Without noise, one factor serves all scales.
    """

    def whitened(scale: float) -> tuple[Array, Array, Array]:
        matrix = gram
        if noise.any():
            matrix = gram.copy("F")
            matrix[np.diag_indices_from(matrix)] += noise / scale
        factor = linalg.cho_factor(matrix, lower=True, overwrite_a=True, check_finite=False)[0]
        white = linalg.solve_triangular(factor, columns, lower=True, check_finite=False)
        return factor, white, white.T @ white

    shared = None if noise.any() else whitened(1.0)

    def solved(scale: float) -> _Solved:
        factor, white, products = shared or whitened(scale)
        inner = products[:-1, :-1] / scale
        inner[np.diag_indices_from(inner)] *= 1 + 1e-13
        precision = linalg.cholesky(inner + np.eye(len(inner)), lower=True)
        found = linalg.cho_solve((precision, True), products[:-1, -1] / scale)
        misfit = np.square(white[:, -1] - white[:, :-1] @ found).sum() / scale + found @ found
        volume = np.log(factor.diagonal()).sum() + np.log(precision.diagonal()).sum()
        log = np.log(scale)
        evidence = -volume - (misfit + len(white) * log + (log / SCALE_STD) ** 2) / 2
        return _Solved(evidence, scale, factor, white[:, :-1], white[:, -1], precision)

    scales, best = SCALES[:: 1 if shared else 2], solved(1.0)
    for way in (scales[scales < 1], scales[scales > 1][::-1]):
        for scale in way:
            if (other := solved(float(scale))).evidence <= best.evidence:
                break
            best = other
        if best.scale != 1:
            break
    return best
