"""The whole form of a query: its result, then each limit's readings, then its own noise."""

from __future__ import annotations

import json
import math
from contextlib import suppress
from itertools import accumulate, islice
from typing import Any, NamedTuple

from kpm.app.web import forms
from kpm.app.web.measuring import blocks
from kpm.study import Observation
from kpm.study.internal import Definition, Field, ResultSchema, cells, summary

NOISE = {
    "name": "noise",
    "shape": (),
    "boxes": [""],
    "about": "This result’s own standard deviation, if it is known.",
    "optional": True,
}


class Told(NamedTuple):
    """The arguments of `Study.tell` that a form gives."""

    result: Any
    readings: dict[str, Any]
    noise: Any


class Part(NamedTuple):
    """The boxes of one `field`: of the result, or with a `point`, of a limit's reading there."""

    kind: ResultSchema
    field: Field
    point: int | None = None


class Slip:
    """The form of one kind of query. Its entries are the text of each part's boxes, in order.

    A vote is cast by a click, so its entry has no boxes.
    """

    def __init__(self, definition: Definition, feedback: str) -> None:
        self.definition, self.kind = definition, definition.schema(feedback)
        self.vote, self.has_noise = forms.is_vote(self.kind), any(self.kind.has_units)
        self.parts = [Part(self.kind, field) for field in self.kind.fields]
        for kind in definition.told_limits.values():
            self.parts += [Part(kind, f, i) for i in range(self.kind.points) for f in kind.fields]

    def describe(self) -> list[dict[str, Any]]:
        """The parts that have boxes, each with its `index` among the entries."""
        described = []
        for index, (kind, field, point) in enumerate(self.parts):
            if point is None and self.vote:
                continue
            described.append({**forms.describe(kind, field, self.definition), "index": index})
            if point is not None:
                first, ends = field is kind.fields[0], self.definition.measured[kind.name]
                described[-1] |= {
                    "name": kind.name if first else f"{kind.name} {field.name}",
                    "about": first and f"Its limit: {summary.ends(ends)}.",
                    "point": point if self.kind.points > 1 else None,
                }
        return described + [{**NOISE, "index": len(self.parts)}] * self.has_noise

    def read(self, entries: list[list[str]], old: Observation | None = None) -> Told:
        """If the entries end with the result, the rest is as in the `old` record, or not told."""
        own, whole = len(self.kind.fields), len(self.parts) + self.has_noise
        kept = old.result if old and self.vote else None
        if len(entries) == own < whole:
            result = forms.result(self.kind, entries)
            return Told(result, (old and old.readings) or {}, old and old.noise)
        if len(entries) != whole:
            raise ValueError(f"{self.kind.name} has {whole} fields, not {len(entries)}")
        result = forms.result(self.kind, entries[:own]) if kept is None else kept
        noise = "".join(entries[-1]).strip() if self.has_noise else ""
        told = Told(result, self._readings(entries), cells.as_result(noise) if noise else None)
        self.kind.noise_of(told.noise)
        return told

    def read_failure(self, entries: list[list[str]]) -> Told:
        """The limits' readings of a query that gave no result. The other boxes are not read."""
        return Told(None, self._readings(entries), None)

    def lacks_result(self, entries: list[list[str]]) -> bool:
        """Whether there is a result to give, and its boxes are blank."""
        own = len(self.kind.fields)
        return own > 0 and not any(text.strip() for texts in entries[:own] for text in texts)

    def _readings(self, entries: list[list[str]]) -> dict[str, Any]:
        readings = {}
        for name, kind in self.definition.told_limits.items():
            typed: list[list[list[str]]] = [[] for _ in range(self.kind.points)]
            for part, texts in zip(self.parts, entries, strict=False):
                if part.kind is kind and part.point is not None:
                    typed[part.point].append(texts)
            filled = [any(text.strip() for texts in each for text in texts) for each in typed]
            if any(filled) and not all(filled):
                raise ValueError(f"Enter {name} for every setting, or for none.")
            try:
                each = [forms.result(kind, one) for one in typed if all(filled)]
            except ValueError as error:
                raise ValueError(f"{name}: {error}") from None
            if each:
                readings[name] = each if self.kind.points > 1 else each[0]
        return readings

    def unread(self, told: Told) -> str:
        """A sentence on the limits that were left blank, or ""."""
        names = [name for name in self.definition.told_limits if name not in told.readings]
        return f"There is no reading of {', '.join(names)}." * bool(names)

    def filled(self, record: Observation) -> list[list[str]] | None:
        """The entries from which `read` gives back what the record was told, if anything."""
        if record.result is None and not record.readings:
            return None
        blank: list[list[str]] = [[] for _ in self.kind.fields]
        entries = blank if self.vote else forms.filled(self.kind, record.result) or blank
        for name, kind in self.definition.told_limits.items():
            told = (record.readings or {}).get(name)
            for each in told if told and record.other else [told] * self.kind.points:
                entries += forms.filled(kind, each) or [[] for _ in kind.fields]
        noise = "" if record.noise is None else json.dumps(record.noise)
        return entries + [[noise]] * self.has_noise

    def pasted(self, index: int, text: str) -> dict[int, list[str]]:
        """A block from a spreadsheet that was pasted into a part, as the boxes of each part."""
        if self.has_noise and index == len(self.parts):
            return {index: [text.strip()]}
        if not 0 <= index < len(self.parts):
            raise ValueError(f"{self.kind.name} has no field {index}")
        try:
            return {index: forms.pasted(self.parts[index].kind, self.parts[index].field, text)}
        except ValueError:
            if spread := self._spread(index, text):
                return spread
            raise

    def _spread(self, index: int, text: str) -> dict[int, list[str]]:
        """A line of cells that fills the form from its first box up to this part or a later one."""
        boxed = [part for part in self.describe() if "boxes" in part and not part.get("optional")]
        if self.kind.points > 1 or len(boxed) < len(self.parts):
            return {}
        sizes = [math.prod(part.field.shape) for part in self.parts]
        for count, total in islice(enumerate(accumulate(sizes), 1), index, None):
            with suppress(ValueError):
                line = iter(blocks.cells("", text, (1, total)))
                return {i: list(islice(line, sizes[i])) for i in range(count)}
        return {}
