"""CSV files, workbooks and DataFrames as rows of cells. Nothing here knows a study."""

from __future__ import annotations

import csv
import io
import os
import re
import shutil
import uuid
import warnings
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any

from kpm._checks import known_names, short
from kpm.study.storage.history import MAX_RECORDS
from kpm.study.tables.cells import is_blank

MAX_BYTES = 512 * 2**20
"""A table is read whole, and takes several times its size in memory."""

MAX_CELL = 32_767
"""The characters that a cell of a workbook holds."""

ABOVE_HEADER = 100
"""How many rows of titles and remarks may come before the header."""

MAX_COLUMNS = 16_384
"""The columns that a sheet of a workbook holds."""

WIDTH, MARGIN = 13, 3
"""In characters: a column wide enough to show a number, and the room beside a longer name."""

SEPARATORS = {".csv": ",", ".tsv": "\t", ".xlsx": None}
"""The kinds of file that are written."""

Row = tuple[Any, Sequence[Any]]
"""What the user's program calls a row, and its cells."""

# A cell may also start at a semicolon or a line break, if a spreadsheet splits the file there.
_FORMULA = r"""(?=['"\s]*[=+\-@])"""
_BREAKS = ";\t\r\n"
_START = f"(^|[{_BREAKS}])"

_NOT_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
"""What XML cannot hold. openpyxl knows only the control characters, and writes the others."""


@dataclass
class Sheet:
    """A header and its rows of data, all of one width. Only a text file has a `separator`."""

    header: list[str]
    rows: list[Row]
    separator: str | None


def read(
    table: Any,
    lacks: Callable[[Sequence[Any]], list[str]],
    sheet: str | None = None,
    encoding: str | None = None,
    rows_each: int = 1,
) -> Sheet:
    """The table under the first row that `lacks` no column. That row also shows the separator.

    A result may take `rows_each` rows.
    """
    found: dict[str, Sheet] = {}
    misses: list[tuple[int, int, list[str], list[Any]]] = []
    with _layouts(table, sheet, encoding) as layouts:
        for name, separator, rows in layouts:
            for _, cells in islice(rows, ABOVE_HEADER + 1):
                if not (missing := lacks(cells)):
                    found[name] = _sheet(cells, rows, separator, rows_each * MAX_RECORDS)
                    break
                if named := [cell for cell in cells if not is_blank(cell)]:
                    misses.append((len(missing), -len(named), missing, named))
            if found and separator:
                break
    if len(found) > 1:
        raise ValueError(f"the sheets {list(found)} all fit: choose one with the option sheet")
    if found:
        return found.popitem()[1]
    if not misses:
        raise ValueError("the table is empty")
    *_, missing, named = min(misses, key=lambda miss: miss[:2])
    raise ValueError(
        f"the table has no column {missing[0]!r} among {short(named)}: add or rename a column"
    )


def _sheet(first: Sequence[Any], rows: Iterable[Row], separator: str | None, most: int) -> Sheet:
    width = max(i for i, cell in enumerate(first, 1) if not is_blank(cell))
    body: list[Row] = []
    for label, cells in rows:
        remark = cells and isinstance(cells[0], str) and cells[0].startswith("# ")
        if all(map(is_blank, cells[1:] if remark else cells)) or cells == first:
            continue
        if separator and not all(map(is_blank, cells[width:])):
            raise ValueError(
                f"row {label} has more cells than the header's {width}: quote cells that hold "
                f"{separator!r}, or name every column"
            )
        if len(body) == most:
            raise ValueError(f"the table exceeds the limit of {most:,} rows")
        body.append((label, [*cells[:width], *[None] * (width - len(cells))]))
    return Sheet(["" if c is None else str(c).strip() for c in first[:width]], body, separator)


Layouts = Iterable[tuple[str, str | None, Iterator[Row]]]


