"""`kpm report`."""

from pathlib import Path
from typing import Annotated

import typer


def report(
    file: Annotated[Path, typer.Argument(help="The study.")],
    out: Annotated[
        Path | None, typer.Option(metavar="PAGE", help="By default, FILE ending in .html.")
    ] = None,
) -> None:
    """Write a study's pictures as one self-contained HTML page."""
    import kpm

    study = kpm.Study.load(file)
    print(kpm.plot.report(study, out or file.with_suffix(".html")))
