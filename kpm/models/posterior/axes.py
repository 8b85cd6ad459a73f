"""The evidence of hundreds of axes, each with its own partials at the same few points."""

from __future__ import annotations

import torch
from torch import Tensor

from kpm.functionals import Functionals, layout
from kpm.kernels.forms import ClosedForm
from kpm.kernels.gram import Gram
from kpm.models.likelihoods import Sites
from kpm.models.posterior.gradients import is_radial
from kpm.models.posterior.process import Projection, Update
from kpm.models.posterior.radial import Radial

MANY_AXES = 256
"""From here on an axis has under half a percent of a squared distance, so all axes look alike."""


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
    """Each member's covariance is taken as a multiple of their mean, which is factorised once.

    Its attributes are those of `Dense`. `misfit` and `log_det` are differentiable.
    """

    def __init__(self, gram: Gram, rows: Projection, sites: Sites) -> None:
        form, term = gram.forms[0], layout.terms(rows.functionals)[0]
        assert isinstance(form, ClosedForm)
        form.require(1)
        radial = Radial.of(form, form.stretch(term.points))
        directions, metric = term.directions[0][:, 0, 0], form.metric.expand(radial.x.shape[-1])
        sizes = directions.square() @ metric.square()
        along = (radial.x * metric) @ directions.T * (sizes * len(sizes)).rsqrt()
        products = along @ along.T
        apart = products.diagonal() + products.diagonal()[:, None] - 2 * products
        shared = radial.g - radial.h * apart
        sizes, precision = sizes[:, None] * term.weights[..., 0, :] ** 2, sites.precision[..., :1]

        # Both sums are stationary in the eigenvectors and the weights, which so need no gradient.
        self.anchors, self.vectors = rows, torch.linalg.eigh(shared.detach())[1]
        signal = sizes * precision * (shared @ self.vectors * self.vectors).sum(0).clamp_min(0)
        self.log_det, self.inverse = signal.log1p().sum(-1), (precision / (1 + signal)).detach()
        targets = sites.mean - rows.mean
        self.weights = self.solve(targets.detach()[..., None])
        w = self.weights[..., 0]
        self.misfit = (w * (2 * targets - sizes * (w @ shared) - w / precision)).sum(-1)

    def solve(self, columns: Tensor) -> Tensor:
        return ((columns.mT @ self.vectors * self.inverse[:, None]) @ self.vectors.T).mT
