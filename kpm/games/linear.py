"""Finite linear partial monitoring games."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from kpm.acquisition.mixture import Array
from kpm.games import checks
from kpm.games.structure.classification import Classification, classify
from kpm.games.structure.geometry import Hull
from kpm.games.structure.observability import unit_rows


class LinearGame:
    """Action z earns ⟨x_z, θ⟩, which it never sees, and reads A_z θ plus noise (appendix A.1).

    The prior is θ ~ N(0, I), so scale the features to make θ of about unit length.

    Args:
        rewards: `k x d`, the vectors x_z.
        operators: k arrays A_z of `m x d`. m may differ between actions, and may be 0.
        noise: The readings' standard deviation: one number, or for each action one number or m.
        names: What to call the actions in explanations.

    Raises:
        ValueError: If a shape is wrong, a number not finite, or the game too large.

    Examples:
        >>> kpm.games.LinearGame([[1, 0], [0, 1]], [[1, -1], []]).classify().regime
        'local'
    """

    def __init__(
        self,
        rewards: ArrayLike | Iterable[ArrayLike],
        operators: Iterable[ArrayLike],
        noise: float | Iterable[ArrayLike] = 1.0,
        names: Iterable[str] | None = None,
    ) -> None:
        self.rewards = checks.vectors(rewards, "rewards")
        k, self.dimension = self.rewards.shape
        self.operators = checks.matrices(checks.listed(operators, "operators", k), self.dimension)
        self.noise = checks.deviations(noise, [len(operator) for operator in self.operators])
        self.names = None if names is None else list(map(str, checks.listed(names, "names", k)))
        for array in (self.rewards, *self.operators):
            array.flags.writeable = False  # what is derived from them is cached

    def __len__(self) -> int:
        return len(self.rewards)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({len(self)} actions in {self.dimension} dimensions)"

    def classify(self) -> Classification:
        """Whether the game can be learned, how fast, and why (Theorem 11)."""
        return classify(self)

    def observe(self, action: int, theta: ArrayLike, rng: np.random.Generator) -> Any:
        """A simulated reading of `action` when the truth is `theta`."""
        std = self.noise[action]
        return self.operators[action] @ np.asarray(theta) + std * rng.standard_normal(len(std))

    def _truth(self, theta: ArrayLike) -> Array:
        theta = checks.numbers(theta, "theta")
        if theta.shape != (self.dimension,):
            raise ValueError(f"theta must be {self.dimension} numbers, not of shape {theta.shape}")
        return theta

    def _reading(self, action: int, result: Any) -> Array:
        """What the user told, as m numbers."""
        given = [] if result is None else result
        reading = checks.numbers(given, f"action {action}'s reading").ravel()
        if len(reading) != (height := len(self.noise[action])):
            raise ValueError(f"action {action} reads {height} number(s), not {len(reading)}")
        return reading

    def _standardise(self, rows: Array) -> tuple[Array, Array]:
        """Functionals of θ as constants plus functionals of a vector whose prior is N(0, I)."""
        return np.zeros(len(rows)), rows

    def _contenders(self) -> Array:
        """Distinct reward vectors, among them the best whatever θ is."""
        return np.unique(self.rewards, axis=0)

    def _points(self, rewards: Array) -> Array:
        """Points, the actions' first, whose hull has the actions' cells as its normal cones."""
        return rewards

    @cached_property
    def _hull(self) -> Hull:
        return Hull(self._points(self.rewards))

    @cached_property
    def _pareto(self) -> list[int]:
        return np.flatnonzero(np.isin(self._hull.label[: len(self)], self._hull.vertices)).tolist()

    @cached_property
    def _spans(self) -> list[Array]:
        return [unit_rows(operator) for operator in self.operators]

    @cached_property
    def _whitened(self) -> list[Array]:
        return [a / std[:, None] for a, std in zip(self.operators, self.noise, strict=True)]
