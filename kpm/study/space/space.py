"""The search space: named parameters, and their place on the unit cube."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import accumulate
from typing import Any

import numpy as np

from kpm.study.checks import known_names, mapping, plain, same_names, short
from kpm.study.space.axis import Axis
from kpm.study.space.parameters import (
    MAX_COLUMNS,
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


class Space:
    """Parameters by name, in order. An item table alone is the parameter "item".

    Attributes:
        axes: Each parameter's map to the unit cube.
        contexts: The names that are observed, not chosen.
        reals: The chosen real parameters, to which derivatives apply.
        columns: Each parameter's slice of the unit cube.
        continuous: A mask of the columns that can take any value.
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
            self.continuous[self.columns[name]] = real.step is None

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

    def contains(self, params: Params) -> bool:
        """Whether what is chosen in this setting lies within the bounds."""
        numeric = {name: p for name, p in self.chosen.items() if isinstance(p, Real)}
        return all(p.low <= params[name] <= p.high for name, p in numeric.items())

    def encode(self, points: Sequence[Params]) -> Array:
        unit_x = [
            p._encode([point[name] for point in points]) for name, p in self.parameters.items()
        ]
        return np.hstack(unit_x).round(12)

    def decode(self, unit_x: Array, context: Params) -> list[Params]:
        values = [
            [context[name]] * len(unit_x)
            if name in context
            else p._decode(unit_x[:, self.columns[name]])
            for name, p in self.parameters.items()
        ]
        return [dict(zip(self.parameters, row, strict=True)) for row in zip(*values, strict=True)]

    def draw(self, quantiles: Array) -> Array:
        """Unit points for `n x chosen parameters` quantiles. Contexts are left at 0."""
        unit_x = np.zeros((len(quantiles), self.width))
        for (name, p), column in zip(self.chosen.items(), quantiles.T, strict=True):
            unit_x[:, self.columns[name]] = p._draw(column)
        return unit_x

    def snap(self, unit_x: Array, context: Params, fine: bool = False) -> Array:
        """The nearest possible settings in this context, with reals rounded unless `fine`."""
        snapped = np.empty_like(unit_x)
        for name, p in self.parameters.items():
            at = self.columns[name]
            snapped[:, at] = (
                p._encode([context[name]]) if name in context else p._snap(unit_x[:, at])
            )
        return (np.where(self.continuous, unit_x.clip(0, 1), snapped) if fine else snapped).round(
            12
        )

    def with_bounds(self, bounds: Mapping[str, tuple[float, float]]) -> Space:
        numeric = [name for name, p in self.parameters.items() if isinstance(p, Real)]
        known_names("numeric parameter", bounds := mapping("bounds", bounds), numeric)
        description = self.describe()
        for entry in description:
            if (name := entry["name"]) in bounds:
                if not _is_pair(bounds[name]):
                    raise ValueError(f"give {name!r} as (low, high), not {short(bounds[name])}")
                entry["parameter"].update(zip(("low", "high"), bounds[name], strict=True))
        return Space.restore(description)

    def describe(self) -> list[dict[str, Any]]:
        return [
            {"name": name, "context": name in self.contexts, "parameter": p._describe()}
            for name, p in self.parameters.items()
        ]

    @classmethod
    def restore(cls, description: list[dict[str, Any]]) -> Space:
        given: dict[str, Any] = {}
        for entry in description:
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
