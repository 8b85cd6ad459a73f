"""Kinds of parameter, and how each maps to columns of the unit cube."""

from __future__ import annotations

import math
import warnings
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from kpm._checks import flag, number, plain, short
from kpm.space.features import doubts

if TYPE_CHECKING:
    import pandas as pd

Array = NDArray[np.float64]
MAX_OPTIONS, MAX_COLUMNS = 20_000, 2_000
"""The limits up to which a round has been tried, and still takes seconds."""

SLIP = 1e-9
"""The share of a step by which bounds in decimals may miss a whole number of steps."""

ABSURD = 1e6
"""A value this many spans from the bounds is in other units, or mistyped."""

DIGITS = 7
"""Queries are rounded to this many places of the unit cube, so that units do not change them."""

ROUNDING = 10.0**-DIGITS


class Parameter(ABC):
    """Values are in the user's units. Unit points are `n x width` arrays on the unit cube."""

    @property
    def _width(self) -> int:
        return 1

    @property
    @abstractmethod
    def _size(self) -> float:
        """The number of possible values."""

    @abstractmethod
    def _check(self, name: str, value: Any) -> Any:
        """`value` as it is stored. It may lie outside the bounds."""

    @abstractmethod
    def _encode(self, values: Sequence[Any]) -> Array: ...

    @abstractmethod
    def _decode(self, unit_x: Array) -> list[Any]:
        """The nearest possible values."""

    @abstractmethod
    def _draw(self, quantiles: Array) -> Array:
        """The unit points at these quantiles of an even spread over the possible values."""

    def _snap(self, unit_x: Array) -> Array:
        return self._encode(self._decode(unit_x))

    @abstractmethod
    def _describe(self) -> dict[str, Any]:
        """JSON from which `restore` rebuilds it."""


@dataclass(frozen=True)
class Real(Parameter):
    """A number between `low` and `high`. Equal bounds hold it fixed.

    Args:
        low: The least value.
        high: The greatest.
        log: Search it on a logarithmic scale.
        step: Ask only for multiples of this from `low`.
        periodic: The two ends are one point, as for an angle.

    Raises:
        ValueError: If the bounds are in the wrong order, or do not suit the options.

    Examples:
        >>> kpm.Real(0, 360, periodic=True).high
        360.0
    """

    low: float
    high: float
    log: bool = False
    step: float | None = None
    periodic: bool = False
    _former = math.inf  # for one that is fixed, its span while it was not

    def __post_init__(self) -> None:
        for name in ("low", "high") if self.step is None else ("low", "high", "step"):
            object.__setattr__(self, name, number(name, getattr(self, name)))
        for name in ("log", "periodic"):
            object.__setattr__(self, name, flag(name, getattr(self, name)))
        if self.low > self.high:
            raise ValueError(f"bounds ({self.low}, {self.high}) must have low below high")
        if self.log and self.low <= 0:
            raise ValueError(f"a log scale needs positive bounds, not ({self.low}, {self.high})")
        room = (self.high - self.low) * (1 + SLIP) or math.inf
        if self.step is not None and not 0 < self.step <= room:
            raise ValueError(f"step {self.step} must be positive and fit between the bounds")
        if self.periodic and (self.log or self.low == self.high):
            raise ValueError("a periodic parameter needs a period, on a scale that is not log")

    @property
    def _size(self) -> float:
        if self.step is None:
            return 1 if self.low == self.high else math.inf
        steps = (self.high - self.low) / self.step
        return math.ceil(steps - SLIP) if self.periodic else int(steps + SLIP) + 1

    @property
    def _span(self) -> float:
        """The distance between the bounds, or between their logarithms."""
        span = math.log(self.high / self.low) if self.log else self.high - self.low
        return span or self._former

    def _check(self, name: str, value: Any) -> Any:
        value = number(name, value)
        if self.log and value <= 0:
            raise ValueError(f"{name} is on a log scale and must be positive, not {value}")
        if not self.low <= value <= self.high and abs(self._encode([value])[0, 0]) > ABSURD:
            raise ValueError(f"{name} = {value} is absurdly far from ({self.low}, {self.high})")
        return value

    def _encode(self, values: Sequence[Any] | Array) -> Array:
        x = np.asarray(values, dtype=float)[:, None]
        u = (np.log(x / self.low) if self.log else x - self.low) / self._span
        return u % 1 if self.periodic else u

    def _numbers(self, unit_x: Array) -> Array:
        """`_decode`, as an array."""
        if self.low == self.high:
            return np.full(len(unit_x), float(self.low))
        u = unit_x[:, 0] % 1 if self.periodic else unit_x[:, 0].clip(0, 1)
        x = self.low * np.exp(u * self._span) if self.log else self.low + u * self._span
        x = np.where(u == 1, self.high, x)
        if self.step is not None:
            x = self.low + np.rint((x - self.low) / self.step).clip(0, self._size - 1) * self.step
            x = x.round(max(0, 9 - math.floor(math.log10(self.step))))
        return x.clip(self.low, self.high)

    def _decode(self, unit_x: Array) -> list[Any]:
        return self._numbers(unit_x).tolist()

    def _draw(self, quantiles: Array) -> Array:
        if self.step is None or (self.log and self._size > MAX_OPTIONS):
            return self._snap(quantiles[:, None])
        return self._encode(self.low + np.floor(quantiles * self._size) * self.step)

    def _snap(self, unit_x: Array) -> Array:
        if self._size < math.inf:
            return self._encode(self._numbers(unit_x))
        return (unit_x % 1 if self.periodic else unit_x.clip(0, 1)).round(DIGITS)

    def _describe(self) -> dict[str, Any]:
        return {"type": "Real", **{k: v for k, v in vars(self).items() if k != "periodic" or v}}


