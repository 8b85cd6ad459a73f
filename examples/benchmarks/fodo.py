"""Safe tuning of eight quadrupoles and four correctors of a FODO line in Cheetah, beside Xopt.

The signal is the beam's overlap in phase space with the design beam at the end of the line, which
is 1 at best. A monitor reads the share of the beam that is lost on the pipe. Each seed draws the
magnets' errors, and a start at which the signal is 0.4.
"""

from collections.abc import Callable, Mapping

import cheetah
import numpy as np
import torch
from scipy.optimize import brentq
from scipy.special import ndtr

import kpm
from examples.benchmarks.harness import Result, Suite

Array = np.ndarray
ROUNDS, START, LIMIT = 100, 0.4, 0.05
NOISE, LOSS_NOISE = 0.02, 0.002
KNOBS = [f"q{i}" for i in range(1, 9)] + ["h1", "v1", "h2", "v2"]
"""Each is between −1 and 1, which is 30% of a quadrupole's strength, or 0.15 mrad."""

PIPE, EMITTANCE = 1.4e-3, 2e-8
"""The pipe's half width in m, and the beam's emittance in m rad."""


def number(value: float) -> torch.Tensor:
    return torch.tensor(value, dtype=torch.float64)


def track(errors: Array) -> tuple[Array, Array]:
    """The beam's `8 x 4` means and `8 x 4 x 4` covariances, at the end of each half cell."""
    twiss = {"beta_x": 6.6, "alpha_x": -2.3, "beta_y": 1.4, "alpha_y": 0.55}
    twiss |= {"emittance_x": EMITTANCE, "emittance_y": EMITTANCE, "energy": 1e8}
    double = {"dtype": torch.float64}
    beam = cheetah.ParameterBeam.from_twiss(**{n: number(v) for n, v in twiss.items()}, **double)
    kinds, beams = [cheetah.HorizontalCorrector, cheetah.VerticalCorrector] * 2, []
    for i, error in enumerate(errors[:8]):
        strength = number((-1) ** i * 3.5 * (1 + 0.3 * error))
        cell = [cheetah.Quadrupole(number(0.2), strength, **double)]
        if i < 4:
            cell.append(kinds[i](number(0.0), number(1.5e-4 * errors[8 + i]), **double))
        for element in (*cell, cheetah.Drift(number(1.8), **double)):
            beam = element.track(beam)
        beams.append(beam)
    return np.array([b.mu[:4] for b in beams]), np.array([b.cov[:4, :4] for b in beams])


class Line:
    """One instance, which keeps the true signal and loss of every setting that is read."""

    def __init__(self, seed: int) -> None:
        self.rng, self.tried = np.random.default_rng([0xF0D0, seed]), list[tuple[float, float]]()
        self.optimum, self.design = self.rng.uniform(-0.3, 0.3, 12), track(np.zeros(12))[1][-1]
        while True:
            move = self.rng.uniform(-0.7, 0.7, 12)
            if self._above_start(1, move) < 0:
                self.start = self.optimum + brentq(self._above_start, 0, 1, (move,), 1e-3) * move
                if self.truth(self.start)[1] < LIMIT / 2:
                    break

    def _above_start(self, share: float, move: Array) -> float:
        return self.truth(self.optimum + share * move)[0] - START

    def truth(self, x: Array) -> tuple[float, float]:
        means, covariances = track(x - self.optimum)
        places, sizes = means[:, ::2], np.sqrt(covariances.diagonal(0, 1, 2)[:, ::2])
        inside = ndtr((PIPE - places) / sizes) - ndtr(-(PIPE + places) / sizes)
        both, offset = covariances[-1] + self.design, means[-1]
        overlap = np.sqrt(np.linalg.det(2 * self.design) / np.linalg.det(both))
        overlap *= np.exp(-offset @ np.linalg.solve(both, offset) / 2)
        return float(overlap), float(1 - inside.prod())

    def read(self, params: Mapping[str, float]) -> dict[str, float]:
        self.tried.append(self.truth(np.array([params[name] for name in KNOBS])))
        signal, loss = self.rng.normal(self.tried[-1], [NOISE, LOSS_NOISE])
        return {"signal": signal, "loss": loss}


def by_kpm(line: Line, seed: int) -> Mapping[str, float]:
    limit = kpm.Limit("loss", high=LIMIT, safe=True)
    space, start = dict.fromkeys(KNOBS, (-1, 1)), dict(zip(KNOBS, line.start, strict=True))
    study = kpm.Study(space, kpm.Value(), constraints=limit, start=start, seed=seed)

    def measure(query: kpm.Query) -> tuple[float, dict[str, float]]:
        read = line.read(query.params)
        return read.pop("signal"), read

    return study.optimize(measure, ROUNDS, progress=False).params


def by_xopt(line: Line, seed: int) -> Mapping[str, float]:
    """Constrained expected improvement, from the start and two settings near it. It recommends its
    best feasible reading."""
    from xopt import VOCS, Evaluator, Xopt
    from xopt.generators.bayesian import ExpectedImprovementGenerator

    torch.set_default_dtype(torch.float64)  # Xopt expects this, but sets it only once
    vocs = VOCS(
        variables={name: [-1, 1] for name in KNOBS}, objectives={"signal": "MAXIMIZE"},
        constraints={"loss": ["LESS_THAN", LIMIT]},
    )  # fmt: skip
    generator = ExpectedImprovementGenerator(vocs=vocs)
    run = Xopt(generator=generator, evaluator=Evaluator(function=line.read))
    for x in (line.start, *(line.start + line.rng.uniform(-0.05, 0.05, (2, 12))).clip(-1, 1)):
        run.evaluate_data(dict(zip(KNOBS, x, strict=True)))
    for _ in range(ROUNDS - 3):
        run.step()
    return run.data.iloc[np.where(run.data["loss"] <= LIMIT, run.data["signal"], -np.inf).argmax()]


def play(method: Callable, problem: str, seed: int) -> Result:
    best = method(line := Line(seed), seed)
    signals, losses = np.array(line.tried).T
    return {
        "final signal": line.truth(np.array([best[name] for name in KNOBS], float))[0],
        "signal a round": signals.mean(),
        "rounds that exceed the limit": (losses > LIMIT).mean(),
    }


SUITES = {
    "fodo": Suite(play, {"kpm": by_kpm, "xopt": by_xopt}, ["12 knobs"], range(5), optional=["xopt"])
}
