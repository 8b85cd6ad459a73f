"""How well a Gaussian process predicts each result from the others, and what follows from that."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from kpm.feedback.records import Voter
from kpm.models.validation import Validation
from kpm.models.voters import LEFT, RANDOM, RIGHT
from kpm.space.parameters import Array
from kpm.surrogates.dataset import Dataset, restricted
from kpm.surrogates.scaling import Scaling

Gaussian = Any
"""A `GaussianFit`, whose module imports this one."""

LATEST = 5
"""So many of the latest results say how well a model predicts at present."""

NEAREST = 3
"""So many values nearest the best one say how rough the objective is there."""

OUTLIER, EACH_ROW = 49.0, 6.0
"""An outlier's squared error is this many times the others', and more for each further row."""

LARGE, STEEP = 0.5, 4.0
"""It errs by this share of the other readings' size, since less is the model's fault. Without a
value it is also this many times as large as any other, since slopes do grow far from the rest."""

ONE_IN, MOST = 7, 5
"""At most one result in so many is an outlier, and at most so many. More are the objective's."""

NEAR = 0.01
"""Another result this close on the unit cube is a second opinion."""

BADLY = 3.0
"""Errors this many times those expected mean that the model is wrong, and not just unlucky."""

FAR_OFF = 10.0
"""A reading this many times the others' spread from its forecast is questioned at once."""

CARELESS = 0.3
"""A voter who is expected to look at fewer of their questions than this share is named."""

HABITS = {RANDOM: "clicks at random", LEFT: "clicks on the left", RIGHT: "clicks on the right"}


class LeftOut(NamedTuple):
    """For each of some results, left out one at a time.

    Attributes:
        log_p: Its log density in the user's units. The rows of one result err together, so they
            count as the root of their number.
        misfit: The sum of its numbers' squared standardised errors, given one another.
        rows: How many numbers it has.
        error: The largest error among them, in the model's units.
    """

    log_p: Array
    misfit: Array
    rows: Array
    error: Array


def can_validate(fit: Gaussian) -> bool:
    return Validation.of(fit.model) is not None


def cross_validated(fit: Gaussian, results: list[int]) -> LeftOut | None:
    """None unless the solver has a Cholesky factor. A result that it does not hold has zeros."""
    if not fit.fields or (validation := Validation.of(fit.model)) is None:
        return None
    owners = np.concatenate([field.results for field in fit.fields])
    numeric = np.concatenate([np.full(len(f.results), f.has_units) for f in fit.fields])
    found, wanted = np.zeros((4, len(results))), np.isin(owners, results)
    votes, rows = np.flatnonzero(wanted & ~numeric), np.flatnonzero(wanted & numeric)
    if len(votes):
        log_p = validation.log_p(votes)
        found[0] = np.bincount(owners[votes], log_p, max(results) + 1)[results]
    if len(rows):
        precision, weights = validation.precision(rows), validation.weights[rows]
        if not np.isfinite(precision).all():
            return None
        jacobian = fit.log_jacobian[rows]
        for i, result in enumerate(results):
            if len(own := np.flatnonzero(owners[rows] == result)):
                covariance = np.linalg.pinv(precision[np.ix_(own, own)], 0, hermitian=True)
                error, variance = covariance @ weights[own], covariance.diagonal().clip(1e-300)
                log_p = jacobian[own] - (np.log(variance) + error**2 / variance) / 2
                found[0, i] += log_p.sum() / np.sqrt(len(own))
                found[1:, i] = weights[own] @ error, len(own), np.abs(error).max()
    return LeftOut(*np.nan_to_num(found))


def latest_errors(fit: Gaussian) -> tuple[float, float]:
    """The misfit of the latest results, and the number of their rows."""
    latest = np.flatnonzero(fit.data.held)[-LATEST:].tolist()
    found = cross_validated(fit, latest) if len(latest) > 1 and fit.setup.task.fit else None
    return (0, 0) if found is None else (found.misfit.sum(), found.rows.sum())


