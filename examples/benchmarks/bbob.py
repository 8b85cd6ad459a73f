"""BBOB's functions on [−5, 5]^d. kpm is tuned on the odd ones, and reported on the even ones.

A problem is named setting/function/dimension, and a seed is an instance. A run has 10d gradients
or 20d duels. No method is told the noise, but for kpm-told, which is told that there is none.
The three baselines start uniformly in the middle half of each axis.
"""

import contextlib
from collections.abc import Callable
from functools import cache, cached_property, partial
from itertools import product
from typing import Any

import ioh
import numpy as np
import pandas as pd
import scipy.optimize
import torch

import kpm
from examples.benchmarks import peers, tables
from examples.benchmarks.harness import Result, Suite
from examples.benchmarks.trials import BudgetSpent, Trial, loop, point

BOUND = 5.0
# f7 is a staircase. f16 and f23 are rough at the scale of a central difference.
WITHOUT_GRADIENT = (7, 16, 23)
STEP = 1e-5
FLOOR = -8.0
GAP_SAMPLES, GRADIENT_SAMPLES = 4096, 256
GRADIENT_NOISE = 0.01  # on each partial, as a share of the box's median gradient norm
VOTER_NOISE = 0.1
ADAM_STEPS = (0.1, 0.3, 1.0)
FAR_BEHIND = 3
BASELINES = {
    "value-gradient": "lbfgsb",
    "value-gradient-noisy": "adam",
    "gradient": "lbfgsb",
    "gradient-noisy": "adam",
    "duel": "es",
    "duel-noisy": "es",
}
"""Each setting, and the method that kpm is measured against there."""
PEERS = {"value-gradient": "qlognei", "gradient": "gpytorch-ucb", "duel": "pairwise-eubo"}


class Landscape:
    """One instance of one function. A gap is a value less the least value."""

    def __init__(self, function: int, dim: int, instance: int) -> None:
        self.dim = dim
        self._source = ioh.get_problem(function, instance, dim, ioh.ProblemClass.BBOB)
        self.argmin, self.minimum = np.array(self._source.optimum.x), self._source.optimum.y
        rng = np.random.default_rng([function, dim, instance])
        self._sample = rng.uniform(-BOUND, BOUND, (GAP_SAMPLES, dim))
        gaps = self._values(self._sample) - self.minimum
        self.median_gap = float(np.median(gaps))
        self.voter_floor = float(np.percentile(gaps, 1)) / 10

    @cached_property
    def median_gradient_norm(self) -> float:
        gradients = [self.gradient(x) for x in self._sample[:GRADIENT_SAMPLES]]
        return float(np.median(np.linalg.norm(gradients, axis=1)))

    def value(self, x: np.ndarray) -> float:
        if np.shape(x) != (self.dim,) or not np.all(np.abs(x) <= BOUND + 1e-9):
            raise ValueError(f"{x} is not a point of [−{BOUND}, {BOUND}]^{self.dim}.")
        return float(self._source(x))

    def gradient(self, x: np.ndarray) -> np.ndarray:
        steps = STEP * np.eye(self.dim)
        return (self._values(x + steps) - self._values(x - steps)) / (2 * STEP)

    def gap(self, x: np.ndarray) -> float:
        return max(self.value(x) - self.minimum, 0.0)

    def score(self, gap: float) -> float:
        """log10 of a gap over the box's median gap, and no less than the floor."""
        return float(np.log10(max(gap / self.median_gap, 10**FLOOR)))

    def _values(self, points: np.ndarray) -> np.ndarray:
        return np.array(self._source(points.tolist()))


landscape = cache(Landscape)


class BoxTrial(Trial):
    """Readings and duels on the box. A round's `regret` is the least gap among its points."""

    problem: Landscape

    def __init__(self, problem: Landscape, setting: str, seed: int) -> None:
        self.dim, self.feedback = problem.dim, setting.removesuffix("-noisy")
        self.noisy, duels = setting != self.feedback, self.feedback == "duel"
        self.claims: dict[str, float | str] = {}  # what a method says of its recommendation
        spread = self.noisy and not duels
        self._spread = GRADIENT_NOISE * problem.median_gradient_norm if spread else 0.0
        super().__init__(problem, (20 if duels else 10) * problem.dim, seed)

    def duel(self, a: np.ndarray, b: np.ndarray) -> str:
        """The winner, "a" or "b". The voter sees ratios of gaps, until they near its floor."""
        gap, floor = self.problem.gap, self.problem.voter_floor

        def vote() -> str:
            noise = VOTER_NOISE * self._noise.logistic() if self.noisy else 0.0
            return "a" if np.log((gap(b) + floor) / (gap(a) + floor)) + noise > 0 else "b"

        return self._round(lambda: min(gap(a), gap(b)), vote)

    def value_and_gradient(self, x: np.ndarray) -> tuple[float, np.ndarray]:
        """The value has as much noise as each partial derivative."""
        f, noisy = self.problem, partial(self._noise.normal, scale=self._spread)
        return self._round(lambda: f.gap(x), lambda: (noisy(f.value(x)), noisy(f.gradient(x))))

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


