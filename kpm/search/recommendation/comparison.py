"""Settings against each other, from their joint posterior."""

from __future__ import annotations

from itertools import product

import numpy as np
import pandas as pd
from scipy.special import ndtr

from kpm.feedback.records import Comparison
from kpm.models.linalg import TINY, root
from kpm.search.recommendation import prediction
from kpm.search.region import PROBABLE
from kpm.search.situation import Situation
from kpm.space.parameters import Array, Choice
from kpm.space.space import Params, Space
from kpm.surrogates.fit import Fit

RIVALS = 512
"""So many settings, the most promising, are sampled jointly. The rest get no chance to be best."""

OPTIMISM = 2.0
"""A setting's promise is its mean plus this many standard deviations."""

SAMPLES = 8192
"""Joint samples of the objective, which give a probability to about half a percent."""


def compare(fit: Fit, a: Params, b: Params) -> Comparison:
    _require_results(fit)
    first, second = (fit.spec.definition.space.encode([each]) for each in (a, b))
    mean, std = (float(f(fit, first, second)[0]) for f in (prediction.means, prediction.stds))
    if not std:
        return Comparison(mean, std, float(np.heaviside(fit.spec.sign * mean, 0.5)))
    blended = fit.answer is not fit.broad
    leads = [fit.spec.sign * mean / std] if blended else _leads(fit, np.vstack([first, second]))
    return Comparison(mean, std, float(np.nanmean(ndtr(leads))))


def _leads(fit: Fit, pair: Array) -> list[float]:
    """The first's lead in standard deviations, under each sample of the hyperparameters.

    Doubt about the size of the objective widens `std`, but is no doubt about which is the better.
    """
    member, leads = fit.broad, []
    difference = member.objective(pair[:1]) - member.objective(pair[1:])
    for sample in fit.samples(member):
        row = sample.process.project(difference)
        std = sample.process.variance(row).clamp_min(TINY).sqrt()
        leads.append(float(row.mean / std) / prediction.inflation(member))
    return leads


def ranking(fit: Fit, situation: Situation) -> pd.DataFrame:
    """Every allowed setting of a finite space, best first."""
    _require_results(fit)
    definition, context = fit.spec.definition, situation.context
    space, names = definition.space, list(definition.space.chosen)
    rows = list(product(*(_values(space, name) for name in names)))
    unit_x = space.encode([dict(zip(names, row, strict=True)) | context for row in rows])
    (allowed,) = definition.limits.allowed(unit_x, context).nonzero()
    if not len(allowed):
        raise ValueError("no setting meets the constraints: loosen them or the bounds")
    if fit.limits is not None:  # as for the recommendation: probably within, or else the likeliest
        chance = fit.limits.probability(unit_x[allowed])
        allowed = allowed[chance >= min(PROBABLE, chance.max())]
    leads = fit.spec.sign * prediction.means(fit, unit_x[allowed], None)
    order = allowed[np.argsort(-leads, kind="stable")]
    unit_x = unit_x[order]
    origins = unit_x[:1].repeat(len(order), 0) if fit.relative else None
    mean, std = (f(fit, unit_x, origins) for f in (prediction.means, prediction.stds))
    rivals = np.argsort(-fit.spec.sign * mean - OPTIMISM * std, kind="stable")[:RIVALS]
    p_best = np.zeros(len(order))
    p_best[rivals] = _chances(fit, unit_x[rivals], np.random.default_rng([situation.seed, 0]))
    index = pd.DataFrame([rows[i] for i in order], columns=names).set_index(names).index
    return pd.DataFrame({"mean": mean, "std": std, "p_best": p_best}, index)


def _values(space: Space, name: str) -> list[object]:
    parameter, axis = space.parameters[name], space.axes[name]
    if isinstance(parameter, Choice):
        return list(parameter.options)
    return list(axis.decode(axis.draw((np.arange(axis.size) + 0.5) / axis.size)))


def _chances(fit: Fit, unit_x: Array, rng: np.random.Generator) -> Array:
    """The probability that each is the best, with the doubt about the hyperparameters."""
    member, wins = fit.broad, np.zeros(len(unit_x))
    samples = fit.samples(member)
    for sample in samples:
        rows = sample.process.project(member.objective(unit_x))
        factor = root(sample.process.covariance(rows, rows)).cpu().numpy()
        noise = rng.standard_normal((SAMPLES // len(samples), len(unit_x))) @ factor.T
        draws = rows.mean.cpu().numpy() + prediction.inflation(member) * noise
        wins += np.bincount(draws.argmax(1), minlength=len(wins))
    return wins / wins.sum()


def _require_results(fit: Fit) -> None:
    if not fit.data.fields:
        raise ValueError("there is no result yet: tell at least one before asking what is better")
