"""A study's model at one moment."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from kpm.acquisition.measurements import Measurement
from kpm.functionals import Functionals
from kpm.models.fitting import alternatives
from kpm.models.gp import FunctionalGP, process_of, sites_of, start_from
from kpm.models.priors import shaken
from kpm.study.space.parameters import Array
from kpm.study.surrogate.dataset import Dataset
from kpm.study.surrogate.hyperparameters import Hyperparameters
from kpm.study.surrogate.scaling import Scaling
from kpm.study.surrogate.spec import ModelSpec
from kpm.study.surrogate.state import State

SETTLED = 200
"""From this many votes on, queries are chosen under the fitted lengthscales."""

TOLERANCE = 0.02
"""How far expectation propagation converges in a study, in standard deviations."""


@dataclass(frozen=True)
class Fit:
    """Nothing in it ever changes. The user's objective is `offset` + `unit` × the model's.

    Attributes:
        relative: No result tells the level, so `offset` is unknown.
        state: What the next fit starts from.
    """

    spec: ModelSpec
    data: Dataset
    hyperparameters: Hyperparameters
    model: FunctionalGP
    scaling: Scaling
    offset: float
    unit: float
    relative: bool
    state: State

    def objective(self, unit_x: Array) -> Functionals:
        return self.model.objective(self.spec.tensor(unit_x))

    def mean(self, unit_x: Array) -> Array:
        """The objective's posterior mean, in the model's units."""
        return process_of(self.model).mean(self.objective(unit_x)).cpu().numpy()

    def mean_and_slope(self, point: Array) -> tuple[float, Array]:
        """That at one point, with its gradient."""
        with torch.enable_grad():
            x = self.spec.tensor(point[None]).requires_grad_()
            mean = process_of(self.model).mean(self.model.objective(x)).sum()
            slope = torch.autograd.grad(mean, x)[0] if mean.requires_grad else 0 * x.detach()
        return mean.item(), slope[0].cpu().numpy()

    def measurements(self, kind: str, x: Tensor) -> list[Measurement]:
        """What a kind would read at `n x points x d` settings."""
        learned = self.hyperparameters.likelihoods[kind]
        return self.spec.observation_models[kind].measurements(x, learned, self.scaling.divisor)

    def drawn(self, rng: np.random.Generator) -> Fit:
        """The fit under which to choose one query. With few votes its lengthscales are random.

        Duels that keep the regret low are narrow, so they seldom show that a lengthscale is too
        short. Under the fitted ones alone, a study would stay where it first met a gentle ridge.
        """
        if not self.spec.vote_prior or self.data.informative >= SETTLED:
            return self
        old = self.model
        model = FunctionalGP(
            old.readings, shaken(old.covar_module, rng), old.mean_module, old.objective
        )
        start_from(model, sites_of(old), TOLERANCE)
        return replace(self, model=model)

    @cached_property
    def doubts(self) -> list[FunctionalGP]:
        """Equally likely models, whose mixture carries the doubt about the hyperparameters."""
        fitted = self.spec.definition.fit and self.scaling.scale
        return alternatives(self.model) if fitted else [self.model]
