"""`kpm demo`: each of the three jobs on a simulated problem, beside a baseline."""

from __future__ import annotations

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from kpm.app.scenarios import Scenario


class Job(StrEnum):
    gradient = "gradient"
    duel = "duel"
    laser = "laser"


def demo(
    job: Annotated[Job | None, typer.Argument(help="By default, all three.")] = None,
    out: Annotated[Path, typer.Option(metavar="DIR", help="For the pictures.")] = Path("kpm-demo"),
    seed: Annotated[int, typer.Option(min=0, max=2**63, help="For queries and noise.")] = 0,
) -> None:
    """Optimise from gradients, duels and invasive measurements, on simulated problems."""
    out = out.expanduser()
    out.mkdir(parents=True, exist_ok=True)
    from kpm.app.scenarios import SCENARIOS

    for each in [job] if job else Job:
        _run(SCENARIOS[each](seed), out / f"{each}.png")


def _run(scenario: Scenario, picture: Path) -> None:
    import numpy as np
    from matplotlib.figure import Figure
    from matplotlib.layout_engine import ConstrainedLayoutEngine

    from kpm import plot
    from kpm.plot.style import BLUE, GREY, INK, legend

    print(f"{scenario.title}\n{scenario.story}", flush=True)
    study = scenario.study
    best = study.optimize(scenario.measure, scenario.budget)
    found = np.array([*best.params.values()])
    true = min(scenario.optima, key=lambda optimum: float(np.linalg.norm(optimum - found)))
    regrets = {
        "kpm": np.cumsum([0, *map(scenario.regret, study.observations)]),
        scenario.rival: np.cumsum([0, *scenario.baseline()]),
    }

    figure = Figure((11, 4.6), layout=ConstrainedLayoutEngine(wspace=0.06))
    left, right = figure.subplots(1, 2, width_ratios=[1.1, 1])
    plot.posterior(study, left).plot(*scenario.optima.T, "+", color=INK, ms=16, mew=1.2, zorder=4)
    for (name, regret), colour in zip(regrets.items(), (BLUE, GREY), strict=True):
        right.plot(regret, color=colour, lw=2, label=name)
    right.set(xlabel="query", ylabel="cumulative regret", xlim=(0, scenario.budget), ylim=(0, None))
    legend(right, dict(zip(regrets, right.lines, strict=True)))
    figure.suptitle(f"{scenario.title} (+ marks a true optimum)")
    figure.savefig(picture, dpi=110)

    lines = {
        label: ", ".join(f"{name} = {x:6.3f}" for name, x in zip(best.params, point, strict=True))
        for label, point in (("found", found), ("true optimum", true))
    }
    lines["cumulative regret"] = ", ".join(f"{name} {r[-1]:.1f}" for name, r in regrets.items())
    lines["picture"] = str(picture)
    print(*(f"  {label:<19}{text}" for label, text in lines.items()), "", sep="\n", flush=True)
