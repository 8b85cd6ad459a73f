"""Independent Gaussian processes of m outputs, which share their kernel's parts and one solve."""

from __future__ import annotations

from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from kpm import functionals
from kpm.kernels.gram import Gram
from kpm.models.linalg import scaled_root
from kpm.space.space import Space
from kpm.surrogates.outputs.outliers import Errors
from kpm.surrogates.outputs.readings import Outcomes, Readings

PRIOR = {"quadratic": 3.0, "smooth": 0.03, "drift": 0.001, "far": 0.3, "value": 1e-5, "slope": 1e-5}
"""The variances that are expected beside the level and each knob's slope, whose own is 1: of a
quadratic, the stationary kernel, a random walk along the clock, a misfit that grows with the cube
of the distance from the origin, and the noise that is not told."""

FACTOR, LEFT = 0.1, 0.1
"""The variance that is expected of the factor on a prior's mean, about 1. What that mean leaves of
an output is expected to be at least this share of it."""

WEIGHT, TAIL = 0.6, 0.25
"""A variance's prior is worth so many readings, and pulls with this power of its ratio."""

JITTER, ABSENT = 1e-11, 1e12
"""The noise that steadies a solve, as a share of the prior's variance, and that of no reading."""


class Frame(NamedTuple):
    """The coordinates z of a model: moves from an `origin`, in units of a `length`."""

    space: Space
    origin: Tensor
    length: float

    def __call__(self, x: Tensor) -> Tensor:
        moves = x - self.origin
        if self.space.periodic.any():
            moves = moves - moves.detach().round() * x.new_tensor(self.space.periodic)
        return moves / self.length


class Projection(NamedTuple):
    """`... x n x d` points `z`, the `... x m x n x k` features in which the outputs are linear,
    their `... x m x n` means, and their whitened covariances with the N rows, `... x m x N x n`."""

    z: Tensor
    linear: Tensor
    mean: Tensor
    cross: Tensor


