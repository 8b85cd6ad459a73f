"""Finding the settings that could be the best: the incumbent and its contenders."""

from __future__ import annotations

import numpy as np

from kpm.acquisition.belief import Belief
from kpm.acquisition.gaps import expected_improvement
from kpm.acquisition.kernel_belief import KernelBelief
from kpm.functionals import layout
from kpm.models.posterior.process import Process, Projection
from kpm.search import climb
from kpm.search.region import IDENTICAL, SAME, Region, distinct
from kpm.space.parameters import ROUNDING, Array
from kpm.surrogates.ensemble.member import Member

POOL = 512
CONTENDERS = 64
WORK = 2**19
"""About the most kernel evaluations between the pool and the data."""

LISTED = 4096
"""A finite space of up to this many settings is searched whole."""

LOCAL_POOL, LOCAL_CONTENDERS, LOCAL_STEPS = 128, 24, 12
"""A local model has one peak, which is worth climbing well, and few rivals to it."""

STEP_SHARE = 0.2
"""Where one result tells the slope, those rivals lie within this share of the step."""

HALVINGS = 12
"""A step that fails is tried again at up to so many shorter lengths."""


class CandidateSearch:
    """One round's search of the allowed `region`, under one `member` of the ensemble.

    Attributes:
        size: About how many settings a pool has, unless the space is `listed` whole.
        count: How many contenders a round has.
        resolution: Settings closer than this count as the same query.
    """

    def __init__(self, member: Member, region: Region, rng: np.random.Generator) -> None:
        self.member, self.region, self.rng, space = member, region, rng, region.space
        self.atoms = layout.terms(member.objective(np.zeros((1, space.width))))[0].atoms
        updates = member.model.process.updates
        data = sum(t.atoms for u in updates for t in layout.terms(u.anchors.functionals))
        least = min(64 * space.width, POOL // 2)
        self.size = int(np.clip(WORK / (self.atoms * max(data, 1)), least, POOL))
        self.count = CONTENDERS // (1 if self.atoms == 1 else 2)
        self.listed, self.resolution = space.size <= LISTED, SAME

    def pool(self, starts: int = 1, steps: int = 4) -> Array:
        """Allowed settings, spread out and gathered about the good ones, the best mean first."""
        region, size = self.region, self.size
        spread = region.spread(LISTED if self.listed else size // 2, self.rng)
        unit_x = region.safe(
            distinct(np.vstack([region.admit(self.member.data.tried[-size // 4 :]), spread]))
        )
        order = np.argsort(-(mean := self.member.mean(unit_x)), kind="stable")
        unit_x, mean = unit_x[order], mean[order]
        if self.listed:
            return unit_x
        peaks = region.admit(
            np.vstack([climb.path(self.member, region, start, steps) for start in unit_x[:starts]])
        )
        peaks = np.vstack([peaks, unit_x[:1]])
        top = peaks[[self.member.mean(peaks).argmax()]]
        good = unit_x[self.rng.integers(max(len(unit_x) // 16, 1), size=size // 8)]
        near = region.around(
            np.vstack([top.repeat(3 * size // 8, 0), good]), spread, self.rng, self.member.metric
        )
        new = np.vstack([peaks, near])
        unit_x, mean = np.vstack([new, unit_x]), np.append(self.member.mean(new), mean)
        return region.safe(distinct(unit_x[np.argsort(-mean, kind="stable")]))

    def contenders(self, process: Process, pool: Array) -> Array:
        """The incumbent, which leads the `pool`, then its likeliest rivals under `process`."""
        if process.iterative:
            return pool[np.append(0, 1 + self.rng.permutation(len(pool) - 1)[: self.count // 2])]
        return pool[self.rank(process, process.project(self.member.objective(pool)))[: self.count]]

    def belief(self, belief: KernelBelief, contenders: Array) -> Belief:
        """The game that is played on these contenders, given that of the objective alone."""
        return belief

    def rank(self, process: Process, rows: Projection) -> np.ndarray:
        """Row 0, then the others, drawn by their expected improvement on it."""
        variance, first = process.variance(rows), rows.mean.new_zeros(1).long()
        cross = process.covariance(rows[first], rows)[0]
        std = (variance + variance[0] - 2 * cross).clamp_min(0).sqrt()
        improvement = expected_improvement(rows.mean - rows.mean[0], std).cpu().numpy()
        score = np.log(improvement + 1e-300) + self.rng.gumbel(size=len(improvement))
        score[0] = np.inf
        return np.argsort(-score, kind="stable")


class LocalSearch(CandidateSearch):
    """The same within the reach of a local model."""

    def __init__(self, member: Member, region: Region, rng: np.random.Generator) -> None:
        super().__init__(member, region, rng)
        self.size, self.count = LOCAL_POOL, LOCAL_CONTENDERS
        stretch = 1 if member.metric is None else np.linalg.norm(member.metric, 2)
        self.resolution = min(SAME, member.state.reach / stretch / 10)

    def pool(self, starts: int = 1, steps: int = 0) -> Array:
        member, region, rng = self.member, self.region, self.rng
        centre, reach, free = (
            np.array(member.state.centre),
            member.state.reach,
            region.space.continuous,
        )
        way = climb.path(member, region, centre, max(steps, LOCAL_STEPS))
        if len(region.failed) and member.spec.definition.goal == "local":
            clear = _shortened(region, centre, way[0])
            if clear is not None and not region.same(clear, way[:1], ROUNDING).any():
                way, reach = clear, float(member.distance(clear[0]))
        basis = np.eye(len(free)) if member.metric is None else np.linalg.inv(member.metric)
        width = (
            STEP_SHARE * max(float(member.distance(way[0])), reach / 10)
            if member.spec.reads_slopes
            else reach
        )
        scales = width * np.exp(rng.uniform(np.log(0.03), 0, (self.size, 1))) / np.sqrt(free.sum())
        near = way[0] + scales * rng.standard_normal((self.size, free.sum())) @ basis[free]
        near = (
            centre
            + region.space.moves(centre, near)
            * (reach / np.maximum(member.distance(near), reach))[:, None]
        )
        unit_x = region.admit(np.vstack([way, centre, near]))
        if not len(unit_x):  # new bounds or constraints have left the centre outside
            return super().pool()
        return region.safe(unit_x[np.argsort(-member.mean(unit_x), kind="stable")], self.resolution)


def stride(member: Member, region: Region) -> Array | None:
    """The step to a local model's peak, as `_shortened` leaves it."""
    centre = np.array(member.state.centre)
    return _shortened(region, centre, climb.path(member, region, centre, climb.FULL_STEPS)[0])


def _shortened(region: Region, centre: Array, peak: Array) -> Array | None:
    """The end of a step that is halved until it is clear of failures. None if it is nil."""
    shares = 0.5 ** np.arange(HALVINGS if len(region.failed) else 1)
    way = region.admit(centre + shares[:, None] * (peak - centre))
    way = way[~region.same(way, centre[None], 1e-15)[:, 0]]
    return region.safe(way, IDENTICAL)[:1] if len(way) else None


def search(member: Member, region: Region, rng: np.random.Generator) -> CandidateSearch:
    return (CandidateSearch if member.state.window is None else LocalSearch)(member, region, rng)
