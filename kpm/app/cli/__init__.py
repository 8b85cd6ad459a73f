"""The `kpm` command.

A command is a plain function in a module of this package, registered below in the order of
`--help`. It imports what is heavy inside its body, and raises ValueError for bad input.
"""

import sys
from collections.abc import Sequence

import typer

from kpm.app.cli import commands, tables
from kpm.app.cli.classify import classify
from kpm.app.cli.demo import demo
from kpm.app.cli.new import new
from kpm.app.cli.report import report
from kpm.app.cli.run import run
from kpm.app.cli.serve import serve

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)


@app.callback()
def _kpm() -> None:
    """Bayesian optimisation from gradients, duels and invasive measurements."""


_SIGNED = {"ignore_unknown_options": True}  # so that -1.5 is an argument

app.command()(new)
app.command()(commands.ask)
app.command(context_settings=_SIGNED)(commands.tell)
app.command()(commands.fail)
app.command(context_settings=_SIGNED)(commands.add)
app.command()(commands.undo)
app.command()(commands.best)
app.command()(commands.status)
app.command("import")(tables.import_table)
app.command("export")(tables.export_table)
app.command()(run)
app.command()(serve)
app.command()(report)
app.command()(classify)
app.command()(demo)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status. An error is one line on stderr."""
    arguments = sys.argv[1:] if arguments is None else arguments
    try:
        return app(list(arguments) or ["--help"], prog_name="kpm", standalone_mode=False) or 0
    except typer.TyperException as error:
        message, status = error.format_message(), 2
    except (ValueError, OSError, ModuleNotFoundError) as error:
        message, status = str(error), 1
    message = message.replace("with None", "with null").replace("with fail()", "with kpm fail")
    print("kpm:", " ".join(message.split()), file=sys.stderr)
    return status
