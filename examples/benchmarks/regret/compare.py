"""Run kpm and its peers side by side, and write the tables of docs/benchmarks.md.

    python -m examples.benchmarks.regret.compare --jobs 8
    python -m examples.benchmarks.regret.compare --suites duels --methods kpm --results trial

The shifted suites, in which each seed moves the optimum, run only when --suites names them.
Each finished run is stored, so the same command resumes after an interruption. A plot of each
suite is kept beside the results.
"""

import argparse
import multiprocessing
import os
import sys
import traceback
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

# One thread for every method. NumPy reads this when it is first imported.
os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")

from examples.benchmarks.regret import report
from examples.benchmarks.regret.runs import Run, load, play
from examples.benchmarks.regret.suites import DEFAULT_SUITES, SUITES

RESULTS = Path(__file__).resolve().parents[1] / "results"
DOCS = RESULTS.parents[2] / "docs"


def parse(arguments: list[str] | None) -> argparse.Namespace:
    methods = dict.fromkeys(name for suite in SUITES.values() for name in suite.methods)
    problems = dict.fromkeys(p for suite in SUITES.values() for p in suite.problems + suite.more)
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    for option, names, default in [
        ("--suites", [*SUITES], [*DEFAULT_SUITES]),
        ("--methods", [*methods, "all-kpm", "all-peers", "all-ablations"], [*methods]),
        ("--problems", [*problems, "standard", "more"], ["standard"]),
    ]:
        text = ", ".join(names)
        parser.add_argument(
            option, nargs="+", choices=names, default=default, metavar="NAME", help=text
        )
    add = parser.add_argument
    add("--seeds", type=int, default=20, help="how many (default 20); 0 only reports")
    add("--first-seed", type=int, default=0, help="to tune on seeds other than the benchmark's")
    add("--jobs", type=int, default=1, help="how many processes")
    add("--fresh", action="store_true", help="discard the stored results of the chosen runs")
    add("--results", type=Path, help="keep results in this folder, and leave the docs alone")
    add("--docs", type=Path, help="write benchmarks.md in this folder")
    options = parser.parse_args(arguments)
    if options.jobs < 1 or options.seeds < 0 or options.first_seed < 0:
        parser.error("--jobs must be at least 1, and --seeds and --first-seed at least 0")
    if options.seeds and not any(chosen(options)):
        parser.error("no chosen suite has one of these methods and one of these problems")
    return options


def chosen(options: argparse.Namespace) -> Iterator[Run]:
    """The runs, seed by seed, so that an interrupted benchmark is already a fair comparison."""
    for seed in range(options.first_seed, options.first_seed + options.seeds):
        for name in dict.fromkeys(options.suites):
            suite = SUITES[name]
            for problem in suite.problems + suite.more:
                family = "standard" if problem in suite.problems else "more"
                for key, method in suite.methods.items():
                    if (
                        {problem, family} & {*options.problems}
                        and {key, f"all-{method.group}"} & {*options.methods}
                        and problem not in method.skips
                    ):
                        yield Run(name, key, problem, seed)


def attempt(run: Run, folder: Path) -> bool:
    """Play a run unless it is stored. One that fails is told of, and does not stop the others."""
    if run.path(folder).exists():
        return True
    title = f"{run.suite} {run.method} {run.problem} seed {run.seed}"
    try:
        result = play(run, folder)
    except Exception:
        print(f"{title} FAILED\n{traceback.format_exc()}", file=sys.stderr)
        return False
    print(
        f"{title}: final {result['final']:.4f}, cumulative {sum(result['regret']):.1f}, "
        f"{sum(result['ms']) / 1000:.1f} s",
        file=sys.stderr,
    )
    return True


def attempt_all(runs: list[Run], folder: Path, jobs: int) -> list[bool]:
    if jobs == 1:
        return [attempt(run, folder) for run in runs]
    with ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn")) as pool:
        return list(pool.map(partial(attempt, folder=folder), runs))


def main(arguments: list[str] | None = None) -> None:
    options = parse(arguments)
    folder, runs = options.results or RESULTS, list(chosen(options))
    if options.fresh:
        for run in runs:
            run.path(folder).unlink(missing_ok=True)
    failures = attempt_all(runs, folder, options.jobs).count(False)

    results = report.grouped(load(folder))
    # An experiment in its own folder is still measured against the benchmark's reference peers.
    for suite in {suite for suite, _, _ in results}:
        tried = {problem for name, _, problem in results if name == suite}
        references = load(RESULTS, suite, SUITES[suite].reference)
        results = report.grouped([r for r in references if r["problem"] in tried]) | results
    shown = {key: stored for key, stored in results.items() if key[0] in options.suites}
    print(*report.blocks(shown).values(), sep="\n\n")
    report.write_plots(shown, folder)
    if options.docs or not options.results:
        report.write_docs(results, options.docs or DOCS)
    if failures:
        sys.exit(f"{failures} of {len(runs)} runs failed, and are missing from the tables.")


if __name__ == "__main__":
    main()
