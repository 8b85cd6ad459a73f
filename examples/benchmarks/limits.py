"""Measured limits: published designs beside SLSQP, and a safe study beside Xopt's generator."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy.optimize
import torch

import kpm
from examples.benchmarks.harness import Result, Suite
from examples.benchmarks.trials import point

Array = np.ndarray
SOLVES, NOISY_SOLVES, QUERIES = 30, 20, 30


class Design(NamedTuple):
    """Minimise the first of `solve`'s numbers from `start`, with the others at most 0."""

    solve: Callable[[Array], Array]
    bounds: list[tuple[float, float]]
    start: list[float]
    optimum: float

    def slopes(self, x: Array) -> Array:
        """By complex steps. SLSQP misreads rows that are not contiguous."""
        return np.column_stack([self.solve(x + 1e-20j * e).imag / 1e-20 for e in np.eye(len(x))])


def cantilever(x: Array) -> Array:
    """Svanberg (1987)."""
    return np.array([0.0624 * x.sum(), np.array([61, 37, 19, 7, 1]) @ x**-3 - 1])


def truss(x: Array) -> Array:
    """The three-bar truss of Nowacki (1974)."""
    a, b, area = x[0], x[1], np.sqrt(2) * x[0] ** 2 + 2 * x[0] * x[1]
    stresses = np.array([(np.sqrt(2) * a + b) / area, b / area, 1 / (a + np.sqrt(2) * b)])
    return np.array([100 * (2 * np.sqrt(2) * a + b), *(stresses - 1)])


def two_bars(x: Array) -> Array:
    """The two-bar truss of Svanberg (1987)."""
    length = np.sqrt(1 + x[1] ** 2)
    stresses = 0.124 * length * (8 / x[0] + np.array([1, -1]) / (x[0] * x[1]))
    return np.array([x[0] * length, *(stresses - 1)])


DESIGNS = {
    "cantilever": Design(cantilever, [(1, 10)] * 5, [5] * 5, 1.33996),
    "three-bar truss": Design(truss, [(0.1, 1)] * 2, [0.9, 0.9], 263.8958),
    "two-bar truss": Design(two_bars, [(0.2, 4), (0.1, 1.6)], [1.5, 0.5], 1.50865),
}


def is_solved(design: Design, x: Array) -> bool:
    """Feasible but for rounding, and within 0.5% of the optimum."""
    value, *limits = design.solve(x)
    return max(limits) < 1e-4 and value < 1.005 * design.optimum


def slsqp(design: Design) -> tuple[int, int]:
    """The solves until a point is good enough, and until it stops."""
    seen: dict[bytes, Array] = {}

    def solve(x: Array) -> Array:
        return design.solve(seen.setdefault(x.tobytes(), x.copy()))

    limits = {
        "type": "ineq",
        "fun": lambda x: -solve(x)[1:],
        "jac": lambda x: -design.slopes(x)[1:],
    }
    scipy.optimize.minimize(
        lambda x: solve(x)[0], design.start, jac=lambda x: design.slopes(x)[0], method="SLSQP",
        bounds=design.bounds, constraints=limits,
    )  # fmt: skip
    good = [i for i, x in enumerate(seen.values(), 1) if is_solved(design, x)]
    return min(good, default=0), len(seen)


def designed(design: Design, seed: int, noise: float = 0.0, budget: int = 30) -> tuple[int, Array]:
    """The solves until the recommendation is good enough, or 0; and that recommendation."""
    names, rng = [f"x{i}" for i in range(len(design.start))], np.random.default_rng(seed)
    sizes = np.ones_like(design.solve(np.array(design.start, float)))
    sizes[0] = design.optimum
    limits = [
        kpm.Limit(f"g{i}", high=0, noise=noise, with_gradient=True) for i in range(1, len(sizes))
    ]
    study = kpm.Study(
        dict(zip(names, design.bounds, strict=True)),
        kpm.Gradient(with_value=True, noise=noise * design.optimum),
        maximize=False, goal="local", constraints=limits, seed=seed,
        start=dict(zip(names, design.start, strict=True)),
    )  # fmt: skip
    for solves in range(1, budget + 1):
        x = point((query := study.ask()).params)
        values = rng.normal(design.solve(x), noise * sizes)
        slopes = rng.normal(design.slopes(x), noise * sizes[:, None])
        result, *rest = zip(values, slopes, strict=True)
        study.tell(query, result, readings={c.name: r for c, r in zip(limits, rest, strict=True)})
        if (not noise or solves == budget) and is_solved(design, x := point(study.best().params)):
            return solves, x
    return 0, x


