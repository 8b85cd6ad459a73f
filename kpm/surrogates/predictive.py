"""What a Gaussian process claims in the user's units, with the doubt about the model itself."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from kpm.models.posterior.process import Process
from kpm.space.parameters import Array
from kpm.surrogates import diagnostics
from kpm.surrogates.cusp import Cusp
from kpm.surrogates.fit import gaussian_samples


class Predictive:
    """An equal mixture of `processes`, which are a `fit` under several sets of hyperparameters.

    A noise that no repeat has shown may be the objective's own roughness, so it counts as doubt,
    and so do unexpected errors near the best value and the signs of a cusp there. A value that is
    known to be exact leaves none.
    """

    def __init__(self, fit: diagnostics.Gaussian, processes: Sequence[Process]) -> None:
        self._fit, self._processes = fit, processes

    def expected(self, x: Array) -> Array:
        """The means at `n x d` points."""
        rows = self._fit.objective(x)
        means = np.array([each.mean(rows).cpu().numpy() for each in self._processes])
        return self._as_told(x, means.mean(0))

    def posterior(self, x: Array) -> tuple[Array, Array]:
        """The moments at `n x q x d` points. A warp is undone by its secants."""
        fit, (means, covariances) = self._fit, self._gaussians(x)
        away = means - (centre := means.mean(0))
        covariance = (covariances + away[..., None] * away[..., None, :]).mean(0)
        std = np.sqrt(covariance.diagonal(0, -2, -1).clip(1e-100))
        slope = fit.unit * fit.warp.secant(fit.offset + fit.signed_unit * centre, fit.unit * std)
        return self._as_told(x, centre), covariance * slope[..., None] * slope[..., None, :]

    def sample(self, x: Array, count: int, rng: np.random.Generator) -> Array:
        """`count x n` joint samples at `n x d` points."""
        each = 2 * -(-count // (2 * len(self._processes)))
        parts = zip(*self._gaussians(x[None]), strict=True)
        samples = [gaussian_samples(mean, spread, each, rng) for (mean,), (spread,) in parts]
        return self._fit.to_user(rng.permutation(np.vstack(samples))[:count])

    def _gaussians(self, x: Array) -> tuple[Array, Array]:
        """Each process's `n x q` means and `n x q x q` covariances, in the model's units."""
        fit, read = self._fit, self._exact_values(x)
        rows, unknown = fit.objective(x), np.isnan(read)
        parts = [(each, each.project(rows)) for each in self._processes]
        means = np.array([own.mean.cpu().numpy() for _, own in parts])
        spreads = np.array([each.covariance(own, own).cpu().numpy() for each, own in parts])
        same = (x[:, :, None] == x[:, None]).all(-1)
        spreads = fit.inflation**2 * spreads + self._roughness**2 * same + self._cusp.covariance(x)
        means = np.where(unknown, means, fit.to_model(np.nan_to_num(read)))
        return means, spreads * unknown[..., None] * unknown[..., None, :]

    @cached_property
    def _roughness(self) -> float:
        fit = self._fit
        unproven = diagnostics.value_noise(fit) if fit.data.exact is not False else 0.0
        return max(unproven, diagnostics.roughness(fit))

    @cached_property
    def _cusp(self) -> Cusp:
        return Cusp.of(self._fit)

    def _exact_values(self, x: Array) -> Array:
        """Where a repeat has shown that what it takes for noise is none, the values read there."""
        exact = self._fit.data.exact and diagnostics.value_noise(self._fit)
        return self._fit.data.value_at(x) if exact else np.full(x.shape[:-1], np.nan)

    def _as_told(self, x: Array, mean: Array) -> Array:
        read = self._exact_values(x)
        return np.where(np.isnan(read), self._fit.to_user(mean), read)
