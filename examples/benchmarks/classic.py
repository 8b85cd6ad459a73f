"""Duels and gradients on BoTorch's test functions, and the laser of the paper."""

import copy
import dataclasses
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from botorch.acquisition.preference import AnalyticExpectedUtilityOfBestOption

import kpm
from examples.benchmarks import peers
from examples.benchmarks.harness import Result, Suite
from examples.benchmarks.peers import maximise
from examples.benchmarks.tables import by_problem
from examples.benchmarks.trials import FunctionTrial, LaserTrial, Trial, cube, loop, named, point
from kpm.problems import FUNCTIONS, MORE_FUNCTIONS, Function, Laser

LASER_ROUNDS = 200
MARGIN = 0.05
FLOOR = 1e-5
"""In a logarithm, a smaller regret counts as this, so that no lucky run can carry the mean."""
STUCK = 0.3
"""A run that ends with more regret than this has missed the highest peak."""


def shifted(u: Function, seed: int) -> Function:
    """u translated so that its maximiser is uniform in the cube, but for a margin at the faces.

    The box slides over the source, so u's optimum must be global beyond its box too, as those of
    `FUNCTIONS` are. The unit of regret, the noise and the budgets stay those of u.
    """
    target = np.random.default_rng([seed, 2]).uniform(MARGIN, 1 - MARGIN, u.dim)
    source = copy.deepcopy(u.source)
    bounds = source.get_buffer("bounds")
    bounds += torch.from_numpy(u.argmax - target) * (bounds[1] - bounds[0])
    return dataclasses.replace(u, source=source)


def on_cube(trial: FunctionTrial, feedback: kpm.Feedback, **options: Any) -> kpm.Study:
    return kpm.Study(cube(trial.dim), feedback, seed=trial.seed, **options)


def vote(trial: FunctionTrial, study: kpm.Study, rounds: int) -> kpm.Study:
    return loop(study, rounds, lambda query: trial.duel(point(query.params), point(query.other)))


def duels(trial: FunctionTrial, duel: dict | None = None, **options: Any) -> np.ndarray:
    """A study of duels. `duel` holds the options of `kpm.Duel`, and the rest go to `kpm.Study`."""
    study = on_cube(trial, kpm.Duel(**duel or {}), **options)
    return point(vote(trial, study, trial.budget).best().params)


def eubo(trial: FunctionTrial) -> np.ndarray:
    """kpm's start and kpm's model, with the queries chosen as the PairwiseGP peer chooses them."""
    study = vote(trial, on_cube(trial, kpm.Duel()), 1)
    while trial.left:
        a, b = maximise(AnalyticExpectedUtilityOfBestOption(study.model), trial.dim, q=2).numpy()
        study.add(named(a), trial.duel(a, b), other=named(b))
    return point(study.best().params)


def readings(trial: FunctionTrial, feedback: Any, read: Callable, **options: Any) -> np.ndarray:
    study = on_cube(trial, feedback, **options)
    return point(loop(study, trial.budget, lambda query: read(point(query.params))).best().params)


def gradients(trial: FunctionTrial, **options: Any) -> np.ndarray:
    return readings(trial, kpm.Gradient(), trial.gradient, **options)


def values_and_gradients(trial: FunctionTrial) -> np.ndarray:
    return readings(trial, kpm.Gradient(with_value=True), trial.value_and_gradient)


def values(trial: FunctionTrial) -> np.ndarray:
    return readings(trial, kpm.Value(), trial.value)


def laser(trial: LaserTrial, **options: Any) -> dict[str, float]:
    study = trial.problem.study(trial.seed, **options)
    return loop(study, trial.budget, trial.measure).best().params


def laser_ucb(trial: LaserTrial) -> dict[str, float]:
    """GP-UCB, which has no use for a screen that earns nothing."""
    power = kpm.Value(noise=trial.problem.power_noise)
    return laser(trial, feedback=power, policy=kpm.UCB(root_beta=2))


