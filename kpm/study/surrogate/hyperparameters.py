"""The modules of a study's model that have something to learn."""

from __future__ import annotations

from copy import deepcopy
from dataclasses import dataclass

import torch
from gpytorch.kernels import Kernel
from gpytorch.means import ConstantMean

from kpm.models.likelihoods import Likelihood

Values = dict[str, list[float]]


@dataclass(frozen=True)
class Hyperparameters:
    """The kernel, the mean and each kind's likelihoods. Only a fresh copy is ever fitted."""

    kernel: Kernel
    mean: ConstantMean
    likelihoods: dict[str, list[Likelihood]]

    def modules(self) -> torch.nn.ModuleList:
        likelihoods = [each for own in self.likelihoods.values() for each in own]
        return torch.nn.ModuleList([self.kernel, self.mean, *likelihoods])

    def values(self) -> Values:
        return {name: each.flatten().tolist() for name, each in self.modules().named_parameters()}

    def copy(self, values: Values | None = None) -> Hyperparameters:
        """One of its own, with these raw values if they are given."""
        copy = deepcopy(self)
        for name, each in copy.modules().named_parameters() if values else ():
            each.data.copy_(each.new_tensor((values or {})[name]).view_as(each))
        return copy
