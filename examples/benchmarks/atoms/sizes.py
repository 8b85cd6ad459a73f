"""The time of a step and the peak memory on large cells, each case in a process of its own.

    python -m examples.benchmarks.atoms.sizes

GPMin's steps grow dearer as it goes, so it is stopped after a few, and has not converged by then.
"""

import os
import resource
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from unittest import mock

os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")

from ase.build import bulk

import kpm.integrations.ase  # noqa: F401 (its import is no part of a step)
from examples.benchmarks.atoms import runs
from examples.benchmarks.atoms.structures import Structure, alloy

CASES = [("GPMin", 1, 5), ("GPMin", 1, 12), ("KPMin", 1, 30), ("KPMin", 3, 30)]
"""The method, the hundreds of atoms, and the most force calls."""


def row(case: tuple[str, int, int]) -> str:
    method, layers, calls = case
    cell = partial(bulk("Cu", cubic=True).repeat, (5, 5, layers))
    with mock.patch.object(runs, "MOST_CALLS", calls):
        run = runs.measure("metals", method, Structure("metals", partial(alloy, cell, "Au")), 0)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20  # Linux counts in KiB
    cells = method, 100 * layers, run["calls"], run["converged"], f"{run['seconds_per_call']:.2f}"
    return "| " + " | ".join(map(str, cells)) + f" | {peak:.2f} |"


if __name__ == "__main__":
    print("| method | atoms | calls | converged | s a call | GiB |\n|---|---|---|---|---|---|")
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        for line in pool.map(row, CASES):
            print(line, flush=True)
