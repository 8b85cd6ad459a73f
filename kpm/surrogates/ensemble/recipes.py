"""Which models a study has, and the priors of each."""

from __future__ import annotations

from kpm.models.likelihoods import Gaussian
from kpm.surrogates.dataset import Dataset
from kpm.surrogates.hyperparameters import Hyperparameters
from kpm.surrogates.spec import ModelSpec
from kpm.surrogates.state import MemberState

PLAIN, WARPED, SMOOTH, LOCAL, CHAMPION = "plain", "warped", "smooth", "local", "champion"
"""The champion is the local model as it was at the best optimum that has been reached."""

INFORMED = "informed"
"""The plain model about the prior that the user gave. It starts ahead, and has to stay so."""

HANDICAP = {INFORMED: -3.0, PLAIN: 0.0, WARPED: 1.0, SMOOTH: 2.0, LOCAL: 2.0}
"""In nats. The plain model is the safest, so another has to show that it predicts better."""

METRIC_COLUMNS = 40
"""In more dimensions than this, no study has the results to learn a metric."""

FEW = 10
"""In more dimensions than this, settings drawn about a step are never better than the step."""


def strides(spec: ModelSpec) -> bool:
    """Whether a local search goes straight to the peak of its mean, and weighs no rivals to it."""
    definition = spec.definition
    many = definition.kernel is not None or definition.space.continuous.sum() > FEW
    return definition.goal == "local" and spec.reads_slopes and bool(many)


def names(spec: ModelSpec, data: Dataset) -> list[str]:
    """A user's own kernel is the only one, and a local model needs somewhere to move.

    It also holds too few results to tell a panel's tastes and habits from the objective, and too
    few of the sets that people choose from, whose points lie far apart.
    """
    definition, space = spec.definition, spec.definition.space
    if definition.goal == "local" and not definition.measured:
        return [LOCAL]
    first = [PLAIN, INFORMED] if spec.trend else [PLAIN]
    if not definition.fit or definition.kernel is not None:
        return first
    continuous = spec.pointwise and space.continuous.any()
    smooth = (
        continuous and (space.continuous & ~space.periodic).all() and space.width <= METRIC_COLUMNS
    )
    sets = spec.votes and any(kind.points > 2 for kind in definition.feedback)
    wanted = {
        WARPED: spec.warpable or spec.dampable,
        SMOOTH: smooth,
        LOCAL: continuous and not (space.contexts or data.has_panel or sets or definition.measured),
    }
    return [*first, *(name for name in wanted if wanted[name])]


def modules(spec: ModelSpec, name: str, state: MemberState) -> Hyperparameters:
    """New ones, with the values of `state`."""
    prior = spec.smooth_prior if name == SMOOTH else spec.local_prior
    if name in (PLAIN, WARPED) or spec.definition.kernel is not None:
        prior = spec.prior
    elif name == INFORMED:
        prior = spec.informed_prior
    own = prior.copy(state.parameters)
    for likelihoods in own.likelihoods.values() if state.exact else ():
        for each in likelihoods:
            if isinstance(each, Gaussian):
                each.silence()
    return own
