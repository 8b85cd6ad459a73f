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
from kpm.surrogates.beam.beam import Beam
from kpm.surrogates.dataset import Dataset
from kpm.surrogates.fit import Member, Occasion, Sets
from kpm.surrogates.sampled import SampledGame

DRAWS, FEW = 512, 48
"""Draws of the beam behind the gaps and the meter's gains, and behind an image's."""

STRIDES = 0.05, 3.0
"""Contenders lie from the least to the most of these many widths from the incumbent."""

LEVELS = 12
"""A meter's reading is foreseen as one of so many, each of which still has dozens of draws."""

OUTSIDE = 0.1
"""A peak this far beyond the unit cube is e times less likely: the bounds were set to hold it."""

CLIMBS = 8
"""Steps of mean shift, which take a setting to the top of the expected objective."""


class Draws(Member):
    """Draws of a `beam` on one occasion, once the pending images have come in.

    Its unit is the beam's height.
    """

    def __init__(
        self, beam: Beam, data: Dataset, occasion: Occasion, rng: np.random.Generator
    ) -> None:
        self.beam, self.data, self.context, self.rng, rig = (
            beam,
            data,
            occasion.context,
            rng,
            beam.rig,
        )
        self.mixture = beam.at(occasion.context.get(rig.clock or ""))
        for name, view in rig.views.items():
            for (x,) in occasion.pending.get(name, ()):
                self.mixture = self.mixture.given(
                    rig.rows(x)[view.part], None, beam.spot_error(name)
                )
        self.draws, self.components = self.mixture.draw(DRAWS, rng)
        self.peaks, self.heights = beam.peaks(self.draws), self.draws[:, rig.height].clip(0)
        self.weight = softmax(-np.linalg.norm(self.peaks - self.peaks.clip(0, 1), axis=1) / OUTSIDE)
        self.unit, self.untested = abs(beam.scales.height), not beam.found

    def draw(self, rng: np.random.Generator, occasion: Occasion) -> Draws:
        return Draws(self.beam, self.data, occasion, rng)

    def posterior(self, x: Array) -> tuple[Array, Array]:
        values = self.beam.values(x.reshape(-1, x.shape[-1]), self.data.setup.space)
        values = values.reshape(-1, *x.shape[:2])
        away = values - (mean := values.mean(0))
        return mean, np.einsum("snp,snq->npq", away, away) / len(away)

    def sample(self, x: Array, count: int, rng: np.random.Generator) -> Array:
        return np.resize(self.beam.values(x, self.data.setup.space), (count, len(x)))

    def rewards(self, x: Array) -> Array:
        """`draws x n`, at `n x d` points."""
        return self.heights[:, None] * self.beam.shares(self.draws, x)

    def mean(self, x: Array) -> Array:
        return self.weight @ self.rewards(x)

    def leads(self, x: Array) -> tuple[Array, Array]:
        """A meter tells most on the flanks, where no gain is expected, so all count alike."""
        return np.zeros(len(x)), np.ones(len(x))

    def some(self, count: int) -> np.ndarray:
        return self.rng.choice(DRAWS, count, p=self.weight)

    def proposals(self, rng: np.random.Generator) -> Array:
        """The top of the expected objective, steps about it, and the peaks of some draws."""
        beam, rig = self.beam, self.beam.rig
        peaks = self.peaks[self.some(FEW)].clip(0, 1)
        way = [peaks[self.mean(peaks).argmax()]]
        for _ in range(CLIMBS):
            pull = self.weight * (
                beam.shares(self.draws, way[-1][None])[:, 0] + np.finfo(float).eps
            )
            way.append(pull @ self.peaks / pull.sum())
        strides = np.exp(rng.uniform(np.log(STRIDES[0]), np.log(STRIDES[1]), (FEW, 1)))
        spots = strides * rng.standard_normal((FEW, rig.size)) / np.sqrt(rig.size)
        moves, responses = np.zeros((FEW, len(rig.free))), rig.responses(self.draws[self.some(FEW)])
        moves[:, rig.free] = (spots[:, None] @ np.linalg.pinv(responses @ beam.root))[:, 0]
        return np.vstack([way[-1], way[0], way[-1] + moves, peaks[: FEW // 3]])

    @cached_property
    def tops(self) -> Array:
        """For each draw, what it earns at the allowed setting that is nearest its peak."""
        known = self.data.setup.task.known
        x = known.repair(self.peaks, self.context)
        shares = self.beam.shares(self.draws, x[:, None])[:, 0]
        return self.heights * shares * known.allowed(x, self.context)

    def belief(self, contenders: Array, sets: Sets) -> Belief:
        return _Game(self, contenders, sets)

    def notes(self, point: Array) -> Iterator[str]:
        rewards = self.rewards(point[None])[:, 0]
        return self.beam.notes(float(self.weight @ (self.tops - rewards)))


class _Game(SampledGame):
    """A reading is valued by the logarithm of the factor by which it shrinks the doubt about the
    beam's peak."""

    def __init__(self, model: Draws, contenders: Array, sets: Sets) -> None:
        self._model, self._shares = model, model.beam.shares(model.draws, contenders)
        scales, values = model.beam.scales, model.heights[:, None] * self._shares
        stopped = ((model.data.setup.task.downtime or 0.0) - scales.floor) / scales.height
        super().__init__(model.data, contenders, sets, values, model.tops, model.weight, stopped)

    def gain(self, kind: ResultSchema, at: np.ndarray, directions: Directions | None) -> Array:
        beam = self._model.beam
        if kind.name in beam.rig.views:
            return self._image_gain(kind.name, self.x[at])
        if not kind.fields or not beam.found:
            return np.zeros(len(at))
        return self._meter_gain(None if kind.noise[0] is None else kind.noise[0].item(), at)

    def _image_gain(self, name: str, unit_x: Array) -> Array:
        """For each draw that is in view, by the Kalman update of the spots at its peak."""
        model = self._model
        beam, rig, some = model.beam, model.beam.rig, model.some(FEW)
        rows = rig.rows(unit_x)[:, rig.views[name].part]
        target = beam.root.T @ rig.rows(model.peaks[some], aimed=True)
        covariance = model.mixture.covariance[model.components[some]]
        spread = target @ covariance
        before = spread @ target.swapaxes(1, 2)
        cross = rows[:, None] @ spread.swapaxes(1, 2)
        used, index = np.unique(model.components[some], return_inverse=True)
        total = rows[:, None] @ model.mixture.covariance[used] @ rows[:, None].swapaxes(2, 3)
        inverse = np.linalg.inv(total + beam.spot_error(name))[:, index]
        explained = cross.swapaxes(2, 3) @ inverse @ cross
        shown = beam.visibility(name, (rows @ model.draws[some].T).swapaxes(1, 2))
        gain = np.linalg.slogdet(before)[1] - np.linalg.slogdet(before - explained)[1]
        return (shown * gain).mean(1)

    def _meter_gain(self, noise: float | None, at: np.ndarray) -> Array:
        """How far the reading's level explains which way the spots are off at the incumbent.

        That is what a Gaussian keeps of it. Errors past a width count alike, as all output is lost.
        """
        model = self._model
        beam, weight = model.beam, model.weight
        errors = model.draws @ beam.rig.rows(self.x[0], aimed=True).T @ beam.root
        errors = errors / np.sqrt(1 + np.square(errors).sum(1, keepdims=True))
        errors = weight[:, None] * (centred := errors - weight @ errors)
        readings = model.heights * self._shares[:, at].T
        std = np.sqrt(beam.variance(self._shares[:, at].T, model.draws[:, beam.rig.noise], noise))
        quantiles = (np.arange(LEVELS) + 0.5) / LEVELS
        noisy = readings + std * model.rng.standard_normal(DRAWS)
        levels = np.quantile(noisy, quantiles, axis=1).T[..., None]
        chance = softmax(-(((levels - readings[:, None]) / std[:, None]) ** 2) / 2, axis=1)
        mass = np.maximum(chance @ weight, np.finfo(float).tiny)[..., None]
        variance = np.maximum((errors * centred).sum(0), np.finfo(float).tiny)
        explained = (chance @ errors) ** 2 - chance**2 @ errors**2  # no draw explains itself
        share = (explained / mass).sum(1) / variance
        return -np.log1p(-share.clip(0, MOST_EXPLAINED)).sum(1)
