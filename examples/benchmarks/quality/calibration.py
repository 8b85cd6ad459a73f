"""Do a study's intervals and its expected regret hold, on functions drawn from its prior?

    python -m examples.benchmarks.quality.calibration [--functions 100]

Each function has its own lengthscales and amplitude. The study is told them, or learns them while
it optimises.
"""

import argparse
import os
from itertools import product

os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")

import numpy as np
import torch
from scipy.optimize import minimize
from scipy.special import ndtri

import kpm
from examples.benchmarks.regret.methods import loop, named, point
from kpm.models.priors import default_kernel

ROUNDS = {"duels": 30, "gradients": 12}


class Draw:
    """A sample of the default prior, as a sum of 2,000 random cosines."""

    def __init__(self, dimension: int, votes: bool, rng: np.random.Generator) -> None:
        self.kernel = kernel = default_kernel(dimension, votes)
        torch.manual_seed(rng.integers(2**32))
        lengths = kernel.base_kernel.lengthscale_prior.rsample((dimension,)).numpy()
        variance = kernel.outputscale_prior.rsample().item()
        kernel.base_kernel.lengthscale, kernel.outputscale = torch.tensor(lengths), variance
        # The spectrum of the RBF kernel is Gaussian, and that of Matérn-5/2 is Student's t.
        tails = 1 if votes else np.sqrt(5 / rng.chisquare(5, (2000, 1)))
        self.waves = rng.standard_normal((2000, dimension)) * tails / lengths
        self.phases = rng.uniform(0, 2 * np.pi, 2000)
        self.weights = rng.standard_normal(2000) * np.sqrt(variance / 1000)
        self.slope = np.sqrt(variance) / lengths.mean()

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return np.cos(x @ self.waves.T + self.phases) @ self.weights

    def gradient(self, x: np.ndarray) -> np.ndarray:
        return -(np.sin(self.waves @ x + self.phases) * self.weights) @ self.waves

    def maximum(self, starts: np.ndarray) -> float:
        cube = [(0, 1)] * starts.shape[1]
        return -min(
            minimize(lambda x: (-self(x), -self.gradient(x)), start, jac=True, bounds=cube).fun
            for start in starts[np.argsort(-self(starts))[:8]]
        )


def trial(kind: str, told: bool, seed: int) -> list[float]:
    """Coverage far from and near the best point, and the expected and true regret."""
    rng, dimension = np.random.default_rng(seed), 2 + seed % 3
    f = Draw(dimension, kind == "duels", rng)

    def answer(query: kpm.Query) -> object:
        x = point(query.params)
        if query.other is None:
            return rng.normal(f.gradient(x), 0.1 * f.slope)
        return "a" if rng.normal(f(x) - f(point(query.other))) > 0 else "b"

    space = {f"x{i}": (0.0, 1.0) for i in range(dimension)}
    gradient = kpm.Gradient(noise=0.1 * f.slope if told else None)
    known = {"kernel": f.kernel, "fit": False} if told else {}
    study = kpm.Study(space, kpm.Duel() if kind == "duels" else gradient, seed=seed, **known)
    best = loop(study, ROUNDS[kind], answer).best()
    centre, anywhere = point(best.params), rng.random((500, dimension))
    x = np.vstack([anywhere[:50], rng.normal(centre, 0.1, (50, dimension)).clip(0, 1)])
    belief = study.predict([*map(named, x)])
    inside = abs(f(x) - f(centre) - belief.mean) <= ndtri(0.95) * belief.std + 1e-12
    regret = f.maximum(np.vstack([centre, anywhere])) - f(centre)
    size = f.kernel.outputscale.sqrt().item()
    return [inside[:50].mean(), inside[50:].mean(), best.regret / size, regret / size]


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--functions", type=int, default=100)
    count = parser.parse_args(arguments).functions
    print("| | coverage, anywhere | coverage, near the best | expected regret | true regret |")
    print("|---|---|---|---|---|")
    for kind, told in product(ROUNDS, (True, False)):
        results = np.array([trial(kind, told, seed) for seed in range(count)])
        cells = zip(results.mean(0), results.std(0) / np.sqrt(count), strict=True)
        label = f"{kind}, hyperparameters {'told' if told else 'learned'}"
        print(f"| {label} |", " | ".join(f"{mean:.3f} ± {error:.3f}" for mean, error in cells), "|")


if __name__ == "__main__":
    main()
