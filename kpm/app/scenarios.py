"""The simulated jobs of `kpm demo`, and what a person might do on each without kpm."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from kpm.acquisition import UCB
from kpm.problems import Laser
from kpm.study import Duel, Gradient, Query, Study
from kpm.study.internal import Array

STRIDE = 5
"""Each method is judged after every so many queries."""

WELLS = np.array([
    [-200, -1, 0, -10, 1, 0], [-100, -1, 0, -10, 0, 0.5],
    [-170, -6.5, 11, -6.5, -0.5, 1.5], [15, 0.7, 0.6, 0.7, -1, 1],
])  # fmt: skip
"""Müller and Brown's surface: A, a, b, c, x₀ and y₀ of each A exp(a Δx² + b Δx Δy + c Δy²)."""

LOWEST = np.array([-0.558224, 1.441726])
"""The deepest of its three minima."""


class Run(NamedTuple):
    """A finished study, the true optimum, and the losses of kpm and its rival at each stride."""

    study: Study
    optimum: Array
    ours: list[float]
    theirs: list[float]


class Scenario(NamedTuple):
    """A job. `play(seed, budget)` runs kpm and the `rival` on it, and judges both by the `loss`."""

    title: str
    story: str
    loss: str
    rival: str
    budget: int
    play: Callable[[int, int], Run]


def energy(point: Array) -> tuple[float, Array]:
    """The height of Müller and Brown's surface, and its gradient."""
    (height, a, b, c), (x, y) = WELLS.T[:4], (point - WELLS[:, 4:]).T
    terms = height * np.exp(a * x**2 + b * x * y + c * y**2)
    return terms.sum(), np.array([2 * a * x + b * y, b * x + 2 * c * y]) @ terms


def adam(slope: Callable[[Array], Array], x: Array, low: Array, high: Array) -> Iterator[Array]:
    """Its point after each gradient, with a step of a twentieth of each range."""
    first, second, step = np.zeros_like(x), np.zeros_like(x), 0
    while step := step + 1:
        gradient = slope(x)
        first, second = 0.9 * first + 0.1 * gradient, 0.999 * second + 0.001 * gradient**2
        move = first / (1 - 0.9**step) / np.sqrt(second / (1 - 0.999**step))
        yield (x := (x - 0.05 * (high - low) * move).clip(low, high))


def gradient(seed: int, budget: int) -> Run:
    space, rng = {"x": (-1.5, 1.1), "y": (-0.3, 2.0)}, _stream(seed)
    low, high = np.transpose([*space.values()])

    def slope(x: Array) -> Array:
        return rng.normal(energy(x)[1], 10)

    def loss(x: Array) -> float:
        return energy(x)[0] - energy(LOWEST)[0]

    study = Study(space, Gradient(), maximize=False, goal="best", seed=seed)
    ours = _answers(study, lambda query: slope(_points(query)[0]), budget)
    theirs = _strided(adam(slope, _points(study.observations[0])[0], low, high), budget)
    return Run(study, LOWEST, [*map(loss, ours)], [*map(loss, theirs)])


def duel(seed: int, budget: int) -> Run:
    space, rng = {"sugar": (0, 30), "heat": (80, 96)}, _stream(seed)
    low, high = np.transpose([*space.values()])
    taste = rng.uniform(low, high, 2)

    def distance(cup: Array) -> float:
        return 100 * float(np.linalg.norm((cup - taste) / (high - low)))

    def prefers(a: Array, b: Array) -> bool:
        return distance(a) - distance(b) < rng.normal(0, 5)

    def winner_stays() -> Iterator[Array]:
        champion = rng.uniform(low, high, 2)
        for challenger in rng.uniform(low, high, (budget, 2)):
            yield (champion := champion if prefers(champion, challenger) else challenger)

    study = Study(space, Duel(), goal="best", seed=seed)
    ours = _answers(study, lambda query: "a" if prefers(*_points(query)) else "b", budget)
    theirs = _strided(winner_stays(), budget)
    return Run(study, taste, [*map(distance, ours)], [*map(distance, theirs)])


def laser(seed: int, budget: int) -> Run:
    beam, rng = Laser.random(seed), _stream(seed)

    def lost(study: Study) -> list[float]:
        study.optimize(lambda query: beam.measure(query, rng), budget, progress=False)
        losses = [1 - beam.reward(query) / beam.best_power for query in study.observations]
        return _strided(iter(np.cumsum(losses)), budget)

    study = beam.study(seed)
    return Run(study, np.array(beam.centre), lost(study), lost(beam.study(seed, policy=UCB())))


SCENARIOS = {
    "gradient": Scenario(
        "Gradients only",
        "Noisy forces, and not one energy, must lead to the deepest of the Müller–Brown minima.",
        "energy above the deepest minimum", "Adam", 25, gradient,
    ),
    "duel": Scenario(
        "Duels",
        "A simulated taster, who errs on close calls, says which of two cups of tea is better.",
        "distance from the ideal cup, in % of the range", "winner stays", 25, duel,
    ),
    "laser": Scenario(
        "Invasive measurements",
        "A laser either runs and reads a noisy power, or stops so that a screen can show the beam.",
        "output lost, in rounds at full power", "GP-UCB", 20, laser,
    ),
}  # fmt: skip


def _answers(study: Study, measure: Callable[[Query], Any], budget: int) -> list[Array]:
    """The recommendation after each stride."""
    bests = (study.optimize(measure, STRIDE, progress=False) for _ in range(budget // STRIDE))
    return [np.array([*best.params.values()]) for best in bests]


def _strided(steps: Iterator[Any], budget: int) -> list[Any]:
    return list(islice(steps, STRIDE - 1, budget, STRIDE))


def _points(query: Query) -> Array:
    return np.array([[*point.values()] for point in query.points])


def _stream(seed: int) -> np.random.Generator:
    """Random numbers that are not those of a study with the same seed."""
    return np.random.default_rng([seed, 0xDE30])
