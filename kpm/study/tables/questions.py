"""Picks and ranks as surveys keep them, with a row for each option; and who saw what where."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from kpm._checks import fold, plain, short, voter_name
from kpm.feedback.choices import Order
from kpm.feedback.schema import SIDES
from kpm.study.tables import cells

VOTER, SHOWN = "voter", "shown"

YES, NO = {"1", "true", "yes", "y", "x"}, {"0", "false", "no", "n"}
"""How people mark the option that was chosen, and the others."""


def label(cell: Any) -> str | None:
    """A name or a number as text. Spreadsheets and pandas turn 17 into 17.0."""
    if cells.is_blank(cell := plain(cell)):
        return None
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell).strip()


def voter(cell: Any) -> str | None:
    return voter_name(label(cell))


def marks(field: Order, result: Any) -> list[int | None]:
    """Each option's cell. In a tie none is chosen, or all come first."""
    if result is None:
        return [None] * field.options
    leaders, options = field.leaders(result), range(field.options)
    if not field.ranks:
        return [int(i in leaders) for i in options]
    return [leaders.index(i) + 1 if i in leaders else None if leaders else 1 for i in options]


def chosen(cell: Any) -> int | None:
    """1 or 0, or None for a blank."""
    if cells.is_missing(cell):
        return None
    if (word := fold(label(cells.as_small_number(cell)))) in YES | NO:
        return int(word in YES)
    raise ValueError(
        f"write 1 for the option that was chosen and 0 for the rest, not {short(cell)}"
    )


def place(cell: Any, options: int) -> int | None:
    """A place among so many options, or None for a blank."""
    if cells.is_missing(cell):
        return None
    number = cells.as_small_number(cell)
    if isinstance(number, bool) or number not in range(1, options + 1):
        raise ValueError(f"a place is a whole number from 1 to {options}, not {short(cell)}")
    return int(number)


def result(field: Order, marks: Sequence[int | None]) -> Any:
    """The answer that these cells stand for, or None if all are blank."""
    if all(mark is None for mark in marks):
        return None
    if not field.ranks:
        if (count := marks.count(1)) > 1:
            raise ValueError(f"{count} options are chosen: mark one, or none for a tie")
        return marks.index(1) if count else "tie"
    order: list[int] = []
    while marks.count(len(order) + 1) == 1:
        order.append(marks.index(len(order) + 1))
    rest = {mark for i, mark in enumerate(marks) if i not in order}
    if len(rest) > 1 or (len(order) == len(marks) - 1 and rest != {None}):
        raise ValueError(
            f"the ranks are {list(marks)}: count 1, 2, 3... from the best, and leave the rest "
            "blank. Only the last place can be shared"
        )
    return order or "tie"


def shown_from_places(places: Sequence[int | None]) -> list[int] | None:
    """The options from left to right, given each one's place."""
    if all(each is None for each in places):
        return None
    if len({*places} - {None}) < len(places):
        raise ValueError(f"shown must give each option its own place, not {list(places)}")
    return [places.index(i + 1) for i in range(len(places))]


def shown_from_letters(cell: Any, points: int) -> list[int] | None:
    """The sides from left to right, as in `ba`."""
    if cells.is_missing(cell):
        return None
    if sorted(letters := fold(cell).replace(" ", "")) != list(SIDES[:points]):
        raise ValueError(
            f"shown must be the sides from left to right, as in {SIDES[:points]!r}, not "
            f"{short(cell)}: rename the column if it means something else"
        )
    return [SIDES.index(letter) for letter in letters]
