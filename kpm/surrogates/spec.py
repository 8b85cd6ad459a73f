"""What a study's model is before any result: its functionals, its priors and its policy."""

from __future__ import annotations

from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from gpytorch.kernels import Kernel
from gpytorch.means import ConstantMean
from gpytorch.priors import NormalPrior
from torch import Tensor

from kpm import acquisition
from kpm.acquisition.policies import Policy
from kpm.feedback.builder import FunctionalBuilder
from kpm.feedback.offsets import thinned
from kpm.functionals import Functionals, layout
from kpm.kernels import FeatureKernel, FunctionalKernel
from kpm.models.priors import DUEL_AMPLITUDE, default_kernel, default_lengthscale, smooth_kernel
from kpm.models.voters import Taste
from kpm.space.space import Space
from kpm.study.definition.definition import Definition
from kpm.surrogates.beam.rig import rig_of
from kpm.surrogates.hyperparameters import Hyperparameters
from kpm.surrogates.observation_model import ObservationModel
from kpm.surrogates.periodic import Circles
from kpm.surrogates.scaling import LEVEL, Scaling

SLOPE = 1.3
"""The typical slope of a Matérn-5/2 function of unit size and lengthscale: √(5/3)."""

FINE = 100
"""A parameter with this many values is as good as continuous."""

DISCREPANCY = 0.3
"""The share of its own variation by which a user's prior is at first expected to be off."""

SMOOTH_LENGTH, SMOOTH_AMPLITUDE = 1.5, 1.5
"""The smooth model expects fewer and larger features than the plain one, by these factors."""

LOCAL_LENGTH, LOCAL_AMPLITUDE = 2.2, 5.0
"""A local model is nearly a polynomial: its lengthscale is this many spans, and it is tall."""


@dataclass(frozen=True)
class Objective:
    """The objective in the model's units."""

    builder: FunctionalBuilder
    weight: float

    def __call__(self, x: Tensor) -> Functionals:
        return self.builder.value(x) / self.weight


class Trend(NamedTuple):
    """A prior mean in the model's units, their `scaling`, and its table's points, best first."""

    mean: Callable[[Functionals], Tensor]
    scaling: Scaling
    points: np.ndarray


