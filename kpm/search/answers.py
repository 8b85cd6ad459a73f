"""What a study has learned. Every answer is read from the one posterior of its fit."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import ndtri

from kpm.feedback.records import Best, Comparison, Prediction
from kpm.search import candidates, notes
from kpm.search.goals import Goal
from kpm.search.limits import PROBABLE
from kpm.search.region import Region
from kpm.search.situation import Situation
from kpm.space.parameters import Array
from kpm.space.space import Params
from kpm.surrogates.fit import Fit

if TYPE_CHECKING:
    import pandas as pd

SAMPLES = 16_384
"""Joint samples of the objective, which give a probability to better than half a percent."""

RIVALS = 512
"""So many settings of a ranking, those with the highest upper bounds, have a chance to be best."""

TAIL = 0.05
"""The probability that a rank lies above its interval, and likewise below."""

RANKS, QUANTILES = 2**20, 50
"""At most so many ranks are sampled jointly. A setting that is no rival has so many of its own."""

FLOOR = 1e-3
"""A model misses an exact reading by at most this share of the objective's spread."""


class Answers:
    """The answers of a `fit` in a `situation`. The same results give the same ones anywhere."""

    def __init__(self, goal: Goal, fit: Fit, situation: Situation) -> None:
        self.goal, self.fit, self.situation, self.data = goal, fit, situation, fit.data
        self.space, self.sign = fit.data.setup.space, fit.data.setup.sign
        self.region = Region.of(fit, situation, goal.local, answering=True)
        self.rng = np.random.default_rng([situation.seed, 0])

    def best(self) -> Best:
        point, tried = self._recommended()
        at, relative = point[None], self.data.relative
        params = self.space.decode(at, self.situation.context)[0]
        if tried and (self.space.encode([tried]) == point).all() and self.space.contains(tried):
            params = dict(tried)
        (mean,), (std,) = ([0.0], [0.0]) if relative else self.fit.moments(at)
        read = self.data.value_at(at)[0]
        if self.data.exact and abs(read - mean) <= FLOOR * self.data.spread:
            mean, std = read, 0.0  # the posterior differs from that by its floor of noise alone
        regret = self.goal.regret(self.fit, point, self.region, self.rng)
        note = notes.note(self.fit, self.region, self.goal, point)
        return Best(params, float(mean), float(std), regret, tried, relative, note)

    def _recommended(self) -> tuple[Array, Params | None]:
        self._require_results("what is best")
        tried = self._best_tried()
        x = self.space.encode([] if tried is None else [tried])
        return self.goal.recommend(self.fit, self.region, x, self.rng), tried

    def _best_tried(self) -> Params | None:
        """Among the settings at which production ran, or failing that, all.

        It is probably within the limits or, if none is, was read to be.
        """
        data, context, task = self.data, self.situation.context, self.region.task
        settings = [point | context for record in data.results for point in record.points]
        x = self.space.encode(settings) if context else data.points
        ran = np.array([not task.kinds[each.feedback].feedback.invasive for each in data.results])
        model = next(self.fit.members(context))
        allowed = task.known.holds(x, context) & (ran | ~ran.any())[data.owners]
        allowed &= ~data.mask(model.outliers)[data.owners]
        if limits := candidates.limits_of(model):
            probable = allowed & (limits.probability(x) >= PROBABLE)
            allowed = probable if probable.any() else allowed & limits.read_within(x)
        if not len(rows := np.flatnonzero(allowed)):
            return None
        return settings[rows[self.goal.best_of(self.fit, self.region, x[rows], self.rng)]]

    def predict(self, points: Sequence[Params]) -> Prediction:
        """Without a level, each is measured from the recommendation in its own context."""
        x, origins, found = self.space.encode(points), [], {}
        for point in points if self.data.relative else ():
            context = {name: point[name] for name in self.space.contexts}
            if (key := tuple(context.values())) not in found:
                there = Answers(self.goal, self.fit, self.situation._replace(context=context))
                found[key] = there._recommended()[0]
            origins.append(found[key])
        mean, std = self.fit.moments(x, np.array(origins) if origins else None)
        return Prediction(mean, std, self.data.relative)

    def compare(self, a: Params, b: Params) -> Comparison:
        self._require_results("what is better")
        x = self.space.encode([a, b])
        (mean,), (std,) = self.fit.moments(x[:1], x[1:])
        if not std:
            return Comparison(float(mean), 0.0, float(np.heaviside(self.sign * mean, 0.5)))
        values = self.sign * self.fit.sample(x, SAMPLES, self.rng)
        return Comparison(float(mean), float(std), float(np.mean(values[:, 0] > values[:, 1])))

    def ranking(self) -> pd.DataFrame:
        """Every allowed setting of a finite space, best first."""
        import pandas as pd

        self._require_results("what is better")
        x = ranked(self.fit, self.region)
        mean, std = self.fit.moments(x, x[:1].repeat(len(x), 0) if self.data.relative else None)
        order = np.argsort(-self.sign * mean, kind="stable")  # rounding may have broken a tie
        x, mean, std = x[order], mean[order], std[order]
        rivals = np.argsort(-self.sign * mean - 2 * std, kind="stable")[:RIVALS]
        values = self.sign * self.fit.sample(x[rivals], SAMPLES // 2, self.rng)
        p_best = np.bincount(rivals[values.argmax(1)], minlength=len(x)) / len(values)
        tables = [
            pd.DataFrame(self._rank_columns(ranks), at)
            for at, ranks in _ranks(self.sign * mean, std, rivals, values)
        ]
        table = pd.DataFrame({"mean": mean, "std": std, "p_best": p_best}).join(pd.concat(tables))
        names = list(self.space.chosen)
        settings = pd.DataFrame(self.space.decode(x, self.situation.context), columns=names)
        return table.set_axis(settings.set_index(names).index)

    def _rank_columns(self, ranks: np.ndarray) -> dict[str, Array]:
        low, high = np.quantile(ranks, [TAIL, 1 - TAIL], 0, method="inverted_cdf")
        return {"rank_low": low, "rank_high": high, **self.goal.columns(ranks)}

    def sureness(self, best: Best) -> float:
        """The recommendation's expected share of the way from an average setting to the optimum."""
        x = np.vstack([self.space.encode([best.params]), self.region.spread(256, self.rng)])
        means = self.sign * self.fit.expected(x)
        gain = float(means[0] - means[1:].mean())
        return gain / (gain + best.regret) if gain > 0 else 0.0

    def _require_results(self, question: str) -> None:
        if not self.data.informative:
            raise ValueError(f"there is no result yet: tell at least one before asking {question}")


def ranked(fit: Fit, region: Region) -> Array:
    """The points of a finite space that are allowed and probably within the limits, best first."""
    space, context = region.space, region.context
    x = space.snap(space.listing(), context)
    if not len(x := x[region.task.known.allowed(x, context)]):
        raise ValueError("no setting meets the constraints: loosen them or the bounds")
    chance = region.limits.probability(x)
    x = x[chance >= min(PROBABLE, chance.max())]
    return x[np.argsort(-fit.data.setup.sign * fit.expected(x), kind="stable")]


def _ranks(
    mean: Array, std: Array, rivals: np.ndarray, values: Array
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Some settings' positions and `n x k` samples of their ranks, until all have been given.

    The `rivals` have joint samples, `values`. Each of the rest is set against the others' means.
    """
    rest, values = np.setdiff1d(np.arange(len(mean)), rivals), values[: RANKS // len(rivals)]
    ranks = 1 + np.argsort(np.argsort(-values))
    if len(rest):
        values = values - values.mean(1, keepdims=True) + mean[rivals].mean()
        ranks += np.searchsorted(np.sort(-mean[rest]), -values)
        alone = mean[rest] + std[rest] * ndtri(np.arange(0.5, QUANTILES) / QUANTILES)[:, None]
        yield rest, 1 + np.searchsorted(np.sort(-mean), -alone) - (mean[rest] > alone)
    yield rivals, ranks
