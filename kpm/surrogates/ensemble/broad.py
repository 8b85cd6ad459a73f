"""Refitting a model of the whole space."""

from __future__ import annotations

import numpy as np

from kpm.models.fitting import laplace_axes, log_posterior, refit
from kpm.models.posterior.axes import MANY_AXES
from kpm.surrogates.dataset import Dataset
from kpm.surrogates.ensemble import metric, recipes
from kpm.surrogates.ensemble.member import Member
from kpm.surrogates.spec import ModelSpec
from kpm.surrogates.state import pack
from kpm.surrogates.warp import Warp, damping_knees

GROWTH = 1.2
"""Hyperparameters are refitted when the results have grown by this factor."""

STEPS, FIRST_STEPS = 5, 30
"""The steps of a refit, and of one that has many new results to take in."""

MANY = 20
"""A fit to this many results at once, as after an import, also tries a second start."""

METRIC_POINTS = 128
"""The latest so many points teach the metric."""


def is_due(member: Member) -> bool:
    grown = member.data.informative >= GROWTH * member.state.fitted
    return grown or not member.scaling.suits(member.fresh)


def refitted(member: Member) -> Member:
    """A new member, with its scaling, warp, metric and hyperparameters fitted to the results."""
    count, fitted = member.data.informative, member.state.fitted
    jump = count >= max(2 * fitted, 4 if member.name == recipes.PLAIN else MANY)
    new = _best_warp(member) if member.name == recipes.WARPED else member.changed(rescale=True)
    if not new.fields or not new.scaling.scale:
        return new
    if jump:
        new = _best_start(new)
    if member.name == recipes.SMOOTH:
        for _ in range(1 if fitted else 3):
            new = new.changed(metric=pack(_metric(new)))
    if not jump or member.name == recipes.SMOOTH:
        refit(new.model, STEPS)
    new.state = new.settled(fitted=count)
    if new.spec.samples_each_round and count >= 2 * new.state.started:
        axes = laplace_axes(new.model)
        new.state = new.state._replace(axes=None if axes is None else pack(axes), started=count)
    return new


def _best_start(member: Member) -> Member:
    """The better of two fits: from where it stands, and from a small, smooth function.

    From a bold prior, a first fit to many noisy votes would mistake their noise for detail.
    """
    starts = [member]
    if member.data.informative >= MANY:
        starts.append(member.changed(parameters=None))
        for module in starts[1].own.kernel.modules():
            if getattr(module, "has_lengthscale", False) and module.raw_lengthscale.requires_grad:
                module.raw_lengthscale.data += 1
            if hasattr(module, "raw_outputscale") and module.raw_outputscale.requires_grad:
                module.raw_outputscale.data.zero_()
        if member.spec.reads_slopes and member.data.points.shape[1] >= MANY_AXES:
            del starts[0]  # so many readings leave one mode, and each fit takes a second
    return max(starts, key=lambda start: refit(start.model, FIRST_STEPS))


def warps(spec: ModelSpec, data: Dataset) -> list[dict[str, object]]:
    """The changes of state that are worth trying against a heavy range."""
    if spec.dampable:
        return [{"damping": knee} for knee in damping_knees(data.fields)]
    return [{"warp": list(warp)} for warp in Warp.candidates(data.values, spec.sign)]


def _best_warp(member: Member) -> Member:
    """By the evidence of the readings as they were told, so with the warp's Jacobian."""

    def evidence(option: Member) -> float:
        scale = np.log(option.scaling.divisor)
        jacobian = sum((f.stretch - scale * f.has_units).sum() for f in option.fields)
        return log_posterior(option.model) + jacobian

    spec, data = member.spec, member.data
    options = [
        Member(spec, data, member.name, member.settled(**warp, wild=[]), member.own, True)
        for warp in warps(spec, data)
    ]
    return max(options, key=evidence, default=member).changed(rescale=True)


def _metric(member: Member) -> np.ndarray:
    points = member.data.tried[-METRIC_POINTS:]
    mean, slopes = member.mean_and_slope(points)
    top, free = mean.argmax(), member.spec.definition.space.continuous
    return metric.learned(member.metric, points - points[top], slopes - slopes[top], free, False)
