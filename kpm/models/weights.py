"""The posterior in d × d form, for a function that is linear in d known features."""

from __future__ import annotations

import torch
from torch import Tensor

from kpm.models.linalg import log_det, root


class WeightPosterior:
    """θ ~ N(0, I) given readings A θ + noise: V = I + Σ AᵀΣ⁻¹A and θ̂ = V⁻¹ Σ AᵀΣ⁻¹a.

    Attributes:
        precision: V.
        shift: V θ̂.
        factor: The lower Cholesky factor L of V.
        whitened: L⁻¹ V θ̂, a column.
    """

    def __init__(self, precision: Tensor, shift: Tensor) -> None:
        self.precision, self.shift = precision, shift
        factor, failed = torch.linalg.cholesky_ex(precision)
        self.factor = root(precision) if failed else factor  # rounding can swamp the prior's I
        self.whitened = self.whiten(shift.unsqueeze(1))

    @classmethod
    def prior(cls, dimension: int, device: torch.device | None = None) -> WeightPosterior:
        identity = torch.eye(dimension, dtype=torch.float64, device=device)
        return cls(identity, identity.new_zeros(dimension))

    def given(self, features: Tensor, readings: Tensor) -> WeightPosterior:
        """After `readings` of `features` θ (m x d), both scaled to unit noise."""
        columns = features.T
        return WeightPosterior(
            torch.addmm(self.precision, columns, features),
            torch.addmv(self.shift, columns, readings),
        )

    def whiten(self, columns: Tensor) -> Tensor:
        """R = L⁻¹ `columns` (d x n). Those functionals have mean Rᵀ `whitened`, covariance RᵀR."""
        return torch.linalg.solve_triangular(self.factor, columns, upper=False)

    @property
    def log_det(self) -> Tensor:
        return log_det(self.factor)
