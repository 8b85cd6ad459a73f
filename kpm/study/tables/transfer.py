"""Tables into and out of a study, and which of a table's rows the study has already."""

from __future__ import annotations

import hashlib
import json
import math
import os
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from decimal import Decimal
from functools import cache
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Any

from kpm._checks import flag, short
from kpm.feedback.records import Imported, Observation
from kpm.study.definition.definition import Definition
from kpm.study.storage.history import History
from kpm.study.tables import replacing, sheets
from kpm.study.tables.columns import Columns
from kpm.study.tables.reader import Reader

if TYPE_CHECKING:
    import pandas as pd

REMEMBERED = 100
"""How many imports are known again when their table has grown. Each is checked at the next."""

KEPT_DIGITS = 15
"""The significant digits that spreadsheets keep of a number."""

FEWEST_DIGITS = 6
"""The fewest that they write to a CSV file. Numbers that agree in fewer are different ones."""

OUTCOME = ("status", "result", "note", "noise", "voter", "shown", "readings")
"""What a row says of how its query ended."""

ROUNDING = 0.51
"""Half a unit in the last digit, and a little for the error of the comparison itself."""


def export_table(
    definition: Definition, history: History, path: str | os.PathLike[str] | None, overwrite: bool
) -> pd.DataFrame:
    import pandas as pd

    with history.current():
        records = [history.records[i] for i in (*history.closed, *history.pending)]
    columns = Columns(definition)
    cells = [row for record in records for row in columns.rows(record)]
    names = columns.names + [
        name for name in columns.optional.values() if any(name in c for c in cells)
    ]
    rows = [[row.get(name) for name in names] for row in cells]
    if path is not None:
        file, own = Path(path).expanduser(), history.database.path
        if own and own.exists() and file.exists() and file.samefile(own):
            raise ValueError(f"{file} is the study itself: give the table another name")
        sheets.check_name(file)
        if not flag("overwrite", overwrite):
            replacing.check(file, columns, records)
        sheets.write(file, [names, *rows])
    return pd.DataFrame(rows, columns=names)


def import_table(
    definition: Definition,
    history: History,
    table: Any,
    rename: Mapping[str, str] | None,
    feedback: str | None,
    repeats: str | None,
    decimal: str | None,
    sheet: str | None,
    encoding: str | None,
) -> Imported:
    """The table is read and checked before the write lock is taken."""
    if repeats not in (None, "skip", "add"):
        raise ValueError(f"repeats must be 'skip' or 'add', not {repeats!r}")
    if decimal not in (None, ".", ","):
        raise ValueError(f"decimal must be '.' or ',', not {decimal!r}")
    if not isinstance(rename, Mapping | None):
        raise ValueError(f"rename must be a dict from your columns to kpm's, not {short(rename)}")
    reader = Reader(definition, rename or {}, feedback)
    found = sheets.read(table, reader.lacks, sheet, encoding, reader.rows_each)
    labelled = reader.records(found, decimal)
    said: dict[str, Any] = {
        "ignored": reader.ignored(found),
        "used": reader.used(found),
        "totals": reader.totals,
    }
    del found  # its cells take more memory than the records
    labels, rows = [label for label, _ in labelled], [row for _, row in labelled]
    keys = cache(lambda: [_key(row) for row in rows])  # a new study has no need of them
    with history.transaction():
        if len(history.spaces[-1].parameters) != len(definition.space.parameters):
            raise ValueError("a parameter was added while the table was read: import it again")
        rows = [replace(r, voter=history.voter(r.voter)) if r.voter else r for r in rows]
        twins = {} if repeats == "add" or not history.records else _twins(history, rows, keys())
        imports = history.database.get("imports") or []
        if repeats is None and twins:
            known = max((n for n, mark in imports if _begins(keys(), n, mark, history)), default=0)
            _require_certain(history, twins, rows, labels, known)
        # A twin that awaits this row's result is answered by it.
        awaited = {i: t for i, t in twins.items() if t.status == "pending" != rows[i].status}
        new = [i for i in range(len(rows)) if i not in twins]
        ids = _store(history, rows, new, awaited)
        if new:
            mark = [len(rows), _mark(rows, ids, keys)]
            history.database.put("imports", [*imports[1 - REMEMBERED :], mark])
    counts = Counter[str](rows[i].status for i in (*new, *awaited))
    counting = (rows[i] for i in new if rows[i].status != "retracted")
    outside = sum(not all(map(definition.space.contains, row.points)) for row in counting)
    said.update(counts)
    return Imported(**said, skipped=len(twins) - len(awaited), outside=outside)


def _store(
    history: History, rows: Sequence[Observation], new: list[int], awaited: dict[int, Observation]
) -> dict[int, int]:
    """Queries open in the order of their ids and close in that of the rows, as in an export.

    Returns the id of each row that was stored.
    """
    new = sorted(new, key=lambda i: rows[i].id or math.inf)
    ids = {i: number for number, i in enumerate(new, history.next_id)}
    ids |= {i: query.id for i, query in awaited.items()}
    history.record_all(
        [_given(rows[i], "feedback", "points", "voter") for i in new],
        [(ids[i], _given(rows[i], *OUTCOME)) for i in sorted(ids) if rows[i].status != "pending"],
    )
    return ids


def _given(row: Observation, *names: str) -> dict[str, Any]:
    return {name: value for name in names if (value := getattr(row, name)) is not None}


