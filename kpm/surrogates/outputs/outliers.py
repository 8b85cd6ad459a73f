"""Which readings of the outputs, or of a meter beside them, all the others contradict."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from kpm.space.parameters import Array
from kpm.surrogates import diagnostics
from kpm.surrogates.dataset import Dataset

BENT, SURE = 0.5, 6.0
"""A model that holds an outlier has bent toward it, so this share of an outlier's misfit makes a
suspect. Fitted without its most surprising result a model is too sure, so that must then have this
many times an outlier's misfit."""


class Errors(NamedTuple):
    """How a model misses each of N rows of m functions, given the other rows that it holds.

    Attributes:
        results: `N`, the position of each row's result among the study's.
        sloped: `N`, whether a row is a slope.
        told: `m x N` readings, which are NaN where they are missing.
        error: `m x N`, in the units of those.
        misfit: `m x N`, the squares of the standardised errors.
        whole: `m`, the misfit of all the rows that it holds.
    """

    results: np.ndarray
    sloped: np.ndarray
    told: Array
    error: Array
    misfit: Array
    whole: Array

    @classmethod
    def of(
        cls, results: np.ndarray, told: Array, mean: Array, covariance: Array, left: list[int]
    ) -> Errors:
        """Those of N values with this prior, when the results that are `left` are not held."""
        held, away = ~np.isin(results, left), told - mean
        precision = np.linalg.inv(covariance[held][:, held])
        weights, cross = precision @ away[held], covariance[:, held]
        error = away - cross @ weights
        variance = covariance.diagonal() - (cross @ precision * cross).sum(1)
        error[held], variance[held] = weights / precision.diagonal(), 1 / precision.diagonal()
        parts = told, error, error**2 / variance.clip(1e-300), weights @ away[held]
        return cls(results, np.zeros(len(told), bool), *(np.array([each]) for each in parts))

    def disagreeing(self, left: list[int], held: bool) -> Iterator[int]:
        """Among the results that are `left` out, the outliers. Or among those that are `held`,
        the suspects. The worst come first, and one may come again."""
        seen = np.isfinite(self.told)
        inside = seen & ~np.isin(self.results, left)
        misfit = np.where(inside if held else seen & ~inside, self.misfit, 0)
        typical = (self.whole[:, None] - held * misfit) / (inside.sum(1)[:, None] - held).clip(1)
        ratios = misfit / (BENT * typical.clip(1e-100) if held else SURE * typical.clip(1))
        wild = ratios > diagnostics.OUTLIER
        for output, row in np.argwhere(wild)[np.argsort(-ratios[wild])]:
            alike = (self.sloped == self.sloped[row]) & (self.results != self.results[row])
            if not len(others := self.told[output, inside[output] & alike]):
                continue
            steep = abs(self.told[output, row]) > diagnostics.STEEP * np.abs(others).max()
            large = abs(self.error[output, row]) > diagnostics.LARGE * others.std() > 0
            if large and (steep or not self.sloped[row]):
                yield int(self.results[row])


def outvoted(data: Dataset, old: list[int], errors: Callable[[list[int]], Errors]) -> list[int]:
    """The outliers, given the `old` ones and the `errors` of a model fitted without any results.

    An old one stays until it agrees with the rest, or it has had a second opinion.
    """
    found = errors(old)
    wrong = {result for result in found.disagreeing(old, False) if not _is_retried(data, result)}
    judged = {*found.results.tolist()}
    left = [result for result in old if result in wrong or result not in judged]
    while len(judged & {*left}) < diagnostics.most_outliers(len(judged)):
        suspect = next(errors(left).disagreeing(left, True), None)
        if suspect is None or (
            (data.exact or data.exact_here) and diagnostics.may_be_a_discovery(data, suspect)
        ):
            break
        if suspect not in errors(more := sorted([*left, suspect])).disagreeing(more, False):
            break
        left = more
    return left


def _is_retried(data: Dataset, result: int) -> bool:
    """Whether all results at about its setting came after it, and one of them lately."""
    own = data.points[data.owners == result][0]
    near = data.owners[np.abs(data.points - own).max(1) < diagnostics.NEAR]
    return near.min() == result < near.max() >= data.told - diagnostics.LATEST
