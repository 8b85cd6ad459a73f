"""kpm's rows of the benchmark, and the baselines that borrow kpm's model."""

from collections.abc import Callable
from typing import Any

import numpy as np
from botorch.acquisition.preference import AnalyticExpectedUtilityOfBestOption

import kpm
from examples.benchmarks.regret.peers import maximise
from examples.benchmarks.regret.trials import FunctionTrial, LaserTrial


def point(params: dict[str, float]) -> np.ndarray:
    return np.array(list(params.values()))


def named(x: np.ndarray) -> dict[str, float]:
    return {f"x{i}": float(coordinate) for i, coordinate in enumerate(x)}


def on_cube(trial: FunctionTrial, feedback: Any, **options: Any) -> "kpm.Study":
    space = {f"x{i}": (0.0, 1.0) for i in range(trial.dim)}
    return kpm.Study(space, feedback, seed=trial.seed, **options)


def loop(study: "kpm.Study", rounds: int, answer: Callable[[Any], Any]) -> "kpm.Study":
    for _ in range(rounds):
        query = study.ask()
        study.tell(query, answer(query))
    return study


def vote(trial: FunctionTrial, study: "kpm.Study", rounds: int) -> "kpm.Study":
    return loop(study, rounds, lambda query: trial.duel(point(query.params), point(query.other)))


def duels(trial: FunctionTrial, duel: dict | None = None, **options: Any) -> np.ndarray:
    """A study of duels. `duel` holds the options of `kpm.Duel`, and the rest go to `kpm.Study`."""
    study = on_cube(trial, kpm.Duel(**duel or {}), **options)
    return point(vote(trial, study, trial.budget).best().params)


def eubo(trial: FunctionTrial) -> np.ndarray:
    """kpm's start and kpm's model, with the queries chosen as the PairwiseGP peer chooses them."""
    study = vote(trial, on_cube(trial, kpm.Duel()), 1)
    while trial.left:
        a, b = maximise(AnalyticExpectedUtilityOfBestOption(study.model), trial.dim, q=2).numpy()
        study.add(named(a), trial.duel(a, b), other=named(b))
    return point(study.best().params)


def readings(trial: FunctionTrial, feedback: Any, read: Callable, **options: Any) -> np.ndarray:
    study = on_cube(trial, feedback, **options)
    return point(loop(study, trial.budget, lambda query: read(point(query.params))).best().params)


def gradients(trial: FunctionTrial, **options: Any) -> np.ndarray:
    return readings(trial, kpm.Gradient(), trial.gradient, **options)


def values_and_gradients(trial: FunctionTrial) -> np.ndarray:
    return readings(trial, kpm.Gradient(with_value=True), trial.value_and_gradient)


def values(trial: FunctionTrial) -> np.ndarray:
    return readings(trial, kpm.Value(), trial.value)


def laser(trial: LaserTrial, **options: Any) -> dict[str, float]:
    study = trial.problem.study(trial.seed, **options)
    return loop(study, trial.budget, trial.measure).best().params


def laser_ucb(trial: LaserTrial) -> dict[str, float]:
    """GP-UCB, which has no use for a screen that earns nothing."""
    power = kpm.Value(noise=trial.problem.power_noise)
    return laser(trial, feedback=power, policy=kpm.UCB(root_beta=2))


def screens_then_greedy(trial: LaserTrial, screens: int) -> dict[str, float]:
    """Screens at random settings, then always the best guess."""
    study, space = trial.problem.study(trial.seed), trial.problem.space
    for _ in range(screens):
        params = {name: trial.rng.uniform(*bounds) for name, bounds in space.items()}
        study.add(params, trial.measure(kpm.Query(0, "screen", params)), feedback="screen")
    best = study.best().params
    while trial.left:
        trial.measure(kpm.Query(0, "silent", best))
    return best
