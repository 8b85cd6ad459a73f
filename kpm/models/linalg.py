"""Linear algebra on covariance matrices that rounding has made slightly indefinite."""

import warnings
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from linear_operator.utils.warnings import NumericalWarning
from torch import Tensor

TINY = 1e-300
"""Stands for a variance of 0, so that a matrix of zeros has a factor."""

JITTERS = [10.0**exponent for exponent in range(-12, 1, 2)]
"""Shares of the largest variance: from what rounding needs, to a matrix that is all rounding."""


def root(covariance: Tensor, quiet: bool = False) -> Tensor:
    """A lower Cholesky factor, with the least jitter that gives one.

    A posterior covariance may be rounding error throughout, with no positive variance to scale the
    jitter by. It then gets what makes its diagonal dominant, with a warning. One that is not finite
    has a factor of NaN, so that a line search can tell absurd hyperparameters by their evidence.

    Weighing candidates is `quiet`: that they differ by rounding alone is no fault of the readings.
    """
    scale = covariance.diagonal(dim1=-2, dim2=-1).detach().amax(-1).clamp_min(TINY)
    identity = torch.eye(covariance.shape[-1], dtype=covariance.dtype, device=covariance.device)
    for share in JITTERS:
        jitter = share * scale[..., None, None]
        factor, failed = torch.linalg.cholesky_ex(covariance + jitter * identity)
        if not failed.any():
            return factor
    if not covariance.isfinite().all():
        return covariance * torch.nan
    if not quiet:
        message = "a covariance is lost in rounding, so its variances are widened: state more noise"
        warnings.warn(message, NumericalWarning, stacklevel=2)
    dominant = 2 * covariance.detach().abs().sum(-1).amax(-1) + TINY
    return torch.linalg.cholesky(covariance + dominant[..., None, None] * identity)


def scaled_root(covariance: Tensor, scale: Tensor | None = None, quiet: bool = False) -> Tensor:
    """The Cholesky factor of I + D K D, where D = diag(`scale`) is the root of the precision.

    This form exists for every precision from 0 up, and its eigenvalues are at least 1.
    """
    if scale is not None:
        covariance = covariance * scale.unsqueeze(-1) * scale.unsqueeze(-2)
    if covariance.shape[-1] == 1:
        return (1 + covariance.clamp_min(0)).sqrt()
    size = covariance.shape[-1]
    matrix = covariance + torch.eye(size, dtype=covariance.dtype, device=covariance.device)
    factor, failed = torch.linalg.cholesky_ex(matrix)
    return root(matrix, quiet) if np.count_nonzero(failed.numpy(force=True)) else factor


def forward(factor: Tensor, columns: Tensor) -> Tensor:
    """L⁻¹ `columns`. A single factor is not copied for each member of a batch."""
    if factor.shape[-1] == 1:
        return columns / factor
    if factor.ndim > 2 or columns.ndim == 2:
        return torch.linalg.solve_triangular(factor, columns, upper=False)
    wide = columns.movedim(-2, 0)
    return forward(factor, wide.flatten(1)).unflatten(1, wide.shape[1:]).movedim(0, -2)


def log_det(factor: Tensor) -> Tensor:
    """log det L Lᵀ."""
    return 2 * factor.diagonal(dim1=-2, dim2=-1).log().sum(-1)


def dot(a: Tensor, b: Tensor) -> float:
    return float(a.flatten() @ b.flatten())


class Solution(NamedTuple):
    solved: Tensor
    residual: Tensor
    converged: bool


def conjugate_gradients(
    multiply: Callable[[Tensor], Tensor],
    precondition: Callable[[Tensor], Tensor],
    residual: Tensor,
    steps: int,
    share: float,
    start: float | None = None,
    inner: Callable[[Tensor, Tensor], float] = dot,
) -> Solution:
    """Solve A x = b. One step size for all of b keeps the solution linear in its columns.

    Args:
        multiply: A v, as a new tensor.
        precondition: About A⁻¹ v, as a new tensor.
        residual: b, of any shape. It is overwritten.
        steps: The most steps.
        share: It ends when the preconditioned squared residual is this share of `start`.
        start: By default, the first such residual.
        inner: The product of a result of `multiply` with one of `precondition`.
    """
    direction = precondition(residual)
    solved, energy = torch.zeros_like(direction), inner(residual, direction)
    enough = share * (energy if start is None else start)
    for _ in range(steps):
        if energy <= enough:
            break
        image = multiply(direction)
        if not (curvature := inner(image, direction)) > 0:  # only rounding is left
            break
        solved.add_(direction, alpha=energy / curvature)
        residual.sub_(image, alpha=energy / curvature)
        preconditioned = precondition(residual)
        previous, energy = energy, inner(residual, preconditioned)
        direction = preconditioned.add_(direction, alpha=energy / previous)
    return Solution(solved, residual, energy <= enough)
