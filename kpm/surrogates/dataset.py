"""A study's results as rows of functionals, and the parts of them that a model may take."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from kpm.functionals import Functionals, layout
from kpm.models.likelihoods import Readings
from kpm.models.voters import Ballots
from kpm.space.parameters import Array
from kpm.surrogates.hyperparameters import Hyperparameters
from kpm.surrogates.observation_model import likelihood
from kpm.surrogates.scaling import Rows

Indices = NDArray[np.intp]


class FieldData(NamedTuple):
    """Rows that one field of one kind has read, all with a told noise or all without.

    Attributes:
        results: For each row, the position of its result among the study's.
        positions: And its own position among all that the field has read.
        scatter: The standard deviation among repeats, or 0 if there are none.
        stretch: The logarithm of the factor by which each reading has been stretched.
        ballots: If there are several voters, each row's, by number, and its answer's `Guess`.
    """

    kind: str
    field: int
    functionals: Functionals
    rows: Rows
    has_units: bool
    results: Indices
    positions: Indices
    stretch: Array
    scatter: float
    ballots: Array | None = None

    def readings(self, hyperparameters: Hyperparameters, centre: float, scale: float) -> Readings:
        """In the model's units. A negative `scale` turns minimising into maximising."""
        level, count, mean, scatter, noise = self.rows
        if self.has_units:
            mean, scatter = (mean - centre * level) / scale, scatter / scale / scale
        learned = hyperparameters.likelihoods[self.kind][self.field]
        own = Readings(self.functionals, mean, likelihood(learned, noise, scale), count, scatter)
        if self.ballots is None:
            return own
        table = mean.new_tensor(self.ballots)
        return replace(own, ballots=Ballots(table[:, 0].long(), table[:, 1:]))

    def only(self, kept: NDArray[np.bool_]) -> FieldData:
        """The rows of this mask."""
        if kept.all():
            return self
        at = torch.as_tensor(kept.nonzero()[0], device=self.rows.mean.device)
        return self._replace(
            functionals=layout.select(self.functionals, at),
            rows=Rows(*(part if part is None else part[at] for part in self.rows)),  # type: ignore[arg-type]
            results=self.results[kept],
            positions=self.positions[kept],
            stretch=self.stretch[kept],
            ballots=None if self.ballots is None else self.ballots[kept],
        )

    def stretched(self, mean: Tensor, factor: Tensor) -> FieldData:
        """With these readings, whose errors are `factor` times the present ones."""
        level, count, _, scatter, noise = self.rows
        rows = Rows(
            level, count, mean, scatter * factor**2, noise if noise is None else noise * factor
        )
        return self._replace(rows=rows, stretch=self.stretch + factor.log().cpu().numpy())

    def resized(self, rate: float) -> FieldData:
        """With each row divided by its size on a function of size 1 and this slope."""
        if not self.has_units:
            return self
        size = layout.magnitude(self.functionals, rate)
        factor = 1 / size.where(size > 0, 1)
        field = self.stretched(self.rows.mean * factor, factor)
        rows = field.rows._replace(level=self.rows.level * factor)
        return field._replace(functionals=self.functionals * factor, rows=rows)


class Dataset(NamedTuple):
    """The results at one moment. A result is known by its position in the order told.

    Attributes:
        ids: The id of each result's query.
        informative: How many of them read anything.
        points: The unit points of all results, one after another.
        owners: For each of those, its result.
        values: For each result, its one reading of the objective at its point, or NaN.
        tried: The distinct points, the latest last.
        asked: For each kind that reads anything, its queries, `n x points x d`.
        exact: Whether numbers come without noise, as told or as repeats show; None if unknown.
        voters: How many results each has given. They are numbered in this order.
    """

    fields: list[FieldData]
    ids: list[int]
    informative: int
    points: Array
    owners: Indices
    values: Array
    tried: Array
    asked: dict[str, Array]
    exact: bool | None
    voters: dict[str, int]

    @property
    def told(self) -> int:
        return len(self.ids)

    @property
    def has_panel(self) -> bool:
        """Whether there are several voters. A lone one's taste is the population's."""
        return len(self.voters) > 1

    @property
    def rows(self) -> int:
        return sum(len(field.results) for field in self.fields)

    def mask(self, results: list[int] | Indices) -> NDArray[np.bool_]:
        mask = np.zeros(self.told, dtype=bool)
        mask[results] = True
        return mask


def restricted(fields: list[FieldData], results: NDArray[np.bool_]) -> list[FieldData]:
    """What the results of this mask have read."""
    masks = [results[field.results] for field in fields]
    return [field.only(mask) for field, mask in zip(fields, masks, strict=True) if mask.any()]
