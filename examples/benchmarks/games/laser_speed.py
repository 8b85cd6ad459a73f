"""The CPU time of a round of the laser, beside that of the paper's authors' code.

git clone https://github.com/kirschnj/pm-ids && git -C pm-ids checkout 1e4b81c
python -m examples.benchmarks.games.laser_speed --authors pm-ids
"""

import argparse
import sys
import time
from collections.abc import Callable
from functools import partial
from importlib import import_module
from pathlib import Path
from types import ModuleType

import numpy as np
import torch
from scipy.linalg import cho_solve

from examples.benchmarks.games.laser_figure import POLICIES
from kpm.games import catalogue, simulate

THEIRS = {"UCB": ("ucb", None), "IDS": ("ids", "full"), "directed IDS": ("ids", "directed2")}
"""The authors' strategy and information gain for each policy that they have."""


def authors_code(checkout: Path) -> ModuleType:
    """It solves for all trailing axes at once, which today's SciPy would take for a batch."""

    def solve(factor: tuple[np.ndarray, bool], b: np.ndarray) -> np.ndarray:
        return cho_solve(factor, b.reshape(len(b), -1)).reshape(b.shape)

    sys.path.insert(0, str(checkout))
    import_module("pm.estimator").cho_solve = solve
    return import_module("pm.main")


def play_ours(variant: str, policy: str, rounds: int, seed: int) -> None:
    simulate(catalogue.laser(variant), catalogue.laser_theta(), POLICIES[policy], rounds, seed)


def play_theirs(code: ModuleType, variant: str, policy: str, rounds: int, seed: int) -> None:
    np.random.seed(seed)  # they draw from NumPy's global generator
    game, truth = code.laser(laser_indirect=variant == "transductive")
    name, gain = THEIRS[policy]
    strategy = getattr(code, name)(game, infogain=gain)
    for _ in range(rounds):
        action = [strategy.get_next_action()]
        strategy.add_observations(action, truth.get_noisy_observation(action))


def milliseconds(play: Callable[[int, int], None], rounds: int, seed: int) -> float:
    start = time.process_time()
    play(rounds, seed)
    return 1000 * (time.process_time() - start) / rounds


def cells(code: ModuleType | None, variant: str, policy: str, rounds: int, runs: int) -> list[str]:
    """kpm's median and the authors', from runs that alternate so that both meet the same load."""
    players = [partial(play_ours, variant, policy)]
    if code and policy in THEIRS:
        players.append(partial(play_theirs, code, variant, policy))
    times = [[milliseconds(play, rounds, seed) for play in players] for seed in range(runs)]
    return [*(f"{median:.2f}" for median in np.median(times, 0)), ""][:2]


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--authors", type=Path, help="their checkout; without it, kpm alone")
    parser.add_argument("--rounds", type=int, default=1000)
    parser.add_argument("--runs", type=int, default=3)
    options, code = parser.parse_args(arguments), None
    if options.authors:
        if not (options.authors / "pm" / "main.py").is_file():
            parser.error(f"{options.authors} is not a checkout of pm-ids")
        code = authors_code(options.authors)
    print("| policy | direct, kpm | authors' code | transductive, kpm | authors' code |")
    print("|---|---|---|---|---|")
    for policy in POLICIES:
        row = [policy]
        for variant in ("direct", "transductive"):
            row += cells(code, variant, policy, options.rounds, options.runs)
        print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    torch.set_num_threads(1)
    main()
