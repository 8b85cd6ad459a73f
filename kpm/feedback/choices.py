"""Picks and ranks: kinds of feedback that show several options at once."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from kpm._checks import count, fold, plain, short
from kpm.feedback.base import MAX_POINTS, Feedback
from kpm.feedback.fields import Field, Guess, Outcome
from kpm.space.parameters import Array
from kpm.space.space import Space

if TYPE_CHECKING:
    from torch import Tensor

    from kpm.feedback.builder import FunctionalBuilder
    from kpm.functionals import Functionals
    from kpm.models.likelihoods import Likelihood


QUESTION = "question"
"""The column of a table that says which rows are the options of one query."""


class Order(Field):
    """The best of a query's points by index or, if it `ranks`, a list of them; or else "tie".

    It reads the difference of every pair of its `options`: 1 if the first is the better, −1 if the
    second is, and 0 if the answer does not say.
    """

    has_units = False

    def __init__(self, options: int, ranks: bool) -> None:
        self.name, self.options, self.ranks = "rank" if ranks else "chosen", options, ranks
        self.columns = [self.name]

    def leaders(self, parsed: Any) -> list[int]:
        """The indices that a stored answer names, best first."""
        return [] if parsed == "tie" else parsed if self.ranks else [parsed]

    def parse(self, told: Any) -> Any:
        if isinstance(told := plain(told), str) and fold(told) == "tie":
            return "tie"
        if not self.ranks:
            return count("a pick that is no 'tie'", told, 0, self.options - 1)
        if not isinstance(told, list | tuple) or not told:
            raise ValueError(
                f"a rank is a list of indices, best first, or 'tie', not {short(told)}"
            )
        order = [count("an index of a rank", plain(each), 0, self.options - 1) for each in told]
        if len(set(order)) < len(order):
            raise ValueError(f"a rank names each option once at most, not {short(order)}")
        return order

    def readings(self, parsed: Any) -> Array:
        leaders, places = self.leaders(parsed), np.full(self.options, float(self.options))
        places[leaders] = np.arange(len(leaders))
        first, second = np.triu_indices(self.options, 1)
        return np.sign(places[second] - places[first])

    def _noise(self, std: Array) -> Array:
        return std.ravel().repeat(math.comb(self.options, 2))

    def _guess(self, parsed: Any, shown: Sequence[int] | None) -> Guess:
        return Guess.of(self.leaders(parsed), self.options, shown)

    def likelihood(self, beside_units: bool) -> Likelihood:
        from kpm.models.ordering import Ordering

        if self.options == 2:
            return Outcome().likelihood(beside_units)
        return Ordering(self.options, self.ranks, None if beside_units else 1.0)


class _Several(Feedback):
    _ranks: bool

    def __init__(
        self,
        k: int,
        *,
        name: str | None = None,
        cost: float = 1.0,
        invasive: bool = False,
        noise: Any = None,
    ) -> None:
        super().__init__(name=name, cost=cost, invasive=invasive, noise=noise)
        self.points = count("k, the number of options,", k, 2, MAX_POINTS)

    def fields(self, reals: list[str]) -> Sequence[Field]:
        return [Order(self.points, self._ranks)]

    def observe(self, f: FunctionalBuilder, x: Tensor) -> Functionals:
        first, second = (side.tolist() for side in np.triu_indices(self.points, 1))
        return f.differences(x, first, second)

    def _check(self, space: Space) -> None:
        if space.size < self.points:
            raise ValueError(
                f"{self.name} shows {self.points} options, but the space has only "
                f"{space.size:.0f} settings: lower k"
            )

    def _options(self) -> dict[str, Any]:
        return {**super()._options(), "k": self.points}

    def _is_unordered(self) -> bool:
        return True


class Pick(_Several):
    """The best of `query.points`, told by its index, or "tie" if none stands out.

    Args:
        k: How many options are shown, from 2 to 8.
        name: This and `cost`, `invasive` and `noise` are those of `Feedback`.

    Raises:
        ValueError: If `k` is out of range or, in `Study`, more than the space has settings.

    Examples:
        >>> study = kpm.Study({"x": (0, 1)}, kpm.Pick(4))
        >>> query = study.ask()
        >>> len(query.points), study.tell(query, 2).result
        (4, 2)
    """

    _ranks = False


class Rank(_Several):
    """The indices of `query.points`, best first, or "tie". The list may stop early.

    Args:
        k: How many options are shown, from 2 to 8.
        name: This and `cost`, `invasive` and `noise` are those of `Feedback`.

    Raises:
        ValueError: If `k` is out of range or, in `Study`, more than the space has settings.

    Examples:
        >>> study = kpm.Study({"x": (0, 1)}, kpm.Rank(4))
        >>> study.tell(study.ask(), [2, 0]).result
        [2, 0]
    """

    _ranks = True
