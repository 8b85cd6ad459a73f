"""The posterior in d × d form, for a function that is linear in d known features."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.linalg.lapack import dgesvd


class WeightPosterior(NamedTuple):
    """θ ~ N(0, I) given readings A θ + noise, as θ = `mean` + `root` u with u ~ N(0, I).

    With V = I + Σ AᵀA, `mean` is θ̂ = V⁻¹ Σ Aᵀa, `root` is a root of V⁻¹, and `log_det` is V's. An
    update costs O(d² m) and never forms V, in which precise readings would swamp the prior.
    """

    mean: NDArray[np.float64]
    root: NDArray[np.float64]
    log_det: float

    @classmethod
    def prior(cls, dimension: int) -> WeightPosterior:
        return cls(np.zeros(dimension), np.eye(dimension), 0.0)

    def given(
        self, features: NDArray[np.float64], readings: NDArray[np.float64]
    ) -> WeightPosterior:
        """After `readings` of `features` θ (m x d), both scaled to unit noise.

        Along the singular vectors of what they read of u, the readings are independent.
        """
        left, sizes, right, _ = dgesvd(features.dot(self.root), full_matrices=False)
        axes, shrink = self.root.dot(right.T), 1 / np.hypot(1, sizes)
        surprise = (readings - features.dot(self.mean)).dot(left)
        return WeightPosterior(
            self.mean + axes.dot(sizes * shrink * shrink * surprise),
            self.root + (axes * (shrink - 1)).dot(right),
            self.log_det - 2 * sum(np.log(shrink).tolist()),
        )
