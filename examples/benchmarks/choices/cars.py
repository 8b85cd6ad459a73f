"""Predict each person's last 3 picks of a car from everybody's first 12, beside two logits.

    python -m examples.benchmarks.choices.cars

kpm runs with its defaults. The mixed logit gives each person coefficients of their own about the
population's, at the posterior mode, and is granted the best of several spreads on the test picks.
"""

import argparse
import time
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax
from scipy.stats import multivariate_normal

import kpm

DATA = Path(__file__).parents[2] / "data" / "cars_us.csv"
QUESTIONS, KNOWN, OPTIONS = 15, 12, 3
SPREADS = (0.5, 0.75, 1.0, 1.5, 2.0)
VAGUE = 10.0
"""The prior standard deviation of the population's coefficients."""


def read() -> tuple[list[str], np.ndarray, np.ndarray]:
    """The features' names, `people x 15 x 3 x features` cars on the unit cube, and the picks."""
    table = pd.read_csv(DATA)
    features = table.drop(columns=["id", "obsnum", "choice", "weights"])
    unit = ((features - features.min()) / (features.max() - features.min())).to_numpy()
    picks = table["choice"].to_numpy().reshape(-1, QUESTIONS, OPTIONS).argmax(-1)
    return list(features), unit.reshape(*picks.shape, OPTIONS, -1), picks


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


def fitted(names: list[str], cars: np.ndarray, picks: np.ndarray) -> kpm.Study:
    study = kpm.Study(dict.fromkeys(names, (0, 1)), kpm.Pick(OPTIONS), seed=0)
    for person, question in np.ndindex(len(cars), KNOWN):
        shown = [dict(zip(names, car, strict=True)) for car in cars[person, question].tolist()]
        study.add(shown, picks[person, question], voter=str(person))
    study.best()
    return study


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


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--people", type=int, default=384, help="how many")
    parser.add_argument("--skip", type=int, default=0, help="people to pass over first")
    options = parser.parse_args(arguments)
    names, cars, picks = read()
    cars, picks = (each[options.skip :][: options.people] for each in (cars, picks))

    def loss(log_p: np.ndarray) -> pd.Series:
        return pd.Series(-np.take_along_axis(log_p, picks[:, KNOWN:, None], -1).mean((1, 2)))

    mixed = {spread: loss(logit(cars, picks, spread)) for spread in SPREADS}
    spread = min(mixed, key=lambda each: mixed[each].mean())
    start = time.process_time()
    study = fitted(names, cars, picks)
    seconds = time.process_time() - start
    log_p = [
        [
            forecast(study, [dict(zip(names, car, strict=True)) for car in shown], str(person))
            for shown in own[KNOWN:].tolist()
        ]
        for person, own in enumerate(cars)
    ]
    rows = {
        "one logit for everybody": loss(logit(cars, picks, 0.0)),
        f"mixed logit, spread {spread:g}": mixed[spread],
        "kpm": (ours := loss(np.array(log_p))),
        "kpm less the mixed logit": ours - mixed[spread],
    }
    print(f"Log loss on the last picks of {len(cars)} people (a coin: {np.log(OPTIONS):.3f})")
    for name, each in rows.items():
        print(f"{name:<28}{each.mean():7.3f} ± {each.sem():.3f}")
    print(f"kpm took {seconds:.0f} CPU seconds to take in the picks, fit and recommend.")
    print(study.best().note)


if __name__ == "__main__":
    main()
