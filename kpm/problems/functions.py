"""BoTorch's test functions, normalised so that one noise level means the same on all of them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from botorch import test_functions
from numpy.typing import ArrayLike, NDArray
from scipy.optimize import minimize
from scipy.special import expit

Array = NDArray[np.float64]


@dataclass(frozen=True)
class Function:
    """A function u to maximise on the unit cube, and simulated ways to observe it.

    u(x) = −source(low + x (high − low)) / divisor, with the bounds of `source`.

    Attributes:
        source: The BoTorch test function, which is to be minimised.
        divisor: The standard deviation of `source` over its box.
        gradient_noise: The standard deviation of the noise on each partial derivative: a tenth of
            the partials' root mean square over the cube.
        duels: The number of duels that a benchmark allows.
        gradients: The number of gradients, or of values, that a benchmark allows.
        value_noise: The standard deviation of the noise on a value.
        temperature: The difference in u at which the voter's odds are e to 1.

    Raises:
        ValueError: From any method, if a point is not in the unit cube of its dimension.

    Examples:
        >>> branin = kpm.problems.FUNCTIONS["branin"]
        >>> branin.vote(branin.argmax, [0, 0], np.random.default_rng(0))
        'a'
    """

    source: test_functions.SyntheticTestFunction
    divisor: float
    gradient_noise: float
    duels: int = 50
    gradients: int = 30
    value_noise: float = 0.1
    temperature: float = 0.1

    @property
    def dim(self) -> int:
        """The number of inputs."""
        return self.source.dim

    @cached_property
    def argmax(self) -> Array:
        """A maximiser of u: the published one, which is rounded, polished by L-BFGS-B."""
        low, high = self.source.get_buffer("bounds")
        starts = ((self.source.optimizers - low) / (high - low)).numpy()
        return minimize(
            lambda x: (-self.value(x), -self.gradient(x)),
            starts[0],
            jac=True,
            bounds=[(0, 1)] * self.dim,
        ).x

    @cached_property
    def maximum(self) -> float:
        """The largest value of u."""
        return float(self.value(self.argmax))

    def value(self, x: ArrayLike) -> Array:
        """u at points of shape `... x d`; the result has shape `...`."""
        return self._u(self._points(x)).numpy()

    def gradient(self, x: ArrayLike) -> Array:
        """The exact gradient of u at points of shape `... x d`, in that shape."""
        with torch.enable_grad():
            points = self._points(x).requires_grad_()
            return torch.autograd.grad(self._u(points).sum(), points)[0].numpy()

    def regret(self, x: ArrayLike) -> Array:
        """max u − u(x), at points of shape `... x d`."""
        return self.maximum - self.value(x)

    def noisy_value(self, x: ArrayLike, rng: np.random.Generator) -> float:
        """u at one point, with Gaussian noise."""
        return float(rng.normal(self.value(x), self.value_noise))

    def noisy_gradient(self, x: ArrayLike, rng: np.random.Generator) -> Array:
        """The gradient at one point, with independent Gaussian noise on each partial."""
        return rng.normal(self.gradient(x), self.gradient_noise)

    def vote(self, a: ArrayLike, b: ArrayLike, rng: np.random.Generator) -> str:
        """A simulated voter: "a" with probability sigmoid((u(a) − u(b))/temperature), else "b"."""
        odds = (self.value(a) - self.value(b)) / self.temperature
        return "a" if rng.random() < expit(odds) else "b"

    def _points(self, x: ArrayLike) -> torch.Tensor:
        points = np.array(x, dtype=np.float64)
        if points.shape[-1:] != (self.dim,):
            raise ValueError(f"A point has {self.dim} coordinates, but got shape {points.shape}.")
        if not np.all((points >= 0) & (points <= 1)):
            raise ValueError(f"Every coordinate must lie between 0 and 1, but got {points}.")
        return torch.from_numpy(points)

    def _u(self, x: torch.Tensor) -> torch.Tensor:
        low, high = self.source.get_buffer("bounds")
        return -self.source(torch.lerp(low, high, x)).reshape(x.shape[:-1]) / self.divisor


FUNCTIONS = {
    "branin": Function(test_functions.Branin(), 51.25353, 0.54201),
    "camel": Function(test_functions.SixHumpCamel(bounds=[(-2, 2), (-1, 1)]), 1.17507, 0.83096),
    "hartmann3": Function(test_functions.Hartmann(3), 0.95562, 0.39209),
    "hartmann6": Function(test_functions.Hartmann(6), 0.38490, 0.28751, duels=100, gradients=60),
}
"""The four problems of the benchmark."""

MORE_FUNCTIONS = {
    "ackley2": Function(test_functions.Ackley(2, bounds=[(-3, 7), (-6, 4)]), 3.02826, 0.94612),
    "rosenbrock3": Function(test_functions.Rosenbrock(3, bounds=[(-1.5, 2)] * 3), 575.756, 0.536),
    "styblinski4": Function(
        test_functions.StyblinskiTang(4, bounds=[(-5, 4.5)] * 4), 48.92707, 0.90264, 80, 40
    ),
    "levy5": Function(test_functions.Levy(5, bounds=[(-7, 4)] * 5), 21.92616, 0.39836, 80, 50),
}
"""Other dimensions and shapes, so that the defaults suit more than four problems."""
