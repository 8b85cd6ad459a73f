"""Simulated people who choose among points of a test function, with Gumbel noise on each option.

`picks` sets picks of 4 against twice as many duels, and against BoTorch's qEUBO. `panel` sets a
panel of 12, of whom 3 click at random, against its 9 honest voters alone.
"""

import time
from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
import torch
from botorch.acquisition.preference import qExpectedUtilityOfBestOption
from botorch.sampling import SobolQMCNormalSampler
from torch.quasirandom import SobolEngine

import kpm
from examples.benchmarks import peers, tables
from examples.benchmarks.harness import Result, Suite
from examples.benchmarks.trials import cube, loop, point
from kpm.problems import FUNCTIONS, MORE_FUNCTIONS, Function

PROBLEMS = FUNCTIONS | MORE_FUNCTIONS
K = 4
ANSWERS = {"duel": lambda order: "ab"[order[0]], "pick": lambda order: order[0], "rank": list}
TURNS = 8
PANEL = [f"{'clicker' if seat % 4 == 2 else 'honest'}{seat:02}" for seat in range(12)]
HONEST = [voter for voter in PANEL if voter.startswith("honest")]


def order(u: Function, points: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The indices, best first, by utilities with Gumbel noise. For two this is `Function.vote`."""
    return np.argsort(-u.value(points) - rng.gumbel(scale=u.temperature, size=len(points)))


def points_of(query: kpm.Query) -> np.ndarray:
    return np.array([list(point.values()) for point in query.points])


def ours(kind: kpm.Feedback, u: Function, questions: int, seed: int) -> np.ndarray:
    study = kpm.Study(cube(u.dim), kind, goal="best", seed=seed)
    rng = np.random.default_rng([seed, 1])
    loop(study, questions, lambda query: ANSWERS[query.feedback](order(u, points_of(query), rng)))
    return point(study.best().params)


def qeubo(u: Function, questions: int, seed: int) -> np.ndarray:
    """BoTorch's loop: d + 1 space-filling sets, then a fresh fit and qEUBO for each question.

    `PairwiseGP` takes a pick as the duels that it implies: BoTorch has no likelihood for picks.
    """
    rng, sobol = np.random.default_rng([seed, 1]), SobolEngine(u.dim, scramble=True, seed=seed)
    shown, duels = [], []
    for question in range(questions):
        if question <= u.dim:
            points = sobol.draw(K, dtype=torch.float64)
        else:
            sampler = SobolQMCNormalSampler(torch.Size([64]))
            eubo = qExpectedUtilityOfBestOption(peers.fit_pairwise(shown, duels), sampler=sampler)
            points = peers.maximise(eubo, u.dim, K)
        winner, *losers = (order(u, points.numpy(), rng) + K * question).tolist()
        shown.append(points)
        duels += [[winner, loser] for loser in losers]
    return peers.recommend(peers.fit_pairwise(shown, duels), u.dim)


def play_picks(method: tuple[Callable, float], problem: str, seed: int) -> Result:
    (search, share), u, start = method, PROBLEMS[problem], time.process_time()
    final = float(u.regret(search(u, questions := round(share * u.duels), seed)))
    return {"final": final, "ms": 1000 * (time.process_time() - start) / questions}


def play_panel(method: tuple[list[str], bool], problem: str, seed: int) -> Result:
    (voters, named), u, start = method, PROBLEMS[problem], time.process_time()
    study = kpm.Study(cube(u.dim), kpm.Duel(), goal="best", seed=seed)
    rng = np.random.default_rng([seed, 1])
    for voter in voters * TURNS:
        query, shown = study.ask(voter=voter if named else None), rng.permutation(2)
        winner = order(u, points_of(query), rng)[0] if voter in HONEST else rng.integers(2)
        study.tell(query, "ab"[winner], shown=shown)
    best = study.best()
    return {
        "final": float(u.regret(point(best.params))),
        "ms": 1000 * (time.process_time() - start) / (len(voters) * TURNS),
    } | {
        f"{role} named": sum(voter in best.note for voter in voters if voter.startswith(role))
        for role in ("clicker", "honest")
    }


def report_panel(runs: pd.DataFrame) -> str:
    counts = runs.groupby("method", sort=False)[["clicker named", "honest named"]].sum()
    named = tables.markdown(["method", *counts], list(counts.itertuples()))
    return f"{tables.by_problem(runs, ['final'])}\n\n{named}"


PICKS = {
    "duels": (partial(ours, kpm.Duel()), 1.0),
    "half-duels": (partial(ours, kpm.Duel()), 0.5),
    "picks": (partial(ours, kpm.Pick(K)), 0.5),
    "ranks": (partial(ours, kpm.Rank(K)), 0.5),
    "qeubo": (qeubo, 0.5),
}
"""How each method plays, and its share of the budget of duels."""
PANELS = {"honest": (HONEST, True), "named": (PANEL, True), "unnamed": (PANEL, False)}
"""Who votes, and whether the study is told their names."""
SUITES = {
    "picks": Suite(
        play_picks,
        PICKS,
        PROBLEMS,
        range(6),
        partial(tables.by_problem, measures=["final"]),
        optional=["half-duels", "ranks", "qeubo", *MORE_FUNCTIONS],
    ),
    "panel": Suite(
        play_panel, PANELS, PROBLEMS, range(6), report_panel, optional=["unnamed", *MORE_FUNCTIONS]
    ),
}
