"""What a kind of feedback declares. Nothing else in kpm knows one kind from another."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from kpm.study.checks import as_json, flag, number, short
from kpm.study.feedback.fields import Field, Numbers
from kpm.study.space.parameters import Array
from kpm.study.space.space import Space

if TYPE_CHECKING:
    from torch import Tensor

    from kpm.functionals import Functionals
    from kpm.study.feedback.builder import FunctionalBuilder


class Feedback(ABC):
    """A kind of measurement. Subclass it and define `observe` to add your own.

    Args:
        name: What queries call it. The default is the class's name in lower case.
        cost: Its duration, relative to the other kinds.
        invasive: Whether production stops for it, so that it earns the study's `downtime`.
        noise: The readings' standard deviation in your units: one number, or shaped like the
            result. It is learned if absent.

    Attributes:
        points: How many settings a query has: 1 (`params`) or 2 (`params` and `other`).
        allow_self: Whether the two may be the same.
    """

    points = 1
    allow_self = False

    def __init__(
        self,
        *,
        name: str | None = None,
        cost: float = 1.0,
        invasive: bool = False,
        noise: Any = None,
    ) -> None:
        self.name = type(self).__name__.lower() if name is None else name
        self.cost, self.invasive = number("cost", cost), flag("invasive", invasive)
        self.noise = as_json(noise)
        if not isinstance(self.name, str) or not self.name.strip():
            raise ValueError(f"a feedback's name must be text, not {name!r}")
        if self.cost <= 0:
            raise ValueError(f"cost must be positive, not {cost}")

    def fields(self, reals: list[str]) -> Sequence[Field]:
        """The parts of a result, given the real parameters' names. By default it is one number.

        Several fields are told as a tuple, and none as None.
        """
        return [Numbers()]

    @abstractmethod
    def observe(self, f: FunctionalBuilder, x: Tensor) -> Functionals | Sequence[Functionals]:
        """The functionals that each field reads, at `... x points x d` settings on the unit cube.

        `f.value(x)`, `f.gradient(x)` and `f.hessian(x)` are those of the objective, and
        `f.at(x, offsets)` those of f itself, all in your units.
        """

    def reward(self, f: FunctionalBuilder, x: Tensor) -> Functionals:
        """The one functional that a query earns: by default its points' average objective."""
        return f.value(x).mean()

    def _options(self) -> dict[str, Any]:
        """The arguments that rebuild it."""
        return {
            "name": self.name,
            "cost": self.cost,
            "invasive": self.invasive,
            "noise": self.noise,
        }

    def _check(self, space: Space) -> None:  # noqa: B027
        """Refuse a space that it cannot be used in."""

    def __repr__(self) -> str:
        return f"{type(self).__name__}(name={self.name!r})"


class NoReading(ValueError):
    """A result of the right shape, in which every entry is missing."""


class ResultSchema:
    """A kind of feedback in one space: the layout of its results.

    Attributes:
        fields: The parts of a result.
        noise: For each field, its readings' told standard deviations, or None.
    """

    def __init__(self, feedback: Feedback, space: Space) -> None:
        if feedback.points not in (1, 2):
            raise ValueError(f"{feedback.name} must take 1 or 2 points, not {feedback.points}")
        feedback._check(space)
        self.feedback, self.name = feedback, feedback.name
        self.fields = list(feedback.fields(list(space.reals)))
        told = feedback.noise
        parts = self.split(told) if isinstance(told, list | dict) else [told] * len(self.fields)
        self.noise = [self._noise(f, part) for f, part in zip(self.fields, parts, strict=True)]

    def split(self, result: Any) -> list[Any]:
        """One part for each field."""
        if len(self.fields) == 1:
            return [result]
        if not self.fields and result is not None:
            raise ValueError(f"{self.name} observes nothing: tell None, not {short(result)}")
        parts = [] if result is None else result
        if not isinstance(parts, list | tuple) or len(parts) != len(self.fields):
            names = ", ".join(field.name for field in self.fields)
            raise ValueError(f"{self.name} is told as ({names}), not {short(result)}")
        return list(parts)

    def join(self, parts: Sequence[Any]) -> Any:
        """The result with these parts."""
        return parts[0] if len(parts) == 1 else list(parts) or None

    def parse(self, result: Any) -> Any:
        """`result` as it is stored."""
        parsed = self.join(
            [f._parse(p) for f, p in zip(self.fields, self.split(result), strict=True)]
        )
        if self.fields and all(np.isnan(part).all() for part in self.readings(parsed)):
            raise NoReading(f"this {self.name} has no reading: record the query with fail()")
        return parsed

    def readings(self, parsed: Any) -> list[Array]:
        return [f._readings(part) for f, part in zip(self.fields, self.split(parsed), strict=True)]

    def _noise(self, field: Field, told: Any) -> Array | None:
        if told is None:
            return None
        try:
            std = field._parse(told) if isinstance(told, list | dict) else number("noise", told)
        except ValueError as error:
            raise ValueError(f"the noise of {self.name}: {error}") from None
        std = np.broadcast_to(np.array(std, dtype=float), field.shape)
        if not field._has_units or not (std >= 0).all():
            raise ValueError(f"noise {short(told)} is no standard deviation of {field.name}")
        return field._noise(std)
