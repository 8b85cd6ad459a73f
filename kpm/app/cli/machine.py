"""The commands for a real machine: where its knobs are, and how its screens are mounted."""

from typing import Annotated

import typer

from kpm.app.cli.terminal import File, Json, setting, show
from kpm.study import Study


def position(
    file: File,
    values: Annotated[list[str], typer.Argument(metavar="NAME=VALUE...", help="Each parameter.")],
    as_json: Json = False,
) -> None:
    """Say where the knobs are now, without a reading.

    The next query is then within max_step of there.
    """
    study = Study.load(file)
    study.set_position(params := setting(study, values))
    show(as_json, {"params": params}, [f"the knobs are at {' '.join(values)}"])


def calibration(file: File, as_json: Json = False) -> None:
    """Print the map from each screen's offsets to the true ones."""
    maps = Study.load(file).calibration()
    if not maps:
        raise ValueError("this study has no screen to calibrate")
    lines = []
    for name, rows in maps.items():
        lines += [f"{name}:", *(" ".join(f"{entry:8.3f}" for entry in row) for row in rows)]
    show(as_json, {name: rows.tolist() for name, rows in maps.items()}, lines)
