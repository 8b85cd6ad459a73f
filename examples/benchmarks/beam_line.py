"""The ARES Experimental Area (Kaiser and others, 2022) in Cheetah, beside a response matrix.

A screen reads the beam's position and size in both planes, in mm and to 10 µm. Each seed draws an
incoming beam and the misalignments.
"""

from collections.abc import Callable, Mapping
from functools import partial

import cheetah
import numpy as np
import torch
from scipy.optimize import lsq_linear

import kpm
from examples.benchmarks.harness import Result, Suite

Array = np.ndarray
OUTPUTS, NOISE, ROUNDS, SLIT = ["x", "width", "y", "height"], 0.01, 60, 0.1
KNOBS = {
    "screen": {"q1": (0, 72), "q2": (-72, 0), "q3": (0, 72), "ch": (-6.2, 6.2), "cv": (-6.2, 6.2)},
    "slit": {"q1": (0, 30), "q2": (-30, 0), "q3": (0, 30), "ch": (-4, 4), "cv": (-4, 4)}
    | {"ch0": (-1, 1), "cv0": (-1, 1)},
}
"""Quadrupoles are in 1/m², and correctors in mrad."""


def number(value: object) -> torch.Tensor:
    return torch.tensor(value, dtype=torch.float64)


def transmission(out: Mapping[str, torch.Tensor]) -> torch.Tensor:
    """The share of a Gaussian beam that goes through a square slit."""

    def share(place: torch.Tensor, size: torch.Tensor) -> torch.Tensor:
        size = size.abs() + 1e-9
        return torch.special.ndtr((SLIT - place) / size) - torch.special.ndtr(
            -(SLIT + place) / size
        )

    return share(out["x"], out["width"]) * share(out["y"], out["height"])


class BeamLine:
    """One instance of a task, which counts the output that is lost."""

    def __init__(self, task: str, seed: int) -> None:
        self.rng, self.knobs = np.random.default_rng(seed), KNOBS[task]
        self.low, self.high = np.array([*self.knobs.values()], dtype=float).T
        uniform, self.losses = self.rng.uniform, list[float]()
        ranges = {"mu_{}": (-1e-3, 1e-3), "mu_p{}": (-1e-4, 1e-4)}
        ranges |= {"sigma_{}": (5e-5, 5e-4), "sigma_p{}": (5e-6, 5e-5)}
        moments = {key.format(p): number(uniform(*r)) for p in "xy" for key, r in ranges.items()}
        self.beam = cheetah.ParameterBeam.from_parameters(**moments, dtype=torch.float64)
        self.misalignments = uniform(-4e-4, 4e-4, (4, 2))
        self.start = np.array([10.0, -10, 10, 0, 0, 0, 0][: len(self.low)])
        self.target = uniform([-2, 0, -2, 0], [2, 0.5, 2, 0.5]) * (task == "screen")
        seen = self.see(self.start)
        self.gains = (self.see(self.start + np.isin([*self.knobs], ["ch", "cv"])) - seen)[::2]
        if task == "slit":  # the beam starts about its own size off the slit
            off = seen[1::2].clip(0.15) * [1, -1]
            self.start[3:5] = ((off - seen[::2]) / self.gains).clip(-4, 4)

    def see(self, x: Array) -> Array:
        k, kicks = x[:3], 1e-3 * np.append(x[3:], [0, 0])
        drift, thin = (lambda m: cheetah.Drift(number(m), dtype=torch.float64)), number(0.0)
        quads = [
            cheetah.Quadrupole(number(0.122), number(k1), number(off), dtype=torch.float64)
            for k1, off in zip(k, self.misalignments, strict=False)
        ]
        kinds = [cheetah.HorizontalCorrector, cheetah.VerticalCorrector] * 2
        ch, cv, ch0, cv0 = (
            kind(thin, number(kick), dtype=torch.float64)
            for kind, kick in zip(kinds, kicks, strict=False)
        )
        line = [ch0, cv0, drift(0.175), quads[0], drift(0.428), quads[1], drift(0.214), cv]
        line += [drift(0.214), quads[2], drift(0.189), ch, drift(0.46)]
        out, (dx, dy) = cheetah.Segment(line).track(self.beam), self.misalignments[3]
        return 1e3 * np.array([out.mu_x - dx, out.sigma_x, out.mu_y - dy, out.sigma_y], dtype=float)

    def screen(self, x: Array) -> Array:
        self.losses.append(1.0)
        return self.rng.normal(self.see(x), NOISE)

    def share(self, x: Array) -> float:
        return float(transmission(dict(zip(OUTPUTS, number(self.see(x)), strict=True))))

    def meter(self, x: Array) -> float:
        self.losses.append(1 - (share := self.share(x)))
        return share * self.rng.normal(1, 0.03) + self.rng.normal(0, 0.01)

    def error(self, x: Array) -> float:
        """The mean distance of the four outputs from their targets, in µm."""
        return 1e3 * float(np.abs(self.see(x) - self.target).mean())

    def point(self, params: Mapping[str, float]) -> Array:
        return np.array([params[name] for name in self.knobs])

    def study(self, feedback: object, **options: object) -> kpm.Study:
        start = dict(zip(self.knobs, self.start, strict=True))
        return kpm.Study(self.knobs, feedback, start=start, seed=0, **options)


