"""Markdown tables of a frame of runs. Every ± is a standard error."""

from collections.abc import Sequence

import numpy as np
import pandas as pd


def markdown(header: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def number(x: float) -> str:
    """Three significant digits, but no more than four decimals."""
    if not np.isfinite(x):
        return "–"
    decimals = 4 if abs(x) < 0.01 else max(0, 2 - int(np.floor(np.log10(abs(x)))))
    return f"{x:z.{decimals}f}"


def mean_and_error(samples: pd.Series) -> str:
    mean = number(samples.mean())
    if samples.count() < 2:
        return mean
    return f"{mean}±{samples.sem():.{len(mean.partition('.')[2])}f}"


def measures_of(runs: pd.DataFrame) -> list[str]:
    return [name for name in runs.select_dtypes("number") if name != "seed"]


def by_measure(runs: pd.DataFrame, by: Sequence[str] = ("problem", "method")) -> str:
    """A column for each measure, and a row for each group of runs that agree in `by`."""
    measures = [name for name in measures_of(runs) if name != "CPU s"]
    rows = [
        [*key, *(mean_and_error(group[name]) for name in measures), len(group)]
        for key, group in runs.groupby(list(by), sort=False)
    ]
    return markdown([*by, *measures, "runs"], rows)


def by_problem(runs: pd.DataFrame, measures: Sequence[str], reference: str | None = None) -> str:
    """A column for each problem, and a row for each method, with the measures stacked in a cell.

    A ratio is the geometric mean, over the reference's problems, of a method's mean over the
    reference's. A suite with no reference has the mean over the problems, with seeds as its units.
    """
    problems = runs.problem.unique()

    def overall(own: pd.DataFrame, measure: str) -> str:
        if reference is None:
            return mean_and_error(own.groupby("seed")[measure].mean())
        theirs = runs[runs.method == reference].groupby("problem")[measure].mean()
        theirs = theirs[theirs > 0]
        ratios = own.groupby("problem")[measure].mean().reindex(theirs.index) / theirs
        return number(ratios.prod(skipna=False) ** (1 / len(ratios))) if len(ratios) else "–"

    rows = [
        [
            method,
            *(
                "<br>".join(mean_and_error(own[own.problem == problem][m]) for m in measures)
                for problem in problems
            ),
            "<br>".join(overall(own, measure) for measure in measures),
            number(own.groupby("problem").ms.mean().mean()),
            ", ".join(map(str, own.groupby("problem", sort=False).size().unique())),
        ]
        for method, own in runs.groupby("method", sort=False)
    ]
    last = "ratio" if reference else "mean"
    return markdown(["<br>".join(measures), *problems, last, "ms", "seeds"], rows)


def paired(after: pd.DataFrame, before: pd.DataFrame) -> str:
    """Each measure's change over the runs that both frames have, by setting and method.

    A star marks a change of more than two standard errors.
    """
    keys, rows = ["setting", "method", "problem", "seed"], []
    if before.empty or (pairs := after.merge(before, on=keys, suffixes=("", " before"))).empty:
        return "No run is stored in both folders."
    measures = [name for name in measures_of(after) if name in measures_of(before)]
    for (setting, method), group in pairs.groupby(keys[:2], sort=False):
        for name in measures:
            new, old = group[[name, f"{name} before"]].dropna().T.to_numpy()
            if len(change := pd.Series(new - old)):
                star = " *" if abs(change.mean()) > 2 * change.sem() else ""
                figures = number(old.mean()), number(new.mean()), mean_and_error(change) + star
                rows.append([f"{setting} {method}".strip(), name, *figures, len(change)])
    return markdown(["method", "measure", "before", "after", "difference", "pairs"], rows)


def cost(runs: pd.DataFrame) -> str:
    machines = "; and of ".join(runs.machine.unique())
    return f"The runs took {runs['CPU s'].sum():.0f} CPU seconds on one thread of {machines}."
