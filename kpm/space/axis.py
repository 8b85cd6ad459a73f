"""A parameter as other packages see it. The public classes keep their machinery private."""

from __future__ import annotations

from typing import Any

from kpm.space.parameters import Items, Parameter, Real


class Axis:
    """One parameter's side of the unit cube, for the packages that draw it or differentiate on it.

    Attributes:
        size: How many values it can take.
    """

    def __init__(self, parameter: Parameter) -> None:
        self.parameter, self.size = parameter, parameter._size
        self.encode, self.decode = parameter._encode, parameter._decode
        self.draw, self.describe = parameter._draw, parameter._describe
        self.check = parameter._check

    @property
    def span(self) -> float:
        """The distance between a number's bounds, or between their logarithms."""
        assert isinstance(self.parameter, Real)
        return self.parameter._span

    @property
    def features(self) -> dict[str, list[float]]:
        """The columns of a table of items, or none."""
        return self.parameter._features if isinstance(self.parameter, Items) else {}

    @property
    def pictures(self) -> dict[Any, str]:
        """Each item's file, if a table names them."""
        items = self.parameter
        if not isinstance(items, Items) or not items._pictures:
            return {}
        return dict(zip(items.options, items._pictures, strict=True))
