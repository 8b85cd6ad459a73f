"""The time and memory of a round with many results, each case in a process of its own.

    python -m examples.benchmarks.scale [CASE ...]

A study is loaded with results at random settings. Its first ask fits the model from nothing. A
round is the mean of the next few, plus the first ask's share: kpm refits each time that the results
have grown by a set factor.
"""

import os
import resource
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from unittest import mock

os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")

import numpy as np
import pandas as pd
import torch

import kpm
from examples.benchmarks.regret import peers
from examples.benchmarks.regret.methods import named, point
from kpm.problems import FUNCTIONS, Laser
from kpm.search import candidates
from kpm.surrogates.ensemble.broad import GROWTH

HARTMANN = FUNCTIONS["hartmann6"]
ROUNDS = 8
rng = np.random.default_rng(0)


def seconds(work: Callable[[], object]) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start


def timed(study: kpm.Study, answer: Callable, draw: Callable, n: int) -> tuple[float, float]:
    """The first ask and a round, after `n` results at the points that `draw` gives."""
    for query in (kpm.Query(0, "", *draw()) for _ in range(n)):
        study.add(query.params, answer(query), other=query.other)

    def one_round() -> None:
        query = study.ask()
        study.tell(query, answer(query))

    first = seconds(one_round)
    later = np.mean([seconds(one_round) for _ in range(ROUNDS)])
    return first, later + first / ((GROWTH - 1) * n)


def cube(dimension: int) -> dict[str, tuple[float, float]]:
    return {f"x{i}": (0.0, 1.0) for i in range(dimension)}


def duels(n: int) -> tuple[float, float]:
    return timed(
        kpm.Study(cube(6), kpm.Duel(), seed=0),
        lambda query: HARTMANN.vote(point(query.params), point(query.other), rng),
        lambda: map(named, rng.random((2, 6))),
        n,
    )


def pairwise(n: int) -> tuple[float, float]:
    """PairwiseGP's every round is a fresh fit, then EUBO."""
    pairs = torch.from_numpy(rng.random((n, 2, 6)))
    pairs = [p if HARTMANN.vote(*p.numpy(), rng) == "a" else p.flip(0) for p in pairs]
    eubo = peers.AnalyticExpectedUtilityOfBestOption
    return (seconds(lambda: peers.maximise(eubo(peers.fit_pairwise(pairs)), 6, q=2)),) * 2


def gradients(n: int, dimension: int) -> tuple[float, float]:
    centre, steepness = rng.uniform(0.2, 0.8, dimension), rng.uniform(1, 3, dimension)
    return timed(
        kpm.Study(cube(dimension), kpm.Gradient(), seed=0),
        lambda query: rng.normal(np.sin(steepness * (centre - point(query.params))), 0.05),
        lambda: [named(rng.random(dimension))],
        n,
    )


def items(n: int) -> tuple[float, float]:
    table = pd.DataFrame(rng.random((50, 6)), index=[f"item {i}" for i in range(50)])
    table = table.add_prefix("x")
    return timed(
        kpm.Study(kpm.Items(table), kpm.Duel(), seed=0),
        lambda query: HARTMANN.vote(*(table.loc[p["item"]] for p in query.points), rng),
        lambda: [{"item": table.index[i]} for i in rng.permutation(50)[:2]],
        n,
    )


def screens(n: int) -> tuple[float, float]:
    laser = Laser.random(0)
    return timed(
        laser.study(0, feedback=kpm.Screen(laser.offsets), goal="best"),
        lambda query: rng.normal(laser.screen(query.params), laser.screen_noise),
        lambda: [dict(zip(laser.space, rng.uniform(-1, 1, 2), strict=True))],
        n,
    )


def more_candidates(n: int, factor: int) -> tuple[float, float]:
    sizes = {name: factor * getattr(candidates, name) for name in ("POOL", "CONTENDERS", "WORK")}
    with mock.patch.multiple(candidates, **sizes):
        return duels(n)


CASES = {
    "200 duels, PairwiseGP + EUBO": partial(pairwise, 200),
    "400 duels, PairwiseGP + EUBO": partial(pairwise, 400),
    "200 duels": partial(duels, 200),
    "200 duels, ten times the candidates": partial(more_candidates, 200, 10),
    "400 duels": partial(duels, 400),
    "2,000 duels": partial(duels, 2000),
    "1,000 duels among 50 items": partial(items, 1000),
    "10,000 duels among 50 items": partial(items, 10_000),
    "200 gradients in 100 dimensions": partial(gradients, 200, 100),
    "40 gradients in 1,000 dimensions": partial(gradients, 40, 1000),
    "2,000 screens of 9 readings": partial(screens, 2000),
}


def row(name: str) -> str:
    first, later = CASES[name]()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20  # Linux counts in KiB
    return f"| {name} | {first:.2f} | {later:.3f} | {peak:.2f} |"


def main(words: list[str]) -> None:
    print("| case | first ask, s | round, s | peak memory, GiB |\n|---|---|---|---|")
    names = [name for name in CASES if not words or any(word in name for word in words)]

    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        for line in pool.map(row, names):
            print(line, flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
