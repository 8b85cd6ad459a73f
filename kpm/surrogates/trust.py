"""Where a local model is trusted."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kpm.space.parameters import Array
from kpm.space.space import Space

FIRST_RADIUS = 0.1
"""The radius about a lone result, on the unit cube."""


@dataclass(frozen=True, eq=False)
class TrustRegion:
    """A ball about the incumbent, in which a move m has the length ‖m @ metric‖.

    Attributes:
        centre: `d`, the incumbent's unit point.
        metric: `d x d` of determinant 1, or None for the identity.
        span: The typical distance of the local data from the centre. It is the unit of length.
        radius: The longest step. It is at most the span.
        exact: Whether numbers are taken to be free of noise.
        side: The longest step along one axis.
    """

    space: Space
    centre: Array
    metric: Array | None = None
    span: float = 1.0
    radius: float = FIRST_RADIUS
    exact: bool = False
    side: float = np.inf

    @cached_property
    def stretch(self) -> float:
        """The most by which the metric lengthens a move."""
        return 1.0 if self.metric is None else float(np.linalg.norm(self.metric, 2))

    def distance(self, x: Array, contexts: bool = True) -> Array:
        """From the centre to `... x d` unit points. It is infinite across a discrete step."""
        space = self.space
        moves = space.moves(self.centre, x) * (space.decided | contexts)
        lengths = np.linalg.norm(moves if self.metric is None else moves @ self.metric, axis=-1)
        return np.where(moves[..., space.decided & ~space.continuous].any(-1), np.inf, lengths)
