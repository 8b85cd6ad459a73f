"""Checks on single values from the user."""

import unicodedata
from collections.abc import Collection, Iterable, KeysView, Mapping, Sequence
from numbers import Integral, Real
from typing import Any, cast

LARGEST = 1e150
"""Squares of larger numbers overflow."""

MAX_DEPTH = 32
"""How deep lists may nest: far past any array, and far short of Python's recursion limit."""

SHOWN = 100
"""The characters of a value that a message shows, so that it stays about one line."""

LONGEST_NAME = 256
"""A voter's name is stored with each answer. This holds any e-mail address."""


def plain(value: Any) -> Any:
    """NumPy arrays and scalars, pandas columns and tensors as lists and Python numbers."""
    return value.tolist() if hasattr(value, "tolist") else value


def as_json(value: Any, depth: int = 0) -> Any:
    """`plain` all the way down, with lists for tuples."""
    if depth > MAX_DEPTH:
        raise ValueError(f"lists and dicts may be nested {MAX_DEPTH} deep at most")
    value = plain(value)
    if isinstance(value, Mapping):
        return {key: as_json(entry, depth + 1) for key, entry in value.items()}
    if isinstance(value, list | tuple):
        return [as_json(entry, depth + 1) for entry in value]
    return value


def number(name: str, value: Any) -> float:
    if type(value) is float and abs(value) < LARGEST:  # nearly always, and many times quicker
        return value
    value = plain(value)
    if isinstance(value, bool) or not isinstance(value, Real):
        raise ValueError(f"{name} must be a number, not {short(value)}")
    if not abs(cast(float, value)) < LARGEST:
        raise ValueError(f"{name} must be finite and under {LARGEST:g} in size, not {short(value)}")
    return float(value)


def flag(name: str, value: Any) -> bool:
    if not isinstance(value := plain(value), bool):
        raise ValueError(f"{name} must be True or False, not {short(value)}")
    return value


def mapping(name: str, value: Any) -> Mapping[Any, Any]:
    """A dict, or a row of a DataFrame as one."""
    value = value.to_dict() if hasattr(value, "to_dict") else value
    if not isinstance(value, Mapping):
        raise ValueError(f"{name} must be a dict by parameter name, not {short(value)}")
    return value


def ordered(name: str, value: Any) -> list[str]:
    """One name or several. A set is refused: its order differs from one process to the next."""
    names = [value] if isinstance(value, str) else plain(value)
    if not isinstance(names, Sequence | KeysView | dict):
        raise ValueError(f"{name} must be a list of names, not {short(value)}")
    return list(names)


def count(name: str, value: Any, least: int, most: int) -> int:
    if (
        isinstance(value, bool)
        or not isinstance(value, Integral)
        or not least <= int(value) <= most
    ):
        raise ValueError(
            f"{name} must be a whole number from {least} to {most:,}, not {short(value)}"
        )
    return int(value)


def voter_name(value: Any) -> str | None:
    """Without the spaces around it. None is nobody in particular."""
    if (value := plain(value)) is None:
        return None
    if not isinstance(value, str) or not 0 < len(value.strip()) <= LONGEST_NAME:
        raise ValueError(
            f"voter must be text of 1 to {LONGEST_NAME} characters, not {short(value)}"
        )
    return unicodedata.normalize("NFC", value.strip())  # devices spell an accent in two ways


def same_names(what: str, given: Iterable[Any], expected: Collection[str]) -> None:
    """Refuse a name that is unknown or left out."""
    given = dict.fromkeys(given)
    known_names(what, given, expected)
    if missing := [name for name in expected if name not in given]:
        raise ValueError(f"{what} {missing[0]!r} is missing: give all of {short(list(expected))}")


def known_names(what: str, given: Iterable[Any], known: Collection[str]) -> None:
    if unknown := [name for name in given if name not in known]:
        raise ValueError(f"unknown {what} {short(unknown[0])}: expected {short(list(known))}")


def fold(cell: Any) -> str:
    """Text without the differences that people do not mean: letter case and spacing."""
    text = "" if cell is None else unicodedata.normalize("NFKC", str(cell))
    return " ".join(text.replace("\ufeff", "").replace("\u2212", "-").casefold().split())


def short(value: Any) -> str:
    """`value` for a message, however long or deeply nested it is."""
    try:
        text = repr(value)
    except RecursionError:
        return f"a deeply nested {type(value).__name__}"
    return text if len(text) <= SHOWN else text[: SHOWN - len("...")] + "..."
