"""kpm, free baselines and the BoTorch peers on BBOB, whose functions kpm was not built around.

    python -m examples.benchmarks.bbob.compare --jobs 8
    python -m examples.benchmarks.bbob.compare --functions odd --dims 5 --instances 1-3 --results t

Tune on the odd functions, and report on the even ones. A run has 10d gradients or 20d duels.
In a noisy setting each partial errs by 1% of the box's median gradient norm, a value by that much
times a length of 1, and a voter by 0.1 times logistic noise on the log ratio of the gaps.
No method is told the noise, but for kpm-told, which is told that there is none. lbfgsb always
reads values too, and qlognei values alone. adam has the best of three steps, chosen after each run.

Each finished run is stored, so the same command resumes after an interruption.
"""

import argparse
import json
import multiprocessing
import os
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import product
from pathlib import Path

# One thread for every method. NumPy reads this when it is first imported.
os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")

from examples.benchmarks.bbob import report
from examples.benchmarks.bbob.landscape import FUNCTIONS, WITHOUT_GRADIENT
from examples.benchmarks.bbob.methods import METHODS
from examples.benchmarks.bbob.runs import Run, attempt, stored
from examples.benchmarks.bbob.trials import SETTINGS

RESULTS = Path(__file__).resolve().parents[1] / "results" / "bbob"
FAMILIES = {"odd": FUNCTIONS[::2], "even": FUNCTIONS[1::2], "all": FUNCTIONS}


def numbers(text: str) -> range:
    """A positive number, or a range such as 1-10."""
    first, dash, last = text.partition("-")
    span = range(int(first), int(last if dash else first) + 1)
    if not span or span[0] < 1:
        raise ValueError(text)
    return span


def functions(text: str) -> range:
    span = FAMILIES.get(text) or numbers(text)
    if span[-1] not in FUNCTIONS:
        raise argparse.ArgumentTypeError(f"the last function is {FUNCTIONS[-1]}")
    return span


def parse(arguments: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add, several = parser.add_argument, partial(parser.add_argument, nargs="+", metavar="N")
    text = "odd, even (the default), all, numbers or ranges"
    several("--functions", type=functions, default=[FAMILIES["even"]], help=text)
    several("--dims", type=int, default=[2, 5, 10], help="default 2 5 10")
    several("--instances", type=numbers, default=[range(1, 11)], help="default 1-10")
    for option, names, default in [
        ("--settings", [*SETTINGS], [*SETTINGS]),
        ("--methods", [*METHODS, "baselines", "peers"], ["kpm", "baselines"]),
    ]:
        text = f"{', '.join(names)} (default {' '.join(default)})"
        several(option, choices=names, default=default, metavar="NAME", help=text)
    add("--jobs", type=int, default=1, help="how many processes")
    add("--results", type=Path, default=RESULTS, help="keep results in this folder")
    add("--reference", type=Path, help="reuse the baselines and peers stored in this folder")
    add("--summary", action="store_true", help="leave out the tables of functions")
    mode = parser.add_mutually_exclusive_group().add_argument
    mode("--fresh", action="store_true", help="discard the stored results of the chosen runs")
    mode("--report", action="store_true", help="run nothing, and report what is stored")
    options = parser.parse_args(arguments)
    if options.jobs < 1 or min(options.dims) < 2:
        parser.error("--jobs must be at least 1, and --dims at least 2")
    if options.reference and not options.reference.is_dir():
        parser.error(f"there is no folder {options.reference}")
    if not chosen(options):
        parser.error("no chosen setting has one of these methods and one of these functions")
    return options


def chosen(options: argparse.Namespace) -> list[Run]:
    """The runs, instance by instance, so that an interrupted benchmark is a fair comparison."""
    instances, among = (sorted(set().union(*s)) for s in (options.instances, options.functions))
    return [
        Run(setting, name, function, dim, instance)
        for instance, dim, setting, function in product(
            instances, dict.fromkeys(options.dims), dict.fromkeys(options.settings), among
        )
        if SETTINGS[setting].feedback == "duel" or function not in WITHOUT_GRADIENT
        for name, method in METHODS.items()
        if setting in method.settings
        and (name in options.methods or (method.group != "kpm" and method.group in options.methods))
    ]


def attempt_all(runs: list[Run], folder: Path, jobs: int) -> list[bool]:
    if jobs == 1:
        return [attempt(run, folder) for run in runs]
    with ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn")) as pool:
        return list(pool.map(partial(attempt, folder=folder), runs))


def main(arguments: list[str] | None = None) -> None:
    options = parse(arguments)
    runs = chosen(options)
    find = partial(stored, folder=options.results, reference=options.reference)
    if options.fresh:
        for run in runs:
            run.path(options.results).unlink(missing_ok=True)
    due = [] if options.report else [run for run in runs if not find(run)]
    failures = attempt_all(due, options.results, options.jobs).count(False)
    results = [json.loads(path.read_text()) for path in map(find, runs) if path]
    print(report.tables(results, options.summary))
    if failures:
        sys.exit(f"{failures} of {len(runs)} runs failed, and are missing from the tables.")


if __name__ == "__main__":
    main()
