"""A run is one method on one problem with one seed. Its result is one small JSON file."""

import json
import os
import platform
import warnings
from dataclasses import asdict, dataclass
from importlib.metadata import version
from pathlib import Path

import torch

from examples.benchmarks.regret.suites import SUITES

PACKAGES = ("torch", "botorch", "gpytorch", "scipy", "optuna", "optuna-dashboard")


@dataclass(frozen=True)
class Run:
    suite: str
    method: str
    problem: str
    seed: int

    def path(self, folder: Path) -> Path:
        return folder / self.suite / self.method / f"{self.problem}-{self.seed}.json"


def processor() -> str:
    """The CPU's model name. On Linux, `platform` knows only the architecture."""
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return next(names, platform.processor())


def play(run: Run, folder: Path) -> dict:
    """Play one run on one thread, and store its result whole or not at all."""
    suite = SUITES[run.suite]
    torch.set_num_threads(1)
    torch.manual_seed(run.seed)  # BoTorch draws its restarts from the global generator
    with warnings.catch_warnings(action="ignore"):
        trial = suite.start(run.problem, run.seed)
        recommendation = suite.methods[run.method].play(trial)
    if trial.left:
        raise RuntimeError(f"{run} left {trial.left} queries unspent.")
    result = asdict(run) | {
        "final": float(trial.problem.regret(recommendation)),
        "regret": [round(regret, 6) for regret in trial.regret],
        "ms": [round(1000 * seconds, 2) for seconds in trial.seconds],
        "versions": {"Python": platform.python_version()} | {p: version(p) for p in PACKAGES},
        "hardware": processor(),
    }
    path = run.path(folder)
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_suffix(f".{os.getpid()}.tmp")
    partial.write_text(json.dumps(result))
    partial.replace(path)
    return result


def load(folder: Path, suite: str = "*", method: str = "*") -> list[dict]:
    """The stored results."""
    return [
        json.loads(path.read_text()) for path in sorted(folder.glob(f"{suite}/{method}/*.json"))
    ]
