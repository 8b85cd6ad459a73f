"""What finite games cost, in CPU time on one thread and in peak memory."""

import argparse
import resource
import sys
import time

import numpy as np
import torch

from examples.benchmarks.games.laser_figure import POLICIES
from kpm.games import Player, catalogue, simulate


def long_run(rounds: int) -> None:
    game, theta, rng = catalogue.laser(), catalogue.laser_theta(), np.random.default_rng(0)
    player, seconds = Player(game, seed=1), []
    for _ in range(rounds):
        start = time.process_time()
        action = player.ask()
        player.tell(action, game.observe(action, theta, rng))
        seconds.append(time.process_time() - start)
    window = max(rounds // 50, 1)
    early, late = np.mean(seconds[rounds // 10 :][:window]), np.mean(seconds[-window:])
    print(f"{rounds:,} rounds: {1000 * early:.2f} ms at a tenth, {1000 * late:.2f} ms at the end")


def many_actions(actions: int) -> None:
    arms = catalogue.sphere(actions, 20)
    for name, policy in POLICIES.items():
        start = time.process_time()
        simulate(catalogue.full_information(arms), arms[0], policy, rounds=10, seed=0)
        print(f"{actions:,} actions, {name}: {100 * (time.process_time() - start):.0f} ms a round")
    unit = 1 if sys.platform == "darwin" else 1024
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit
    print(f"peak memory of the process: {peak / 2**20:.0f} MiB")


def classification(actions: int) -> None:
    arms = catalogue.sphere(actions, 5)  # the hard case: every arm is Pareto optimal
    for make in (catalogue.bandit, catalogue.costly_look):
        start = time.process_time()
        result = make(arms).classify()
        middle, bound = time.process_time(), result.alignment
        print(
            f"{make.__name__} of {actions} arms: {result.regime} in {middle - start:.2f} s, "
            f"alignment {bound:.2f} in {time.process_time() - middle:.2f} s"
        )


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=100_000)
    parser.add_argument("--actions", type=int, default=2000, help="a tenth of them is classified")
    options = parser.parse_args(arguments)
    long_run(options.rounds)
    many_actions(options.actions)
    classification(options.actions // 10)


if __name__ == "__main__":
    torch.set_num_threads(1)
    main()
