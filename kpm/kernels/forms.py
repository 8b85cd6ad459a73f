"""Closed forms for the derivatives of GPyTorch's kernels.

Autograd through the stock kernels gives wrong second derivatives at x = y, the diagonal of every
Gram matrix. So each supported kernel is written as φ(s) with s quadratic in (x, y), and Faà di
Bruno's formula gives a derivative of any order: a sum over the ways to group the differentiations
into singles and pairs. Products of kernels follow by Leibniz's rule, features by the chain rule.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import compress, product

import torch
from gpytorch import kernels
from torch import Tensor

from kpm.functionals.terms import Term
from kpm.kernels.bowl import Bowl
from kpm.kernels.features import FeatureKernel, FeatureMap, SparseJacobian, Zoomed

Profile = Callable[[Tensor, range], list[Tensor]]
"""The derivatives of φ at s, for a range of orders."""

TINY_SQUARE = 1e-24
"""The least r² of a Matérn kernel: r³ does not underflow, and r is lost beside 1 to 12 digits."""

LONG = 64
"""From so many partials on, multiplying by their axes costs more than all else in a covariance."""


def _rbf(s: Tensor, orders: range) -> list[Tensor]:
    k = (-s).exp()
    return [-k if n % 2 else k for n in orders]


_MATERN: dict[float, list[Callable[[Tensor], Tensor | float]]] = {
    0.5: [lambda r: 1.0],
    1.5: [lambda r: 1 + r, lambda r: -3.0, lambda r: 9 / r],
    2.5: [
        lambda r: torch.addcmul(r + 1, r, r, value=1 / 3),
        lambda r: (r + 1) * (-5 / 3),
        lambda r: 25 / 3,
        lambda r: -125 / 3 / r,
        lambda r: 625 / 3 * (1 + r) / r**3,
    ],
}


def _matern(nu: float, s: Tensor, orders: range) -> list[Tensor]:
    # The poles at r = 0 are multiplied by powers of x − y that vanish faster.
    r = (4 * nu * s).clamp_min(TINY_SQUARE).sqrt()
    decay = (-r).exp()
    return [decay * _MATERN[nu][n](r) for n in orders]


def _rational(alpha: Tensor, s: Tensor, orders: range) -> list[Tensor]:
    base = 1 + s / alpha
    return [math.prod(-1 - i / alpha for i in range(n)) * base ** (-alpha - n) for n in orders]


def _power(offset: Tensor | float, power: int, s: Tensor, orders: range) -> list[Tensor]:
    return [math.perm(power, n) * (s + offset) ** max(power - n, 0) for n in orders]


def _broadened(
    profile: Profile, scale: Tensor, variance: Tensor, ratio: Tensor, s: Tensor, orders: range
) -> list[Tensor]:
    broad = (s * -ratio).exp()
    return [
        torch.addcmul(own * scale, broad, variance * (-ratio) ** n if n else variance)
        for n, own in zip(orders, profile(s, orders), strict=True)
    ]


@dataclass(frozen=True)
class ClosedForm:
    """scale · φ(s), where s = ‖x − y‖²/2 if `radial`, else x · y, after multiplying by `metric`."""

    name: str
    profile: Profile
    radial: bool
    metric: Tensor
    smoothness: float = math.inf
    scale: Tensor | float = 1.0
    columns: Tensor | None = None

    def __call__(self, a: Term, b: Term) -> Tensor:
        """The covariance of a's atoms with b's."""
        self.require(max(a.order, b.order))
        if self.columns is None and a.per_point >= LONG and _is_simple(a, b) and a.is_gradient:
            count = len(a.points)
            return self.pulled_back(a.points, lambda v: v.T.contiguous().expand(count, -1, -1), b)
        x, n = self.stretch(a.points), a.order + b.order
        y = x if b.points is a.points else self.stretch(b.points)
        fewest = (n + 1) // 2
        phi = self.profile(self.argument(x, y, n), range(fewest, n + 1))
        if n == 0:
            return phi[0] * self.scale
        # Axes of every factor: a's points, a's directions, b's points, b's directions.
        left = [*map(self.stretch, a.directions)]
        right = left if b is a else [*map(self.stretch, b.directions)]
        ours = [self._single(v, x, y) for v in left]
        theirs = ours if b is a else [self._single(v, y, x) for v in right]
        singles = [each.unsqueeze(-1) for each in ours]
        singles += [each.movedim(-1, -3).unsqueeze(-3) for each in theirs]
        products = []
        for groups in _groupings(tuple(range(n))):
            factors = [
                singles[group[0]] if len(group) == 1 else self._pair(left, right, *group)
                for group in groups
            ]
            first = (phi[len(groups) - fewest] * self.scale)[..., :, None, :, None]
            products.append((math.prod(factors[:-1], start=first), factors[-1]))
        result = torch.mul(*products[0])
        for pair in products[1:]:
            result = torch.addcmul(result, *pair)
        shape = (x.shape[-2], a.per_point, y.shape[-2], b.per_point)
        return result.expand(*result.shape[:-4], *shape).flatten(-4, -3).flatten(-2)

    def require(self, order: int) -> None:
        """Refuse derivatives that the kernel's functions do not have."""
        if order > self.smoothness:
            raise ValueError(
                f"{self.name} is too rough for derivatives of order {order}: "
                "use MaternKernel(nu=2.5) or RBFKernel"
            )

    def pulled_back(self, x: Tensor, along: Callable[[Tensor], Tensor], b: Term) -> Tensor:
        """As a call, for first derivatives at `p x d` points against b's values or first ones.

        Their directions are never formed: `along` gives the `p x q x k` products with k vectors.
        """
        self.require(1)
        x, y = self.stretch(x), self.stretch(b.points)
        phi = self.profile(self.argument(x, y, 1 + b.order), range(1, 2 + b.order))
        slope, *curvature = ((each * self.scale)[:, None, :, None] for each in phi)
        right = [self.stretch(v).expand(len(y), -1, -1) for v in b.directions]
        vectors = torch.cat([x, y, *(v.flatten(0, 1) for v in right)])
        own, across, pair = along(vectors * self.metric).tensor_split([len(x), len(x) + len(y)], -1)
        single = own.diagonal(0, 0, 2).T[..., None] - across if self.radial else across
        if not right:
            return (slope * single[..., None]).flatten(0, 1).flatten(1)
        other = self._single(right[0], y, x).movedim(-1, 0)[:, None]
        block = pair.unflatten(-1, (len(y), -1)) * (-slope if self.radial else slope)
        return (
            torch.addcmul(block, curvature[0] * single[..., None], other).flatten(0, 1).flatten(1)
        )

    def stretch(self, vectors: Tensor) -> Tensor:
        return (vectors if self.columns is None else vectors[..., self.columns]) * self.metric

    def argument(self, x: Tensor, y: Tensor, order: int) -> Tensor:
        if not self.radial:
            return x @ y.mT
        if order >= 2 * self.smoothness - 1:  # not smooth in s here, so s must be exact near 0
            return torch.cdist(x, y, compute_mode="donot_use_mm_for_euclid_dist").square() / 2
        origin = y[..., :1, :].detach()
        x, y = origin - x, y - origin
        half = (x @ y.mT).add_((x * x).sum(-1, keepdim=True), alpha=0.5)
        return half.add_((y * y).sum(-1).unsqueeze(-2), alpha=0.5)

    def _single(self, v: Tensor, own: Tensor, other: Tensor) -> Tensor:
        """The derivative of s along v, at `own`: own points x directions x other points."""
        across = _times(v.flatten(-3, -2), other).unflatten(-2, v.shape[-3:-1])
        if not self.radial:
            return across
        if v.shape[-3] == 1:  # shared by the points, so one product serves a whole batch
            return _times(v[..., 0, :, :], own).mT[..., None] - across
        return (v * own.unsqueeze(-2)).sum(-1, keepdim=True) - across

    def _pair(self, left: list[Tensor], right: list[Tensor], i: int, j: int) -> Tensor:
        """The second derivative of s along the i-th and j-th of the directions left + right."""
        u, v = (left + right)[i], (left + right)[j]
        if i < len(left) <= j:
            dots = u.flatten(-3, -2) @ v.flatten(-3, -2).mT
            dots = dots.unflatten(-1, v.shape[-3:-1]).unflatten(-3, u.shape[-3:-1])
            return -dots if self.radial else dots
        dots = (u * v).sum(-1) * self.radial
        return dots[..., None, None] if j < len(left) else dots[..., None, None, :, :]


