"""Hyperparameters by maximum a posteriori, and the doubt that remains about them."""

from __future__ import annotations

import math
from contextlib import suppress
from copy import deepcopy
from typing import Any

import numpy as np
import torch
from gpytorch import Module
from gpytorch.constraints import Interval
from gpytorch.mlls import MarginalLogLikelihood
from linear_operator.utils.errors import NanError, NotPSDError
from scipy.optimize import minimize
from torch import Tensor

from kpm.models.gp import FunctionalGP
from kpm.models.posterior.inference import condition
from kpm.models.thinning import ROWS, groups

STRIDE = 0.3
"""The length of a refit's first step: about what new readings do to a log hyperparameter."""

FLAT = 0.3
"""A fit stops at this slope of the log posterior, a small part of its width from the mode."""

LATEST, SETTLED = 3, 0.02
"""A fit to thinned readings stops once so many steps have gained so few nats for each
hyperparameter. A draw from the posterior lies half a nat for each below the mode."""

PROBE = 0.2
"""The step of the differences that give the curvature: wide enough to average over its ripples."""

WIDEST = 2.0
"""The largest standard deviation of a raw hyperparameter, where the posterior is flat or worse."""

SHORTEST = -12.0
"""The least raw lengthscale. Without a prior one may collapse, until rounding ruins its kernel."""

MOST_AXES = 32

FAILURES = ArithmeticError, NanError, NotPSDError, np.linalg.LinAlgError, torch.linalg.LinAlgError
"""The numerical failures that mark hyperparameters as bad. Any other error is raised."""


class Evidence(MarginalLogLikelihood):
    """The log evidence of a `FunctionalGP` plus its log priors, for `fit_gpytorch_mll`.

    Like GPyTorch's marginal log likelihoods it is divided by the number of rows. Past 600 rows it
    is that of an evenly spread subset, with each axis of long gradients on its own, so a fit takes
    a bounded time.

    Raises:
        ValueError: If the model has no readings, or a batch of them.

    Examples:
        >>> from botorch.fit import fit_gpytorch_mll
        >>> from kpm.functionals import value
        >>> from kpm.models import Evidence, FunctionalGP, Gaussian, Readings
        >>> x = torch.linspace(0, 1, 8, dtype=torch.float64)[:, None]
        >>> model = FunctionalGP([Readings(value(x), x[:, 0].sin(), Gaussian())])
        >>> _ = fit_gpytorch_mll(Evidence(model))
        >>> bool(model.likelihood.variance < 0.01)
        True
    """

    model: FunctionalGP

    def __init__(self, model: FunctionalGP) -> None:
        if not model.readings or model.batch_shape:
            raise ValueError("only an unbatched model with readings can be fitted")
        super().__init__(model.likelihood, model)
        self._groups = groups(model.readings, model._prior())
        self._thinned = self._groups[0] is not model.readings
        self._rows = sum(r.values.numel() for group in self._groups for r in group)
        self._hyperpriors = list(Module.named_priors(model))

    def forward(self, *args: Any, **kwargs: Any) -> Tensor:
        return self._total() / self._rows

    def _total(self) -> Tensor:
        process, tolerance = self.model._prior(), self.model.tolerance
        results = [condition(process, group, tolerance) for group in self._groups]
        self._groups = [result.readings for result in results]  # the next call starts warm
        terms = [result.evidence() for result in results]
        for _, module, prior, closure, _ in self._hyperpriors:
            given = closure(module)
            try:
                terms.append(prior.log_prob(given))
            except ValueError:  # how torch's distributions refuse a value outside their support
                terms.append(given.new_tensor(-math.inf))
        return torch.stack([term.sum() if term.ndim else term for term in terms]).sum()

    def compute_custom_loss(self) -> Tensor:
        return -self.forward()


class _Free:
    """A model's free raw hyperparameters, as one vector.

    Attributes:
        start: Their `n` present values.
        bounds: `n x 2`. A constraint without a transform leaves it to the optimiser to keep to it.
    """

    def __init__(self, model: FunctionalGP) -> None:
        self.parameters, bounds, idle = [], [], _idle(model)
        for _, parameter, constraint in Module.named_parameters_and_constraints(model):
            if parameter.requires_grad and parameter not in idle:
                self.parameters.append(parameter)
                bounds += _bounds(parameter, constraint)
        self.start = np.array([x for p in self.parameters for x in p.flatten().tolist()])
        self.bounds = np.array(bounds).reshape(-1, 2)

    def load(self, vector: np.ndarray) -> None:
        whole = torch.from_numpy(vector.clip(*self.bounds.T))
        parts = whole.split_with_sizes([p.numel() for p in self.parameters])
        for parameter, part in zip(self.parameters, parts, strict=True):
            parameter.data.copy_(part.view_as(parameter))


def _idle(model: FunctionalGP) -> set[Tensor]:
    """The parameters of its likelihoods on which no reading bears. They stay as they are."""
    idle: dict[object, set[Tensor]] = {}
    for r in model.readings:
        own = {*r.likelihood._idle(r)}
        idle[r.likelihood] = idle.get(r.likelihood, own) & own
    return set().union(*idle.values())