def screens_then_greedy(trial: LaserTrial, screens: int) -> dict[str, float]:
    """Screens at random settings, then always the best guess."""
    study, space = trial.problem.study(trial.seed), trial.problem.space
    for _ in range(screens):
        params = {name: trial.rng.uniform(*bounds) for name, bounds in space.items()}
        study.add(params, trial.measure(kpm.Query(0, "screen", params)), feedback="screen")
    best = study.best().params
    while trial.left:
        trial.measure(kpm.Query(0, "silent", best))
    return best


def scored(method: Callable, trial: Trial) -> Result:
    final = max(float(trial.problem.regret(trial.spend(method))), 0.0)
    regrets = {"final": final, "log10 final": np.log10(max(final, FLOOR))}
    return regrets | {"stuck": final > STUCK, "cumulative": sum(trial.regret), "ms": trial.ms}


def play(method: Callable, problem: str, seed: int, budget: str, shift: bool) -> Result:
    """`budget` names the attribute of the function that holds the number of queries."""
    u = (FUNCTIONS | MORE_FUNCTIONS)[problem]
    u = shifted(u, seed) if shift else u
    return scored(method, FunctionTrial(u, getattr(u, budget), seed))


def play_laser(method: Callable, problem: str, seed: int) -> Result:
    beam = Laser.random(seed, direct=problem == "direct")
    return scored(method, LaserTrial(beam, LASER_ROUNDS, seed))


def suits_laser(method: str, problem: str) -> bool:
    return not method.startswith("screens" if problem == "direct" else "ucb")


def ablations(method: Callable) -> dict[str, Callable]:
    """The paper's policy, and the default with one part put back as the paper has it."""
    return {
        "paper": partial(method, policy=PAPER),
        "confidence-gap": partial(method, policy=kpm.IDS(gap="confidence", root_beta=2)),
        "full-gain": partial(method, policy=kpm.IDS(information="full")),
    }


PAPER = kpm.IDS(gap="confidence", information="full")
UCB = kpm.UCB(root_beta=2)
LEAST_SQUARES = {"likelihood": "least-squares"}
DUELS = {
    "kpm": duels,
    "kpm-best": partial(duels, goal="best"),
    "pairwise-eubo": peers.pairwise_eubo,
    "optuna-dashboard": peers.optuna_dashboard,
    "random": peers.random_duels,
    **ablations(duels),
    "paper": partial(duels, policy=PAPER, duel=LEAST_SQUARES),
    "least-squares": partial(duels, duel=LEAST_SQUARES),
    "kpm-ucb": partial(duels, policy=UCB),
    "kpm-eubo": eubo,
}
GRADIENTS = {
    "kpm": gradients,
    "kpm-best": partial(gradients, goal="best"),
    "gpytorch-ucb": peers.gpytorch_ucb,
    "adam": peers.tuned_adam,
    "kpm-with-values": values_and_gradients,
    "lbfgsb": peers.lbfgsb,
    "lbfgsb-exact": partial(peers.lbfgsb, exact=True),
    "kpm-values": values,
    "qlognei": peers.qlognei,
    **ablations(gradients),
    "kpm-ucb": partial(gradients, policy=UCB),
}
LASER = {
    "kpm": laser,
    "ucb": laser_ucb,
    **{f"screens-{k}": partial(screens_then_greedy, screens=k) for k in (1, 2, 4, 8)},
    **ablations(laser),
}
OPTIONAL = (*ablations(duels), "least-squares", "kpm-ucb", "kpm-eubo", *MORE_FUNCTIONS)


def report(reference: str) -> Callable:
    return partial(by_problem, measures=["final", "cumulative"], reference=reference)


SUITES = {
    f"shifted-{kind}" if shift else kind: Suite(
        partial(play, budget=kind, shift=shift),
        methods,
        FUNCTIONS if shift else FUNCTIONS | MORE_FUNCTIONS,
        range(8 if shift else 20),
        report(reference),
        optional=OPTIONAL,
    )
    for shift in (False, True)
    for kind, methods, reference in [
        ("duels", DUELS, "pairwise-eubo"),
        ("gradients", GRADIENTS, "gpytorch-ucb"),
    ]
}
SUITES["laser"] = Suite(
    play_laser,
    LASER,
    ["direct", "transductive"],
    range(20),
    report("screens-4"),
    suits_laser,
    OPTIONAL,
)
