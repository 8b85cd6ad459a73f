"""Picks of 4 against twice as many duels, and against BoTorch's qEUBO, by their final regret.

    python -m examples.benchmarks.choices.picks

The problems are those of the duel benchmark, with its budgets for duels and half of them for the
rest. The simulated voter adds Gumbel noise of 0.1 to each option.
"""

import argparse
import contextlib
import time
import warnings
from functools import partial

import numpy as np
import torch
from botorch.acquisition.preference import qExpectedUtilityOfBestOption
from botorch.exceptions import ModelFittingError
from botorch.fit import fit_gpytorch_mll
from botorch.models import PairwiseGP, PairwiseLaplaceMarginalLogLikelihood
from botorch.sampling import SobolQMCNormalSampler
from torch.quasirandom import SobolEngine

import kpm
from examples.benchmarks.choices import people
from examples.benchmarks.regret.peers import maximise, recommend
from kpm.problems import FUNCTIONS, MORE_FUNCTIONS, Function

K = 4
ANSWERS = {"duel": lambda order: "ab"[order[0]], "pick": lambda order: order[0], "rank": list}


def ours(feedback: kpm.Feedback, u: Function, questions: int, seed: int) -> float:
    study, rng = people.study_of(u, feedback, seed, "best"), np.random.default_rng([seed, 1])
    for _ in range(questions):
        query = study.ask()
        study.tell(query, ANSWERS[query.feedback](people.order(u, people.points_of(query), rng)))
    return people.regret(u, study)


def qeubo(u: Function, questions: int, seed: int) -> float:
    """BoTorch's loop: d + 1 space-filling sets, then a fresh fit and qEUBO for each question.

    `PairwiseGP` takes a pick as the duels that it implies: BoTorch has no likelihood for picks.
    """
    torch.manual_seed(seed)
    rng, sobol = np.random.default_rng([seed, 1]), SobolEngine(u.dim, scramble=True, seed=seed)
    shown, duels = [], []

    def fit() -> PairwiseGP:
        model = PairwiseGP(torch.cat(shown), torch.tensor(duels))
        with contextlib.suppress(ModelFittingError):  # it keeps its initial hyperparameters
            fit_gpytorch_mll(PairwiseLaplaceMarginalLogLikelihood(model.likelihood, model))
        return model.eval()

    with warnings.catch_warnings(action="ignore"):
        for question in range(questions):
            if question <= u.dim:
                points = sobol.draw(K, dtype=torch.float64)
            else:
                sampler = SobolQMCNormalSampler(torch.Size([64]))
                points = maximise(qExpectedUtilityOfBestOption(fit(), sampler=sampler), u.dim, K)
            winner, *losers = (people.order(u, points.numpy(), rng) + K * question).tolist()
            shown.append(points)
            duels += [[winner, loser] for loser in losers]
        return float(u.regret(recommend(fit(), u.dim)))


METHODS = {
    "duels": (partial(ours, kpm.Duel()), 1.0),
    "half-duels": (partial(ours, kpm.Duel()), 0.5),
    "picks": (partial(ours, kpm.Pick(K)), 0.5),
    "ranks": (partial(ours, kpm.Rank(K)), 0.5),
    "qeubo": (qeubo, 0.5),
}
"""How each plays, and its share of the budget of duels."""


def main(arguments: list[str] | None = None) -> None:
    problems = FUNCTIONS | MORE_FUNCTIONS
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    parser.add_argument("--problems", nargs="+", choices=problems, default=list(FUNCTIONS))
    parser.add_argument("--seeds", type=int, default=10, help="how many")
    parser.add_argument("--first", type=int, default=0, help="seed")
    parser.add_argument("--duels", type=int, help="a budget in place of each problem's own")
    options, runs = parser.parse_args(arguments), []
    for seed in range(options.first, options.first + options.seeds):
        for name in options.problems:
            for method in options.methods:
                (play, share), u, start = METHODS[method], problems[name], time.process_time()
                regret = play(u, round(share * (options.duels or u.duels)), seed)
                runs.append({"method": method, "problem": name, "seed": seed, "regret": regret})
                seconds = time.process_time() - start
                print(f"{method} {name} {seed}: {regret:.4f} in {seconds:.1f} s", flush=True)
    print(f"\nFinal regret\n{people.table(runs).to_string()}")


if __name__ == "__main__":
    main()
