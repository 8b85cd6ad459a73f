"""A kind of feedback as the model sees it: what it reads and earns, in the model's units."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from torch import Tensor

from kpm.acquisition.measurements import Measurement
from kpm.feedback.builder import FunctionalBuilder
from kpm.feedback.schema import ResultSchema
from kpm.functionals import Functionals, layout
from kpm.models.likelihoods import Gaussian, Likelihood


class Operator(NamedTuple):
    """What one field reads at n queries.

    Attributes:
        size: `n x m`, what its readings are divided by.
        noise: `n x m`, their told standard deviations after that, or None.
    """

    rows: Functionals
    size: Tensor
    noise: Tensor | None


@dataclass(frozen=True)
class ObservationModel:
    """Rows with units are divided by their size, so one learned noise suits all of a field's rows
    whatever the parameters' units. Rows without are in units of the model's objective.

    Attributes:
        rate: The slope of a typical function of size 1, or None to leave rows as they are.
        weight: The size of the objective's stencil.
    """

    kind: ResultSchema
    builder: FunctionalBuilder
    rate: float | None
    weight: float

    def reward(self, x: Tensor) -> Functionals:
        return self.kind.feedback.reward(self.builder, x) / self.weight

    def measurements(
        self, x: Tensor, learned: Sequence[Likelihood], scale: float
    ) -> list[Measurement]:
        """What it would read at `n x points x d` settings."""
        return [
            Measurement(rows, likelihood(own, noise, scale))
            for own, (rows, _, noise) in zip(learned, self.operators(x), strict=True)
        ]

    def operators(self, x: Tensor) -> list[Operator]:
        """One for each field."""
        kind, observed = self.kind, self.kind.feedback.observe(self.builder, x)
        observed = [observed] if isinstance(observed, Functionals) else observed
        if len(observed) != len(kind.fields):
            raise ValueError(f"{kind.name} must observe one operator for each of its fields")
        operators = []
        for rows, has_units, std in zip(observed, kind.has_units, kind.noise, strict=True):
            size = x.new_ones(*x.shape[:-2], len(rows))
            if not has_units:
                rows = rows / self.weight
            elif self.rate is not None:
                size = layout.magnitude(rows, self.rate)
                size = size.where(size > 0, 1)
                rows = rows / size
            noise = None if std is None else x.new_tensor(std) / size
            operators.append(Operator(rows, size, noise))
        return operators


def likelihood(learned: Likelihood, noise: Tensor | None, scale: float) -> Likelihood:
    """The learned one, unless the `noise` was told."""
    return learned if noise is None else Gaussian((noise / scale).square())
