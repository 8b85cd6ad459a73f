"""Where a study's model, goal and policy are chosen, and what cannot work is refused."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from kpm import acquisition
from kpm._checks import short
from kpm.acquisition import IDS, Greedy, Policy
from kpm.feedback.task import Task
from kpm.models.priors import EVEN
from kpm.search.goals import Goal, Optimum
from kpm.search.ranks import Ranking, Top
from kpm.surrogates import GP, Composite, Likeliest, Local, LocalGP, Surrogate, metric
from kpm.surrogates.beam.screens import Screens
from kpm.surrogates.kernels import knobs
from kpm.surrogates.setup import Setup

GOALS: dict[str, Callable[..., Goal]] = {
    "cumulative": partial(Optimum, cumulative=True),
    "best": Optimum,
    "local": partial(Optimum, local=True),
    "ranking": Ranking,
    "top": Top,
}


class Method(NamedTuple):
    """The parts that a study is made of, and sentences on why."""

    setup: Setup
    surrogate: Surrogate
    goal: Goal
    policy: Policy
    reasons: list[str]

    def describe(self) -> str:
        parts: dict[str, Any] = {"Model": self.surrogate, "Goal": self.goal, "Policy": self.policy}
        lines = [f"{title}: {part.describe()}." for title, part in parts.items()]
        return "\n".join([*lines, *self.reasons])


def method(task: Task, goal: Any, policy: Any, model: Any, kernel: Any, device: Any) -> Method:
    """Fill in the parts that were not given. A goal may be a name, and a policy its stored form.

    Raises:
        ValueError: If a part is of the wrong type, or cannot work with another.
    """
    setup, reasons = Setup(task, device), list[str]()
    if isinstance(goal, str):
        name, *numbers = goal.split(":")
        goal = GOALS[name](*map(int, numbers))
    goal = _checked("goal", goal, Goal)
    if isinstance(policy, dict):
        policy = getattr(acquisition, policy["type"])(**policy["options"])
    if policy is None:
        cheapest = min(task.feedback, key=lambda kind: kind.cost)
        if steps := goal.local and cheapest.name in setup.sloped:
            reasons.append("Each result tells the slope, so a local search steps straight ahead.")
        policy = Greedy() if steps else IDS()
    policy = _checked("policy", policy, Policy)
    goal.check(setup, policy)
    if model is None:
        obstacle = "a goal that is not local" if goal.local else ""
        obstacle = obstacle if kernel is None else "kpm's own kernel: leave out kernel="
        model = goal.surrogate(*_models(setup, goal, kernel, reasons))
        model = Screens.about(model, setup, obstacle, reasons)
    elif kernel is not None:
        raise ValueError("model= has a kernel of its own: give yours to it, as in GP(kernel)")
    _checked("model", model, Surrogate).check(setup)
    if not setup.observes_level:
        policy.check_relative()
        if goal.cumulative and any(kind.invasive for kind in task.feedback):
            raise ValueError(
                "an invasive query's loss depends on the level of the objective, which no "
                'feedback observes: add kpm.Value(), or use goal="best"'
            )
    return Method(setup, model, goal, policy, reasons)


def _models(
    setup: Setup, goal: Goal, kernel: Any, reasons: list[str]
) -> tuple[Surrogate, Local | None]:
    """The global model, and the local one if there can be one."""
    task, space = setup.task, setup.space
    if setup.outcomes:
        if task.prior:
            reasons.append(
                "With outputs, a prior only chooses the first setting, unless it is a function "
                "that returns them."
            )
        model = Composite(kernel)
        return model, Local(model, model) if goal.local else None
    metrics, own = [False], kernel is not None or not task.fit
    bowl = not own and not goal.local and setup.compares and bool(knobs(space).any())
    if kernel is not None and space.periodic.any():
        raise ValueError(
            "periodic=True works through kpm's own kernel: with yours, leave it out, and "
            "give the symmetry by a FeatureKernel or a PeriodicKernel"
        )
    if own:
        given = "fit=False" if kernel is None else "Your kernel"
        reasons.append(f"{given} fixes the scales, so there is no learned metric and no restart.")
    elif space.width > metric.COLUMNS:
        reasons.append(f"Over {metric.COLUMNS} columns are too many to learn a global metric.")
    elif (space.continuous & ~space.periodic).any():
        metrics.append(True)
    if task.measured and kernel is not None:
        reasons.append("Each limit is another function, and has kpm's own kernel.")
    if task.prior and not task.calls_prior:
        reasons.append("The prior is a table of values, and is interpolated between them.")
    if task.max_step:
        reasons.append("Under max_step, a query is a step toward the setting that was chosen.")
    priors = [True] if task.prior is None or not task.fit else [True, False]
    bowls = {prior: bowl and not (prior and (task.prior or task.simulation)) for prior in priors}
    each = [GP(kernel, m, prior=p, bowl=curved) for m in metrics for p, curved in bowls.items()]
    if bowl and knobs(space).sum() >= EVEN:
        each.append(GP())  # very many votes can tell the knobs' lengthscales apart after all
    wide = Likeliest(each) if len(each) > 1 else each[0]
    if not goal.local and not space.continuous.any():
        reasons.append("No parameter is continuous, so there is no local model.")
    if not goal.local and (own or not space.continuous.any()):
        return wide, None
    return wide, Local(LocalGP(kernel), each[0], adaptive=kernel is None)


def _checked(name: str, part: Any, kind: type) -> Any:
    if not isinstance(part, kind):
        home = kind.__module__.rpartition(".")[0]
        raise ValueError(f"{name} must be a {home}.{kind.__name__}, not {short(part)}")
    return part
