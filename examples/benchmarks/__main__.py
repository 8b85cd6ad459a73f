"""Run suites of benchmarks, store each run, and print their tables.

    python -m examples.benchmarks quick --results before
    python -m examples.benchmarks quick --results after --against before
    python -m examples.benchmarks bbob --methods kpm es --problems 'duel/*/d2' --jobs 8

A stored run is not repeated, so the same command resumes after an interruption, and a changed kpm
needs a new folder of results. A run that failed is tried again. Methods and problems are chosen by
shell patterns, each of which may match a whole name or one part between its slashes.
"""

import argparse
import os
import sys
from dataclasses import replace
from importlib import import_module
from pathlib import Path

# Every method gets one thread. NumPy reads these when it is first imported.
os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")

from examples.benchmarks import harness, tables
from examples.benchmarks.harness import Suite

FILES = {
    "classic": "duels gradients shifted-duels shifted-gradients laser",
    "bbob": "bbob bbob-odd",
    "beams": "focus drifting unknown jumps",
    "beam_line": "screen slit",
    "fodo": "fodo",
    "cutest": "cutest cutest-constrained",
    "interfaces": "interfaces",
    "limits": "designs noisy-designs safe",
    "atoms": "atoms atoms-tuning atoms-sizes",
    "molecules": "molecules molecules-prior molecules-hf",
    "structures": "cells scans bands",
    "choices": "picks panel",
    "knobs": "knobs",
    "cars": "car-picks car-duels",
    "votes": "leaderboard judges embeddings rank-table",
    "batches": "batches",
    "calibration": "calibration",
    "inert": "inert",
    "honesty": "honesty",
    "games": "game-laser regimes curvature game-speed game-rounds",
    "scale": "scale imports",
    "page_latency": "page-latency",
}
"""The suites of each file. A file is imported only if one of its suites is chosen."""
HOMES = {name: file for file, names in FILES.items() for name in names.split()}

QUICK = {
    "duels": ([], range(100, 105)),
    "gradients": ([], range(100, 106)),
    "bbob-odd": (
        ["value-gradient/*/d[25]", "gradient-noisy/*/d[25]", "duel-noisy/*/d2", "duel/f?/d5"],
        range(1, 2),
    ),
    "laser": ([], range(100, 102)),
    "drifting": ([], range(100, 104)),
    "designs": ([], range(100, 102)),
    "noisy-designs": ([], range(100, 102)),
    "safe": ([], range(100, 108)),
    "atoms-tuning": (["metals", "noisy"], range(100, 102)),
}
"""The problems and seeds of the set `quick`, which runs kpm alone. None of them is reported."""


def find(name: str) -> Suite:
    return import_module(f"examples.benchmarks.{HOMES[name]}").SUITES[name]


def quick() -> dict[str, Suite]:
    return {
        name: replace(find(name).narrowed(["kpm"], problems), seeds=seeds)
        for name, (problems, seeds) in QUICK.items()
    }


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        "python -m examples.benchmarks",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add, names = parser.add_argument, ["quick", *HOMES]
    add("suites", nargs="+", choices=names, metavar="SUITE", help=", ".join(names))
    add("--methods", nargs="+", default=[], metavar="PATTERN")
    add("--problems", nargs="+", default=[], metavar="PATTERN")
    add("--seeds", type=int, metavar="N", help="how many, in place of each suite's own number")
    add("--first-seed", type=int, metavar="N", help="tune from 100, since no table reports those")
    add("--jobs", type=int, default=1, metavar="N", help="how many processes")
    add("--results", type=Path, default=Path(__file__).parent / "results", metavar="DIR")
    add("--against", type=Path, metavar="DIR", help="print the paired difference from this folder")
    add("--pictures", type=Path, metavar="DIR", help="draw the manual's pictures in this folder")
    add("--stored", action="store_true", help="run nothing, and report what is stored")
    options = parser.parse_args(arguments)
    if options.jobs < 1 or (options.first_seed or 0) < 0:
        parser.error("--jobs must be at least 1, and --first-seed at least 0")
    if options.against and not options.against.is_dir():
        parser.error(f"there is no folder {options.against}")

    offered = quick() if "quick" in options.suites else {}
    offered |= {name: find(name) for name in options.suites if name != "quick"}
    suites = {}
    for name, suite in offered.items():
        first = suite.seeds.start if options.first_seed is None else options.first_seed
        seeds = range(first, first + (len(suite.seeds) if options.seeds is None else options.seeds))
        suites[name] = replace(suite.narrowed(options.methods, options.problems), seeds=seeds)
    for field in ("methods", "problems"):
        known = dict.fromkeys(each for suite in offered.values() for each in getattr(suite, field))
        for pattern in getattr(options, field):
            if not any(harness.matches(each, [pattern]) for each in known):
                parser.error(f"{pattern!r} matches none of the {field}: {', '.join(known)}")
    if not any(suite.runs(name) for name, suite in suites.items()):
        parser.error("no run has one of these methods, one of these problems and a seed")

    if not options.stored:
        harness.play(suites, options.results, options.jobs)
    if failed := sum(report(name, suite, options) for name, suite in suites.items()):
        sys.exit(f"Failed runs, which the tables leave out: {failed}")


def report(name: str, suite: Suite, options: argparse.Namespace) -> int:
    """Print the tables of a suite, draw its picture, and return the number of runs that failed."""
    if not (runs := suite.runs(name)):
        return 0
    done, failures = harness.load(runs, options.results)
    print(f"## {name}: {len(done)} of {len(runs)} runs", *failures, sep="\n", end="\n\n")
    if len(done):
        print(suite.report(done), tables.cost(done), sep="\n\n", end="\n\n")
        if options.against:
            before, failed = harness.load(runs, options.against)
            title = f"Against {options.against}, where {len(failed)} failed:"
            print(title, tables.paired(done, before), sep="\n\n", end="\n\n")
        if options.pictures and suite.picture:
            file, draw = suite.picture
            options.pictures.mkdir(parents=True, exist_ok=True)
            draw(done).savefig(options.pictures / file)
    return len(failures)


if __name__ == "__main__":
    main()
