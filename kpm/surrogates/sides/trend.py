"""What was known beforehand, as a prior mean under every functional."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from torch import Tensor

from kpm.feedback.kinds import Value
from kpm.feedback.records import observation
from kpm.functionals import Functionals
from kpm.models.posterior.process import Process
from kpm.models.priors import DUEL_AMPLITUDE
from kpm.surrogates.collector import Collector
from kpm.surrogates.ensemble.broad import refitted
from kpm.surrogates.ensemble.member import Member
from kpm.surrogates.ensemble.recipes import PLAIN
from kpm.surrogates.scaling import Scaling
from kpm.surrogates.sides.spec import beside
from kpm.surrogates.spec import ModelSpec, Trend
from kpm.surrogates.state import MemberState, pack


@dataclass(frozen=True)
class _Mean:
    process: Process
    factor: float

    def __call__(self, functionals: Functionals) -> Tensor:
        return self.factor * self.process.mean(functionals)


def trend(spec: ModelSpec) -> Trend | None:
    """A model of the definition's table, whose mean stands for it between its settings.

    It is constant along what the table does not vary: a clock, or a parameter that came later.
    """
    if (table := spec.definition.prior) is None:
        return None
    own = beside(spec, Value(), spec.definition.objective)
    rows = enumerate(zip(table["points"], table["values"], strict=True))
    data = Collector(own).collect([observation(i, "value", [p], result=v) for i, (p, v) in rows])
    varied = np.ptp(data.points, axis=0) > 0
    metric = None if varied.all() else pack(np.diag(varied))
    member = refitted(Member(own, data, PLAIN, MemberState(metric=metric)))
    points = data.points[np.argsort(-spec.sign * data.values, kind="stable")]
    if spec.has_units:
        return Trend(_Mean(member.process, spec.sign), member.scaling, points)
    factor = spec.sign * (DUEL_AMPLITUDE if spec.votes else 1)  # votes give the objective no units
    return Trend(_Mean(member.process, factor), Scaling(0.0, 1.0), points)