@dataclass(frozen=True)
class Pointwise:
    """Any other kernel, evaluated as it stands. It has derivatives only if it says they are 0."""

    kernel: kernels.Kernel
    scale: Tensor | float = 1.0
    columns: Tensor | None = None

    def __call__(self, a: Term, b: Term) -> Tensor:
        batch = torch.broadcast_shapes(a.points.shape[:-2], b.points.shape[:-2])
        if a.order or b.order:
            if getattr(self.kernel, "is_piecewise_constant", False):
                return a.points.new_zeros(*batch, a.atoms, b.atoms)
            raise ValueError(
                f"kpm has no exact derivatives for {type(self.kernel).__name__}: use RBFKernel, "
                "MaternKernel, RQKernel, LinearKernel or PolynomialKernel, scaled, summed, "
                "multiplied or in a FeatureKernel"
            )
        columns = slice(None) if self.columns is None else self.columns
        x, y = (term.points[..., columns].expand(*batch, -1, -1) for term in (a, b))
        return self.kernel.forward(x, y).to_dense() * self.scale


@dataclass(frozen=True)
class Product:
    """The product of two sums of forms: each differentiation falls on one or the other."""

    first: list[Form]
    second: list[Form]
    scale: Tensor | float = 1.0
    columns: Tensor | None = None

    def __call__(self, a: Term, b: Term) -> Tensor:
        a, b = _restricted(a, self.columns), _restricted(b, self.columns)
        both = total(
            _factor(self.first, p, q) * _factor(self.second, p_rest, q_rest)
            for (p, p_rest), (q, q_rest) in product(_shares(a), _shares(b))
        )
        return both.flatten(-4, -3).flatten(-2) * self.scale


