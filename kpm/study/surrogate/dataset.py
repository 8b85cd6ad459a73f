"""A study's results as rows of functionals, with repeats merged."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch

from kpm.functionals import Functionals, layout
from kpm.models.likelihoods import Readings
from kpm.study.records import Observation
from kpm.study.space.parameters import Array
from kpm.study.surrogate.hyperparameters import Hyperparameters
from kpm.study.surrogate.observation_model import likelihood
from kpm.study.surrogate.repeats import RepeatStats
from kpm.study.surrogate.scaling import Rows
from kpm.study.surrogate.spec import ModelSpec


class FieldData(NamedTuple):
    """All that one field of one kind has read."""

    kind: str
    field: int
    functionals: Functionals
    rows: Rows
    has_units: bool

    def readings(self, hyperparameters: Hyperparameters, centre: float, scale: float) -> Readings:
        """In the model's units. A negative `scale` turns minimising into maximising."""
        level, count, mean, scatter, noise = self.rows
        if self.has_units:
            mean, scatter = (mean - centre * level) / scale, scatter / scale**2
        learned = hyperparameters.likelihoods[self.kind][self.field]
        return Readings(self.functionals, mean, likelihood(learned, noise, scale), count, scatter)


class Dataset(NamedTuple):
    """The results at one moment.

    Attributes:
        told: How many there are.
        informative: How many of them read anything.
        tried: The unit points with a result, the latest last.
        asked: For each kind that reads anything, its distinct queries, `n x points x d`.
    """

    fields: list[FieldData]
    told: int
    informative: int
    tried: Array
    asked: dict[str, Array]


class Collector:
    """Takes in results one by one, so that a round does not go through all of them again."""

    def __init__(self, spec: ModelSpec) -> None:
        self._spec, self._told, self._informative = spec, 0, 0
        self._tried: dict[bytes, Array] = {}
        self._repeats = {
            name: [RepeatStats(by_reading=not has_units) for has_units in kind.has_units]
            for name, kind in spec.definition.kinds.items()
        }

    def collect(self, done: Sequence[Observation]) -> Dataset:
        """All results `done`, which extend those of the last call."""
        definition, new = self._spec.definition, done[self._told :]
        unit_x = iter(definition.space.encode([point for o in new for point in o.points]))
        for observation in new:
            kind, points = (
                observation.feedback,
                np.array([next(unit_x) for _ in observation.points]),
            )
            parts = definition.kinds[kind].readings(observation.result)
            for repeats, readings in zip(self._repeats[kind], parts, strict=True):
                repeats.add(points, readings)
            for point in points:
                self._tried.pop(point.tobytes(), None)
                self._tried[point.tobytes()] = point
            self._informative += bool(parts)
        self._told = len(done)
        tried = np.array([*self._tried.values()]).reshape(-1, definition.space.width)
        asked = {name: own[0].points for name, own in self._repeats.items() if own}
        return Dataset([*self._fields()], self._told, self._informative, tried, asked)

    def _fields(self) -> Iterator[FieldData]:
        for name, model in self._spec.observation_models.items():
            for i, repeats in enumerate(self._repeats[name]):
                if not len(repeats):
                    continue
                rows, size, noise = model.operators(self._spec.tensor(repeats.points))[i]
                count, mean, scatter = self._spec.tensor(repeats.moments)
                told = size if noise is None else noise
                table = torch.stack(
                    [layout.level(rows), count, mean / size, scatter / size**2, told]
                )
                flat = torch.cat(
                    [part.flatten(1) for part in table.split(layout.sizes(rows), -1)], 1
                )
                if len(read := flat[1].nonzero().flatten()):
                    level, count, mean, scatter, told = flat[:, read]
                    moments = Rows(level, count, mean, scatter, None if noise is None else told)
                    rows = layout.select(rows.flatten(), read)
                    yield FieldData(name, i, rows, moments, model.kind.has_units[i])
