"""The settings of the benchmark, and the trial that answers a method's queries in one of them."""

from dataclasses import dataclass

import numpy as np

from examples.benchmarks.bbob.landscape import BOUND, Landscape
from examples.benchmarks.regret.trials import Trial

GRADIENT_NOISE = 0.01  # on each partial, as a share of the box's median gradient norm
VALUE_NOISE_LENGTH = 1.0  # a value errs as much as a noisy partial does over this distance
VOTER_NOISE = 0.1


@dataclass(frozen=True)
class Setting:
    """What a query returns, and the method that the others are measured against."""

    feedback: str
    noisy: bool
    baseline: str

    def budget(self, dim: int) -> int:
        return (20 if self.feedback == "duel" else 10) * dim


SETTINGS = {
    "value-gradient": Setting("value-gradient", False, "lbfgsb"),
    "value-gradient-noisy": Setting("value-gradient", True, "adam"),
    "gradient": Setting("gradient", False, "lbfgsb"),
    "gradient-noisy": Setting("gradient", True, "adam"),
    "duel": Setting("duel", False, "es"),
    "duel-noisy": Setting("duel", True, "es"),
}


class BoxTrial(Trial):
    """Readings and duels on the box. A round's `regret` is the least gap among its points."""

    problem: Landscape

    def __init__(self, problem: Landscape, setting: Setting, seed: int) -> None:
        self.dim, self.setting = problem.dim, setting
        self.claims: dict[str, float | str | bool] = {}  # what a method says of its recommendation
        noisy_readings = setting.noisy and setting.feedback != "duel"
        self._spread = GRADIENT_NOISE * problem.median_gradient_norm if noisy_readings else 0.0
        super().__init__(problem, setting.budget(problem.dim), seed)

    def duel(self, a: np.ndarray, b: np.ndarray) -> str:
        """The winner, "a" or "b". The voter sees ratios of gaps, until they near its floor."""
        gap, floor = self.problem.gap, self.problem.voter_floor

        def vote() -> str:
            noise = VOTER_NOISE * self._noise.logistic() if self.setting.noisy else 0.0
            return "a" if np.log((gap(b) + floor) / (gap(a) + floor)) + noise > 0 else "b"

        return self._round(lambda: min(gap(a), gap(b)), vote)

    def value_and_gradient(self, x: np.ndarray) -> tuple[float, np.ndarray]:
        f, normal = self.problem, self._noise.normal
        spreads = VALUE_NOISE_LENGTH * self._spread, self._spread
        return self._round(
            lambda: f.gap(x),
            lambda: (float(normal(f.value(x), spreads[0])), normal(f.gradient(x), spreads[1])),
        )

    def gradient(self, x: np.ndarray) -> np.ndarray:
        return self.value_and_gradient(x)[1]


class CubeView:
    """A trial as the peers expect it: a function to maximise on the unit cube."""

    def __init__(self, trial: BoxTrial) -> None:
        self._trial = trial
        self.dim, self.seed, self.rng = trial.dim, trial.seed, trial.rng

    @property
    def left(self) -> int:
        return self._trial.left

    def duel(self, a: np.ndarray, b: np.ndarray) -> str:
        return self._trial.duel(to_box(a), to_box(b))

    def value(self, x: np.ndarray) -> float:
        return -self._trial.value_and_gradient(to_box(x))[0]

    def gradient(self, x: np.ndarray) -> np.ndarray:
        return -2 * BOUND * self._trial.gradient(to_box(x))


def to_box(x: np.ndarray) -> np.ndarray:
    return BOUND * (2 * x - 1)
