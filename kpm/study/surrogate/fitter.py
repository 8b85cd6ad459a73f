"""From a study's results to its model."""

from __future__ import annotations

import base64
from collections.abc import Hashable, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from gpytorch.means import ConstantMean
from gpytorch.priors import NormalPrior
from torch import Tensor

from kpm import acquisition
from kpm.acquisition.policies import Policy
from kpm.functionals import Functionals
from kpm.kernels.gram import Gram
from kpm.models import FunctionalGP, Probit
from kpm.models.fitting import alternatives, refit
from kpm.models.likelihoods import Sites
from kpm.models.posterior.process import Process
from kpm.models.priors import default_kernel, default_lengthscale, shaken, temper
from kpm.study.definition.definition import Definition
from kpm.study.feedback.builder import FunctionalBuilder
from kpm.study.records import Observation
from kpm.study.space.parameters import Array
from kpm.study.surrogate.observation_model import ObservationModel
from kpm.study.surrogate.scaling import Scaling

GROWTH = 1.2
"""Hyperparameters are refitted when the results have grown by this factor."""

MANY = 50
"""A first fit to this many votes or more, as after an import, starts from a tempered kernel."""

SETTLED = 200
"""From this many votes on, queries are chosen under the fitted lengthscales."""

State = dict[str, Any]


@dataclass(frozen=True)
class Objective:
    """The objective in the model's units."""

    builder: FunctionalBuilder
    weight: float

    def __call__(self, x: Tensor) -> Functionals:
        return self.builder.value(x) / self.weight


@dataclass(frozen=True)
class Fit:
    """A study's model at one moment. The user's objective is `offset` + `unit` × the model's.

    Attributes:
        relative: No result tells the level, so `offset` is unknown.
        state: What the next fit starts from, as JSON.
        regrets: The expected regret of each recommendation so far, which is most of its cost.
    """

    learner: Fitter
    model: FunctionalGP
    scaling: Scaling
    offset: float
    unit: float
    relative: bool
    state: State
    regrets: dict[Hashable, float]

    def objective(self, unit_x: Array) -> Functionals:
        return self.model.objective(self.learner.tensor(unit_x))

    def mean(self, unit_x: Array) -> Array:
        """The objective's posterior mean, in the model's units."""
        return self.model._process.mean(self.objective(unit_x)).cpu().numpy()

    def drawn(self, rng: np.random.Generator) -> Fit:
        """The fit under which to choose one query. With few votes its lengthscales are random.

        Duels that keep the regret low are narrow, so they seldom show that a lengthscale is too
        short. Under the fitted ones alone, a study would stay where it first met a gentle ridge.
        """
        if not self.learner.vote_prior or self.learner.informative >= SETTLED:
            return self
        old = self.model
        kernel = shaken(old.covar_module, rng)
        model = FunctionalGP(old.readings, kernel, old.mean_module, old.objective)
        model._tolerance = old._tolerance
        return replace(self, model=model, regrets={})

    @cached_property
    def doubts(self) -> list[Process]:
        """Equally likely posteriors, whose mixture carries the doubt about the hyperparameters."""
        with torch.inference_mode(False), torch.no_grad():
            fitted = self.learner.definition.fit and self.scaling.scale
            return alternatives(self.model) if fitted else [self.model._process]


