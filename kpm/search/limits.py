"""What the models of the measured limits say of settings: how likely, how costly and how safe."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import ndtr
from torch import Tensor

from kpm.acquisition.belief import Belief
from kpm.acquisition.floors import TINY
from kpm.acquisition.gaps import expected_improvement
from kpm.acquisition.kernel_rewards import KernelContenders
from kpm.acquisition.measurements import Measurement
from kpm.acquisition.penalised import PenalisedBelief, Penalty
from kpm.feedback.limit import Limit
from kpm.feedback.task import Task
from kpm.space.parameters import Array, Real
from kpm.surrogates.gaussian import GaussianFit

PROBABLE = 0.9
"""The least probability with which a recommendation is within the measured limits."""

SAFE = 3.0
"""A safe query lies this many standard deviations within each safe limit."""

STEP, SHORTEST = 0.12, 0.4
"""It also lies this near a safe setting on the unit cube, since a flat monitor does not show where
it rises. From a setting with less room than the safest, the step is shorter, down to this share."""

RESOLVED = 0.3
"""A safe limit is never taken as known to better than this share of its readings' noise."""

FLAG = 4
"""A limit that has read only two values at so many settings is a flag, such as a trip."""

EQUAL = 1e-3
"""An equality is met to this share of the spread of its readings."""

WEIGHT = 2.0
"""Exceeding a limit costs this many times what the objective seems to gain by it."""


class Side(NamedTuple):
    """One `end` of a limit: `sign` × its function is to be at most `sign` × `end`."""

    limit: Limit
    fit: GaussianFit
    sign: int
    end: float

    @property
    def is_equality(self) -> bool:
        return self.limit.low == self.limit.high

    @property
    def tolerance(self) -> float:
        """By how much it may be exceeded, in the user's units."""
        values = self.fit.data.values
        return EQUAL * float(values.std()) if self.is_equality and len(values) else 0.0

    def beyond(self, mean: Array, tolerance: float = 0.0) -> Array:
        """The excess where its model has this `mean`."""
        edge = self.fit.to_model(np.array(self.end + self.sign * tolerance))
        return self.sign * self.fit.setup.sign * (mean - edge)

    def excess(self, x: Array) -> tuple[Array, Array]:
        """The mean and standard deviation of the excess at `n x d` points, in its model's units."""
        mean, variance = self.fit.marginals(x)
        if self.limit.safe and len(x):
            likelihood = self.measurements(self.fit.setup.tensor(x[:1, None]))[0].likelihood
            variance = variance * self.fit.inflation**2 + (RESOLVED * likelihood.noise_std) ** 2  # type: ignore[operator]
        return self.beyond(mean, self.tolerance), np.sqrt(variance + 1e-18)

    def measurements(self, x: Tensor) -> list[Measurement]:
        """What queries at `n x points x d` read of it."""
        return [
            m for point in x.split(1, -2) for m in self.fit.measurements(self.limit.name, point)
        ]

    @property
    def room(self) -> Array:
        """For each reading, how far it was within this end, in the user's units."""
        data = self.fit.data
        return self.sign * (self.end - data.values[data.owners]) + self.tolerance

    def read_within(self, x: Array) -> np.ndarray:
        """A mask of the points at which it has been read, and never exceeded."""
        points, room = self.fit.data.points, self.room
        return _among(x, points[room >= 0]) & ~_among(x, points[room < 0])

    def probability(self, x: Array) -> Array:
        """That each point is within it. A safe limit's doubt counts twice.

        Exact readings settle it. So does one that hits the limit to the last digit, which is a
        count or a level. A flag's edge may lie anywhere between two readings, not just halfway.
        """
        (excess, std), data, room = self.excess(x), self.fit.data, self.room
        chance, levels = ndtr(-excess / std / (2 if self.limit.safe else 1)), np.unique(room)
        if len(data.tried) >= FLAG and len(levels) == 2 and levels[0] < 0 <= levels[1]:
            within, beyond = (cdist(x, data.points[m]).min(1) for m in (room >= 0, room < 0))
            chance = np.minimum(chance, beyond / (within + beyond).clip(TINY))
        exact = data.exact or data.exact_here
        settled = data.points if exact else data.points[(room == 0) & (data.exact is None)]
        return np.where(_among(x, settled), self.read_within(x), chance)


