"""`kpm demo`: each of the three jobs, simulated over a few seeds, beside a baseline."""

from __future__ import annotations

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from kpm.app.scenarios import Scenario

SEEDS = 5


class Job(StrEnum):
    gradient = "gradient"
    duel = "duel"
    laser = "laser"


def demo(
    job: Annotated[Job | None, typer.Argument(help="By default, all three.")] = None,
    out: Annotated[Path, typer.Option(metavar="DIR", help="For the pictures.")] = Path("kpm-demo"),
    seed: Annotated[int, typer.Option(min=0, max=2**63, help="The first of five in a row.")] = 0,
) -> None:
    """Run and draw each of the three jobs, simulated."""
    out = out.expanduser()
    out.mkdir(parents=True, exist_ok=True)
    from kpm.app.scenarios import SCENARIOS

    for each in [job] if job else Job:
        _run(SCENARIOS[each], range(seed, seed + SEEDS), out / f"{each}.png")


def _run(scenario: Scenario, seeds: range, picture: Path) -> None:
    import numpy as np
    from matplotlib.figure import Figure
    from matplotlib.layout_engine import ConstrainedLayoutEngine

    from kpm import plot
    from kpm.plot.style import BLUE, GREY, INK, legend

    print(f"{scenario.title}\n{scenario.story}", flush=True)
    runs = [scenario.play(seed, scenario.budget) for seed in seeds]
    ours, theirs = np.array([run.ours for run in runs]), np.array([run.theirs for run in runs])
    losses = {"kpm": ours, scenario.rival: theirs}
    middle = runs[ours[:, -1].argsort()[len(runs) // 2]]

    figure = Figure((11, 4.6), layout=ConstrainedLayoutEngine(wspace=0.06))
    left, right = figure.subplots(1, 2, width_ratios=[1.1, 1])
    plot.posterior(middle.study, left).plot(*middle.optimum, "+", color=INK, ms=16, zorder=6)
    queries, medians = np.linspace(0, scenario.budget, ours.shape[1] + 1)[1:], {}
    for (name, loss), colour in zip(losses.items(), (BLUE, GREY), strict=True):
        right.plot(queries, loss.T, color=colour, lw=0.8, alpha=0.5)
        medians[f"{name}, median"] = right.plot(queries, np.median(loss, 0), color=colour, lw=3)[0]
    right.set(xlabel="queries", ylabel=scenario.loss, xticks=queries, ylim=(0, None))
    legend(right, medians)
    title = f"{scenario.title}: the median run (+ is the true optimum), and all {len(runs)} runs"
    figure.suptitle(title)
    figure.savefig(picture, dpi=110)

    print(f"  After {scenario.budget} queries, the {scenario.loss}:")
    for name, loss in losses.items():
        low, median, high = np.quantile(loss[:, -1], [0, 0.5, 1])
        print(f"    {name:<14}median {median:.3g}, from {low:.3g} to {high:.3g}")
    wins = f"{(ours[:, -1] < theirs[:, -1]).sum()} of {len(runs)} runs"
    print(f"  kpm did better in {wins} (seeds {seeds[0]} to {seeds[-1]}). See {picture}.\n")
