"""A kind's declared fields as a form, and what was entered in it as a result."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from kpm._checks import short
from kpm.app.web.measuring import blocks
from kpm.study import Outcome
from kpm.study.internal import (
    OUTCOMES,
    SIDES,
    Definition,
    Field,
    NoReading,
    ResultSchema,
    Symmetric,
    summary,
)

MAX_BOXES = 64
"""A field with more entries than this is pasted into one box."""

BRIEF = 6
"""The most entries of a field that the list of readings spells out."""


def is_vote(kind: ResultSchema) -> bool:
    """Whether a result is just the choice among the points, or their order."""
    duel = kind.points == 2 and [isinstance(f, Outcome) for f in kind.fields] == [True]
    return duel or kind.order is not None


def ballot(kind: ResultSchema) -> dict[str, Any]:
    """For a vote: the entry that stands for each point, and whether several make a ranking."""
    answers = map(str, range(kind.points)) if kind.order else SIDES[: kind.points]
    return {"answers": list(answers), "ranks": bool(kind.order and kind.order.ranks)}


def describe(kind: ResultSchema, field: Field, definition: Definition) -> dict[str, Any]:
    """A field has `choices`, or `boxes` with labels, or `rows` and `columns`, or is pasted."""
    shape, axes = summary.layout(kind, field), summary.grid_axes(kind, field, definition.space)
    heads = [[f"{knob} {round(x, 12) + 0.0:+.4g}" for x in line] for knob, line in axes]
    described: dict[str, Any] = {"name": field.name, "shape": shape}
    if isinstance(field, Outcome):
        described["choices"] = list(zip(OUTCOMES, _words(kind), strict=True))
    elif _is_pasted(field):
        described["about"] = " ".join(
            f"The {lines} run from {each[0]} to {each[-1]}."
            for lines, each in zip(("rows", "columns"), heads, strict=False)
        )
    elif isinstance(field, Symmetric):
        described["rows"] = described["columns"] = list(definition.space.reals)
    elif len(shape) > 1:
        rows = [f"row {i + 1}" for i in range(math.prod(shape[:-1]))]
        columns = [f"column {i + 1}" for i in range(shape[-1])]
        described["rows"], described["columns"] = heads or (rows, columns)
    else:
        numbered = [str(i + 1) for i in range(shape[0])] if shape else [""]
        described["boxes"] = getattr(field, "labels", None) or (heads[0] if heads else numbered)
    return described


def result(kind: ResultSchema, entries: list[list[str]]) -> Any:
    """The result to tell, given the text of each field's boxes."""
    parts = [_part(kind, field, texts) for field, texts in zip(kind.fields, entries, strict=True)]
    try:
        return kind.parse(kind.join(parts))
    except NoReading:
        raise ValueError("Enter at least one reading, or say that it failed.") from None


def pasted(kind: ResultSchema, field: Field, text: str) -> list[str]:
    """A block from a spreadsheet, as the text of each of the field's boxes."""
    return blocks.cells(field.name, text, summary.layout(kind, field))


def filled(kind: ResultSchema, told: Any) -> list[list[str]] | None:
    """The entries from which `result` gives back what was `told`, if anything was."""
    if told is None:
        return None
    entries = []
    for field, part in zip(kind.fields, kind.split(told), strict=True):
        texts = _texts(part)
        if _is_pasted(field):
            shape = summary.layout(kind, field)
            rows = np.array(texts, dtype=object).reshape(-1, shape[-1] if len(shape) > 1 else 1)
            texts = ["\n".join("\t".join(text or "nan" for text in row) for row in rows)]
        entries.append(texts)
    return entries


def brief(kind: ResultSchema, told: Any) -> str:
    """A result in one line. Of a large field it gives the range, in which a typo stands out."""
    parts = []
    for field, part in zip(kind.fields, kind.split(told), strict=True):
        if isinstance(field, Outcome) and isinstance(part, float):
            text = f"{_words(kind)[0]} with probability {part:.3g}"
        elif isinstance(field, Outcome):
            text = _words(kind)[OUTCOMES.index(part)]
        elif field is kind.order:
            text = ", ".join(SIDES[i].upper() for i in kind.order.leaders(part)) or "tie"
        elif math.prod(field.shape) <= BRIEF:
            text = ", ".join(text or "missing" for text in _texts(part))
        elif np.isnan(numbers := np.array(part, dtype=float)).all():
            text = "missing"
        else:
            text = f"from {np.nanmin(numbers):.6g} to {np.nanmax(numbers):.6g}"
        parts.append(f"{field.name} {text}")
    return "; ".join(parts) or "done"


def _texts(part: Any) -> list[str]:
    flat = np.array(part, dtype=object).ravel()
    return ["" if entry is None else str(entry).removesuffix(".0") for entry in flat]


def _words(kind: ResultSchema) -> tuple[str, str, str]:
    if kind.points == 2:
        return "A", "About the same", "B"
    return "Positive", "Cannot tell", "Negative"


def _part(kind: ResultSchema, field: Field, texts: list[str]) -> Any:
    if isinstance(field, Outcome):
        return "".join(texts)
    if kind.order:
        order = [int(text) if text.isdecimal() else text for text in texts]
        return order[0] if order == ["tie"] or (len(order) == 1 and not kind.order.ranks) else order
    shape = summary.layout(kind, field)
    if _is_pasted(field):
        text = "\n".join(texts)
        blank = [""] * math.prod(shape)
        texts = blocks.cells(field.name, text, shape) if text.strip() else blank
    if len(texts) != (size := math.prod(field.shape)):
        raise ValueError(
            f"{field.name} needs {size:,} numbers, not {len(texts):,}. "
            "Reload the page if a parameter was added."
        )
    numbers = []
    for index, text in enumerate(texts):
        try:
            numbers.append(_number(text))
        except ValueError:
            raise ValueError(
                f"{field.name}{_place(field, shape, index)}: {short(text)} is not a number. "
                "Write it like -1234.5, with no comma or unit."
            ) from None
    return np.array(numbers, dtype=object).reshape(field.shape).tolist()


def _number(text: str) -> float | None:
    """A comma is refused: 1,500 could be either of two numbers."""
    value = float(text.strip().replace("−", "-") or "nan")
    return None if math.isnan(value) else value


def _is_pasted(field: Field) -> bool:
    return math.prod(field.shape) > MAX_BOXES


def _place(field: Field, shape: tuple[int, ...], index: int) -> str:
    if len(shape) > 1:
        return f", row {index // shape[-1] + 1}, column {index % shape[-1] + 1}"
    labels = getattr(field, "labels", None)
    return f", {labels[index] if labels else index + 1}" if shape else ""
