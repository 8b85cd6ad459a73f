"""How the time to import a table into a stored study grows with its rows.

With `--ask values` or `--ask gradients`: the time and memory from the process's start to the first
query, on a table of `--rows` rows.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

import kpm

NAMES = list("uvwxyz")


def seconds(rows: int, suffix: str, tries: int) -> tuple[float, float]:
    """The least CPU time to import values and gradients, and to skip them when imported again."""
    columns = [*NAMES, "value", *(f"d_{name}" for name in NAMES)]
    frame = pd.DataFrame(np.random.default_rng(0).random((rows, len(columns))), columns=columns)
    times = np.empty((tries, 2))
    with tempfile.TemporaryDirectory() as folder:
        table = Path(folder, "table").with_suffix(suffix)
        (frame.to_csv if suffix == ".csv" else frame.to_excel)(table, index=False)
        for i in range(tries):
            space, kind = dict.fromkeys(NAMES, (0, 1)), kpm.Gradient(with_value=True)
            study = kpm.Study(space, kind, storage=Path(folder, f"{i}.db"))
            for again in (0, 1):
                start = time.process_time()
                imported = study.import_table(table)
                times[i, again] = time.process_time() - start
                assert (imported.skipped if again else imported.done) == rows
    return tuple(times.min(0))


def first_query(rows: int, kind: str) -> str:
    import resource  # which Windows lacks

    rng, slopes = np.random.default_rng(0), kind == "gradients"
    frame = pd.DataFrame(x := rng.random((rows, len(NAMES))), columns=NAMES)
    frame["value"] = rng.normal(np.sin(3 * x).sum(1), 0.1)
    if slopes:
        frame[[f"d_{name}" for name in NAMES]] = rng.normal(3 * np.cos(3 * x), 0.1)
    feedback = kpm.Gradient(with_value=True) if slopes else kpm.Value()
    with tempfile.TemporaryDirectory() as folder:
        writing = time.process_time()
        frame.to_csv(table := Path(folder, "table.csv"), index=False)
        writing = time.process_time() - writing
        study = kpm.Study(dict.fromkeys(NAMES, (0, 1)), feedback, storage=Path(folder, "s.db"))
        study.import_table(table)
        imported = time.process_time() - writing
        study.ask()
        asked = time.process_time() - writing
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20  # Linux counts in KiB
    return f"{rows:,} {kind}: imported by {imported:.1f} s, asked by {asked:.1f} s, {peak:.2f} GiB"


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1000, help="compared with ten times as many")
    parser.add_argument("--tries", type=int, default=3)
    parser.add_argument("--ask", choices=["values", "gradients"])
    options = parser.parse_args(arguments)
    if options.ask:
        print(first_query(options.rows, options.ask))
        return
    sizes = options.rows, 10 * options.rows
    print(f"| table | {sizes[0]:,} rows | {sizes[1]:,} rows | ratio |\n|---|---|---|---|")
    for suffix in (".csv", ".xlsx"):
        small, large = (seconds(rows, suffix, options.tries) for rows in sizes)
        for name, a, b in zip((suffix, f"{suffix}, again"), small, large, strict=True):
            print(f"| {name} | {a:.2f} s | {b:.2f} s | {b / a:.1f} |")


if __name__ == "__main__":
    main()
