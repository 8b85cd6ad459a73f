"""The posterior of a beam, and what each kind of reading does to it."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.linalg import block_diag
from scipy.special import ndtr

from kpm.space.parameters import Array
from kpm.space.space import Space
from kpm.surrogates.beam import dynamics, form
from kpm.surrogates.beam.mixture import Mixture, nodes, root
from kpm.surrogates.beam.rig import Rig
from kpm.surrogates.beam.spots import SHAPE_ERROR, Spot

FLANKS = 0.05
"""As a share of its peak, how far a real beam departs from a Gaussian away from its top."""

WILD = 1e-3
"""The chance that a reading has nothing to do with the beam, as when a shutter sticks."""

SAMPLES, TIMES = 1024, 128
"""Draws behind a prediction. One at more times than the second, as for a plot, rounds them."""

UNSETTLED, OUTRIGHT = 0.25, 5.0
"""An expected loss of this share of the peak means that the beam's place is not known. A map so
many times its calibration from the identity contradicts the offsets."""

WHOLE, DIM = 0.8, 0.25
"""A spot with the first share of its light in view tells the beam's size. One below the second
share of the least height that is plausible is a side lobe or a tail, and not the beam."""


class Scales:
    """What the results have shown of sizes. Here and below, more is better.

    Args:
        models: For each screen that has shown the beam, a spot and the unit setting that gave it.
            Widths and heights count as multiples of its own. Until then, it is a tenth of the view.
        meter: About the most that the meter has read.
        tick: The usual time between readings.

    Attributes:
        shape: The covariance of the model spots, block by block.
        root: R, such that the objective falls as exp(−|u R|²/2). Screens that overlap share it.
        units: The objective's, above its `floors`: as the images have it, and as the meter has.
        anchors: For each width and the height, the features at which it is the model spot's.
    """

    def __init__(
        self, rig: Rig, models: dict[str, tuple[Spot, Array]], meter: float, tick: float
    ) -> None:
        self.models, self.tick, self.units, self.floors = models, tick, np.ones(2), np.zeros(2)
        self.found, shapes = any(spot.seen >= WHOLE for spot, _ in models.values()), []
        self.anchors = np.tile(rig.features(rig.free / 2), (rig.size + 1, 1))
        for name, (camera, *_) in rig.views.items():
            guess = np.diag((camera.high - camera.low) / 10) ** 2
            shapes.append(models[name][0].shape if name in models else guess)
        for name, (spot, x) in sorted(models.items(), key=lambda each: each[1][0].light):
            self.anchors[rig.views[name].part] = self.anchors[-1] = rig.features(x)
            self.units[:], self.floors[0] = (spot.height, meter or spot.height), spot.floor
        self.shape, self.anchors[:, 0] = block_diag(*shapes), 0
        self.root = root(np.linalg.inv(self.shape) * len(rig.steering) / rig.size)


@dataclass(frozen=True)
class Beam:
    """The belief after some results. It never changes.

    Attributes:
        time: That of the latest result.
        unexplained: For each result so far, whether the belief had no place for it.
        past: The belief at each earlier time, as one Gaussian for each of the `units`.
        earlier: If it was restored, the beam that has the past until then, which takes a replay.
    """

    rig: Rig
    scales: Scales
    belief: Mixture
    time: float | None = None
    unexplained: tuple[bool, ...] = ()
    past: tuple[tuple[float, Mixture], ...] = ()
    earlier: Callable[[], Beam] | None = None

    @property
    def scaled(self) -> int:
        """1 if the meter probably has units of its own, and else 0. Answers take that as sure."""
        return int(self.chance(dynamics.SCALED) > 0.5)

    def at(self, time: float | None) -> Mixture:
        """The belief about that time, from the results until then."""
        if time is None or self.time is None:
            return self.belief
        tick = self.scales.tick if np.isfinite(self.scales.tick) else abs(time - self.time) or 1
        if (ticks := round((time - self.time) / tick, 3)) < 0:  # less is only rounding
            index = bisect_right(self.past, time + tick / 1000, key=lambda each: each[0])
            if self.earlier and not index:
                return self.earlier().at(time)
            return self.past[max(index - 1, 0)][1] if self.past else self.belief
        return dynamics.later(self.rig, self.scales.shape, self.belief, ticks)

    def likely(self, time: float | None) -> Mixture:
        """That part of the belief about that time which has the objective in the likelier units."""
        return (belief := self.at(time)).only(dynamics.SCALED[belief.label[:, 0]] == self.scaled)

    def moved_to(self, time: float | None) -> Beam:
        if time == self.time or self.time is None:
            return replace(self, time=time)
        scaled = dynamics.SCALED[self.belief.label[:, 0]]
        then = Mixture.joined([self.belief.only(scaled == s).merged() for s in np.unique(scaled)])
        return replace(self, belief=self.at(time), time=time, past=(*self.past, (self.time, then)))

    def form_rows(self, unit_x: Array, name: str | None = None) -> Array:
        """`... x (k + 1) x count`: what gives the logarithms of k widths and the height, as
        multiples of the model spot's, on one screen or else for the objective."""
        rig, anchors, outputs = self.rig, self.scales.anchors, np.eye(self.rig.size + 1)
        if name is not None:
            part = rig.views[name].part
            anchors, outputs = anchors[part.start], np.vstack([outputs[part], outputs[-1]])
        away = rig.features(unit_x)[..., None, None, :] - anchors
        rows = np.zeros((*unit_x.shape[:-1], len(outputs), rig.count))
        rows[..., rig.form] = (outputs[..., None] * away).reshape(*rows.shape[:-1], -1)
        return rows

    def after_spot(self, name: str, unit_x: Array, spot: Spot) -> Beam:
        view, model = self.rig.views[name], self.scales.models[name][0]
        rows, whole = self.form_rows(unit_x, name), self.belief.merged()
        least = whole.mean[0] @ rows[-1] - 4 * np.sqrt(rows[-1] @ whole.covariance[0] @ rows[-1])
        if spot.light < DIM * model.light * np.exp(least):
            return self.after_blank(name, unit_x)
        widths = np.sqrt(spot.shape.diagonal() / model.shape.diagonal())
        logs = np.log([*widths, spot.height / model.height])
        formed = self.belief.given(rows, logs, form.error(len(widths)))
        weight = formed.weight + WILD * self.belief.weight  # only its place makes a spot wild
        new = formed._replace(weight=weight / weight.sum())
        new = new.given(self.rig.rows(unit_x)[view.part], spot.centre, spot.error)
        wild = not new.weight.sum() > WILD / np.prod(view.camera.high - view.camera.low)
        return self._taking(self.belief if wild else new, wild)

    def after_blank(self, name: str, unit_x: Array) -> Beam:
        rows = self.rig.rows(unit_x)[self.rig.views[name].part]
        (mean, lower), z = self.belief.along(rows), nodes(len(rows))
        shown = self.visibility(name, mean[:, None] + z @ lower.swapaxes(1, 2))
        new = self.belief.reweighed(rows, z[None], 1 - (1 - WILD) * shown, 0.0)
        return self._taking(new, new.weight.sum() < 2 * WILD)

    def after_value(self, unit_x: Array, value: float, noise: float | None) -> Beam:
        """At each node of the other unknowns, the reading is linearised in the logarithm of the
        peak, about the likeliest."""
        rig, scales, eye = self.rig, self.scales, np.eye(self.rig.count)
        *widths, height = self.form_rows(unit_x)
        rows = np.vstack([rig.rows(unit_x, True), *widths, eye[rig.noise], height + eye[rig.gain]])
        (mean, lower), z = self.belief.along(rows), nodes(len(rows) - 1)
        drawn, doubt = mean[:, None] + z @ lower[..., :-1].swapaxes(1, 2), lower[:, -1:, -1]
        scaled = dynamics.SCALED[self.belief.label[:, :1]]
        unit, log_peak = scales.units[scaled], drawn[..., -1]
        read = (value - scales.floors[scaled]) / unit
        share = self._share(drawn[..., : rig.size], drawn[..., rig.size : -2]) + 1e-30
        told = None if noise is None else noise / unit
        variance = self.variance(share, np.exp(log_peak), drawn[..., -2], told)
        bright = np.maximum(read**2, variance)
        step = (np.log(bright) / 2 - np.log(share) - log_peak) / (1 + variance / bright / doubt**2)
        expected = share * np.exp(log_peak + step)
        slope, error = expected * doubt, read - expected * (1 - step)
        total, wild = variance + slope**2, WILD / (1 + np.abs(read))
        density = np.exp(-(error**2) / total / 2) / np.sqrt(2 * np.pi * total)
        tame = density / (density + wild)
        last = tame * slope * error / total
        rest = 1 - tame * slope**2 / total + tame * (1 - tame) * (slope * error / total) ** 2
        z = np.dstack([np.broadcast_to(z, (len(mean), *z.shape)), last])
        new = self.belief.reweighed(rows, z, (density + wild) / unit, rest)
        return self._taking(new, new.weight.sum() < 2 * self.belief.weight @ (wild / unit)[:, 0])

    def _taking(self, new: Mixture, wild: bool) -> Beam:
        return replace(self, belief=dynamics.pruned(new), unexplained=(*self.unexplained, wild))

    def visibility(self, name: str, spots: Array) -> Array:
        """The chance that a screen shows spots at `... x k` places: half a width past its edge."""
        view = self.rig.views[name]
        outside = np.maximum(view.camera.low - spots, spots - view.camera.high)
        return ndtr(1 - 2 * outside / np.sqrt(self.scales.shape.diagonal()[view.part])).prod(-1)

    def spot_error(self, name: str) -> Array:
        """The covariance of the place of a spot that is yet to be seen."""
        part = self.rig.views[name].part
        return SHAPE_ERROR**2 * self.scales.shape[part, part]

    def variance(self, share: Array, peak: Array, log_noise: Array, told: Any) -> Array:
        """That of the meter at this share of this peak. The noise is learned unless `told`."""
        noise = np.exp(log_noise) if told is None else told
        return noise**2 + (FLANKS * peak) ** 2 * (1 - share) + 1e-9

    def _share(self, spots: Array, log_widths: Array) -> Array:
        return np.exp(-np.square((spots * np.exp(-log_widths)) @ self.scales.root).sum(-1) / 2)

    def light(self, unknowns: Array, unit_x: Array) -> tuple[Array, Array]:
        """`N x n` twice: each draw's peak at `n` or `N x n` settings, and the share on target."""
        rig, anchors = self.rig, self.scales.anchors
        weights = unknowns[:, rig.form].reshape(-1, *anchors.shape)
        logs = rig.features(unit_x) @ weights.swapaxes(1, 2) - (weights * anchors).sum(2)[:, None]
        logs = logs.clip(-30, 30)  # results that fit no beam may drive them anywhere
        share = self._share(rig.spots(unknowns, unit_x), logs[..., :-1])
        return np.exp(logs[..., -1] + unknowns[:, rig.gain, None]), share

    def values(self, unit_x: Array, space: Space) -> Array:
        """`SAMPLES x n`: draws of the objective at `n x d` points, in the user's units but for the
        sign. Each departs from a Gaussian spot in the same direction everywhere."""
        result, times = np.zeros((SAMPLES, len(unit_x))), space.times(unit_x)
        if times is not None and len(np.unique(times)) > TIMES:
            step = np.ptp(times) / TIMES
            times = times.min() + step * ((times - times.min()) / step).round()
        for time in [None] if times is None else np.unique(times).tolist():
            unknowns = self.likely(time).draw(SAMPLES, rng := np.random.default_rng(0))[0]
            rows = np.arange(len(unit_x)) if time is None else np.flatnonzero(times == time)
            (peak, share), z = self.light(unknowns, unit_x[rows]), rng.normal(size=SAMPLES // 2)
            departure = np.sqrt(self.variance(share, peak, np.zeros(1), 0.0).mean(0))
            result[:, rows] = peak * share + np.outer(np.c_[z, -z], departure)
        return self.scales.floors[self.scaled] + self.scales.units[self.scaled] * result

    def notes(self, loss: float) -> Iterator[str]:
        """Why a setting that is expected to lose this share of the peak deserves doubt."""
        if not self.scales.found:
            yield "No image has shown the whole beam yet."
            return
        if loss > UNSETTLED:
            yield "Where the beam is now is not settled."
        for name, view in self.rig.views.items():
            error = np.abs(self.map(name) - np.eye(self.rig.knobs)).max()
            if self.chance(dynamics.REMOUNTED) > 0.5 and error > OUTRIGHT * view.calibration:
                yield (
                    f"The readings contradict the offsets of {name!r}: is an axis flipped or "
                    "swapped? The map that calibration() gives is used in their place."
                )
        if self.chance(dynamics.MISAIMED) > 0.5:
            yield "The meter contradicts the images: it does not peak where they centre the beam."
        if any(self.unexplained[-3:]):
            yield "One of the latest results contradicts the rest, and is left out."

    def chance(self, mountings: np.ndarray) -> float:
        return float(self.belief.weight @ mountings[self.belief.label[:, 0]])

    def map(self, name: str) -> Array:
        """What takes a screen's offsets on the unit cube to the true ones, by the likeliest."""
        mountings = self.belief.label[:, 0]
        family = self.belief.only(mountings == np.bincount(mountings, self.belief.weight).argmax())
        return self.rig.map(name, self.rig.responses(family.merged().mean[0]))
