"""Finite games: Figure 1 of Kirschner, Lattimore and Krause (2020), regret growth, and speed.

For one fixed θ regret grows only logarithmically. The paper's rates concern the worst θ for each
horizon, one that nearly ties two actions. So `regimes` and `curvature` play each game at a range of
angles from a tie, and their curve is the largest mean regret among the angles.

The methods of `game-rounds` that begin with "authors" need a checkout of
https://github.com/kirschnj/pm-ids at 1e4b81c on the PYTHONPATH.
"""

import time
from collections.abc import Callable
from functools import partial
from importlib import import_module

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from scipy.linalg import cho_solve

import kpm
from examples.benchmarks import tables
from examples.benchmarks.harness import Result, Suite, peak_memory
from kpm.games import LinearGame, Player, catalogue, simulate

LASER_ROUNDS, GROWTH_ROUNDS, TIMED_ROUNDS, LONG_RUN, ACTIONS = 10_000, 3000, 1000, 100_000, 2000
GROWTH_SEEDS = 20
VARIANTS = ("direct", "transductive")
POLICIES = {
    "UCB": kpm.UCB(),
    "IDS": kpm.IDS(gap="confidence", information="full", cap=1),
    "directed IDS": kpm.IDS(gap="confidence", information="directed", cap=1),
    "posterior gap (default)": kpm.IDS(),
}
GAPS = {
    "the paper's gap, √β = 2": kpm.IDS(gap="confidence", information="full", root_beta=2),
    "posterior gap (default)": kpm.IDS(),
}
ANGLES = 0.8 / 2.0 ** np.arange(6)

# θ = (ε, 1) nearly ties the first two arms, and the third loses about 1.
ARMS = np.array([[1.0, 1.0], [-1.0, 1.0], [0.0, 0.0]])
SQUARE = np.array([[1, 1], [-1, 1], [-1, -1], [1, -1]]) / np.sqrt(2)
REGIMES = {
    "hopeless": (LinearGame(ARMS, [[], [], [0, 1]]), 1),
    "global": (LinearGame(ARMS, [[], [], np.eye(2)]), 2 / 3),
    "local": (catalogue.bandit(ARMS), 1 / 2),
    "trivial": (LinearGame(ARMS[[0, 0]], [[], []]), 0),
}
CURVATURE = {
    "square": (catalogue.costly_look(SQUARE), 2 / 3),
    "circle": (catalogue.costly_look(catalogue.sphere(128)), 1 / 2),
}
GAMES = REGIMES | CURVATURE
"""Each game, and the exponent of its regret in theory."""


def play_laser(policy: kpm.IDS | kpm.UCB, variant: str, seed: int) -> Result:
    game, theta = catalogue.laser(variant), catalogue.laser_theta()
    regret = simulate(game, theta, policy, LASER_ROUNDS, seed).regret
    return {"cumulative": regret[-1], "curve": regret}


def draw_beam(axes: Axes) -> None:
    z = np.linspace(-1.2, 1.2, 100)
    energy = axes.contourf(
        z, z, np.exp(-((z - 0.5) ** 2 + (z[:, None] - 0.5) ** 2)), 20, cmap="magma"
    )
    axes.figure.colorbar(energy, label="energy", ticks=[0, 0.5, 1])
    axes.add_patch(Rectangle((-0.5, -0.5), 1, 1, fill=False, color="cyan", label="target"))
    grid = np.meshgrid([-0.5, 0, 0.5], [-0.5, 0, 0.5])
    axes.scatter(*grid, color="white", s=16, zorder=2, label="screen")
    axes.set(title="the beam, and the setting (0, 0)", xlabel="$z_1$", ylabel="$z_2$", aspect=1)
    axes.legend(loc="lower left", ncols=2, facecolor="0.7")


def draw_laser(runs: pd.DataFrame) -> Figure:
    figure = Figure((12, 3.5), 90, layout="constrained")
    beam, *panels = figure.subplots(1, 3)
    draw_beam(beam)
    for axes, (variant, played) in zip(panels, runs.groupby("problem"), strict=False):
        for name, own in played.groupby("method", sort=False):
            curves = pd.DataFrame(own.curve.tolist())
            n, mean, error = curves.columns + 1, curves.mean(), curves.sem()
            axes.plot(n, mean, label=name)
            axes.fill_between(n, mean - error, mean + error, alpha=0.25)
            if name == "IDS":
                axes.set_ylim(0, 1.6 * mean.iloc[-1])
        axes.set(title=variant, xlabel="round", ylabel="cumulative regret", xlim=(0, n[-1]))
    panels[0].legend()
    return figure


def play_growth(policy: kpm.IDS, problem: str, seed: int) -> Result:
    """A problem is a game and the number of an angle. Seeds alternate the side of the tie."""
    name, number = problem.split("/")
    angle, stream = ANGLES[int(number)], int(number) * GROWTH_SEEDS + seed
    theta = [(-1) ** seed * np.sin(angle), np.cos(angle)]
    regret = simulate(GAMES[name][0], theta, policy, GROWTH_ROUNDS, stream).regret
    return {"cumulative": regret[-1], "curve": regret}


def worst(runs: pd.DataFrame) -> np.ndarray:
    """At each horizon, the mean regret of the worst angle."""
    return np.max([np.mean(own.curve.tolist(), 0) for _, own in runs.groupby("problem")], 0)


