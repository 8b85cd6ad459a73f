"""Leaderboards from few duels, and how often their claims are right.

`leaderboard` replays a table of real votes, whose path is in the environment variable KPM_VOTES. A
pair that nobody judged is drawn from the whole table's Bradley-Terry fit. `judges` has simulated
judges of 40 options, whose errors are fresh, or are drawn once for each pair. `embeddings` has 200
simulated items with 256 features. `rank-table` times `kpm rank` on the table.
"""

import os
import time
from collections import Counter
from collections.abc import Callable, Iterator
from functools import cache, partial
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit
from scipy.stats import norm, spearmanr

import kpm
from examples.benchmarks import tables
from examples.benchmarks.harness import Result, Suite
from kpm.app.cli.rank import study_of
from kpm.study.tables import published

MARKS = 300, 600, 1200
"""A problem of `leaderboard` is named by its duels, and is scored after each of these."""

DUELS = {"judges": 160, "embeddings": 150}

TOP, PRIOR = 10, 0.5
"""How many leaders are wanted, and the peers' prior variance of a strength, in logits."""

SHARES = {"a": 1.0, "tie": 0.5, "b": 0.0}


def table() -> Path:
    if "KPM_VOTES" not in os.environ:
        raise ValueError("set KPM_VOTES to the path of a table of votes")
    return Path(os.environ["KPM_VOTES"])


