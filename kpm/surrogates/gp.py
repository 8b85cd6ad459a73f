"""Gaussian processes of the whole space, and the choice among surrogates by their evidence."""

from __future__ import annotations

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import numpy as np
from gpytorch.kernels import Kernel

from kpm.models.fitting import log_posterior, refit
from kpm.surrogates import diagnostics, kernels, metric, warp
from kpm.surrogates.dataset import Dataset
from kpm.surrogates.fit import Fit, State, Surrogate
from kpm.surrogates.gaussian import GaussianFit, Learned, Recipe
from kpm.surrogates.hyperparameters import pack
from kpm.surrogates.setup import Setup

GROWTH = 1.6
"""Hyperparameters are refitted when the results have grown by this factor."""

STEPS, FIRST_STEPS = 5, 30
"""The steps of a refit, and of one for which the results have doubled."""

MANY, SAMPLE = 20, 280
"""A fit to so many results at once, as after an import, starts afresh from a smooth function.
Beyond so many rows, it begins on a sample of them."""

DISCREPANCY = 0.3
"""The share of its own variation by which a study's prior is at first expected to be off."""

WEIGHT_STD = 0.5
"""The doubt about the factor on a study's prior, as a share of what is expected."""

SWITCH, CLOSE = 2.0, 10.0
"""The nats of evidence by which a later surrogate must beat the first, and by which a sample of
many results rules one out."""


@dataclass(frozen=True, eq=False)
class GP(Surrogate):
    """A Gaussian process of the whole space. Its parts are independent of one another.

    Args:
        kernel: A GPyTorch kernel on the unit cube, in place of kpm's.
        metric: Learn a metric for kpm's kernel, which is then an RBF, in place of a lengthscale
            for each axis.
        warp: Pull in the bad end of a heavy range, if the evidence favours that.
        prior: Take the study's `prior=`, if it has one, times a learned factor as the mean.
        outliers: Leave out a result that all the others contradict.
        anchor: Hold the constant mean at this value, and do not learn it.
        bowl: Expect one peak, as far as the evidence favours that over kpm's stationary kernel.
            A study's `prior=` takes its place.

    Examples:
        >>> model = kpm.surrogates.GP(metric=True, warp=False)
        >>> kpm.Study({"x": (0, 1), "y": (0, 1)}, kpm.Gradient(), model=model).ask().id
        1
    """

    kernel: Kernel | None = None
    metric: bool = False
    warp: bool = True
    prior: bool = True
    outliers: bool = True
    anchor: float | None = None
    bowl: bool = False

    def check(self, setup: Setup) -> None:
        if self.kernel is not None:
            if self.metric:
                raise ValueError("a metric is learned for kpm's own kernel: leave out one of them")
            if self.bowl:
                raise ValueError("a bowl is added to kpm's own kernel: leave out one of them")
            setup.check(self._recipe(setup).template.kernel)

    def describe(self) -> str:
        kernel = "a learned metric" if self.metric else "a lengthscale for each axis"
        kernel = f"a bowl and {kernel}" if self.bowl else kernel
        return f"a Gaussian process with {kernel if self.kernel is None else 'your kernel'}"

    def _recipe(self, setup: Setup) -> Recipe:
        if self not in setup.templates:
            informed = self.prior and bool(setup.task.prior or setup.task.simulation)
            default = kernels.smooth if self.metric else kernels.by_axis
            size, bowl = (DISCREPANCY, False) if informed else (1.0, self.bowl)
            with setup.device:
                own = deepcopy(self.kernel) or default(setup, size, bowl)
            template = setup.hyperparameters(own, learn_level=self.anchor is None)
            setup.templates[self] = Recipe(template, self.kernel is None, informed, self.anchor)
        return setup.templates[self]

    def restore(self, data: Dataset, state: State) -> GaussianFit:
        fit = GaussianFit(self._recipe(data.setup), data, Learned(**state or {}))
        fit.state = state
        return fit

    def fit(self, data: Dataset, state: State) -> GaussianFit:
        fit = self.restore(data, state)
        if not fit.learned.fitted:
            fit = self._refitted(fit)
        if self.outliers and data.setup.task.fit and diagnostics.suspects_outliers(fit):
            before, fit = fit.learned.outliers, diagnostics.without_outliers(fit)
            if {*before} != {*fit.learned.outliers} and not fit.scaling.suits(fit.fresh_scaling()):
                fit = self._refitted(fit.changed(fitted=0, parameters=None, warp=None))
        fitted = fit.learned.fitted
        if 0 < fitted < data.informative and (
            data.informative >= GROWTH * fitted or not fit.scaling.suits(fit.fresh_scaling())
        ):
            fit = self._refitted(fit)
        if not data.setup.has_units and fit.fields:
            _ = fit.process  # so that the sites of the new votes are stored
        fit.recipe.template.share(fit.own)
        learned = fit.settled(seen=data.told)
        fit.state = (learned if learned.fitted else learned._replace(scaling=None))._asdict()
        return fit

    def _refitted(self, old: GaussianFit) -> GaussianFit:
        """With its warp, scaling, metric, hyperparameters and prior's weight fitted in turn."""
        data, fitted = old.data, old.learned.fitted
        count, rescaled = data.informative, old.varied(scaling=None)
        options = [None, *warp.candidates(data)] if self.warp and data.setup.task.fit else [None]
        if len(options) > 1 or old.learned.warp:
            excluded = [[], old.outliers] if old.outliers else [[]]
            pairs: Any = [{"warp": each, "outliers": left} for each in options for left in excluded]
            tried = (old.varied(scaling=None, **pair) for pair in pairs)
            rescaled = max(tried, key=lambda each: each.evidence)
        fit = rescaled.changed()
        if not fit.fields or not fit.scaling.scale:
            return fit
        steps = STEPS
        if count >= max(2 * fitted, MANY if self.metric else 4):
            some = data if data.setup.compares else data.thinned(SAMPLE)  # few votes mislead a fit
            if some is data or some.held.sum() < MANY:
                fit, steps = _best_start(fit), STEPS if self.metric else 0
            else:
                start = _best_start(fit.varied(some))
                fit, steps = fit.changed(parameters=start.own.values()), FIRST_STEPS
        for _ in range((1 if fitted else 3) if self.metric else 0):
            fit = fit.changed(metric=pack(_metric(fit)))
        if steps:
            refit(fit.model, steps)
        fit = weighed(fit)
        fit.learned = fit.settled(fitted=count)
        return fit


