"""What a kind of feedback declares. Nothing else in kpm knows one kind from another."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from kpm._checks import as_json, flag, number
from kpm.feedback.fields import Field, Numbers
from kpm.space.parameters import Array
from kpm.space.space import Space

if TYPE_CHECKING:
    from torch import Tensor

    from kpm.feedback.builder import FunctionalBuilder
    from kpm.functionals import Functionals

MAX_POINTS = 8
"""The most settings in one query: about as many as a person can compare at once."""


class Feedback(ABC):
    """A kind of measurement. Subclass it and define `observe` to add your own.

    Args:
        name: What queries call it. The default is the class's name in lower case.
        cost: Its duration, relative to the other kinds.
        invasive: Whether production stops for it, so that it earns the study's `downtime`.
        noise: The readings' standard deviation in your units: one number, or shaped like the
            result. It is learned if absent.

    Attributes:
        points: How many settings a query has, from 1 to 8.
        allow_self: Whether two of them may be the same.

    Raises:
        ValueError: If the name is not text, or the cost is not positive.

    Examples:
        >>> class Mean(kpm.Feedback):
        ...     def observe(self, f, x):
        ...         return f.at(x, [[-0.1], [0.1]]).mean()
        >>> Mean(cost=2)
        Mean(name='mean')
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

    def _view(self) -> tuple[Array | None, float | None]:
        """If it reads f at offsets from its setting: those, and the doubt about them if any."""
        return None, None

    def _is_unordered(self) -> bool:
        """Whether its points may be asked in any order."""
        return False

    def _outputs(self) -> list[str]:
        """The outputs that it reads, or none if it reads f."""
        return []

    def _check(self, space: Space) -> None:  # noqa: B027
        """Refuse a space that it cannot be used in."""

    def _with_offsets(self, change: Callable[[Any], Any]) -> Feedback:
        """The kind with this change to its offsets, if it has any."""
        return self

    def __repr__(self) -> str:
        return f"{type(self).__name__}(name={self.name!r})"
