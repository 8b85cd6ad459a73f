"""Tables and regret plots from stored results."""

import re
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from examples.benchmarks.regret.suites import SUITES

Results = dict[tuple[str, str, str], list[dict]]
KPM_COLOURS = ("#d62728", "#ff7f0e", "#e377c2", "#8c564b")
PEER_COLOURS = ("#1f77b4", "#2ca02c", "#7f7f7f", "#17becf", "#9467bd")
PLOT_FLOOR = 1e-4


def grouped(results: list[dict]) -> Results:
    """Results by (suite, method, problem)."""
    groups = defaultdict(list)
    for result in results:
        groups[result["suite"], result["method"], result["problem"]].append(result)
    return dict(groups)


def number(x: float) -> str:
    """Three significant digits, but no more than four decimals."""
    decimals = 4 if abs(x) < 0.01 else max(0, 2 - int(np.floor(np.log10(abs(x)))))
    return f"{x:z.{decimals}f}"


def standard_error(samples: np.ndarray) -> np.ndarray:
    return samples.std(axis=0, ddof=1) / np.sqrt(len(samples))


def mean_and_error(samples: np.ndarray) -> str:
    mean = number(samples.mean())
    if len(samples) == 1:
        return mean
    return f"{mean}±{standard_error(samples):.{len(mean.partition('.')[2])}f}"


MEASURES: tuple[Callable[[dict], float], ...] = (
    lambda result: max(result["final"], 0.0),
    lambda result: sum(result["regret"]),
)


def table(results: Results, suite: str, rows: list[str], problems: list[str]) -> str:
    """Each method's final and cumulative regret on each problem, and its time for a round.

    A ratio is the geometric mean, over the reference's problems, of a method's mean over its.
    """
    methods, reference = SUITES[suite].methods, SUITES[suite].reference

    def samples(method: str, problem: str, measure: Callable[[dict], float]) -> np.ndarray:
        return np.array([measure(run) for run in results.get((suite, method, problem), ())])

    def cell(method: str, problem: str) -> str:
        if (suite, method, problem) not in results:
            return "–"
        return "<br>".join(mean_and_error(samples(method, problem, each)) for each in MEASURES)

    def ratio(method: str, measure: Callable[[dict], float]) -> str:
        shared = [p for p in problems if samples(reference, p, measure).any()]
        if not shared or not all((suite, method, p) in results for p in shared):
            return "–"
        means = [[samples(m, p, measure).mean() for p in shared] for m in (method, reference)]
        return number(np.prod(np.divide(*means)) ** (1 / len(shared)))

    def row(method: str) -> list[str]:
        runs = [each for p in problems if (each := results.get((suite, method, p)))]
        return [
            methods[method].label,
            *(cell(method, problem) for problem in problems),
            "<br>".join(ratio(method, measure) for measure in MEASURES),
            number(np.mean([np.mean([run["ms"] for run in each]) for each in runs])),
            ", ".join(dict.fromkeys(str(len(each)) for each in runs)),
        ]

    header = ["final<br>cumulative", *problems, "ratio", "ms", "seeds"]
    lines = [header, ["---"] * len(header), *map(row, rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def present(
    results: Results, suite: str, methods: list[str], problems: tuple[str, ...]
) -> tuple[list[str], list[str]]:
    """Those of the methods and of the problems that have results."""
    return (
        [m for m in methods if any((suite, m, p) in results for p in problems)],
        [p for p in problems if any((suite, m, p) in results for m in methods)],
    )


def members(suite: str, *groups: str) -> list[str]:
    return [name for name, method in SUITES[suite].methods.items() if method.group in groups]


def blocks(results: Results) -> dict[str, str]:
    """The Markdown of every block that has results, by the name of its marker."""
    found = {}
    for name, suite in SUITES.items():
        for block, among in ((name, suite.problems), (f"{name}-more", suite.more)):
            rows, problems = present(results, name, list(suite.methods), among)
            if rows:
                found[block] = table(results, name, rows, problems)
    if results:
        found["environment"] = environment(results)
    return found


def environment(results: Results) -> str:
    """The hardware and versions that the runs recorded: one line for each combination."""
    lines = {
        f"- One thread of {run['hardware']}: "
        + ", ".join(f"{package} {version}" for package, version in run["versions"].items())
        for runs in results.values()
        for run in runs
    }
    return "\n".join(sorted(lines))


def plot(results: Results, suite: str) -> Figure | None:
    """For each problem, cumulative regret by round, and the final regret of every seed."""
    everyone = members(suite, "kpm", "peers")
    rows, problems = present(results, suite, everyone, SUITES[suite].problems)
    if not rows:
        return None
    colours = dict(zip(members(suite, "kpm"), KPM_COLOURS, strict=False))
    colours |= dict(zip(members(suite, "peers"), PEER_COLOURS, strict=False))
    figure = Figure(figsize=(2.6 + 2.4 * len(problems), 5.2), layout="constrained")
    axes = figure.subplots(2, len(problems), squeeze=False)
    for problem, top, bottom in zip(problems, *axes, strict=True):
        for row, method in enumerate(rows):
            runs, colour = results.get((suite, method, problem)), colours[method]
            if not runs:
                continue
            total = np.cumsum([run["regret"] for run in runs], axis=1)
            rounds, mean = np.arange(1, total.shape[1] + 1), total.mean(axis=0)
            top.plot(rounds, mean, color=colour)
            if len(runs) > 1:
                error = standard_error(total)
                top.fill_between(rounds, mean - error, mean + error, color=colour, alpha=0.2, lw=0)
            final = np.maximum([run["final"] for run in runs], PLOT_FLOOR)
            bottom.plot(final, row + np.linspace(-0.2, 0.2, len(runs)), ".", c=colour, alpha=0.6)
            bottom.plot(np.median(final), row, "|", color="black", markersize=12)
        top.set(title=problem, xlabel="round", ylim=(0, None))
        bottom.set(xscale="log", ylim=(len(rows) - 0.5, -0.5), yticks=[])
        bottom.set_xlabel(f"final regret (floor {PLOT_FLOOR})")
    axes[0, 0].set_ylabel("cumulative regret, mean ± s.e.")
    axes[1, 0].set_yticks(range(len(rows)), [SUITES[suite].methods[m].label for m in rows])
    for label, method in zip(axes[1, 0].get_yticklabels(), rows, strict=True):
        label.set_color(colours[method])
    return figure


def write_plots(results: Results, folder: Path) -> None:
    for suite in SUITES:
        if figure := plot(results, suite):
            figure.savefig(folder / f"{suite}.png", dpi=90)


def write_docs(results: Results, docs: Path) -> None:
    """Refresh the blocks of benchmarks.md between <!-- NAME --> and <!-- /NAME -->.

    A block without results is left as it is, and one without markers goes at the end.
    """
    docs.mkdir(parents=True, exist_ok=True)
    path = docs / "benchmarks.md"
    page = path.read_text("utf-8") if path.exists() else "# Benchmarks\n"
    for name, body in blocks(results).items():
        block = f"<!-- {name} -->\n\n{body}\n\n<!-- /{name} -->"
        old = re.search(f"<!-- {name} -->.*?<!-- /{name} -->", page, flags=re.DOTALL)
        page = page.replace(old[0], block) if old else f"{page}\n{block}\n"
    path.write_text(page, "utf-8")
