"""The fields of a result. Parsing, table columns, forms and the likelihood follow from them."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from kpm._checks import LARGEST, count, number, ordered, plain, same_names, short
from kpm.space.parameters import Array

if TYPE_CHECKING:
    from kpm.models.likelihoods import Likelihood

MAX_NUMBERS = 1_100_000
"""The most entries of a field: a camera of a megapixel, with room to spare."""

OUTCOMES = ("a", "tie", "b")

CARELESS_TIES = 0.1
"""The share of a random clicker's answers that are ties, whose button is the least inviting."""


class Guess(NamedTuple):
    """The probability of an answer from one who clicks at random, on the left, or on the right."""

    random: float = 1.0
    left: float = 1.0
    right: float = 1.0

    @classmethod
    def of(cls, leaders: Sequence[int], options: int, shown: Sequence[int] | None) -> Guess:
        """For an answer that puts these of the `options` first, in order. No leaders is a tie.

        Unless it is known how they were `shown`, the answer is as probable in all three ways.
        """
        if not leaders:
            random, left, right = CARELESS_TIES, 0.0, 0.0
        else:
            rest = 1 / math.perm(options - 1, len(leaders) - 1)
            random = (1 - CARELESS_TIES) * rest / options
            left, right = (rest * (leaders[0] == shown[side]) if shown else 0.0 for side in (0, -1))
        return cls(random, left, right) if shown else cls(random, random, random)


class Field(ABC):
    """One part of a result, which reads one operator: a `Numbers` or an `Outcome`.

    `Feedback.fields` returns a list of them. For a likelihood of your own, subclass one of those
    two and override `likelihood`. A result of another form needs `parse` and `readings` too.

    Attributes:
        name: What the part is called in messages and forms.
        shape: That of the value told; () for a single one.
        columns: Its entries' columns in a table, or None if they go in the `result` column.
        has_units: Whether its readings are in the objective's units. The likelihood then sees
            them as the model does: centred, scaled, and negated if the study minimises.
    """

    name: str
    shape: tuple[int, ...] = ()
    columns: list[str] | None = None
    has_units = True

    @abstractmethod
    def parse(self, told: Any) -> Any:
        """`told` as it is stored, in JSON's types. It raises `ValueError` if that is no result."""

    @abstractmethod
    def readings(self, parsed: Any) -> Array:
        """One number for each row of the operator, NaN where it is missing."""

    def _noise(self, std: Array) -> Array:
        """The readings' standard deviations, given the entries'."""
        return std.ravel()

    def _guess(self, parsed: Any, shown: Sequence[int] | None) -> Guess:
        """Only an answer that compares can be a guess."""
        return Guess()

    @abstractmethod
    def likelihood(self, beside_units: bool) -> Likelihood:
        """A new likelihood, for readings whose noise is not told.

        Args:
            beside_units: Whether some field of the study has units, which then set the scale of f.
        """


class Numbers(Field):
    """A number, an array of this `shape`, or one number for each of `labels`, as a list or a dict.

    None marks an entry that is missing. `columns` names the entries in tables; a single number
    goes under the field's name.

    Raises:
        ValueError: If it has too many numbers, or `columns` does not name each once.

    Examples:
        >>> kpm.Numbers("field", labels=["north", "south"]).shape
        (2,)
    """

    def __init__(
        self,
        name: str = "value",
        shape: int | Sequence[int] = (),
        *,
        labels: Sequence[str] | None = None,
        columns: Sequence[str] | None = None,
    ) -> None:
        self.name, self.labels = name, None if labels is None else ordered("labels", labels)
        sizes = np.atleast_1d(shape if self.labels is None else len(self.labels)).tolist()
        self.shape = tuple(count(f"a length of {name}", n, 1, MAX_NUMBERS) for n in sizes)
        if (size := math.prod(self.shape)) > MAX_NUMBERS:
            raise ValueError(f"{name} has shape {self.shape}: the limit is {MAX_NUMBERS:,} numbers")
        if columns is not None or not self.shape:
            self.columns = ordered("columns", name if columns is None else columns)
            if not len(self.columns) == len(set(self.columns)) == size:
                raise ValueError(f"{name} needs {size} different columns, not {short(columns)}")

    def parse(self, told: Any) -> Any:
        told = told.to_dict() if hasattr(told, "to_dict") and self._labelled(told) else told
        if isinstance(told, Mapping) and self.labels:
            same_names(f"{self.name} entry", told, self.labels)
            told = [told[label] for label in self.labels]
        whole = isinstance(told, np.ndarray) and told.shape == self.shape
        if whole and told.dtype.kind in "fiu" and np.abs(np.asarray(told, float)).max() < LARGEST:
            return told.astype(float).tolist()  # an image, without a call for each pixel
        return self._nested(told, self.shape, self.name)

    def _labelled(self, series: Any) -> bool:
        return any(label in series for label in self.labels or ())

    def _nested(self, told: Any, shape: tuple[int, ...], name: str) -> Any:
        told = plain(told)
        if not shape:
            if isinstance(told, float) and math.isnan(told):
                raise ValueError(
                    f"{name} is NaN: mark a missing entry with None, or the whole query with fail()"
                )
            return None if told is None else number(name, told)
        told = [told] if shape == (1,) and not isinstance(told, list | tuple) else told
        if not isinstance(told, list | tuple) or len(told) != shape[0]:
            raise ValueError(f"{name} must have length {shape[0]}, not {short(told)}")
        if len(shape) == 1 and _are_ordinary(told):
            return list(map(float, told))
        labels = self.labels or range(shape[0])
        return [
            self._nested(t, shape[1:], f"{name}[{i}]") for t, i in zip(told, labels, strict=True)
        ]

    def readings(self, parsed: Any) -> Array:
        return np.array(parsed, dtype=float).ravel()

    def likelihood(self, beside_units: bool) -> Likelihood:
        from kpm.models import Gaussian

        return Gaussian()