@contextmanager
def _layouts(table: Any, sheet: str | None, encoding: str | None) -> Iterator[Layouts]:
    """Where the table may be: in each sheet of a workbook, or under each separator of a text."""
    if hasattr(table, "itertuples"):
        yield [("", None, _frame_rows(table))]
        return
    if not isinstance(table, str | os.PathLike):
        raise ValueError(f"a table is a path or a DataFrame, not {short(table)}")
    path = Path(table).expanduser()
    if not path.exists() or path.is_dir():
        raise ValueError(f"there is no table at {path}")
    _check_size(path.stat().st_size)
    if path.suffix.lower() in (".xls", ".ods", ".numbers"):
        raise ValueError(f"cannot read {path.suffix} files: save {path.name} as .xlsx or .csv")
    is_workbook = path.suffix.lower() in (".xlsx", ".xlsm")
    with _workbook(path, sheet) if is_workbook else _text(path, encoding) as layouts:
        yield layouts


def _check_size(size: int) -> None:
    if size > MAX_BYTES:
        raise ValueError(f"the table exceeds the limit of {MAX_BYTES // 2**20} MiB: split it")


def _frame_rows(frame: Any) -> Iterator[Row]:
    labels = frame.index.tolist()
    if named := [name for name in frame.index.names if name and name not in frame.columns]:
        frame = frame.reset_index(named)
    yield "header", frame.columns.tolist()
    yield from zip(
        labels, frame.astype(object).where(frame.notna(), None).values.tolist(), strict=True
    )


@contextmanager
def _text(path: Path, encoding: str | None) -> Iterator[Layouts]:
    try:
        text = path.read_bytes().decode(encoding or "utf-8-sig")
    except (UnicodeError, LookupError) as error:
        raise ValueError(
            f"cannot read {path.name} as {encoding or 'UTF-8'} text ({error}): save it as "
            "CSV UTF-8, or give the option encoding, such as cp1252 or utf-16"
        ) from None
    before = csv.field_size_limit(MAX_BYTES)  # a screen's cell is longer than the default
    try:
        yield (("", separator, _text_rows(text, separator)) for separator in ",;\t|")
    finally:
        csv.field_size_limit(before)


def _text_rows(text: str, separator: str) -> Iterator[Row]:
    lines = chain(io.StringIO(text, newline=""), ["\n"])  # an empty last row, unless it is quoted
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    unguard = re.compile(f"{_START}'{_FORMULA}").sub
    for number, cells in enumerate(reader, 1):
        yield number, [unguard(r"\1", cell) if "'" in cell else cell for cell in cells]
    if cells:
        raise ValueError(f"row {number} opens a quotation mark that is never closed")


@contextmanager
def _workbook(path: Path, sheet: str | None) -> Iterator[Layouts]:
    from openpyxl import load_workbook

    try:
        with zipfile.ZipFile(path) as archive:
            _check_size(sum(part.file_size for part in archive.infolist()))
        with (
            warnings.catch_warnings(action="ignore", category=UserWarning),  # about styles
            closing(load_workbook(path, read_only=True)) as typed,
            closing(load_workbook(path, read_only=True, data_only=True)) as computed,
        ):
            names = [each.title for each in typed.worksheets]
            known_names("sheet", [] if sheet is None else [sheet], names)
            yield (
                (name, None, _sheet_rows(typed[name], computed[name]))
                for name in (names if sheet is None else [sheet])
            )
    except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, SyntaxError) as error:
        raise ValueError(f"{path.name} is not a workbook, or is damaged: {error}") from None


def _sheet_rows(typed: Any, computed: Any) -> Iterator[Row]:
    """A formula gives its saved value. If none was saved it gives its text, never a blank."""
    for each in (typed, computed):
        each.reset_dimensions()  # some programs state them wrongly
    saved = enumerate(computed.iter_rows(), 1)
    for number, cells in enumerate(typed.iter_rows(), 1):
        if any(cell.data_type == "f" for cell in cells):
            values = next(row for at, row in saved if at == number)
            cells = [
                cell if value.value is None and value.data_type == "n" else value
                for cell, value in zip(cells, values, strict=True)
            ]
        yield number, [cell.value for cell in cells]


