"""The posterior of a beam, and what each kind of reading does to it."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from kpm.space.parameters import Array
from kpm.space.space import Space
from kpm.surrogates.beam import dynamics
from kpm.surrogates.beam.mixture import Mixture, nodes, root
from kpm.surrogates.beam.rig import Rig
from kpm.surrogates.beam.spots import Spot

FLANKS, SKIRTS = 0.1, 0.02
"""As shares of its peak, how far a real beam departs from a Gaussian on its flanks and beyond."""

DARK_NOISE = 0.25
"""The share of an untold noise's variance that remains without light."""

WILD = 1e-3
"""The chance that a reading has nothing to do with the beam."""

OVERLOOKED = 0.02
"""The chance that an image is blank though the beam is in view, as when a shutter sticks."""

SAMPLES = 1024
"""Draws behind a prediction, so that its mean errs by a few percent of its doubt."""

MAPS = 128
"""Draws behind the doubt about a map, which is no linear function of the unknowns."""

UNSETTLED = 0.25
"""An expected loss of this share of the peak means that the beam's place is not known."""

OUTRIGHT = 5.0
"""A map with an entry so many times its calibration from the identity contradicts the offsets."""

TIMES = 128
"""A prediction at more times than this, as for a plot, rounds them: each needs its own draws."""

INSTANT = 1e-3
"""Times that differ by less than this share of a tick differ by rounding alone."""


class Scales(NamedTuple):
    """What the images have shown of the beam's size, and the readings of the pace of time.

    Attributes:
        shape: The covariance of the spots, block by block.
        error: And that with which an image places them.
        height: The brightest spot above its `floor`. It is negative when minimising.
        tick: The usual time between readings.
    """

    shape: Array
    error: Array
    height: float
    floor: float
    tick: float


