"""Terms: the weighted sums of atoms that functionals are made of."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor

FEW_POINTS = 64
"""Among fewer points than this, looking for equal ones costs more than merging them saves."""

WORTH_MERGING = 0.8
"""Equal points are merged if at most this share of them is left, since an index slows products."""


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
        return broadcast(shapes | {v.shape[:-3] for v in self.directions})

    @cached_property
    def is_gradient(self) -> bool:
        """Whether the atoms are all partial derivatives in order, so no product need form them."""
        if self.order != 1 or self.batch_shape or self.directions[0].requires_grad:
            return False
        axes, d = self.directions[0], self.points.shape[-1]
        whole = axes.shape == (1, d, d) and bool((axes[0].diagonal() == 1).all())
        return whole and int(axes.count_nonzero()) == d

    def indices(self) -> Tensor:
        if self.index is not None:
            return self.index
        return torch.arange(self.atoms, device=self.points.device).view(self.weights.shape[-2:])

    def apply(self, atoms: Tensor) -> Tensor:
        """Turn `... x atoms x c` into `... x m x c`."""
        if self.index is not None:
            # Torch picks contiguous rows several times faster than strided ones.
            atoms = atoms.contiguous().index_select(-2, self.index.flatten())
        if self.weights.shape[-1] == 1:
            return atoms * self.weights
        atoms, weights = atoms.unflatten(-2, self.weights.shape[-2:]), self.weights[..., None]
        if self.weights.shape[-1] == 2:  # as in duels: torch is slow to sum over so short an axis
            (first, second), (one, other) = atoms.unbind(-2), weights.unbind(-2)
            return torch.addcmul(first * one, second, other)
        return (atoms * weights).sum(-2)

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
        return flat if self.order or points.requires_grad or n * p < FEW_POINTS else flat._merged()

    def _merged(self) -> Term:
        # Sorting one number for each point is far quicker than sorting the points.
        mixer = torch.arange(2, self.points.shape[-1] + 2, device=self.points.device).double().log()
        keys, inverse = (self.points * mixer.sin()).sum(-1).unique(return_inverse=True)
        if len(keys) > WORTH_MERGING * len(inverse):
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


def broadcast(shapes: set[torch.Size]) -> torch.Size:
    shapes = shapes - {torch.Size()}
    if len(shapes) > 1:
        return torch.broadcast_shapes(*shapes)
    return shapes.pop() if shapes else torch.Size()
