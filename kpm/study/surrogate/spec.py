"""What a study's model is before any result: its functionals, its priors and its policy."""

from __future__ import annotations

from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from gpytorch.means import ConstantMean
from gpytorch.priors import NormalPrior
from torch import Tensor

from kpm import acquisition
from kpm.acquisition.policies import Policy, check_relative
from kpm.functionals import Functionals, layout
from kpm.kernels import FunctionalKernel
from kpm.models.likelihoods import reads_numbers
from kpm.models.priors import default_kernel, default_lengthscale
from kpm.study.definition.definition import Definition
from kpm.study.feedback.builder import FunctionalBuilder
from kpm.study.surrogate.hyperparameters import Hyperparameters
from kpm.study.surrogate.observation_model import ObservationModel
from kpm.study.surrogate.scaling import LEVEL

SLOPE = 1.3
"""The typical slope of a Matérn-5/2 function of unit size and lengthscale: √(5/3)."""


@dataclass(frozen=True)
class Objective:
    """The objective in the model's units."""

    builder: FunctionalBuilder
    weight: float

    def __call__(self, x: Tensor) -> Functionals:
        return self.builder.value(x) / self.weight


class ModelSpec:
    """It never changes. Making it tries every kind, so a study that cannot work is refused at once.

    Attributes:
        total: What the objective reads of the constant 1.
        has_units: Whether any kind reads numbers in the objective's units.
        vote_prior: Whether it learns the default kernel for votes alone.
        prior: The hyperparameters before any fit.
        height: For each kind, how many rows a query reads.
        observes_level: Whether any kind can tell the level of f.
    """

    def __init__(self, definition: Definition, device: Any) -> None:
        self.definition, self.device = definition, _usable(device)
        space, stencil, policy = definition.space, definition.objective, definition.policy
        self.policy: Policy = acquisition.IDS()
        if policy is not None:
            self.policy = getattr(acquisition, policy["type"])(**policy["options"])
        weights = np.ones(1) if stencil is None else stencil.weights
        self.total = float(weights.sum())
        weight = float(abs(weights).sum()) if definition.fit else 1.0
        self.objective = Objective(FunctionalBuilder(space, stencil), weight)
        self.has_units = any(any(kind.has_units) for kind in definition.kinds.values())
        rate = SLOPE / default_lengthscale(space.width) if definition.fit else None
        self.observation_models = {
            name: ObservationModel(kind, self.objective.builder, rate, weight)
            for name, kind in definition.kinds.items()
        }
        self.height = {name: sum(kind.heights()) for name, kind in definition.kinds.items()}
        self.prior = self._prior()
        self.observes_level = self._try_kinds()
        if not self.observes_level:
            self._check_relative()
        if not definition.fit:
            self.prior.kernel.requires_grad_(False)
        self.prior.mean.requires_grad_(definition.fit and self.observes_level)

    def tensor(self, array: Any) -> Tensor:
        return torch.tensor(array, device=self.device)

    def _prior(self) -> Hyperparameters:
        definition, kernel = self.definition, deepcopy(self.definition.kernel)
        with self.device:
            likelihoods = {n: k.likelihoods(self.has_units) for n, k in definition.kinds.items()}
            every = [each for own in likelihoods.values() for each in own]
            votes = not self.has_units and not all(map(reads_numbers, every))
            self.vote_prior = votes and definition.fit and kernel is None
            if kernel is None:
                kernel = default_kernel(definition.space.width, votes)
            prior = Hyperparameters(kernel, ConstantMean(NormalPrior(0.0, 1.0)), likelihoods)
        prior.modules().to(self.device, torch.float64)
        return prior

    def _try_kinds(self) -> bool:
        """Whether any observes the level."""
        observes_level, kernel = False, FunctionalKernel(self.prior.kernel)
        for name, model in self.observation_models.items():
            kind, width = model.kind, self.definition.space.width
            operators = model.operators(self.tensor(np.full((1, kind.points, width), 0.5)))
            for operator, field, told in zip(operators, kind.fields, kind.heights(), strict=True):
                if len(rows := operator.rows.flatten()) != told:
                    raise ValueError(
                        f"{name} observes {len(rows)} functionals, "
                        f"but its {field.name} has {told} numbers"
                    )
                observes_level |= bool((layout.level(rows).abs() > LEVEL).any())
                try:
                    kernel.between(rows.sum(), rows.sum())
                except (RuntimeError, IndexError) as error:
                    raise ValueError(
                        f"the kernel does not take the space's {width} columns: {error}"
                    ) from None
        return observes_level

    def _check_relative(self) -> None:
        check_relative(self.policy)
        invasive = any(kind.invasive for kind in self.definition.feedback)
        if invasive and self.definition.goal == "cumulative":
            raise ValueError(
                "an invasive query's loss depends on the level of the objective, which no "
                'feedback observes: add kpm.Value(), or use goal="best"'
            )


def _usable(device: Any) -> torch.device:
    try:
        return torch.zeros(1, dtype=torch.float64, device=device or "cpu").device
    except (RuntimeError, AssertionError, TypeError, ImportError) as error:
        reason = str(error).splitlines()[0]
        raise ValueError(f"cannot compute in float64 on device {device!r}: {reason}") from None
