"""What a study is, as opposed to what has happened in it, and its stored form."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

from kpm._checks import as_json, fold, known_names, short
from kpm.feedback.base import Feedback
from kpm.feedback.choices import QUESTION
from kpm.feedback.kinds import BUILT_IN
from kpm.feedback.limit import Limit
from kpm.feedback.offsets import Stencil, describe_stencil
from kpm.feedback.outputs import Match
from kpm.feedback.schema import ResultSchema
from kpm.feedback.task import Task, check_kinds
from kpm.space.constraints import Constraint, Linear
from kpm.space.space import Space
from kpm.study.definition.differences import kind_names

if TYPE_CHECKING:
    from kpm.search.defaults import Method

RESERVED_COLUMNS = ("id", "feedback", "status", "result", "note")

GOALS = ("local", "cumulative", "best")
RANKS = re.compile(r"ranking|top:[1-9][0-9]{0,8}")


@dataclass
class Definition(Task):
    """All the arguments of `Study`, checked.

    A built-in goal is held by name and a built-in policy as JSON, so that they need no torch.
    """

    goal: Any = "cumulative"
    policy: Any = None
    kernel: Any = None
    model: Any = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if isinstance(self.goal, str) and not (self.goal in GOALS or RANKS.fullmatch(self.goal)):
            raise ValueError(
                "goal must be 'local', 'cumulative' or 'best', or else 'ranking' or a top such as "
                f"'top:10', not {self.goal!r}"
            )
        if self.goal == "local" and not self.space.continuous.any():
            raise ValueError('goal="local" needs a real parameter without steps')

    def method(self, device: Any) -> Method:
        """Its model, goal and policy. This needs torch."""
        from kpm.search.defaults import method

        return method(self, self.goal, self.policy, self.model, self.kernel, device)

    @property
    def needs_trial(self) -> bool:
        """Whether only a model, which needs torch, can tell if its parts fit each other."""
        unusual = any(k.invasive or type(k) not in BUILT_IN.values() for k in self.feedback)
        given = any(part is not None for part in (self.kernel, self.policy, self.model))
        return unusual or given or bool(self.outputs) or self.goal not in GOALS

    @property
    def calls_its_prior_alone(self) -> bool:
        """Whether the prior needs no table, either for a first setting or for its scale."""
        numbers = any(any(kind.has_units) for kind in self.kinds.values())
        return self.goal == "local" and numbers and self.calls_prior and not self.outputs

    def check_columns(self) -> None:
        """For new studies only: a column that a later release adds must not lock out old ones."""
        reserved = set(RESERVED_COLUMNS)
        reserved |= {QUESTION for kind in self.kinds.values() if kind.order}
        sides = {side for kind in self.kinds.values() for side in kind.sides if side}
        reserved |= {fold(side + name) for side in sides for name in self.space.parameters}
        taken = set(reserved)
        for kind in self.kinds.values():  # kinds may share a column, since a row has one kind
            own = [column for field in kind.fields for column in field.columns or ()]
            taken |= _distinct(f"{kind.name}'s column", own, reserved)
        taken |= _distinct("the limit", self.told_limits, taken)
        _distinct("the parameter name", self.space.parameters, taken)

    def describe(self) -> dict[str, Any]:
        """JSON. Code that is the user's own is only named."""
        return {
            "space": self.space.describe(),
            "feedback": [_describe_kind(kind) for kind in self.kinds.values()],
            "objective": _describe_objective(self.objective or self.composite),
            "maximize": self.maximize,
            "goal": _named(self.goal),
            "downtime": self.downtime,
            "policy": _named(self.policy),
            "model": _named(self.model),
            "kernel": None if self.kernel is None else _describe_kernel(self.kernel),
            "fit": self.fit,
            "constraints": [asdict(linear) for linear in self.known.linear],
            "feasibility functions": len(self.known.functions),
            "max_step": self.known.max_step,
            "start": self.start,
            "limits": [asdict(each) for each in self.constraints if isinstance(each, Limit)],
            "prior": self.prior,
        }

    @classmethod
    def restore(
        cls,
        stored: dict[str, Any],
        feedback: Sequence[Feedback],
        kernel: Any,
        constraints: Sequence[Constraint | Limit],
        objective: Any,
        **parts: Any,
    ) -> Definition:
        """The stored definition, completed by the user's own objects. `parts` are by argument."""
        check_kinds(feedback)
        own, kinds = {kind.name: kind for kind in feedback}, []
        known_names("feedback", own, kind_names(stored))
        for entry in stored["feedback"]:
            if (name := entry["options"]["name"]) not in own and "fields" in entry:
                raise ValueError(
                    f"this study has its own kind {name!r}: give it again as feedback="
                )
            kinds.append(own.get(name) or BUILT_IN[entry["type"]](**entry["options"]))
        if stored["kernel"] and kernel is None:
            raise ValueError(
                f"this study has its own {stored['kernel'][0]}: give it again as kernel="
            )
        linear: list[Any] = [Linear(**each) for each in stored["constraints"]]
        linear += [Limit(**each) for each in stored.get("limits", [])]
        if stored["feasibility functions"] > sum(map(callable, constraints)):
            raise ValueError("this study has a feasibility function: give it again as constraints=")
        same = ("maximize", "downtime", "fit", "max_step", "start")
        return cls(
            space=Space.restore(stored["space"]),
            feedback=kinds,
            objective=_objective(stored["objective"], objective),
            kernel=kernel,
            prior=stored.get("prior"),
            constraints=[*linear, *(each for each in constraints if each not in linear)],
            **{key: stored[key] for key in same},
            **{name: _given_again(name, stored.get(name), part) for name, part in parts.items()},
        )


