"""A global model that starts descents of a local one."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from kpm.space.parameters import ROUNDING, Array
from kpm.surrogates import neighbourhood
from kpm.surrogates.dataset import Dataset
from kpm.surrogates.diagnostics import LATEST
from kpm.surrogates.fit import Fit, Member, State, Surrogate
from kpm.surrogates.gp import GP
from kpm.surrogates.local import Descent, Local, Place, widest_radius
from kpm.surrogates.patched import Patched
from kpm.surrogates.setup import Setup

WAIT = 2
"""A model that chooses no queries is brought up to date when the results have grown so."""

VOTES = 6
"""A vote is one bit. Until each knob has had so many, a local model has too few to go on."""

MOST, MARGIN = 4.0, 2.0
"""One result moves the local model's lead by at most so many nats, and it needs so many to win."""

SHARES = 0.1, 0.85
"""If only the answer counts, the local model's share of the queries lies in this range."""

NOISY = 0.2
"""Slopes no longer show the way once noise is this share of their squares at the incumbent."""

CONVERGED, HOPELESS = 5e-10, 0.03
"""A descent ends when its last steps change the objective by this share of its range, or by this
share of what it would need to beat the best optimum so far."""

EXPLORE = 2
"""After that, so many queries look elsewhere before a descent starts from the best of them."""

SURE = 4.0
"""By so many standard deviations a point must beat an incumbent that a local model vouches for."""

NEAR = 0.02
"""Points this near on the unit cube share a basin, and a descent of this radius has settled."""


class Progress(NamedTuple):
    """The state of `Restarts`. It is JSON.

    Attributes:
        wide: The global model's state, as of `updated` results.
        descent: The `Place` of the descent under way, which began at `since` results. If there is
            none, `since` is when the last one ended.
        optimum: The `Place` at which the best descent so far ended.
        lead: By how many nats the local model predicts the results near the incumbent better.
        share: The probability that the descent chooses the next query.
        ahead: Whether the descent's incumbent is the answer.
    """

    wide: State = None
    updated: int = 0
    descent: State = None
    since: int = 0
    optimum: State = None
    lead: float = 0.0
    share: float = 0.0
    ahead: bool = False


@dataclass(frozen=True, eq=False)
class Restarts(Surrogate):
    """A global model, and descents of a local one from the best settings that it finds.

    One stationary model errs on a flat floor by a share of the walls' height. So the local model
    answers and chooses queries near the incumbent, as long as it predicts the results there better.

    Args:
        wide: The global model.
        local: The local one.
        eager: Descend whenever slopes show the way, and try other basins in turn. That suits a
            study in which only the answer counts.

    Examples:
        >>> model = kpm.surrogates.Restarts(kpm.surrogates.GP(metric=True), eager=True)
        >>> kpm.Study({"x": (0, 1)}, kpm.Gradient(), model=model).ask().id
        1
    """

    wide: Surrogate = field(default_factory=GP)
    local: Local = field(default_factory=Local)
    eager: bool = False

    def check(self, setup: Setup) -> None:
        self.wide.check(setup)
        self.local.check(setup)

    def describe(self) -> str:
        return f"{self.wide.describe()}; and where that predicts better, {self.local.describe()}"

    def restore(self, data: Dataset, state: State) -> Fit:
        progress = Progress(**state)
        current = progress.updated == data.told
        far = cache(lambda: (self.wide.restore if current else self.wide.fit)(data, progress.wide))
        used = progress.descent and (progress.share or progress.ahead)
        descent = self.local.recall(data, Place(**progress.descent)) if used else None
        return self._fit(data, progress, far, descent)

    def fit(self, data: Dataset, state: State) -> Fit:
        old = Progress(**state or {})
        far = cache(lambda: self.wide.fit(data, old.wide))
        fresh = old.share < 1 or data.told >= WAIT * old.updated
        new = old._replace(wide=far().state, updated=data.told) if fresh else old
        idle = old.descent and not (old.share or old.ahead)
        early = data.setup.votes and data.told < VOTES * data.setup.space.continuous.sum()
        waits = early or (idle and data.told < WAIT * old.descent["seen"])
        if waits or (fresh and not far().ready):
            return self._fit(data, new, far, None)
        wide = next(far().members({})) if fresh else None
        usable = data if wide is None else data.only(~data.mask(wide.outliers))
        widest = widest_radius(data)
        descent = old.descent and self.local.step(usable, Place(**old.descent), widest)
        if wide is not None and (row := self._start(usable, new, descent, wide)) is not None:
            failures = descent.place.failures if descent else 0
            descent = self.local.start(usable, row, widest, failures)
            new = new._replace(since=data.told)
        if not descent or not descent.place.window:
            return self._fit(data, new._replace(descent=None, share=0.0, ahead=False), far, None)
        return self._fit(data, self._judged(data, new, descent, wide, far), far, descent)

    def _fit(
        self, data: Dataset, progress: Progress, far: Callable[[], Fit], descent: Descent | None
    ) -> Patched:
        near = descent.fit if descent and progress.ahead else None
        if near is None and progress.optimum:
            near = self.local.recall(data, Place(**progress.optimum)).fit
        if not descent or not progress.share:
            return Patched(data, progress._asdict(), near, far)
        check = self.local.noise_check(data, descent, data.told >= data.setup.space.width + LATEST)
        return Patched(
            data, progress._asdict(), near, far, descent.fit, progress.share, check=check
        )

    def _is_eager(self, data: Dataset) -> bool:
        """With exact slopes a descent loses little, so it pays even if every query counts."""
        return self.eager or bool(data.exact and data.reads_slopes)

    def _start(
        self, data: Dataset, progress: Progress, descent: Descent | None, wide: Member
    ) -> int | None:
        """The row of the point from which a new descent should start, if one should."""
        since = progress.optimum["seen"] if progress.optimum else 0
        since = since if descent else max(since, progress.since)
        fresh = (data.owners >= since) & data.held[data.owners]
        rows = np.flatnonzero(fresh & data.setup.task.known.holds(data.points, {}))[-512:]
        rows = rows[~data.exceeded[data.owners[rows]]]
        if not len(rows):
            return None
        points = np.where(data.setup.space.decided, data.points[rows], data.points[-1])
        row = int(rows[wide.mean(points).argmax()])
        if descent:
            if (
                progress.share == 1
                or descent.trust.distance(data.points[row]) <= descent.trust.span
            ):
                return None
            lead, doubt = _advantage(data, wide, row, descent.place.centre)
            return row if lead > (SURE * doubt if progress.ahead else 0) else None
        if progress.optimum is None:
            return row
        best = progress.optimum["centre"]
        elsewhere = np.ptp(data.points[[row, best]], axis=0).max() > NEAR
        if elsewhere and self._is_eager(data) and data.told >= progress.since + EXPLORE:
            return row
        lead, doubt = _advantage(data, wide, row, best)
        return row if lead > SURE * doubt else None

    def _judged(
        self,
        data: Dataset,
        progress: Progress,
        descent: Descent,
        wide: Member | None,
        far: Callable[[], Fit],
    ) -> Progress:
        """With the descent's share of the queries, and with its end if it has converged."""
        space, lead = data.setup.space, progress.lead
        movable = space.continuous.sum() / sum(space.axes[name].size > 1 for name in space.chosen)
        steep = self._is_eager(data) and movable == 1 and _slopes_are_clear(descent)
        if wide is not None and not steep:
            lead = _lead(descent, wide)
        share = np.clip(expit(lead / 2), *SHARES) if self.eager else SHARES[1] * (lead > MARGIN)
        deficit, ahead = 0.0, steep or lead > (0 if self.eager else MARGIN)
        place, share = descent.place._asdict(), 1.0 if steep else float(share * movable)
        if ahead and progress.optimum:
            deficit, ahead = _standing(data, descent, progress.optimum["centre"], far)
        progress = progress._replace(descent=place, lead=lead, share=share, ahead=bool(ahead))
        if not descent.fit.data.numeric or not (progress.share or progress.ahead):
            return progress
        # Until the metric has been learned, short steps may only mean that a valley is unseen.
        mature = data.told - progress.since >= 2 * space.continuous.sum()
        least = max(CONVERGED * data.spread if mature else 0, HOPELESS * deficit)
        if descent.trust.radius > 3 * ROUNDING and _last_change(data, descent) >= least:
            return progress
        optimum = place if ahead else progress.optimum
        return progress._replace(
            descent=None, since=data.told, optimum=optimum, share=0.0, ahead=False
        )


