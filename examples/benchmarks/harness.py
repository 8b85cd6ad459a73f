"""A run is one method on one problem with one seed. Its result is stored as one JSON file."""

import json
import multiprocessing
import os
import platform
import sys
import time
import traceback
import warnings
from collections.abc import Callable, Collection, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import cache
from importlib.metadata import version
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple, Self

import pandas as pd
import torch

import kpm
from examples.benchmarks import tables

Result = dict[str, Any]


class Run(NamedTuple):
    suite: str
    method: str
    problem: str
    seed: int

    def __str__(self) -> str:
        return f"{self.suite}/{self.method}/{self.problem}-{self.seed}"

    def read(self, folder: Path) -> Result | None:
        path = folder / f"{self}.json"
        return json.loads(path.read_text("utf-8")) if path.exists() else None

    def is_due(self, folder: Path) -> bool:
        return (result := self.read(folder)) is None or "error" in result


@dataclass(frozen=True)
class Suite:
    """Methods that face the same problems.

    Attributes:
        play: It takes a value of `methods`, a problem and a seed, and returns the run's result.
            Each number in a result is a measure, which `--against` compares. Workers are sent
            `play` and the method, so neither may be a lambda.
        methods: Each method by its name. kpm with its defaults is "kpm".
        problems: Their names. The part of a name before its first slash is the problem's setting.
        seeds: The seeds that the manual reports.
        report: It makes Markdown of a frame with one row for each run.
        suits: Whether the method of this name takes part in this problem.
        optional: The methods and problems that run only if they are asked for.
        picture: The name of a picture in the manual, and a function that draws it from the frame.
        isolated: Whether each run needs a process of its own, to measure its peak memory.
    """

    play: Callable[[Any, str, int], Result]
    methods: Mapping[str, Any]
    problems: Collection[str]
    seeds: range
    report: Callable[[pd.DataFrame], str] = tables.by_measure
    suits: Callable[[str, str], bool] | None = None
    optional: Collection[str] = ()
    picture: tuple[str, Callable] | None = None
    isolated: bool = False

    def narrowed(self, methods: Sequence[str], problems: Sequence[str]) -> Self:
        """The suite with what these patterns match. No patterns match all that is not optional."""

        def among(names: Collection[str], patterns: Sequence[str]) -> list[str]:
            return [
                n for n in names if matches(n, patterns) or not (patterns or n in self.optional)
            ]

        kept = {name: self.methods[name] for name in among(self.methods, methods)}
        return replace(self, methods=kept, problems=among(self.problems, problems))

    def runs(self, name: str) -> list[Run]:
        """The runs, seed by seed, so that an interrupted suite is already a fair comparison."""
        return [
            Run(name, method, problem, seed)
            for seed, problem, method in product(self.seeds, self.problems, self.methods)
            if not self.suits or self.suits(method, problem)
        ]


def matches(name: str, patterns: Sequence[str]) -> bool:
    return any(fnmatchcase(*pair) for pair in product([name, *name.split("/")], patterns))


def system(file: str, key: str) -> str | None:
    """One entry of a file in Linux's /proc, or None on other systems."""
    lines = path.read_text().splitlines() if (path := Path("/proc", file)).exists() else []
    return next((line.partition(":")[2].strip() for line in lines if line.startswith(key)), None)


def peak_memory() -> float | None:
    """The peak memory of this process, in GiB. `getrusage` would count its parent's too."""
    peak = system("self/status", "VmHWM")
    return int(peak.split()[0]) / 2**20 if peak else None


@cache
def machine() -> str:
    versions = ", ".join(f"{p} {version(p)}" for p in ("torch", "botorch", "gpytorch", "scipy"))
    processor = system("cpuinfo", "model name") or platform.processor()
    return f"{processor}: Python {platform.python_version()}, {versions}"


def attempt(run: Run, play: Callable, method: Any, folder: Path) -> None:
    """Play a run on one thread, and store its result or its error, whole or not at all."""
    torch.set_num_threads(1)
    torch.set_default_dtype(torch.float32)  # an earlier run's import of Xopt changes the default
    torch.manual_seed(run.seed)  # BoTorch draws its restarts from the global generator
    start = time.process_time()
    try:
        with warnings.catch_warnings(action="ignore"):
            result = play(method, run.problem, run.seed)
        seconds = time.process_time() - start
        result |= {"CPU s": seconds, "machine": machine()}
        text, news = json.dumps(result, default=lambda array: array.tolist()), f"{seconds:.1f} s"
    except Exception as error:
        news = f"FAILED\n{traceback.format_exc()}"
        text = json.dumps({"error": f"{type(error).__name__}: {error}", "traceback": news})
    path = folder / f"{run}.json"
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_suffix(f".{os.getpid()}.tmp")
    partial.write_text(text, "utf-8")
    partial.replace(path)
    print(f"{run}: {news}", file=sys.stderr)


def play(suites: Mapping[str, Suite], folder: Path, jobs: int) -> None:
    """Play each run of these suites that has no stored result, or that failed."""
    print(f"kpm is imported from {Path(kpm.__file__).parent}", file=sys.stderr)
    for isolated in (False, True):
        due = [
            (run, suite.play, suite.methods[run.method], folder)
            for name, suite in suites.items()
            for run in suite.runs(name)
            if suite.isolated == isolated and run.is_due(folder)
        ]
        if jobs == 1 and not isolated:
            for task in due:
                attempt(*task)
        elif due:
            spawn, tasks = multiprocessing.get_context("spawn"), 1 if isolated else None
            with ProcessPoolExecutor(jobs, spawn, max_tasks_per_child=tasks) as pool:
                list(pool.map(attempt, *zip(*due, strict=True)))


def load(runs: Sequence[Run], folder: Path) -> tuple[pd.DataFrame, list[str]]:
    """A row for each of these runs that is stored, and a line for each that failed."""
    rows, failures = [], []
    for run in runs:
        if (result := run.read(folder)) and "error" in result:
            failures.append(f"- FAILED {run}: {result['error']}")
        elif result:
            setting = run.problem.partition("/")[0] if "/" in run.problem else ""
            result = {k: float(v) if isinstance(v, bool) else v for k, v in result.items()}
            rows.append(run._asdict() | {"setting": setting} | result)
    return pd.DataFrame(rows), failures
