"""What asking in batches of 4 costs: the final regret, against asking one query at a time."""

from itertools import product

import numpy as np
import pandas as pd

import kpm
from examples.benchmarks import tables
from examples.benchmarks.harness import Result, Suite
from examples.benchmarks.trials import cube, point
from kpm.problems import FUNCTIONS

KINDS = {"duel": kpm.Duel, "gradient": kpm.Gradient, "value": kpm.Value}
FLOOR = 1e-5
"""Smaller regrets count as this, so that one lucky run cannot carry a geometric mean."""


def play(size: int, problem: str, seed: int) -> Result:
    """The regret after the last whole batch within the budget, and within 1.5 times the budget."""
    kind, name = problem.split("/")
    u, rng, found = FUNCTIONS[name], np.random.default_rng([seed, 1]), {}
    study = kpm.Study(cube(u.dim), KINDS[kind](), seed=seed)
    measure = {"duel": u.vote, "gradient": u.noisy_gradient, "value": u.noisy_value}[kind]
    budget = u.duels if kind == "duel" else u.gradients
    stops = {"log10 final": budget} | ({"log10 later": int(1.5 * budget)} if size > 1 else {})
    for label, stop in stops.items():
        while len(study.observations) + size <= stop:
            for query in study.ask(size):
                study.tell(query, measure(*map(point, query.points), rng))
        found[label] = np.log10(max(float(u.regret(point(study.best().params))), FLOOR))
    return found


def report(runs: pd.DataFrame) -> str:
    """The geometric means, and the ratio of the third to the first."""
    logs = runs.pivot(index=["setting", "problem", "seed"], columns="method")
    columns = [("log10 final", "single"), ("log10 final", "batches"), ("log10 later", "batches")]
    rows = []
    for kind, own in logs.reindex(columns=columns).groupby("setting"):
        change = own[columns[2]] - own[columns[0]]
        ratio = 10 ** (change.mean() + 1.96 * np.array([0, -change.sem(), change.sem()]))
        interval = "{} ({} to {})".format(*map(tables.number, ratio))
        rows.append([kind, *map(tables.number, 10 ** own.mean()), interval])
    header = ["feedback", "one at a time", "batches", "batches, 1.5 × the queries", "ratio (95%)"]
    return tables.markdown(header, rows)


PROBLEMS = [*map("/".join, product(KINDS, FUNCTIONS))]
SUITES = {"batches": Suite(play, {"single": 1, "batches": 4}, PROBLEMS, range(4), report)}
