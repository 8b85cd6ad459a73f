"""The `kpm` command.

A command is a plain function in a module beside this one, registered below in the order of
`--help`. It imports what is heavy inside its body, and raises ValueError for bad input.
"""

import sys
from collections.abc import Sequence

import typer

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)


@app.callback()
def _kpm() -> None:
    """Bayesian optimisation from gradients, duels and invasive measurements."""


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status. An error is one line on stderr."""
    arguments = sys.argv[1:] if arguments is None else arguments
    try:
        return app(list(arguments) or ["--help"], prog_name="kpm", standalone_mode=False) or 0
    except typer.TyperException as error:
        message, status = error.format_message(), 2
    except (ValueError, OSError, ModuleNotFoundError) as error:
        message, status = str(error), 1
    print("kpm:", " ".join(message.split()), file=sys.stderr)
    return status
