"""What a study has learned, in the user's units."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from kpm.acquisition.gaps import expected_regret
from kpm.functionals import Functionals
from kpm.study.planning.candidates import LISTED, CandidateSearch
from kpm.study.records import Best, Prediction
from kpm.study.space.parameters import Array
from kpm.study.space.space import Params
from kpm.study.storage.history import History
from kpm.study.surrogate.fitter import Fit


def _search(
    fit: Fit, history: History, seed: int, context: Params
) -> tuple[CandidateSearch, Array]:
    """A thorough search, and its pool. The same results give the same one, wherever it is asked."""
    if not fit.model.readings:
        raise ValueError("there is no result yet: tell at least one before asking what is best")
    search = CandidateSearch(fit, history, context, np.random.default_rng([seed, 0]))
    return search, search.pool(starts=4, steps=40)


@torch.no_grad()
def best(fit: Fit, history: History, seed: int, context: Params) -> Best:
    search, pool = _search(fit, history, seed, context)
    if (key := (pool[0].tobytes(), *history.failed)) not in fit.regrets:
        fit.regrets[key] = _regret(search, pool[:1])
    space, regret = fit.learner.definition.space, fit.regrets[key]
    mean, std = (f(fit, pool[:1], pool[:1] if fit.relative else None) for f in (means, stds))
    params = space.decode(pool[:1], context)[0]
    tried = _best_tried(search, history)
    return Best(params, float(mean[0]), float(std[0]), regret * abs(fit.unit), tried, fit.relative)


def _regret(search: CandidateSearch, incumbent: Array) -> float:
    """E[max r − r(incumbent)]. Each posterior looks for the maximum in a wide pool of its own."""
    fit, regrets = search.fit, []
    for process in fit.doubts:
        pool = _wide_pool(search, incumbent)
        pool = search.contenders(process, pool) if process.iterative else pool
        rows = process.project(fit.objective(pool))
        leaders = np.sort(search.rank(process, rows)[: 2 * search.count])
        at = torch.as_tensor(leaders, device=rows.mean.device)
        moments = rows.mean, process.variance(rows), process.covariance(rows[at], rows)
        regrets.append(expected_regret(*moments, at, search.rng, 1024 // len(fit.doubts)))
    return float(np.mean(regrets))


def _wide_pool(search: CandidateSearch, incumbent: Array) -> Array:
    """The incumbent, then settings everywhere: on the walls too, where maxima often lie."""
    region, rng = search.region, search.rng
    if search.listed:
        return np.vstack([incumbent, region.safe(region.spread(LISTED, rng))])
    spread = region.spread(2 * search.size, rng)
    spread = region.admit(np.where(region.space.continuous, 1.3 * spread - 0.15, spread))
    near = region.around(incumbent.repeat(search.size // 2, 0), np.vstack([incumbent, spread]), rng)
    return np.vstack([incumbent, region.safe(np.vstack([spread, near]))])


def _best_tried(search: CandidateSearch, history: History) -> Params | None:
    """Among the settings at which production ran, or failing that, all."""
    definition, context = search.fit.learner.definition, search.region.context
    done = list(history.done)
    ran = [o for o in done if not definition.kinds[o.feedback].feedback.invasive]
    settings = [{**point, **context} for o in ran or done for point in o.points]
    unit_x = definition.space.encode(settings)
    chosen = np.r_[tuple(definition.space.columns[name] for name in definition.space.chosen)]
    inside = ((unit_x >= 0) & (unit_x <= 1))[:, chosen].all(1)
    if not (allowed := inside & definition.limits.allowed(unit_x, context)).any():
        return None
    return settings[np.where(allowed, search.fit.mean(unit_x), -np.inf).argmax()]


@torch.no_grad()
def predict(fit: Fit, history: History, seed: int, points: Sequence[Params]) -> Prediction:
    space = fit.learner.definition.space
    unit_x, origins = space.encode(points), None
    if fit.relative:
        origins, found = np.empty_like(unit_x), {}
        for i, point in enumerate(points):
            context = {name: point[name] for name in space.contexts}
            if (key := tuple(context.values())) not in found:
                found[key] = _search(fit, history, seed, context)[1][0]
            origins[i] = found[key]
    return Prediction(means(fit, unit_x, origins), stds(fit, unit_x, origins), fit.relative)


def means(fit: Fit, unit_x: Array, origins: Array | None) -> Array:
    """The posterior mean of the objective at `unit_x`, less that at `origins`."""
    level = fit.offset if origins is None else 0.0
    return level + fit.unit * _each(fit.model._process.mean, fit, unit_x, origins)


def stds(fit: Fit, unit_x: Array, origins: Array | None) -> Array:
    """The root mean square error of `means`, with the doubt about the hyperparameters."""

    def error(rows: Functionals) -> Tensor:
        centre = fit.model._process.mean(rows)
        each = [(process, process.project(rows)) for process in fit.doubts]
        squares = torch.stack([p.variance(view) + (view.mean - centre) ** 2 for p, view in each])
        return squares.mean(0).sqrt()

    return abs(fit.unit) * _each(error, fit, unit_x, origins)


def _each(
    moment: Callable[[Functionals], Tensor], fit: Fit, unit_x: Array, origins: Array | None
) -> Array:
    """A moment of each row, a few rows at a time. A setting's difference from itself is just 0."""
    result = np.zeros(len(unit_x))
    for start in range(0, len(unit_x), 256):
        part = slice(start, start + 256)
        rows = fit.objective(unit_x[part])
        rows = rows if origins is None else rows - fit.objective(origins[part])
        result[part] = moment(rows).cpu().numpy()
    return result if origins is None else result * (unit_x != origins).any(1)
