"""Batches of linear functionals: weighted sums of values and derivatives of f at known points.

Everything that can be earned or measured is one. Start from `value`, `difference`, `gradient`,
`directional` or `hessian`, then add, scale, `sum` and `stack` them.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate

import torch
from torch import Tensor

__all__ = ["Functionals", "difference", "directional", "gradient", "hessian", "stack", "value"]


@dataclass(frozen=True)
class Term:
    """m weighted sums of t atoms each. An atom is f at a point, differentiated `order` times.

    Attributes:
        points: `... x p x d`.
        directions: For each differentiation, `... x (p or 1) x q x d`. That makes p q atoms,
            point by point.
        weights: `... x m x t`.
        index: `m x t`, the atom that each weight multiplies. None is all atoms in order.
    """

    points: Tensor
    directions: tuple[Tensor, ...]
    weights: Tensor
    index: Tensor | None = None

    @property
    def order(self) -> int:
        return len(self.directions)

    @property
    def per_point(self) -> int:
        return self.directions[0].shape[-2] if self.directions else 1

    @property
    def atoms(self) -> int:
        return self.points.shape[-2] * self.per_point

    @cached_property
    def batch_shape(self) -> torch.Size:
        shapes = {self.points.shape[:-2], self.weights.shape[:-2]}
        return _broadcast(shapes | {v.shape[:-3] for v in self.directions})

    def indices(self) -> Tensor:
        if self.index is not None:
            return self.index
        return torch.arange(self.atoms, device=self.points.device).view(self.weights.shape[-2:])

    def apply(self, atoms: Tensor) -> Tensor:
        """Turn `... x atoms x c` into `... x m x c`."""
        if self.index is not None:
            atoms = atoms.index_select(-2, self.index.flatten())
        if self.weights.shape[-1] == 1:
            return atoms * self.weights
        return (atoms.unflatten(-2, self.weights.shape[-2:]) * self.weights[..., None]).sum(-2)

    def flatten(self, batch: torch.Size) -> Term:
        """One term with the rows of a whole batch. Values at equal points share an atom."""
        n, (p, d) = batch.numel(), self.points.shape[-2:]
        points = self.points.expand(*batch, p, d).reshape(n * p, d)
        weights = self.weights.expand(*batch, -1, -1).flatten(0, -2)
        directions = tuple(
            v if v.shape[:-2] == (1,) else v.expand(*batch, p, -1, d).flatten(0, -3)
            for v in self.directions
        )
        index = self.index
        if index is not None:
            first = torch.arange(n, device=index.device) * self.atoms
            index = (first[:, None, None] + index).flatten(0, 1)
        flat = Term(points, directions, weights, index)
        return flat if self.order or points.requires_grad or n * p < 64 else flat._merged()

    def _merged(self) -> Term:
        # Sorting one number for each point is far quicker than sorting the points.
        mixer = torch.arange(2, self.points.shape[-1] + 2, device=self.points.device).double().log()
        keys, inverse = (self.points * mixer.sin()).sum(-1).unique(return_inverse=True)
        if len(keys) > 0.8 * len(inverse):
            return self
        points = self.points.new_empty(len(keys), self.points.shape[-1])
        points[inverse] = self.points
        if not torch.equal(points[inverse], self.points):
            return self
        return Term(points, (), self.weights, inverse[self.indices()])

    def select(self, rows: Tensor) -> Term:
        """Some rows, and only the points that they use."""
        index, q = self.indices()[rows], self.per_point
        used, position = (index // q).unique(return_inverse=True)
        weights = self.weights[..., rows, :]
        if 2 * index.numel() < len(used) * q:  # few of the atoms at those points: list each alone
            points, directions = self.at(index.flatten())
            return Term(points, directions, weights)
        directions = tuple(v if v.shape[-3] == 1 else v[..., used, :, :] for v in self.directions)
        return Term(self.points[..., used, :], directions, weights, position * q + index % q)

    def at(self, atoms: Tensor) -> tuple[Tensor, tuple[Tensor, ...]]:
        """The points and directions of some atoms, with one atom at each point."""
        point, along = atoms // self.per_point, atoms % self.per_point
        directions = (v[..., point % v.shape[-3], along, :][..., None, :] for v in self.directions)
        return self.points[..., point, :], tuple(directions)

    def sum(self, weights: Tensor) -> Term:
        """One row. First derivatives at a point become one directional derivative."""
        weights = (self.weights * weights[..., None]).flatten(-2)
        index = None if self.index is None else self.index.flatten()
        if self.order != 1:
            return replace(
                self, weights=weights[..., None, :], index=index if index is None else index[None]
            )
        if index is not None:
            zeros = weights.new_zeros(*weights.shape[:-1], self.atoms)
            weights = zeros.index_add(-1, index, weights)
        along = weights.unflatten(-1, (-1, self.per_point))
        direction = torch.einsum("...pq,...pqd->...pd", along, self.directions[0])[..., None, :]
        return Term(self.points, (direction,), weights.new_ones(1, self.points.shape[-2]))

    def convolve(self, offsets: Tensor, weights: Tensor) -> Term:
        s, q, index = len(offsets), self.per_point, self.index
        points = (self.points[..., None, :] + offsets).flatten(-3, -2)
        directions = tuple(
            v if v.shape[-3] == 1 else v.repeat_interleave(s, -3) for v in self.directions
        )
        if index is not None or q > 1:
            old = self.indices()[..., None]
            index = ((old // q * s + torch.arange(s, device=old.device)) * q + old % q).flatten(-2)
        return Term(points, directions, (self.weights[..., None] * weights).flatten(-2), index)


Block = tuple[Term, ...]
"""Rows that are the sum of these terms."""


@dataclass(frozen=True)
class Functionals:
    """A batch of operators, each with the same number m of linear functionals, its rows.

    Operators with the same layout can be added and subtracted, and `*` and `/` scale the rows by a
    number or a `... x m` tensor.
    """

    _blocks: tuple[Block, ...] = ()

    def __len__(self) -> int:
        return sum(self._sizes)

    @property
    def _sizes(self) -> list[int]:
        return [block[0].weights.shape[-2] for block in self._blocks]

    @property
    def _terms(self) -> list[Term]:
        return [term for block in self._blocks for term in block]

    @cached_property
    def batch_shape(self) -> torch.Size:
        return _broadcast({term.batch_shape for term in self._terms})

    def __add__(self, other: Functionals) -> Functionals:
        if self._sizes != other._sizes:
            raise ValueError(f"cannot add functionals with {self._sizes} and {other._sizes} rows")
        return Functionals(tuple(a + b for a, b in zip(self._blocks, other._blocks, strict=True)))

    def __sub__(self, other: Functionals) -> Functionals:
        return self + -other

    def __neg__(self) -> Functionals:
        return self * -1.0

    def __mul__(self, weights: Tensor | float) -> Functionals:
        if not isinstance(weights, Tensor):
            if weights == 1:
                return self
            return self._map(lambda term: replace(term, weights=term.weights * weights))
        return Functionals(
            tuple(
                tuple(replace(term, weights=term.weights * part[..., None]) for term in block)
                for block, part in self._split(weights)
            )
        )

    __rmul__ = __mul__

    def __truediv__(self, weights: Tensor | float) -> Functionals:
        return self * (1 / weights)

    def _select(self, rows: Tensor) -> Functionals:
        """The rows at these ascending positions."""
        blocks = []
        for block, size, end in zip(
            self._blocks, self._sizes, accumulate(self._sizes), strict=True
        ):
            inside = rows[(rows >= end - size) & (rows < end)] - (end - size)
            if len(inside):
                blocks.append(
                    block if len(inside) == size else tuple(t.select(inside) for t in block)
                )
        return Functionals(tuple(blocks))

    def sum(self, weights: Tensor | float = 1.0) -> Functionals:
        """The single functional Σ weights · rows, with weights a number or `... x m`."""
        parts = self._split(self._like(weights))
        return Functionals((tuple(term.sum(part) for block, part in parts for term in block),))

    def mean(self) -> Functionals:
        """The single functional that averages the rows."""
        return self.sum(1 / len(self))

    def convolve(self, offsets: Tensor, weights: Tensor) -> Functionals:
        """The same functionals of x ↦ Σ weights · f(x + offset), with offsets `s x d`."""
        return self._map(lambda term: term.convolve(offsets, weights))

    def flatten(self) -> Functionals:
        """One operator with the rows of the whole batch, one stacked part after another."""
        batch = self.batch_shape
        return self._map(lambda term: term.flatten(batch)) if batch else self

    def _level(self) -> Tensor:
        """`... x m`: the functionals applied to the constant 1."""
        return self._total(lambda term: term.weights.sum(-1) * (term.order == 0))

    def _size(self, rate: float) -> Tensor:
        """`... x m`: about the most that rows read on a function of size 1 and slope `rate`."""
        return self._total(lambda term: term.weights.abs().sum(-1) * rate**term.order)

    def _total(self, each: Callable[[Term], Tensor]) -> Tensor:
        batch = self.batch_shape
        rows = [sum(map(each, block[1:]), each(block[0])) for block in self._blocks]
        return torch.cat([part.expand(*batch, -1) for part in rows], -1)

    def _map(self, change: Callable[[Term], Term]) -> Functionals:
        return Functionals(tuple(tuple(map(change, block)) for block in self._blocks))

    def _like(self, weights: Tensor | float) -> Tensor:
        points = self._terms[0].points
        return torch.atleast_1d(torch.as_tensor(weights, dtype=points.dtype, device=points.device))

    def _split(self, weights: Tensor) -> list[tuple[Block, Tensor]]:
        weights = torch.atleast_1d(weights)
        parts = weights.expand(*weights.shape[:-1], len(self)).split(self._sizes, -1)
        return list(zip(self._blocks, parts, strict=True))


def stack(parts: Sequence[Functionals]) -> Functionals:
    """The rows of all `parts`, in order."""
    return Functionals(tuple(block for part in parts for block in part._blocks))


def value(x: Tensor) -> Functionals:
    """f at each of `... x n x d` points: n rows."""
    return _each(x)


def difference(a: Tensor, b: Tensor) -> Functionals:
    """f(a) − f(b) for two sets of `... x n x d` points: n rows."""
    points = torch.stack(torch.broadcast_tensors(a, b), -2)
    signs = points.new_tensor([1.0, -1.0]).expand(points.shape[-3], 2)
    return Functionals(((Term(points.flatten(-3, -2), (), signs),),))


def gradient(x: Tensor, wrt: Sequence[int] | None = None) -> Functionals:
    """The partial derivatives along the axes `wrt` (all by default), point by point."""
    return _each(x, _axes(x, wrt)[None])


def directional(x: Tensor, direction: Tensor) -> Functionals:
    """direction · ∇f(x), for `... x n x d` points and directions: n rows."""
    return _each(x, torch.atleast_2d(direction)[..., None, :])


def hessian(x: Tensor, wrt: Sequence[int] | None = None) -> Functionals:
    """The second partial derivatives, point by point: the upper triangle, row by row."""
    axes = _axes(x, wrt)
    i, j = torch.triu_indices(len(axes), len(axes), device=x.device)
    return _each(x, axes[i][None], axes[j][None])


def _axes(x: Tensor, wrt: Sequence[int] | None) -> Tensor:
    axes = torch.eye(x.shape[-1], dtype=x.dtype, device=x.device)
    return axes if wrt is None else axes[list(wrt)]


def _each(x: Tensor, *directions: Tensor) -> Functionals:
    if x.ndim < 2:
        raise ValueError(f"points must have shape (..., n, d), not {tuple(x.shape)}")
    rows = x.shape[-2] * math.prod(v.shape[-2] for v in directions[:1])
    return Functionals(((Term(x, directions, x.new_ones(rows, 1)),),))


def _broadcast(shapes: set[torch.Size]) -> torch.Size:
    shapes = shapes - {torch.Size()}
    if len(shapes) > 1:
        return torch.broadcast_shapes(*shapes)
    return shapes.pop() if shapes else torch.Size()
