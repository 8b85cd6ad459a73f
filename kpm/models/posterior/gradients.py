"""Conditioning on n gradients in d dimensions without the dense (nd)² matrix."""

from __future__ import annotations

from copy import copy
from functools import cached_property

import torch
from torch import Tensor

from kpm.functionals import Functionals, layout
from kpm.kernels.forms import ClosedForm, Form
from kpm.kernels.gram import Gram
from kpm.models.likelihoods import Sites
from kpm.models.linalg import Solution, dot
from kpm.models.posterior.coupled import Coupled
from kpm.models.posterior.iterative import EXACT, Iterative, is_grid
from kpm.models.posterior.process import Projection
from kpm.models.posterior.radial import WOODBURY_POINTS, Kronecker, Radial, Transposed, Woodbury

PATIENCE = 30
"""If the mean needs more steps than this, Woodbury's identity repays its factorisation."""

BELOW_NOISE = 0.01
"""A derivative's variance may come out too large by this share of one reading's noise."""

LOOSEST = 1e-5
"""And never by more than this share of the prior's, however noisy the readings."""

SINGLE = 1e-14
"""Single precision surely reaches a tolerance of this, its rounding squared, times the condition
number."""

WORTH_TRYING = 100.0
"""It often gets this much further, as only a few close points make a grid ill-conditioned."""

SLACK = 10.0
"""The check allows this factor, since the iteration only estimates its own error."""


def is_radial(form: Form) -> bool:
    return isinstance(form, ClosedForm) and form.radial and form.columns is None


def is_gradient_grid(gram: Gram, functionals: Functionals) -> bool:
    """Whether the rows are partial derivatives along shared axes, under one radial kernel."""
    return len(gram.forms) == 1 and is_radial(gram.forms[0]) and is_grid(functionals)


class GradientGrid(Iterative):
    """Conjugate gradients on O(n²d) products.

    Where they are slow, for n < d and up to `WOODBURY_POINTS`, Woodbury's identity preconditions
    them. With noise that is the same at every point it is exact, and one step suffices. With
    such noise `Coupled` replaces the iteration, if rounding lets it solve for the mean.
    """

    @torch.no_grad()
    def __init__(self, gram: Gram, rows: Projection, sites: Sites) -> None:
        form, term = gram.forms[0], layout.terms(rows.functionals)[0]
        assert isinstance(form, ClosedForm)
        form.require(1)
        axes, radial = term.directions[0][0].argmax(-1), Radial.of(form, form.stretch(term.points))
        metric = form.metric.expand(term.points.shape[-1])[axes]
        row_scale = term.weights * metric[term.indices() % len(axes)]
        super().__init__(term, row_scale, sites.precision)
        self.anchors, self.radial = rows, radial._replace(x=radial.x[:, axes])
        self.few_points = len(radial.x) < len(axes) and len(radial.x) <= WOODBURY_POINTS

        eigenvalues, vectors = torch.linalg.eigh(radial.g)
        noise = self.noise.sum(0) / self.read.sum(0).clamp_min(1)
        self.axis_noise = noise.where(noise > 0, noise.max())
        inverse = 1 / (eigenvalues.clamp_min(0)[:, None] + self.axis_noise)
        self.kronecker = Kronecker(vectors, inverse)
        shrinkage = float(self.axis_noise.min() / radial.g.max())
        self.tolerance = min(max(BELOW_NOISE * shrinkage, EXACT), LOOSEST)

        condition = float((inverse[0] / inverse[-1]).max())
        self.strain = SINGLE * condition / self.tolerance

        self.inverse: Kronecker | Transposed | Woodbury = self.kronecker
        if not self.few_points:
            self.inverse = Transposed(self.radial, self.kronecker)
        targets = (sites.mean - rows.mean)[:, None]
        self.coupled = self._coupled(targets)
        self.weights = self.solve(targets) if self.coupled else self._weights(targets)
        self.misfit = (targets * self.weights).sum()

    def _coupled(self, targets: Tensor) -> Coupled | None:
        uniform = torch.allclose(self.noise, self.axis_noise, rtol=EXACT**0.5, atol=0)
        if not (self.few_points and self.whole and uniform):
            return None
        coupled, v = Coupled(self.radial, self.kronecker), self._to_grid(targets / self.row_scale)
        solved = coupled(v)
        error = self._multiply(solved).addcmul_(self.noise, solved) - v
        exact = dot(error, self.kronecker(error)) <= SLACK * EXACT * dot(v, self.kronecker(v))
        return coupled if exact and self.strain <= WORTH_TRYING else None

    def _weights(self, targets: Tensor) -> Tensor:
        solution = self._solve(targets, PATIENCE) if self.few_points else self._solve(targets)
        if self.few_points and not solution.converged:
            self.inverse = self._woodbury
            solution = self._solve(targets)
        return solution.solved

    def factors(self, cross: Tensor) -> tuple[Tensor, Tensor]:
        if not self.coupled:
            return super().factors(cross)
        wide = cross.movedim(-2, 0)
        return cross, self.solve(wide.flatten(1)).reshape(wide.shape).movedim(0, -2)

    def _exactly(self, columns: Tensor) -> Tensor:
        if not self.coupled:
            return super()._exactly(columns)
        solved = self.coupled(self._to_grid(columns / self.row_scale))
        return self._to_rows(solved).div_(self.row_scale)

    @cached_property
    def log_det(self) -> Tensor:  # type: ignore[override]
        """That of the Kronecker part, with Woodbury's correction if there are few points."""
        part = -(self.kronecker.inverse * self.axis_noise).log().sum()
        return part + self._woodbury.log_det if self.few_points else part

    @cached_property
    def _woodbury(self) -> Woodbury:
        return Woodbury(self.radial, self.kronecker)

    def _hasty(self, columns: Tensor) -> Solution:
        """The search runs in single precision if it can. Only the residual has to be exact."""
        if self.strain > WORTH_TRYING or isinstance(self.inverse, Woodbury):
            return super()._hasty(columns)
        twin = copy(self)
        twin.radial, twin.inverse = Radial(*(t.float() for t in self.radial)), self.inverse.single()
        twin.noise, twin.row_scale = self.noise.float(), self.row_scale.float()
        # Less the first column, or rounding would swamp what tells near points apart.
        apart = torch.sub(columns, columns[:, :1], out=torch.empty_like(columns, dtype=torch.float))
        apart[:, 0] = columns[:, 0]
        rough = Iterative._hasty(twin, apart)
        solved = rough.solved.double()
        solved[:, 1:].add_(solved[:, :1])
        grid = self._to_grid(solved * self.row_scale)
        image = self._to_rows(self._multiply(grid).addcmul_(self.noise, grid))
        residual = torch.addcmul(columns, image, -self.row_scale, out=image)
        if self.strain > 1:
            grid = self._to_grid(residual / self.row_scale)
            error, whole = (grid * self.inverse(grid)).sum(), (columns * solved).sum()
            if not error <= SLACK * self.tolerance * whole:
                return super()._hasty(columns)
        return Solution(solved, residual, rough.converged)

    def _multiply(self, v: Tensor) -> Tensor:
        return self.radial.multiply(v)

    def _precondition(self, v: Tensor) -> Tensor:
        return self.inverse(v)
