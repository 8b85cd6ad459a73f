"""Simulated beams with two mirrors, and with knobs that change the spot's width or height."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

import kpm

PIXELS = np.stack(np.meshgrid(*[np.linspace(-0.6, 0.6, 50)] * 2, indexing="ij"), -1)
WAIST, NOISE = 0.0866, 0.02
"""The spot's standard deviation in focus, and that of the noise on a pixel and on the meter."""
STREAM = 0xF0C5

SHAPES: dict[str, dict[str, Any]] = {
    "focus": {},
    "raw counts": {"counts": (4000, 100)},
    "short focus": {"lenses": ((4.0, 4.0),)},
    "steering focus": {"steering": 0.4},
    "astigmatism": {"lenses": ((2.0, 0.5), (-0.5, 2.0))},
    "attenuator": {"lenses": ((0.0, 0.0),), "polariser": 1.2},
    "idle knob": {"lenses": ((0.0, 0.0),)},
    "widening mirror": {"widening": 1.5},
}


@dataclass(frozen=True)
class Lenses:
    """The first two knobs steer a Gaussian beam. The camera's offsets are 0 for the others.

    Attributes:
        centre: The best setting.
        lenses: For each other knob, by how many Rayleigh ranges it moves the focus of each axis.
        polariser: By how many radians the third knob turns one.
        steering: How far the third knob moves the spot, along a diagonal.
        widening: By how many Rayleigh ranges the first mirror moves the focus.
        counts: The camera's gain and background.
    """

    centre: np.ndarray
    lenses: tuple[tuple[float, float], ...] = ((3**0.5, 3**0.5),)
    polariser: float = 0.0
    steering: float = 0.0
    widening: float = 0.0
    counts: tuple[float, float] = (1, 0)
    best_power = 1.0

    @classmethod
    def random(cls, shape: str, seed: int) -> Self:
        """The mirrors are up to 0.35 from their best at 0, and each other knob 0.4 to 0.7."""
        beam, rng = cls(np.zeros(0), **SHAPES[shape]), np.random.default_rng([STREAM, seed])
        others = [rng.choice([-1, 1]) * rng.uniform(0.4, 0.7) for _ in beam.lenses]
        return replace(beam, centre=np.append(rng.uniform(-0.35, 0.35, 2), others))

    @property
    def space(self) -> dict[str, tuple[float, float]]:
        return {f"k{i + 1}": (-1.0, 1.0) for i in range(len(self.centre))}

    def _light(self, params: Mapping[str, float], places: np.ndarray) -> np.ndarray:
        error = np.array([params[name] for name in self.space]) - self.centre
        widths = np.hypot(1, error[2:] @ self.lenses + self.widening * error[0])
        away = (places + error[:2] + self.steering * error[2] / 2**0.5) / (WAIST * widths)
        height = np.cos(self.polariser * error[2]) ** 2 / widths.prod()
        return height * np.exp(-np.square(away).sum(-1) / 2)

    def power(self, params: Mapping[str, float]) -> float:
        return float(self._light(params, np.zeros(2)))

    def image(self, params: Mapping[str, float]) -> np.ndarray:
        return self._light(params, PIXELS)

    def reward(self, query: Any) -> float:
        return self.power(query.params) if query.feedback == "value" else 0.0

    def measure(self, query: Any, rng: np.random.Generator) -> Any:
        if query.feedback == "value":
            return rng.normal(self.power(query.params), NOISE)
        gain, background = self.counts
        return background + gain * rng.normal(self.image(query.params), NOISE)

    def study(self, seed: int) -> kpm.Study:
        camera = kpm.Screen(np.pad(PIXELS, [(0, 0), (0, 0), (0, len(self.lenses))]))
        start = dict.fromkeys(self.space, 0.0)
        return kpm.Study(self.space, [kpm.Value(), camera], start=start, seed=seed)
