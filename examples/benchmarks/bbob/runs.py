"""A run is one method on one instance in one setting. Its result is one small JSON file."""

import json
import os
import sys
import traceback
import warnings
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from examples.benchmarks.bbob.landscape import landscape
from examples.benchmarks.bbob.methods import METHODS
from examples.benchmarks.bbob.trials import SETTINGS, BoxTrial


@dataclass(frozen=True)
class Run:
    setting: str
    method: str
    function: int
    dim: int
    instance: int

    def __str__(self) -> str:
        return f"{self.setting}/{self.method}/f{self.function}-d{self.dim}-i{self.instance}"

    def path(self, folder: Path) -> Path:
        return folder / f"{self}.json"


def measure(run: Run, play: Callable[[BoxTrial], np.ndarray]) -> dict:
    """The outcome of one play. The first round is not timed, since it may import torch."""
    problem = landscape(run.function, run.dim, run.instance)
    trial = BoxTrial(problem, SETTINGS[run.setting], seed=100 * run.instance + run.function)
    with warnings.catch_warnings(action="ignore"):
        gap = problem.gap(play(trial))
    if trial.left:
        raise RuntimeError(f"{run} left {trial.left} queries unspent.")
    return asdict(run) | {
        "score": problem.score(gap),
        "tried_score": problem.score(min(trial.regret)),
        "gap": gap,
        "tried_gap": min(trial.regret),
        "first_gap": trial.regret[0],
        "median_gap": problem.median_gap,
        "minimum": problem.minimum,
        "seconds_per_round": float(np.mean(trial.seconds[1:])),
        "best": trial.claims,
    }


def attempt(run: Run, folder: Path) -> bool:
    """Play a run, and store it whole or not at all. One that fails does not stop the others."""
    try:
        outcomes = [measure(run, play) for play in METHODS[run.method].plays]
    except Exception:
        print(f"{run} FAILED\n{traceback.format_exc()}", file=sys.stderr)
        return False
    result, path = min(outcomes, key=lambda outcome: outcome["gap"]), run.path(folder)
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_suffix(f".{os.getpid()}.tmp")
    partial.write_text(json.dumps(result))
    partial.replace(path)
    print(
        f"{run}: score {result['score']:.2f}, best tried {result['tried_score']:.2f}, "
        f"{1000 * result['seconds_per_round']:.1f} ms a round",
        file=sys.stderr,
    )
    return True


def stored(run: Run, folder: Path, reference: Path | None) -> Path | None:
    """The file of a run's result, if it has one. kpm's are never taken from the reference."""
    borrows = reference is not None and METHODS[run.method].group != "kpm"
    paths = [run.path(folder), run.path(reference)] if borrows else [run.path(folder)]
    return next((path for path in paths if path.exists()), None)
