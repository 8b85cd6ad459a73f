"""Simulated people who choose among points of a test function, and the tables of their runs."""

import numpy as np
import pandas as pd

import kpm
from kpm.problems import Function


def study_of(u: Function, feedback: kpm.Feedback, seed: int, goal: str) -> kpm.Study:
    return kpm.Study({f"x{i}": (0, 1) for i in range(u.dim)}, feedback, goal=goal, seed=seed)


def order(u: Function, points: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The indices, best first, by utilities with Gumbel noise. For two this is `Function.vote`."""
    return np.argsort(-u.value(points) - rng.gumbel(scale=u.temperature, size=len(points)))


def points_of(query: kpm.Query) -> np.ndarray:
    return np.array([list(point.values()) for point in query.points])


def regret(u: Function, study: kpm.Study) -> float:
    return float(u.regret(list(study.best().params.values())))


def table(runs: list[dict]) -> pd.DataFrame:
    """The mean final regret ± its standard error over seeds, and the median of all runs."""
    frame = pd.DataFrame(runs)
    regrets = frame.pivot_table("regret", ["method", "seed"], "problem", sort=False)
    regrets["mean"] = regrets.mean(axis=1)
    groups = regrets.groupby("method", sort=False)
    cells = groups.mean().map("{:.3f}".format) + groups.sem().map(" ± {:.3f}".format)
    medians = frame.groupby("method")["regret"].median().map("{:.3f}".format)
    return cells.assign(median=medians)
