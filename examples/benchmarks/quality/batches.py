"""What asking in batches costs: the regret of the recommendation, against asking one at a time.

The target is that batches of 4 reach the sequential regret within 1.5 times the queries.
"""

import argparse
from itertools import product

import numpy as np

import kpm
from kpm.problems import FUNCTIONS, Function

KINDS = {"duel": kpm.Duel, "gradient": kpm.Gradient, "value": kpm.Value}
FACTORS = (1, 1.5)
FLOOR = 1e-5
"""Smaller regrets count as this, so that one lucky run cannot carry a geometric mean."""


def regrets(u: Function, kind: str, size: int, stops: list[int], seed: int) -> list[float]:
    """The recommendation's regret after the last whole batch within each of `stops` queries."""
    study = kpm.Study({f"x{i}": (0, 1) for i in range(u.dim)}, KINDS[kind](), seed=seed)
    measure = {"duel": u.vote, "gradient": u.noisy_gradient, "value": u.noisy_value}[kind]
    rng, spent, found = np.random.default_rng([seed, 1]), 0, []
    for stop in stops:
        while spent + size <= stop:
            for query in study.ask(size):
                study.tell(query, measure(*([*point.values()] for point in query.points), rng))
            spent += size
        found.append(max(float(u.regret([*study.best().params.values()])), FLOOR))
    return found


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=list(KINDS))
    parser.add_argument("--problems", nargs="+", choices=FUNCTIONS, default=list(FUNCTIONS))
    parser.add_argument("--seeds", type=int, default=8)
    parser.add_argument("--size", type=int, default=4, help="queries in a batch")
    parser.add_argument("--budget", type=int, help="by default, each problem's own")
    options = parser.parse_args(arguments)
    print("| feedback | one at a time | batches | batches, 1.5 × the queries | ratio (95%) |")
    print("|---|---|---|---|---|")
    for kind in options.kinds:
        runs = []
        for name, seed in product(options.problems, range(options.seeds)):
            u = FUNCTIONS[name]
            budget = options.budget or (u.duels if kind == "duel" else u.gradients)
            stops = [int(factor * budget) for factor in FACTORS]
            runs.append(
                regrets(u, kind, 1, [budget], seed) + regrets(u, kind, options.size, stops, seed)
            )
        logs = np.log(runs)
        change = logs[:, -1] - logs[:, 0]
        error = 1.96 * change.std(ddof=1) / np.sqrt(len(change))
        ratio, low, high = np.exp(change.mean() + np.array([0, -error, error]))
        means = " | ".join(f"{mean:.2g}" for mean in np.exp(logs.mean(0)))
        print(f"| {kind} | {means} | {ratio:.2f} ({low:.2f} to {high:.2f}) |", flush=True)


if __name__ == "__main__":
    main()
