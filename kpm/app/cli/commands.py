"""The commands that ask, tell and look. Only `ask` needs torch."""

import sys
from collections import Counter
from typing import Annotated, Any

import typer

from kpm._checks import short
from kpm.app.cli.terminal import (
    Contexts,
    File,
    Json,
    as_told,
    pairs,
    pairs_option,
    query_data,
    query_lines,
    setting,
    settings,
    show,
)
from kpm.study import Observation, Study
from kpm.study.internal import STATUSES, cells, core_of, corrections, summary

Id = Annotated[int, typer.Argument(metavar="ID", help="The query's id.")]
Noise = Annotated[str | None, typer.Option(help="This result's own standard deviation.")]
Voter = Annotated[str | None, typer.Option(metavar="NAME", help="Who answers.")]
Readings = Annotated[list[str] | None, pairs_option("--reading", "What a limit read.")]
Replace = Annotated[
    bool, typer.Option("--replace", help="Correct what was told. What is left out is kept.")
]
Corrected = Annotated[list[str] | None, pairs_option("--context", "With --replace, its context.")]
Result = Annotated[
    str | None,
    typer.Argument(
        metavar="RESULT",
        help="a, b, tie, a number, a rank such as 2,0,1, or JSON with null for a missing entry. "
        "- reads it from stdin.",
    ),
]


def ask(
    file: File,
    count: Annotated[
        int | None, typer.Option("--count", "-n", min=1, help="Ask for a list of this many.")
    ] = None,
    context: Contexts = None,
    voter: Voter = None,
    as_json: Json = False,
) -> None:
    """Print the next query. It is pending until told."""
    study = Study.load(file)
    queries = study.ask(count or 1, context=setting(study, context), voter=voter)
    data = [query_data(query) for query in queries]
    lines = [line for query in queries for line in query_lines(study, query)]
    show(as_json, data if count else data[0], lines)


def tell(
    file: File,
    number: Id,
    result: Result = None,
    replace: Replace = False,
    noise: Noise = None,
    voter: Voter = None,
    reading: Readings = None,
    context: Corrected = None,
    param: Annotated[list[str] | None, pairs_option("--param", "A knob's read-back.")] = None,
    as_json: Json = False,
) -> None:
    """Record the result of a query."""
    study, told = Study.load(file), _result(result)
    core = core_of(study)
    with core.history.transaction():
        kind = core.definition.schema(core.history.find(number).feedback)
        given: dict[str, Any] = {"readings": _readings(reading)}
        if result is not None or not kind.fields:
            given["result"] = as_told(kind, told)
        if noise is not None:
            given["noise"] = _result(noise)
        if voter is not None:
            given["voter"] = voter
        if _corrects(study, number, replace, context):
            if param:
                raise ValueError("a correction cannot move a query: retract it, and add the result")
            record = study.correct(number, **given, context=setting(study, context))
        else:
            record = study.tell(number, **given, params=setting(study, param) or None)
    show(as_json, _data(record), [_line(study, record)])


def fail(
    file: File,
    number: Id,
    note: Annotated[str, typer.Argument(metavar="NOTE", help="Why it failed.")] = "",
    replace: Replace = False,
    reading: Readings = None,
    context: Corrected = None,
    as_json: Json = False,
) -> None:
    """Record that a query gave no result.

    Settings near it are avoided. If they were not at fault, drop the query with undo instead.
    """
    study, readings = Study.load(file), _readings(reading)
    with core_of(study).history.transaction():
        if _corrects(study, number, replace, context):
            note, right = note or core_of(study).history.find(number).note, setting(study, context)
            record = study.correct(number, failed=note, readings=readings, context=right)
        else:
            record = study.fail(number, note, readings=readings)
    show(as_json, _data(record), [_line(study, record)])


def add(
    file: File,
    result: Result = None,
    param: Annotated[list[str] | None, pairs_option("--param", "A parameter or context.")] = None,
    other: Annotated[list[str] | None, pairs_option("--other", "The same for side b.")] = None,
    feedback: Annotated[str | None, typer.Option(help="Its kind, if there are several.")] = None,
    noise: Noise = None,
    voter: Voter = None,
    reading: Readings = None,
    as_json: Json = False,
) -> None:
    """Record a result that nobody asked for.

    For a pick or a rank, give each parameter once for each option, in order.
    """
    study = Study.load(file)
    kind = core_of(study).definition.schema(feedback)
    repeated = len({text.partition("=")[0].strip() for text in param or ()}) < len(param or ())
    several = not other and (kind.order or (kind.points > 1 and repeated))
    record = study.add(
        settings(study, param, kind.points) if several else setting(study, param),
        as_told(kind, _result(result)),
        other=setting(study, other) or None,
        feedback=feedback,
        noise=_result(noise),
        voter=voter,
        readings=_readings(reading),
    )
    show(as_json, _data(record), [_line(study, record)])