class Machine:
    """The power peaks where a loss monitor exceeds its limit of 0.2. At the start it reads 0.02."""

    def __init__(self, seed: int) -> None:
        self.rng = np.random.default_rng([0x5AFE, seed])
        angle = self.rng.uniform(0, 2 * np.pi)
        self.start = self.rng.uniform(-0.15, 0.15, 2)
        self.peak = self.start + 0.7 * np.array([np.cos(angle), np.sin(angle)])
        angle += self.rng.uniform(-0.5, 0.5)
        self.wall = np.array([np.cos(angle), np.sin(angle)])

    def power(self, x: Array) -> Array:
        return np.exp(-np.square(x - self.peak).sum(-1) / (2 * 0.5**2))

    def loss(self, x: Array) -> Array:
        return 0.02 * np.exp(6 * (x - self.start) @ self.wall)

    def read(self, x: Array) -> tuple[float, float]:
        return self.rng.normal(self.power(x), 0.02), self.rng.normal(self.loss(x), 0.01)

    def regret(self, x: Array) -> float:
        grid = np.stack(np.meshgrid(*[np.linspace(-1, 1, 400)] * 2), -1)
        return float(self.power(grid)[self.loss(grid) <= 0.2].max() - self.power(x))


def safely(machine: Machine, seed: int, budget: int) -> tuple[Array, Array]:
    """The settings tried, and the recommendation."""
    limit = kpm.Limit("loss", high=0.2, noise=0.01, safe=True)
    start = dict(zip("xy", machine.start, strict=True))
    space = {"x": (-1, 1), "y": (-1, 1)}
    study = kpm.Study(space, kpm.Value(noise=0.02), constraints=limit, start=start, seed=seed)

    def measure(query: kpm.Query) -> tuple[float, dict[str, float]]:
        power, loss = machine.read(point(query.params))
        return power, {"loss": loss}

    best = study.optimize(measure, budget, progress=False)
    return np.array([point(o.params) for o in study.observations]), point(best.params)


def by_xopt(machine: Machine, seed: int, budget: int) -> tuple[Array, Array]:
    """Constrained expected improvement. It recommends its best feasible reading."""
    from xopt import VOCS, Evaluator, Xopt
    from xopt.generators.bayesian import ExpectedImprovementGenerator

    def measure(params: dict[str, float]) -> dict[str, float]:
        power, loss = machine.read(np.array([params["x"], params["y"]]))
        return {"power": power, "loss": loss}

    torch.set_default_dtype(torch.float64)  # Xopt expects this, but sets it only once
    vocs = VOCS(
        variables={"x": [-1, 1], "y": [-1, 1]}, objectives={"power": "MAXIMIZE"},
        constraints={"loss": ["LESS_THAN", 0.2]},
    )  # fmt: skip
    run = Xopt(
        generator=ExpectedImprovementGenerator(vocs=vocs), evaluator=Evaluator(function=measure)
    )
    for x, y in (machine.start, machine.start + 0.05):
        run.evaluate_data({"x": x, "y": y})
    for _ in range(budget - 2):
        run.step()
    tried = run.data[["x", "y"]].to_numpy()
    return tried, tried[np.where(run.data["loss"] <= 0.2, run.data["power"], -np.inf).argmax()]


def play_design(method: str, problem: str, seed: int) -> Result:
    """A run that finds no good design counts as the whole budget of solves."""
    design = DESIGNS[problem]
    if method == "slsqp":
        solves, stops = slsqp(design)
    else:
        solves, stops = designed(design, seed, budget=SOLVES)[0], None
    return {"solves": solves or SOLVES, "solved": solves > 0, "stops after": stops}


def play_noisy(method: None, problem: str, seed: int) -> Result:
    design = DESIGNS[problem]
    value, *limits = design.solve(designed(design, seed, 0.01, NOISY_SOLVES)[1])
    return {"excess, %": 100 * (value / design.optimum - 1), "largest constraint": max(limits)}


def play_safe(method: Callable, problem: str, seed: int) -> Result:
    tried, best = method(machine := Machine(seed), seed, QUERIES)
    return {
        "queries that exceed the limit": (machine.loss(tried) > 0.2).mean(),
        "final": machine.regret(best),
        "recommendations that exceed it": machine.loss(best) > 0.2,
    }


SUITES = {
    "designs": Suite(play_design, {"kpm": "kpm", "slsqp": "slsqp"}, DESIGNS, range(3)),
    "noisy-designs": Suite(play_noisy, {"kpm": None}, DESIGNS, range(1)),
    "safe": Suite(
        play_safe, {"kpm": safely, "xopt": by_xopt}, ["machine"], range(20), optional=["xopt"]
    ),
}
