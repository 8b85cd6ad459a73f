"""The likelihood of a duel: a win, a loss, a tie or a probability, and now and then a slip."""

from __future__ import annotations

import math

import torch
from torch import Tensor
from torch.nn import Parameter

from kpm.models.likelihoods import Likelihood, Readings, within_reach
from kpm.models.pairs import Noise
from kpm.models.priors import LogScalePrior
from kpm.models.voters import with_slips

TIE = 0.4, 1.0
"""The prior's median and spread for the threshold: of equal options, three in ten tie."""

VOTER_NOISE = 0.3, 1.0
"""And for the scale beside readings of unit size: a person is less exact than an instrument."""

LAPSE_ODDS = 0.008, 1.5
"""And for the odds of a slip: about one answer in a hundred is one."""

LASTING_ODDS = 4.0, 3.0
"""And for the lasting part of the noise over the rest: none for a crowd, all for a program.

It starts high, since one changed answer refutes that, while agreeing answers refute little.
"""

SHARPNESS = 1.7, 1.0
"""And for the log odds that a judge states for a lead of one unit. At 1.7 they are calibrated."""

MOST_LASTING, BLUNTEST = 0.99, 0.02
"""The bounds of those two, where a judge who repeats itself exactly would drive them for ever."""

WILD = 4.0
"""The scale of the Cauchy distribution of the log odds that are stated in a slip."""


class Probit(Likelihood):
    """A difference d wins with probability Φ((d − t)/s), loses with Φ((−d − t)/s), or else ties.

    Args:
        threshold: t/s. It must be positive if there are ties; None learns it.
        scale: s. None learns it, which makes sense beside readings that have units.
        lapse: The share of answers that are slips, half to each side. None learns it.
        lasting: The share of s² that is the same whenever one voter judges one pair, so that a
            repeat tells less. None learns it.
        sharpness: If it is not 0, a reading strictly between 0 and 1 is a stated probability, whose
            log odds are this times (d + noise)/s. None learns it.

    Raises:
        ValueError: If one is negative, or `lapse` or `lasting` is 1 or more.

    Examples:
        >>> certain = torch.tensor(9.0), torch.tensor(0.0)
        >>> slips = kpm.models.Probit(lapse=0.1)
        >>> round(slips.log_probability(torch.tensor(-1), *certain).exp().item(), 3)
        0.05
    """

    def __init__(
        self,
        threshold: float | None = 0.0,
        scale: float | None = 1.0,
        lapse: float | None = 0.0,
        lasting: float | None = 0.0,
        sharpness: float | None = 0.0,
    ) -> None:
        super().__init__()
        self._lapses, self._lasts, self._grades = lapse != 0, lasting != 0, sharpness != 0
        self.outcomes = (1, -1) if threshold == 0 else (1, -1, 0)
        for name, share, prior in (
            ("lapse", lapse, LAPSE_ODDS),
            ("lasting", lasting, LASTING_ODDS),
        ):
            if share is not None and not 0 <= share < 1:
                raise ValueError(f"{name} must be at least 0 and below 1, not {share}")
            if share != 0:
                self._positive(name, share and share / (1 - share), LogScalePrior(*prior))
        if self._grades:
            self._positive("sharpness", sharpness, LogScalePrior(*SHARPNESS))
        self._positive("threshold", threshold, LogScalePrior(*TIE))
        self._positive("scale", scale, LogScalePrior(*VOTER_NOISE))

    def log_density(self, values: Tensor, f: Tensor) -> Tensor:
        return self.log_probability(values, f, torch.zeros_like(f))

    def log_probability(self, outcome: Tensor, mean: Tensor, variance: Tensor) -> Tensor:
        """log P(outcome) for a difference d ~ N(mean, variance). The shapes broadcast."""
        return self._tilt(outcome, mean, variance)[0]

    def _split_noise(self, points: int) -> Noise:
        """A learned share is bounded among few points, and is 0 for two.

        Only cycles of pairs tell their effects from the differences of the points themselves.
        """
        share, variance = self.raw_lasting.sigmoid(), (2 * self.raw_scale).exp()
        if isinstance(self.raw_lasting, Parameter):
            share = share * min(1 - (2 / max(points, 2)) ** 2, MOST_LASTING)
        return Noise(share * variance, (1 - share) * variance)

    def _idle(self, readings: Readings) -> list[Tensor]:
        idle = [self.raw_lasting] if self._lasts and readings._shared is None else []
        unstated = self._grades and not _stated(readings.values).any()
        return [*idle, self.raw_sharpness] if unstated else idle

    def _precision_after(self, readings: Readings, mean: Tensor, variance: Tensor) -> Tensor:
        """A probability is a Gaussian reading, and is expected as often as it has been given."""
        share = _stated(readings.values).double() @ readings._repeats / readings._repeats.sum()
        return self.precision(mean, variance).lerp((-2 * self.raw_scale).exp(), share)

    def _check(self, values: Tensor) -> None:
        tie = (values == 0) & self.raw_threshold.isfinite()
        if not ((values.abs() == 1) | tie | (_stated(values) & self._grades)).all():
            raise ValueError(
                "a duel reads 1 (the first won) or -1 (the second); 0 is a tie, "
                "which needs a threshold: Probit(threshold=None) learns one"
            )

    def _tilt(self, values: Tensor, mean: Tensor, variance: Tensor) -> tuple[Tensor, ...]:
        scale = self.raw_scale.exp()
        square = torch.addcmul(variance, scale, scale)
        total = square.sqrt()
        threshold = self.raw_threshold.exp() * scale / total
        log_p, slope, curvature = _interval(values.sign(), mean / total, threshold)
        slope, curvature = slope / total, curvature / square
        guess = (values.abs() / 2).log()  # a slip is never a tie
        if self._grades and (stated := _stated(values)).any():
            odds = values.where(stated, 0.5).logit()
            unit = scale / self.raw_sharpness.exp().clamp_min(BLUNTEST)
            error = odds * unit - mean
            density = unit.log() - ((2 * math.pi * square).log() + error.square() / square) / 2
            log_p, slope = density.where(stated, log_p), (error / square).where(stated, slope)
            curvature = square.reciprocal().where(stated, curvature)
            guess = (WILD / math.pi / (WILD**2 + odds.square())).log().where(stated, guess)
        if not self._lapses:
            return log_p, slope, curvature
        log_p, looked = with_slips(log_p, self.raw_lapse, guess)
        mixed = looked * slope
        curvature = torch.addcmul(looked * curvature, mixed, mixed - slope)
        return log_p, mixed, within_reach(mixed, curvature, total)


def _stated(values: Tensor) -> Tensor:
    """A mask of the readings that are probabilities."""
    return (values > 0) & (values < 1)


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
