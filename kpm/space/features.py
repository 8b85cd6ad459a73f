"""Cells in a table of items that would turn a feature into something that nobody meant."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from kpm._checks import fold, short

if TYPE_CHECKING:
    import pandas as pd

_NUMBER = r"[+-]?(?:\d[\d.,' ]*|[.,]\d+)(?:e[+-]?\d+)?"
_AMOUNT = re.compile(rf"([$€£¥₹]?) ?({_NUMBER}) ?([$€£¥₹%]?)")
_ERROR = re.compile(r"#(div/0!|n/a|name\?|null!|num!|ref!|value!|spill!|calc!)|err:\d+")


def amount(cell: Any) -> tuple[str, str] | None:
    """The digits and the unit of a cell such as `$12` or `5 %`. A plain number has no unit."""
    match = _AMOUNT.fullmatch(fold(cell))
    return match and (match[2].strip(), match[1] + match[3])


def odd_cell(column: Sequence[Any]) -> int | None:
    """Where a spreadsheet's error is, or the first cell that spoils a column of mostly numbers."""
    amounts = [amount(cell) for cell in column]
    odd = [i for i, cell in enumerate(column) if _ERROR.fullmatch(fold(cell))]
    if 2 * sum(map(bool, amounts)) >= len(column):
        units = [each and each[1] for each in amounts]
        usual = "" if "" in units else next((unit for unit in units if unit), "")
        odd += [i for i, unit in enumerate(units) if unit != usual]
    return min(odd, default=None)


def one_spelling(column: Sequence[Any]) -> list[Any]:
    """Each cell as the first that differs from it only in letter case and spacing."""
    first: dict[str, Any] = {}
    return [first.setdefault(fold(cell), cell) for cell in column]


def doubts(table: pd.DataFrame) -> Iterator[str]:
    """For each text column that seems to be meant otherwise, the cell that shows it, and the cure.

    A column of the dtype "category" is meant as it is.
    """
    for name, series in table.select_dtypes(exclude=["number", "bool", "category"]).items():
        column = series.tolist()
        same, amounts = one_spelling(column), list(map(amount, column))
        if (at := odd_cell(column)) is not None or all(each and each[1] for each in amounts):
            fault = "which is no number, so the whole column is read as categories"
        elif same != column:
            at = next(i for i, cell in enumerate(column) if cell != same[i])
            fault = f"which is read as another category than {short(same[at])}"
        else:
            continue
        yield (
            f"item {short(table.index.tolist()[at or 0])} has {short(column[at or 0])} in column "
            f'{name!r}, {fault}: correct it, or if that is meant, use .astype("category")'
        )
