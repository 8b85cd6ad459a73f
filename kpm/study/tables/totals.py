"""Rows that sum up other rows, and would otherwise be taken for measurements."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Collection, Iterable
from decimal import Decimal
from functools import cache, partial
from typing import Any

import numpy as np

from kpm._checks import LARGEST, fold
from kpm.space.parameters import Array
from kpm.study.tables import cells
from kpm.study.tables.sheets import Sheet

Statistic = Callable[[Array], Any]
USUAL: list[Statistic] = [np.sum, np.mean]

WORDS: dict[str, list[Statistic]] = {
    r"(sub-?)?tota(l|ls|le|al|ux)|sum(s|me|ma|a)?|som(me|ma|a)?|gesamt\w*|итого|всего|合計|[合总]计"
    r"|averages?|avg|means?|mittel(wert)?|durchschnitt|moyenne|m[eé]dia|promedio"
    r"|среднее|平均值?": USUAL,
    r"m[eé]dian[ae]?": [np.median],
    r"min(imum)?": [np.min],
    r"max(imum)?": [np.max],
    r"sd|std|std? ?dev|standard deviation": [np.std, partial(np.std, ddof=1)],
    r"count": [len],
}
"""What such rows are called, and what their numbers then are."""

FOOT = 3
"""How many rows at the end of a table are suspected from their numbers alone."""

DIGITS = 3
"""The significant digits in which those numbers must agree, as fewer often do by chance."""

_WORDS = {re.compile(rf"(\w+ )?({words})\b.*"): each for words, each in WORDS.items()}


def find(sheet: Sheet, decimal: str, worded: Collection[int], spare: Iterable[int]) -> list[int]:
    """The indices of the rows that are clearly totals. A row that may be one is refused.

    The columns `worded` hold words of the study's own, such as options and voters. A label
    is a row's first cell, or else a word among the numbers of a `spare` column.
    """
    table, found = _Table(sheet, decimal), list[int]()
    spare = list(filter(table.is_numeric, spare))
    for i, (name, row) in enumerate(sheet.rows):
        first = next(j for j, cell in enumerate(row) if not cells.is_blank(cell))
        words = (j for j in (first, *spare) if j not in worded and table.is_word(row[j]))
        if table.is_word(name):  # a DataFrame has its labels in the index
            label, stray = name, table.numbered
        elif (j := next(words, None)) is not None:
            label, stray = row[j], table.is_numeric(j)
        else:
            continue
        named = _named(label)
        if (stray and named is USUAL) or (named and table.sums_up(i, found, named)):
            found.append(i)
        elif (stray and (named or table.sums_up(i, found, USUAL))) or (
            named is USUAL and i == len(sheet.rows) - 1
        ):
            raise _doubt(name, f"give it another label than {label!r}")
    rest = [i for i in range(len(sheet.rows))[-FOOT:] if i not in found]
    for at, i in enumerate(rest):
        name, row = sheet.rows[i]
        plain = all(cells.is_blank(row[j]) for j in worded)
        if plain and all(table.is_foot(each, [*found, *rest[at:]]) for each in rest[at:]):
            raise _doubt(name, "move it further up")
    return found


def _named(label: str) -> list[Statistic]:
    text = fold(label).replace(".", "")
    return next((each for words, each in _WORDS.items() if words.fullmatch(text)), [])


def _doubt(row: Any, remedy: str) -> ValueError:
    return ValueError(
        f"row {row} looks like the total or the average of the rows above it: delete it or, if "
        f"it is a measurement, {remedy}"
    )


class _Table:
    """A sheet's numbers, with NaN for other cells. A column is read only when it is needed."""

    def __init__(self, sheet: Sheet, decimal: str) -> None:
        self.rows, self.decimal = sheet.rows, decimal
        self.column, self.is_numeric = cache(self._column), cache(self._is_numeric)
        self.numbered = _mostly([isinstance(name, int) for name, _ in self.rows])

    def number(self, cell: Any) -> float:
        read = cells.as_number(cell, self.decimal)
        return float(read) if type(read) in (int, float) and abs(read) < LARGEST else math.nan

    def is_word(self, cell: Any) -> bool:
        return (
            isinstance(cell, str) and math.isnan(self.number(cell)) and not cells.is_missing(cell)
        )

    def _column(self, j: int) -> Array:
        return np.array([self.number(row[j]) for _, row in self.rows])

    def _is_numeric(self, j: int) -> bool:
        return _mostly(np.isfinite(self.column(j)))

    def _pairs(self, i: int, start: int, others: list[int]) -> Iterable[tuple[float, Array]]:
        """Each number of a row, with those above it from `start` on, but for the `others`."""
        for j, cell in enumerate(self.rows[i][1]):
            if not math.isnan(number := self.number(cell)):
                above = np.delete(self.column(j), others)[start : i - sum(k < i for k in others)]
                yield number, above[np.isfinite(above)]

    def sums_up(self, i: int, totals: list[int], statistics: list[Statistic]) -> bool:
        """Whether a row's numbers sum up all rows above, or those since the last of `totals`."""
        starts = {0, totals[-1] + 1 - len(totals)} if totals else {0}
        return any(
            all(_agrees(*pair, statistics) for pair in self._pairs(i, start, totals))
            and any(self._pairs(i, start, totals))
            for start in starts
        )

    def is_foot(self, i: int, totals: list[int]) -> bool:
        """The same without a label, which takes two columns of at least three unequal numbers."""
        telling = []
        for number, above in self._pairs(i, 0, totals):
            if not _agrees(number, above, USUAL, DIGITS):
                return False
            if number and len(above) > 2 and np.ptp(above):
                telling.append(number)
        return len(telling) > 1


def _mostly(flags: Any) -> bool:
    return bool(2 * np.count_nonzero(flags) >= len(flags))


def _agrees(number: float, above: Array, statistics: list[Statistic], digits: int = 1) -> bool:
    """Whether a number is one of these statistics, rounded to the digits that it shows."""
    shown = Decimal(f"{number:.10g}")
    unit = 10.0 ** (shown.adjusted() + 1 - max(len(shown.as_tuple().digits), digits))
    return len(above) > 1 and any(abs(each(above) - number) <= unit / 2 for each in statistics)
