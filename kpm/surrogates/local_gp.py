"""The Gaussian process of a trust region's results."""

from __future__ import annotations

from copy import deepcopy
from dataclasses import dataclass

import numpy as np
from gpytorch.kernels import Kernel

from kpm.functionals import layout
from kpm.models.fitting import refit
from kpm.models.likelihoods import Gaussian
from kpm.models.validation import misfit_of
from kpm.surrogates import kernels
from kpm.surrogates.dataset import Dataset
from kpm.surrogates.fit import State, Surrogate
from kpm.surrogates.gaussian import GaussianFit, Learned, Recipe
from kpm.surrogates.gp import STEPS, weighed
from kpm.surrogates.setup import Setup

EVERY = 3
"""After so many results, the hyperparameters take as many steps of L-BFGS."""

LENGTHS = kernels.LOCAL_LENGTH, 15.0
"""With exact readings the lengthscale is one of these many spans. The longer gives a quadratic."""

LOG_VARIANCE = 11.5
"""The amplitude is then this far above the floor of the noise, which only steadies the solve."""


@dataclass(frozen=True, eq=False)
class LocalGP(Surrogate):
    """The model that `Local` fits by default: an RBF in the units of the trust region.

    Exact readings are interpolated. Otherwise the hyperparameters are refitted every few rounds,
    since the results that they are fitted to keep changing.

    Args:
        kernel: A GPyTorch kernel on the unit cube, in place of kpm's.

    Examples:
        >>> from gpytorch.kernels import MaternKernel
        >>> model = kpm.surrogates.Local(kpm.surrogates.LocalGP(MaternKernel()))
        >>> kpm.Study({"x": (0, 1)}, kpm.Gradient(), model=model).ask().id
        1
    """

    kernel: Kernel | None = None

    def check(self, setup: Setup) -> None:
        if self.kernel is not None:
            setup.check(self._recipe(setup, False).template.kernel)

    def describe(self) -> str:
        return f"a Gaussian process{'' if self.kernel is None else ' with your kernel'}"

    def _recipe(self, setup: Setup, exact: bool) -> Recipe:
        if (self, exact) not in setup.templates:
            with setup.device:
                kernel = deepcopy(self.kernel) or kernels.local(setup)
            template = setup.hyperparameters(kernel).copy(None)
            for each in (each for own in template.likelihoods.values() for each in own):
                if exact and isinstance(each, Gaussian):
                    each.silence()
            setup.templates[self, exact] = Recipe(template, self.kernel is None, prior=True)
        return setup.templates[self, exact]

    def restore(self, data: Dataset, state: State) -> GaussianFit:
        fit = GaussianFit(self._recipe(data.setup, data.exact_here), data, Learned(**state or {}))
        fit.state = state
        return fit

    def fit(self, data: Dataset, state: State) -> GaussianFit:
        recipe, learned = self._recipe(data.setup, data.exact_here), Learned(**state or {})
        own = recipe.template.copy(learned.parameters) if data.setup.task.fit else None
        fit = GaussianFit(recipe, data, learned._replace(scaling=None), own)
        if own and fit.fields and fit.scaling.scale:
            if self.kernel is None and data.exact_here:
                fit = _interpolating(fit)
            elif not learned.fitted or data.informative >= learned.fitted + EVERY:
                refit(fit.model, EVERY if learned.fitted else STEPS)
                fit.learned = fit.learned._replace(fitted=data.informative)
            fit = weighed(fit)
        recipe.template.share(fit.own)
        fit.state = fit.settled()._asdict()
        return fit


def _interpolating(fit: GaussianFit) -> GaussianFit:
    """With the likeliest lengthscale, and the level and scale that are likeliest under it."""
    parameters, rows, (centre, scale) = fit.own.parameters, fit.data.rows, fit.scaling

    def attempt(length: float) -> tuple[float, float, float, float]:
        parameters["kernel.raw_outputscale"].data.fill_(LOG_VARIANCE)
        parameters["kernel.base_kernel.raw_lengthscale"].data.fill_(np.log(length))
        parameters["mean.raw_constant"].data.zero_()
        level, gain = _likeliest_level(fit)
        variance = (misfit_of(fit.model) - gain) / rows
        if not 0 < variance < np.inf:  # the solver does not tell it, so take what is usual
            variance = np.exp(-LOG_VARIANCE) * length**4
        evidence = -(rows * np.log(variance) + fit.model.process.log_det) / 2
        return evidence, length, level, float(np.sqrt(variance))

    _, length, level, size = max(map(attempt, LENGTHS))
    parameters["kernel.base_kernel.raw_lengthscale"].data.fill_(np.log(length))
    parameters["mean.raw_constant"].data.fill_(level / size)
    return fit.varied(scaling=[centre, scale * size])


def _likeliest_level(fit: GaussianFit) -> tuple[float, float]:
    """The constant mean of most evidence, and by how much less it misfits than a mean of 0.

    It lies far below a peak's values. Left among them, it would flatten the peak in the many
    directions that no step has taken yet.
    """
    update = fit.model.process.updates[-1]
    level = layout.level(update.anchors.functionals)[:, None]
    if not level.any() or not (precision := (level.T @ update.solve(level)).item()) > 0:
        return 0.0, 0.0
    constant = (level.T @ update.weights).item() / precision
    return constant, constant**2 * precision
