"""A simulated optical bench, on which the study's model is only roughly right."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any, ClassVar

import numpy as np
from scipy.ndimage import map_coordinates
from scipy.signal import fftconvolve

from kpm._extras import require
from kpm.problems.laser import CENTRE_RANGE
from kpm.study import Clock, Query, Screen, Study, Value
from kpm.study.internal import Array

# Lengths are in mm. A mirror turned by 1 mrad moves the focus by 2 × 500 mm × 0.001 = 1 mm.
WAVELENGTH, FOCAL_LENGTH, WAIST, IRIS_RADIUS, PINHOLE_RADIUS = 633e-6, 500.0, 1.0, 0.6, 0.075
ABERRATIONS = {(2, 2): 0.3, (3, 1): 0.4}
"""Astigmatism and coma: Zernike orders, and their phases in radians rms."""
GRID, STEP = 640, 0.0125
"""The simulated field: 8 mm wide, far wider than the iris, and 12 samples across the pinhole."""
PIXELS = 0.012 * (np.moveaxis(np.indices((100, 100)), 0, -1) - 49.5)
"""The centres of the camera's pixels, 12 µm apart, about the pinhole."""
JITTER, METER_NOISE, PHOTONS, PIXEL_NOISE = 0.05, 0.01, 200, 0.05
"""A shot's relative noise, the meter's own, a pixel's count at power 1, and its read noise."""
STREAM = 0xBE7C
"""A random stream of its own, so that a study with the same seed does not start on the answer."""


@dataclass(frozen=True)
class Bench:
    """A mirror steers a clipped, aberrated beam onto a pinhole. It needs LightPipes.

    Settings are the mirror's angles "x" and "y" in mrad and, if the beam drifts, the "time".
    Running earns the transmitted power, which is at most 1, and reads it. A camera of 100 × 100
    pixels can take the pinhole's place, and earns nothing. Noise grows with the signal.

    Attributes:
        centre: The best setting at time 0.
        gain: How far the beam moves along each axis, relative to the mirror's calibration.
        rotation: The orientation of the aberrations, in radians.
        drift: How far the best setting moves in a unit of time, in mrad. It circles the origin.

    Raises:
        ValueError: If `centre` is not two numbers within 1 of the origin.

    Examples:
        >>> kpm.problems.Bench(centre=(0.5, 0.0)).best_params()
        {'x': 0.5, 'y': 0.0}
    """

    space: ClassVar[Mapping[str, tuple[float, float]]] = {"x": (-1.0, 1.0), "y": (-1.0, 1.0)}
    best_power: ClassVar[float] = 1.0
    offsets: ClassVar[Array] = -PIXELS
    """The turn of the mirror that would, by its calibration, put a pixel's light on the pinhole."""

    centre: tuple[float, float]
    gain: tuple[float, float] = (1.1, 0.9)
    rotation: float = 0.0
    drift: float = 0.0

    def __post_init__(self) -> None:
        if np.shape(self.centre) != (2,) or not np.hypot(*self.centre) <= 1:
            raise ValueError(
                f"centre must be two numbers within 1 of the origin, not {self.centre}"
            )

    @classmethod
    def random(cls, seed: int, drift: float = 0.0) -> Bench:
        """The centre is uniform in [−0.7, 0.7]², and each gain is 10% too high or too low."""
        rng = np.random.default_rng([STREAM, seed])
        x, y = rng.uniform(-CENTRE_RANGE, CENTRE_RANGE, 2).tolist()
        u, v = rng.choice([0.9, 1.1], 2).tolist()
        return cls((x, y), (u, v), rng.uniform(0, 2 * np.pi), drift)

    def best_params(self, time: float = 0.0) -> dict[str, float]:
        """The setting with the most power."""
        start = complex(*self.centre)
        now = start and start * np.exp(1j * self.drift * time / abs(start))
        return {"x": float(now.real), "y": float(now.imag)}

    def power(self, params: Mapping[str, float]) -> float:
        """The transmitted power, without noise."""
        return float(self._read(focus()[1], params, np.zeros((1, 2)))[0])

    def image(self, params: Mapping[str, float]) -> Array:
        """The camera's `100 x 100` irradiances times the pinhole's area, without noise."""
        return self._read(focus()[0], params, PIXELS)

    def _read(self, profile: Array, params: Mapping[str, float], places: Array) -> Array:
        best = self.best_params(params.get("time", 0.0))
        beam = np.multiply(self.gain, [params[name] - best[name] for name in self.space])
        turned = (places - beam) @ [1, 1j] * np.exp(-1j * self.rotation) / STEP
        row, column = focus()[2]
        return map_coordinates(profile, [row + turned.imag, column + turned.real], order=1)

    def reward(self, query: Query) -> float:
        """What a query earns: the power, or 0 while the camera is in."""
        return 0.0 if query.feedback == "screen" else self.power(query.params)

    def measure(self, query: Query, rng: np.random.Generator) -> Array | float:
        """The noisy result of a query, ready for `Study.tell`."""
        shot = rng.normal(1, JITTER)
        if query.feedback == "screen":
            light = rng.poisson(PHOTONS * shot * self.image(query.params)) / PHOTONS
            return rng.normal(light, PIXEL_NOISE)
        return rng.normal(shot * self.power(query.params), METER_NOISE)

    def study(self, seed: int | None = None, duration: float = 100.0, **options: Any) -> Study:
        """A study that knows only the calibration. With drift, "time" is a clock.

        `duration` has no effect, since a clock needs no bounds.
        """
        space = {**self.space, **({"time": Clock()} if self.drift else {})}
        options.setdefault("feedback", [Value(), Screen(self.offsets)])
        return Study(space, seed=seed, **options)


@cache
def focus() -> tuple[Array, Array, tuple[int, ...]]:
    """The irradiance in the focal plane, the power through a pinhole at each point, its peak."""
    optics = require("LightPipes", "optics")
    field = optics.GaussBeam(optics.Begin(GRID * STEP, WAVELENGTH, GRID), WAIST)
    field = optics.CircAperture(field, IRIS_RADIUS)
    for (n, m), phase in ABERRATIONS.items():
        field = optics.Zernike(field, n, m, IRIS_RADIUS, phase, units="rad")
    field = optics.Fresnel(optics.Lens(field, FOCAL_LENGTH), FOCAL_LENGTH)
    irradiance, radius = optics.Intensity(field), round(PINHOLE_RADIUS / STEP)
    pinhole = np.hypot(*np.indices((2 * radius + 1,) * 2) - radius) <= radius
    power = fftconvolve(irradiance, pinhole / pinhole.sum(), "same")
    peak = tuple(map(int, np.unravel_index(power.argmax(), power.shape)))
    return irradiance / power.max(), power / power.max(), peak
