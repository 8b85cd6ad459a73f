"""Information gains of an action whose m readings have a known posterior covariance.

Throughout, `covariance` is cov(A_z, A_z), `... x m x m`, and `scale` is one over the noise's
standard deviation, `... x m`, or None for unit noise.
"""

from __future__ import annotations

from typing import NamedTuple, cast

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from kpm.acquisition.floors import TINY
from kpm.models.linalg import forward, log_det, scaled_root

DIRECTIONS = 32
"""The most challengers that a gain aims at. Its cost grows with them, and each stands for 3%."""

MOST_EXPLAINED = 1 - 1e-15
"""The largest share of a variance that a reading removes, so that an exact one's gain is finite."""

ROUNDING = 1e-12
"""A difference with a smaller share of the contenders' variance has been lost in rounding."""

NO_DIFFERENCE = 1e-100
"""Contenders whose difference has a smaller standard deviation are equal: it is only the floor."""


class Directions(NamedTuple):
    """J differences r_plus − r_minus of contenders, with weights that sum to 1.

    Without `minus`, they are the rewards r_plus themselves.
    """

    plus: Tensor
    minus: Tensor | None
    weights: Tensor

    @classmethod
    def of(
        cls, weights: ArrayLike, plus: ArrayLike | None = None, minus: ArrayLike | None = None
    ) -> Directions:
        """From J weights of any size and contenders' indices. `plus` is by default 0 to J − 1."""
        shares = torch.tensor(np.asarray(weights, float), device="cpu").clamp_min(TINY)
        ends = (np.arange(len(shares)) if plus is None else plus, minus)
        first, second = (
            e if e is None else torch.tensor(np.asarray(e), device="cpu") for e in ends
        )
        return cls(cast(Tensor, first), second, shares / shares.sum())

    def contrast(self, like: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The u contenders that they involve, the `J x u` map from those, and the weights."""
        ends = [end.to(like.device) for end in (self.plus, self.minus) if end is not None]
        used, at = torch.stack(ends).unique(return_inverse=True)
        rows = torch.eye(len(used), dtype=like.dtype, device=like.device)[at]
        return used, rows[0] - rows[1:].sum(0), self.weights.to(like)

    def condensed(self, covariance: Tensor) -> tuple[Tensor, Tensor]:
        """The `k x k` contrast and the weights of k directions that have the same directed gain.

        That gain is a quadratic form in the readings' covariances with the k contenders. Its
        matrix is the Laplacian of each difference's weight over its variance.
        """
        plus, minus = (
            self.plus.to(covariance.device),
            cast(Tensor, self.minus).to(covariance.device),
        )
        variance = covariance[plus, plus] + covariance[minus, minus] - 2 * covariance[plus, minus]
        differs = variance > ROUNDING * covariance.diagonal().max()
        each = (self.weights.to(covariance) / variance).where(differs, 0)
        links = torch.zeros_like(covariance).index_put_((plus, minus), each, accumulate=True)
        links = links + links.T
        sizes, axes = torch.linalg.eigh(links.sum(1).diag() - links)
        contrast = (axes * sizes.clamp_min(0).sqrt()).T
        return contrast, (contrast @ covariance * contrast).sum(1).clamp_min(0)


def full_gain(covariance: Tensor, scale: Tensor | None = None) -> Tensor:
    """Equation 4, for any noise: I(z) = log det(Σ⁻¹ S), where S = cov(A_z, A_z) + Σ."""
    return log_det(scaled_root(covariance, scale, quiet=True))


def directed_gain(
    covariance: Tensor,
    cross: Tensor,
    variance: Tensor,
    weights: Tensor,
    scale: Tensor | None = None,
) -> Tensor:
    """I(z; w) = −log(1 − Σ_j weight_j ρ_j), where ρ_j = c_jᵀ S⁻¹ c_j / var(w_j).

    With one direction this is equation 9, in the form of Lemma 14's proof. The weights are ours.

    Args:
        cross: `... x m x J`, the covariances c_j of the readings with J directions w_j.
        variance: `J`, the directions' own variances.
    """
    cross = cross if scale is None else cross * scale[..., None]
    solved = forward(scaled_root(covariance, scale, quiet=True), cross)
    share = ((solved * solved).sum(-2) / variance.clamp_min(TINY)).clamp_max(1) @ weights
    return -torch.log1p(-share.clamp_max(MOST_EXPLAINED))


def most_uncertain(difference_std: Tensor, plausible: Tensor) -> Directions | None:
    """The paper's direction (equation 10), or None if the plausible maximisers do not differ."""
    kept = plausible.numpy(force=True)
    among = difference_std.numpy(force=True) * (kept & kept[:, None])
    plus, minus = divmod(among.argmax(), len(among))
    if plus == minus or among[plus, minus] < NO_DIFFERENCE:
        return None
    return _directions(difference_std, np.array([plus]), np.array([minus]), np.ones(1))


def challenges(shares: Tensor, incumbent: int) -> Directions | None:
    """Ours: directions from the incumbent to its challengers, weighted by their share of regret.

    Evenly spaced quantiles of the shares stand for all of them, the many small ones too.
    """
    cumulative, count = shares.numpy(force=True).cumsum(), DIRECTIONS
    if cumulative[-1] <= 0:
        return None
    times = np.bincount(cumulative.searchsorted(np.arange(0.5, count) / count * cumulative[-1]))
    (plus,) = times.nonzero()
    return _directions(shares, plus, np.full(len(plus), incumbent), times[plus] / count)


def _directions(like: Tensor, *parts: np.ndarray) -> Directions:
    tensors = map(torch.from_numpy, parts)
    return Directions(*(tensors if like.is_cpu else (part.to(like.device) for part in tensors)))
