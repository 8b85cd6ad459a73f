"""`kpm serve`: put a study's queries to people on a web page."""

from pathlib import Path
from typing import Annotated

import typer

from kpm._checks import known_names
from kpm.app.cli.terminal import Contexts, File, setting
from kpm.app.program import Program
from kpm.study import Study
from kpm.study.internal import Params


def serve(
    file: File,
    command: Annotated[
        list[str] | None,
        typer.Argument(metavar="-- COMMAND", help="A program that shows a setting."),
    ] = None,
    format: Annotated[
        str, typer.Option(help="What the program prints: text, png, jpg, svg, wav, mp3...")
    ] = "text",
    timeout: Annotated[float, typer.Option(help="The seconds that the program may take.")] = 60,
    title: Annotated[str, typer.Option(help="The question for voters.")] = "Which is better?",
    budget: Annotated[
        int | None, typer.Option(min=1, help="Present the favourite at this many results.")
    ] = None,
    context: Contexts = None,
    assets: Annotated[
        Path | None, typer.Option(help="The folder of the items' pictures, if not the study's.")
    ] = None,
    host: Annotated[str, typer.Option(help="Any other address needs a token.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(help="0 picks a free one.")] = 8000,
    token: Annotated[
        str | None,
        typer.Option(envvar="KPM_TOKEN", help="The link's secret. It is made up if needed."),
    ] = None,
    browser: Annotated[bool, typer.Option("--browser", help="Open the page.")] = False,
) -> None:
    """Vote, or enter readings, on a web page.

    A COMMAND gets each setting as JSON on stdin, and prints the text, image or sound that stands
    for it. No shell is used.
    """
    from kpm.app import web
    from kpm.app.web import media

    known_names("format", [format], ["text", *media.FORMATS])
    study = Study.load(file)
    program = Program(command or [], timeout)

    def render(params: Params) -> str | media.Encoded:
        output = program.output(params)
        if format == "text":
            return output.decode("utf-8-sig", "replace").rstrip()
        return media.Encoded(output, format)

    with program.supervised():
        web.serve(
            study,
            render if command else None,
            title=title,
            budget=budget,
            context=lambda: setting(study, context),
            assets=assets,
            host=host,
            port=port,
            token=token,
            browser=browser,
        )
