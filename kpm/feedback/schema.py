"""A kind of feedback in one space: how its results are told, stored and read."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from kpm._checks import as_json, count, number, plain, short, voter_name
from kpm.feedback.base import MAX_POINTS, Feedback
from kpm.feedback.choices import Order
from kpm.feedback.fields import Field, Guess
from kpm.space.parameters import Array
from kpm.space.space import Space

if TYPE_CHECKING:
    from kpm.models.likelihoods import Likelihood

SIDES = "abcdefgh"
"""What tables and the command line call the points of a query that has several."""


class NoReading(ValueError):
    """A result of the right shape, in which every entry is missing."""


class ResultSchema:
    """A kind of feedback in one space: the layout of its results.

    Attributes:
        points: How many settings a query has.
        sides: For each of them, the prefix of its columns in a table.
        fields: The parts of a result.
        order: The field, if a result is nothing but a pick or a rank.
        has_units: For each field, whether it is in the objective's units or only compares.
        noise: For each field, its readings' told standard deviations, or None.
        offsets: Where a screen reads f, or None.
        calibration: The doubt about those, or None.
        outputs: The names of the outputs that it reads, or none if it reads f.
    """

    def __init__(self, feedback: Feedback, space: Space) -> None:
        self.points = count(f"the points of {feedback.name}", feedback.points, 1, MAX_POINTS)
        feedback._check(space)
        self.feedback, self.name = feedback, feedback.name
        self.fields = list(feedback.fields(list(space.reals)))
        self.order = next((f for f in self.fields if isinstance(f, Order)), None)
        self.has_units = [field.has_units for field in self.fields]
        self.sides = [f"{side}_" for side in SIDES[: self.points]] if self.points > 1 else [""]
        self.noise = self._noises(feedback.noise)
        self.offsets, self.calibration = feedback._view()
        self.outputs, self.is_unordered = feedback._outputs(), feedback._is_unordered()

    def noise_of(self, told: Any) -> list[Array | None]:
        """For each field, the standard deviations of a result that was told with this noise."""
        if told is None:
            return self.noise
        if not any(self.has_units):
            raise ValueError(f"{self.name} reads no numbers, so it takes no noise={short(told)}")
        own = self._noises(told)
        return [kind if std is None else std for std, kind in zip(own, self.noise, strict=True)]

    def _noises(self, told: Any) -> list[Array | None]:
        parts = self.split(told) if isinstance(told, list | dict) else [told] * len(self.fields)
        return [self._noise(f, part) for f, part in zip(self.fields, parts, strict=True)]

    def options(self) -> dict[str, Any]:
        """The arguments that rebuild the kind."""
        return self.feedback._options()

    def with_offsets(self, change: Callable[[Array], Array]) -> Feedback:
        """The kind with this change to its offsets, if it has any."""
        return self.feedback._with_offsets(change)

    def heights(self) -> list[int]:
        """For each field, how many rows it reads."""
        return [len(field._noise(np.ones(field.shape))) for field in self.fields]

    def likelihoods(self, beside_units: bool) -> list[Likelihood]:
        """For each field, a new likelihood. `beside_units`: some field of the study has units."""
        return [field.likelihood(beside_units) for field in self.fields]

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
            [f.parse(p) for f, p in zip(self.fields, self.split(result), strict=True)]
        )
        if self.fields and all(np.isnan(part).all() for part in self.readings(parsed)):
            raise NoReading(f"this {self.name} has no reading: record the query with fail()")
        return parsed

    def outcome(
        self, result: Any, noise: Any, voter: Any = None, shown: Any = None
    ) -> dict[str, Any]:
        """The fields of an `Observation` that has this result, checked."""
        self.noise_of(noise := as_json(noise))
        more = {"noise": noise, "voter": voter_name(voter), "shown": self._shown(shown)}
        given = {name: value for name, value in more.items() if value is not None}
        return {"status": "done", "result": self.parse(result), **given}

    def _shown(self, told: Any) -> list[int] | None:
        if told is None:
            return None
        if isinstance(told := plain(told), list | tuple):
            shown = [count("an index of shown", plain(i), 0, self.points - 1) for i in told]
            if sorted(shown) == list(range(self.points)):
                return shown
        raise ValueError(
            f"shown must list each of {list(range(self.points))} once, as the points were shown "
            f"from left to right, not {short(told)}"
        )

    def guesses(self, parsed: Any, shown: Sequence[int] | None) -> list[Guess]:
        """For each field, how likely its answer is from one who does not look."""
        parts = self.split(parsed)
        return [f._guess(part, shown) for f, part in zip(self.fields, parts, strict=True)]

    def readings(self, parsed: Any) -> list[Array]:
        return [f.readings(part) for f, part in zip(self.fields, self.split(parsed), strict=True)]

    def _noise(self, field: Field, told: Any) -> Array | None:
        if told is None:
            return None
        try:
            std = field.parse(told) if isinstance(told, list | dict) else number("noise", told)
        except ValueError as error:
            raise ValueError(f"the noise of {self.name}: {error}") from None
        std = np.broadcast_to(np.array(std, dtype=float), field.shape)
        if not field.has_units or not (std >= 0).all():
            raise ValueError(f"noise {short(told)} is no standard deviation of {field.name}")
        return field._noise(std)
