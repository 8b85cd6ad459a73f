"""Information gains of an action whose m readings have a known posterior covariance.

Throughout, `covariance` is cov(A_z, A_z), `... x m x m`, and `scale` is one over the noise's
standard deviation, `... x m`, or None for unit noise.
"""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor

from kpm.models.linalg import forward, log_det, scaled_root


class Directions(NamedTuple):
    """J differences r_plus − r_minus of contenders, with weights that sum to 1."""

    plus: Tensor
    minus: Tensor
    weights: Tensor


def full_gain(covariance: Tensor, scale: Tensor | None = None) -> Tensor:
    """I(z) = log det(Σ⁻¹ S), where S = cov(A_z, A_z) + Σ."""
    return log_det(scaled_root(covariance, scale))


def directed_gain(
    covariance: Tensor,
    cross: Tensor,
    variance: Tensor,
    weights: Tensor,
    scale: Tensor | None = None,
) -> Tensor:
    """I(z; w) = −log(1 − Σ_j weight_j ρ_j), where ρ_j = c_jᵀ S⁻¹ c_j / var(w_j).

    Args:
        cross: `... x m x J`, the covariances c_j of the readings with J directions w_j.
        variance: `J`, the directions' own variances.
    """
    cross = cross if scale is None else cross * scale[..., None]
    explained = forward(scaled_root(covariance, scale), cross).square().sum(-2)
    share = (explained / variance.clamp_min(1e-300)).clamp_max(1 - 1e-15) @ weights
    return -torch.log1p(-share.clamp_max(1 - 1e-15))


def most_uncertain(spread: Tensor, plausible: Tensor) -> Directions | None:
    """The paper's direction (equation 10), or None if the plausible maximisers do not differ."""
    largest, at = (spread * (plausible & plausible[:, None])).flatten().max(0)
    plus, minus = divmod(int(at), len(spread))
    if plus == minus or float(largest) < 1e-100:
        return None
    pair = at.new_tensor([plus, minus])
    return Directions(pair[:1], pair[1:], spread.new_ones(1))


def challenges(shares: Tensor, incumbent: int, count: int) -> Directions | None:
    """At most `count` directions from the incumbent to its challengers, by share of the regret.

    Evenly spaced quantiles of the shares stand for all of them, the many small ones too.
    """
    cumulative = shares.cumsum(0)
    if float(cumulative[-1]) <= 0:
        return None
    steps = torch.arange(0.5, count, dtype=shares.dtype, device=shares.device) / count
    plus, times = torch.searchsorted(cumulative, steps * cumulative[-1]).unique(return_counts=True)
    return Directions(plus, torch.full_like(plus, incumbent), times.to(shares.dtype) / count)
