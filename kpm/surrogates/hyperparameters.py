"""The modules of a study's model that have something to learn."""

from __future__ import annotations

import base64
from collections.abc import Iterator
from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from gpytorch.constraints import Interval
from gpytorch.kernels import Kernel
from gpytorch.means import ConstantMean
from gpytorch.priors import Prior

from kpm.models.likelihoods import Likelihood
from kpm.models.voters import Taste
from kpm.space.parameters import Array

Values = dict[str, list[float]]


@dataclass(frozen=True)
class Hyperparameters:
    """The kernel, the mean, each kind's likelihoods and the taste. Only a copy is ever fitted.

    Attributes:
        effects: The kernel of what is each item's own, if the space has items.
    """

    kernel: Kernel
    mean: ConstantMean
    likelihoods: dict[str, list[Likelihood]]
    taste: Taste
    effects: Kernel | None = None

    def modules(self) -> Iterator[tuple[str, torch.nn.Module]]:
        yield from (("kernel", self.kernel), ("mean", self.mean), ("taste", self.taste))
        yield from [] if self.effects is None else [("effects", self.effects)]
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
        parts = self.kernel, self.mean, self.likelihoods, self.taste, self.effects
        copy = Hyperparameters(*deepcopy(parts, dict(self._shared)))
        for name, each in copy.parameters.items():
            if values and len(values.get(name, ())) == each.numel():
                each.data.copy_(each.new_tensor(values[name]).view_as(each))
        return copy

    def shared(self, values: Values | None) -> Hyperparameters:
        """As `copy`, but used again while the values stay. So it must not be fitted."""
        if not values:
            return self
        if not self._latest or self._latest[0] != values:
            self._latest[:] = values, self.copy(values)
        return self._latest[1]

    def share(self, fitted: Hyperparameters) -> None:
        """Let `shared` give out a copy that will not be fitted again."""
        self._latest[:] = fitted.values(), fitted

    @cached_property
    def _latest(self) -> list[Any]:
        return []

    @cached_property
    def _shared(self) -> dict[int, Any]:
        parts = [part for _, each in self.modules() for part in each.modules()]
        shared: list[Any] = [each for each in parts if isinstance(each, Prior | Interval)]
        shared += [v for each in parts for k, v in vars(each).items() if "_hooks" in k and not v]
        return {id(each): each for each in shared}


def pack(array: Array) -> str:
    """An array as text, for a state."""
    return base64.b64encode(array.astype("<f8").tobytes()).decode()


def unpack(text: str, rows: int | None = None) -> Array:
    """A packed array of so many rows, or else a square one."""
    flat = np.frombuffer(base64.b64decode(text), "<f8").copy()
    return flat.reshape(rows := rows or round(len(flat) ** 0.5), len(flat) // rows)
