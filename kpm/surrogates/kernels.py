"""A study's default kernels, and how they follow a metric, a trust region and periodic axes."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
import torch
from gpytorch.kernels import Kernel
from torch import Tensor

from kpm.kernels import FeatureKernel
from kpm.kernels.bowl import Bowl, Quadratic
from kpm.kernels.features import Zoomed
from kpm.models.priors import (
    DUEL_AMPLITUDE,
    default_kernel,
    default_lengthscale,
    smooth_kernel,
)
from kpm.space.parameters import Array, Real
from kpm.space.space import Space
from kpm.surrogates import items
from kpm.surrogates.setup import Setup
from kpm.surrogates.trust import TrustRegion

SMOOTH = 1.5
"""Under a learned metric, features are expected to be this many times as wide and as high."""

LOCAL_LENGTH, LOCAL_AMPLITUDE = 2.2, 5.0
"""A local model is nearly a polynomial: its lengthscale is this many spans, and it is tall."""


def by_axis(setup: Setup, size: float = 1.0, bowl: bool = False) -> Kernel:
    """A lengthscale for each axis, with `size` times the usual amplitude."""
    if items.are_wide(setup.space):
        return items.kernel(setup.space, setup.votes, size)
    columns = setup.space.width + int(setup.space.periodic.sum())
    return default_kernel(columns, setup.votes, size, bowl * int(knobs(setup.space).sum()))


def smooth(setup: Setup, size: float = 1.0, bowl: bool = False) -> Kernel:
    """One lengthscale for the whole space, after a metric."""
    length = SMOOTH * default_lengthscale(setup.space.width)
    amplitude = size * SMOOTH * (DUEL_AMPLITUDE if setup.votes else 1)
    return smooth_kernel(length, amplitude, bowl * int(knobs(setup.space).sum()))


def local(setup: Setup) -> Kernel:
    """One lengthscale in units of a trust region's span."""
    return smooth_kernel(LOCAL_LENGTH, LOCAL_AMPLITUDE * (DUEL_AMPLITUDE if setup.votes else 1))


def knobs(space: Space) -> np.ndarray:
    """A mask of the columns that a bowl spans: chosen numbers with two ends and values between."""
    mask = np.zeros(space.width, dtype=bool)
    for name, parameter in space.chosen.items():
        mask[space.columns[name]] = isinstance(parameter, Real) and space.axes[name].size > 2
    return mask & ~space.periodic


def bowl_mean(kernel: Kernel, setup: Setup, metric: Array | None) -> Quadratic | None:
    """The mean that goes with this kernel, if it is a bowl: highest at the start or the middle."""
    if not isinstance(kernel, Bowl):
        return None
    space, start = setup.space, setup.task.start or {}
    (columns,), centre = knobs(space).nonzero(), np.full(space.width, 0.5)
    for name, value in start.items():
        centre[space.columns[name]] = space.axes[name].encode([value])
    places = columns - space.periodic.cumsum()[columns]  # `_Circles` puts the periodic ones last
    block = None if metric is None else setup.tensor(metric[np.ix_(columns, columns)])
    tensor = setup.tensor
    return Quadratic(kernel, tensor(centre), tensor(columns), tensor(places), block)


def reshaped(
    kernel: Kernel, setup: Setup, metric: Array | None, trust: TrustRegion | None
) -> Kernel:
    """`kernel` on the points times `metric`, in units of any trust region's span."""
    periodic, span = setup.space.periodic, trust.span if trust else 1.0
    with setup.device:
        if metric is None and not periodic.any():
            return Zoomed(1 / span, kernel) if trust else kernel
        matrix = setup.tensor((np.eye(len(periodic)) if metric is None else metric) / span)
        if not periodic.any():
            return FeatureKernel(matrix, kernel)
        if trust:
            return FeatureKernel(_Unrolled(periodic, setup.tensor(trust.centre), matrix), kernel)
        return FeatureKernel(_Circles(periodic, matrix), kernel)


@dataclass(frozen=True, eq=False)
class _Circles:
    """Each `periodic` column bent into a circle of the same length. The metric skips those."""

    periodic: np.ndarray
    metric: Tensor

    def __call__(self, x: Tensor) -> Tensor:
        angles = 2 * math.pi * x[..., self.periodic]
        circles = torch.cat([angles.cos(), angles.sin()], -1) / (2 * math.pi)
        return torch.cat([(x @ self.metric)[..., ~self.periodic], circles], -1)


@dataclass(frozen=True, eq=False)
class _Unrolled:
    """The shortest move from a `centre`, after a `metric`."""

    periodic: np.ndarray
    centre: Tensor
    metric: Tensor

    def __call__(self, x: Tensor) -> Tensor:
        moves = x - self.centre
        return (moves - moves.detach().round() * x.new_tensor(self.periodic)) @ self.metric
