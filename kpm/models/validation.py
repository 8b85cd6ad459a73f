"""How well a model predicts some of its readings from the others."""

from __future__ import annotations

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from kpm.models.gp import FunctionalGP
from kpm.models.posterior.solvers import Dense


class Forecast(NamedTuple):
    """For each row, the log probability of its reading, and its squared standardised error."""

    log_p: NDArray[np.float64]
    surprise: NDArray[np.float64]


class Validation:
    """Predictions that leave rows out, from the factor that the posterior has already.

    Rows are numbered through all of the model's readings.
    """

    def __init__(self, model: FunctionalGP, update: Dense) -> None:
        self._readings, self._update = model.readings, update

    @classmethod
    def of(cls, model: FunctionalGP) -> Validation | None:
        """None unless the posterior is one Cholesky factor."""
        updates = model.process.updates
        dense = len(updates) == 1 and isinstance(updates[0], Dense)
        return cls(model, updates[0]) if dense else None  # type: ignore[arg-type]

    @property
    def weights(self) -> NDArray[np.float64]:
        """(K + Σ)⁻¹ (a − m)."""
        return self._update.weights[:, 0].cpu().numpy()

    @property
    def misfit(self) -> float:
        """(a − m)ᵀ (K + Σ)⁻¹ (a − m)."""
        return float(self._update.misfit)

    def precision(self, rows: NDArray[np.intp]) -> NDArray[np.float64]:
        """(K + Σ)⁻¹ among these rows."""
        scale, at = self._update.scale, torch.as_tensor(rows, device=self._update.scale.device)
        columns = scale.new_zeros(len(scale), len(at))
        columns[at, torch.arange(len(at), device=at.device)] = 1
        whitened = self._update.factors(columns)[0]
        return (whitened.T @ whitened).cpu().numpy()

    def forecast(self, rows: NDArray[np.intp]) -> Forecast:
        """Of these ascending rows. Numbers are left out all together, and votes one at a time."""
        log_p, surprise = np.zeros(len(rows)), np.zeros(len(rows))
        numeric, start = np.zeros(len(rows), dtype=bool), 0
        for readings in self._readings:
            mine = (rows >= start) & (rows < start + len(readings.values))
            if readings.likelihood._conjugate:
                numeric |= mine
            elif mine.any() and readings.sites is not None:
                own, whole = rows[mine] - start, slice(start, start + len(readings.values))
                mean, variance = (each[whole] for each in self._marginals)
                belief = (each[own] for each in readings._cavity(mean, variance, readings.sites))
                told = readings.likelihood._log_p(readings.values[own], *belief)
                log_p[mine] = told.numpy(force=True)
                surprise[mine] = np.expm1(-log_p[mine].clip(-50))  # Pearson's, whose mean is 1
            start += len(readings.values)
        if numeric.any():
            covariance = np.linalg.inv(self.precision(rows[numeric]))
            variances = covariance.diagonal().clip(1e-300)
            surprise[numeric] = (covariance @ self.weights[rows[numeric]]) ** 2 / variances
            log_p[numeric] = _log_student(surprise[numeric]) - np.log(variances) / 2
        return Forecast(log_p, surprise)

    @cached_property
    def _marginals(self) -> tuple[Tensor, Tensor]:
        return self._update.marginals()


def _log_student(squares: NDArray[np.float64]) -> NDArray[np.float64]:
    """The log density of Student's t with 4 degrees of freedom, so one miss does not decide all."""
    return math.log(3 / 8) - 2.5 * np.log1p(squares / 4)


def misfit_of(model: FunctionalGP) -> float:
    """(a − m)ᵀ (K + Σ)⁻¹ (a − m), or NaN if the solver does not tell it."""
    return sum(float(getattr(update, "misfit", math.nan)) for update in model.process.updates)
