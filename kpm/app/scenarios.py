"""The simulated problems of `kpm demo`, and what a person might do on each without kpm."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from kpm.acquisition import UCB
from kpm.problems import FUNCTIONS, Function, Laser
from kpm.study import Duel, Gradient, Query, Study
from kpm.study.internal import Array

SQUARE = {"x": (0, 1), "y": (0, 1)}


@dataclass(frozen=True)
class Scenario:
    """A fresh `study` with the means to run and judge it.

    Attributes:
        optima: `n x 2`, the true ones.
        measure: A query's noisy result.
        regret: What a query really lost.
        baseline: Runs the method called `rival`, and gives what each of its queries lost.
    """

    title: str
    story: str
    study: Study
    budget: int
    optima: Array
    measure: Callable[[Query], Any]
    regret: Callable[[Query], float]
    rival: str
    baseline: Callable[[], Iterable[float]]


def gradient(seed: int, budget: int = 30) -> Scenario:
    u, rng = FUNCTIONS["camel"], np.random.default_rng(seed)
    study = Study(SQUARE, Gradient(), seed=seed)

    def adam() -> Iterator[float]:
        x, first, second = _points(study.observations[0])[0], np.zeros(2), np.zeros(2)
        for step in range(1, budget + 1):
            yield float(u.regret(x))
            slope = u.noisy_gradient(x, rng)
            first, second = 0.9 * first + 0.1 * slope, 0.999 * second + 0.001 * slope**2
            move = first / (1 - 0.9**step) / np.sqrt(second / (1 - 0.999**step))
            x = (x + 0.05 * move).clip(0, 1)

    return Scenario(
        "Gradients only",
        f"{budget} noisy gradients of the six-hump camel, and not one value.",
        study, budget, _optima(u),
        lambda query: u.noisy_gradient(_points(query)[0], rng),
        lambda query: float(u.regret(_points(query)).mean()),
        "Adam with step 0.05", adam,
    )  # fmt: skip


def duel(seed: int, budget: int = 50) -> Scenario:
    u, rng = FUNCTIONS["branin"], np.random.default_rng(seed)

    def winner_stays() -> Iterator[float]:
        champion = rng.random(2)
        for challenger in rng.random((budget, 2)):
            yield float(u.regret([champion, challenger]).mean())
            champion = champion if u.vote(champion, challenger, rng) == "a" else challenger

    return Scenario(
        "Duels",
        f"A simulated voter, who sometimes errs, picks the better of two points {budget} times.",
        Study(SQUARE, Duel(), seed=seed), budget, _optima(u),
        lambda query: u.vote(_points(query)[0], _points(query)[1], rng),
        lambda query: float(u.regret(_points(query)).mean()),
        "winner against a random point", winner_stays,
    )  # fmt: skip


def laser(seed: int, budget: int = 100) -> Scenario:
    beam, rng = Laser.random(seed), np.random.default_rng(seed)

    def measure(query: Query) -> Any:
        return beam.measure(query, rng)

    def regret(query: Query) -> float:
        return beam.best_power - beam.reward(query)

    def ucb() -> Iterable[float]:
        rival = beam.study(seed, policy=UCB())
        rival.optimize(measure, budget, progress=False)
        return map(regret, rival.observations)

    return Scenario(
        "Invasive measurements",
        f"{budget} rounds at a laser: run it and read a noisy power, or stop it to use a screen.",
        beam.study(seed), budget, np.array([beam.centre]), measure, regret,
        "GP-UCB", ucb,
    )  # fmt: skip


SCENARIOS: dict[str, Callable[[int], Scenario]] = {f.__name__: f for f in (gradient, duel, laser)}


def _points(query: Query) -> Array:
    return np.array([[*point.values()] for point in query.points])


def _optima(u: Function) -> Array:
    low, high = u.source.get_buffer("bounds")
    return ((u.source.optimizers - low) / (high - low)).numpy()
