"""Moving the local model: a trust-region method whose model is a Gaussian process."""

from __future__ import annotations

import numpy as np

from kpm.functionals import layout
from kpm.models.fitting import nudge, refit, vector_of
from kpm.models.thinning import ROWS
from kpm.models.validation import misfit_of
from kpm.space.parameters import Array
from kpm.surrogates.dataset import Dataset, Indices
from kpm.surrogates.ensemble import metric, neighbourhood, recipes
from kpm.surrogates.ensemble.member import Member
from kpm.surrogates.spec import ModelSpec
from kpm.surrogates.state import MemberState, pack

STEPS, FIRST_STEPS = 2, 6
"""The steps of L-BFGS for a user's kernel in each round, and for any when it starts."""

FIRST_NUDGE = 0.3
"""The default kernel only takes one nudge in each round, at first of this length."""

LENGTHS = 2.2, 15.0
"""With exact readings its lengthscale is one of these many spans. The longer is nearly a
quadratic. A shorter one would shorten the steps."""

LOG_VARIANCE = 11.5
"""Its amplitude is this far above the floor of the noise, which then only steadies the solve."""

NEAREST, NOISY = 3, 0.2
"""Steps are swamped once noise is this share of the squared slopes at so many nearest results."""

SLACK = 1.05
"""A step to the edge of the reach may be rounded past it."""


def started(
    spec: ModelSpec, data: Dataset, centre: Array, old: MemberState, wild: list[int]
) -> Member:
    """A new local model about `centre`, with the score and the presumptions of the `old` one."""
    exact = takes_as_exact(old, data)
    state = MemberState(
        score=old.score, sites=old.sites, window=[], centre=centre.tolist(), span=1.0,
        exact=exact, failures=old.failures,
    )  # fmt: skip
    return _framed(Member(spec, data, recipes.LOCAL, state), wild)


def takes_as_exact(state: MemberState, data: Dataset) -> bool:
    """A descent does until a repeat says otherwise. A learned noise would take in the model's own
    error, and blur the last steps."""
    return state.exact if data.exact is None else data.exact


def extended(old: Member, wild: list[int]) -> Member:
    """The local model as it stood, given those of the new results that are near it."""
    spec, data, state = old.spec, old.data, old.state
    order = (distances := neighbourhood.distances(old)).argsort(kind="stable")
    near = distances <= max(SLACK * state.reach, state.span)
    near[: state.seen] = False
    near[state.window], near[wild] = True, False
    window = neighbourhood.plausible(old, order[near[order]]) if near.any() else state.window
    return Member(spec, data, old.name, state._replace(window=window), old.own)


def is_noisy(member: Member) -> bool:
    """Whether noise is as large as what the readings at its centre show of the slope."""
    if member.state.exact:
        return False
    noise = signal = 0.0
    nearest = member.data.mask((member.state.window or [])[:NEAREST])
    for field, readings in zip(member.fields, member.model.readings, strict=True):
        if (
            field.has_units
            and (rows := nearest[field.results] & (field.rows.level == 0).cpu().numpy()).any()
        ):
            noise += (readings.likelihood.noise_std or 0) ** 2 * rows.sum()
            signal += readings.values[rows].square().sum().item()
    return noise >= NOISY * signal


def best_point(member: Member) -> Array:
    """The centre, or a better point among its results. Exact ones have their turn only once."""
    data, state = member.data, member.state
    rivals = [
        r
        for r in state.window or ()
        if not state.exact or r >= state.seen or not member.data.told > state.seen
    ]
    points, limits = _points(member, rivals), member.spec.definition.limits
    points = np.vstack([np.array(state.centre), points[limits.holds(points, {})]])
    if state.exact:
        read = [data.values[data.owners[(data.points == x).all(1).argmax()]] for x in points]
        if not np.isnan(read).any():
            return points[(member.spec.sign * np.array(read)).argmax()]
        # The trapezoid rule, which a kink misleads less than it does a smooth mean.
        slopes, moves = (
            member.mean_and_slope(points)[1],
            member.spec.definition.space.moves(points[0], points),
        )
        return points[((slopes + slopes[0]) * moves).sum(1).argmax()]
    return points[member.mean(points).argmax()]


