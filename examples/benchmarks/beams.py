"""The output lost while aligning simulated lasers, beside what an operator would do."""

from collections.abc import Callable, Collection
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy.ndimage import gaussian_filter

from examples.benchmarks import lenses
from examples.benchmarks.harness import Result, Suite
from examples.benchmarks.lenses import Lenses
from examples.benchmarks.trials import LaserTrial
from kpm.problems import Bench, Steering
from kpm.problems.steering import PIXELS

DRIFT = 0.02
"""mrad a round: the beam moves by its own width in 15 rounds."""
STEP = 0.2
"""How far a knob is moved to see the spot respond: a beam's width."""


class BenchTrial(LaserTrial):
    """A trial that keeps its queries. Time is counted in rounds."""

    def __init__(self, bench: Bench | Steering | Lenses, rounds: int, seed: int) -> None:
        super().__init__(bench, rounds, seed)
        self.queries: list[dict] = []
        self.claims: Result = {}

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
    power = trial.problem.power(best.params)
    trial.claims = {
        "final regret": 1 - power,
        "claimed regret": best.regret,
        "within 3 std": bool(abs(power - best.mean) <= 3 * best.std),
        "has a note": bool(best.note),
    }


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


def scanning(trial: BenchTrial) -> None:
    """Centre the spot by two images. Then scan each other knob at five points, and set it to the
    top of the Lorentzian that fits them, or else to the best of them."""
    setting, scan = np.zeros(len(trial.problem.space)), np.linspace(-0.8, 0.8, 5)
    for _ in range(2):
        image = trial.read("screen", dict(zip(trial.problem.space, setting, strict=True)))
        bright = (image - 0.3 * image.max() - 0.7 * np.median(image)).clip(0)
        setting[:2] += np.average(lenses.PIXELS.reshape(-1, 2), 0, bright.ravel())
    for knob in np.eye(len(setting))[2:]:
        powers = np.clip([hold(trial, setting + z * knob) for z in scan], lenses.NOISE, None)
        square, slope, _ = np.polyfit(scan, 1 / powers, 2, w=powers)
        top = -slope / (2 * square) if square > 0 else scan[powers.argmax()]
        setting += np.clip(top, -1, 1) * knob
    while trial.left:
        hold(trial, setting)


def play(method: Callable, problem: str, seed: int, beam: Callable, rounds: int) -> Result:
    machine = beam(problem, seed) if problem in lenses.SHAPES else beam(seed)
    (trial := BenchTrial(machine, rounds, seed)).spend(method)
    return {
        "output lost": sum(trial.regret),
        "screens": sum(query["feedback"] != "value" for query in trial.queries),
        **trial.claims,
        "ms": trial.ms,
        "loss": trial.regret,
        "queries": trial.queries,
    }


def draw_focus(runs: pd.DataFrame) -> Figure:
    """Each method's mean loss on the first problem, and where it put the focus in the first run."""
    figure, runs = Figure((9, 3.4), 84, layout="constrained"), runs[runs.problem == runs.problem[0]]
    (knob, losses), seed = figure.subplots(1, 2), runs.seed.min()
    for name, own in runs.groupby("method", sort=False):
        queries, rounds = own.queries.iloc[0], np.arange(1, len(own.loss.iloc[0]) + 1)
        knob.plot(rounds, [query["k3"] for query in queries], ".-", lw=0.5)
        losses.plot(rounds, np.cumsum(own.loss.tolist(), axis=1).mean(0), label=name)
    knob.axhline(Lenses.random(runs.problem[0], seed).centre[2], c="k", lw=1, ls=":", label="best")
    knob.set(title=f"The focus knob, seed {seed}", xlabel="round", ylim=(-1.05, 1.05))
    losses.set(title="Mean output lost so far", xlabel="round", ylim=0)
    knob.legend(frameon=False)
    losses.legend(frameon=False, loc="lower right")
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


DRIFTING = {
    **{f"every{n}": partial(recentre, screens=2, every=n) for n in (3, 5, 7, 10)},
    **{f"below{t}": partial(recentre, screens=2, threshold=t) for t in (0.6, 0.7, 0.8, 0.9)},
}
UNKNOWN = {"kpm-calibration1": partial(ids, calibration=1), "response": response_matrix}
JUMPING = {
    **{f"every{n}": partial(trusting, every=n) for n in (5, 7, 10, 14)},
    **{f"below{t}": partial(trusting, threshold=t) for t in (0.3, 0.6, 0.9)},
}


def suite(
    beam: Callable, rounds: int, rivals: dict, problems: Collection[str] = ("beam",), **options: Any
) -> Suite:
    run = partial(play, beam=beam, rounds=rounds)
    return Suite(run, {"kpm": ids} | rivals, problems, range(20), **options)


SUITES = {
    "focus": suite(
        Lenses.random,
        40,
        {"two images and a scan": scanning},
        list(lenses.SHAPES),
        picture=("bench-focus.png", draw_focus),
    ),
    "drifting": suite(
        partial(Bench.random, drift=DRIFT),
        80,
        DRIFTING,
        picture=("bench-drifting.png", draw_drifting),
    ),
    "unknown": suite(Steering.random, 40, UNKNOWN),
    "jumps": suite(partial(Steering.random, mounted=True, jumps=3), 80, JUMPING),
}
