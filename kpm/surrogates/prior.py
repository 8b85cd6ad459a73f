"""What was known beforehand, as a mean under every functional."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from kpm.functionals import Functionals, layout
from kpm.models.priors import DUEL_AMPLITUDE
from kpm.space.parameters import Array
from kpm.surrogates.scaling import Scaling
from kpm.surrogates.setup import Setup

Reader = Callable[[Functionals], Tensor]
"""What functionals read of a known function."""

FEWEST, UNLIKE = 3, 4.0
"""Once there are so many results, a prior that varies over them this many times more or less than
the readings do is taken to have other units."""


@dataclass(frozen=True)
class PriorMean:
    """A study's `prior=`.

    Attributes:
        reads: It, standardised by `scaling` and turned so that more is better.
        scaling: That of its table, which has no scale if there is no table.
        points: `n x d`, the unit points of its table, the best first.
        effort: About how many kernel evaluations one value of it is worth.
        data: The `Dataset` of all the study's results, or None.
    """

    setup: Setup
    reads: Reader
    scaling: Scaling
    points: Array
    effort: int = 0
    data: Any = None

    @cached_property
    def rate(self) -> float:
        """The objective's units that are expected for one of its own."""
        if self.data is None or self.data.informative < FEWEST or not self.data.numeric:
            return 1.0
        fields = [field for field in self.data.thinned().fields if field.has_units]
        read = [field.rows._replace(scatter=0 * field.rows.scatter, noise=None) for field in fields]
        own = [
            r._replace(mean=self.reads(f.functionals)) for r, f in zip(read, fields, strict=True)
        ]
        ours, theirs = Scaling.of(own).scale * self.scaling.divisor, Scaling.of(read).scale
        unlike = ours and theirs and not 1 / UNLIKE < theirs / ours < UNLIKE
        return theirs / ours if unlike else 1.0

    def widened(self, own: Scaling, read: bool) -> Scaling:
        """The scaling of readings whose `own` may not yet show the objective's range."""
        if not self.setup.has_units or not self.scaling.scale:
            return own
        return Scaling(own.centre if read else self.scaling.centre, self.rate * self.scaling.scale)

    def trend(self, held: Sequence[Functionals], weight: float, scaling: Scaling) -> Reader:
        """`weight` times the prior in a model's units. Like the readings, it is centred on the
        functionals that are `held`."""
        if not self.setup.has_units:  # votes give the objective no units
            return _Trend(self.reads, weight * (DUEL_AMPLITUDE if self.setup.votes else 1), 0.0)
        centre = 0.0
        if held and (level := torch.cat([layout.level(each) for each in held])).any():
            centre = float(level @ torch.cat([self.reads(each) for each in held]) / (level @ level))
        return _Trend(self.reads, weight * self.scaling.divisor / scaling.divisor, centre)


@dataclass(frozen=True)
class _Trend:
    reads: Reader
    factor: float
    centre: float

    def __call__(self, functionals: Functionals) -> Tensor:
        return self.factor * (self.reads(functionals) - self.centre * layout.level(functionals))