def study(trial: BoxTrial, **told: Any) -> np.ndarray:
    """kpm with its defaults. `told` holds the options of its gradients."""
    with_value = trial.feedback == "value-gradient"
    if trial.feedback == "duel":
        kind, read = kpm.Duel(), trial.duel
    else:
        kind = kpm.Gradient(with_value=with_value, **told)
        read = trial.value_and_gradient if with_value else trial.gradient
    space = {f"x{i}": (-BOUND, BOUND) for i in range(trial.dim)}
    search = kpm.Study(space, kind, goal="best", maximize=False, seed=trial.seed)
    best = loop(search, trial.budget, lambda query: read(*map(point, query.points))).best()
    trial.claims = {"mean": best.mean, "std": best.std, "regret": best.regret, "note": best.note}
    return point(best.params)


def peer(method: Callable, trial: BoxTrial) -> np.ndarray:
    torch.manual_seed(trial.seed)  # the seed of a trial is not that of its run
    return to_box(method(CubeView(trial)))


METHODS = {
    "kpm": [study],
    "kpm-told": [partial(study, noise=0)],
    "lbfgsb": [lbfgsb],
    "adam": [partial(adam, step=step) for step in ADAM_STEPS],
    "es": [evolution_strategy],
    "qlognei": [partial(peer, peers.qlognei)],
    "gpytorch-ucb": [partial(peer, peers.gpytorch_ucb)],
    "pairwise-eubo": [partial(peer, peers.pairwise_eubo)],
}
"""The variants of each method. The best of them counts in each run."""


def suits(method: str, problem: str) -> bool:
    baseline = BASELINES[setting := problem.partition("/")[0]]
    told = method == "kpm-told" and baseline == "lbfgsb"
    return told or method in ("kpm", baseline, PEERS[setting.removesuffix("-noisy")])


def play(variants: list[Callable], problem: str, instance: int) -> Result:
    setting, function, dim = problem.split("/")
    f = landscape(int(function[1:]), int(dim[1:]), instance)
    trials = [BoxTrial(f, setting, 100 * instance + int(function[1:])) for _ in variants]
    gaps = [f.gap(trial.spend(variant)) for trial, variant in zip(trials, variants, strict=True)]
    trial = trials[np.argmin(gaps)]
    scores = {"score": f.score(min(gaps)), "best tried": f.score(min(trial.regret))}
    return scores | {"ms": trial.ms, "claims": trial.claims | {"minimum": f.minimum}}


def report(runs: pd.DataFrame) -> str:
    """The mean scores, and kpm's less the baseline's with the dimensions counted alike."""
    means = tables.by_measure(runs, ["setting", "method"])
    names = runs.problem.str.extract(r"/f(?P<function>\d+)/d(?P<dim>\d+)").astype(int)
    scores = runs.join(names).set_index(["setting", "function", "dim", "seed"])
    setting, ours = scores.index.get_level_values("setting"), scores[scores.method == "kpm"].score
    lead = (ours - scores[scores.method == setting.map(BASELINES)].score).dropna()
    if lead.empty:
        return means
    cells = lead.groupby(["setting", "function", "dim"]).mean().unstack("setting")
    functions, dims = (cells.groupby(level).mean() for level in ("function", "dim"))
    rows = {f"f{f}": row.map("{:+z.1f}".format, "ignore") for f, row in functions.iterrows()}
    rows |= {f"d = {d}": row.map("{:+z.2f}".format, "ignore") for d, row in dims.iterrows()}
    rows["all"] = functions.apply(tables.mean_and_error)
    rows[f"functions over {FAR_BEHIND}× behind"] = (functions > np.log10(FAR_BEHIND)).sum()
    if len(over := (ours - scores[scores.method.isin(PEERS.values())].score).dropna()):
        rows["less the BoTorch peer's"] = over.groupby("setting").mean().map("{:+z.2f}".format)
    settings = [name for name in BASELINES if name in cells]
    lines = [
        [name, *row.dropna().astype(str).reindex(settings, fill_value="–")]
        for name, row in rows.items()
    ]
    return f"{means}\n\n{tables.markdown(['kpm less the baseline', *settings], lines)}"


def suite(functions: range) -> Suite:
    problems = [
        f"{setting}/f{function}/d{dim}"
        for dim, setting, function in product((2, 5, 10), BASELINES, functions)
        if setting.startswith("duel") or function not in WITHOUT_GRADIENT
    ]
    return Suite(play, METHODS, problems, range(1, 4), report, suits, ["kpm-told", *PEERS.values()])


SUITES = {"bbob": suite(range(2, 25, 2)), "bbob-odd": suite(range(1, 25, 2))}