class Integer(Real):
    """A whole number from `low` to `high`, both included.

    Raises:
        ValueError: If a bound is not whole, or they are in the wrong order.

    Examples:
        >>> kpm.Integer(1, 4)
        Integer(1, 4)
    """

    def __init__(self, low: int, high: int) -> None:
        super().__init__(low, high, step=1)
        for name in ("low", "high"):
            object.__setattr__(self, name, _whole(name, getattr(self, name)))

    def _check(self, name: str, value: Any) -> Any:
        return _whole(name, super()._check(name, value))

    def _decode(self, unit_x: Array) -> list[Any]:
        return [round(value) for value in self._numbers(unit_x).tolist()]

    def _describe(self) -> dict[str, Any]:
        former = {"_former": self._former} if "_former" in vars(self) else {}
        return {"type": "Integer", "low": self.low, "high": self.high, **former}

    def __repr__(self) -> str:
        return f"Integer({self.low}, {self.high})"


class Choice(Parameter):
    """One of several unordered `options`: text, numbers or booleans.

    Raises:
        ValueError: If there are fewer than two or too many, or one is listed twice.

    Examples:
        >>> kpm.Choice(["red", "green"]).options
        ['red', 'green']
    """

    _most, _needs = MAX_COLUMNS, "a choice needs a list of 2 to {:,} options"

    def __init__(self, options: Sequence[Any]) -> None:
        options = plain(options)
        if not isinstance(options, list | tuple | range) or not 2 <= len(options) <= self._most:
            given = (
                f"{len(options):,}" if isinstance(options, list | tuple | range) else short(options)
            )
            raise ValueError(f"{self._needs.format(self._most)}, not {given}")
        self.options = [plain(option) for option in options]
        for option in self.options:
            if not isinstance(option, str | int | float):
                raise ValueError(f"option {short(option)} must be text, a number or a boolean")
            if isinstance(option, float):
                number("an option", option)
        spellings = [str(option).strip() for option in self.options]  # all that a table keeps
        for listed in (self.options, spellings):
            for option in (option for option, n in Counter(listed).items() if n > 1):
                raise ValueError(f"{option!r} is listed twice: each option needs its own name")
        self._position = {option: i for i, option in enumerate(self.options)}

    @cached_property
    def _unit_x(self) -> Array:
        return np.eye(len(self.options))

    @property
    def _width(self) -> int:
        return len(self.options)

    @property
    def _size(self) -> float:
        return len(self.options)

    def _check(self, name: str, value: Any) -> Any:
        if isinstance(value := plain(value), str | int | float) and value in self._position:
            return self.options[self._position[value]]
        some = ", ".join(map(repr, self.options[:8])) + ", ..." * (len(self.options) > 8)
        raise ValueError(f"{name} must be one of {some}, not {short(value)}")

    def _encode(self, values: Sequence[Any]) -> Array:
        return self._unit_x[[self._position[value] for value in values]]

    def _decode(self, unit_x: Array) -> list[Any]:
        return [self.options[i] for i in unit_x.argmax(1)]

    def _draw(self, quantiles: Array) -> Array:
        return self._unit_x[(quantiles * len(self.options)).astype(int)]

    def _describe(self) -> dict[str, Any]:
        return {"type": "Choice", "options": self.options}

    def __repr__(self) -> str:
        return f"Choice({self.options})"


