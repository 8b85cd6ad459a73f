"""The modules of a study's model that have something to learn."""

from __future__ import annotations

from collections.abc import Iterator
from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from gpytorch.constraints import Interval
from gpytorch.kernels import Kernel
from gpytorch.means import ConstantMean
from gpytorch.priors import Prior

from kpm.models.likelihoods import Likelihood
from kpm.models.voters import Taste

Values = dict[str, list[float]]


@dataclass(frozen=True)
class Hyperparameters:
    """The kernel, the mean, each kind's likelihoods and the taste. Only a copy is ever fitted."""

    kernel: Kernel
    mean: ConstantMean
    likelihoods: dict[str, list[Likelihood]]
    taste: Taste

    def modules(self) -> Iterator[tuple[str, torch.nn.Module]]:
        yield from (("kernel", self.kernel), ("mean", self.mean), ("taste", self.taste))
        for kind, own in self.likelihoods.items():
            yield from ((f"{kind}/{i}", each) for i, each in enumerate(own))

    @cached_property
    def parameters(self) -> dict[str, torch.nn.Parameter]:
        return {n: p for name, each in self.modules() for n, p in each.named_parameters(name)}

    def values(self) -> Values:
        return {name: each.flatten().tolist() for name, each in self.parameters.items()}

    def copy(self, values: Values | None) -> Hyperparameters:
        """One of its own, with these raw values where they are given.

        Priors and constraints are most of the cost of a copy, and never change, so they are shared.
        """
        copy = Hyperparameters(
            *deepcopy((self.kernel, self.mean, self.likelihoods, self.taste), dict(self._shared))
        )
        for name, each in copy.parameters.items():
            if values and len(values.get(name, ())) == each.numel():
                each.data.copy_(each.new_tensor(values[name]).view_as(each))
        return copy

    @cached_property
    def _shared(self) -> dict[int, Any]:
        parts = [part for _, each in self.modules() for part in each.modules()]
        shared: list[Any] = [each for each in parts if isinstance(each, Prior | Interval)]
        shared += [v for each in parts for k, v in vars(each).items() if "_hooks" in k and not v]
        return {id(each): each for each in shared}
