"""What a game may be made of. Every error names the action at fault."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from itertools import islice
from typing import Any

import numpy as np

from kpm.acquisition.mixture import Array

MAX_ACTIONS = 5_000
"""A round may compare every pair of actions, which at this limit takes 200 MB."""

MAX_DIMENSION = 2_000
"""The posterior is a d × d matrix, which every reading rewrites: 32 MB at this limit."""

MAX_ENTRIES = 20_000_000
"""Numbers in all the operators, or in their covariances: 160 MB for each copy."""

MAX_MAGNITUDE = 1e50
"""So that the square of a number over the least noise is still far from overflow."""

SUM_TOLERANCE = 1e-6
"""How far probabilities may sum from 1: as far as those in single precision do."""


def listed(items: Any, what: str, count: int | None = None) -> list[Any]:
    """One item for each action. An iterator is read no further than the limit."""
    if isinstance(items, str | Mapping) or not np.iterable(items):
        raise ValueError(f"{what} must be a list with one entry for each action, not {items!r:.40}")
    items = list(islice(items, MAX_ACTIONS + 1))
    if len(items) > MAX_ACTIONS:
        raise ValueError(f"action {MAX_ACTIONS} exceeds the limit of {MAX_ACTIONS:,} actions")
    if count is not None and len(items) != count:
        fault = "has none" if len(items) < count else "does not exist"
        raise ValueError(
            f"{what} must have one entry for each of the {count} actions, not {len(items)}: "
            f"action {min(count, len(items))} {fault}"
        )
    if not items:
        raise ValueError(f"there are no {what}: a game needs action 0 at least")
    return items


def numbers(data: Any, what: str) -> Array:
    """A finite array of the caller's own."""
    try:
        array = np.asarray(data).astype(float, casting="same_kind")
    except (TypeError, ValueError):
        raise ValueError(
            f"{what} must be real numbers, in rows of equal length, not {data!r:.60}"
        ) from None
    if np.count_nonzero(np.abs(array) <= MAX_MAGNITUDE) < array.size:
        worst = array.flat[np.abs(array).argmax()]
        raise ValueError(f"{what} holds {worst}: use finite numbers within ±{MAX_MAGNITUDE}")
    return array


def vectors(rows: Any, what: str) -> Array:
    """`k x d`: one vector for each action."""
    table = []
    for action, row in enumerate(listed(np.asarray(rows) if _is_table(rows) else rows, what)):
        table.append(row := numbers(row, f"action {action}'s row of {what}"))
        if row.ndim != 1 or not 0 < len(row) <= MAX_DIMENSION:
            raise ValueError(
                f"action {action}'s row of {what} must be a list of 1 to {MAX_DIMENSION:,} "
                f"numbers, not of shape {row.shape}"
            )
        if len(row) != len(table[0]):
            raise ValueError(
                f"action {action}'s row of {what} has length {len(row)}, and action 0's has "
                f"{len(table[0])}: give them all the same length"
            )
    return np.array(table)


def matrices(operators: Iterable[Any], dimension: int) -> list[Array]:
    """An `m x d` operator for each action. One vector is one row; `[]` or None, no row."""
    result, entries = [], 0
    for action, given in enumerate(operators):
        operator = numbers([] if given is None else given, f"action {action}'s operator")
        operator = np.atleast_2d(operator) if operator.size else np.zeros((0, dimension))
        if operator.shape[1:] != (dimension,):
            raise ValueError(
                f"action {action}'s operator must have rows of length {dimension}, like the "
                f"rewards, not shape {operator.shape}"
            )
        entries += len(operator) * max(operator.shape)
        if entries > MAX_ENTRIES:
            raise ValueError(
                f"action {action}'s operator makes the game exceed the limit: with m readings in "
                f"d dimensions, m · max(m, d) may sum to {MAX_ENTRIES:,} over the actions"
            )
        result.append(operator)
    return result


def deviations(noise: Any, heights: list[int]) -> list[Array]:
    """A standard deviation for each reading, from one for all, for each action or each reading."""
    each = listed(noise, "noise", len(heights)) if np.iterable(noise) else [noise] * len(heights)
    result = []
    for action, (given, height) in enumerate(zip(each, heights, strict=True)):
        std = numbers(given, f"action {action}'s noise")
        if std.shape not in ((), (height,)) or (height and std.min() < 1 / MAX_MAGNITUDE):
            raise ValueError(
                f"action {action}'s noise must be a positive standard deviation, or one for each "
                f"of its {height} readings, not {given!r:.60}"
            )
        result.append(np.broadcast_to(std, height))
    return result


def index(given: Any, count: int, what: str) -> int:
    """One of `count` positions."""
    if not isinstance(given, (int, np.integer)) or not 0 <= given < count:
        raise ValueError(f"{what} must be a whole number from 0 to {count - 1}, not {given!r}")
    return int(given)


def positive(given: Any, what: str) -> int:
    """A count of at least 1."""
    if not isinstance(given, (int, np.integer)) or given < 1:
        raise ValueError(f"{what} must be a whole number of at least 1, not {given!r}")
    return int(given)


def distribution(given: Any, count: int, what: str) -> Array:
    """`count` probabilities."""
    p = numbers(given, what)
    if p.shape != (count,) or p.min() < 0 or abs(p.sum() - 1) > SUM_TOLERANCE:
        raise ValueError(f"{what} must be {count} probabilities that sum to 1, not {given!r:.60}")
    return p / p.sum()


def _is_table(rows: Any) -> bool:
    """Iterating over a DataFrame would give its column names."""
    return hasattr(rows, "__array__")