class Limits:
    """The ends of a study's measured limits, if any, under their models, the `outputs`."""

    def __init__(self, task: Task, outputs: Mapping[str, GaussianFit]) -> None:
        self._task, self._outputs, self._space = task, outputs, task.space
        self.guards = any(limit.safe for limit in task.measured.values())

    def __bool__(self) -> bool:
        return bool(self._task.measured)

    @cached_property
    def sides(self) -> list[Side]:
        limits = self._task.measured.items()
        return [Side(each, self._outputs[n], *end) for n, each in limits for end in each.ends]

    def probability(self, x: Array) -> Array:
        """That each of `n x d` points is within every limit."""
        return np.prod([np.ones(len(x)), *(side.probability(x) for side in self.sides)], 0)

    def excesses_and_slopes(self, x: Array) -> list[tuple[Array, Array]]:
        """For each side, the mean excess at `n x d` points with no tolerance, and its gradients."""
        means = {name: output.mean_and_slope(x) for name, output in self._outputs.items()}
        own = [(side, *means[side.limit.name]) for side in self.sides]
        return [(s.beyond(mean), s.sign * s.fit.setup.sign * slope) for s, mean, slope in own]

    def read_within(self, x: Array) -> np.ndarray:
        """A mask of the points at which every limit has been read, and none was ever exceeded."""
        return np.all([np.ones(len(x), bool), *(side.read_within(x) for side in self.sides)], 0)

    def penalty(self, mean: Array, x: Array) -> tuple[Array, Array]:
        """What exceeding them is expected to cost at points with this `mean` objective, and for
        each side the slope of that cost.

        At the price that is set, no point that is likely outside beats the best that is inside.
        """
        if not self:
            return np.zeros(len(x)), np.zeros((0, len(x)))
        excess, std = np.array([side.excess(x) for side in self.sides]).swapaxes(0, 1)
        exceeded, chance = expected_improvement(excess, std).sum(0), ndtr(excess / std)
        inside = (1 - chance).prod(0)
        best = np.where(inside >= min(0.5, inside.max()), mean, -np.inf).argmax()
        more = exceeded - exceeded[best]
        outside = (inside < 1 - PROBABLE) & (more > exceeded[best])
        price = WEIGHT * ((mean - mean[best])[outside] / more[outside]).max(initial=1.0)
        return price * exceeded, price * chance

    def penalised(self, belief: Belief, contenders: Array) -> Belief:
        """The game in which the reward is the objective less the `penalty`."""
        if not self:
            return belief
        loss, slopes = self.penalty(belief.contenders.mean.cpu().numpy(), contenders)
        tensor, penalties = belief.contenders.mean.new_tensor, []
        for side, slope in zip(self.sides, slopes, strict=True):
            own = KernelContenders(side.fit.process, side.fit.objective(contenders))
            penalties.append(Penalty(own, tensor(slope), side.measurements))
        return PenalisedBelief(belief, tensor(loss), penalties)

    # The safe set.

    @cached_property
    def _safe_sides(self) -> list[Side]:
        return [side for side in self.sides if side.limit.safe]

    @cached_property
    def safe_set(self) -> Array:
        """The points at which the safe limits have been read, and are believed to hold."""
        read = self._safe_sides[0].fit.data.tried
        return read[self.margin(read) > 0] if len(read) else read

    def margin(self, x: Array) -> Array:
        """By how many standard deviations each point is within all safe limits."""
        return np.min([-np.divide(*side.excess(x)) for side in self._safe_sides], 0)

    def exceeded_at(self, point: Array) -> str:
        """The name of a safe limit that a point exceeds by a standard deviation, or ""."""
        ends = ((side.limit.name, *side.excess(point[None])) for side in self._safe_sides)
        return next((name for name, excess, std in ends if excess[0] > std[0]), "")

    def is_safe(self, x: Array) -> np.ndarray:
        """A mask of the points that may be asked for."""
        if not self.guards or not len(x):
            return np.ones(len(x), dtype=bool)
        if not len(known := self.safe_set):
            return np.zeros(len(x), dtype=bool)
        rooms = [-side.excess(known)[0] for side in self._safe_sides]
        steps = STEP * np.min([(room / room.max()) ** 2 for room in rooms], 0).clip(SHORTEST)
        distances, margin = self._space.distances(x, known), self.margin(x)
        notch = self._one_notch(x, known, steps)
        near = ((distances < steps) | notch).any(1)
        if notch.any():
            notch &= self._has_room(known, distances)
        return (near & (margin > SAFE)) | (notch.any(1) & (margin > 0))

    def _one_notch(self, x: Array, known: Array, steps: Array) -> np.ndarray:
        """`len(x) x len(known)`: which differ by one notch of a parameter, and little else."""
        space, found = self._space, np.zeros((len(x), len(known)), dtype=bool)
        for name, real in space.chosen.items():
            if isinstance(real, Real) and real.step is not None:
                at, rest = space.columns[name], np.arange(space.width) != space.columns[name].start
                own, theirs = (np.array(space.axes[name].decode(p[:, at])) for p in (x, known))
                next_to = np.rint(np.abs(own[:, None] - theirs) / real.step) == 1
                found |= next_to & (space.distances(x * rest, known * rest) < steps)
        return found

    def _has_room(self, known: Array, distances: Array) -> np.ndarray:
        """Whether the safe limits would hold this far from each `known` point, if they rose twice
        as steeply as toward its nearest neighbour. A notch may be too long for the model to vouch
        for. Without a neighbour, a reading may rise by half its size."""
        apart = self._space.distances(known, known) + np.diag(np.full(len(known), np.inf))
        nearest, fits = apart.argmin(1), np.ones(distances.shape, dtype=bool)
        for side in self._safe_sides:
            mean, std = side.fit.moments(known)
            slope = np.abs(mean - mean[nearest]) / apart.min(1)
            rise = 2 * slope * distances if len(known) > 1 else np.abs(mean) / 2
            fits &= side.sign * (side.end - mean) > rise + std
        return fits


def _among(x: Array, points: Array) -> np.ndarray:
    """A mask of the rows of `x` that are one of `points`."""
    known = {row.tobytes() for row in points + 0.0}
    return np.array([row.tobytes() in known for row in x + 0.0], dtype=bool)
