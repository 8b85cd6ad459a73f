"""The output lost while aligning simulated lasers, and the figures of docs/laser.md.

    python -m examples.benchmarks.laser.realistic_laser --pictures docs/img
    python -m examples.benchmarks.laser.realistic_laser --suites jumps --methods kpm --fresh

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
from examples.benchmarks.laser import bench_pictures, procedures
from examples.benchmarks.regret.trials import LaserTrial
from kpm.problems import Bench, Steering

RESULTS = Path(__file__).resolve().parents[1] / "results" / "realistic-laser"
DRIFT = 0.02
"""mrad a round: the beam moves by its own width in 15 rounds."""
LIGHT = 0.1
"""A power that is more than noise or a side lobe gives."""


class BenchTrial(LaserTrial):
    """A trial that keeps its queries. Time is counted in rounds."""

    def __init__(self, bench: Bench | Steering, rounds: int, seed: int) -> None:
        super().__init__(bench, rounds, seed)
        self.queries: list[dict] = []
        self.honest: bool | None = None  # whether a final answer with no note is within 3 std

    @property
    def now(self) -> dict[str, float]:
        moves = self.problem.drift if isinstance(self.problem, Bench) else self.problem.jumps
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
    problem: Callable[[int], Bench | Steering]
    rounds: int
    seeds: int
    methods: dict[str, Method]
    picture: Callable | None = None


IDS = {"ids": Method("kpm", ids, "kpm")}
STILL = IDS | {
    "ucb": Method("Xopt's UCB", partial(with_xopt, start=ucb)),
    "nelder-mead": Method("Xopt's Nelder-Mead", partial(with_xopt, start=nelder_mead)),
    **{
        f"hold{n}": Method(f"{n} × screen, then hold", partial(recentre, screens=n))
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
    **{
        f"below{t}": Method(f"a screen below {t}", partial(recentre, screens=2, threshold=t))
        for t in (0.4, 0.5, 0.6, 0.7, 0.8)
    },
}
RESPONSE = {"response": Method("a response matrix", procedures.response_matrix)}
MOUNTED = IDS | RESPONSE | {"trusting": Method("trust the offsets", procedures.trusting)}
UNKNOWN = {
    **{
        f"ids{doubt}": Method(f"kpm, calibration={doubt}", partial(ids, calibration=doubt), "kpm")
        for doubt in (1, 0.3)
    },
    **MOUNTED,
}
JUMPING = IDS | {
    **{
        f"every{n}": Method(f"a screen every {n} rounds", partial(procedures.trusting, every=n))
        for n in (5, 7, 10, 14)
    },
    **{
        f"below{t}": Method(f"a screen below {t}", partial(procedures.trusting, threshold=t))
        for t in (0.3, 0.6, 0.9)
    },
}
SUITES = {
    "still": Suite(Bench.random, 40, 20, STILL, bench_pictures.still),
    "drifting": Suite(
        partial(Bench.random, drift=DRIFT), 80, 20, DRIFTING, bench_pictures.drifting
    ),
    "known": Suite(partial(Steering.random, mounted=True), 40, 20, MOUNTED),
    "unknown": Suite(Steering.random, 40, 20, UNKNOWN),
    "known4": Suite(partial(Steering.random, knobs=4, mounted=True), 40, 20, MOUNTED),
    "unknown4": Suite(
        partial(Steering.random, knobs=4), 40, 20, {"ids1": UNKNOWN["ids1"]} | RESPONSE
    ),
    "jumps": Suite(partial(Steering.random, mounted=True, jumps=3), 80, 20, JUMPING),
}


def result(suite: Suite, method: Method, seed: int, path: Path) -> dict:
    """The stored run, which is played first if there is none."""
    if not path.exists():
        torch.manual_seed(seed)  # BoTorch draws its restarts from the global generator
        trial = BenchTrial(suite.problem(seed), suite.rounds, seed)
        with warnings.catch_warnings(action="ignore"):
            method.play(trial)
        run = {"seed": seed, "loss": trial.regret, "seconds": trial.seconds, "honest": trial.honest}
        path.parent.mkdir(parents=True, exist_ok=True)
        path.with_suffix(".tmp").write_text(json.dumps(run | {"queries": trial.queries}))
        path.with_suffix(".tmp").replace(path)
    return json.loads(path.read_text())


def table(results: dict[str, list[dict]]) -> str:
    lines = [
        "| Method | Output lost | Worst seed | Power, last 10 rounds | Screens | ms a round "
        "| Within 3 std |",
        "|---|---|---|---|---|---|---|",
    ]
    for title, runs in results.items():
        loss = np.array([run["loss"] for run in runs])
        total = loss.sum(1)
        error = f" ± {total.std(ddof=1) / len(runs) ** 0.5:.1f}" if len(runs) > 1 else ""
        screens = sum(q["feedback"] != "value" for run in runs for q in run["queries"]) / len(runs)
        claims = [run["honest"] for run in runs if run.get("honest") is not None]
        lines.append(
            f"| {title} | {total.mean():.1f}{error} | {total.max():.1f} "
            f"| {1 - loss[:, -10:].mean():.3f} | {screens:.1f} "
            f"| {1000 * np.mean([run['seconds'] for run in runs]):.0f} "
            f"| {f'{sum(claims)} of {len(claims)}' if claims else ''} |"
        )
    return "\n".join(lines)


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add, groups = parser.add_argument, ["kpm", "peers"]
    keys = {key: None for suite in SUITES.values() for key in suite.methods}
    add("--suites", nargs="+", choices=[*SUITES], default=[*SUITES])
    add("--methods", nargs="+", choices=[*groups, *keys], default=groups)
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
        if options.pictures and suite.picture and results:
            options.pictures.mkdir(parents=True, exist_ok=True)
            figure = suite.picture(suite.problem(seeds[0]), results)
            figure.savefig(options.pictures / f"bench-{name}.png", dpi=84)


if __name__ == "__main__":
    main()
