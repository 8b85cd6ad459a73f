"""From a study's results to its beam. The beam depends on the results alone."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from kpm.feedback.records import Observation
from kpm.feedback.task import Task
from kpm.space.clock import tick
from kpm.space.parameters import Array
from kpm.surrogates.beam import dynamics
from kpm.surrogates.beam.beam import WHOLE, Beam, Scales
from kpm.surrogates.beam.mixture import Mixture
from kpm.surrogates.beam.rig import Rig
from kpm.surrogates.beam.spots import NoSpot, Spot
from kpm.surrogates.fit import State

SEARCH, GLOWS = 6, 2
"""After so many images for each screen, a search for the whole spot is given up. Light at the edge
of more than the second is a landscape, and not a beam just out of view."""

RECENT, LOST = 8, 4
"""If so many of the latest results, or half of all, fit no single beam, the model is given up."""


class Reading(NamedTuple):
    """One result: what a screen showed, or a value with its told noise."""

    id: int
    kind: str
    unit_x: Array
    time: float | None
    seen: Spot | NoSpot | float
    noise: float | None = None


class Tracker:
    """Takes in results one by one, and starts again when they change the beam's scales."""

    def __init__(self, task: Task, rig: Rig) -> None:
        self._task, self._rig, self._told = task, rig, 0
        self._sign = 1 if task.maximize else -1
        self._readings: list[Reading] = []
        self._last: tuple[str, Beam] | None = None

    def track(self, done: Sequence[Observation], state: State) -> tuple[Beam | None, State]:
        """The beam, or None if the results fit none, and the state that saves finding it again.

        The results extend those of the last call, and those of the `state`.
        """
        known = state["spots"] if state else {}
        self._readings += filter(None, (self._reading(each, known) for each in done[self._told :]))
        self._readings.sort(key=lambda reading: reading.time or 0)
        self._told, scales = len(done), self._scales()
        images = {each.id: each.seen for each in self._readings if each.kind in self._rig.views}
        kept, seen = {"spots": {str(i): _listed(s) for i, s in images.items()}}, [*images.values()]
        odd = max(seen.count(NoSpot.OTHER), seen.count(NoSpot.GLOW) - GLOWS)
        searched = not scales.found and len(seen) >= SEARCH * len(self._rig.views)
        if searched or odd > sum(isinstance(each, Spot) for each in seen):
            return None, kept
        try:
            beam = self._after(self._resumed(scales, state), self._readings)
        except np.linalg.LinAlgError:  # no reading may stop a study
            return None, kept
        self._last = (key := self._key(scales, len(wild := beam.unexplained))), beam
        lost = max(sum(wild[-RECENT:]), 2 * sum(wild) - len(wild)) >= LOST
        more = {"key": key, "belief": beam.belief.packed(), "unexplained": [*map(int, wild)]}
        return None if lost else beam, kept | more

    def _reading(self, record: Observation, known: dict[str, Any]) -> Reading | None:
        kind, space = self._task.kinds[record.feedback], self._task.space
        if not kind.fields:
            return None
        unit_x, time = space.encode(record.points)[0], record.params.get(space.clock or "")
        if (listed := known.get(str(record.id))) is not None:
            return Reading(record.id, kind.name, unit_x, time, _spot(listed))
        if view := self._rig.views.get(kind.name):
            spot = view.camera.spot(self._sign * np.array(record.result, dtype=float).ravel())
            return Reading(record.id, kind.name, unit_x, time, spot)
        (value,), (noise,) = kind.readings(record.result), kind.noise_of(record.noise)
        std = None if noise is None else noise.item()
        return Reading(record.id, kind.name, unit_x, time, self._sign * value.item(), std)

    def _scales(self) -> Scales:
        """A screen's model is its first spot that is bright and whole, or else its brightest. The
        meter's highest reading may be a slip."""
        models, readings = {}, self._readings
        for name in self._rig.views:
            spots = [(r.seen, r.unit_x) for r in readings if r.kind == name]
            if own := [(spot, x) for spot, x in spots if isinstance(spot, Spot)]:
                top = max(own, key=lambda each: each[0].light)
                good = ((s, x) for s, x in own if s.seen >= WHOLE and s.light >= top[0].light / 2)
                models[name] = next(good, top)
        values = sorted(each.seen for each in readings if isinstance(each.seen, float))
        most = max(values[:-1] if len(values) > 2 else values, default=0)
        meter = float(2 ** np.round(np.log2(most))) if most > 0 else 0.0
        return Scales(self._rig, models, meter, tick([each.time or 0 for each in readings]))

    def _key(self, scales: Scales, count: int) -> str:
        """All that the beam after so many readings depends on."""
        ids = [each.id for each in self._readings[:count]]
        return repr([scales.units.tolist(), scales.shape.tolist(), scales.tick, ids])

    def _resumed(self, scales: Scales, state: State) -> Beam:
        """The beam of the last call or of the `state` if it still holds, and else the prior."""
        if self._last and self._last[0] == self._key(scales, len(self._last[1].unexplained)):
            return self._last[1]
        prior = Beam(self._rig, scales, dynamics.prior(self._rig, scales.shape))
        wild = tuple(map(bool, (state or {}).get("unexplained", ())))
        if not wild or state["key"] != self._key(scales, len(wild)):
            return prior
        taken, belief = self._readings[: len(wild)], Mixture.unpacked(state["belief"])
        earlier = cache(lambda: self._after(prior, taken))
        return Beam(self._rig, scales, belief, taken[-1].time, wild, (), earlier)

    @staticmethod
    def _after(beam: Beam, readings: list[Reading]) -> Beam:
        """With those of the readings that it has not taken in yet."""
        for each in readings[len(beam.unexplained) :]:
            beam = beam.moved_to(each.time)
            if isinstance(each.seen, Spot):
                beam = beam.after_spot(each.kind, each.unit_x, each.seen)
            elif isinstance(each.seen, NoSpot):
                beam = beam.after_blank(each.kind, each.unit_x)
            elif beam.scales.found:
                beam = beam.after_value(each.unit_x, each.seen, each.noise)
            else:
                beam = replace(beam, unexplained=(*beam.unexplained, False))
        return beam


def _listed(seen: Any) -> Any:
    return seen.name if isinstance(seen, NoSpot) else [np.asarray(each).tolist() for each in seen]


def _spot(listed: Any) -> Spot | NoSpot:
    if isinstance(listed, str):
        return NoSpot[listed]
    centre, error, shape, *numbers = listed
    return Spot(np.array(centre), np.array(error), np.array(shape), *numbers)