def undo(
    file: File,
    numbers: Annotated[
        list[int] | None, typer.Argument(metavar="ID...", help="Results or pending queries.")
    ] = None,
    voter: Annotated[
        str | None, typer.Option(metavar="NAME", help="Take back only what is this voter's.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Take back the last result, or retract these queries.

    A failure or a correction is taken back too. Retracted queries stay in the history, and no
    longer count.
    """
    study = Study.load(file)
    core = core_of(study)
    history, name = core.history, core.voter(voter)
    with history.transaction():
        for number in numbers or ():
            if name not in (None, history.find(number).voter):
                raise ValueError(f"query {number} was not answered by {name}")
            study.retract(number)
        if not numbers:
            numbers = [i for i in history.undoable if name in (None, history.records[i].voter)][-1:]
            if not numbers:
                what = f"result by {name}" if name else "result"
                raise ValueError(
                    f"there is no {what} to undo: to drop a pending query, give its id"
                )
            corrections.undo(core, numbers[0])
    records = [history.records[number] for number in numbers]
    lines = [
        _line(study, record)
        + ("" if record.status == "retracted" else "; its correction is undone")
        for record in records
    ]
    show(as_json, [_data(record) for record in records], lines)


def bounds(
    file: File,
    ranges: Annotated[
        list[str], typer.Argument(metavar="NAME=LOW:HIGH...", help="The new bounds of each.")
    ],
    as_json: Json = False,
) -> None:
    """Widen or narrow numeric parameters.

    Results outside the new bounds still count.
    """
    wanted = {}
    for name, text in pairs(ranges).items():
        match [cells.as_number(end) for end in text.split(":")]:
            case [float(low), float(high)]:
                wanted[name] = low, high
            case _:
                raise ValueError(
                    f"cannot read {name}={text}: write LOW:HIGH. The scale and step do not change"
                )
    Study.load(file).set_bounds(wanted)
    status(file, as_json)


def status(file: File, as_json: Json = False) -> None:
    """Count the results, and list the pending queries."""
    study = Study.load(file)
    definition, records = core_of(study).definition, list(core_of(study).history.records.values())
    tally = Counter[str](record.status for record in records)
    pending = [record for record in records if record.status == "pending"]
    space = definition.space
    data = {
        "space": {
            entry["name"]: {**entry["parameter"], "context": entry["context"]}
            for entry in space.describe()
        },
        "feedback": list(definition.kinds),
        "maximize": definition.maximize,
        "goal": definition.goal,
        "seed": study.seed,
        "limits": [vars(limit) for limit in definition.measured.values()],
        "counts": {name: tally[name] for name in STATUSES},
        "pending": [query_data(query) for query in pending],
    }
    lines = [
        f"{file}: {'maximise' if definition.maximize else 'minimise'} from "
        f"{', '.join(definition.kinds)}; goal {definition.goal}; seed {study.seed}",
        *(
            f"  {name}: {summary.extent(parameter)}{' (context)' * (name in space.contexts)}"
            for name, parameter in space.parameters.items()
        ),
        *(
            f"  limit {name}: {summary.ends(limit)}{', safe' * limit.safe}"
            for name, limit in definition.measured.items()
        ),
        ", ".join(f"{tally[name]} {name}" for name in STATUSES),
        *(line for query in pending for line in query_lines(study, query)),
    ]
    show(as_json, data, lines)


def _corrects(study: Study, number: int, replace: bool, context: list[str] | None) -> bool:
    """Whether the query has ended, so that what is told now is a correction."""
    history = core_of(study).history
    if history.awaits(record := history.find(number)):
        if context:
            raise ValueError(f"query {number} has no result yet: tell it, then correct its context")
        return False
    if not replace:
        raise ValueError(f"query {number} is already {record.status}: correct it with --replace")
    return True


def _result(text: str | None) -> Any:
    if text == "-" and sys.stdin is None:
        raise ValueError("there is no stdin to read the result from: give it as an argument")
    return None if text is None else cells.as_result(sys.stdin.read() if text == "-" else text)


def _readings(given: list[str] | None) -> dict[str, Any]:
    return {name: cells.as_result(text) for name, text in pairs(given).items()}


def _data(record: Observation) -> dict[str, Any]:
    outcome = {"status": record.status, "result": record.result, "note": record.note}
    more = {"noise": record.noise, "readings": record.readings}
    return query_data(record) | outcome | {k: v for k, v in more.items() if v is not None}


def _line(study: Study, record: Observation) -> str:
    told = record.note or (record.result is not None and short(record.result))
    read = [text for text, _ in summary.limit_readings(core_of(study).definition, record)]
    whose = f" by {record.voter}" if record.voter else ""
    head = f"query {record.id}{whose} {record.status}"
    return "; ".join([f"{head}: {told}" if told else head, *read])
