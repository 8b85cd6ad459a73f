"""Hyperparameters by maximum a posteriori, and the doubt that remains about them."""

from __future__ import annotations

import math
from contextlib import suppress
from copy import deepcopy
from typing import Any

import numpy as np
import torch
from gpytorch import Module
from gpytorch.mlls import MarginalLogLikelihood
from scipy.linalg import hadamard
from scipy.optimize import minimize
from torch import Tensor
from torch.nn.utils import parameters_to_vector

from kpm.models.gp import FunctionalGP
from kpm.models.posterior.inference import condition
from kpm.models.thinning import ROWS, groups

STRIDE = 0.3
"""The length of a refit's first step: about what new readings do to a log hyperparameter."""

_FAILURES = FloatingPointError, torch.linalg.LinAlgError


class Evidence(MarginalLogLikelihood):
    """The log evidence of a `FunctionalGP` plus its log priors, for `fit_gpytorch_mll`.

    Like GPyTorch's marginal log likelihoods it is divided by the number of rows. Past 600 rows it
    is that of an evenly spread subset, with each axis of long gradients on its own, so a fit takes
    a bounded time.
    """

    model: FunctionalGP

    def __init__(self, model: FunctionalGP) -> None:
        if not model.readings or model.batch_shape:
            raise ValueError("only an unbatched model with readings can be fitted")
        super().__init__(model.likelihood, model)
        self._groups = groups(model.readings)
        self._thinned = self._groups[0] is not model.readings
        self._rows = sum(r.values.numel() for group in self._groups for r in group)
        self._hyperpriors = list(Module.named_priors(model))

    def forward(self, *args: Any, **kwargs: Any) -> Tensor:
        process, tolerance = self.model._prior(), self.model._tolerance
        results = [condition(process, group, tolerance) for group in self._groups]
        self._groups = [result.readings for result in results]  # the next call starts warm
        total = torch.stack([result.evidence.sum() for result in results]).sum()
        for _, module, prior, closure, _ in self._hyperpriors:
            total = total + prior.log_prob(closure(module)).sum()
        return total / self._rows

    def compute_custom_loss(self) -> Tensor:
        return -self.forward()


class _Landscape:
    """Minus the log posterior, as a function of a model's free raw hyperparameters."""

    def __init__(self, model: FunctionalGP) -> None:
        self.evidence = Evidence(model)
        self.parameters = [p for p in model.parameters() if p.requires_grad]
        self.start = np.array([x for p in self.parameters for x in p.flatten().tolist()])

    def load(self, vector: np.ndarray) -> None:
        parts = np.split(vector, np.cumsum([p.numel() for p in self.parameters]))
        for parameter, part in zip(self.parameters, parts, strict=False):
            parameter.data.copy_(parameter.new_tensor(part).view_as(parameter))

    def hand_over(self) -> None:
        """Let the model start from the last sites, if they are those of all its readings."""
        if not self.evidence._thinned:
            self.evidence.model.readings = list(self.evidence._groups[0])

    def __call__(self, vector: np.ndarray) -> tuple[float, np.ndarray]:
        """Its value and slope. Where it has none, this raises one of `_FAILURES`."""
        self.load(vector)
        with torch.enable_grad():
            total = self.evidence.compute_custom_loss() * self.evidence._rows
        slopes = torch.autograd.grad(total, self.parameters, materialize_grads=True)
        slope = parameters_to_vector(slopes)
        if not (total.isfinite() and slope.isfinite().all()):
            raise FloatingPointError
        return total.item(), slope.cpu().numpy()


def refit(model: FunctionalGP, steps: int) -> None:
    """A few L-BFGS steps from the present values. The best ones seen are kept, whatever fails."""
    landscape = _Landscape(model)
    start = landscape.start
    best = (math.inf, start)

    def loss(move: np.ndarray) -> tuple[float, np.ndarray]:
        nonlocal best
        height, slope = landscape(vector := start + STRIDE * move)
        if height < best[0]:
            best = height, vector
        return height, STRIDE * slope

    try:
        with suppress(*_FAILURES):
            options = {"maxiter": steps, "maxfun": steps + 3, "maxls": 4, "gtol": 0.3 * STRIDE}
            if len(start):
                minimize(loss, 0 * start, jac=True, method="L-BFGS-B", options=options)
    finally:
        landscape.load(best[1])
        landscape.hand_over()


def alternatives(model: FunctionalGP) -> list[FunctionalGP]:
    """Posteriors under 8 sets of hyperparameters that the data also allow, or just the model's.

    They are opposite pairs, a standard deviation along every axis of a Laplace approximation. With
    many rows or hyperparameters that is slow, and the model's own posterior stands for all.
    """
    count = sum(p.numel() for p in model.parameters() if p.requires_grad)
    if 0 < count <= 16 and 0 < sum(len(r.functionals) for r in model.readings) <= ROWS:
        with suppress(*_FAILURES):
            landscape, posteriors = _Landscape(copy := deepcopy(model)), []
            copy._tolerance, start = 1e-3, landscape.start
            here = landscape(start)[1]
            hessian = np.array([landscape(start + 0.2 * e)[1] - here for e in np.eye(count)]) / 0.2
            curvature, axes = np.linalg.eigh((hessian + hessian.T) / 2)
            signs = hadamard(16)[:4, :count] / np.sqrt(curvature.clip(0.25))
            copy._tolerance = model._tolerance
            landscape.hand_over()
            for move in np.vstack([signs, -signs]) @ axes.T:
                landscape.load(start + move)
                posteriors.append(deepcopy(copy))
            return posteriors
    return [model]
