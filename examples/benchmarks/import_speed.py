"""How the time to import a table into a stored study grows with its rows."""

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


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1000, help="compared with ten times as many")
    parser.add_argument("--tries", type=int, default=3)
    options = parser.parse_args(arguments)
    sizes = options.rows, 10 * options.rows
    print(f"| table | {sizes[0]:,} rows | {sizes[1]:,} rows | ratio |\n|---|---|---|---|")
    for suffix in (".csv", ".xlsx"):
        small, large = (seconds(rows, suffix, options.tries) for rows in sizes)
        for name, a, b in zip((suffix, f"{suffix}, again"), small, large, strict=True):
            print(f"| {name} | {a:.2f} s | {b:.2f} s | {b / a:.1f} |")


if __name__ == "__main__":
    main()
