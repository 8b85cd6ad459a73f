"""`kpm import` and `kpm export`."""

from pathlib import Path
from typing import Annotated

import typer

from kpm.app.cli.terminal import File, Json, pairs, pairs_option, show
from kpm.study import Study

Table = Annotated[Path, typer.Argument(metavar="TABLE", help="A .csv, .tsv or .xlsx file.")]


def import_table(
    file: File,
    table: Table,
    rename: Annotated[
        list[str] | None, pairs_option("--rename", "A column, as in EMIT=value.", "THEIRS=OURS")
    ] = None,
    feedback: Annotated[
        str | None, typer.Option(help="The kind of the rows that name none.")
    ] = None,
    repeats: Annotated[
        str | None, typer.Option(metavar="skip|add", help="For rows that the study has already.")
    ] = None,
    decimal: Annotated[
        str | None, typer.Option(metavar=".|,", help="The decimal mark, if it is in doubt.")
    ] = None,
    sheet: Annotated[str | None, typer.Option(help="The sheet, if several fit.")] = None,
    encoding: Annotated[str | None, typer.Option(help="Of a text that is not UTF-8.")] = None,
    as_json: Json = False,
) -> None:
    """Add the rows of a table: all of them, or none."""
    imported = Study.load(file).import_table(
        table,
        rename=pairs(rename),
        feedback=feedback,
        repeats=repeats,
        decimal=decimal,
        sheet=sheet,
        encoding=encoding,
    )
    show(as_json, vars(imported), [str(imported)])


def export_table(
    file: File,
    table: Table,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace TABLE even if it is not kpm's export.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Write every query and result to a table."""
    rows = len(Study.load(file).export_table(table, overwrite=overwrite))
    show(as_json, {"rows": rows}, [f"wrote {rows} rows to {table}"])
