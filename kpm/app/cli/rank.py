"""`kpm rank`: a leaderboard from a table of votes, with no study made first."""

from pathlib import Path
from typing import Annotated, Any

import typer

import kpm
from kpm.app.cli.answers import ranking_lines
from kpm.app.cli.tables import Table
from kpm.app.cli.terminal import Json, pairs, pairs_option, show
from kpm.study import Duel, Items, Study
from kpm.study.internal import cells, core_of, published


def rank(
    table: Table,
    top: Annotated[
        int | None, typer.Option(metavar="K", help="Give each item's chance to be in the top K.")
    ] = None,
    rename: Annotated[
        list[str] | None,
        pairs_option("--rename", "A column, as in home=a or worker=voter.", "THEIRS=OURS"),
    ] = None,
    report: Annotated[Path | None, typer.Option(metavar="PAGE", help="Write the report.")] = None,
    save: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Keep the study, to ask for more votes.")
    ] = None,
    sheet: Annotated[str | None, typer.Option(help="The sheet, if several fit.")] = None,
    encoding: Annotated[str | None, typer.Option(help="Of a text that is not UTF-8.")] = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace PAGE even if it is not kpm's report.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Print a leaderboard from a table of votes."""
    if save is not None and save.expanduser().exists():
        raise ValueError(f"{save} exists already: choose another name for the study")
    votes = published.read(table, pairs(rename), sheet, encoding)
    study = study_of(votes, "ranking" if top is None else kpm.Top(top), save)
    found = study.ranking().reset_index().to_dict("records")
    notes = [f"{len(votes.rows):,} votes on {len(found):,} items, from {', '.join(votes.columns)}."]
    if votes.skipped:
        notes.append(f"Left out {votes.skipped:,} rows with no winner or only one item.")
    if (groups := _groups(votes)) > 1:
        notes.append(f"The items form {groups} groups that never met: compare only within each.")
    data = {"votes": len(votes.rows), "skipped": votes.skipped, "groups": groups}
    lines = ranking_lines(found, [row["item"] for row in found], relative=True)
    show(as_json, data | {"columns": votes.columns, "ranking": found}, [*notes, "", *lines])
    if report is not None:
        kpm.plot.report(study, report, overwrite=overwrite)


def study_of(votes: published.Votes, goal: Any, storage: Path | None = None) -> Study:
    """A study of duels among the items, which holds these votes."""
    import pandas as pd

    items = Items(pd.DataFrame(index=votes.items))
    study = Study(items, Duel(), goal=goal, seed=0, storage=storage)
    history = core_of(study).history
    opened = [
        {"feedback": "duel", "points": [{"item": a}, {"item": b}]} for a, b, _, _ in votes.rows
    ]
    first: dict[str, str] = {}
    closed = [
        {"status": "done", "result": result}
        | ({"voter": first.setdefault(cells.fold(voter), voter)} if voter else {})
        for _, _, result, voter in votes.rows
    ]
    history.record_all(opened, [*enumerate(closed, 1)])
    return study


def _groups(votes: published.Votes) -> int:
    """How many sets of items there are between which no chain of votes runs."""
    from scipy.cluster.hierarchy import DisjointSet

    groups = DisjointSet(votes.items)
    for pair in {row[:2] for row in votes.rows}:
        groups.merge(*pair)
    return int(groups.n_subsets)
