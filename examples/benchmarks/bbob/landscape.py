"""A BBOB function to minimise on [−5, 5]^d, and the scales that its scores and its noise use."""

from functools import cache, cached_property

import ioh
import numpy as np

BOUND = 5.0
FUNCTIONS = range(1, 25)
# f7 is a staircase. f16 and f23 are rough at the scale of a central difference.
WITHOUT_GRADIENT = (7, 16, 23)
STEP = 1e-5
FLOOR = -8.0
GAP_SAMPLES, GRADIENT_SAMPLES = 4096, 256


class Landscape:
    """One instance of one function. A gap is a value less the least value."""

    def __init__(self, function: int, dim: int, instance: int) -> None:
        self.dim = dim
        self._source = ioh.get_problem(function, instance, dim, ioh.ProblemClass.BBOB)
        self.argmin, self.minimum = np.array(self._source.optimum.x), self._source.optimum.y
        rng = np.random.default_rng([function, dim, instance])
        self._sample = rng.uniform(-BOUND, BOUND, (GAP_SAMPLES, dim))
        gaps = self._values(self._sample) - self.minimum
        self.median_gap = float(np.median(gaps))
        self.voter_floor = float(np.percentile(gaps, 1)) / 10

    @cached_property
    def median_gradient_norm(self) -> float:
        gradients = [self.gradient(x) for x in self._sample[:GRADIENT_SAMPLES]]
        return float(np.median(np.linalg.norm(gradients, axis=1)))

    def value(self, x: np.ndarray) -> float:
        if np.shape(x) != (self.dim,) or not np.all(np.abs(x) <= BOUND + 1e-9):
            raise ValueError(f"{x} is not a point of [−{BOUND}, {BOUND}]^{self.dim}.")
        return float(self._source(x))

    def gradient(self, x: np.ndarray) -> np.ndarray:
        steps = STEP * np.eye(self.dim)
        return (self._values(x + steps) - self._values(x - steps)) / (2 * STEP)

    def gap(self, x: np.ndarray) -> float:
        return max(self.value(x) - self.minimum, 0.0)

    def score(self, gap: float) -> float:
        """log10 of a gap over the box's median gap, and no less than the floor."""
        return float(np.log10(max(gap / self.median_gap, 10**FLOOR)))

    def _values(self, points: np.ndarray) -> np.ndarray:
        return np.array(self._source(points.tolist()))


@cache
def landscape(function: int, dim: int, instance: int) -> Landscape:
    """The landscape, sampled once in a process."""
    return Landscape(function, dim, instance)
