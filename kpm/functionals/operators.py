"""Operators: batches of linear functionals, and the ways to build and combine them."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor

from kpm.functionals.terms import Block, Term, broadcast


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
        return broadcast({term.batch_shape for term in self._terms})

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
