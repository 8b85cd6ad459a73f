"""A kind's declared fields as a form, and what was entered in it as a result."""

from __future__ import annotations

import math
import re
from itertools import product
from typing import Any

import numpy as np

from kpm.study import Outcome
from kpm.study.checks import short
from kpm.study.internal import OUTCOMES, Field, NoReading, ResultSchema, Symmetric

MAX_BOXES = 64
"""A field with more entries than this is pasted into one box."""


def is_vote(kind: ResultSchema) -> bool:
    """Whether a result is just the choice between two points."""
    return kind.feedback.points == 2 and [isinstance(f, Outcome) for f in kind.fields] == [True]


def describe(field: Field, points: int, reals: list[str]) -> dict[str, Any]:
    """A field has `choices` to pick from, or `boxes` with these labels, or is pasted."""
    described: dict[str, Any] = {"name": field.name, "shape": field.shape}
    if isinstance(field, Outcome):
        words = (
            ("A", "About the same", "B") if points == 2 else ("Positive", "Cannot tell", "Negative")
        )
        described["choices"] = list(zip(OUTCOMES, words, strict=True))
    elif not _is_pasted(field):
        described["boxes"] = _labels(field, reals)
    return described


def result(kind: ResultSchema, entries: list[list[str]]) -> Any:
    """The result to tell, given the text of each field's boxes."""
    if len(entries) != len(kind.fields):
        raise ValueError(f"{kind.name} has {len(kind.fields)} fields, not {len(entries)}")
    parts = [_part(field, texts) for field, texts in zip(kind.fields, entries, strict=True)]
    try:
        return kind.parse(kind.join(parts))
    except NoReading:
        raise ValueError("Enter at least one reading, or say that it failed.") from None


def _part(field: Field, texts: list[str]) -> Any:
    if isinstance(field, Outcome):
        return "".join(texts)
    if _is_pasted(field):
        texts = re.findall(r"[^\s,;\[\]]+", " ".join(texts))
    if len(texts) != (size := math.prod(field.shape)):
        raise ValueError(
            f"{field.name} needs {size:,} numbers, not {len(texts):,}. "
            "Write decimals with a point, and nan for a missing entry."
        )
    numbers = [_number(field.name, text) for text in texts]
    return np.array(numbers, dtype=object).reshape(field.shape).tolist()


def _number(name: str, text: str) -> float | None:
    """A comma is refused: 1,500 could be either of two numbers."""
    try:
        value = float(text.strip().replace("−", "-") or "nan")
    except ValueError:
        raise ValueError(
            f"{name}: {short(text)} is not a number. Write it like -1234.5, with no comma or unit."
        ) from None
    return None if math.isnan(value) else value


def _is_pasted(field: Field) -> bool:
    return math.prod(field.shape) > MAX_BOXES


def _labels(field: Field, reals: list[str]) -> list[str]:
    axes = [[str(i + 1) for i in range(size)] for size in field.shape]
    if isinstance(field, Symmetric):
        axes = [reals, reals]
    return getattr(field, "labels", None) or [", ".join(entry) for entry in product(*axes)]
