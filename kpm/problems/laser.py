"""A simulated laser to align: that of the paper's appendix C.6, with continuous settings."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from kpm.study import Query, Screen, Silent, Stencil, Study, Value

Array = NDArray[np.float64]

CENTRE_RANGE = 0.7
"""A random beam's centre lies within this of 0 on each axis, so the optimum is not on a bound."""

STREAM = 0xBEA4
"""A random stream of its own, so that a study with the same seed does not start on the answer."""


@dataclass(frozen=True)
class Laser:
    """A beam of intensity f(z) = exp(−‖z − centre‖²), and a target of nine points.

    Running at a setting earns the power, which is the mean of f over the target. Inserting the
    screen earns nothing, and reads f at all nine points.

    Attributes:
        centre: Where the beam is brightest, which is also the best setting.
        direct: Whether running also reads the power. If not, only the screen teaches anything.
        power_noise: The standard deviation of the noise on a reading of the power.
        screen_noise: The same for each reading of the screen.

    Raises:
        ValueError: If `centre` is not two numbers between −1 and 1.

    Examples:
        >>> laser = kpm.problems.Laser(centre=(0.5, 0.0))
        >>> laser.regret({"x": 0.5, "y": 0.0})
        0.0
    """

    space: ClassVar[Mapping[str, tuple[float, float]]] = {"x": (-1.0, 1.0), "y": (-1.0, 1.0)}
    offsets: ClassVar[Array] = np.array(list(product([-0.5, 0.0, 0.5], repeat=2)))

    centre: tuple[float, float]
    direct: bool = True
    power_noise: float = 0.3
    screen_noise: float = 0.05

    def __post_init__(self) -> None:
        if np.shape(self.centre) != (2,) or not np.all(np.abs(self.centre) <= 1):
            raise ValueError(f"centre must be two numbers between -1 and 1, not {self.centre}")

    @classmethod
    def random(cls, seed: int, direct: bool = True) -> Laser:
        """A laser whose centre is uniform in [−0.7, 0.7]²."""
        rng = np.random.default_rng([STREAM, seed])
        x, y = rng.uniform(-CENTRE_RANGE, CENTRE_RANGE, 2).tolist()
        return cls((x, y), direct)

    @property
    def best_params(self) -> dict[str, float]:
        """The setting with the most power."""
        return dict(zip(self.space, self.centre, strict=True))

    @property
    def best_power(self) -> float:
        """The power at the best setting."""
        return self.power(self.best_params)

    def intensity(self, z: ArrayLike) -> Array:
        """f at points of shape `... x 2`; the result has shape `...`."""
        return np.exp(-np.square(np.subtract(z, self.centre)).sum(-1))

    def screen(self, params: Mapping[str, float]) -> Array:
        """f at the nine points of the target, without noise."""
        return self.intensity(self.offsets + np.array([params[name] for name in self.space]))

    def power(self, params: Mapping[str, float]) -> float:
        """The power on the target, without noise."""
        return float(self.screen(params).mean())

    def regret(self, params: Mapping[str, float]) -> float:
        """The power lost by running at this setting."""
        return self.best_power - self.power(params)

    def reward(self, query: Query) -> float:
        """What a query earns: the power, or 0 while the screen is in."""
        return 0.0 if query.feedback == "screen" else self.power(query.params)

    def measure(self, query: Query, rng: np.random.Generator) -> Array | float | None:
        """The noisy result of a query, ready for `Study.tell`."""
        if query.feedback == "screen":
            return rng.normal(self.screen(query.params), self.screen_noise)
        return rng.normal(self.power(query.params), self.power_noise) if self.direct else None

    def study(self, seed: int | None = None, **options: Any) -> Study:
        """A study of this laser, told the noise levels. `options` go to `Study`."""
        running = Value(noise=self.power_noise) if self.direct else Silent()
        options.setdefault("feedback", [running, Screen(self.offsets, noise=self.screen_noise)])
        target = Stencil(self.offsets, np.full(len(self.offsets), 1 / len(self.offsets)))
        return Study(dict(self.space), objective=target, seed=seed, **options)
