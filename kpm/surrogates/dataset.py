"""A study's results as rows of functionals, and the parts of them that a model may take."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from dataclasses import field as dataclass_field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from kpm.feedback.records import Observation
from kpm.functionals import Functionals, layout
from kpm.models.likelihoods import Readings, Sites
from kpm.models.thinning import ROWS
from kpm.models.voters import Ballots
from kpm.space.parameters import Array
from kpm.space.space import FINE_DIGITS
from kpm.surrogates.hyperparameters import Hyperparameters
from kpm.surrogates.observation_model import likelihood
from kpm.surrogates.outputs.readings import Readings as OutputReadings
from kpm.surrogates.prior import PriorMean
from kpm.surrogates.scaling import LEVEL, Rows, Scaling
from kpm.surrogates.setup import Setup
from kpm.surrogates.trust import TrustRegion

Indices = NDArray[np.intp]


class FieldData(NamedTuple):
    """Rows that one field of one kind has read, all with a told noise or all without.

    Attributes:
        results: For each row, the position of its result among the study's.
        positions: And its own position among all that the field has read.
        scatter: The standard deviation among repeats, or 0 if there are none.
        stretch: The logarithm of the factor by which each reading has been stretched.
        ballots: If there are several voters, each row's, by number, and its answer's `Guess`.
        emphasis: For each of the study's results, by what factor its rows are matched more closely.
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
    emphasis: Array | None = None

    @property
    def key(self) -> str:
        return f"{self.kind}/{self.field}"

    def readings(
        self, own: Hyperparameters, centre: float, scale: float, sites: Sites | None
    ) -> Readings:
        """In the model's units. A negative `scale` turns minimising into maximising."""
        level, count, mean, scatter, noise = self.rows
        if self.has_units:
            mean, scatter = (mean - centre * level) / scale, scatter / scale / scale
        table = None if self.ballots is None else mean.new_tensor(self.ballots)
        ballots = None if table is None else Ballots(table[:, 0].long(), table[:, 1:])
        errors = likelihood(own.likelihoods[self.kind][self.field], noise, scale)
        return Readings(
            self.functionals, mean, errors, count, scatter, sites=sites, ballots=ballots
        )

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
        if self.emphasis is not None:
            factor = factor * size.new_tensor(self.emphasis[self.results])
        field = self.stretched(self.rows.mean * factor, factor)
        rows = field.rows._replace(level=self.rows.level * factor)
        return field._replace(functionals=self.functionals * factor, rows=rows)


@dataclass(frozen=True, eq=False)
class Dataset:
    """The results at one moment. A result is known by its position in the order told.

    Attributes:
        fields: The rows that they have read, field by field.
        results: Their records.
        informative: How many of them read anything.
        points: `n x d`, the unit points of all results, one after another.
        owners: For each of those, its result.
        values: For each result, its one reading of the objective at its point, or NaN.
        tried: The distinct points, the latest last.
        asked: For each kind that reads anything, its queries, `n x points x d`.
        exact: Whether numbers come without noise, as told or as repeats show; None if unknown.
        voters: How many results each has given. They are numbered in this order.
        limits: The readings of each measured limit, as a dataset of its own.
        outputs: The Gaussian process of each of those.
        exceeded: For each result, whether a reading exceeded a limit.
        prior: What was known beforehand, if anything.
        readings: Those of the outputs themselves, if the study has any.
        trust: The trust region, if these are the results of a local model.
    """

    setup: Setup
    fields: list[FieldData]
    results: list[Observation]
    informative: int
    points: Array
    owners: Indices
    values: Array
    tried: Array
    asked: dict[str, Array]
    exact: bool | None
    voters: dict[str, int]
    exceeded: NDArray[np.bool_]
    limits: Mapping[str, Dataset] = dataclass_field(default_factory=dict)
    outputs: Mapping[str, Any] = dataclass_field(default_factory=dict)
    prior: PriorMean | None = None
    readings: OutputReadings | None = None
    trust: TrustRegion | None = None

    @property
    def told(self) -> int:
        return len(self.results)

    @property
    def has_panel(self) -> bool:
        """Whether there are several voters. A lone one's taste is the population's."""
        return len(self.voters) > 1

    @property
    def rows(self) -> int:
        return sum(len(field.results) for field in self.fields)

    @property
    def numeric(self) -> bool:
        """Whether any reading is in the objective's units."""
        return any(field.has_units for field in self.fields)

    @property
    def exact_here(self) -> bool:
        """Whether a local model takes these numbers to be free of noise."""
        return self.trust is not None and self.trust.exact

    @cached_property
    def held(self) -> NDArray[np.bool_]:
        """A mask of the results that have rows."""
        return self.mask(np.concatenate([self.owners[:0], *(f.results for f in self.fields)]))

    @cached_property
    def footprints(self) -> Array:
        """For each result, how far from its setting it reads f."""
        result = np.zeros(self.told)
        for field in self.fields:
            result[field.results] = self.setup.footprint[field.kind]
        return result

    @cached_property
    def relative(self) -> bool:
        """Whether no result tells the level of the objective."""
        levels = (field.rows.level.abs() > LEVEL for field in self.fields if field.has_units)
        return not (
            any(each.any() for each in levels) if self.fields else self.setup.observes_level
        )

    @cached_property
    def reads_slopes(self) -> bool:
        """Whether most results have as many numbers as a gradient."""
        sloped = [field.results for field in self.fields if field.kind in self.setup.sloped]
        return bool(sloped) and 2 * len(np.unique(np.concatenate(sloped))) > self.held.sum()

    @cached_property
    def spread(self) -> float:
        """The typical size of the objective's variation, in the user's units."""
        numbers = [field.rows for field in self.fields if field.has_units]
        return Scaling.of(numbers).scale * self.setup.objective.weight

    def mask(self, results: Sequence[int] | Indices) -> NDArray[np.bool_]:
        mask = np.zeros(self.told, dtype=bool)
        mask[np.asarray(results, dtype=int)] = True
        return mask

    def only(self, results: NDArray[np.bool_]) -> Dataset:
        """With the rows of only the results of this mask. All keep their positions."""
        return self if results.all() else replace(self, fields=restricted(self.fields, results))

    def thinned(self, rows: int = ROWS) -> Dataset:
        """If it has more than so many `rows`, with evenly spread results of half as many."""
        if self.rows <= rows:
            return self
        return self.only(np.arange(self.told)[::-1] % -(-2 * self.rows // rows) == 0)

    def value_at(self, x: Array) -> Array:
        """The latest value that was read at each of `... x d` unit points, or NaN."""
        flat = x.reshape(-1, x.shape[-1]).round(FINE_DIGITS) + 0.0
        values = [self._values_by_point.get(point.tobytes(), np.nan) for point in flat]
        return np.reshape(values, x.shape[:-1])

    @cached_property
    def _values_by_point(self) -> dict[bytes, float]:
        values = np.where(self.held, self.values, np.nan)[self.owners]
        read = zip(self.points + 0.0, values.tolist(), strict=True)
        return {point.tobytes(): value for point, value in read if not math.isnan(value)}

    def noise_check(self, result: int) -> tuple[int, str]:
        """This result, with the reason to measure it again."""
        number = self.results[result].id
        return result, f"A check: is query {number} read the same again, or is there noise?"


def restricted(fields: list[FieldData], results: NDArray[np.bool_]) -> list[FieldData]:
    """What the results of this mask have read."""
    masks = [results[field.results] for field in fields]
    return [field.only(mask) for field, mask in zip(fields, masks, strict=True) if mask.any()]
