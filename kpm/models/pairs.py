"""The error that a judge makes of one pair each time it is asked.

A vote on a difference d reads z = d + e, where the effect e has the variance τ² and is shared by
all of one voter's votes on that pair. It is part of the likelihood's noise, so the model of votes
that are never repeated is the same whatever τ² is.

Each vote keeps the site on d that it would have if it were its pair's only one. Its site on z is
narrower by τ². A pair's sites on z are multiplied, and e is then integrated out of the product.
"""

from __future__ import annotations

from functools import lru_cache
from typing import NamedTuple

import torch
from torch import Tensor

from kpm.functionals import Functionals, layout
from kpm.functionals.terms import Term
from kpm.models.voters import NOBODY

BITS = 40
"""The length of a point's label. Sums of a few are exact in float64."""

GRAIN = 1e10
"""Points that agree to one part in so many have the same label."""

MIXER = 0x2545F4914F6CDD1D
"""An odd number whose multiples scramble 64 bits (Vigna's xorshift64*)."""


def labels(x: Tensor) -> Tensor:
    """`... x n` whole numbers below 2⁴⁰ that look random, and are equal for equal points."""
    mixed = ((x.detach() * GRAIN).round().long() * _factors(x.shape[-1], x.device)).sum(-1)
    return _scrambled(mixed) & (2**BITS - 1)


@lru_cache(8)
def _factors(count: int, device: torch.device) -> Tensor:
    return _scrambled(torch.arange(1, count + 1, device=device)) | 1


def _scrambled(numbers: Tensor) -> Tensor:
    for _ in range(2):
        numbers = numbers * MIXER
        numbers = numbers ^ (numbers >> 32)
    return numbers


def keys(rows: Functionals, voters: Tensor | int) -> tuple[Tensor, Tensor]:
    """`... x m` numbers that are equal where one voter reads one difference, and its sign.

    The sign is 0 for a row that compares no points, such as a derivative.
    """

    def read(term: Term) -> Tensor:
        if term.order:
            return term.weights.sum(-1) * 0
        return term.apply(labels(term.points).double()[..., None])[..., 0]

    signed = layout.total(rows, read).detach().round().long()
    return signed.abs() + (voters - NOBODY) * 2 ** (BITS + 4), signed.sign()


class Noise(NamedTuple):
    """The variance of a vote's error: the part that is `lasting`, τ², and the part that is not."""

    lasting: Tensor
    fresh: Tensor

    def on_z(self, precision: Tensor) -> Tensor:
        """The precision of a vote's site on z, given that on d."""
        lasting, fresh = self.lasting.detach(), self.fresh.detach()
        return precision / (1 - precision * lasting).maximum(fresh / (lasting + fresh))


class Pooled(NamedTuple):
    """For each of some rows, the product of the sites on z of all votes on its pair."""

    precision: Tensor
    mean: Tensor

    def shrink(self, noise: Noise) -> Tensor:
        """The share of the precision that bears on d."""
        return 1 / (1 + self.precision * noise.lasting)

    def marginals(self, noise: Noise, mean: Tensor, variance: Tensor) -> tuple[Tensor, Tensor]:
        """The posterior mean and variance of z, given those of d."""
        shrink = self.shrink(noise)
        return self.mean.lerp(mean, shrink), shrink * (shrink * variance + noise.lasting)


class Pairs:
    """Which of m rows, that stand for `count` votes each, are about the same pair.

    Attributes:
        points: How many different points they compare.
        repeated: Whether any pair has several votes.
    """

    def __init__(self, rows: Functionals, voters: Tensor | int, count: Tensor) -> None:
        found, sign = keys(rows, voters)
        alone = -1 - torch.arange(len(found), device=found.device)
        self._keys, self._pair = found.where(sign != 0, alone).unique(return_inverse=True)
        self._sign, self._count = sign.where(sign != 0, 1), count
        self.points = len(torch.cat([labels(term.points) for term in layout.terms(rows)]).unique())
        self.repeated = bool(count.sum() > len(self._keys))

    def pooled(self, precision: Tensor, mean: Tensor) -> Pooled:
        """At its own rows, given each vote's site on z."""
        total, centre = self._products(precision, mean)
        return Pooled(total[self._pair], centre[self._pair] * self._sign)

    def pooled_at(
        self, precision: Tensor, mean: Tensor, rows: Functionals, voter: int | None
    ) -> Pooled:
        """The same at `... x n` other rows. The precision is 0 where this voter has not voted."""
        found, sign = keys(rows, NOBODY if voter is None else voter)
        at = torch.searchsorted(self._keys, found.contiguous()).clamp_max(len(self._keys) - 1)
        total, centre = self._products(precision, mean)
        return Pooled(total[at] * (self._keys[at] == found), centre[at] * sign)

    def _products(self, precision: Tensor, mean: Tensor) -> tuple[Tensor, Tensor]:
        weights, zeros = precision * self._count, precision.new_zeros(len(self._keys))
        total = zeros.index_add(0, self._pair, weights)
        return total, zeros.index_add(0, self._pair, weights * mean * self._sign) / total