def as_written(path: Path) -> list[Sequence[Any]]:
    """Every row of a file that `write` could have made, or none if the file holds anything else."""
    suffix = path.suffix.lower()
    with suppress(ValueError, csv.Error), _layouts(path, None, None) as layouts:
        if suffix == ".xlsx" and not _parts(path) <= _parts(io.BytesIO(_as_workbook([["id"]]))):
            return []  # a second sheet, a chart and a comment are each a further part
        for _, separator, rows in layouts:
            if separator == SEPARATORS[suffix]:
                return [cells for _, cells in rows]
    return []


def _parts(workbook: Path | io.BytesIO) -> set[str]:
    with zipfile.ZipFile(workbook) as archive:
        return {*archive.namelist(), "xl/sharedStrings.xml"}


def check_name(path: Path) -> None:
    """Refuse a path to which no table can be written."""
    if path.suffix.lower() not in SEPARATORS:
        raise ValueError(f"a table's name must end in .csv, .tsv or .xlsx, unlike {path.name}")
    if not path.parent.is_dir():
        raise ValueError(f"there is no folder for {path}")


def write(path: Path, rows: Sequence[Sequence[Any]]) -> None:
    """Replace the file at one stroke. Numbers keep every digit, and text cannot be a formula."""
    separator = SEPARATORS[path.suffix.lower()]
    content = _as_text(rows, separator) if separator else _as_workbook(rows)
    target = path.resolve()  # a link stays a link
    draft = target.with_name(f".{uuid.uuid4().hex}{path.suffix}")
    try:
        with draft.open("wb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())  # a full network disk may say so only now
        draft.replace(target)
    except OSError as error:
        raise OSError(error.errno, f"cannot write {path}: {error.strerror}") from None
    finally:
        with suppress(OSError):
            draft.unlink()


def _as_text(rows: Sequence[Sequence[Any]], separator: str) -> bytes:
    guard, buffer = re.compile(_START + _FORMULA).sub, io.StringIO()

    def guarded(cell: Any) -> Any:
        if not isinstance(cell, str) or (cell[:1] == "[" and not any(c in cell for c in _BREAKS)):
            return cell  # a screen's JSON is far too long to search
        return guard(r"\1'", cell)

    csv.writer(buffer, delimiter=separator).writerows(map(guarded, row) for row in rows)
    return buffer.getvalue().encode("utf-8-sig", "backslashreplace")  # Excel needs the mark


def _as_workbook(rows: Sequence[Sequence[Any]]) -> bytes:
    from openpyxl import Workbook
    from openpyxl.utils import get_column_letter

    if len(rows[0]) > MAX_COLUMNS:
        raise ValueError(f"a workbook holds {MAX_COLUMNS:,} columns at most: export to .csv")
    book = Workbook()
    sheet = book.active
    sheet.title, sheet.freeze_panes = "study", "A2"
    for j, name in enumerate(rows[0], 1):
        sheet.column_dimensions[get_column_letter(j)].width = max(WIDTH, len(name) + MARGIN)
    for i, row in enumerate(rows, 1):
        for j, value in enumerate(row, 1):
            if isinstance(value, str):
                if len(value) > MAX_CELL:
                    raise ValueError(
                        f"row {i}, column {rows[0][j - 1]!r} has over {MAX_CELL:,} characters, "
                        "more than a workbook's cell holds: export to .csv"
                    )
                sheet.cell(i, j, _NOT_XML.sub("\ufffd", value)).data_type = "s"
            elif isinstance(value, float):
                sheet.cell(i, j, repr(value)).data_type = "n"  # openpyxl keeps only 16 digits
            elif value is not None:
                sheet.cell(i, j, value)
    return _saved(book)


def _saved(book: Any) -> bytes:
    """`book.save` goes through a temporary file, and prints a traceback if its disk is full."""
    from openpyxl.writer.excel import ExcelWriter, WorksheetWriter

    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:

        class InMemory(ExcelWriter):
            def write_worksheet(self, ws: Any) -> None:
                writer = WorksheetWriter(ws, io.BytesIO())
                writer.write()
                archive.writestr(ws.path.lstrip("/"), writer.read())
                self.manifest.append(ws)

        InMemory(book, archive).write_data()
    return buffer.getvalue()
