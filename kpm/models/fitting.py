"""Hyperparameters by maximum a posteriori."""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import torch
from gpytorch.mlls import MarginalLogLikelihood
from scipy.optimize import minimize
from torch import Tensor
from torch.nn.utils import parameters_to_vector

from kpm.models.gp import FunctionalGP
from kpm.models.inference import has_few_atoms, log_evidence
from kpm.models.likelihoods import Readings

FIT_ROWS = 600
"""The evidence is that of at most about this many rows, evenly spread over the readings."""


class Evidence(MarginalLogLikelihood):
    """The log evidence of a `FunctionalGP` plus its log priors, for `fit_gpytorch_mll`.

    Like GPyTorch's marginal log likelihoods it is divided by the number of rows. Past 600 rows it
    is that of an evenly spread subset, so a fit takes a bounded time.
    """

    def __init__(self, model: FunctionalGP) -> None:
        if not model.readings or model.batch_shape:
            raise ValueError("only an unbatched model with readings can be fitted")
        super().__init__(model.likelihood, model)
        self.readings = _thinned(model.readings)
        self.rows = sum(len(r.functionals) for r in self.readings)
        self.priors = list(model.named_priors())

    def forward(self, *args: Any, **kwargs: Any) -> Tensor:
        total = log_evidence(self.model._prior(), self.readings, self.model.tolerance)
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

    def loss(vector: np.ndarray) -> tuple[float, np.ndarray]:
        nonlocal best
        load(vector)
        with torch.enable_grad():
            total = evidence.compute_custom_loss() * evidence.rows
        slope = parameters_to_vector(torch.autograd.grad(total, parameters, materialize_grads=True))
        if not (total.isfinite() and slope.isfinite().all()):
            raise FloatingPointError
        if total.item() < best[0]:
            best = total.item(), vector.copy()
        return total.item(), slope.cpu().numpy()

    try:
        with suppress(FloatingPointError, torch.linalg.LinAlgError):
            options = {"maxiter": steps, "maxfun": steps + 3, "maxls": 4, "gtol": 0.1}
            minimize(loss, start, jac=True, method="L-BFGS-B", options=options)
    finally:
        load(best[1])


def _thinned(readings: Sequence[Readings]) -> Sequence[Readings]:
    """At most about `FIT_ROWS` rows. Small sets are kept whole, and large ones share the rest."""
    if has_few_atoms(readings):
        return readings
    kept, room = [], FIT_ROWS
    for done, r in enumerate(sorted(readings, key=lambda r: len(r.functionals))):
        size, allowed = len(r.functionals), max(room // (len(readings) - done), 1)
        kept.append(r if size <= allowed else r[_spread(r, allowed)])
        room -= len(kept[-1].functionals)
    return kept


def _spread(readings: Readings, count: int) -> Tensor:
    """Rows to keep. It is the same partials at different points that reveal the lengthscales."""
    size, width = len(readings.functionals), readings.functionals.terms[0].per_point
    groups = max(size // width, 1)
    partials = min(width, max(count // min(groups, 100), 1))
    first = np.linspace(0, groups - 1, min(groups, count // partials)).astype(int) * width
    rows = (first[:, None] + np.linspace(0, width - 1, partials).astype(int)).ravel()
    return torch.as_tensor(rows[rows < size], device=readings.values.device)
