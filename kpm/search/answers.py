"""What a study has learned. Every answer is read from the one posterior of its fit."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import product
from typing import TYPE_CHECKING

import numpy as np

from kpm.feedback.records import Best, Comparison, Prediction
from kpm.search import candidates, notes
from kpm.search.goals import Goal
from kpm.search.limits import PROBABLE
from kpm.search.region import Region
from kpm.search.situation import Situation
from kpm.space.parameters import Array, Choice
from kpm.space.space import Params, Space
from kpm.surrogates.fit import Fit

if TYPE_CHECKING:
    import pandas as pd

SAMPLES = 16_384
"""Joint samples of the objective, which give a probability to better than half a percent."""

RIVALS = 512
"""So many settings of a ranking, those with the highest upper bounds, have a chance to be best."""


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
        if self.data.exact and not np.isnan(read := self.data.value_at(at)[0]):
            mean, std = read, 0.0  # the posterior differs from that by rounding alone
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
        context, names = self.situation.context, list(self.space.chosen)
        rows = list(product(*(_values(self.space, name) for name in names)))
        x = self.space.encode([dict(zip(names, row, strict=True)) | context for row in rows])
        if not len(allowed := np.flatnonzero(self.region.task.known.allowed(x, context))):
            raise ValueError("no setting meets the constraints: loosen them or the bounds")
        chance = self.region.limits.probability(x[allowed])
        allowed = allowed[chance >= min(PROBABLE, chance.max())]
        order = allowed[np.argsort(-self.sign * self.fit.expected(x[allowed]), kind="stable")]
        x = x[order]
        mean, std = self.fit.moments(x, x[:1].repeat(len(x), 0) if self.data.relative else None)
        rivals = np.argsort(-self.sign * mean - 2 * std, kind="stable")[:RIVALS]
        winners = rivals[(self.sign * self.fit.sample(x[rivals], SAMPLES // 2, self.rng)).argmax(1)]
        p_best = np.bincount(winners, minlength=len(x)) / len(winners)
        index = pd.DataFrame([rows[i] for i in order], columns=names).set_index(names).index
        return pd.DataFrame({"mean": mean, "std": std, "p_best": p_best}, index)

    def sureness(self, best: Best) -> float:
        """The recommendation's expected share of the way from an average setting to the optimum."""
        x = np.vstack([self.space.encode([best.params]), self.region.spread(256, self.rng)])
        means = self.sign * self.fit.expected(x)
        gain = float(means[0] - means[1:].mean())
        return gain / (gain + best.regret) if gain > 0 else 0.0

    def _require_results(self, question: str) -> None:
        if not self.data.fields:
            raise ValueError(f"there is no result yet: tell at least one before asking {question}")


def _values(space: Space, name: str) -> list[object]:
    parameter, axis = space.parameters[name], space.axes[name]
    if isinstance(parameter, Choice):
        return list(parameter.options)
    return list(axis.decode(axis.draw((np.arange(axis.size) + 0.5) / axis.size)))
