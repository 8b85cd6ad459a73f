"""Results of one field, with repeats merged."""

from __future__ import annotations

import numpy as np

from kpm.study.space.parameters import Array

UNMERGED = 256
"""Until there are this many rows of numbers, repeats stay apart, so that a wild one can be told."""


class RepeatStats:
    """For each distinct query, its points and its rows' count, mean and sum of squared deviations.

    With `by_reading`, different answers to one query are kept apart, as a probit likelihood needs.
    Groups stay in the order in which they first appeared.

    Attributes:
        results: For each group, the position of its latest result among all of the study's.
        repeated: For each row, how often it has been read again.
        squares: And half the sum of the squared differences that this showed.
    """

    def __init__(self, by_reading: bool) -> None:
        self._by_reading = by_reading
        self._groups: dict[bytes, int] = {}
        self._points, self._moments = np.empty(0), np.empty(0)
        self.results: list[int] = []
        self._ballots: list[tuple[float, ...]] = []
        self.repeated: Array | float = 0.0
        self.squares: Array | float = 0.0

    def __len__(self) -> int:
        return len(self.results)

    def add(
        self,
        result: int,
        points: Array,
        readings: Array,
        noise: Array | None,
        ballot: tuple[float, ...],
    ) -> None:
        """`points x d` unit points, and m readings with NaN for the missing, and their `noise`.

        Only results with the same `ballot` are repeats.
        """
        key = (points + 0.0).tobytes() + readings.tobytes() * self._by_reading
        key += b"" if noise is None else noise.tobytes()
        key += repr(ballot).encode()
        group, read = self._groups.get(key), ~np.isnan(readings)
        if group is not None and not self._by_reading:
            count, mean = self._moments[group, :2]
            both = read & (count > 0)
            self.repeated = self.repeated + both
            self.squares = self.squares + np.where(both, readings - mean, 0) ** 2 / 2
        if group is None or (not self._by_reading and len(self) * len(readings) < UNMERGED):
            group = self._groups[key] = len(self)
            self.results.append(result)
            self._ballots.append(ballot)
        if group == len(self._points):
            self._points = _grown(self._points, points.shape)
            self._moments = _grown(self._moments, (4, len(readings)))
        self._points[group], self.results[group] = points, result
        count, mean, scatter, told = self._moments[group]
        told[:] = np.nan if noise is None else noise
        count += read
        surprise = np.where(read, readings - mean, 0)
        mean += surprise / np.maximum(count, 1)
        scatter += surprise**2 * (1 - 1 / np.maximum(count, 1))

    def ballots_of(self, results: np.ndarray) -> Array:
        """Those of the groups that have these latest results."""
        order = np.argsort(self.results)
        return np.array(self._ballots)[order[np.searchsorted(self.results, results, sorter=order)]]

    @property
    def points(self) -> Array:
        return self._points[: len(self)]

    @property
    def moments(self) -> Array:
        """`4 x groups x m`: count, mean, scatter, and the told noise or NaN."""
        return self._moments[: len(self)].swapaxes(0, 1)


def _grown(array: Array, shape: tuple[int, ...]) -> Array:
    return np.concatenate([array.reshape(-1, *shape), np.zeros((len(array) + 8, *shape))])
