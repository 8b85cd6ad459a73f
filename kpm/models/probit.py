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
        scale = self.raw_scale.exp()
        square = torch.addcmul(variance, scale, scale)
        total = square.sqrt()
        threshold = self.raw_threshold.exp() * scale / total
        log_p, slope, curvature = _interval(values, mean / total, threshold)
        slope, curvature = slope / total, curvature / square
        if not self._lapses:
            return log_p, slope, curvature
        guess = (values.abs() / 2).log()  # a slip is never a tie
        log_p, looked = with_slips(log_p, self.raw_lapse, guess)
        mixed = looked * slope
        curvature = torch.addcmul(looked * curvature, mixed, mixed - slope)
        return log_p, mixed, within_reach(mixed, curvature, total)


def _interval(values: Tensor, lead: Tensor, threshold: Tensor) -> tuple[Tensor, ...]:
    """The log probability of outcomes under unit noise, its slope and minus its curvature.

    Every outcome is an interval of a standard normal. A tie is mirrored into the lower tail, where
    its probability is computed accurately.
    """
    if values.all():
        low = values * lead - threshold
        slope = density_over(low, log_p := torch.special.log_ndtr(low))
        return log_p, values * slope, slope * (slope + low)
    tie = values == 0
    sign = torch.where(tie, torch.where(lead > 0, -1.0, 1.0), values)
    low = sign * lead - threshold
    high = low + (2 * threshold).clamp_min(1e-9)
    log_low, log_high = torch.special.log_ndtr(low), torch.special.log_ndtr(high)
    inside = -torch.expm1((log_low - log_high).where(tie, -1.0))
    log_p = torch.where(tie, log_high + inside.log(), log_low)
    at_low = density_over(low, log_p) * (1 - 2 * tie.to(lead.dtype))
    at_high = density_over(high, log_p) * tie
    slope = at_low + at_high
    return log_p, sign * slope, slope.square() + low * at_low + high * at_high


def density_over(z: Tensor, log_p: Tensor) -> Tensor:
    """φ(z)/p."""
    return torch.addcmul(log_p, z, z, value=0.5).add(0.5 * math.log(2 * math.pi)).neg().exp()
