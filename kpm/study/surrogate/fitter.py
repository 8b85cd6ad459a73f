"""From a study's results to its fit."""

from __future__ import annotations

from collections.abc import Sequence

from kpm.models.fitting import refit
from kpm.models.gp import FunctionalGP, sites_of, start_from
from kpm.models.priors import temper
from kpm.study.records import Observation
from kpm.study.surrogate import state as states
from kpm.study.surrogate.dataset import Collector, Dataset
from kpm.study.surrogate.fit import TOLERANCE, Fit
from kpm.study.surrogate.scaling import LEVEL, Scaling
from kpm.study.surrogate.spec import ModelSpec
from kpm.study.surrogate.state import State

GROWTH = 1.2
"""Hyperparameters are refitted when the results have grown by this factor."""

MANY = 50
"""A first fit to this many votes or more, as after an import, starts from a tempered kernel."""


class Fitter:
    """Fits for one definition and one epoch. Each depends on the results and the state alone."""

    def __init__(self, spec: ModelSpec, epoch: int) -> None:
        self.spec, self.epoch, self._collector = spec, epoch, Collector(spec)
        self._blank = states.blank(epoch, spec.prior.values())
        self._last: tuple[State, Fit] | None = None

    def fit(self, done: Sequence[Observation], stored: State | None) -> Fit:
        """The model of all results `done`, which extend those of the last call."""
        state = states.usable(stored, self._blank)
        if self._last:
            start, fit = self._last
            if len(done) == fit.data.told and state in (start, fit.state):
                return fit
        self._last = state, self._fit(self._collector.collect(done), state)
        return self._last[1]

    def _fit(self, data: Dataset, state: State) -> Fit:
        spec, definition, count = self.spec, self.spec.definition, data.informative
        numeric = [each.rows for each in data.fields if each.has_units]
        fresh = Scaling.of(numeric) if definition.fit else Scaling(0.0, 1.0)
        scaling, fitted = Scaling(*state["scaling"]), state["fitted"]
        due = count >= GROWTH * fitted or not scaling.suits(fresh)
        scaling = fresh if due else scaling
        scale = scaling.divisor * (1 if definition.maximize else -1)
        if not due and self._last and state["parameters"] == self._last[1].state["parameters"]:
            own = self._last[1].hyperparameters
        else:
            own = spec.prior.copy(state["parameters"])
        readings = [each.readings(own, scaling.centre, scale) for each in data.fields]
        model = FunctionalGP(readings, own.kernel, own.mean, spec.objective)
        start_from(model, states.unpack(state["sites"], readings), TOLERANCE)
        if due and readings and scaling.scale:
            if spec.vote_prior and not fitted and count >= MANY:
                temper(own.kernel)
            refit(model, 5 if count < 2 * fitted or count < 4 else 30)
            fitted = count
        learned = {"sites": states.pack(sites_of(model)), "parameters": own.values()}
        state = {**state, "fitted": fitted, "scaling": [*scaling], **learned}
        levelled = any((rows.level.abs() > LEVEL).any() for rows in numeric)
        relative = not (levelled if data.fields else spec.observes_level)
        offset, unit = scaling.centre * spec.total, scale * spec.objective.weight
        return Fit(spec, data, own, model, scaling, offset, unit, relative, state)
