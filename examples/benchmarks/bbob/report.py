"""Markdown tables of stored results: every function, and then a summary."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import pandas as pd

from examples.benchmarks.bbob.methods import METHODS
from examples.benchmarks.bbob.trials import SETTINGS

Runs = dict[tuple[int, int], dict]  # by function and instance
FAR_BEHIND = 3
SUMMARY = (
    *("setting", "d", "method", "runs", "score", "best tried", "baseline's score"),
    *("gap / baseline's", f"functions over {FAR_BEHIND}× behind", "ms per round"),
)
LEGEND = """\
A score is log10 of the gap over the box's median gap: lower is better. ± is a standard error, over
the instances of a function, and in the summary over the functions. A method is compared with the
baseline on the runs that both have, and the ratio of their gaps is a geometric mean."""


def grouped(results: list[dict]) -> dict[tuple[str, int], dict[str, Runs]]:
    """Results by setting and dimension, and then by method."""
    groups = defaultdict(lambda: defaultdict(dict))
    order = [*SETTINGS], [*METHODS]
    for r in sorted(
        results, key=lambda r: (order[0].index(r["setting"]), r["dim"], order[1].index(r["method"]))
    ):
        groups[r["setting"], r["dim"]][r["method"]][r["function"], r["instance"]] = r
    return groups


def markdown(header: Sequence[str], rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])


def mean_and_error(samples: Sequence[float]) -> str:
    if len(samples) < 2:
        return f"{samples[0]:z.2f}" if len(samples) else "–"
    return f"{np.mean(samples):z.2f} ± {np.std(samples, ddof=1) / np.sqrt(len(samples)):.2f}"


def by_function(runs: Runs, field: str = "score") -> dict[int, list[float]]:
    samples = defaultdict(list)
    for (function, _), result in sorted(runs.items()):
        samples[function].append(result[field])
    return samples


def means(runs: Runs, field: str = "score") -> np.ndarray:
    """Each function's mean over its instances."""
    return np.array([np.mean(samples) for samples in by_function(runs, field).values()])


def function_table(setting: str, dim: int, methods: dict[str, Runs]) -> str:
    columns = [by_function(runs) for runs in methods.values()]
    rows = [
        [f"f{function}", *(mean_and_error(column.get(function, [])) for column in columns)]
        for function in sorted(set().union(*columns))
    ]
    return markdown([f"{setting}, d = {dim}", *methods], rows)


def against(runs: Runs, baseline: Runs) -> list[str]:
    """The baseline's score, the ratio of gaps, and the share of functions lost by far."""
    shared = runs.keys() & baseline.keys()
    if runs is baseline or not shared:
        return ["–"] * 3
    own, theirs = (means({key: side[key] for key in shared}) for side in (runs, baseline))
    behind = own - theirs > np.log10(FAR_BEHIND)
    share = f"{behind.sum()} of {len(behind)} ({behind.mean():.0%})"
    return [f"{theirs.mean():z.2f}", f"{10 ** np.mean(own - theirs):.3g}", share]


def summary_rows(setting: str, dim: int, methods: dict[str, Runs]) -> list[list[str]]:
    baseline = methods.get(SETTINGS[setting].baseline, {})
    return [
        [
            *(setting, str(dim), method, str(len(runs))),
            mean_and_error(means(runs)),
            f"{means(runs, 'tried_score').mean():z.2f}",
            *against(runs, baseline),
            f"{1000 * means(runs, 'seconds_per_round').mean():.2f}",
        ]
        for method, runs in methods.items()
    ]


def leads(results: list[dict]) -> pd.DataFrame:
    """Each run's score less that of its setting's baseline on the same problem."""
    runs = pd.DataFrame(results)
    is_baseline = runs["method"] == [SETTINGS[name].baseline for name in runs["setting"]]
    problem = ["setting", "dim", "function", "instance"]
    pairs = runs[~is_baseline].merge(runs[is_baseline], on=problem, suffixes=("", "_baseline"))
    return pairs.assign(lead=pairs["score"] - pairs["score_baseline"])


def overview(results: list[dict]) -> str:
    """kpm's score less the baseline's, with each dimension of a function counted alike."""
    every = leads(results)
    own = every[every["method"] == "kpm"]
    cells = own.pivot_table("lead", ["function", "dim"], "setting", sort=False)
    functions, dims = (cells.groupby(level).mean() for level in ("function", "dim"))
    peers = every[[METHODS[name].group == "peers" for name in every["method"]]]
    both = peers.merge(own, on=["setting", "dim", "function", "instance"], suffixes=("", "_kpm"))
    rows = {f"f{f}": row.map("{:+z.1f}".format, "ignore") for f, row in functions.iterrows()}
    rows |= {f"d = {d}": row.map("{:+z.2f}".format, "ignore") for d, row in dims.iterrows()}
    rows["all"] = functions.apply(lambda column: mean_and_error(column.dropna().tolist()))
    rows[f"functions over {FAR_BEHIND}× behind"] = (functions > np.log10(FAR_BEHIND)).sum()
    rows["less the BoTorch peer's"] = (
        (both["score_kpm"] - both["score"]).groupby(both["setting"]).mean().map("{:+z.2f}".format)
    )
    settings = [name for name in SETTINGS if name in cells]
    lines = [
        [name, *row.dropna().astype(str).reindex(settings, fill_value="–")]
        for name, row in rows.items()
    ]
    return markdown(["kpm less the baseline", *settings], lines)


def tables(results: list[dict], summary_only: bool = False) -> str:
    groups = grouped(results).items()
    functions = [] if summary_only else [function_table(*key, methods) for key, methods in groups]
    rows = [row for key, methods in groups for row in summary_rows(*key, methods)]
    compared = results and (leads(results)["method"] == "kpm").any()
    ends = [overview(results)] if compared else []
    return "\n\n".join([*functions, markdown(SUMMARY, rows), *ends, LEGEND])
