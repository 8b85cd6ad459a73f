"""The likelihood of a duel: a win, a loss or a tie, and now and then a slip."""

from __future__ import annotations

import math

import torch
from torch import Tensor

from kpm.models.likelihoods import Likelihood, within_reach
from kpm.models.priors import LogScalePrior
from kpm.models.voters import with_slips

TIE = 0.4, 1.0
"""The prior's median and spread for the threshold: of equal options, three in ten tie."""

VOTER_NOISE = 0.3, 1.0
"""And for the scale beside readings of unit size: a person is less exact than an instrument."""

LAPSE_ODDS = 0.008, 1.5
"""And for the odds of a slip: about one answer in a hundred is one."""


class Probit(Likelihood):
    """A difference d wins with probability Φ((d − t)/s), loses with Φ((−d − t)/s), or else ties.

    Args:
        threshold: t/s. It must be positive if there are ties; None learns it.
        scale: s. None learns it, which makes sense beside readings that have units.
        lapse: The share of answers that are slips, half to each side. None learns it.

    Raises:
        ValueError: If one is negative, or `lapse` is 1 or more.

    Examples:
        >>> certain = torch.tensor(9.0), torch.tensor(0.0)
        >>> slips = kpm.models.Probit(lapse=0.1)
        >>> round(slips.log_probability(torch.tensor(-1), *certain).exp().item(), 3)
        0.05
    """

    def __init__(
        self, threshold: float | None = 0.0, scale: float | None = 1.0, lapse: float | None = 0.0
    ) -> None:
        super().__init__()
        if lapse is not None and not 0 <= lapse < 1:
            raise ValueError(f"lapse must be at least 0 and below 1, not {lapse}")
        self._lapses = lapse != 0
        self.outcomes = (1, -1) if threshold == 0 else (1, -1, 0)
        if self._lapses:
            odds = None if lapse is None else lapse / (1 - lapse)
            self._positive("lapse", odds, LogScalePrior(*LAPSE_ODDS))
        self._positive("threshold", threshold, LogScalePrior(*TIE))
        self._positive("scale", scale, LogScalePrior(*VOTER_NOISE))

    def log_density(self, values: Tensor, f: Tensor) -> Tensor:
        return self.log_probability(values, f, torch.zeros_like(f))

    def log_probability(self, outcome: Tensor, mean: Tensor, variance: Tensor) -> Tensor:
        """log P(outcome) for a difference d ~ N(mean, variance). The shapes broadcast."""
        return self._tilt(outcome, mean, variance)[0]

    def _check(self, values: Tensor) -> None:
        if not ((values.abs() == 1) | ((values == 0) & self.raw_threshold.isfinite())).all():
            raise ValueError(
                "a duel reads 1 (the first won) or -1 (the second); 0 is a tie, "
                "which needs a threshold: Probit(threshold=None) learns one"
            )

    def _tilt(self, values: Tensor, mean: Tensor, variance: Tensor) -> tuple[Tensor, ...]:
        log_p, slope, curvature = self._attentive(values, mean, variance)
        if not self._lapses:
            return log_p, slope, curvature
        guess = (values.abs() / 2).log()  # a slip is never a tie
        log_p, looked = with_slips(log_p, self.raw_lapse, guess)
        curvature, slope = looked * (curvature - (1 - looked) * slope.square()), looked * slope
        return log_p, slope, within_reach(slope, curvature, variance + (2 * self.raw_scale).exp())

    def _attentive(self, values: Tensor, mean: Tensor, variance: Tensor) -> tuple[Tensor, ...]:
        """Every outcome is an interval of a standard normal.

        A tie is mirrored into the lower tail, where its probability is computed accurately.
        """
        scale, tie = self.raw_scale.exp(), values == 0
        threshold, total = self.raw_threshold.exp() * scale, (variance + scale.square()).sqrt()
        sign = torch.where(tie, torch.where(mean > 0, -1.0, 1.0), values)
        low = (sign * mean - threshold) / total
        log_p = log_low = torch.special.log_ndtr(low)
        if not tie.any():
            slope = density_over(low, log_p)
            return log_p, sign * slope / total, slope * (slope + low) / total.square()
        high = low + (2 * threshold / total).clamp_min(1e-9)
        log_high = torch.special.log_ndtr(high)
        inside = -torch.expm1((log_low - log_high).where(tie, -1.0))
        log_p = torch.where(tie, log_high + inside.log(), log_low)
        at_low = density_over(low, log_p) * (1 - 2 * tie.to(mean.dtype))
        at_high = density_over(high, log_p) * tie
        slope = at_low + at_high
        curvature = slope.square() + low * at_low + high * at_high
        return log_p, sign * slope / total, curvature / total.square()


def density_over(z: Tensor, log_p: Tensor) -> Tensor:
    """φ(z)/p."""
    return (-0.5 * z.square() - log_p - 0.5 * math.log(2 * math.pi)).exp()