def response_matrix(
    line: BeamLine, images: int, probe: float, patience: float
) -> tuple[Array, Array]:
    """The setting that it ends at, and the outputs' last misses there.

    It measures a matrix on the first five knobs by differences, takes damped least-squares steps
    with Broyden's update, and measures anew once `patience` steps have failed.
    """
    scale, x, radius = (line.high - line.low) * np.eye(len(line.low))[:5], line.start, 5 * probe
    miss = line.screen(x) - line.target
    while len(line.losses) + 6 <= images:
        steps = np.where(x[:5] > 0.9 * line.high[:5] + 0.1 * line.low[:5], -probe, probe)
        seen = np.array([line.screen(x + move) for move in steps[:, None] * scale])
        matrix, failures = (seen - line.target - miss).T / steps, 0
        while len(line.losses) < images and failures < patience:
            rooms = ((end - x)[:5] / scale.diagonal() for end in (line.low, line.high))
            low, high = (room.clip(-radius, radius) for room in rooms)
            damped = np.vstack([matrix, 0.1 * np.eye(5)])
            step = lsq_linear(damped, np.append(-miss, np.zeros(5)), (low - 1e-9, high + 1e-9)).x
            new = line.screen(x + step @ scale) - line.target
            matrix += np.outer(new - miss - matrix @ step, step) / (step @ step + 1e-4)
            if new @ new < miss @ miss:
                x, miss, radius = x + step @ scale, new, min(1.5 * radius, 0.25)
            else:
                failures, radius = failures + 1, max(radius / 2, 0.02)
    return x, miss


def lattice(params: Mapping[str, float], polarity: float = 1) -> list[float]:
    """The outputs in linear optics, for aligned magnets and a centred beam of average size.

    With a `polarity` of −1 every magnet is wired the wrong way round.
    """
    outputs, gaps = [], (0.175, 0.428, 0.428, 0.649)
    for sign, corrector in ((polarity, "ch"), (-polarity, "cv")):
        drifts, quads = [np.array([[1, gap], [0, 1]]) for gap in gaps], []
        for name in ("q1", "q2", "q3"):
            phase = 0.122 * np.emath.sqrt(k := sign * params[name])
            cos, sin = np.cos(phase).real, 0.122 * np.sinc(phase / np.pi).real
            quads.append(np.array([[cos, sin], [-k * sin, cos]]))
        last = drifts[3] @ quads[2]
        whole = last @ drifts[2] @ quads[1] @ drifts[1] @ quads[0] @ drifts[0]
        lever = 0.46 if corrector == "ch" else last[0] @ [0.214, 1]
        outputs += [polarity * lever * params[corrector], np.hypot(*whole[0] * [0.275, 0.0275])]
    return outputs