def bradley_terry(
    wins: np.ndarray, prior: np.ndarray | float = PRIOR, start: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """The mode and Laplace covariance of the strengths, if i beat j `wins[i, j]` times.

    The `prior` is their variance, or their covariance.
    """
    precision = np.linalg.inv(prior) if np.ndim(prior) else np.eye(len(wins)) / prior
    strengths, games = np.zeros(len(wins)) if start is None else start, wins + wins.T
    for _ in range(50):
        chance = expit(np.subtract.outer(strengths, strengths))
        information = games * chance * chance.T
        covariance = np.linalg.inv(np.diag(information.sum(1)) - information + precision)
        step = covariance @ ((wins - games * chance).sum(1) - precision @ strengths)
        strengths = strengths + step
        if np.abs(step).max() < 0.01:
            break
    return strengths, covariance


@cache
def replayed(path: Path) -> tuple[np.ndarray, np.ndarray]:
    """`n x n x 3` chances of a win, a tie and a loss, and the strengths that they imply."""
    votes = published.read(path)
    place = {name: i for i, name in enumerate(votes.items)}
    counts = np.zeros((len(place), len(place), 3))
    for a, b, result, _ in votes.rows:
        counts[place[a], place[b], list(SHARES).index(result)] += 1
    counts += counts.transpose(1, 0, 2)[..., ::-1]
    shares, total = np.array([*SHARES.values()]), counts.sum(2, keepdims=True)
    strengths = bradley_terry(counts @ shares, 100)[0]
    wins = expit(np.subtract.outer(strengths, strengths))
    ties = np.minimum(counts[..., 1].sum() / counts.sum(), 2 * np.minimum(wins, wins.T))
    fitted = np.stack([wins - ties / 2, ties, wins.T - ties / 2], 2).clip(0)
    chances = np.where(total > 0, counts / total.clip(1), fitted)
    return chances, bradley_terry(chances @ shares, 100)[0]


class Judge:
    """The items' true strengths, their features if any, and votes between two of them."""

    def __init__(self, problem: str, seed: int) -> None:
        self.rng = rng = np.random.default_rng([seed, 1])
        self.problem, self.features = problem, None
        if problem == "table":
            chances, truth = replayed(table())
            order = rng.permutation(len(truth))
            self.chances, self.truth = chances[order][:, order], truth[order]
        elif problem in ("informative", "useless"):
            topics = rng.normal(size=(200, 8))
            self.features = topics @ rng.normal(size=(8, 256)) + 2 * rng.normal(size=(200, 256))
            own = rng.normal(size=200)
            self.truth = own if problem == "useless" else topics.sum(1) / 3 + own / 3
        else:
            self.truth = rng.normal(size=40)
        errors = np.triu(rng.normal(size=(len(self.truth),) * 2), 1)
        self.errors = errors - errors.T

    def __call__(self, i: int, j: int) -> str | float:
        if self.problem == "table":
            return str(self.rng.choice([*SHARES], p=self.chances[i, j] / self.chances[i, j].sum()))
        lasts = self.problem in ("repeating", "probabilities")
        lead = self.truth[i] - self.truth[j] + (self.errors[i, j] if lasts else self.rng.normal())
        return float(expit(3 * lead)) if self.problem == "probabilities" else "ab"[int(lead < 0)]


Answer = tuple[np.ndarray, Result]
"""Each item's estimated strength, and any figures of the method's own."""


def ours(goal: str, judge: Judge, marks: list[int], seed: int) -> Iterator[Answer]:
    items, asked = range(len(judge.truth)), Counter[frozenset[int]]()
    space = kpm.Items(pd.DataFrame(judge.features, index=items))
    study = kpm.Study(space, kpm.Duel(), goal=goal, seed=seed)
    for duels in range(1, marks[-1] + 1):
        query = study.ask()
        pair = [point["item"] for point in query.points]
        study.tell(query, judge(*pair))
        asked[frozenset(pair)] += 1
        if duels in marks:
            found = study.ranking().sort_index()
            yield found["mean"].to_numpy(), claims(study, found, judge) | {"pairs": len(asked)}


def claims(study: kpm.Study, found: pd.DataFrame, judge: Judge) -> Result:
    """What the study claims, beside how often that is right."""
    ranks, first = (-judge.truth).argsort().argsort() + 1, found["mean"].argmax()
    rng, pairs = np.random.default_rng(0), [*combinations(range(len(ranks)), 2)]
    compared = [
        (study.compare(a, b).probability, ranks[a] < ranks[b]) for a, b in rng.choice(pairs, 20)
    ]
    return {
        "p_best": found.p_best[first],
        "is best": ranks[first] == 1,
        "compare": np.mean([max(p, 1 - p) for p, _ in compared]),
        "is better": np.mean([(p > 0.5) == right for p, right in compared]),
        "in interval": np.mean((found.rank_low <= ranks) & (ranks <= found.rank_high)),
    }


def peer(
    choose: Callable, judge: Judge, marks: list[int], seed: int, more: float = 1
) -> Iterator[Answer]:
    """A rule for pairs, with a Bradley-Terry fit and `more` times the duels.

    Any features enter its prior as a linear kernel, beside an effect for each item.
    """
    prior = PRIOR
    if judge.features is not None:
        linear = judge.features @ judge.features.T
        prior = 2 * linear / linear.diagonal().mean() + PRIOR * np.eye(len(linear))
    wins, rng = np.zeros((len(judge.truth),) * 2), np.random.default_rng([seed, 2])
    pairs = choose(wins, rng)
    for duels in range(1, round(more * marks[-1]) + 1):
        i, j = next(pairs)
        share = SHARES.get(told := judge(i, j), told)
        wins[i, j], wins[j, i] = wins[i, j] + share, wins[j, i] + 1 - share
        if duels in [round(more * mark) for mark in marks]:
            yield bradley_terry(wins, prior)[0], {}


def at_random(wins: np.ndarray, rng: np.random.Generator) -> Iterator[np.ndarray]:
    while True:
        yield rng.choice(len(wins), 2, replace=False)


def asap(wins: np.ndarray, rng: np.random.Generator) -> Iterator[tuple[int, int]]:
    """The rule of ASAP-approx (Mikhailiuk and others, 2020), on the peers' posterior.

    It takes the pair whose vote is expected to move two independent Gaussians furthest, in
    Kullback-Leibler divergence.
    """
    strengths = None
    while True:
        strengths, covariance = bradley_terry(wins, start=strengths)
        variance = (covariance.diagonal() - covariance.mean()) / 1.7**2  # in probits
        total = np.sqrt(1 + np.add.outer(variance, variance))
        lead = np.subtract.outer(strengths, strengths) / 1.7 / total
        pull = np.exp(norm.logpdf(lead) - norm.logcdf(lead))
        gain = 0
        for share in (variance[:, None] / total**2, variance / total**2):
            left = 1 - share * pull * (pull + lead)
            gain = gain + norm.cdf(lead) * (left + share * pull**2 - 1 - np.log(left)) / 2
        gain = np.triu(gain + gain.T, 1) * rng.uniform(1, 1 + 1e-6, gain.shape)
        yield divmod(int(gain.argmax()), len(wins))


def double_thompson(wins: np.ndarray, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """The winners of two draws from the Bradley-Terry posterior. The second is another item."""
    strengths = None
    while True:
        strengths, covariance = bradley_terry(wins, start=strengths)
        first, second = rng.multivariate_normal(strengths, covariance, 2, method="cholesky")
        second[first.argmax()] = -np.inf
        yield np.array([first.argmax(), second.argmax()])


def play(marks: list[int], method: Callable, problem: str, seed: int) -> Result:
    judge, result = Judge(problem, seed), {}
    for mark, (means, own) in zip(marks, method(judge, marks, seed), strict=True):
        leaders = [np.argsort(-each, kind="stable")[:TOP] for each in (means, judge.truth)]
        figures = {
            "disorder": 1 - spearmanr(means, judge.truth).statistic,
            "missed": len(np.setdiff1d(*leaders)),
            "regret": judge.truth.max() - judge.truth[means.argmax()],
        }
        result |= {f"{name} {mark}": figure for name, figure in (figures | own).items()}
    return result


def play_leaderboard(method: Callable, problem: str, seed: int) -> Result:
    return play([mark for mark in MARKS if mark <= int(problem)], method, "table", seed)


def play_simulated(suite: str, method: Callable, problem: str, seed: int) -> Result:
    return play([DUELS[suite]], method, problem, seed)


def play_table(method: None, problem: str, seed: int) -> Result:
    start = time.process_time()
    study = study_of(votes := published.read(table()), "ranking")
    found = study.ranking()["mean"][votes.items]
    seconds = time.process_time() - start
    agreement = spearmanr(found, replayed(table())[1]).statistic
    return {"votes": len(votes.rows), "seconds": seconds, "agreement": agreement}


METHODS = {
    "kpm": partial(ours, "ranking"),
    "kpm-top": partial(ours, f"top:{TOP}"),
    "kpm-best": partial(ours, "best"),
    "random": partial(peer, at_random),
    "random-1.5": partial(peer, at_random, more=1.5),
    "random-2": partial(peer, at_random, more=2),
    "asap": partial(peer, asap),
    "thompson": partial(peer, double_thompson),
}
SUITES = {
    "leaderboard": Suite(
        play_leaderboard, METHODS, [*map(str, MARKS)], range(20), optional=["300", "1200"]
    ),
    "judges": Suite(
        partial(play_simulated, "judges"),
        METHODS,
        ["fresh", "repeating", "probabilities"],
        range(20),
        optional=["kpm-top", "random-2"],
    ),
    "embeddings": Suite(
        partial(play_simulated, "embeddings"),
        METHODS,
        ["informative", "useless"],
        range(10),
        optional=["kpm-top", "kpm-best", "asap", "thompson"],
    ),
    "rank-table": Suite(play_table, {"kpm": None}, ["table"], range(3), tables.by_measure),
}
