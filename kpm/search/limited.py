"""Searching and weighing candidates in a study with measured limits."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from typing import Any

import numpy as np
from scipy.optimize import Bounds, minimize
from scipy.special import ndtr
from torch import Tensor

from kpm.acquisition.belief import Belief
from kpm.acquisition.floors import TINY
from kpm.acquisition.gaps import expected_improvement
from kpm.acquisition.kernel_belief import KernelBelief
from kpm.acquisition.kernel_rewards import KernelContenders
from kpm.acquisition.measurements import Measurement
from kpm.acquisition.penalised import PenalisedBelief, Penalty
from kpm.models.posterior.process import Process
from kpm.search import candidates
from kpm.search.candidates import CandidateSearch
from kpm.search.region import Region, distinct
from kpm.space.parameters import Array
from kpm.surrogates.ensemble.member import Member
from kpm.surrogates.sides.limits import SAFE, STEP, Limits, Side

MARGINS = 0.0, 2.0
"""Climbs end on each limit, and so many standard deviations within it."""

BACK = np.geomspace(1e-5, 1, 24)[:, None]
"""The shares of the way back from a peak to a setting within the limits that are tried."""

REACH = 0.2
"""A local search moves at most this far along each axis of the unit cube."""

OPTIONS = {"maxiter": 20, "ftol": 1e-7}
"""For SLSQP, whose answer is only a candidate."""

STILL = 1e-5
"""After a step this short, SLSQP only chases the rounding errors of the mean."""

WEIGHT = 2.0
"""Passing a limit costs this many times what the objective seems to gain by it."""


class LimitedSearch(CandidateSearch):
    """Its pool also holds the best settings along the limits, and is ranked with their penalty."""

    def __init__(
        self, member: Member, region: Region, rng: np.random.Generator, limits: Limits
    ) -> None:
        super().__init__(member, region, rng)
        self.limits, self._weight = limits, 1.0

    def pool(self, starts: int = 1, steps: int = 4) -> Array:
        region, member = self.region, self.member
        local, tried = (
            member.spec.definition.goal == "local",
            region.admit(member.data.tried[-self.size :]),
        )
        pool = tried if local and len(tried) else super().pool(starts, steps)
        if not self.listed:
            self._weigh(pool)
            firsts = [each[self._value(each).argmax()] for each in (tried, pool) if len(each)]
            peaks = np.vstack([self._climb(start, local) for start in distinct(np.array(firsts))])
            near = region.around(peaks.repeat(self.size // 16, 0), pool, self.rng)
            if local:
                near = peaks[0] + (near - peaks[0]) * np.abs(peaks[0] - firsts[0]).max()
            pool = region.safe(region.admit(np.vstack([peaks, pool, near])))
            if region.chance:  # the peaks may be a hair too near a limit, and all else far from it
                way = peaks[0] + BACK * (pool[member.mean(pool).argmax()] - peaks[0])
                pool = region.safe(region.admit(np.vstack([pool, way])))
        self._weigh(pool)
        value = member.mean(pool) if region.chance else self._value(pool)
        return pool[np.argsort(-value, kind="stable")]

    def contenders(self, process: Process, pool: Array) -> Array:
        """The best, then others drawn by their expected improvement if they are within limits."""
        rows = process.project(self.member.objective(pool))
        lead, std = self.member.mean(pool) - self._value(pool[:1]), process.variance(rows).sqrt()
        promise = expected_improvement(lead, std.cpu().numpy()) * self.limits.probability(pool)
        score = np.log(promise + TINY) + self.rng.gumbel(size=len(pool))
        score[0] = np.inf
        return pool[np.argsort(-score, kind="stable")[: self.count]]

    def belief(self, belief: KernelBelief, contenders: Array) -> Belief:
        tensor, penalties = self.member.spec.tensor, []
        for side in self.limits.sides:
            excess, std = side.excess(contenders)
            own = KernelContenders(side.member.process, side.member.objective(contenders))
            penalties.append(
                Penalty(own, tensor(self._weight * ndtr(excess / std)), partial(_measure, side))
            )
        return PenalisedBelief(belief, tensor(self._weight * self._passed(contenders)), penalties)

    def _passed(self, unit_x: Array) -> Array:
        """By how much each setting is expected to pass the limits."""
        return np.sum([expected_improvement(*side.excess(unit_x)) for side in self.limits.sides], 0)

    def _value(self, unit_x: Array) -> Array:
        return self.member.mean(unit_x) - self._weight * self._passed(unit_x)

    def _weigh(self, pool: Array) -> None:
        """Set a weight at which no setting that is likely outside beats the best that is inside."""
        mean, passed, inside = (
            self.member.mean(pool),
            self._passed(pool),
            self.limits.probability(pool),
        )
        best = np.where(inside >= min(0.5, inside.max()), mean, -np.inf).argmax()
        more = passed - passed[best]
        outside = (inside < 0.1) & (more > passed[best])
        self._weight = WEIGHT * ((mean - mean[best])[outside] / more[outside]).max(initial=1.0)

    def _climb(self, start: Array, local: bool) -> Array:
        """The peaks of the mean that the limits' means allow, with each of the margins."""
        space, sides, peaks = self.region.space, self.limits.sides, [start]
        if not (free := space.continuous).any():
            return start[None]
        reach = STEP / 2 if self.limits.guards else REACH if local else 1.0
        bounds = Bounds((start - reach).clip(0)[free], (start + reach).clip(max=1)[free])
        rows, room = self.region.limits.tangents(start, self.region.context)

        @cache
        def at(key: bytes) -> tuple[Array, Array]:
            """The objective, then the room within each constraint; and their gradients."""
            point = start.copy()
            point[free] = np.frombuffer(key)
            found = [
                each.mean_and_slope(point[None])
                for each in (self.member, *(s.member for s in sides))
            ]
            signs = np.array([[1], *([-side.sign] for side in sides)])
            values, slopes = (signs * np.vstack(part) for part in zip(*found, strict=True))
            values = values[:, 0] + [0, *(side.edge for side in sides)]
            return np.append(values, room + rows @ (point - start)), np.vstack([slopes, rows])[
                :, free
            ]

        for margin in MARGINS:
            factors = [
                max(margin, SAFE * side.limit.safe) * (side.limit.low != side.limit.high)
                for side in sides
            ]
            kept = [
                f * side.excess(peaks[-1][None])[1][0]
                for f, side in zip(factors, sides, strict=True)
            ]
            kept += [0] * len(room)
            inside = {
                "type": "ineq",
                "fun": lambda x, kept=kept: at(x.tobytes())[0][1:] - kept,
                "jac": lambda x: at(x.tobytes())[1][1:],
            }
            found = _lowest(
                lambda x: tuple(-p[0] for p in at(x.tobytes())), peaks[-1][free], bounds, inside
            )
            peaks.append(start.copy())
            peaks[-1][free] = np.nan_to_num(found, nan=0.5).clip(bounds.lb, bounds.ub)
        return np.array(peaks[1:])


def _lowest(descent: Callable, start: Array, bounds: Bounds, inside: dict[str, Any]) -> Array:
    path = [start]

    def stop_if_still(x: Array) -> None:
        path.append(x.copy())
        if np.abs(x - path[-2]).max() < STILL:
            raise StopIteration

    with suppress(StopIteration):  # the SLSQP of older SciPy passes it on
        return minimize(
            descent, start, jac=True, method="SLSQP", bounds=bounds, constraints=inside,
            options=OPTIONS, callback=stop_if_still,
        ).x  # fmt: skip
    return path[-1]


def _measure(side: Side, x: Tensor) -> list[Measurement]:
    each = x.split(1, -2)
    return [part for point in each for part in side.member.measurements(side.limit.name, point)]


def search(member: Member, region: Region, rng: np.random.Generator) -> CandidateSearch:
    """The search that suits this member and region."""
    if region.measured is None:
        return candidates.search(member, region, rng)
    return LimitedSearch(member, region, rng, region.measured)
