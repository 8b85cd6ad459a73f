"""Gap estimates: how much reward an action may lose against the best of k contenders.

Equations, lemmas and appendices are those of Kirschner, Lattimore and Krause (2020).
"""

from __future__ import annotations

import math
from typing import TypeVar

import numpy as np
import torch
from scipy.optimize import nnls
from scipy.special import ndtr
from torch import Tensor

from kpm.acquisition.floors import ROOT_TINY, TINY

Numbers = TypeVar("Numbers", Tensor, np.ndarray)

NNLS_STEPS, NNLS_SPARE_STEPS = 30, 100
"""Steps for each unknown, and besides. SciPy allows 3 and then raises, which ties can provoke."""


def confidence_radius(log_det: float, delta: float, norm: float) -> float:
    """Equation 3: √β = √(log det(I + Σ⁻¹K) + 2 log 1/δ) + `norm`. The paper's norm bound is 1."""
    return math.sqrt(log_det - 2 * math.log(delta)) + norm


def difference_std(variance: Tensor, cross: Tensor, other_variance: Tensor) -> Tensor:
    """s(x, y), the standard deviation of r_x − r_y, from moments `... x n`, `... x n x k`, `k`."""
    squared = torch.add(variance.unsqueeze(-1) + other_variance, cross, alpha=-2)
    return squared.clamp_min(TINY).sqrt()


def confidence_gap(
    mean: Tensor, contenders: Tensor, difference_std: Tensor, root_beta: float
) -> Tensor:
    """Section 2, after equation 3: Δ(x) = max_y [μ_y − μ_x + √β s(x, y)], before its cap."""
    return torch.add(contenders, difference_std, alpha=root_beta).amax(-1) - mean


def upper_bound(mean: Tensor, variance: Tensor, root_beta: float) -> Tensor:
    """μ + √β σ (appendix B.3). A negative `root_beta` gives the lower bound."""
    return torch.add(mean, variance.clamp_min(TINY).sqrt(), alpha=root_beta)


def relaxed_gap(mean: Tensor, variance: Tensor, upper: Tensor, root_beta: float) -> Tensor:
    """Δ(x) = max_y UCB(y) − LCB(x), given the contenders' `upper` bounds (appendix B.1)."""
    return upper.max() - upper_bound(mean, variance, -root_beta)


def expected_improvement(lead: Numbers, std: Numbers) -> Numbers:
    """E[max(N(lead, std²), 0)]."""
    std = std.clip(ROOT_TINY)
    z = (lead / std).clip(-40, 40)
    below = torch.special.ndtr(z) if isinstance(z, Tensor) else ndtr(z)
    return (lead * below + std * math.e ** (-0.5 * z * z) / math.sqrt(2 * math.pi)).clip(0)


def regret_shares(mean: Tensor, root: Tensor, rng: np.random.Generator, samples: int) -> Tensor:
    """Ours: each contender's share of E[max_y r_y − r_incumbent], against the best mean.

    The difference is taken inside each joint sample `mean + root @ z`, so it is never negative.
    Sampling misses rare upsets, so the likeliest challenger makes up any shortfall against its
    exact improvement.
    """
    mu, factor = mean.numpy(force=True), root.numpy(force=True)  # small steps are quicker in NumPy
    incumbent = mu.argmax()
    lead, factor = mu - mu[incumbent], factor - factor[incumbent]
    noise = rng.standard_normal((samples // 2, factor.shape[1])) @ factor.T
    draws = np.concatenate([lead + noise, lead - noise])
    winner = draws.argmax(1)
    shares = np.bincount(winner, draws[np.arange(len(draws)), winner], len(mu)) / len(draws)
    floor = expected_improvement(lead, np.sqrt((factor * factor).sum(1)))
    challenger = floor.argmax()
    shares[challenger] += max(floor[challenger] - shares.sum(), 0)
    shares[incumbent] = 0
    return torch.from_numpy(shares).to(mean.device)


def posterior_gap(mean: Tensor, contenders: Tensor, regret: Tensor) -> Tensor:
    """Ours: Δ(x) = E[max_y r_y − r_x], the incumbent's expected `regret` plus μ_incumbent − μ_x."""
    return regret + (contenders.max() - mean).clamp_min(0)


def plausible(mean: Tensor, difference_std: Tensor, root_beta: float) -> Tensor:
    """Those that no single other contender beats with confidence: δ̃(x) = 0 in appendix A.5."""
    return torch.add(mean, difference_std, alpha=-root_beta).amax(-1) <= mean


def exactly_plausible(mean: Tensor, root: Tensor, root_beta: float, among: Tensor) -> Tensor:
    """Those of the mask `among` that are optimal somewhere in the confidence set (equation 7).

    The set is `mean + root @ u` for ‖u‖ ≤ √β. The least ‖u‖ at which x is optimal is a least
    distance program, whose dual is a non-negative least squares problem (Lawson and Hanson).
    """
    mu, factor = mean.cpu().numpy(), root.cpu().numpy()
    target = np.append(np.zeros(factor.shape[1]), 1.0)
    kept = among.clone()
    for x in among.nonzero().flatten().tolist():
        rows = np.column_stack([factor[x] - factor, mu - mu[x]])
        rows /= np.linalg.norm(rows, axis=1, keepdims=True).clip(TINY)
        residual = nnls(rows.T, target, maxiter=NNLS_STEPS * len(rows) + NNLS_SPARE_STEPS)[1]
        kept[x] = bool(residual**2 * (1 + root_beta**2) >= 1)  # ‖u‖² = 1/residual² − 1
    return kept
