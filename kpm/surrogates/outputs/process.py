"""Independent Gaussian processes of m outputs, which share their kernel's parts and one solve."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from kpm import functionals
from kpm.kernels.gram import Gram
from kpm.space.space import Space
from kpm.surrogates.outputs.readings import Readings

PRIOR = {"quadratic": 3.0, "smooth": 0.03, "drift": 0.001, "far": 0.3, "value": 1e-5, "slope": 1e-5}
"""The variances that are expected beside the level and each knob's slope, whose own is 1: of a
quadratic, the stationary kernel, a random walk along the clock, a misfit that grows with the cube
of the distance from the origin, and the noise that is not told."""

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
    """`... x n x d` points `z`, their `... x m x n` means, and their whitened covariances with the
    N rows, `... x m x N x n`."""

    z: Tensor
    mean: Tensor
    cross: Tensor


class Process:
    """Each output is its `centre` plus its `scale` times a polynomial and a stationary function.

    Args:
        smooth: The stationary kernel, on z.
        axes: The columns along which the readings have slopes.
    """

    def __init__(self, read: Readings, axes: list[int], frame: Frame, smooth: Gram) -> None:
        self.frame, self._smooth, tensor = frame, smooth, frame.origin.new_tensor
        z, clock = frame(tensor(read.x)), frame.space.clock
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
        self._linear = torch.cat([self._level[:, None], self._p], 1)
        self.seen, self._told = y.isfinite(), noise.isfinite()
        self.centre, self.scale = self._scaling(y, noise)
        self._y = ((y - self.centre * self._level) / self.scale).nan_to_num()
        self._noise = torch.where(self.seen, (noise.nan_to_num() / self.scale) ** 2, ABSENT)
        same, crossed = (self._p @ self._p.T) * (self._q @ self._q.T), self._p @ self._q.T
        walk = self._walk(self._p, self._p) * self._level * self._level[:, None]
        quadratic = (same + crossed * crossed.T) / 2
        self._parts = torch.stack([quadratic, smooth(self.rows, self.rows), walk])
        squares = self._q.square().sum(1)
        far, untold = squares**2 * squares.where(self._level > 0, 0.5), ~self._told & self.seen
        own = far.expand_as(y), untold * self._level, untold * (1 - self._level)
        self._diagonals = torch.stack(own, 1)
        self.prior = tensor([1.0] * (1 + z.shape[1]) + [*PRIOR.values()]).expand(len(y), -1)

    def _scaling(self, y: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
        """`m x 1` each: the value nearest the origin, and the typical slope from there."""
        seen, level = self.seen, self._level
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
        self._slopes, self._sizes, own = variances.split([linear.shape[1], 3, 3], 1)
        matrix = (linear * self._slopes[:, None]) @ linear.T
        matrix += torch.tensordot(self._sizes, self._parts, 1)
        diagonal = matrix.diagonal(0, 1, 2)
        diagonal += (own[..., None] * self._diagonals).sum(1) + self._noise + JITTER * diagonal
        root = torch.linalg.cholesky(matrix)
        identity = torch.eye(len(linear)).to(root)
        self._whiten = torch.linalg.solve_triangular(root, identity, upper=False)
        self._weights = (self._whiten.mT @ (self._whiten @ self._y[..., None]))[..., 0]

    def learn(self, variances: Tensor, sweeps: int, exact: bool) -> None:
        """Condition on the variances that MacKay's fixed point for the evidence reaches."""
        for _ in range(sweeps):
            self.condition(self._quiet(variances, exact))
            precision, weights = self._whiten.mT @ self._whiten, self._weights
            fits = [
                (weights @ self._linear).square(),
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

    def misfits(self) -> Tensor:
        """`m x n`: each value's squared standardised error, given all the other rows."""
        return (self._weights.square() / self._whiten.square().sum(1))[:, : self.count]

    def _mixed(self, linear: Tensor, z: Tensor, parts: list[Tensor]) -> Tensor:
        """`... x m x a x n` prior covariances of a rows with the values at z."""
        own = torch.cat([torch.ones_like(z[..., :1]), z], -1)[..., None, :, :]
        total = linear[..., None, :, :] @ (own * self._slopes[:, None]).mT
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
        cross = self._mixed(self._linear, z, parts)
        mean = self.centre + self.scale * (self._weights[:, None] @ cross)[..., 0, :]
        return Projection(z, mean, self._whiten @ cross)

    def covariance(self, a: Projection, b: Projection) -> Tensor:
        """`... x m x len(a) x len(b)`, in the user's units."""
        smooth = self._smooth(functionals.value(a.z), functionals.value(b.z))
        linear = torch.cat([torch.ones_like(a.z[..., :1]), a.z], -1)
        prior = self._mixed(linear, b.z, [(a.z @ b.z.mT).square(), smooth, self._walk(a.z, b.z)])
        return (prior - a.cross.mT @ b.cross) * self.scale[..., None] ** 2
