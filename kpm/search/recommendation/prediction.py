"""The objective as the ensemble believes it, in the user's units."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from kpm.space.parameters import Array
from kpm.surrogates.ensemble.member import Member
from kpm.surrogates.fit import Fit

AT_ONCE = 256
"""So many settings are predicted together, which bounds the memory."""

INSIDE = 0.3
"""A local search needs no second model for settings where its own has this share."""

FORGIVEN = 2.0
"""A running mean of a few squared standardised errors reaches this by chance."""


def means(fit: Fit, unit_x: Array, origins: Array | None) -> Array:
    """The posterior mean of the objective at `unit_x`, less that at `origins`."""
    if fit.beam is not None:
        return fit.beam.moments(unit_x, origins, fit.spec.definition.space)[0]

    def mean(member: Member, x: Array, origins: Array | None) -> Array:
        own = member.in_user_units(member.mean(x))
        return own if origins is None else own - member.in_user_units(member.mean(origins))

    return _blended(fit, mean, unit_x, origins)


def stds(fit: Fit, unit_x: Array, origins: Array | None) -> Array:
    """The error of `means`, with the doubt about the hyperparameters and about the model."""
    if fit.beam is not None:
        return fit.beam.moments(unit_x, origins, fit.spec.definition.space)[1]

    def std(member: Member, x: Array, origins: Array | None) -> Array:
        error, mean = errors(fit, member, x, origins), member.mean(x)
        return np.abs(member.in_user_units(mean + error) - member.in_user_units(mean - error)) / 2

    return _blended(fit, std, unit_x, origins)


def errors(fit: Fit, member: Member, unit_x: Array, origins: Array | None) -> Array:
    """The root mean square error of one member's mean, in its own units."""
    x = fit.spec.tensor(unit_x[:, None] if origins is None else np.stack([unit_x, origins], 1))
    signs, functionals = x.new_tensor([1, -1][: x.shape[1]]), fit.spec.objective(x)

    def moments(sample: Member) -> tuple[Tensor, Tensor]:
        rows = sample.process.project(functionals)
        covariance = sample.process.covariance(rows, rows)
        return rows.mean @ signs, (signs @ covariance @ signs).clamp_min(0)

    centre, each = moments(member)[0], map(moments, fit.samples(member))
    squares = torch.stack([variance + (mean - centre) ** 2 for mean, variance in each])
    return squares.nanmean(0).sqrt().cpu().numpy() * inflation(member)


def inflation(member: Member) -> float:
    """By what factor its recent errors have exceeded those that it expected."""
    return max((member.state.surprise or 0) / FORGIVEN, 1) ** 0.5 if member.spec.has_units else 1.0


def _blended(
    fit: Fit,
    moment: Callable[[Member, Array, Array | None], Array],
    unit_x: Array,
    origins: Array | None,
) -> Array:
    """A local model that gives the answer counts near its centre, and fades out beyond its span."""
    answer, result = fit.answer, np.zeros(len(unit_x))
    shares = [(answer, np.ones(len(unit_x)))]
    if answer.state.centre is not None:
        share = np.exp(-((answer.distance(unit_x) / answer.state.span).clip(0, 10) ** 4))
        if fit.broad is not answer or (share < INSIDE).any():
            shares = [(answer, share), (fit.plain if fit.broad is answer else fit.broad, 1 - share)]
    for member, share in shares:
        (rows,) = (share > 0).nonzero()
        for start in range(0, len(rows), AT_ONCE):
            part = rows[start : start + AT_ONCE]
            own = moment(member, unit_x[part], None if origins is None else origins[part])
            result[part] += share[part] * own
    return result if origins is None else result * (unit_x != origins).any(1)
