"""A beam as a study's fit: its answers, and the game of one round, from draws of the beam."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property

import numpy as np
from scipy.special import softmax

from kpm.acquisition.belief import Belief
from kpm.acquisition.information import MOST_EXPLAINED, Directions
from kpm.feedback.schema import ResultSchema
from kpm.space.parameters import Array
from kpm.surrogates.beam import form
from kpm.surrogates.beam.beam import Beam
from kpm.surrogates.dataset import Dataset
from kpm.surrogates.fit import Member, Occasion, Sets
from kpm.surrogates.sampled import SampledGame

TINY = np.finfo(float).tiny

DRAWS, FEW = 512, 48
"""Draws of the beam behind the gaps and the meter's gains, and behind an image's."""

STRIDES = 0.05, 3.0
"""Contenders lie from the least to the most of these many widths from the incumbent."""

LEVELS = 12
"""A meter's reading is foreseen as one of so many, each of which still has dozens of draws."""

OUTSIDE = 0.1
"""A peak this far beyond the unit cube is e times less likely: the bounds were set to hold it."""

SEARCHES, POOL = (1.0, 0.1, 0.02), 96
"""Each draw's best spare setting is sought among so many, at these distances from the last found."""

REACHES = 0.02, 0.4
"""Contenders move the spare knobs by from the least to the most of these shares of their range."""

CLIMBS = 8
"""Steps of mean shift, which take a setting to the top of the expected objective."""


