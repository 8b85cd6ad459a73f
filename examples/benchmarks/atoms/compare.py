"""Force calls to relax rattled metals and molecules, and the energy left with noisy forces.

    python -m examples.benchmarks.atoms.compare FOLDER [--set tuning] [--methods KPMin ...]

Each run is stored in FOLDER and is not repeated. The tables show all that is stored for the set.
"""

import argparse
import json
import os
from itertools import product
from pathlib import Path

os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")

import pandas as pd

from examples.benchmarks.atoms.methods import METHODS
from examples.benchmarks.atoms.runs import measure
from examples.benchmarks.atoms.structures import SETS

FAMILIES = {"metals": "metals", "molecules": "molecules", "noisy": "metals"}
"""The structures of each setting."""


def play(folder: Path, which: str, methods: list[str], settings: list[str], seeds: int) -> None:
    for setting, method, name, seed in product(settings, methods, SETS[which], range(seeds)):
        structure, path = SETS[which][name], folder / setting / method / f"{name}-{seed}.json"
        suits = setting in METHODS[method].settings and structure.family == FAMILIES[setting]
        if suits and not path.exists():
            run = {"setting": setting, "method": method, "structure": name, "seed": seed}
            result = run | measure(setting, method, structure, seed)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(json.dumps(result), "utf-8")


def report(setting: str, runs: pd.DataFrame) -> str:
    """Means over the seeds, then over all runs."""
    noisy = setting == "noisy"
    runs = runs.assign(score=1000 * runs.excess if noisy else runs.calls)
    lowest = runs.groupby(["structure", "seed"]).energy.transform("min")
    table, score = runs.pivot_table("score", "structure", "method"), runs.groupby("method").score
    table.loc["mean"], table.loc["standard error"] = score.mean(), score.sem()
    table.loc["runs"] = score.size()
    if not noisy:
        table.loc["not converged"] = (~runs.converged).groupby(runs.method).sum()
        table.loc["meV above the lowest"] = (
            1000 * (runs.energy - lowest).groupby(runs.method).mean()
        )
    table.loc["ms a call"] = 1000 * runs.groupby("method").seconds_per_call.median()
    title = "meV above the minimum" if noisy else "force calls"
    return f"{setting}: {title}\n{table.round(2).to_string()}\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--set", choices=SETS, default="reporting")
    parser.add_argument("--methods", nargs="*", choices=METHODS, default=[*METHODS])
    parser.add_argument("--settings", nargs="*", choices=FAMILIES, default=[*FAMILIES])
    parser.add_argument("--seeds", type=int, default=2)
    options = parser.parse_args()
    folder = options.folder / options.set
    play(folder, options.set, options.methods, options.settings, options.seeds)
    for setting in options.settings:
        if runs := [json.loads(p.read_text("utf-8")) for p in folder.glob(f"{setting}/*/*.json")]:
            print(report(setting, pd.DataFrame(runs)))


if __name__ == "__main__":
    main()
