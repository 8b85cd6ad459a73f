"""The kernels of items: an effect of each one's own, and one lengthscale for many features."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import torch
from gpytorch.kernels import AdditiveKernel, Kernel, RBFKernel, ScaleKernel
from torch import Tensor

from kpm.kernels import FeatureKernel
from kpm.models.pairs import labels
from kpm.models.priors import DUEL_AMPLITUDE, LogScalePrior, on_log_scale, smooth_kernel
from kpm.space.parameters import Choice
from kpm.space.space import Space

OWN, OWN_SPREAD = 0.15, 2.5
"""An item's own effect is expected to be this share of the objective's size. The spread is that of
its log variance, and wide, since features may explain everything or nothing."""

WIDE = 24
"""With more columns than this, there are too few items to give each column a lengthscale."""

REACH = 1.0
"""Their one lengthscale is expected to be this many times the distance between two items."""

RIVALRY = 2.0
"""The expected size of their utilities, in units of a vote's noise. Items on one list are closer
than the ends of a knob."""


def effects(space: Space, votes: bool) -> Kernel | None:
    """An independent effect for each item that has features, or None if there is no such item."""
    variance, parts = (OWN * (DUEL_AMPLITUDE if votes else 1)) ** 2, []
    for name in (name for name, axis in space.axes.items() if axis.features):
        apart = FeatureKernel(_Scattered(space.columns[name]), RBFKernel().requires_grad_(False))
        prior = LogScalePrior(variance, OWN_SPREAD)
        parts.append(
            ScaleKernel(
                apart, outputscale_prior=prior, outputscale_constraint=on_log_scale(variance)
            )
        )
    return AdditiveKernel(*parts).double() if parts else None


@dataclass(frozen=True)
class _Scattered:
    """Places that lie many lengthscales apart for any two points that differ in these `columns`."""

    columns: slice

    def __call__(self, x: Tensor) -> Tensor:
        digits = labels(x[..., self.columns])[..., None] >> torch.arange(0, 40, 8, device=x.device)
        return 8 * (digits & 255) + 0 * x[..., :1]  # so that its derivatives exist, and are 0


def are_wide(space: Space) -> bool:
    """Whether the space is one long list of options, or of items with many features."""
    first, *others = space.parameters.values()
    return not others and isinstance(first, Choice) and space.width > WIDE


def kernel(space: Space, votes: bool, size: float) -> Kernel:
    """An RBF kernel with one lengthscale, which is nearly linear if that is long."""
    distance = float(np.sqrt(2 * space.listing().var(0).sum()))
    return smooth_kernel(REACH * distance, size * (RIVALRY if votes else 1))
