"""The information in a batch of possible measurements, under a kernel posterior."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor

from kpm.acquisition.floors import ROOT_TINY
from kpm.acquisition.information import directed_gain, full_gain
from kpm.functionals import Functionals, layout, stack
from kpm.models.likelihoods import Gaussian, Likelihood
from kpm.models.posterior.process import Process, Projection

TALL = 128
"""An operator with more rows is judged by one combination of them: m rows cost m³ a candidate."""


class Measurement(NamedTuple):
    """A batch of operators, and how their rows would be read."""

    rows: Functionals
    likelihood: Likelihood


class Target(NamedTuple):
    """J weighted directions: the rows of `contrast` (J x u) applied to u projected functionals."""

    projection: Projection
    contrast: Tensor
    weights: Tensor


def is_tall(process: Process, rows: int) -> bool:
    return rows > (1 if process.iterative else TALL)


def gain(process: Process, parts: Sequence[Measurement], target: Target | None) -> Tensor:
    """The gain of reading all `parts` together: directed at `target`, or else the full gain."""
    if all(isinstance(part.likelihood, Gaussian) for part in parts):  # no mean then matters
        process = replace(process, trend=None)
    parts = [_sketch(process, p, target) if is_tall(process, len(p.rows)) else p for p in parts]
    rows = process.project(stack([part.rows for part in parts]), process.respondent)
    covariance, sizes = process.covariance(rows, rows), [len(part.rows) for part in parts]
    means, variances = rows.mean.split(sizes, -1), covariance.diagonal(0, -2, -1).split(sizes, -1)
    precisions = [
        process.precision(*part, mean, variance.clamp_min(0))
        for part, mean, variance in zip(parts, means, variances, strict=True)
    ]
    scale = torch.cat(precisions, -1).sqrt()
    if target is None:
        return full_gain(covariance, scale)
    projection, contrast, weights = target
    variance = (contrast @ process.covariance(projection, projection) * contrast).sum(-1)
    cross = process.covariance(rows, projection) @ contrast.T
    return directed_gain(covariance, cross, variance.where(variance > 0, torch.inf), weights, scale)


def _sketch(process: Process, part: Measurement, target: Target | None) -> Measurement:
    """Ours: the combination of rows that a priori says most about the target's mean direction.

    For a gradient that is a directional derivative. Its gain is a lower bound on the whole's.
    """
    zeros = layout.level(part.rows) * 0
    precision = part.likelihood.precision(zeros, zeros)
    along = torch.ones_like(zeros)
    if target is not None:
        aim = target.projection.functionals.sum(target.weights @ target.contrast)
        along = process.gram(part.rows, aim).squeeze(-1)
    along = along / (along.square() / precision).sum(-1, keepdim=True).sqrt().clamp_min(ROOT_TINY)
    return Measurement(part.rows.sum(along), Gaussian(along.new_ones(())))
