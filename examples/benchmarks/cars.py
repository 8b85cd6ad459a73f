"""The log loss in predicting real people's choices of a car, with each person as one unit.

`car-picks` predicts each person's last 3 picks from everybody's first 12, beside two logits.
`car-duels` fits 300 anonymous duels from half of the people, and predicts all of the other half's.

The survey is that of Helveston, Liu, Feit, Fuchs, Klampfl and Michalek (2015), as published with
logitr (MIT). Set KPM_CARS to its path, or to the URL in examples/data/README.md.
"""

import os
from collections.abc import Callable
from functools import partial
from itertools import combinations

import numpy as np
import pandas as pd
import torch
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax
from scipy.stats import multivariate_normal
from torch import Tensor

import kpm
from examples.benchmarks import peers, tables
from examples.benchmarks.harness import Result, Suite
from examples.benchmarks.trials import cube, named

PEOPLE, HELD_OUT, DUELS = 384, 192, 300
QUESTIONS, KNOWN, OPTIONS = 15, 12, 3
SPREADS = (0.5, 0.75, 1.0, 1.5, 2.0)
VAGUE = 10.0
"""The prior standard deviation of the population's coefficients."""


def read() -> tuple[np.ndarray, np.ndarray]:
    """The `people x 15 x 3 x features` cars on the unit cube, and the `people x 15` picks."""
    if not (source := os.environ.get("KPM_CARS")):
        raise ValueError("set KPM_CARS to the survey's path or URL: see examples/data/README.md")
    table = pd.read_csv(source)
    features = table.drop(columns=["id", "obsnum", "choice", "weights"])
    unit = ((features - features.min()) / (features.max() - features.min())).to_numpy()
    picks = table["choice"].to_numpy().reshape(-1, QUESTIONS, OPTIONS).argmax(-1)
    return unit.reshape(*picks.shape, OPTIONS, -1)[:PEOPLE], picks[:PEOPLE]


def read_duels() -> Tensor:
    """`people x 30 x 2 x features` cars, the winner first. Each pick beats the other two cars."""
    cars, picks = read()
    order = np.argsort(np.arange(OPTIONS) != picks[..., None], kind="stable")
    ranked = torch.tensor(np.take_along_axis(cars, order[..., None], 2))
    return ranked[:, :, [[0, 1], [0, 2]]].flatten(1, 2)


def logit(cars: np.ndarray, picks: np.ndarray, spread: float) -> np.ndarray:
    """`people x 3 x 3` log probabilities of the last picks. With no spread, all are alike."""
    known, chosen = cars[:, :KNOWN], np.eye(OPTIONS)[picks[:, :KNOWN]]

    def log_p(raw: np.ndarray, shown: np.ndarray) -> np.ndarray:
        raw = raw.reshape(len(cars) + 1, -1)
        return log_softmax(np.einsum("pqof,pf->pqo", shown, raw[0] + spread * raw[1:]), -1)

    def loss(raw: np.ndarray) -> tuple[float, np.ndarray]:
        each, table = log_p(raw, known), raw.reshape(len(cars) + 1, -1)
        slopes = np.einsum("pqof,pqo->pf", known, np.exp(each) - chosen)
        penalty = np.vstack([table[0] / VAGUE**2, table[1:]])
        slope = np.vstack([slopes.sum(0), spread * slopes]) + penalty
        return (penalty * table).sum() / 2 - (each * chosen).sum(), slope.ravel()

    start = np.zeros((len(cars) + 1) * cars.shape[-1])
    return log_p(minimize(loss, start, jac=True, method="L-BFGS-B").x, cars[:, KNOWN:])


def forecast(study: kpm.Study, shown: list[dict], voter: str) -> np.ndarray:
    """The log probability that each of three is picked. A difference has noise of variance 1."""
    lead, variance = np.zeros((2, OPTIONS, OPTIONS))
    for a, b in combinations(range(OPTIONS), 2):
        found = study.compare(shown[a], shown[b], voter=voter)
        lead[a, b], lead[b, a] = found.mean, -found.mean
        variance[a, b] = variance[b, a] = found.std**2 + 1
    chances = []
    for winner in range(OPTIONS):
        rest = np.arange(OPTIONS) != winner
        own = variance[winner, rest]
        covariance = (own + own[:, None] - variance[np.ix_(rest, rest)]) / 2
        chances.append(multivariate_normal.cdf(lead[winner, rest], cov=covariance))
    return np.log(softmax(np.log(chances)))


