"""Values as people type them: in a cell of a table, or on the command line."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import Any

from kpm._checks import LARGEST, fold, plain, short
from kpm.space import features
from kpm.space.axis import Axis
from kpm.space.parameters import Choice, Parameter
from kpm.study.storage.encoding import decode

MISSING = {"", "-", "\u2013", "\u2014", "na", "n/a", "#n/a", "nan", "none", "null"}
"""What people and programs write for a reading that was not taken."""

_PLAIN = re.compile(r"-?\d+\.\d{4,}(?:e[+-]?\d+)?").fullmatch
"""A number as programs write it, whose point can only be a decimal mark."""

_NUMBER = {
    mark: re.compile(
        rf"[+-]?(?:(?:[1-9]\d{{0,2}}(?:[{group} '\u2019]\d{{3}})+|\d+)(?:[{mark}]\d*)?|[{mark}]\d+)"
        r"(?:e[+-]?\d+)?"
    )
    for mark, group in (".,", ",.")
}


def is_blank(cell: Any) -> bool:
    return cell is None or (isinstance(cell, str) and not cell.strip())


def is_missing(cell: Any) -> bool:
    """Whether the cell of a reading is blank, or says so."""
    return cell is None or (isinstance(cell, str) and cell.strip().casefold() in MISSING)


def as_number(cell: Any, decimal: str | None = None) -> Any:
    """The number that `cell` spells with this decimal mark, or else `cell`.

    With no mark it must be spelled as in Python, so that 1,234 is not taken for either number.
    """
    if isinstance(cell, str) and decimal != "," and "_" not in cell:
        try:  # `suppress` would take longer than reading the number
            return float(cell)
        except ValueError:
            pass
    if not (decimal and isinstance(cell, str) and _NUMBER[decimal].fullmatch(text := fold(cell))):
        return plain(cell)
    return float(re.sub(rf"[^\de+\-{decimal}]", "", text).replace(",", "."))


def as_small_number(cell: Any) -> Any:
    """A probability or a place has no thousands, so a comma in it is the decimal mark."""
    return as_number(cell, "," if "," in str(cell) else None)


def ordinary(row: Sequence[Any], decimal: str | None) -> list[float] | None:
    """The cells as `as_number` reads them, if all are plain finite numbers, as they mostly are."""
    types = set(map(type, row))
    if types != {float} and (types != {str} or decimal == "," or "_" in "".join(row)):
        return None
    try:
        numbers = list(map(float, row))
    except ValueError:
        return None
    return numbers if sum(map(abs, numbers)) < LARGEST else None


def as_result(text: str) -> Any:
    """JSON, a number as any language prints it, or else plain text such as a duel's `a`."""
    for read in (decode, float):
        with suppress(ValueError, RecursionError):
            return read(text)
    return text.strip()


def decimal_mark(cells: Iterable[tuple[Any, str, Any]], separator: str | None) -> str:
    """The mark that the numbers use, given as (row, column, cell). 1.234 alone does not tell."""
    only: dict[str, str] = {}
    doubtful: dict[str, str] = {}
    grouped = False
    for row, column, cell in cells:
        if not isinstance(cell, str) or ("." in only and _PLAIN(cell)):
            continue
        if not (marks := [m for m in ".," if m in cell]):
            continue
        text, place = fold(cell), f"{cell.strip()!r} in row {row}, column {column!r}"
        fits = [mark for mark in ".," if _NUMBER[mark].fullmatch(text)]
        if len(fits) == 2:
            doubtful.setdefault(marks[0], place)
        elif fits:
            only.setdefault(fits[0], place)
            grouped |= marks != fits
    if len(only) == 2:
        raise ValueError(f"decimal marks are mixed: {only['.']}, but {only[',']}. Use one of them")
    mark = next(iter(only), "." if separator == "," or not doubtful else None)
    for written, place in doubtful.items():
        if written != mark and not grouped:
            raise ValueError(
                f"{place} may have a decimal mark or a thousands separator: "
                "give the option decimal, as '.' or ','"
            )
    return mark or "."


def chooser(options: Sequence[Any], decimal: str | None = None) -> Callable[[Any], Any]:
    """From a cell to the option that it alone spells, or else to itself."""
    exact = {str(option): option for option in options}
    loose: dict[str, list[Any]] = {}
    for option in options:
        loose.setdefault(fold(option), []).append(option)

    def choose(cell: Any) -> Any:
        if not isinstance(cell, str) and cell in options:
            return cell
        if str(cell) in exact:
            return exact[str(cell)]
        alike = loose.get(fold(cell), [])
        return alike[0] if len(alike) == 1 else as_number(cell, decimal)

    return choose


def reader(name: str, parameter: Parameter, decimal: str | None = None) -> Callable[[Any], Any]:
    """From a cell to a checked value of this parameter."""
    check = Axis(parameter).check
    if isinstance(parameter, Choice):
        choose = chooser(parameter.options, decimal)
        return lambda cell: check(name, choose("" if cell is None else cell))

    def read(cell: Any) -> Any:
        if is_blank(cell):
            raise ValueError(f"{name} is blank: fill it in, or delete the row")
        return check(name, as_number(cell, decimal))

    return read


def without_unit(column: Sequence[Any]) -> list[Any]:
    """A column whose numbers all have one unit, as in `$12`, without it. Any other is as it is."""
    amounts = [features.amount(cell) for cell in column]
    units = {each and each[1] for each in amounts}
    same = len(units) == 1 and all(units)
    return [each[0] for each in amounts if each] if same else list(column)


def feature(name: str, column: Sequence[tuple[Any, Any]], decimal: str) -> list[Any]:
    """A feature of items, given as (row, cell): numbers, or else categories in one spelling."""
    values = [None if is_missing(cell) else as_number(cell, decimal) for _, cell in column]
    if not any(isinstance(value, str) for value in values):
        return values
    values = [cell.strip() if isinstance(cell, str) else cell for _, cell in column]
    for (row, _), value in zip(column, values, strict=True):
        if is_blank(value):
            raise ValueError(f"row {row}, column {name!r} is blank: fill it in")
    if (at := features.odd_cell(values)) is not None:
        raise ValueError(
            f"row {column[at][0]}, column {name!r} has {short(values[at])} in place of a number: "
            "correct it. If the column holds categories, name them with words, as in 'size 8'"
        )
    return features.one_spelling(values)