@dataclass(frozen=True)
class Chained:
    """A sum of forms on features of the points."""

    features: FeatureMap
    inner: list[Form]
    scale: Tensor | float = 1.0
    columns: Tensor | None = None

    def __call__(self, a: Term, b: Term) -> Tensor:
        if b.per_point > a.per_point:
            return self(b, a).mT
        a, b = _restricted(a, self.columns), _restricted(b, self.columns)
        closed = [f for f in self.inner if isinstance(f, ClosedForm) and f.columns is None]
        wide = _is_simple(a, b) and a.per_point > 1 and len(closed) == len(self.inner)
        jacobian = self.features.jacobian(a.points) if wide else None
        if not isinstance(jacobian, SparseJacobian):
            pairs = product(self.inner, self.features.push(a), self.features.push(b))
            return total(form(p, q) for form, p, q in pairs) * self.scale
        matrix = jacobian.matrix(a.points.shape[-1], transposed=True)

        def along(vectors: Tensor) -> Tensor:
            pulled = torch.sparse.mm(matrix, vectors.T.contiguous())
            pulled = pulled.unflatten(0, a.points.shape)
            return pulled if a.is_gradient else a.directions[0] @ pulled

        x, (pushed,) = self.features(a.points), self.features.push(b)
        return total(form.pulled_back(x, along, pushed) for form in closed) * self.scale


Form = ClosedForm | Pointwise | Product | Chained


def total(parts: Iterable[Tensor]) -> Tensor:
    return reduce(torch.add, parts)


def _is_simple(a: Term, b: Term) -> bool:
    """Whether `ClosedForm.pulled_back` serves these."""
    return a.order == 1 >= b.order and not a.batch_shape and not b.batch_shape


def _times(a: Tensor, b: Tensor) -> Tensor:
    """a bᵀ. Left to itself, torch may copy an unbatched b for each member of a's batch."""
    if a.ndim > 2 and b.ndim == 2:
        return (a.flatten(0, -2) @ b.T).unflatten(0, a.shape[:-1])
    return a @ b.mT


