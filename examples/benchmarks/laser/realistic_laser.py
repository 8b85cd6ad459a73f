"""The output lost while aligning a realistic laser, and the figures of docs/laser.md.

    python -m examples.benchmarks.laser.realistic_laser --pictures docs/img
    python -m examples.benchmarks.laser.realistic_laser --methods kpm --fresh

Each finished run is stored, so the same command resumes after an interruption.
"""

import argparse
import json
import warnings
from collections.abc import Callable
from functools import partial
from itertools import product
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy.ndimage import gaussian_filter
from scipy.stats import qmc

import kpm
from examples.benchmarks.laser import bench_pictures
from examples.benchmarks.regret.trials import LaserTrial
from kpm.problems import Bench

RESULTS = Path(__file__).resolve().parents[1] / "results" / "realistic-laser"
DRIFT = 0.02
"""mrad a round: the beam moves by its own width in 15 rounds."""
LIGHT = 0.1
"""A power that is more than noise or a side lobe gives."""


class BenchTrial(LaserTrial):
    """A trial that keeps its queries. Time is counted in rounds."""

    def __init__(self, bench: Bench, rounds: int, seed: int) -> None:
        super().__init__(bench, rounds, seed)
        self.queries: list[dict] = []

    @property
    def now(self) -> dict[str, float]:
        return {"time": len(self.queries)} if self.problem.drift else {}

    def read(self, feedback: str, params: dict[str, float]) -> Any:
        params = {name: float(params[name]) for name in Bench.space} | self.now
        self.queries.append({"feedback": feedback, **params})
        return self.measure(SimpleNamespace(feedback=feedback, params=params))


def ids(trial: BenchTrial, **options: Any) -> None:
    study = trial.problem.study(trial.seed, trial.budget, **options)
    while trial.left:
        query = study.ask(context=trial.now)
        study.tell(query, trial.read(query.feedback, query.params))


def doubting(trial: BenchTrial) -> None:
    """A calibration error displaces a pixel in proportion to its distance from the pinhole."""
    per_bin = 0.01 + 0.1 * np.linalg.norm(Bench.offsets, axis=-1)
    ids(trial, feedback=[kpm.Value(), kpm.Screen(Bench.offsets, noise=10 * per_bin)])


def greedy(trial: BenchTrial, screens: int) -> None:
    """Screens, then power readings, at the best guess of kpm's model, renewed every 5 readings."""
    study, params = trial.problem.study(trial.seed), {"x": 0.0, "y": 0.0}
    for step in range(trial.budget):
        feedback = "screen" if step < screens else "value"
        study.add(params, trial.read(feedback, params), feedback=feedback)
        if step < screens or (step - screens + 1) % 5 == 0:
            params = study.best().params


def recentre(trial: BenchTrial, screens: int, every: int | None = None) -> None:
    """Steer each image's brightest spot onto the pinhole, then hold. It needs no model."""
    setting = np.zeros(2)
    for step in range(trial.budget):
        params = dict(zip(Bench.space, setting, strict=True))
        if step < screens or (every and (step - screens + 1) % every == 0):
            image = gaussian_filter(trial.read("screen", params), 4)
            setting = (setting + Bench.offsets.reshape(-1, 2)[image.argmax()]).clip(-1, 1)
        else:
            trial.read("value", params)


def with_xopt(trial: BenchTrial, start: Callable[[Any, list[dict]], Any]) -> None:
    """Scan for light, without which either method would fit noise, and then hand over to Xopt."""
    from xopt import VOCS, Evaluator, Xopt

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


class Method(NamedTuple):
    title: str
    play: Callable[[BenchTrial], None]
    group: str = "peers"


class Suite(NamedTuple):
    drift: float
    rounds: int
    seeds: int
    methods: dict[str, Method]


