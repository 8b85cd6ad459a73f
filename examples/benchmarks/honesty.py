"""Whether `best()` is honest on problems that the model does not suit.

The figure is the share of the answers with no note whose true value is within 3 `std` of `mean`.
Each seed places the optimum at random, in 2 or 3 dimensions. The study is not told the noise.
"""

from collections.abc import Callable
from itertools import product

import numpy as np
import pandas as pd
import torch
from torch import Tensor

import kpm
from examples.benchmarks import tables
from examples.benchmarks.harness import Result, Suite
from examples.benchmarks.trials import cube, loop, point

ROUNDS = {"value": 10, "value-gradient": 6}
"""The number of queries for each dimension."""
ROUNDING = 1e-9
"""An error that is smaller than this is forgiven."""


def bowl(z: Tensor) -> Tensor:
    return z @ z


LOSSES: dict[str, tuple[Callable[[Tensor], Tensor], float, float]] = {
    "cone": (lambda z: z.norm(), 0, np.inf),
    "kinks": (lambda z: z.abs().sum(), 0.01, np.inf),
    "ridge": (lambda z: 5 * (z[0] - z[1]).abs() + bowl(z), 0, np.inf),
    "cusp": (lambda z: (bowl(z) + 1e-12) ** 0.25, 0.01, np.inf),
    "stairs": (lambda z: bowl(z) + (8 * z.norm()).floor() / 8, 0, np.inf),
    "cliff": (lambda z: bowl(z - 0.1) + (z[0] > 0), 0.01, np.inf),
    "peak": (lambda z: -(-bowl(z) / 0.1**2).exp(), 0.01, np.inf),
    "needle": (lambda z: bowl(z) - (-bowl(z) / 0.03**2).exp(), 0, np.inf),
    "ripples": (lambda z: bowl(z) - 0.03 * (60 * z).cos().sum(), 0, np.inf),
    "exponential": (lambda z: (15 * bowl(z)).exp(), 0.01, np.inf),
    "valley": (lambda z: 1e4 * (z[1] - 2 * z[0] ** 2) ** 2 + bowl(z), 0, np.inf),
    "student": (bowl, 0.02, 2),
    "cauchy": (bowl, 0.01, 1),
}
"""A loss of the offset from a centre, and the scale and degrees of freedom of its noise."""


def play(method: None, problem: str, seed: int) -> Result:
    setting, name = problem.split("/")
    (loss, scale, freedom), dim, rng = LOSSES[name], 2 + seed % 2, np.random.default_rng([seed, 1])
    centre = rng.uniform(0.2, 0.8, dim)

    def truth(params: dict[str, float]) -> np.ndarray:
        """The value, followed by the gradient."""
        gradient, value = torch.func.grad_and_value(loss)(torch.tensor(point(params) - centre))
        return np.r_[value.item(), gradient.numpy()]

    def answer(query: kpm.Query) -> float | tuple[float, np.ndarray]:
        noise = rng.standard_t(freedom, dim + 1) if freedom < np.inf else rng.normal(size=dim + 1)
        reading = truth(query.params) + scale * noise
        return reading[0] if setting == "value" else (reading[0], reading[1:])

    kind = kpm.Value() if setting == "value" else kpm.Gradient(with_value=True)
    study = kpm.Study(cube(dim), kind, goal="best", maximize=False, seed=seed)
    best = loop(study, ROUNDS[setting] * dim, answer).best()
    true = truth(best.params)[0]
    honest = None if best.note else abs(true - best.mean) <= 3 * best.std + ROUNDING
    claims = {"true": true, "mean": best.mean, "std": best.std, "note": best.note}
    return {"within 3 std": honest, "noted": bool(best.note), "claims": claims}


def report(runs: pd.DataFrame) -> str:
    def share(own: pd.DataFrame) -> str:
        honest = own["within 3 std"].dropna()
        return f"{honest.sum():.0f} of {len(honest)}" + f" ({honest.mean():.0%})" * bool(
            len(honest)
        )

    settings, names = list(runs.setting.unique()), runs.problem.str.split("/").str[1]
    rows = [
        [name, *(share(own[own.setting == s]) for s in settings), share(own), int(own.noted.sum())]
        for name, own in [*runs.groupby(names, sort=False), ("all", runs)]
    ]
    return tables.markdown(["within 3 std, with no note", *settings, "both", "noted"], rows)


PROBLEMS = [*map("/".join, product(ROUNDS, LOSSES))]
SUITES = {"honesty": Suite(play, {"kpm": None}, PROBLEMS, range(20), report)}
