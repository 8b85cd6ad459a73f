"""The Gaussian process over mixed functionals, as a BoTorch model."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import replace
from typing import Any

import torch
from botorch.acquisition.objective import PosteriorTransform
from botorch.models.model import FantasizeMixin, Model
from botorch.posteriors import GPyTorchPosterior, Posterior
from gpytorch.distributions import MultivariateNormal
from gpytorch.kernels import Kernel
from gpytorch.means import ConstantMean
from gpytorch.models import GP
from linear_operator import to_linear_operator
from torch import Tensor

from kpm.functionals import Functionals, value
from kpm.kernels.gram import Gram
from kpm.models.likelihoods import Gaussian, Readings
from kpm.models.posterior.inference import infer
from kpm.models.posterior.process import Process
from kpm.models.priors import default_kernel


class FunctionalGP(Model, FantasizeMixin, GP):
    """A Gaussian process f, given any mixture of values, duels, derivatives and weighted sums.

    The posterior is exact for Gaussian readings, and by expectation propagation for duels. It is
    cached, and follows every change of the hyperparameters. Tensors are float64, and the model
    lives on the device of its readings.

    Args:
        readings: What has been observed.
        kernel: Any GPyTorch kernel. The default suits inputs on the unit cube and readings of
            about unit size.
        mean: The constant prior mean, learned from 0 by default.
        objective: The functionals that `posterior` predicts at `... x n x d` points.
    """

    _tolerance = 1e-6
    """How far expectation propagation converges, in posterior standard deviations."""

    def __init__(
        self,
        readings: Sequence[Readings],
        kernel: Kernel | None = None,
        mean: ConstantMean | None = None,
        objective: Callable[[Tensor], Functionals] = value,
    ) -> None:
        super().__init__()
        self.readings, self.objective = [replace(r) for r in readings], objective
        likelihoods = [r.likelihood for r in readings]
        points = readings[0].functionals._terms[0].points if readings else None
        if kernel is None:
            if points is None:
                raise ValueError("a model with no readings needs a kernel")
            numeric = any(isinstance(likelihood, Gaussian) for likelihood in likelihoods)
            kernel = default_kernel(points.shape[-1], votes=not numeric)
        self.covar_module, self.mean_module = kernel, ConstantMean() if mean is None else mean
        self.likelihoods = torch.nn.ModuleList(dict.fromkeys(likelihoods))
        self.to(device=None if points is None else points.device, dtype=torch.float64)
        self._cache: tuple[Tensor, Process] | None = None

    @property
    def num_outputs(self) -> int:
        return 1

    @property
    def batch_shape(self) -> torch.Size:
        shapes = [(r.values.shape[:-1], r.functionals.batch_shape) for r in self.readings]
        return torch.broadcast_shapes(*(shape for pair in shapes for shape in pair))

    @property
    def datapoints(self) -> Tensor:
        """`n x d`, the points that the readings involve. BoTorch's EUBO takes its dtype from it."""
        points = [t.points.flatten(0, -2) for r in self.readings for t in r.functionals._terms]
        return torch.cat(points) if points else self.mean_module.constant.new_zeros(0, 0)

    @property
    def likelihood(self) -> Gaussian:
        """The noise of a new value: that of the values so far, or else next to none."""
        for r in self.readings:
            if isinstance(r.likelihood, Gaussian) and r.functionals._level().all():
                several = r.likelihood.variance.numel() > 1
                return Gaussian(r.likelihood.variance.mean()) if several else r.likelihood
        return Gaussian(self.mean_module.constant.new_tensor(1e-6))

    def _prior(self) -> Process:
        return Process(Gram(self.covar_module), self.mean_module.constant.clone())

    def _hyperparameters(self) -> Tensor:
        return torch.cat([t.detach().flatten() for t in (*self.parameters(), *self.buffers())])

    @property
    def _process(self) -> Process:
        now = self._hyperparameters()
        if self._cache is None or not torch.equal(self._cache[0], now):
            with torch.no_grad():
                self._cache = now, infer(self._prior(), self.readings, self._tolerance)
        return self._cache[1]

    def forward(self, x: Tensor) -> MultivariateNormal:
        """The prior of the objective at `... x n x d` points."""
        return _distribution(self._prior(), self.objective(x))

    def posterior_of(self, functionals: Functionals) -> MultivariateNormal:
        """The joint posterior of any functionals, differentiable in their points."""
        return _distribution(self._process, functionals)

    def posterior(  # type: ignore[override]
        self,
        X: Tensor,
        output_indices: list[int] | None = None,
        observation_noise: bool | Tensor = False,
        posterior_transform: PosteriorTransform | None = None,
    ) -> Posterior:
        """The posterior of the objective at `batch x q x d` points."""
        noise = None
        if isinstance(observation_noise, Tensor):
            noise = observation_noise.squeeze(-1)
        elif observation_noise:
            noise = self.likelihood.variance.detach()
        result = GPyTorchPosterior(_distribution(self._process, self.objective(X.double()), noise))
        return result if posterior_transform is None else posterior_transform(result)

    def condition(self, *readings: Readings) -> FunctionalGP:
        """A new model with these readings too, and a copy of the hyperparameters.

        Gaussian readings extend the Cholesky factor by a block. With duels, expectation
        propagation goes on from its last sites. Batched readings give a batched model, in which
        the earlier duels' sites are held fixed.
        """
        parent, every = self._process, [*self.readings, *readings]
        modules = (self.covar_module, self.mean_module, *(r.likelihood for r in every))
        kernel, mean, *likelihoods = deepcopy(modules)
        every = [replace(r, likelihood=new) for r, new in zip(every, likelihoods, strict=True)]
        child = FunctionalGP(every, kernel, mean, self.objective)
        exact = all(isinstance(r.likelihood, Gaussian) for r in every)
        if exact or all(r._batched for r in readings):
            child.requires_grad_(False)  # so that only the new points carry gradients
            new = child.readings[len(self.readings) :]
            child._cache = child._hyperparameters(), infer(parent, new, self._tolerance)
            originals = torch.nn.ModuleList(modules).parameters()
            for copy, original in zip(child.parameters(), originals, strict=True):
                copy.requires_grad_(original.requires_grad)
        return child

    def condition_on_observations(
        self, X: Tensor, Y: Tensor, noise: Tensor | None = None, **kwargs: Any
    ) -> FunctionalGP:
        """`condition` on values `... x n x 1` of the objective at `... x n x d` points."""
        likelihood = self.likelihood if noise is None else Gaussian(noise.squeeze(-1))
        return self.condition(Readings(self.objective(X), Y.squeeze(-1), likelihood))

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_cache": None}


def _distribution(
    process: Process, functionals: Functionals, noise: Tensor | None = None
) -> MultivariateNormal:
    projection = process.project(functionals)
    mean, covariance = projection.mean, process.covariance(projection, projection)
    covariance = ((covariance + covariance.mT) / 2).expand(*mean.shape, -1)
    if noise is not None:
        covariance = covariance + torch.diag_embed(noise.expand_as(mean))
    return MultivariateNormal(mean, to_linear_operator(covariance))
