"""The structure of a radial kernel between gradients, on `c x n x d` grids.

In coordinates divided by the lengthscales, the block of points a and b is g_ab I − h_ab δ δᵀ with
δ = x_a − x_b: a Kronecker product, plus a correction U S Uᵀ of rank at most n².
"""

from __future__ import annotations

from copy import copy
from typing import NamedTuple

import torch
from torch import Tensor

from kpm.kernels.forms import ClosedForm

WOODBURY_POINTS = 56
"""Up to this n, the n² × n² capacitance matrix can be factorised in about a second."""

MOST_COUPLING = 0.98
"""Keeps `Transposed` positive definite, and its gain in any direction below 50."""


def mix(matrix: Tensor, v: Tensor) -> Tensor:
    """`matrix @ v`, without the two transposed copies of v that torch would make."""
    return torch.bmm(matrix.expand(len(v), -1, -1), v)


class Radial(NamedTuple):
    """The `n x n` tables g and h, and the `n x d` points."""

    g: Tensor
    h: Tensor
    x: Tensor

    @classmethod
    def of(cls, form: ClosedForm, stretched: Tensor) -> Radial:
        slope, curvature = form.profile(form.argument(stretched, stretched, 2), range(1, 3))
        return cls(-form.scale * slope, form.scale * curvature, stretched - stretched.mean(0))

    def multiply(self, v: Tensor) -> Tensor:
        return self.scatter(self.gather(v)).baddbmm_(self.g.expand(len(v), -1, -1), v)

    def gather(self, v: Tensor) -> Tensor:
        """S Uᵀ v, whose entry (b, a) is h_ab (x_a − x_b) · v_b."""
        products = v @ self.x.T
        return products.sub_(products.diagonal(0, -2, -1)[..., None].clone()).mul_(self.h)

    def scatter(self, m: Tensor) -> Tensor:
        """U m, whose row b is Σ_a m_ab (x_a − x_b). This overwrites m's diagonal."""
        m.diagonal(0, -2, -1).sub_(m.sum(-2))
        return torch.bmm(m.mT, self.x.expand(len(m), -1, -1))


class Kronecker(NamedTuple):
    """The inverse of the Kronecker part with the noise: along axis i, V diag(`inverse`_i) Vᵀ."""

    vectors: Tensor
    inverse: Tensor

    def __call__(self, v: Tensor) -> Tensor:
        return mix(self.vectors, mix(self.vectors.T, v).mul_(self.inverse))

    def single(self) -> Kronecker:
        """A copy in single precision."""
        return Kronecker(self.vectors.float(), self.inverse.float())


class Transposed:
    """A better inverse than `Kronecker`, at about twice its cost.

    That takes the gradients of a quadratic to be A x for any matrix A, though only symmetric ones
    occur. With h ≈ u uᵀ and Y = diag(u) X, the term that says so is v ↦ Y vᵀ Y. In the singular
    vectors of the whitened Y it couples only entry (i, j) with (j, i), which is easy to invert.
    """

    def __init__(self, radial: Radial, kronecker: Kronecker) -> None:
        self.vectors, self.root = kronecker.vectors, kronecker.inverse.sqrt()
        sizes, vectors = torch.linalg.eigh(radial.h)
        y = sizes[-1].clamp_min(0).sqrt() * vectors[:, -1:] * radial.x
        whitened = self.root * (self.vectors.T @ y)
        self.left, singular, self.right = torch.linalg.svd(whitened, full_matrices=False)
        coupling = MOST_COUPLING * singular.clamp_max(1).outer(singular.clamp_max(1))
        self.across = -coupling / (1 - coupling.square())
        self.same = -coupling * self.across

    def __call__(self, v: Tensor) -> Tensor:
        v = mix(self.vectors.T, v).mul_(self.root)
        m = mix(self.left.T, v @ self.right.T)
        m = mix(self.left, (m * self.same).addcmul_(m.mT, self.across))
        v.flatten(0, 1).addmm_(m.flatten(0, 1), self.right)
        return mix(self.vectors, v.mul_(self.root))

    def single(self) -> Transposed:
        """A copy in single precision."""
        twin = copy(self)
        vars(twin).update({name: tensor.float() for name, tensor in vars(self).items()})
        return twin


class Woodbury:
    """The exact inverse, if `kronecker` is exact for its part.

    Attributes:
        log_det: What the correction adds to the Kronecker part's.
    """

    def __init__(self, radial: Radial, kronecker: Kronecker) -> None:
        self.radial, self.kronecker, n = radial, kronecker, len(radial.x)
        vectors, inverse = kronecker
        products = (inverse[:, None] * radial.x) @ radial.x.T
        w = torch.einsum("bek,kac->bace", vectors[:, None] * vectors, products)
        w = w - w.diagonal(dim1=0, dim2=1).movedim(-1, 0)[:, None]
        w = w - w.diagonal(dim1=2, dim2=3)[:, :, None]
        identity = torch.eye(n * n, dtype=w.dtype, device=w.device)
        capacitance = torch.addcmul(identity, radial.h.reshape(-1, 1), w.reshape(n * n, n * n))
        self.factor = torch.linalg.lu_factor_ex(capacitance)[:2]  # of I + S Uᵀ B⁻¹ U
        self.log_det = self.factor[0].diagonal().abs().log().sum()

    def __call__(self, v: Tensor) -> Tensor:
        v = self.kronecker(v)
        m = torch.linalg.lu_solve(*self.factor, self.radial.gather(v).flatten(1).T)
        return v.sub_(self.kronecker(self.radial.scatter(m.T.unflatten(1, self.radial.h.shape))))
