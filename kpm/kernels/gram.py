"""M = A B*: a kernel applied to two sets of functionals."""

from __future__ import annotations

import torch
from gpytorch.kernels import Kernel
from torch import Tensor

from kpm.functionals import Functionals, layout
from kpm.functionals.terms import Block, Term
from kpm.kernels.forms import forms, total

CACHE = 2**16
"""The entries of one run of a Gram matrix: half a MiB, so that its temporaries stay in cache."""

SHORTEST_RUN = 16
"""With fewer points in a run, the calls cost more than the cache saves."""


class Gram:
    """The prior covariance of functionals, at the kernel's hyperparameters when this was made."""

    def __init__(self, kernel: Kernel) -> None:
        if kernel.batch_shape:
            raise ValueError(f"kernels with a batch shape are not supported: {kernel.batch_shape}")
        self.forms = forms(kernel)

    def __call__(self, a: Functionals, b: Functionals) -> Tensor:
        """`... x len(a) x len(b)`, with the batch shapes broadcast."""
        first, second = a.batch_shape, b.batch_shape
        if first and not second:
            return self(b, a).mT
        if second and not first:  # one large product is quicker than many small ones
            parts = self(a, b.flatten()).split([second.numel() * m for m in layout.sizes(b)], -1)
            return _join([part.unflatten(-1, (*second, -1)) for part in parts], -1).movedim(0, -2)
        return _join(
            [_join([self._block(p, q) for q in layout.blocks(b)], -1) for p in layout.blocks(a)], -2
        )

    def diagonal(self, a: Functionals) -> Tensor:
        """The variances of an unbatched operator's rows, without forming the whole matrix."""
        rows = [Functionals((tuple(map(_row_by_row, block)),)) for block in layout.blocks(a)]
        return torch.cat([self(each, each).flatten() for each in rows])

    def _block(self, a: Block, b: Block) -> Tensor:
        return total(self._terms(p, q) for p in a for q in b)

    def _terms(self, a: Term, b: Term) -> Tensor:
        if (one := a.points.shape[-1]) != (other := b.points.shape[-1]):
            raise ValueError(f"all points need equally many coordinates, not {one} and {other}")
        parts = [b.apply(total(form(p, b) for form in self.forms).mT).mT for p in _slices(a, b)]
        return a.apply(_join(parts, -2))


def _slices(a: Term, b: Term) -> list[Term]:
    """a's atoms in runs, so that a run against b stays in the processor's cache."""
    step = max(CACHE // max(a.per_point * b.atoms, 1), SHORTEST_RUN)
    if a.points.shape[-2] <= 2 * step or not a.points.is_cpu:
        return [a]
    runs = [slice(start, start + step) for start in range(0, a.points.shape[-2], step)]
    return [
        Term(
            a.points[..., run, :],
            tuple(v if v.shape[-3] == 1 else v[..., run, :, :] for v in a.directions),
            a.weights,
        )
        for run in runs
    ]


def _row_by_row(term: Term) -> Term:
    """An unbatched term of m rows as a batch of m terms of one row."""
    return Term(*term.at(term.indices()), term.weights[:, None, :])


def _join(parts: list[Tensor], dim: int) -> Tensor:
    if len(parts) == 1:
        return parts[0]
    if len({part.ndim for part in parts}) > 1:
        batch = torch.broadcast_shapes(*(part.shape[:-2] for part in parts))
        parts = [part.expand(*batch, -1, -1) for part in parts]
    return torch.cat(parts, dim)
