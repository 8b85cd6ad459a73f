"""The output lost while aligning simulated lasers, beside what an operator or Xopt would do."""

from collections.abc import Callable
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd
import torch
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure
from scipy.ndimage import gaussian_filter
from scipy.stats import qmc

import kpm
from examples.benchmarks import tables
from examples.benchmarks.harness import Result, Suite
from examples.benchmarks.trials import LaserTrial
from kpm.problems import Bench, Steering
from kpm.problems.steering import PIXELS

DRIFT = 0.02
"""mrad a round: the beam moves by its own width in 15 rounds."""
LIGHT = 0.1
"""A power that is more than noise or a side lobe gives."""
STEP = 0.2
"""How far a knob is moved to see the spot respond: a beam's width."""


class BenchTrial(LaserTrial):
    """A trial that keeps its queries. Time is counted in rounds."""

    def __init__(self, bench: Bench | Steering, rounds: int, seed: int) -> None:
        super().__init__(bench, rounds, seed)
        self.queries: list[dict] = []
        self.honest: bool | None = None  # whether a final answer with no note is within 3 std

    @property
    def now(self) -> dict[str, float]:
        moves = any(getattr(self.problem, name, None) for name in ("drift", "jumps"))
        return {"time": len(self.queries)} if moves else {}

    def read(self, feedback: str, params: dict[str, float]) -> Any:
        params = {name: float(params[name]) for name in self.problem.space} | self.now
        self.queries.append({"feedback": feedback, **params})
        return self.measure(SimpleNamespace(feedback=feedback, params=params))


def ids(trial: BenchTrial, **options: Any) -> None:
    study = trial.problem.study(trial.seed, **options)
    while trial.left:
        query = study.ask(context=trial.now)
        study.tell(query, trial.read(query.feedback, query.params))
    best = study.best(context=trial.now)
    error = abs(trial.problem.power(best.params) - best.mean)
    trial.honest = None if best.note else bool(error <= 3 * best.std)


def recentre(
    trial: BenchTrial, screens: int, every: int | None = None, threshold: float = -np.inf
) -> None:
    """Steer each image's brightest spot onto the pinhole, and hold until the next is due."""
    setting, sagged = np.zeros(2), False
    for step in range(trial.budget):
        params = dict(zip(Bench.space, setting, strict=True))
        if step < screens or sagged or (every and (step - screens + 1) % every == 0):
            image = gaussian_filter(trial.read("screen", params), 4)
            setting = (setting + Bench.offsets.reshape(-1, 2)[image.argmax()]).clip(-1, 1)
            sagged = False
        else:
            sagged = trial.read("value", params) < threshold


def with_xopt(trial: BenchTrial, start: Callable[[Any, list[dict]], Any]) -> None:
    """Scan for light, without which either method would fit noise, and then hand over to Xopt."""
    from xopt import VOCS, Evaluator, Xopt

    torch.set_default_dtype(torch.float64)  # Xopt expects this, but sets it only once

    def evaluate(params: dict[str, float]) -> dict[str, float]:
        return {"power": trial.read("value", params)}

    scan = []
    for x, y in 1.5 * qmc.Halton(2, rng=trial.rng).random(trial.budget) - 0.75:
        scan.append({"x": x, "y": y} | evaluate({"x": x, "y": y}))
        if len(scan) >= 3 and max(row["power"] for row in scan) > LIGHT:
            break
    variables = {name: list(bounds) for name, bounds in Bench.space.items()}
    generator = start(VOCS(variables=variables, objectives={"power": "MAXIMIZE"}), scan)
    xopt = Xopt(generator=generator, evaluator=Evaluator(function=evaluate))
    while trial.left:
        xopt.step()


def ucb(vocs: Any, scan: list[dict]) -> Any:
    """At Xopt's default β of 2 it explores more, and loses more."""
    from xopt.generators.bayesian import UpperConfidenceBoundGenerator

    generator = UpperConfidenceBoundGenerator(vocs=vocs, beta=0.2)
    generator.ingest(scan)
    return generator


def nelder_mead(vocs: Any, scan: list[dict]) -> Any:
    """The first simplex is a quarter as wide as the beam, about the brightest point of the scan."""
    from xopt.generators.sequential import NelderMeadGenerator

    best = max(scan, key=lambda row: row["power"])
    corners = {"x": [0, 0.08, 0], "y": [0, 0, 0.08]}
    start = {name: best[name] for name in corners}
    simplex = {name: [start[name] + step for step in corners[name]] for name in corners}
    return NelderMeadGenerator(vocs=vocs, initial_point=start, initial_simplex=simplex)


