"""Who takes part, and in which settings. Only a run that needs torch waits for its import."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np

import kpm
from examples.benchmarks.bbob import baselines
from examples.benchmarks.bbob.landscape import BOUND
from examples.benchmarks.bbob.trials import SETTINGS, BoxTrial, CubeView, to_box


@dataclass(frozen=True)
class Method:
    """Its group is "kpm", "baselines" or "peers". The best of its plays counts."""

    group: str
    settings: tuple[str, ...]
    plays: tuple[Callable[[BoxTrial], np.ndarray], ...]


def study(trial: BoxTrial, **told: Any) -> np.ndarray:
    """kpm with its defaults. `told` holds the options of its feedback."""
    names = [f"x{i}" for i in range(trial.dim)]

    def point(params: dict[str, float]) -> np.ndarray:
        return np.array([params[name] for name in names])

    def answer(query: "kpm.Query") -> Any:
        if kind == "duel":
            return trial.duel(point(query.params), point(query.other))
        read = trial.gradient if kind == "gradient" else trial.value_and_gradient
        return read(point(query.params))

    kind = trial.setting.feedback
    if kind == "duel":
        feedback = kpm.Duel(**told)
    else:
        feedback = kpm.Gradient(with_value=kind == "value-gradient", **told)
    space = dict.fromkeys(names, (-BOUND, BOUND))
    search = kpm.Study(space, feedback, goal="best", maximize=False, seed=trial.seed)
    while trial.left:
        query = search.ask()
        search.tell(query, answer(query))
    best = search.best()
    trial.claims = {"mean": best.mean, "std": best.std, "regret": best.regret}
    trial.claims["note"] = best.note
    return point(best.params)


def peer(name: str, trial: BoxTrial) -> np.ndarray:
    play = getattr(import_module("examples.benchmarks.regret.peers"), name)
    import_module("torch").manual_seed(trial.seed)  # BoTorch's restarts use the global generator
    return to_box(play(CubeView(trial)))


def both(feedback: str) -> tuple[str, str]:
    return feedback, f"{feedback}-noisy"


EXACT, NOISY = ("value-gradient", "gradient"), ("value-gradient-noisy", "gradient-noisy")
ADAMS = tuple(partial(baselines.adam, step=step) for step in baselines.ADAM_STEPS)

METHODS = {
    "kpm": Method("kpm", tuple(SETTINGS), (study,)),
    "kpm-told": Method("kpm", EXACT, (partial(study, noise=0),)),
    "lbfgsb": Method("baselines", EXACT, (baselines.lbfgsb,)),
    "adam": Method("baselines", NOISY, ADAMS),
    "es": Method("baselines", both("duel"), (baselines.evolution_strategy,)),
    "qlognei": Method("peers", both("value-gradient"), (partial(peer, "qlognei"),)),
    "gpytorch-ucb": Method("peers", both("gradient"), (partial(peer, "gpytorch_ucb"),)),
    "pairwise-eubo": Method("peers", both("duel"), (partial(peer, "pairwise_eubo"),)),
}
