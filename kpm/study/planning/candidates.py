"""Finding the settings that could be the best: the incumbent and its contenders."""

from __future__ import annotations

import numpy as np
from scipy.optimize import Bounds, minimize

from kpm.acquisition.gaps import expected_improvement
from kpm.functionals import layout
from kpm.models.gp import process_of
from kpm.models.posterior.process import Process, Projection
from kpm.study.planning.region import Region, distinct
from kpm.study.planning.situation import Situation
from kpm.study.space.parameters import Array
from kpm.study.surrogate.fit import Fit

POOL = 512
CONTENDERS = 64
WORK = 2**19
"""About the most kernel evaluations between the pool and the data."""

FIRST_STEP = 0.1
"""A climb measures its moves in tenths of the cube, since L-BFGS-B first tries a step of 1."""

LISTED = 4096
"""A finite space of up to this many settings is searched whole."""


class CandidateSearch:
    """One round's search of the allowed region, under the model `fit`.

    Attributes:
        size: About how many settings a pool has, unless the space is `listed` whole.
        count: How many contenders a round has.
    """

    def __init__(self, fit: Fit, situation: Situation, rng: np.random.Generator) -> None:
        self.fit, self.rng, space = fit, rng, fit.spec.definition.space
        self.region = Region.of(fit, situation)
        self.atoms = layout.terms(fit.objective(np.zeros((1, space.width))))[0].atoms
        updates = process_of(fit.model).updates
        data = sum(t.atoms for u in updates for t in layout.terms(u.anchors.functionals))
        least = min(64 * space.width, POOL // 2)
        self.size = int(np.clip(WORK / (self.atoms * max(data, 1)), least, POOL))
        self.count = CONTENDERS // (1 if self.atoms == 1 else 2)
        self.listed = space.size <= LISTED

    def pool(self, starts: int = 1, steps: int = 4) -> Array:
        """Allowed settings, spread out and gathered about the good ones, the best mean first."""
        region, size = self.region, self.size
        spread = region.spread(LISTED if self.listed else size // 2, self.rng)
        unit_x = region.safe(
            distinct(np.vstack([region.admit(self.fit.data.tried[-size // 4 :]), spread]))
        )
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
        if not free.any():
            return start[None]

        def moved(move: Array) -> Array:
            point = start.copy()
            point[free] += FIRST_STEP * move
            return point

        def descent(move: Array) -> tuple[float, Array]:
            height, slope = self.fit.mean_and_slope(moved(move))
            return -height, -FIRST_STEP * slope[free]

        bounds = Bounds(-start[free] / FIRST_STEP, (1 - start[free]) / FIRST_STEP)
        options = {"maxfun": steps, "maxls": 4, "ftol": 1e-10, "gtol": 1e-6}
        move = minimize(descent, 0 * start[free], jac=True, bounds=bounds, options=options).x
        return np.array([moved(share * move) for share in (1, 0.75, 0.5, 0.25)])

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
