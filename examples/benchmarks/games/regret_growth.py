"""How the worst-case regret grows: in a game of each regime, and on a circle beside a square.

For one fixed θ regret grows only logarithmically. The paper's rates concern the worst θ for each
horizon, one that nearly ties two actions. So each game is played at a range of distances ε from a
tie, and the curve is the largest mean regret among them.
"""

import argparse
import warnings
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import kpm
from kpm.games import LinearGame, catalogue, simulate

POLICIES = {
    "the paper's gap, √β = 2": kpm.IDS(gap="confidence", information="full", root_beta=2),
    "posterior gap (default)": kpm.IDS(),
}
ANGLES = 0.8 / 2.0 ** np.arange(6)

# θ = (ε, 1) nearly ties the first two arms, and the third loses about 1.
ARMS = np.array([[1.0, 1.0], [-1.0, 1.0], [0.0, 0.0]])
SQUARE = np.array([[1, 1], [-1, 1], [-1, -1], [1, -1]]) / np.sqrt(2)
STUDIES = {
    "regimes": {
        "hopeless": (LinearGame(ARMS, [[], [], [0, 1]]), 1),
        "global": (LinearGame(ARMS, [[], [], np.eye(2)]), 2 / 3),
        "local": (catalogue.bandit(ARMS), 1 / 2),
        "trivial": (LinearGame(ARMS[[0, 0]], [[], []]), 0),
    },
    "curvature": {
        "square": (catalogue.costly_look(SQUARE), 2 / 3),
        "circle": (catalogue.costly_look(catalogue.sphere(128)), 1 / 2),
    },
}


def worst_regret(game: LinearGame, policy: kpm.IDS, rounds: int, seeds: int) -> np.ndarray:
    """At each horizon, the mean regret of the worst angle. Seeds alternate the side of the tie."""
    means = []
    for i, angle in enumerate(ANGLES):
        runs = []
        for seed in range(seeds):
            theta = [(-1) ** seed * np.sin(angle), np.cos(angle)]
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "The game is hopeless")
                runs.append(simulate(game, theta, policy, rounds, i * seeds + seed).regret)
        means.append(np.mean(runs, 0))
    return np.max(means, 0)


def exponent(regret: np.ndarray) -> float:
    """The slope on logarithmic axes, over the last factor of 30 in the horizon."""
    n = np.geomspace(max(len(regret) // 30, 1), len(regret), 30).astype(int)
    return np.polyfit(np.log(n), np.log(regret[n - 1]), 1)[0] if regret[-1] else 0.0


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=STUDIES, nargs="?", default="regimes")
    parser.add_argument("--rounds", type=int, default=3000)
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--out", type=Path, default=Path("regret-growth.png"))
    options = parser.parse_args(arguments)
    figure, panels = plt.subplots(1, 2, figsize=(10, 4.6), sharey=True, layout="constrained")
    n = np.arange(1, options.rounds + 1)
    for axes, (title, policy) in zip(panels, POLICIES.items(), strict=True):
        for name, (game, theory) in STUDIES[options.study].items():
            regret = worst_regret(game, policy, options.rounds, options.seeds)
            label = (
                f"{name}: $n^{{{exponent(regret):.2f}}}$" if theory else f"{name}: {regret[-1]:g}"
            )
            (line,) = axes.plot(n, regret, label=label)
            axes.plot(n, regret[-1] * (n / n[-1]) ** theory, ":", color=line.get_color())
            print(f"{title}, {name}: {regret[-1]:.0f}, exponent {exponent(regret):.2f}", flush=True)
        axes.set(title=title, xlabel="rounds, n", xscale="log", xlim=(min(10, n[-1] / 2), n[-1]))
        axes.set_yscale("symlog", linthresh=1, linscale=0.3)
        axes.legend(
            title="measured (dotted: theory)",
            loc="upper center",
            bbox_to_anchor=(0.5, -0.18),
            ncols=2,
        )
    panels[0].set_ylabel("regret at the worst θ")
    figure.savefig(options.out, dpi=90)
    plt.close(figure)


if __name__ == "__main__":
    main()
