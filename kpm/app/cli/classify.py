"""`kpm classify`: whether a game written as JSON can be learned, how fast, and why."""

from __future__ import annotations

import json
import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from kpm.app.cli.terminal import Json

if TYPE_CHECKING:
    from kpm.games import LinearGame


def classify(
    file: Annotated[
        Path,
        typer.Argument(
            metavar="GAME.json",
            help='An object with "rewards" and "operators", or with "losses" and "symbols".',
        ),
    ],
    as_json: Json = False,
) -> None:
    """Say whether a finite game can be learned, how fast, and why."""
    result = _read(file).classify()
    if as_json:
        fields = {key: item for key, item in vars(result).items() if not key.startswith("_")}
        alignment = result.alignment if math.isfinite(result.alignment) else None
        print(json.dumps({**fields, "rate": result.rate, "alignment": alignment}))
    else:
        print(result)


def _read(file: Path) -> LinearGame:
    try:
        game = json.loads(file.read_bytes())
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{file} is not JSON: {error}") from None
    keys = game.keys() & {"rewards", "operators", "losses", "symbols"} if type(game) is dict else ()
    if keys not in ({"rewards", "operators"}, {"losses", "symbols"}):
        raise ValueError(
            f'{file} must hold an object with either "rewards" and "operators", '
            'or "losses" and "symbols"'
        )

    from kpm.games import LinearGame, MatrixGame

    if "losses" in keys:
        return MatrixGame(game["losses"], game["symbols"], game.get("names"))
    return LinearGame(game["rewards"], game["operators"], game.get("noise", 1.0), game.get("names"))
