"""Many knobs, tuned by a simulated person who has one favourite setting.

A run has 60 duels or values, or 30 picks or rankings of four. The regret is 1 at the middle of the
box. The person feels each option's utility, which is minus five times its regret, with Gaussian
noise of 0.5. `shown` is the mean regret of all options shown.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import kpm
from examples.benchmarks.harness import Result, Suite
from examples.benchmarks.tables import by_problem
from examples.benchmarks.trials import Trial, cube, loop, point

SHAPES = {"quadratic": 10, "quadratic20": 20, "saturating": 10, "bent": 10, "sparse": 30}
"""The number of knobs of each. Only four of the sparse one's matter."""
SETTINGS = {"duels": (kpm.Duel(), 60), "picks": (kpm.Pick(4), 30), "ranks": (kpm.Rank(4), 30)}
SETTINGS |= {"values": (kpm.Value(), 60)}
KEENNESS, NOISE = 5.0, 0.5


class Taste:
    """A rotated quadratic with the curvatures 1, 1/2, 1/3, ..., which a `shape` may distort."""

    def __init__(self, shape: str, seed: int) -> None:
        self.shape, self.dim = shape, (d := SHAPES[shape])
        rng = np.random.default_rng([seed, d])
        self.favourite = rng.uniform(0.15, 0.85, d)
        self._axes = np.linalg.qr(rng.normal(size=(d, d)))[0].T / np.sqrt(np.arange(1, d + 1))
        if shape == "sparse":
            self._axes = np.eye(d)[:, rng.permutation(d)[:4]]
        self._axes /= np.linalg.norm((self.favourite - 0.5) @ self._axes)
        self._waves = rng.normal(0, 4 / np.sqrt(d), (d, d))

    def regret(self, x: np.ndarray) -> np.ndarray:
        """At `... x d` points. Bending leaves the middle's only near 1."""
        offset = x - self.favourite
        if self.shape == "bent":
            offset = offset + (1 - np.cos(offset @ self._waves)) / 4
        square = np.square(offset @ self._axes).sum(-1)
        return np.expm1(-square) / np.expm1(-1) if self.shape == "saturating" else square


class Sitting(Trial):
    """The questions of one kind that are put to a person."""

    def __init__(self, setting: str, shape: str, seed: int) -> None:
        self.kind, budget = SETTINGS[setting]
        super().__init__(Taste(shape, seed), budget, seed)

    def felt(self, x: np.ndarray) -> np.ndarray:
        """The noisy utilities of `n x d` options."""
        regret = self.problem.regret(x)
        return self._round(regret.mean, lambda: self._noise.normal(-KEENNESS * regret, NOISE))

    def answer(self, query: kpm.Query) -> Any:
        felt = self.felt(np.array([point(each) for each in query.points]))
        order = np.argsort(-felt).tolist()
        if query.feedback == "duel":
            return "ab"[order[0]]
        return {"pick": order[0], "rank": order, "value": felt[0]}[query.feedback]


def ours(trial: Sitting, **options: Any) -> np.ndarray:
    study = kpm.Study(cube(trial.problem.dim), trial.kind, seed=trial.seed, **options)
    return point(loop(study, trial.budget, trial.answer).best().params)


def mirrored_pairs(trial: Sitting) -> np.ndarray:
    """Show m + z and m − z, step toward the winner, and recommend the last quarter's mean."""
    path, d = [np.full(trial.problem.dim, 0.5)], trial.problem.dim
    for done in range(trial.budget):
        pair = trial.rng.normal(0, 0.2, d) * [[1], [-1]]
        winner = pair[trial.felt((path[-1] + pair).clip(0, 1)).argmax()]
        path.append((path[-1] + winner * 0.6 / np.sqrt(d * (1 + done / 10))).clip(0, 1))
    return np.mean(path[-trial.budget // 4 :], 0)


def cma_es(trial: Sitting) -> np.ndarray:
    """The `cmaes` package from the middle, with a generation for each ranking of four."""
    from cmaes import CMA

    d = trial.problem.dim
    search = CMA(np.full(d, 0.5), 0.15, np.tile([0.0, 1.0], (d, 1)), 100, trial.seed, 4)
    while trial.left:
        x = np.array([search.ask() for _ in range(4)])
        search.tell(list(zip(x, -trial.felt(x), strict=True)))
    return search.mean.clip(0, 1)


def play(method: Callable, problem: str, seed: int) -> Result:
    setting, shape = problem.split("/")
    trial = Sitting(setting, shape, seed)
    final = float(trial.problem.regret(trial.spend(method)))
    return {"final": final, "shown": float(np.mean(trial.regret)), "ms": trial.ms}


def suits(method: str, problem: str) -> bool:
    return problem.startswith({"mirrored-pairs": "duels", "cma-es": "ranks"}.get(method, ""))


METHODS = {
    "kpm": ours,
    "kpm-best": partial(ours, goal="best"),
    "mirrored-pairs": mirrored_pairs,
    "cma-es": cma_es,
}
PROBLEMS = [f"{setting}/{shape}" for setting in SETTINGS for shape in SHAPES]
SUITES = {
    "knobs": Suite(
        play, METHODS, PROBLEMS, range(20), partial(by_problem, measures=["final", "shown"]), suits
    )
}
