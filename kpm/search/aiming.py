"""One round's game on a beam: the gap and the gain of each reading, from draws of the beam."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy.special import softmax

from kpm.acquisition.information import MOST_EXPLAINED
from kpm.acquisition.mixture import timed_distribution
from kpm.acquisition.policies import Decision
from kpm.feedback.records import Observation
from kpm.feedback.schema import ResultSchema
from kpm.search.region import Region
from kpm.space.parameters import Array
from kpm.study.definition.definition import Definition
from kpm.surrogates.beam.beam import Beam

DRAWS, FEW = 512, 48
"""Draws of the beam behind the gaps and the meter's gains, and behind an image's."""

CONTENDERS, CHALLENGERS = 48, 16
"""How many settings near the incumbent are weighed, and how many of the draws' own peaks."""

STRIDES = 0.05, 3.0
"""Contenders lie from the least to the most of these many widths from the incumbent."""

LEVELS = 12
"""A meter's reading is foreseen as one of so many, each of which still has dozens of draws."""

OUTSIDE = 0.1
"""A peak this far beyond the unit cube is e times less likely: the bounds were set to hold it."""

CLIMBS = 8
"""Steps of mean shift, which take a setting to the top of the expected objective."""


class Aim:
    """Draws of a `beam` at the time of the `region`, once the `pending` images have come in.

    Attributes:
        contenders: Allowed settings, the one with the most expected reward first.
        regret: What that is expected to lose, in units of the beam's height.
    """

    def __init__(
        self,
        beam: Beam,
        region: Region,
        rng: np.random.Generator,
        pending: Sequence[Observation] = (),
    ) -> None:
        self.beam, self.region, self.rng, rig = beam, region, rng, beam.rig
        self.belief, self.pending = beam.at(region.context.get(rig.clock or "")), pending
        for record in pending:
            if view := rig.views.get(record.feedback):
                rows = rig.rows(region.space.encode(record.points)[0])[view.part]
                self.belief = self.belief.given(rows, None, beam.spot_error(record.feedback))
        draws, components = self.belief.draw(DRAWS, rng)
        peaks = beam.peaks(draws)
        beyond = np.linalg.norm(peaks - peaks.clip(0, 1), axis=1)
        self.weight = softmax(-beyond / OUTSIDE)
        self.draws, self.components, self.peaks = draws, components, peaks
        self.heights = draws[:, rig.height].clip(0)
        contenders = self._contenders()
        shares = beam.shares(draws, contenders)
        rewards = self.heights[:, None] * shares * self._within(contenders)
        order = np.argsort(-self.weight @ rewards, kind="stable")
        self.contenders, self.shares = contenders[order], shares[:, order]
        self.rewards = rewards[:, order]
        tops = region.limits.repair(peaks, region.context)
        best = beam.shares(draws, tops[:, None])[:, 0] * region.limits.allowed(tops, region.context)
        best *= self.heights * self._within(tops)
        self.best = float(self.weight @ np.maximum(best, rewards.max(1)))
        self.regret = self.best - float(self.weight @ self.rewards[:, 0])

    def _within(self, unit_x: Array) -> Array | float:
        """The chance of being within the measured limits. Beyond them, nothing is earned."""
        return 1.0 if self.region.measured is None else self.region.measured.probability(unit_x)

    def _some(self, count: int) -> np.ndarray:
        return self.rng.choice(DRAWS, count, p=self.weight)

    def _contenders(self) -> Array:
        beam, region, rig, rng = self.beam, self.region, self.beam.rig, self.rng
        pool = region.safe(
            np.vstack([region.admit(self.peaks[self._some(CONTENDERS)]), region.spread(FEW, rng)])
        )
        way = [pool[(self.weight @ beam.shares(self.draws, pool)).argmax()]]
        for _ in range(CLIMBS):
            pull = self.weight * (
                beam.shares(self.draws, way[-1][None])[:, 0] + np.finfo(float).eps
            )
            way.append(pull @ self.peaks / pull.sum())
        strides = np.exp(rng.uniform(np.log(STRIDES[0]), np.log(STRIDES[1]), (CONTENDERS, 1)))
        moves = np.zeros((CONTENDERS, len(rig.free)))
        spots = strides * rng.standard_normal((CONTENDERS, rig.size)) / np.sqrt(rig.size)
        responses = rig.responses(self.draws[self._some(CONTENDERS)]) @ beam.root
        moves[:, rig.free] = (spots[:, None] @ np.linalg.pinv(responses))[:, 0]
        tried = region.worked[-CHALLENGERS:] if region.measured else pool[:0]  # known to be within
        near = np.vstack([way[-1], way[0], way[-1] + moves, pool[:CHALLENGERS], tried])
        return region.safe(region.admit(near))

    def decide(self, definition: Definition) -> tuple[Decision, dict[str, np.ndarray], str]:
        """IDS on each kind at each contender, the contenders of each kind, and the goal played for.

        Until the beam has been found its height is unknown, so only information counts.
        """
        scales, space = self.beam.scales, definition.space
        downtime = ((definition.downtime or 0.0) - scales.floor) / scales.height
        sets, parts = {}, []
        for name, kind in definition.kinds.items():
            busy = space.encode([r.params for r in self.pending if r.feedback == name])
            fresh = ~self.region.same(self.contenders, busy).any(1)
            at = np.flatnonzero(fresh if fresh.any() else ~fresh)
            reward = downtime if kind.feedback.invasive else self.weight @ self.rewards[:, at]
            gap, cost = np.maximum(self.best - reward, self.regret), kind.feedback.cost
            sets[name] = at[:, None]
            parts.append(np.broadcast_arrays(gap, self._gain(kind, at), cost))
        gap, gain, cost = np.hstack(parts).clip(0)
        if definition.goal == "best" or not self.beam.found:
            return Decision.certain(gain / cost, gap, gain), sets, "best"
        return Decision(timed_distribution(gap, gain, cost), gap, gain), sets, definition.goal

    def _gain(self, kind: ResultSchema, at: np.ndarray) -> Array:
        """The logarithm of the factor by which a reading shrinks the doubt about the peak."""
        if kind.name in self.beam.rig.views:
            return self._image_gain(kind.name, self.contenders[at])
        if not kind.fields or not self.beam.found:
            return np.zeros(len(at))
        return self._meter_gain(None if kind.noise[0] is None else kind.noise[0].item(), at)

    def _image_gain(self, name: str, unit_x: Array) -> Array:
        """For each draw that is in view, by the Kalman update of the spots at its peak."""
        beam, rig, some = self.beam, self.beam.rig, self._some(FEW)
        rows = rig.rows(unit_x)[:, rig.views[name].part]
        target = beam.root.T @ rig.rows(self.peaks[some], aimed=True)
        covariance = self.belief.covariance[self.components[some]]
        spread = target @ covariance
        before = spread @ target.swapaxes(1, 2)
        cross = rows[:, None] @ spread.swapaxes(1, 2)
        used, index = np.unique(self.components[some], return_inverse=True)
        total = rows[:, None] @ self.belief.covariance[used] @ rows[:, None].swapaxes(2, 3)
        inverse = np.linalg.inv(total + beam.spot_error(name))[:, index]
        explained = cross.swapaxes(2, 3) @ inverse @ cross
        shown = beam.visibility(name, (rows @ self.draws[some].T).swapaxes(1, 2))
        gain = np.linalg.slogdet(before)[1] - np.linalg.slogdet(before - explained)[1]
        return (shown * gain).mean(1)

    def _meter_gain(self, noise: float | None, at: np.ndarray) -> Array:
        """How far the reading's level explains which way the spots are off at the incumbent.

        That is what a Gaussian keeps of it. Errors past a width count alike, as all output is lost.
        """
        beam, weight = self.beam, self.weight
        errors = self.draws @ beam.rig.rows(self.contenders[0], aimed=True).T @ beam.root
        errors = errors / np.sqrt(1 + np.square(errors).sum(1, keepdims=True))
        errors = weight[:, None] * (centred := errors - weight @ errors)
        readings = self.heights * self.shares[:, at].T
        std = np.sqrt(beam.variance(self.shares[:, at].T, self.draws[:, beam.rig.noise], noise))
        quantiles = (np.arange(LEVELS) + 0.5) / LEVELS
        noisy = readings + std * self.rng.standard_normal(DRAWS)
        levels = np.quantile(noisy, quantiles, axis=1).T[..., None]
        chance = softmax(-(((levels - readings[:, None]) / std[:, None]) ** 2) / 2, axis=1)
        mass = np.maximum(chance @ weight, np.finfo(float).tiny)[..., None]
        variance = np.maximum((errors * centred).sum(0), np.finfo(float).tiny)
        explained = (chance @ errors) ** 2 - chance**2 @ errors**2  # no draw explains itself
        share = (explained / mass).sum(1) / variance
        return -np.log1p(-share.clip(0, MOST_EXPLAINED)).sum(1)