def matched_by_kpm(line: BeamLine, readings: int, prior: Callable | None = None) -> Array:
    target = kpm.Match(dict(zip(OUTPUTS, line.target, strict=True)), norm=1)
    study = line.study(
        kpm.Outputs(OUTPUTS, noise=NOISE), objective=target, goal="best", prior=prior
    )
    best = study.optimize(lambda q: line.screen(line.point(q.params)), readings, progress=False)
    return line.point(best.params)


def matched_by_xopt(line: BeamLine, readings: int) -> Array:
    """Expected improvement of a custom objective of the observables, from the start and two
    settings near it. It recommends its best reading."""
    from xopt import VOCS, Evaluator, Xopt
    from xopt.generators.bayesian import ExpectedImprovementGenerator
    from xopt.generators.bayesian.objectives import CustomXoptObjective

    torch.set_default_dtype(torch.float64)  # Xopt expects this, but sets it only once
    vocs = VOCS(variables={n: list(ends) for n, ends in line.knobs.items()}, observables=OUTPUTS)
    target = number(line.target[[OUTPUTS.index(name) for name in vocs.output_names]])

    class Distance(CustomXoptObjective):
        def forward(self, samples: torch.Tensor, X: object = None) -> torch.Tensor:
            return -(samples - target).abs().sum(-1)

    def measure(params: dict[str, float]) -> dict[str, float]:
        return dict(zip(OUTPUTS, line.screen(line.point(params)), strict=True))

    generator = ExpectedImprovementGenerator(vocs=vocs, custom_objective=Distance(vocs))
    run = Xopt(generator=generator, evaluator=Evaluator(function=measure))
    moves = (line.high - line.low) * line.rng.uniform(-0.1, 0.1, (2, len(line.low)))
    for x in (line.start, *(line.start + moves)):
        run.evaluate_data(dict(zip(line.knobs, x, strict=True)))
    for _ in range(readings - 3):
        run.step()
    misses = np.abs(run.data[OUTPUTS].to_numpy() - line.target).sum(1)
    return run.data[[*line.knobs]].to_numpy()[misses.argmin()]


def matched_by_matrix(line: BeamLine, readings: int) -> Array:
    return response_matrix(line, readings, 0.02, 2)[0]


def match(method: Callable[[BeamLine, int], Array], problem: str, seed: int) -> Result:
    line = BeamLine("screen", seed)
    return {"error in µm": line.error(method(line, int(problem.split()[0])))}


def through_slit(images: int | None, problem: str, seed: int) -> Result:
    """By kpm, or else by a response matrix on so many `images`, which then holds still."""
    line = BeamLine("slit", seed)
    if images is None:
        kinds = [kpm.Value(), kpm.Outputs(OUTPUTS, noise=NOISE, invasive=True)]
        study, read = line.study(kinds, objective=transmission), {"value": line.meter}
        best = study.optimize(
            lambda q: read.get(q.feedback, line.screen)(line.point(q.params)),
            ROUNDS,
            progress=False,
        )
        x = line.point(best.params)
    else:
        x, miss = response_matrix(line, images, 0.05, np.inf)
        x[3:5] -= miss[::2] / line.gains
        line.losses += [1 - line.share(x)] * (ROUNDS - len(line.losses))
    lost, screens = sum(line.losses), line.losses.count(1.0)
    return {"output lost of 60": lost, "screens": screens, "final transmission": line.share(x)}


SUITES = {
    "screen": Suite(
        match,
        {
            "kpm": matched_by_kpm,
            "kpm, lattice": partial(matched_by_kpm, prior=lattice),
            "kpm, wrong lattice": partial(matched_by_kpm, prior=partial(lattice, polarity=-1)),
            "response matrix": matched_by_matrix,
            "xopt": matched_by_xopt,
        },
        ["10 readings", "20 readings", "60 readings"],
        range(20),
        suits=lambda method, problem: method == "response matrix" or problem != "60 readings",
        optional=["xopt"],
    ),
    "slit": Suite(
        through_slit,
        {"kpm": None} | {f"response matrix, {n} images": n for n in (8, 10, 12, 14)},
        ["slit"],
        range(20),
    ),
}