def _distinct(what: str, names: Iterable[str], taken: set[str]) -> set[str]:
    """The names as tables read them, which must differ from each other and from those `taken`."""
    seen: set[str] = set()
    for name in names:
        if fold(name) in taken or fold(name) in seen:
            raise ValueError(f"{what} {name!r} collides with a table column: rename it")
        seen.add(fold(name))
    return seen


def storable_goal(goal: Any) -> Any:
    """A built-in goal by its name, and any other as it is."""
    if goal is None or isinstance(goal, str):
        return goal
    from kpm.search import Goal

    return (isinstance(goal, Goal) and goal.name) or goal


def storable(policy: Any) -> Any:
    """A built-in policy as JSON, and any other as it is."""
    if policy is None:
        return None
    from kpm.acquisition import IDS, UCB, Greedy

    if type(policy) not in (IDS, UCB, Greedy):
        return policy
    return {"type": type(policy).__name__, "options": as_json(asdict(policy))}


def is_default_policy(stored: Any) -> bool:
    from kpm.acquisition import IDS

    return bool(stored == storable(IDS()))


def _named(part: Any) -> Any:
    """A part that is code is stored by the name of its class alone."""
    return part if part is None or isinstance(part, str | dict) else {"own": type(part).__name__}


def _given_again(name: str, stored: Any, given: Any) -> Any:
    if not isinstance(stored, dict) or "own" not in stored:
        return stored if given is None else given
    if given is None:
        raise ValueError(f"this study has its own {stored['own']}: give it again as {name}=")
    return given


def _describe_objective(objective: Any) -> Any:
    if isinstance(objective, Stencil):
        return describe_stencil(objective)
    if isinstance(objective, Match):
        return {
            "targets": objective.targets,
            "norm": "inf" if objective.norm == math.inf else objective.norm,
        }
    return {"own": "objective"} if callable(objective) else objective


def _objective(stored: Any, given: Any) -> Any:
    stored = _given_again("objective", stored, given)
    if not isinstance(stored, dict):
        return stored
    return Match(**stored) if "targets" in stored else Stencil(**stored)


def _describe_kind(kind: ResultSchema) -> dict[str, Any]:
    own = type(kind.feedback)
    entry = {"type": own.__name__, "options": kind.options()}
    if BUILT_IN.get(own.__name__) is own:
        return entry
    return {**entry, "fields": [[field.name, list(field.shape)] for field in kind.fields]}


def _describe_kernel(kernel: Any) -> list[Any]:
    from gpytorch.kernels import Kernel

    if not isinstance(kernel, Kernel):
        raise ValueError(f"kernel must be a GPyTorch kernel, not {short(kernel)}")
    names = [type(module).__name__ for module in kernel.modules() if isinstance(module, Kernel)]
    return [*names, sum(parameter.numel() for parameter in kernel.parameters())]
