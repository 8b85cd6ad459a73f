"""A simulated Gaussian beam, seen by cameras that are not mounted as the study is told."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.stats import ortho_group

from kpm.study import Clock, Query, Screen, Study, Value
from kpm.study.internal import Array

WIDTH, NOISE = 0.2, 0.02
"""The beam's standard deviation on a camera, and that of the noise on a pixel and on the meter."""

PIXELS = np.stack(np.meshgrid(*[np.linspace(-1, 1, 40)] * 2, indexing="ij"), -1)

CENTRE_RANGE, GAINS = 0.6, (0.6, 1.5)
"""A random beam's best setting is within this of 0 on each knob. A random map has such gains."""

MIRRORS = np.kron([[1.0, 0.4], [0.5, 1.0]], np.eye(2)) / 1.2
"""How far each of four knobs moves the spot on the near camera and on the far one."""

STREAM = 0x57EE
"""A random stream of its own, so that a study with the same seed does not start on the answer."""


@dataclass(frozen=True, eq=False)
class Steering:
    """Two knobs steer a beam onto a target, or four into a fibre, which needs its angle right too.

    Running earns the power, at most 1, and reads it. A camera of 40 × 40 pixels earns nothing. Two
    knobs have one, "screen". Four have "near" and "far", and each shows the spot in its own plane.

    Attributes:
        centre: The best setting: two numbers or four, for the knobs "k1", "k2" and so on.
        map: What takes the offsets that the study is told to the true ones. By default, none.
        jumps: By time, how far the best setting moves then.

    Raises:
        ValueError: If there are not two knobs or four.

    Examples:
        >>> kpm.problems.Steering(centre=(0.5, 0.0)).power({"k1": 0.5, "k2": 0.0})
        1.0
    """

    centre: tuple[float, ...]
    map: Array | None = None
    jumps: Mapping[float, Array] = field(default_factory=dict)
    best_power = 1.0

    def __post_init__(self) -> None:
        if np.shape(self.centre) not in ((2,), (4,)):
            raise ValueError(f"centre must be two numbers or four, not {self.centre}")

    @classmethod
    def random(cls, seed: int, knobs: int = 2, mounted: bool = False, jumps: int = 0) -> Steering:
        """A beam whose best setting is uniform within ±0.6.

        Args:
            seed: Which one.
            knobs: 2 or 4.
            mounted: Whether the offsets are right. If not, the map has any rotation, either
                handedness, and gains from 0.6 to 1.5.
            jumps: How often it jumps by two widths, at whole times from 5 to 79.
        """
        rng = np.random.default_rng([STREAM, seed])
        centre = now = rng.uniform(-CENTRE_RANGE, CENTRE_RANGE, knobs)
        turn = rng.uniform(*GAINS, (knobs, 1)) * ortho_group.rvs(knobs, random_state=rng)
        moves = {}
        for time in np.sort(rng.choice(np.arange(5, 80), jumps, replace=False)).tolist():
            steps = rng.standard_normal((64, knobs))
            steps *= 2 * WIDTH / np.linalg.norm(steps, axis=1, keepdims=True)
            moves[time] = steps[(np.abs(now + steps).max(1) <= CENTRE_RANGE).argmax()]
            now = now + moves[time]
        return cls(tuple(centre.tolist()), None if mounted else turn, moves)

    @property
    def space(self) -> dict[str, tuple[float, float]]:
        """The knobs and their bounds."""
        return {f"k{i + 1}": (-1.0, 1.0) for i in range(len(self.centre))}

    @property
    def offsets(self) -> dict[str, Array]:
        """For each camera, the turn of the knobs that should centre a spot at each pixel."""
        turns, names = np.linalg.inv(self._response), ["near", "far"]
        if len(self.centre) == 2:
            return {"screen": PIXELS}
        return {name: PIXELS @ turns[2 * i : 2 * i + 2] for i, name in enumerate(names)}

    @property
    def _response(self) -> Array:
        return np.eye(2) if len(self.centre) == 2 else MIRRORS

    def best_params(self, time: float = 0.0) -> dict[str, float]:
        """The setting with the most power."""
        now = np.array(self.centre) + sum(move for t, move in self.jumps.items() if t <= time)
        return dict(zip(self.space, now.tolist(), strict=True))

    def _error(self, params: Mapping[str, float]) -> Array:
        best = self.best_params(params.get("time", 0.0))
        return np.array([best[name] - params[name] for name in self.space])

    def power(self, params: Mapping[str, float]) -> float:
        """The power, without noise."""
        return float(_profile(self._error(params) @ self._response))

    def image(self, params: Mapping[str, float], camera: str = "screen") -> Array:
        """A camera's `40 x 40` pixels, without noise."""
        turn = np.eye(len(self.centre)) if self.map is None else self.map
        plane = 2 * list(self.offsets).index(camera)
        true = np.linalg.inv(self._response) @ turn
        away = -np.linalg.solve(true.T, self._error(params))[plane : plane + 2] + PIXELS
        return _profile(away @ true[plane : plane + 2] @ self._response)

    def reward(self, query: Query) -> float:
        """What a query earns: the power, or 0 while a camera is in."""
        return self.power(query.params) if query.feedback == "value" else 0.0

    def measure(self, query: Query, rng: np.random.Generator) -> Array | float:
        """The noisy result of a query, ready for `Study.tell`."""
        if query.feedback == "value":
            return rng.normal(self.power(query.params), NOISE)
        return rng.normal(self.image(query.params, query.feedback), NOISE)

    def study(
        self, seed: int | None = None, calibration: float | None = None, **options: Any
    ) -> Study:
        """A study that is told the offsets, and "time" if the beam jumps. It takes `options`."""
        screens = [
            Screen(o, name=name, calibration=calibration) for name, o in self.offsets.items()
        ]
        options.setdefault("feedback", [Value(), *screens])
        return Study(
            {**self.space, **({"time": Clock()} if self.jumps else {})}, seed=seed, **options
        )


def _profile(away: Array) -> Array:
    return np.exp(-np.square(away).sum(-1) / (2 * WIDTH**2))