class ModelSpec:
    """It never changes. Making it tries every kind, so a study that cannot work is refused at once.

    Attributes:
        sign: 1 if more is better, else −1.
        total: What the objective reads of the constant 1.
        has_units: Whether any kind reads numbers in the objective's units.
        votes: Whether all kinds only compare.
        prior: The plain model's hyperparameters before any fit.
        samples_each_round: Whether each query is chosen under hyperparameters drawn from their
            posterior. Duels that keep the regret low are narrow, and seldom show that a lengthscale
            is too short: under the mode, a study would stay where it first met a gentle ridge.
        pointwise: Whether every kind reads f only at its own points, and none stops production.
        value_fields: For each kind that has one, the field that reads the objective at its point.
        dampable: Whether all numbers that are read are differences or derivatives.
        warpable: Whether every number that is read is such a value, or a slope that comes with one.
        height: For each kind, how many rows a query reads.
        reads_slopes: Whether one result has as many numbers as a gradient.
        mixed: Whether some parameter has steps so coarse that no descent crosses them.
        descends: Whether the local model goes first, and does not wait until it predicts best.
        rig: The screens and knobs, if the study follows a beam while the results are those of one.
        trend: What was known beforehand, which its `Fitter` sets.
        observes_level: Whether any kind can tell the level of f.
    """

    anchor: float | None = None
    trend: Trend | None = None

    def __init__(self, definition: Definition, device: Any) -> None:
        self.definition, self.device = definition, _usable(device)
        space, stencil, policy = definition.space, definition.objective, definition.policy
        self.policy: Policy = acquisition.IDS()
        if policy is not None:
            self.policy = getattr(acquisition, policy["type"])(**policy["options"])
        weights = np.ones(1) if stencil is None else stencil.weights
        self.sign = 1 if definition.maximize else -1
        self.total = float(weights.sum())
        weight = float(abs(weights).sum()) if definition.fit else 1.0
        stencil = thinned(stencil) if stencil and definition.fit else stencil
        self.objective = Objective(FunctionalBuilder(space, stencil), weight)
        self.has_units = any(any(kind.has_units) for kind in definition.kinds.values())
        rate = SLOPE / default_lengthscale(space.width) if definition.fit else None
        self.observation_models = {
            name: ObservationModel(kind, self.objective.builder, rate, weight)
            for name, kind in definition.kinds.items()
        }
        self.height = {name: sum(kind.heights()) for name, kind in definition.kinds.items()}
        self.prior = self._prior()
        self.samples_each_round = self.votes and definition.fit and definition.goal == "cumulative"
        self.observes_level, self.value_fields = False, dict[str, int]()
        self.pointwise = self.warpable = not any(kind.invasive for kind in definition.feedback)
        for model in self.observation_models.values():
            self._try(model)
        self.rig = rig_of(definition, set(self.value_fields))
        self.reads_slopes = self.has_units and max(
            self.height.values()
        ) - self.observes_level >= int(space.continuous.sum())
        self.mixed = any(1 < space.axes[name].size < FINE for name in space.chosen)
        self.descends = definition.goal == "local" or (
            self.reads_slopes and definition.goal == "best" and not self.mixed
        )
        self.dampable = self.pointwise and self.has_units and not self.observes_level
        self.warpable &= self.pointwise and bool(self.value_fields)
        if not self.observes_level:
            self._check_relative()
        if not definition.fit:
            self.prior.kernel.requires_grad_(False)
        self.prior.mean.requires_grad_(definition.fit and self.observes_level)

    def anchor_at(self, level: float | None) -> None:
        """Hold the prior mean at this level. It is part of making the specification."""
        self.anchor = level
        self.prior.mean.requires_grad_(False)

    def tensor(self, array: Any) -> Tensor:
        return torch.tensor(array, device=self.device)

    @cached_property
    def smooth_prior(self) -> Hyperparameters:
        """Those of a model of the whole space that has a metric."""
        length = SMOOTH_LENGTH * default_lengthscale(self.definition.space.width)
        return self._with_smooth_kernel(length, SMOOTH_AMPLITUDE)

    @cached_property
    def local_prior(self) -> Hyperparameters:
        """Those of a local model, in units of its span."""
        return self._with_smooth_kernel(LOCAL_LENGTH, LOCAL_AMPLITUDE)

    @cached_property
    def informed_prior(self) -> Hyperparameters:
        """The plain model's, for what the trend leaves."""
        with self.device:
            kernel = _default_kernel(self.definition.space, self.votes, DISCREPANCY)
        return replace(self.prior, kernel=kernel.requires_grad_(self.definition.fit))

    def _with_smooth_kernel(self, length: float, amplitude: float) -> Hyperparameters:
        with self.device:
            kernel = smooth_kernel(length, amplitude * DUEL_AMPLITUDE**self.votes)
        return replace(self.prior, kernel=kernel.requires_grad_(self.definition.fit))

    def _prior(self) -> Hyperparameters:
        definition, kernel = self.definition, deepcopy(self.definition.kernel)
        with self.device:
            likelihoods = {n: k.likelihoods(self.has_units) for n, k in definition.kinds.items()}
            every = [each for own in likelihoods.values() for each in own]
            self.votes = not self.has_units and any(each.noise_std is None for each in every)
            if kernel is None:
                kernel = _default_kernel(definition.space, self.votes)
            elif definition.space.periodic.any():
                raise ValueError(
                    "periodic=True works through kpm's own kernel: with yours, leave it out, and "
                    "give the symmetry by a FeatureKernel or a PeriodicKernel"
                )
            prior = Hyperparameters(
                kernel, ConstantMean(NormalPrior(0.0, 1.0)), likelihoods, Taste()
            )
        for _, module in prior.modules():
            module.to(self.device, torch.float64)
        return prior

    def _try(self, model: ObservationModel) -> None:
        """Check a kind's functionals against its fields and the kernel, and note what they read."""
        kind, width, orders = model.kind, self.definition.space.width, set()
        operators = model.operators(self.tensor(np.full((1, kind.points, width), 0.5)))
        for i, (operator, told) in enumerate(zip(operators, kind.heights(), strict=True)):
            if len(rows := operator.rows.flatten()) != told:
                raise ValueError(
                    f"{kind.name} observes {len(rows)} functionals, "
                    f"but its {kind.fields[i].name} has {told} numbers"
                )
            try:
                with self.device:
                    FunctionalKernel(self.prior.kernel).between(rows.sum(), rows.sum())
            except (RuntimeError, IndexError) as error:
                raise ValueError(
                    f"the kernel does not take the space's {width} columns: {error}"
                ) from None
            terms, level = layout.terms(rows), layout.level(rows) * operator.size[0]
            self.observes_level |= bool((level.abs() > LEVEL).any())
            self.pointwise &= (own := all((term.points == 0.5).all() for term in terms))
            if not kind.has_units[i]:
                continue
            if (
                own
                and kind.points == 1
                and level.tolist() == [1]
                and not any(t.order for t in terms)
            ):
                self.value_fields.setdefault(kind.name, i)
            else:
                orders |= {term.order for term in terms}
        self.warpable &= not orders or (orders == {1} and kind.name in self.value_fields)

    def _check_relative(self) -> None:
        self.policy.check_relative()
        invasive = any(kind.invasive for kind in self.definition.feedback)
        if invasive and self.definition.goal == "cumulative":
            raise ValueError(
                "an invasive query's loss depends on the level of the objective, which no "
                'feedback observes: add kpm.Value(), or use goal="best"'
            )


def _default_kernel(space: Space, votes: bool, size: float = 1.0) -> Kernel:
    if not space.periodic.any():
        return default_kernel(space.width, votes, size)
    return FeatureKernel(
        Circles(space.periodic),
        default_kernel(space.width + int(space.periodic.sum()), votes, size),
    )


def _usable(device: Any) -> torch.device:
    try:
        return torch.zeros(
            1, dtype=torch.float64, device="cpu" if device is None else device
        ).device
    except (RuntimeError, AssertionError, TypeError, ImportError) as error:
        reason = str(error).splitlines()[0]
        raise ValueError(f"cannot compute in float64 on device {device!r}: {reason}") from None
