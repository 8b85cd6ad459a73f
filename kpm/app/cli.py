"""The `kpm` command. Its modules import nothing heavy until a command needs it."""

import sys
from collections.abc import Sequence

import typer

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)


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