class Items(Choice):
    """One of the things in `table`, a DataFrame of their features whose index names them.

    What is learned about one item carries over to those with similar features. Text columns are
    categories. `pictures` names a column that holds each item's image file instead of a feature.

    Raises:
        ValueError: If a feature is missing or is a time, or two items have one name.

    Examples:
        >>> import pandas as pd
        >>> kpm.Items(pd.DataFrame({"sugar": [0.1, 0.7]}, index=["mint", "toffee"]))
        Items(2 items, 1 features)
    """

    _most, _needs = MAX_OPTIONS, "a table needs 2 to {:,} items"

    def __init__(self, table: pd.DataFrame, pictures: str | None = None) -> None:
        import pandas as pd

        if not isinstance(table, pd.DataFrame):
            raise ValueError(f"Items takes a pandas DataFrame, not {type(table).__name__}")
        table = table.infer_objects()  # numbers in a column of objects are not categories
        for name in table.columns[table.columns.map(str).duplicated()]:
            raise ValueError(f"the table has two columns named {name!r}: rename one")
        if pictures is not None and pictures not in table:
            raise ValueError(f"the table has no column {pictures!r} of pictures")
        super().__init__(list(table.index))
        if len(table.columns) > MAX_COLUMNS:
            raise ValueError(f"the table has over {MAX_COLUMNS:,} columns: keep fewer features")
        for name in table.select_dtypes(["datetime", "datetimetz", "timedelta"]).columns:
            raise ValueError(f"column {name!r} holds times: convert it to numbers, or drop it")
        for row, column in np.argwhere((table.isna() | table.isin([np.inf, -np.inf])).to_numpy()):
            raise ValueError(
                f"item {table.index[row]!r} has no finite {table.columns[column]!r}: fill it in"
            )
        self._pictures = None if pictures is None else [str(path) for path in table[pictures]]
        table = table if pictures is None else table.drop(columns=pictures)
        if table.select_dtypes(exclude=["number", "bool"]).nunique().sum() > MAX_COLUMNS:
            raise ValueError(f"the table's text columns have over {MAX_COLUMNS:,} categories")
        for doubt in doubts(table):  # not refused: a stored study may have been made from it
            warnings.warn(doubt, stacklevel=2)
        table = pd.get_dummies(table, prefix_sep="=") if len(table.columns) else table
        self._features = {str(name): table[name].astype(float).tolist() for name in table}

    @cached_property
    def _unit_x(self) -> Array:
        x = np.array(list(self._features.values())).reshape(-1, len(self.options)).T
        x = x[:, np.ptp(x, axis=0) > 0]
        x = (x - x.min(0)) / np.ptp(x, axis=0)
        seen: Counter[bytes] = Counter()
        twin = []
        for row in x.round(9):
            twin.append(seen[row.tobytes()])
            seen[row.tobytes()] += 1
        if max(twin) > MAX_COLUMNS:
            raise ValueError(f"over {MAX_COLUMNS:,} items are alike: add features that differ")
        # Items with the same features may still be liked differently: add columns to differ in.
        return np.hstack([x, np.eye(max(twin) + 1)[twin]]) if max(twin) else x

    @cached_property
    def _tree(self) -> Any:
        from scipy.spatial import KDTree

        return KDTree(self._unit_x)

    @property
    def _width(self) -> int:
        return self._unit_x.shape[1]

    def _decode(self, unit_x: Array) -> list[Any]:
        return [self.options[i] for i in self._tree.query(unit_x)[1]]

    def _describe(self) -> dict[str, Any]:
        features = [[name, column] for name, column in self._features.items()]
        return {
            **super()._describe(),
            "type": "Items",
            "features": features,
            "pictures": self._pictures,
        }

    def __repr__(self) -> str:
        return f"Items({len(self.options)} items, {len(self._features)} features)"


@dataclass(frozen=True)
class Context:
    """Marks a parameter that is observed, not chosen, such as the time or the room's temperature.

    Args:
        parameter: `(low, high)`, whose bounds only set its scale, or any kind of parameter.

    Examples:
        >>> study = kpm.Study({"x": (0, 1), "hour": kpm.Context((0, 24))}, kpm.Value())
        >>> study.ask(context={"hour": 9}).params["hour"]
        9.0
    """

    parameter: Parameter | tuple[float, float]


def restore(description: dict[str, Any]) -> Parameter:
    """The parameter that `_describe` described."""
    arguments = {key: value for key, value in description.items() if key != "type"}
    if description["type"] != "Items":
        types: dict[str, Any] = {"Real": Real, "Integer": Integer, "Choice": Choice}
        former = arguments.pop("_former", None)
        parameter = types[description["type"]](**arguments)
        if former is not None and parameter.low == parameter.high:
            object.__setattr__(parameter, "_former", former)
        return parameter
    items = Items.__new__(Items)  # without pandas, which is slow to import
    Choice.__init__(items, arguments["options"])
    items._features, items._pictures = dict(arguments["features"]), arguments["pictures"]
    return items


def _whole(name: str, value: Any) -> int:
    if not number(name, value).is_integer() or abs(value) > 1e15:
        raise ValueError(f"{name} must be a whole number of at most 15 digits, not {value}")
    return int(value)
