"""From a study's records to its fit, with the models of its limits and of its prior."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from torch import Tensor

from kpm.feedback.kinds import Value
from kpm.feedback.limit import is_past, values_read
from kpm.feedback.records import Observation, observation
from kpm.functionals import Functionals, layout
from kpm.surrogates.collector import Collector
from kpm.surrogates.dataset import Dataset
from kpm.surrogates.fit import Fit, State, Surrogate
from kpm.surrogates.gaussian import GaussianFit, Learned
from kpm.surrogates.gp import GP
from kpm.surrogates.hyperparameters import pack
from kpm.surrogates.prior import PriorMean
from kpm.surrogates.scaling import Scaling
from kpm.surrogates.setup import Setup
from kpm.surrogates.simulation import ObjectiveSimulation

VERSION = 7
"""Raise it when a model changes. A stored state only saves work, so any other is ignored."""

EFFORT = 2**20
"""A call of a prior counts as so many kernel evaluations, so that a search makes few of them."""


class Fitter:
    """Fits for one setup and one `epoch` of the history.

    Args:
        keeps_outputs: Whether the global models of the limits are needed in every round.
    """

    def __init__(self, setup: Setup, surrogate: Surrogate, epoch: int, keeps_outputs: bool) -> None:
        self.setup, self.surrogate, self.epoch = setup, surrogate, epoch
        self._collector, self._prior = Collector(setup), _prior_mean(setup)
        self._keeps_outputs, self._limits, self._models = keeps_outputs, {}, {}
        for name, limit in setup.task.measured.items():
            kind, more = setup.task.measured_kinds[name].feedback, limit.high is None
            self._limits[name] = Collector(setup.beside(kind, maximize=more))
            # A high reading is never a slip, and what is far from every reading may be either side.
            self._models[name] = GP(outliers=False, anchor=limit.low if more else limit.high)
        self._label = {"version": VERSION, "epoch": epoch, "surrogate": surrogate.describe()}
        self._last: tuple[Any, list[State], Fit] | None = None

    def fit(
        self, done: Sequence[Observation], failed: Sequence[Observation], stored: State
    ) -> tuple[Fit, State]:
        """The fit to these records from the `stored` state, and the state to store next."""
        same = stored and self._label.items() <= stored.items()
        start, read = stored if same else None, [each for each in failed if each.readings]
        if self._last and self._last[0] == (len(done), read) and start in self._last[1]:
            return self._last[2], self._last[1][-1]
        counts = [len(done), len(read)]
        current = start is not None and start["counts"] == counts
        limits = {name: self._limit(name, [*read, *done]) for name in self._limits}
        states = start["outputs"] if start and start["counts"][1] == len(read) else {}
        outputs = _Outputs(self._models, limits, states, learn=not current)
        told, readings = done, None
        if outcomes := self.setup.outcomes:
            told = outcomes.as_objective(done, readings := outcomes.read(done))
        data = self._collector.collect(told)
        data = replace(
            data, limits=limits, outputs=outputs, exceeded=self._exceeded(done),
            prior=self._prior and replace(self._prior, data=data), readings=readings,
        )  # fmt: skip
        make = self.surrogate.restore if current else self.surrogate.fit
        fit = make(data, start and start["model"])
        kept = {name: each.state for name, each in outputs.items()} if self._keeps_outputs else {}
        state = self._label | {"counts": counts, "model": fit.state, "outputs": kept}
        self._last = (len(done), read), [start, state], fit
        return fit, state

    def _limit(self, name: str, records: Sequence[Observation]) -> Dataset:
        results = []
        for record in records:
            if (told := self.setup.task.measured[name].told(record)) is not None:
                each = zip(record.points, told if record.other else [told], strict=True)
                results += [observation(record.id, name, [x], result=r) for x, r in each]
        return self._limits[name].collect(results)

    def _exceeded(self, done: Sequence[Observation]) -> np.ndarray:
        mask = np.zeros(len(done), dtype=bool)
        for limit in self.setup.task.measured.values():
            if limit.low != limit.high:
                mask |= [
                    any(is_past(limit, x) for x in values_read(limit, r)) for r in done
                ] or False
        return mask


class _Outputs(Mapping[str, GaussianFit]):
    """The global model of each limit. They are fitted when one is first needed."""

    def __init__(
        self, models: dict[str, GP], data: dict[str, Dataset], states: dict[str, State], learn: bool
    ) -> None:
        self._models, self._data, self._states, self._learn = models, data, states, learn

    @cached_property
    def _fits(self) -> dict[str, GaussianFit]:
        fits = {}
        for name, model in self._models.items():
            state = self._states.get(name)
            fits[name] = (model.fit if self._learn or not state else model.restore)(
                self._data[name], state
            )
        return fits

    def __getitem__(self, name: str) -> GaussianFit:
        return self._fits[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._models)

    def __len__(self) -> int:
        return len(self._models)


def _prior_mean(setup: Setup) -> PriorMean | None:
    """The task's prior: its function if that can be called, and else a model of its table."""
    task, scaling, points = setup.task, Scaling(), np.zeros((0, setup.space.width))
    if task.prior and task.prior["points"]:
        own = setup.beside(Value(), task.maximize, task.objective)
        rows = enumerate(zip(task.prior["points"], task.prior["values"], strict=True))
        data = Collector(own).collect(
            [observation(i, "value", [p], result=v) for i, (p, v) in rows]
        )
        scaling = Scaling.of([field.rows for field in data.fields])
        points = data.points[np.argsort(-setup.sign * data.values, kind="stable")]
    if task.simulation and task.calls_prior:
        function = ObjectiveSimulation(task.known, task.simulation, points)

        def reads(rows: Functionals) -> Tensor:
            centred = function.reads(rows) - scaling.centre * layout.level(rows)
            return centred * setup.sign / scaling.divisor

        return PriorMean(setup, reads, scaling, points, EFFORT)
    if not len(points):
        return None
    varied = np.ptp(data.points, axis=0) > 0  # it is constant along a clock or a later parameter
    start = Learned(metric=None if varied.all() else pack(np.diag(varied)))
    fit = GP(warp=False, outliers=False).fit(data, start._asdict())
    return PriorMean(setup, fit.process.mean, fit.scaling, points)