def kpm_picks(cars: np.ndarray, picks: np.ndarray) -> np.ndarray:
    study = kpm.Study(cube(cars.shape[-1]), kpm.Pick(OPTIONS), seed=0)
    for person, question in np.ndindex(len(cars), KNOWN):
        study.add([*map(named, cars[person, question])], picks[person, question], voter=str(person))
    study.best()
    return np.array(
        [
            [forecast(study, [*map(named, shown)], str(person)) for shown in own[KNOWN:]]
            for person, own in enumerate(cars)
        ]
    )


def kpm_loss(train: Tensor, test: Tensor) -> Tensor:
    """−log P(the winner wins), given that there is no tie: the survey allowed none."""
    study = kpm.Study(cube(train.shape[-1]), kpm.Duel(), seed=0)
    for winner, loser in train.numpy():
        study.add(named(winner), "a", other=named(loser))
    model = study.model
    with torch.no_grad():
        lead = model.posterior_of(kpm.functionals.difference(test[:, :1], test[:, 1:]))
        outcomes = test.new_tensor([1, -1])
        log_p = model.likelihoods[0].log_probability(outcomes, lead.mean, lead.variance)
    return -log_p.log_softmax(-1)[:, 0]


def pairwise_loss(train: Tensor, test: Tensor) -> Tensor:
    """The log loss of PairwiseGP, whose winner wins with probability Φ(difference / √2)."""
    model = peers.fit_pairwise(list(train))
    signs, losses = test.new_tensor([1, -1]), []
    for part in test.split(50):  # one joint posterior: a batch would copy the training covariance
        with torch.no_grad():
            joint = model.posterior(part.flatten(0, 1)).distribution
        contrast = torch.block_diag(*[signs] * len(part))
        variance = (contrast @ joint.covariance_matrix * contrast).sum(-1)
        losses.append(-torch.special.log_ndtr(contrast @ joint.mean / (2 + variance).sqrt()))
    return torch.cat(losses)


def play_picks(variants: list[Callable], problem: str, seed: int) -> Result:
    """A method is granted the best of its variants on the picks that it predicts."""
    cars, picks = read()
    last = picks[:, KNOWN:, None]
    losses = [-np.take_along_axis(each(cars, picks), last, -1).mean((1, 2)) for each in variants]
    people = min(losses, key=np.mean)
    return {"log loss": people.mean(), "people": people}


def play_duels(loss: Callable, problem: str, seed: int) -> Result:
    """The training sets come from one random stream, and the seed is the number of the set."""
    duels, rng = read_duels(), np.random.default_rng(0)
    held = np.isin(np.arange(len(duels)), rng.permutation(len(duels))[:HELD_OUT])
    rest = duels[~held].flatten(0, 1)
    for _ in range(seed + 1):
        questions = rng.choice(np.arange(0, len(rest), 2), DUELS, replace=False)
        train = rest[questions + rng.integers(2, size=DUELS)]  # one duel from each question
    people = loss(train, duels[held].flatten(0, 1)).view(HELD_OUT, -1).mean(1)
    return {"log loss": people.mean(), "people": people}


def report(runs: pd.DataFrame) -> str:
    groups = dict(list(runs.groupby("method", sort=False)))
    losses = {name: pd.Series(np.mean(own.people.tolist(), 0)) for name, own in groups.items()}
    rows = [
        [
            name,
            tables.mean_and_error(own),
            tables.mean_and_error(losses.get("kpm", np.nan) - own),
            tables.number(groups[name]["CPU s"].mean()),
        ]
        for name, own in losses.items()
    ]
    return tables.markdown(
        ["method", "log loss", "kpm's less this", "CPU s, with predictions"], rows
    )


PICKS = {
    "kpm": [kpm_picks],
    "mixed-logit": [partial(logit, spread=spread) for spread in SPREADS],
    "logit": [partial(logit, spread=0.0)],
}
SUITES = {
    "car-picks": Suite(play_picks, PICKS, ["cars"], range(1), report),
    "car-duels": Suite(
        play_duels, {"kpm": kpm_loss, "pairwise": pairwise_loss}, ["cars"], range(5), report
    ),
}
