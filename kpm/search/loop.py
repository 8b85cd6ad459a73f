"""One round: a model is drawn, the goal names contenders, and the policy weighs the queries."""

from __future__ import annotations

from copy import deepcopy
from itertools import accumulate, takewhile
from typing import Any, NamedTuple

import numpy as np

from kpm.acquisition.policies import Decision
from kpm.search import actions, candidates, mirrors
from kpm.search.defaults import Method
from kpm.search.region import Region
from kpm.space.parameters import Array
from kpm.surrogates.fit import Fit, Occasion

EXCHANGES = 2
"""Sets of more than two points are too many to list. So the best are weighed again this often,
against those that differ from them in one point."""


class Round(NamedTuple):
    """The policy's decision on this round's queries, which are listed kind by kind.

    Attributes:
        contenders: `k x d` unit points.
        sets: For each kind, the `n x points` contenders at which its queries are made.
        cumulative: Whether the reward of this query counted.
        local: Whether it was played in a trust region.
        unit: The objective's units for one of the gaps'.
    """

    decision: Decision
    contenders: Array
    sets: dict[str, np.ndarray]
    cumulative: bool
    local: bool
    unit: float

    def action(self, index: int) -> tuple[str, Array]:
        """The kind and the `points x d` settings of a query."""
        ends = accumulate(map(len, self.sets.values()))
        for (name, sets), end in zip(self.sets.items(), ends, strict=True):
            if index < end:
                return name, self.contenders[sets[index - end]]
        raise IndexError(index)

    def leaders(self, name: str) -> np.ndarray:
        """A kind's sets that may be played or, if there are none, its most informative."""
        start = sum(len(self.sets[each]) for each in takewhile(name.__ne__, self.sets))
        sets, (probability, _, information) = self.sets[name], self.decision
        played = probability[start:][: len(sets)] > 0
        if played.any() or information is None:
            return sets[played] if played.any() else sets[:1]
        return sets[[information[start:][: len(sets)].argmax()]]

    def why(self, index: int, otherwise: str) -> dict[str, Any]:
        """The fields of a `Query` that explain it. `otherwise` is for a policy without gaps."""
        decision, probability = self.decision, float(self.decision.probability[index])
        if decision.gap is None or decision.information is None:
            return {"probability": probability, "reason": otherwise}
        gap, gain = float(decision.gap[index] * self.unit), float(decision.information[index])
        others = [i for i in decision.probability.nonzero()[0].tolist() if i != index]
        if not self.cumulative:
            purpose = "The measurement that says most about the answer, for its cost"
        elif self.local:
            purpose = "A step of the local model"
        elif not others:
            purpose = "The best trade of reward for information"
        else:
            kind, loss = self.action(others[0])[0], decision.gap[others[0]] * self.unit
            which = "safer" if gap <= loss else "more informative"
            purpose = (
                f"The {which} of two options (the other was a {kind} that would lose {loss:.3g})"
            )
        reason = (
            f"{purpose}: it is expected to lose {gap:.3g} against the optimum and to gain "
            f"{gain:.3g} in information, and was chosen with probability {probability:.2g}."
        )
        return {"gap": gap, "information": gain, "probability": probability, "reason": reason}


def play(
    method: Method, fit: Fit, region: Region, occasion: Occasion, rng: np.random.Generator
) -> Round:
    """Weigh the queries that could be made next.

    Raises:
        FloatingPointError: If the model gives numbers that are not finite.
    """
    goal, policy, model = method.goal, method.policy, fit.draw(rng, occasion)
    contenders = goal.contenders(model, region, policy.contenders, rng)
    moves, regret = contenders[:0], 0.0
    if actions.compares(region):
        moves, regret = mirrors.moves(model, contenders, goal.cumulative, rng)
    menu = actions.Menu(model, region, occasion, contenders, moves)
    aim = goal.aim(model, menu.contenders, rng)._replace(regret=regret)
    limits = candidates.limits_of(model)

    def weigh(sets: dict[str, np.ndarray], rng: np.random.Generator) -> Round:
        belief = limits.penalised(model.belief(menu.contenders, sets), menu.contenders)
        decision = policy.decide(belief, rng, aim)
        if not np.isfinite(np.concatenate([part for part in decision if part is not None])).all():
            raise FloatingPointError
        local = model.data.trust is not None
        return Round(decision, menu.contenders, sets, aim.cumulative, local, model.unit)

    sets = menu.sets(rng)
    wide = [name for name, each in sets.items() if each.shape[1] > 2]
    for _ in range(EXCHANGES if wide else 0):
        last, other = weigh(sets, deepcopy(rng)), rng.spawn(1)[0]  # each with the same samples
        sets = sets | {name: menu.exchanged(name, last.leaders(name), other) for name in wide}
    return weigh(sets, rng)
