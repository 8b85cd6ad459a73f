"""Solving for few gradients in many dimensions, on the n x n couplings between their points."""

from __future__ import annotations

import torch
from torch import Tensor

from kpm.models.linalg import conjugate_gradients, dot
from kpm.models.posterior.iterative import EXACT
from kpm.models.posterior.radial import Kronecker, Radial, mix

MOST_STEPS = 200
"""A step costs a hundredth of one on the grid, so this many are still worth trying."""


class Coupled:
    """The inverse of B + U S Uᵀ by conjugate gradients, if `kronecker` is exactly that of B.

    From B⁻¹v on, each residual is U times an `n x n` table, and each direction B⁻¹U times another.
    So the iteration only needs Uᵀ B⁻¹ U, whose products do not grow with the dimension.
    """

    def __init__(self, radial: Radial, kronecker: Kronecker) -> None:
        self.radial, (self.vectors, self.inverse) = radial, kronecker
        self.products = torch.stack([radial.x * row @ radial.x.T for row in self.inverse])

    def __call__(self, v: Tensor) -> Tensor:
        """For `c x n x d` grids. One step size for them all keeps it linear."""
        x, root = self.radial.x, self.inverse.sqrt()
        turned = mix(self.vectors.T, v).mul_(root)
        start = dot(turned, turned)
        # A direction is a table stacked on its product with Uᵀ B⁻¹ U.
        total = conjugate_gradients(
            lambda pair: torch.addcmul(pair[0], self.radial.h, pair[1]),
            lambda m: torch.stack([m, self._through(m)]),
            -self.radial.h * self._gathered(turned.mul_(root) @ x.T),
            MOST_STEPS,
            EXACT,
            start,
            lambda m, pair: dot(m, pair[1].mT),
        ).solved[0]
        correction = self._scattered(total).mT.contiguous() @ x
        turned.addcmul_(correction, self.inverse)
        return torch.bmm(self.vectors.expand(len(v), -1, -1), turned, out=correction)

    def _through(self, m: Tensor) -> Tensor:
        """Uᵀ B⁻¹ U m, transposed."""
        inner = torch.bmm(self._scattered(m).permute(2, 0, 1).contiguous(), self.products)
        return self._gathered(inner.transpose(0, 1))

    def _scattered(self, m: Tensor) -> Tensor:
        """The table whose transpose times the points is Vᵀ U m, for B's eigenvectors V."""
        return (m - torch.diag_embed(m.sum(-2))) @ self.vectors

    def _gathered(self, products: Tensor) -> Tensor:
        """Uᵀ v, transposed, from the products of Vᵀ v with the points."""
        products = mix(self.vectors, products)
        return products - products.diagonal(0, -2, -1)[..., None]
