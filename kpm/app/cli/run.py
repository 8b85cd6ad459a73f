"""`kpm run`: optimise what any program measures."""

import json
import math
import os
import shlex
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from typing import Annotated, Any

import typer

from kpm._checks import short
from kpm.app.cli.terminal import Contexts, File, Json, as_told, query_data, setting, show_best
from kpm.app.program import FatalExit, Program
from kpm.study import Query, Study
from kpm.study.internal import cells, core_of


def run(
    file: File,
    command: Annotated[
        list[str], typer.Argument(metavar="-- COMMAND...", help="The program and its arguments.")
    ],
    budget: Annotated[int, typer.Option(min=1, help="How many more queries to run.")],
    timeout: Annotated[
        float | None, typer.Option(metavar="SECONDS", help="Fail a query that takes longer.")
    ] = None,
    workers: Annotated[int, typer.Option(min=1, help="How many to run at once.")] = 1,
    tolerance: Annotated[
        float | None, typer.Option(help="Stop once the expected gap is below this.")
    ] = None,
    restore: Annotated[
        str,
        typer.Option(metavar="COMMAND", help="Gets the last good setting after a fault or Ctrl-C."),
    ] = "",
    fatal: Annotated[
        list[int] | None, typer.Option(metavar="STATUS", help="An exit status that stops the run.")
    ] = None,
    context: Contexts = None,
    as_json: Json = False,
) -> None:
    """Run a program for each query, and print the best.

    The query goes in as JSON on stdin, and the result is the last line of stdout. No shell is used.
    With limits, it is [RESULT, {"NAME": READING}]. A crash or a time-out is a failed query.
    """
    study = Study.load(file)
    program, back = Program(command, timeout, fatal or []), Program(shlex.split(restore), timeout)
    with ExitStack() as stack:
        pool = stack.enter_context(ThreadPoolExecutor(workers)) if workers > 1 else None
        stack.enter_context(program.supervised())
        try:
            best = study.optimize(
                partial(_measure, program, study),
                budget,
                executor=pool,
                tolerance=tolerance,
                context=lambda: setting(study, context),
                restore=back.output if back.command else None,
                fatal=FatalExit,
                progress=not as_json and os.isatty(2),
            )
        except RuntimeError as error:
            raise ValueError(str(error)) from error
    show_best(as_json, best)


def _measure(program: Program, study: Study, query: Query) -> Any:
    output = program.output(query_data(query)).decode("utf-8-sig", "replace").strip()
    line = output.splitlines()[-1] if output else ""
    kind, result = core_of(study).definition.schema(query.feedback), cells.as_result(line)
    if limits := core_of(study).definition.told_limits:
        paired = isinstance(result, list) and len(result) == 2 and isinstance(result[1], dict)
        if paired or (isinstance(result, float) and math.isnan(result)):
            return result
        example = json.dumps(dict.fromkeys(limits, 0.5), ensure_ascii=False)
        raise ValueError(f"the last line of stdout must be [RESULT, {example}], not {short(line)}")
    if not kind.fields:
        return None
    result = as_told(kind, result)
    if result is None or isinstance(result, str):
        try:
            kind.parse(result)
        except ValueError:
            raise ValueError(f"the last line of stdout is no result: {short(line)}") from None
    return result
