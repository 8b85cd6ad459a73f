"""What the commands share: their common arguments, and how settings are read and shown."""

import json
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

from kpm.study import Best, Query, Study
from kpm.study.checks import known_names
from kpm.study.internal import SIDES, Params, cells, core_of

File = Annotated[Path, typer.Argument(metavar="FILE", help="The study's file.")]
Json = Annotated[bool, typer.Option("--json", help="Print only JSON.")]


def pairs_option(flag: str, help: str, metavar: str = "NAME=VALUE") -> Any:
    return typer.Option(flag, metavar=metavar, help=f"{help} Repeat for each.")


Contexts = Annotated[list[str] | None, pairs_option("--context", "A context's present value.")]


def pairs(given: Sequence[str] | None) -> dict[str, str]:
    """Arguments of the form NAME=VALUE."""
    named: dict[str, str] = {}
    for text in given or ():
        name, equals, value = (part.strip() for part in text.partition("="))
        if not equals or not name:
            raise ValueError(f"expected NAME=VALUE, not {text!r}")
        if name in named:
            raise ValueError(f"{name!r} is given twice")
        named[name] = value
    return named


def setting(study: Study, given: Sequence[str] | None) -> Params:
    """Arguments of the form NAME=VALUE, as values of the study's parameters. A clock takes now."""
    space, named = core_of(study).definition.space, pairs(given)
    if space.clock and cells.fold(named.get(space.clock)) == "now":
        named[space.clock] = repr(time.time())
    parameters = space.parameters
    known_names("parameter", named, parameters)
    return {name: cells.reader(name, parameters[name])(text) for name, text in named.items()}


def show(as_json: bool, data: Any, lines: Sequence[str]) -> None:
    print(json.dumps(data) if as_json else "\n".join(lines))


def query_data(query: Query) -> dict[str, Any]:
    names = ["id", "feedback", "params", "other"] + ["points"] * (len(query.points) > 2)
    return {name: getattr(query, name) for name in names}


def query_lines(query: Query) -> list[str]:
    sides = [f"{side}: " for side in SIDES[: len(query.points)]] if query.other else [""]
    points = [f"  {side}{spelled(point)}" for side, point in zip(sides, query.points, strict=True)]
    return [f"query {query.id}: {query.feedback}", *points]


def show_best(as_json: bool, best: Best) -> None:
    """If no result tells the level of the objective, none is shown."""
    data = {**vars(best), **({"mean": None, "std": None} if best.relative else {})}
    lines = {
        "best": spelled(best.params),
        "objective": None if best.relative else f"{best.mean:.6g} +/- {best.std:.2g}",
        "expected gap": f"{best.regret:.2g}",
        "best tried": best.tried and spelled(best.tried),
        "note": best.note,
    }
    show(as_json, data, [f"{name + ':':<14}{text}" for name, text in lines.items() if text])


def spelled(params: Params) -> str:
    return "  ".join(
        f"{name}={value:.12g}" if isinstance(value, float) else f"{name}={value}"
        for name, value in params.items()
    )
