"""How well a model predicts some of its readings from the others."""

from __future__ import annotations

import math
from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from kpm.models.gp import FunctionalGP
from kpm.models.posterior.solvers import Dense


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

    def log_p(self, rows: NDArray[np.intp]) -> NDArray[np.float64]:
        """Of the votes in these ascending rows, each given all other readings."""
        log_p, start = np.zeros(len(rows)), 0
        for readings in self._readings:
            whole = slice(start, start := start + len(readings.values))
            mine = (rows >= whole.start) & (rows < whole.stop)
            if mine.any() and readings.sites is not None:
                own = rows[mine] - whole.start
                mean, variance = (each[whole] for each in self._marginals)
                belief = (each[own] for each in readings._cavity(mean, variance, readings.sites))
                told = readings.likelihood._log_p(readings.values[own], *belief)
                log_p[mine] = told.numpy(force=True)
        return log_p

    @cached_property
    def _marginals(self) -> tuple[Tensor, Tensor]:
        return self._update.marginals()


def misfit_of(model: FunctionalGP) -> float:
    """(a − m)ᵀ (K + Σ)⁻¹ (a − m), or NaN if the solver does not tell it."""
    return sum(float(getattr(update, "misfit", math.nan)) for update in model.process.updates)
