"""A study's kinds of feedback as functionals, and what they can tell of the objective."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from gpytorch.kernels import Kernel
from gpytorch.means import ConstantMean
from gpytorch.priors import NormalPrior
from torch import Tensor

from kpm.feedback.base import Feedback
from kpm.feedback.builder import FunctionalBuilder
from kpm.feedback.offsets import Stencil, thinned
from kpm.feedback.task import Task
from kpm.functionals import Functionals, layout
from kpm.kernels import FunctionalKernel
from kpm.models.priors import default_lengthscale
from kpm.models.voters import Taste
from kpm.surrogates import items
from kpm.surrogates.hyperparameters import Hyperparameters
from kpm.surrogates.observation_model import ObservationModel
from kpm.surrogates.outputs.readings import Outcomes
from kpm.surrogates.scaling import LEVEL

SLOPE = np.sqrt(5 / 3)
"""The typical slope of a Matérn-5/2 function of unit size and lengthscale."""


@dataclass(frozen=True)
class Objective:
    """The objective's functionals at `... x n x d` unit points, divided by its stencil's size."""

    builder: FunctionalBuilder
    weight: float

    def __call__(self, x: Tensor) -> Functionals:
        return self.builder.value(x) / self.weight


class Setup:
    """A `task` on a device. Making it tries every kind, so one that cannot work is refused at once.

    Attributes:
        task: The one that was `given`, with any outputs read as the objective of them.
        outcomes: Those outputs and that objective, or None.
        sign: 1 if more is better, else −1.
        total: What the objective reads of the constant 1.
        has_units: Whether any kind reads numbers in the objective's units.
        compares: Whether any kind gives votes, and `votes` whether none gives anything else.
        observes_level: Whether any kind can tell the level of f.
        height: For each kind, how many rows a query reads.
        footprint: For each kind, how far from its setting it reads f, on the unit cube.
        value_fields: For each kind that has one, the field that reads the objective at its setting.
        sloped: The kinds of which one result has as many numbers as a gradient.
        unwarpable: The kinds whose numbers are neither such values nor slopes that come with one.
        templates: Room for each surrogate's hyperparameters before any fit.
    """

    def __init__(self, task: Task, device: Any) -> None:
        self.given, self.outcomes = task, Outcomes(task) if task.outputs else None
        task = task.of_objective()
        if self.outcomes and self.outcomes.prior:
            task.simulation = self.outcomes.prior.objective
        self.task, self.space, self.device = task, task.space, _usable(device)
        stencil = task.objective
        weights = np.ones(1) if stencil is None else stencil.weights
        self.sign, self.total = 1 if task.maximize else -1, float(weights.sum())
        weight = float(abs(weights).sum()) if task.fit else 1.0
        stencil = thinned(stencil) if stencil and task.fit else stencil
        self.objective = Objective(FunctionalBuilder(self.space, stencil), weight)
        self.has_units = any(any(kind.has_units) for kind in task.kinds.values())
        with self.device:
            self._likelihoods = {n: k.likelihoods(self.has_units) for n, k in task.kinds.items()}
        every = [each for own in self._likelihoods.values() for each in own]
        self.compares = any(each.noise_std is None for each in every)
        self.votes = self.compares and not self.has_units
        rate = SLOPE / default_lengthscale(self.space.width) if task.fit else None
        self.observation_models = {
            name: ObservationModel(kind, self.objective.builder, rate, weight)
            for name, kind in task.kinds.items()
        }
        self.height = {name: sum(kind.heights()) for name, kind in task.kinds.items()}
        self.observes_level, self.value_fields = False, dict[str, int]()
        self.footprint = dict.fromkeys(task.kinds, 0.0)
        self.sloped, self.unwarpable, self._examples = set[str](), set[str](), list[Functionals]()
        self.templates: dict[Any, Any] = {}
        for model in self.observation_models.values():
            self._examine(model)
        self.height |= {n: sum(k.heights()) for n, k in self.given.kinds.items() if k.outputs}

    def tensor(self, array: Any) -> Tensor:
        return torch.tensor(array, device=self.device)

    def beside(self, kind: Feedback, maximize: bool, objective: Stencil | None = None) -> Setup:
        """The setup of another function on the same space, which this one kind reads."""
        return Setup(Task(self.space, [kind], objective, maximize, downtime=0.0), self.device)

    def hyperparameters(self, kernel: Kernel, learn_level: bool = True) -> Hyperparameters:
        """A template with this kernel, a constant mean, and each kind's likelihoods."""
        with self.device:
            mean = ConstantMean(NormalPrior(0.0, 1.0))
            effects = items.effects(self.space, self.votes) if self.task.fit else None
            template = Hyperparameters(kernel, mean, self._likelihoods, Taste(), effects)
        for _, module in template.modules():
            module.to(self.device, torch.float64)
        mean.requires_grad_(learn_level and self.task.fit and self.observes_level)
        if not self.task.fit:
            kernel.requires_grad_(False)
        return template

    def check(self, kernel: Kernel) -> None:
        """Refuse a kernel that does not suit the space, or is too rough for what is read."""
        for rows in self._examples:
            try:
                with self.device:
                    FunctionalKernel(kernel).between(rows, rows)
            except (RuntimeError, IndexError) as error:
                raise ValueError(
                    f"the kernel does not take the space's {self.space.width} columns: {error}"
                ) from None

    def _examine(self, model: ObservationModel) -> None:
        """Check a kind's functionals against its fields, and note what they read."""
        kind, name, orders, numbers = model.kind, model.kind.name, set(), 0
        operators = model.operators(self.tensor(np.full((1, kind.points, self.space.width), 0.5)))
        for i, (operator, told) in enumerate(zip(operators, kind.heights(), strict=True)):
            if len(rows := operator.rows.flatten()) != told:
                raise ValueError(
                    f"{name} observes {len(rows)} functionals, "
                    f"but its {kind.fields[i].name} has {told} numbers"
                )
            self._examples.append(rows.sum())
            terms, level = layout.terms(rows), layout.level(rows) * operator.size[0]
            self.observes_level |= bool((level.abs() > LEVEL).any())
            reach = max(float((term.points - 0.5).norm(dim=-1).max()) for term in terms)
            self.footprint[name] = max(self.footprint[name], reach)
            if not kind.has_units[i]:
                continue
            plain = not reach and kind.points == 1 and not any(term.order for term in terms)
            if plain and level.tolist() == [1]:
                self.value_fields.setdefault(name, i)
            else:
                orders |= {term.order for term in terms}
                numbers += told
        if numbers >= max(self.space.continuous.sum(), 1) and not self.footprint[name]:
            self.sloped.add(name)
        if orders and not (orders == {1} and name in self.value_fields):
            self.unwarpable.add(name)


def _usable(device: Any) -> torch.device:
    try:
        device = "cpu" if device is None else device
        return torch.zeros(1, dtype=torch.float64, device=device).device
    except (RuntimeError, AssertionError, TypeError, ImportError) as error:
        reason = str(error).splitlines()[0]
        raise ValueError(f"cannot compute in float64 on device {device!r}: {reason}") from None
