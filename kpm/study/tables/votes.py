"""Comparisons as people keep them: the winner by its name, and many votes in one row."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from kpm._checks import fold, short
from kpm.feedback.fields import OUTCOMES, Outcome
from kpm.feedback.schema import SIDES, ResultSchema
from kpm.space.space import Params
from kpm.study.storage.history import MAX_RECORDS
from kpm.study.tables import cells

TALLIES = {"a_wins": "a", "b_wins": "b", "ties": "tie"}
"""The columns that may stand for the winner's, and the outcome that each counts."""

COUNT = "count"
"""The column that says how many votes a row stands for."""


def is_vote(kind: ResultSchema) -> bool:
    """Whether a result only says which side won. A repeated row of readings would be a copy."""
    return len(kind.fields) == 1 and isinstance(kind.fields[0], Outcome)


def is_probability(cell: Any) -> bool:
    """Whether the cell holds a number strictly between 0 and 1."""
    return isinstance(number := cells.as_small_number(cell), float) and 0 < number < 1


def outcome(cell: Any, stated: bool) -> Any:
    """A winner's cell as it is told. Only among `stated` probabilities is it clear what 1 means."""
    if type(number := cells.as_small_number(cell)) not in (int, float):
        return cell
    if not stated:
        raise ValueError(
            f"winner must be 'a', 'b' or 'tie', not {short(cell)}: a number does not say which "
            "side won, unless the column holds probabilities of 'a'"
        )
    return float(number)


def how_many(cell: Any, decimal: str | None) -> int | None:
    """The number of votes in a cell, or None if it is blank."""
    if cells.is_missing(cell):
        return None
    votes = cells.as_number(cell, decimal)
    if type(votes) not in (int, float) or not 0 <= votes <= MAX_RECORDS or votes % 1:
        raise ValueError(
            f"votes must be a whole number from 0 to {MAX_RECORDS:,}, not {short(cell)}: "
            "rename the column if it means something else"
        )
    return int(votes)


def sides_named(cell: Any, names: Sequence[Any]) -> list[str]:
    """The sides whose name the cell spells: exactly if any, and else but for case and spacing."""
    for spell in (str, fold, cells.as_number):
        if found := [s for s, n in zip(SIDES, names, strict=False) if spell(n) == spell(cell)]:
            return found
    return []


def winners_are_names(rows: Iterable[tuple[Any, Any, Sequence[Any]]]) -> bool:
    """Whether a column names items and not sides, given each (row, winner, the sides' names).

    It matters for items called A or B. It raises if both readings fit every row, and differ.
    """
    as_sides, as_names, doubt = True, True, None
    for label, cell, names in rows:
        named = sides_named(cell, names)
        as_sides &= fold(cell) in OUTCOMES
        as_names &= bool(named) or fold(cell) == "tie"
        if named and fold(cell) not in named:
            doubt = doubt or f"row {label}: the winner {short(cell)} may be a side or an item"
    if as_sides and as_names and doubt:
        raise ValueError(f"{doubt}: give the columns a_wins and b_wins in its place")
    return not as_sides


def winner(cell: Any, points: Sequence[Params], name: str, options: Sequence[Any]) -> str:
    """The side whose parameter `name` the cell spells, or else a word that no option is."""
    names = [point[name] for point in points]
    if named := sides_named(cell, names):
        return named[0] if len(named) == 1 else "tie"  # an item against itself
    if fold(cell) not in OUTCOMES or sides_named(cell, options):
        raise ValueError(
            f"winner must be 'a', 'b' or 'tie' in every row, or else name one of {short(names)}, "
            f"not {short(cell)}"
        )
    return fold(cell)
