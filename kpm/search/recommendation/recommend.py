"""The recommendation: the best that the model has shown that it can predict."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from kpm.feedback.records import Best, Prediction
from kpm.search import limited
from kpm.search.recommendation import instruments, notes, prediction, steering
from kpm.search.recommendation.regret import POSSIBLE, regret
from kpm.search.region import PROBABLE, Region
from kpm.search.situation import Situation
from kpm.space.parameters import Array
from kpm.space.space import Params
from kpm.surrogates.fit import Fit

STARTS, STEPS = 4, 40
"""A recommendation climbs from more starts, and further, than a round can afford to."""

SURE = 3.0
"""An exact reading is left only for a setting that is better by this many standard deviations."""

WORTH = 0.1
"""Nor is any setting left for a gain that is less than this share of its own doubt."""

GUESS = 0.7
"""If no setting is this likely to be within the limits, their readings are the better guide."""

WAY = np.linspace(1, 0, 9)[:, None]
"""The shares of the way from the best setting tried to the model's peak that are weighed."""


def best(fit: Fit, situation: Situation) -> Best:
    missed = instruments.missed(fit, situation)
    if fit.beam is not None and fit.data.fields:
        return steering.best(fit, fit.beam, situation, missed)
    found, (note, size) = _best(fit, situation), instruments.contradiction(fit)
    note = " ".join(
        filter(
            None,
            [missed or instruments.unlearned(fit), note, found.note, notes.unheld(fit, situation)],
        )
    )
    return replace(found, std=max(found.std, size), regret=max(found.regret, size), note=note)


def _best(fit: Fit, situation: Situation) -> Best:
    region, rng = (
        Region.of(fit, situation, PROBABLE),
        np.random.default_rng([situation.seed, 0]),
    )
    point, tried = _recommended(fit, region, situation, rng)
    at = point[None]
    mean, std = (
        f(fit, at, at if fit.relative else None)[0] for f in (prediction.means, prediction.stds)
    )
    params = region.space.decode(at, situation.context)[0]
    if tried is not None and (region.space.encode([tried]) == point).all():
        params = dict(tried) if region.space.contains(tried) else params
        read = fit.data.values[fit.data.owners[(fit.data.points == point).all(1)]]
        if fit.data.exact and len(read) and not np.isnan(read[-1]):
            mean, std = read[-1], 0.0
    expected = regret(fit, Region.of(fit, situation, POSSIBLE), point, rng)
    return Best(
        params, float(mean), float(std), expected, tried, fit.relative, notes.note(fit, point)
    )


def _recommended(
    fit: Fit, region: Region, situation: Situation, rng: np.random.Generator
) -> tuple[Array, Params | None]:
    """The unit point, and the best setting tried. The same results give the same anywhere."""
    if not fit.data.fields:
        raise ValueError("there is no result yet: tell at least one before asking what is best")
    member, tried = fit.answer, _best_tried(fit, situation)
    peak = limited.search(member, region, rng).pool(STARTS, STEPS)[0]
    if tried is None and fit.limits and fit.limits.probability(peak[None])[0] < GUESS:
        tried = _best_tried(fit, situation, by_readings=True)
        read = region.admit(region.space.encode([] if tried is None else [tried]))
        return np.vstack([read, peak])[0], tried
    if tried is None or not fit.spec.pointwise or not fit.spec.definition.fit:
        return peak, tried
    safe = region.space.encode([tried])
    if not region.space.on_steps(safe)[0]:  # between two steps
        safe = region.permitted(np.vstack([region.admit(safe), peak]))[:1]
    way = np.vstack(
        [
            peak,
            region.permitted(region.admit(safe + WAY[1:-1] * region.space.moves(safe[0], peak))),
            safe,
        ]
    )
    caution = (
        prediction.inflation(member)
        - 1
        + WORTH
        + SURE * (member.state.exact or _has_exact_values(fit))
    )
    doubt = prediction.errors(fit, member, way, safe.repeat(len(way), 0))
    return way[::-1][
        np.nan_to_num(member.mean(way) - caution * doubt, nan=-np.inf)[::-1].argmax()
    ], tried


def _has_exact_values(fit: Fit) -> bool:
    """Whether values are known to be exact, or nothing says that they are not."""
    return fit.data.exact is not False and not np.isnan(fit.data.values).all()


def _best_tried(fit: Fit, situation: Situation, by_readings: bool = False) -> Params | None:
    """Among the settings at which production ran, or failing that, all.

    It is probably within the limits or, `by_readings`, was read to be.
    """
    definition, context, data = fit.spec.definition, situation.context, fit.data
    space, member = definition.space, fit.answer
    settings = [{**point, **context} for record in situation.done for point in record.points]
    unit_x = space.encode(settings) if context else data.points
    allowed = definition.limits.holds(unit_x, context)
    if fit.limits is not None and by_readings:
        allowed &= fit.limits.were_read_within(unit_x)
    elif fit.limits is not None:
        allowed &= fit.limits.probability(unit_x) >= PROBABLE
    ran = np.array([not definition.kinds[r.feedback].feedback.invasive for r in situation.done])
    allowed &= (ran | ~ran.any())[data.owners] & ~data.mask(fit.broad.state.wild)[data.owners]
    if not allowed.any():
        return None
    values = fit.spec.sign * data.values[data.owners]
    if data.exact and not context and not np.isnan(values[allowed]).any():
        return settings[np.where(allowed, values, -np.inf).argmax()]
    if (
        member.state.exact
        and (own := allowed & (unit_x == (member.state.centre or -1)).all(1)).any()
    ):
        return settings[own.argmax()]  # a kink misleads a descent's steps less than its mean
    if (
        member.state.window is not None
        and (held := allowed & data.mask(member.state.window)[data.owners]).any()
    ):
        allowed = held
    (rows,) = allowed.nonzero()
    return settings[rows[member.mean(unit_x[rows]).argmax()]]


def sureness(fit: Fit, situation: Situation, best: Best) -> float:
    """The recommendation's expected share of the way from an average setting to the optimum."""
    region = Region.of(fit, situation, POSSIBLE)
    points = np.vstack(
        [region.space.encode([best.params]), region.spread(256, np.random.default_rng(0))]
    )
    if fit.beam is None:
        means = fit.spec.sign * fit.broad.in_user_units(fit.broad.mean(points))
    else:
        means = fit.spec.sign * prediction.means(fit, points, None)
    gain = float(means[0] - means[1:].mean())
    return gain / (gain + best.regret) if gain > 0 else 0.0


def predict(fit: Fit, situation: Situation, points: Sequence[Params]) -> Prediction:
    space = fit.spec.definition.space
    unit_x, origins = space.encode(points), None
    if fit.relative:
        origins, found = np.empty_like(unit_x), {}
        for i, point in enumerate(points):
            there = situation._replace(context={name: point[name] for name in space.contexts})
            if (key := tuple(there.context.values())) not in found:
                rng = np.random.default_rng([situation.seed, 0])
                found[key] = _recommended(fit, Region.of(fit, there, PROBABLE), there, rng)[0]
            origins[i] = found[key]
    mean, std = prediction.means(fit, unit_x, origins), prediction.stds(fit, unit_x, origins)
    return Prediction(mean, std, fit.relative)