def exponent(regret: np.ndarray) -> float:
    """The slope on logarithmic axes, over the last factor of 30 in the horizon."""
    n = np.geomspace(max(len(regret) // 30, 1), len(regret), 30).astype(int)
    return np.polyfit(np.log(n), np.log(regret[n - 1]), 1)[0] if regret[-1] else 0.0


def report_growth(runs: pd.DataFrame) -> str:
    curves = {key: worst(own) for key, own in runs.groupby(["method", "setting"], sort=False)}
    rows = [[*key, f"{curve[-1]:.0f}", f"{exponent(curve):.2f}"] for key, curve in curves.items()]
    return tables.markdown(["policy", "game", "regret", "exponent"], rows)


def draw_growth(runs: pd.DataFrame) -> Figure:
    figure = Figure((10, 4.6), 90, layout="constrained")
    panels = figure.subplots(1, 2, sharey=True)
    for axes, (title, played) in zip(panels, runs.groupby("method", sort=False), strict=False):
        for name, own in played.groupby("setting", sort=False):
            regret, theory = worst(own), GAMES[name][1]
            n = np.arange(1, len(regret) + 1)
            growth = f"$n^{{{exponent(regret):.2f}}}$" if theory else f"{regret[-1]:g}"
            (line,) = axes.plot(n, regret, label=f"{name}: {growth}")
            axes.plot(n, regret[-1] * (n / n[-1]) ** theory, ":", color=line.get_color())
        axes.set(title=title, xlabel="rounds, n", xscale="log", xlim=(min(10, n[-1] / 2), n[-1]))
        axes.set_yscale("symlog", linthresh=1, linscale=0.3)
        below = {"loc": "upper center", "bbox_to_anchor": (0.5, -0.18), "ncols": 2}
        axes.legend(title="measured (dotted: theory)", **below)
    panels[0].set_ylabel("regret at the worst θ")
    return figure


def growth(games: dict, picture: str) -> Suite:
    problems = [f"{name}/{number}" for name in games for number in range(len(ANGLES))]
    seeds = range(GROWTH_SEEDS)
    return Suite(play_growth, GAPS, problems, seeds, report_growth, picture=(picture, draw_growth))


def long_run() -> Result:
    game, theta, rng = catalogue.laser(), catalogue.laser_theta(), np.random.default_rng(0)
    player, ms, window = Player(game, seed=1), [], max(LONG_RUN // 50, 1)
    for _ in range(LONG_RUN):
        start = time.process_time()
        action = player.ask()
        player.tell(action, game.observe(action, theta, rng))
        ms.append(1000 * (time.process_time() - start))
    return {"ms at a tenth": np.mean(ms[LONG_RUN // 10 :][:window]), "ms": np.mean(ms[-window:])}


def many_actions(policy: kpm.IDS | kpm.UCB) -> Result:
    arms, start = catalogue.sphere(ACTIONS, 20), time.process_time()
    simulate(catalogue.full_information(arms), arms[0], policy, rounds=10, seed=0)
    return {"ms": 100 * (time.process_time() - start), "GiB": peak_memory()}


def classification(make: Callable) -> Result:
    arms, start = catalogue.sphere(ACTIONS // 10, 5), time.process_time()  # all Pareto optimal
    found, middle = make(arms).classify(), time.process_time()
    bound, end = found.alignment, time.process_time()
    return {"s to classify": middle - start, "s to bound": end - middle, "alignment": bound}


CASES = {
    "long run": long_run,
    **{f"many actions/{name}": partial(many_actions, each) for name, each in POLICIES.items()},
    "classify/bandit": partial(classification, catalogue.bandit),
    "classify/costly look": partial(classification, catalogue.costly_look),
}


def play_case(method: None, problem: str, seed: int) -> Result:
    return CASES[problem]()


def ours(policy: kpm.IDS | kpm.UCB, variant: str, seed: int) -> float:
    start = time.process_time()
    simulate(catalogue.laser(variant), catalogue.laser_theta(), policy, TIMED_ROUNDS, seed)
    return time.process_time() - start


def theirs(name: str, gain: str | None, variant: str, seed: int) -> float:
    """Their code solves for all trailing axes at once, which SciPy would take for a batch."""

    def solve(factor: tuple[np.ndarray, bool], b: np.ndarray) -> np.ndarray:
        return cho_solve(factor, b.reshape(len(b), -1)).reshape(b.shape)

    import_module("pm.estimator").cho_solve = solve
    code, start = import_module("pm.main"), time.process_time()
    np.random.seed(seed)  # they draw from NumPy's global generator
    game, truth = code.laser(laser_indirect=variant == "transductive")
    strategy = getattr(code, name)(game, infogain=gain)
    for _ in range(TIMED_ROUNDS):
        action = [strategy.get_next_action()]
        strategy.add_observations(action, truth.get_noisy_observation(action))
    return time.process_time() - start


def play_rounds(method: Callable, variant: str, seed: int) -> Result:
    return {"ms": 1000 * method(variant, seed) / TIMED_ROUNDS}


def report_rounds(runs: pd.DataFrame) -> str:
    medians = runs.pivot_table("ms", "method", "problem", "median", sort=False).map(tables.number)
    return tables.markdown(["median ms", *medians], list(medians.itertuples()))


AUTHORS = {
    "authors' UCB": partial(theirs, "ucb", None),
    "authors' IDS": partial(theirs, "ids", "full"),
    "authors' directed IDS": partial(theirs, "ids", "directed2"),
}
TIMED = {name: partial(ours, policy) for name, policy in POLICIES.items()} | AUTHORS
SUITES = {
    "game-laser": Suite(
        play_laser, POLICIES, VARIANTS, range(20), picture=("laser-figure.png", draw_laser)
    ),
    "regimes": growth(REGIMES, "regret-growth.png"),
    "curvature": growth(CURVATURE, "regret-curvature.png"),
    "game-speed": Suite(play_case, {"kpm": None}, CASES, range(1), isolated=True),
    "game-rounds": Suite(play_rounds, TIMED, VARIANTS, range(3), report_rounds, optional=AUTHORS),
}