def _best_start(fit: GaussianFit) -> GaussianFit:
    """The better of two fits: from where it stands, and from a small, smooth function.

    From a bold prior, a first fit to many noisy votes would mistake their noise for detail.
    """
    starts, data = [fit], fit.data
    if data.informative >= max(MANY, 3 * fit.learned.fitted):
        starts.append(fit.changed(parameters=None))
        for module in starts[1].own.kernel.modules():
            if getattr(module, "has_lengthscale", False) and module.raw_lengthscale.requires_grad:
                module.raw_lengthscale.data += 1
            if hasattr(module, "raw_outputscale") and module.raw_outputscale.requires_grad:
                module.raw_outputscale.data.zero_()
        if data.rows > SAMPLE:
            del starts[0]  # so many readings leave one mode, and each fit takes a second
    return max(starts, key=lambda start: refit(start.model, FIRST_STEPS))


def _metric(fit: GaussianFit) -> np.ndarray:
    points, space = fit.data.tried[-metric.POINTS :], fit.setup.space
    mean, slopes = fit.mean_and_slope(points)
    top, free = mean.argmax(), space.continuous & ~space.periodic
    return metric.learned(fit.metric, points - points[top], slopes - slopes[top], free, False)


def weighed(fit: GaussianFit) -> GaussianFit:
    """With the likeliest factor on the study's prior. The log evidence is a parabola in it."""
    if not (fit.recipe.prior and fit.data.prior and fit.setup.task.fit):
        return fit
    weights = fit.learned.weight + WEIGHT_STD * np.array([-1.0, 0.0, 1.0])
    heights = np.array([log_posterior(fit.varied(weight=float(w)).model) for w in weights])
    if not np.isfinite(heights := heights - ((weights - 1) / WEIGHT_STD) ** 2 / 2).all():
        return fit
    curvature, slope, _ = np.polyfit(weights, heights - heights[1], 2)
    return fit.varied(weight=float(-slope / (2 * curvature))) if curvature < 0 else fit


@dataclass(frozen=True, eq=False)
class Likeliest(Surrogate):
    """Whichever of some `surrogates` gives the results the most evidence.

    They are compared whenever the results have doubled, and in between only the leader is
    kept up. The first is the safest, so another has to beat it by two nats.

    Examples:
        >>> GP = kpm.surrogates.GP
        >>> model = kpm.surrogates.Likeliest([GP(), GP(metric=True)])
        >>> kpm.Study({"x": (0, 1), "y": (0, 1)}, kpm.Gradient(), model=model).ask().id
        1
    """

    surrogates: Sequence[Surrogate]

    def check(self, setup: Setup) -> None:
        for each in self.surrogates:
            each.check(setup)

    def describe(self) -> str:
        names = dict.fromkeys(each.describe() for each in self.surrogates)
        return f"the likeliest of {' and '.join(names)}"

    def restore(self, data: Dataset, state: State) -> Fit:
        leader = state["leader"]
        return self.surrogates[leader].restore(data, state["each"][leader]).with_state(state)

    def fit(self, data: Dataset, state: State) -> Fit:
        state = state or {"leader": 0, "compared": 0, "each": [None] * len(self.surrogates)}
        leader, compared, each = state["leader"], state["compared"], list(state["each"])
        due = data.informative >= max(2 * compared, 4)
        some = data.thinned() if due else data
        fits = {leader: self.surrogates[leader].fit(some, each[leader])}
        if due and fits[leader].ready:
            rivals = ((i, one) for i, one in enumerate(self.surrogates) if i != leader)
            fits |= {i: one.fit(some, each[i]) for i, one in rivals}
            compared = data.informative
        each = [fits[i].state if i in fits else own for i, own in enumerate(each)]
        if some is not data:  # those that the sample has not ruled out are fitted to all results
            scores, starts = _scores(fits), {leader: state["each"][leader]}
            close = [i for i in fits if scores[i] >= max(scores.values()) - CLOSE] or [leader]
            fits = {i: self.surrogates[i].fit(data, starts.get(i)) for i in close}
        scores = _scores(fits) if len(fits) > 1 else dict.fromkeys(fits, 0.0)
        best = max(sorted(scores), key=scores.__getitem__)
        each[best] = fits[best].state
        return fits[best].with_state({"leader": best, "compared": compared, "each": each})


def _scores(fits: dict[int, Fit]) -> dict[int, float]:
    return {i: next(fit.members({})).evidence - SWITCH * bool(i) for i, fit in fits.items()}