class Process:
    """Each output is its `centre` plus its `scale` times a polynomial and a stationary function.

    If the `outcomes` have a prior, that is added too, with a factor that is learned.

    Args:
        smooth: The stationary kernel, on z.
        left: The results that it does not hold, and only predicts.
    """

    def __init__(
        self, read: Readings, outcomes: Outcomes, frame: Frame, smooth: Gram, left: list[int]
    ) -> None:
        self.frame, self._smooth, tensor = frame, smooth, frame.origin.new_tensor
        z, clock, axes = frame(tensor(read.x)), frame.space.clock, outcomes.axes
        self._clock = frame.space.columns[clock].start if clock else None
        sloped = np.flatnonzero(np.isfinite(read.numbers[..., 1:]).any((1, 2))).tolist()
        self.rows, self.count = functionals.value(z), len(z)
        if sloped:
            self.rows = functionals.stack([self.rows, functionals.gradient(z[sloped], axes)])
        y, noise = (
            tensor(np.hstack([t[..., 0].T, *(frame.length * t[sloped, :, 1:])]))
            for t in (read.numbers, read.noise)
        )
        # A row is p·∇ at the point q or, for a value, p is that point itself.
        self._p = torch.cat([z, torch.eye(z.shape[1]).to(z)[axes].repeat(len(sloped), 1)])
        self._q = torch.cat([z, 2 * z[sloped].repeat_interleave(len(axes), 0)])
        self._level = (torch.arange(len(self._p), device=z.device) < len(z)).to(z)
        self._linear = torch.cat([self._level[:, None], self._p], 1).expand(len(y), -1, -1)
        self._results = np.append(read.results, read.results[sloped].repeat(len(axes)))
        self._left, self._readings = tensor(np.isin(self._results, left)) > 0, y
        self.seen = y.isfinite() & ~self._left
        self.centre, self.scale = self._scaling(y, noise)
        self.prior = tensor([1.0] * (1 + z.shape[1]) + [*PRIOR.values()]).expand(len(y), -1)
        self._known = outcomes.prior
        if self._known:
            slopes = frame.length * tensor(self._known.slopes(read.x[sloped])[..., axes])
            y = y - self._adopt(torch.hstack([self._known(tensor(read.x)).T, *slopes]), noise)
        self._y = ((y - self.centre * self._level) / self.scale).nan_to_num()
        self._noise = (noise.nan_to_num() / self.scale) ** 2
        same, crossed = (self._p @ self._p.T) * (self._q @ self._q.T), self._p @ self._q.T
        walk = self._walk(self._p, self._p) * self._level * self._level[:, None]
        quadratic = (same + crossed * crossed.T) / 2
        self._parts = torch.stack([quadratic, smooth(self.rows, self.rows), walk])
        squares = self._q.square().sum(1)
        far, untold = squares**2 * squares.where(self._level > 0, 0.5), noise.isnan() & y.isfinite()
        own = far.expand_as(y), untold * self._level, untold * (1 - self._level)
        self._diagonals = torch.stack(own, 1)

    def _adopt(self, known: Tensor, noise: Tensor) -> Tensor:
        """Take a prior that reads `m x N` at the rows as the mean, and return it without gaps.

        Where it fails, the plane through its other rows stands in for it.
        """
        works = known.isfinite() & self.seen
        if not works.any():
            self._known = None
            return torch.zeros_like(known)
        self.informed, rows = works.any(1), self._linear * works[..., None]
        ridge = torch.diag(1e-6 * (torch.arange(rows.shape[2]) > 0) + 1e-12).to(rows)
        self._plane = torch.linalg.solve(
            rows.mT @ rows + ridge, rows.mT @ known.nan_to_num()[..., None]
        )
        known = self._filled(known, self._linear)
        centre, scale = self._scaling(self._readings - known, noise)
        self._base, self.centre = self.centre - centre, centre
        self.scale = scale.clamp(LEFT * self.scale, self.scale)
        self._linear = self._beside(known - self._base * self._level, self._linear)
        self.prior = torch.hstack([torch.full_like(scale, FACTOR), self.prior])
        return known

    def _filled(self, known: Tensor, linear: Tensor) -> Tensor:
        return known.where(
            known.isfinite() & self.informed[:, None], (linear @ self._plane)[..., 0]
        )

    def _beside(self, change: Tensor, linear: Tensor) -> Tensor:
        """The features, after that of the prior's factor."""
        return torch.cat([(change / self.scale)[..., None], linear], -1)

    @property
    def factors(self) -> dict[int, float]:
        """The mean of the prior's factor, for each output of which it has said anything."""
        if not self._known:
            return {}
        factors = 1 + self._slopes[:, 0] * (self._weights * self._linear[..., 0]).sum(1)
        return {i: each for i, each in enumerate(factors.tolist()) if self.informed[i]}

    def follow(self, other: Process) -> None:
        """Solve under the variances of a process that has fewer readings, and so another scale."""
        ratio = ((other.scale / self.scale) ** 2).expand_as(other.variances).clone()
        ratio[:, : bool(other._known)] = 1
        variances = self.prior.clone()  # a new reading may be the first at which the prior works
        variances[:, -ratio.shape[1] :] = other.variances * ratio
        self.condition(variances)

    def _scaling(self, y: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
        """`m x 1` each: the value nearest the origin, and the typical slope from there."""
        seen, level, y = self.seen, self._level, y.where(self.seen, np.nan)
        if not self.count:
            return y.new_zeros(len(y), 1), y.new_ones(len(y), 1)
        nearest = torch.where(seen & (level > 0), self._p.square().sum(1), np.inf).argmin(1)
        centre = y.gather(1, nearest[:, None]).nan_to_num()
        apart = (self._p - self._p[nearest, None] * level[:, None]).square().sum(2) * seen
        changes = (y - centre * level).nan_to_num().square()
        slope = (changes.sum(1) / apart.sum(1)).nan_to_num(0, 0).sqrt()[:, None]
        usual = torch.maximum(centre.abs(), 10 * noise.nan_to_num().amax(1, keepdim=True))
        return centre, slope.where(slope > 0, usual.where(usual > 0, 1.0))

    def _walk(self, a: Tensor, b: Tensor) -> Tensor:
        if self._clock is None:
            return a.new_zeros(())
        s, t = a[..., self._clock, None], b[..., None, :, self._clock]
        return (s.abs() + t.abs() - (s - t).abs()) / 2

    def condition(self, variances: Tensor) -> None:
        """Solve under these variances, which are shaped like `prior`."""
        self.variances, linear = variances, self._linear
        self._slopes, self._sizes, own = variances.split([linear.shape[2], 3, 3], 1)
        matrix = (linear * self._slopes[:, None]) @ linear.mT
        matrix += torch.tensordot(self._sizes, self._parts, 1)
        noise = (own[..., None] * self._diagonals).sum(1) + self._noise
        noise += JITTER * matrix.diagonal(0, 1, 2)
        self._outside = (matrix + noise.diag_embed())[..., self._left]
        std = (noise + ABSENT * ~self.seen).sqrt()
        root = std[..., None] * scaled_root(matrix, 1 / std)
        identity = torch.eye(linear.shape[1]).to(root)
        self._whiten = torch.linalg.solve_triangular(root, identity, upper=False)
        held = (self._y * self.seen)[..., None]
        self._weights = (self._whiten.mT @ (self._whiten @ held))[..., 0]

    def learn(self, variances: Tensor, sweeps: int, exact: bool) -> None:
        """Condition on the variances that MacKay's fixed point for the evidence reaches."""
        for _ in range(sweeps):
            self.condition(self._quiet(variances, exact))
            precision, weights = self._whiten.mT @ self._whiten, self._weights
            fits = [
                (weights[:, None] @ self._linear)[:, 0].square(),
                torch.einsum("pij,mi,mj->mp", self._parts, weights, weights),
                (self._diagonals * weights[:, None].square()).sum(2),
            ]
            costs = [
                (self._whiten @ self._linear).square().sum(1),
                precision.flatten(1) @ self._parts.flatten(1).T,
                (self._diagonals * precision.diagonal(0, 1, 2)[:, None]).sum(2),
            ]
            fit, cost = (variances * torch.cat(each, 1).clamp_min(0) for each in (fits, costs))
            pull = (self.prior / variances) ** TAIL
            variances = variances * (fit + WEIGHT * pull) / (cost + WEIGHT / pull)
        self.condition(self._quiet(variances, exact))

    @staticmethod
    def _quiet(variances: Tensor, exact: bool) -> Tensor:
        quiet = variances[:, -2:].clamp_max(JITTER if exact else np.inf)
        return torch.cat([variances[:, :-2], quiet], 1)

    @property
    def value_noise(self) -> Tensor:
        """`m`, the standard deviations that have been learned for values, in the user's units."""
        return self.variances[:, -2].sqrt() * self.scale[:, 0]

    @cached_property
    def errors(self) -> Errors:
        """Of each row, given the others that it holds, once the variances are final."""
        variance, left = 1 / self._whiten.square().sum(1), self._left
        error, cross = self._weights * variance, self._outside * self.seen[..., None]
        error[:, left] = self._y[:, left] - (self._weights[:, None] @ cross)[:, 0]
        own = self._outside[:, left].diagonal(0, 1, 2)
        variance[:, left] = (own - (self._whiten @ cross).square().sum(1)).maximum(JITTER * own)
        whole = (self._weights * self._y * self.seen).sum(1)
        parts = self._level == 0, self._readings, error * self.scale, error**2 / variance, whole
        return Errors(self._results, *(each.cpu().numpy() for each in parts))

    def _mixed(self, a: Tensor, b: Tensor, parts: list[Tensor]) -> Tensor:
        """`... x m x len(a) x len(b)` prior covariances of rows with these linear features."""
        total = a @ (b * self._slopes[:, None]).mT
        for size, part in zip(self._sizes.T, parts, strict=True):
            if part.dim():
                total = torch.addcmul(total, size[:, None, None], part[..., None, :, :])
        return total

    def project(self, x: Tensor) -> Projection:
        z = self.frame(x)
        walk = self._walk(self._p, z)
        parts = [
            (self._p @ z.mT) * (self._q @ z.mT),
            self._smooth(self.rows, functionals.value(z)),
            walk * self._level[:, None] if walk.dim() else walk,
        ]
        linear, mean = torch.cat([torch.ones_like(z[..., :1]), z], -1)[..., None, :, :], self.centre
        if self._known:
            known = self._filled(self._known(x).mT, linear)
            linear = self._beside(known - self._base, linear.expand(*known.shape, -1))
            mean = mean + known
        cross = self._mixed(self._linear, linear, parts)
        mean = mean + self.scale * (self._weights[:, None] @ cross)[..., 0, :]
        return Projection(z, linear, mean, self._whiten @ cross)

    def covariance(self, a: Projection, b: Projection) -> Tensor:
        """`... x m x len(a) x len(b)`, in the user's units."""
        smooth = self._smooth(functionals.value(a.z), functionals.value(b.z))
        parts = [(a.z @ b.z.mT).square(), smooth, self._walk(a.z, b.z)]
        prior = self._mixed(a.linear, b.linear, parts)
        return (prior - a.cross.mT @ b.cross) * self.scale[..., None] ** 2
