"""How an operator is laid out, for the layers that compute with it. None of this is public."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import accumulate

import torch
from torch import Tensor

from kpm.functionals.operators import Functionals
from kpm.functionals.terms import Block, Term


def blocks(rows: Functionals) -> tuple[Block, ...]:
    return rows._blocks


def terms(rows: Functionals) -> list[Term]:
    return rows._terms


def sizes(rows: Functionals) -> list[int]:
    """How many rows each block has."""
    return rows._sizes


def select(rows: Functionals, positions: Tensor) -> Functionals:
    """The rows at these ascending positions."""
    kept = []
    for block, size, end in zip(rows._blocks, rows._sizes, accumulate(rows._sizes), strict=True):
        inside = positions[(positions >= end - size) & (positions < end)] - (end - size)
        if len(inside):
            kept.append(block if len(inside) == size else tuple(t.select(inside) for t in block))
    return Functionals(tuple(kept))


def differences(x: Tensor, first: Sequence[int], second: Sequence[int]) -> Functionals:
    """f at some of `... x n x d` points less f at others, with one atom for each point."""
    index = torch.tensor([first, second], device=x.device).T
    return Functionals(((Term(x, (), x.new_tensor([1.0, -1.0]).expand(len(index), 2), index),),))


def moved(rows: Functionals, device: torch.device) -> Functionals:
    def move(term: Term) -> Term:
        directions = tuple(each.to(device) for each in term.directions)
        index = None if term.index is None else term.index.to(device)
        return Term(term.points.to(device), directions, term.weights.to(device), index)

    return rows._map(move)


def level(rows: Functionals) -> Tensor:
    """`... x m`: the functionals applied to the constant 1."""
    return total(
        rows, lambda term: term.weights.sum(-1) * 0 if term.order else term.weights.sum(-1)
    )


def magnitude(rows: Functionals, rate: float) -> Tensor:
    """`... x m`: about the most that rows read on a function of size 1 and slope `rate`."""
    return total(rows, lambda term: term.weights.abs().sum(-1) * rate**term.order)


def total(rows: Functionals, each: Callable[[Term], Tensor]) -> Tensor:
    """`... x m`: for each row, the sum of what `each` makes of its terms."""
    parts = [sum(map(each, block[1:]), each(block[0])) for block in rows._blocks]
    batch = rows.batch_shape
    return torch.cat([part.expand(*batch, -1) for part in parts] if batch else parts, -1)
