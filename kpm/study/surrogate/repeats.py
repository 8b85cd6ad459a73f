"""Results of one field, with repeats merged."""

from __future__ import annotations

import numpy as np

from kpm.study.space.parameters import Array


class RepeatStats:
    """For each distinct query, its points and its rows' count, mean and sum of squared deviations.

    With `by_reading`, different answers to one query are kept apart, as a probit likelihood needs.
    Groups stay in the order in which they first appeared.
    """

    def __init__(self, by_reading: bool) -> None:
        self._by_reading = by_reading
        self._groups: dict[bytes, int] = {}
        self._points, self._moments = np.empty(0), np.empty(0)

    def __len__(self) -> int:
        return len(self._groups)

    def add(self, points: Array, readings: Array) -> None:
        """`points x d` unit points, and m readings with NaN for the missing."""
        key = (points + 0.0).tobytes() + readings.tobytes() * self._by_reading
        group = self._groups.setdefault(key, len(self._groups))
        if group == len(self._points):
            self._points = _grown(self._points, points.shape)
            self._moments = _grown(self._moments, (3, len(readings)))
        self._points[group] = points
        (count, mean, scatter), read = self._moments[group], ~np.isnan(readings)
        count += read
        surprise = np.where(read, readings - mean, 0)
        mean += surprise / np.maximum(count, 1)
        scatter += surprise**2 * (1 - 1 / np.maximum(count, 1))

    @property
    def points(self) -> Array:
        return self._points[: len(self)]

    @property
    def moments(self) -> Array:
        """`3 x groups x m`: count, mean and scatter."""
        return self._moments[: len(self)].swapaxes(0, 1)


def _grown(array: Array, shape: tuple[int, ...]) -> Array:
    return np.concatenate([array.reshape(-1, *shape), np.zeros((len(array) + 8, *shape))])
