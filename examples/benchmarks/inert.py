"""What a feature that ought to change nothing costs in final regret, alone and in pairs.

The features are a limit that never binds, a kind of feedback that is too dear to ask, a context
that never changes, and a second voter with the same taste as the first.
"""

from copy import deepcopy
from dataclasses import replace
from itertools import combinations, product

import numpy as np
import pandas as pd
from torch import Tensor

import kpm
from examples.benchmarks import tables
from examples.benchmarks.harness import Result, Suite
from examples.benchmarks.trials import FunctionTrial, cube
from kpm.problems import FUNCTIONS, MORE_FUNCTIONS, Function

FEATURES = ("limit", "kind", "context", "voter")
BUDGETS = {"exact-gradients": 20, "noisy-gradients": 20, "values": 20, "duels": 30}
FLOOR = 1e-8
"""A smaller regret counts as this, in standard deviations of the function."""


class Sweep(kpm.Feedback):
    """The integral of f along the first axis, over half of the cube's width."""

    nodes, weights = np.polynomial.legendre.leggauss(5)

    def __init__(self, dim: int) -> None:
        super().__init__(cost=1e9)
        self.offsets = np.outer(self.nodes / 4, np.eye(dim)[0])

    def observe(self, f: kpm.FunctionalBuilder, x: Tensor) -> "kpm.functionals.Functionals":
        return f.at(x, self.offsets).sum(x.new_tensor(self.weights))

    def read(self, u: Function, x: np.ndarray) -> float:
        """A sweep may leave the cube, so it reads u on a box that is three times as wide."""
        bounds = (source := deepcopy(u.source)).get_buffer("bounds")
        bounds += bounds - bounds.flip(0)
        return self.weights @ replace(u, source=source).value((x + self.offsets + 1) / 3)


def play(features: tuple[str, ...], problem: str, seed: int) -> Result:
    setting, name = problem.split("/")
    u = (FUNCTIONS | MORE_FUNCTIONS)[name]
    trial, space = FunctionTrial(u, BUDGETS[setting], seed), cube(u.dim)
    kind, read = {
        "exact-gradients": (kpm.Gradient(), lambda x: trial.exact_value_and_gradient(x)[1]),
        "noisy-gradients": (kpm.Gradient(), trial.gradient),
        "values": (kpm.Value(), trial.value),
        "duels": (kpm.Duel(), trial.duel),
    }[setting]
    sweep, context = Sweep(u.dim), {"hour": 12.0} if "context" in features else {}
    study = kpm.Study(
        space | dict.fromkeys(context, kpm.Context((0, 24))),
        [kind, sweep] if "kind" in features else kind,
        constraints=[kpm.Limit("load", high=10)] if "limit" in features else [],
        goal="best",
        seed=seed,
    )
    for turn in range(trial.budget):
        voter = f"voter {turn % 2}" if "voter" in features else None
        query = study.ask(context=context, voter=voter)
        x = np.array([[params[axis] for axis in space] for params in query.points])
        loads = {"load": x.mean(1).squeeze().tolist()} if "limit" in features else None
        result = sweep.read(u, *x) if query.feedback == "sweep" else read(*x)
        study.tell(query, result, readings=loads)
    best = study.best(context=context).params
    final = max(float(u.regret([best[axis] for axis in space])), FLOOR)
    return {"log10 final": np.log10(final), "sweeps": trial.left}


def report(runs: pd.DataFrame) -> str:
    """The geometric mean of final regret over that of plain kpm, times or over a standard error."""
    logs = runs.pivot(index=["setting", "problem", "seed"], columns="method", values="log10 final")
    if "kpm" not in logs:
        return tables.by_measure(runs, ["setting", "method"])
    settings = list(runs.setting.unique())

    def ratio(change: pd.Series) -> str:
        error = f" ×/ {10 ** change.sem():.2f}" if change.count() > 1 else ""
        return tables.number(10 ** change.mean()) + error

    rows = [["kpm's regret", *(f"{10 ** logs.kpm[s].mean():.1e}" for s in settings), ""]]
    for method in runs.method[runs.method != "kpm"].unique():
        change = logs[method] - logs.kpm
        rows.append([method, *(ratio(change[s]) for s in settings), ratio(change)])
    table = tables.markdown(["ratio to kpm", *settings, "all"], rows)
    return f"{table}\n\nQueries that were sweeps, despite their cost: {runs.sweeps.sum()}"


def suits(method: str, problem: str) -> bool:
    return "voter" not in method or problem.startswith("duels")


METHODS = {"+".join(some) or "kpm": some for n in range(3) for some in combinations(FEATURES, n)}
PROBLEMS = [*map("/".join, product(BUDGETS, ["branin", "camel", "rosenbrock3"]))]
SUITES = {"inert": Suite(play, METHODS, PROBLEMS, range(100, 103), report, suits)}
