"""A prior that expects one peak, wherever it may lie, beside the bumps of a stationary kernel."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import torch
from gpytorch.constraints import Interval
from gpytorch.kernels import Kernel, ScaleKernel
from gpytorch.priors import Prior
from torch import Tensor

from kpm.functionals import Functionals, layout
from kpm.functionals.terms import Term

STRAY = 0.25
"""The standard deviation of the peak's place along each axis, about the bowl's centre."""


class Bowl(ScaleKernel):
    """A stationary kernel, plus the doubt about a `Quadratic` mean of a learned curvature.

    That doubt is an RBF kernel as broad as the cube's diagonal. Its linear part moves the peak, and
    its small quadratic part turns and stretches it. Both kernels are functions of one distance, so
    their sum is radial.

    Args:
        base_kernel: A radial kernel.
        knobs: Along how many axes the mean curves.
        prior: That of the curvature, and likewise `constraint`.
        options: Those of `ScaleKernel`, which scale the stationary part alone.
    """

    def __init__(
        self, base_kernel: Kernel, knobs: int, prior: Prior, constraint: Interval, **options: Any
    ) -> None:
        super().__init__(base_kernel, **options)
        self.length = knobs**0.5
        self.register_parameter("raw_curvature", torch.nn.Parameter(torch.zeros(())))
        self.register_constraint("raw_curvature", constraint)
        self.register_prior("curvature_prior", prior, _curvature)

    def broad(self) -> tuple[Tensor, Tensor]:
        """The broad kernel's variance, and its squared distances over those of the base kernel."""
        typical = self.base_kernel.lengthscale.log().mean().exp()
        return (_curvature(self) * (2 * STRAY * self.length)) ** 2, (typical / self.length) ** 2

    def forward(self, x1: Tensor, x2: Tensor, diag: bool = False, **params: Any) -> Tensor:
        (variance, ratio), lengths = self.broad(), self.base_kernel.lengthscale
        squares = self.covar_dist(x1 / lengths, x2 / lengths, diag=diag, square_dist=True)
        stationary = super().forward(x1, x2, diag=diag, **params).to_dense()
        return stationary + variance * (-ratio * squares / 2).exp()


def _curvature(bowl: Any) -> Tensor:
    return bowl.raw_curvature_constraint.transform(bowl.raw_curvature)


@dataclass(frozen=True, eq=False)
class Quadratic:
    """The mean that goes with a `bowl`. It curves most where the lengthscales are shortest.

    Attributes:
        centre: `d`, where it is highest.
        columns: The k columns along which it curves.
        places: Where those are among the kernel's coordinates.
        metric: `k x k`, which they are multiplied by first, or None.
    """

    bowl: Bowl
    centre: Tensor
    columns: Tensor
    places: Tensor
    metric: Tensor | None = None

    def __call__(self, functionals: Functionals) -> Tensor:
        """What these functionals read of it."""
        logs = self.bowl.base_kernel.lengthscale[0].log()
        stretch = (logs.mean() - logs).exp()[self.places] if len(logs) > 1 else 1.0

        def seen(moves: Tensor) -> Tensor:
            moves = moves.index_select(-1, self.columns)
            return (moves if self.metric is None else moves @ self.metric) * stretch

        def read(term: Term) -> Tensor:
            offset = seen(term.points - self.centre)
            if not term.order:
                return term.apply(offset.square().sum(-1, keepdim=True))[..., 0]
            first, second = [*map(seen, term.directions), offset[..., None, :]][:2]
            atoms = 2 * (first * second).sum(-1)
            atoms = atoms.expand(*atoms.shape[:-2], offset.shape[-2], -1)
            return term.apply(atoms.flatten(-2)[..., None])[..., 0]

        return layout.total(functionals, read) * -_curvature(self.bowl)
