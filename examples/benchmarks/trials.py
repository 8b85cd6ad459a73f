"""A trial answers a method's queries and keeps the score.

A method is a function that takes a trial, spends its `budget` of queries, and returns the point
that it recommends. The clock stops while the trial answers, so only the method is timed.
"""

import time
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

import kpm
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

    @property
    def ms(self) -> float:
        """The mean CPU time of a round. The first is left out, since it may import a library."""
        return 1000 * float(np.mean(self.seconds[1:]))

    def spend(self, method: Callable[[Any], Answer]) -> Answer:
        """What the method recommends. It must spend the whole budget."""
        recommendation = method(self)
        if self.left:
            raise RuntimeError(f"The method left {self.left} queries unspent.")
        return recommendation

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

    problem: Function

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


def point(params: dict[str, float]) -> np.ndarray:
    return np.array(list(params.values()))


def named(x: np.ndarray) -> dict[str, float]:
    return {f"x{i}": float(coordinate) for i, coordinate in enumerate(x)}


def cube(dim: int) -> dict[str, tuple[float, float]]:
    return {f"x{i}": (0.0, 1.0) for i in range(dim)}


def loop(study: kpm.Study, rounds: int, answer: Callable[[Any], Any]) -> kpm.Study:
    for _ in range(rounds):
        query = study.ask()
        study.tell(query, answer(query))
    return study