IDS = {"ids": Method("kpm", ids, "kpm")}
STILL = IDS | {
    "doubting": Method("kpm, told to doubt the outer pixels", doubting, "kpm"),
    "ucb": Method("Xopt's UCB", partial(with_xopt, start=ucb)),
    "nelder-mead": Method("Xopt's Nelder-Mead", partial(with_xopt, start=nelder_mead)),
    **{
        f"hold{n}": Method(f"{n} × screen, then hold", partial(recentre, screens=n))
        for n in (1, 2, 3)
    },
    **{
        f"greedy{n}": Method(
            f"{n} × screen, then kpm's best guess", partial(greedy, screens=n), "kpm"
        )
        for n in (1, 2, 3)
    },
}
DRIFTING = IDS | {
    "blind": Method("kpm without the camera", partial(ids, feedback=kpm.Value()), "kpm"),
    "hold2": STILL["hold2"],
    **{
        f"every{n}": Method(f"a screen every {n} rounds", partial(recentre, screens=2, every=n))
        for n in (3, 5, 7, 10)
    },
}
SUITES = {"still": Suite(0.0, 40, 20, STILL), "drifting": Suite(DRIFT, 80, 10, DRIFTING)}


def result(suite: Suite, method: Method, seed: int, path: Path) -> dict:
    """The stored run, which is played first if there is none."""
    if not path.exists():
        torch.manual_seed(seed)  # BoTorch draws its restarts from the global generator
        trial = BenchTrial(Bench.random(seed, suite.drift), suite.rounds, seed)
        with warnings.catch_warnings(action="ignore"):
            method.play(trial)
        run = {"seed": seed, "loss": trial.regret, "seconds": trial.seconds}
        path.parent.mkdir(parents=True, exist_ok=True)
        path.with_suffix(".tmp").write_text(json.dumps(run | {"queries": trial.queries}))
        path.with_suffix(".tmp").replace(path)
    return json.loads(path.read_text())


def table(results: dict[str, list[dict]]) -> str:
    lines = [
        "| Method | Output lost | Worst seed | Power, last 10 rounds | Screens | ms a round |",
        "|---|---|---|---|---|---|",
    ]
    for title, runs in results.items():
        loss = np.array([run["loss"] for run in runs])
        total = loss.sum(1)
        error = f" ± {total.std(ddof=1) / len(runs) ** 0.5:.1f}" if len(runs) > 1 else ""
        screens = sum(q["feedback"] == "screen" for run in runs for q in run["queries"]) / len(runs)
        lines.append(
            f"| {title} | {total.mean():.1f}{error} | {total.max():.1f} "
            f"| {1 - loss[:, -10:].mean():.3f} | {screens:.1f} "
            f"| {1000 * np.mean([run['seconds'] for run in runs]):.0f} |"
        )
    return "\n".join(lines)


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add, groups = parser.add_argument, ["kpm", "peers"]
    add("--suites", nargs="+", choices=[*SUITES], default=[*SUITES])
    add("--methods", nargs="+", choices=[*groups, *(STILL | DRIFTING)], default=groups)
    add("--seeds", type=int, help="how many, instead of each suite's own number")
    add("--first-seed", type=int, default=0, help="to tune on seeds other than the benchmark's")
    add("--rounds", type=int, help="instead of each suite's own number")
    add("--fresh", action="store_true", help="discard the stored results of the chosen runs")
    add("--results", type=Path, default=RESULTS, help="where results are stored")
    add("--pictures", type=Path, help="draw the figures in this folder")
    options = parser.parse_args(arguments)
    torch.set_num_threads(1)
    for name in options.suites:
        suite = SUITES[name]._replace(rounds=options.rounds or SUITES[name].rounds)
        seeds = range(options.first_seed, options.first_seed + (options.seeds or suite.seeds))
        results: dict[str, list[dict]] = {}
        for seed, (key, method) in product(seeds, suite.methods.items()):
            if {key, method.group} & {*options.methods}:
                path = options.results / f"{name}-{suite.rounds}-{key}-{seed}.json"
                if options.fresh:
                    path.unlink(missing_ok=True)
                results.setdefault(method.title, []).append(result(suite, method, seed, path))
        print(f"{name}: {suite.rounds} rounds, {len(seeds)} seeds\n\n{table(results)}\n")
        if options.pictures and results:
            draw = bench_pictures.drifting if suite.drift else bench_pictures.still
            options.pictures.mkdir(parents=True, exist_ok=True)
            figure = draw(Bench.random(seeds[0], suite.drift), results)
            figure.savefig(options.pictures / f"bench-{name}.png", dpi=84)


if __name__ == "__main__":
    main()
