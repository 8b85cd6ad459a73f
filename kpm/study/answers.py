"""What a study has learned, in the user's units."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from kpm.acquisition.gaps import expected_regret
from kpm.functionals import Functionals
from kpm.study.learner import Fit
from kpm.study.ledger import Ledger
from kpm.study.parameters import Array
from kpm.study.records import Best, Prediction
from kpm.study.search import LISTED, Search
from kpm.study.space import Params


def _search(fit: Fit, ledger: Ledger, seed: int, context: Params) -> tuple[Search, Array]:
    """A thorough search, and its pool. The same results give the same one, wherever it is asked."""
    if not fit.model.readings:
        raise ValueError("there is no result yet: tell at least one before asking what is best")
    search = Search(fit, ledger, context, np.random.default_rng([seed, 0]))
    return search, search.pool(starts=4, steps=40)


@torch.no_grad()
def best(fit: Fit, ledger: Ledger, seed: int, context: Params) -> Best:
    search, pool = _search(fit, ledger, seed, context)
    if (key := (pool[0].tobytes(), *ledger.failed)) not in fit.regrets:
        fit.regrets[key] = _regret(search, pool[:1])
    space, regret = fit.learner.definition.space, fit.regrets[key]
    mean, std = (f(fit, pool[:1], pool[:1] if fit.relative else None) for f in (means, stds))
    params = space.decode(pool[:1], context)[0]
    tried = _best_tried(search, ledger)
    return Best(params, float(mean[0]), float(std[0]), regret * abs(fit.unit), tried, fit.relative)


def _regret(search: Search, incumbent: Array) -> float:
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


def _wide_pool(search: Search, incumbent: Array) -> Array:
    """The incumbent, then settings everywhere: on the walls too, where maxima often lie."""
    region, rng = search.region, search.rng
    if search.listed:
        return np.vstack([incumbent, region.safe(region.spread(LISTED, rng))])
    spread = region.spread(2 * search.size, rng)
    spread = region.admit(np.where(region.space.continuous, 1.3 * spread - 0.15, spread))
    near = region.around(incumbent.repeat(search.size // 2, 0), np.vstack([incumbent, spread]), rng)
    return np.vstack([incumbent, region.safe(np.vstack([spread, near]))])


def _best_tried(search: Search, ledger: Ledger) -> Params | None:
    """Among the settings at which production ran, or failing that, all."""
    definition, context = search.fit.learner.definition, search.region.context
    done = list(ledger.done)
    ran = [o for o in done if not definition.kinds[o.feedback].feedback.invasive]
    settings = [{**point, **context} for o in ran or done for point in o.points]
    codes = definition.space.encode(settings)
    chosen = np.r_[tuple(definition.space.columns[name] for name in definition.space.chosen)]
    inside = ((codes >= 0) & (codes <= 1))[:, chosen].all(1)
    if not (allowed := inside & definition.limits.allowed(codes, context)).any():
        return None
    return settings[np.where(allowed, search.fit.mean(codes), -np.inf).argmax()]


@torch.no_grad()
def predict(fit: Fit, ledger: Ledger, seed: int, points: Sequence[Params]) -> Prediction:
    space = fit.learner.definition.space
    codes, origins = space.encode(points), None
    if fit.relative:
        origins, found = np.empty_like(codes), {}
        for i, point in enumerate(points):
            context = {name: point[name] for name in space.contexts}
            if (key := tuple(context.values())) not in found:
                found[key] = _search(fit, ledger, seed, context)[1][0]
            origins[i] = found[key]
    return Prediction(means(fit, codes, origins), stds(fit, codes, origins), fit.relative)


def means(fit: Fit, codes: Array, origins: Array | None) -> Array:
    """The posterior mean of the objective at `codes`, less that at `origins`."""
    level = fit.offset if origins is None else 0.0
    return level + fit.unit * _each(fit.model._process.mean, fit, codes, origins)


def stds(fit: Fit, codes: Array, origins: Array | None) -> Array:
    """The root mean square error of `means`, with the doubt about the hyperparameters."""

    def error(rows: Functionals) -> Tensor:
        centre = fit.model._process.mean(rows)
        each = [(process, process.project(rows)) for process in fit.doubts]
        squares = torch.stack([p.variance(view) + (view.mean - centre) ** 2 for p, view in each])
        return squares.mean(0).sqrt()

    return abs(fit.unit) * _each(error, fit, codes, origins)


def _each(
    moment: Callable[[Functionals], Tensor], fit: Fit, codes: Array, origins: Array | None
) -> Array:
    """A moment of each row, a few rows at a time. A setting's difference from itself is just 0."""
    result = np.zeros(len(codes))
    for start in range(0, len(codes), 256):
        part = slice(start, start + 256)
        rows = fit.objective(codes[part])
        rows = rows if origins is None else rows - fit.objective(origins[part])
        result[part] = moment(rows).cpu().numpy()
    return result if origins is None else result * (codes != origins).any(1)
