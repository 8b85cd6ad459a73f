"""What a study has read of its outputs, and what that says of the objective."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from kpm.feedback.builder import FunctionalBuilder
from kpm.feedback.records import Observation
from kpm.feedback.task import Task
from kpm.space.parameters import Array
from kpm.surrogates.outputs.prior import OutputPrior


class Readings(NamedTuple):
    """n results that read some of m outputs. NaN marks a missing entry, or a noise not told.

    Attributes:
        results: `n`, their positions among the study's.
        x: `n x d`, their unit points.
        numbers: `n x m x (1 + r)`: each value, then its slopes along the unit cube's r real axes.
            Without any Jacobian in the study, r is 0.
        noise: The standard deviations of `numbers`.
    """

    results: np.ndarray
    x: Array
    numbers: Array
    noise: Array

    def only(self, kept: np.ndarray) -> Readings:
        return Readings(*(part[kept] for part in self))


class Outcomes:
    """The outputs of a `task`, and its objective as a function of them.

    Attributes:
        names: Those of the m outputs.
        axes: The unit cube's columns along which a Jacobian differentiates.
        prior: What the task's prior says of them, if it is a function.
    """

    def __init__(self, task: Task) -> None:
        self.task, self.names, space = task, task.outputs, task.space
        sloped = any(kind.outputs and len(kind.fields) > 1 for kind in task.kinds.values())
        self.axes = [space.columns[name].start for name in space.reals] if sloped else []
        self.prior = task.simulation and OutputPrior(task, task.simulation, self.objective)
        try:
            tried = self.objective(torch.rand(2, 3, len(self.names), generator=torch.Generator()))
        except (KeyError, TypeError, RuntimeError, ValueError) as error:
            raise ValueError(
                f"objective must take a dict of tensors with the keys {self.names}: {error!r}"
            ) from error
        if not isinstance(tried, Tensor) or tried.shape != (2, 3):
            raise ValueError("objective must return a tensor of the same shape as each output's")

    def objective(self, y: Tensor) -> Tensor:
        """Of `... x m` outputs."""
        composite, outputs = self.task.composite, dict(zip(self.names, y.unbind(-1), strict=True))
        assert composite is not None
        return outputs[composite] if isinstance(composite, str) else composite(outputs)

    def with_slopes(self, y: Tensor) -> tuple[Tensor, Tensor]:
        """The objective, and its gradient in the outputs, which is 0 where it has none."""
        with torch.enable_grad():
            values = self.objective(y := y.detach().requires_grad_())
            slopes = torch.autograd.grad(values.sum(), y)[0] if values.requires_grad else 0 * y
        slopes = slopes.detach().nan_to_num(0, 0, 0)
        return values.detach(), slopes * (slopes.abs() > 1e-50)  # subnormal products are slow

    def read(self, done: Sequence[Observation]) -> Readings:
        kinds = self.task.kinds
        results = np.flatnonzero([bool(kinds[record.feedback].outputs) for record in done])
        numbers, noise = np.full((2, len(results), len(self.names), 1 + len(self.axes)), np.nan)
        for i, record in enumerate(done[result] for result in results.tolist()):
            kind = kinds[record.feedback]
            at = [self.names.index(name) for name in kind.outputs]
            told: Any = kind.readings(record.result), kind.noise_of(record.noise)
            for table, fields in zip((numbers, noise), told, strict=True):
                for part, columns in zip(fields, (slice(1), slice(1, None)), strict=False):
                    table[i, at, columns] = np.nan if part is None else part.reshape(len(at), -1)
        x = self.task.space.encode([done[result].params for result in results.tolist()])
        rates = self._rates(x)[:, None]
        return Readings(results, x, numbers / rates, noise / rates)

    def _rates(self, x: Array) -> Array:
        """`n x (1 + r)`: the factors from the unit cube's values and slopes to the user's."""
        if not self.axes:
            return np.ones((len(x), 1))
        builder = FunctionalBuilder(self.task.space, None)
        rates = builder.chain(torch.from_numpy(x), list(self.task.space.reals))[1].numpy()
        return np.c_[np.ones(len(x)), np.where(rates == 0, np.nan, rates)]

    def as_objective(self, done: Sequence[Observation], read: Readings) -> list[Observation]:
        """The records as readings of the objective itself, and of its gradient."""
        values, slopes = (
            each.numpy() for each in self.with_slopes(torch.from_numpy(read.numbers[..., 0]))
        )
        slopes, rates = slopes[..., None], self._rates(read.x)
        numbers = np.where(slopes == 0, 0, slopes * read.numbers).sum(1) * rates
        noise = np.linalg.norm(np.where(slopes == 0, 0, slopes * read.noise), axis=1) * rates
        numbers[:, 0], records = values, list(done)
        numbers[~np.isfinite(values)], noise[~slopes.any((1, 2))] = np.nan, np.nan
        for result, own, stds in zip(read.results, numbers, noise, strict=True):
            told = [float(each) if np.isfinite(each) else None for each in own]
            record, std = records[result], np.nan_to_num(stds).tolist()
            if len(self.task.kinds[record.feedback].fields) > 1:
                known = None if np.isnan(stds[0]) else [std[0], std[1:]]
                records[result] = replace(record, result=[told[0], told[1:]], noise=known)
            else:
                known = None if np.isnan(stds[0]) else std[0]
                records[result] = replace(record, result=told[0], noise=known)
        return records
