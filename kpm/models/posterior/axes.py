"""The evidence of hundreds of axes, each with its own partials at the same few points."""

from __future__ import annotations

import torch
from torch import Tensor

from kpm.functionals import Functionals, layout
from kpm.kernels.forms import ClosedForm
from kpm.kernels.gram import Gram
from kpm.models.likelihoods import Sites
from kpm.models.linalg import conjugate_gradients
from kpm.models.posterior.gradients import is_radial
from kpm.models.posterior.process import Projection, Update
from kpm.models.posterior.radial import Radial

MANY_AXES = 256
"""From here on an axis has under half a percent of a squared distance, so all axes look alike."""

STEPS = 12
"""The most steps of conjugate gradients. The members are so alike that each gains about a digit."""


def are_many_axes(gram: Gram, functionals: Functionals, precision: Tensor) -> bool:
    """Whether a long batch reads one direction each, at the same points and equally well at all."""
    (term, *more), batch = layout.terms(functionals), functionals.batch_shape
    if more or len(gram.forms) > 1 or not is_radial(gram.forms[0]) or term.order != 1:
        return False
    if len(batch) != 1 or batch[0] < MANY_AXES or term.points.ndim > 2 or term.index is not None:
        return False
    if term.directions[0].shape[:-1] != (*batch, 1, 1) or term.weights.shape[-1] > 1:
        return False
    return all(bool((t == t[..., :1]).all()) for t in (term.weights[..., 0], precision))


class SharedAxes(Update):
    """Each member's covariance is nearly diagonal in the eigenvectors of their mean.

    That diagonal gives `log_det`, with an error of second order, and preconditions the solves.
    Its attributes are those of `Dense`. `misfit` and `log_det` are differentiable.
    """

    def __init__(self, gram: Gram, rows: Projection, sites: Sites) -> None:
        form, term = gram.forms[0], layout.terms(rows.functionals)[0]
        assert isinstance(form, ClosedForm)
        form.require(1)
        self.g, self.h, x = Radial.of(form, form.stretch(term.points))
        directions, metric = term.directions[0][:, 0, 0], form.metric.expand(x.shape[-1])
        sizes = (directions.square() @ metric.square())[:, None]
        self.along = directions @ (x * metric).T * sizes.rsqrt()
        self.sizes, self.precision = sizes * term.weights[..., 0, :] ** 2, sites.precision[..., :1]

        # Member i has sizes_i (g − h δ²), where δ are the differences of along_i.
        with torch.no_grad():
            apart = torch.cdist(self.along.T, self.along.T).square() / len(sizes)
            vectors = torch.linalg.eigh(self.g - self.h * apart)[1]
        tables = (self.h[..., None] * vectors[:, None] * vectors).flatten(1)
        mixed = self.along[:, None] @ (self.along @ tables).unflatten(1, self.h.shape)
        bend = self.along.square() @ (self.h @ vectors * vectors) - mixed[:, 0]
        diagonal = (self.g @ vectors * vectors).sum(0) - 2 * bend
        signal = self.sizes * self.precision * diagonal.clamp_min(0)
        self.anchors, self.vectors, self.log_det = rows, vectors, signal.log1p().sum(-1)
        self.inverse, targets = (self.precision / (1 + signal)).detach(), sites.mean - rows.mean
        self.weights = self.solve(targets[..., None])
        w = self.weights[..., 0]  # the misfit is stationary in them, so they need no gradient
        self.misfit = (w * (2 * targets - self._multiply(w))).sum(-1)

    @torch.no_grad()
    def solve(self, columns: Tensor) -> Tensor:
        targets = columns.movedim(-1, 0).clone()
        solution = conjugate_gradients(self._multiply, self._precondition, targets, STEPS, 1e-10)
        return solution.solved.movedim(0, -1)

    def _precondition(self, v: Tensor) -> Tensor:
        return (v @ self.vectors * self.inverse) @ self.vectors.T

    def _multiply(self, v: Tensor) -> Tensor:
        """(K + Σ) v, for `... x axes x n`."""
        x = self.along
        bend = x * (x * (v @ self.h) - 2 * ((x * v) @ self.h)) + (x * x * v) @ self.h
        return self.sizes * (v @ self.g - bend) + v / self.precision
