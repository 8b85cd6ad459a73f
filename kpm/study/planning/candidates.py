"""Finding the settings that could be the best: the incumbent and its contenders."""

from __future__ import annotations

import numpy as np
from scipy.optimize import Bounds, minimize

from kpm.acquisition.gaps import expected_improvement
from kpm.models.posterior.process import Process, Projection
from kpm.study.planning.region import Region, distinct
from kpm.study.space.parameters import Array
from kpm.study.space.space import Params
from kpm.study.storage.history import History
from kpm.study.surrogate.fitter import Fit

POOL = 512
CONTENDERS = 64
WORK = 2**19
"""About the most kernel evaluations between the pool and the data."""

LISTED = 4096
"""A finite space of up to this many settings is searched whole."""


class CandidateSearch:
    """One round's search of the allowed region, under the model `fit`.

    Attributes:
        tried: The unit points of the settings with a result, the latest last.
        size: About how many settings a pool has, unless the space is `listed` whole.
        count: How many contenders a round has.
    """

    def __init__(
        self, fit: Fit, history: History, context: Params, rng: np.random.Generator
    ) -> None:
        self.fit, self.rng = fit, rng
        learner = fit.learner
        space = learner.definition.space
        failed = space.encode(
            [p for record in list(history.failed.values()) for p in record.points]
        )
        self.tried = np.array([*learner.tried.values()]).reshape(-1, space.width)
        self.region = Region(learner.definition, context, failed, self.tried)
        self.atoms = fit.objective(np.zeros((1, space.width)))._terms[0].atoms
        updates = fit.model._process.updates
        data = sum(t.atoms for u in updates for t in u.anchors.functionals._terms)
        least = min(64 * space.width, POOL // 2)
        self.size = int(np.clip(WORK / (self.atoms * max(data, 1)), least, POOL))
        self.count = CONTENDERS // (1 if self.atoms == 1 else 2)
        self.listed = space.size <= LISTED

    def pool(self, starts: int = 1, steps: int = 4) -> Array:
        """Allowed settings, spread out and gathered about the good ones, the best mean first."""
        region, size = self.region, self.size
        spread = region.spread(LISTED if self.listed else size // 2, self.rng)
        unit_x = region.safe(distinct(np.vstack([region.admit(self.tried[-size // 4 :]), spread])))
        order = np.argsort(-(mean := self.fit.mean(unit_x)), kind="stable")
        unit_x, mean = unit_x[order], mean[order]
        if self.listed:
            return unit_x
        peaks = region.admit(np.vstack([self._climb(start, steps) for start in unit_x[:starts]]))
        peaks = np.vstack([peaks, unit_x[:1]])
        top = peaks[[self.fit.mean(peaks).argmax()]]
        good = unit_x[self.rng.integers(max(len(unit_x) // 16, 1), size=size // 8)]
        near = region.around(np.vstack([top.repeat(3 * size // 8, 0), good]), spread, self.rng)
        new = np.vstack([peaks, near])
        unit_x, mean = np.vstack([new, unit_x]), np.append(self.fit.mean(new), mean)
        return region.safe(distinct(unit_x[np.argsort(-mean, kind="stable")]))

    def _climb(self, start: Array, steps: int) -> Array:
        """Points on the way from `start` to the nearest peak of the mean, the peak first."""
        free = self.region.space.continuous
        axes = np.eye(len(start))[free]
        probes = 1e-4 * np.vstack([0 * start, axes, -axes])

        def descent(move: Array) -> tuple[float, Array]:
            # Central differences are one batched call, and work with every kernel.
            heights = self.fit.mean(start + 0.1 * move @ axes + probes)
            return -heights[0], np.subtract(*np.split(heights[1:], 2)) / -2e-3

        if not free.any():
            return start[None]
        # A move is in tenths of the cube, which is the size of the first step.
        bounds = Bounds(-10 * start[free], 10 - 10 * start[free])
        options = {"maxfun": steps, "maxls": 4, "ftol": 1e-10, "gtol": 1e-6}
        move = minimize(descent, 0 * start[free], jac=True, bounds=bounds, options=options).x
        return start + np.array([[0.1], [0.075], [0.05], [0.025]]) * (move @ axes)

    def contenders(self, process: Process, pool: Array) -> Array:
        """The incumbent, which leads the `pool`, then its likeliest rivals under `process`."""
        if process.iterative:
            return pool[np.append(0, 1 + self.rng.permutation(len(pool) - 1)[: self.count // 2])]
        return pool[self.rank(process, process.project(self.fit.objective(pool)))[: self.count]]

    def rank(self, process: Process, rows: Projection) -> np.ndarray:
        """Row 0, then the others, drawn by their expected improvement on it."""
        variance, first = process.variance(rows), rows.mean.new_zeros(1).long()
        cross = process.covariance(rows[first], rows)[0]
        std = (variance + variance[0] - 2 * cross).clamp_min(0).sqrt()
        improvement = expected_improvement(rows.mean - rows.mean[0], std).cpu().numpy()
        score = np.log(improvement + 1e-300) + self.rng.gumbel(size=len(improvement))
        score[0] = np.inf
        return np.argsort(-score, kind="stable")
