"""Linear algebra on covariance matrices that rounding has made slightly indefinite."""

import numpy as np
import torch
from torch import Tensor


def root(covariance: Tensor) -> Tensor:
    """A lower Cholesky factor, with the least jitter that gives one."""
    scale = covariance.diagonal(dim1=-2, dim2=-1).detach().amax(-1).clamp_min(1e-300)
    identity = torch.eye(covariance.shape[-1], dtype=covariance.dtype, device=covariance.device)
    for exponent in range(-12, 1, 2):
        jitter = 10.0**exponent * scale[..., None, None]
        factor, failed = torch.linalg.cholesky_ex(covariance + jitter * identity)
        if not failed.any():
            return factor
    return torch.diag_embed(covariance.diagonal(dim1=-2, dim2=-1).clamp_min(0).sqrt())


def scaled_root(covariance: Tensor, scale: Tensor | None = None) -> Tensor:
    """The Cholesky factor of I + D K D, where D = diag(`scale`) is the root of the precision.

    This form exists for every precision from 0 up, and its eigenvalues are at least 1.
    """
    if scale is not None:
        covariance = covariance * scale[..., :, None] * scale[..., None, :]
    if covariance.shape[-1] == 1:
        return (1 + covariance.clamp_min(0)).sqrt()
    size = covariance.shape[-1]
    matrix = covariance + torch.eye(size, dtype=covariance.dtype, device=covariance.device)
    factor, failed = torch.linalg.cholesky_ex(matrix)
    return root(matrix) if np.count_nonzero(failed.numpy(force=True)) else factor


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
