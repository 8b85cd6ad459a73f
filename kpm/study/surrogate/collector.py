"""Taking in results one by one, so that a round does not go through all of them again."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
import torch

from kpm.functionals import layout
from kpm.models.voters import NOBODY
from kpm.study.feedback.fields import Guess
from kpm.study.records import Observation
from kpm.study.space.parameters import Array
from kpm.study.surrogate.dataset import Dataset, FieldData
from kpm.study.surrogate.repeats import RepeatStats
from kpm.study.surrogate.scaling import Rows
from kpm.study.surrogate.spec import ModelSpec


class Collector:
    """The results of one study, from which each `Dataset` is a snapshot."""

    def __init__(self, spec: ModelSpec) -> None:
        self._spec, self._informative = spec, 0
        self._ids: list[int] = []
        self._owners: list[int] = []
        self._values: list[float] = []
        self._voters: Counter[str] = Counter()
        self._numbers: dict[str, int] = {}
        self._tried: dict[bytes, Array] = {}
        self._points = np.zeros((0, spec.definition.space.width))
        self._repeats = {
            name: [RepeatStats(by_reading=not has_units) for has_units in kind.has_units]
            for name, kind in spec.definition.kinds.items()
        }

    def collect(self, done: Sequence[Observation]) -> Dataset:
        """All results `done`, which extend those of the last call."""
        space, new = self._spec.definition.space, done[len(self._ids) :]
        start = len(self._points)
        self._points = np.vstack([self._points, space.encode([p for o in new for p in o.points])])
        for observation in new:
            end = start + len(observation.points)
            self._add(observation, self._points[start:end].copy())
            start = end
        fields = [*self._fields()]
        return Dataset(
            fields,
            list(self._ids),
            self._informative,
            self._points,
            np.array(self._owners, dtype=int),
            np.array(self._values),
            np.array([*self._tried.values()]).reshape(-1, space.width),
            {name: own[0].points for name, own in self._repeats.items() if own},
            self._exact(fields),
            dict(self._voters),
        )

    def _add(self, observation: Observation, points: Array) -> None:
        kind, result = self._spec.definition.kinds[observation.feedback], len(self._ids)
        parts, noise = kind.readings(observation.result), kind.noise_of(observation.noise)
        number, guesses = NOBODY, [Guess()] * len(parts)
        if (voter := observation.voter) is not None:
            number = self._numbers.setdefault(voter, len(self._numbers))
            guesses = kind.guesses(observation.result, observation.shown)
            self._voters[voter] += 1
        each = zip(self._repeats[kind.name], parts, noise, guesses, strict=True)
        for repeats, readings, std, guess in each:
            repeats.add(result, points, readings, std, (number, *guess))
        for point in points:
            self._tried.pop(point.tobytes(), None)
            self._tried[point.tobytes()] = point
        value_field = self._spec.value_fields.get(kind.name)
        self._values.append(np.nan if value_field is None else parts[value_field][0])
        self._ids.append(observation.id)
        self._owners += [result] * len(points)
        self._informative += bool(parts)

    def _exact(self, fields: list[FieldData]) -> bool | None:
        told = [f.rows.noise for f in fields if f.has_units]
        if any(noise is not None and noise.any() for noise in told):
            return False
        if told and all(noise is not None for noise in told):
            return True
        repeated = [r for own in self._repeats.values() for r in own if np.any(r.repeated)]
        return not any(np.any(r.squares) for r in repeated) if repeated else None

    def _fields(self) -> Iterator[FieldData]:
        for name, model in self._spec.observation_models.items():
            own = self._repeats[name]
            shared = None
            for i, repeats in enumerate(own):
                if not len(repeats):
                    continue
                if shared is None or repeats.results != own[i - 1].results:
                    shared = model.operators(self._spec.tensor(repeats.points))
                rows, size, _ = shared[i]
                count, mean, scatter, noise = self._spec.tensor(repeats.moments)
                results = size.new_tensor(repeats.results)[:, None].expand_as(size)
                parts = (
                    layout.level(rows),
                    count,
                    mean / size,
                    scatter / size**2,
                    noise / size,
                    results,
                )
                blocks = torch.stack(parts).split(layout.sizes(rows), -1)
                *moments, results = torch.cat([block.flatten(1) for block in blocks], 1)
                pooled = repeats.squares / size[0].square().cpu().numpy()
                scatter = float(np.sqrt(np.sum(pooled) / max(np.sum(repeats.repeated), 1)))
                positions = np.arange(len(results))
                told = results.long().cpu().numpy()
                # One voter's taste cannot be told from the population's.
                ballots = repeats.ballots_of(told) if len(self._voters) > 1 else None
                whole = FieldData(
                    name, i, rows.flatten(), Rows(*moments), model.kind.has_units[i],
                    told, positions, np.zeros(len(positions)), scatter, ballots,
                )  # fmt: skip
                read = (moments[1] > 0) & (
                    layout.magnitude(whole.functionals, 1) > 0
                )  # not along a fixed one
                read, untold = read.cpu().numpy(), moments[4].isnan().cpu().numpy()
                if (read & untold).any():
                    yield whole._replace(rows=whole.rows._replace(noise=None)).only(read & untold)
                if (read & ~untold).any():
                    yield whole.only(read & ~untold)
