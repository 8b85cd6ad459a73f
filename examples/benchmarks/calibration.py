"""Whether a study's intervals and its expected regret hold, on functions drawn from its prior.

Each function has its own lengthscales and amplitude. The study is told them, or learns them while
it optimises.
"""

import numpy as np
import torch
from scipy.optimize import minimize
from scipy.special import ndtri

import kpm
from examples.benchmarks.harness import Result, Suite
from examples.benchmarks.trials import cube, loop, named, point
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


def play(told: bool, problem: str, seed: int) -> Result:
    """Coverage far from and near the best point, and the expected and true regret."""
    kind, rng, dimension = problem.partition("/")[0], np.random.default_rng(seed), 2 + seed % 3
    f = Draw(dimension, kind == "duels", rng)

    def answer(query: kpm.Query) -> object:
        x = point(query.params)
        if query.other is None:
            return rng.normal(f.gradient(x), 0.1 * f.slope)
        return "a" if rng.normal(f(x) - f(point(query.other))) > 0 else "b"

    space = cube(dimension)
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
    return {
        "coverage, anywhere": inside[:50].mean(),
        "coverage, near the best": inside[50:].mean(),
        "expected regret": best.regret / size,
        "true regret": regret / size,
    }


PROBLEMS = [f"{kind}/prior" for kind in ROUNDS]
SUITES = {"calibration": Suite(play, {"kpm-told": True, "kpm": False}, PROBLEMS, range(50))}
