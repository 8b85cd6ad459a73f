"""`kpm best`: the recommendation, the ranking of a finite space, or two settings compared."""

from typing import Annotated, Any

import typer

from kpm._checks import short
from kpm.app.cli.terminal import (
    Contexts,
    File,
    Json,
    best_data,
    best_lines,
    pairs_option,
    setting,
    show,
    spelled,
)
from kpm.study import Study
from kpm.study.internal import Params, core_of

LEADERS = 10
"""The lines of a ranking that are printed unless more are asked for."""


def best(
    file: File,
    context: Contexts = None,
    voter: Annotated[str | None, typer.Option(help="Whose taste, if not everyone's.")] = None,
    top: Annotated[int, typer.Option(min=0, help="How much of the ranking to print.")] = LEADERS,
    compare: Annotated[
        list[str] | None, pairs_option("--compare", "A setting to judge instead.")
    ] = None,
    against: Annotated[
        list[str] | None, pairs_option("--against", "Its rival, if not the recommendation.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Print the recommendation, or compare two settings.

    If the settings can be counted, their ranking follows.
    """
    study = Study.load(file)
    core, present = core_of(study), setting(study, context)
    if against and not compare:
        raise ValueError("--against needs a setting to compare: give --compare NAME=VALUE")
    if voter is not None and core.voter(voter) not in (known := _voters(study)):
        raise ValueError(f"{voter!r} has not answered yet: the voters are {short(known)}")
    if compare:
        a = present | setting(study, compare)
        b = present | setting(study, against)
        b = b if against else study.best(context=present, voter=voter).params
        return _compare(study, a, b, voter, as_json)
    found = study.best(context=present, voter=voter)
    data, lines = best_data(found), best_lines(found)
    if top and core.rankable:
        table = study.ranking(context=present, voter=voter)
        data["ranking"] = [
            {"params": params, **figures}
            for params, figures in zip(
                table.index[:top].to_frame().to_dict("records"),
                table[:top].to_dict("records"),
                strict=True,
            )
        ]
        names = [spelled(row["params"]) for row in data["ranking"]]
        lines += ["", *ranking_lines(data["ranking"], names, found.relative)]
        lines += [f"and {len(table) - top:,} more: see --top"] * (len(table) > top)
    show(as_json, data, lines)


def _voters(study: Study) -> list[str]:
    with core_of(study).history.current() as history:
        return list(dict.fromkeys(each.voter for each in history.done if each.voter))


def _compare(study: Study, a: Params, b: Params, voter: str | None, as_json: bool) -> None:
    found = study.compare(a, b, voter=voter)
    lines = [
        f"a:            {spelled(a)}",
        f"b:            {spelled(b)}",
        f"a less b:     {found.mean:.3g} +/- {found.std:.2g}",
        f"a is better:  with probability {found.probability:.3f}",
    ]
    show(as_json, {"a": a, "b": b, **vars(found)}, lines)


def ranking_lines(rows: list[dict[str, Any]], names: list[str], relative: bool) -> list[str]:
    """A header, and a line for each row of `Study.ranking`. A name stays on its line."""
    chances = {key: f"p({key[2:]})" for key in rows[0] if key.startswith("p_")}
    head = [f"rank  {'90% range':>9}  {'less best' if relative else 'mean':>10}  {'+/-':>8}"]
    lines = ["  ".join([*head, *chances.values(), "setting"])]
    for place, (row, name) in enumerate(zip(rows, names, strict=True), 1):
        span = f"{row['rank_low']}-{row['rank_high']}"
        figures = [f"{place:4}  {span:>9}  {row['mean'] + 0.0:10.4g}  {row['std']:8.2g}"]
        figures += [f"{row[key]:{len(title)}.2f}" for key, title in chances.items()]
        lines.append("  ".join([*figures, name if name.isprintable() else repr(name)]))
    return lines