class Fitter:
    """Holds the merged results and the hyperparameters, for one definition and one epoch.

    Attributes:
        has_units: Whether any kind reads numbers in the objective's units.
        vote_prior: Whether it learns the default kernel for votes alone.
        height: For each kind, how many rows a query reads.
        observes_level: Whether any kind can tell the level of f.
        informative: How many results read anything.
        tried: The unit points of the settings with a result, the latest last.
    """

    def __init__(self, definition: Definition, device: Any, epoch: int = 0) -> None:
        self.definition, self.epoch, self.device = definition, epoch, _usable(device)
        space, stencil, policy = definition.space, definition.objective, definition.policy
        self.policy: Policy = acquisition.IDS()
        if policy is not None:
            self.policy = getattr(acquisition, policy["type"])(**policy["options"])
        weights = np.ones(1) if stencil is None else stencil.weights
        self._total = float(weights.sum())
        weight = float(abs(weights).sum()) if definition.fit else 1.0
        self.objective = Objective(FunctionalBuilder(space, stencil), weight)
        fields = [field for kind in definition.kinds.values() for field in kind.fields]
        self.has_units = units = any(field._has_units for field in fields)
        rate = 1.3 / default_lengthscale(space.width) if definition.fit else None
        with self.device:
            self.sensors = {
                name: ObservationModel(kind, self.objective.builder, units, rate, weight)
                for name, kind in definition.kinds.items()
            }
            likelihoods = [each for sensor in self.sensors.values() for each in sensor.likelihoods]
            probit = not units and any(isinstance(each, Probit) for each in likelihoods)
            self.kernel = deepcopy(definition.kernel)
            if self.kernel is None:
                self.kernel = default_kernel(space.width, votes=probit)
            self.mean = ConstantMean(NormalPrior(0.0, 1.0))
        self.vote_prior = probit and definition.fit and definition.kernel is None
        modules = torch.nn.ModuleList([self.kernel, self.mean, *likelihoods])
        modules.to(self.device, torch.float64)
        self._inspect()
        if not definition.fit:
            self.kernel.requires_grad_(False)
        self.mean.requires_grad_(definition.fit and self.observes_level)
        self._parameters = dict(modules.named_parameters())
        self._blank: State = {"epoch": epoch, "fitted": 0, "scaling": [0.0, 0.0], "sites": []}
        self._blank["parameters"] = self._values()
        self.tried: dict[bytes, Array] = {}
        self._told = self.informative = 0
        self._last: tuple[State, Fit] | None = None

    def _inspect(self) -> None:
        """Try every kind on the kernel, so that a study that cannot work is refused at once."""
        self.height, self.observes_level, gram = {}, False, Gram(self.kernel)
        for name, sensor in self.sensors.items():
            shape = 1, sensor.kind.feedback.points, self.definition.space.width
            x = self.tensor(np.full(shape, 0.5))
            operators = [part.rows.flatten() for part in sensor.measurements(x, 1.0)]
            self.height[name] = sum(map(len, operators))
            for rows, field in zip(operators, sensor.kind.fields, strict=True):
                if len(rows) != (told := len(field._noise(np.ones(field.shape)))):
                    raise ValueError(
                        f"{name} observes {len(rows)} functionals, "
                        f"but its {field.name} has {told} numbers"
                    )
                self.observes_level |= bool((rows._level().abs() > 1e-9).any())
                try:
                    gram(rows.sum(), rows.sum())
                except (RuntimeError, IndexError) as error:
                    raise ValueError(
                        f"the kernel does not take the space's {x.shape[-1]} columns: {error}"
                    ) from None
        if not self.observes_level:
            self.policy._check_relative()
            invasive = any(kind.invasive for kind in self.definition.feedback)
            if invasive and self.definition.goal == "cumulative":
                raise ValueError(
                    "an invasive query's loss depends on the level of the objective, which no "
                    'feedback observes: add kpm.Value(), or use goal="best"'
                )

    def tensor(self, array: Any) -> Tensor:
        return torch.tensor(array, device=self.device)

    def fit(self, done: Sequence[Observation], stored: State | None) -> Fit:
        """The model of all results `done`, which extend those of the last call."""
        state = stored if stored and _layout(stored) == _layout(self._blank) else self._blank
        if self._last and len(done) == self._told and state in (self._last[0], self._last[1].state):
            return self._last[1]
        self._tally(done[self._told :])
        with torch.no_grad():
            self._last = state, self._fit(state)
        return self._last[1]

    def _tally(self, new: Sequence[Observation]) -> None:
        unit_x = iter(self.definition.space.encode([point for o in new for point in o.points]))
        for observation in new:
            sensor = self.sensors[observation.feedback]
            points = np.array([next(unit_x) for _ in observation.points])
            sensor.add(points, observation.result)
            for point in points:
                self.tried.pop(point.tobytes(), None)
                self.tried[point.tobytes()] = point
            self.informative += bool(sensor.tallies)
        self._told += len(new)

    def _fit(self, state: State) -> Fit:
        data = [each for sensor in self.sensors.values() for each in sensor.data(self.device)]
        numeric = [each.rows for each in data if each.has_units]
        fresh = Scaling.of(numeric) if self.definition.fit else Scaling(0.0, 1.0)
        scaling, fitted = Scaling(*state["scaling"]), state["fitted"]
        due = self.informative >= GROWTH * fitted or not scaling.suits(fresh)
        scaling = fresh if due else scaling
        scale = scaling.divisor * (1 if self.definition.maximize else -1)
        readings = [each.readings(scaling.centre, scale) for each in data]
        if len(state["sites"]) == len(readings):
            for each, text in zip(readings, state["sites"], strict=True):
                if text and 0 < (sites := self._unpack(text)).shape[1] <= len(each.values):
                    each._sites = Sites(*sites)
        for name, parameter in self._parameters.items():
            parameter.copy_(self.tensor(np.array(state["parameters"][name])).view_as(parameter))
        model = FunctionalGP(readings, self.kernel, self.mean, self.objective)
        model._tolerance = 0.02
        if due and readings and scaling.scale:
            if self.vote_prior and not fitted and self.informative >= MANY:
                temper(self.kernel)
            refit(model, 5 if self.informative < 2 * fitted or self.informative < 4 else 30)
            fitted = self.informative
        model._process  # noqa: B018 (inference settles the sites)
        packed = [r._sites and self._pack(torch.stack(r._sites)) for r in model.readings]
        state = {**state, "fitted": fitted, "scaling": [*scaling], "sites": packed}
        state["parameters"] = self._values()
        levelled = any((rows.level.abs() > 1e-9).any() for rows in numeric)
        relative = not (levelled if data else self.observes_level)
        offset, unit = scaling.centre * self._total, scale * self.objective.weight
        return Fit(self, model, scaling, offset, unit, relative, state, {})

    def _values(self) -> dict[str, list[float]]:
        return {name: parameter.flatten().tolist() for name, parameter in self._parameters.items()}

    def _pack(self, sites: Tensor) -> str:
        return base64.b64encode(sites.cpu().numpy().astype("<f8").tobytes()).decode()

    def _unpack(self, text: str) -> Tensor:
        return self.tensor(np.frombuffer(base64.b64decode(text), "<f8").reshape(2, -1))


def _layout(state: State) -> tuple[Any, ...]:
    """A stored state only saves work. One of another epoch or release's model is passed over."""
    sizes = {name: len(values) for name, values in state.get("parameters", {}).items()}
    return state.get("epoch"), set(state), sizes


def _usable(device: Any) -> torch.device:
    try:
        return torch.zeros(1, dtype=torch.float64, device=device or "cpu").device
    except (RuntimeError, AssertionError, TypeError, ImportError) as error:
        reason = str(error).splitlines()[0]
        raise ValueError(f"cannot compute in float64 on device {device!r}: {reason}") from None