def _mark(
    rows: Sequence[Observation], ids: dict[int, int], keys: Callable[[], list[str]]
) -> int | str:
    """How to know a table again: by its first id if it became a run of results, or its digest."""
    run = 0 in ids and all(
        ids.get(i) == ids[0] + i and row.status != "pending" for i, row in enumerate(rows)
    )
    return ids[0] if run else _digest(keys())


def _begins(keys: list[str], length: int, mark: int | str, history: History) -> bool:
    """Whether a table begins with the earlier one of this length and `_mark`."""
    if isinstance(mark, str):
        return _digest(keys[:length]) == mark
    return length <= len(keys) and all(
        keys[i] == _key(history.records[mark + i]) for i in range(length)
    )


def _twins(
    history: History, rows: Sequence[Observation], keys: list[str]
) -> dict[int, Observation]:
    """For some rows, the study's record of the same measurement. None is used twice.

    It is found by id, or else by content, or else as the pending query at the row's settings.
    """
    free, twins = dict(history.records), {}
    for i, row in enumerate(rows):
        if row.id in free and _same_query(row, free[row.id]):
            twins[i] = free.pop(row.id)
    alike: defaultdict[str, dict[str | None, deque[Observation]]] = defaultdict(dict)
    for record in sorted(free.values(), key=lambda record: record.status == "retracted"):
        alike[_key(record)].setdefault(record.voter, deque()).append(record)
    for unanswered, exact in product((False, True) if history.pending else (False,), (True, False)):
        for i, row in enumerate(rows):
            if i in twins or not (by := alike.get(_key(row, True) if unanswered else keys[i])):
                continue
            # Anyone may answer a query, and a vote without a name may be anyone's.
            voters = [row.voter] if exact else by if unanswered or not row.voter else [None]
            if same := next(filter(None, map(by.get, voters)), None):
                twins[i] = same.popleft()
    undone = all(twin.status == "retracted" != rows[i].status for i, twin in twins.items())
    return {} if undone else twins  # an import that was wholly retracted can be made again


def _require_certain(
    history: History,
    twins: dict[int, Observation],
    rows: Sequence[Observation],
    labels: list[Any],
    known: int,
) -> None:
    """Equal rows may be different measurements, like two people's votes: ask unless it is clear.

    It is clear if no row is new, if the table's ids are the study's, and for the first `known`
    rows, which were an earlier import.
    """
    standing = {i for i, record in history.records.items() if record.status != "retracted"}
    numbered = all(i in twins for i, row in enumerate(rows) if row.id in standing)
    doubtful = []
    for i, twin in sorted(twins.items()):
        if "pending" in (twin.status, rows[i].status):
            continue
        if not _same_numbers(rows[i], twin) and twin.status != "retracted":
            raise ValueError(
                f"row {labels[i]} is query {twin.id}, which has another result here: give the "
                "option repeats, as 'skip' to keep the study's or 'add' if all rows are new"
            )
        if i >= known and not (numbered and twin.id == rows[i].id) and len(twins) < len(rows):
            doubtful.append(i)
    if doubtful:
        raise ValueError(
            f"{len(doubtful):,} of {len(rows):,} rows are in the study already, as row "
            f"{labels[doubtful[0]]} is query {twins[doubtful[0]].id}: give the option repeats, "
            "as 'skip' to leave them out or 'add' if they are new measurements"
        )


def _same_query(row: Observation, record: Observation) -> bool:
    """A result that was retracted and has been corrected in the table is a new one."""
    corrected = record.status == "retracted" and not (
        row.status == "pending" or _same_numbers(row, record)
    )
    another = record.status != "pending" and len({row.voter, record.voter} - {None}) > 1
    same = row.feedback == record.feedback and _close(row.points, record.points)
    return same and not (corrected or another)


def _same_numbers(row: Observation, record: Observation) -> bool:
    """Whether the record has the row's result, and any noise and limit readings that it gives."""
    given = [(x, (record.readings or {}).get(name)) for name, x in (row.readings or {}).items()]
    given += [(row.noise, record.noise)] * (row.noise is not None)
    return all(_close(*pair) for pair in [(row.result, record.result), *given])


def _close(a: Any, b: Any) -> bool:
    """Whether `a` is `b`, perhaps rounded to 6 digits or more, as spreadsheets save CSV files."""
    if a == b:
        return True
    if isinstance(a, dict) and isinstance(b, dict):
        a, b = list(a.values()), list(b.values())
    if isinstance(a, list) and isinstance(b, list):
        return len(a) == len(b) and all(map(_close, a, b))
    if not (a and isinstance(a, float) and isinstance(b, float)):
        return a == b
    shown = Decimal(repr(a)).normalize()
    digits = min(max(len(shown.as_tuple().digits), FEWEST_DIGITS), KEPT_DIGITS - 1)
    return abs(a - b) <= ROUNDING * 10.0 ** (shown.adjusted() + 1 - digits)


def _key(record: Observation, unanswered: bool = False) -> str:
    """Its content, to the 15 digits that spreadsheets keep."""
    outcome = "pending" if unanswered or record.status == "pending" else [record.result]
    return json.dumps(_rounded([record.feedback, record.points, outcome]))


def _rounded(value: Any) -> Any:
    if isinstance(value, float):
        return float(f"{value:.{KEPT_DIGITS}g}") + 0.0
    if isinstance(value, dict):
        return dict(zip(value, map(_rounded, value.values()), strict=True))
    return list(map(_rounded, value)) if isinstance(value, list | tuple) else value


def _digest(keys: list[str]) -> str:
    digest = hashlib.sha256()
    for key in keys:
        digest.update(key.encode())
    return digest.hexdigest()