def _bounds(parameter: Tensor, constraint: Interval | None) -> list[list[float]]:
    if constraint is None or constraint.enforced:
        return [[-math.inf, math.inf]] * parameter.numel()
    ends = constraint.lower_bound, constraint.upper_bound
    return torch.stack([end.expand_as(parameter).flatten() for end in ends], 1).tolist()


class _Landscape(_Free):
    """Minus the log posterior, as a function of a model's free raw hyperparameters.

    Attributes:
        widths: How far each can move, compared with one that all readings bear on. Where they are
            taken axis by axis, each of d lengthscales has a d-th of them, and so a width of √d.
    """

    def __init__(self, model: FunctionalGP) -> None:
        super().__init__(model)
        self.evidence = Evidence(model)
        self._lengths = [p for n, p in model.named_parameters() if n.endswith("raw_lengthscale")]
        sizes = np.array([parameter.numel() for parameter in self.parameters], dtype=int)
        by_axis = any(r._batched for group in self.evidence._groups for r in group)
        self.widths = np.sqrt(sizes if by_axis else np.ones_like(sizes)).repeat(sizes)

    def hand_over(self) -> None:
        """Let the model start from the last sites, if they are those of all its readings."""
        if not self.evidence._thinned:
            self.evidence.model.readings = list(self.evidence._groups[0])

    def __call__(self, vector: np.ndarray) -> tuple[float, np.ndarray]:
        """Its value and slope. Where it has none, this raises one of `FAILURES`."""
        self.load(vector)
        if any(each.min() < SHORTEST for each in self._lengths):
            raise FloatingPointError
        with torch.enable_grad():
            total = -self.evidence._total()
        slopes = torch.autograd.grad(total, self.parameters, materialize_grads=True)
        height, slope = total.item(), torch.cat([s.flatten() for s in slopes]).cpu().numpy()
        if not np.isfinite(height + slope.sum()):
            raise FloatingPointError
        return height, slope


def vector_of(model: FunctionalGP) -> np.ndarray:
    """The free raw hyperparameters."""
    idle = _idle(model)
    free = (p for p in model.parameters() if p.requires_grad and p not in idle)
    return np.array([x for p in free for x in p.flatten().tolist()])


def log_posterior(model: FunctionalGP) -> float:
    """The log evidence plus the log priors, or −∞ where there is none."""
    if not model.readings:
        return -math.inf
    with suppress(*FAILURES), torch.no_grad():
        if (total := Evidence(model)._total()).isfinite():
            return total.item()
    return -math.inf


def refit(model: FunctionalGP, steps: int) -> float:
    """A few L-BFGS steps from the present values. The best ones seen are kept, whatever fails.

    BoTorch's `fit_gpytorch_mll_scipy` gets as far in 1.2 to 2 times as long, on 30 results.

    Returns:
        Their `log_posterior`.
    """
    landscape = _Landscape(model)
    start = landscape.start.clip(*landscape.bounds.T)
    if not len(start):
        return log_posterior(model)
    best, stride, heights = (math.inf, start), STRIDE * landscape.widths, list[float]()

    def loss(move: np.ndarray) -> tuple[float, np.ndarray]:
        nonlocal best
        height, slope = landscape(vector := start + stride * move)
        if height < best[0]:
            best = height, vector
        return height, stride * slope

    def stop_if_settled(_: np.ndarray) -> None:
        heights.append(best[0])
        gain = heights[-LATEST - 1] - heights[-1] if len(heights) > LATEST else math.inf
        if landscape.evidence._thinned and gain < SETTLED * len(start):
            raise StopIteration

    bounds = (landscape.bounds - start[:, None]) / stride[:, None]
    options = {"maxiter": steps, "maxfun": steps + 3, "maxls": 4, "gtol": FLAT * STRIDE}
    try:
        with suppress(*FAILURES):
            minimize(
                loss, 0 * start, jac=True, method="L-BFGS-B", bounds=bounds, options=options,
                callback=stop_if_settled,
            )  # fmt: skip
    finally:
        landscape.load(best[1])
        landscape.hand_over()
    return -best[0]


def laplace_axes(model: FunctionalGP) -> np.ndarray | None:
    """`n x n`: each row is a standard deviation along an axis of the hyperparameters' posterior.

    None where that would be slow, with many rows or hyperparameters, or where it fails.
    """
    count, rows = len(vector_of(model)), sum(len(r.functionals) for r in model.readings)
    if not (0 < count <= MOST_AXES and 0 < rows <= ROWS and count * rows <= 16 * ROWS):
        return None
    with suppress(*FAILURES):
        landscape = _Landscape(copy := deepcopy(model))
        copy.tolerance, start = min(model.tolerance, 1e-3), landscape.start
        here = landscape(start)[1]
        hessian = np.array([landscape(start + PROBE * e)[1] - here for e in np.eye(count)]) / PROBE
        curvature, axes = np.linalg.eigh((hessian + hessian.T) / 2)
        return axes.T / np.sqrt(curvature.clip(WIDEST**-2))[:, None]
    return None


def shifted(model: FunctionalGP, move: np.ndarray) -> FunctionalGP | None:
    """`model`, with `move` added to its free raw hyperparameters within their constraints.

    None if it has no posterior there.
    """
    free = _Free(model)
    free.load(free.start + move)
    with suppress(*FAILURES):
        if all(update.weights.isfinite().all() for update in model.process.updates):
            return model
    return None
