"""What is compared with what: the problems and the methods of each suite."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import kpm
from examples.benchmarks.regret import methods, peers
from examples.benchmarks.regret.shifts import shifted
from examples.benchmarks.regret.trials import FunctionTrial, LaserTrial, Trial
from kpm.problems import FUNCTIONS, MORE_FUNCTIONS, Laser

LASER_ROUNDS = 200


@dataclass(frozen=True)
class Method:
    """A row of the tables. Its group is "kpm", "peers" or "ablations"."""

    group: str
    label: str
    play: Callable[[Any], Any]
    skips: tuple[str, ...] = ()


@dataclass(frozen=True)
class Suite:
    """Methods that face the same problems. Ratios are to the `reference` method."""

    start: Callable[[str, int], Trial]
    problems: tuple[str, ...]
    more: tuple[str, ...]
    reference: str
    methods: dict[str, Method]


def duel_trial(problem: str, seed: int) -> Trial:
    u = (FUNCTIONS | MORE_FUNCTIONS)[problem]
    return FunctionTrial(u, u.duels, seed)


def gradient_trial(problem: str, seed: int) -> Trial:
    u = (FUNCTIONS | MORE_FUNCTIONS)[problem]
    return FunctionTrial(u, u.gradients, seed)


def shifted_duel_trial(problem: str, seed: int) -> Trial:
    u = shifted(FUNCTIONS[problem], seed)
    return FunctionTrial(u, u.duels, seed)


def shifted_gradient_trial(problem: str, seed: int) -> Trial:
    u = shifted(FUNCTIONS[problem], seed)
    return FunctionTrial(u, u.gradients, seed)


def laser_trial(problem: str, seed: int) -> Trial:
    return LaserTrial(Laser.random(seed, direct=problem == "direct"), LASER_ROUNDS, seed)


def ablation(label: str, play: Callable, **options: Any) -> Method:
    return Method("ablations", label, partial(play, **options))


def without_ablations(rows: dict[str, Method]) -> dict[str, Method]:
    return {name: method for name, method in rows.items() if method.group != "ablations"}


def policies(play: Callable) -> dict[str, Method]:
    """The default with one part of its policy put back as the paper has it."""
    confidence, full = kpm.IDS(gap="confidence", root_beta=2), kpm.IDS(information="full")
    return {
        "confidence-gap": ablation("confidence gap, √β = 2", play, policy=confidence),
        "full-gain": ablation("full information gain", play, policy=full),
    }


PAPER = kpm.IDS(gap="confidence", information="full")
UCB = kpm.UCB(root_beta=2)
LEAST_SQUARES = {"likelihood": "least-squares"}

DUELS = {
    "kpm": Method("kpm", "kpm", methods.duels),
    "kpm-best": Method("kpm", 'kpm, goal="best"', partial(methods.duels, goal="best")),
    "pairwise-eubo": Method("peers", "PairwiseGP + EUBO", peers.pairwise_eubo),
    "optuna-dashboard": Method("peers", "optuna-dashboard", peers.optuna_dashboard),
    "random": Method("peers", "random duels, PairwiseGP", peers.random_duels),
    "paper": ablation("the paper's rule", methods.duels, policy=PAPER, duel=LEAST_SQUARES),
    **policies(methods.duels),
    "least-squares": ablation("least-squares duels", methods.duels, duel=LEAST_SQUARES),
    "kpm-ucb": ablation("UCB, √β = 2", methods.duels, policy=UCB),
    "kpm-eubo": ablation("EUBO", methods.eubo),
}

GRADIENTS = {
    "kpm": Method("kpm", "kpm", methods.gradients),
    "kpm-best": Method("kpm", 'kpm, goal="best"', partial(methods.gradients, goal="best")),
    "gpytorch-ucb": Method("peers", "GPyTorch + UCB", peers.gpytorch_ucb),
    "adam": Method("peers", "Adam, step tuned for each problem", peers.tuned_adam),
    "kpm-with-values": Method("kpm", "kpm, values too", methods.values_and_gradients),
    "lbfgsb": Method("peers", "L-BFGS-B, values too", peers.lbfgsb),
    "lbfgsb-exact": Method(
        "peers", "L-BFGS-B, values too, no noise", partial(peers.lbfgsb, exact=True)
    ),
    "kpm-values": Method("kpm", "kpm, values alone", methods.values),
    "qlognei": Method("peers", "SingleTaskGP + qLogNEI, values alone", peers.qlognei),
    "paper": ablation("the paper's rule", methods.gradients, policy=PAPER),
    **policies(methods.gradients),
    "kpm-ucb": ablation("UCB, √β = 2", methods.gradients, policy=UCB),
}

LASER = {
    "kpm": Method("kpm", "kpm", methods.laser),
    "ucb": Method("peers", "UCB, no screen", methods.laser_ucb, skips=("transductive",)),
    **{
        f"screens-{k}": Method(
            "peers",
            f"greedy after {k} random screen{'s' * (k > 1)}",
            partial(methods.screens_then_greedy, screens=k),
            skips=("direct",),
        )
        for k in (1, 2, 4, 8)
    },
    "paper": ablation("the paper's rule", methods.laser, policy=PAPER),
    **policies(methods.laser),
}

SUITES = {
    "duels": Suite(duel_trial, tuple(FUNCTIONS), tuple(MORE_FUNCTIONS), "pairwise-eubo", DUELS),
    "gradients": Suite(
        gradient_trial, tuple(FUNCTIONS), tuple(MORE_FUNCTIONS), "gpytorch-ucb", GRADIENTS
    ),
    "laser": Suite(laser_trial, ("direct", "transductive"), (), "screens-4", LASER),
    "shifted-duels": Suite(
        shifted_duel_trial, tuple(FUNCTIONS), (), "pairwise-eubo", without_ablations(DUELS)
    ),
    "shifted-gradients": Suite(
        shifted_gradient_trial, tuple(FUNCTIONS), (), "gpytorch-ucb", without_ablations(GRADIENTS)
    ),
}
DEFAULT_SUITES = ("duels", "gradients", "laser")
