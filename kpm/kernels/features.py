"""A kernel on features of the points, and the derivatives of those features."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import torch
from gpytorch.kernels import Kernel
from torch import Tensor

from kpm.functionals.terms import Term

Map = Callable[[Tensor], Tensor]

REMEMBERED = 8
"""How many pushed terms are kept: a posterior mean asks for the same few at every evaluation."""


class FeatureKernel(Kernel):
    """k(φ(x), φ(x')). Every functional works on it, by the chain rule.

    The function has every symmetry that φ has, which is how to tell kpm of one.

    Args:
        features: φ, a differentiable torch function from `... x d` points to `... x m` features,
            which treats each point on its own. The parameters of a `Module` are hyperparameters.
            A `d x m` tensor W stands for x ↦ x @ W, and is the cheapest way to give a metric.
            If φ has a method `jacobian`, that replaces autograd for first derivatives. From `n x d`
            points it returns `n x m x d` numbers or, if each feature depends on only k
            coordinates, a pair: those coordinates (`m x k`) and the derivatives (`n x m x k`).
        base_kernel: k, a kernel on m coordinates.
        active_dims: The coordinates that φ is given. By default, all.

    Raises:
        ValueError: If `features` is neither a function nor a matrix.

    Examples:
        >>> from gpytorch.kernels import RBFKernel
        >>> from kpm.kernels import FeatureKernel
        >>> circle = FeatureKernel(lambda x: torch.cat([x.cos(), x.sin()], -1), RBFKernel())
        >>> angles = torch.tensor([[0.0], [2 * torch.pi]])
        >>> round(circle(angles).to_dense()[0, 1].item(), 4)
        1.0
    """

    def __init__(
        self, features: Map | Tensor, base_kernel: Kernel, active_dims: Any = None
    ) -> None:
        super().__init__(active_dims=active_dims)
        if not (features.ndim == 2 if isinstance(features, Tensor) else callable(features)):
            given = tuple(features.shape) if isinstance(features, Tensor) else features
            raise ValueError(f"features must be a torch function or a d x m tensor, not {given!r}")
        self.base_kernel = base_kernel
        if isinstance(features, Tensor) and not isinstance(features, torch.nn.Parameter):
            self.register_buffer("features", features)
        else:
            self.features = features

    def forward(self, x1: Tensor, x2: Tensor, diag: bool = False, **params: Any) -> Tensor:
        features = FeatureMap(self.features)
        return self.base_kernel(features(x1), features(x2), diag=diag, **params).to_dense()


class Zoomed(Kernel):
    """k(c·x, c·x') for a number c: a change of lengthscale, which needs no chain rule."""

    def __init__(self, factor: float, base_kernel: Kernel) -> None:
        super().__init__()
        self.factor, self.base_kernel = factor, base_kernel

    def forward(self, x1: Tensor, x2: Tensor, diag: bool = False, **params: Any) -> Tensor:
        return self.base_kernel(self.factor * x1, self.factor * x2, diag=diag, **params).to_dense()


class SparseJacobian(NamedTuple):
    """At each of n points, feature f has the derivatives `entries[:, f]` along `columns[f]`."""

    columns: Tensor
    entries: Tensor

    def matrix(self, d: int, transposed: bool) -> Tensor:
        """The points' Jacobians one above another, `nm x d`, or their transposes, `nd x m`."""
        n, m, _ = self.entries.shape
        point = torch.arange(n, device=self.columns.device)[:, None, None]
        feature = torch.arange(m, device=self.columns.device)[:, None]
        if transposed:
            rows, columns, shape = point * d + self.columns, feature, (n * d, m)
        else:
            rows, columns, shape = point * m + feature, self.columns, (n * m, d)
        index = torch.stack(torch.broadcast_tensors(rows, columns)).flatten(1)
        return torch.sparse_coo_tensor(index, self.entries.flatten(), shape, check_invariants=False)


@dataclass(frozen=True)
class FeatureMap:
    """A `FeatureKernel`'s features, with what they make of points and directions."""

    features: Map | Tensor
    memory: dict[tuple, tuple[Term, list[Term]]] = field(default_factory=dict, compare=False)

    def __call__(self, x: Tensor) -> Tensor:
        if isinstance(self.features, Tensor):
            return x @ self.features.to(x)
        result = self.features(x)
        if result.shape[:-1] != x.shape[:-1]:
            raise ValueError(
                f"features must turn points of shape (..., d) into (..., m), "
                f"not {tuple(x.shape)} into {tuple(result.shape)}"
            )
        return result

    def jacobian(self, x: Tensor) -> Tensor | SparseJacobian | None:
        """At `n x d` points, if the features supply it."""
        if not hasattr(self.features, "jacobian"):
            return None
        result = self.features.jacobian(x)
        return result if isinstance(result, Tensor) else SparseJacobian(*result)

    def push(self, term: Term) -> list[Term]:
        """Terms in feature space whose atoms add up to those of `term`."""
        key = id(term), torch.is_grad_enabled(), torch.is_inference_mode_enabled()
        if (known := self.memory.get(key)) and known[0] is term:
            return known[1]
        pushed = self._push(term)
        tensors = [t for each in pushed for t in (each.points, *each.directions)]
        if term.order == term.per_point == 1 and not any(t.requires_grad for t in tensors):
            if len(self.memory) >= REMEMBERED:
                self.memory.clear()
            self.memory[key] = term, pushed
        return pushed

    def _push(self, term: Term) -> list[Term]:
        x, directions = term.points, term.directions
        if isinstance(self.features, Tensor):
            return [Term(self(x), tuple(map(self, directions)), term.weights)]
        pushed = [Term(self(x), tuple(self._slope(x, v) for v in directions), term.weights)]
        if term.order == 2:
            pushed.append(Term(pushed[0].points, (self._along(x, *directions),), term.weights))
        return pushed

    def _slope(self, x: Tensor, v: Tensor) -> Tensor:
        """J v, for `... x p x d` points and `... x (p or 1) x q x d` directions."""
        jacobian = self.jacobian(x.flatten(0, -2))
        if jacobian is None:
            return self._along(x, v)
        if isinstance(jacobian, Tensor):
            return v @ jacobian.unflatten(0, x.shape[:-1]).mT
        if v.shape[:-2] == (1,):
            product = torch.sparse.mm(jacobian.matrix(x.shape[-1], False), v[0].T.contiguous())
            return product.unflatten(0, (*x.shape[:-1], -1)).mT
        entries = jacobian.entries.unflatten(0, (*x.shape[:-1], 1))
        return (v[..., jacobian.columns] * entries).sum(-1)

    def _along(self, x: Tensor, *directions: Tensor) -> Tensor:
        """The features differentiated once along each of `directions`: `... x p x q x m`."""
        wide, wanted = (
            torch.broadcast_tensors(x[..., None, :], *directions),
            torch.is_grad_enabled(),
        )
        with torch.inference_mode(False), torch.set_grad_enabled(wanted):
            flat = [each.flatten(0, -2).clone() for each in wide]
            try:
                result = _derivative(_forwards, self, *flat)
            except NotImplementedError:  # some operations, as torch.cdist, only run backwards
                result = _derivative(_backwards, self, *flat)
        return result.unflatten(0, wide[0].shape[:-1])


def _derivative(mode: Callable[..., Tensor], function: Map, x: Tensor, *along: Tensor) -> Tensor:
    for v in along:
        function = partial(mode, function, v)
    return function(x)


def _forwards(function: Map, v: Tensor, x: Tensor) -> Tensor:
    return torch.func.jvp(function, (x,), (v,))[1]


def _backwards(function: Map, v: Tensor, x: Tensor) -> Tensor:
    rows = torch.autograd.functional.jacobian(
        lambda x: function(x).sum(0), x, create_graph=torch.is_grad_enabled()
    )
    return (rows * v).sum(-1).T
