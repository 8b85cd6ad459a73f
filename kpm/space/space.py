"""The search space: named parameters, and their place on the unit cube."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import accumulate
from typing import Any

import numpy as np

from kpm._checks import known_names, mapping, plain, same_names, short
from kpm.space.axis import Axis
from kpm.space.clock import Clock, Time
from kpm.space.parameters import (
    DIGITS,
    MAX_COLUMNS,
    ROUNDING,
    Array,
    Context,
    Integer,
    Items,
    Parameter,
    Real,
    restore,
)

Params = dict[str, Any]
SpaceLike = Mapping[str, Any] | Items

FINE_DIGITS = 12
"""Unit points that agree to this many places are one point, whatever arithmetic led to them."""


class Space:
    """Parameters by name, in order. An item table alone is the parameter "item".

    Attributes:
        axes: Each parameter's map to the unit cube.
        contexts: The names that are observed, not chosen.
        clock: The one among them that is a `Clock`, or None.
        reals: The chosen real parameters, to which derivatives apply.
        columns: Each parameter's slice of the unit cube.
        decided: A mask of the columns that are chosen.
        fixed: Of those that equal bounds hold.
        continuous: Of those that can take any value.
        periodic: And of those whose two ends are one point.
    """

    def __init__(self, given: SpaceLike) -> None:
        given = {"item": given} if isinstance(given, Items) else given
        if not isinstance(given, Mapping):
            raise ValueError(f"a space is a dict of names and bounds, not {short(given)}")
        if len(given) > MAX_COLUMNS:
            raise ValueError(
                f"{len(given):,} parameters are more than the limit of {MAX_COLUMNS:,}"
            )
        self.parameters = {name: _parameter(name, spec) for name, spec in given.items()}
        self.axes = {name: Axis(parameter) for name, parameter in self.parameters.items()}
        self.contexts = [name for name, spec in given.items() if isinstance(spec, Context)]
        clocks = [name for name, p in self.parameters.items() if isinstance(p, Time)]
        self.clock = next(iter(clocks), None)
        if len(clocks) > 1:
            raise ValueError(f"a space has one Clock at most: make {clocks[1]!r} a Context")
        self.chosen = {n: p for n, p in self.parameters.items() if n not in self.contexts}
        if not self.chosen:
            raise ValueError("the space is empty: give at least one parameter to choose")
        self.reals = {
            n: p
            for n, p in self.chosen.items()
            if isinstance(p, Real) and not isinstance(p, Integer)
        }
        ends = list(accumulate(p._width for p in self.parameters.values()))
        self.columns = dict(zip(self.parameters, map(slice, [0, *ends], ends), strict=False))
        self.width = ends[-1]
        if self.width > MAX_COLUMNS:
            raise ValueError(
                f"parameters, options and features come to {self.width:,}, "
                f"more than the limit of {MAX_COLUMNS:,}"
            )
        self.continuous = np.zeros(self.width, dtype=bool)
        for name, real in self.reals.items():
            self.continuous[self.columns[name]] = real._size == math.inf
        self.periodic = np.zeros(self.width, dtype=bool)
        for name, p in self.parameters.items():
            self.periodic[self.columns[name]] = isinstance(p, Real) and p.periodic
        self.decided, self.fixed = np.zeros((2, self.width), dtype=bool)
        for name, p in self.chosen.items():
            self.decided[self.columns[name]] = True
            self.fixed[self.columns[name]] = isinstance(p, Real) and p.low == p.high
        if self.size == 1:
            raise ValueError("every parameter is fixed: at least one must have low below high")
        plain = {
            n: p for n, p in self.reals.items() if p._size == math.inf and not (p.log or p.periodic)
        }
        self._plain, self._at = list(plain), [self.columns[name].start for name in plain]
        self._low, self._high = np.reshape([(p.low, p.high) for p in plain.values()], (-1, 2)).T
        self._others = {name: p for name, p in self.parameters.items() if name not in plain}

    @property
    def size(self) -> float:
        """The number of settings that can be chosen."""
        return math.prod(float(p._size) for p in self.chosen.values())

    def check(self, params: Any, names: Sequence[str] | None = None) -> Params:
        """Values for all parameters, or for just these `names`, as they are stored."""
        expected = self.parameters if names is None else {n: self.parameters[n] for n in names}
        what = "context" if names is self.contexts else "parameter"
        params = mapping("a setting", params)
        same_names(what, params, expected)
        return {name: p._check(name, params[name]) for name, p in expected.items()}

    def setting(self, given: Any) -> Params:
        """A checked setting, for which the value of an only parameter may stand."""
        bare = len(self.parameters) == 1 and not hasattr(given, "keys")
        return self.check(dict.fromkeys(self.parameters, given) if bare else given)

    def contains(self, params: Params) -> bool:
        """Whether what is chosen in this setting lies within the bounds."""
        numeric = {name: p for name, p in self.chosen.items() if isinstance(p, Real)}
        return all(p.low <= params[name] <= p.high for name, p in numeric.items())

    def inside(self, unit_x: Array) -> np.ndarray:
        """`contains`, as a mask of unit points. A fixed parameter's column has only the value 0."""
        return np.all(((unit_x >= 0) & (unit_x <= ~self.fixed)) | ~self.decided, axis=1)

    def on_steps(self, unit_x: Array) -> np.ndarray:
        """A mask of the unit points with no stepped parameter between two of its values."""
        mask = np.ones(len(unit_x), dtype=bool)
        for name, p in self._others.items():
            if name in self.chosen and isinstance(p, Real) and p.step is not None:
                column = unit_x[:, self.columns[name]]
                mask &= np.abs(p._snap(column) - column)[:, 0] <= ROUNDING
        return mask

    def listing(self) -> Array:
        """Every unit point of a finite space. Contexts are left at 0."""
        sizes = [p._size for p in self.chosen.values()]
        steps = np.meshgrid(*((np.arange(size) + 0.5) / size for size in sizes))
        return self.draw(np.stack(steps, -1).reshape(-1, len(sizes)))

    # Plain reals are handled all together, since there may be thousands.

    def encode(self, points: Sequence[Params]) -> Array:
        unit_x = np.empty((len(points), self.width))
        x = np.array([[point[name] for name in self._plain] for point in points], dtype=float)
        unit_x[:, self._at] = (x.reshape(len(points), len(self._at)) - self._low) / (
            self._high - self._low
        )
        for name, p in self._others.items():
            unit_x[:, self.columns[name]] = p._encode([point[name] for point in points])
        return unit_x.round(FINE_DIGITS)

    def decode(self, unit_x: Array, context: Params) -> list[Params]:
        u, low, high = unit_x[:, self._at].clip(0, 1), self._low, self._high
        x = np.where(u == 1, high, low + u * (high - low)).clip(low, high)
        values = dict(zip(self._plain, x.T.tolist(), strict=True))
        for name, p in self._others.items():
            values[name] = p._decode(unit_x[:, self.columns[name]])
        values |= {name: [value] * len(unit_x) for name, value in context.items()}
        rows = zip(*(values[name] for name in self.parameters), strict=True)
        return [dict(zip(self.parameters, row, strict=True)) for row in rows]

    def draw(self, quantiles: Array) -> Array:
        """Unit points for `n x chosen parameters` quantiles. Contexts are left at 0."""
        unit_x, place = (
            np.zeros((len(quantiles), self.width)),
            {n: i for i, n in enumerate(self.chosen)},
        )
        unit_x[:, self._at] = quantiles[:, [place[name] for name in self._plain]].round(DIGITS)
        for name in self._others.keys() & place.keys():
            unit_x[:, self.columns[name]] = self._others[name]._draw(quantiles[:, place[name]])
        return unit_x

    def snap(self, unit_x: Array, context: Params, fine: bool = False) -> Array:
        """The nearest possible settings in this context, with plain reals rounded unless `fine`."""
        snapped = unit_x.clip(0, 1).round(FINE_DIGITS if fine else DIGITS)
        for name, p in self._others.items():
            at = self.columns[name]
            snapped[:, at] = (
                p._encode([context[name]]) if name in context else p._snap(unit_x[:, at])
            )
        return snapped.round(FINE_DIGITS)

    def moves(self, start: Array, ends: Array) -> Array:
        """The shortest from one unit point to others, which may cross the ends of a period."""
        moves = ends - start
        return moves - self.periodic * moves.round() if self.periodic.any() else moves

    def distances(self, a: Array, b: Array) -> Array:
        """`len(a) x len(b)`: the lengths of the shortest moves between two sets of unit points."""
        from scipy.spatial.distance import cdist

        squares = cdist(a * ~self.periodic, b * ~self.periodic, "sqeuclidean")
        for column in self.periodic.nonzero()[0]:
            apart = a[:, column, None] - b[:, column]
            squares += (apart - apart.round()) ** 2
        return np.sqrt(squares)

    def times(self, unit_x: Array) -> Array | None:
        """The clock's time at unit points, which may lie past its bounds, or None without one."""
        if not isinstance(time := self.parameters.get(self.clock or ""), Time):
            return None
        return time.low + unit_x[:, self.columns[self.clock or ""].start] * (time.high - time.low)

    def holding(self, points: Iterable[Params]) -> Space:
        """The space whose clock, if it has one, spans these settings."""
        if self.clock is None:
            return self
        time = Time.holding([point[self.clock] for point in points])
        if time == self.parameters[self.clock]:
            return self
        parameters = self.parameters | {self.clock: time}
        return Space({n: Context(p) if n in self.contexts else p for n, p in parameters.items()})

    def with_bounds(self, bounds: Mapping[str, tuple[float, float]]) -> Space:
        numeric = [n for n, p in self.parameters.items() if isinstance(p, Real) and n != self.clock]
        known_names("numeric parameter", bounds := mapping("bounds", bounds), numeric)
        description = self.describe()
        for entry in description:
            if (name := entry["name"]) in bounds:
                if not _is_pair(bounds[name]):
                    raise ValueError(f"give {name!r} as (low, high), not {short(bounds[name])}")
                if math.isfinite(span := self.axes[name].span):  # results keep their distances
                    entry["parameter"]["_former"] = span
                entry["parameter"].update(zip(("low", "high"), bounds[name], strict=True))
        new = Space.restore(description)
        for name in (name for name in bounds if self.periodic[self.columns[name]].any()):
            if not math.isclose(new.axes[name].span, period := self.axes[name].span):
                raise ValueError(
                    f"{name!r} is periodic, so its bounds must stay one period of {period:g} apart"
                )
        return new

    def with_parameter(self, name: str, spec: Any) -> Space:
        """With one more, which comes last."""
        entry = {"name": name, "context": isinstance(spec, Context)}
        described = _parameter(name, spec)._describe()
        if name in self.parameters:
            raise ValueError(f"there is a parameter {name!r} already")
        return Space.restore([*self.describe(), {**entry, "parameter": described}])

    def describe(self) -> list[dict[str, Any]]:
        return [
            {"name": name, "context": name in self.contexts, "parameter": p._describe()}
            for name, p in self.parameters.items()
        ]

    @classmethod
    def restore(cls, description: list[dict[str, Any]]) -> Space:
        given: dict[str, Any] = {}
        for entry in description:
            if entry["parameter"]["type"] == "Clock":
                given[entry["name"]] = Clock()
                continue
            with _named(entry["name"]):
                parameter = restore(entry["parameter"])
            given[entry["name"]] = Context(parameter) if entry["context"] else parameter
        return cls(given)


def _parameter(name: str, spec: Any) -> Parameter:
    if not isinstance(name, str) or not name.strip():
        raise ValueError(f"a parameter's name must be text, not {name!r}")
    spec = spec.parameter if isinstance(spec, Context) else spec
    if isinstance(spec, Parameter):
        return spec
    if not _is_pair(spec) or any(isinstance(end, str) for end in spec):
        raise ValueError(
            f"parameter {name!r} must be (low, high), Real, Integer, Choice or Items, "
            f"not {short(spec)}"
        )
    with _named(name):
        return Real(*spec)


def _is_pair(spec: Any) -> bool:
    return isinstance(plain(spec), tuple | list) and len(spec) == 2


@contextmanager
def _named(name: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"parameter {name!r}: {error}") from None