def _standing(
    data: Dataset, descent: Descent, optimum: int, far: Callable[[], Fit]
) -> tuple[float, bool]:
    """How far the descent is surely behind the `optimum` in this row, and whether it is ahead."""
    rows = optimum, descent.place.centre
    if np.ptp(data.points[[*rows]], axis=0).max() < NEAR:
        deficit = _advantage(data, descent.member, *rows)[0]
        return deficit, deficit < 0
    deficit, doubt = _advantage(data, lambda: next(far().members({})), *rows)
    return deficit - doubt, deficit + (1 if descent.trust.radius < NEAR else SURE) * doubt < 0


def _advantage(
    data: Dataset, judge: Member | Callable[[], Member], first: int, second: int
) -> tuple[float, float]:
    """How much better the point in one row is than that in another, and the doubt about that.

    Both are in the user's units. Values settle it, unless they are known to be noisy.
    """
    points, space = data.points[[second, first]], data.setup.space
    read = data.values[data.owners[[second, first]]]
    alike = not np.ptp(points[:, ~space.decided], axis=0).any()
    if data.exact is not False and alike and not np.isnan(read).any():
        return float(data.setup.sign * (read[1] - read[0])), 0.0
    member = judge() if callable(judge) else judge
    lead, std = member.leads(np.where(space.decided, points, data.points[-1]))
    return float(lead[1] * member.unit), float(std[1] * member.unit)


def _lead(descent: Descent, wide: Member) -> float:
    """By how many nats the local model predicts the nearer half of its results better."""
    nearer = descent.place.window[: (len(descent.place.window) + 1) // 2]
    ours, theirs = descent.member.forecast(nearer), wide.forecast(nearer)
    if ours is None or theirs is None or len(descent.place.window) < 2:
        return 0.0
    return float((ours - theirs).clip(-MOST, MOST).sum())


def _slopes_are_clear(descent: Descent) -> bool:
    """Whether each result tells the slope, and those nearest the incumbent exceed their noise."""
    data = descent.fit.data
    if not data.reads_slopes or descent.trust.exact:
        return data.reads_slopes
    return descent.member.noise_share(descent.place.window[:3]) < NOISY


def _last_change(data: Dataset, descent: Descent) -> float:
    """How much the objective differs between the incumbent and the last two steps' results."""
    window, local = descent.place.window, descent.fit.data
    count = 2 + 2 * -(-int(data.setup.space.continuous.sum()) * len(window) // local.rows)
    steps: Array = neighbourhood.distances(local, descent.trust, as_steps=True)
    count -= int(len(window) < 2 or steps[window[1]] > 0)  # unless the incumbent was repeated
    if len(window) < count:
        return np.inf
    points = np.vstack([descent.trust.centre, data.points[data.mask(window[:count])[data.owners]]])
    mean = descent.member.mean(points)
    return float(np.abs(mean - mean[0]).max() * descent.member.unit)