def centroid(trial: BenchTrial, camera: str, setting: np.ndarray) -> np.ndarray:
    """The spot's place, from a parabola through the logarithms of the bright pixels.

    Unlike a centre of mass, that is right for a spot that is partly out of view.
    """
    image = trial.read(camera, dict(zip(trial.problem.space, setting, strict=True)))
    bright = image > max(0.3 * image.max(), 0.07)
    if bright.sum() < 8:
        return PIXELS.reshape(-1, 2)[image.argmax()]
    (x, y), light = PIXELS[bright].T, image[bright]
    terms = np.column_stack([x**0, x, y, x * x, x * y, y * y]) * light[:, None]
    _, a, b, xx, xy, yy = np.linalg.lstsq(terms, np.log(light) * light)[0]
    return np.linalg.lstsq([[2 * xx, xy], [xy, 2 * yy]], [-a, -b])[0].clip(-1.5, 1.5)


def spots(trial: BenchTrial, setting: np.ndarray) -> np.ndarray:
    return np.concatenate([centroid(trial, name, setting) for name in trial.problem.offsets])


def hold(trial: BenchTrial, setting: np.ndarray) -> float:
    return trial.read("value", dict(zip(trial.problem.space, setting.clip(-1, 1), strict=True)))


def response_matrix(trial: BenchTrial) -> None:
    """Images in the middle and after moving each knob once, and then the centre that they give."""
    knobs = len(trial.problem.space)
    first = spots(trial, np.zeros(knobs))
    response = np.array([spots(trial, step) - first for step in STEP * np.eye(knobs)]) / STEP
    setting = np.linalg.lstsq(response.T, -first)[0]
    while trial.left:
        hold(trial, setting)


def trusting(trial: BenchTrial, every: int | None = None, threshold: float = -np.inf) -> None:
    """Centre the spots by the offsets: at first, `every` so many rounds, and if the meter sags."""
    offsets, setting = trial.problem.offsets, np.zeros(len(trial.problem.space))
    turns = np.vstack(
        [
            np.linalg.lstsq(PIXELS.reshape(-1, 2), o.reshape(-1, len(setting)))[0]
            for o in offsets.values()
        ]
    )
    due = True
    while trial.left:
        if due:
            setting, due = setting + spots(trial, setting) @ turns, False
        else:
            due = hold(trial, setting) < threshold or bool(
                every and len(trial.queries) % every == 0
            )


def play(method: Callable, problem: str, seed: int, beam: Callable, rounds: int) -> Result:
    (trial := BenchTrial(beam(seed), rounds, seed)).spend(method)
    return {
        "output lost": sum(trial.regret),
        "power, last 10 rounds": 1 - np.mean(trial.regret[-10:]),
        "screens": sum(query["feedback"] != "value" for query in trial.queries),
        "within 3 std": trial.honest,
        "ms": trial.ms,
        "loss": trial.regret,
        "queries": trial.queries,
    }


def report(runs: pd.DataFrame) -> str:
    rows = [
        [name, f"{own['output lost'].max():.1f}", own["within 3 std"].count()]
        for name, own in runs.groupby("method", sort=False)
    ]
    ends = tables.markdown(["method", "worst seed", "answers with no note"], rows)
    return f"{tables.by_measure(runs, ['method'])}\n\n{ends}"


def draw_still(runs: pd.DataFrame) -> Figure:
    """A camera image of the aligned beam, and each method's mean loss."""
    figure, bench = Figure((10.5, 3.8), 84, layout="constrained"), Bench.random(runs.seed.min())
    camera, losses = figure.subplots(1, 2, width_ratios=[1, 1.4])
    query = SimpleNamespace(feedback="screen", params=bench.best_params())
    image = bench.measure(query, np.random.default_rng(0)).clip(0)
    camera.imshow(
        image.T, norm=PowerNorm(0.6), cmap="inferno", origin="lower", extent=[-0.6, 0.6] * 2
    )
    camera.set(title="One camera image", xlabel="mm", ylabel="mm")
    titles = {"kpm": "kpm", "ucb": "Xopt's UCB", "nelder-mead": "Xopt's Nelder-Mead"}
    for name, own in runs.groupby("method", sort=False):
        loss = np.cumsum(own.loss.tolist(), axis=1).mean(0)
        style = {"lw": 2.5} if name == "kpm" else {"lw": 1.2, "ls": "--"}
        title = titles.get(name, f"{name[-1]} × screen, then hold")
        losses.plot(np.arange(1, len(loss) + 1), loss, label=title, **style)
    losses.set(title="Output lost so far", xlabel="round", yscale="log")
    losses.set_yticks([1, 2, 5, 10, 20], labels=["1", "2", "5", "10", "20"])
    figure.legend(loc="outside right center", fontsize=8, frameon=False)
    return figure


