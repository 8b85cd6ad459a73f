"""Conditioning on a grid of n points by d partials, by preconditioned conjugate gradients."""

from __future__ import annotations

from abc import abstractmethod
from typing import Any

import torch
from torch import Tensor

from kpm.functionals import Functionals, layout
from kpm.functionals.terms import Term
from kpm.models.linalg import Solution, conjugate_gradients
from kpm.models.posterior.process import Update

EXACT = 1e-18
"""A solve for a mean ends when its squared error is this share of the first: nine digits."""

MOST_STEPS = 1000
"""Or after this many steps, by when rounding has stalled it."""

COVARIANCE_STEPS = 60
"""The most steps for a covariance, whose error is only of second order in the solve's."""

CHEAP = 2**16
"""Covariances whose columns have fewer entries than this take a millisecond a step: no haste."""


def is_grid(functionals: Functionals) -> bool:
    """Whether the rows are distinct partial derivatives, along axes that the points share."""
    term, *more = layout.terms(functionals)
    if more or term.order != 1 or term.weights.shape[-1] > 1 or term.points.requires_grad:
        return False
    axes = term.directions[0]
    distinct = term.index is None or len(term.index.unique()) == len(term.index)
    if len(axes) > 1 or not distinct or functionals.batch_shape:
        return False
    ones = axes == 1
    single = (ones.sum(-1) == 1).all() & (ones.sum(-2) <= 1).all()
    return bool(single & (axes.count_nonzero() == term.per_point))


class Iterative(Update):
    """A solver that only multiplies by K + Σ, on `c x n x d` grids.

    A solve that is cut short leaves covariances valid but too wide.

    Attributes:
        read: `n x d`, 1 for the partials that were read and 0 for the others.
        noise: `n x d`, their noise variances once divided by `row_scale`.
        tolerance: As `EXACT`, for covariances.
    """

    iterative = True
    tolerance = EXACT

    def __init__(self, term: Term, row_scale: Tensor, precision: Tensor) -> None:
        self.shape, self.cells = (len(term.points), term.per_point), term.indices()[:, 0]
        self.row_scale, self.whole = row_scale, term.index is None
        self.read = self._to_grid(torch.ones_like(row_scale))[0]
        self.noise = self._to_grid(1 / (precision[:, None] * row_scale.square()))[0]

    @abstractmethod
    def _multiply(self, v: Tensor) -> Tensor:
        """K v, as a new tensor."""

    @abstractmethod
    def _precondition(self, v: Tensor) -> Tensor:
        """About (K + Σ)⁻¹ v, as a new tensor."""

    def solve(self, columns: Tensor) -> Tensor:
        return _Solve.apply(columns, self)

    def factors(self, cross: Tensor) -> tuple[Tensor, Tensor]:
        # Whatever the solution X is, K − CᵀX − Xᵀ(C − (K + Σ)X) is the covariance of a real error.
        # It is stationary in X, so gradients need not pass through the iteration.
        cross = cross.mT.contiguous().mT  # as in a grid, so that no later step has to transpose
        wide = cross.movedim(-2, 0)
        columns = wide.detach().flatten(1)
        cheap = columns.numel() <= CHEAP
        result = self._solve(columns, COVARIANCE_STEPS) if cheap else self._hasty(columns)
        solved, residual = (p.reshape(wide.shape).movedim(0, -2) for p in result[:2])
        if cross.requires_grad:
            residual = residual + (cross - cross.detach())
        every, rows = torch.cat([cross.mT, solved.mT, residual.mT], -1).mT, len(wide)
        return every[..., :-rows, :], every[..., rows:, :]

    def _exactly(self, columns: Tensor) -> Tensor:
        return self._solve(columns).solved

    def _hasty(self, columns: Tensor) -> Solution:
        """A solution that is good enough for covariances, and its exact residual."""
        return self._solve(columns, COVARIANCE_STEPS, self.tolerance)

    @torch.no_grad()
    def _solve(self, columns: Tensor, steps: int = MOST_STEPS, share: float = EXACT) -> Solution:
        solved, residual, done = conjugate_gradients(
            lambda v: self._masked(self._multiply(v).addcmul_(self.noise, v)),
            lambda v: self._masked(self._precondition(v)),
            self._to_grid(columns / self.row_scale),
            steps,
            share,
        )
        solved, residual = self._to_rows(solved), self._to_rows(residual)
        return Solution(solved.div_(self.row_scale), residual.mul_(self.row_scale), done)

    def _masked(self, v: Tensor) -> Tensor:
        return v if self.whole else v.mul_(self.read)

    def _to_grid(self, columns: Tensor) -> Tensor:
        """`rows x c` as `c x n x d`, with zeros for the partials that were not read."""
        if self.whole:
            return columns.T.contiguous().unflatten(1, self.shape)
        grid = columns.new_zeros(columns.shape[1], self.shape[0] * self.shape[1])
        return grid.index_copy(1, self.cells, columns.T).unflatten(1, self.shape)

    def _to_rows(self, grid: Tensor) -> Tensor:
        return (grid.flatten(1) if self.whole else grid.flatten(1)[:, self.cells]).T


class _Solve(torch.autograd.Function):
    """(K + Σ)⁻¹ is symmetric, so its backward pass is another solve."""

    @staticmethod
    def forward(context: Any, columns: Tensor, solver: Iterative) -> Tensor:
        context.solver = solver
        return solver._exactly(columns)

    @staticmethod
    def backward(context: Any, *slopes: Tensor) -> tuple[Tensor, None]:
        return context.solver.solve(slopes[0]), None
