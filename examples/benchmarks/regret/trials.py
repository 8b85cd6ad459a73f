"""One run of one method on one problem: it answers the queries and keeps the score.

A method is a function that takes a trial, spends its `budget` of queries, and returns the point
that it recommends. The clock stops while the trial answers, so only the method is timed.
"""

import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

if TYPE_CHECKING:
    from kpm.problems import Function

Answer = TypeVar("Answer")


class Trial:
    """The regret and the CPU time of each round."""

    def __init__(self, problem: Any, budget: int, seed: int) -> None:
        self.problem = problem
        self.budget = budget
        self.seed = seed
        self.rng = np.random.default_rng([seed, 0])  # for the method
        self._noise = np.random.default_rng([seed, 1])
        self.regret: list[float] = []
        self.seconds: list[float] = []
        self.restart_clock()

    def restart_clock(self) -> None:
        self._since = time.process_time()

    @property
    def left(self) -> int:
        """The number of queries not yet spent."""
        return self.budget - len(self.regret)

    def _round(self, regret: Callable[[], float], answer: Callable[[], Answer]) -> Answer:
        if not self.left:
            raise BudgetSpent
        self.seconds.append(time.process_time() - self._since)
        self.regret.append(float(regret()))
        result = answer()
        self.restart_clock()
        return result


class BudgetSpent(Exception):
    """A method asked one query too many."""


class FunctionTrial(Trial):
    """Duels, gradients and values of a test function on the unit cube."""

    problem: "Function"

    @property
    def dim(self) -> int:
        return self.problem.dim

    def duel(self, a: np.ndarray, b: np.ndarray) -> str:
        """The winner, "a" or "b". A duel costs the average regret of its two points."""
        u = self.problem
        return self._round(lambda: u.regret([a, b]).mean(), lambda: u.vote(a, b, self._noise))

    def gradient(self, x: np.ndarray) -> np.ndarray:
        return self._at(x, lambda: self.problem.noisy_gradient(x, self._noise))

    def value(self, x: np.ndarray) -> float:
        return self._at(x, lambda: self.problem.noisy_value(x, self._noise))

    def value_and_gradient(self, x: np.ndarray) -> tuple[float, np.ndarray]:
        u, noise = self.problem, self._noise
        return self._at(x, lambda: (u.noisy_value(x, noise), u.noisy_gradient(x, noise)))

    def exact_value_and_gradient(self, x: np.ndarray) -> tuple[float, np.ndarray]:
        return self._at(x, lambda: (float(self.problem.value(x)), self.problem.gradient(x)))

    def _at(self, x: np.ndarray, answer: Callable[[], Answer]) -> Answer:
        return self._round(lambda: self.problem.regret(x), answer)


class LaserTrial(Trial):
    """Measurements of a `kpm.problems.Laser`."""

    def measure(self, query: Any) -> Any:
        laser = self.problem
        return self._round(
            lambda: laser.best_power - laser.reward(query),
            lambda: laser.measure(query, self._noise),
        )
