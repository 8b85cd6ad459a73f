"""A study's `prior=` as a function that returns the outputs, such as a model of the machine."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from kpm._checks import known_names, plain, short
from kpm.feedback.outputs import Jacobian
from kpm.feedback.task import Task, value_and_gradient
from kpm.space.space import Params
from kpm.surrogates.simulation import Simulation


class OutputPrior(Simulation):
    """What a `function` of a setting says of the m outputs of a `task`. NaN is where it fails.

    It returns a list or a dict of them, which may leave some out, or that and a Jacobian. A number
    is the objective instead, which says nothing of the outputs unless it is one of them.
    """

    def __init__(
        self, task: Task, function: Callable[[Params], Any], objective: Callable[[Tensor], Tensor]
    ) -> None:
        self._task, self._function, self._objective = task, function, objective
        super().__init__(task.space, self._parsed, len(task.outputs))

    def objective(self, params: Params) -> Any:
        """It as a prior of the objective. An output that it leaves out counts as 0."""
        if (found := self._outputs(returned := self._function(params))) is None:
            return returned
        values = np.array([0 if each is None else each for each in found[0]], float)
        return float(self._objective(torch.from_numpy(values)))

    def _outputs(self, returned: Any) -> tuple[list[Any], Any] | None:
        """The outputs and any Jacobian, or None if this is the objective or that and a gradient."""
        names, parts = self._task.outputs, _listed(returned)
        if not isinstance(parts, list | Mapping):
            return None
        paired = isinstance(parts, list) and len(parts) == 2 and _is_several(parts[1])
        values, jacobian = (_listed(parts[0]), parts[1]) if paired else (parts, None)
        if isinstance(values, Mapping):
            known_names("output of the prior", list(values), names)
            return [values.get(name) for name in names], jacobian
        if isinstance(values, list) and len(values) != len(names):
            raise ValueError(f"the prior must return the outputs {names}, not {short(returned)}")
        return (values, jacobian) if isinstance(values, list) else None

    def _parsed(self, params: Params) -> tuple[Any, Any]:
        task, reals = self._task, list(self._task.space.reals)
        if (found := self._outputs(returned := self._function(params))) is None:
            value = value_and_gradient(returned)[0]
            found = [value if name == task.composite else None for name in task.outputs], None
        values, jacobian = found
        if isinstance(jacobian, Mapping):
            jacobian = {name: [None] * len(reals) for name in task.outputs} | dict(jacobian)
        try:
            slopes = np.array(Jacobian(task.outputs, reals).parse(_listed(jacobian)), float)
        except ValueError:  # there is none, or it lacks a parameter that was added later
            slopes = None
        return [np.nan if each is None else float(_listed(each)) for each in values], slopes


def _listed(told: Any) -> Any:
    """Arrays, tensors and tuples as lists, and a pandas Series as a dict."""
    told = told.to_dict() if hasattr(told, "to_dict") else plain(told)
    return list(told) if isinstance(told, tuple) else told


def _is_several(told: Any) -> bool:
    return isinstance(_listed(told), list | Mapping)
