"""The kernels of items: an effect of each one's own, and one lengthscale for many features."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
from gpytorch.kernels import AdditiveKernel, Kernel, ScaleKernel
from torch import Tensor

from kpm.models.priors import (
    AMPLITUDE_SPREAD,
    DUEL_AMPLITUDE,
    LogScalePrior,
    on_log_scale,
    smooth_kernel,
)
from kpm.space.parameters import Choice
from kpm.space.space import Space

OWN, OWN_SPREAD = 0.15, 2.5
"""An item's own effect is expected to be this share of the objective's size. The spread is that of
its log variance, and wide, since features may explain everything or nothing."""

ROUNDING = 1e-10
"""Two items are one if their projections are this close."""

WIDE = 24
"""With more columns than this, there are too few items to give each column a lengthscale."""

RIVALRY = 1.5
"""The expected size of their utilities, in units of a vote's noise."""

ABOVE = 0.4
"""The share of its usual spread that the prior on this size has above its median. Too large a size
leads to duels of neighbours, which cannot refute it, while too small a one is soon corrected."""


def effects(space: Space, votes: bool) -> Kernel | None:
    """An independent effect for each item that has features, or None if there is no such item."""
    variance, parts = (OWN * (DUEL_AMPLITUDE if votes else 1)) ** 2, []
    for name in (name for name, axis in space.axes.items() if axis.features):
        apart = _Same(space.columns[name], space.width)
        prior = LogScalePrior(variance, OWN_SPREAD)
        parts.append(
            ScaleKernel(
                apart, outputscale_prior=prior, outputscale_constraint=on_log_scale(variance)
            )
        )
    return AdditiveKernel(*parts).double() if parts else None


class _Same(Kernel):
    """1 for two points that agree in these `columns`, and else 0. One random projection tells."""

    is_piecewise_constant = True
    mixer: Tensor

    def __init__(self, columns: slice, width: int) -> None:
        super().__init__()
        mixer = np.zeros(width)
        mixer[columns] = np.random.default_rng(0).normal(size=width)[columns]
        self.register_buffer("mixer", torch.tensor(mixer), persistent=False)

    def forward(self, x1: Tensor, x2: Tensor, diag: bool = False, **params: Any) -> Tensor:
        first, second = x1 @ self.mixer, x2 @ self.mixer
        apart = first - second if diag else first[..., None] - second[..., None, :]
        return (apart.abs() < ROUNDING).to(x1)


def are_wide(space: Space) -> bool:
    """Whether the space is one long list of options, or of items with many features."""
    first, *others = space.parameters.values()
    return not others and isinstance(first, Choice) and space.width > WIDE


def kernel(space: Space, votes: bool, size: float) -> Kernel:
    """An RBF kernel with one lengthscale, expected to be the distance between two items."""
    distance = float(np.sqrt(2 * space.listing().var(0).sum()))
    whole = smooth_kernel(distance, size * (RIVALRY if votes else 1))
    if not any(axis.features for axis in space.axes.values()):  # all are equally far apart
        whole.base_kernel.requires_grad_(False)
    if not votes:
        return whole
    prior = _Lopsided(variance := whole.outputscale.item(), AMPLITUDE_SPREAD)
    return ScaleKernel(
        whole.base_kernel, outputscale_prior=prior, outputscale_constraint=on_log_scale(variance)
    ).double()


class _Lopsided(LogScalePrior):
    """A prior whose spread above its median is only `ABOVE` times that below."""

    def log_prob(self, x: Tensor) -> Tensor:
        return super().log_prob(x) / (ABOVE**2 if x > self.median else 1)
