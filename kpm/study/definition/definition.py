"""What a study is, as opposed to what has happened in it, and its stored form."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

from kpm._checks import as_json, flag, fold, known_names, number, short
from kpm.feedback import limit
from kpm.feedback.base import Feedback
from kpm.feedback.choices import QUESTION
from kpm.feedback.kinds import BUILT_IN
from kpm.feedback.limit import Limit
from kpm.feedback.offsets import Stencil, describe_stencil, on_cube
from kpm.feedback.schema import ResultSchema
from kpm.space.constraints import Constraint, Constraints, Linear
from kpm.space.space import Params, Space
from kpm.study.definition.differences import kind_names
from kpm.study.definition.prior import Table

if TYPE_CHECKING:
    from gpytorch.kernels import Kernel

RESERVED_COLUMNS = ("id", "feedback", "status", "result", "note")


@dataclass
class Definition:
    """The arguments of `Study`, checked. The policy is held as JSON, so that it needs no torch."""

    space: Space
    feedback: Sequence[Feedback]
    objective: Stencil | None
    maximize: bool
    goal: str
    downtime: float | None
    policy: dict[str, Any] | None
    kernel: Kernel | None
    fit: bool
    constraints: Sequence[Constraint | Limit]
    max_step: Mapping[str, float]
    start: Params | None
    prior: Table | None = None

    def __post_init__(self) -> None:
        _check_kinds(self.feedback)
        self.kinds = {kind.name: ResultSchema(kind, self.space) for kind in self.feedback}
        if len(self.kinds) < len(self.feedback):
            raise ValueError(
                f"two kinds share a name in {list(self.feedback)}: give each its name="
            )
        if not any(kind.fields for kind in self.kinds.values()):
            raise ValueError("no feedback observes anything: add a kind that does")
        self.maximize, self.fit = flag("maximize", self.maximize), flag("fit", self.fit)
        if self.goal not in ("cumulative", "best", "local"):
            raise ValueError(f"goal must be 'local', 'cumulative' or 'best', not {self.goal!r}")
        if self.goal == "local" and (self.space.contexts or not self.space.continuous.any()):
            raise ValueError('goal="local" needs a real parameter without steps, and no context')
        if self.objective is not None:
            if not isinstance(self.objective, Stencil):
                raise ValueError(
                    f"objective must be a Stencil or None, not {short(self.objective)}"
                )
            on_cube(self.objective.offsets, self.space)
        if self.downtime is not None:
            self.downtime = number("downtime", self.downtime)
        elif self.maximize:
            self.downtime = 0.0
        elif any(kind.invasive for kind in self.feedback):
            raise ValueError(
                "when minimising, give downtime=: the objective during an invasive query"
            )
        self.measured = {c.name: c for c in self.constraints if isinstance(c, Limit)}
        known = [c for c in self.constraints if not isinstance(c, Limit)]
        if len(self.measured) + len(known) < len(self.constraints):
            raise ValueError("two limits share a name: give each its own")
        self.measured_kinds = {n: limit.schema(c, self.space) for n, c in self.measured.items()}
        self.limits = Constraints(self.space, known, self.max_step, self.goal == "local")
        self.max_step = self.limits.max_step
        if len(self.space.chosen) == 1 and any(kind.points > 1 for kind in self.feedback):
            for name, step in self.max_step.items():  # only a pair itself is in reach of both
                if step < 2 * (self.limits.numeric[name].step or 0):
                    raise ValueError(f"for pairs to move, max_step must span two steps of {name}")
        if self.start is not None:
            self.start = self.space.check(self.start, list(self.space.chosen))

    def schema(self, name: str | None) -> ResultSchema:
        """The kind of this name, which may be left out if there is only one."""
        if name is None and len(self.kinds) > 1:
            raise ValueError(f"say which kind this is: feedback= one of {list(self.kinds)}")
        known_names("feedback", [] if name is None else [name], list(self.kinds))
        return next(iter(self.kinds.values())) if name is None else self.kinds[name]

    @property
    def needs_trial(self) -> bool:
        """Whether only a model, which needs torch, can tell if its parts fit each other."""
        unusual = any(k.invasive or type(k) not in BUILT_IN.values() for k in self.feedback)
        return unusual or self.kernel is not None or self.policy is not None

    def limit_readings(self, told: Any, points: int) -> dict[str, Any]:
        """The field of an `Observation` that has these readings of the limits, checked."""
        parsed = {} if told is None else limit.parse(self.measured_kinds, told, points)
        return {"readings": parsed} if parsed else {}

    def context(self, context: Params | None) -> Params:
        """A value for each `Context`, checked."""
        return self.space.check({} if context is None else context, self.space.contexts)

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
        taken |= _distinct("the limit", self.measured, taken)
        _distinct("the parameter name", self.space.parameters, taken)

    def describe(self) -> dict[str, Any]:
        """JSON. Code that is the user's own is only named."""
        return {
            "space": self.space.describe(),
            "feedback": [_describe_kind(kind) for kind in self.kinds.values()],
            "objective": self.objective and describe_stencil(self.objective),
            "maximize": self.maximize,
            "goal": self.goal,
            "downtime": self.downtime,
            "policy": self.policy,
            "kernel": None if self.kernel is None else _describe_kernel(self.kernel),
            "fit": self.fit,
            "constraints": [asdict(linear) for linear in self.limits.linear],
            "feasibility functions": len(self.limits.functions),
            "max_step": self.limits.max_step,
            "start": self.start,
            "limits": [asdict(each) for each in self.measured.values()],
            "prior": self.prior,
        }

    @classmethod
    def restore(
        cls,
        stored: dict[str, Any],
        feedback: Sequence[Feedback],
        kernel: Kernel | None,
        constraints: Sequence[Constraint | Limit],
    ) -> Definition:
        """The stored definition, completed by the user's own objects."""
        _check_kinds(feedback)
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
        same = ("maximize", "goal", "downtime", "policy", "fit", "max_step", "start")
        return cls(
            space=Space.restore(stored["space"]),
            feedback=kinds,
            objective=stored["objective"] and Stencil(**stored["objective"]),
            kernel=kernel,
            prior=stored.get("prior"),
            constraints=[*linear, *(each for each in constraints if each not in linear)],
            **{key: stored[key] for key in same},
        )


def _distinct(what: str, names: Iterable[str], taken: set[str]) -> set[str]:
    """The names as tables read them, which must differ from each other and from those `taken`."""
    seen: set[str] = set()
    for name in names:
        if fold(name) in taken or fold(name) in seen:
            raise ValueError(f"{what} {name!r} collides with a table column: rename it")
        seen.add(fold(name))
    return seen


def _check_kinds(feedback: Sequence[Any]) -> None:
    for kind in feedback:
        if not isinstance(kind, Feedback):
            raise ValueError(f"feedback must be a kind such as kpm.Duel(), not {short(kind)}")
        if not hasattr(kind, "cost"):
            raise ValueError(f"{type(kind).__name__}.__init__ must call super().__init__()")


def describe_policy(policy: Any) -> dict[str, Any] | None:
    if policy is None:
        return None
    from kpm.acquisition import IDS, UCB

    if type(policy) not in (IDS, UCB):
        raise ValueError(f"policy must be kpm.IDS(...) or kpm.UCB(...), not {short(policy)}")
    options = as_json(asdict(policy))
    return None if policy == IDS() else {"type": type(policy).__name__, "options": options}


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
