"""What anybody could write in ten lines. Each starts uniformly in the middle half of each axis."""

import contextlib

import numpy as np
import scipy.optimize

from examples.benchmarks.bbob.landscape import BOUND
from examples.benchmarks.bbob.trials import BoxTrial
from examples.benchmarks.regret.trials import BudgetSpent

ADAM_STEPS = (0.1, 0.3, 1.0)


def start(trial: BoxTrial) -> np.ndarray:
    return trial.rng.uniform(-BOUND / 2, BOUND / 2, trial.dim)


def lbfgsb(trial: BoxTrial) -> np.ndarray:
    """L-BFGS-B, restarted until the budget is spent. It reads values too, in every setting."""
    seen = []

    def loss(x: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = trial.value_and_gradient(x)
        seen.append((value, x.copy()))
        return value, gradient

    with contextlib.suppress(BudgetSpent):
        while True:
            box = [(-BOUND, BOUND)] * trial.dim
            scipy.optimize.minimize(loss, start(trial), jac=True, method="L-BFGS-B", bounds=box)
    return min(seen, key=lambda pair: pair[0])[1]


def adam(trial: BoxTrial, step: float) -> np.ndarray:
    """Projected Adam. It recommends the mean of its last five iterates."""
    path, mean, square = [start(trial)], np.zeros(trial.dim), np.zeros(trial.dim)
    for t in range(1, trial.budget + 1):
        gradient = trial.gradient(path[-1])
        mean, square = 0.9 * mean + 0.1 * gradient, 0.999 * square + 0.001 * gradient**2
        move = mean / (1 - 0.9**t) / (np.sqrt(square / (1 - 0.999**t)) + 1e-8)
        path.append((path[-1] - step * move).clip(-BOUND, BOUND))
    return np.mean(path[-5:], axis=0)


def evolution_strategy(trial: BoxTrial) -> np.ndarray:
    """The (1+1) strategy, whose step holds steady when one child in five wins."""
    parent, step = start(trial), 2.0
    while trial.left:
        child = trial.rng.normal(parent, step).clip(-BOUND, BOUND)
        if trial.duel(child, parent) == "a":
            parent, step = child, step * 1.4
        else:
            step *= 1.4**-0.25
    return parent
