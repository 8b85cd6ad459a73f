"""`kpm report`."""

from pathlib import Path
from typing import Annotated

import typer

import kpm
from kpm.app.cli.terminal import Contexts, File, setting


def report(
    file: File,
    out: Annotated[
        Path | None, typer.Option(metavar="PAGE", help="By default, FILE ending in .html.")
    ] = None,
    context: Contexts = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace PAGE even if it is not kpm's report.")
    ] = False,
) -> None:
    """Write the answer, evidence and charts as one HTML page."""
    study = kpm.Study.load(file)
    page = out or file.with_suffix(".html")
    print(
        kpm.plot.report(study, page, context=setting(study, context) or None, overwrite=overwrite)
    )
