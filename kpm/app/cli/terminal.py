"""What the commands share: their common arguments, and how settings are read and shown."""

import json
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

from kpm._checks import known_names
from kpm.study import Best, Query, Study
from kpm.study.internal import SIDES, Params, ResultSchema, cells, core_of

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


def settings(study: Study, given: Sequence[str] | None, count: int) -> list[Params]:
    """So many settings, from each NAME=VALUE in turn. A context may be given once for all."""
    by_name: dict[str, list[str]] = {}
    for text in given or ():
        by_name.setdefault(next(iter(pairs([text]))), []).append(text)
    for name, texts in by_name.items():
        if len(texts) == 1 and name in core_of(study).definition.space.contexts:
            texts *= count
        if len(texts) != count:
            raise ValueError(f"give --param {name}= once for each of {count} options, in order")
    return [setting(study, [texts[i] for texts in by_name.values()]) for i in range(count)]


def show(as_json: bool, data: Any, lines: Sequence[str]) -> None:
    print(json.dumps(data) if as_json else "\n".join(lines))


def query_data(query: Query) -> dict[str, Any]:
    names = ["id", "feedback", "params", "other", "points"] + ["voter"] * bool(query.voter)
    return {name: getattr(query, name) for name in names}


def query_lines(study: Study, query: Query) -> list[str]:
    """Each point is labelled as a result names it."""
    kind = core_of(study).definition.schema(query.feedback)
    labels = range(kind.points) if kind.order else SIDES[: kind.points]
    sides = [f"{label}: " for label in labels] if query.other else [""]
    points = [f"  {side}{spelled(point)}" for side, point in zip(sides, query.points, strict=True)]
    return [
        f"query {query.id}: {query.feedback}" + f" for {query.voter}" * bool(query.voter),
        *points,
    ]


def show_best(as_json: bool, best: Best) -> None:
    show(as_json, best_data(best), best_lines(best))


def best_data(best: Best) -> dict[str, Any]:
    """If no result tells the level of the objective, none is shown."""
    return {**vars(best), **({"mean": None, "std": None} if best.relative else {})}


def best_lines(best: Best) -> list[str]:
    lines = {
        "best": spelled(best.params),
        "objective": None if best.relative else f"{best.mean:.6g} +/- {best.std:.2g}",
        "expected gap": f"{best.regret:.2g}",
        "best tried": best.tried and spelled(best.tried),
        "note": best.note,
    }
    return [f"{name + ':':<14}{text}" for name, text in lines.items() if text]


def as_told(kind: ResultSchema, result: Any) -> Any:
    """A rank may be typed without brackets, as in 2,0,1."""
    if not (kind.order and kind.order.ranks) or result is None or isinstance(result, list):
        return result
    words = str(result).replace(",", " ").split()
    return [int(word) for word in words] if all(map(str.isdecimal, words)) else result


def spelled(params: Params) -> str:
    return "  ".join(
        f"{name}={value:.12g}" if isinstance(value, float) else f"{name}={value}"
        for name, value in params.items()
    )
