"""Hyperparameters by maximum a posteriori."""

from __future__ import annotations

import math
from contextlib import suppress
from typing import Any

import numpy as np
import torch
from gpytorch.mlls import MarginalLogLikelihood
from scipy.optimize import minimize
from torch import Tensor
from torch.nn.utils import parameters_to_vector

from kpm.models.gp import FunctionalGP
from kpm.models.inference import log_evidence
from kpm.models.thinning import groups

STRIDE = 0.3
"""The length of a refit's first step: about what new readings do to a log hyperparameter."""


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
        self.groups = groups(model.readings)
        self.rows = sum(r.values.numel() for group in self.groups for r in group)
        self.priors = list(model.named_priors())

    def forward(self, *args: Any, **kwargs: Any) -> Tensor:
        process, tolerance = self.model._prior(), self.model.tolerance
        total = torch.stack([log_evidence(process, g, tolerance).sum() for g in self.groups]).sum()
        for _, module, prior, closure, _ in self.priors:
            total = total + prior.log_prob(closure(module)).sum()
        return total / self.rows

    def compute_custom_loss(self) -> Tensor:
        return -self.forward()


def refit(model: FunctionalGP, steps: int) -> None:
    """A few L-BFGS steps from the present values. The best ones seen are kept, whatever fails."""
    evidence, parameters = Evidence(model), [p for p in model.parameters() if p.requires_grad]
    if not parameters:
        return
    start = parameters_to_vector(parameters).detach().cpu().numpy()
    best = (math.inf, start)

    def load(vector: np.ndarray) -> None:
        parts = parameters[0].new_tensor(vector).split([p.numel() for p in parameters])
        for parameter, part in zip(parameters, parts, strict=True):
            parameter.data.copy_(part.view_as(parameter))

    def loss(move: np.ndarray) -> tuple[float, np.ndarray]:
        nonlocal best
        load(vector := start + STRIDE * move)
        with torch.enable_grad():
            total = evidence.compute_custom_loss() * evidence.rows
        slope = parameters_to_vector(torch.autograd.grad(total, parameters, materialize_grads=True))
        if not (total.isfinite() and slope.isfinite().all()):
            raise FloatingPointError
        if total.item() < best[0]:
            best = total.item(), vector
        return total.item(), STRIDE * slope.cpu().numpy()

    try:
        with suppress(FloatingPointError, torch.linalg.LinAlgError):
            options = {"maxiter": steps, "maxfun": steps + 3, "maxls": 4, "gtol": 0.3 * STRIDE}
            minimize(loss, 0 * start, jac=True, method="L-BFGS-B", options=options)
    finally:
        load(best[1])
