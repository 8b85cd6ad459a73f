"""A kind of feedback as the model sees it: its operators, its likelihoods and its results."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from kpm.acquisition.measurements import Measurement
from kpm.functionals import Functionals
from kpm.models.likelihoods import Gaussian, Likelihood, Readings
from kpm.study.feedback.base import ResultSchema
from kpm.study.feedback.builder import FunctionalBuilder
from kpm.study.space.parameters import Array
from kpm.study.surrogate.repeats import RepeatStats
from kpm.study.surrogate.scaling import Rows


class Data(NamedTuple):
    """All that one field has read."""

    functionals: Functionals
    rows: Rows
    likelihood: Likelihood
    has_units: bool

    def readings(self, centre: float, scale: float) -> Readings:
        """In the model's units. A negative `scale` turns minimising into maximising."""
        level, count, mean, scatter, noise = self.rows
        if self.has_units:
            mean, scatter = (mean - centre * level) / scale, scatter / scale**2
        return Readings(
            self.functionals, mean, _likelihood(self.likelihood, noise, scale), count, scatter
        )


class ObservationModel:
    """Rows with units are divided by their size, so one learned noise suits all of a field's rows
    whatever the parameters' units. Rows without are in units of the model's objective.

    Args:
        rate: The slope of a typical function of size 1, or None to leave rows as they are.
        weight: The size of the objective's stencil.
    """

    def __init__(
        self,
        kind: ResultSchema,
        builder: FunctionalBuilder,
        beside_units: bool,
        rate: float | None,
        weight: float,
    ) -> None:
        self.kind, self.builder, self.rate, self.weight = kind, builder, rate, weight
        self.tallies = [RepeatStats(by_reading=not field._has_units) for field in kind.fields]
        self.likelihoods = [field._likelihood(beside_units) for field in kind.fields]

    def add(self, points: Array, result: object) -> None:
        for tally, readings in zip(self.tallies, self.kind.readings(result), strict=True):
            tally.add(points, readings)

    def reward(self, x: Tensor) -> Functionals:
        return self.kind.feedback.reward(self.builder, x) / self.weight

    def measurements(self, x: Tensor, scale: float) -> list[Measurement]:
        """What it would read at `n x points x d` settings."""
        return [
            Measurement(rows, _likelihood(self.likelihoods[i], noise, scale))
            for i, (rows, _, noise) in enumerate(self._operators(x))
        ]

    def data(self, device: torch.device) -> Iterator[Data]:
        for i, tally in enumerate(self.tallies):
            if not len(tally):
                continue
            rows, size, noise = self._operators(torch.tensor(tally.points, device=device))[i]
            count, mean, scatter = torch.tensor(tally.moments, device=device)
            table = [
                rows._level(),
                count,
                mean / size,
                scatter / size**2,
                size if noise is None else noise,
            ]
            flat = torch.cat(
                [part.flatten(1) for part in torch.stack(table).split(rows._sizes, -1)], 1
            )
            read = flat[1].nonzero().flatten()
            if len(read):
                level, count, mean, scatter, told = flat[:, read]
                moments = Rows(level, count, mean, scatter, None if noise is None else told)
                has_units = self.kind.fields[i]._has_units
                yield Data(rows.flatten()._select(read), moments, self.likelihoods[i], has_units)

    def _operators(self, x: Tensor) -> list[tuple[Functionals, Tensor, Tensor | None]]:
        """For each field: its rows, what its readings are divided by, and their told noise."""
        observed = self.kind.feedback.observe(self.builder, x)
        observed = [observed] if isinstance(observed, Functionals) else observed
        if len(observed) != len(self.kind.fields):
            raise ValueError(f"{self.kind.name} must observe one operator for each of its fields")
        operators = []
        for rows, field, std in zip(observed, self.kind.fields, self.kind.noise, strict=True):
            size = x.new_ones(len(x), len(rows))
            if not field._has_units:
                rows = rows / self.weight
            elif self.rate is not None:
                size = rows._size(self.rate)
                size = size.where(size > 0, 1)
                rows = rows / size
            operators.append((rows, size, None if std is None else x.new_tensor(std) / size))
        return operators


def _likelihood(learned: Likelihood, noise: Tensor | None, scale: float) -> Likelihood:
    return learned if noise is None else Gaussian((noise / scale).square())
