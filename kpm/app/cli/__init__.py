"""The `kpm` command.

A command is a plain function in a module of this package, registered below in the order of
`--help`. It imports what is heavy inside its body, and raises ValueError for bad input.
"""

import io
import sys
from collections.abc import Sequence
from typing import Annotated

import typer

import kpm
from kpm.app.cli import commands, machine, tables
from kpm.app.cli.answers import best
from kpm.app.cli.classify import classify
from kpm.app.cli.demo import demo
from kpm.app.cli.new import add_parameter, new
from kpm.app.cli.rank import rank
from kpm.app.cli.report import report
from kpm.app.cli.run import run
from kpm.app.cli.serve import serve

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)


def _version(wanted: bool) -> None:
    if wanted:
        print("kpm", kpm.__version__)
        raise typer.Exit


@app.callback()
def _kpm(
    version: Annotated[
        bool, typer.Option("--version", callback=_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Bayesian optimisation from gradients, duels and invasive measurements."""


_SIGNED = {"ignore_unknown_options": True}  # so that -1.5 is an argument

app.command()(new)
app.command()(commands.ask)
app.command(context_settings=_SIGNED)(commands.tell)
app.command()(commands.fail)
app.command(context_settings=_SIGNED)(commands.add)
app.command()(commands.undo)
app.command()(commands.bounds)
app.command()(machine.position)
app.command()(machine.calibration)
app.command("add-param")(add_parameter)
app.command()(best)
app.command()(commands.status)
app.command("import")(tables.import_table)
app.command("export")(tables.export_table)
app.command()(rank)
app.command()(run)
app.command()(serve)
app.command()(report)
app.command()(classify)
app.command()(demo)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status. An error is one line on stderr."""
    arguments = sys.argv[1:] if arguments is None else arguments
    if isinstance(sys.stdout, io.TextIOWrapper):  # a pipe on Windows cannot hold every name
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        return app(list(arguments) or ["--help"], prog_name="kpm", standalone_mode=False) or 0
    except typer.TyperException as error:
        message, status = error.format_message(), 2
    except (ValueError, OSError, ModuleNotFoundError) as error:
        message, status = str(error), 1
    message = message.replace("with None", "with null").replace("with fail()", "with kpm fail")
    if sys.stderr is not None:  # or print would use stdout
        print("kpm:", " ".join(message.split()), file=sys.stderr)
    return status
