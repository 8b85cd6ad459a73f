"""Taking in only the new results, so that a round does not go through all of them again."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
import torch

from kpm.feedback.fields import Guess
from kpm.feedback.records import Observation
from kpm.functionals import layout
from kpm.models.voters import NOBODY
from kpm.space.parameters import Array
from kpm.surrogates.dataset import Dataset, FieldData
from kpm.surrogates.repeats import RepeatStats
from kpm.surrogates.scaling import Rows
from kpm.surrogates.setup import Setup


class Collector:
    """The results of one study, from which each `Dataset` is a snapshot."""

    def __init__(self, setup: Setup) -> None:
        self._setup = setup
        self._forget()

    def _forget(self) -> None:
        setup, self._informative = self._setup, 0
        self._results: list[Observation] = []
        self._owners, self._values = np.zeros(0, dtype=int), np.zeros(0)
        self._voters: Counter[str] = Counter()
        self._numbers: dict[str, int] = {}
        self._tried: dict[bytes, int] = {}
        self._points = np.zeros((0, setup.task.space.width))
        self._repeats = {
            name: [RepeatStats(by_reading=not has_units) for has_units in kind.has_units]
            for name, kind in setup.task.kinds.items()
        }

    def collect(self, done: Sequence[Observation]) -> Dataset:
        """All results `done`. It is quick if they extend those of the last call."""
        if list(done[: len(self._results)]) != self._results:
            self._forget()
        space, new = self._setup.task.space, done[len(self._results) :]
        points = space.encode([p for o in new for p in o.points])
        results = np.arange(len(new)) + len(self._results)
        owners = results.repeat([len(o.points) for o in new])
        for voter in (o.voter for o in new if o.voter is not None):
            self._numbers.setdefault(voter, len(self._numbers))
            self._voters[voter] += 1
        self._results += new
        self._points = np.vstack([self._points, points])
        self._owners = np.append(self._owners, owners)
        self._values = np.append(self._values, np.full(len(new), np.nan))
        for name in {o.feedback for o in new}:
            own = [i for i in results.tolist() if done[i].feedback == name]
            self._add([done[i] for i in own], own, points[np.isin(owners, own)])
        for i, key in enumerate(map(np.ndarray.tobytes, points), len(self._points) - len(points)):
            self._tried.pop(key, None)
            self._tried[key] = i
        fields = [*self._fields()]
        return Dataset(
            self._setup,
            fields,
            list(self._results),
            self._informative,
            self._points,
            self._owners,
            self._values,
            self._points[[*self._tried.values()]],
            {name: own[0].points for name, own in self._repeats.items() if own},
            self._exact(fields),
            dict(self._voters),
            np.zeros(len(done), dtype=bool),
        )

    def _add(self, observations: list[Observation], results: list[int], points: Array) -> None:
        """Results of one kind, with their positions and all their points."""
        kind = self._setup.task.kinds[observations[0].feedback]
        points = points.reshape(len(results), -1, points.shape[-1])
        parts = zip(*(kind.readings(o.result) for o in observations), strict=True)
        noises = zip(*(kind.noise_of(o.noise) for o in observations), strict=True)
        anonymous = [(NOBODY, *Guess())] * len(self._repeats[kind.name])
        ballots = zip(*(self._ballots(o) or anonymous for o in observations), strict=True)
        each = zip(self._repeats[kind.name], parts, noises, ballots, strict=True)
        for i, (repeats, part, stds, ballot) in enumerate(each):
            noise = np.full_like(readings := np.array(part, dtype=float), np.nan)
            for row, std in enumerate(stds):
                if std is not None:
                    noise[row] = std
            repeats.extend(results, points, readings, noise, list(ballot))
            if i == self._setup.value_fields.get(kind.name):
                self._values[results] = readings[:, 0]
        self._informative += len(results) * bool(anonymous)

    def _ballots(self, observation: Observation) -> list[tuple[float, ...]]:
        """For each field, the voter's number and the answer's `Guess`. Empty if nobody is named."""
        if observation.voter is None:
            return []
        kind = self._setup.task.kinds[observation.feedback]
        guesses = kind.guesses(observation.result, observation.shown)
        return [(self._numbers[observation.voter], *guess) for guess in guesses]

    def _exact(self, fields: list[FieldData]) -> bool | None:
        told = [f.rows.noise for f in fields if f.has_units]
        if any(noise is not None and noise.any() for noise in told):
            return False
        if told and all(noise is not None for noise in told):
            return True
        repeated = [r for own in self._repeats.values() for r in own if np.any(r.repeated)]
        return not any(np.any(r.squares) for r in repeated) if repeated else None

    def _fields(self) -> Iterator[FieldData]:
        for name, model in self._setup.observation_models.items():
            own = self._repeats[name]
            shared = None
            for i, repeats in enumerate(own):
                if not len(repeats):
                    continue
                if shared is None or repeats.results != own[i - 1].results:
                    shared = model.operators(self._setup.tensor(repeats.points))
                rows, size, _ = shared[i]
                count, mean, scatter, noise = self._setup.tensor(repeats.moments)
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
