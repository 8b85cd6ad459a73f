"""The posterior in d × d form, for a function that is linear in d known features."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.linalg.lapack import dgesvd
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


class RootPosterior(NamedTuple):
    """The same posterior as θ = `mean` + `root` u with u ~ N(0, I), for readings one after another.

    An update costs O(d² m) and never forms V, in which precise readings would swamp the prior.
    It is not differentiable.
    """

    mean: NDArray[np.float64]
    root: NDArray[np.float64]
    log_det: float

    @classmethod
    def prior(cls, dimension: int) -> RootPosterior:
        return cls(np.zeros(dimension), np.eye(dimension), 0.0)

    def given(self, features: NDArray[np.float64], readings: NDArray[np.float64]) -> RootPosterior:
        """After `readings` of `features` θ (m x d), both scaled to unit noise.

        Along the singular vectors of what they read of u, the readings are independent.
        """
        left, sizes, right, _ = dgesvd(features.dot(self.root), full_matrices=False)
        axes, shrink = self.root.dot(right.T), 1 / np.hypot(1, sizes)
        surprise = (readings - features.dot(self.mean)).dot(left)
        return RootPosterior(
            self.mean + axes.dot(sizes * shrink * shrink * surprise),
            self.root + (axes * (shrink - 1)).dot(right),
            self.log_det - 2 * sum(np.log(shrink).tolist()),
        )
