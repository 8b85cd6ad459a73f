"""Redraw Figure 1 of Kirschner, Lattimore and Krause (2020): the laser, and the regret on it."""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import kpm
from kpm.games import catalogue, simulate

POLICIES = {
    "UCB": kpm.UCB(),
    "IDS": kpm.IDS(gap="confidence", information="full", cap=1),
    "directed IDS": kpm.IDS(gap="confidence", information="directed", cap=1),
    "posterior gap (default)": kpm.IDS(),
}


def draw_beam(axes: plt.Axes) -> None:
    z = np.linspace(-1.2, 1.2, 100)
    energy = np.exp(-((z - 0.5) ** 2 + (z[:, None] - 0.5) ** 2))
    plt.colorbar(axes.contourf(z, z, energy, 20, cmap="magma"), label="energy", ticks=[0, 0.5, 1])
    axes.add_patch(plt.Rectangle((-0.5, -0.5), 1, 1, fill=False, color="cyan", label="target"))
    grid = np.meshgrid([-0.5, 0, 0.5], [-0.5, 0, 0.5])
    axes.scatter(*grid, color="white", s=16, zorder=2, label="screen")
    axes.set(title="the beam, and the setting (0, 0)", xlabel="$z_1$", ylabel="$z_2$", aspect=1)
    axes.legend(loc="lower left", ncols=2, facecolor="0.7")


def draw_regret(axes: plt.Axes, variant: str, rounds: int, seeds: int) -> None:
    game, theta, n = catalogue.laser(variant), catalogue.laser_theta(), np.arange(1, rounds + 1)
    for name, policy in POLICIES.items():
        runs = np.array([simulate(game, theta, policy, rounds, s).regret for s in range(seeds)])
        mean, error = runs.mean(0), runs.std(0, ddof=1) / np.sqrt(seeds)
        axes.plot(n, mean, label=name)
        axes.fill_between(n, mean - error, mean + error, alpha=0.25)
        print(f"{variant}, {name}: {mean[-1]:.0f} ± {error[-1]:.0f}", flush=True)
    axes.set(title=variant, xlabel="round", ylabel="cumulative regret", xlim=(0, rounds))
    axes.set_ylim(0, 1.6 * axes.lines[1].get_ydata()[-1])


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=10_000)
    parser.add_argument("--seeds", type=int, default=20, help="at least 2")
    parser.add_argument("--out", type=Path, default=Path("laser-figure.png"))
    options = parser.parse_args(arguments)
    figure, (beam, *panels) = plt.subplots(1, 3, figsize=(12, 3.5), layout="constrained")
    draw_beam(beam)
    for axes, variant in zip(panels, ("direct", "transductive"), strict=True):
        draw_regret(axes, variant, options.rounds, options.seeds)
    panels[0].legend()
    figure.savefig(options.out, dpi=90)
    plt.close(figure)


if __name__ == "__main__":
    main()
