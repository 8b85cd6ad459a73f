"""Conditioning on n gradients in d dimensions without the dense (nd)² matrix.

For a radial kernel, in coordinates divided by the lengthscales, the block of points a and b is
g_ab I − h_ab δ δᵀ with δ = x_a − x_b: a Kronecker product, plus a correction of rank at most n².
"""

from __future__ import annotations

import torch
from torch import Tensor

from kpm.functionals import Functionals, layout
from kpm.kernels.forms import ClosedForm
from kpm.kernels.gram import Gram
from kpm.models.likelihoods import Sites
from kpm.models.posterior.process import Projection, Update

WOODBURY_POINTS = 56
"""Up to this n, the n² × n² capacitance matrix is factorised."""


def is_gradient_grid(gram: Gram, functionals: Functionals) -> bool:
    """Whether the rows are partial derivatives along shared axes, under one radial kernel."""
    (form, *more_forms), (term, *more_terms) = gram.forms, layout.terms(functionals)
    if more_forms or more_terms or not isinstance(form, ClosedForm):
        return False
    if not form.radial or form.columns is not None or term.order != 1 or term.weights.shape[-1] > 1:
        return False
    axes = term.directions[0]
    distinct = term.index is None or len(term.index.unique()) == len(term.index)
    return (
        len(axes) == 1
        and distinct
        and bool(
            ((axes == 0) | (axes == 1)).all()
            & (axes.sum(-1) == 1).all()
            & (axes.sum(-2) <= 1).all()
        )
    )


class GradientGrid(Update):
    """Conjugate gradients on O(n²d) products, preconditioned by Woodbury's identity.

    For n < d and up to `WOODBURY_POINTS`, with noise that is the same at every point, that is the
    exact inverse and one step suffices. For more points only its Kronecker part is used, and a
    solve that is cut short leaves covariances valid but too wide. `log_det` is the
    preconditioner's.
    """

    iterative = True

    def __init__(self, gram: Gram, rows: Projection, sites: Sites) -> None:
        form, term = gram.forms[0], layout.terms(rows.functionals)[0]
        assert isinstance(form, ClosedForm)
        axes, x = term.directions[0][0].argmax(-1), form.stretch(term.points)
        slope, curvature = form.profile(form.argument(x, x, 2), range(1, 3))
        self.g, self.h = -form.scale * slope, (form.scale * curvature).fill_diagonal_(0)
        self.anchors, self.x, self.cells = rows, (x - x.mean(0))[:, axes], term.indices()[:, 0]
        metric = form.metric.expand(x.shape[-1])[axes]
        self.row_scale = term.weights * metric[self.cells % len(axes), None]
        self.read = self._to_grid(torch.ones_like(self.row_scale))
        self.noise = self._to_grid(1 / (sites.precision[:, None] * self.row_scale.square()))

        eigenvalues, self.vectors = torch.linalg.eigh(self.g)
        noise = self.noise.sum((0, 1)) / self.read.sum((0, 1)).clamp_min(1)
        noise = noise.where(noise > 0, noise.max())
        self.inverse = 1 / (eigenvalues.clamp_min(0)[:, None] + noise)
        self.log_det = -(self.inverse * noise).log().sum()
        self.capacitance = None
        if len(x) < len(axes) and len(x) <= WOODBURY_POINTS:
            self.capacitance = torch.linalg.lu_factor(self._capacitance())
            self.log_det = self.log_det + self.capacitance[0].diagonal().abs().log().sum()
        self.weights = self._solve((sites.mean - rows.mean)[:, None], 1000)[0]

    def solve(self, columns: Tensor) -> Tensor:
        return self._solve(columns, 1000)[0]

    def factors(self, cross: Tensor) -> tuple[Tensor, Tensor]:
        # Whatever the solution X is, K − CᵀX − Xᵀ(C − (K + Σ)X) is the covariance of a real error.
        wide = cross.movedim(-2, 0)
        solution, residual = (
            part.unflatten(1, wide.shape[1:]).movedim(0, -2)
            for part in self._solve(wide.flatten(1), 60)
        )
        return torch.cat([cross, solution], -2), torch.cat([solution, residual], -2)

    def _solve(self, columns: Tensor, steps: int) -> tuple[Tensor, Tensor]:
        """The solution and its residual. One step size for all columns keeps both linear."""
        residual = self._to_grid(columns / self.row_scale)
        solution, direction = torch.zeros_like(residual), self._precondition(residual)
        energy = start = (residual * direction).sum()
        for _ in range(steps):
            if energy <= 1e-18 * start:
                break
            image = self._multiply(direction)
            step = energy / (direction * image).sum()
            solution, residual = solution + step * direction, residual - step * image
            preconditioned = self._precondition(residual)
            previous, energy = energy, (residual * preconditioned).sum()
            direction = preconditioned + energy / previous * direction
        solution, residual = (part.flatten(1).T[self.cells] for part in (solution, residual))
        return solution / self.row_scale, residual * self.row_scale

    def _to_grid(self, columns: Tensor) -> Tensor:
        """`rows x c` as `c x n x d`, with zeros for the partials that were not read."""
        grid = columns.new_zeros(self.x.numel(), columns.shape[1]).index_copy(
            0, self.cells, columns
        )
        return grid.T.reshape(-1, *self.x.shape).contiguous()

    def _gather(self, v: Tensor) -> Tensor:
        """S Uᵀ v, whose entry (b, a) is h_ab (x_a − x_b) · v_b."""
        return self.h * (v @ self.x.T - (v * self.x).sum(-1, keepdim=True))

    def _scatter(self, m: Tensor) -> Tensor:
        """U m, whose row b is Σ_a m_ab (x_a − x_b)."""
        return m.mT @ self.x - m.sum(-2)[..., None] * self.x

    def _multiply(self, v: Tensor) -> Tensor:
        return (self.g @ v + self._scatter(self._gather(v)) + self.noise * v) * self.read

    def _kronecker_solve(self, v: Tensor) -> Tensor:
        return self.vectors @ (self.vectors.T @ v * self.inverse)

    def _precondition(self, v: Tensor) -> Tensor:
        v = self._kronecker_solve(v)
        if self.capacitance is not None:
            m = torch.linalg.lu_solve(*self.capacitance, self._gather(v).flatten(1).T)
            v = v - self._kronecker_solve(self._scatter(m.T.unflatten(1, self.h.shape)))
        return v * self.read

    def _capacitance(self) -> Tensor:
        """I + S Uᵀ B⁻¹ U, where B is the Kronecker part with the noise."""
        n = len(self.x)
        products = torch.einsum("ad,kd,cd->kac", self.x, self.inverse, self.x)
        w = torch.einsum("bek,kac->bace", self.vectors[:, None] * self.vectors, products)
        w = w - w.diagonal(dim1=0, dim2=1).movedim(-1, 0)[:, None]
        w = w - w.diagonal(dim1=2, dim2=3)[:, :, None]
        identity = torch.eye(n * n, dtype=w.dtype, device=w.device)
        return identity + self.h.reshape(-1, 1) * w.reshape(n * n, n * n)
