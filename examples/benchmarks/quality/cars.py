"""Predict real people's car choices from other people's duels, beside BoTorch's PairwiseGP.

    python -m examples.benchmarks.quality.cars

Half of the 384 respondents are held out. Each repeat fits both models, with their defaults, to 300
duels drawn from the other half, and scores them on every duel of the held-out people.
"""

import argparse
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from botorch.fit import fit_gpytorch_mll
from botorch.models import PairwiseGP, PairwiseLaplaceMarginalLogLikelihood
from torch import Tensor

import kpm

DATA = Path(__file__).parents[2] / "data" / "cars_us.csv"


class Duels(NamedTuple):
    """`n x 2 x features` cars on the unit cube, the winner first, and who chose."""

    cars: Tensor
    person: np.ndarray


def read() -> Duels:
    """Each pick of one car from three beats the other two: questions' duels are adjacent."""
    table = pd.read_csv(DATA).sort_values(["obsnum", "choice"], ascending=[True, False])
    features = table.drop(columns=["id", "obsnum", "choice", "weights"])
    unit = (features - features.min()) / (features.max() - features.min())
    questions = torch.tensor(unit.to_numpy()).unflatten(0, (-1, 3))
    cars = questions[:, [[0, 1], [0, 2]]].flatten(0, 1)
    return Duels(cars, table["id"].to_numpy()[::3].repeat(2))


def kpm_loss(train: Tensor, test: Tensor) -> Tensor:
    """−log P(the winner wins), given that there is no tie: the survey allowed none."""
    names = [f"feature{i}" for i in range(train.shape[-1])]
    study = kpm.Study(dict.fromkeys(names, (0, 1)), kpm.Duel(), seed=0)
    for pair in train.tolist():
        winner, loser = (dict(zip(names, car, strict=True)) for car in pair)
        study.add(winner, "a", other=loser)
    model = study.model
    with torch.no_grad():
        lead = model.posterior_of(kpm.functionals.difference(test[:, :1], test[:, 1:]))
        outcomes = test.new_tensor([1, -1])
        log_p = model.likelihoods[0].log_probability(outcomes, lead.mean, lead.variance)
    return -log_p.log_softmax(-1)[:, 0]


def pairwise_loss(train: Tensor, test: Tensor) -> Tensor:
    """The same for PairwiseGP, whose winner wins with probability Φ(difference / √2)."""
    model = PairwiseGP(train.flatten(0, 1), torch.arange(2 * len(train)).view(-1, 2))
    fit_gpytorch_mll(PairwiseLaplaceMarginalLogLikelihood(model.likelihood, model))
    signs, losses = test.new_tensor([1, -1]), []
    for part in test.split(50):  # one joint posterior: a batch would copy the training covariance
        with torch.no_grad():
            joint = model.posterior(part.flatten(0, 1)).distribution
        contrast = torch.block_diag(*[signs] * len(part))
        variance = (contrast @ joint.covariance_matrix * contrast).sum(-1)
        losses.append(-torch.special.log_ndtr(contrast @ joint.mean / (2 + variance).sqrt()))
    return torch.cat(losses)


def clustered(values: np.ndarray, person: np.ndarray) -> tuple[float, float]:
    """The mean and its standard error, with each person, who has as many duels, as one unit."""
    each = pd.Series(values).groupby(person).mean()
    return each.mean(), each.sem()


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--duels", type=int, default=300, help="to fit to")
    parser.add_argument("--repeats", type=int, default=5, help="training sets")
    parser.add_argument("--people", type=int, default=192, help="to hold out")
    options = parser.parse_args(arguments)
    torch.manual_seed(0)  # for PairwiseGP's restarts
    duels, rng = read(), np.random.default_rng(0)
    held = np.isin(duels.person, rng.permutation(np.unique(duels.person))[: options.people])
    test, person = duels.cars[held], duels.person[held]
    models = {"kpm": kpm_loss, "PairwiseGP": pairwise_loss}
    losses = {name: [] for name in models}
    for repeat in range(1, options.repeats + 1):
        questions = rng.choice(np.flatnonzero(~held)[::2], options.duels, replace=False)
        train = duels.cars[questions + rng.integers(2, size=options.duels)]  # one duel from each
        for name, loss in models.items():
            start = time.process_time()
            losses[name].append(loss(train, test).numpy())
            seconds = time.process_time() - start
            print(f"set {repeat}  {name:<11}{losses[name][-1].mean():.4f}  {seconds:.1f} s")
    means = {name: np.mean(each, 0) for name, each in losses.items()}
    means["difference"] = means["kpm"] - means["PairwiseGP"]
    print(f"\nLog loss on {len(test):,} duels of {options.people} other people (a coin: 0.6931)")
    for name, values in means.items():
        print("{:<11}{:7.4f} ± {:.4f}".format(name, *clustered(values, person)))


if __name__ == "__main__":
    main()