def inflation(misfit: float, rows: float) -> float:
    """The root mean square of some standardised errors, beyond the √2 that chance gives."""
    return float(np.sqrt(np.clip(misfit / max(rows, 1) / 2, 1, 1e4)))


def value_noise(fit: Gaussian) -> float:
    """The largest standard deviation that has been learned for values, in the model's units."""
    own = [f for f in fit.fields if fit.setup.value_fields.get(f.kind) == f.field]
    learned = [fit.own.likelihoods[f.kind][f.field] for f in own if f.rows.noise is None]
    return max((each.noise_std for each in learned if fit.setup.task.fit), default=0.0)


def roughness(fit: Gaussian) -> float:
    """By how much more than it expects it misses the values nearest the best one, each given all
    other results, in the model's units. A smooth model has no other way to know of a kink there."""
    data, valued = fit.data, fit.setup.value_fields
    own = [np.full(len(f.results), valued.get(f.kind) == f.field) for f in fit.fields]
    rows = np.flatnonzero(np.concatenate([np.zeros(0), *own]))
    if len(rows) <= NEAREST or not fit.setup.task.fit or not (check := Validation.of(fit.model)):
        return 0.0
    owners = np.concatenate([field.results for field in fit.fields])
    levels = np.concatenate([field.rows.level.cpu().numpy() for field in fit.fields])
    x, excess = data.points[data.owners.searchsorted(owners[rows])], []
    for row in rows[np.linalg.norm(x - x[fit.mean(x).argmax()], axis=1).argsort()[:NEAREST]]:
        block = np.flatnonzero(owners == owners[row])
        at, precision = block.searchsorted(row), np.nan_to_num(check.precision(block))
        covariance = np.linalg.pinv(precision, 0, hermitian=True)[at]
        excess.append(
            ((covariance @ check.weights[block]) ** 2 - covariance[at]) / levels[row] ** 2
        )
    return float(np.sqrt(np.nan_to_num(excess).mean().clip(0)))


def suspects_outliers(fit: Gaussian) -> bool:
    """Whether it has some, or a new or recent result is surprising enough to look for them."""
    if fit.learned.outliers:
        return True
    if fit.data.informative < ONE_IN or not any(field.has_units for field in fit.fields):
        return False
    count = max(fit.data.told - fit.learned.seen, LATEST)
    found = cross_validated(fit, np.flatnonzero(fit.data.held)[-count:].tolist())
    return found is not None and bool((found.misfit > OUTLIER / 2).any())


