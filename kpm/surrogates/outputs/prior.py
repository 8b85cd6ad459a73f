"""A study's `prior=` as a function that returns the outputs, such as a model of the machine."""

from __future__ import annotations

import logging
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from kpm._checks import known_names, plain, short
from kpm.feedback.builder import FunctionalBuilder
from kpm.feedback.outputs import Jacobian
from kpm.feedback.task import Task
from kpm.space.parameters import Array
from kpm.space.space import Params

STEP, KEPT = 1e-5, 4096
"""The step of a finite difference on the unit cube, which single precision can still resolve, and
how many calls are remembered."""


class OutputPrior:
    """What a `function` of a setting says of the m outputs of a `task`. NaN is where it fails.

    It returns a list or a dict of them, which may leave some out, or that and a Jacobian. A number
    is the objective instead, which says nothing of the outputs unless it is one of them.
    """

    def __init__(
        self, task: Task, function: Callable[[Params], Any], objective: Callable[[Tensor], Tensor]
    ) -> None:
        self._task, self._function, self._objective = task, function, objective
        self._call, self._slopes = lru_cache(KEPT)(self._called), lru_cache(KEPT)(self._sloped)
        self._warned = False

    def objective(self, params: Params) -> Any:
        """It as a prior of the objective. An output that it leaves out counts as 0."""
        if (found := self._outputs(returned := self._function(params))) is None:
            return returned
        values = np.array([0 if each is None else each for each in found[0]], float)
        return float(self._objective(torch.from_numpy(values)))

    def __call__(self, x: Tensor) -> Tensor:
        """`... x m` at `... x d` unit points. torch can differentiate it once."""
        points, shape = x.numpy(force=True).reshape(-1, x.shape[-1]), len(self._task.outputs)
        values = x.new_tensor(np.array([self._values(each) for each in points]))
        values = values.view(*x.shape[:-1], shape)
        if not (x.requires_grad and torch.is_grad_enabled()):
            return values
        slopes = x.new_tensor(self.slopes(points)).nan_to_num().view(*values.shape, -1)
        return values + (slopes @ (x - x.detach())[..., None])[..., 0]

    def slopes(self, x: Array) -> Array:
        """`n x m x d`, at `n x d` unit points."""
        slopes = [self._slopes(each.tobytes()) for each in x]
        return np.reshape(slopes, (len(x), len(self._task.outputs), x.shape[1]))

    def _values(self, point: Array) -> Array:
        """It is never called outside the box. There it goes on as it came, by reflection."""
        space = self._task.space
        point = np.where(space.periodic, point % 1, point)
        inside = np.where(space.continuous, point.clip(0, 1), point)
        values = self._call(inside.tobytes())[0]
        if (inside == point).all():
            return values
        return 2 * values - self._call((2 * inside - point).tobytes())[0]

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

    def _called(self, key: bytes) -> tuple[Array, Array | None]:
        """The values at the point with these bytes, and the slopes if they came too."""
        task, space, point = self._task, self._task.space, np.frombuffer(key)
        try:
            with torch.enable_grad():
                returned = self._function(space.decode(point[None], {})[0])
            if (found := self._outputs(returned)) is None:
                value = _listed(returned)[0] if _is_several(returned) else returned
                found = [value if name == task.composite else None for name in task.outputs], None
            values = np.array([np.nan if v is None else float(_listed(v)) for v in found[0]])
            values[~np.isfinite(values)] = np.nan
            return values, None if found[1] is None else self._on_cube(point, found[1])
        except Exception as error:  # a cheap model may fail anywhere, and in any way
            if not self._warned:
                logging.getLogger("kpm").warning("The prior failed at a setting: %r", error)
            self._warned = True
            return np.full(len(task.outputs), np.nan), None

    def _on_cube(self, point: Array, jacobian: Any) -> Array:
        space, names = self._task.space, self._task.outputs
        if isinstance(jacobian, Mapping):
            jacobian = {name: [None] * len(space.reals) for name in names} | dict(jacobian)
        told = Jacobian(names, list(space.reals)).parse(_listed(jacobian))
        axes, rates, _ = FunctionalBuilder(space, None).chain(
            torch.tensor(point), list(space.reals)
        )
        slopes = np.zeros((len(names), len(point)))
        slopes[:, axes] = np.array(told, float) / rates.where(rates != 0, np.nan).numpy()
        return slopes

    def _sloped(self, key: bytes) -> Array:
        (values, slopes), point = self._call(key), np.frombuffer(key)
        if slopes is None:
            slopes = np.outer(0 * values, 0 * point)
            for i in np.flatnonzero(self._task.space.continuous & np.isfinite(values).any()):
                step = np.eye(len(point))[i] * (STEP if point[i] < 0.5 else -STEP)
                slopes[:, i] = (self._called((point + step).tobytes())[0] - values) / step[i]
        return slopes


def _listed(told: Any) -> Any:
    """Arrays, tensors and tuples as lists, and a pandas Series as a dict."""
    told = told.to_dict() if hasattr(told, "to_dict") else plain(told)
    return list(told) if isinstance(told, tuple) else told


def _is_several(told: Any) -> bool:
    return isinstance(_listed(told), list | Mapping)
