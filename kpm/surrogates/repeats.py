"""Results of one field, with repeats merged."""

from __future__ import annotations

import numpy as np

from kpm.space.parameters import Array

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
        self._groups: dict[tuple[bytes, tuple[float, ...]], int] = {}
        self._points, self._moments = np.empty(0), np.empty(0)
        self.results: list[int] = []
        self._ballots: list[tuple[float, ...]] = []
        self.repeated: Array | float = 0.0
        self.squares: Array | float = 0.0

    def __len__(self) -> int:
        return len(self.results)

    def extend(
        self,
        results: list[int],
        points: Array,
        readings: Array,
        noise: Array,
        ballots: list[tuple[float, ...]],
    ) -> None:
        """`n x points x d` unit points, and `n x m` readings and noise, with NaN for the missing.

        Only results with the same noise and ballot are repeats.
        """
        flat = points.reshape(len(results), -1) + 0.0
        keys = np.hstack([flat, noise, *[readings] * self._by_reading])
        start, width = len(self), readings.shape[1]
        firsts, repeats = list[int](), list[tuple[int, int, int]]()
        for i, key in enumerate(zip(map(np.ndarray.tobytes, keys), ballots, strict=True)):
            group = earlier = self._groups.get(key)
            if group is None or (not self._by_reading and len(self) * width < UNMERGED):
                group = self._groups[key] = len(self)
                self.results.append(results[i])
                self._ballots.append(ballots[i])
                firsts.append(i)
            if earlier is not None:
                self.results[group] = results[i]
                repeats.append((i, earlier, group))
        self._points = _grown(self._points, len(self), points.shape[1:])
        self._moments = _grown(self._moments, len(self), (4, width))
        read, new = ~np.isnan(readings), slice(start, len(self))
        alone = np.stack([read, np.where(read, readings, 0), 0 * read, noise], 1)
        self._points[new], self._moments[new] = points[firsts], alone[firsts]
        for i, earlier, group in repeats:
            count, mean, scatter, _ = self._moments[earlier]
            surprise = np.where(read[i], readings[i] - mean, 0)
            if not self._by_reading:
                both = read[i] & (count > 0)
                self.repeated = self.repeated + both
                self.squares = self.squares + np.where(both, surprise, 0) ** 2 / 2
            if group == earlier:
                count += read[i]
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


def _grown(array: Array, length: int, shape: tuple[int, ...]) -> Array:
    """With room for `length` entries. It at least doubles, so that it is seldom copied."""
    if length <= len(array):
        return array
    return np.concatenate([array.reshape(-1, *shape), np.zeros((max(len(array), length), *shape))])
