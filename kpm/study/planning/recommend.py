"""What a study has learned, in the user's units."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from kpm.acquisition.gaps import expected_regret
from kpm.models.gp import FunctionalGP, process_of
from kpm.study.planning.candidates import LISTED, CandidateSearch
from kpm.study.planning.region import Region
from kpm.study.planning.situation import Situation
from kpm.study.records import Best, Prediction
from kpm.study.space.parameters import Array
from kpm.study.space.space import Params
from kpm.study.surrogate.fit import Fit


def _search(fit: Fit, situation: Situation) -> tuple[CandidateSearch, Array]:
    """A thorough search, and its pool. The same results give the same one, wherever it is asked."""
    if not fit.model.readings:
        raise ValueError("there is no result yet: tell at least one before asking what is best")
    search = CandidateSearch(fit, situation, np.random.default_rng([situation.seed, 0]))
    return search, search.pool(starts=4, steps=40)


def best(fit: Fit, situation: Situation) -> Best:
    search, pool = _search(fit, situation)
    regret = _regret(search, pool[:1]) * abs(fit.unit)
    mean, std = (f(fit, pool[:1], pool[:1] if fit.relative else None) for f in (means, stds))
    params = fit.spec.definition.space.decode(pool[:1], situation.context)[0]
    tried = _best_tried(fit, situation)
    return Best(params, float(mean[0]), float(std[0]), regret, tried, fit.relative)


def sureness(fit: Fit, situation: Situation, best: Best) -> float:
    """The recommendation's expected share of the way from an average setting to the optimum."""
    region = Region.of(fit, situation)
    top = fit.mean(region.space.encode([best.params]))[0]
    gain = float(top - fit.mean(region.spread(256, np.random.default_rng(0))).mean()) * abs(
        fit.unit
    )
    return gain / (gain + best.regret) if gain > 0 else 0.0


def _regret(search: CandidateSearch, incumbent: Array) -> float:
    """E[max r − r(incumbent)]. Each posterior looks for the maximum in a wide pool of its own."""
    fit, regrets = search.fit, []
    for process in map(process_of, fit.doubts):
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


def _best_tried(fit: Fit, situation: Situation) -> Params | None:
    """Among the settings at which production ran, or failing that, all."""
    definition, context, done = fit.spec.definition, situation.context, situation.done
    ran = [o for o in done if not definition.kinds[o.feedback].feedback.invasive]
    settings = [{**point, **context} for o in ran or done for point in o.points]
    unit_x = definition.space.encode(settings)
    chosen = np.r_[tuple(definition.space.columns[name] for name in definition.space.chosen)]
    inside = ((unit_x >= 0) & (unit_x <= 1))[:, chosen].all(1)
    if not (allowed := inside & definition.limits.allowed(unit_x, context)).any():
        return None
    return settings[np.where(allowed, fit.mean(unit_x), -np.inf).argmax()]


def predict(fit: Fit, situation: Situation, points: Sequence[Params]) -> Prediction:
    space = fit.spec.definition.space
    unit_x, origins = space.encode(points), None
    if fit.relative:
        origins, found = np.empty_like(unit_x), {}
        for i, point in enumerate(points):
            context = {name: point[name] for name in space.contexts}
            if (key := tuple(context.values())) not in found:
                found[key] = _search(fit, situation._replace(context=context))[1][0]
            origins[i] = found[key]
    return Prediction(means(fit, unit_x, origins), stds(fit, unit_x, origins), fit.relative)


def means(fit: Fit, unit_x: Array, origins: Array | None) -> Array:
    """The posterior mean of the objective at `unit_x`, less that at `origins`."""

    def mean(x: Array) -> Array:
        return np.concatenate([np.zeros(0), *(fit.mean(x[part]) for part in _parts(len(x)))])

    if origins is None:
        return fit.offset + fit.unit * mean(unit_x)
    return fit.unit * (mean(unit_x) - mean(origins)) * (unit_x != origins).any(1)


def stds(fit: Fit, unit_x: Array, origins: Array | None) -> Array:
    """The root mean square error of `means`, with the doubt about the hyperparameters."""
    x = unit_x[:, None] if origins is None else np.stack([unit_x, origins], 1)
    signs, result = fit.spec.tensor([1.0, -1.0][: x.shape[1]]).double(), np.zeros(len(x))

    def moments(model: FunctionalGP, part: slice) -> tuple[Tensor, Tensor]:
        joint = model.posterior(fit.spec.tensor(x[part])).distribution  # type: ignore[attr-defined]
        return joint.mean @ signs, (signs @ joint.covariance_matrix @ signs).clamp_min(0)

    for part in _parts(len(x)):
        centre = moments(fit.model, part)[0]
        each = (moments(model, part) for model in fit.doubts)
        squares = torch.stack([variance + (mean - centre) ** 2 for mean, variance in each])
        result[part] = squares.mean(0).sqrt().cpu().numpy()
    return abs(fit.unit) * (result if origins is None else result * (unit_x != origins).any(1))


def _parts(count: int) -> list[slice]:
    """A few rows at a time, which bounds the memory."""
    return [slice(start, start + 256) for start in range(0, count, 256)]
