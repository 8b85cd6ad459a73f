"""What is optimised and what can be measured, with no word on how."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any

from kpm._checks import flag, known_names, number, short
from kpm.feedback import limit, outputs
from kpm.feedback.base import Feedback
from kpm.feedback.kinds import Gradient, Value
from kpm.feedback.limit import Limit
from kpm.feedback.offsets import Stencil, on_cube
from kpm.feedback.schema import ResultSchema
from kpm.space.constraints import Constraint, Constraints
from kpm.space.space import Params, Space

Table = dict[str, list[Any]]
"""A prior, as its "points" and their "values"."""

PIXELS = 128
"""A screen with more offsets than this is too large to call a prior at each."""


@dataclass
class Task:
    """Those arguments of `Study`, checked.

    Attributes:
        prior: Values of the prior, which give its scale and can stand in for it.
        simulation: The prior as a function, if that is at hand.
        kinds: Each kind of feedback in this space, by name.
        known: The constraints that are known beforehand, and the largest steps.
        measured: Each `Limit` by name, and `measured_kinds` how it is read.
        told_limits: Those of these kinds that are told beside a result, since they are no outputs.
        outputs: The names of all outputs. With any, `composite` is the objective of them, and
            `objective` is None.
    """

    space: Space
    feedback: Sequence[Feedback]
    objective: Stencil | None = None
    maximize: bool = True
    downtime: float | None = None
    fit: bool = True
    constraints: Sequence[Constraint | Limit] = ()
    max_step: Mapping[str, float] = field(default_factory=dict)
    start: Params | None = None
    prior: Table | None = None
    simulation: Callable[[Params], Any] | None = None
    composite: str | outputs.Composite | None = None

    def __post_init__(self) -> None:
        check_kinds(self.feedback)
        self.kinds = {kind.name: ResultSchema(kind, self.space) for kind in self.feedback}
        if len(self.kinds) < len(self.feedback):
            raise ValueError(
                f"two kinds share a name in {list(self.feedback)}: give each its name="
            )
        if not any(kind.fields for kind in self.kinds.values()):
            raise ValueError("no feedback observes anything: add a kind that does")
        self.maximize, self.fit = flag("maximize", self.maximize), flag("fit", self.fit)
        self.outputs = [*dict.fromkeys(n for kind in self.kinds.values() for n in kind.outputs)]
        if self.outputs or not isinstance(self.objective, Stencil | None):
            given = self.composite if self.objective is None else self.objective
            self.composite, self.objective = outputs.checked(given, self.outputs), None
            self.maximize = self.maximize and not isinstance(self.composite, outputs.Match)
        if self.objective is not None:
            on_cube(self.objective.offsets, self.space)
        if self.downtime is not None:
            self.downtime = number("downtime", self.downtime)
        elif not self.maximize and any(kind.invasive for kind in self.feedback):
            raise ValueError(
                "when minimising, give downtime=: the objective during an invasive query"
            )
        limits = [each for each in self.constraints if isinstance(each, Limit)]
        self.measured = {c.name: limit.OutputLimit.of(c, self.kinds.values()) for c in limits}
        known = [c for c in self.constraints if not isinstance(c, Limit)]
        if len(self.measured) + len(known) < len(self.constraints):
            raise ValueError("two limits share a name: give each its own")
        self.measured_kinds = {n: limit.schema(c, self.space) for n, c in self.measured.items()}
        self.told_limits = {n: k for n, k in self.measured_kinds.items() if n not in self.outputs}
        self.known = Constraints(self.space, known, self.max_step)
        self.max_step = self.known.max_step
        if len(self.space.chosen) == 1 and any(kind.points > 1 for kind in self.feedback):
            for name, step in self.max_step.items():  # only a pair itself is in reach of both
                if step < 2 * (self.known.numeric[name].step or 0):
                    raise ValueError(f"for pairs to move, max_step must span two steps of {name}")
        if self.start is not None:
            self.start = self.space.check(self.start, list(self.space.chosen))

    @property
    def calls_prior(self) -> bool:
        """Whether the models call the `simulation`. It gives the objective within the bounds, so
        it says nothing of f under a stencil, and an image would take a call for each pixel."""
        images = (sum(k.heights()) > PIXELS for k in self.kinds.values() if k.offsets is not None)
        return self.simulation is not None and self.objective is None and not any(images)

    def of_objective(self) -> Task:
        """The same task, in which a kind that reads outputs reads the objective of them."""
        if not self.outputs:
            return self
        kinds = []
        for name, kind in self.kinds.items():
            same: Any = {
                "name": name,
                "cost": kind.feedback.cost,
                "invasive": kind.feedback.invasive,
            }
            plain = Gradient(with_value=True, **same) if len(kind.fields) > 1 else Value(**same)
            kinds.append(plain if kind.outputs else kind.feedback)
        known = [each for each in self.constraints if not isinstance(each, Limit)]
        changes = {"feedback": kinds, "constraints": [*known, *self.measured.values()]}
        own: Any = {each.name: getattr(self, each.name) for each in fields(Task)}
        return Task(**own | changes | {"composite": None})

    def schema(self, name: str | None) -> ResultSchema:
        """The kind of this name, which may be left out if there is only one."""
        if name is None and len(self.kinds) > 1:
            raise ValueError(f"say which kind this is: feedback= one of {list(self.kinds)}")
        known_names("feedback", [] if name is None else [name], list(self.kinds))
        return next(iter(self.kinds.values())) if name is None else self.kinds[name]

    def limit_readings(self, told: Any, points: int) -> dict[str, Any]:
        """The field of an `Observation` that has these readings of the limits, checked."""
        parsed = {} if told is None else limit.parse(self.measured_kinds, told, points)
        return {"readings": parsed} if parsed else {}

    def context(self, context: Params | None) -> Params:
        """A value for each `Context`, checked."""
        return self.space.check({} if context is None else context, self.space.contexts)


def value_and_gradient(returned: Any) -> tuple[Any, Any]:
    """What a prior function of the objective has returned. The gradient may be None."""
    parts = [*returned] if isinstance(returned, tuple | list) else [returned]
    return parts[0], parts[1] if len(parts) > 1 else None


def check_kinds(feedback: Sequence[Any]) -> None:
    for kind in feedback:
        if not isinstance(kind, Feedback):
            raise ValueError(f"feedback must be a kind such as kpm.Duel(), not {short(kind)}")
        if not hasattr(kind, "cost"):
            raise ValueError(f"{type(kind).__name__}.__init__ must call super().__init__()")
