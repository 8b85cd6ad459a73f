"""Which files an export may replace unasked: earlier exports that hold nothing of the user's."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from pathlib import Path

from kpm.feedback.records import Observation
from kpm.study.tables import questions, sheets
from kpm.study.tables.cells import is_blank
from kpm.study.tables.columns import BOOKKEEPING, Columns


def check(path: Path, columns: Columns, records: Sequence[Observation]) -> None:
    """Refuse to write where that would lose something."""
    if not path.is_file() or not path.stat().st_size:
        return
    closed = {str(record.id) for record in records if record.status != "pending"}
    pending = {str(record.id) for record in records if record.status == "pending"}
    if loss := _loss(path, columns, closed, pending):
        raise ValueError(
            f"{path} exists and {loss}: choose another name, or give the option overwrite"
        )


def _loss(path: Path, columns: Columns, closed: Collection[str], pending: Collection[str]) -> str:
    header, *rows = sheets.as_written(path) or [[]]
    if not {*BOOKKEEPING} <= {*header}:
        return "is not a table as kpm exports it"
    if extra := [c for c in header if c and c not in (*columns.names, *columns.optional.values())]:
        return f"has a column {extra[0]!r} that this study lacks"
    readings = {*columns.limits, *(c for each in columns.readings.values() for c in each)}
    for number, row in enumerate(rows, 2):
        filled = {
            header[j] if j < len(header) else None: questions.label(cell)
            for j, cell in enumerate(row)
            if not is_blank(cell)
        }
        query, status = filled.get("id"), filled.get("status")
        foreign = filled and not (query and status and all(filled))
        awaited = query in pending or (status == "pending" and query not in closed)
        answered = status != "pending" or readings & filled.keys()
        if foreign or (awaited and answered) or (status == "done" and "note" in filled):
            return f"has something in row {number} that the study lacks"
    return ""