def most_outliers(results: int) -> int:
    return min(results // ONE_IN, MOST)


def without_outliers(fit: Gaussian) -> Gaussian:
    """The fit with its outliers found anew, the worst first. Its hyperparameters stay."""
    outliers: list[int] = []
    while True:
        fit = fit if outliers == fit.learned.outliers else fit.varied(outliers=outliers)
        room = len(outliers) < most_outliers(fit.data.informative)
        if not room or (worst := _worst(fit)) is None:
            return fit
        outliers = [*outliers, worst]


def _worst(fit: Gaussian) -> int | None:
    data, numeric = fit.data, [field for field in fit.fields if field.has_units]
    results = np.unique(np.concatenate([[], *(f.results for f in numeric)])).astype(int).tolist()
    if len(results) < 2 or (found := cross_validated(fit, results)) is None:
        return None
    _, misfit, rows, error = (each[found.misfit.argmax()] for each in found)
    result, whole = results[found.misfit.argmax()], Validation.of(fit.model)
    typical = max((whole.misfit - misfit) / (found.rows.sum() - rows), 0) if whole else 1
    others, own = (restricted(numeric, data.mask([result]) == side) for side in (False, True))
    size = Scaling.of([field.rows for field in others]).scale / fit.scaling.divisor
    if not (misfit > typical * (OUTLIER + EACH_ROW * (rows - 1)) and error > LARGE * size > 0):
        return None
    if np.isnan(data.values[result]) and not data.setup.footprint[own[0].kind]:
        ours, theirs = (max(f.rows.mean.abs().max() for f in side) for side in (own, others))
        if not ours > STEEP * theirs:
            return None
    return None if data.exact and may_be_a_discovery(data, result) else result


def may_be_a_discovery(data: Dataset, result: int) -> bool:
    """Whether a surprising result is no worse than the rest, and has had no second opinion."""
    values, own = data.setup.sign * data.values, data.points[data.owners == result][0]
    if not np.isnan(values[result]) and values[result] < np.nanmax(values):
        return False
    return not (np.abs(data.points[data.owners != result] - own).max(1) < NEAR).any()


def second_opinion(data: Dataset, outliers: Sequence[int]) -> tuple[int, str] | None:
    """An outlier that may be a discovery, with the reason to measure it again."""
    for result in outliers:
        if not data.exact and may_be_a_discovery(data, result):
            return result, f"A check: query {data.results[result].id} disagrees with the rest."
    return None


def noise_check(fit: Gaussian) -> tuple[int, str] | None:
    """Once, the best result, which will show if there is noise when it is measured again."""
    data = fit.data
    if data.exact is not None or data.told < fit.setup.space.width + LATEST:
        return None
    numeric = np.concatenate([[], *(f.results for f in fit.fields if f.has_units)]).astype(int)
    rows = np.flatnonzero(data.mask(numeric)[data.owners])
    if not len(rows) or not fit.setup.task.fit:
        return None
    return data.noise_check(int(data.owners[rows[fit.mean(data.points[rows]).argmax()]]))


def notes(data: Dataset, outliers: Sequence[int], inflation: float) -> Iterator[str]:
    numbers = sorted(data.results[result].id for result in outliers)
    if len(numbers) > 2:  # more are likelier the model's fault than the user's
        listed = ", ".join(map(str, numbers))
        yield f"The model cannot explain queries {listed}, and leaves them out."
    else:
        yield from (f"Outvoted: query {number} disagrees with the rest." for number in numbers)
    if inflation > BADLY:
        factor = f"{inflation:.0f} times"
        yield f"The model has predicted badly: its errors were {factor} what it expected."


def surprise(fit: Gaussian, name: str, x: Array, readings: list[Array]) -> str:
    """Why a query's readings are far from all that was expected, or ""."""
    setup, scale = fit.setup, fit.scaling.scale
    if fit.data.informative < 3 or not scale or fit.data.trust:
        return ""
    plain = fit.varied(warp=None, scaling=None) if fit.learned.warp else fit
    kind, operators = setup.task.kinds[name], setup.observation_models[name].operators
    for field, has_units, (rows, size, _), told in zip(
        kind.fields, kind.has_units, operators(setup.tensor(x[None])), readings, strict=True
    ):
        if has_units and len(told):
            (mean, variance), sizes = plain.rows(rows.flatten()), size[0].cpu().numpy()
            spread = np.maximum(np.sqrt(variance), plain.scaling.scale)
            errors = np.nan_to_num(np.abs(told / sizes - mean) / spread)
            if errors[worst := errors.argmax()] > FAR_OFF:
                instead = f"about {mean[worst] * sizes[worst]:.3g} was expected"
                return f"{field.name} is {told[worst]:.6g}, where {instead}."
    return ""


def voters(fit: Gaussian) -> list[Voter]:
    """Each voter, with the share of their votes that they are expected to give with care."""
    verdict = fit.model.verdict() if fit.data.has_panel else None
    lapses = np.zeros((0, 3)) if verdict is None else verdict.lapses.cpu().numpy()
    judged, found = dict(zip(fit.data.voters, lapses, strict=False)), []
    for name, count in fit.data.voters.items():
        ways = judged.get(name, np.zeros(1))
        reliability = 1 - float(ways.sum())
        habit = HABITS[int(ways.argmax())] if reliability < CARELESS else ""
        found.append(Voter(name, count, reliability, habit))
    return found