class Draws(Member):
    """Draws of a `beam` on one occasion, once the pending images have come in.

    Its unit is the beam's height.
    """

    def __init__(
        self, beam: Beam, data: Dataset, occasion: Occasion, rng: np.random.Generator
    ) -> None:
        self.beam, self.data, self.context, self.rng = beam, data, occasion.context, rng
        rig = beam.rig
        self.mixture = beam.likely(beam.at(occasion.context.get(rig.clock or "")))
        for name, view in rig.views.items():
            for (x,) in occasion.pending.get(name, ()):
                rows = rig.rows(x)[view.part]
                self.mixture = self.mixture.given(rows, None, beam.spot_error(name))
        self.draws, self.components = self.mixture.draw(DRAWS, rng)
        self.turns = rig.turns(self.draws, beam.sizes.root)
        self.peaks = self._peaks()
        self.weight = softmax(_inside(self.peaks))
        images = sum(each.feedback in rig.views for each in data.results)
        unchecked = beam.scaled and images <= len(rig.views)  # the meter cannot confirm the offsets
        self.unit, self.untested = beam.level[1], bool(unchecked) or not beam.scales.found

    def centred(self, x: Array) -> Array:
        """`draws x n x d`: `n` or `draws x n` settings, steered so as to centre each draw's spots."""
        return x + self.beam.rig.spots(self.draws, x) @ self.turns

    def _peaks(self) -> Array:
        """The best setting of each draw, whose steering may lie outside the unit cube."""
        rig, every = self.beam.rig, np.arange(DRAWS)
        peaks = self.centred(np.where(rig.free, 0.5, 0.0)[None])[:, 0]
        weights, best = self.draws[:, rig.height : rig.form.stop], np.full(DRAWS, -np.inf)
        for reach in SEARCHES if len(rig.spare) else ():
            x = np.tile(np.where(rig.free, 0.5, 0.0), (POOL, 1))
            moves = reach * self.rng.uniform(-0.6, 0.6, (POOL, len(rig.spare)))
            x[:, rig.spare] = (peaks[self.rng.choice(DRAWS, POOL)][:, rig.spare] + moves).clip(0, 1)
            centred = self.centred(x)
            scores = weights @ rig.features(x).T + _inside(centred)
            top, at = scores.max(1), scores.argmax(1)
            peaks, best = np.where((top > best)[:, None], centred[every, at], peaks), best.clip(top)
        return peaks

    def draw(self, rng: np.random.Generator, occasion: Occasion) -> Draws:
        return Draws(self.beam, self.data, occasion, rng)

    def posterior(self, x: Array) -> tuple[Array, Array]:
        values = self._values(x.reshape(-1, x.shape[-1])).reshape(-1, *x.shape[:2])
        away = values - (mean := values.mean(0))
        return mean, np.einsum("snp,snq->npq", away, away) / len(away)

    def sample(self, x: Array, count: int, rng: np.random.Generator) -> Array:
        return np.resize(self._values(x), (count, len(x)))

    def _values(self, x: Array) -> Array:
        return self.data.setup.sign * self.beam.values(x, self.data.setup.space)

    def rewards(self, x: Array) -> Array:
        """`draws x n`, at `n x d` points."""
        return np.multiply(*self.beam.light(self.draws, x))

    def mean(self, x: Array) -> Array:
        return self.weight @ self.rewards(x)

    def leads(self, x: Array) -> tuple[Array, Array]:
        """A meter tells most on the flanks, where no gain is expected, so all count alike."""
        return np.zeros(len(x)), np.ones(len(x))

    def some(self, count: int) -> np.ndarray:
        return self.rng.choice(DRAWS, count, p=self.weight)

    def proposals(self, rng: np.random.Generator) -> Array:
        """The top of the expected objective, steps about it, and the peaks of some draws."""
        rig, peaks = self.beam.rig, self.peaks[self.some(FEW)].clip(0, 1)
        steered = np.tensordot(self.weight, self.centred(peaks), 1).clip(0, 1)
        starts = np.vstack([peaks, steered]) if len(rig.spare) else peaks
        top = starts[self.mean(starts).argmax()]
        centred = self.centred(top[None])[:, 0]
        for _ in range(CLIMBS):
            pull = self.weight * (self.rewards(top[None])[:, 0] + np.finfo(float).eps)
            top = pull @ centred / pull.sum()
        spots = _steps(STRIDES, rig.size, rng) @ np.linalg.inv(self.beam.sizes.root)
        near = top + (spots[:, None] @ self.turns[self.some(FEW)])[:, 0]
        if not len(rig.spare):
            return np.vstack([top, near, peaks[: FEW // 3]])
        aside = np.tile(top, (FEW, 1))
        aside[:, rig.spare] = (top[rig.spare] + _steps(REACHES, len(rig.spare), rng)).clip(0, 1)
        aside = np.tensordot(pull / pull.sum(), self.centred(aside), 1)
        return np.vstack([top, near[: FEW // 2], aside[: FEW // 2], steered[: FEW // 3]])

    @cached_property
    def tops(self) -> Array:
        """For each draw, what it earns at the allowed setting that is nearest its peak."""
        known = self.data.setup.task.known
        x = known.repair(self.peaks, self.context)
        return self.rewards(x[:, None])[:, 0] * known.allowed(x, self.context)

    def belief(self, contenders: Array, sets: Sets) -> Belief:
        return _Game(self, contenders, sets)

    def notes(self, point: Array) -> Iterator[str]:
        rewards = self.rewards(point[None])[:, 0]
        return self.beam.notes(1 - self.weight @ rewards / max(self.weight @ self.tops, TINY))


def _inside(x: Array) -> Array:
    """The logarithm of the weight of peaks at `... x d` settings."""
    return -np.sqrt(np.square(x - x.clip(0, 1)).sum(-1)) / OUTSIDE


def _steps(lengths: tuple[float, float], size: int, rng: np.random.Generator) -> Array:
    """`FEW x size`, at random, whose lengths are spread from the first to the second."""
    return np.geomspace(*lengths, FEW)[rng.permutation(FEW), None] * rng.normal(0, size**-0.5, (FEW, size))


class _Game(SampledGame):
    """A reading is valued by the logarithm of the factor by which it shrinks the doubt about the
    beam's peak. The steering and the spare knobs each count by their share of the regret."""

    def __init__(self, model: Draws, contenders: Array, sets: Sets) -> None:
        self._model, self._light = model, model.beam.light(model.draws, contenders)
        (floor, unit), setup = model.beam.level, model.data.setup
        stopped = (setup.sign * (setup.task.downtime or 0.0) - floor) / unit
        values, peak = np.multiply(*self._light), self._light[0][:, 0]
        super().__init__(model.data, contenders, sets, values, model.tops, model.weight, stopped)
        losses = model.weight @ np.c_[peak - values[:, 0], (model.tops - peak).clip(0)] + TINY
        self._steering = losses[0] / losses.sum() if len(model.beam.rig.spare) else 1.0

    def gain(self, kind: ResultSchema, at: np.ndarray, directions: Directions | None) -> Array:
        beam = self._model.beam
        if kind.name in beam.rig.views:
            return self._image_gain(kind.name, self.x[at])
        if not kind.fields or not beam.scales.found:
            return np.zeros(len(at))
        told = None if kind.noise[0] is None else kind.noise[0].item() / self._model.unit
        return self._meter_gain(told, at)

    def _image_gain(self, name: str, unit_x: Array) -> Array:
        """For each draw that is in view, by the Kalman update of the spots at its peak, and of how
        much higher they are there than at the incumbent."""
        model = self._model
        beam, rig, some = model.beam, model.beam.rig, model.some(FEW)
        rows, peaks = rig.rows(unit_x)[:, rig.views[name].part], model.peaks[some]
        shown = beam.visibility(name, (rows @ model.draws[some].T).swapaxes(1, 2))
        target = beam.sizes.root.T @ rig.rows(peaks, aimed=True)
        gain = self._steering * self._shrinks(rows, beam.spot_error(name), target, some)
        if len(rig.spare):
            lead = beam.form_rows(peaks)[:, -1:] - beam.form_rows(self.x[0])[-1]
            rows, error = beam.form_rows(unit_x, name)[:, -1:], form.error(0)
            gain += (1 - self._steering) * self._shrinks(rows, error, lead, some)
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
        """How far the reading's level explains which way the spots are off at the incumbent, and
        where the spare knobs are best.

        That is what a Gaussian keeps of it. Errors past a width count alike, as all output is lost.
        """
        model = self._model
        beam, rig, weight = model.beam, model.beam.rig, model.weight
        errors = rig.spots(model.draws, self.x[:1])[:, 0] @ beam.sizes.root
        errors = errors / np.sqrt(1 + np.square(errors).sum(1, keepdims=True))
        errors = np.c_[errors, model.peaks[:, rig.spare]]
        errors = weight[:, None] * (centred := errors - weight @ errors)
        peak, share = (each[:, at].T for each in self._light)
        readings = peak * share
        std = np.sqrt(beam.variance(share, peak, model.draws[:, rig.noise], noise))
        quantiles = (np.arange(LEVELS) + 0.5) / LEVELS
        noisy = readings + std * model.rng.standard_normal(DRAWS)
        levels = np.quantile(noisy, quantiles, axis=1).T[..., None]
        chance = softmax(-(((levels - readings[:, None]) / std[:, None]) ** 2) / 2, axis=1)
        mass = np.maximum(chance @ weight, TINY)[..., None]
        variance = np.maximum((errors * centred).sum(0), TINY)
        explained = (chance @ errors) ** 2 - chance**2 @ errors**2  # no draw explains itself
        gains = -np.log1p(-((explained / mass).sum(1) / variance).clip(0, MOST_EXPLAINED))
        return gains @ np.repeat([self._steering, 1 - self._steering], [rig.size, len(rig.spare)])
