"""The game of one round, from draws of the beam."""

from __future__ import annotations

import numpy as np
from scipy.special import softmax

from kpm.acquisition.information import MOST_EXPLAINED, Directions
from kpm.feedback.schema import ResultSchema
from kpm.space.parameters import Array
from kpm.surrogates.beam import form
from kpm.surrogates.beam.beam import Beam
from kpm.surrogates.beam.mixture import TINY
from kpm.surrogates.dataset import Dataset
from kpm.surrogates.fit import Occasion, Sets
from kpm.surrogates.sampled import SampledGame

DRAWS, FEW, LEVELS = 512, 48, 12
"""Draws behind the gaps, those behind an image's gain, and the levels foreseen for a meter."""

STRIDES, CLIMBS = (0.05, 3.0), 8
"""Contenders lie so many widths from the incumbent, which takes so many steps of mean shift."""

OUTSIDE = 0.1
"""A peak this far beyond the unit cube is e times less likely: the bounds were set to hold it."""


class Draws:
    """Draws of a `beam` on one occasion, once the pending images have come in.

    Attributes:
        peaks: The best setting of each, whose steering may lie outside the unit cube.
        tops: What each earns at the allowed setting that is nearest its peak.
    """

    def __init__(
        self, beam: Beam, data: Dataset, occasion: Occasion, rng: np.random.Generator
    ) -> None:
        self.beam, self.data, self.rng, rig = beam, data, rng, beam.rig
        self.mixture = beam.likely(occasion.context.get(rig.clock or ""))
        for name, view in rig.views.items():
            for (x,) in occasion.pending.get(name, ()):
                rows = rig.rows(x)[view.part]
                self.mixture = self.mixture.given(rows, None, beam.spot_error(name))
        self.draws, self.components = self.mixture.draw(DRAWS, rng)
        self._turns = rig.turns(self.draws, beam.scales.root)
        x = np.tile(rig.free / 2, (2 * FEW if len(rig.spare) else 1, 1))
        x[:, rig.spare] = rng.normal(0.5, 1 / 3, (len(x), len(rig.spare))).clip(0, 1)
        at = self._centred(x)
        scores = self.draws[:, rig.heights] @ rig.features(x).T + _inside(at)
        self.peaks = at[np.arange(DRAWS), scores.argmax(1)]
        self.weight, known = softmax(_inside(self.peaks)), data.setup.task.known
        x = known.repair(self.peaks, occasion.context)
        self.tops = self.rewards(x[:, None])[:, 0] * known.allowed(x, occasion.context)

    def _centred(self, x: Array) -> Array:
        """`draws x n x d`: `n x d` settings, steered so as to centre each draw's spots."""
        return x + self.beam.rig.spots(self.draws, x) @ self._turns

    def rewards(self, x: Array) -> Array:
        """`draws x n`, at `n` or `draws x n` settings."""
        return np.multiply(*self.beam.light(self.draws, x))

    def some(self) -> np.ndarray:
        return self.rng.choice(DRAWS, FEW, p=self.weight)

    def proposals(self) -> Array:
        """The top of the expected objective, steps about it, and other settings of spare knobs."""
        rig, rng, peaks = self.beam.rig, self.rng, self.peaks[self.some()].clip(0, 1)
        top = peaks[(self.weight @ self.rewards(peaks)).argmax()]
        centred = self._centred(top[None])[:, 0]
        for _ in range(CLIMBS):
            pull = self.weight * (self.rewards(top[None])[:, 0] + np.finfo(float).eps)
            top = (pull := pull / pull.sum()) @ centred
        strides = STRIDES[0] * (STRIDES[1] / STRIDES[0]) ** rng.random((FEW, 1))
        spots = rng.normal(0, strides / np.sqrt(rig.size), (FEW, rig.size))
        moves = (spots @ np.linalg.inv(self.beam.scales.root))[:, None] @ self._turns[self.some()]
        if not len(rig.spare):
            return np.vstack([top, top + moves[:, 0]])
        aside = np.vstack([(top + strides / 2 * (peaks - top))[: FEW // 2], peaks[-FEW // 3 :]])
        aside = np.tensordot(pull, self._centred(aside.clip(0, 1)), 1)
        return np.vstack([top, top + moves[: FEW // 2, 0], aside])


def _inside(x: Array) -> Array:
    """The logarithm of the weight of peaks at `... x d` settings."""
    return -np.linalg.norm(x - x.clip(0, 1), axis=-1) / OUTSIDE


class Game(SampledGame):
    """A reading is valued by the logarithm of the factor by which it shrinks the doubt about the
    beam's peak. The steering and the spare knobs each count by their share of the regret."""

    def __init__(
        self, model: Draws, contenders: Array, sets: Sets, untested: bool, stopped: float
    ) -> None:
        self._untested = untested  # only an image tests the beam
        self._model, self._light = model, model.beam.light(model.draws, contenders)
        beam = model.beam
        self._unit = beam.scales.units[beam.scaled]
        values, peak = np.multiply(*self._light), self._light[0][:, 0]
        super().__init__(model.data, contenders, sets, values, model.tops, model.weight, stopped)
        losses = model.weight @ np.c_[peak - values[:, 0], (model.tops - peak).clip(0)] + TINY
        self._steering = losses[0] / losses.sum() if len(beam.rig.spare) else 1.0

    def gain(self, kind: ResultSchema, at: np.ndarray, directions: Directions | None) -> Array:
        beam = self._model.beam
        if kind.name in beam.rig.views:
            return self._image_gain(kind.name, self.x[at])
        if not kind.fields or not beam.scales.found:
            return np.zeros(len(at))
        told = None if kind.noise[0] is None else kind.noise[0].item() / self._unit
        return self._meter_gain(told, at) * (not self._untested)

    def _image_gain(self, name: str, unit_x: Array) -> Array:
        """For each draw that is in view, by the Kalman update of the spots at its peak, and of how
        much higher they are there than at the incumbent."""
        model = self._model
        beam, rig, some = model.beam, model.beam.rig, model.some()
        rows, peaks = rig.rows(unit_x)[:, rig.views[name].part], model.peaks[some]
        shown = beam.visibility(name, (rows @ model.draws[some].T).swapaxes(1, 2))
        target = beam.scales.root.T @ rig.rows(peaks, aimed=True)
        gain = self._steering * self._shrinks(rows, beam.spot_error(name), target, some)
        if len(rig.spare):
            lead = beam.form_rows(peaks)[:, -1:] - beam.form_rows(self.x[0])[-1]
            rows = beam.form_rows(unit_x, name)[:, -1:]
            gain += (1 - self._steering) * self._shrinks(rows, form.error(0), lead, some)
        return (shown * gain).mean(1)

    def _shrinks(self, rows: Array, error: Array, target: Array, some: np.ndarray) -> Array:
        """`n x draws`: what reading each of n sets of `rows` gains about some draws' `target`."""
        used, index = np.unique(self._model.components[some], return_inverse=True)
        covariance = self._model.mixture.covariance[used]
        spread = target @ covariance[index]
        before = spread @ target.swapaxes(1, 2) + 1e-12 * np.eye(target.shape[1])
        cross = rows[:, None] @ spread.swapaxes(1, 2)
        total = rows[:, None] @ covariance @ rows[:, None].swapaxes(2, 3) + error
        explained = cross.swapaxes(2, 3) @ np.linalg.inv(total)[:, index] @ cross
        return np.linalg.slogdet(before)[1] - np.linalg.slogdet(before - explained)[1]

    def _meter_gain(self, noise: float | None, at: np.ndarray) -> Array:
        """How far the reading's level explains where the spare knobs are best, and which way the
        spots are off at the incumbent. Errors past a width count alike, as all output is lost."""
        model = self._model
        beam, rig, weight = model.beam, model.beam.rig, model.weight
        errors = rig.spots(model.draws, self.x[:1])[:, 0] @ beam.scales.root
        errors = errors / np.sqrt(1 + np.square(errors).sum(1, keepdims=True))
        errors = np.c_[errors, model.peaks[:, rig.spare]]
        errors = weight[:, None] * (centred := errors - weight @ errors)
        readings, (peak, share) = self.values[:, at].T, (each[:, at].T for each in self._light)
        std = np.sqrt(beam.variance(share, peak, model.draws[:, rig.noise], noise))
        noisy = readings + std * model.rng.standard_normal(DRAWS)
        levels = np.quantile(noisy, (np.arange(LEVELS) + 0.5) / LEVELS, axis=1).T[..., None]
        chance = softmax(-(((levels - readings[:, None]) / std[:, None]) ** 2) / 2, axis=1)
        mass, variance = (chance @ weight + TINY)[..., None], (errors * centred).sum(0) + TINY
        explained = (chance @ errors) ** 2 - chance**2 @ errors**2  # no draw explains itself
        gains = -np.log1p(-((explained / mass).sum(1) / variance).clip(0, MOST_EXPLAINED))
        return gains @ np.repeat([self._steering, 1 - self._steering], [rig.size, len(rig.spare)])