def _restricted(term: Term, columns: Tensor | None) -> Term:
    if columns is None:
        return term
    directions = tuple(v[..., columns] for v in term.directions)
    return replace(term, points=term.points[..., columns], directions=directions)


def _shares(term: Term) -> Iterator[tuple[Term, Term]]:
    """Every way to deal a term's differentiations to two factors."""
    for mine in product([True, False], repeat=term.order):
        theirs = [not each for each in mine]
        yield (
            replace(term, directions=tuple(compress(term.directions, mine))),
            replace(term, directions=tuple(compress(term.directions, theirs))),
        )


def _factor(summands: list[Form], a: Term, b: Term) -> Tensor:
    """With the axes: a's points, a's directions, b's points, b's directions."""
    block = total(form(a, b) for form in summands)
    return block.unflatten(-1, (-1, b.per_point)).unflatten(-3, (-1, a.per_point))


def forms(kernel: kernels.Kernel) -> list[Form]:
    """The kernel as a sum of forms, at its present hyperparameters."""
    outer = kernel.active_dims
    if outer is None:
        return _summands(kernel)
    return [
        replace(form, columns=outer if form.columns is None else outer[form.columns])
        for form in _summands(kernel)
    ]


def _summands(kernel: kernels.Kernel) -> list[Form]:
    """As `forms`, but like `Kernel.forward` it ignores the kernel's own `active_dims`."""
    kind, name = type(kernel), type(kernel).__name__  # a subclass may be another kernel altogether
    if kind is kernels.ScaleKernel:
        scale = kernel.outputscale
        return [replace(form, scale=form.scale * scale) for form in _summands(kernel.base_kernel)]
    if kind is Bowl:
        (form,) = _summands(kernel.base_kernel)
        assert isinstance(form, ClosedForm)
        profile = partial(_broadened, form.profile, kernel.outputscale, *kernel.broad())
        return [replace(form, profile=profile)]
    if kind is kernels.AdditiveKernel:
        return [form for part in kernel.kernels for form in forms(part)]
    if kind is kernels.ProductKernel:
        return reduce(lambda first, second: [Product(first, second)], map(forms, kernel.kernels))
    if isinstance(kernel, FeatureKernel) and kind.forward is FeatureKernel.forward:
        return [Chained(FeatureMap(kernel.features), forms(kernel.base_kernel))]
    if kind is Zoomed:
        inner = forms(kernel.base_kernel)
        closed = [form for form in inner if isinstance(form, ClosedForm)]
        if len(closed) == len(inner):
            return [replace(form, metric=form.metric * kernel.factor) for form in closed]
    if kind is kernels.RBFKernel:
        return [ClosedForm(name, _rbf, True, _metric(kernel))]
    if kind is kernels.MaternKernel:
        nu, metric = kernel.nu, _metric(kernel)
        return [ClosedForm(f"{name}(nu={nu})", partial(_matern, nu), True, metric, int(nu))]
    if kind is kernels.RQKernel:
        return [ClosedForm(name, partial(_rational, kernel.alpha), True, _metric(kernel))]
    if kind is kernels.LinearKernel:
        return [ClosedForm(name, partial(_power, 0.0, 1), False, kernel.variance[0].sqrt())]
    if kind is kernels.PolynomialKernel:
        profile = partial(_power, kernel.offset, int(kernel.power))
        return [ClosedForm(name, profile, False, torch.ones_like(kernel.offset))]
    return [Pointwise(kernel)]


def _metric(kernel: kernels.Kernel) -> Tensor:
    return kernel.lengthscale.reciprocal().squeeze(0)


def _groupings(items: tuple[int, ...]) -> Iterator[list[tuple[int, ...]]]:
    """Every partition of `items` into singles and pairs."""
    if not items:
        yield []
        return
    first, rest = items[0], items[1:]
    for groups in _groupings(rest):
        yield [(first,), *groups]
    for partner in rest:
        for groups in _groupings(tuple(item for item in rest if item != partner)):
            yield [(first, partner), *groups]
