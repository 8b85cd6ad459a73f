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
    return f"{mean} ± {standard_error(samples):.{len(mean.partition('.')[2])}f}"


MEASURES: dict[str, tuple[Callable[[dict], float], Callable[[np.ndarray], str]]] = {
    "final regret (median)": (
        lambda result: max(result["final"], 0.0),
        lambda samples: f"{mean_and_error(samples)} ({number(np.median(samples))})",
    ),
    "cumulative regret": (lambda result: sum(result["regret"]), mean_and_error),
    "ms per round": (lambda result: np.mean(result["ms"]), lambda samples: number(samples.mean())),
}


def table(
    results: Results, suite: str, rows: list[str], problems: list[str], reference: str, title: str
) -> str:
    """One measure of each method on each problem, with the lowest mean of a column in bold.

    The ratio is the geometric mean, over the reference's problems, of a method's mean over its.
    """
    measure, show = MEASURES[title]
    samples = {
        (method, problem): np.array([measure(result) for result in runs])
        for (name, method, problem), runs in results.items()
        if name == suite and method in rows
    }
    means = {key: values.mean() for key, values in samples.items()}

    def cell(method: str, problem: str) -> str:
        if (method, problem) not in samples:
            return "–"
        rivals = [means[other, problem] for other in rows if (other, problem) in means]
        text = show(samples[method, problem])
        return f"**{text}**" if len(rivals) > 1 and means[method, problem] == min(rivals) else text

    def ratio(method: str) -> str:
        shared = [p for p in problems if means.get((reference, p))]
        if not shared or not all((method, p) in means for p in shared):
            return "–"
        ratios = [means[method, p] / means[reference, p] for p in shared]
        return number(np.prod(ratios) ** (1 / len(ratios)))

    def seeds(method: str) -> str:
        counts = [str(len(samples.get((method, p), ()))) for p in problems]
        return counts[0] if len(set(counts)) == 1 else ", ".join(counts)

    methods = SUITES[suite].methods
    lines = [
        [f"{suite}: {title}", *problems, f"ratio to {methods[reference].label}", "seeds"],
        ["---"] * (len(problems) + 3),
        *([methods[m].label, *(cell(m, p) for p in problems), ratio(m), seeds(m)] for m in rows),
    ]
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

    def add(block: str, suite: str, methods: list[str], among: tuple, reference: str) -> None:
        rows, problems = present(results, suite, methods, among)
        if rows:
            found[block] = "\n\n".join(
                table(results, suite, rows, problems, reference, title) for title in MEASURES
            )

    for name, suite in SUITES.items():
        ablations = members(name, "ablations")
        add(name, name, members(name, "kpm", "peers"), suite.problems, suite.reference)
        if present(results, name, ablations, suite.problems)[0]:
            add(f"{name}-ablations", name, ["kpm", *ablations], suite.problems, "kpm")
        add(f"{name}-more", name, list(suite.methods), suite.more, suite.reference)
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


def write_docs(results: Results, docs: Path) -> None:
    """Refresh the plots, and the blocks of benchmarks.md between <!-- NAME --> and <!-- /NAME -->.

    A block without results is left as it is, and one without markers goes at the end.
    """
    (docs / "img").mkdir(parents=True, exist_ok=True)
    for suite in SUITES:
        if figure := plot(results, suite):
            figure.savefig(docs / "img" / f"benchmark-{suite}.png", dpi=90)
    path = docs / "benchmarks.md"
    page = path.read_text("utf-8") if path.exists() else "# Benchmarks\n"
    for name, body in blocks(results).items():
        block = f"<!-- {name} -->\n\n{body}\n\n<!-- /{name} -->"
        old = re.search(f"<!-- {name} -->.*?<!-- /{name} -->", page, flags=re.DOTALL)
        page = page.replace(old[0], block) if old else f"{page}\n{block}\n"
    path.write_text(page, "utf-8")
