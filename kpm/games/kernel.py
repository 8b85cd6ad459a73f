"""Finite games with a kernel in place of features."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import reduce
from typing import TYPE_CHECKING

import torch
from numpy.typing import ArrayLike
from torch import Tensor

from kpm.acquisition.mixture import Array
from kpm.functionals import Functionals, layout
from kpm.functionals.terms import Term
from kpm.games import checks
from kpm.games.linear import LinearGame
from kpm.kernels import FunctionalKernel

if TYPE_CHECKING:
    from gpytorch.kernels import Kernel

EIGENVALUE_ROUNDING = 1e-14
"""Eigenvalues below this share of the largest are rounding error, and give no feature."""


class KernelGame(LinearGame):
    """A finite game about a function f with a GPyTorch `kernel`, at its present hyperparameters.

    Only finitely many values and derivatives of f matter, so a root of their Gram matrix gives
    exact features: it is a `LinearGame` with the kernel's posterior, and a round costs the same
    however many came before. A θ drawn from N(0, I) is a function drawn from the prior.

    Args:
        kernel: The prior covariance of f (the paper's appendix C.6).
        rewards: k rows, one for each action.
        operators: For each action the rows that it reads, or None.
        noise: As for `LinearGame`, and likewise `names`.

    Raises:
        ValueError: If the rows are not finite float64 functionals, or involve too many points.

    Examples:
        >>> from gpytorch.kernels import RBFKernel
        >>> x, value = torch.tensor([[0.0], [1.0]], dtype=torch.float64), kpm.functionals.value
        >>> kpm.games.KernelGame(RBFKernel().double(), value(x), [value(x), None]).classify().regime
        'local'
    """

    def __init__(
        self,
        kernel: Kernel,
        rewards: Functionals,
        operators: Iterable[Functionals | None],
        noise: float | Iterable[ArrayLike] = 1.0,
        names: Iterable[str] | None = None,
    ) -> None:
        parts = [_checked(rewards, "rewards", None)]
        terms = layout.terms(parts[0])
        width = terms[0].points.shape[-1] if terms else 0
        checks.listed(range(len(parts[0])), "rewards")
        for action, given in enumerate(checks.listed(operators, "operators", len(parts[0]))):
            parts.append(_checked(given, f"action {action}'s operator", width))
        self._atoms, positions = _distinct_atoms(
            [term for part in parts for term in layout.terms(part)]
        )
        with torch.no_grad():
            gram = FunctionalKernel(kernel).between(self._atoms, self._atoms)
        variances, axes = torch.linalg.eigh(gram)
        kept = variances > EIGENVALUE_ROUNDING * variances[-1]
        self._features = axes[:, kept] * variances[kept].sqrt()
        atoms = (self._features[position] for position in positions)

        def features(part: Functionals) -> Array:
            blocks = [
                reduce(torch.add, (t.apply(next(atoms)) for t in b)) for b in layout.blocks(part)
            ]
            return torch.cat([self._features[:0], *blocks]).detach().cpu().numpy()

        super().__init__(features(parts[0]), map(features, parts[1:]), noise, names)

    @torch.enable_grad()
    def theta(self, f: Callable[[Tensor], Tensor]) -> Array:
        """The θ that stands for `f`, a torch function from `n x d` points to n values."""
        values = []
        for term in layout.terms(self._atoms):
            x = term.points.clone().requires_grad_(term.order > 0)
            y = f(x)
            for along in term.directions:
                total = y.sum() + 0 * x.square().sum()  # which depends on x even if y is constant
                y = (torch.autograd.grad(total, x, create_graph=True)[0] * along[:, 0]).sum(-1)
            values.append(y.detach().flatten())
        return (torch.cat(values) @ self._features / self._features.square().sum(0)).cpu().numpy()


def _checked(given: Functionals | None, what: str, width: int | None) -> Functionals:
    if given is None:
        return Functionals()
    if not isinstance(given, Functionals) or given.batch_shape:
        raise ValueError(f"{what} must come from kpm.functionals, on points of shape n x d")
    for term in layout.terms(given):
        if not all(part.isfinite().all() for part in (term.points, term.weights, *term.directions)):
            raise ValueError(f"there is a point or a weight that is not finite in {what}")
        if term.points.dtype != torch.float64 or width not in (None, term.points.shape[-1]):
            raise ValueError(f"{what} must have float64 points, all with equally many coordinates")
    return given


def _distinct_atoms(terms: list[Term]) -> tuple[Functionals, list[Tensor]]:
    """Each value or derivative that the terms use, once, and where each term's are among them.

    Weights are applied to the atoms' features, so a relation between functionals, such as a duel's
    reward lying midway between two others, holds to rounding error, as classification needs.
    """
    positions: dict[int, Tensor] = {}
    blocks, count = [], 0
    for order in sorted({term.order for term in terms}):
        keys = {i: _atom_keys(term) for i, term in enumerate(terms) if term.order == order}
        atoms, inverse = torch.cat(list(keys.values())).unique(dim=0, return_inverse=True)
        pieces = (inverse + count).split([len(key) for key in keys.values()])
        positions.update(zip(keys, pieces, strict=True))
        directions = tuple(atoms[:, 1:].split(1, 1)) if order else ()
        blocks.append((Term(atoms[:, 0], directions, atoms.new_ones(len(atoms), 1)),))
        count += len(atoms)
    if count > checks.MAX_DIMENSION:
        raise ValueError(
            f"the game involves {count:,} distinct values and derivatives, and the limit is "
            f"{checks.MAX_DIMENSION:,}: use fewer points, or a Study"
        )
    return Functionals(tuple(blocks)), [positions[i] for i in range(len(terms))]


def _atom_keys(term: Term) -> Tensor:
    """`atoms x (1 + order) x d`: each atom's point, then its directions."""
    parts = torch.broadcast_tensors(term.points[:, None], *term.directions)
    return torch.stack(parts, -2).flatten(0, 1).detach()
