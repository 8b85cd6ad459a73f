"""From a study's results to its beam. The beam depends on the results alone."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag

from kpm.feedback.records import Observation
from kpm.feedback.task import Task
from kpm.space.clock import tick
from kpm.space.parameters import Array
from kpm.surrogates.beam import dynamics
from kpm.surrogates.beam.beam import Beam, Scales
from kpm.surrogates.beam.rig import Rig
from kpm.surrogates.beam.spots import SHAPE_ERROR, NoSpot, Spot

WHOLE = 0.8
"""A spot with this share of its light in view tells the beam's size."""

DIM = 0.25
"""One below this share of a screen's brightest is a side lobe or a tail, and not the beam."""

SEARCH = 6
"""After so many images for each screen, a search for the whole spot is given up."""

GLOWS = 2
"""Light at the edge of more images than this is a landscape, and not a beam just out of view."""

GUESSED_WIDTH = 0.1
"""Until a spot is seen, its width is taken as this share of the view."""

UNLIKE, ON_TARGET = 5.0, 0.6
"""A meter has units of its own if it is this factor from the images' height, wherever they expect
this share of the peak."""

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
        self._beams: dict[str, tuple[Beam | None, list[int]]] = {}

    def track(self, done: Sequence[Observation]) -> Beam | None:
        """All results `done`, which extend those of the last call. None if they fit no beam."""
        self._readings += filter(None, map(self._reading, done[self._told :]))
        self._readings.sort(key=lambda reading: reading.time or 0)
        self._told = len(done)
        images = [each.seen for each in self._readings if each.kind in self._rig.views]
        spots = sum(isinstance(each, Spot) for each in images)
        odd = max(images.count(NoSpot.OTHER), images.count(NoSpot.GLOW) - GLOWS)
        models = {name: self._model_spot(name) for name in self._rig.views}
        found = any(spot.seen >= WHOLE for spot in models.values() if spot)
        if odd > spots or (not found and len(images) >= SEARCH * len(models)):
            return None
        try:
            beam = self._followed(models, found)
        except np.linalg.LinAlgError:  # no reading may stop a study
            return None
        recent = beam.unexplained[-RECENT:]
        lost = max(sum(recent), 2 * sum(beam.unexplained) - len(beam.unexplained)) >= LOST
        return None if lost else beam

    def _reading(self, record: Observation) -> Reading | None:
        kind, space = self._task.kinds[record.feedback], self._task.space
        if not kind.fields:
            return None
        unit_x, time = space.encode(record.points)[0], record.params.get(space.clock or "")
        if view := self._rig.views.get(kind.name):
            spot = view.camera.spot(self._sign * np.array(record.result, dtype=float).ravel())
            return Reading(record.id, kind.name, unit_x, time, spot)
        (value,), (noise,) = kind.readings(record.result), kind.noise_of(record.noise)
        std = None if noise is None else noise.item()
        return Reading(record.id, kind.name, unit_x, time, value.item(), std)

    def _followed(self, models: dict[str, Spot | None], found: bool) -> Beam:
        scales = self._scales(models)
        if found and (height := self._meter_height(scales, models)):
            scales = scales._replace(height=height, floor=0.0)
        return self._replayed("all", self._readings, scales, models, found)

    def _meter_height(self, scales: Scales, models: dict[str, Spot | None]) -> float | None:
        """What the meter reads at the peak, if its units are not those of the images.

        That shows where two images agree that the beam is on target, and the meter has read
        something steady that is nothing like their height.
        """
        meters = [each for each in self._readings if isinstance(each.seen, float)]
        images = [each for each in self._readings if not isinstance(each.seen, float)]
        values = self._sign * np.array([each.seen for each in meters])
        alike = (values - self._sign * scales.floor) / abs(scales.height)
        if not meters or len(images) < 2 or ((alike > 1 / UNLIKE) & (alike < UNLIKE)).any():
            return None
        beam, rng = self._replayed("images", images, scales, models, True), np.random.default_rng(0)
        shares = np.array([
            beam.shares(beam.at(each.time).draw(64, rng)[0], each.unit_x[None]).mean()
            for each in meters[:RECENT]
        ])  # fmt: skip
        peaks = (values[:RECENT] / shares.clip(ON_TARGET))[shares > ON_TARGET]
        if not len(peaks) or not peaks.max() < 2 * peaks.min():
            return None
        return self._sign * float(max(np.median(peaks), 2 ** np.floor(np.log2(values.max()))))

    def _replayed(
        self,
        key: str,
        readings: list[Reading],
        scales: Scales,
        models: dict[str, Spot | None],
        found: bool,
    ) -> Beam:
        """The beam after these readings. It goes on from the last with this `key`, if it can."""
        beam, taken = self._beams.pop(key, (None, []))
        if (
            beam is None
            or beam.found != found
            or not all(np.all(new == old) for new, old in zip(scales, beam.scales, strict=True))
            or taken != [each.id for each in readings[: len(taken)]]
        ):
            beam, taken = (
                Beam(self._rig, scales, dynamics.prior(self._rig, scales.shape), found),
                [],
            )
        for each in readings[len(taken) :]:
            beam, model = beam.moved_to(each.time), models.get(each.kind)
            if isinstance(each.seen, float):
                beam = beam.after_value(each.unit_x, each.seen, each.noise) if found else beam
            elif isinstance(each.seen, Spot) and model and _light(each.seen) > DIM * _light(model):
                beam = beam.after_spot(each.kind, each.unit_x, each.seen)
            else:
                beam = beam.after_blank(each.kind, each.unit_x)
        self._beams[key] = beam, [each.id for each in readings]
        return beam

    def _model_spot(self, name: str) -> Spot | None:
        """The first of a screen's spots that is bright and whole, or else the brightest."""
        seen = [each.seen for each in self._readings if each.kind == name]
        spots = [each for each in seen if isinstance(each, Spot)]
        if not spots:
            return None
        brightest = max(spots, key=_light)
        good = (s for s in spots if s.seen >= WHOLE and _light(s) >= _light(brightest) / 2)
        return next(good, brightest)

    def _scales(self, models: dict[str, Spot | None]) -> Scales:
        shapes = [
            spot.shape if spot else np.diag(GUESSED_WIDTH * (v.camera.high - v.camera.low)) ** 2
            for spot, v in zip(models.values(), self._rig.views.values(), strict=True)
        ]
        errors = [
            spot.error if spot and spot.seen >= WHOLE else SHAPE_ERROR**2 * shape
            for spot, shape in zip(models.values(), shapes, strict=True)
        ]
        top = max(filter(None, models.values()), key=_light, default=None)
        height, floor = (top.height, top.floor) if top else (1.0, 0.0)
        usual = tick([each.time or 0 for each in self._readings])
        return Scales(
            block_diag(*shapes),
            block_diag(*errors),
            self._sign * float(height),
            self._sign * float(floor),
            usual,
        )


def _light(spot: Spot) -> float:
    """Its height, without what is extrapolated beyond the view."""
    return spot.height * min(2 * spot.seen, 1)
