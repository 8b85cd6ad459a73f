"""Observation kernels, for use in any GPyTorch model."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from gpytorch.kernels import Kernel
from torch import Tensor

from kpm.functionals import Functionals, difference, gradient, value
from kpm.kernels.gram import Gram


class FunctionalKernel(Kernel):
    """The kernel of linear observations of a function that has the kernel `base_kernel`.

    `between` takes any two sets of functionals. Called as a GPyTorch kernel, it observes
    `functionals(x)` at each input: the value, unless a subclass says otherwise.
    """

    def __init__(self, base_kernel: Kernel) -> None:
        super().__init__()
        self.base_kernel = base_kernel

    def between(self, a: Functionals, b: Functionals) -> Tensor:
        """M = A B*, of shape `... x len(a) x len(b)`."""
        return Gram(self.base_kernel)(a, b)

    def functionals(self, x: Tensor) -> Functionals:
        """What is observed at `... x n x d` inputs, input by input."""
        return value(x)

    def forward(self, x1: Tensor, x2: Tensor, diag: bool = False, **params: Any) -> Tensor:
        if not diag:
            return self.between(self.functionals(x1), self.functionals(x2))
        blocks = self.between(*(self.functionals(x[..., None, :]) for x in (x1, x2)))
        return blocks.diagonal(dim1=-2, dim2=-1).flatten(-2)


class DuelingKernel(FunctionalKernel):
    """The kernel of f(a) − f(b). An input has 2d columns: a, then b."""

    def functionals(self, x: Tensor) -> Functionals:
        if x.shape[-1] % 2:
            raise ValueError(f"a duel is two points side by side, not {x.shape[-1]} columns")
        return difference(*x.chunk(2, -1))


class DerivativeKernel(FunctionalKernel):
    """The kernel of the partial derivatives along the axes `wrt` (all by default).

    Outputs are interleaved point by point, as in GPyTorch's multitask kernels.
    """

    def __init__(self, base_kernel: Kernel, wrt: Sequence[int] | None = None) -> None:
        super().__init__(base_kernel)
        self.wrt = wrt

    def functionals(self, x: Tensor) -> Functionals:
        return gradient(x, self.wrt)

    def num_outputs_per_input(self, x1: Tensor, x2: Tensor) -> int:
        return x1.shape[-1] if self.wrt is None else len(self.wrt)
