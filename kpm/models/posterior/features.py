"""Conditioning on many gradients under a radial kernel on features.

The block of points a and b is J_aᵀ R_ab J_b, where R is the kernel between gradients in feature
space. Neither is formed. A linear kernel on a few other features may be added.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from kpm.functionals import Functionals, layout
from kpm.functionals.terms import Term
from kpm.kernels.features import SparseJacobian
from kpm.kernels.forms import Chained, ClosedForm, Form
from kpm.kernels.gram import Gram
from kpm.models.likelihoods import Sites
from kpm.models.linalg import log_det, scaled_root
from kpm.models.posterior.gradients import is_radial
from kpm.models.posterior.iterative import Iterative, is_grid
from kpm.models.posterior.process import Projection
from kpm.models.posterior.radial import WOODBURY_POINTS, Kronecker, Radial, Woodbury

PRECISE = 1e-14
"""As `EXACT`, but seven digits: here each further digit costs dozens of steps."""


def is_feature_grid(gram: Gram, functionals: Functionals) -> bool:
    """Whether the rows are partial derivatives that `FeatureGrid` solves under this kernel."""
    inner = [_inner(form) for form in gram.forms]
    others = [form for form in inner if form is None or not is_radial(form)]
    linear = all(form is not None and form.name == "LinearKernel" for form in others)
    return len(others) == len(inner) - 1 and linear and is_grid(functionals)


def _inner(form: Form) -> ClosedForm | None:
    """The one closed form on a form's features, with both their scales."""
    if not isinstance(form, Chained) or form.columns is not None or len(form.inner) > 1:
        return None
    inner = form.inner[0]
    return replace(inner, scale=inner.scale * form.scale) if isinstance(inner, ClosedForm) else None


class _DenseJacobians:
    """The points' Jacobians J_a, from their transposes: `(n or 1) x d x m`.

    Attributes:
        square: The mean of J_aᵀ J_a.
        overlap: The traces of J_aᵀ J_b.
    """

    def __init__(self, transposes: Tensor) -> None:
        self.transposes, flat = transposes, transposes.flatten(1)
        self.square = torch.einsum("adm,aem->de", transposes, transposes) / len(transposes)
        self.overlap = flat @ flat.T

    def push(self, v: Tensor) -> Tensor:
        return torch.einsum("cad,adm->cam", v, self.transposes).contiguous()

    def pull(self, z: Tensor) -> Tensor:
        return torch.einsum("cam,adm->cad", z, self.transposes).contiguous()


class _SparseJacobians:
    """As `_DenseJacobians`, along `axes` of `width` coordinates."""

    def __init__(self, jacobian: SparseJacobian, axes: Tensor, width: int) -> None:
        (n, m, k), d = jacobian.entries.shape, len(axes)
        position = axes.new_full((width,), -1).index_copy(0, axes, torch.arange(d).to(axes))
        entries = jacobian.entries * (position[jacobian.columns] >= 0)
        self.overlap = entries.flatten(1) @ entries.flatten(1).T
        columns = position[jacobian.columns].clamp_min(0).cpu().numpy().ravel()
        data, starts = entries.cpu().numpy().ravel(), np.arange(0, n * m * k + 1, k)
        stacked = csr_array((data, np.tile(columns, n), starts), (n * m, d))
        self.square = entries.new_tensor((stacked.T @ stacked).toarray() / n)
        apart = (columns + d * np.arange(n)[:, None]).ravel()
        self.blocks = csr_array((data, apart, starts), (n * m, n * d))
        self.transposes = self.blocks.T.tocsr()

    def push(self, v: Tensor) -> Tensor:
        return self._times(self.blocks, v)

    def pull(self, z: Tensor) -> Tensor:
        return self._times(self.transposes, z)

    @staticmethod
    def _times(matrix: csr_array, v: Tensor) -> Tensor:
        product = torch.from_numpy(matrix @ v.flatten(1).T.cpu().numpy()).to(v.device)
        return product.T.contiguous().unflatten(1, (v.shape[1], -1))


def _jacobians(form: Chained, inner: ClosedForm, term: Term) -> _DenseJacobians | _SparseJacobians:
    own = form.features.jacobian(term.points)
    if not isinstance(own, SparseJacobian):
        return _DenseJacobians(inner.stretch(form.features.push(term)[0].directions[0]))
    own = own._replace(entries=own.entries * inner.metric[:, None])
    return _SparseJacobians(own, term.directions[0][0].argmax(-1), term.points.shape[-1])


