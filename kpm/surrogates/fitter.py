"""From a study's results to its fit."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from kpm.feedback.records import Observation
from kpm.surrogates.beam.tracker import Tracker
from kpm.surrogates.collector import Collector
from kpm.surrogates.ensemble import recipes
from kpm.surrogates.ensemble.update import Update
from kpm.surrogates.fit import Fit
from kpm.surrogates.sides.limits import LimitFitter
from kpm.surrogates.sides.trend import trend
from kpm.surrogates.spec import ModelSpec
from kpm.surrogates.state import MemberState, State


class Fitter:
    """Fits for one definition and one epoch. Each depends on the results and the state alone."""

    def __init__(self, spec: ModelSpec, epoch: int) -> None:
        self.spec, self.epoch, self._collector = spec, epoch, Collector(spec)
        self._tracker = spec.rig and Tracker(spec.definition, spec.rig)
        spec.trend = trend(spec)
        self._limits = LimitFitter(spec) if spec.definition.measured else None
        self._last: tuple[State | None, Fit] | None = None

    def fit(self, done: Sequence[Observation], stored: dict[str, Any] | None) -> Fit:
        """The model of all results `done`, which extend those of the last call."""
        state, last = State.restore(stored, self.epoch), None
        if self._last:
            start, last = self._last
            if len(done) == last.data.told and state in (start, last.state):
                return last
        data = self._collector.collect(done)
        if state and recipes.LOCAL in state.members.keys() - recipes.names(self.spec, data):
            state = None  # a second voter has come
        if self._tracker and (beam := self._tracker.track(done)):
            idle = State(self.epoch, {recipes.PLAIN: MemberState()}, answer=recipes.PLAIN)
            fit = Fit(self.spec, data, idle, {}, beam)
        elif state is not None and state.told == data.told:
            fit = Fit(self.spec, data, state, {})
        else:
            fit = Update(self.spec, data, state or State(self.epoch, {}), last).run()
        if self._limits is not None:
            fit.limits = self._limits.fit(done, state.limits if state else {})
            fit.state = fit.state._replace(
                limits={n: m.state for n, m in fit.limits.members.items()}
            )
        self._last = state, fit
        return fit
