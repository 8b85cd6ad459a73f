"""What was known beforehand, as a mean under every functional."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from kpm.functionals import Functionals, layout
from kpm.models.priors import DUEL_AMPLITUDE
from kpm.space.parameters import Array
from kpm.surrogates.scaling import Scaling
from kpm.surrogates.setup import Setup

Reader = Callable[[Functionals], Tensor]
"""What functionals read of a known function."""


@dataclass(frozen=True)
class PriorMean:
    """A study's `prior=`.

    Attributes:
        reads: It, standardised by `scaling` and turned so that more is better.
        points: `n x d` unit points at which it is known, the best first.
        effort: About how many kernel evaluations one value of it is worth.
    """

    setup: Setup
    reads: Reader
    scaling: Scaling
    points: Array
    effort: int = 0

    def widened(self, own: Scaling, read: bool) -> Scaling:
        """The scaling of readings whose `own` may not yet show the objective's range."""
        if not self.setup.has_units:
            return own
        return Scaling(own.centre if read else self.scaling.centre, self.scaling.scale)

    def trend(self, held: Sequence[Functionals], weight: float, scaling: Scaling) -> Reader:
        """`weight` times the prior in a model's units. Like the readings, it is centred on the
        functionals that are `held`."""
        if not self.setup.has_units:  # votes give the objective no units
            return _Trend(self.reads, weight * (DUEL_AMPLITUDE if self.setup.votes else 1), 0.0)
        centre = 0.0
        if held and (level := torch.cat([layout.level(each) for each in held])).any():
            centre = float(level @ torch.cat([self.reads(each) for each in held]) / (level @ level))
        return _Trend(self.reads, weight * self.scaling.scale / scaling.divisor, centre)


@dataclass(frozen=True)
class _Trend:
    reads: Reader
    factor: float
    centre: float

    def __call__(self, functionals: Functionals) -> Tensor:
        return self.factor * (self.reads(functionals) - self.centre * layout.level(functionals))
