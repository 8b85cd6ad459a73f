"""The time and memory that many results take, with each case in a process of its own.

In `scale`, a study is loaded with results at random settings, and its first ask fits the model from
nothing. A round is the mean of the next few, plus its share of the refits. In `imports`, a table is
imported into a stored study.
"""

import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import torch

import kpm
from examples.benchmarks import peers
from examples.benchmarks.harness import Result, Suite, peak_memory
from examples.benchmarks.trials import cube, named, point
from kpm.problems import FUNCTIONS, Laser

HARTMANN = FUNCTIONS["hartmann6"]
ROUNDS = 8
GROWTH = 1.2
"""A refit is charged each time that the results grow by this factor."""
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
    from kpm.search import candidates  # no public option sets their number

    sizes = {name: factor * getattr(candidates, name) for name in ("POOL", "WORK")}
    more = mock.patch.object(kpm.IDS, "contenders", factor * kpm.IDS.contenders)
    with more, mock.patch.multiple(candidates, **sizes):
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


def play(method: None, problem: str, seed: int) -> Result:
    first, later = CASES[problem]()
    return {"first ask, s": first, "round, s": later, "peak memory, GiB": peak_memory()}


def play_import(method: None, problem: str, seed: int) -> Result:
    """The time to import values and gradients, and to skip them when they are imported again."""
    suffix, rows = problem.split("/")
    columns = [*cube(6), "value", *(f"d_{name}" for name in cube(6))]
    frame = pd.DataFrame(rng.random((int(rows), len(columns))), columns=columns)
    with tempfile.TemporaryDirectory() as folder:
        table = Path(folder, f"table.{suffix}")
        (frame.to_csv if suffix == "csv" else frame.to_excel)(table, index=False)
        study = kpm.Study(cube(6), kpm.Gradient(with_value=True), storage=Path(folder, "study.db"))
        times = {name: seconds(lambda: study.import_table(table)) for name in ("s", "again, s")}
        assert len(study.observations) == len(frame)
    return times


TABLES = [f"{suffix}/{rows}" for suffix in ("csv", "xlsx") for rows in (1000, 10_000)]
SUITES = {
    "scale": Suite(play, {"kpm": None}, CASES, range(1), isolated=True),
    "imports": Suite(play_import, {"kpm": None}, TABLES, range(1)),
}