class FeatureGrid(Iterative):
    """Conjugate gradients, preconditioned by a Kronecker product with the mean of JᵀJ.

    `misfit` is exact and `log_det` is the preconditioner's, which is close enough to choose a
    lengthscale by. Both are differentiable in the hyperparameters of the kernel on the features and
    of the noise. Linear features have the same J everywhere, and Woodbury's identity is then exact.
    """

    tolerance = PRECISE

    def __init__(self, gram: Gram, rows: Projection, sites: Sites) -> None:
        term = layout.terms(rows.functionals)[0]
        super().__init__(term, term.weights, sites.precision)
        self.anchors, trends = rows, [term.points.new_zeros(0, *self.shape)]
        for form in gram.forms:
            inner = _inner(form)
            assert isinstance(form, Chained) and inner is not None
            inner.require(1)
            if inner.radial:
                self._prepare(form, inner, term)
            else:
                slopes = inner.stretch(form.features.push(term)[0].directions[0]) * inner.scale**0.5
                trends.append(slopes.movedim(-1, 0) * self.read)
        self._add(torch.cat(trends))
        targets = sites.mean - rows.mean
        self.weights = self._solve(targets[:, None], share=PRECISE).solved
        # Stationary in the weights, so its gradient need not pass through the iteration.
        weights, representer = self.weights[:, 0], rows.functionals.sum(self.weights[:, 0])
        self.misfit = targets @ weights
        if torch.is_grad_enabled():
            size = gram(representer, representer).sum() + (weights.square() / sites.precision).sum()
            slope = 2 * self.misfit - size
            self.misfit = self.misfit.detach() + (slope - slope.detach())

    def _prepare(self, form: Chained, inner: ClosedForm, term: Term) -> None:
        """The radial part, and its Kronecker inverse in the eigenvectors `axes` of the mean JᵀJ."""
        self.radial = Radial.of(inner, inner.stretch(form.features(term.points)))
        with torch.no_grad():
            self.jacobians = _jacobians(form, inner, term)
            sizes, self.axes = torch.linalg.eigh(self.jacobians.square)
        # Unlike Jacobians decorrelate two points' gradients as distance does.
        overlap, tiny = self.jacobians.overlap, torch.finfo(sizes.dtype).tiny
        g = self.radial.g * overlap / overlap.diagonal().mean().clamp_min(tiny)
        stretch = inner.metric.square().mean()
        sizes = sizes.clamp_min(0) * (stretch / stretch.detach())
        noise = self.noise.sum(1) / self.read.sum(1).clamp_min(1)
        unit = noise.where(noise > 0, noise.max()).rsqrt()
        eigenvalues, vectors = torch.linalg.eigh(g * unit.outer(unit))
        signal = eigenvalues.clamp_min(0).outer(sizes)
        self.kronecker = Kronecker((unit[:, None] * vectors).detach(), 1 / (1 + signal.detach()))
        self.log_det, self.woodbury = signal.log1p().sum(), None
        if len(overlap) == 1 and len(g) <= WOODBURY_POINTS:
            with torch.no_grad():
                x = self.jacobians.pull(self.radial.x[None])[0] @ self.axes
                self.woodbury = Woodbury(self.radial._replace(x=x), self.kronecker)
            self.log_det = self.log_det + self.woodbury.log_det

    def _add(self, trends: Tensor) -> None:
        """Add Σ t tᵀ over `r x n x d` trends t, to the matrix and to the preconditioner."""
        self.trends = trends.flatten(1)
        if len(trends):
            with torch.no_grad():
                self.solved_trends = self._radial_inverse(trends).flatten(1)
            # T B⁻¹ Tᵀ, with its gradient in T.
            inner = self.trends @ self.solved_trends.T
            self.factor = scaled_root(inner + inner.T - inner.detach())
            self.log_det = self.log_det + log_det(self.factor)

    def _radial_inverse(self, v: Tensor) -> Tensor:
        return (self.woodbury or self.kronecker)(v @ self.axes) @ self.axes.T

    def _multiply(self, v: Tensor) -> Tensor:
        image = self.jacobians.pull(self.radial.multiply(self.jacobians.push(v)))
        if len(self.trends):
            image += (v.flatten(1) @ self.trends.T @ self.trends).view_as(v)
        return image

    def _precondition(self, v: Tensor) -> Tensor:
        solved = self._radial_inverse(v)
        if len(self.trends):
            shares = torch.cholesky_solve(self.solved_trends @ v.flatten(1).T, self.factor)
            solved -= (shares.T @ self.solved_trends).view_as(v)
        return solved