def draw_drifting(runs: pd.DataFrame) -> Figure:
    """The first run of the first method: where it steered, what it earned, and when it looked."""
    figure, run = Figure((9, 4.6), 84, layout="constrained"), runs.iloc[0]
    angles, power = figure.subplots(2, sharex=True)
    bench, times = Bench.random(run.seed, drift=DRIFT), np.arange(len(run.loss))
    screen = np.array([query["feedback"] == "screen" for query in run.queries])
    for name, colour in zip(Bench.space, ["C0", "C1"], strict=True):
        best = [bench.best_params(time)[name] for time in times]
        angles.plot(times, best, colour, lw=1, label=f"best {name}")
        angles.plot(times, [q[name] for q in run.queries], f"{colour}.", label=f"chosen {name}")
    power.plot(times[~screen], 1 - np.array(run.loss)[~screen], "k.", label="power")
    for axes in (angles, power):
        across = {"transform": axes.get_xaxis_transform(), "color": "C2", "alpha": 0.4, "lw": 4}
        axes.vlines(times[screen], 0, 1, label="camera" if axes is power else None, **across)
    angles.set(title=f"{run.method} on a drifting beam, seed {run.seed}", ylabel="mirror (mrad)")
    power.set(xlabel="round", ylabel="transmitted power", ylim=(0, 1.05))
    figure.legend(loc="outside right center", frameon=False)
    return figure


STILL = {
    "ucb": partial(with_xopt, start=ucb),
    "nelder-mead": partial(with_xopt, start=nelder_mead),
    **{f"hold{n}": partial(recentre, screens=n) for n in (1, 2, 3)},
}
DRIFTING = {
    "kpm-blind": partial(ids, feedback=kpm.Value()),
    "hold2": STILL["hold2"],
    **{f"every{n}": partial(recentre, screens=2, every=n) for n in (3, 5, 7, 10)},
    **{f"below{t}": partial(recentre, screens=2, threshold=t) for t in (0.4, 0.5, 0.6, 0.7, 0.8)},
}
MOUNTED = {"response": response_matrix, "trusting": trusting}
UNKNOWN = {f"kpm-calibration{doubt}": partial(ids, calibration=doubt) for doubt in (1, 0.3)}
JUMPING = {
    **{f"every{n}": partial(trusting, every=n) for n in (5, 7, 10, 14)},
    **{f"below{t}": partial(trusting, threshold=t) for t in (0.3, 0.6, 0.9)},
}


def suite(beam: Callable, rounds: int, rivals: dict[str, Callable], **options: Any) -> Suite:
    run = partial(play, beam=beam, rounds=rounds)
    return Suite(run, {"kpm": ids} | rivals, ["beam"], range(20), report, **options)


SUITES = {
    "still": suite(Bench.random, 40, STILL, picture=("bench-still.png", draw_still)),
    "drifting": suite(
        partial(Bench.random, drift=DRIFT),
        80,
        DRIFTING,
        picture=("bench-drifting.png", draw_drifting),
    ),
    "known": suite(partial(Steering.random, mounted=True), 40, MOUNTED),
    "unknown": suite(Steering.random, 40, UNKNOWN | MOUNTED),
    "known4": suite(partial(Steering.random, knobs=4, mounted=True), 40, MOUNTED),
    "unknown4": suite(
        partial(Steering.random, knobs=4),
        40,
        UNKNOWN | MOUNTED,
        optional=["kpm", "kpm-calibration0.3", "trusting"],
    ),
    "jumps": suite(partial(Steering.random, mounted=True, jumps=3), 80, JUMPING),
}