def _are_ordinary(row: Sequence[Any]) -> bool:
    """Whether all are finite numbers of Python's own, found without a call for each."""
    try:
        return {float, int}.issuperset(map(type, row)) and sum(map(abs, row)) < LARGEST
    except OverflowError:
        return False


class Symmetric(Numbers):
    """A symmetric matrix. It reads the upper triangle, averaged with the lower where both exist."""

    def readings(self, parsed: Any) -> Array:
        matrix, upper = np.array(parsed, dtype=float), np.triu_indices(self.shape[0])
        return (np.fmin(matrix, matrix.T) + np.fmax(matrix, matrix.T))[upper] / 2

    def _noise(self, std: Array) -> Array:
        return std[np.triu_indices(self.shape[0])]


class Binned(Numbers):
    """Pixels that are read as the means of their `bins`. A bin needs half of its pixels."""

    def __init__(self, name: str, shape: Sequence[int], bins: np.ndarray) -> None:
        super().__init__(name, shape)
        self.bins, self.sizes = bins, np.bincount(bins)

    def readings(self, parsed: Any) -> Array:
        pixels = super().readings(parsed)
        read = np.bincount(self.bins, ~np.isnan(pixels))
        total = np.bincount(self.bins, np.nan_to_num(pixels))
        return total / np.where(2 * read >= self.sizes, read, np.nan)

    def _noise(self, std: Array) -> Array:
        return np.sqrt(np.bincount(self.bins, std.ravel() ** 2)) / self.sizes


class Outcome(Field):
    """Whether a functional is positive ("a"), negative ("b") or too small to tell ("tie").

    A float from 0.0 to 1.0 is a judge's probability that it is positive.
    `likelihood` is "probit", or "least-squares" for the paper's readings of ±1 with unit noise.

    Raises:
        ValueError: If `likelihood` is neither.

    Examples:
        >>> kpm.Outcome("rising").columns
        ['rising']
    """

    has_units = False

    def __init__(self, name: str = "winner", likelihood: str = "probit") -> None:
        if likelihood not in ("probit", "least-squares"):
            raise ValueError(f"likelihood must be 'probit' or 'least-squares', not {likelihood!r}")
        self.name, self.columns, self._probit = name, [name], likelihood == "probit"

    def parse(self, told: Any) -> Any:
        if isinstance(told := plain(told), float) and 0 <= told <= 1:  # a whole 1 may be an index
            return {1.0: "a", 0.0: "b"}.get(told, told)
        if not isinstance(told, str) or told.strip().lower() not in OUTCOMES:
            raise ValueError(
                f"{self.name} must be 'a', 'b' or 'tie', or the probability of 'a' as a float "
                f"from 0.0 to 1.0, not {short(told)}"
            )
        return told.strip().lower()

    def readings(self, parsed: Any) -> Array:
        if isinstance(parsed, float):
            return np.array([parsed if self._probit else 2 * parsed - 1])
        return np.array([1.0 - OUTCOMES.index(parsed)])

    def _guess(self, parsed: Any, shown: Sequence[int] | None) -> Guess:
        if isinstance(parsed, float):  # the density of its log odds, if any is as likely
            return Guess(*[parsed * (1 - parsed)] * 3)
        leaders = {"a": [0], "b": [1]}.get(parsed, [])
        return Guess.of(leaders, 2, shown if shown and len(shown) == 2 else None)

    def likelihood(self, beside_units: bool) -> Likelihood:
        from kpm.models import Gaussian, Probit

        if not self._probit:
            return Gaussian(1.0)
        return Probit(None, None if beside_units else 1.0, None, lasting=None, sharpness=None)