def moved(member: Member, centre: Array, wild: list[int]) -> Member:
    """The next local model: about `centre`, under the metric that this one's slopes give."""
    spec, changes = member.spec, dict[str, object](centre=centre.tolist())
    if member.state.exact != takes_as_exact(member.state, member.data):
        return started(spec, member.data, centre, member.state, wild)
    changes["failures"] = member.state.failures + (changes["centre"] == member.state.centre)
    free = spec.definition.space.continuous
    learns = spec.definition.kernel is None and not recipes.strides(spec)
    if learns and free.sum() > 1 and len(free) <= recipes.METRIC_COLUMNS:
        points = np.vstack([centre, _points(member, member.state.window)])
        slopes = member.mean_and_slope(points)[1]
        learned = metric.learned(
            member.metric,
            spec.definition.space.moves(centre, points),
            slopes - slopes[0],
            free,
            member.state.exact,
        )
        changes["metric"] = pack(learned)
    shifted = Member(spec, member.data, member.name, member.settled(**changes), member.own)
    new = _framed(shifted, wild)
    fixed = not spec.definition.fit and spec.definition.kernel is not None
    if fixed and np.array_equal(new.results, member.results):
        new.model = member.model  # which depends on nothing else, and has been solved
    return new


def progress(member: Member) -> float:
    """How much the objective differs between the centre and the results of the last two steps."""
    window, space = member.state.window or [], member.spec.definition.space
    steps = 2 + 2 * -(-int(space.continuous.sum()) // max(member.spec.height.values()))
    steps -= len(window) < 2 or neighbourhood.distances(member)[window[1]] > 0  # but for a check
    if len(window) < steps or not member.spec.has_units:
        return np.inf
    mean = member.mean(np.vstack([np.array(member.state.centre), _points(member, window[:steps])]))
    return float(np.abs(mean - mean[0]).max() * abs(member.unit))


def _framed(member: Member, wild: list[int]) -> Member:
    """With the window that suits its centre and metric, and refitted to that."""
    window, span, reach = neighbourhood.around(member, wild)
    state = member.state._replace(window=window, span=span, reach=reach, seen=member.data.told)
    new = Member(member.spec, member.data, member.name, state, rescale=True)
    if not new.fields or not new.scaling.scale or not new.spec.definition.fit:
        return new
    if state.exact and new.spec.definition.kernel is None:
        new = _interpolating(new)
    elif not state.fitted or new.spec.definition.kernel is not None:
        refit(new.model, STEPS if state.fitted else FIRST_STEPS)
    else:
        moves = nudge(new.model, np.array(state.moves or [FIRST_NUDGE] * len(vector_of(new.model))))
        new.state = new.state._replace(moves=moves.tolist())
    new.state = new.settled(fitted=member.data.informative)
    return new


def _interpolating(member: Member) -> Member:
    """With the likeliest lengthscale, and the scale at which the misfit is 1 for each row."""
    strides = recipes.strides(member.spec)

    def attempt(length: float) -> tuple[float, MemberState]:
        logs = {
            "kernel.raw_outputscale": LOG_VARIANCE,
            "kernel.base_kernel.raw_lengthscale": np.log(length),
        }
        for name, value in logs.items():
            member.own.parameters[name].data.fill_(value)
        rows, (centre, scale) = len(member.results), member.scaling
        level = gain = 0.0
        if strides:
            member.own.mean.raw_constant.data.zero_()
            level, gain = _likeliest_level(member)
        ratio = (misfit_of(member.model) - gain) / rows
        if not 0 < ratio < np.inf:  # the solver does not tell it, so take what is usual
            ratio = np.exp(-LOG_VARIANCE) * length**4
        evidence = -(rows * np.log(ratio) + member.model.process.log_det) / 2
        if strides:
            member.own.mean.raw_constant.data.fill_(level / np.sqrt(ratio))
        return evidence, member.settled(scaling=[centre, scale * float(np.sqrt(ratio))])

    tried = LENGTHS if strides or len(member.results) <= ROWS else LENGTHS[:1]
    state = max(map(attempt, tried), key=lambda each: each[0])[1]
    return Member(member.spec, member.data, member.name, state)


def _likeliest_level(member: Member) -> tuple[float, float]:
    """The prior mean of most evidence, and by how much less it misfits than a mean of 0.

    It lies far below a peak's values. Left among them, it would flatten the peak in the many
    directions that no step has taken yet.
    """
    update = member.model.process.updates[-1]
    level = layout.level(update.anchors.functionals)[:, None]
    if not level.any() or not (precision := (level.T @ update.solve(level)).item()) > 0:
        return 0.0, 0.0
    constant = (level.T @ update.weights).item() / precision
    return constant, constant**2 * precision


def _points(member: Member, results: list[int] | Indices | None) -> Array:
    data = member.data
    return data.points[data.mask(results if results is not None else [])[data.owners]]