@dataclass(frozen=True)
class Beam:
    """The belief after some results. It never changes.

    Attributes:
        time: That of the latest result.
        past: The belief at each earlier time, as one Gaussian.
        unexplained: For each result so far, whether the belief had no place for it.
        found: Whether an image has shown the beam well enough to tell its size.
    """

    rig: Rig
    scales: Scales
    belief: Mixture
    found: bool
    time: float | None = None
    past: tuple[tuple[float, Mixture], ...] = ()
    unexplained: tuple[bool, ...] = ()

    @cached_property
    def root(self) -> Array:
        """R, such that the objective falls as exp(−|u R|²/2). Screens that overlap share it."""
        precision = np.linalg.inv(self.scales.shape) * self.rig.knobs / self.rig.size
        return root(precision)

    def at(self, time: float | None) -> Mixture:
        """The belief about that time, from the results until then."""
        if time is None or self.time is None:
            return self.belief
        tick = self.scales.tick if np.isfinite(self.scales.tick) else abs(time - self.time) or 1
        if (ticks := (time - self.time) / tick) < -INSTANT and self.past:
            index = bisect_right(self.past, time + INSTANT * tick, key=lambda each: each[0])
            return self.past[max(index - 1, 0)][1]
        return dynamics.later(self.rig, self.scales.shape, self.belief, ticks)

    def moved_to(self, time: float | None) -> Beam:
        if time == self.time:
            return self
        past = self.past if self.time is None else (*self.past, (self.time, self.belief.merged()))
        return replace(self, belief=self.at(time), time=time, past=past)

    def after_spot(self, name: str, unit_x: Array, spot: Spot) -> Beam:
        view = self.rig.views[name]
        new = self.belief.given(self.rig.rows(unit_x)[view.part], spot.centre, spot.error)
        return self._taking(new, WILD / np.prod(view.camera.high - view.camera.low))

    def after_blank(self, name: str, unit_x: Array) -> Beam:
        rows = self.rig.rows(unit_x)[self.rig.views[name].part]
        (mean, lower), z = self.belief.along(rows), nodes(len(rows))
        shown = self.visibility(name, mean[:, None] + z @ lower.swapaxes(1, 2))
        new = self.belief.reweighed(rows, z[None], 1 - (1 - OVERLOOKED) * shown, 0.0)
        return self._taking(new, 2 * OVERLOOKED)

    def after_value(self, unit_x: Array, value: float, noise: float | None) -> Beam:
        """The reading is linear in the height, so only the other unknowns need nodes."""
        rig, scales = self.rig, self.scales
        rows = np.vstack([rig.rows(unit_x, aimed=True), np.eye(rig.count)[rig.width :]])
        (mean, lower), z = self.belief.along(rows), nodes(len(rows) - 1)
        drawn = mean[:, None] + z @ lower[..., :-1].swapaxes(1, 2)
        share = self._share(drawn[..., :-3], drawn[..., -3])
        slope, variance = share * lower[:, -1:, -1], self.variance(share, drawn[..., -2], noise)
        error = (value - scales.floor) / scales.height - share * drawn[..., -1]
        total = variance + slope**2
        density = np.exp(-(error**2) / total / 2) / np.sqrt(2 * np.pi * total)
        tame = density / (density + WILD)
        last = tame * slope * error / total
        rest = 1 - tame * slope**2 / total + tame * (1 - tame) * (slope * error / total) ** 2
        z = np.dstack([np.broadcast_to(z, (len(mean), *z.shape)), last])
        return self._taking(self.belief.reweighed(rows, z, density + WILD, rest), 2 * WILD)

    def _taking(self, new: Mixture, least: float) -> Beam:
        """A reading whose likelihood is below the `least` is passed over."""
        wild = not new.weight.sum() > least
        belief = self.belief if wild else dynamics.pruned(new)
        return replace(self, belief=belief, unexplained=(*self.unexplained, wild))

    def visibility(self, name: str, spots: Array) -> Array:
        """The chance that a screen shows spots at `... x k` places: half a width past its edge."""
        view = self.rig.views[name]
        outside = np.maximum(view.camera.low - spots, spots - view.camera.high)
        return ndtr(1 - 2 * outside / np.sqrt(self.scales.shape.diagonal()[view.part])).prod(-1)

    def spot_error(self, name: str) -> Array:
        """The covariance of the place of a spot that is yet to be seen."""
        part = self.rig.views[name].part
        return self.scales.error[part, part]

    def variance(self, share: Array, log_noise: Array, told: float | None) -> Array:
        """That of the meter at this share of the peak, in units of the height."""
        learned = np.exp(2 * log_noise) * (DARK_NOISE + (1 - DARK_NOISE) * share)
        noise = learned if told is None else (told / self.scales.height) ** 2
        return noise + (1 - share) * (FLANKS**2 * share + SKIRTS**2) + dynamics.NEGLIGIBLE

    def _share(self, spots: Array, log_width: Array) -> Array:
        return np.exp(-np.square(spots @ self.root).sum(-1) * np.exp(-2 * log_width) / 2)

    def shares(self, unknowns: Array, unit_x: Array) -> Array:
        """`N x n`: the share of its peak that each draw gives at `n` or `N x n` settings."""
        rig = self.rig
        place = unknowns[:, None, : rig.size] - unknowns[:, None, rig.aim]
        spots = place - (unit_x[..., rig.free] - 0.5) @ rig.responses(unknowns)
        return self._share(spots, unknowns[:, rig.width, None])

    def peaks(self, unknowns: Array) -> Array:
        """`N x columns`: the best unit setting of each draw, which may lie outside the cube."""
        rig, peaks = self.rig, np.zeros((len(unknowns), len(self.rig.free)))
        place = (unknowns[:, None, : rig.size] - unknowns[:, None, rig.aim]) @ self.root
        peaks[:, rig.free] = (
            0.5 + (place @ np.linalg.pinv(rig.responses(unknowns) @ self.root))[:, 0]
        )
        return peaks

    def values(self, unit_x: Array, space: Space) -> Array:
        """`SAMPLES x n`: draws of the objective at `n x d` points, in the user's units.

        Each draw departs from a Gaussian spot in the same direction everywhere.
        """
        result, times = np.zeros((SAMPLES, len(unit_x))), space.times(unit_x)
        if times is not None and len(np.unique(times)) > TIMES:
            step = np.ptp(times) / TIMES
            times = times.min() + step * ((times - times.min()) / step).round()
        for time in [None] if times is None else np.unique(times).tolist():
            unknowns = self.at(time).draw(SAMPLES, rng := np.random.default_rng(0))[0]
            rows = np.arange(len(unit_x)) if time is None else np.flatnonzero(times == time)
            shares, z = self.shares(unknowns, unit_x[rows]), rng.normal(size=(SAMPLES // 2, 1))
            departure = np.sqrt(self.variance(shares, np.zeros(1), 0.0).mean(0))
            result[:, rows] = unknowns[:, self.rig.height, None] * shares
            result[:, rows] += np.hstack([z, -z]).reshape(-1, 1) * departure
        return self.scales.floor + self.scales.height * result

    def notes(self, loss: float) -> Iterator[str]:
        """Why a setting that is expected to lose this share of the peak deserves doubt."""
        if not self.found:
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

    def chance(self, mountings: list[int]) -> float:
        return float(self.belief.weight[np.isin(self.belief.label[:, 0], mountings)].sum())

    def map(self, name: str) -> Array:
        """What takes a screen's offsets on the unit cube to the true ones, by the likeliest."""
        mountings = self.belief.label[:, 0]
        family = self.belief.only(mountings == np.bincount(mountings, self.belief.weight).argmax())
        return self.rig.map(name, self.rig.responses(family.merged().mean[0]))

    def map_error(self, name: str) -> float:
        """What the worst entry of that map errs by, or less, in nine cases of ten."""
        responses = self.rig.responses(self.belief.draw(MAPS, np.random.default_rng(0))[0])
        maps = np.array([self.rig.map(name, response) for response in responses])
        return float(np.quantile(np.abs(maps - self.map(name)).max((1, 2)), 0.9))
